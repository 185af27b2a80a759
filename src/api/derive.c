/* Computing the null cells of a derived column, and committing them as they come.
 *
 * A pass lists those cells in one state of the table, and reads all its inputs from that state. It
 * keeps the results in memory until they are due, so none is lost to a conflict or an interrupt. */
#include "api/handles.h"
#include "arrow/shape.h"
#include "base/env.h"
#include "maintain/rewrite/compact.h"
#include "read/nulls.h"
#include "state/payloads.h"
#include "write/compute.h"
#include "write/declare.h"
#include "write/intake.h"
#include "write/results.h"

enum {
    COMMIT_INTERVAL_US = 30 * 1000 * 1000,
    /* Unless the caller sets their size, batches start here, and double while calls are quick. */
    FIRST_BATCH_ROWS = 1024,
    QUICK_CALL_US = 20 * 1000
};

/* Results that wait for their commit. All zero is empty. It must not be moved. */
typedef struct {
    rt_table *values; /* A run for each batch. */
    rt_pick_list places;
    rt_pick_list rows; /* Of the pass's state, for each of those. */
    size_t bytes;
    rt_staging staging;
    uint64_t staged_at;
    rt_table_writer to;
} waiting;

typedef struct {
    ramet_table *handle;
    ramet_derive_options given;
    ramet_write_options options;
    rt_function function;
    ramet_commit commit;
    /* The rest is for one pass. */
    rt_snapshot *state;
    const rt_table *table;
    rt_columns inputs;
    rt_declaration declaration;
    const rt_column_def *column; /* Once it is declared. */
    rt_pick_list pending;
    size_t done;
    int64_t due_us;
    waiting results;
} deriving;

static ramet_status commit_one(deriving *job, rt_write write, bool *landed, ramet_error *err) {
    ramet_commit commit = {0};
    write.options = &job->options;
    write.mode = RT_PLAN_AHEAD;
    ramet_status status = rt_store_write(job->handle->store, write, &commit, err);
    *landed = commit.id[0];
    if (!*landed) return status;
    commit.rows = job->commit.rows;
    job->commit = commit;
    job->options.check_version = false;
    return status;
}

static ramet_status declare(deriving *job, const rt_field *type, ramet_error *err) {
    rt_write write = {.operation = "derive", .plan = rt_plan_declare, .context = &job->declaration};
    job->declaration.type = type;
    bool landed;
    ramet_status status = commit_one(job, write, &landed, err);
    if (status == RAMET_OK) {
        job->column = rt_schema_by_name(job->declaration.result, job->declaration.name);
    }
    return status;
}

/* A new version keeps the column's type, unless its first result does not fit that. */
static ramet_status declare_for(deriving *job, const rt_field *type, const rt_column *result,
                                ramet_error *err) {
    const rt_column_def *old = rt_schema_by_name(job->table->schema, job->declaration.name);
    if (!old || old->blob) return declare(job, old ? NULL : type, err);
    rt_column *fitted = NULL;
    size_t bad_row;
    ramet_status status = rt_conform(result, &old->field, &fitted, &bad_row, err);
    rt_unref(fitted);
    if (status == RAMET_NO_MEMORY) return status;
    return declare(job, status == RAMET_OK ? NULL : type, err);
}

static void forget_results(waiting *results) {
    (void)rt_table_writer_end(&results->to, RAMET_CANCELLED, NULL);
    rt_staging_discard(&results->staging);
    rt_free(results->rows.items);
    rt_free(results->places.items);
    rt_unref(results->values);
    *results = (waiting){0};
}

/* Payloads are shared with the newest state that the handle knows. */
static ramet_status start_results(deriving *job, ramet_error *err) {
    waiting *results = &job->results;
    rt_snapshot *head = NULL;
    const rt_table *table = NULL;
    ramet_status status = rt_store_snapshot(job->handle->store, false, &head, err);
    if (status == RAMET_OK) status = rt_snapshot_get(head, job->handle->id, &table, err);
    if (status == RAMET_OK) {
        status = rt_table_of_runs(job->declaration.result, NULL, 0, &results->values, err);
    }
    rt_table *known = NULL;
    if (status == RAMET_OK) {
        results->staging = rt_staging_start(head->bases);
        results->staged_at = head->point.position;
        status = rt_table_of_runs(job->declaration.result, table->runs.items, table->runs.count,
                                  &known, err);
    }
    if (status == RAMET_OK) {
        status = rt_table_writer_start(&results->to, known, &results->staging, 0,
                                       job->handle->store->branch->repo->memory_bytes, err);
    }
    rt_unref(known);
    rt_unref(head);
    return status;
}

