/* New local files. Their bytes are durable before their names are. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "storage/local/local.h"

enum {
    BUFFER_BYTES = 256 << 10,
    DIRECT_BYTES = 64 << 10,    /* From here on, a system call costs less than a copy. */
    WRITE_BACK_BYTES = 2 << 20, /* The disk works on this much while the caller makes more. */
};

typedef struct {
    rt_sink sink;
    rt_storage *storage;
    rt_fd file;
    rt_buf pending;
    uint64_t written;    /* Bytes that the kernel has. */
    uint64_t submitted;  /* Bytes that it was told to write back. */
    uint64_t generation; /* Of the process that removes the file if it is dropped; else 0. */
    bool closed;         /* Finished or failed. */
    char key[];
} local_sink;

static ramet_status write_through(local_sink *self, rt_bytes bytes, ramet_error *err) {
    while (bytes.len > 0) {
        rt_bytes piece = {bytes.data, RT_MIN(bytes.len, (size_t)WRITE_BACK_BYTES)};
        ramet_status status = rt_fd_write(&self->file, self->written, piece, err);
        if (status != RAMET_OK) return status;
        self->written += piece.len;
        bytes = (rt_bytes){bytes.data + piece.len, bytes.len - piece.len};
        uint64_t whole = self->written - self->written % WRITE_BACK_BYTES;
        if (whole > self->submitted) {
            /* Only advice: the final sync reports any error. */
            sync_file_range(self->file.fd, self->submitted, whole - self->submitted,
                            SYNC_FILE_RANGE_WRITE);
            self->submitted = whole;
        }
    }
    return RAMET_OK;
}

static ramet_status flush(local_sink *self, ramet_error *err) {
    rt_bytes bytes = rt_buf_bytes(&self->pending);
    self->pending.len = 0;
    return write_through(self, bytes, err);
}

static ramet_status refuse_closed(const local_sink *self, ramet_error *err) {
    return rt_fail(err, RAMET_IO, "%s was finished, or an earlier write to it failed", self->key);
}

static ramet_status sink_write(rt_sink *sink, const void *src, size_t len, ramet_error *err) {
    local_sink *self = (local_sink *)sink;
    if (self->closed) return refuse_closed(self, err);
    ramet_status status = RAMET_OK;
    if (len >= DIRECT_BYTES || self->pending.len + len >= BUFFER_BYTES) status = flush(self, err);
    if (status == RAMET_OK && len >= DIRECT_BYTES) {
        status = write_through(self, (rt_bytes){src, len}, err);
    } else if (status == RAMET_OK) {
        rt_put(&self->pending, src, len);
        status = rt_buf_status(&self->pending, err);
    }
    self->closed = status != RAMET_OK;
    if (status == RAMET_OK) sink->size += len;
    return status;
}

static ramet_status sink_finish(rt_sink *sink, ramet_error *err) {
    local_sink *self = (local_sink *)sink;
    if (self->closed) return refuse_closed(self, err);
    self->closed = true;
    ramet_status status = flush(self, err);
    if (status == RAMET_OK) status = rt_fd_sync(&self->file, err);
    if (status == RAMET_OK) status = rt_local_sync_name(self->storage, self->key, err);
    if (status != RAMET_OK) return status;
    self->generation = 0;
    rt_fd_close(&self->file);
    rt_buf_release(&self->pending);
    return RAMET_OK;
}

static void sink_destroy(void *object) {
    local_sink *self = object;
    if (self->generation == rt_fork_generation()) unlink(self->file.path);
    rt_fd_close(&self->file);
    rt_buf_release(&self->pending);
    rt_unref(self->storage);
}

static ramet_status taken(const char *path, ramet_error *err) {
    return rt_fail(err, RAMET_EXISTS, "%s exists already", path);
}

ramet_status rt_local_create(rt_storage *storage, const char *key, rt_sink **out,
                             ramet_error *err) {
    static const struct rt_sink_ops ops = {sink_write, sink_finish};
    rt_path path;
    ramet_status status = rt_local_path(storage, key, &path, err);
    if (status == RAMET_OK) status = rt_local_check_place(storage, err);
    if (status != RAMET_OK) return status;
    size_t key_bytes = strlen(key) + 1;
    local_sink *self = rt_object_new(sizeof *self + key_bytes, sink_destroy);
    if (!self) return rt_no_memory(err);
    memcpy(self->key, key, key_bytes);
    self->sink.ops = &ops;
    self->storage = rt_ref(storage);
    status =
        rt_fd_open(&self->file, path.text, O_WRONLY | O_CREAT | O_EXCL, rt_io_classify(key), err);
    if (status != RAMET_OK) {
        if (errno == EEXIST) status = taken(path.text, err);
        rt_unref(self);
        return status;
    }
    self->generation = rt_fork_generation();
    *out = &self->sink;
    return RAMET_OK;
}

