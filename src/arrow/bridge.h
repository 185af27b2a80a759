/* The Arrow C data and stream interfaces. */
#ifndef RT_ARROW_BRIDGE_H
#define RT_ARROW_BRIDGE_H

#include "arrow/column.h"

/* RAMET_UNSUPPORTED names the column and the type that Ramet does not store. */
ramet_status rt_field_import(const struct ArrowSchema *schema, rt_field *out, ramet_error *err);
ramet_status rt_field_export(const rt_field *field, struct ArrowSchema *out, ramet_error *err);

/* Takes `array`, also on failure. Checks offsets, indices and UTF-8, and shares the buffers that
 * are canonical already. The cost is that of the array's own rows, however it was sliced. Buffers
 * have no stated lengths here, so a caller with untrusted ones checks those first. */
ramet_status rt_column_import(const rt_type *type, struct ArrowArray *array, rt_column **out,
                              ramet_error *err);
/* Shares the buffers. */
ramet_status rt_column_export(const rt_column *column, struct ArrowArray *out, ramet_error *err);

/* Batches of one schema, pulled by one thread at a time. An implementation embeds this first, and
 * releases `schema` when it is destroyed. */
typedef struct rt_stream {
    rt_object object;
    rt_field schema;
    /* Gives NULL at the end. */
    ramet_status (*next)(struct rt_stream *stream, rt_column **batch, ramet_error *err);
} rt_stream;

/* Takes `source`, also on failure. Skips empty batches. A stream that rt_stream_export() made is
 * unwrapped. */
ramet_status rt_stream_import(struct ArrowArrayStream *source, rt_stream **out, ramet_error *err);
/* Takes the caller's reference, also on failure. After one failure the result keeps failing. */
ramet_status rt_stream_export(rt_stream *stream, struct ArrowArrayStream *out, ramet_error *err);
/* What ramet_stream_status() gives. */
ramet_status rt_stream_status(const struct ArrowArrayStream *stream);
/* What ramet_stream_chain() gives. */
ramet_status rt_stream_chain(ramet_next_stream_fn next, void *context, rt_stream **out,
                             ramet_error *err);
/* Lets an imported chain give each batch in the type of its own stream. Others stay as they are. */
void rt_stream_let_drift(rt_stream *stream);
/* A stream that shares `batches`. */
ramet_status rt_stream_of(const rt_field *schema, rt_column *const *batches, size_t count,
                          rt_stream **out, ramet_error *err);

#endif
