#include "write/fill.h"

#include "base/env.h"
#include "state/alter.h"
#include "state/payloads.h"
#include "write/intake.h"
#include "write/patch.h"

typedef struct {
    rt_fill *fill;
    rt_fill_round next;
    rt_columns inputs;
    const rt_column_def *column; /* Of `next.schema`. Set, like `to`, once its type is known. */
    rt_table_writer to;
    rt_patcher patcher;
    rt_table *filled; /* The last round's result, if its values still hold. */
    uint64_t done;
    uint64_t total;
} filling;

/* The values for the live rows of one run. It lives on the stack. */
typedef struct {
    rt_stream stream;
    filling *job;
    rt_pick_list rows;
    rt_pick_list fresh; /* Those of them that the function is called for. */
    rt_pick_list known; /* For the others, their rows in `filled`. */
    size_t done;
    size_t fresh_done;
    rt_computer computer;
    rt_batch_cursor computed; /* Reads from `results`. */
    rt_batch_cursor copied;
    rt_stream results;
} run_values;

void rt_fill_round_release(rt_fill_round *round) {
    for (size_t i = 0; round->outputs && i < round->table->runs.count; i++) {
        rt_run_list_release(&round->outputs[i]);
    }
    rt_free(round->outputs);
    rt_unref(round->schema);
    rt_unref(round->bases);
    rt_unref(round->table);
    *round = (rt_fill_round){0};
}

/* Takes the reference to `schema`. */
static ramet_status settle_schema(filling *job, const rt_schema *schema, ramet_error *err) {
    const rt_fill *fill = job->fill;
    const rt_run_list *runs = &job->next.table->runs;
    job->next.schema = schema;
    job->column = rt_schema_by_name(schema, fill->column);
    rt_table *altered = NULL;
    ramet_status status = rt_table_of_runs(schema, runs->items, runs->count, &altered, err);
    if (status == RAMET_OK) {
        status =
            rt_table_writer_start(&job->to, altered, fill->staging, 0, fill->memory_bytes, err);
    }
    job->patcher =
        (rt_patcher){&job->to.destination, fill->stamp, fill->may_log ? RT_SMALL_BYTES : 0};
    rt_unref(altered);
    return status;
}

static ramet_status add_column(filling *job, const rt_field *result, ramet_error *err) {
    rt_field field = {job->fill->column, result->type, true, result->metadata};
    rt_alteration change = {.kind = RT_ALTER_ADD_COLUMN, .field = &field};
    rt_schema *schema = NULL;
    ramet_status status = rt_schema_alter(job->next.table->schema, &change, &schema, err);
    return status == RAMET_OK ? settle_schema(job, schema, err) : status;
}

static ramet_status next_result(rt_stream *stream, rt_column **out, ramet_error *err) {
    run_values *self = (run_values *)((char *)stream - offsetof(run_values, results));
    filling *job = self->job;
    rt_field field = {0};
    rt_column *result = NULL;
    rt_column *stored = NULL;
    ramet_status status = rt_progress("fill", job->done, job->total, err);
    if (status == RAMET_OK) status = rt_computer_next(&self->computer, &field, &result, err);
    if (status == RAMET_OK && !job->column) status = add_column(job, &field, err);
    if (status == RAMET_OK) {
        status =
            rt_store_column(&job->to.destination, job->column, result, job->done, &stored, err);
    }
    if (status == RAMET_OK) {
        job->done += stored->length;
        status = rt_batch_of(job->column, stored, out, err);
    }
    rt_unref(stored);
    rt_unref(result);
    rt_field_release(&field);
    return status;
}

static bool is_fresh(const run_values *self, size_t offset, size_t fresh_offset) {
    size_t fresh = self->fresh_done + fresh_offset;
    return fresh < self->fresh.count &&
           self->fresh.items[fresh].row == self->rows.items[self->done + offset].row;
}

static ramet_status next_values(rt_stream *stream, rt_column **out, ramet_error *err) {
    run_values *self = (run_values *)stream;
    bool fresh = is_fresh(self, 0, 0);
    rt_batch_cursor *source = fresh ? &self->computed : &self->copied;
    size_t most = self->rows.count - self->done;
    ramet_status status = rt_batch_cursor_peek(source, &most, err);
    if (status != RAMET_OK) return status;
    size_t count = self->known.count == 0 ? most : 1;
    while (count < most && is_fresh(self, count, fresh ? count : 0) == fresh) count++;
    self->done += count;
    self->fresh_done += fresh ? count : 0;
    return rt_batch_cursor_take(source, count, out, err);
}

