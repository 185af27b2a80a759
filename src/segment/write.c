/* The writer of new runs. */
#include "base/pool.h"
#include "segment/file.h"

/* A segment being written. Once it is full, a task sorts and writes its keys, while the caller
 * finishes its file and fills the next segment. */
typedef struct {
    rt_task task;
    rt_file_writer file;
    /* From the start of the task to its end, the rest is the task's. */
    rt_key_builder *builder;
    rt_staging staging;
    rt_key_index keys;
    rt_row_list repeated;
    ramet_status status;
    ramet_error err;
} new_segment;

typedef struct {
    rt_run_writer base;
    const rt_destination *destination;
    rt_columns columns;
    uint64_t stamp;
    bool holding; /* The input may still turn out small. */
    rt_held_rows held;
    new_segment *open; /* Either may be NULL. */
    new_segment *closed;
    rt_run_list runs;
} run_writer;

static void drop_segment(new_segment *segment) {
    if (!segment || !rt_task_cancel(&segment->task)) return;
    rt_file_writer_release(&segment->file);
    rt_unref(segment->builder);
    rt_staging_discard(&segment->staging);
    rt_key_index_release(&segment->keys);
    rt_free(segment->repeated.items);
    rt_free(segment);
}

static void destroy_writer(void *object) {
    run_writer *writer = object;
    rt_run_list_release(&writer->runs);
    drop_segment(writer->open);
    drop_segment(writer->closed);
    rt_held_rows_release(&writer->held);
    rt_free(writer->columns.items);
}

static ramet_status note_repeat(void *context, uint32_t row, uint32_t later_row, ramet_error *err) {
    (void)later_row;
    return rt_vec_push((rt_row_list *)context, row) ? RAMET_OK : rt_no_memory(err);
}

static void write_keys(rt_task *task) {
    new_segment *segment = (new_segment *)task;
    segment->status = rt_key_builder_finish(segment->builder, &segment->staging, note_repeat,
                                            &segment->repeated, &segment->keys, &segment->err);
    rt_unref(segment->builder);
    segment->builder = NULL;
}

static ramet_status add_run(run_writer *writer, new_segment *done, ramet_error *err) {
    rt_file_writer *file = &done->file;
    rt_segment segment = {.id = file->file.file.id,
                          .rows = (uint32_t)file->rows,
                          .file_count = 1,
                          .files = &file->file,
                          .keys = done->keys,
                          .sidecars = file->indexer.sidecars.items,
                          .sidecar_count = file->indexer.sidecars.count};
    rt_run whole = {.rows = segment.rows, .stamp = writer->stamp};
    rt_run *run = NULL;
    ramet_status status = rt_staging_absorb(writer->destination->staging, &done->staging, err);
    if (status == RAMET_OK) status = rt_segment_new(&segment, (rt_segment **)&whole.segment, err);
    if (status == RAMET_OK)
        status = rt_run_delete(&whole, done->repeated.items, done->repeated.count, &run, err);
    if (status == RAMET_OK) status = rt_run_list_add(&writer->runs, run, err);
    rt_unref(whole.segment);
    return status;
}

static ramet_status await_closed(run_writer *writer, ramet_error *err) {
    new_segment *segment = writer->closed;
    if (!segment) return RAMET_OK;
    writer->closed = NULL;
    if (!rt_task_wait(&segment->task)) {
        return rt_fail(err, RAMET_INVALID,
                       "a write that was under way at a fork() cannot go on in the child");
    }
    ramet_status status = segment->status == RAMET_OK
                              ? add_run(writer, segment, err)
                              : rt_fail(err, segment->status, "%s", segment->err.message);
    drop_segment(segment);
    return status;
}

static ramet_status close_segment(run_writer *writer, ramet_error *err) {
    ramet_status status = await_closed(writer, err);
    if (status != RAMET_OK) return status;
    new_segment *segment = writer->closed = writer->open;
    writer->open = NULL;
    segment->staging = rt_staging_start(writer->destination->staging->bases);
    segment->task.run = write_keys;
    rt_task_start(&segment->task, segment->file.rows > RT_SMALL_ROWS ? RT_POOL_CPU : RT_POOL_NONE);
    return rt_file_writer_finish(&segment->file, err);
}

static ramet_status open_segment(run_writer *writer, ramet_error *err) {
    if (writer->open) return RAMET_OK;
    new_segment *segment = writer->open = rt_calloc(1, sizeof *segment);
    if (!segment) return rt_no_memory(err);
    ramet_status status =
        rt_file_writer_open(&segment->file, writer->destination, &writer->columns, err);
    if (status != RAMET_OK) return status;
    return rt_key_builder_new(writer->destination->schema->key_count, &segment->builder, err);
}

/* Half the budget, because the segment before may still hold its keys. */
static bool segment_is_full(const run_writer *writer) {
    const rt_file_writer *file = &writer->open->file;
    if (!rt_file_writer_between_groups(file)) return false;
    size_t memory = rt_key_builder_memory(writer->open->builder) + rt_file_writer_memory(file);
    return file->rows >= RT_SEGMENT_ROWS || file->bytes >= RT_SEGMENT_BYTES ||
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
    return rt_key_builder_add(writer->open->builder, key, err);
}

static ramet_status write_out(run_writer *writer, rt_column *const *values, ramet_error *err) {
    rt_column *batch = NULL;
    ramet_status status = open_segment(writer, err);
    if (status == RAMET_OK) status = rt_file_writer_batch(&writer->open->file, values, &batch, err);
    for (size_t first = 0; status == RAMET_OK && first < batch->length;) {
        rt_column *taken = NULL;
        status = open_segment(writer, err);
        if (status == RAMET_OK)
            status = rt_file_writer_add(&writer->open->file, batch, first, &taken, err);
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
    if (status == RAMET_OK && writer->open) status = close_segment(writer, err);
    if (status == RAMET_OK) status = await_closed(writer, err);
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
