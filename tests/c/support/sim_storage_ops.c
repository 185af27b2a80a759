/* The storage interface over a sim. A call is one or more operations, each between begin() and
 * end(), and so takes the steps that the real back ends take. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "storage/counters.h"
#include "support/check.h"
#include "support/sim_storage_world.h"

enum { PATH_BYTES = 4096, MAX_MARKER_BYTES = 64 };

typedef struct {
    sim_client *client;
    sim_world *world;
    const char *path;
    sim_fault fault;
    bool alive; /* When the operation began. */
    bool runs;  /* It is to be done in full. */
} operation;

static operation begin(sim_client *client, sim_op kind, const char *path) {
    operation op = {client, client->world, path, SIM_NO_FAULT, false, false};
    pthread_mutex_lock(&op.world->mutex);
    const sim_storage *sim = &op.world->settings;
    if (!client->dead && sim->yield) sim->yield(sim->hook_context, false);
    if (!client->dead) op.fault = sim_next_fault(op.world, kind, path);
    op.alive = !client->dead;
    op.runs = op.alive && op.fault != SIM_FAIL && op.fault != SIM_KILL;
    if (client->storage.remote) rt_io_count(RT_IO_REQUEST);
    return op;
}

static ramet_status end(const operation *op, ramet_status status, ramet_error *err) {
    if (op->fault == SIM_KILL || op->fault == SIM_KILL_AFTER) {
        sim_kill(&op->world->settings, op->client->process);
    }
    if (op->client->dead) {
        status = rt_fail(err, RAMET_IO, "%s: the simulated process is dead", op->path);
    } else if (op->fault == SIM_FAIL) {
        status = rt_fail(err, RAMET_IO, "%s: simulated I/O error", op->path);
    }
    pthread_mutex_unlock(&op->world->mutex);
    return status;
}

static void note_change(const sim_world *world, const char *path) {
    const sim_storage *sim = &world->settings;
    if (sim->changed) sim->changed(sim->hook_context, path);
}

static ramet_status missing(const char *path, ramet_error *err) {
    return rt_fail(err, RAMET_NOT_FOUND, "%s does not exist", path);
}

static ramet_status taken(const char *path, ramet_error *err) {
    return rt_fail(err, RAMET_EXISTS, "%s exists already", path);
}

static ramet_status full(const char *path, ramet_error *err) {
    return rt_fail(err, RAMET_IO, "cannot write %s: the disk is full", path);
}

/* A key, with the file behind it once that is known. It serves for every kind of open file. */
typedef struct {
    union {
        rt_file file;
        rt_sink sink;
        rt_disk_file disk_file;
    };
    sim_client *client;
    sim_inode *inode;
    rt_io_class kind;
    uint64_t failed_syncs; /* Those of the inode that this file has reported, or came after. */
    bool writable;
    bool unfinished;
    char path[];
} handle;

static void destroy_handle(void *object) {
    handle *self = object;
    sim_world *world = self->client->world;
    pthread_mutex_lock(&world->mutex);
    if (self->unfinished && !self->client->dead) sim_bind(world, self->path, NULL, false);
    sim_inode_unref(self->inode);
    pthread_mutex_unlock(&world->mutex);
    rt_unref(self->client);
}

static handle *new_handle(rt_storage *storage, const char *key) {
    size_t bytes = strlen(storage->uri) + strlen(key) + 2;
    handle *self = rt_object_new(sizeof *self + bytes, destroy_handle);
    if (!self) return NULL;
    self->client = rt_ref(storage);
    self->kind = rt_io_classify(key);
    snprintf(self->path, bytes, "%s/%s", storage->uri, key);
    return self;
}

static ramet_status attach(handle *self, sim_op kind, ramet_error *err) {
    operation op = begin(self->client, kind, self->path);
    self->inode = sim_inode_ref(sim_lookup(op.world, self->path));
    if (self->inode) self->failed_syncs = self->inode->failed_syncs;
    return end(&op, self->inode ? RAMET_OK : missing(self->path, err), err);
}

