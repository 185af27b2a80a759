/* storage/disk.h on a local folder.
 *
 * A flock() belongs to an open file description, and lasts while anything refers to that: a
 * descriptor that a child inherited, or a mapping. So the page is mapped through one description,
 * and the lock is taken through another, which a child closes before fork() returns. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "storage/local/local.h"

/* `writable` comes in as the wish, and goes out as what the file allows. */
static ramet_status open_key(rt_storage *storage, const char *key, int create, bool *writable,
                             rt_fd *file, ramet_error *err) {
    rt_path path;
    ramet_status status = rt_local_path(storage, key, &path, err);
    if (status == RAMET_OK) status = rt_local_check_place(storage, err);
    if (status != RAMET_OK) return status;
    if (*writable) {
        status = rt_fd_open(file, path.text, O_RDWR | create, RT_IO_LOG, err);
        if (status != RAMET_IO || (errno != EROFS && errno != EACCES && errno != EPERM)) {
            return status;
        }
        rt_fd_close(file);
        *writable = false;
        return rt_fd_open(file, path.text, O_RDONLY, RT_IO_LOG, NULL) ? status : RAMET_OK;
    }
    return rt_fd_open(file, path.text, O_RDONLY, RT_IO_LOG, err);
}

static ramet_status not_writable(const char *path, ramet_error *err) {
    return rt_fail(err, RAMET_IO, "cannot write %s: permission denied, or a read-only disk", path);
}

typedef struct {
    rt_disk_file file;
    rt_fd fd;
    bool writable;
} local_disk_file;

static ramet_status file_read(rt_disk_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    return rt_fd_read(&((local_disk_file *)file)->fd, offset, len, dst, err);
}

static ramet_status file_write(rt_disk_file *file, uint64_t offset, rt_bytes bytes,
                               ramet_error *err) {
    const local_disk_file *self = (local_disk_file *)file;
    if (!self->writable) return not_writable(self->fd.path, err);
    return rt_fd_write(&self->fd, offset, bytes, err);
}

static ramet_status file_sync(rt_disk_file *file, ramet_error *err) {
    return rt_fd_sync(&((local_disk_file *)file)->fd, err);
}

static ramet_status file_check(rt_disk_file *file, ramet_error *err) {
    const rt_fd *fd = &((local_disk_file *)file)->fd;
    struct statx info;
    if (statx(fd->fd, "", AT_EMPTY_PATH, STATX_NLINK, &info) != 0)
        return rt_local_fail("examine", fd->path, err);
    return info.stx_nlink > 0 ? RAMET_OK : rt_storage_replaced(fd->path, err);
}

static void file_destroy(void *object) { rt_fd_close(&((local_disk_file *)object)->fd); }

static ramet_status disk_open(rt_storage *storage, const char *key, bool write, rt_disk_file **out,
                              ramet_error *err) {
    static const struct rt_disk_file_ops ops = {file_read, file_write, file_sync, file_check};
    local_disk_file *self = rt_object_new(sizeof *self, file_destroy);
    if (!self) return rt_no_memory(err);
    self->writable = write;
    ramet_status status = open_key(storage, key, 0, &self->writable, &self->fd, err);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    self->file.ops = &ops;
    self->file.size = self->fd.size;
    *out = &self->file;
    return RAMET_OK;
}

typedef struct local_lock {
    rt_disk_lock lock;
    rt_lock guard; /* Keeps a fork() from coming between opening `fd` and recording it. */
    int fd;        /* Opened when the lock is first taken. */
    char *path;
    size_t root_len;
    rt_file_identity identity;   /* Of the file whose page is mapped. */
    struct local_lock *landmark; /* The store's own lock, or NULL. */
} local_lock;

static ramet_status check_landmark(const local_lock *landmark, ramet_error *err) {
    ramet_status status = rt_local_compare(landmark->path, landmark->identity, err);
    if (status != RAMET_NOT_FOUND) return status;
    return rt_storage_replaced(strndupa(landmark->path, landmark->root_len), err);
}

static ramet_status lock_check(rt_disk_lock *lock, ramet_error *err) {
    const local_lock *self = (local_lock *)lock;
    if (!self->landmark) return check_landmark(self, err);
    ramet_status status = rt_local_compare(self->path, self->identity, err);
    if (status != RAMET_NOT_FOUND) return status;
    if ((status = check_landmark(self->landmark, err)) != RAMET_OK) return status;
    if (access(self->path, F_OK) == 0) return rt_storage_replaced(self->path, err);
    return rt_fail(err, RAMET_NOT_FOUND,
                   "%s is gone: its branch was deleted, or the store's files were replaced",
                   self->path);
}

static local_lock *landmark_of(rt_local *local) {
    rt_lock_take(&local->lock);
    local_lock *landmark = rt_ref(local->landmark);
    rt_lock_drop(&local->lock);
    return landmark;
}

ramet_status rt_local_check_place(rt_storage *storage, ramet_error *err) {
    local_lock *landmark = landmark_of((rt_local *)storage);
    ramet_status status = landmark ? check_landmark(landmark, err) : RAMET_OK;
    rt_unref(landmark);
    return status;
}

void rt_local_removing(rt_storage *storage, const char *path) {
    rt_local *local = (rt_local *)storage;
    rt_lock_take(&local->lock);
    local_lock *landmark = (local_lock *)local->landmark;
    if (landmark && strcmp(landmark->path, path) != 0) landmark = NULL;
    if (landmark) local->landmark = NULL;
    rt_lock_drop(&local->lock);
    rt_unref(landmark);
}