/* A null is not stored: the cell is null already. */
static ramet_status keep_result(deriving *job, const rt_column *result, ramet_error *err) {
    waiting *results = &job->results;
    rt_column *stored = NULL;
    rt_run *run = NULL;
    size_t room = results->rows.count + result->length;
    ramet_status status = results->values ? RAMET_OK : start_results(job, err);
    if (status == RAMET_OK &&
        !(rt_vec_reserve(&results->rows, room) && rt_vec_reserve(&results->places, room))) {
        status = rt_no_memory(err);
    }
    if (status == RAMET_OK) {
        status =
            rt_store_column(&results->to.destination, job->column, result, job->done, &stored, err);
    }
    if (status == RAMET_OK) status = rt_run_of_values(job->column, stored, &run, err);
    if (status == RAMET_OK) status = rt_run_list_add(&results->values->runs, run, err);
    for (uint32_t row = 0; status == RAMET_OK && row < stored->length; row++) {
        if (!rt_column_valid(stored, row)) continue;
        uint32_t part = (uint32_t)results->values->runs.count - 1;
        results->places.items[results->places.count++] = (rt_pick){part, row};
        results->rows.items[results->rows.count++] = job->pending.items[job->done + row];
    }
    if (status == RAMET_OK)
        results->bytes += rt_column_bytes(stored) + 4 * sizeof(rt_pick) * stored->length;
    rt_unref(stored);
    return status;
}

/* Only a commit that is cancelled leaves them waiting. */
static ramet_status commit_results(deriving *job, ramet_error *err) {
    waiting *results = &job->results;
    ramet_store *store = job->handle->store;
    size_t count = results->rows.count;
    rt_results plan = {.memory_bytes = store->branch->repo->memory_bytes,
                       .may_log = rt_store_may_log(store),
                       .column = job->column,
                       .seen = {job->state->bases, job->table, results->rows.items, count},
                       .values = {job->state->bases, results->values, results->places.items, count},
                       .staging = &results->staging,
                       .staged_at = results->staged_at};
    rt_write write = {.operation = "derive", .plan = rt_plan_results, .context = &plan};
    bool landed = false;
    ramet_status status = rt_table_writer_end(&results->to, RAMET_OK, err);
    if (status == RAMET_IN_DOUBT) status = RAMET_IO;
    if (status == RAMET_OK && count > 0) {
        status = commit_one(job, write, &landed, err);
        if (status == RAMET_CANCELLED) return status;
    }
    if (landed) rt_staging_release(&results->staging);
    forget_results(results);
    job->due_us = rt_env.steady_us() + job->given.commit_interval_us;
    return status;
}

static ramet_status compute_batch(deriving *job, rt_computer *computer, ramet_error *err) {
    rt_field type = {0};
    rt_column *result = NULL;
    int64_t began = rt_env.steady_us();
    ramet_status status = rt_computer_next(computer, &type, &result, err);
    size_t *batch_rows = &computer->function.batch_rows;
    if (!job->given.batch_rows && rt_env.steady_us() - began < QUICK_CALL_US) {
        *batch_rows = RT_MIN(2 * *batch_rows, (size_t)RT_GROUP_ROWS);
    }
    if (status == RAMET_OK && result->null_count < result->length) {
        if (!job->column) status = declare_for(job, &type, result, err);
        if (status == RAMET_OK) status = keep_result(job, result, err);
    }
    if (status == RAMET_OK) {
        job->done += result->length;
        job->commit.rows += result->length;
    }
    rt_unref(result);
    rt_field_release(&type);
    return status;
}

static bool is_finished(const deriving *job) {
    return job->done == job->pending.count || (job->given.declare_only && job->column);
}

