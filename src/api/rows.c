/* The public cursor and builder: between Arrow batches and single rows. */
#include "arrow/appender.h"
#include "arrow/bridge.h"
#include "arrow/value.h"

struct ramet_cursor {
    rt_stream *stream; /* NULL after its end. */
    rt_column *batch;
    size_t position; /* Of the next row in `batch`. */
    rt_arena arena;
    ramet_value row;
};

ramet_status ramet_cursor_open(struct ArrowArrayStream *rows, ramet_cursor **out,
                               ramet_error *err) {
    rt_stream *stream;
    ramet_status status = rt_stream_import(rows, &stream, err);
    if (status != RAMET_OK) return status;
    ramet_cursor *cursor = rt_calloc(1, sizeof *cursor);
    if (!cursor) {
        rt_unref(stream);
        return rt_no_memory(err);
    }
    cursor->stream = stream;
    *out = cursor;
    return RAMET_OK;
}

static ramet_status next_batch(ramet_cursor *cursor, ramet_error *err) {
    rt_unref(cursor->batch);
    cursor->batch = NULL;
    cursor->position = 0;
    ramet_status status = cursor->stream->next(cursor->stream, &cursor->batch, err);
    if (status == RAMET_OK && !cursor->batch) {
        rt_unref(cursor->stream);
        cursor->stream = NULL;
    }
    return status;
}

ramet_status ramet_cursor_next(ramet_cursor *cursor, const ramet_value **row, ramet_error *err) {
    rt_arena_release(&cursor->arena);
    ramet_status status = RAMET_OK;
    if (cursor->stream && (!cursor->batch || cursor->position == cursor->batch->length))
        status = next_batch(cursor, err);
    if (status == RAMET_OK && cursor->batch)
        status =
            rt_column_value(cursor->batch, cursor->position, &cursor->arena, &cursor->row, err);
    if (status != RAMET_OK) return status;
    cursor->position++;
    *row = cursor->batch ? &cursor->row : NULL;
    return RAMET_OK;
}

void ramet_cursor_close(ramet_cursor *cursor) {
    if (!cursor) return;
    rt_arena_release(&cursor->arena);
    rt_unref(cursor->batch);
    rt_unref(cursor->stream);
    rt_free(cursor);
}

struct ramet_builder {
    rt_field schema;
    rt_column *appender; /* NULL after a failure. */
};

ramet_status ramet_builder_open(const struct ArrowSchema *schema, ramet_builder **out,
                                ramet_error *err) {
    ramet_builder *builder = rt_calloc(1, sizeof *builder);
    if (!builder) return rt_no_memory(err);
    ramet_status status = rt_field_import(schema, &builder->schema, err);
    if (status == RAMET_OK && builder->schema.type->id != RT_STRUCT) {
        status = rt_fail(err, RAMET_INVALID, "a schema must be a struct of columns, not %s",
                         rt_type_name(builder->schema.type).text);
    }
    if (status == RAMET_OK)
        status = rt_appender_new(builder->schema.type, 0, &builder->appender, err);
    if (status == RAMET_OK) {
        *out = builder;
    } else {
        ramet_builder_close(builder);
    }
    return status;
}

static ramet_status failed_before(ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "the builder has failed before; close it");
}

ramet_status ramet_builder_add(ramet_builder *builder, const ramet_value *row, ramet_error *err) {
    if (!builder->appender) return failed_before(err);
    ramet_status status =
        rt_appender_add(builder->appender, &(rt_field){.type = builder->schema.type}, row, err);
    if (status != RAMET_OK) {
        rt_unref(builder->appender);
        builder->appender = NULL;
    }
    return status;
}

ramet_status ramet_builder_batch(ramet_builder *builder, struct ArrowArray *out, ramet_error *err) {
    if (!builder->appender) return failed_before(err);
    rt_column *batch = NULL;
    rt_column *next = NULL;
    ramet_status status = rt_appender_new(builder->schema.type, 0, &next, err);
    status = rt_appender_finish(builder->appender, status, &batch, err);
    builder->appender = NULL;
    if (status == RAMET_OK) status = rt_column_export(batch, out, err);
    rt_unref(batch);
    return rt_column_finish(next, status, &builder->appender);
}

void ramet_builder_close(ramet_builder *builder) {
    if (!builder) return;
    rt_unref(builder->appender);
    rt_field_release(&builder->schema);
    rt_free(builder);
}

ramet_status ramet_stream_status(const struct ArrowArrayStream *stream) {
    return rt_stream_status(stream);
}

ramet_status ramet_stream_chain(ramet_next_stream_fn next, void *context,
                                struct ArrowArrayStream *out, ramet_error *err) {
    rt_stream *chain = NULL;
    ramet_status status = rt_stream_chain(next, context, &chain, err);
    return status == RAMET_OK ? rt_stream_export(chain, out, err) : status;
}
