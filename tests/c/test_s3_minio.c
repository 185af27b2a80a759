/* The S3 back end against a real MinIO, over TLS. RAMET_MINIO names the program. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/s3/client.h"
#include "support/check.h"
#include "support/s3.h"

#define REGION "eu-test-1"

static struct {
    pid_t process;
    void *folder;
    char endpoint[32];
} minio;

/* A self-signed certificate for 127.0.0.1, under the names that MinIO looks for. */
static void write_certificate(const char *certificate_path, const char *key_path) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_EXTENSION *address = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "IP:127.0.0.1");
    X509_NAME *name = X509_get_subject_name(certificate);
    CHECK(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"test", -1, -1, 0));
    CHECK(X509_set_version(certificate, X509_VERSION_3) && X509_set_issuer_name(certificate, name));
    CHECK(X509_gmtime_adj(X509_getm_notBefore(certificate), -3600) &&
          X509_gmtime_adj(X509_getm_notAfter(certificate), 3600));
    CHECK(X509_add_ext(certificate, address, -1) && X509_set_pubkey(certificate, key) &&
          X509_sign(certificate, key, EVP_sha256()));
    FILE *file = fopen(certificate_path, "w");
    CHECK(file && PEM_write_X509(file, certificate) && fclose(file) == 0);
    file = fopen(key_path, "w");
    CHECK(file && PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) && fclose(file) == 0);
    X509_EXTENSION_free(address);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static _Noreturn void become_minio(const char *program, const char *address) {
    char *variables[] = {"MINIO_ROOT_USER=" TEST_S3_KEY,
                         "MINIO_ROOT_PASSWORD=" TEST_S3_SECRET,
                         "MINIO_SITE_REGION=" REGION,
                         "MINIO_UPDATE=off",
                         "MINIO_CALLHOME_ENABLE=off",
                         "MINIO_BROWSER=off",
                         "MINIO_CI_CD=on",
                         "AWS_EC2_METADATA_DISABLED=true",
                         "HOME=.",
                         "PATH=/usr/bin:/bin",
                         NULL};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && chdir(minio.folder) == 0) {
        execle(program, program, "server", "--quiet", "--address", address, "--certs-dir", ".",
               "data", NULL, variables);
    }
    _exit(127);
}

static rt_storage *open_at(const char *uri, ramet_open_options options) {
    if (!minio.process) {
        print_message("RAMET_MINIO does not name a MinIO program\n");
        skip();
    }
    return test_s3_open(uri, minio.endpoint, options);
}

static int start_minio(void **state) {
    (void)state;
    const char *program = getenv("RAMET_MINIO");
    if (!program || access(program, X_OK) != 0) return 0;
    test_s3_isolate();
    CHECK(test_folder_setup(&minio.folder) == 0);
    char *certificate = rt_format("%s/public.crt", (char *)minio.folder);
    char *key = rt_format("%s/private.key", (char *)minio.folder);
    write_certificate(certificate, key);
    setenv("AWS_CA_BUNDLE", certificate, 1);
    setenv("AWS_REGION", REGION, 1);
    rt_free(certificate);
    rt_free(key);
    int port;
    close(test_loopback_socket(&port));
    (void)snprintf(minio.endpoint, sizeof minio.endpoint, "https://127.0.0.1:%d", port);
    minio.process = fork();
    CHECK(minio.process >= 0);
    if (!minio.process) become_minio(program, minio.endpoint + strlen("https://"));

    /* Retries do the waiting, once the endpoint counts as one that exists. */
    rt_s3 *s3 = (rt_s3 *)open_at("s3://bucket", (ramet_open_options){0});
    s3->reached = true;
    CHECK_OK(
        rt_s3_call(s3, &(rt_s3_request){.action = "create", .method = "PUT"}, NULL, &test_err));
    rt_unref(s3);
    return 0;
}

static int stop_minio(void **state) {
    (void)state;
    if (minio.process <= 0) return 0;
    kill(minio.process, SIGKILL);
    waitpid(minio.process, NULL, 0);
    return test_folder_teardown(&minio.folder);
}

static void expect_object(rt_storage *s3, const char *key, rt_bytes wanted) {
    rt_buffer got;
    CHECK_OK(s3->ops->get(s3, key, &got, &test_err));
    CHECK(rt_bytes_equal((rt_bytes){got.data, got.len}, wanted));
    rt_buffer_release(&got);
}

static void expect_listing(rt_storage *s3, const char *folder, const char *after, size_t limit,
                           const char *wanted) {
    rt_buf seen = {0};
    CHECK_OK(s3->ops->list(s3, folder, after, limit, test_s3_note_entry, &seen, &test_err));
    assert_string_equal(rt_buf_text(&seen), wanted);
    rt_buf_release(&seen);
}

#define ODD "d/a b+c%20&<é>?#=*"

