/* Bases: the stores and folders that hold a snapshot's objects, each under a random id. */
#ifndef RT_BLOB_BASES_H
#define RT_BLOB_BASES_H

#include "base/cache.h"
#include "base/id.h"
#include "storage/storage.h"

typedef struct {
    rt_id id;
    char *location; /* An absolute URI, or a canonical path under the store's own root. */
} rt_binding;

/* Immutable and shared. */
typedef struct {
    rt_object object;
    rt_id own;           /* It is never bound. Any id that is not means `storage` itself. */
    rt_storage *storage; /* The store's own root. */
    bool remote;         /* That, or some base, lies across a network. */
    size_t count;
    const rt_binding *bindings;
    struct rt_reach *reach; /* Shared by all that derive from one rt_bases_new(): the locations that
                               the user allowed, and the storage opened for them. */
} rt_bases;

/* Without bindings. `allowed` ends with NULL, or is NULL. */
ramet_status rt_bases_new(rt_id own, rt_storage *storage, const rt_storage_config *config,
                          const char *const *allowed, rt_bases **out, ramet_error *err);
/* A copy in which `id` is bound to `location`. */
ramet_status rt_bases_bind(const rt_bases *bases, rt_id id, const char *location, rt_bases **out,
                           ramet_error *err);
/* The location, or NULL. */
const char *rt_bases_find(const rt_bases *bases, rt_id id);
/* Differs between the stores that were opened, each of which has its own keys and permissions. */
uint64_t rt_bases_serial(const rt_bases *bases);
/* Names the place where a base lies, and is never 0. Ids and digests are only what a store claims,
 * so nothing cached is shared on their word between two origins. */
uint64_t rt_bases_origin(const rt_bases *bases, rt_id base);
const rt_storage_config *rt_bases_config(const rt_bases *bases);

/* No scheme, leading slash or zero byte, and no empty, "." or ".." part. */
bool rt_path_is_canonical(rt_bytes path);

/* Opens an object through the file cache. A store may come from a stranger, so a base outside its
 * root is followed only if the user allowed the object's resolved location, or, unless the
 * reference is `external`, if the base is a Ramet store with that id or the object is a ".blob"
 * file. Otherwise it is RAMET_INVALID. An external object is opened afresh, since its owner may
 * replace it. */
ramet_status rt_bases_open(const rt_bases *bases, rt_id base, rt_bytes path, bool external,
                           rt_file **out, ramet_error *err);
/* Appends the object's absolute location, without touching it. */
ramet_status rt_bases_locate(const rt_bases *bases, rt_id base, rt_bytes path, rt_buf *out,
                             ramet_error *err);

/* Whether reading from that base takes requests over a network. */
bool rt_bases_is_remote(const rt_bases *bases, rt_id base);
/* Lets all that share the reach follow references to a resolved location, and to all under it. */
ramet_status rt_bases_allow(const rt_bases *bases, const char *location, ramet_error *err);
/* Whether references to that resolved location may be followed. */
bool rt_bases_allows(const rt_bases *bases, const char *location);
/* A new reference to the storage at a location, which all that share the reach keep open. */
ramet_status rt_bases_storage(const rt_bases *bases, const char *location, rt_storage **out,
                              ramet_error *err);
/* Has the payload objects that the store lacks read from the store at `location`, or with NULL from
 * nowhere. Only for bases that nobody else has yet. */
ramet_status rt_bases_borrow(const rt_bases *bases, const char *location, ramet_error *err);

/* For a store with states from other copies: from now on, all that share the reach follow only the
 * references outside it that the user has allowed. */
void rt_bases_distrust(const rt_bases *bases);

/* These numbers are stored. */
typedef enum {
    RT_FILE_PARQUET,
    RT_FILE_ARROW,
    RT_FILE_KEYS,
    RT_FILE_SECONDARY,
    RT_FILE_TEXT,
    RT_FILE_PAYLOADS, /* A blob list. */
    RT_FILE_PART,     /* Shared by checkpoints. */
    RT_FILE_BLOB,
    RT_FILE_INDEX, /* The sidecar of any index that is stored as a record. */
    RT_FILE_SPAN,  /* A key index that spans segments. */
    RT_FILE_KIND_COUNT
} rt_file_kind;

/* A segment file or a sidecar. */
typedef struct {
    rt_file_kind kind;
    rt_id base;
    rt_id id;
    rt_fingerprint fingerprint;
} rt_file_ref;

typedef struct {
    char text[64];
} rt_file_path;

/* Such as "data/<id>.parquet", "index/<id>.keys" or "_blobs/<id>.blob". */
rt_file_path rt_file_path_of(rt_file_kind kind, rt_id id);
ramet_status rt_file_ref_open(const rt_bases *bases, const rt_file_ref *ref, rt_file **out,
                              ramet_error *err);
/* The cache key of a part of the file, which `first` and a `count` below 2^32 name. */
rt_cache_key rt_file_ref_key(const rt_bases *bases, const rt_file_ref *ref, uint64_t first,
                             uint64_t count);
void rt_file_ref_encode(const rt_file_ref *ref, rt_buf *out);
/* Fails `in` on an unknown kind. */
rt_file_ref rt_file_ref_decode(rt_in *in);

#endif
