/* The rewriter. */
#include "base/env.h"
#include "segment/read.h"
#include "segment/write.h"

typedef struct {
    const rt_bases *bases;
    rt_columns columns;
    rt_run_writer *writer;
    rt_row_list live;
    uint64_t done;
    uint64_t total;
} rewrite;

/* A column that no input has stays absent: its default costs nothing. */
static ramet_status choose_columns(rewrite *job, const rt_schema *schema, rt_run *const *runs,
                                   size_t count, ramet_error *err) {
    for (size_t i = 0; i < schema->count; i++) {
        bool present = false;
        for (size_t j = 0; j < count && !present; j++) {
            present = rt_run_has_column(runs[j], schema->columns[i].id);
        }
        if (present && !rt_vec_push(&job->columns, &schema->columns[i])) return rt_no_memory(err);
    }
    return rt_vec_push(&job->columns, rt_stamp_column()) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status copy_stretch(rewrite *job, rt_run_reader *reader, uint32_t first, uint32_t end,
                                 ramet_error *err) {
    rt_row_list *live = &job->live;
    if (!rt_vec_reserve(live, end - first)) return rt_no_memory(err);
    live->count = rt_bitmap_list_clear(reader->run->deleted, first, end, live->items);
    if (live->count == 0) return RAMET_OK;
    rt_column **values = rt_calloc(job->columns.count, sizeof *values);
    ramet_status status = values ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < job->columns.count && status == RAMET_OK; i++) {
        const rt_column_def *column = job->columns.items[i];
        status = live->count == end - first
                     ? rt_run_read(reader, column, first, end - first, &values[i], err)
                     : rt_run_take(reader, column, live->items, live->count, &values[i], err);
    }
    if (status == RAMET_OK) status = job->writer->add(job->writer, values, err);
    rt_unref_array(values, job->columns.count);
    job->done += live->count;
    return status;
}

static ramet_status copy_run(rewrite *job, const rt_run *run, ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(job->bases, run);
    reader.once = true;
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        end = run->rows;
        status = rt_progress("rewrite", job->done, job->total, err);
        if (status == RAMET_OK) status = rt_run_stretch(&reader, &job->columns, first, &end, err);
        if (status == RAMET_OK) status = copy_stretch(job, &reader, first, end, err);
    }
    rt_run_reader_release(&reader);
    return status;
}

ramet_status rt_rewrite(const rt_destination *destination, rt_run *const *runs, size_t count,
                        rt_run_list *out, ramet_error *err) {
    rewrite job = {.bases = rt_ref(destination->staging->bases)};
    for (size_t i = 0; i < count; i++) job.total += rt_run_live(runs[i]);
    ramet_status status = choose_columns(&job, destination->schema, runs, count, err);
    if (status == RAMET_OK) {
        status = rt_run_writer_new(destination, &job.columns, 0, false, &job.writer, err);
    }
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (rt_run_live(runs[i]) > 0) status = copy_run(&job, runs[i], err);
    }
    if (status == RAMET_OK) status = job.writer->finish(job.writer, out, err);
    rt_unref(job.writer);
    rt_free(job.live.items);
    rt_free(job.columns.items);
    rt_unref(job.bases);
    return status;
}
