/* Parquet and Arrow files. */
#include "arrow/select.h"
#include "exchange/export/writer.h"
#include "format/format.h"

/* Small batches are joined and large ones cut, to make groups of about this size. */
enum { GROUP_ROWS = 1 << 17, GROUP_BYTES = 32 << 20, GROUP_PARTS = 1 << 12 };

/* The rows of the next group. */
typedef struct {
    rt_batch_writer base;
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

static ramet_status add_batch(rt_batch_writer *writer, const rt_column *batch, ramet_error *err) {
    grouper *g = (grouper *)writer;
    writer->bytes += rt_column_bytes(batch);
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

static ramet_status finish(rt_batch_writer *writer, ramet_error *err) {
    grouper *g = (grouper *)writer;
    rt_fingerprint fingerprint;
    ramet_status status = write_parts(g, err);
    return status == RAMET_OK ? g->writer->finish(g->writer, &fingerprint, err) : status;
}

static void destroy(void *object) {
    grouper *g = object;
    rt_unref_array(g->parts.items, g->parts.count);
    rt_unref(g->writer);
}

ramet_status rt_columnar_writer_open(ramet_format format, const rt_field *schema, rt_sink *sink,
                                     rt_batch_writer **out, ramet_error *err) {
    grouper *g = rt_object_new(sizeof *g, destroy);
    if (!g) return rt_no_memory(err);
    g->base.add = add_batch;
    g->base.finish = finish;
    ramet_status status = rt_format_export_open(format, schema, sink, &g->writer, err);
    if (status == RAMET_OK) *out = rt_ref(g);
    rt_unref(g);
    return status;
}
