/* What the files of the local back end share. */
#ifndef RT_STORAGE_LOCAL_LOCAL_H
#define RT_STORAGE_LOCAL_LOCAL_H

#include <limits.h>

#include "base/lock.h"
#include "base/map.h"
#include "storage/counters.h"
#include "storage/disk.h"

typedef struct {
    rt_storage storage;
    size_t anchor_len; /* This much of the root's path is a folder that the store did not make. */
    rt_lock lock;
    rt_map durable_folders; /* Those whose own names this handle has synced. */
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

/* An open regular file. */
typedef struct {
    int fd;
    rt_io_class kind;
    uint64_t size; /* When it was opened. */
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