static void objects_come_back_and_go_away(void **state) {
    (void)state;
    static const char *const keys[] = {"a", ODD, "d/e/f", "d/e/g/h", "d/i", "z/empty"};
    rt_storage *s3 = open_at("s3://bucket/some where", (ramet_open_options){0});
    for (size_t i = 0; i < RT_COUNT(keys); i++) {
        CHECK_OK(s3->ops->put(s3, keys[i], (rt_bytes){(const uint8_t *)"12345", 5 - i},
                              RT_PUT_REPLACE, &test_err));
    }
    CHECK_FAILS(RAMET_EXISTS, "some where/a",
                s3->ops->put(s3, "a", rt_str("x"), RT_PUT_NEW, &test_err));
    CHECK_FAILS(RAMET_UNSUPPORTED, "copy", s3->ops->link(s3, "file", "b", &test_err));
    rt_unref(s3);

    s3 = open_at("s3://bucket/some where/", (ramet_open_options){0});
    expect_object(s3, "a", rt_str("12345"));
    expect_object(s3, ODD, rt_str("1234"));
    expect_object(s3, "z/empty", rt_str(""));
    expect_listing(s3, "d/", NULL, 0, ODD ":4 d/e/f:3 d/e/g/h:2 d/i:1 ");
    expect_listing(s3, "d/", ODD, 2, "d/e/f:3 d/e/g/h:2 ");
    expect_listing(s3, "d/", "d/e", 0, "d/e/f:3 d/e/g/h:2 d/i:1 ");
    expect_listing(s3, "", "d/e/g/h", 0, "d/i:1 probe:0 z/empty:0 ");
    expect_listing(s3, "absent/", NULL, 0, "");

    rt_file *file;
    uint64_t size;
    CHECK_OK(s3->ops->open(s3, "z/empty", &file, &test_err));
    CHECK_OK(file->ops->size(file, &size, &test_err));
    assert_int_equal(size, 0);
    CHECK_OK(s3->ops->remove(s3, keys, RT_COUNT(keys), &test_err));
    CHECK_OK(s3->ops->remove(s3, keys, 1, &test_err));
    expect_listing(s3, "", NULL, 0, "probe:0 ");
    CHECK_FAILS(RAMET_NOT_FOUND, "z/empty", file->ops->read(file, 0, 1, &size, &test_err));
    rt_unref(file);
    rt_unref(s3);
}

enum { MANY = 1005, RIVALS = 16 };

static ramet_status put_numbered(void *context, size_t index, ramet_error *err) {
    rt_storage *s3 = context;
    char key[16];
    (void)snprintf(key, sizeof key, "%04zu", index);
    return s3->ops->put(s3, key, rt_str(""), RT_PUT_REPLACE, err);
}

static void listings_and_deletes_span_pages(void **state) {
    (void)state;
    rt_storage *s3 = open_at("s3://bucket/many", (ramet_open_options){0});
    CHECK_OK(rt_parallel(RT_POOL_CPU, MANY, put_numbered, s3, &test_err));
    static char names[MANY][8];
    const char *keys[MANY];
    rt_buf wanted = {0};
    for (unsigned i = 0; i < MANY; i++) {
        (void)snprintf(names[i], sizeof names[i], "%04u", i);
        keys[i] = names[i];
        if (i) rt_put_format(&wanted, "%s:0 ", keys[i]);
    }
    expect_listing(s3, "", keys[0], 0, rt_buf_text(&wanted));
    CHECK_OK(s3->ops->remove(s3, keys, MANY - 1, &test_err));
    expect_listing(s3, "", NULL, 0, "1004:0 ");
    rt_buf_release(&wanted);
    rt_unref(s3);
}

typedef struct {
    rt_storage *s3;
    atomic_size_t winners;
    size_t winner;
} race;

static ramet_status compete(void *context, size_t index, ramet_error *err) {
    race *r = context;
    ramet_status status = r->s3->ops->put(
        r->s3, "prize", (rt_bytes){(uint8_t *)&index, sizeof index}, RT_PUT_NEW, err);
    if (status == RAMET_OK && r->winners++ == 0) r->winner = index;
    return status == RAMET_EXISTS ? RAMET_OK : status;
}

static void one_of_many_writers_wins(void **state) {
    (void)state;
    race r = {.s3 = open_at("s3://bucket/race", (ramet_open_options){0})};
    CHECK_OK(rt_parallel(RT_POOL_IO, RIVALS, compete, &r, &test_err));
    assert_int_equal(r.winners, 1);
    expect_object(r.s3, "prize", (rt_bytes){(uint8_t *)&r.winner, sizeof r.winner});
    rt_unref(r.s3);
}

