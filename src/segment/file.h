/* Writing one file of a segment, with the sidecars of its columns. */
#ifndef RT_SEGMENT_FILE_H
#define RT_SEGMENT_FILE_H

#include "format/format.h"
#include "segment/write.h"

typedef struct {
    const rt_column_def *column;
    size_t place; /* In the batches that it is given. */
    rt_sidecar_name name;
    rt_index_builder *builder;
    rt_bytes path; /* Of the field that it takes, encoded. */
} rt_indexer_entry;

/* The sidecars being built for some columns. All zero is empty. */
typedef struct {
    RT_VEC(rt_indexer_entry) entries;
    RT_VEC(rt_column_sidecar) sidecars; /* After rt_indexer_finish(). */
} rt_indexer;

/* Starts the sidecars that a column should have, but for those that `segment` has, if it is given.
 */
ramet_status rt_indexer_start(rt_indexer *indexer, const rt_column_def *column, size_t place,
                              const rt_segment *segment, ramet_error *err);
ramet_status rt_indexer_add(rt_indexer *indexer, rt_column *const *values, ramet_error *err);
ramet_status rt_indexer_finish(rt_indexer *indexer, rt_staging *staging, ramet_error *err);
void rt_indexer_release(rt_indexer *indexer);

/* Borrows `destination` and `columns`. All zero is closed. */
typedef struct {
    const rt_destination *destination;
    const rt_columns *columns;
    rt_field schema;
    rt_segment_file file;
    rt_sink *sink;
    rt_format_writer *writer;
    rt_indexer indexer;
    RT_VEC(rt_column *) pending; /* Batches that wait to fill a group. */
    size_t pending_rows;
    size_t pending_bytes;
    uint64_t rows;
    uint64_t bytes;
} rt_file_writer;

ramet_status rt_file_writer_open(rt_file_writer *writer, const rt_destination *destination,
                                 const rt_columns *columns, ramet_error *err);
/* Stored values as a batch for this file: payloads that may not stay inline are moved out. */
ramet_status rt_file_writer_batch(rt_file_writer *writer, rt_column *const *values, rt_column **out,
                                  ramet_error *err);
/* Adds at most a group's worth of the rows of such a batch from `first` on, and gives them. */
ramet_status rt_file_writer_add(rt_file_writer *writer, const rt_column *batch, size_t first,
                                rt_column **taken, ramet_error *err);
/* A file that ends elsewhere makes the next one's groups depend on the batches. */
static inline bool rt_file_writer_between_groups(const rt_file_writer *writer) {
    return writer->pending_rows == 0;
}
/* Bytes that its sidecars hold in memory. */
size_t rt_file_writer_memory(const rt_file_writer *writer);
/* Makes it all durable, and completes `file` and `indexer.sidecars`. */
ramet_status rt_file_writer_finish(rt_file_writer *writer, ramet_error *err);
void rt_file_writer_release(rt_file_writer *writer);

/* Stored values that are held in memory, batch after batch. All zero is empty. */
typedef struct {
    RT_VEC(rt_column *) values;
    size_t rows;
    size_t bytes;
} rt_held_rows;

ramet_status rt_held_rows_add(rt_held_rows *held, rt_column *const *values, size_t width,
                              ramet_error *err);
/* Joins them into one batch, unless they do not fit one. */
ramet_status rt_held_rows_join(rt_held_rows *held, size_t width, bool *joined, ramet_error *err);
void rt_held_rows_release(rt_held_rows *held);

#endif
