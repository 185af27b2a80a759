/* Updating and deleting the rows that keys or a filter select. */
#include "arrow/shape.h"
#include "base/env.h"
#include "read/lookup.h"
#include "read/selector.h"
#include "state/payloads.h"
#include "write/edit.h"

/* Rows are read this many at a time, which bounds the memory that wide ones take. */
enum { UPDATED_ROWS = 8192 };

static ramet_status select_by_filter(const rt_bases *bases, const rt_table *table,
                                     const ramet_selection *selection, rt_pick_list *rows,
                                     ramet_error *err) {
    ramet_read_options options = {.where = selection->where,
                                  .params = selection->params,
                                  .param_count = selection->param_count};
    rt_selector *selector = NULL;
    ramet_status status = rt_selector_new(bases, table, &options, &(rt_columns){0}, &selector, err);
    while (status == RAMET_OK) {
        rt_stretch stretch;
        bool found;
        status = rt_selector_next(selector, &stretch, &found, err);
        if (status != RAMET_OK || !found) break;
        status = rt_selector_refine(selector, &stretch, err);
        if (status == RAMET_OK && !rt_vec_reserve(rows, rows->count + stretch.count)) {
            status = rt_no_memory(err);
        }
        for (size_t i = 0; i < stretch.count && status == RAMET_OK; i++) {
            rows->items[rows->count++] = (rt_pick){stretch.run, rt_stretch_row(&stretch, i)};
        }
        rt_stretch_release(&stretch);
        if (status == RAMET_OK) status = rt_progress("filter", rows->count, 0, err);
    }
    rt_unref(selector);
    return status;
}

static ramet_status select_by_keys(const rt_bases *bases, const rt_table *table,
                                   const ramet_selection *selection, rt_pick_list *rows,
                                   ramet_error *err) {
    if (selection->key_count == 0) return RAMET_OK;
    if (!rt_vec_reserve(rows, selection->key_count)) return rt_no_memory(err);
    ramet_status status = rt_table_locate_values(bases, table, selection->keys,
                                                 selection->key_count, false, rows->items, err);
    if (status == RAMET_OK) rows->count = rt_picks_sort(rows->items, selection->key_count);
    return status;
}

static ramet_status select_rows(const void *context, const rt_bases *bases, const rt_table *table,
                                rt_pick_list *rows, ramet_error *err) {
    const ramet_selection *selection = context;
    return (selection->where ? select_by_filter : select_by_keys)(bases, table, selection, rows,
                                                                  err);
}

typedef struct {
    const rt_change_plan *plan;
    const rt_bases *bases;
    const rt_table *table;
    rt_columns kept; /* Read from the old rows. */
    rt_columns all;  /* Those, then the ones that are set. */
    rt_column **values;
    rt_run_writer *writer;
} updating;

static ramet_status choose_columns(updating *job, bool *sets_key, ramet_error *err) {
    const rt_schema *schema = job->table->schema;
    const rt_columns *set = job->plan->columns;
    for (size_t i = 0; i < schema->count; i++) {
        const rt_column_def *column = &schema->columns[i];
        if (!rt_columns_have(set, column->id) && !rt_vec_push(&job->kept, column))
            return rt_no_memory(err);
    }
    ramet_status status = rt_columns_add(&job->all, &job->kept, err);
    for (size_t i = 0; i < set->count && status == RAMET_OK; i++) {
        const rt_column_def *column = rt_schema_by_id(schema, set->items[i]->id);
        if (!column) {
            return rt_fail(err, RAMET_INVALID, "column \"%s\" was dropped",
                           set->items[i]->field.name);
        }
        *sets_key = *sets_key || rt_schema_is_key(schema, column);
        if (!rt_vec_push(&job->all, column)) status = rt_no_memory(err);
    }
    job->values = rt_calloc(job->all.count, sizeof *job->values);
    return status == RAMET_OK && !job->values ? rt_no_memory(err) : status;
}