static ramet_status compute_cells(deriving *job, ramet_error *err) {
    const rt_rows rows = {job->state->bases, job->table, job->pending.items, job->pending.count};
    uint64_t room = job->handle->store->branch->repo->memory_bytes / 4;
    rt_computer computer;
    job->due_us = rt_env.steady_us() + job->given.commit_interval_us;
    ramet_status status = rt_computer_open(&computer, job->function, rows, &job->inputs, err);
    while (status == RAMET_OK && !is_finished(job)) {
        status = rt_progress("derive", job->done, rows.count, err);
        if (status == RAMET_OK) status = compute_batch(job, &computer, err);
        bool due = job->results.bytes > room || rt_env.steady_us() >= job->due_us;
        if (status == RAMET_OK && (due || is_finished(job))) status = commit_results(job, err);
    }
    rt_computer_release(&computer);
    if (status == RAMET_OK)
        return job->done ? rt_progress("derive", job->done, rows.count, err) : status;
    /* What was computed before the failure is kept, and the failure is what the caller hears of. */
    rt_watcher watcher = rt_progress_set(NULL, NULL);
    (void)commit_results(job, NULL);
    rt_progress_set(watcher.report, watcher.context);
    return status;
}

/* Keeps those of `rows` that `wanted` has too. Both are in scan order. */
static void intersect(rt_pick_list *rows, const rt_pick_list *wanted) {
    size_t kept = 0;
    for (size_t i = 0, j = 0; i < rows->count && j < wanted->count;) {
        rt_pick a = rows->items[i];
        rt_pick b = wanted->items[j];
        if (a.part == b.part && a.row == b.row) rows->items[kept++] = a;
        *((a.part == b.part ? a.row <= b.row : a.part < b.part) ? &i : &j) += 1;
    }
    rows->count = kept;
}

/* Lists the rows under the filter, and declares what needs no result. So a bad filter changes
 * nothing, and neither does a function that fails at once on a new version. */
static ramet_status list_cells(deriving *job, ramet_error *err) {
    const ramet_derive_options *given = &job->given;
    const rt_bases *bases = job->state->bases;
    const rt_column_def *old = rt_schema_by_name(job->table->schema, job->declaration.name);
    const ramet_selection filter = {
        .where = given->where, .params = given->params, .param_count = given->param_count};
    bool replaces = rt_declaration_replaces(&job->declaration, old);
    bool selects = replaces || filter.where || filter.param_count;
    rt_pick_list chosen = {0};
    ramet_status status = rt_declaration_check(&job->declaration, job->table, err);
    if (status == RAMET_OK && selects) {
        status =
            rt_table_select(bases, job->table, &filter, replaces ? &job->pending : &chosen, err);
    }
    if (status != RAMET_OK || replaces) {
        rt_free(chosen.items);
        return status;
    }
    uint64_t count;
    status = declare(job, NULL, err);
    if (status == RAMET_OK && !given->declare_only) {
        status = rt_table_find_nulls(bases, job->table, job->column, &job->pending, &count, err);
    }
    if (selects) intersect(&job->pending, &chosen);
    rt_free(chosen.items);
    return status;
}

static ramet_status describe(deriving *job, ramet_error *err) {
    const ramet_derive_options *given = &job->given;
    const rt_schema *schema = job->table->schema;
    const rt_column_def *old = rt_schema_by_name(schema, job->declaration.name);
    job->declaration.seen = old ? old->id : 0;
    ramet_status status =
        rt_columns_named(&job->inputs, schema, given->inputs, given->input_count, err);
    if (status != RAMET_OK) return status;
    rt_derivation_input *inputs = rt_malloc_array(job->inputs.count, sizeof *inputs);
    if (!inputs) return rt_no_memory(err);
    for (size_t i = 0; i < job->inputs.count; i++) {
        inputs[i] = (rt_derivation_input){job->inputs.items[i]->id, job->inputs.items[i]->names};
    }
    const char *stored = old && old->derivation ? old->derivation->version : "";
    status = rt_derivation_new(given->version ? given->version : stored, inputs, job->inputs.count,
                               (rt_derivation **)&job->declaration.derivation, err);
    rt_free(inputs);
    return status;
}

