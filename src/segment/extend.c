/* Adding columns and sidecars to a run without rewriting what it has. */
#include "base/assert.h"
#include "base/env.h"
#include "segment/file.h"
#include "segment/read.h"

typedef struct {
    rt_run_writer base;
    const rt_run *run;
    rt_columns columns;
    rt_file_writer file;
} extender;

static void destroy_extender(void *object) {
    extender *writer = object;
    rt_file_writer_release(&writer->file);
    rt_free(writer->columns.items);
    rt_unref(writer->run);
}

static ramet_status add_values(rt_run_writer *base, rt_column *const *values, ramet_error *err) {
    extender *writer = (extender *)base;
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

static ramet_status restamp(rt_run *run, uint64_t stamp, ramet_error *err) {
    rt_segment *stamped;
    ramet_status status = rt_segment_restamp(run->segment, stamp, &stamped, err);
    if (status != RAMET_OK) return status;
    rt_unref(run->segment);
    run->segment = stamped;
    return RAMET_OK;
}

/* Files have stamps of their own only while there are ranges to tell apart, since that takes a
 * capability. `run` is not shared yet. */
static ramet_status add_file(rt_run *run, const rt_file_writer *added, ramet_error *err) {
    const rt_segment_file *file = &added->file;
    size_t index;
    bool has_stamps = file->stamp || rt_segment_file_has(file, 0, &index);
    ramet_status status = file->rows && run->stamp ? restamp(run, run->stamp, err) : RAMET_OK;
    rt_segment *extended;
    if (status == RAMET_OK) {
        status = rt_segment_extend(run->segment, file, added->indexer.sidecars.items,
                                   added->indexer.sidecars.count, &extended, err);
    }
    if (status != RAMET_OK) return status;
    rt_unref(run->segment);
    run->segment = extended;
    if (has_stamps) run->stamp = file->rows ? 0 : file->stamp;
    return has_stamps && !file->rows ? restamp(run, 0, err) : RAMET_OK;
}

static ramet_status finish_values(rt_run_writer *base, rt_run_list *runs, ramet_error *err) {
    extender *writer = (extender *)base;
    rt_run *run = NULL;
    ramet_status status = rt_file_writer_finish(&writer->file, err);
    if (status == RAMET_OK) status = rt_run_new(writer->run, &run, err);
    if (status == RAMET_OK) status = add_file(run, &writer->file, err);
    if (status == RAMET_OK) status = rt_run_list_share(runs, &run, 1, err);
    rt_unref(run);
    return status;
}

ramet_status rt_range_extender_new(const rt_destination *destination, const rt_run *run,
                                   const rt_columns *columns, uint32_t first, uint32_t end,
                                   uint64_t stamp, rt_run_writer **out, ramet_error *err) {
    rt_assert(run->segment && first < end && end <= run->rows);
    extender *writer = rt_object_new(sizeof *writer, destroy_extender);
    if (!writer) return rt_no_memory(err);
    writer->base.add = add_values;
    writer->base.finish = finish_values;
    writer->run = rt_ref(run);
    ramet_status status = rt_columns_add(&writer->columns, columns, err);
    if (status == RAMET_OK) {
        status = rt_file_writer_open(&writer->file, destination, &writer->columns, err);
    }
    writer->file.file.stamp = stamp;
    if (end - first < run->rows) {
        writer->file.file.first = first;
        writer->file.file.rows = end - first;
        rt_indexer_release(&writer->file.indexer);
    }
    if (status == RAMET_OK) *out = rt_ref(writer);
    rt_unref(writer);
    return status;
}

ramet_status rt_run_extender_new(const rt_destination *destination, const rt_run *run,
                                 const rt_columns *columns, uint64_t stamp, rt_run_writer **out,
                                 ramet_error *err) {
    return rt_range_extender_new(destination, run, columns, 0, run->rows, stamp, out, err);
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

static ramet_status add_sidecars(const rt_destination *destination, const rt_run *run,
                                 bool (*lacks)(const rt_run *, const rt_column_def *), rt_run **out,
                                 ramet_error *err) {
    rt_run *copy;
    ramet_status status = rt_run_new(run, &copy, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < destination->schema->count && status == RAMET_OK; i++) {
        const rt_column_def *column = &destination->schema->columns[i];
        if (!lacks(copy, column)) continue;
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

ramet_status rt_run_index(const rt_destination *destination, const rt_run *run, rt_run **out,
                          ramet_error *err) {
    return add_sidecars(destination, run, missing_sidecars, out, err);
}

static bool missing_blob_list(const rt_run *run, const rt_column_def *column) {
    return column->blob && rt_run_has_column(run, column->id) &&
           !rt_segment_sidecar(run->segment, column->id, RT_FILE_PAYLOADS);
}

ramet_status rt_run_list_blobs(const rt_destination *destination, const rt_run *run, rt_run **out,
                               ramet_error *err) {
    return add_sidecars(destination, run, missing_blob_list, out, err);
}
