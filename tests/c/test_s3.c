/* The S3 back end against a loopback server that follows a script of replies. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/env.h"
#include "base/lock.h"
#include "support/check.h"
#include "support/s3.h"

/* A reply is a status and any headers, then "|" and a body. After a "!" at its start, it claims
 * more bytes than it has. */
#define HANG_UP ""
#define SILENCE "..."
#define REFUSAL(status, code)                                                                      \
    (#status "|<Error><Code>" #code "</Code><Message>As scripted.</Message></Error>")
#define TAKEN REFUSAL(412, PreconditionFailed)
#define SLOW_DOWN REFUSAL(503, SlowDown)
#define STARTED                                                                                    \
    ("200|<InitiateMultipartUploadResult><UploadId>a/b</UploadId></"                               \
     "InitiateMultipartUploadResult>")
#define PART_STORED "200\r\nETag: \"e&\"|"
#define COMPLETED "200|  <?xml version=\"1.0\"?> <CompleteMultipartUploadResult/>"
#define SCRIPT(...) play((const char *const[]){__VA_ARGS__, NULL})

enum { MOST_CLIENTS = 16, MOST_REPLIES = 16, KEPT_BYTES = 2048, PART_BYTES = 5 << 20 };

/* It uses no allocator of the library's, so allocation sweeps do not reach it. */
static struct {
    pthread_mutex_t mutex;
    pthread_t thread;
    struct pollfd sockets[1 + MOST_CLIENTS];
    char endpoint[32];
    const char *script[MOST_REPLIES + 1]; /* The last reply repeats. */
    char requests[MOST_REPLIES][KEPT_BYTES];
    atomic_size_t request_count;
    atomic_size_t connection_count;
} server = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void play(const char *const *script) {
    pthread_mutex_lock(&server.mutex);
    memset(server.script, 0, sizeof server.script);
    for (size_t i = 0; script[i]; i++) server.script[i] = script[i];
    server.request_count = 0;
    pthread_mutex_unlock(&server.mutex);
}

/* Keeps the head, and the start of the body. */
static bool receive(int fd, char *request) {
    size_t len = 0;
    while (len < 4 || memcmp(request + len - 4, "\r\n\r\n", 4) != 0) {
        if (len + 1 == KEPT_BYTES || recv(fd, request + len++, 1, 0) != 1) return false;
    }
    const char *length = strstr(request, "Content-Length: ");
    for (size_t left = length ? strtoul(strchr(length, ' '), NULL, 10) : 0; left;) {
        char bytes[1 << 16];
        ssize_t got = recv(fd, bytes, RT_MIN(left, sizeof bytes), 0);
        if (got <= 0) return false;
        size_t kept = RT_MIN((size_t)got, KEPT_BYTES - 1 - len);
        memcpy(request + len, bytes, kept);
        len += kept;
        left -= (size_t)got;
    }
    return true;
}

/* False if the connection is to be closed. */
static bool answer(int fd) {
    char text[KEPT_BYTES] = "";
    if (!receive(fd, text)) return false;
    pthread_mutex_lock(&server.mutex);
    size_t index = server.request_count++;
    index = RT_MIN(index, MOST_REPLIES - 1);
    memcpy(server.requests[index], text, sizeof text);
    while (!server.script[index]) index--;
    const char *reply = server.script[index];
    pthread_mutex_unlock(&server.mutex);
    const char *bar = strchr(reply, '|');
    if (!bar) return strcmp(reply, SILENCE) == 0;
    bool cut = reply[0] == '!';
    int len = snprintf(text, sizeof text, "HTTP/1.1 %.*s\r\nContent-Length: %zu\r\n\r\n%s",
                       (int)(bar - reply - cut), reply + cut, strlen(bar + 1) + cut, bar + 1);
    return send(fd, text, (size_t)len, MSG_NOSIGNAL) == len && !cut;
}

static void *serve(void *context) {
    nfds_t count = 1;
    while (poll(server.sockets, count, -1) > 0 && !(server.sockets[0].revents & POLLHUP)) {
        for (nfds_t i = count; --i;) {
            if (!server.sockets[i].revents || answer(server.sockets[i].fd)) continue;
            shutdown(server.sockets[i].fd, SHUT_RDWR);
            close(server.sockets[i].fd);
            server.sockets[i] = server.sockets[--count];
        }
        if (server.sockets[0].revents && count <= MOST_CLIENTS) {
            server.sockets[count++] =
                (struct pollfd){accept(server.sockets[0].fd, NULL, NULL), POLLIN, 0};
            server.connection_count++;
        }
    }
    while (count) close(server.sockets[--count].fd);
    return context;
}

/* Pauses take no time, but move the clocks. */
static rt_environment real;
static _Atomic int64_t skipped_us;
static void skip_time(int64_t duration) { skipped_us += duration; }
static int64_t skipping_steady_us(void) { return real.steady_us() + skipped_us; }
static int64_t skipping_now_us(void) { return real.now_us() + skipped_us; }

static int start_server(void **state) {
    (void)state;
    test_s3_isolate();
    real = rt_env;
    rt_env.sleep_us = skip_time;
    rt_env.steady_us = skipping_steady_us;
    rt_env.now_us = skipping_now_us;
    rt_env.single_threaded = true;
    int port;
    server.sockets[0] = (struct pollfd){test_loopback_socket(&port), POLLIN, 0};
    (void)snprintf(server.endpoint, sizeof server.endpoint, "http://127.0.0.1:%d", port);
    return listen(server.sockets[0].fd, MOST_CLIENTS) ||
           pthread_create(&server.thread, NULL, serve, NULL);
}

static int stop_server(void **state) {
    (void)state;
    return shutdown(server.sockets[0].fd, SHUT_RDWR) || pthread_join(server.thread, NULL);
}

static rt_storage *open_with(const char *uri, const char *const *options) {
    return test_s3_open(uri, server.endpoint, (ramet_open_options){.storage_options = options});
}

static void expect_request(size_t index, const char *text) {
    pthread_mutex_lock(&server.mutex);
    bool found = index < server.request_count && strstr(server.requests[index], text);
    pthread_mutex_unlock(&server.mutex);
    if (!found) fail_msg("request %zu lacks %s:\n%s", index, text, server.requests[index]);
}

static ramet_status put_new(rt_storage *s3) {
    return s3->ops->put(s3, "log", rt_str("record"), RT_PUT_NEW, &test_err);
}

static ramet_status claim(rt_storage *s3) {
    return s3->ops->put(s3, "log", rt_str("record"), RT_PUT_CLAIM, &test_err);
}

static ramet_status get_text(rt_storage *s3, const char *wanted) {
    rt_buffer got = {0};
    ramet_status status = s3->ops->get(s3, "a b+c?", &got, &test_err);
    if (status == RAMET_OK) CHECK(rt_bytes_equal((rt_bytes){got.data, got.len}, rt_str(wanted)));
    rt_buffer_release(&got);
    return status;
}

static void a_bucket_is_probed_once(void **state) {
    (void)state;
    rt_storage *s3 = open_with("s3://probed/root", NULL);
    SCRIPT("200|");
    CHECK_FAILS(RAMET_UNSUPPORTED, "conditional writes", put_new(s3));
    assert_int_equal(server.request_count, 2);
    SCRIPT(REFUSAL(501, NotImplemented));
    CHECK_FAILS(RAMET_UNSUPPORTED, "conditional writes", put_new(s3));
    SCRIPT("200|", TAKEN, "200|");
    CHECK_OK(put_new(s3));
    expect_request(1, "PUT /probed/root/probe ");
    expect_request(2, "if-none-match:*");
    rt_unref(s3);

    s3 = open_with("s3://probed/other", NULL);
    SCRIPT("200|");
    CHECK_OK(put_new(s3));
    assert_int_equal(server.request_count, 1);
    rt_unref(s3);
}

static void a_conditional_write_is_resent_until_it_is_settled(void **state) {
    (void)state;
    rt_storage *s3 = open_with("s3://commits", NULL);
    SCRIPT(TAKEN, REFUSAL(409, ConditionalRequestConflict), SLOW_DOWN, "429|", HANG_UP,
           REFUSAL(200, InternalError), "200|");
    CHECK_OK(put_new(s3));
    assert_int_equal(server.request_count, 7);
    expect_request(6, "\r\n\r\nrecord");
    SCRIPT(HANG_UP, REFUSAL(403, AccessDenied), TAKEN);
    CHECK_FAILS(RAMET_EXISTS, "s3://commits/log", put_new(s3));
    SCRIPT(HANG_UP, TAKEN);
    CHECK_FAILS(RAMET_IN_DOUBT, "earlier attempt", claim(s3));
    SCRIPT("429|", TAKEN);
    CHECK_FAILS(RAMET_EXISTS, "s3://commits/log", claim(s3));
    SCRIPT(REFUSAL(403, AccessDenied));
    CHECK_FAILS(RAMET_IO, "access is denied", put_new(s3));
    assert_int_equal(server.request_count, 1);
    SCRIPT(REFUSAL(409, ConditionalRequestConflict));
    CHECK_FAILS(RAMET_IO, "tried", put_new(s3));

    int64_t start = rt_env.steady_us();
    SCRIPT(REFUSAL(500, InternalError));
    CHECK_FAILS(RAMET_IN_DOUBT, "may have landed", put_new(s3));
    CHECK(rt_env.steady_us() - start >= 40000000 && server.request_count < 200);
    rt_unref(s3);
}

static void reads_take_only_whole_and_right_replies(void **state) {
    (void)state;
    rt_storage *s3 = open_with("s3://reads", TEST_OPTIONS("timeout", "100ms"));
    SCRIPT("!200|who", SILENCE, "200|whole");
    CHECK_OK(get_text(s3, "whole"));
    expect_request(2, "GET /reads/a%20b%2Bc%3F ");
    rt_unref(s3);

    s3 = open_with("s3://reads", NULL);
    rt_file *file;
    char got[4];
    uint64_t size;
    CHECK_OK(s3->ops->open(s3, "x", &file, &test_err));
    SCRIPT("!206\r\nContent-Range: bytes 2-5/9|cd", "206\r\nContent-Range: bytes 0-3/9|abcd",
           "206\r\nContent-Range: bytes 2-8/9|cdefghi", "206\r\nContent-Range: bytes 2-3/9|cd",
           "200\r\nETag: e|abcd", "206\r\nContent-Range: bytes 2-5/9|cdef");
    CHECK_OK(file->ops->read(file, 2, 4, got, &test_err));
    assert_memory_equal(got, "cdef", 4);
    expect_request(0, "range:bytes=2-5");
    CHECK_OK(file->ops->size(file, &size, &test_err));
    CHECK(size == 9 && server.request_count == 6);
    SCRIPT("200\r\nETag: e|abcd");
    CHECK_OK(file->ops->read(file, 0, 4, got, &test_err));
    assert_memory_equal(got, "abcd", 4);
    CHECK_FAILS(RAMET_CORRUPT, "ends before", file->ops->read(file, UINT64_MAX, 4, got, &test_err));
    rt_unref(file);
    CHECK_FAILS(RAMET_INVALID, "inside s3://reads",
                s3->ops->open(s3, "a/../../x", &file, &test_err));
    rt_unref(s3);
}

static void each_mistake_has_its_own_message(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {REFUSAL(403, InvalidAccessKeyId), "does not know the access key id"},
        {REFUSAL(403, SignatureDoesNotMatch), "secret access key is wrong"},
        {REFUSAL(400, ExpiredToken), "token has expired"},
        {REFUSAL(403, RequestTimeTooSkewed), "clock"},
        {REFUSAL(404, NoSuchBucket), "bucket \"mistakes\" does not exist"},
        {"301\r\nx-amz-bucket-region: eu-west-1\r\nLocation: /elsewhere|",
         "region eu-west-1, not us-east-1"},
        {"400|<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-2</Region></Error>",
         "region eu-west-2"},
        {"404|<html>No S3 here", "unexpected reply (HTTP 404)"},
        {"400|<!DOCTYPE e [<!ENTITY a \"b\">]><Error><Message>&a;</Message></Error>",
         "unexpected reply"},
        {("400|<Error><Message>Bad: " TEST_S3_SECRET "</Message></Error>"),
         ": (withheld) (HTTP 400)"},
        {"400|<Error><Message>Bad: a-token</Message></Error>", ": (withheld) (HTTP 400)"},
    };
    rt_storage *s3 = open_with("s3://mistakes", TEST_OPTIONS("session_token", "a-token"));
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        SCRIPT(cases[i][0]);
        CHECK_FAILS(RAMET_IO, cases[i][1], get_text(s3, ""));
        assert_int_equal(server.request_count, 1);
    }
    expect_request(0, "x-amz-security-token:a-token");
    rt_unref(s3);

    int port;
    int deaf = test_loopback_socket(&port);
    char *endpoint = rt_format("http://127.0.0.1:%d", port);
    s3 = test_s3_open("s3://mistakes", endpoint, (ramet_open_options){0});
    CHECK_FAILS(RAMET_IO, "is unreachable", put_new(s3));
    CHECK(strstr(test_err.message, "tried 4 times"));
    rt_unref(s3);
    rt_free(endpoint);
    close(deaf);
}

