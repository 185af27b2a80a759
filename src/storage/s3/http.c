#include "storage/s3/http.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/env.h"
#include "storage/counters.h"
#include "storage/s3/connection.h"

enum { RECEIVE_BYTES = 256 << 10, TRUSTED_LENGTH = 64 << 20, POLL_MS = 1000 };
#define UNKNOWN UINT64_MAX

/* What the headers say about the body. */
typedef struct {
    uint64_t length;
    uint64_t range_first;
    uint64_t range_total;
    bool chunked;
} framing;

typedef struct {
    const rt_http_request *request;
    rt_http_reply *reply;
    framing framing;
    size_t range_received;
    bool no_memory;
    bool resolving; /* One of libcurl's threads may be looking the host up. */
    /* To notice a transfer that has stopped moving. */
    int64_t stall_timeout_us;
    int64_t moved_us;
    curl_off_t moved_bytes;
    bool stalled;
} exchange;

static const framing no_framing = {UNKNOWN, UNKNOWN, UNKNOWN, false};

static uint64_t number_after(const char *text, char mark) {
    const char *found = strchr(text, mark);
    return found && isdigit((uint8_t)found[1]) ? strtoull(found + 1, NULL, 10) : UNKNOWN;
}

static size_t on_header(char *data, size_t size, size_t len, void *context) {
    exchange *x = context;
    char line[sizeof x->reply->etag];
    (void)snprintf(line, sizeof line, "%.*s", (int)len, data);
    line[strcspn(line, "\r\n")] = '\0';
    if (strncmp(line, "HTTP/", 5) == 0) {
        x->reply->status = (long)number_after(line, ' ');
        x->framing = no_framing;
    }
    char *value = strchr(line, ':');
    if (!value) return size * len;
    *value++ = '\0';
    value += strspn(value, " \t");
    if (strcasecmp(line, "content-length") == 0) {
        x->framing.length = strtoull(value, NULL, 10);
    } else if (strcasecmp(line, "transfer-encoding") == 0) {
        x->framing.chunked = true;
    } else if (strcasecmp(line, "content-range") == 0) {
        x->framing.range_first = number_after(value, ' ');
        x->framing.range_total = number_after(value, '/');
    } else if (strcasecmp(line, "etag") == 0) {
        (void)snprintf(x->reply->etag, sizeof x->reply->etag, "%s", value);
    } else if (strcasecmp(line, "x-amz-bucket-region") == 0) {
        (void)snprintf(x->reply->region, sizeof x->reply->region, "%s", value);
    }
    return size * len;
}

/* The size of the object if the body is the range that was asked for, and UNKNOWN otherwise. A
 * server may answer a range that covers the object with a plain 200. */
static uint64_t ranged_object_size(const exchange *x) {
    const rt_range *range = x->request->range;
    if (range && x->reply->status == 206 && x->framing.range_first == range->offset)
        return x->framing.range_total;
    bool whole = range && x->reply->status == 200 && x->reply->etag[0] && !range->offset &&
                 x->framing.length <= range->len;
    return whole ? x->framing.length : UNKNOWN;
}

static size_t on_body(char *data, size_t size, size_t count, void *context) {
    exchange *x = context;
    size_t len = size * count;
    const rt_range *range = x->request->range;
    if (range && x->reply->status / 100 == 2) {
        if (ranged_object_size(x) == UNKNOWN || len > range->len - x->range_received) return 0;
        memcpy((uint8_t *)range->dst + x->range_received, data, len);
        x->range_received += len;
        return len;
    }
    rt_buffer *body = &x->reply->body;
    size_t had = body->len;
    if (!had && x->framing.length <= TRUSTED_LENGTH)
        x->no_memory = rt_buffer_resize(body, x->framing.length, NULL) != RAMET_OK;
    x->no_memory = x->no_memory || rt_buffer_resize(body, had + len, NULL) != RAMET_OK;
    if (x->no_memory) return 0;
    memcpy(body->data + had, data, len);
    return len;
}

static int on_progress(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                       curl_off_t up) {
    (void)down_total;
    (void)up_total;
    exchange *x = context;
    int64_t now = rt_env.steady_us();
    if (!x->reply->sends || down + up != x->moved_bytes) x->moved_us = now;
    x->moved_bytes = down + up;
    x->stalled = now - x->moved_us > x->stall_timeout_us;
    return x->stalled;
}

static int on_send(void *context, char *server, char *client, int server_port, int client_port) {
    (void)server;
    (void)client;
    (void)server_port;
    (void)client_port;
    exchange *x = context;
    x->reply->sends++;
    x->moved_us = rt_env.steady_us();
    rt_io_count(RT_IO_REQUEST);
    return CURL_PREREQFUNC_OK;
}

