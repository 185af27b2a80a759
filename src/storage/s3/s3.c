/* The S3 back end: opening a prefix, and getting, putting and removing whole objects. */
#include "base/map.h"
#include "storage/ranged.h"
#include "storage/s3/client.h"
#include "storage/s3/connection.h"

enum { DELETE_KEYS = 1000 };

/* The buckets, each with its endpoint, that have honoured a condition in this process. */
static struct {
    rt_lock lock;
    rt_map names;
} proven;

static void init_proven(void) { rt_lock_init(&proven.lock, NULL); }

/* Looks the bucket up, after adding it if asked. Failing to add it only costs another probe. */
static bool is_proven(const rt_s3_settings *settings, bool add) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_proven);
    char *name = rt_format("%s%s", settings->origin, settings->bucket_path);
    if (!name) return false;
    rt_lock_take(&proven.lock);
    bool found = add ? rt_map_insert(&proven.names, rt_str(name), NULL)
                     : rt_map_find(&proven.names, rt_str(name));
    rt_lock_drop(&proven.lock);
    rt_free(name);
    return found;
}

static ramet_status send_probe(rt_storage *storage, ramet_error *err) {
    rt_s3_request request = {"write", "PUT", RT_STORAGE_PROBE_KEY, .if_absent = true,
                             .creates = true};
    return rt_s3_call((rt_s3 *)storage, &request, NULL, err);
}

static ramet_status probe(rt_s3 *s3, ramet_error *err) {
    if (!s3->probed && !is_proven(&s3->settings, false)) {
        ramet_status status = rt_storage_probe(&s3->storage, send_probe, s3->settings.origin, err);
        if (status != RAMET_OK) return status;
        is_proven(&s3->settings, true);
    }
    s3->probed = true;
    return RAMET_OK;
}

static ramet_status s3_open_file(rt_storage *storage, const char *key, rt_file **out,
                                 ramet_error *err) {
    const rt_s3 *s3 = (rt_s3 *)storage;
    rt_ranged how = {rt_s3_fetch, s3->cache, {s3->settings.origin, s3->settings.bucket_path}};
    return rt_ranged_open(storage, key, &how, out, err);
}

static ramet_status s3_put(rt_storage *storage, const char *key, rt_bytes body, rt_put_mode mode,
                           ramet_error *err) {
    rt_s3 *s3 = (rt_s3 *)storage;
    rt_s3_request request = {"write",
                             "PUT",
                             key,
                             .body = body,
                             .if_absent = mode != RT_PUT_REPLACE,
                             .claims = mode == RT_PUT_CLAIM,
                             .may_doubt = true,
                             .creates = true};
    ramet_status status = rt_storage_check_key(&s3->storage, key, err);
    if (status == RAMET_OK) status = rt_watch_before_write(&s3->storage, err);
    if (status == RAMET_OK && request.if_absent) status = probe(s3, err);
    if (status == RAMET_OK) status = rt_s3_call(s3, &request, NULL, err);
    if (status != RAMET_OK) return status;
    rt_io_count_write(rt_io_classify(key), body.len);
    rt_watch_note(&s3->storage, key, body, true);
    return RAMET_OK;
}

static ramet_status s3_get(rt_storage *storage, const char *key, rt_buffer *out, ramet_error *err) {
    rt_s3 *s3 = (rt_s3 *)storage;
    rt_s3_reply reply = {0};
    rt_buffer *body = &reply.http.body;
    ramet_status status = rt_storage_check_key(&s3->storage, key, err);
    if (status == RAMET_OK)
        status = rt_s3_call(s3, &(rt_s3_request){"read", "GET", .key = key}, &reply, err);
    if (status == RAMET_OK && !body->data) status = rt_buffer_new(0, body, err);
    if (status == RAMET_OK) {
        rt_io_count_read(rt_io_classify(key), body->len);
        rt_watch_note(&s3->storage, key, (rt_bytes){body->data, body->len}, false);
        *out = rt_buffer_slice(body, 0, body->len);
    }
    rt_s3_reply_release(&reply);
    return status;
}

static ramet_status send_delete(rt_s3 *s3, rt_bytes body, ramet_error *err) {
    rt_s3_request request = {"delete from",          "POST",          NULL, "delete=", body,
                             .root = "DeleteResult", .with_md5 = true};
    return rt_s3_call(s3, &request, NULL, err);
}

static ramet_status remove_batch(rt_s3 *s3, const char *const *keys, size_t count,
                                 ramet_error *err) {
    rt_buf body = {0};
    rt_buf name = {0};
    ramet_status status = rt_watch_before_write(&s3->storage, err);
    rt_put_format(&body, "<Delete><Quiet>true</Quiet>");
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = rt_storage_check_key(&s3->storage, keys[i], err);
        name.len = 0;
        rt_put_format(&name, "%s%s", s3->settings.prefix, keys[i]);
        rt_put_format(&body, "<Object>");
        rt_xml_put(&body, "Key", rt_buf_text(&name));
        rt_put_format(&body, "</Object>");
    }
    rt_put_format(&body, "</Delete>");
    if (status == RAMET_OK)
        status = body.failed || name.failed ? rt_no_memory(err)
                                            : send_delete(s3, rt_buf_bytes(&body), err);
    if (status == RAMET_OK) rt_storage_removed(&s3->storage, keys, count);
    rt_buf_release(&body);
    rt_buf_release(&name);
    return status;
}

static ramet_status s3_remove(rt_storage *storage, const char *const *keys, size_t count,
                              ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t first = 0; first < count && status == RAMET_OK; first += DELETE_KEYS) {
        status =
            remove_batch((rt_s3 *)storage, keys + first, RT_MIN(DELETE_KEYS, count - first), err);
    }
    return status;
}

static void destroy_s3(void *object) {
    rt_s3 *s3 = object;
    rt_connections_close(&s3->settings);
    rt_lock_destroy(&s3->lock);
    explicit_bzero(&s3->fetched, sizeof s3->fetched);
    rt_s3_settings_release(&s3->settings);
    rt_unref(s3->cache);
    rt_unref(s3->config);
}

ramet_status rt_s3_open(const char *uri, const rt_storage_config *config, rt_storage **out,
                        ramet_error *err) {
    static const struct rt_storage_ops ops = {.open = s3_open_file,
                                              .create = rt_s3_create,
                                              .get = s3_get,
                                              .put = s3_put,
                                              .list = rt_s3_list,
                                              .remove = s3_remove,
                                              .link = rt_storage_no_link};
    rt_s3 *s3 = rt_object_new(sizeof *s3, destroy_s3);
    if (!s3) return rt_no_memory(err);
    ramet_status status = rt_s3_settings_load(uri, config, &s3->settings, err);
    if (status == RAMET_OK && config && config->disk_cache)
        status = rt_disk_cache_open(config->disk_cache, config->disk_cache_bytes, &s3->cache, err);
    if (status != RAMET_OK) {
        rt_unref(s3);
        return status;
    }
    s3->storage.ops = &ops;
    s3->storage.uri = s3->settings.uri;
    s3->storage.server = rt_hash64(s3->settings.origin, strlen(s3->settings.origin), 0);
    s3->storage.remote = true;
    s3->storage.watch_us = s3->settings.watch_us;
    s3->needs_md5 = s3->settings.checksums;
    s3->config = rt_ref(config);
    rt_lock_init(&s3->lock, NULL);
    *out = &s3->storage;
    return RAMET_OK;
}