static ramet_status copy_out(const handle *self, const sim_inode *inode, uint64_t offset,
                             size_t len, void *dst, ramet_error *err) {
    if (!inode) return missing(self->path, err);
    if (offset > inode->size || len > inode->size - offset) {
        return rt_fail(err, RAMET_CORRUPT, "%s ends before offset %" PRIu64, self->path,
                       offset + len);
    }
    rt_copy(dst, inode->bytes + offset, len);
    self->client->world->settings.bytes_read += len;
    rt_io_count_read(self->kind, len);
    return RAMET_OK;
}

static ramet_status read_range(handle *self, uint64_t offset, size_t len, void *dst,
                               ramet_error *err) {
    operation op = begin(self->client, SIM_READ, self->path);
    const sim_inode *inode = self->inode ? self->inode : sim_lookup(op.world, self->path);
    return end(&op, op.runs ? copy_out(self, inode, offset, len, dst, err) : RAMET_OK, err);
}

static ramet_status write_range(handle *self, uint64_t offset, rt_bytes bytes, ramet_error *err) {
    operation op = begin(self->client, SIM_WRITE, self->path);
    if (!op.runs) bytes.len = op.alive ? test_below(&op.world->rng, bytes.len) : 0;
    size_t growth = offset + bytes.len - RT_MIN(offset + bytes.len, self->inode->size);
    if (!sim_has_room(op.world, growth)) return end(&op, full(self->path, err), err);
    if (bytes.len) sim_inode_write(self->inode, offset, bytes);
    note_change(op.world, self->path);
    op.world->settings.bytes_written += bytes.len;
    rt_io_count_write(self->kind, bytes.len);
    return end(&op, RAMET_OK, err);
}

static ramet_status sync_bytes(handle *self, bool ignored, ramet_error *err) {
    operation op = begin(self->client, SIM_SYNC, self->path);
    if (!ignored && (op.runs || (op.alive && op.fault == SIM_FAIL))) {
        sim_inode_sync(op.world, self->inode, !op.runs);
    }
    if (op.fault == SIM_NO_FAULT && self->failed_syncs != self->inode->failed_syncs)
        op.fault = SIM_FAIL;
    self->failed_syncs = self->inode->failed_syncs;
    rt_io_count(RT_IO_SYNC);
    return end(&op, RAMET_OK, err);
}

static ramet_status sync_folder(handle *self, ramet_error *err) {
    operation op = begin(self->client, SIM_SYNC_FOLDER, self->path);
    if (op.runs) sim_sync_folder(op.world, self->path);
    rt_io_count(RT_IO_SYNC);
    return end(&op, RAMET_OK, err);
}

static bool deletes_instead(const operation *op, size_t size, rt_put_mode mode) {
    const char *dot = strrchr(op->path, '.');
    return op->world->settings.markers_delete && mode == RT_PUT_REPLACE &&
           size <= MAX_MARKER_BYTES && dot && strcmp(dot, ".log") == 0;
}

static ramet_status send_put(handle *self, rt_bytes body, rt_put_mode mode, bool *reply_lost,
                             ramet_error *err) {
    operation op = begin(self->client, SIM_WRITE, self->path);
    bool unknown = op.alive && op.fault == SIM_FAIL && test_below(&op.world->rng, 2);
    bool arrives = op.runs || (unknown && test_below(&op.world->rng, 2));
    bool refused = mode != RT_PUT_REPLACE && sim_lookup(op.world, self->path);
    if (arrives && !refused) {
        rt_bytes stored = body.len ? body : rt_str("");
        sim_set(&op.world->settings, self->path,
                deletes_instead(&op, body.len, mode) ? (rt_bytes){0} : stored);
        note_change(op.world, self->path);
    }
    op.world->settings.bytes_written += body.len;
    rt_io_count_write(self->kind, body.len);
    *reply_lost = op.alive && op.fault == SIM_LOSE_REPLY;
    ramet_status status = end(&op, refused ? taken(self->path, err) : RAMET_OK, err);
    return unknown || op.fault == SIM_KILL_AFTER ? RAMET_IN_DOUBT : status;
}