static bool move(const char *from, const char *to, rt_put_mode mode) {
    if (mode == RT_PUT_REPLACE) return rename(from, to) == 0;
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
    /* Not every file system has that flag, and link() refuses a taken name too. */
    if ((errno != EINVAL && errno != ENOSYS) || link(from, to) != 0) return false;
    unlink(from);
    return true;
}

/* RAMET_NOT_FOUND if the draft or its folder was removed meanwhile. */
static ramet_status put_by_draft(rt_storage *storage, const char *key, rt_bytes body,
                                 rt_put_mode mode, ramet_error *err) {
    rt_path path;
    ramet_status status = rt_local_path(storage, key, &path, err);
    if (status == RAMET_OK) status = rt_local_check_place(storage, err);
    if (status != RAMET_OK) return status;
    int folder_len = (int)(strrchr(path.text, '/') - path.text);
    char *draft = rt_format("%.*s/%s.tmp", folder_len, path.text, rt_id_format(rt_id_timed()).text);
    if (!draft) return rt_no_memory(err);
    rt_fd file;
    status = rt_fd_open(&file, draft, O_WRONLY | O_CREAT | O_EXCL, rt_io_classify(key), err);
    /* One long write is cached in huge pages, which make each later write in place slower. */
    for (size_t at = 0; status == RAMET_OK && at < body.len; at += DIRECT_BYTES) {
        rt_bytes piece = {body.data + at, RT_MIN(body.len - at, (size_t)DIRECT_BYTES)};
        status = rt_fd_write(&file, at, piece, err);
    }
    if (status == RAMET_OK) status = rt_fd_sync(&file, err);
    if (status == RAMET_OK && !move(draft, path.text, mode)) {
        status = errno == EEXIST ? taken(path.text, err) : rt_local_fail("create", path.text, err);
    }
    if (status != RAMET_OK && file.fd >= 0) unlink(draft);
    rt_fd_close(&file);
    rt_free(draft);
    return status;
}

/* A cleanup may take a draft. Starting again is then no different from having started later. */
ramet_status rt_local_put(rt_storage *storage, const char *key, rt_bytes body, rt_put_mode mode,
                          ramet_error *err) {
    enum { ATTEMPTS = 8 };
    ramet_status status = RAMET_NOT_FOUND;
    for (int i = 0; i < ATTEMPTS && status == RAMET_NOT_FOUND; i++)
        status = put_by_draft(storage, key, body, mode, err);
    if (status != RAMET_OK) return status == RAMET_NOT_FOUND ? RAMET_IO : status;
    status = rt_local_sync_name(storage, key, err);
    /* If its folder is gone, it was put and then removed. Only a commit must not count as made. */
    if (status == RAMET_NOT_FOUND && mode != RT_PUT_CLAIM) return RAMET_OK;
    return status == RAMET_OK ? RAMET_OK : RAMET_IN_DOUBT;
}

static ramet_status add_name(const char *from, const char *to, ramet_error *err) {
    if (!rt_local_make_parents(to)) return rt_local_fail("create", to, err);
    if (linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0) return RAMET_OK;
    if (errno == EEXIST) return taken(to, err);
    ramet_status status = rt_local_fail("link", from, err);
    bool unable = errno == EXDEV || errno == EPERM || errno == EMLINK || errno == EOPNOTSUPP;
    return unable ? RAMET_UNSUPPORTED : status;
}

ramet_status rt_local_link(rt_storage *storage, const char *path, const char *key,
                           ramet_error *err) {
    rt_path target;
    rt_fd file = {0};
    ramet_status status = rt_local_path(storage, key, &target, err);
    if (status == RAMET_OK) status = rt_local_check_place(storage, err);
    if (status == RAMET_OK) status = rt_fd_open(&file, path, O_RDONLY, RT_IO_BLOB, err);
    if (status == RAMET_OK) status = add_name(path, target.text, err);
    if (status == RAMET_OK) {
        status = rt_fd_sync(&file, err);
        if (status == RAMET_OK) status = rt_local_sync_name(storage, key, err);
        if (status != RAMET_OK) unlink(target.text);
    }
    rt_fd_close(&file);
    return status;
}
