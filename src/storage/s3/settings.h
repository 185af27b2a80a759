/* Where an s3:// URI leads, and how to get there: options first, then AWS_* variables, then the
 * profile. A value that is refused is not repeated in the message, as it may be a secret. */
#ifndef RT_STORAGE_S3_SETTINGS_H
#define RT_STORAGE_S3_SETTINGS_H

#include "base/codec.h"
#include "storage/s3/sign.h"
#include "storage/s3/tls.h"
#include "storage/storage.h"

/* The strings live in `arena`. */
typedef struct {
    rt_arena arena;
    const char *uri;
    const char *bucket;
    const char *prefix; /* "", or ending in "/". */
    const char *origin; /* Such as "https://host:port". */
    const char *host;   /* With its port. */
    const char
        *bucket_path; /* What comes before "/key" in a URL; "" if the host names the bucket. */
    const char *region;
    rt_trust *trust; /* NULL leaves it to libcurl, as for the next two. */
    const char *proxy;
    const char *proxy_excludes;
    uint64_t route; /* Settings that have the same may use the same connection. */
    /* The values of the headers that ask for encryption, or NULL. */
    const char *encryption;
    const char *kms_key_id;
    const char *bucket_key;
    const char *customer_key;
    rt_md5_text customer_key_md5;
    bool requester_pays;
    bool checksums;   /* Uploads carry an MD5 without being asked. */
    bool equal_parts; /* The service takes no others. */
    bool anonymous;
    bool use_callback;
    ramet_credentials credentials; /* Unless one of those two is set. */
    int64_t connect_timeout_us;
    int64_t stall_timeout_us;
    int64_t retry_timeout_us;
    int64_t watch_us;
    uint64_t max_retries;
    size_t part_bytes;
} rt_s3_settings;

/* `config` may be NULL. Release the zeroed `settings` afterwards, also on failure. */
ramet_status rt_s3_settings_load(const char *uri, const rt_storage_config *config,
                                 rt_s3_settings *settings, ramet_error *err);
void rt_s3_settings_release(rt_s3_settings *settings);

/* Whether both keys are there, and all three are fit for a header. */
bool rt_s3_credentials_sound(const ramet_credentials *credentials);

#endif