#define PAGE(more, key)                                                                            \
    ("200|<ListBucketResult><EncodingType>url</EncodingType>" more "<Contents><Key>" key           \
     "</Key><Size>3</Size></Contents></ListBucketResult>")
#define MORE(token)                                                                                \
    "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"

static ramet_status list_pages(void *context) {
    rt_storage *s3 = context;
    rt_buf seen = {0};
    SCRIPT(PAGE(MORE("t="), "root/d/a+b%2B"), REFUSAL(200, InternalError),
           "200|<ListBucketResult><Cont", PAGE(MORE("u"), "root/d/e/"), PAGE("", "root/d/f"));
    ramet_status status = s3->ops->list(s3, "d/", "d/a", 0, test_s3_note_entry, &seen, &test_err);
    if (status == RAMET_OK) CHECK(rt_bytes_equal(rt_buf_bytes(&seen), rt_str("d/a b+:3 d/f:3 ")));
    rt_buf_release(&seen);
    return status;
}

static ramet_status remove_keys(void *context) {
    rt_storage *s3 = context;
    SCRIPT("200|<DeleteResult><Error><Code>InternalError</Code></Error></DeleteResult>",
           "200|<DeleteResult><Error><Code>NoSuchKey</Code></Error></DeleteResult>");
    return s3->ops->remove(s3, TEST_OPTIONS("a", "<b>"), 2, &test_err);
}

