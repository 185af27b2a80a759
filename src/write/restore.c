#include "write/restore.h"

#include "write/match.h"

static ramet_status absorb(void *draft, rt_point point, ramet_error *err) {
    return rt_draft_absorb(draft, point, err);
}

ramet_status rt_draft_draw_on(rt_draft *draft, const rt_snapshot *source, ramet_error *err) {
    draft->has_source = true;
    draft->source = source->point;
    rt_draft_require(draft, source->needs);
    ramet_status status = rt_draft_bind(draft, source->bases, err);
    if (status == RAMET_OK) status = rt_draft_absorb(draft, source->point, err);
    if (status != RAMET_OK) return status;
    return rt_ancestry_each(source->absorbed, draft->base->absorbed, absorb, draft, err);
}

ramet_status rt_draft_take_table(rt_draft *draft, const rt_schema *schema, const rt_table *source,
                                 ramet_error *err) {
    uint64_t id = schema->table_id;
    rt_run_list live = {0};
    ramet_status status =
        rt_snapshot_table(draft->snapshot, id) ? rt_draft_drop(draft, id, err) : RAMET_OK;
    for (size_t i = 0; i < source->runs.count && status == RAMET_OK; i++) {
        if (rt_run_live(source->runs.items[i]) == 0) continue;
        status = rt_run_list_share(&live, &source->runs.items[i], 1, err);
    }
    if (status == RAMET_OK) status = rt_draft_create(draft, schema, err);
    if (status == RAMET_OK) status = rt_draft_append(draft, id, live.items, live.count, err);
    rt_run_list_release(&live);
    return status;
}

/* Within an epoch, a count of changes names one state, but only along one line of commits. A table
 * that both sides have only inherited is on one line too, and shows it by its files. */
static bool is_unchanged(const rt_table *now, const rt_table *then, bool one_branch) {
    if (!then || now->epoch != then->epoch || now->changes != then->changes) return false;
    if (one_branch) return true;
    if (now->schema->revision != then->schema->revision || now->runs.count != then->runs.count) {
        return false;
    }
    for (size_t i = 0; i < now->runs.count; i++) {
        const rt_run *a = now->runs.items[i];
        const rt_run *b = then->runs.items[i];
        if (a != b && (a->deleted || b->deleted || !rt_runs_have_same_files(a, b))) return false;
    }
    return true;
}

ramet_status rt_plan_restore(void *source, rt_draft *draft, ramet_error *err) {
    const rt_snapshot *wanted = source;
    const rt_snapshot *head = draft->base;
    bool one_branch = rt_id_equal(head->point.branch, wanted->point.branch);
    ramet_status status = rt_draft_draw_on(draft, wanted, err);
    /* Every drop comes first, since a table may need the name that another has now. */
    for (size_t i = 0; i < head->tables.count && status == RAMET_OK; i++) {
        const rt_table *table = rt_tables_at(&head->tables, i);
        uint64_t id = table->schema->table_id;
        if (is_unchanged(table, rt_snapshot_table(wanted, id), one_branch)) continue;
        status = rt_draft_drop(draft, id, err);
    }
    for (size_t i = 0; i < wanted->tables.count && status == RAMET_OK; i++) {
        const rt_table *table = rt_tables_at(&wanted->tables, i);
        if (rt_snapshot_table(draft->snapshot, table->schema->table_id)) continue;
        status = rt_draft_take_table(draft, table->schema, table, err);
    }
    return status;
}
