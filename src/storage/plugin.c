/* The storage interface over a plug-in. What a plug-in gives is checked as a server's reply is. */
#include "storage/plugin.h"

#include <errno.h>
#include <stdio.h>

#include "base/env.h"
#include "base/lock.h"
#include "storage/counters.h"
#include "storage/ranged.h"
#include "storage/watch.h"

enum {
    PART_BYTES = 8 << 20,
    DELETE_KEYS = 1000,
    FIRST_PAUSE_US = 20000,
    LONGEST_PAUSE_US = 2000000,
    SETTLE_US = 40000000
};

/* ---- The registry, which only grows ---- */

typedef struct registration {
    struct registration *older;
    ramet_storage_plugin plugin;
    char scheme[];
} registration;

static registration *_Atomic newest;

ramet_status rt_plugin_register(const char *scheme, const ramet_storage_plugin *plugin,
                                ramet_error *err) {
    size_t len = scheme ? strspn(scheme, "abcdefghijklmnopqrstuvwxyz0123456789+-") : 0;
    if (!len || scheme[len])
        return rt_fail(err, RAMET_INVALID, "a scheme consists of a-z, 0-9, \"+\" and \"-\"");
    if (strcmp(scheme, "s3") == 0 || strcmp(scheme, "file") == 0 || strcmp(scheme, "memory") == 0)
        return rt_fail(err, RAMET_INVALID, "%s:// is built in; choose another scheme", scheme);
    if (!plugin->open || !plugin->close || !plugin->read || !plugin->put || !plugin->list ||
        !plugin->remove || !plugin->upload_begin != !plugin->upload_write ||
        !plugin->upload_begin != !plugin->upload_end) {
        return rt_fail(err, RAMET_INVALID,
                       "a storage plug-in needs open, close, read, put, list and remove, and all "
                       "or none of the upload functions");
    }
    registration *added = rt_malloc(sizeof *added + len + 1);
    if (!added) return rt_no_memory(err);
    added->plugin = *plugin;
    memcpy(added->scheme, scheme, len + 1);
    added->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &added->older, added)) continue;
    return RAMET_OK;
}

const ramet_storage_plugin *rt_plugin_find(rt_bytes scheme) {
    for (const registration *at = newest; at; at = at->older) {
        if (rt_bytes_equal(scheme, rt_str(at->scheme))) return &at->plugin;
    }
    return rt_bytes_equal(scheme, rt_str("memory")) ? &rt_memory_plugin : NULL;
}

/* ---- Calls ---- */

typedef struct {
    rt_storage storage;
    const ramet_storage_plugin *plugin;
    void *place;
    rt_disk_cache *cache;
    atomic_bool probed;
    char uri[];
} plugged;

void *rt_plugin_place(const rt_storage *storage) { return ((const plugged *)storage)->place; }

#define ALLOW(status) (1U << (status))

/* Names the object in a failure. A status that the caller would misread becomes RAMET_IO. */
static ramet_status judge(const plugged *self, ramet_status status, unsigned allowed,
                          const char *action, const char *key, ramet_error *cause,
                          ramet_error *err) {
    if (self->storage.remote) rt_io_count(RT_IO_REQUEST);
    if (status == RAMET_OK) return RAMET_OK;
    allowed |= ALLOW(RAMET_INVALID) | ALLOW(RAMET_UNSUPPORTED) | ALLOW(RAMET_NO_MEMORY);
    cause->message[sizeof cause->message - 1] = 0;
    return rt_fail(err, status <= RAMET_CANCELLED && (allowed & ALLOW(status)) ? status : RAMET_IO,
                   "cannot %s %s/%s: %s", action, self->uri, key,
                   cause->message[0] ? cause->message : "the storage plug-in gave no reason");
}

/* ---- Reading ---- */

typedef struct {
    rt_range range;  /* Its `dst` is NULL for a whole object... */
    rt_buffer whole; /* ...which goes here. */
    size_t received;
    ramet_status status;
} reading;

static int receive(void *context, const void *src, size_t len) {
    reading *r = context;
    if (r->status == RAMET_OK && len > r->range.len - r->received) r->status = RAMET_IO;
    if (r->status == RAMET_OK && !r->range.dst)
        r->status = rt_buffer_resize(&r->whole, r->received + len, NULL);
    if (r->status != RAMET_OK) return ECANCELED;
    if (len)
        memcpy((r->range.dst ? (uint8_t *)r->range.dst : r->whole.data) + r->received, src, len);
    r->received += len;
    return 0;
}

