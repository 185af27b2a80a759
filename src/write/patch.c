#include "write/patch.h"

#include "write/spread.h"

enum {
    /* Unchanged values that are cheaper to copy than another file is to write. */
    GAP_BYTES = 256 << 10,
    /* One patch adds at most this many files. A segment with twice as many is cut into this many
     * cells, and files cover whole ones, so that they replace each other. */
    CELLS = 64
};

typedef struct {
    rt_patcher *patcher;
    rt_editor *editor;
    const rt_run *run;
    rt_columns columns; /* Those that change, then the stamps. */
} patching;

static ramet_status patch_logged(patching *job, rt_rows rows, rt_run_list *out, ramet_error *err) {
    rt_patcher *patcher = job->patcher;
    const rt_schema *schema = job->editor->schema;
    job->columns.count--;
    for (const rt_column_def *column = schema->columns; column < schema->columns + schema->count;
         column++) {
        bool kept = rt_run_has_column(job->run, column->id) &&
                    !rt_columns_have(&job->editor->changed, column->id);
        if (kept && !rt_vec_push(&job->columns, column)) return rt_no_memory(err);
    }
    if (!rt_vec_push(&job->columns, rt_stamp_column())) return rt_no_memory(err);
    const rt_spread spread = {job->run,      0, job->run->rows, rows, &job->columns, patcher->stamp,
                              RT_SPREAD_LIVE};
    rt_run_writer *writer = NULL;
    ramet_status status = rt_run_writer_new(patcher->destination, &job->columns, 0,
                                            patcher->log_bytes > 0, &writer, err);
    if (status == RAMET_OK) status = rt_spread_write(&spread, job->editor, writer, err);
    if (status == RAMET_OK) status = writer->finish(writer, out, err);
    patcher->log_bytes -= RT_MIN(patcher->log_bytes, rt_runs_logged_bytes(out->items, out->count));
    rt_unref(writer);
    return status;
}

/* Adds a file for the rows from `first` to `end` to `*run`. */
static ramet_status add_file(patching *job, rt_rows rows, uint32_t first, uint32_t end,
                             rt_run **run, ramet_error *err) {
    const rt_bitmap *deleted = job->run->deleted;
    bool all =
        rows.count == end - first - (rt_bitmap_rank(deleted, end) - rt_bitmap_rank(deleted, first));
    uint64_t stamp = job->patcher->stamp;
    rt_columns columns = job->columns;
    columns.count -= all;
    const rt_spread spread = {
        job->run, first, end, rows, &columns, stamp, all ? RT_SPREAD_FILLER : RT_SPREAD_OLD};
    rt_run_writer *writer = NULL;
    rt_run_list made = {0};
    ramet_status status = rt_range_extender_new(job->patcher->destination, *run, &columns, first,
                                                end, all ? stamp : 0, &writer, err);
    if (status == RAMET_OK) status = rt_spread_write(&spread, job->editor, writer, err);
    if (status == RAMET_OK) status = writer->finish(writer, &made, err);
    if (status == RAMET_OK) {
        rt_unref(*run);
        *run = rt_ref(made.items[0]);
    }
    rt_run_list_release(&made);
    rt_unref(writer);
    return status;
}

/* The longest series of rows that a file holds although they are not edited. */
static ramet_status choose_gap(const patching *job, uint32_t *gap, ramet_error *err) {
    rt_batch_cursor *given = &job->editor->given;
    size_t count = 1;
    ramet_status status = rt_batch_cursor_peek(given, &count, err);
    if (status != RAMET_OK) return status;
    size_t row_bytes = rt_column_bytes(given->batch) / given->batch->length + 1;
    *gap = RT_MAX((uint32_t)(GAP_BYTES / row_bytes), job->run->rows / CELLS + 1);
    return RAMET_OK;
}

static ramet_status add_files(patching *job, rt_rows rows, rt_run **run, ramet_error *err) {
    uint32_t total = job->run->rows;
    if (rows.count == rt_run_live(job->run)) return add_file(job, rows, 0, total, run, err);
    uint32_t cell = job->run->segment->file_count < 2 * (size_t)CELLS ? 1 : total / CELLS + 1;
    uint32_t gap = 0;
    ramet_status status = choose_gap(job, &gap, err);
    /* A small column stays in one file. */
    if (total <= gap / 4) cell = total;
    for (size_t done = 0, count; done < rows.count && status == RAMET_OK; done += count) {
        const rt_pick *picks = rows.picks + done;
        for (count = 1; done + count < rows.count; count++) {
            if (picks[count].row - picks[count - 1].row > gap) break;
        }
        uint32_t first = picks[0].row / cell * cell;
        uint32_t end = RT_MIN((picks[count - 1].row / cell + 1) * cell, total);
        status = add_file(job, rt_rows_part(rows, done, count), first, end, run, err);
    }
    return status;
}

static ramet_status patch_segment(patching *job, rt_rows rows, rt_run_list *out, ramet_error *err) {
    rt_run *run = rt_ref(job->run);
    rt_run *listed = NULL;
    ramet_status status = add_files(job, rows, &run, err);
    if (status == RAMET_OK)
        status = rt_run_list_blobs(job->patcher->destination, run, &listed, err);
    rt_unref(run);
    return status == RAMET_OK ? rt_run_list_add(out, listed, err) : status;
}

ramet_status rt_patch_run(rt_patcher *patcher, rt_editor *editor, rt_rows rows, rt_run_list *out,
                          ramet_error *err) {
    patching job = {patcher, editor, rows.table->runs.items[rows.picks[0].part], {0}};
    ramet_status status = rt_columns_add(&job.columns, &editor->changed, err);
    if (status == RAMET_OK && !rt_vec_push(&job.columns, rt_stamp_column())) {
        status = rt_no_memory(err);
    }
    if (status == RAMET_OK) {
        status = (job.run->logged ? patch_logged : patch_segment)(&job, rows, out, err);
    }
    rt_free(job.columns.items);
    return status;
}

ramet_status rt_draft_patch(rt_draft *draft, const rt_table *seen, rt_run *run,
                            const rt_run_list *outputs, ramet_error *err) {
    ramet_status status =
        rt_draft_replace(draft, seen, &run, 1, outputs->items, outputs->count, err);
    if (status == RAMET_OK) draft->steps.items[draft->steps.count - 1].edits = true;
    return status;
}
