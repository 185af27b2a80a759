#include "merge/merge.h"

#include "base/json.h"
#include "merge/parts.h"
#include "state/alter.h"
#include "write/restore.h"

static ramet_status renamed(const rt_schema *schema, const char *name, rt_schema **out,
                            ramet_error *err) {
    if (strcmp(schema->name, name) != 0) {
        rt_alteration change = {.kind = RT_ALTER_RENAME_TABLE, .new_name = name};
        return rt_schema_alter(schema, &change, out, err);
    }
    *out = rt_ref(schema);
    return RAMET_OK;
}

/* A table that holds the name is waiting for a new one of its own, and does with any meanwhile. */
static ramet_status free_name(rt_draft *draft, const rt_merge_item *item, ramet_error *err) {
    const rt_table *holder = rt_snapshot_named(draft->snapshot, item->name);
    if (!holder || holder->schema->table_id == item->id) return RAMET_OK;
    rt_schema *schema = NULL;
    ramet_status status = renamed(holder->schema, rt_id_format(rt_id_random()).text, &schema, err);
    if (status == RAMET_OK) status = rt_draft_alter(draft, schema, err);
    rt_unref(schema);
    return status;
}

static ramet_status merge_table(rt_merge *merge, const rt_merge_item *item, bool they_changed,
                                ramet_error *err) {
    rt_draft *draft = merge->draft;
    const rt_table *ours = rt_merge_table(merge, RT_OURS, item->id);
    const rt_table *theirs = rt_merge_table(merge, RT_THEIRS, item->id);
    bool both = ours && theirs && they_changed;
    rt_schema *schema = NULL;
    ramet_status status = both ? rt_merge_schema(merge, item, &schema, err)
                               : renamed((ours ? ours : theirs)->schema, item->name, &schema, err);
    if (status == RAMET_OK) status = free_name(draft, item, err);
    if (status == RAMET_OK && !ours) {
        rt_totals totals = {0};
        rt_table_total(theirs, &totals);
        draft->rows += totals.live_rows;
        status = rt_draft_take_table(draft, schema, theirs, err);
    } else if (status == RAMET_OK &&
               !rt_schema_same(schema, rt_snapshot_table(draft->snapshot, item->id)->schema)) {
        status = rt_draft_alter(draft, schema, err);
    }
    if (status == RAMET_OK && both) status = rt_merge_rows(merge, schema, err);
    rt_unref(schema);
    return status;
}

static bool they_dropped_a_table(const rt_merge *merge) {
    for (size_t base = RT_BASE; base < merge->states.count; base++) {
        const rt_snapshot *state = merge->states.items[base];
        for (size_t i = 0; i < state->tables.count; i++) {
            uint64_t id = rt_tables_at(&state->tables, i)->schema->table_id;
            if (!rt_merge_table(merge, RT_THEIRS, id)) return true;
        }
    }
    return false;
}

static ramet_status apply_items(rt_merge *merge, const rt_merge_items *items, const bool *changed,
                                ramet_error *err) {
    rt_draft *draft = merge->draft;
    draft->strict = true;
    draft->merged = merge->plan->branch;
    draft->merged_version = merge->plan->theirs->version;
    ramet_status status = rt_draft_draw_on(draft, merge->plan->theirs, err);
    for (size_t i = 0; i < items->count && status == RAMET_OK; i++) {
        const rt_merge_item *item = &items->items[i];
        if (item->name || !rt_merge_table(merge, RT_OURS, item->id)) continue;
        status = rt_draft_drop(draft, item->id, err);
    }
    for (size_t i = 0; i < items->count && status == RAMET_OK; i++) {
        if (items->items[i].name) status = merge_table(merge, &items->items[i], changed[i], err);
    }
    return status;
}

/* If they changed anything there is a commit, even one that alters no row here: without it, the
 * next merge would weigh the same changes again. */
static ramet_status merge_tables(rt_merge *merge, ramet_error *err) {
    rt_merge_items items = {0};
    ramet_status status = rt_merge_names(merge, 0, &items, err);
    bool *changed = rt_calloc(items.count, sizeof *changed);
    if (status == RAMET_OK && !changed) status = rt_no_memory(err);
    for (size_t i = 0; i < items.count && status == RAMET_OK; i++) {
        status = rt_merge_table_changed(merge, RT_THEIRS, items.items[i].id, &changed[i], err);
    }
    if (status == RAMET_OK && (memchr(changed, true, items.count) || they_dropped_a_table(merge))) {
        status = apply_items(merge, &items, changed, err);
    }
    rt_free(changed);
    rt_free(items.items);
    return status;
}

static ramet_status fail_with_conflicts(rt_merge *merge, char **report, ramet_error *err) {
    rt_json_close(&merge->conflicts, ']');
    ramet_status status = rt_json_finish(&merge->conflicts, report, err);
    if (status != RAMET_OK) return status;
    rt_error_set(err, "the merge has %" PRIu64 " conflict%s", merge->conflict_count,
                 merge->conflict_count == 1 ? "" : "s");
    if (merge->listed_count < merge->conflict_count) {
        rt_error_append(err, ", of which the first %zu are listed", merge->listed_count);
    }
    rt_error_append(err, "; make the two sides agree, or let \"ours\" or \"theirs\" win");
    return RAMET_CONFLICT;
}

ramet_status rt_plan_merge(void *merge_plan, rt_draft *draft, ramet_error *err) {
    rt_merge_plan *plan = merge_plan;
    const rt_snapshot *ours = draft->base;
    const rt_snapshot *theirs = plan->theirs;
    rt_free(plan->conflicts);
    plan->conflicts = NULL;
    if (rt_snapshot_absorbed(ours, theirs->point.branch) >= theirs->point.position) return RAMET_OK;
    rt_merge merge = {.plan = plan, .draft = draft};
    ramet_status status =
        rt_vec_push(&merge.states, rt_ref(ours)) && rt_vec_push(&merge.states, rt_ref(theirs))
            ? rt_bases_union(ours->bases, theirs->bases, &merge.bases, err)
            : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_merge_find_bases(plan->repo, &merge.states, err);
    if (status == RAMET_OK) status = merge_tables(&merge, err);
    if (status == RAMET_OK && merge.conflict_count > 0) {
        status = fail_with_conflicts(&merge, &plan->conflicts, err);
    }
    rt_buf_release(&merge.conflicts);
    rt_unref_array(merge.states.items, merge.states.count);
    rt_unref(merge.bases);
    return status;
}