static ramet_status put_object(handle *self, rt_bytes body, rt_put_mode mode, ramet_error *err) {
    bool again = false;
    ramet_status status = send_put(self, body, mode, &again, err);
    if (!again) return status;
    while (again) status = send_put(self, body, mode, &again, err);
    bool settled = status == RAMET_OK || (status == RAMET_EXISTS && mode != RT_PUT_CLAIM);
    return settled ? status : RAMET_IN_DOUBT;
}

static ramet_status file_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    return read_range((handle *)file, offset, len, dst, err);
}

static ramet_status file_size(rt_file *file, uint64_t *size, ramet_error *err) {
    handle *self = (handle *)file;
    if (self->inode) {
        *size = self->inode->size;
        return RAMET_OK;
    }
    operation op = begin(self->client, SIM_READ, self->path);
    const sim_inode *inode = sim_lookup(op.world, self->path);
    if (inode && op.runs) *size = inode->size;
    return end(&op, inode ? RAMET_OK : missing(self->path, err), err);
}

/* Drops `self` unless `status` is success. */
static ramet_status keep_if(ramet_status status, handle *self) {
    if (status != RAMET_OK) rt_unref(self);
    return status;
}

static ramet_status storage_open(rt_storage *storage, const char *key, rt_file **out,
                                 ramet_error *err) {
    static const struct rt_file_ops ops = {file_read, file_size};
    handle *self = new_handle(storage, key);
    if (!self) return rt_no_memory(err);
    self->file.ops = &ops;
    self->file.name = self->path;
    self->file.remote = storage->remote;
    ramet_status status = storage->remote ? RAMET_OK : keep_if(attach(self, SIM_OPEN, err), self);
    if (status == RAMET_OK) *out = &self->file;
    return status;
}

static ramet_status storage_get(rt_storage *storage, const char *key, rt_buffer *out,
                                ramet_error *err) {
    handle *self = new_handle(storage, key);
    if (!self) return rt_no_memory(err);
    ramet_status status = attach(self, SIM_READ, err);
    pthread_mutex_lock(&self->client->world->mutex);
    if (status == RAMET_OK) status = rt_buffer_new(self->inode->size, out, err);
    if (status == RAMET_OK) status = copy_out(self, self->inode, 0, out->len, out->data, err);
    pthread_mutex_unlock(&self->client->world->mutex);
    rt_unref(self);
    return status;
}

static ramet_status sink_write(rt_sink *sink, const void *src, size_t len, ramet_error *err) {
    handle *self = (handle *)sink;
    ramet_status status = RAMET_OK;
    if (self->client->storage.remote) {
        sim_inode_write(self->inode, sink->size, (rt_bytes){src, len});
    } else {
        status = write_range(self, sink->size, (rt_bytes){src, len}, err);
    }
    if (status == RAMET_OK) sink->size += len;
    return status;
}

static ramet_status sink_finish(rt_sink *sink, ramet_error *err) {
    handle *self = (handle *)sink;
    if (self->client->storage.remote) {
        rt_bytes body = {self->inode->bytes, self->inode->size};
        return put_object(self, body, RT_PUT_REPLACE, err) == RAMET_OK ? RAMET_OK : RAMET_IO;
    }
    ramet_status status = sync_bytes(self, false, err);
    if (status == RAMET_OK) status = sync_folder(self, err);
    self->unfinished = status != RAMET_OK;
    return status;
}

static ramet_status storage_create(rt_storage *storage, const char *key, rt_sink **out,
                                   ramet_error *err) {
    static const struct rt_sink_ops ops = {sink_write, sink_finish};
    handle *self = new_handle(storage, key);
    if (!self) return rt_no_memory(err);
    self->sink.ops = &ops;
    self->inode = sim_inode_new();
    ramet_status status = RAMET_OK;
    if (!storage->remote) {
        operation op = begin(self->client, SIM_OPEN, self->path);
        if (sim_lookup(op.world, self->path)) status = taken(self->path, err);
        self->unfinished = op.runs && status == RAMET_OK;
        if (self->unfinished) sim_bind(op.world, self->path, self->inode, false);
        status = end(&op, status, err);
    }
    if (keep_if(status, self) == RAMET_OK) *out = &self->sink;
    return status;
}