static ramet_status run_pass(deriving *job, const char *name, ramet_error *err) {
    job->declaration =
        (rt_declaration){.table = job->handle->id, .name = name, .adopt = job->given.adopt};
    ramet_status status = rt_capabilities_check(job->state->needs, true, err);
    if (status == RAMET_OK && job->options.check_version &&
        job->options.expected_version != job->state->version) {
        status = rt_fail(err, RAMET_CONFLICT, "the branch is at version %" PRIu64 ", not %" PRIu64,
                         job->state->version, job->options.expected_version);
    }
    if (status == RAMET_OK) status = rt_snapshot_get(job->state, job->handle->id, &job->table, err);
    if (status == RAMET_OK) status = describe(job, err);
    if (status == RAMET_OK) status = list_cells(job, err);
    if (status == RAMET_OK) status = compute_cells(job, err);
    /* A new version holds even if it gave no value. */
    const rt_column_def *old =
        status == RAMET_OK ? rt_schema_by_name(job->table->schema, name) : NULL;
    if (old && !job->column && !rt_derivation_equal(old->derivation, job->declaration.derivation)) {
        status = declare(job, NULL, err);
    }
    forget_results(&job->results);
    rt_unref(job->declaration.result);
    rt_unref(job->declaration.derivation);
    job->column = NULL;
    job->inputs.count = job->pending.count = job->done = 0;
    return status;
}

/* A file for a range of rows outdates the sidecars of its columns. They are built once, at the end.
 */
static ramet_status build_indexes(const deriving *job, ramet_error *err) {
    ramet_store *store = job->handle->store;
    const rt_columns *derived = &job->table->schema->derived;
    bool any = false;
    for (size_t i = 0; i < derived->count; i++) any |= derived->items[i]->indexes != NULL;
    const rt_column_def *own = rt_schema_by_name(job->table->schema, job->declaration.name);
    if (store->transaction || !(any || (own && own->indexes))) return RAMET_OK;
    rt_rewrite_counts counts = {0};
    ramet_status status =
        rt_branch_rewrite(store->branch, RT_POLICY_INDEX, UINT64_MAX, &counts, err);
    if (status == RAMET_OK) rt_maintainer_index(store->maintainer);
    return status == RAMET_CONFLICT ? RAMET_OK : status;
}

static ramet_status take_options(deriving *job, const ramet_derive_options *derive,
                                 const ramet_write_options *options, ramet_error *err) {
    ramet_derive_options *given = &job->given;
    ramet_status status = rt_options(derive, given, err);
    if (status == RAMET_OK) status = rt_options(options, &job->options, err);
    if (status != RAMET_OK) return status;
    job->options.size = sizeof job->options;
    if (!given->inputs || given->input_count == 0) {
        return rt_fail(err, RAMET_INVALID, "a derived column needs at least one input");
    }
    if (!given->set_commit_interval) given->commit_interval_us = COMMIT_INTERVAL_US;
    if (given->commit_interval_us < 0) {
        return rt_fail(err, RAMET_INVALID, "the time between commits cannot be negative");
    }
    given->commit_interval_us = RT_MIN(given->commit_interval_us, INT64_MAX / 2);
    job->function.batch_rows = given->batch_rows ? given->batch_rows : FIRST_BATCH_ROWS;
    return rt_store_check_writable(job->handle->store, false, err);
}

ramet_status ramet_table_derive(ramet_table *table, const char *name, ramet_fill_fn function,
                                void *context, const ramet_derive_options *derive,
                                const ramet_write_options *options, ramet_commit *commit,
                                ramet_error *err) {
    if (!name || !function)
        return rt_fail(err, RAMET_INVALID, "deriving needs a column and a function");
    deriving job = {.handle = table, .function = {function, context, 0}};
    ramet_status status = take_options(&job, derive, options, err);
    if (status == RAMET_OK) status = rt_store_snapshot(table->store, true, &job.state, err);
    if (status == RAMET_OK) job.commit.version = job.state->version;
    /* A cleanup may take the state of a long pass. The next goes on from what was committed. */
    for (bool again = status == RAMET_OK; again;) {
        status = run_pass(&job, name, err);
        rt_snapshot *head = NULL;
        again = status == RAMET_EXPIRED &&
                rt_store_snapshot(table->store, true, &head, NULL) == RAMET_OK &&
                head->barrier != job.state->barrier;
        rt_unref(again ? job.state : head);
        if (again) job.state = head;
    }
    if (status == RAMET_OK) status = build_indexes(&job, err);
    if (commit) *commit = job.commit;
    rt_free(job.pending.items);
    rt_free(job.inputs.items);
    rt_unref(job.state);
    return status;
}
