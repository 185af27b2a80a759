/* The writer of new runs. */
#include "segment/file.h"

typedef struct {
    rt_run_writer base;
    const rt_destination *destination;
    rt_columns columns;
    uint64_t stamp;
    bool holding; /* The input may still turn out small. */
    rt_held_rows held;
    rt_file_writer file;
    rt_key_builder *keys; /* Set while a segment is open. */
    rt_run_list runs;
} run_writer;

static void destroy_writer(void *object) {
    run_writer *writer = object;
    rt_run_list_release(&writer->runs);
    rt_unref(writer->keys);
    rt_file_writer_release(&writer->file);
    rt_held_rows_release(&writer->held);
    rt_free(writer->columns.items);
}

static ramet_status note_repeat(void *context, uint32_t row, uint32_t later_row, ramet_error *err) {
    (void)later_row;
    return rt_vec_push((rt_row_list *)context, row) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status close_segment(run_writer *writer, ramet_error *err) {
    rt_file_writer *file = &writer->file;
    rt_segment segment = {.id = file->file.file.id,
                          .rows = (uint32_t)file->rows,
                          .file_count = 1,
                          .files = &file->file};
    rt_run whole = {.rows = segment.rows, .stamp = writer->stamp};
    rt_row_list repeated = {0};
    rt_run *run = NULL;
    /* The keys go first, while the file's last groups are still being encoded. */
    ramet_status status = rt_key_builder_finish(writer->keys, writer->destination->staging,
                                                note_repeat, &repeated, &segment.keys, err);
    if (status == RAMET_OK) status = rt_file_writer_finish(file, err);
    segment.sidecars = file->indexer.sidecars.items;
    segment.sidecar_count = file->indexer.sidecars.count;
    if (status == RAMET_OK) status = rt_segment_new(&segment, (rt_segment **)&whole.segment, err);
    if (status == RAMET_OK)
        status = rt_run_delete(&whole, repeated.items, repeated.count, &run, err);
    if (status == RAMET_OK) status = rt_run_list_add(&writer->runs, run, err);
    rt_unref(whole.segment);
    rt_free(repeated.items);
    rt_key_index_release(&segment.keys);
    rt_file_writer_release(file);
    rt_unref(writer->keys);
    writer->keys = NULL;
    return status;
}

static ramet_status open_segment(run_writer *writer, ramet_error *err) {
    if (writer->keys) return RAMET_OK;
    ramet_status status =
        rt_file_writer_open(&writer->file, writer->destination, &writer->columns, err);
    if (status != RAMET_OK) return status;
    return rt_key_builder_new(writer->destination->schema->key_count, &writer->keys, err);
}

static bool segment_is_full(const run_writer *writer) {
    size_t memory = rt_key_builder_memory(writer->keys) + rt_file_writer_memory(&writer->file);
    return writer->file.rows >= RT_SEGMENT_ROWS || writer->file.bytes >= RT_SEGMENT_BYTES ||
           memory >= writer->destination->memory_bytes / 2;
}

static ramet_status add_keys(run_writer *writer, const rt_column *batch, ramet_error *err) {
    const rt_schema *schema = writer->destination->schema;
    rt_column *key[RT_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < writer->columns.count; i++) {
        for (size_t k = 0; k < schema->key_count; k++) {
            if (writer->columns.items[i]->id == schema->key_ids[k]) key[k] = batch->children[i];
        }
    }
    return rt_key_builder_add(writer->keys, key, err);
}

static ramet_status write_out(run_writer *writer, rt_column *const *values, ramet_error *err) {
    rt_column *batch = NULL;
    ramet_status status = open_segment(writer, err);
    if (status == RAMET_OK) status = rt_file_writer_batch(&writer->file, values, &batch, err);
    for (size_t first = 0; status == RAMET_OK && first < batch->length;) {
        rt_column *taken = NULL;
        status = open_segment(writer, err);
        if (status == RAMET_OK)
            status = rt_file_writer_add(&writer->file, batch, first, &taken, err);
        if (status != RAMET_OK) break;
        first += taken->length;
        status = add_keys(writer, taken, err);
        rt_unref(taken);
        if (status == RAMET_OK && segment_is_full(writer)) status = close_segment(writer, err);
    }
    rt_unref(batch);
    return status;
}

static ramet_status stop_holding(run_writer *writer, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < writer->held.values.count && status == RAMET_OK;
         i += writer->columns.count) {
        status = write_out(writer, writer->held.values.items + i, err);
    }
    rt_held_rows_release(&writer->held);
    writer->holding = false;
    return status;
}

static ramet_status add_rows(rt_run_writer *base, rt_column *const *values, ramet_error *err) {
    run_writer *writer = (run_writer *)base;
    if (values[0]->length == 0) return RAMET_OK;
    if (!writer->holding) return write_out(writer, values, err);
    ramet_status status = rt_held_rows_add(&writer->held, values, writer->columns.count, err);
    bool small = writer->held.rows <= RT_SMALL_ROWS && writer->held.bytes <= RT_SMALL_BYTES;
    return status != RAMET_OK || small ? status : stop_holding(writer, err);
}

static ramet_status finish_rows(rt_run_writer *base, rt_run_list *runs, ramet_error *err) {
    run_writer *writer = (run_writer *)base;
    bool joined = false;
    ramet_status status = RAMET_OK;
    if (writer->held.rows > 0) {
        status = rt_held_rows_join(&writer->held, writer->columns.count, &joined, err);
    }
    if (status == RAMET_OK && joined) {
        rt_run *run;
        status = rt_run_of_rows(writer->destination->schema, &writer->columns,
                                writer->held.values.items, writer->stamp, &run, err);
        return status == RAMET_OK ? rt_run_list_add(runs, run, err) : status;
    }
    if (status == RAMET_OK) status = stop_holding(writer, err);
    if (status == RAMET_OK && writer->keys) status = close_segment(writer, err);
    if (status != RAMET_OK) return status;
    return rt_run_list_share(runs, writer->runs.items, writer->runs.count, err);
}

ramet_status rt_run_writer_drain(rt_run_writer *writer, rt_stream *values, ramet_error *err) {
    for (;;) {
        rt_column *batch = NULL;
        ramet_status status = values->next(values, &batch, err);
        if (status != RAMET_OK || !batch) return status;
        status = writer->add(writer, batch->children, err);
        rt_unref(batch);
        if (status != RAMET_OK) return status;
    }
}

ramet_status rt_run_writer_new(const rt_destination *destination, const rt_columns *columns,
                               uint64_t stamp, bool may_log, rt_run_writer **out,
                               ramet_error *err) {
    run_writer *writer = rt_object_new(sizeof *writer, destroy_writer);
    if (!writer) return rt_no_memory(err);
    writer->base.add = add_rows;
    writer->base.finish = finish_rows;
    writer->destination = destination;
    writer->stamp = stamp;
    writer->holding = may_log;
    ramet_status status = rt_columns_add(&writer->columns, columns, err);
    if (status == RAMET_OK) *out = rt_ref(writer);
    rt_unref(writer);
    return status;
}