static void listings_and_deletes_read_the_whole_reply(void **state) {
    (void)state;
    rt_storage *s3 = open_with("s3://lists/root", NULL);
    CHECK_OK(list_pages(s3));
    expect_request(0, "prefix=root%2Fd%2F&start-after=root%2Fd%2Fa ");
    expect_request(3, "?continuation-token=t%3D&");
    test_sweep_allocations(list_pages, s3);
    SCRIPT(PAGE(MORE("same"), "root/"));
    CHECK_FAILS(RAMET_IO, "next page", s3->ops->list(s3, "", NULL, 0, NULL, NULL, &test_err));
    SCRIPT(PAGE("", "elsewhere"));
    CHECK_FAILS(RAMET_IO, "outside", s3->ops->list(s3, "", NULL, 0, NULL, NULL, &test_err));

    CHECK_OK(remove_keys(s3));
    expect_request(1, "<Key>root/&#60;b&#62;</Key>");
    test_sweep_allocations(remove_keys, s3);
    SCRIPT("200|<DeleteResult><Error><Code>AccessDenied</Code></Error></DeleteResult>");
    CHECK_FAILS(RAMET_IO, "access is denied", s3->ops->remove(s3, TEST_OPTIONS("a"), 1, &test_err));
    rt_unref(s3);
}