/* Parts the rows into those that the last round saw with the same inputs, and the rest. */
static ramet_status find_known(run_values *self, rt_rows rows, ramet_error *err) {
    const filling *job = self->job;
    const rt_fill_round *last = &job->fill->last;
    rt_pick *then = rt_malloc_array(rows.count, sizeof *then);
    ramet_status status = then ? RAMET_OK : rt_no_memory(err);
    if (status == RAMET_OK && job->filled) {
        status = rt_rows_follow(rows, last->bases, last->table, &job->inputs, then, err);
    }
    size_t count = 0;
    for (size_t i = 0; i < rows.count && status == RAMET_OK; i++) {
        if (job->filled && then[i].part != RT_NO_PART) {
            then[count++] = then[i];
        } else if (!rt_vec_push(&self->fresh, rows.picks[i])) {
            status = rt_no_memory(err);
        }
    }
    if (status == RAMET_OK && count > 0) {
        const rt_rows seen = {last->bases, last->table, then, count};
        status = rt_vec_reserve(&self->known, count)
                     ? rt_rows_follow(seen, last->bases, job->filled, &(rt_columns){0},
                                      self->known.items, err)
                     : rt_no_memory(err);
        self->known.count = count;
    }
    rt_free(then);
    return status;
}

static ramet_status open_values(run_values *self, rt_rows rows, ramet_error *err) {
    filling *job = self->job;
    ramet_status status = find_known(self, rows, err);
    if (status == RAMET_OK && self->known.count > 0) {
        status = rt_table_gather_lazily(job->fill->last.bases, job->filled,
                                        &(rt_columns){&job->column, 1, 1}, self->known.items,
                                        self->known.count, &self->copied.stream, err);
    }
    if (status != RAMET_OK || self->fresh.count == 0) return status;
    const rt_rows fresh = {rows.bases, rows.table, self->fresh.items, self->fresh.count};
    status = rt_computer_open(&self->computer, job->fill->function, fresh, &job->inputs, err);
    self->computed.stream = rt_ref(&self->results);
    size_t count = 1;
    /* The first result gives a new column its type. */
    return status == RAMET_OK ? rt_batch_cursor_peek(&self->computed, &count, err) : status;
}

static ramet_status fill_run(filling *job, size_t index, ramet_error *err) {
    run_values values = {.stream = {.object.refs = 1, .next = next_values},
                         .job = job,
                         .results = {.object.refs = 1, .next = next_result}};
    rt_editor editor = {0};
    ramet_status status = rt_table_list_rows(job->next.table, index, false, &values.rows, err);
    const rt_rows rows = {job->next.bases, job->next.table, values.rows.items, values.rows.count};
    if (status == RAMET_OK) status = open_values(&values, rows, err);
    if (status == RAMET_OK) {
        status = rt_editor_open(&editor, job->next.schema, &(rt_columns){&job->column, 1, 1},
                                rt_ref(&values.stream), RT_GIVEN_VALUES, err);
    }
    if (status == RAMET_OK) {
        status = rt_patch_run(&job->patcher, &editor, rows, &job->next.outputs[index], err);
    }
    rt_editor_release(&editor);
    rt_batch_cursor_release(&values.copied);
    rt_batch_cursor_release(&values.computed);
    rt_computer_release(&values.computer);
    rt_free(values.known.items);
    rt_free(values.fresh.items);
    rt_free(values.rows.items);
    return status;
}

/* Takes over the last round's work on a run, if that is still there. A segment may have lost rows
 * since. */
static ramet_status keep_run(filling *job, size_t index, ramet_error *err) {
    const rt_fill_round *last = &job->fill->last;
    const rt_run *run = job->next.table->runs.items[index];
    if (!job->filled || last->schema != job->next.schema ||
        last->table->epoch != job->next.table->epoch) {
        return RAMET_OK;
    }
    size_t place = rt_table_run_of(last->table, run->serial, index);
    if (place == last->table->runs.count) return RAMET_OK;
    const rt_run *old = last->table->runs.items[place];
    const rt_run_list *outputs = &last->outputs[place];
    if (run->logged) {
        if (old->serial != run->serial || old->rows != run->rows ||
            rt_run_live(old) != rt_run_live(run)) {
            return RAMET_OK;
        }
        job->patcher.log_bytes -=
            RT_MIN(job->patcher.log_bytes, rt_runs_logged_bytes(outputs->items, outputs->count));
        return rt_run_list_share(&job->next.outputs[index], outputs->items, outputs->count, err);
    }
    const rt_run narrowed = {.segment = outputs->items[0]->segment,
                             .rows = run->rows,
                             .stamp = outputs->items[0]->stamp,
                             .deleted = run->deleted};
    rt_run *kept;
    ramet_status status = rt_run_new(&narrowed, &kept, err);
    return status == RAMET_OK ? rt_run_list_add(&job->next.outputs[index], kept, err) : status;
}

static bool is_same_column(const rt_column_def *a, const rt_column_def *b) {
    return a && b ? a->id == b->id && rt_type_equal(a->field.type, b->field.type) : a == b;
}

/* Whether the names mean what they did in the last round. */
static bool builds_on_last(const filling *job) {
    const rt_fill *fill = job->fill;
    if (!fill->last.schema) return false;
    const rt_schema *then = fill->last.table->schema;
    for (size_t i = 0; i < job->inputs.count; i++) {
        const rt_column_def *input = rt_column_whole(job->inputs.items[i]);
        if (!is_same_column(input, rt_schema_by_name(then, input->field.name))) return false;
    }
    return is_same_column(rt_schema_by_name(job->next.table->schema, fill->column),
                          rt_schema_by_name(then, fill->column));
}

