#include "storage/s3/client.h"

#include <stdio.h>

#include "base/env.h"
#include "storage/s3/sign.h"

enum {
    FIRST_PAUSE_US = 20000,
    LONGEST_PAUSE_US = 2000000,
    BRIEF_RETRIES = 3,
    BRIEF_US = 3000000,
    REFRESH_MARGIN_US = 300000000,
    REFRESH_TURN_US = 10000000
};

/* ---- Credentials ---- */

static ramet_status get_credentials(rt_s3 *s3, ramet_credentials *out, ramet_error *err) {
    if (!s3->settings.use_callback) {
        *out = s3->settings.credentials;
        return RAMET_OK;
    }
    int64_t now = rt_env.now_us();
    rt_lock_take(&s3->lock);
    *out = s3->fetched;
    bool usable = out->access_key_id[0] && (!out->expires_us || now < out->expires_us);
    bool due = !usable || now >= s3->refresh_us;
    /* The other threads go on with the old ones meanwhile. */
    if (due) s3->refresh_us = now + REFRESH_TURN_US;
    rt_lock_drop(&s3->lock);
    if (!due) return RAMET_OK;

    ramet_credentials fresh = {0};
    if (s3->config->credentials(s3->config->credentials_context, &fresh) == 0 &&
        rt_s3_credentials_sound(&fresh)) {
        int64_t life = fresh.expires_us > now ? fresh.expires_us - now : 0;
        rt_lock_take(&s3->lock);
        *out = s3->fetched = fresh;
        s3->refresh_us =
            fresh.expires_us ? fresh.expires_us - RT_MIN(life / 2, REFRESH_MARGIN_US) : INT64_MAX;
        rt_lock_drop(&s3->lock);
        usable = true;
    }
    explicit_bzero(&fresh, sizeof fresh);
    return usable ? RAMET_OK
                  : rt_fail(err, RAMET_IO, "the credentials callback gave no usable keys");
}

/* Another request may have fetched newer ones already. */
static void forget_credentials(rt_s3 *s3, const ramet_credentials *refused) {
    rt_lock_take(&s3->lock);
    if (strcmp(s3->fetched.secret_access_key, refused->secret_access_key) == 0 &&
        strcmp(s3->fetched.session_token, refused->session_token) == 0) {
        s3->fetched.access_key_id[0] = '\0';
    }
    rt_lock_drop(&s3->lock);
}

/* ---- One attempt ---- */

/* A request, over all of its attempts. */
typedef struct {
    rt_s3 *s3;
    const rt_s3_request *request;
    rt_s3_reply *reply;
    rt_s3_head head;
    rt_buf url;
    char range[48];
    rt_sha256_text body_sha256;
    rt_md5_text body_md5;
    ramet_credentials credentials; /* Those of the latest attempt. */
    bool refreshed;
    bool doubt;      /* An attempt may have taken effect. */
    bool retry;      /* The latest failure may pass. */
    bool lacked_md5; /* That is why the latest attempt was refused. */
} call;

static bool is_one_of(const char *code, const char *const *codes) {
    while (*codes && strcmp(code, *codes) != 0) codes++;
    return *codes;
}

#define IS_ONE_OF(code, ...) is_one_of(code, (const char *const[]){__VA_ARGS__, NULL})

/* The first error in a reply, or "". A batch delete may report keys that were absent. */
static const char *error_code(const rt_s3_reply *reply) {
    bool batch = strcmp(rt_xml_root(&reply->xml), "DeleteResult") == 0;
    for (size_t i = 0; i < reply->xml.elements.count; i++) {
        const rt_xml_element *element = &reply->xml.elements.items[i];
        if (strcmp(element->name, "Code") == 0 &&
            !(batch && strcmp(element->text, "NoSuchKey") == 0))
            return element->text;
    }
    return "";
}

/* Servers sometimes quote the request. */
static const char *without_secrets(const call *c, const char *text) {
    const char *secrets[] = {c->credentials.secret_access_key, c->credentials.session_token,
                             c->head.customer_key ? c->head.customer_key : ""};
    for (size_t i = 0; i < RT_COUNT(secrets); i++) {
        char start[17];
        (void)snprintf(start, sizeof start, "%.16s", secrets[i]);
        if (start[0] && strstr(text, start)) return "(withheld)";
    }
    return text;
}