static ramet_status upload(rt_storage *s3, size_t len) {
    static const uint8_t zeros[PART_BYTES + 1];
    rt_sink *sink = NULL;
    ramet_status status = s3->ops->create(s3, "big", &sink, &test_err);
    if (status == RAMET_OK) status = sink->ops->write(sink, zeros, len, &test_err);
    if (status == RAMET_OK) status = sink->ops->finish(sink, &test_err);
    rt_unref(sink);
    return status;
}

static ramet_status upload_two_parts(void *context) {
    SCRIPT(STARTED, PART_STORED, PART_STORED, COMPLETED);
    return upload(context, PART_BYTES + 1);
}

static void an_upload_is_completed_or_aborted(void **state) {
    (void)state;
    rt_storage *s3 = open_with("s3://uploads", TEST_OPTIONS("part_size", "5242880"));
    SCRIPT("200|");
    CHECK_OK(upload(s3, PART_BYTES));
    assert_int_equal(server.request_count, 1);
    SCRIPT(STARTED, SLOW_DOWN, PART_STORED, PART_STORED,
           "200|  <Error><Code>InternalError</Code></Error>", COMPLETED);
    CHECK_OK(upload(s3, PART_BYTES + 1));
    expect_request(3, "?partNumber=2&uploadId=a%2Fb ");
    expect_request(5, "<PartNumber>2</PartNumber><ETag>\"e&#38;\"</ETag></Part></Complete");
    assert_int_equal(server.request_count, 6);

    SCRIPT(STARTED, PART_STORED, PART_STORED, HANG_UP, REFUSAL(404, NoSuchUpload),
           "206\r\nContent-Range: bytes 0-0/5242881|x");
    CHECK_OK(upload(s3, PART_BYTES + 1));
    SCRIPT(STARTED, PART_STORED, PART_STORED, REFUSAL(404, NoSuchUpload), REFUSAL(404, NoSuchKey));
    CHECK_FAILS(RAMET_IO, "lost the upload", upload(s3, PART_BYTES + 1));
    SCRIPT(STARTED, REFUSAL(403, AccessDenied), "204|");
    CHECK_FAILS(RAMET_IO, "access is denied", upload(s3, PART_BYTES + 1));
    expect_request(2, "DELETE /uploads/big?uploadId=a%2Fb ");
    test_sweep_allocations(upload_two_parts, s3);
    rt_unref(s3);
}

