/* Decoded rows in the content cache.
 *
 * An entry is named by the digest in a footer, and a footer may lie. So it is served only to the
 * origins that have been seen to hold its values. Any other origin decodes its own bytes once, and
 * shares the entry from then on if they are equal. */
#ifndef RT_FORMAT_DECODES_H
#define RT_FORMAT_DECODES_H

#include "base/cache.h"
#include "format/format.h"

/* Rows of a chunk. `origin` is not 0, and is equal only for files that one store holds. */
typedef struct {
    rt_format_reader *file;
    rt_chunk chunk;
    size_t first;
    size_t count;
    uint64_t origin;
} rt_decode;

/* A reference to the rows, decoding them on a miss. */
ramet_status rt_decode_get(const rt_decode *wanted, rt_column **out, ramet_error *err);
/* The next two are as rt_cache_find() and rt_cache_has(). The second may err towards true. */
rt_column *rt_decode_find(const rt_decode *wanted, bool again);
bool rt_decode_is_cached(const rt_decode *wanted);

enum { RT_DECODES_AT_ONCE = 16 };
/* Finds each of at most that many whose place in `out` is NULL, and whose `file` is not. */
void rt_decode_find_many(const rt_decode *wanted, size_t count, rt_column **out);

#endif
