/* AWS Signature Version 4. libcurl has its own, but that differs from release to release. */
#ifndef RT_STORAGE_S3_SIGN_H
#define RT_STORAGE_S3_SIGN_H

#include "base/codec.h"

typedef struct {
    char text[65];
} rt_sha256_text;

typedef struct {
    char text[25];
} rt_md5_text;

/* In hexadecimal and in base 64. False if libcrypto failed. */
bool rt_s3_sha256(rt_bytes bytes, rt_sha256_text *out);
bool rt_s3_md5(rt_bytes bytes, rt_md5_text *out);

/* Appends `text`, percent-encoded as signing wants it. A path keeps its slashes. */
void rt_s3_put_encoded(rt_buf *out, const char *text, bool is_path);

typedef struct {
    const char *method;
    const char *host;
    const char *path;  /* Encoded. */
    const char *query; /* Encoded and sorted, with "=" after every name. */
    /* The values of headers, or NULL. */
    const char *content_md5;
    const char *if_none_match;
    const char *range;
    const char *body_sha256;
    const char *request_payer;
    const char *encryption;
    const char *kms_key_id;
    const char *bucket_key;
    const char *customer_key;
    const char *customer_key_md5;
} rt_s3_head;

/* Appends the request's headers, a "name:value" with a zero byte after each. Without `credentials`
 * they are not signed. */
ramet_status rt_s3_sign(const rt_s3_head *head, const ramet_credentials *credentials,
                        const char *region, int64_t now_us, rt_buf *headers, ramet_error *err);

#endif
