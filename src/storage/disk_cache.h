/* A folder that keeps what was read from remote objects that never change.
 *
 * Objects are cached in aligned blocks, a file each, so bytes that were read once are found again
 * however later reads are cut. Any number of processes may share the folder. Writers take turns
 * under a lock file, which also counts the bytes in use. Readers take no lock: a block that is
 * torn, damaged or gone fails its checksums and is fetched again. Once the folder is open, no
 * failure of it fails a read. */
#ifndef RT_STORAGE_DISK_CACHE_H
#define RT_STORAGE_DISK_CACHE_H

#include "storage/storage.h"

/* More than the gaps that readers bridge when they join ranges, so joining needs no new block. */
enum { RT_DISK_CACHE_BLOCK_BYTES = 1 << 20 };

/* An rt_object. */
typedef struct rt_disk_cache rt_disk_cache;

/* Makes the folder if it is missing. */
ramet_status rt_disk_cache_open(const char *folder, uint64_t budget, rt_disk_cache **out,
                                ramet_error *err);

/* Deletes every block in a cache's folder. */
ramet_status rt_disk_cache_clear(const char *folder, ramet_error *err);

/* Fills as much of `range`, which is not empty, as the object has, and gives the object's size. If
 * the range starts past the end, any size up to its offset will do. */
typedef ramet_status (*rt_fetch_fn)(void *context, rt_range range, uint64_t *size,
                                    ramet_error *err);

/* The same as `fetch`, through the cache. `name` tells the object from all others anywhere. */
ramet_status rt_disk_cache_read(rt_disk_cache *cache, rt_digest name, rt_range range,
                                rt_fetch_fn fetch, void *context, uint64_t *size, ramet_error *err);

#endif
