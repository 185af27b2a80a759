/* What a disk can do and S3 cannot: write in place, lock, and share memory between processes. Only
 * logs use it. A file is born through `put`, whole and with its room already written as zeros, so
 * that a later write changes no metadata and its sync is one flush. */
#ifndef RT_STORAGE_DISK_H
#define RT_STORAGE_DISK_H

#include "storage/storage.h"

/* A file whose bytes change and whose size does not. It outlives the replacement of its name. */
typedef struct rt_disk_file {
    rt_object object;
    const struct rt_disk_file_ops *ops;
    uint64_t size;
} rt_disk_file;

struct rt_disk_file_ops {
    /* Fills all of `dst`. RAMET_CORRUPT if the file ends first. */
    ramet_status (*read)(rt_disk_file *file, uint64_t offset, size_t len, void *dst,
                         ramet_error *err);
    /* A failure may leave any prefix written. */
    ramet_status (*write)(rt_disk_file *file, uint64_t offset, rt_bytes bytes, ramet_error *err);
    /* Makes the file's bytes durable, whoever wrote them. After a failure the unsynced bytes still
     * read back, but no later sync saves them unless they are written again. */
    ramet_status (*sync)(rt_disk_file *file, ramet_error *err);
    /* RAMET_IO if the file has lost its name, so that nobody would read what is written. */
    ramet_status (*check)(rt_disk_file *file, ramet_error *err);
};

enum { RT_DISK_PAGE_BYTES = 4096 }; /* The last four are the lock's own. */

/* A permanent lock file. The child of a fork() keeps the page, and has no part in the lock. */
typedef struct rt_disk_lock {
    rt_object object;
    const struct rt_disk_lock_ops *ops;
    void *page;    /* Shared by all who open the file. Zero at first, anything after a power cut. */
    bool writable; /* If not, the page is only for reading and the lock cannot be taken. */
} rt_disk_lock;

struct rt_disk_lock_ops {
    /* Takes it unless another rt_disk_lock, in any process, holds the file. RAMET_CONFLICT, with no
     * message, after waiting for that one to let go, for up to `patience_us`. It also fails as
     * `check` does. */
    ramet_status (*take)(rt_disk_lock *lock, int64_t patience_us, ramet_error *err);
    void (*drop)(rt_disk_lock *lock);
    /* RAMET_IO if the store, or this file, was deleted, moved or replaced. RAMET_NOT_FOUND if the
     * store is in its place and the file is gone. */
    ramet_status (*check)(rt_disk_lock *lock, ramet_error *err);
};

/* With `write`, both ways of opening settle for reading where an existing file allows no more. */
struct rt_disk_ops {
    ramet_status (*open)(rt_storage *storage, const char *key, bool write, rt_disk_file **out,
                         ramet_error *err);
    /* With `write`, makes the file and its folders if they are missing. */
    ramet_status (*open_lock)(rt_storage *storage, const char *key, bool write, rt_disk_lock **out,
                              ramet_error *err);
    /* Makes the name `key` durable, and those of the folders that lead to it. */
    ramet_status (*sync_name)(rt_storage *storage, const char *key, ramet_error *err);
};

#endif
