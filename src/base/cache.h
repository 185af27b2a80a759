/* Shared objects under a budget in bytes.
 *
 * A new entry is on probation until its second use. Eviction takes from probation first, so one
 * large scan cannot push out what is in steady use. */
#ifndef RT_BASE_CACHE_H
#define RT_BASE_CACHE_H

#include "base/hash.h"

typedef struct rt_cache rt_cache;

/* Decoded columns and sidecar pages, named by their content. Users set its budget. */
rt_cache *rt_content_cache(void);
/* Open files with their footers and page indexes. It stays on when the content cache is off. */
rt_cache *rt_file_cache(void);

/* Another pair of those two, for a process that a test simulates. While no other thread is in the
 * library, rt_caches_use() makes it the pair in use; NULL brings back the process's own. */
typedef struct rt_caches rt_caches;
rt_caches *rt_caches_new(void);
void rt_caches_use(rt_caches *pair);
void rt_caches_free(rt_caches *pair);

/* A range of rows or bytes of the content that `digest` names. */
typedef struct {
    rt_digest digest;
    uint64_t first;
    uint64_t count;
} rt_cache_key;

/* Makes an rt_object, and says how many bytes it holds. */
typedef ramet_status (*rt_cache_load_fn)(void *context, void **object, size_t *bytes,
                                         ramet_error *err);

/* A new reference to the entry, loading it on a miss. Threads that miss together load it once. */
ramet_status rt_cache_get(rt_cache *cache, rt_cache_key key, rt_cache_load_fn load, void *context,
                          void **object, ramet_error *err);
/* A new reference to the entry, or NULL. Absence is not counted as a miss. `again` says that the
 * same read has just used it, which is no sign of steady use. */
void *rt_cache_find(rt_cache *cache, rt_cache_key key, bool again);
/* The same for many keys. It waits for memory once for all of them. */
void rt_cache_find_many(rt_cache *cache, const rt_cache_key *keys, size_t count, void **objects);
/* Whether the entry is there or being loaded. That counts as no use. */
bool rt_cache_has(rt_cache *cache, rt_cache_key key);
/* Says that an entry, if it is there, now holds `bytes`. */
void rt_cache_recharge(rt_cache *cache, rt_cache_key key, size_t bytes);

void rt_cache_set_budget(rt_cache *cache, uint64_t bytes);
uint64_t rt_cache_budget(const rt_cache *cache);
void rt_cache_clear(rt_cache *cache);
/* Drops the entries whose keys have that `first`. */
void rt_cache_forget(rt_cache *cache, uint64_t first);

typedef struct {
    uint64_t bytes;
    uint64_t entries;
    uint64_t hits;
    uint64_t misses;
} rt_cache_counts;

rt_cache_counts rt_cache_count(rt_cache *cache);

#endif
