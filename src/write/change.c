/* Updating and deleting the rows that keys or a filter select. */
#include "state/payloads.h"
#include "write/edit.h"
#include "write/revise.h"

/* The columns that are set, as the table has them now. */
static ramet_status find_columns(const rt_columns *set, const rt_schema *schema, rt_columns *out,
                                 bool *sets_key, ramet_error *err) {
    for (size_t i = 0; i < set->count; i++) {
        const rt_column_def *column = rt_schema_by_id(schema, set->items[i]->id);
        if (!column) {
            return rt_fail(err, RAMET_INVALID, "column \"%s\" was dropped",
                           set->items[i]->field.name);
        }
        *sets_key = *sets_key || rt_schema_is_key(schema, column);
        if (!rt_vec_push(out, column)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

/* Writes the new versions of `rows`. */
static ramet_status revise_rows(const rt_change_plan *plan, rt_draft *draft, rt_rows rows,
                                rt_run_list *runs, bool *sets_key, ramet_error *err) {
    const rt_schema *schema = rows.table->schema;
    rt_columns columns = {0};
    rt_stream *values = NULL;
    rt_editor editor = {0};
    rt_table_writer to;
    ramet_status status =
        rt_table_writer_start(&to, rows.table, &draft->staging, 0, plan->memory_bytes, err);
    if (status == RAMET_OK) status = find_columns(plan->columns, schema, &columns, sets_key, err);
    if (status == RAMET_OK) {
        status = plan->open_values(plan->context, rows, &columns, &to.destination, &values, err);
    }
    if (status == RAMET_OK)
        status = rt_editor_open(&editor, schema, &columns, values, RT_GIVEN_VALUES, err);
    if (status == RAMET_OK) {
        const rt_revision revision = {draft, &to.destination, plan->may_log, runs};
        status = rt_revise(&revision, &editor, rows, err);
    }
    rt_editor_release(&editor);
    rt_free(columns.items);
    return rt_table_writer_end(&to, status, err);
}

static ramet_status select_rows(const void *selection, const rt_bases *bases, const rt_table *table,
                                rt_pick_list *rows, ramet_error *err) {
    return rt_table_select(bases, table, selection, rows, err);
}

ramet_status rt_plan_change(void *change_plan, rt_draft *draft, ramet_error *err) {
    const rt_change_plan *plan = change_plan;
    const rt_bases *bases = draft->snapshot->bases;
    const rt_table *table;
    rt_pick_list rows = {0};
    rt_run_list runs = {0};
    bool sets_key = false;
    ramet_status status = rt_snapshot_get(draft->snapshot, plan->table, &table, err);
    if (status != RAMET_OK) return status;
    draft->choice = (rt_choice){select_rows, plan->selection, plan->table};
    status = rt_table_select(bases, table, plan->selection, &rows, err);
    if (status == RAMET_OK && plan->columns && rows.count > 0) {
        const rt_rows chosen = {bases, table, rows.items, rows.count};
        status = revise_rows(plan, draft, chosen, &runs, &sets_key, err);
    }
    if (status == RAMET_OK)
        status = rt_draft_delete(draft, plan->table, rows.items, rows.count, NULL, err);
    if (status == RAMET_OK && sets_key) {
        rt_put_plan put = {.table = plan->table,
                           .memory_bytes = plan->memory_bytes,
                           .mode = RAMET_INSERT,
                           .runs = runs.items,
                           .run_count = runs.count,
                           .given_keys = true};
        status = rt_plan_put(&put, draft, err);
    } else if (status == RAMET_OK) {
        status = rt_draft_append(draft, plan->table, runs.items, runs.count, err);
    }
    draft->rows = rows.count;
    rt_run_list_release(&runs);
    rt_free(rows.items);
    return status;
}
