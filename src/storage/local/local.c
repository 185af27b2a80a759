/* The local back end: opening a folder, and reading and removing its files. */
#include "storage/local/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* It keeps its descriptor, as its name may be a passing one. */
typedef struct {
    rt_file file;
    rt_fd fd;
} local_file;

static ramet_status file_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    return rt_fd_read(&((local_file *)file)->fd, offset, len, dst, err);
}

static ramet_status file_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((local_file *)file)->fd.size;
    return RAMET_OK;
}

static void file_destroy(void *object) { rt_fd_close(&((local_file *)object)->fd); }

static ramet_status open_path(const char *path, rt_io_class kind, rt_file **out, ramet_error *err) {
    static const struct rt_file_ops ops = {file_read, file_size};
    local_file *self = rt_object_new(sizeof *self, file_destroy);
    if (!self) return rt_no_memory(err);
    ramet_status status = rt_fd_open(&self->fd, path, O_RDONLY, kind, err);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    self->file.ops = &ops;
    self->file.name = self->fd.path;
    *out = &self->file;
    return RAMET_OK;
}

ramet_status rt_local_file(const char *path, rt_file **out, ramet_error *err) {
    return open_path(path, RT_IO_BLOB, out, err);
}

static ramet_status local_open(rt_storage *storage, const char *key, rt_file **out,
                               ramet_error *err) {
    rt_path path;
    ramet_status status = rt_local_path(storage, key, &path, err);
    if (status == RAMET_OK) status = rt_local_open_pooled(path.text, rt_io_classify(key), out, err);
    return status == RAMET_NOT_FOUND && rt_local_check_place(storage, err) ? RAMET_IO : status;
}

static ramet_status local_get(rt_storage *storage, const char *key, rt_buffer *out,
                              ramet_error *err) {
    rt_file *file = NULL;
    rt_buffer bytes = {0};
    rt_path path;
    ramet_status status = rt_local_path(storage, key, &path, err);
    if (status == RAMET_OK) status = open_path(path.text, rt_io_classify(key), &file, err);
    if (status == RAMET_OK) status = rt_buffer_new(((local_file *)file)->fd.size, &bytes, err);
    if (status == RAMET_OK) status = file_read(file, 0, bytes.len, bytes.data, err);
    rt_unref(file);
    if (status != RAMET_OK) {
        rt_buffer_release(&bytes);
        return status;
    }
    *out = bytes;
    return RAMET_OK;
}

static ramet_status local_remove(rt_storage *storage, const char *const *keys, size_t count,
                                 ramet_error *err) {
    for (size_t i = 0; i < count; i++) {
        rt_path path;
        ramet_status status = rt_local_path(storage, keys[i], &path, err);
        if (status == RAMET_OK) status = rt_local_check_place(storage, err);
        if (status != RAMET_OK) return status;
        rt_local_removing(storage, path.text);
        if (path.text[strlen(path.text) - 1] == '/') {
            (void)rmdir(path.text);
        } else if (unlink(path.text) != 0 && errno != ENOENT) {
            return rt_local_fail("remove", path.text, err);
        }
        rt_io_count(RT_IO_DELETE);
    }
    return RAMET_OK;
}

/* Adds one component to a resolved path, in which the root folder is "". */
static bool descend(rt_path *path, const char *name, size_t name_len) {
    size_t len = strlen(path->text);
    if (name_len == 2 && strncmp(name, "..", 2) == 0) {
        if (len) *strrchr(path->text, '/') = 0;
    } else if (name_len > 1 || (name_len == 1 && *name != '.')) {
        errno = ENAMETOOLONG;
        if (name_len + 2 > sizeof path->text - len) return false;
        snprintf(path->text + len, name_len + 2, "/%s", name);
    }
    return true;
}

static bool real_path(const char *path, rt_path *out) {
    rt_path real;
    if (!realpath(*path ? path : "/", real.text)) return false;
    snprintf(out->text, sizeof out->text, "%s", real.text[1] ? real.text : "");
    return true;
}

/* Resolves as much of `path` as exists, and takes the rest as it is spelled. */
static bool resolve(const char *path, rt_path *out, size_t *existing_len) {
    bool whole = real_path(path, out);
    if (!whole && !real_path(*path == '/' ? "/" : ".", out)) return false;
    *existing_len = strlen(out->text);
    for (const char *name = path; !whole && *name; name += *name == '/') {
        size_t name_len = strcspn(name, "/");
        if (!descend(out, name, name_len)) return false;
        if (real_path(out->text, out)) {
            *existing_len = strlen(out->text);
        } else if (errno != ENOENT) {
            return false;
        }
        name += name_len;
    }
    return true;
}

static void local_destroy(void *object) {
    rt_local *self = object;
    rt_local_close_files(self->root);
    rt_unref(self->landmark);
    rt_lock_destroy(&self->lock);
    rt_map_release(&self->durable_folders);
}

ramet_status rt_local_open(const char *path, rt_storage **out, ramet_error *err) {
    static const struct rt_storage_ops ops = {local_open,   rt_local_create, local_get,
                                              rt_local_put, rt_local_list,   local_remove,
                                              rt_local_link};
    if (!*path) return rt_fail(err, RAMET_INVALID, "the path is empty");
    rt_path root;
    size_t existing_len = 0;
    if (!resolve(path, &root, &existing_len)) return rt_local_fail("resolve", path, err);
    if (!root.text[0]) memcpy(root.text, "/", 2);
    size_t root_bytes = strlen(root.text) + 1;
    rt_local *self = rt_object_new(sizeof *self + root_bytes, local_destroy);
    if (!self) return rt_no_memory(err);
    rt_lock_init(&self->lock, NULL);
    self->anchor_len = RT_MIN(existing_len, (size_t)(strrchr(root.text, '/') - root.text));
    self->storage.ops = &ops;
    self->storage.disk = &rt_local_disk;
    self->storage.watch_us = RT_WATCH_US;
    self->storage.uri = memcpy(self->root, root.text, root_bytes);
    *out = &self->storage;
    return RAMET_OK;
}
