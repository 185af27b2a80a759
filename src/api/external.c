/* Whole objects outside the store, where allow_external permits. */
#include "api/handles.h"
#include "blob/location.h"

typedef struct {
    char *location;
    rt_storage *storage;
    const char *key; /* The end of `location`. */
} outside;

static void release(outside *object) {
    rt_unref(object->storage);
    rt_free(object->location);
}

static ramet_status find(const ramet_store *store, const char *text, outside *out,
                         ramet_error *err) {
    const rt_bases *bases = store->branch->repo->bases;
    ramet_status status = rt_location_resolve(text, &out->location, err);
    if (status != RAMET_OK) return status;
    if (!rt_bases_allows(bases, out->location)) {
        return rt_fail(err, RAMET_INVALID,
                       "%s is not under a location that the store was given in allow_external",
                       text);
    }
    if (rt_location_within(out->location, bases->storage->uri)) {
        return rt_fail(err, RAMET_INVALID,
                       "%s is inside the store; an external object lies outside it", text);
    }
    /* A bucket's connections are worth keeping. A folder costs nothing to open. */
    bool remote = rt_location_is_uri(out->location);
    const char *slash =
        remote ? strchr(strstr(out->location, "://") + 3, '/') : strrchr(out->location, '/');
    if (!slash) return rt_fail(err, RAMET_INVALID, "%s names no object", text);
    out->key = slash + 1;
    char *root = rt_strndup(out->location, RT_MAX((size_t)(slash - out->location), (size_t)1));
    if (!root) return rt_no_memory(err);
    status = remote ? rt_bases_storage(bases, root, &out->storage, err)
                    : rt_storage_open(root, rt_bases_config(bases), &out->storage, err);
    rt_free(root);
    return status;
}

ramet_status ramet_store_get_external(ramet_store *store, const char *location,
                                      ramet_write_fn write, void *context, ramet_error *err) {
    if (!write) return rt_fail(err, RAMET_INVALID, "the function to write with is missing");
    outside object = {0};
    rt_buffer bytes = {0};
    ramet_status status = find(store, location, &object, err);
    if (status == RAMET_OK)
        status = object.storage->ops->get(object.storage, object.key, &bytes, err);
    int failure = status == RAMET_OK ? write(context, bytes.data, bytes.len) : 0;
    if (failure)
        status = rt_fail(err, RAMET_IO, "cannot pass %s on: %s", location, strerror(failure));
    rt_buffer_release(&bytes);
    release(&object);
    return status;
}

ramet_status ramet_store_put_external(ramet_store *store, const char *location, const void *src,
                                      size_t len, ramet_error *err) {
    if (!src && len > 0) return rt_fail(err, RAMET_INVALID, "the bytes are missing");
    outside object = {0};
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status == RAMET_OK) status = find(store, location, &object, err);
    if (status == RAMET_OK) {
        rt_bytes body = len > 0 ? (rt_bytes){src, len} : rt_str("");
        status = object.storage->ops->put(object.storage, object.key, body, RT_PUT_REPLACE, err);
    }
    release(&object);
    /* No commit is in doubt, and the call can be repeated. */
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}
