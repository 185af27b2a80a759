/* System calls on files and folders, with whole transfers, counting and clear errors. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/local/local.h"

static bool climbs(const char *key) {
    for (const char *at = key; (at = strstr(at, "..")); at++) {
        if ((at == key || at[-1] == '/') && (at[2] == '/' || at[2] == 0)) return true;
    }
    return false;
}

/* Looks at each part of the path from `first` on. */
static ramet_status refuse_links(rt_path path, size_t first, ramet_error *err) {
    for (char *end = path.text + first; *end;) {
        end += 1 + strcspn(end + 1, "/");
        char next = *end;
        struct stat found;
        *end = 0;
        if (lstat(path.text, &found) != 0) break;
        if (S_ISLNK(found.st_mode)) {
            return rt_fail(err, RAMET_INVALID, "%s is a symbolic link, which a remote cannot have",
                           path.text);
        }
        *end = next;
    }
    return RAMET_OK;
}

ramet_status rt_local_path(const rt_storage *storage, const char *key, rt_path *out,
                           ramet_error *err) {
    if (climbs(key)) return rt_fail(err, RAMET_INVALID, "'%s' is outside %s", key, storage->uri);
    const char *root = storage->uri[1] ? storage->uri : "";
    if (snprintf(out->text, sizeof out->text, "%s/%s", root, key) >= (int)sizeof out->text) {
        return rt_fail(err, RAMET_INVALID, "the path is too long: %s", out->text);
    }
    return storage->confined ? refuse_links(*out, strlen(root), err) : RAMET_OK;
}

ramet_status rt_local_fail(const char *action, const char *path, ramet_error *err) {
    int code = errno;
    rt_error_set(err, "cannot %s %s: %s", action, path, strerror(code));
    if (code == ENOSPC || code == EDQUOT) {
        rt_error_append(err, "; " RT_STORAGE_FULL ", so free some space and try again");
    }
    if (code == EMFILE) rt_error_append(err, "; raise the limit with ulimit -n");
    errno = code;
    if (code == ENOENT) return RAMET_NOT_FOUND;
    return code == ENOTDIR || code == ENAMETOOLONG ? RAMET_INVALID : RAMET_IO;
}

bool rt_local_make_parents(const char *path) {
    rt_path folder;
    snprintf(folder.text, sizeof folder.text, "%s", path);
    char *slash = strrchr(folder.text, '/');
    if (!slash || slash == folder.text) return true;
    *slash = 0;
    if (mkdir(folder.text, 0777) == 0 || errno == EEXIST) return true;
    if (errno != ENOENT) return false;
    for (char *at = strchr(folder.text + 1, '/'); at; at = strchr(at + 1, '/')) {
        *at = 0;
        if (access(folder.text, F_OK) != 0 && mkdir(folder.text, 0777) != 0 && errno != EEXIST) {
            return false;
        }
        *at = '/';
    }
    return mkdir(folder.text, 0777) == 0 || errno == EEXIST;
}

int rt_local_open_descriptor(const char *path, int flags) {
    int fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE)) return fd;
    rt_local_close_files("");
    return open(path, flags | O_CLOEXEC, 0666);
}

static rt_file_identity identity_of(const struct statx *info) {
    return (rt_file_identity){(uint64_t)info->stx_dev_major << 32 | info->stx_dev_minor,
                              info->stx_ino};
}

ramet_status rt_local_compare(const char *path, rt_file_identity identity, ramet_error *err) {
    struct statx info;
    if (statx(AT_FDCWD, path, 0, STATX_INO, &info) != 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) return RAMET_NOT_FOUND;
        return rt_local_fail("examine", path, err);
    }
    rt_file_identity found = identity_of(&info);
    return found.device == identity.device && found.inode == identity.inode ? RAMET_OK
                                                                            : RAMET_NOT_FOUND;
}

ramet_status rt_fd_open(rt_fd *file, const char *path, int flags, rt_io_class kind,
                        ramet_error *err) {
    *file = (rt_fd){.fd = -1, .kind = kind, .path = rt_strdup(path)};
    errno = 0;
    if (!file->path) return rt_no_memory(err);
    flags |= O_NONBLOCK; /* A FIFO must not hang the call. */
    file->fd = rt_local_open_descriptor(path, flags);
    if (file->fd < 0 && errno == ENOENT && (flags & O_CREAT) && rt_local_make_parents(path)) {
        file->fd = rt_local_open_descriptor(path, flags);
    }
    if (file->fd < 0) return rt_local_fail(flags & O_CREAT ? "create" : "open", path, err);
    /* Asking for no times spares the next write a fine-grained one, which dirties the inode. */
    struct statx info;
    if (statx(file->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_SIZE | STATX_INO, &info) != 0) {
        return rt_local_fail("examine", path, err);
    }
    if (!S_ISREG(info.stx_mode)) {
        return rt_fail(err, RAMET_INVALID, "%s is not a regular file", path);
    }
    file->size = info.stx_size;
    file->identity = identity_of(&info);
    return RAMET_OK;
}

