/* Rows from a Parquet or Arrow file, for when it cannot be taken in whole batches. */
#include "exchange/import/reader.h"
#include "format/format.h"

typedef struct {
    rt_row_reader base;
    rt_stream *stream;
    rt_column *batch;
    size_t next;
} arrow_reader;

static ramet_status arrow_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                               ramet_error *err) {
    arrow_reader *a = (arrow_reader *)reader;
    reader->position++;
    *row = (ramet_value){0};
    while (!a->batch || a->next == a->batch->length) {
        rt_unref(a->batch);
        a->batch = NULL;
        a->next = 0;
        ramet_status status = a->stream->next(a->stream, &a->batch, err);
        if (status != RAMET_OK || !a->batch) return status;
    }
    return rt_column_value(a->batch, a->next++, arena, row, err);
}

static void destroy(void *object) {
    arrow_reader *a = object;
    rt_unref(a->batch);
    rt_unref(a->stream);
}

ramet_status rt_batch_rows_open(rt_stream *stream, const char *label, rt_row_reader **out,
                                ramet_error *err) {
    arrow_reader *a = rt_object_new(sizeof *a, destroy);
    if (!a) {
        rt_unref(stream);
        return rt_no_memory(err);
    }
    a->base.next = arrow_next;
    a->base.label = label;
    a->base.unit = "row";
    a->base.types = stream->schema.type;
    a->stream = stream;
    *out = &a->base;
    return RAMET_OK;
}

ramet_status rt_arrow_rows_open(const rt_input *input, const rt_reading *options,
                                rt_row_reader **out, ramet_error *err) {
    (void)options;
    rt_stream *stream = NULL;
    ramet_status status = rt_input_batches(input, &stream, err);
    return status == RAMET_OK ? rt_batch_rows_open(stream, input->label, out, err) : status;
}

ramet_status rt_input_batches(const rt_input *input, rt_stream **out, ramet_error *err) {
    rt_file *file = NULL;
    ramet_status status = rt_place_open(&input->place, input->label, &file, err);
    if (status == RAMET_OK) status = rt_format_import(file, out, err);
    rt_unref(file);
    return status;
}
