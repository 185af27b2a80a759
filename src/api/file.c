/* Plain Parquet and Arrow files, outside any store. */
#include "arrow/select.h"
#include "base/env.h"
#include "format/format.h"

/* Small batches are joined and large ones cut, to make groups of about this size. */
enum { GROUP_ROWS = 1 << 17, GROUP_BYTES = 32 << 20, GROUP_PARTS = 1 << 12 };

ramet_status ramet_file_read(const char *path, struct ArrowArrayStream *out, ramet_error *err) {
    if (!path || !out)
        return rt_fail(err, RAMET_INVALID, "reading a file needs a path and a stream to fill");
    rt_file *file;
    ramet_status status = rt_local_file(path, &file, err);
    if (status != RAMET_OK) return status;
    rt_stream *stream;
    status = rt_format_import(file, &stream, err);
    rt_unref(file);
    return status == RAMET_OK ? rt_stream_export(stream, out, err) : status;
}

/* The rows of the next group. */
typedef struct {
    rt_format_writer *writer;
    RT_VEC(rt_column *) parts;
    size_t rows;
    size_t bytes;
} grouper;

/* Parts that cannot be joined, such as those whose offsets would overflow, make several groups. */
static ramet_status write_parts(grouper *g, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t next = 0; next < g->parts.count && status == RAMET_OK;) {
        rt_column *group;
        status = rt_column_concat(g->parts.items + next, g->parts.count - next, &group, err);
        if (status != RAMET_OK) break;
        for (size_t rows = 0; rows < group->length; next++) rows += g->parts.items[next]->length;
        status = g->writer->write(g->writer, group, err);
        rt_unref(group);
    }
    while (g->parts.count) rt_unref(g->parts.items[--g->parts.count]);
    g->rows = g->bytes = 0;
    return status;
}

static ramet_status add_batch(grouper *g, const rt_column *batch, ramet_error *err) {
    if (!batch->length) return RAMET_OK;
    size_t row_bytes = 1 + rt_column_bytes(batch) / batch->length;
    size_t step = RT_MIN(GROUP_ROWS, RT_MAX(1, GROUP_BYTES / row_bytes));
    for (size_t first = 0; first < batch->length; first += step) {
        size_t count = RT_MIN(step, batch->length - first);
        bool full = g->rows + count > GROUP_ROWS || g->bytes + count * row_bytes > GROUP_BYTES ||
                    g->parts.count == GROUP_PARTS;
        ramet_status status = full ? write_parts(g, err) : RAMET_OK;
        if (status != RAMET_OK) return status;
        if (!rt_vec_reserve(&g->parts, g->parts.count + 1)) return rt_no_memory(err);
        status = rt_column_slice(batch, first, count, &g->parts.items[g->parts.count], err);
        if (status != RAMET_OK) return status;
        g->parts.count++;
        g->rows += count;
        g->bytes += count * row_bytes;
    }
    return RAMET_OK;
}

static ramet_status write_rows(rt_stream *stream, rt_format_writer *writer, ramet_error *err) {
    grouper g = {.writer = writer};
    ramet_status status = RAMET_OK;
    for (uint64_t rows = 0; status == RAMET_OK;) {
        rt_column *batch;
        status = stream->next(stream, &batch, err);
        if (status != RAMET_OK || !batch) break;
        rows += batch->length;
        status = add_batch(&g, batch, err);
        rt_unref(batch);
        if (status == RAMET_OK) status = rt_progress("write", rows, 0, err);
    }
    if (status == RAMET_OK) status = write_parts(&g, err);
    rt_unref_array(g.parts.items, g.parts.count);
    rt_fingerprint fingerprint;
    return status == RAMET_OK ? writer->finish(writer, &fingerprint, err) : status;
}

ramet_status ramet_file_write(struct ArrowArrayStream *rows, ramet_format format,
                              ramet_write_fn write, void *context, ramet_error *err) {
    if (!rows) return rt_fail(err, RAMET_INVALID, "writing a file needs a stream of rows");
    rt_stream *stream;
    ramet_status status = rt_stream_import(rows, &stream, err);
    if (status != RAMET_OK) return status;
    rt_sink *sink = NULL;
    rt_format_writer *writer = NULL;
    status = write ? rt_callback_sink(write, context, &sink, err)
                   : rt_fail(err, RAMET_INVALID, "writing a file needs a callback");
    if (status == RAMET_OK)
        status = rt_format_export_open(format, &stream->schema, sink, &writer, err);
    if (status == RAMET_OK) status = write_rows(stream, writer, err);
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    rt_unref(writer);
    rt_unref(sink);
    rt_unref(stream);
    return status;
}