static bool may_pass(long status, const char *code) {
    if (status == 200)
        return !IS_ONE_OF(code, "AccessDenied", "InvalidPart", "InvalidPartOrder", "EntityTooSmall",
                          "NoSuchUpload");
    return (status >= 500 && status != 501) || status == 408 || status == 409 || status == 429 ||
           IS_ONE_OF(code, "RequestTimeout", "IncompleteBody", "BadDigest",
                     "XAmzContentSHA256Mismatch");
}

/* What a user can do about a refusal, or NULL. */
static const char *advice(long status, const char *code) {
    if (IS_ONE_OF(code, "InvalidAccessKeyId")) return "the server does not know the access key id";
    if (IS_ONE_OF(code, "SignatureDoesNotMatch")) return "the secret access key is wrong";
    if (IS_ONE_OF(code, "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"))
        return "the session token has expired or is wrong";
    if (IS_ONE_OF(code, "RequestTimeTooSkewed"))
        return "this machine's clock is too far from the server's";
    if (IS_ONE_OF(code, "InvalidObjectState")) return "it is archived, and must be restored first";
    return status == 401 || status == 403 || IS_ONE_OF(code, "AccessDenied")
               ? "access is denied; check the credentials and the bucket's policy, which may ask "
                 "for server_side_encryption or request_payer"
               : NULL;
}

static bool is_upload(const rt_s3_request *request) { return strcmp(request->method, "PUT") == 0; }

static ramet_status explain_refusal(call *c, const char *code, ramet_error *err) {
    const rt_s3_settings *settings = &c->s3->settings;
    const rt_http_reply *http = &c->reply->http;
    const char *region = http->region[0] ? http->region : rt_xml_text(&c->reply->xml, "Region");
    /* Not RAMET_NOT_FOUND, which callers take to mean that one object is absent. */
    if (IS_ONE_OF(code, "NoSuchBucket")) {
        return rt_fail(err, RAMET_IO, "the bucket \"%s\" does not exist at %s; create it first",
                       settings->bucket, settings->origin);
    }
    if (http->status == 404 && IS_ONE_OF(code, "NoSuchKey", "NoSuchUpload"))
        return rt_fail(err, RAMET_NOT_FOUND, "it does not exist");
    if ((http->status == 301 || http->status == 307 || http->status == 400) && region[0] &&
        strcmp(region, settings->region) != 0) {
        return rt_fail(
            err, RAMET_IO,
            "the bucket is in the region %s, not %s; set the region option or AWS_REGION",
            without_secrets(c, region), settings->region);
    }
    c->lacked_md5 = http->status == 400 && !c->head.content_md5 && is_upload(c->request) &&
                    strcasestr(rt_xml_text(&c->reply->xml, "Message"), "Content-MD5");
    const char *known = advice(http->status, code);
    c->retry = may_pass(http->status, code);
    if (known && settings->use_callback && !c->refreshed) {
        forget_credentials(c->s3, &c->credentials);
        c->retry = c->refreshed = true;
    }
    const char *message =
        known ? known : without_secrets(c, rt_xml_text(&c->reply->xml, "Message"));
    return rt_fail(err, http->status == 501 ? RAMET_UNSUPPORTED : RAMET_IO,
                   "%.300s (HTTP %ld%s%.60s)",
                   message[0] ? message : "the server gave an unexpected reply", http->status,
                   code[0] ? " " : "", without_secrets(c, code));
}

static ramet_status judge_answer(call *c, ramet_error *err) {
    const rt_s3_request *request = c->request;
    rt_s3_reply *reply = c->reply;
    long status = reply->http.status;
    bool good = status / 100 == 2;
    if (good && request->key && strcmp(request->method, "GET") == 0) return RAMET_OK;
    if (status == 416 && request->range) {
        reply->http.object_size = request->range->offset;
        return RAMET_OK;
    }
    if (status == 412 && request->if_absent) return rt_fail(err, RAMET_EXISTS, "it exists already");
    c->doubt |= good || (status >= 500 && status != 501) || status == 408;
    if (!rt_xml_parse((rt_bytes){reply->http.body.data, reply->http.body.len}, &reply->xml))
        return rt_no_memory(err);
    const char *code = error_code(reply);
    bool expected = request->root ? strcmp(rt_xml_root(&reply->xml), request->root) == 0
                                  : !reply->http.body.len || reply->xml.elements.count;
    return good && expected && !code[0] ? RAMET_OK : explain_refusal(c, code, err);
}