void rt_fd_close(rt_fd *file) {
    if (file->path && file->fd >= 0) close(file->fd);
    rt_free(file->path);
    *file = (rt_fd){.fd = -1};
}

ramet_status rt_fd_read(const rt_fd *file, uint64_t offset, size_t len, void *dst,
                        ramet_error *err) {
    bool addressable = offset <= INT64_MAX && len <= INT64_MAX - offset;
    for (size_t done = 0; done < len;) {
        ssize_t got = 0;
        if (addressable) got = pread(file->fd, (char *)dst + done, len - done, offset + done);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return rt_local_fail("read", file->path, err);
        if (got == 0) {
            return rt_fail(err, RAMET_CORRUPT, "%s ends before the %zu bytes at offset %" PRIu64,
                           file->path, len, offset);
        }
        done += (size_t)got;
    }
    rt_io_count_read(file->kind, len);
    return RAMET_OK;
}

ramet_status rt_fd_write(const rt_fd *file, uint64_t offset, rt_bytes bytes, ramet_error *err) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t put = pwrite(file->fd, bytes.data + done, bytes.len - done, offset + done);
        if (put < 0 && errno == EINTR) continue;
        if (put < 0) return rt_local_fail("write", file->path, err);
        done += (size_t)put;
    }
    if (bytes.len) rt_io_count_write(file->kind, bytes.len);
    return RAMET_OK;
}

/* Read-only media have nothing to sync, and say so in two ways. */
static bool synced(int fd, int result) {
    rt_io_count(RT_IO_SYNC);
    if (result == 0) return true;
    int code = errno;
    bool reading = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
    errno = code;
    return reading && (code == EINVAL || code == EROFS);
}

ramet_status rt_fd_sync(const rt_fd *file, ramet_error *err) {
    return synced(file->fd, fdatasync(file->fd)) ? RAMET_OK
                                                 : rt_local_fail("sync", file->path, err);
}

/* `foreign` folders lie above the root, where we may lack the right to look. */
static ramet_status sync_folder(const char *path, bool foreign, ramet_error *err) {
    int fd = rt_local_open_descriptor(*path ? path : "/", O_RDONLY | O_DIRECTORY);
    if (fd < 0) return foreign && errno == EACCES ? RAMET_OK : rt_local_fail("open", path, err);
    ramet_status status = synced(fd, fsync(fd)) ? RAMET_OK : rt_local_fail("sync", path, err);
    close(fd);
    return status;
}

/* Whoever made a folder may have died before syncing its name. So each handle syncs the way up from
 * a folder the first time that it relies on it, whether or not it made it. */
ramet_status rt_local_sync_name(rt_storage *storage, const char *key, ramet_error *err) {
    rt_local *self = (rt_local *)storage;
    rt_path path;
    ramet_status status = rt_local_path(storage, key, &path, err);
    if (status != RAMET_OK) return status;
    rt_path folder = path;
    size_t first_len = (size_t)(strrchr(path.text, '/') - path.text);
    size_t len = first_len;
    for (;;) {
        folder.text[len] = 0;
        status = sync_folder(folder.text, len < strlen(storage->uri), err);
        if (status != RAMET_OK) return status;
        rt_lock_take(&self->lock);
        bool known = rt_map_find(&self->durable_folders, rt_str(folder.text));
        rt_lock_drop(&self->lock);
        if (known || len <= self->anchor_len) break;
        len = (size_t)(strrchr(folder.text, '/') - folder.text);
    }
    rt_lock_take(&self->lock);
    for (size_t end = len + 1; end <= first_len; end++) {
        if (path.text[end] != '/') continue;
        /* Without memory, the next call syncs again. */
        rt_map_insert(&self->durable_folders, (rt_bytes){(uint8_t *)path.text, end}, NULL);
    }
    rt_lock_drop(&self->lock);
    return RAMET_OK;
}
