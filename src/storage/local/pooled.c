/* Files opened for reading, whose descriptors come and go.
 *
 * Caches keep such files for as long as they like. A descriptor is closed, to be opened again by
 * the next read, when the process has more than its budget, when it has been idle for a second or
 * two, when its store is closed, and in the child of a fork(). So the space of a file that anyone
 * deletes is freed. A read through an open descriptor takes no lock. */
#include <fcntl.h>
#include <unistd.h>

#include "base/quota.h"
#include "storage/local/local.h"

enum { CLOSED = -1, IDLE_US = 1000000, CLOSE_BATCH = 64 };

typedef struct list_link {
    struct list_link *older;
    struct list_link *newer;
} list_link;

typedef struct {
    rt_file file;
    rt_fd fd;         /* Its descriptor changes only under the pool's lock, while it is CLOSED. */
    atomic_int reads; /* Under way; or CLOSED. */
    atomic_bool used; /* Since the last sweep. */
    list_link link;
} pooled_file;

static struct {
    rt_lock lock;
    list_link open; /* In the order of opening. */
    size_t count;
    bool sweeping; /* A thread does, while any descriptor is open. */
} pool;

static pooled_file *file_of(list_link *link) {
    return (pooled_file *)((char *)link - offsetof(pooled_file, link));
}

static int take_descriptor(pooled_file *self) {
    self->link.older->newer = self->link.newer;
    self->link.newer->older = self->link.older;
    pool.count--;
    int fd = self->fd.fd;
    self->fd.fd = -1;
    return fd;
}

static void close_in_child(rt_lock *lock) {
    (void)lock;
    pool.sweeping = false;
    while (pool.count > 0) {
        pooled_file *self = file_of(pool.open.newer);
        self->reads = CLOSED;
        close(take_descriptor(self));
    }
}

static void init_pool(void) {
    pool.open.older = pool.open.newer = &pool.open;
    rt_lock_init(&pool.lock, close_in_child);
}

static void lock_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_pool);
    rt_lock_take(&pool.lock);
}

/* Closes the oldest descriptors of paths that start with `prefix`, until `keep` are left. It drops
 * the lock for that, since the last close of a deleted file can be slow. */
static void close_oldest(size_t keep, const char *prefix, bool only_unused) {
    size_t prefix_len = strlen(prefix);
    for (size_t count = CLOSE_BATCH; count == CLOSE_BATCH && pool.count > keep;) {
        int closing[CLOSE_BATCH];
        count = 0;
        for (list_link *at = pool.open.newer;
             at != &pool.open && pool.count > keep && count < CLOSE_BATCH; at = at->newer) {
            pooled_file *self = file_of(at);
            if ((only_unused && self->used) || strncmp(self->fd.path, prefix, prefix_len) != 0)
                continue;
            if (atomic_compare_exchange_strong(&self->reads, &(int){0}, CLOSED))
                closing[count++] = take_descriptor(self);
        }
        rt_lock_drop(&pool.lock);
        for (size_t i = 0; i < count; i++) close(closing[i]);
        rt_lock_take(&pool.lock);
    }
}

void rt_local_close_files(const char *prefix) {
    lock_pool();
    close_oldest(0, prefix, false);
    rt_lock_drop(&pool.lock);
}

static void *sweep(void *context) {
    lock_pool();
    do {
        for (list_link *at = pool.open.newer; at != &pool.open; at = at->newer)
            file_of(at)->used = false;
        while (rt_lock_wait_for(&pool.lock, IDLE_US)) continue;
        close_oldest(0, "", true);
    } while (pool.count > 0);
    pool.sweeping = false;
    rt_lock_drop(&pool.lock);
    return context;
}

/* Begins a read, and takes `opened`'s descriptor unless another thread has just given it one. */
static void admit(pooled_file *self, rt_fd *opened) {
    size_t budget = rt_descriptor_budget();
    lock_pool();
    self->used = true;
    if (self->reads == CLOSED) {
        self->fd.fd = opened->fd;
        opened->fd = -1;
        self->link = (list_link){pool.open.older, &pool.open};
        self->link.older->newer = pool.open.older = &self->link;
        pool.count++;
        self->reads = 1;
    } else {
        self->reads++;
    }
    pthread_t thread;
    if (!pool.sweeping && (pool.sweeping = rt_thread_start(&thread, sweep, NULL)))
        pthread_detach(thread);
    close_oldest(budget, "", false);
    rt_lock_drop(&pool.lock);
}

static ramet_status begin_read(pooled_file *self, ramet_error *err) {
    for (int reads = self->reads; reads != CLOSED;) {
        if (!atomic_compare_exchange_weak(&self->reads, &reads, reads + 1)) continue;
        atomic_store_explicit(&self->used, true, memory_order_relaxed);
        return RAMET_OK;
    }
    rt_fd opened;
    ramet_status status = rt_fd_open(&opened, self->fd.path, O_RDONLY, self->fd.kind, err);
    /* A copy of a store's file will do, as checksums cover it. Nothing covers a user's file. */
    if (status == RAMET_OK && self->fd.kind == RT_IO_BLOB &&
        opened.identity.inode != self->fd.identity.inode) {
        status = rt_fail(err, RAMET_IO, "%s was replaced while it was open", opened.path);
    }
    if (status == RAMET_OK) admit(self, &opened);
    rt_fd_close(&opened);
    return status;
}

static ramet_status file_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    pooled_file *self = (pooled_file *)file;
    ramet_status status = begin_read(self, err);
    if (status != RAMET_OK) return status;
    status = rt_fd_read(&self->fd, offset, len, dst, err);
    self->reads--;
    return status;
}

static ramet_status file_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((pooled_file *)file)->fd.size;
    return RAMET_OK;
}

static void file_destroy(void *object) {
    pooled_file *self = object;
    lock_pool();
    if (self->reads != CLOSED) self->fd.fd = take_descriptor(self);
    rt_lock_drop(&pool.lock);
    rt_fd_close(&self->fd);
}

ramet_status rt_local_open_pooled(const char *path, rt_io_class kind, rt_file **out,
                                  ramet_error *err) {
    static const struct rt_file_ops ops = {file_read, file_size};
    pooled_file *self = rt_object_new(sizeof *self, file_destroy);
    if (!self) return rt_no_memory(err);
    self->reads = CLOSED;
    ramet_status status = rt_fd_open(&self->fd, path, O_RDONLY, kind, err);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    self->file.ops = &ops;
    self->file.name = self->fd.path;
    admit(self, &(rt_fd){.fd = self->fd.fd});
    self->reads--;
    *out = &self->file;
    return RAMET_OK;
}