static ramet_status judge(call *c, ramet_error *err) {
    const rt_http_reply *http = &c->reply->http;
    const char *origin = c->s3->settings.origin;
    c->doubt |= http->sends > (http->outcome == RT_HTTP_ANSWERED);
    c->retry = http->outcome == RT_HTTP_UNREACHABLE || http->outcome == RT_HTTP_BROKEN;
    if (http->status) c->s3->reached = true;
    switch (http->outcome) {
    case RT_HTTP_ANSWERED: return judge_answer(c, err);
    case RT_HTTP_UNREACHABLE:
        return rt_fail(err, RAMET_IO, "the endpoint %s is unreachable: %s", origin, http->problem);
    case RT_HTTP_UNTRUSTED:
        return rt_fail(err, RAMET_IO,
                       "the certificate of %s is not trusted: %s; name its authority in ca_bundle "
                       "or AWS_CA_BUNDLE",
                       origin, http->problem);
    case RT_HTTP_BROKEN:
        return rt_fail(err, RAMET_IO, "no whole reply came from %s: %s", origin, http->problem);
    default: return rt_no_memory(err);
    }
}

static ramet_status add_md5(call *c, ramet_error *err) {
    bool wanted = c->request->with_md5 || (c->s3->needs_md5 && is_upload(c->request));
    if (!wanted || c->head.content_md5) return RAMET_OK;
    if (!rt_s3_md5(c->request->body, &c->body_md5))
        return rt_fail(err, RAMET_UNSUPPORTED, "that needs MD5, which libcrypto refuses");
    c->head.content_md5 = c->body_md5.text;
    return RAMET_OK;
}

static ramet_status send_once(call *c, ramet_error *err) {
    const rt_s3_settings *settings = &c->s3->settings;
    rt_s3_reply_release(c->reply);
    c->retry = c->lacked_md5 = false;
    rt_buf headers = {0};
    ramet_status status = add_md5(c, err);
    if (status == RAMET_OK) status = get_credentials(c->s3, &c->credentials, err);
    if (status == RAMET_OK)
        status = rt_s3_sign(&c->head, settings->anonymous ? NULL : &c->credentials,
                            settings->region, rt_env.now_us(), &headers, err);
    if (status == RAMET_OK) {
        rt_http_request request = {c->head.method, (const char *)c->url.data,
                                   rt_buf_bytes(&headers), c->request->body, c->request->range};
        rt_http_send(settings, &request, &c->reply->http);
        status = judge(c, err);
    }
    rt_buf_release(&headers);
    return status;
}

/* MD5 is slower than many networks, so only a bucket that has asked for it gets it. */
static ramet_status attempt(call *c, ramet_error *err) {
    ramet_status status = send_once(c, err);
    if (!c->lacked_md5) return status;
    c->s3->needs_md5 = true;
    return send_once(c, err);
}

/* ---- All attempts ---- */

static ramet_status attempt_until_deadline(call *c, ramet_error *err) {
    const rt_s3_settings *settings = &c->s3->settings;
    int64_t start = rt_env.steady_us();
    int64_t pause = FIRST_PAUSE_US;
    for (uint64_t retries = 0;; retries++) {
        ramet_status status = attempt(c, err);
        if (status == RAMET_EXISTS && c->doubt && c->request->claims) {
            rt_error_append(err, ", and an earlier attempt may have landed");
            return RAMET_IN_DOUBT;
        }
        if (status == RAMET_OK || status == RAMET_EXISTS) return status;
        /* Only success or 412 settles a conditional write that may have landed. */
        bool unsettled = c->doubt && c->request->if_absent && c->request->may_doubt;
        /* An endpoint that has never answered is more likely wrong than down. */
        bool brief =
            !unsettled && (c->request->best_effort ||
                           (!c->s3->reached && c->reply->http.outcome == RT_HTTP_UNREACHABLE));
        int64_t left = RT_MIN(settings->retry_timeout_us, brief ? BRIEF_US : INT64_MAX) -
                       (rt_env.steady_us() - start);
        if (!(c->retry || unsettled) || left <= 0 ||
            retries >= RT_MIN(settings->max_retries, brief ? BRIEF_RETRIES : UINT64_MAX)) {
            if (retries) rt_error_append(err, "; tried %" PRIu64 " times", retries + 1);
            if (!c->doubt || !c->request->may_doubt) return status;
            rt_error_append(err, "; the write may have landed");
            return RAMET_IN_DOUBT;
        }
        int64_t jittered = (int64_t)(rt_random64() % (uint64_t)pause);
        rt_env.sleep_us(RT_MIN(jittered, left));
        pause = RT_MIN(2 * pause, LONGEST_PAUSE_US);
    }
}