static int on_resolve(void *resolver, void *reserved, void *context) {
    (void)resolver;
    (void)reserved;
    ((exchange *)context)->resolving = true;
    return 0;
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose) {
    (void)purpose;
    ((exchange *)context)->resolving = false;
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static bool add_header(struct curl_slist **list, const char *header) {
    struct curl_slist *longer = curl_slist_append(*list, header);
    if (longer) *list = longer;
    return longer;
}

static bool list_headers(rt_bytes headers, bool has_body, struct curl_slist **list) {
    for (size_t at = 0; at < headers.len; at += strlen((const char *)headers.data + at) + 1) {
        if (!add_header(list, (const char *)headers.data + at)) return false;
    }
    /* Waiting for "100 Continue" would cost a round trip. */
    return !has_body || (add_header(list, "Expect:") &&
                         add_header(list, "Content-Type: application/octet-stream"));
}

/* Only the options that copy a string can fail, for want of memory. */
static bool configure(CURL *curl, const rt_s3_settings *settings, exchange *x) {
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)(settings->connect_timeout_us / 1000));
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, x);
    curl_easy_setopt(curl, CURLOPT_RESOLVER_START_FUNCTION, on_resolve);
    curl_easy_setopt(curl, CURLOPT_RESOLVER_START_DATA, x);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, on_send);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, x);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, x);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, x);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return curl_easy_setopt(curl, CURLOPT_URL, x->request->url) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, x->request->method) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_USERAGENT, "ramet/" RAMET_VERSION) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_PROXY, settings->proxy) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_NOPROXY, settings->proxy_excludes) == CURLE_OK &&
           (!settings->trust || rt_trust_apply(settings->trust, curl));
}

/* What curl_easy_perform() does, except that a fork() may come while it waits for the network. The
 * resolver has locks too, so none comes during a lookup. */
static CURLcode transfer(const rt_connection *used, const exchange *x) {
    int running = 0;
    CURLMcode code = curl_multi_add_handle(used->multi, used->curl);
    while (code == CURLM_OK && (code = curl_multi_perform(used->multi, &running)) == CURLM_OK &&
           running) {
        if (!x->resolving) rt_tls_leave();
        code = curl_multi_poll(used->multi, NULL, 0, POLL_MS, NULL);
        if (!x->resolving) rt_tls_enter();
    }
    const CURLMsg *done = curl_multi_info_read(used->multi, &running);
    CURLcode result = done                          ? done->data.result
                      : code == CURLM_OUT_OF_MEMORY ? CURLE_OUT_OF_MEMORY
                                                    : CURLE_RECV_ERROR;
    curl_multi_remove_handle(used->multi, used->curl);
    return result;
}

static CURLcode perform(const rt_connection *used, const rt_s3_settings *settings, exchange *x) {
    CURL *curl = used->curl;
    const rt_http_request *request = x->request;
    bool has_body = strcmp(request->method, "PUT") == 0 || strcmp(request->method, "POST") == 0;
    struct curl_slist *headers = NULL;
    CURLcode code = CURLE_OUT_OF_MEMORY;
    if (configure(curl, settings, x) && list_headers(request->headers, has_body, &headers)) {
        _Static_assert(sizeof x->reply->problem >= CURL_ERROR_SIZE, "libcurl writes there");
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, x->reply->problem);
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        if (has_body) {
            curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
            curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                             request->body.len ? (const char *)request->body.data : "");
        }
        code = transfer(used, x);
    }
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    return code;
}

static rt_http_outcome broken(rt_http_reply *reply, const char *problem) {
    (void)snprintf(reply->problem, sizeof reply->problem, "%s", problem);
    return RT_HTTP_BROKEN;
}

static rt_http_outcome judge(const exchange *x, CURLcode code) {
    rt_http_reply *reply = x->reply;
    const rt_range *range = x->request->range;
    if (x->no_memory || code == CURLE_OUT_OF_MEMORY) return RT_HTTP_NO_MEMORY;
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return RT_HTTP_UNTRUSTED;
    if (x->stalled) return broken(reply, "the server sent nothing within the timeout");
    if (code != CURLE_OK && code != CURLE_WRITE_ERROR) {
        if (!reply->problem[0]) broken(reply, curl_easy_strerror(code));
        return reply->sends ? RT_HTTP_BROKEN : RT_HTTP_UNREACHABLE;
    }
    if (range && reply->status / 100 == 2) {
        uint64_t size = reply->object_size = ranged_object_size(x);
        reply->range_filled = code == CURLE_OK && size != UNKNOWN && size >= range->offset &&
                              x->range_received == RT_MIN(range->len, size - range->offset);
        return reply->range_filled ? RT_HTTP_ANSWERED
                                   : broken(reply, "the reply is not the range that was asked for");
    }
    /* A body that simply ends with the connection may have been cut anywhere. */
    bool framed = x->framing.length != UNKNOWN || x->framing.chunked;
    return framed || reply->status != 200 || strcmp(x->request->method, "GET") != 0
               ? RT_HTTP_ANSWERED
               : broken(reply, "the reply has no length");
}

void rt_http_send(const rt_s3_settings *settings, const rt_http_request *request,
                  rt_http_reply *reply) {
    *reply = (rt_http_reply){.outcome = RT_HTTP_NO_MEMORY};
    rt_connection *used = rt_connection_take(settings);
    if (!used) return;
    exchange x = {.request = request,
                  .reply = reply,
                  .framing = no_framing,
                  .stall_timeout_us = settings->stall_timeout_us};
    rt_tls_enter();
    reply->outcome = judge(&x, perform(used, settings, &x));
    rt_tls_leave();
    rt_connection_return(used);
}
