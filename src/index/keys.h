/* Finding the rows of keys in a segment. */
#ifndef RT_INDEX_KEYS_H
#define RT_INDEX_KEYS_H

#include "index/index.h"
#include "index/sort.h"

/* These numbers are stored. */
typedef enum {
    RT_KEYS_COUNTING,  /* Consecutive integers: a row is its key minus the least. No sidecar. */
    RT_KEYS_ASCENDING, /* A sidecar, unless the segment is small, has the key of every so many rows,
                          and the key columns have the rest. */
    RT_KEYS_SCATTERED  /* A sidecar has every key, behind a Bloom filter. It may span segments. */
} rt_key_order;

enum { RT_KEY_FENCE_ROWS = 256 }; /* Stored: the rows of a block of ascending keys. */

/* Appends the key of one row. */
static inline void rt_key_put_columns(rt_column *const *columns, size_t count, size_t row,
                                      rt_buf *key) {
    for (size_t i = 0; i < count; i++) rt_key_put_row(columns[i], row, i + 1 == count, key);
}

/* Owns `min` and `max`. All zero is empty. */
typedef struct {
    rt_key_order order;
    rt_bytes min;
    rt_bytes max;
    bool has_sidecar;
    rt_sidecar sidecar;
} rt_key_index;

/* The rows that a spanning index numbers are below 2 to the power of this. */
enum { RT_SPAN_ROW_BITS = 40 };

static inline bool rt_key_index_spans(const rt_key_index *index) {
    return index->has_sidecar && index->sidecar.file.kind == RT_FILE_SPAN;
}

static inline bool rt_key_index_covers(const rt_key_index *index, rt_bytes key) {
    uint64_t rank = rt_bytes_rank(key, 0);
    uint64_t least = rt_bytes_rank(index->min, 0);
    uint64_t most = rt_bytes_rank(index->max, 0);
    if (rank != least && rank != most) return rank > least && rank < most;
    return rt_bytes_compare(key, index->min) >= 0 && rt_bytes_compare(key, index->max) <= 0;
}

ramet_status rt_key_index_copy(const rt_key_index *index, rt_key_index *out, ramet_error *err);
void rt_key_index_release(rt_key_index *index);
void rt_key_index_encode(const rt_key_index *index, rt_buf *out);
ramet_status rt_key_index_decode(rt_in *in, rt_key_index *out, ramet_error *err);

/* Takes a segment's key columns in order. While keys ascend it only holds on to the columns. For
 * one thread at a time; an rt_object. */
typedef struct rt_key_builder rt_key_builder;

ramet_status rt_key_builder_new(size_t column_count, rt_key_builder **out, ramet_error *err);
/* RAMET_INVALID for a key past RT_MAX_KEY_BYTES. */
ramet_status rt_key_builder_add(rt_key_builder *builder, rt_column *const *columns,
                                ramet_error *err);
/* The most memory that it will need to finish, in bytes. */
size_t rt_key_builder_memory(const rt_key_builder *builder);

/* Hears of a row whose key comes again in `later_row`. The index keeps only the last, and
 * `later_row` is that one. */
typedef ramet_status (*rt_repeat_fn)(void *context, uint32_t row, uint32_t later_row,
                                     ramet_error *err);
/* Writes a durable sidecar if one is needed. There must be at least one row. */
ramet_status rt_key_builder_finish(rt_key_builder *builder, rt_staging *staging,
                                   rt_repeat_fn repeated, void *context, rt_key_index *out,
                                   ramet_error *err);

/* A segment, as far as a search for keys needs it. */
typedef struct {
    const rt_bases *bases;
    const rt_key_index *index;
    uint64_t rows;
    size_t column_count;
    /* Gives new references to those rows of each key column. Thread-safe. */
    ramet_status (*read)(void *context, uint64_t first, size_t count, rt_column **columns,
                         ramet_error *err);
    void *context;
} rt_key_source;

#define RT_NO_ROW UINT32_MAX

/* Sets `row`, to RT_NO_ROW if the key is absent. */
ramet_status rt_keys_find_one(const rt_key_source *source, rt_bytes key, uint32_t *row,
                              ramet_error *err);
/* The same for `keys[which[i]]` into `rows[i]`, in any order and with repeats. Reads no page twice,
 * and remote pages in parallel. */
ramet_status rt_keys_find(const rt_key_source *source, const rt_keys *keys, const uint32_t *which,
                          size_t count, uint32_t *rows, ramet_error *err);

#endif
