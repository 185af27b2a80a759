#include "maintain/rewrite/spans.h"

#include "segment/span.h"

typedef struct {
    const rt_table *table;
    rt_run_list runs; /* The table's, or copies of them. */
} spanned;

/* A segment that has been rewritten meanwhile is passed over. The index serves the rest. */
static ramet_status plan_spans(void *context, rt_draft *draft, ramet_error *err) {
    const spanned *job = context;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->runs.count && status == RAMET_OK; i++) {
        rt_run *const *old = &job->table->runs.items[i];
        const rt_table *now = rt_snapshot_table(draft->snapshot, job->table->schema->table_id);
        if (*old == job->runs.items[i] || !now || now->epoch != job->table->epoch ||
            rt_table_run_of(now, (*old)->serial, i) == now->runs.count) {
            continue;
        }
        status = rt_draft_replace(draft, job->table, old, 1, &job->runs.items[i], 1, err);
    }
    return status;
}

static ramet_status span_table(rt_branch *branch, const rt_snapshot *head, const rt_table *table,
                               ramet_error *err) {
    rt_staging staging = rt_staging_start(head->bases);
    spanned job = {.table = table};
    ramet_status status = rt_run_list_share(&job.runs, table->runs.items, table->runs.count, err);
    if (status == RAMET_OK) status = rt_runs_span(&staging, table->schema, &job.runs, err);
    if (status == RAMET_OK && staging.created.count > 0) {
        rt_write write = {.plan = plan_spans,
                          .context = &job,
                          .staging = &staging,
                          .staged_at = head->point.position};
        status = rt_branch_write(branch, &write, NULL, NULL, err);
    }
    rt_staging_discard(&staging);
    rt_run_list_release(&job.runs);
    if (status != RAMET_OK)
        rt_error_prefix(err, "indexing the keys of table \"%s\"", table->schema->name);
    return status;
}

/* With nobody else at work, a file that is gone is damage. */
static ramet_status judge_expiry(rt_branch *branch, const rt_snapshot *seen) {
    rt_snapshot *head = NULL;
    bool moved = rt_branch_head(branch, true, &head, NULL) == RAMET_OK &&
                 head->point.position != seen->point.position;
    rt_unref(head);
    return moved ? RAMET_OK : RAMET_CORRUPT;
}

ramet_status rt_branch_span_keys(rt_branch *branch, ramet_error *err) {
    rt_snapshot *head = NULL;
    ramet_status status = rt_branch_head(branch, false, &head, err);
    if (status == RAMET_OK) status = rt_capabilities_check(head->needs, true, err);
    for (size_t i = 0; status == RAMET_OK && i < head->tables.count; i++) {
        status = span_table(branch, head, rt_tables_at(&head->tables, i), err);
        if (status == RAMET_EXPIRED) status = judge_expiry(branch, head);
    }
    rt_unref(head);
    return status;
}