/* Gives the keys "id1", "id2" and so on, for an hour each. A negative count makes it fail. */
static int next_keys(void *context, ramet_credentials *out) {
    int *count = context;
    if (*count < 0) return 1;
    *out =
        (ramet_credentials){.secret_access_key = "s", .expires_us = rt_env.now_us() + 3600000000};
    (void)snprintf(out->access_key_id, sizeof out->access_key_id, "id%d", ++*count);
    return 0;
}

static void credentials_are_refreshed(void **state) {
    (void)state;
    int count = 0;
    rt_storage *s3 =
        test_s3_open("s3://roles", server.endpoint,
                     (ramet_open_options){.credentials = next_keys, .credentials_context = &count});
    SCRIPT("200|", "200|", "200|", REFUSAL(400, ExpiredToken), "200|");
    CHECK_OK(get_text(s3, ""));
    CHECK_OK(get_text(s3, ""));
    expect_request(1, "Credential=id1/");
    skip_time(3500000000);
    CHECK_OK(get_text(s3, ""));
    expect_request(2, "Credential=id2/");
    CHECK_OK(get_text(s3, ""));
    expect_request(4, "Credential=id3/");

    count = -1;
    skip_time(3500000000);
    CHECK_OK(get_text(s3, ""));
    skip_time(200000000);
    CHECK_FAILS(RAMET_IO, "credentials callback", get_text(s3, ""));
    rt_unref(s3);
}

static void a_connection_is_kept_but_not_shared_with_a_child(void **state) {
    (void)state;
    rt_storage *s3 = open_with("s3://forks", TEST_OPTIONS("skip_signature", "true"));
    server.connection_count = 0;
    SCRIPT("200|same");
    CHECK_OK(get_text(s3, "same"));
    CHECK(!strstr(server.requests[0], "authorization"));
    pid_t child = fork();
    if (!child) {
        ramet_status status = get_text(s3, "same");
        rt_unref(s3);
        _exit((int)status);
    }
    int result;
    CHECK(waitpid(child, &result, 0) == child && result == 0);
    CHECK_OK(get_text(s3, "same"));
    assert_int_equal(server.connection_count, 2);
    rt_unref(s3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_is_probed_once),
        cmocka_unit_test(a_conditional_write_is_resent_until_it_is_settled),
        cmocka_unit_test(reads_take_only_whole_and_right_replies),
        cmocka_unit_test(each_mistake_has_its_own_message),
        cmocka_unit_test(listings_and_deletes_read_the_whole_reply),
        cmocka_unit_test(an_upload_is_completed_or_aborted),
        cmocka_unit_test(credentials_are_refreshed),
        cmocka_unit_test(a_connection_is_kept_but_not_shared_with_a_child),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
