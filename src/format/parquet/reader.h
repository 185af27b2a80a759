/* The reader of our own files. What it loads later is published by one atomic exchange and then
 * never changes, so it needs no lock. */
#ifndef RT_FORMAT_PARQUET_READER_H
#define RT_FORMAT_PARQUET_READER_H

#include "format/format.h"
#include "format/parquet/page.h"

typedef struct {
    uint64_t offset;
    uint32_t bytes;
    uint32_t first_row;
    uint32_t header_crc;
} rt_pq_place;

/* The pages of one leaf. They lie within the file, and their rows ascend from 0. */
typedef struct {
    rt_codec codec;
    size_t stride;
    size_t page_count;
    rt_pq_place *pages; /* One more, whose `first_row` is the group's row count. */
    rt_pq_place dictionary_page;
    _Atomic(rt_pq_dictionary *) dictionary; /* Once it has been read, if it is small. */
} rt_pq_leaf_index;

typedef struct {
    uint64_t null_count;
    rt_pq_block blocks[RT_PQ_BLOCK_COUNT];
    _Atomic(rt_pq_leaf_index *) index; /* Of each leaf, once it has been read. */
    uint64_t fetching; /* The fork generation in which a thread is fetching that, or 0. */
} rt_pq_chunk_info;

typedef struct {
    rt_format_reader base;
    uint64_t size;
    rt_buffer footer_bytes;
    rt_arena arena;
    rt_pq_footer footer;
    rt_pq_tree tree;
    rt_pq_chunk_info *chunks;
    size_t chunk_count;
} rt_pq_reader;

/* One chunk of an open file. */
typedef struct {
    rt_pq_reader *reader;
    const rt_pq_node *node;
    rt_pq_chunk_info *info;
    const rt_pq_column_chunk *leaves;
    size_t rows;
    rt_file *file;
    bool coded;
} rt_pq_view;

rt_pq_view rt_pq_view_of(rt_format_reader *base, rt_chunk chunk);

static inline bool rt_pq_has_exact_copy(const rt_pq_view *view) {
    return view->info->blocks[RT_PQ_BLOCK_EXACT].len > 0;
}

/* Reads and checks one of the chunk's blocks. */
ramet_status rt_pq_block_read(const rt_pq_view *view, int which, rt_buffer *out, ramet_error *err);
/* The index of each leaf, which the reader keeps. */
ramet_status rt_pq_index_load(const rt_pq_view *view, rt_pq_leaf_index **out, ramet_error *err);
void rt_pq_index_free(rt_pq_leaf_index *index, size_t leaf_count);
/* The page that holds a row of the group. */
const rt_pq_place *rt_pq_page_of(const rt_pq_leaf_index *index, size_t row);

/* Spans that ascend, are not empty, and lie within the group. */
ramet_status rt_pq_read_spans(const rt_pq_view *view, const rt_pq_span *spans, size_t count,
                              rt_column **out, ramet_error *err);
ramet_status rt_pq_zones(const rt_pq_view *view, bool per_page, rt_arena *arena, rt_zone **zones,
                         size_t *count, ramet_error *err);

#endif
