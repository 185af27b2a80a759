#include "storage/s3/sign.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <time.h>

#include "base/lock.h"
#include "base/text.h"
#include "storage/s3/tls.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define ENCRYPTION "x-amz-server-side-encryption"

enum { SHA256_BYTES = 32, MD5_BYTES = 16, DATE_CHARACTERS = 8 };

static bool digest_of(rt_bytes bytes, const EVP_MD *kind, uint8_t *digest) {
    rt_tls_enter();
    bool done = EVP_Digest(bytes.data, bytes.len, digest, NULL, kind, NULL);
    rt_tls_leave();
    return done;
}

bool rt_s3_sha256(rt_bytes bytes, rt_sha256_text *out) {
    uint8_t digest[SHA256_BYTES];
    if (!digest_of(bytes, EVP_sha256(), digest)) return false;
    rt_hex_encode(digest, sizeof digest, out->text);
    return true;
}

bool rt_s3_md5(rt_bytes bytes, rt_md5_text *out) {
    uint8_t digest[MD5_BYTES];
    if (!digest_of(bytes, EVP_md5(), digest)) return false;
    EVP_EncodeBlock((uint8_t *)out->text, digest, sizeof digest);
    return true;
}

void rt_s3_put_encoded(rt_buf *out, const char *text, bool is_path) {
    for (; *text; text++) {
        char c = *text;
        bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                     strchr("-._~", c) || (is_path && c == '/');
        if (plain) {
            rt_put_u8(out, (uint8_t)c);
        } else {
            rt_put_format(out, "%%%02X", (uint8_t)c);
        }
    }
}

/* Each of `steps` is signed with the signature of the one before, and the first with the secret. */
static bool sign_chain(const ramet_credentials *credentials, const rt_bytes *steps, size_t count,
                       rt_sha256_text *out) {
    char key[sizeof "AWS4" + sizeof credentials->secret_access_key];
    uint8_t signature[SHA256_BYTES] = {0};
    int key_len = snprintf(key, sizeof key, "AWS4%s", credentials->secret_access_key);
    bool done = true;
    rt_tls_enter();
    for (size_t i = 0; i < count && done; i++) {
        done = HMAC(EVP_sha256(), key, key_len, steps[i].data, steps[i].len, signature, NULL);
        memcpy(key, signature, sizeof signature);
        key_len = sizeof signature;
    }
    rt_tls_leave();
    rt_hex_encode(signature, sizeof signature, out->text);
    explicit_bzero(key, sizeof key);
    return done;
}

static bool put_authorization(rt_bytes request, const char *names,
                              const ramet_credentials *credentials, const char *region,
                              const char *stamp, rt_buf *headers) {
    rt_sha256_text hash;
    if (!rt_s3_sha256(request, &hash)) return false;
    char *scope = rt_format("%.*s/%s/s3/aws4_request", DATE_CHARACTERS, stamp, region);
    char *text = scope ? rt_format(ALGORITHM "\n%s\n%s\n%s", stamp, scope, hash.text) : NULL;
    rt_bytes steps[] = {{(const uint8_t *)stamp, DATE_CHARACTERS},
                        rt_str(region),
                        rt_str("s3"),
                        rt_str("aws4_request"),
                        rt_str(text ? text : "")};
    bool done = text && sign_chain(credentials, steps, RT_COUNT(steps), &hash);
    if (done) {
        rt_put_format(
            headers, "authorization:" ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
            credentials->access_key_id, scope, names, hash.text);
        rt_put_u8(headers, 0);
    }
    rt_free(scope);
    rt_free(text);
    return done;
}

ramet_status rt_s3_sign(const rt_s3_head *head, const ramet_credentials *credentials,
                        const char *region, int64_t now_us, rt_buf *headers, ramet_error *err) {
    char stamp[32] = "";
    struct tm parts;
    rt_fork_delay(); /* These take the lock of the time zone. */
    if (gmtime_r(&(time_t){now_us / 1000000}, &parts))
        (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", &parts);
    rt_fork_allow();
    const char *token =
        credentials && credentials->session_token[0] ? credentials->session_token : NULL;
    const char *const sorted[][2] = {
        {"content-md5", head->content_md5},
        {"host", head->host},
        {"if-none-match", head->if_none_match},
        {"range", head->range},
        {"x-amz-content-sha256", head->body_sha256},
        {"x-amz-date", stamp},
        {"x-amz-request-payer", head->request_payer},
        {"x-amz-security-token", token},
        {ENCRYPTION, head->encryption},
        {ENCRYPTION "-aws-kms-key-id", head->kms_key_id},
        {ENCRYPTION "-bucket-key-enabled", head->bucket_key},
        {ENCRYPTION "-customer-algorithm", head->customer_key ? "AES256" : NULL},
        {ENCRYPTION "-customer-key", head->customer_key},
        {ENCRYPTION "-customer-key-md5", head->customer_key_md5},
    };
    rt_buf request = {0};
    rt_buf names = {0};
    rt_put_format(&request, "%s\n%s\n%s\n", head->method, head->path, head->query);
    for (size_t i = 0; i < RT_COUNT(sorted); i++) {
        if (!sorted[i][1]) continue;
        rt_put_format(headers, "%s:%s", sorted[i][0], sorted[i][1]);
        rt_put_u8(headers, 0);
        rt_put_format(&request, "%s:%s\n", sorted[i][0], sorted[i][1]);
        rt_put_format(&names, "%s%s", names.len ? ";" : "", sorted[i][0]);
    }
    const char *signed_names = rt_buf_text(&names);
    rt_put_format(&request, "\n%s\n%s", signed_names, head->body_sha256);
    bool done = !request.failed && !names.failed &&
                (!credentials || put_authorization(rt_buf_bytes(&request), signed_names,
                                                   credentials, region, stamp, headers));
    rt_buf_release(&request);
    rt_buf_release(&names);
    return done ? rt_buf_status(headers, err) : rt_no_memory(err);
}
