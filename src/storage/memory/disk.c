/* storage/disk.h in memory. With a lock and logs that grow in place, writers take turns and a read
 * need not search for the head. An object for each commit would let a busy writer outrun cleanup.
 */
#include "storage/memory/objects.h"

typedef struct {
    rt_storage *storage;
    rt_memory_node *node;
    rt_buffer body;
} opened;

static ramet_status open_object(rt_storage *storage, const char *key, opened *out,
                                ramet_error *err) {
    out->storage = rt_ref(storage);
    ramet_status status =
        rt_memory_find(rt_plugin_place(storage), key, &out->node, &out->body, err);
    if (status != RAMET_OK) rt_error_prefix(err, "cannot open %s/%s", storage->uri, key);
    return status;
}

static void close_object(opened *object) {
    rt_buffer_release(&object->body);
    rt_unref(object->node);
    rt_unref(object->storage);
}

static ramet_status check_object(const opened *object, bool writing, ramet_error *err) {
    ramet_status status = rt_memory_check(rt_plugin_place(object->storage), writing, err);
    if (status != RAMET_OK) rt_error_prefix(err, "%s", object->storage->uri);
    return status;
}

typedef struct {
    rt_disk_file file;
    opened object;
} memory_file;

/* Reads into `dst`, or else writes `src`. */
static ramet_status transfer(rt_disk_file *file, uint64_t offset, size_t len, void *dst,
                             const void *src, ramet_error *err) {
    const opened *object = &((memory_file *)file)->object;
    if (offset > file->size || len > file->size - offset) {
        return rt_fail(err, RAMET_CORRUPT, "%s ends before the %zu bytes at offset %" PRIu64,
                       object->node->name, len, offset);
    }
    uint8_t *bytes = object->body.data + offset;
    rt_lock *lock = rt_memory_lock();
    rt_copy(src ? bytes : dst, src ? src : bytes, len);
    rt_lock_drop(lock);
    return RAMET_OK;
}

static ramet_status file_read(rt_disk_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    return transfer(file, offset, len, dst, NULL, err);
}

static ramet_status file_write(rt_disk_file *file, uint64_t offset, rt_bytes bytes,
                               ramet_error *err) {
    return bytes.len ? transfer(file, offset, bytes.len, NULL, bytes.data, err) : RAMET_OK;
}

/* It serves as the sync too: bytes last as long as their store. */
static ramet_status file_check(rt_disk_file *file, ramet_error *err) {
    return check_object(&((memory_file *)file)->object, false, err);
}

static void file_destroy(void *object) { close_object(&((memory_file *)object)->object); }

static ramet_status open_file(rt_storage *storage, const char *key, bool write, rt_disk_file **out,
                              ramet_error *err) {
    static const struct rt_disk_file_ops ops = {file_read, file_write, file_check, file_check};
    (void)write;
    memory_file *self = rt_object_new(sizeof *self, file_destroy);
    if (!self) return rt_no_memory(err);
    ramet_status status = open_object(storage, key, &self->object, err);
    self->file.ops = &ops;
    self->file.size = self->object.body.len;
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}

typedef struct {
    rt_disk_lock lock;
    opened object;
    bool taken;
} memory_lock;

static ramet_status lock_check(rt_disk_lock *lock, ramet_error *err) {
    const opened *object = &((memory_lock *)lock)->object;
    ramet_status status = check_object(object, false, err);
    rt_lock *all = rt_memory_lock();
    bool removed = object->node->removed;
    rt_lock_drop(all);
    if (status != RAMET_OK || !removed) return status;
    return rt_fail(err, RAMET_NOT_FOUND, "%s is gone: its branch was deleted", object->node->name);
}

static ramet_status lock_take(rt_disk_lock *lock, int64_t patience_us, ramet_error *err) {
    memory_lock *self = (memory_lock *)lock;
    rt_memory_node *node = self->object.node;
    ramet_status status = check_object(&self->object, true, err);
    if (status == RAMET_OK) status = lock_check(lock, err);
    if (status != RAMET_OK) return status;
    rt_lock *all = rt_memory_lock();
    if (node->held) rt_lock_wait_for(all, patience_us);
    self->taken = !node->held;
    node->held = true;
    rt_lock_drop(all);
    return self->taken ? RAMET_OK : RAMET_CONFLICT;
}

static void lock_drop(rt_disk_lock *lock) {
    memory_lock *self = (memory_lock *)lock;
    if (!self->taken) return;
    rt_lock *all = rt_memory_lock();
    self->object.node->held = self->taken = false;
    rt_lock_wake(all);
    rt_lock_drop(all);
}

static void lock_destroy(void *object) {
    lock_drop(object);
    close_object(&((memory_lock *)object)->object);
}

static ramet_status open_lock(rt_storage *storage, const char *key, bool write, rt_disk_lock **out,
                              ramet_error *err) {
    static const struct rt_disk_lock_ops ops = {lock_take, lock_drop, lock_check};
    static const uint8_t zeros[RT_DISK_PAGE_BYTES];
    memory_lock *self = rt_object_new(sizeof *self, lock_destroy);
    if (!self) return rt_no_memory(err);
    ramet_status status = write ? rt_memory_ensure(rt_plugin_place(storage), key,
                                                   (rt_bytes){zeros, sizeof zeros}, err)
                                : RAMET_OK;
    if (status == RAMET_OK) status = open_object(storage, key, &self->object, err);
    if (status == RAMET_OK && self->object.body.len != sizeof zeros)
        status = rt_fail(err, RAMET_CORRUPT, "%s is no lock file", self->object.node->name);
    self->lock.ops = &ops;
    self->lock.page = self->object.body.data;
    self->lock.writable = write;
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}

static ramet_status sync_name(rt_storage *storage, const char *key, ramet_error *err) {
    (void)key;
    return rt_memory_check(rt_plugin_place(storage), false, err);
}

const struct rt_disk_ops rt_memory_disk = {open_file, open_lock, sync_name};