/* The column that an earlier round added, in a schema that has changed since. */
static ramet_status add_column_again(filling *job, ramet_error *err) {
    const rt_schema *last = job->fill->last.schema;
    rt_schema description = *job->next.table->schema;
    rt_column_def *columns = rt_malloc_array(description.count + 1, sizeof *columns);
    if (!columns) return rt_no_memory(err);
    memcpy(columns, description.columns, description.count * sizeof *columns);
    columns[description.count++] = *rt_schema_by_name(last, job->fill->column);
    description.columns = columns;
    description.revision = rt_random64() | 1;
    rt_schema *schema = NULL;
    ramet_status status = rt_schema_new(&description, &schema, err);
    rt_free(columns);
    return status == RAMET_OK ? settle_schema(job, schema, err) : status;
}

static ramet_status start_round(filling *job, ramet_error *err) {
    const rt_fill_round *last = &job->fill->last;
    const rt_schema *schema = job->next.table->schema;
    const rt_column_def *existing = rt_schema_by_name(schema, job->fill->column);
    if (existing && rt_schema_is_key(schema, existing)) {
        return rt_fail(err, RAMET_INVALID, "column \"%s\" is in the key, so it cannot be filled",
                       job->fill->column);
    }
    if (!builds_on_last(job)) return existing ? settle_schema(job, rt_ref(schema), err) : RAMET_OK;
    ramet_status status = rt_table_new(last->schema, 0, &job->filled, err);
    for (size_t i = 0; i < last->table->runs.count && status == RAMET_OK; i++) {
        const rt_run_list *outputs = &last->outputs[i];
        status = rt_run_list_share(&job->filled->runs, outputs->items, outputs->count, err);
    }
    if (status != RAMET_OK) return status;
    if (schema->revision == last->table->schema->revision) {
        return settle_schema(job, rt_ref(last->schema), err);
    }
    return existing ? settle_schema(job, rt_ref(schema), err) : add_column_again(job, err);
}

static ramet_status run_round(filling *job, ramet_error *err) {
    const rt_fill *fill = job->fill;
    const rt_table *table = job->next.table;
    rt_totals totals = {0};
    rt_table_total(table, &totals);
    job->total = totals.live_rows;
    job->next.outputs = rt_calloc(table->runs.count, sizeof *job->next.outputs);
    if (!job->next.outputs) return rt_no_memory(err);
    ramet_status status =
        rt_columns_named(&job->inputs, table->schema, fill->inputs, fill->input_count, err);
    if (status == RAMET_OK) status = start_round(job, err);
    for (size_t i = 0; i < table->runs.count && status == RAMET_OK; i++) {
        uint64_t done = job->done + rt_run_live(table->runs.items[i]);
        if (done == job->done) continue;
        status = keep_run(job, i, err);
        if (status == RAMET_OK && job->next.outputs[i].count == 0) status = fill_run(job, i, err);
        job->done = done;
    }
    if (status != RAMET_OK || job->column) return status;
    return rt_fail(
        err, RAMET_INVALID,
        "table \"%s\" has no rows to learn the type of \"%s\" from; add the column first",
        table->schema->name, fill->column);
}

ramet_status rt_fill_advance(rt_fill *fill, const rt_snapshot *state, ramet_error *err) {
    const rt_table *table;
    ramet_status status = rt_snapshot_get(state, fill->table, &table, err);
    if (status != RAMET_OK || table == fill->last.table) return status;
    filling job = {.fill = fill, .next = {.table = rt_ref(table), .bases = rt_ref(state->bases)}};
    /* Its bindings may be newer than those of the files so far. */
    rt_staging bound = rt_staging_start(state->bases);
    status = rt_staging_absorb(fill->staging, &bound, err);
    rt_staging_release(&bound);
    if (status == RAMET_OK) status = run_round(&job, err);
    status = rt_table_writer_end(&job.to, status, err);
    rt_unref(job.filled);
    rt_free(job.inputs.items);
    rt_fill_round_release(&fill->last);
    fill->last = job.next;
    if (status != RAMET_OK) rt_fill_round_release(&fill->last);
    return status;
}

ramet_status rt_plan_fill(void *context, rt_draft *draft, ramet_error *err) {
    rt_fill *fill = context;
    const rt_fill_round *round = &fill->last;
    ramet_status status = rt_fill_advance(fill, draft->base, err);
    if (status != RAMET_OK) return status;
    draft->strict = true;
    const rt_run_list *runs = &round->table->runs;
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        if (round->outputs[i].count == 0) continue;
        /* Even with the same schema, this counts as a change of the table. */
        if (draft->rows == 0) status = rt_draft_alter(draft, round->schema, err);
        draft->rows += rt_run_live(runs->items[i]);
        if (status != RAMET_OK) break;
        status = rt_draft_patch(draft, round->table, runs->items[i], &round->outputs[i], err);
    }
    return status;
}
