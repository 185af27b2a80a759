/* Committing the results for a derived column that other processes have staged. */
#include "api/handles.h"
#include "maintain/cleanup/staged.h"
#include "write/results.h"
#include "write/ticket.h"

/* It must not be moved. */
typedef struct {
    rt_results plan;
    rt_snapshot *seen;
    rt_snapshot *head;
    rt_staging staging;
    rt_intake intake;
    rt_table *values;
    rt_pick_list places;
    rt_pick_list rows;
} staged_results;

static ramet_status find_derived(staged_results *job, uint64_t table, const char *name,
                                 ramet_error *err) {
    rt_results *plan = &job->plan;
    plan->seen.bases = job->seen->bases;
    ramet_status status = rt_snapshot_get(job->seen, table, &plan->seen.table, err);
    if (status == RAMET_OK) {
        status =
            rt_schema_find(plan->seen.table->schema, name, RAMET_NOT_FOUND, &plan->column, err);
    }
    if (status != RAMET_OK || plan->column->derivation) return status;
    return rt_fail(err, RAMET_INVALID, "column \"%s\" is not a derived one", name);
}

/* Finds the row that each staged one was computed from. */
static ramet_status match_staged(staged_results *job, ramet_error *err) {
    rt_results *plan = &job->plan;
    const rt_run_list *runs = &job->intake.runs;
    ramet_status status =
        rt_table_of_runs(plan->seen.table->schema, runs->items, runs->count, &job->values, err);
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        status = rt_run_has_column(runs->items[i], plan->column->id)
                     ? rt_table_list_rows(job->values, i, false, &job->places, err)
                     : rt_fail(err, RAMET_CONFLICT,
                               "a ticket has no values for this version of column \"%s\"",
                               plan->column->field.name);
    }
    size_t count = job->places.count;
    if (status == RAMET_OK && !rt_vec_reserve(&job->rows, count)) status = rt_no_memory(err);
    if (status != RAMET_OK) return status;
    plan->values = (rt_rows){job->staging.bases, job->values, job->places.items, count};
    plan->seen.picks = job->rows.items;
    plan->seen.count = count;
    status = rt_rows_locate(plan->values, plan->seen.bases, plan->seen.table, job->rows.items, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (job->rows.items[i].part != RT_NO_PART) continue;
        status = rt_fail(err, RAMET_INVALID,
                         "a ticket has a key that the table lacked when it was read");
    }
    return status;
}

static ramet_status redeem_results(staged_results *job, ramet_table *table,
                                   const ramet_value *tickets, size_t count, ramet_error *err) {
    rt_branch *branch = table->store->branch;
    rt_results *plan = &job->plan;
    job->staging = rt_staging_start(job->head->bases);
    plan->staging = &job->staging;
    plan->staged_at = job->head->point.position;
    const rt_table *now;
    ramet_status status = rt_snapshot_get(job->head, table->id, &now, err);
    if (status == RAMET_OK) {
        status = rt_tickets_redeem(tickets, count, branch->id, now, &job->intake, &job->staging,
                                   &plan->staged_at, err);
    }
    if (status != RAMET_OK) return status;
    /* Only their payloads are kept. */
    plan->tickets = (rt_redeemed){plan->column->blob, plan->staged_at, job->head->barrier};
    if (!plan->tickets.any) return RAMET_OK;
    return rt_staged_check(branch->repo, job->head, plan->staged_at, job->staging.bases,
                           &job->intake.runs, err);
}

ramet_status ramet_table_commit_derived(ramet_table *table, const char *name, ramet_table *seen,
                                        const ramet_value *tickets, size_t count,
                                        const ramet_write_options *options, ramet_commit *commit,
                                        ramet_error *err) {
    ramet_store *store = table->store;
    if (!seen || seen->id != table->id || !seen->store->fixed) {
        return rt_fail(err, RAMET_INVALID,
                       "the rows must have been read from a fixed version of the same table");
    }
    staged_results job = {.plan = {.memory_bytes = store->branch->repo->memory_bytes,
                                   .may_log = rt_store_may_log(store)}};
    ramet_status status = rt_store_check_writable(store, false, err);
    if (status == RAMET_OK) status = rt_store_snapshot(seen->store, false, &job.seen, err);
    if (status == RAMET_OK) status = rt_store_snapshot(store, true, &job.head, err);
    if (status == RAMET_OK) status = find_derived(&job, table->id, name, err);
    if (status == RAMET_OK) status = redeem_results(&job, table, tickets, count, err);
    if (status == RAMET_OK) status = match_staged(&job, err);
    rt_write write = {.operation = "derive",
                      .options = options,
                      .mode = RT_PLAN_AHEAD,
                      .plan = rt_plan_results,
                      .context = &job.plan};
    if (status == RAMET_OK) status = rt_store_write(store, write, commit, err);
    rt_free(job.rows.items);
    rt_free(job.places.items);
    rt_unref(job.values);
    rt_run_list_release(&job.intake.runs);
    rt_staging_release(&job.staging);
    rt_unref(job.head);
    rt_unref(job.seen);
    return status;
}
