#include "blob/bases.h"

#include "base/cache.h"
#include "base/lock.h"
#include "base/map.h"
#include "blob/borrowed.h"
#include "blob/location.h"

typedef struct rt_reach {
    rt_object object;
    uint64_t serial; /* In cache keys: a file that one handle may open, another may not. */
    uint64_t origin; /* Of the store's own root. */
    rt_storage_config *config;
    char *lender; /* Where a lazy clone finds the payload objects that it lacks. */
    _Atomic bool wary;
    rt_lock lock;    /* Guards the maps. */
    rt_map allowed;  /* Resolved locations. */
    rt_map storages; /* From a binding's location to its rt_storage. */
} rt_reach;

enum { OPEN_FILE_BYTES = 512 };

static void destroy_reach(void *object) {
    rt_reach *reach = object;
    rt_cache_forget(rt_file_cache(), reach->serial); /* Its open files hold connections and keys. */
    for (size_t i = 0; i < reach->storages.entries.count; i++) {
        rt_unref((void *)(uintptr_t)reach->storages.entries.items[i].value);
    }
    rt_map_release(&reach->storages);
    rt_map_release(&reach->allowed);
    rt_lock_destroy(&reach->lock);
    rt_unref(reach->config);
    rt_free(reach->lender);
}

static void destroy_bases(void *object) {
    rt_bases *bases = object;
    rt_unref(bases->storage);
    rt_unref(bases->reach);
}

static ramet_status allow_all(const rt_bases *bases, const char *const *allowed, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (; status == RAMET_OK && allowed && *allowed; allowed++) {
        char *location = NULL;
        status = rt_location_resolve(*allowed, &location, err);
        if (status == RAMET_OK) status = rt_bases_allow(bases, location, err);
        if (status != RAMET_OK) rt_error_prefix(err, "allow_external");
        rt_free(location);
    }
    return status;
}

static uint64_t origin_of(const char *location, uint64_t server) {
    return rt_hash64(location, strlen(location), server) | 1;
}

ramet_status rt_bases_new(rt_id own, rt_storage *storage, const rt_storage_config *config,
                          const char *const *allowed, rt_bases **out, ramet_error *err) {
    static _Atomic uint64_t serials;
    rt_bases *bases = rt_object_new(sizeof *bases, destroy_bases);
    rt_reach *reach = bases ? rt_object_new(sizeof *reach, destroy_reach) : NULL;
    if (!reach) {
        rt_unref(bases);
        return rt_no_memory(err);
    }
    reach->serial = ++serials;
    reach->origin = origin_of(storage->uri, storage->server);
    reach->config = rt_ref(config);
    rt_lock_init(&reach->lock, NULL);
    bases->own = own;
    bases->storage = rt_ref(storage);
    bases->remote = storage->remote;
    bases->reach = reach;
    ramet_status status = allow_all(bases, allowed, err);
    if (status == RAMET_OK) {
        *out = bases;
    } else {
        rt_unref(bases);
    }
    return status;
}

static bool is_absolute(const char *location) {
    return location[0] == '/' || rt_location_is_uri(location);
}

ramet_status rt_bases_bind(const rt_bases *bases, rt_id id, const char *location, rt_bases **out,
                           ramet_error *err) {
    if (rt_id_equal(id, bases->own)) {
        *out = rt_ref(bases);
        return RAMET_OK;
    }
    if (!is_absolute(location) && !rt_path_is_canonical(rt_str(location))) {
        return rt_fail(err, RAMET_CORRUPT, "base %s is bound to \"%s\", which escapes the store",
                       rt_id_format(id).text, location);
    }
    size_t count = bases->count + (rt_bases_find(bases, id) == NULL);
    size_t bytes = sizeof *bases + count * sizeof(rt_binding) + strlen(location) + 1;
    for (size_t i = 0; i < bases->count; i++) bytes += strlen(bases->bindings[i].location) + 1;
    rt_bases *copy = rt_object_new(bytes, destroy_bases);
    if (!copy) return rt_no_memory(err);
    rt_binding *bindings = (rt_binding *)(copy + 1);
    char *text = (char *)(bindings + count);
    for (size_t i = 0; i < count; i++) {
        bool kept = i < bases->count && !rt_id_equal(bases->bindings[i].id, id);
        bindings[i] = (rt_binding){kept ? bases->bindings[i].id : id, text};
        text = stpcpy(text, kept ? bases->bindings[i].location : location) + 1;
    }
    copy->own = bases->own;
    copy->storage = rt_ref(bases->storage);
    copy->remote = bases->remote || rt_location_is_uri(location);
    copy->count = count;
    copy->bindings = bindings;
    copy->reach = rt_ref(bases->reach);
    *out = copy;
    return RAMET_OK;
}