static ramet_status rename_draft(handle *draft, const handle *target, rt_put_mode mode,
                                 ramet_error *err) {
    operation op = begin(draft->client, SIM_RENAME, target->path);
    if (!sim_lookup(op.world, draft->path)) {
        return end(&op, rt_fail(err, RAMET_IO, "%s was removed", draft->path), err);
    }
    if (mode != RT_PUT_REPLACE && sim_lookup(op.world, target->path)) {
        return end(&op, taken(target->path, err), err);
    }
    if (op.runs) {
        bool deletes = deletes_instead(&op, draft->inode->size, mode);
        sim_bind(op.world, target->path, deletes ? NULL : draft->inode, false);
        sim_bind(op.world, draft->path, NULL, false);
        draft->unfinished = false;
        note_change(op.world, target->path);
    }
    ramet_status status = end(&op, RAMET_OK, err);
    return op.fault == SIM_KILL_AFTER ? RAMET_IN_DOUBT : status;
}

static ramet_status put_file(handle *self, const char *key, rt_bytes body, rt_put_mode mode,
                             ramet_error *err) {
    const char *slash = strrchr(key, '/');
    char draft_key[PATH_BYTES];
    snprintf(draft_key, sizeof draft_key, "%.*s%s.tmp", slash ? (int)(slash - key) + 1 : 0, key,
             rt_id_format(rt_id_timed()).text);
    rt_sink *sink = NULL;
    ramet_status status = storage_create(&self->client->storage, draft_key, &sink, err);
    if (status != RAMET_OK) return status;
    handle *draft = (handle *)sink;
    draft->kind = self->kind;
    status = write_range(draft, 0, body, err);
    if (status == RAMET_OK) status = sync_bytes(draft, false, err);
    if (status == RAMET_OK) status = rename_draft(draft, self, mode, err);
    if (status == RAMET_OK && sync_folder(self, err) != RAMET_OK) status = RAMET_IN_DOUBT;
    rt_unref(draft);
    return status;
}

static ramet_status storage_put(rt_storage *storage, const char *key, rt_bytes body,
                                rt_put_mode mode, ramet_error *err) {
    handle *self = new_handle(storage, key);
    if (!self) return rt_no_memory(err);
    ramet_status status =
        storage->remote ? put_object(self, body, mode, err) : put_file(self, key, body, mode, err);
    rt_unref(self);
    return status;
}

static ramet_status storage_list(rt_storage *storage, const char *folder, const char *after,
                                 size_t limit, rt_list_fn visit, void *context, ramet_error *err) {
    char prefix[PATH_BYTES];
    size_t prefix_len = (size_t)snprintf(prefix, sizeof prefix, "%s/%s", storage->uri, folder);
    operation op = begin((sim_client *)storage, SIM_LIST, prefix);
    rt_entry *entries = calloc(op.world->name_count + 1, sizeof *entries);
    if (!entries) abort();
    size_t count = 0;
    for (size_t i = sim_name_index(op.world, prefix); i < op.world->name_count; i++) {
        const sim_name *name = &op.world->names[i];
        if (strncmp(name->path, prefix, prefix_len) != 0 || (limit && count == limit)) break;
        const char *key = name->path + strlen(storage->uri) + 1;
        if (name->inode && (!after || strcmp(key, after) > 0)) {
            entries[count++] = (rt_entry){strdup(key), name->inode->size};
        }
    }
    rt_io_count(RT_IO_LIST);
    ramet_status status = end(&op, RAMET_OK, err);
    for (size_t i = 0; i < count; i++) {
        if (status == RAMET_OK) status = visit(context, &entries[i], err);
        free((char *)entries[i].key);
    }
    free(entries);
    return status;
}

