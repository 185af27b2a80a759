/* A log's handle: its names, its lock and the page that it shares with other processes. */
#include <stdio.h>

#include "log/files.h"
#include "log/read.h"

static void destroy(void *object) {
    rt_log *log = object;
    rt_unref(log->newest);
    rt_unref(log->catalog);
    rt_log_forget_ahead(log);
    rt_unref(log->lock);
    rt_unref(log->storage);
    rt_lock_destroy(&log->guard);
}

static void forget_writer(rt_lock *guard) {
    rt_log *log = (rt_log *)((char *)guard - offsetof(rt_log, guard));
    log->entered = false;
    log->process = 0;
    log->turns.place = (rt_place){0};
}

ramet_status rt_log_open(rt_storage *storage, const char *folder, bool read_only, rt_log **out,
                         ramet_error *err) {
    if (strlen(folder) >= RT_LOG_FOLDER_BYTES) {
        return rt_fail(err, RAMET_INVALID, "the log's folder name is too long: %s", folder);
    }
    rt_log *log = rt_object_new(sizeof *log, destroy);
    if (!log) return rt_no_memory(err);
    log->storage = rt_ref(storage);
    log->read_only = read_only;
    log->doubts = 1;
    rt_watch_start(&log->watch);
    memcpy(log->folder, folder, strlen(folder) + 1);
    rt_lock_init(&log->guard, forget_writer);
    *out = log;
    return RAMET_OK;
}

rt_log_key rt_log_file_key(const rt_log *log, uint64_t first) {
    rt_log_key key;
    snprintf(key.text, sizeof key.text, "%s%020" PRIu64 ".log", log->folder, first);
    return key;
}

ramet_status rt_log_attach(rt_log *log, ramet_error *err) {
    rt_storage *storage = log->storage;
    if (!storage->disk || log->lock || log->catalog) return RAMET_OK;
    rt_log_key key;
    snprintf(key.text, sizeof key.text, "%slock", log->folder);
    rt_disk_lock *lock = NULL;
    ramet_status status = storage->disk->open_lock(storage, key.text, !log->read_only, &lock, err);
    if (status != RAMET_OK) return status;
    rt_disk_lock *none = NULL;
    if (!atomic_compare_exchange_strong(&log->lock, &none, lock)) rt_unref(lock);
    return RAMET_OK;
}

ramet_status rt_log_check_record(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    if (cursor->file == 0) return rt_watch_check_store(log->storage, err);
    return rt_storage_check_mark(log->storage, rt_log_file_key(log, cursor->file).text,
                                 cursor->checksum, RT_FRAME_BYTES, err);
}

ramet_status rt_log_check_place(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    rt_disk_lock *lock = log->lock;
    ramet_status status =
        lock ? lock->ops->check(lock, err) : rt_log_check_record(log, cursor, err);
    if (status == RAMET_OK) rt_watch_seen(&log->watch, log->storage);
    return status;
}

static uint64_t higher(uint64_t a, uint64_t b) { return RT_MAX(a, b); }

uint64_t rt_log_committed(rt_log *log) {
    rt_log_page *page = rt_log_shared(log);
    return higher(page ? page->committed : 0, log->committed);
}

uint64_t rt_log_durable(rt_log *log) {
    rt_log_page *page = rt_log_shared(log);
    return higher(page ? page->durable : 0, log->durable);
}

void rt_log_publish(rt_log *log, uint64_t committed, uint64_t durable) {
    rt_log_page *page = rt_log_shared_writable(log);
    if (page) {
        rt_raise(&page->durable, durable);
        rt_raise(&page->committed, committed);
    }
    rt_raise(&log->durable, durable);
    rt_raise(&log->committed, committed);
}

bool rt_log_may_have_more(rt_log *log, const rt_log_cursor *cursor) {
    /* Only a handle that has the page resolves its doubts on a disk. */
    return !log->storage->disk || log->resolved != log->doubts ||
           rt_log_committed(log) > cursor->position ||
           rt_watch_due(&log->watch, log->storage, false);
}

ramet_status rt_log_open_file(rt_log *log, uint64_t first, rt_disk_file **out, ramet_error *err) {
    rt_lock_take(&log->guard);
    rt_disk_file *file = log->newest_first == first ? rt_ref(log->newest) : NULL;
    rt_lock_drop(&log->guard);
    if (!file) {
        ramet_status status = log->storage->disk->open(
            log->storage, rt_log_file_key(log, first).text, !log->read_only, &file, err);
        if (status != RAMET_OK) return status;
        rt_disk_file *older = NULL;
        rt_lock_take(&log->guard);
        if (first > log->newest_first) {
            older = log->newest;
            log->newest = rt_ref(file);
            log->newest_first = first;
        }
        rt_lock_drop(&log->guard);
        rt_unref(older);
    }
    *out = file;
    return RAMET_OK;
}

void rt_log_forget_file(rt_log *log) {
    rt_lock_take(&log->guard);
    rt_disk_file *file = log->newest;
    log->newest = NULL;
    log->newest_first = 0;
    rt_lock_drop(&log->guard);
    rt_unref(file);
}

void rt_log_get_hint(rt_log *log, uint8_t hint[RT_LOG_HINT_BYTES]) {
    rt_log_page *page = rt_log_attach(log, NULL) == RAMET_OK ? rt_log_shared(log) : NULL;
    for (size_t i = 0; i < RT_LOG_HINT_BYTES / 8; i++) {
        rt_store64(hint + 8 * i, page ? page->hint[i] : 0);
    }
}

void rt_log_set_hint(rt_log *log, const uint8_t hint[RT_LOG_HINT_BYTES]) {
    rt_log_page *page = rt_log_attach(log, NULL) == RAMET_OK ? rt_log_shared_writable(log) : NULL;
    for (size_t i = 0; page && i < RT_LOG_HINT_BYTES / 8; i++) {
        page->hint[i] = rt_load64(hint + 8 * i);
    }
}
