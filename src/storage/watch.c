#include "storage/watch.h"

#include <jansson.h>
#include <time.h>

enum { PAUSES_PER_PERIOD = 20 };

/* Unlike rt_env's clocks, this is cheap enough for every lookup. It is the wall clock, which runs
 * on while a machine sleeps. A jump only costs a check. */
static int64_t coarse_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void rt_watch_start(rt_watch *watch) { watch->seen_us = watch->active_us = coarse_us(); }

void rt_watch_seen(rt_watch *watch, rt_storage *storage) {
    rt_watch_start(watch);
    rt_watch_start(&storage->watch);
}

void rt_watch_wrote(rt_watch *watch) { watch->active_us = coarse_us(); }

void rt_watch_change(rt_storage *storage) { storage->change_us = coarse_us(); }

bool rt_watch_due(const rt_watch *watch, const rt_storage *storage, bool writing) {
    if (storage->watch_us == 0) return false;
    int64_t seen = watch->seen_us;
    int64_t active = watch->active_us;
    int64_t now = coarse_us();
    return (uint64_t)(now - seen) > (uint64_t)(PAUSES_PER_PERIOD * storage->watch_us) ||
           (writing ? now : storage->change_us) - active > storage->watch_us;
}

/* 0 if there is none. The file's other members may change. */
static uint64_t hash_of_id(rt_bytes text) {
    json_t *root = text.len ? json_loadb((const char *)text.data, text.len, 0, NULL) : NULL;
    const char *id = json_string_value(json_object_get(root, "store_id"));
    uint64_t hash = id ? rt_hash64(id, strlen(id), 0) : 0;
    json_decref(root);
    return hash;
}

void rt_watch_note(rt_storage *storage, const char *key, rt_bytes body, bool written) {
    if (strcmp(key, RT_STORAGE_IDENTITY_KEY) != 0 || (storage->store && !written)) return;
    storage->store = hash_of_id(body);
    rt_watch_start(&storage->watch);
}

ramet_status rt_watch_check_store(rt_storage *storage, ramet_error *err) {
    uint64_t store = storage->store;
    if (!store) return RAMET_OK;
    rt_buffer text = {0};
    ramet_status status = storage->ops->get(storage, RT_STORAGE_IDENTITY_KEY, &text, err);
    if (status != RAMET_OK && status != RAMET_NOT_FOUND) return status;
    bool same = hash_of_id((rt_bytes){text.data, text.len}) == store;
    rt_buffer_release(&text);
    if (!same) return rt_storage_replaced(storage->uri, err);
    rt_watch_start(&storage->watch);
    return RAMET_OK;
}

ramet_status rt_watch_before_write(rt_storage *storage, ramet_error *err) {
    bool due = rt_watch_due(&storage->watch, storage, true);
    return due ? rt_watch_check_store(storage, err) : RAMET_OK;
}

ramet_status rt_storage_check_mark(rt_storage *storage, const char *key, uint64_t mark, size_t stub,
                                   ramet_error *err) {
    rt_buffer bytes = {0};
    ramet_status status = storage->ops->get(storage, key, &bytes, err);
    if (status != RAMET_OK && status != RAMET_NOT_FOUND) return status;
    bool found = status == RAMET_OK &&
                 (bytes.len <= stub || memmem(bytes.data, bytes.len, &mark, sizeof mark));
    rt_buffer_release(&bytes);
    return found ? RAMET_OK : rt_storage_replaced(storage->uri, err);
}

ramet_status rt_storage_replaced(const char *what, ramet_error *err) {
    return rt_fail(err, RAMET_IO,
                   "%s was deleted, moved or replaced while the store was open; open it again",
                   what);
}
