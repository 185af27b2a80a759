#include "write/results.h"

#include <stdlib.h>

#include "arrow/shape.h"
#include "segment/derivation.h"
#include "state/payloads.h"
#include "write/patch.h"

typedef struct {
    const rt_results *results;
    rt_draft *draft;
    const rt_table *table;
    const rt_column_def *column; /* As that has it. */
    rt_pick *rows;               /* Of `table`, in scan order. */
    rt_pick *values;             /* For each. */
    size_t count;
} storing;

static ramet_status follow_rows(storing *job, ramet_error *err) {
    const rt_derivation *derivation = job->column->derivation;
    rt_columns watched = {.items =
                              rt_malloc_array(derivation->input_count + 1, sizeof *watched.items)};
    if (!watched.items) return rt_no_memory(err);
    watched.items[watched.count++] = job->column;
    for (size_t i = 0; i < derivation->input_count; i++) {
        const rt_column_def *input = rt_schema_by_id(job->table->schema, derivation->inputs[i].id);
        if (!rt_columns_have(&watched, input->id)) watched.items[watched.count++] = input;
    }
    ramet_status status = rt_rows_follow(job->results->seen, job->draft->base->bases, job->table,
                                         &watched, job->rows, err);
    rt_free(watched.items);
    return status;
}

typedef struct {
    uint64_t place;
    rt_pick value;
} placement;

static uint64_t place_of(rt_pick row) { return (uint64_t)row.part << 32 | row.row; }

static int compare_places(const void *a, const void *b) {
    uint64_t left = ((const placement *)a)->place;
    uint64_t right = ((const placement *)b)->place;
    return (left > right) - (left < right);
}

/* Of two values for one row, either will do. */
static ramet_status sort_rows(storing *job, ramet_error *err) {
    size_t count = job->count;
    placement *pairs = rt_malloc_array(count, sizeof *pairs);
    if (!pairs) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++)
        pairs[i] = (placement){place_of(job->rows[i]), job->values[i]};
    qsort(pairs, count, sizeof *pairs, compare_places);
    job->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && pairs[i].place == pairs[i - 1].place) continue;
        job->rows[job->count] =
            (rt_pick){(uint32_t)(pairs[i].place >> 32), (uint32_t)pairs[i].place};
        job->values[job->count++] = pairs[i].value;
    }
    rt_free(pairs);
    return RAMET_OK;
}

static ramet_status find_rows(storing *job, ramet_error *err) {
    const rt_results *results = job->results;
    job->rows = rt_malloc_array(results->seen.count, sizeof *job->rows);
    job->values = rt_malloc_array(results->seen.count, sizeof *job->values);
    ramet_status status = job->rows && job->values ? follow_rows(job, err) : rt_no_memory(err);
    bool sorted = true;
    for (size_t i = 0; i < results->seen.count && status == RAMET_OK; i++) {
        rt_pick row = job->rows[i];
        if (row.part == RT_NO_PART) continue;
        sorted &= job->count == 0 || place_of(job->rows[job->count - 1]) < place_of(row);
        job->rows[job->count] = row;
        job->values[job->count++] = results->values.picks[i];
    }
    return status != RAMET_OK || sorted ? status : sort_rows(job, err);
}

static ramet_status patch_runs(storing *job, rt_patcher *patcher, rt_editor *editor,
                               ramet_error *err) {
    rt_rows left = {job->draft->base->bases, job->table, job->rows, job->count};
    ramet_status status = RAMET_OK;
    while (left.count > 0 && status == RAMET_OK) {
        size_t count = rt_rows_count_in_run(left);
        rt_run *run = job->table->runs.items[left.picks[0].part];
        rt_run_list outputs = {0};
        status = rt_patch_run(patcher, editor, rt_rows_part(left, 0, count), &outputs, err);
        if (status == RAMET_OK) status = rt_draft_patch(job->draft, job->table, run, &outputs, err);
        rt_run_list_release(&outputs);
        left = rt_rows_part(left, count, left.count - count);
    }
    return status;
}

static ramet_status store_values(storing *job, ramet_error *err) {
    const rt_results *results = job->results;
    rt_draft *draft = job->draft;
    const rt_schema *schema = job->table->schema;
    const rt_columns one = {&job->column, 1, 1};
    rt_stream *values = NULL;
    rt_editor editor = {0};
    rt_table_writer to;
    rt_patcher patcher = {&to.destination, rt_commit_stamp(draft->id),
                          results->may_log ? RT_SMALL_BYTES : 0};
    ramet_status status =
        rt_table_writer_start(&to, job->table, &draft->staging, 0, results->memory_bytes, err);
    if (status == RAMET_OK) status = rt_draft_use(draft, results->staging, results->staged_at, err);
    /* Even with the same schema, this counts as a change of the table. */
    if (status == RAMET_OK) status = rt_draft_alter(draft, schema, err);
    if (status == RAMET_OK) {
        status = rt_table_gather_lazily(results->values.bases, results->values.table, &one,
                                        job->values, job->count, &values, err);
    }
    if (status == RAMET_OK)
        status = rt_editor_open(&editor, schema, &one, values, RT_GIVEN_VALUES, err);
    if (status == RAMET_OK) status = patch_runs(job, &patcher, &editor, err);
    rt_editor_release(&editor);
    draft->rows = job->count;
    draft->tickets = results->tickets;
    return rt_table_writer_end(&to, status, err);
}

ramet_status rt_plan_results(void *context, rt_draft *draft, ramet_error *err) {
    const rt_results *results = context;
    const rt_schema *seen = results->seen.table->schema;
    storing job = {.results = results, .draft = draft};
    ramet_status status = rt_snapshot_get(draft->base, seen->table_id, &job.table, err);
    if (status != RAMET_OK) return status;
    job.column = rt_schema_by_id(job.table->schema, results->column->id);
    if (!job.column || !rt_derivation_equal(job.column->derivation, results->column->derivation) ||
        !rt_type_widens(results->column->field.type, job.column->field.type) ||
        !rt_schema_accepts(job.table->schema, seen)) {
        return rt_fail(err, RAMET_CONFLICT,
                       "another commit dropped column \"%s\", or changed its version or its inputs",
                       results->column->field.name);
    }
    status = find_rows(&job, err);
    if (status == RAMET_OK && job.count > 0) status = store_values(&job, err);
    rt_free(job.values);
    rt_free(job.rows);
    return status;
}
