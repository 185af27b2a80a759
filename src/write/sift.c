/* Writes that leave some of their input out: rows whose keys are taken, or that change nothing. */
#include "base/env.h"
#include "state/payloads.h"
#include "write/complete.h"
#include "write/revise.h"

/* One run of the input. */
typedef struct {
    const rt_put_plan *plan;
    rt_draft *draft;
    const rt_table *table; /* As it was before the run. */
    rt_table *input;       /* Holds only the run. */
    rt_pick_list rows;     /* Of the run: those that are to be written. */
    rt_pick_list old;      /* For each, the table's row with its key. */
    rt_columns given;
} sifting;

static rt_rows rows_of(const sifting *job) {
    return (rt_rows){job->draft->snapshot->bases, job->input, job->rows.items, job->rows.count};
}

/* Starts with the run's live rows. */
static ramet_status start_sifting(sifting *job, rt_run *run, ramet_error *err) {
    const rt_schema *schema = job->table->schema;
    for (size_t i = 0; i < schema->count; i++) {
        if (!rt_run_has_column(run, schema->columns[i].id)) continue;
        if (!rt_vec_push(&job->given, &schema->columns[i])) return rt_no_memory(err);
    }
    if (!rt_vec_reserve(&job->old, run->rows)) return rt_no_memory(err);
    ramet_status status = rt_table_of_runs(schema, &run, 1, &job->input, err);
    if (status == RAMET_OK) status = rt_table_list_rows(job->input, 0, false, &job->rows, err);
    if (status != RAMET_OK) return status;
    return rt_rows_locate(rows_of(job), rows_of(job).bases, job->table, job->old.items, err);
}

static void release_sifting(sifting *job) {
    rt_free(job->given.items);
    rt_free(job->old.items);
    rt_free(job->rows.items);
    rt_unref(job->input);
}

/* Appends runs that hold just `job->rows`. */
static ramet_status write_sifted(const sifting *job, rt_run_list *out, ramet_error *err) {
    rt_run *run = job->input->runs.items[0];
    if (job->rows.count == 0) return RAMET_OK;
    if (job->rows.count == run->rows) return rt_run_list_share(out, &run, 1, err);
    bool may_log = job->plan->may_log && rt_draft_may_log(job->draft);
    rt_stream *values = NULL;
    rt_run_writer *writer = NULL;
    rt_table_writer to;
    ramet_status status = rt_table_writer_start(&to, job->table, &job->draft->staging, 0,
                                                job->plan->memory_bytes, err);
    if (status == RAMET_OK) {
        status = rt_table_gather_lazily(rows_of(job).bases, job->input, &job->given,
                                        job->rows.items, job->rows.count, &values, err);
    }
    if (status == RAMET_OK) {
        status = rt_run_writer_new(&to.destination, &job->given, run->stamp, may_log, &writer, err);
    }
    if (status == RAMET_OK) status = rt_run_writer_drain(writer, values, err);
    if (status == RAMET_OK) status = writer->finish(writer, out, err);
    rt_unref(writer);
    rt_unref(values);
    return rt_table_writer_end(&to, status, err);
}

/* A run's live row of a key is the last. This puts the first in its place. */
static ramet_status prefer_first_rows(sifting *job, ramet_error *err) {
    const rt_run *run = job->input->runs.items[0];
    if (!run->deleted || job->rows.count == 0) return RAMET_OK;
    rt_pick_list all = {0};
    bool *wanted = rt_calloc(run->rows, sizeof *wanted);
    ramet_status status =
        wanted ? rt_table_list_rows(job->input, 0, true, &all, err) : rt_no_memory(err);
    rt_pick *last = job->old.items;
    if (status == RAMET_OK) {
        const rt_rows rows = {rows_of(job).bases, job->input, all.items, all.count};
        status = rt_rows_locate(rows, rows.bases, job->input, last, err);
    }
    for (size_t i = 0; i < job->rows.count && status == RAMET_OK; i++) {
        wanted[job->rows.items[i].row] = true;
    }
    for (uint32_t row = 0, count = 0; row < run->rows && status == RAMET_OK; row++) {
        if (wanted[last[row].row]) job->rows.items[count++].row = row;
        wanted[last[row].row] = false;
    }
    rt_free(all.items);
    rt_free(wanted);
    return status;
}