/* Fills in what all attempts share. `path` holds the head's path. */
static bool prepare(call *c, rt_buf *path) {
    const rt_s3_settings *settings = &c->s3->settings;
    const rt_s3_request *request = c->request;
    rt_put_format(path, "%s%s", settings->bucket_path,
                  request->key || !settings->bucket_path[0] ? "/" : "");
    if (request->key) {
        rt_s3_put_encoded(path, settings->prefix, true);
        rt_s3_put_encoded(path, request->key, true);
    }
    c->head = (rt_s3_head){.method = request->method,
                           .host = settings->host,
                           .path = rt_buf_text(path),
                           .query = request->query ? request->query : "",
                           .request_payer = settings->requester_pays ? "requester" : NULL,
                           .if_none_match = request->if_absent ? "*" : NULL,
                           .body_sha256 = c->body_sha256.text};
    if (request->creates) {
        c->head.encryption = settings->encryption;
        c->head.kms_key_id = settings->kms_key_id;
        c->head.bucket_key = settings->bucket_key;
    }
    if (request->key && settings->customer_key && strcmp(request->method, "DELETE") != 0) {
        c->head.customer_key = settings->customer_key;
        c->head.customer_key_md5 = settings->customer_key_md5.text;
    }
    if (request->range) {
        (void)snprintf(c->range, sizeof c->range, "bytes=%" PRIu64 "-%" PRIu64,
                       request->range->offset, request->range->offset + request->range->len - 1);
        c->head.range = c->range;
    }
    rt_put_format(&c->url, "%s%s%s%s", settings->origin, c->head.path, request->query ? "?" : "",
                  c->head.query);
    rt_put_u8(&c->url, 0);
    return !path->failed && !c->url.failed && rt_s3_sha256(request->body, &c->body_sha256);
}

ramet_status rt_s3_call(rt_s3 *s3, const rt_s3_request *request, rt_s3_reply *reply,
                        ramet_error *err) {
    rt_s3_reply unwanted = {0};
    call c = {.s3 = s3, .request = request, .reply = reply ? reply : &unwanted};
    rt_buf path = {0};
    /* A failed attempt must leave no message behind if a later one succeeds. */
    ramet_error cause;
    ramet_status status =
        prepare(&c, &path) ? attempt_until_deadline(&c, &cause) : rt_no_memory(&cause);
    if (status == RAMET_OK && is_upload(request)) rt_watch_wrote(&s3->storage.watch);
    if (status != RAMET_OK) {
        rt_error_set(err, "cannot %s %s/%s: %s", request->action, s3->storage.uri,
                     request->key ? request->key : "", cause.message);
    }
    explicit_bzero(&c.credentials, sizeof c.credentials);
    rt_buf_release(&c.url);
    rt_buf_release(&path);
    rt_s3_reply_release(&unwanted);
    return status;
}

void rt_s3_reply_release(rt_s3_reply *reply) {
    rt_buffer_release(&reply->http.body);
    rt_xml_release(&reply->xml);
    *reply = (rt_s3_reply){0};
}

ramet_status rt_s3_fetch(rt_storage *storage, const char *key, rt_range range, uint64_t *size,
                         ramet_error *err) {
    rt_s3_reply reply = {0};
    rt_s3_request request = {"read", "GET", key, .range = &range};
    ramet_status status = rt_s3_call((rt_s3 *)storage, &request, &reply, err);
    if (status == RAMET_OK) {
        *size = reply.http.object_size;
        rt_io_count_read(rt_io_classify(key), RT_MIN(range.len, *size - range.offset));
    }
    rt_s3_reply_release(&reply);
    return status;
}