static ramet_status read_object(plugged *self, const char *key, reading *r, uint64_t *size,
                                ramet_error *err) {
    ramet_error cause = {""};
    *size = UINT64_MAX;
    ramet_status status = rt_storage_check_key(&self->storage, key, err);
    if (status != RAMET_OK) return status;
    status = self->plugin->read(self->place, key, r->range.offset, r->range.len, receive, r, size,
                                &cause);
    uint64_t available = *size - RT_MIN(*size, r->range.offset);
    if (r->status == RAMET_NO_MEMORY) return rt_no_memory(err);
    if (r->status != RAMET_OK ||
        (status == RAMET_OK &&
         (*size == UINT64_MAX || r->received != RT_MIN(available, r->range.len))))
        status = rt_fail(&cause, RAMET_IO, "the reply is not the range that was asked for");
    if (status == RAMET_OK) rt_io_count_read(rt_io_classify(key), r->received);
    return judge(self, status, ALLOW(RAMET_NOT_FOUND), "read", key, &cause, err);
}

static ramet_status fetch(rt_storage *storage, const char *key, rt_range range, uint64_t *size,
                          ramet_error *err) {
    return read_object((plugged *)storage, key, &(reading){.range = range}, size, err);
}

static ramet_status open_file(rt_storage *storage, const char *key, rt_file **out,
                              ramet_error *err) {
    char server[24];
    (void)snprintf(server, sizeof server, "%" PRIu64, storage->server);
    rt_ranged how = {fetch, ((plugged *)storage)->cache, {server, ""}};
    return rt_ranged_open(storage, key, &how, out, err);
}

static ramet_status get(rt_storage *storage, const char *key, rt_buffer *out, ramet_error *err) {
    reading r = {.range.len = RAMET_TO_END};
    ramet_status status = read_object((plugged *)storage, key, &r, &(uint64_t){0}, err);
    if (status == RAMET_OK && !r.whole.data) status = rt_buffer_new(0, &r.whole, err);
    if (status == RAMET_OK) {
        rt_watch_note(storage, key, (rt_bytes){r.whole.data, r.whole.len}, false);
        *out = rt_buffer_slice(&r.whole, 0, r.whole.len);
    }
    rt_buffer_release(&r.whole);
    return status;
}

typedef struct {
    const char *folder;
    const char *after;
    size_t left;
    rt_list_fn visit;
    void *context;
    rt_buf last;
    ramet_status status;
    ramet_error *err;
} listing;

static ramet_status visit_entry(listing *l, const rt_entry *entry) {
    size_t len = strlen(entry->key);
    if (strncmp(entry->key, l->folder, strlen(l->folder)) != 0 ||
        rt_bytes_compare(rt_str(entry->key), rt_buf_bytes(&l->last)) <= 0) {
        return rt_fail(l->err, RAMET_UNSUPPORTED,
                       "the storage plug-in listed \"%s\" out of order, or outside \"%s\"",
                       entry->key, l->folder);
    }
    l->last.len = 0;
    rt_put(&l->last, entry->key, len);
    if (l->last.failed) return rt_no_memory(l->err);
    if (entry->key[len - 1] == '/' || strcmp(entry->key, l->after) <= 0) return RAMET_OK;
    l->left--;
    return l->visit(l->context, entry, l->err);
}

static bool on_object(void *context, const char *key, uint64_t size) {
    listing *l = context;
    if (l->status == RAMET_OK && l->left) l->status = visit_entry(l, &(rt_entry){key, size});
    return l->status == RAMET_OK && l->left;
}

static ramet_status list(rt_storage *storage, const char *folder, const char *after, size_t limit,
                         rt_list_fn visit, void *context, ramet_error *err) {
    if (!rt_path_sound(folder)) return rt_storage_check_key(storage, folder, err);
    plugged *self = (plugged *)storage;
    listing l = {folder, after ? after : "", limit ? limit : SIZE_MAX, visit, context, .err = err};
    ramet_error cause = {""};
    ramet_status status = self->plugin->list(self->place, folder, l.after, on_object, &l, &cause);
    rt_io_count(RT_IO_LIST);
    rt_buf_release(&l.last);
    return l.status != RAMET_OK ? l.status : judge(self, status, 0, "list", folder, &cause, err);
}

/* ---- Writing ---- */