static ramet_status insert_new_rows(const rt_put_plan *plan, rt_draft *draft, rt_run *run,
                                    ramet_error *err) {
    sifting job = {.plan = plan, .draft = draft};
    rt_run_list runs = {0};
    ramet_status status = rt_snapshot_get(draft->snapshot, plan->table, &job.table, err);
    if (status == RAMET_OK) status = start_sifting(&job, run, err);
    size_t kept = 0;
    for (size_t i = 0; i < job.rows.count && status == RAMET_OK; i++) {
        if (job.old.items[i].part == RT_NO_PART) job.rows.items[kept++] = job.rows.items[i];
    }
    /* Another commit may delete a row that was skipped. */
    draft->strict |= kept < job.rows.count;
    job.rows.count = kept;
    if (status == RAMET_OK) status = prefer_first_rows(&job, err);
    if (status == RAMET_OK) status = write_sifted(&job, &runs, err);
    if (status == RAMET_OK) {
        rt_put_plan put = {.table = plan->table, .runs = runs.items, .run_count = runs.count};
        status = rt_plan_put(&put, draft, err);
    }
    rt_run_list_release(&runs);
    release_sifting(&job);
    return status;
}

ramet_status rt_plan_insert_new(const rt_put_plan *plan, rt_draft *draft, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < plan->run_count && status == RAMET_OK; i++) {
        if (i > 0) status = rt_progress("keys", i, plan->run_count, err);
        if (status == RAMET_OK) status = insert_new_rows(plan, draft, plan->runs[i], err);
    }
    return status;
}

/* A bit for each row of a table, by its run. */
typedef struct {
    const rt_table *table;
    uint8_t **runs; /* NULL where none is set. */
} marks;

static bool is_marked(const marks *given, rt_pick row) {
    return given->runs[row.part] && rt_bit(given->runs[row.part], row.row);
}

static ramet_status mark(marks *given, rt_pick row, ramet_error *err) {
    uint8_t **bits = &given->runs[row.part];
    if (!*bits) *bits = rt_calloc(rt_bit_bytes(given->table->runs.items[row.part]->rows), 1);
    if (!*bits) return rt_no_memory(err);
    rt_bit_set(*bits, row.row);
    return RAMET_OK;
}

/* A key that has come before may have been changed, so it is written whatever it holds. */
static ramet_status drop_equal_rows(sifting *job, marks *given, ramet_error *err) {
    const rt_rows rows = rows_of(job);
    const rt_rows old = {rows.bases, job->table, job->old.items, rows.count};
    bool *same = rt_malloc(rows.count);
    ramet_status status =
        same ? rt_rows_match(rows, old, &job->given, same, err) : rt_no_memory(err);
    job->rows.count = 0;
    for (size_t i = 0; i < rows.count && status == RAMET_OK; i++) {
        if (!same[i] || is_marked(given, old.picks[i])) {
            job->rows.items[job->rows.count++] = rows.picks[i];
        }
        if (old.picks[i].part != RT_NO_PART) status = mark(given, old.picks[i], err);
    }
    rt_free(same);
    return status;
}

static ramet_status delete_others(const marks *given, rt_pick_list *scope, rt_draft *draft,
                                  ramet_error *err) {
    size_t count = 0;
    for (size_t i = 0; i < scope->count; i++) {
        if (!is_marked(given, scope->items[i])) scope->items[count++] = scope->items[i];
    }
    return rt_draft_delete(draft, given->table->schema->table_id, scope->items, count, &draft->rows,
                           err);
}

ramet_status rt_plan_sync(const rt_put_plan *plan, const ramet_selection *scope, rt_draft *draft,
                          ramet_error *err) {
    marks given = {0};
    ramet_status status = rt_snapshot_get(draft->snapshot, plan->table, &given.table, err);
    if (status != RAMET_OK) return status;
    draft->strict = true;
    size_t run_count = given.table->runs.count;
    rt_pick_list rows = {0};
    rt_run_list changed = {0};
    given.runs = rt_calloc(run_count, sizeof *given.runs);
    status = given.runs ? rt_table_select(draft->snapshot->bases, given.table, scope, &rows, err)
                        : rt_no_memory(err);
    for (size_t i = 0; i < plan->run_count && status == RAMET_OK; i++) {
        sifting job = {.plan = plan, .draft = draft, .table = given.table};
        if (i > 0) status = rt_progress("compare", i, plan->run_count, err);
        if (status == RAMET_OK) status = start_sifting(&job, plan->runs[i], err);
        if (status == RAMET_OK) status = drop_equal_rows(&job, &given, err);
        if (status == RAMET_OK) status = write_sifted(&job, &changed, err);
        release_sifting(&job);
    }
    if (status == RAMET_OK) status = delete_others(&given, &rows, draft, err);
    rt_put_plan put = *plan;
    put.runs = changed.items;
    put.run_count = changed.count;
    if (status == RAMET_OK) status = rt_plan_rows(&put, draft, err);
    for (size_t i = 0; given.runs && i < run_count; i++) rt_free(given.runs[i]);
    rt_free(given.runs);
    rt_run_list_release(&changed);
    rt_free(rows.items);
    return status;
}
