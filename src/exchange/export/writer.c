/* Whole files, and the public calls that write them outside any store. */
#include "exchange/export/writer.h"

#include "arrow/value.h"
#include "base/env.h"
#include "exchange/handles.h"

ramet_status rt_each_row(const rt_column *batch, rt_row_fn visit, void *context, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < batch->length && status == RAMET_OK; i++) {
        rt_arena arena = {0};
        ramet_value row;
        status = rt_column_value(batch, i, &arena, &row, err);
        if (status == RAMET_OK && row.kind == RAMET_VALUE_NULL)
            status = rt_fail(err, RAMET_INVALID, "a whole row is null");
        if (status == RAMET_OK) status = visit(context, &row, &arena, err);
        rt_arena_release(&arena);
    }
    return status;
}

ramet_status rt_batch_writer_open(const rt_writing *how, const rt_field *schema, rt_sink *sink,
                                  rt_batch_writer **out, ramet_error *err) {
    switch (how->format) {
    case RT_AS_PARQUET:
        return rt_columnar_writer_open(RAMET_FORMAT_PARQUET, schema, sink, out, err);
    case RT_AS_ARROW: return rt_columnar_writer_open(RAMET_FORMAT_ARROW, schema, sink, out, err);
    case RT_AS_ARROW_STREAM:
        return rt_columnar_writer_open(RAMET_FORMAT_ARROW_STREAM, schema, sink, out, err);
    case RT_AS_TAR: return rt_tar_writer_open(how, schema, sink, out, err);
    default: return rt_text_writer_open(how, schema, sink, out, err);
    }
}

ramet_status rt_write_stream(const rt_writing *how, rt_stream *rows, uint64_t total, rt_sink *sink,
                             ramet_error *err) {
    rt_batch_writer *writer = NULL;
    ramet_status status = rt_batch_writer_open(how, &rows->schema, sink, &writer, err);
    for (uint64_t done = 0; status == RAMET_OK;) {
        rt_column *batch;
        status = rows->next(rows, &batch, err);
        if (status != RAMET_OK || !batch) break;
        done += batch->length;
        status = writer->add(writer, batch, err);
        rt_unref(batch);
        if (status == RAMET_OK) status = rt_progress("write", done, total, err);
    }
    if (status == RAMET_OK) status = writer->finish(writer, err);
    rt_unref(writer);
    return status == RAMET_OK ? sink->ops->finish(sink, err) : status;
}

/* Takes the stream, also if `status` is a failure already. */
static ramet_status write_to_callback(struct ArrowArrayStream *rows, const rt_writing *how,
                                      ramet_write_fn write, void *context, ramet_status status,
                                      ramet_error *err) {
    if (!rows) return rt_fail(err, RAMET_INVALID, "writing a file needs a stream of rows");
    if (status != RAMET_OK && rows->release) rows->release(rows);
    rt_stream *stream = NULL;
    rt_sink *sink = NULL;
    if (status == RAMET_OK) status = rt_stream_import(rows, &stream, err);
    if (status == RAMET_OK) {
        status = write ? rt_callback_sink(write, context, &sink, err)
                       : rt_fail(err, RAMET_INVALID, "writing a file needs a callback");
    }
    if (status == RAMET_OK) status = rt_write_stream(how, stream, 0, sink, err);
    rt_unref(sink);
    rt_unref(stream);
    return status;
}

ramet_status ramet_file_write(struct ArrowArrayStream *rows, ramet_format format,
                              ramet_write_fn write, void *context, ramet_error *err) {
    static const rt_output_format FORMATS[] = {RT_AS_PARQUET, RT_AS_ARROW, RT_AS_ARROW_STREAM};
    bool known = (size_t)format < RT_COUNT(FORMATS);
    const rt_writing how = {.format = FORMATS[known ? format : 0]};
    ramet_status status =
        known ? RAMET_OK : rt_fail(err, RAMET_INVALID, "unknown file format %d", (int)format);
    return write_to_callback(rows, &how, write, context, status, err);
}

ramet_status ramet_file_write_with(struct ArrowArrayStream *rows,
                                   const ramet_export_options *options, ramet_error *err) {
    ramet_export_options given = {0};
    int index = -1;
    ramet_status status = rt_options(options, &given, err);
    if (status == RAMET_OK) {
        status = rt_option_index("format", given.format ? given.format : "parquet",
                                 "jsonl|csv|tsv|parquet|arrow", &index, err);
    }
    rt_writing how = {.format = (rt_output_format)(RT_AS_JSONL + index),
                      .guard_formulas = given.guard_formulas};
    if (how.format == RT_AS_ARROW) how.format = RT_AS_ARROW_STREAM;
    return write_to_callback(rows, &how, given.write, given.context, status, err);
}
