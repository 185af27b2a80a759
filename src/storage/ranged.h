/* Objects of a back end that reads a range with each request. */
#ifndef RT_STORAGE_RANGED_H
#define RT_STORAGE_RANGED_H

#include "storage/disk_cache.h"

typedef struct {
    /* As an rt_fetch_fn does. */
    ramet_status (*fetch)(rt_storage *storage, const char *key, rt_range range, uint64_t *size,
                          ramet_error *err);
    rt_disk_cache *cache;  /* The storage's own, or NULL. */
    const char *server[2]; /* With the URI, these tell an object from all others in the cache. */
} rt_ranged;

/* Makes no request. */
ramet_status rt_ranged_open(rt_storage *storage, const char *key, const rt_ranged *how,
                            rt_file **out, ramet_error *err);

#endif
