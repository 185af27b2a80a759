/* What a write has put in storage, or relies on there, before its commit. */
#ifndef RT_BLOB_STAGING_H
#define RT_BLOB_STAGING_H

#include "base/map.h"
#include "blob/bases.h"

/* For one thread at a time. */
typedef struct {
    rt_bases *bases;        /* The snapshot's, and the bindings that the write has added. */
    RT_VEC(char *) created; /* Keys in the store's own root. */
    int64_t oldest_us;      /* When the first of those was named. */
    rt_map borrowed;        /* Managed objects that were there already: base id, then path. */
    bool uses_managed;
    bool uses_external;
} rt_staging;

static inline rt_staging rt_staging_start(const rt_bases *bases) {
    return (rt_staging){.bases = rt_ref(bases), .oldest_us = INT64_MAX};
}

/* Starts a new file in the store. The caller completes `ref` with its fingerprint. */
ramet_status rt_staging_create(rt_staging *staging, rt_file_kind kind, rt_file_ref *ref,
                               rt_sink **sink, ramet_error *err);
/* Only names a new file, for the caller to make. */
ramet_status rt_staging_name(rt_staging *staging, rt_file_kind kind, rt_file_ref *ref,
                             ramet_error *err);
/* Removes one of the created files, which nothing refers to. */
ramet_status rt_staging_remove(rt_staging *staging, const char *key, ramet_error *err);
/* Binds `location` to a new id, unless it has one. */
ramet_status rt_staging_bind(rt_staging *staging, const char *location, rt_id *base,
                             ramet_error *err);
/* Ignores an object that this write created. */
ramet_status rt_staging_borrow(rt_staging *staging, rt_id base, rt_bytes path, ramet_error *err);
/* Adds all that `from` holds to `staging`. On success `from` no longer owns its files. */
ramet_status rt_staging_absorb(rt_staging *staging, rt_staging *from, ramet_error *err);
/* Removes the created files, as far as it can, and releases the rest. */
void rt_staging_discard(rt_staging *staging);
/* Releases it and leaves the files. Both accept a zeroed or released value. */
void rt_staging_release(rt_staging *staging);

#endif
