/* A leaf's values in Parquet's physical types, and their conversion to and from columns. */
#ifndef RT_FORMAT_PARQUET_VALUES_H
#define RT_FORMAT_PARQUET_VALUES_H

#include "arrow/column.h"
#include "format/parquet/bits.h"
#include "format/parquet/schema.h"

/* Values without gaps for nulls. All zero is empty. An item is a fixed-width value, a byte for a
 * boolean, or a uint32_t: the length of a byte array, or an index into a dictionary. */
typedef struct {
    size_t count;
    rt_buffer items;
    rt_buffer bytes; /* The byte arrays, end to end. */
} rt_pq_values;

void rt_pq_values_release(rt_pq_values *values);

/* Lengthens an unshared buffer, and gives the new part. NULL if memory ran out. */
static inline uint8_t *rt_pq_extend(rt_buffer *buffer, size_t extra) {
    size_t len = buffer->len;
    return rt_buffer_resize(buffer, len + extra, NULL) == RAMET_OK ? buffer->data + len : NULL;
}

/* Adds one value, given as its plain bytes without a length. False if memory ran out. */
bool rt_pq_values_add(rt_pq_values *values, const rt_pq_storage *storage, rt_bytes value);

/* The entries of a dictionary page. */
typedef struct {
    rt_object object;
    rt_pq_values values;
    RT_VEC(size_t) starts; /* Of each byte array. */
    size_t shortest;       /* Of those. */
    size_t longest;
    rt_column *column; /* The same entries, if its rows are read as indices. */
} rt_pq_dictionary;

ramet_status rt_pq_dictionary_new(rt_pq_dictionary **out, ramet_error *err);

/* Sets `starts`, `shortest` and `longest` from `values`. */
ramet_status rt_pq_dictionary_locate(rt_pq_dictionary *dictionary, const rt_pq_storage *storage,
                                     ramet_error *err);

static inline rt_bytes rt_pq_entry(const rt_pq_dictionary *dictionary, const rt_pq_storage *storage,
                                   size_t index) {
    const uint8_t *item = dictionary->values.items.data + index * storage->width;
    if (storage->physical != RT_PQ_BYTE_ARRAY) return (rt_bytes){item, storage->width};
    return (rt_bytes){dictionary->values.bytes.data + dictionary->starts.items[index],
                      rt_load32(item)};
}

/* Some rows of one leaf. All zero is empty. */
typedef struct {
    /* If this is not 0, nothing is null, each row has this many values, and no levels are held. */
    size_t stride;
    rt_buf def; /* A byte for each level. */
    rt_buf rep; /* Empty outside lists. */
    rt_pq_values values;
    rt_pq_dictionary *dictionary;
    bool indices; /* The values are indices into `dictionary`. */
} rt_pq_rows;

void rt_pq_rows_release(rt_pq_rows *rows);

typedef struct {
    size_t first;
    size_t count;
} rt_pq_span;

/* The values of those rows of `column`, or their indices if it is a dictionary. Sets `*inexact` if
 * the physical type cannot hold one of them. */
ramet_status rt_pq_lower(const rt_pq_storage *storage, const rt_column *column,
                         const rt_pq_span *spans, size_t span_count, rt_pq_values *out,
                         bool *inexact, ramet_error *err);
/* Fills the buffers of a new leaf column, or the indices of a dictionary, taking over those of
 * `values` where it can. `present` has a bit set for each row that has a value, or is NULL if all
 * have. */
ramet_status rt_pq_raise(const rt_pq_storage *storage, rt_pq_values *values, const uint8_t *present,
                         rt_column *column, ramet_error *err);
/* Whether entries take work to raise, which is then done once for a dictionary, not for each row.
 */
static inline bool rt_pq_expands(const rt_pq_node *leaf) {
    return leaf->type->layout == RT_LAYOUT_BYTES || rt_is_decimal(leaf->type->id);
}
/* Fills the buffers of a new column of such a leaf, which has its validity, from checked indices.
 */
ramet_status rt_pq_expand(const rt_pq_rows *rows, rt_column *column, ramet_error *err);
/* Copies the entries of `width` bytes that `indices` name. */
void rt_pq_gather(const uint8_t *entries, size_t width, const uint32_t *indices, size_t count,
                  uint8_t *dst);
/* An INT96 timestamp, which is nanoseconds and a Julian day, as a count of `unit` since 1970. False
 * if that is not exact. */
bool rt_pq_int96_in(const uint8_t *item, ramet_time_unit unit, int64_t *out);
/* Resizes `count` items to `length` rows as above, with zeros in the rows that are absent. */
ramet_status rt_pq_spread(rt_buffer *items, size_t width, size_t count, const uint8_t *present,
                          size_t length, ramet_error *err);
/* A new column of all the values. */
ramet_status rt_pq_column_of(const rt_pq_node *leaf, rt_pq_values *values, rt_column **out,
                             ramet_error *err);

/* What Parquet's types cannot keep of a column. */
typedef struct {
    bool dictionary; /* Other readers see the right values, but no dictionary. */
    bool values;     /* They see wrong values. */
} rt_pq_loss;

/* Takes one leaf out of `column`, which is a top-level one, and adds to `loss`. */
ramet_status rt_pq_shred(const rt_pq_node *leaf, const rt_column *column, rt_pq_rows *out,
                         rt_pq_loss *loss, ramet_error *err);
/* Builds `length` rows of `node`, using up the values of `leaves`, which start at its first. */
ramet_status rt_pq_assemble(const rt_pq_node *node, rt_pq_rows *leaves, size_t length,
                            rt_column **out, ramet_error *err);
/* The rows of a top-level leaf, which are indices, as a dictionary column. */
ramet_status rt_pq_assemble_coded(const rt_pq_node *leaf, rt_pq_rows *rows, size_t length,
                                  rt_column **out, ramet_error *err);

#endif
