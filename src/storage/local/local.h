/* What the files of the local back end share. */
#ifndef RT_STORAGE_LOCAL_LOCAL_H
#define RT_STORAGE_LOCAL_LOCAL_H

#include <limits.h>

#include "base/lock.h"
#include "base/map.h"
#include "storage/counters.h"
#include "storage/disk.h"
#include "storage/watch.h"

typedef struct {
    rt_storage storage;
    size_t anchor_len; /* This much of the root's path is a folder that the store did not make. */
    rt_lock lock;
    rt_map durable_folders; /* Those whose own names this handle has synced. */
    /* The store's own lock file, once the handle has opened it. While that is at its path, so
     * is the store. Its mapping keeps the inode's number from being used again. */
    rt_disk_lock *landmark;
    char root[];
} rt_local;

typedef struct {
    char text[PATH_MAX];
} rt_path;

/* Refuses a key that would leave the root. */
ramet_status rt_local_path(const rt_storage *storage, const char *key, rt_path *out,
                           ramet_error *err);
/* The failure "cannot `action` `path`", with the cause that errno holds. */
ramet_status rt_local_fail(const char *action, const char *path, ramet_error *err);

/* RAMET_IO if the store was deleted, moved or replaced since the handle opened it. Whatever changes
 * or lists files by their paths asks first. */
ramet_status rt_local_check_place(rt_storage *storage, ramet_error *err);
/* Says that the handle itself is about to remove `path`. */
void rt_local_removing(rt_storage *storage, const char *path);

typedef struct {
    uint64_t device;
    uint64_t inode;
} rt_file_identity;

/* Whether `path` names that file now. RAMET_NOT_FOUND if it names none, or another. */
ramet_status rt_local_compare(const char *path, rt_file_identity identity, ramet_error *err);

/* An open regular file. */
typedef struct {
    int fd;
    rt_io_class kind;
    uint64_t size; /* When it was opened. */
    rt_file_identity identity;
    char *path;
} rt_fd;

/* With O_CREAT, makes the folders too. On failure errno holds the cause, and closing is safe. */
ramet_status rt_fd_open(rt_fd *file, const char *path, int flags, rt_io_class kind,
                        ramet_error *err);
void rt_fd_close(rt_fd *file);
ramet_status rt_fd_read(const rt_fd *file, uint64_t offset, size_t len, void *dst,
                        ramet_error *err);
ramet_status rt_fd_write(const rt_fd *file, uint64_t offset, rt_bytes bytes, ramet_error *err);
ramet_status rt_fd_sync(const rt_fd *file, ramet_error *err);

/* A file for reading, which holds a descriptor only while it is in use; see pooled.c. */
ramet_status rt_local_open_pooled(const char *path, rt_io_class kind, rt_file **out,
                                  ramet_error *err);
/* Closes the idle descriptors of such files whose paths start with `prefix`. */
void rt_local_close_files(const char *prefix);
/* open(), which first gives up those descriptors if the process has no others left. */
int rt_local_open_descriptor(const char *path, int flags);

/* Makes the missing folders above `path`. False, with errno set, on failure. */
bool rt_local_make_parents(const char *path);
ramet_status rt_local_sync_name(rt_storage *storage, const char *key, ramet_error *err);

ramet_status rt_local_create(rt_storage *storage, const char *key, rt_sink **out, ramet_error *err);
ramet_status rt_local_put(rt_storage *storage, const char *key, rt_bytes body, rt_put_mode mode,
                          ramet_error *err);
ramet_status rt_local_link(rt_storage *storage, const char *path, const char *key,
                           ramet_error *err);
ramet_status rt_local_list(rt_storage *storage, const char *folder, const char *after, size_t limit,
                           rt_list_fn visit, void *context, ramet_error *err);
extern const struct rt_disk_ops rt_local_disk;

#endif