static rt_sink *write_in_steps(rt_storage *s3, const char *key, rt_bytes bytes) {
    const size_t step = 3000001;
    rt_sink *sink;
    CHECK_OK(s3->ops->create(s3, key, &sink, &test_err));
    for (size_t at = 0; at < bytes.len; at += step)
        CHECK_OK(sink->ops->write(sink, bytes.data + at, RT_MIN(step, bytes.len - at), &test_err));
    return sink;
}

static void expect_ranges(const char *cache, rt_bytes wanted, size_t step) {
    rt_storage *s3 = open_at("s3://bucket/large", (ramet_open_options){.disk_cache = cache});
    rt_file *file;
    uint64_t size;
    uint8_t *got = rt_malloc(step);
    CHECK_OK(s3->ops->open(s3, "kept", &file, &test_err));
    CHECK_OK(file->ops->size(file, &size, &test_err));
    assert_int_equal(size, wanted.len);
    for (size_t end = wanted.len, len; end; end -= len) {
        len = RT_MIN(step, end);
        CHECK_OK(file->ops->read(file, end - len, len, got, &test_err));
        CHECK(memcmp(got, wanted.data + end - len, len) == 0);
    }
    CHECK_FAILS(RAMET_CORRUPT, "ends before", file->ops->read(file, size - 1, 2, got, &test_err));
    CHECK_FAILS(RAMET_CORRUPT, "ends before", file->ops->read(file, size, 1, got, &test_err));
    rt_free(got);
    rt_unref(file);
    rt_unref(s3);
}

static void a_large_object_goes_in_parts_and_stays_in_the_cache(void **state) {
    (void)state;
    rt_storage *s3 =
        open_at("s3://bucket/large",
                (ramet_open_options){.storage_options = TEST_OPTIONS("part_size", "5242880")});
    uint64_t rng = test_seed(1);
    rt_buf bytes = {0};
    while (bytes.len < 33000000) rt_put_u64(&bytes, test_random(&rng));
    rt_unref(write_in_steps(s3, "dropped", (rt_bytes){bytes.data, 11000000}));
    rt_sink *sink = write_in_steps(s3, "kept", rt_buf_bytes(&bytes));
    CHECK_OK(sink->ops->finish(sink, &test_err));
    rt_unref(sink);
    expect_listing(s3, "", NULL, 0, "kept:33000000 ");
    rt_s3_reply uploads = {0};
    CHECK_OK(rt_s3_call(
        (rt_s3 *)s3,
        &(rt_s3_request){"list", "GET", .query = "uploads=", .root = "ListMultipartUploadsResult"},
        &uploads, &test_err));
    assert_string_equal(rt_xml_text(&uploads.xml, "UploadId"), "");
    rt_s3_reply_release(&uploads);

    char *cache = rt_format("%s/cache", (char *)minio.folder);
    expect_ranges(NULL, rt_buf_bytes(&bytes), 20000000);
    expect_ranges(cache, rt_buf_bytes(&bytes), 20000000);
    /* With the object gone, any request would fail. */
    CHECK_OK(s3->ops->remove(s3, TEST_OPTIONS("kept"), 1, &test_err));
    expect_ranges(cache, rt_buf_bytes(&bytes), 777777);
    rt_free(cache);
    rt_buf_release(&bytes);
    rt_unref(s3);
}

static void expect_mistake(const char *uri, const char *name, const char *value,
                           const char *message) {
    rt_storage *s3 =
        open_at(uri, (ramet_open_options){.storage_options = TEST_OPTIONS(name, value)});
    CHECK_FAILS(RAMET_IO, message, s3->ops->get(s3, "x", &(rt_buffer){0}, &test_err));
    CHECK(!strstr(test_err.message, "tried") && !strstr(test_err.message, "hush"));
    rt_unref(s3);
}

static void mistakes_fail_at_once(void **state) {
    (void)state;
    expect_mistake("s3://bucket", "access_key_id", "nobody", "does not know the access key id");
    expect_mistake("s3://bucket", "secret_access_key", "hush-hush", "secret access key is wrong");
    expect_mistake("s3://bucket", "session_token", "hush-hush", "session token");
    expect_mistake("s3://bucket", "skip_signature", "true", "access is denied");
    expect_mistake("s3://bucket", "region", "us-west-2", "region " REGION ", not us-west-2");
    expect_mistake("s3://absent", "region", REGION, "bucket \"absent\" does not exist");
    unsetenv("AWS_CA_BUNDLE");
    expect_mistake("s3://bucket", "region", REGION, "is not trusted");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_come_back_and_go_away),
        cmocka_unit_test(listings_and_deletes_span_pages),
        cmocka_unit_test(one_of_many_writers_wins),
        cmocka_unit_test(a_large_object_goes_in_parts_and_stays_in_the_cache),
        cmocka_unit_test(mistakes_fail_at_once),
    };
    return cmocka_run_group_tests(tests, start_minio, stop_minio);
}