static ramet_status storage_remove(rt_storage *storage, const char *const *keys, size_t count,
                                   ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%s/%s", storage->uri, keys[i]);
        operation op = begin((sim_client *)storage, SIM_REMOVE, path);
        if (op.runs) sim_bind(op.world, path, NULL, storage->remote);
        rt_io_count(RT_IO_DELETE);
        status = end(&op, RAMET_OK, err);
    }
    return status;
}

static ramet_status storage_link(rt_storage *storage, const char *path, const char *key,
                                 ramet_error *err) {
    return rt_fail(err, RAMET_UNSUPPORTED, "cannot link %s to %s/%s", path, storage->uri, key);
}

static ramet_status disk_read(rt_disk_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    return read_range((handle *)file, offset, len, dst, err);
}

static ramet_status disk_write(rt_disk_file *file, uint64_t offset, rt_bytes bytes,
                               ramet_error *err) {
    handle *self = (handle *)file;
    if (!self->writable) return rt_fail(err, RAMET_IO, "%s is open for reading", self->path);
    return write_range(self, offset, bytes, err);
}

static ramet_status disk_sync(rt_disk_file *file, ramet_error *err) {
    handle *self = (handle *)file;
    return sync_bytes(self, self->client->world->settings.ignore_log_syncs, err);
}

/* Moving or replacing a store is not modelled. */
static ramet_status disk_check(rt_disk_file *file, ramet_error *err) {
    (void)file;
    (void)err;
    return RAMET_OK;
}

static ramet_status lock_check(rt_disk_lock *lock, ramet_error *err) {
    const sim_lock *self = (sim_lock *)lock;
    sim_world *world = self->client->world;
    pthread_mutex_lock(&world->mutex);
    bool gone = !self->client->dead && sim_lookup(world, self->path) != self->inode;
    pthread_mutex_unlock(&world->mutex);
    return gone ? missing(self->path, err) : RAMET_OK;
}

static ramet_status disk_open(rt_storage *storage, const char *key, bool write, rt_disk_file **out,
                              ramet_error *err) {
    static const struct rt_disk_file_ops ops = {disk_read, disk_write, disk_sync, disk_check};
    handle *self = new_handle(storage, key);
    if (!self) return rt_no_memory(err);
    ramet_status status = keep_if(attach(self, SIM_OPEN, err), self);
    if (status != RAMET_OK) return status;
    self->writable = write;
    self->disk_file.ops = &ops;
    self->disk_file.size = self->inode->size;
    *out = &self->disk_file;
    return RAMET_OK;
}

static ramet_status disk_sync_name(rt_storage *storage, const char *key, ramet_error *err) {
    handle *self = new_handle(storage, key);
    if (!self) return rt_no_memory(err);
    ramet_status status = sync_folder(self, err);
    rt_unref(self);
    return status;
}

/* Waiting could never end if this thread is the holder, or keeps the sim to itself in the hook. */
static ramet_status lock_take(rt_disk_lock *lock, int64_t patience_us, ramet_error *err) {
    sim_lock *self = (sim_lock *)lock;
    operation op = begin(self->client, SIM_LOCK, self->path);
    for (int64_t waited = 0; op.runs && !self->client->dead && self->inode->holder; waited += 50) {
        if (waited >= patience_us) return end(&op, RAMET_CONFLICT, err);
        const sim_storage *sim = &op.world->settings;
        if (sim->yield) {
            sim->yield(sim->hook_context, true);
            waited += 1000; /* What the others did meanwhile is taken for a millisecond. */
            continue;
        }
        if (op.world->in_hook || pthread_equal(self->inode->holder->thread, pthread_self())) {
            return end(&op, rt_fail(err, RAMET_IO, "%s: locking would block", self->path), err);
        }
        pthread_mutex_unlock(&op.world->mutex);
        usleep(50);
        pthread_mutex_lock(&op.world->mutex);
    }
    if (op.runs && !self->client->dead) {
        self->inode->holder = self;
        self->thread = pthread_self();
    }
    return end(&op, lock_check(lock, err), err);
}

