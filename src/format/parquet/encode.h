/* Encoding the rows of one leaf in one group as pages. */
#ifndef RT_FORMAT_PARQUET_ENCODE_H
#define RT_FORMAT_PARQUET_ENCODE_H

#include "format/parquet/values.h"

enum { RT_PQ_MAX_BOUND_BYTES = 64 };

/* Consecutive values of an rt_pq_values. */
typedef struct {
    size_t count;
    const uint8_t *items;
    rt_bytes bytes;
} rt_pq_slice;

typedef struct {
    uint8_t data[RT_PQ_MAX_BOUND_BYTES];
    uint8_t len;
    bool shortened;
} rt_pq_bound;

/* All zero stands for no values. */
typedef struct {
    enum { RT_PQ_NO_VALUES, RT_PQ_BOUNDED, RT_PQ_UNBOUNDED } state;
    rt_pq_bound min;
    rt_pq_bound max;
} rt_pq_bounds;

typedef struct {
    size_t offset; /* In the output. */
    size_t bytes;
    size_t first_row;
    size_t null_count;
    uint32_t header_crc;
    rt_pq_bounds bounds;
} rt_pq_written_page;

/* What the footer says of a leaf in one group. */
typedef struct {
    rt_pq_encoding encoding;
    rt_codec codec;
    bool dense; /* Its rows have a stride. */
    uint32_t dictionary_crc;
    uint64_t offset;      /* Of the first page. */
    uint64_t data_offset; /* Of the first data page. */
    uint64_t stored_bytes;
    uint64_t raw_bytes;
    uint64_t array_bytes;
    uint64_t level_count;
    uint64_t null_count;
    rt_pq_bounds bounds;
} rt_pq_summary;

typedef RT_VEC(rt_pq_written_page) rt_pq_written_pages;

/* Appends the pages to `out`, and their descriptions to `pages`. It may change `rows`. `portable`
 * keeps to the pages, encodings and codecs that every reader gets right. */
ramet_status rt_pq_encode(const rt_pq_node *leaf, bool portable, rt_pq_rows *rows, rt_buf *out,
                          rt_pq_written_pages *pages, rt_pq_summary *summary, ramet_error *err);

/* Turns the values of `rows` into indices if a small dictionary makes them take fewer than
 * `rival_bytes`. With SIZE_MAX, any dictionary will do. */
ramet_status rt_pq_dictionary_try(const rt_pq_node *leaf, size_t rival_bytes, rt_pq_rows *rows,
                                  ramet_error *err);

/* Whether statistics are kept for the leaf. */
bool rt_pq_has_bounds(const rt_pq_node *leaf);
rt_pq_bounds rt_pq_bounds_of(const rt_pq_node *leaf, rt_pq_slice values);
void rt_pq_bounds_merge(const rt_pq_node *leaf, const rt_pq_bounds *part, rt_pq_bounds *whole);
/* Appends the ColumnIndex of pages of which none is unbounded. */
void rt_pq_put_column_index(const rt_pq_node *leaf, const rt_pq_written_page *pages, size_t count,
                            rt_buf *out);

#endif
