/* Adding columns and sidecars to a run without rewriting what it has. */
#include "base/env.h"
#include "segment/file.h"
#include "segment/read.h"

typedef struct {
    rt_run_writer base;
    const rt_destination *destination;
    const rt_run *run;
    rt_columns columns;
    uint64_t stamp;
    rt_held_rows held;   /* For a log run. */
    rt_file_writer file; /* For a segment. */
} extender;

static void destroy_extender(void *object) {
    extender *writer = object;
    rt_file_writer_release(&writer->file);
    rt_held_rows_release(&writer->held);
    rt_free(writer->columns.items);
    rt_unref(writer->run);
}

static ramet_status add_values(rt_run_writer *base, rt_column *const *values, ramet_error *err) {
    extender *writer = (extender *)base;
    if (writer->run->logged) {
        return rt_held_rows_add(&writer->held, values, writer->columns.count, err);
    }
    rt_column *batch = NULL;
    ramet_status status = rt_file_writer_batch(&writer->file, values, &batch, err);
    for (size_t first = 0; status == RAMET_OK && first < batch->length;) {
        rt_column *taken = NULL;
        status = rt_file_writer_add(&writer->file, batch, first, &taken, err);
        if (status == RAMET_OK) first += taken->length;
        rt_unref(taken);
    }
    rt_unref(batch);
    return status;
}

/* Adds the columns that the run has, and that stay, to the held ones. */
static ramet_status keep_logged_columns(extender *writer, ramet_error *err) {
    const rt_log_rows *logged = writer->run->logged;
    for (size_t i = 0; i < logged->count; i++) {
        uint64_t id = logged->columns[i].id;
        const rt_column_def *column = rt_schema_by_id(writer->destination->schema, id);
        if (!column || rt_columns_have(&writer->columns, id) || (id == 0 && writer->stamp))
            continue;
        if (!rt_vec_push(&writer->columns, column) ||
            !rt_vec_push(&writer->held.values, rt_ref(logged->columns[i].values))) {
            return rt_no_memory(err);
        }
    }
    return RAMET_OK;
}

static ramet_status finish_logged(extender *writer, rt_run *copy, ramet_error *err) {
    bool joined;
    ramet_status status = rt_held_rows_join(&writer->held, writer->columns.count, &joined, err);
    if (status == RAMET_OK && !joined) {
        status =
            rt_fail(err, RAMET_INVALID,
                    "the new values overflow the offsets or dictionary indices of column \"%s\" "
                    "or of one beside it; widen its type",
                    writer->columns.items[0]->field.name);
    }
    if (status == RAMET_OK) status = keep_logged_columns(writer, err);
    rt_run *rows = NULL;
    if (status == RAMET_OK) {
        status = rt_run_of_rows(writer->destination->schema, &writer->columns,
                                writer->held.values.items, 0, &rows, err);
    }
    if (status == RAMET_OK) copy->logged = rt_ref(rows->logged);
    rt_unref(rows);
    return status;
}

static ramet_status finish_segment(extender *writer, rt_run *copy, ramet_error *err) {
    rt_file_writer *file = &writer->file;
    ramet_status status = rt_file_writer_finish(file, err);
    if (status != RAMET_OK) return status;
    return rt_segment_extend(writer->run->segment, &file->file, file->indexer.sidecars.items,
                             file->indexer.sidecars.count, (rt_segment **)&copy->segment, err);
}

static ramet_status finish_values(rt_run_writer *base, rt_run_list *runs, ramet_error *err) {
    extender *writer = (extender *)base;
    const rt_run *old = writer->run;
    rt_run copy = {.rows = old->rows,
                   .deleted = old->deleted,
                   .stamp = writer->stamp ? writer->stamp : old->stamp};
    ramet_status status =
        old->logged ? finish_logged(writer, &copy, err) : finish_segment(writer, &copy, err);
    rt_run *run = NULL;
    if (status == RAMET_OK) status = rt_run_new(&copy, &run, err);
    rt_unref(copy.logged);
    rt_unref(copy.segment);
    return status == RAMET_OK ? rt_run_list_add(runs, run, err) : status;
}

ramet_status rt_run_extender_new(const rt_destination *destination, const rt_run *run,
                                 const rt_columns *columns, uint64_t stamp, rt_run_writer **out,
                                 ramet_error *err) {
    extender *writer = rt_object_new(sizeof *writer, destroy_extender);
    if (!writer) return rt_no_memory(err);
    writer->base.add = add_values;
    writer->base.finish = finish_values;
    writer->destination = destination;
    writer->run = rt_ref(run);
    writer->stamp = stamp;
    ramet_status status = rt_columns_add(&writer->columns, columns, err);
    if (status == RAMET_OK && run->segment) {
        status = rt_file_writer_open(&writer->file, destination, &writer->columns, err);
    }
    if (status == RAMET_OK) *out = rt_ref(writer);
    rt_unref(writer);
    return status;
}

static bool missing_sidecars(const rt_run *run, const rt_column_def *column) {
    for (size_t i = 0; run->segment && i < rt_indexes_count(column->indexes); i++) {
        if (rt_segment_lacks_index(run->segment, column->id, &column->indexes->items[i]))
            return true;
    }
    return false;
}

bool rt_run_lacks_index(const rt_run *run, const rt_schema *schema) {
    for (size_t i = 0; i < schema->count; i++) {
        if (missing_sidecars(run, &schema->columns[i])) return true;
    }
    return false;
}

static ramet_status index_column(const rt_destination *destination, const rt_run *run,
                                 const rt_column_def *column, rt_segment **out, ramet_error *err) {
    const rt_columns one = {&column, 1, 1};
    rt_indexer indexer = {0};
    rt_run_reader reader = rt_run_reader_of(destination->staging->bases, run);
    reader.once = true;
    ramet_status status = rt_indexer_start(&indexer, column, 0, run->segment, err);
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        end = run->rows;
        rt_column *values = NULL;
        status = rt_progress("index", first, run->rows, err);
        if (status == RAMET_OK) status = rt_run_stretch(&reader, &one, first, &end, err);
        if (status == RAMET_OK)
            status = rt_run_read(&reader, column, first, end - first, &values, err);
        if (status == RAMET_OK) status = rt_indexer_add(&indexer, &values, err);
        rt_unref(values);
    }
    if (status == RAMET_OK) status = rt_indexer_finish(&indexer, destination->staging, err);
    if (status == RAMET_OK) {
        status = rt_segment_extend(run->segment, NULL, indexer.sidecars.items,
                                   indexer.sidecars.count, out, err);
    }
    rt_run_reader_release(&reader);
    rt_indexer_release(&indexer);
    return status;
}

ramet_status rt_run_index(const rt_destination *destination, const rt_run *run, rt_run **out,
                          ramet_error *err) {
    rt_run *copy;
    ramet_status status = rt_run_new(run, &copy, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < destination->schema->count && status == RAMET_OK; i++) {
        const rt_column_def *column = &destination->schema->columns[i];
        if (!missing_sidecars(copy, column)) continue;
        rt_segment *indexed;
        status = index_column(destination, copy, column, &indexed, err);
        if (status != RAMET_OK) break;
        rt_unref(copy->segment);
        copy->segment = indexed;
    }
    if (status == RAMET_OK) *out = rt_ref(copy);
    rt_unref(copy);
    return status;
}
