/* The storage interface. All I/O of a store passes through it, and it promises only what both a
 * disk and S3 can keep. Keys are relative paths with "/". Every call is thread-safe, and works in
 * the child of a fork(). Errors name the file; a missing one is RAMET_NOT_FOUND. Once a handle has
 * opened a store, it refuses to change whatever has taken that store's place. */
#ifndef RT_STORAGE_STORAGE_H
#define RT_STORAGE_STORAGE_H

#include "base/hash.h"
#include "base/id.h"
#include "base/pool.h"

typedef struct rt_storage rt_storage;
typedef struct rt_file rt_file;
typedef struct rt_sink rt_sink;

/* An object opened for reading. Opening a remote one makes no request. */
struct rt_file {
    rt_object object;
    const struct rt_file_ops *ops;
    const char *name; /* For messages. */
    bool remote;      /* A request costs about as much as a megabyte does. */
};

struct rt_file_ops {
    /* Fills all of `dst`. RAMET_CORRUPT if the file ends first. */
    ramet_status (*read)(rt_file *file, uint64_t offset, size_t len, void *dst, ramet_error *err);
    ramet_status (*size)(rt_file *file, uint64_t *size, ramet_error *err);
};

typedef struct {
    uint64_t offset;
    size_t len;
    void *dst;
} rt_range;

/* RAMET_CORRUPT, for a read past the file's end. */
ramet_status rt_file_cut_off(const rt_file *file, uint64_t offset, size_t len, ramet_error *err);

/* Reads ranges that are sorted by offset. Remote ones are joined where they lie close together, and
 * fetched in parallel. */
ramet_status rt_file_read_ranges(rt_file *file, const rt_range *ranges, size_t count,
                                 ramet_error *err);
/* Fetches ranges of a remote file in the same way, and gives a file that serves them from memory
 * and passes other reads on. It sorts `ranges`, and ignores their `dst`. */
ramet_status rt_file_preload(rt_file *file, rt_range *ranges, size_t count, rt_file **out,
                             ramet_error *err);

/* A new object being written, by one thread at a time. Dropping it unfinished removes it. */
struct rt_sink {
    rt_object object;
    const struct rt_sink_ops *ops;
    uint64_t size; /* Bytes written so far. */
};

struct rt_sink_ops {
    ramet_status (*write)(rt_sink *sink, const void *src, size_t len, ramet_error *err);
    /* Makes the object, and its name, durable. */
    ramet_status (*finish)(rt_sink *sink, ramet_error *err);
};

/* What a reference to a file with a footer records, so that one read finds the footer and proves it
 * whole. The footer in turn holds the checksums of everything else. */
typedef struct {
    uint64_t size;
    uint32_t footer_bytes; /* The file's last bytes. */
    rt_digest digest;      /* Of those. */
} rt_fingerprint;

/* Reads and checks the footer. */
ramet_status rt_file_read_footer(rt_file *file, const rt_fingerprint *fingerprint, rt_buffer *out,
                                 ramet_error *err);

typedef struct {
    const char *key; /* Whole, from the storage's root. */
    uint64_t size;
} rt_entry;

typedef ramet_status (*rt_list_fn)(void *context, const rt_entry *entry, ramet_error *err);

typedef enum {
    RT_PUT_NEW, /* RAMET_EXISTS if the key is taken, perhaps by this call's own first attempt. */
    RT_PUT_REPLACE,
    RT_PUT_CLAIM /* As RT_PUT_NEW, but RAMET_EXISTS only if no attempt of this call can have landed.
                    A key that may have been taken by one gives RAMET_IN_DOUBT. */
} rt_put_mode;

/* When something was last known to be in its place; see storage/watch.h. */
typedef struct {
    _Atomic int64_t seen_us;
    _Atomic int64_t active_us; /* Seen, or written to. */
} rt_watch;

/* A back end embeds this first. */
struct rt_storage {
    rt_object object;
    const struct rt_storage_ops *ops;
    const struct rt_disk_ops *disk; /* Locks and writes in place (storage/disk.h); NULL on S3. */
    const char *uri;                /* Absolute and resolved, without a trailing slash. */
    uint64_t server; /* A hash of the endpoint, as two may have the same `uri`. 0 on a disk. */
    bool remote;
    _Atomic bool confined;    /* It is a stranger's, so no symbolic link in it is followed. */
    uint64_t lock_timeout_us; /* For the writers of its logs, as in ramet_open_options. */
    int64_t watch_us;         /* 0 if nothing is watched. */
    rt_watch watch;           /* Of the store as a whole. */
    _Atomic uint64_t store;   /* Off a disk: a hash of the id of the store that was opened, or 0. */
    _Atomic int64_t change_us; /* When a change was last begun. */
};

