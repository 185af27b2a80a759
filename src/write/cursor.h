/* Reading a stream by any number of rows at a time, so that several can be read side by side. */
#ifndef RT_WRITE_CURSOR_H
#define RT_WRITE_CURSOR_H

#include "arrow/bridge.h"
#include "segment/schema.h"

/* Owns `stream`. One without a stream has no columns, and any number of rows. */
typedef struct {
    rt_stream *stream;
    rt_column *batch;
    size_t done; /* Rows of `batch`. */
} rt_batch_cursor;

/* Lowers `count` to the rows that are at hand. The stream must have one more. */
ramet_status rt_batch_cursor_peek(rt_batch_cursor *cursor, size_t *count, ramet_error *err);
/* For the next rows, which a peek has found: gives a batch of them, goes past them, or does both.
 */
ramet_status rt_batch_cursor_look(const rt_batch_cursor *cursor, size_t count, rt_column **out,
                                  ramet_error *err);
void rt_batch_cursor_skip(rt_batch_cursor *cursor, size_t count);
ramet_status rt_batch_cursor_take(rt_batch_cursor *cursor, size_t count, rt_column **out,
                                  ramet_error *err);
void rt_batch_cursor_release(rt_batch_cursor *cursor);

/* A batch with the stored `values` of one column. */
ramet_status rt_batch_of(const rt_column_def *column, const rt_column *values, rt_column **out,
                         ramet_error *err);
/* Cuts columns to the length of the shortest. */
ramet_status rt_values_trim(rt_column **values, size_t width, ramet_error *err);
/* Drops each, and leaves NULL in its place. */
void rt_values_clear(rt_column **values, size_t width);

#endif