static void lock_drop(rt_disk_lock *lock) {
    sim_lock *self = (sim_lock *)lock;
    pthread_mutex_lock(&self->client->world->mutex);
    if (self->inode && self->inode->holder == self) self->inode->holder = NULL;
    pthread_mutex_unlock(&self->client->world->mutex);
}

static void destroy_lock(void *object) {
    sim_lock *self = object;
    sim_world *world = self->client->world;
    lock_drop(&self->lock);
    pthread_mutex_lock(&world->mutex);
    sim_lock **link = &world->locks;
    while (*link && *link != self) link = &(*link)->next;
    if (*link) *link = self->next;
    sim_inode_unref(self->inode);
    pthread_mutex_unlock(&world->mutex);
    rt_unref(self->client);
}

static ramet_status map_page(sim_world *world, sim_lock *self, ramet_error *err) {
    static const uint8_t zeros[RT_DISK_PAGE_BYTES];
    sim_inode *inode = sim_lookup(world, self->path);
    if (!inode || inode->size < sizeof zeros) {
        if (!self->lock.writable) return missing(self->path, err);
        if (!sim_has_room(world, sizeof zeros)) return full(self->path, err);
        self->inode = sim_inode_new();
        sim_inode_write(self->inode, 0, (rt_bytes){zeros, sizeof zeros});
        sim_inode_sync(world, self->inode, false);
        sim_bind(world, self->path, self->inode, false);
    } else {
        self->inode = sim_inode_ref(inode);
    }
    self->inode->shared_page = true;
    self->lock.page = self->inode->bytes;
    self->next = world->locks;
    world->locks = self;
    return RAMET_OK;
}

static ramet_status disk_open_lock(rt_storage *storage, const char *key, bool write,
                                   rt_disk_lock **out, ramet_error *err) {
    static const struct rt_disk_lock_ops ops = {lock_take, lock_drop, lock_check};
    size_t bytes = strlen(storage->uri) + strlen(key) + 2;
    sim_lock *self = rt_object_new(sizeof *self + bytes, destroy_lock);
    if (!self) return rt_no_memory(err);
    snprintf(self->path, bytes, "%s/%s", storage->uri, key);
    self->client = rt_ref(storage);
    self->lock.ops = &ops;
    self->lock.writable = write;
    operation op = begin(self->client, SIM_OPEN, self->path);
    ramet_status status = end(&op, op.runs ? map_page(op.world, self, err) : RAMET_OK, err);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    *out = &self->lock;
    return RAMET_OK;
}

static void destroy_client(void *object) {
    sim_client *self = object;
    pthread_mutex_lock(&self->world->mutex);
    sim_client **link = &self->world->clients;
    while (*link != self) link = &(*link)->next;
    *link = self->next;
    pthread_mutex_unlock(&self->world->mutex);
    sim_world_unref(self->world);
}

ramet_status sim_open_client(sim_world *world, const char *uri, rt_storage **out,
                             ramet_error *err) {
    static const struct rt_storage_ops ops = {storage_open, storage_create, storage_get,
                                              storage_put,  storage_list,   storage_remove,
                                              storage_link};
    static const struct rt_disk_ops disk = {disk_open, disk_open_lock, disk_sync_name};
    size_t len = strlen(uri);
    while (len > 0 && uri[len - 1] == '/') len--;
    sim_client *self = rt_object_new(sizeof *self + len + 1, destroy_client);
    if (!self) return rt_no_memory(err);
    self->storage.ops = &ops;
    self->storage.uri = memcpy(self->uri, uri, len);
    self->storage.remote = strncmp(uri, "s3://", strlen("s3://")) == 0;
    self->storage.disk = self->storage.remote ? NULL : &disk;
    self->process = world->settings.process;
    self->world = world;
    self->next = world->clients;
    world->clients = self;
    world->refs++;
    *out = &self->storage;
    return RAMET_OK;
}