/* Sends again while the outcome is unknown. After that, only success or a taken key settles it. */
static ramet_status send_object(plugged *self, const char *key, rt_bytes body, rt_put_mode mode,
                                ramet_error *err) {
    int64_t start = rt_env.steady_us();
    bool doubt = false;
    ramet_error cause;
    ramet_status status;
    for (int64_t pause = FIRST_PAUSE_US;; pause = RT_MIN(2 * pause, LONGEST_PAUSE_US)) {
        cause.message[0] = 0;
        status = self->plugin->put(self->place, key, body.len ? (const void *)body.data : "",
                                   body.len, mode != RT_PUT_REPLACE, &cause);
        if (status != RAMET_IN_DOUBT || rt_env.steady_us() - start > SETTLE_US) break;
        doubt = true;
        rt_io_count(RT_IO_REQUEST);
        rt_env.sleep_us((int64_t)(rt_random64() % (uint64_t)pause));
    }
    bool settled = status == RAMET_OK || (status == RAMET_EXISTS && mode == RT_PUT_NEW);
    if (status == RAMET_OK) rt_watch_wrote(&self->storage.watch);
    unsigned allowed = ALLOW(RAMET_IN_DOUBT) | (mode == RT_PUT_REPLACE ? 0 : ALLOW(RAMET_EXISTS));
    return judge(self, doubt && !settled ? RAMET_IN_DOUBT : status, allowed, "write", key, &cause,
                 err);
}

static ramet_status send_probe(rt_storage *storage, ramet_error *err) {
    ramet_status status =
        send_object((plugged *)storage, RT_STORAGE_PROBE_KEY, (rt_bytes){0}, RT_PUT_NEW, err);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

static ramet_status put(rt_storage *storage, const char *key, rt_bytes body, rt_put_mode mode,
                        ramet_error *err) {
    plugged *self = (plugged *)storage;
    ramet_status status = rt_storage_check_key(storage, key, err);
    if (status == RAMET_OK) status = rt_watch_before_write(storage, err);
    if (status == RAMET_OK && mode != RT_PUT_REPLACE && !self->probed) {
        status = rt_storage_probe(storage, send_probe, self->uri, err);
        if (status == RAMET_OK) self->probed = true;
    }
    if (status == RAMET_OK) status = send_object(self, key, body, mode, err);
    if (status != RAMET_OK) return status;
    rt_io_count_write(rt_io_classify(key), body.len);
    rt_watch_note(storage, key, body, true);
    return RAMET_OK;
}

/* A small object is one put, as is any where the plug-in has no uploads. */
typedef struct {
    rt_sink sink;
    plugged *owner;
    rt_buf waiting;
    void *upload;
    uint64_t generation; /* Of the process that began the upload; 0 while there is none. */
    bool closed;         /* Finished, or failed. */
    char key[];
} plugged_sink;

static ramet_status send_part(plugged_sink *self, ramet_error *err) {
    const ramet_storage_plugin *plugin = self->owner->plugin;
    ramet_error cause = {""};
    ramet_status status = RAMET_OK;
    if (!self->generation) {
        status = plugin->upload_begin(self->owner->place, self->key, &self->upload, &cause);
        if (status == RAMET_OK) self->generation = rt_fork_generation();
    }
    if (status == RAMET_OK && self->waiting.len)
        status = plugin->upload_write(self->upload, self->waiting.data, self->waiting.len, &cause);
    self->waiting.len = 0;
    return judge(self->owner, status, 0, "write", self->key, &cause, err);
}

static ramet_status check_open(const plugged_sink *self, ramet_error *err) {
    if (!self->closed && (!self->generation || self->generation == rt_fork_generation()))
        return RAMET_OK;
    return rt_fail(err, RAMET_IO, "%s/%s is closed, or is being written by the parent process",
                   self->owner->uri, self->key);
}

static ramet_status sink_write(rt_sink *sink, const void *src, size_t len, ramet_error *err) {
    plugged_sink *self = (plugged_sink *)sink;
    size_t most = self->owner->plugin->upload_begin ? PART_BYTES : SIZE_MAX;
    ramet_status status = check_open(self, err);
    for (size_t done = 0, step; done < len && status == RAMET_OK; done += step) {
        step = RT_MIN(len - done, most - self->waiting.len);
        rt_put(&self->waiting, (const uint8_t *)src + done, step);
        status = rt_buf_status(&self->waiting, err);
        if (status == RAMET_OK && self->waiting.len == most) status = send_part(self, err);
    }
    self->closed |= status != RAMET_OK;
    if (status == RAMET_OK) sink->size += len;
    return status;
}

static ramet_status end_upload(plugged_sink *self, bool keep, ramet_error *err) {
    ramet_error cause = {""};
    self->generation = 0;
    ramet_status status = self->owner->plugin->upload_end(self->upload, keep, &cause);
    return judge(self->owner, status, 0, "write", self->key, &cause, err);
}

static ramet_status sink_finish(rt_sink *sink, ramet_error *err) {
    plugged_sink *self = (plugged_sink *)sink;
    ramet_status status = check_open(self, err);
    if (status != RAMET_OK) return status;
    self->closed = true;
    if (self->generation) {
        status = send_part(self, err);
        if (status == RAMET_OK) status = end_upload(self, true, err);
    } else {
        status =
            send_object(self->owner, self->key, rt_buf_bytes(&self->waiting), RT_PUT_REPLACE, err);
    }
    rt_buf_release(&self->waiting);
    if (status == RAMET_OK) rt_io_count_write(rt_io_classify(self->key), sink->size);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status; /* No commit is in doubt. */
}

static void sink_destroy(void *object) {
    plugged_sink *self = object;
    if (self->generation == rt_fork_generation()) end_upload(self, false, NULL);
    rt_buf_release(&self->waiting);
    rt_unref(self->owner);
}

static ramet_status create(rt_storage *storage, const char *key, rt_sink **out, ramet_error *err) {
    static const struct rt_sink_ops ops = {sink_write, sink_finish};
    ramet_status status = rt_storage_check_key(storage, key, err);
    if (status == RAMET_OK) status = rt_watch_before_write(storage, err);
    if (status != RAMET_OK) return status;
    plugged_sink *self = rt_object_new(sizeof *self + strlen(key) + 1, sink_destroy);
    if (!self) return rt_no_memory(err);
    self->sink.ops = &ops;
    self->owner = rt_ref(storage);
    memcpy(self->key, key, strlen(key));
    *out = &self->sink;
    return RAMET_OK;
}

static ramet_status remove_batch(plugged *self, const char *const *keys, size_t count,
                                 ramet_error *err) {
    ramet_status status = rt_watch_before_write(&self->storage, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        /* Memory acts as a disk, whose folders are gone once they are empty. */
        bool folder = self->storage.disk && keys[i][0] && keys[i][strlen(keys[i]) - 1] == '/';
        if (!folder) status = rt_storage_check_key(&self->storage, keys[i], err);
    }
    if (status != RAMET_OK) return status;
    ramet_error cause = {""};
    status = self->plugin->remove(self->place, keys, count, &cause);
    if (status == RAMET_OK) rt_storage_removed(&self->storage, keys, count);
    return judge(self, status, 0, "delete from", "", &cause, err);
}

static ramet_status remove_keys(rt_storage *storage, const char *const *keys, size_t count,
                                ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t at = 0; at < count && status == RAMET_OK; at += DELETE_KEYS)
        status = remove_batch((plugged *)storage, keys + at, RT_MIN(DELETE_KEYS, count - at), err);
    return status;
}

