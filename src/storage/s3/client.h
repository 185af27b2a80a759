/* The S3 back end's handle, and its one way to make a request: signed, retried and explained. */
#ifndef RT_STORAGE_S3_CLIENT_H
#define RT_STORAGE_S3_CLIENT_H

#include "base/lock.h"
#include "storage/counters.h"
#include "storage/disk_cache.h"
#include "storage/s3/http.h"
#include "storage/s3/xml.h"
#include "storage/watch.h"

typedef struct {
    rt_storage storage;
    rt_s3_settings settings;
    const rt_storage_config *config;
    rt_disk_cache *cache; /* Or NULL. */
    atomic_bool reached;  /* The endpoint has answered, so failing to reach it may pass. */
    atomic_bool probed;
    atomic_bool needs_md5; /* On every upload, as a bucket with Object Lock does. */
    /* What the credentials callback last gave. */
    rt_lock lock;
    ramet_credentials fetched;
    int64_t refresh_us;
} rt_s3;

typedef struct {
    const char *action; /* For messages: "cannot `action` s3://...". */
    const char *method;
    const char *key;   /* NULL for a request to the bucket. */
    const char *query; /* Encoded and sorted, with "=" after every name; or NULL. */
    rt_bytes body;
    const rt_range *range;
    const char *root; /* The XML element that a good reply consists of, if any. */
    bool if_absent;   /* Gives RAMET_EXISTS if the key is taken. */
    bool may_doubt;   /* Gives RAMET_IN_DOUBT for a failure after which it may yet take effect. */
    bool claims;      /* Gives RAMET_IN_DOUBT if an earlier attempt may be what took the key. */
    bool creates;     /* It begins an object, and so says how that is to be encrypted. */
    bool with_md5;
    bool best_effort; /* Gives up early. */
} rt_s3_request;

/* All zero is empty. */
typedef struct {
    rt_http_reply http;
    rt_xml xml;
} rt_s3_reply;

/* Every request can be repeated safely, and is, until the deadline. A range that starts past the
 * object's end succeeds, with its offset as the size. The caller releases `reply`, which starts
 * empty, whatever the result; or passes NULL. */
ramet_status rt_s3_call(rt_s3 *s3, const rt_s3_request *request, rt_s3_reply *reply,
                        ramet_error *err);
void rt_s3_reply_release(rt_s3_reply *reply);

/* As an rt_fetch_fn does, without the disk cache. */
ramet_status rt_s3_fetch(rt_storage *storage, const char *key, rt_range range, uint64_t *size,
                         ramet_error *err);

/* The size of an upload's part, counted from 0. */
size_t rt_s3_part_bytes(const rt_s3_settings *settings, size_t index);

/* The operations that have files of their own. */
ramet_status rt_s3_create(rt_storage *storage, const char *key, rt_sink **out, ramet_error *err);
ramet_status rt_s3_list(rt_storage *storage, const char *folder, const char *after, size_t limit,
                        rt_list_fn visit, void *context, ramet_error *err);

#endif
