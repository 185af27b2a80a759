/* Inserting and upserting runs. */
#include "read/lookup.h"
#include "segment/read.h"
#include "write/complete.h"
#include "write/replaced.h"

typedef struct {
    const rt_put_plan *plan;
    rt_draft *draft;
    const rt_table *table;
    const rt_run *run;
    uint64_t first_row; /* Of the run, in the user's input. */
    rt_replaced replaced;
    rt_pick *old; /* For each row of the run, the table's row with its key; NULL if none has one. */
} putting;

static ramet_status refuse_row(const putting *job, uint32_t row, ramet_status status,
                               const char *problem, const char *detail, ramet_error *err) {
    rt_buf key = {0};
    rt_run_describe_key(job->draft->snapshot->bases, job->table->schema, job->run, row, &key);
    rt_error_set(err, "table \"%s\", row %" PRIu64 ": key %s %s%s", job->table->schema->name,
                 job->first_row + row, rt_buf_text(&key), problem, detail);
    rt_buf_release(&key);
    return status;
}

static ramet_status check_no_repeats(const putting *job, ramet_error *err) {
    if (!job->run->deleted) return RAMET_OK;
    uint32_t row = 0;
    while (!rt_bitmap_has(job->run->deleted, row)) row++;
    return refuse_row(job, row, RAMET_EXISTS, "is a duplicate: it comes again later in the input",
                      "", err);
}

static ramet_status find_old_rows(putting *job, ramet_error *err) {
    if (!job->plan->given_keys) return RAMET_OK;
    ramet_status status =
        rt_replaced_next(&job->replaced, job->draft->snapshot->bases, job->table, &job->old, err);
    if (status != RAMET_OK || !job->old || job->plan->mode == RAMET_UPSERT) return status;
    uint32_t row = 0;
    while (job->old[row].part == RT_NO_PART) row++;
    return refuse_row(job, row, RAMET_EXISTS, "is a duplicate: it exists already",
                      "; upsert replaces a row", err);
}

/* A new row must be able to do without each column that the run leaves out. */
static ramet_status check_missing(const putting *job, ramet_error *err) {
    const rt_schema *schema = job->table->schema;
    for (const rt_column_def *column = schema->columns; column < schema->columns + schema->count;
         column++) {
        if (!rt_column_is_required(column) || rt_run_has_column(job->run, column->id)) continue;
        for (uint32_t row = 0; row < job->run->rows; row++) {
            if (job->old && job->old[row].part != RT_NO_PART) continue;
            return refuse_row(job, row, RAMET_INVALID, "is new, so it needs a value for column ",
                              column->field.name, err);
        }
    }
    return RAMET_OK;
}

static ramet_status put_run(putting *job, ramet_error *err) {
    uint64_t table = job->plan->table;
    rt_run_list runs = {0};
    ramet_status status = job->plan->mode == RAMET_INSERT ? check_no_repeats(job, err) : RAMET_OK;
    if (status == RAMET_OK) status = find_old_rows(job, err);
    if (status == RAMET_OK) status = check_missing(job, err);
    if (status == RAMET_OK) {
        status = job->old ? rt_complete_run(job->plan, job->draft, job->table, job->run, job->old,
                                            &runs, err)
                          : rt_run_list_add(&runs, rt_ref(job->run), err);
    }
    if (status == RAMET_OK && job->old) {
        status = rt_draft_delete(job->draft, table, job->old, job->run->rows, NULL, err);
    }
    if (status == RAMET_OK)
        status = rt_draft_append(job->draft, table, runs.items, runs.count, err);
    rt_run_list_release(&runs);
    return status;
}

ramet_status rt_plan_put(void *put_plan, rt_draft *draft, ramet_error *err) {
    const rt_put_plan *plan = put_plan;
    putting job = {.plan = plan,
                   .draft = draft,
                   .first_row = plan->first_row,
                   .replaced = {.runs = plan->runs,
                                .run_count = plan->run_count,
                                .memory_bytes = plan->memory_bytes}};
    ramet_status status = rt_snapshot_get(draft->snapshot, plan->table, &job.table, err);
    for (size_t i = 0; i < plan->run_count && status == RAMET_OK; i++) {
        job.table = rt_snapshot_table(draft->snapshot, plan->table);
        job.run = plan->runs[i];
        status = put_run(&job, err);
        job.first_row += job.run->rows;
        draft->rows += rt_run_live(job.run);
    }
    rt_replaced_release(&job.replaced);
    return status;
}