struct rt_storage_ops {
    /* For an object that never changes; a disk cache may keep what is read from it. */
    ramet_status (*open)(rt_storage *storage, const char *key, rt_file **out, ramet_error *err);
    /* Starts an object under a name that nobody else knows. Folders are made as needed. */
    ramet_status (*create)(rt_storage *storage, const char *key, rt_sink **out, ramet_error *err);
    /* A whole object, never from a cache. */
    ramet_status (*get)(rt_storage *storage, const char *key, rt_buffer *out, ramet_error *err);
    /* Makes an object appear whole and durable. RAMET_IN_DOUBT if the outcome is unknown. */
    ramet_status (*put)(rt_storage *storage, const char *key, rt_bytes body, rt_put_mode mode,
                        ramet_error *err);
    /* Visits, in byte order, up to `limit` (0 for all) objects at any depth under `folder` ("" or
     * ending in "/") whose keys come after `after` (or NULL). An absent folder is empty. */
    ramet_status (*list)(rt_storage *storage, const char *folder, const char *after, size_t limit,
                         rt_list_fn visit, void *context, ramet_error *err);
    /* Absent keys are no error. On a disk, one that ends in "/" is a folder, which goes if empty.
     */
    ramet_status (*remove)(rt_storage *storage, const char *const *keys, size_t count,
                           ramet_error *err);
    /* Gives the local file `path` the durable name `key` too, copying nothing. RAMET_UNSUPPORTED
     * where that cannot be done. */
    ramet_status (*link)(rt_storage *storage, const char *path, const char *key, ramet_error *err);
};

/* On a disk, `put` first writes "<UUIDv7 in hex>.tmp" beside its key. Listings show such files, and
 * a crash leaves them behind. This tells one, and gives its id unless `id` is NULL. */
bool rt_storage_is_temporary(const char *key, rt_id *id);

/* What the message of a RAMET_IO says when that is the cause. */
#define RT_STORAGE_FULL "the disk is full"

/* The object with which a remote back end tests conditional writes. It precedes a store's first
 * file.
 */
#define RT_STORAGE_PROBE_KEY "probe"
/* What tells a handle that its store is still in place: on S3 the id in the first of these, and on
 * a disk the inode of the second. */
#define RT_STORAGE_IDENTITY_KEY "ramet.json"
#define RT_STORAGE_LOCK_KEY "refs/lock"

/* How to reach storage: the storage fields of ramet_open_options, owned and shared. */
typedef struct rt_storage_config {
    rt_object object;
    char **options; /* Name, value... NULL. */
    char *disk_cache;
    uint64_t disk_cache_bytes;
    ramet_credentials_fn credentials;
    void *credentials_context;
    void (*credentials_release)(void *context);
} rt_storage_config;

/* Takes over the credentials context, also on failure. */
ramet_status rt_storage_config_new(const ramet_open_options *options, rt_storage_config **out,
                                   ramet_error *err);

/* Opens a path or URI, without creating anything. `config` may be NULL. */
ramet_status rt_storage_open(const char *uri, const rt_storage_config *config, rt_storage **out,
                             ramet_error *err);
/* The back ends behind it, with those of storage/plugin.h. */
ramet_status rt_local_open(const char *path, rt_storage **out, ramet_error *err);
ramet_status rt_s3_open(const char *uri, const rt_storage_config *config, rt_storage **out,
                        ramet_error *err);

/* Whether `path` has no empty, "." or ".." part, apart from an empty last one. */
bool rt_path_sound(const char *path);

/* What the back ends without a disk share. The first is RAMET_INVALID for a key that is empty or
 * would leave the root. */
ramet_status rt_storage_check_key(const rt_storage *storage, const char *key, ramet_error *err);
ramet_status rt_storage_no_link(rt_storage *storage, const char *path, const char *key,
                                ramet_error *err);
void rt_storage_removed(rt_storage *storage, const char *const *keys, size_t count);
/* RAMET_UNSUPPORTED unless the service refuses to create RT_STORAGE_PROBE_KEY twice, as `send` asks
 * it to. One that did would let writers overwrite each other's commits. The key is left in place,
 * so that later probes are refused at their first request. */
ramet_status rt_storage_probe(rt_storage *storage,
                              ramet_status (*send)(rt_storage *storage, ramet_error *err),
                              const char *service, ramet_error *err);

/* Any local file that a user named. */
ramet_status rt_local_file(const char *path, rt_file **out, ramet_error *err);
/* A sink that passes its bytes to a callback. */
ramet_status rt_callback_sink(ramet_write_fn write, void *context, rt_sink **out, ramet_error *err);

/* The pool for parallel work that reads from `storage`. */
static inline rt_pool rt_storage_pool(const rt_storage *storage) {
    return storage->remote ? RT_POOL_IO : RT_POOL_CPU;
}

#endif
