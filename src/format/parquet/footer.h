/* What a writer remembers of its groups, and writes after them: page indexes and the footer. */
#ifndef RT_FORMAT_PARQUET_FOOTER_H
#define RT_FORMAT_PARQUET_FOOTER_H

#include "format/parquet/encode.h"
#include "storage/storage.h"

/* One column of one group, encoded. Offsets count from the start of `bytes`. */
typedef struct {
    rt_buf bytes; /* The pages, then the exact copy if one is needed. */
    size_t pages_bytes;
    rt_pq_written_pages pages;
    rt_pq_summary *leaves;
    rt_digest digest;
    size_t null_count;
} rt_pq_chunk;

typedef struct {
    rt_pq_summary summary;
    rt_pq_span column_index; /* Bytes of `bounds`. */
    rt_pq_span offset_index; /* Bytes of `indexes`. */
} rt_pq_leaf_record;

typedef struct {
    rt_digest digest;
    uint64_t null_count;
    rt_pq_block blocks[RT_PQ_BLOCK_COUNT];
} rt_pq_chunk_record;

/* All zero is empty. */
typedef struct {
    RT_VEC(size_t) group_rows;
    RT_VEC(rt_pq_chunk_record) chunks;
    RT_VEC(rt_pq_leaf_record) leaves;
    rt_buf bounds;
    rt_buf indexes;
} rt_pq_records;

/* Notes the chunk of `column` that was written at `offset`. */
ramet_status rt_pq_record_chunk(rt_pq_records *records, const rt_pq_tree *tree,
                                const rt_pq_node *column, const rt_pq_chunk *chunk, uint64_t offset,
                                ramet_error *err);
/* Writes the rest of the file. */
ramet_status rt_pq_write_footer(const rt_pq_records *records, const rt_pq_tree *tree, rt_sink *sink,
                                rt_fingerprint *fingerprint, ramet_error *err);
void rt_pq_records_release(rt_pq_records *records);

#endif