static ramet_status write_batch(updating *job, const rt_column *old, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->kept.count; i++) job->values[i] = rt_ref(old->children[i]);
    for (size_t i = job->kept.count; i < job->all.count && status == RAMET_OK; i++) {
        rt_field field = rt_stored_field(job->all.items[i]);
        status = rt_shape(NULL, old->length, &field, job->plan->values[i - job->kept.count],
                          &job->values[i], err);
    }
    if (status == RAMET_OK) status = job->writer->add(job->writer, job->values, err);
    for (size_t i = 0; i < job->all.count; i++) {
        rt_unref(job->values[i]);
        job->values[i] = NULL;
    }
    return status;
}

static ramet_status write_rows(updating *job, const rt_pick_list *rows, ramet_error *err) {
    size_t row_bytes = 1;
    for (size_t i = 0; i < job->plan->columns->count; i++)
        row_bytes += rt_column_bytes(job->plan->values[i]);
    size_t step = RT_MIN(RT_GROUP_BYTES / row_bytes + 1, UPDATED_ROWS);
    ramet_status status = RAMET_OK;
    for (size_t first = 0; first < rows->count && status == RAMET_OK; first += step) {
        rt_stream *old = NULL;
        status = rt_table_gather(job->bases, job->table, &job->kept, rows->items + first,
                                 RT_MIN(rows->count - first, step), false, &old, err);
        for (rt_column *batch;
             status == RAMET_OK && (status = old->next(old, &batch, err)) == RAMET_OK && batch;) {
            status = write_batch(job, batch, err);
            rt_unref(batch);
        }
        rt_unref(old);
        if (status == RAMET_OK && first > 0)
            status = rt_progress("update", first, rows->count, err);
    }
    return status;
}

/* Writes the new versions of `rows`. */
static ramet_status rewrite_rows(updating *job, rt_draft *draft, const rt_pick_list *rows,
                                 rt_run_list *runs, bool *sets_key, ramet_error *err) {
    rt_table_writer to;
    ramet_status status =
        rt_table_writer_start(&to, job->table, &draft->staging, 0, job->plan->memory_bytes, err);
    if (status == RAMET_OK) status = choose_columns(job, sets_key, err);
    if (status == RAMET_OK) {
        status = rt_run_writer_new(&to.destination, &job->all, rt_commit_stamp(draft->id), true,
                                   &job->writer, err);
    }
    if (status == RAMET_OK) status = write_rows(job, rows, err);
    if (status == RAMET_OK) status = job->writer->finish(job->writer, runs, err);
    rt_unref(job->writer);
    rt_free(job->values);
    rt_free(job->all.items);
    rt_free(job->kept.items);
    return rt_table_writer_end(&to, status, err);
}

ramet_status rt_plan_change(void *change_plan, rt_draft *draft, ramet_error *err) {
    const rt_change_plan *plan = change_plan;
    const ramet_selection *selection = plan->selection;
    updating job = {.plan = plan, .bases = draft->snapshot->bases};
    rt_pick_list rows = {0};
    rt_run_list runs = {0};
    bool sets_key = false;
    ramet_status status = rt_snapshot_get(draft->snapshot, plan->table, &job.table, err);
    if (status != RAMET_OK) return status;
    draft->choice = (rt_choice){select_rows, selection, plan->table};
    status = select_rows(selection, job.bases, job.table, &rows, err);
    if (status == RAMET_OK && plan->columns && rows.count > 0) {
        status = rewrite_rows(&job, draft, &rows, &runs, &sets_key, err);
    }
    if (status == RAMET_OK)
        status = rt_draft_delete(draft, plan->table, rows.items, rows.count, NULL, err);
    if (status == RAMET_OK) {
        rt_put_plan put = {plan->table, plan->memory_bytes, RAMET_INSERT,
                           runs.items,  runs.count,         sets_key};
        status = rt_plan_put(&put, draft, err);
    }
    draft->rows = rows.count;
    rt_run_list_release(&runs);
    rt_free(rows.items);
    return status;
}
