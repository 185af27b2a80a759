/* Seeking keys in the sidecar of a key index, with or without sections. */
#ifndef RT_INDEX_SEEK_H
#define RT_INDEX_SEEK_H

#include "index/keys.h"
#include "index/sorted.h"

/* Gets a cursor at the first entry whose key is at least `key`, and may move it. It is not called
 * for a key that is known to be absent. Calls for different keys may run at once. */
typedef ramet_status (*rt_found_fn)(void *context, size_t index, rt_bytes key, rt_cursor *cursor,
                                    ramet_error *err);

ramet_status rt_keys_seek_one(const rt_bases *bases, const rt_sidecar *sidecar, rt_bytes key,
                              rt_found_fn found, void *context, ramet_error *err);
/* Seeks each of `keys[which[i]]` that is in the index's range, and passes on that `i`. It reads no
 * page twice. Remote pages are read in parallel, and neighbours with one request. */
ramet_status rt_keys_seek(const rt_bases *bases, const rt_key_index *index, const rt_keys *keys,
                          const uint32_t *which, size_t count, rt_found_fn found, void *context,
                          ramet_error *err);

/* Where to run steps that each make one small read. */
static inline rt_pool rt_seek_pool(bool remote, size_t steps) {
    enum { PARALLEL_STEPS = 64 };
    if (remote && steps > 1) return RT_POOL_IO;
    return steps < PARALLEL_STEPS ? RT_POOL_NONE : RT_POOL_CPU;
}

#endif