const char *rt_bases_find(const rt_bases *bases, rt_id id) {
    for (size_t i = 0; i < bases->count; i++) {
        if (rt_id_equal(bases->bindings[i].id, id)) return bases->bindings[i].location;
    }
    return NULL;
}

uint64_t rt_bases_serial(const rt_bases *bases) { return bases->reach->serial; }

const rt_storage_config *rt_bases_config(const rt_bases *bases) { return bases->reach->config; }

bool rt_bases_is_remote(const rt_bases *bases, rt_id base) {
    const char *location = rt_id_equal(base, bases->own) ? NULL : rt_bases_find(bases, base);
    if (!location || !is_absolute(location)) return bases->storage->remote;
    return rt_location_is_uri(location);
}

ramet_status rt_bases_allow(const rt_bases *bases, const char *location, ramet_error *err) {
    rt_reach *reach = bases->reach;
    rt_lock_take(&reach->lock);
    bool stored = rt_map_insert(&reach->allowed, rt_str(location), NULL) != NULL;
    reach->allowed.keys.failed = false; /* The map is intact, and outlives this failure. */
    rt_lock_drop(&reach->lock);
    return stored ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_bases_borrow(const rt_bases *bases, const char *location, ramet_error *err) {
    rt_free(bases->reach->lender);
    bases->reach->lender = location ? rt_strdup(location) : NULL;
    return location && !bases->reach->lender ? rt_no_memory(err) : RAMET_OK;
}

void rt_bases_distrust(const rt_bases *bases) { bases->reach->wary = true; }

bool rt_bases_allows(const rt_bases *bases, const char *location) {
    rt_reach *reach = bases->reach;
    rt_bytes whole = rt_str(location);
    bool allowed = false;
    rt_lock_take(&reach->lock);
    for (size_t len = 0; len <= whole.len && !allowed; len++) {
        if (len < whole.len && location[len] != '/') continue;
        allowed = rt_map_find(&reach->allowed, (rt_bytes){whole.data, len}) != NULL;
    }
    rt_lock_drop(&reach->lock);
    return allowed;
}

/* The result lives as long as the reach. */
static ramet_status storage_at(rt_reach *reach, const char *location, rt_storage **out,
                               ramet_error *err) {
    rt_lock_take(&reach->lock);
    uint64_t *slot = rt_map_find(&reach->storages, rt_str(location));
    if (slot) *out = (rt_storage *)(uintptr_t)*slot;
    rt_lock_drop(&reach->lock);
    if (slot) return RAMET_OK;

    rt_storage *opened;
    ramet_status status = rt_storage_open(location, reach->config, &opened, err);
    if (status != RAMET_OK) return status;
    rt_lock_take(&reach->lock);
    slot = rt_map_insert(&reach->storages, rt_str(location), NULL);
    reach->storages.keys.failed = false;
    if (slot && !*slot) *slot = (uintptr_t)rt_ref(opened);
    if (slot) *out = (rt_storage *)(uintptr_t)*slot;
    rt_lock_drop(&reach->lock);
    rt_unref(opened);
    return slot ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_bases_storage(const rt_bases *bases, const char *location, rt_storage **out,
                              ramet_error *err) {
    rt_storage *storage = NULL;
    ramet_status status = storage_at(bases->reach, location, &storage, err);
    if (status == RAMET_OK) *out = rt_ref(storage);
    return status;
}

uint64_t rt_bases_origin(const rt_bases *bases, rt_id base) {
    const char *location = rt_id_equal(base, bases->own) ? NULL : rt_bases_find(bases, base);
    if (!location || !is_absolute(location)) return bases->reach->origin;
    if (!rt_bases_is_remote(bases, base)) return origin_of(location, 0);
    rt_storage *storage = NULL;
    bool opened = storage_at(bases->reach, location, &storage, NULL) == RAMET_OK;
    return origin_of(location, opened ? storage->server : bases->reach->serial);
}

/* An object, as a key under some root. */
typedef struct {
    const rt_bases *bases;
    rt_id base;
    rt_bytes path;
    bool external;
    const char *location; /* NULL for the store's own root. */
} target;

static bool is_foreign(const target *object) {
    return object->location && is_absolute(object->location);
}

static ramet_status find_location(target *object, ramet_error *err) {
    if (rt_id_equal(object->base, object->bases->own)) return RAMET_OK;
    object->location = rt_bases_find(object->bases, object->base);
    if (object->location || !object->external) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT, "base %s is not bound to a location",
                   rt_id_format(object->base).text);
}

static ramet_status put_key(const target *object, rt_buf *out, ramet_error *err) {
    if (!rt_path_is_canonical(object->path)) {
        return rt_fail(err, RAMET_CORRUPT, "the path \"%.*s\" escapes its base",
                       (int)RT_MIN(object->path.len, 400), (const char *)object->path.data);
    }
    if (object->location && !is_foreign(object)) rt_put_format(out, "%s/", object->location);
    rt_put(out, object->path.data, object->path.len);
    rt_buf_text(out);
    return rt_buf_status(out, err);
}

ramet_status rt_bases_locate(const rt_bases *bases, rt_id base, rt_bytes path, rt_buf *out,
                             ramet_error *err) {
    target object = {.bases = bases, .base = base, .path = path};
    ramet_status status = find_location(&object, err);
    if (status != RAMET_OK) return status;
    const char *root = is_foreign(&object) ? object.location : bases->storage->uri;
    rt_put_format(out, "%s/", strcmp(root, "/") == 0 ? "" : root);
    return put_key(&object, out, err);
}

/* Whether the base is the store that its id says, and `resolved` lies inside it. */
static ramet_status is_store_file(const target *object, const char *resolved, bool *inside,
                                  ramet_error *err) {
    rt_storage *storage = NULL;
    char *root = NULL;
    rt_buffer marker = {0};
    ramet_status status = rt_location_resolve(object->location, &root, err);
    if (status != RAMET_OK || !rt_location_within(resolved, root)) goto done;
    status = storage_at(object->bases->reach, object->location, &storage, err);
    if (status == RAMET_OK) status = storage->ops->get(storage, "ramet.json", &marker, err);
    if (status == RAMET_NOT_FOUND) {
        rt_error_prefix(err,
                        "%s holds files of this store, but is gone or no store (to follow it "
                        "anyway, list it in allow_external)",
                        root);
    }
    rt_id_text id = rt_id_format(object->base);
    *inside = marker.len && memmem(marker.data, marker.len, id.text, strlen(id.text));
done:
    rt_buffer_release(&marker);
    rt_free(root);
    return status;
}

static ramet_status check_permission(const target *object, ramet_error *err) {
    rt_buf location = {0};
    char *resolved = NULL;
    ramet_status status =
        rt_bases_locate(object->bases, object->base, object->path, &location, err);
    if (status == RAMET_OK) status = rt_location_resolve(rt_buf_text(&location), &resolved, err);
    if (status != RAMET_OK) goto done;
    bool allowed = rt_bases_allows(object->bases, resolved);
    if (!allowed && !object->external && !object->bases->reach->wary) {
        const char *suffix = strrchr(resolved, '.');
        allowed = suffix && strcmp(suffix, ".blob") == 0;
        if (!allowed) status = is_store_file(object, resolved, &allowed, err);
    }
    if (status == RAMET_OK && !allowed) {
        status = rt_fail(err, RAMET_INVALID,
                         "the store refers to %s, which is outside it; to follow the reference, "
                         "open the store with that location in allow_external",
                         resolved);
    }
done:
    rt_free(resolved);
    rt_buf_release(&location);
    return status;
}

static ramet_status open_target(void *context, void **out, size_t *bytes, ramet_error *err) {
    const target *object = context;
    rt_storage *storage = object->bases->storage;
    rt_buf key = {0};
    rt_file *file = NULL;
    ramet_status status = put_key(object, &key, err);
    if (status == RAMET_OK && (object->external || is_foreign(object))) {
        status = check_permission(object, err);
    }
    if (status == RAMET_OK && is_foreign(object)) {
        status = storage_at(object->bases->reach, object->location, &storage, err);
    }
    const char *lender = object->bases->reach->lender;
    if (status == RAMET_OK && lender && !object->external && !is_foreign(object) &&
        rt_key_is_payloads(rt_buf_text(&key))) {
        rt_storage *far = NULL;
        status = storage_at(object->bases->reach, lender, &far, err);
        if (status == RAMET_OK)
            status = rt_borrowed_open(storage, far, rt_buf_text(&key), &file, err);
    } else if (status == RAMET_OK) {
        status = storage->ops->open(storage, rt_buf_text(&key), &file, err);
    }
    rt_buf_release(&key);
    *out = file;
    *bytes = OPEN_FILE_BYTES;
    return status;
}

ramet_status rt_bases_open(const rt_bases *bases, rt_id base, rt_bytes path, bool external,
                           rt_file **out, ramet_error *err) {
    target object = {bases, base, path, external, NULL};
    ramet_status status = find_location(&object, err);
    if (status != RAMET_OK) return status;
    void *file = NULL;
    if (external) {
        size_t bytes;
        status = open_target(&object, &file, &bytes, err);
    } else {
        rt_cache_key key = {rt_hash128(path.data, path.len), bases->reach->serial, 0};
        if (object.location) key.count = rt_hash64(object.location, strlen(object.location), 0);
        status = rt_cache_get(rt_file_cache(), key, open_target, &object, &file, err);
    }
    if (status == RAMET_OK) *out = file;
    return status;
}