/* ---- Opening ---- */

static void destroy(void *object) {
    plugged *self = object;
    if (self->plugin) self->plugin->close(self->place);
    rt_unref(self->cache);
}

static ramet_status open_place(plugged *self, const ramet_storage_plugin *plugin,
                               const rt_storage_config *config, ramet_error *err) {
    const char *path = strstr(self->uri, "://");
    if (!path || !rt_path_sound(path + strlen("://"))) {
        return rt_fail(err, RAMET_INVALID, "%s lacks a name, or has an empty, \".\" or \"..\" part",
                       self->uri);
    }
    const char *const *options = config ? (const char *const *)config->options : NULL;
    ramet_error cause = {""};
    ramet_status status =
        plugin->open(plugin->context, self->uri, options ? options : (const char *const[]){NULL},
                     &self->place, &self->storage.server, &cause);
    if (status != RAMET_OK) return judge(self, status, 0, "open", "", &cause, err);
    self->plugin = plugin;
    self->storage.watch_us = RT_WATCH_US;
    if (plugin == &rt_memory_plugin) {
        self->storage.disk = &rt_memory_disk;
        self->probed = true;
        return RAMET_OK;
    }
    self->storage.remote = true;
    if (!config || !config->disk_cache) return RAMET_OK;
    return rt_disk_cache_open(config->disk_cache, config->disk_cache_bytes, &self->cache, err);
}

ramet_status rt_plugin_open(const ramet_storage_plugin *plugin, const char *uri,
                            const rt_storage_config *config, rt_storage **out, ramet_error *err) {
    static const struct rt_storage_ops ops = {
        open_file, create, get, put, list, remove_keys, rt_storage_no_link};
    size_t len = strlen(uri);
    while (uri[len - 1] == '/') len--;
    plugged *self = rt_object_new(sizeof *self + len + 1, destroy);
    if (!self) return rt_no_memory(err);
    self->storage.ops = &ops;
    self->storage.uri = memcpy(self->uri, uri, len);
    ramet_status status = open_place(self, plugin, config, err);
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}