static void offer_landmark(rt_local *local, rt_disk_lock *lock) {
    rt_lock_take(&local->lock);
    if (!local->landmark) local->landmark = rt_ref(lock);
    rt_lock_drop(&local->lock);
}

static void close_lock(local_lock *self) {
    if (self->fd >= 0) close(self->fd);
    self->fd = -1;
}

static void close_in_child(rt_lock *guard) {
    close_lock((local_lock *)((char *)guard - offsetof(local_lock, guard)));
}

/* flock() cannot wait for a limited time. So a waiter sets this word of the page and sleeps on it,
 * and whoever lets go of the lock clears it and wakes them. */
static _Atomic uint32_t *wanted(const rt_disk_lock *lock) {
    return (_Atomic uint32_t *)((char *)lock->page + RT_DISK_PAGE_BYTES) - 1;
}

static ramet_status wait_for_lock(local_lock *self, int64_t patience_us, ramet_error *err) {
    const rt_disk_lock *lock = &self->lock;
    if (self->fd < 0) {
        rt_lock_take(&self->guard);
        self->fd = open(self->path, O_RDWR | O_CLOEXEC);
        rt_lock_drop(&self->guard);
    }
    for (int tries = 0; self->fd >= 0; tries++) {
        if (flock(self->fd, LOCK_EX | LOCK_NB) == 0) return RAMET_OK;
        if (errno != EWOULDBLOCK && errno != EINTR) break;
        if (tries == 2) return RAMET_CONFLICT;
        struct timespec patience = {patience_us / 1000000, patience_us % 1000000 * 1000};
        if (tries == 0) *wanted(lock) = 1;
        if (tries == 1) syscall(SYS_futex, wanted(lock), FUTEX_WAIT, 1, &patience, NULL, 0);
    }
    rt_local_fail("lock", self->path, err);
    return RAMET_IO;
}

static ramet_status lock_take(rt_disk_lock *lock, int64_t patience_us, ramet_error *err) {
    local_lock *self = (local_lock *)lock;
    if (!lock->writable) return not_writable(self->path, err);
    ramet_status status = wait_for_lock(self, patience_us, err);
    ramet_status placed = lock_check(lock, err);
    if (placed == RAMET_OK) return status;
    /* The descriptor may be that of the file which took this one's place. */
    rt_lock_take(&self->guard);
    close_lock(self);
    rt_lock_drop(&self->guard);
    return placed;
}

static void lock_drop(rt_disk_lock *lock) {
    const local_lock *self = (local_lock *)lock;
    if (self->fd < 0) return;
    flock(self->fd, LOCK_UN);
    if (*wanted(lock) && atomic_exchange(wanted(lock), 0)) {
        syscall(SYS_futex, wanted(lock), FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
    }
}

static void lock_destroy(void *object) {
    local_lock *self = object;
    if (self->fd >= 0) flock(self->fd, LOCK_UN);
    if (self->lock.page) munmap(self->lock.page, RT_DISK_PAGE_BYTES);
    rt_lock_destroy(&self->guard);
    close_lock(self);
    rt_free(self->path);
    rt_unref(self->landmark);
}

static ramet_status map_page(rt_disk_lock *lock, const rt_fd *file, ramet_error *err) {
    if (lock->writable) {
        /* Touching a hole on a full disk would raise SIGBUS. This changes no byte that is there. */
        errno = posix_fallocate(file->fd, 0, RT_DISK_PAGE_BYTES);
        if (errno) return rt_local_fail("extend", file->path, err);
    } else if (file->size < RT_DISK_PAGE_BYTES) {
        return not_writable(file->path, err);
    }
    int access = lock->writable ? PROT_READ | PROT_WRITE : PROT_READ;
    void *page = mmap(NULL, RT_DISK_PAGE_BYTES, access, MAP_SHARED, file->fd, 0);
    if (page == MAP_FAILED) return rt_local_fail("map", file->path, err);
    lock->page = page;
    return RAMET_OK;
}

static ramet_status disk_open_lock(rt_storage *storage, const char *key, bool write,
                                   rt_disk_lock **out, ramet_error *err) {
    static const struct rt_disk_lock_ops ops = {lock_take, lock_drop, lock_check};
    local_lock *self = rt_object_new(sizeof *self, lock_destroy);
    if (!self) return rt_no_memory(err);
    self->fd = -1;
    self->lock.ops = &ops;
    self->lock.writable = write;
    rt_lock_init(&self->guard, close_in_child);
    rt_fd file = {0};
    ramet_status status = open_key(storage, key, O_CREAT, &self->lock.writable, &file, err);
    if (status == RAMET_OK) status = map_page(&self->lock, &file, err);
    if (status == RAMET_OK) {
        self->identity = file.identity;
        self->root_len = strlen(storage->uri);
        self->landmark = landmark_of((rt_local *)storage);
        self->path = rt_strdup(file.path);
        if (!self->path) status = rt_no_memory(err);
    }
    rt_fd_close(&file);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    if (strcmp(key, RT_STORAGE_LOCK_KEY) == 0) offer_landmark((rt_local *)storage, &self->lock);
    *out = &self->lock;
    return RAMET_OK;
}

const struct rt_disk_ops rt_local_disk = {disk_open, disk_open_lock, rt_local_sync_name};
