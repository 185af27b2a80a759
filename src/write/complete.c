#include "write/complete.h"

#include "segment/derivation.h"
#include "state/payloads.h"
#include "write/revise.h"

enum { FEW_RUNS = 8 };

/* Rows of a run that is not in the table yet, and the rows that they replace. */
typedef struct {
    const rt_run *run;
    rt_table *input; /* Holds only that run. */
    rt_pick_list rows;
    rt_rows old;
    rt_columns given;
    rt_editor editor;
} completion;

static void release_completion(completion *job) {
    rt_editor_release(&job->editor);
    rt_free(job->given.items);
    rt_free(job->rows.items);
    rt_unref(job->input);
}

static bool concerns_derived(const rt_schema *schema, const rt_column_def *column) {
    return column->derivation || rt_schema_dependent(schema, column->id);
}

/* Lists the run's rows, deleted ones too if `all_rows`, and opens the editor on its columns: all,
 * or those that decide which derived cells stay. */
static ramet_status open_editor(completion *job, bool all_rows, bool all_columns,
                                ramet_error *err) {
    const rt_schema *schema = job->old.table->schema;
    rt_editor_release(&job->editor);
    job->rows.count = job->given.count = 0;
    for (const rt_column_def *column = schema->columns; column < schema->columns + schema->count;
         column++) {
        if (!rt_run_has_column(job->run, column->id)) continue;
        if (!all_columns && !concerns_derived(schema, column)) continue;
        if (!rt_vec_push(&job->given, column)) return rt_no_memory(err);
    }
    rt_stream *values = NULL;
    ramet_status status =
        job->input ? RAMET_OK : rt_table_of_runs(schema, (rt_run **)&job->run, 1, &job->input, err);
    if (status == RAMET_OK) status = rt_table_list_rows(job->input, 0, all_rows, &job->rows, err);
    if (status == RAMET_OK && job->given.count > 0) {
        status = rt_table_gather_lazily(job->old.bases, job->input, &job->given, job->rows.items,
                                        job->rows.count, &values, err);
    }
    if (status != RAMET_OK) return status;
    return rt_editor_open(&job->editor, schema, &job->given, values, RT_GIVEN_ROWS, err);
}

/* Adds one file to the run's own, so that what was given is not written again. */
static ramet_status extend_run(completion *job, const rt_revision *to, ramet_error *err) {
    const rt_schema *schema = job->old.table->schema;
    rt_columns added = {0};
    rt_run_writer *writer = NULL;
    ramet_status status = open_editor(job, true, false, err);
    for (size_t i = 0; i < schema->count && status == RAMET_OK; i++) {
        const rt_column_def *column = &schema->columns[i];
        bool stays = rt_run_has_column(job->run, column->id) &&
                     !rt_columns_have(&job->editor.stale, column->id);
        if (!stays && !rt_vec_push(&added, column)) status = rt_no_memory(err);
    }
    if (status == RAMET_OK) {
        status = rt_run_extender_new(to->destination, job->run, &added, 0, &writer, err);
    }
    if (status == RAMET_OK) status = rt_editor_write(&job->editor, job->old, &added, writer, err);
    if (status == RAMET_OK) status = writer->finish(writer, to->runs, err);
    rt_unref(writer);
    rt_free(added.items);
    return status;
}

static ramet_status write_whole_rows(completion *job, const rt_revision *to, ramet_error *err) {
    rt_rows old = job->old;
    rt_pick *live = job->run->deleted ? rt_malloc_array(job->rows.count, sizeof *live) : NULL;
    if (job->run->deleted) {
        if (!live) return rt_no_memory(err);
        for (size_t i = 0; i < job->rows.count; i++) live[i] = old.picks[job->rows.items[i].row];
        old = (rt_rows){old.bases, old.table, live, job->rows.count};
    }
    bool revises = job->run->logged;
    ramet_status status = revises ? RAMET_OK : rt_revise_shares(&job->editor, old, &revises, err);
    if (status == RAMET_OK) {
        status = revises ? rt_revise(to, &job->editor, old, err) : extend_run(job, to, err);
    }
    rt_free(live);
    return status;
}

static bool is_whole(const rt_schema *schema, const rt_run *run) {
    for (size_t i = 0; i < schema->count; i++) {
        if (!rt_run_has_column(run, schema->columns[i].id)) return false;
    }
    return true;
}

ramet_status rt_complete_run(const rt_put_plan *plan, rt_draft *draft, const rt_table *table,
                             const rt_run *run, const rt_pick *old, rt_run_list *out,
                             ramet_error *err) {
    bool whole = is_whole(table->schema, run);
    if (whole && table->schema->derived.count == 0) {
        return rt_run_list_add(out, rt_ref(run), err);
    }
    completion job = {.run = run, .old = {draft->snapshot->bases, table, old, run->rows}};
    rt_table_writer writer;
    ramet_status status =
        rt_table_writer_start(&writer, table, &draft->staging, 0, plan->memory_bytes, err);
    if (status == RAMET_OK) status = open_editor(&job, false, true, err);
    if (status == RAMET_OK) {
        const rt_revision to = {draft, &writer.destination, plan->may_log, out};
        status = whole && job.editor.stale.count == 0 ? rt_run_list_add(out, rt_ref(run), err)
                                                      : write_whole_rows(&job, &to, err);
    }
    release_completion(&job);
    return rt_table_writer_end(&writer, status, err);
}

/* Logged runs on their way to become one. All zero but the first three is empty. */
typedef struct {
    const rt_put_plan *plan;
    rt_draft *draft;
    uint64_t first_row; /* Of the next rows to put, in the user's input. */
    rt_table_writer to;
    rt_columns all;
    rt_run_writer *writer;
    rt_map keys;
} joining;

static ramet_status put_runs(joining *job, rt_run *const *runs, size_t count, ramet_error *err) {
    rt_put_plan part = *job->plan;
    part.runs = runs;
    part.run_count = count;
    part.first_row = job->first_row;
    for (size_t i = 0; i < count; i++) job->first_row += runs[i]->rows;
    return rt_plan_put(&part, job->draft, err);
}

static ramet_status put_joined(joining *job, ramet_status status, ramet_error *err) {
    rt_run_list runs = {0};
    if (status == RAMET_OK && job->writer) status = job->writer->finish(job->writer, &runs, err);
    rt_unref(job->writer);
    job->writer = NULL;
    job->all.count = 0;
    rt_map_release(&job->keys);
    status = rt_table_writer_end(&job->to, status, err);
    if (status == RAMET_OK && runs.count > 0) status = put_runs(job, runs.items, runs.count, err);
    rt_run_list_release(&runs);
    return status;
}

static ramet_status start_joining(joining *job, ramet_error *err) {
    const rt_put_plan *plan = job->plan;
    const rt_table *table;
    ramet_status status = rt_snapshot_get(job->draft->snapshot, plan->table, &table, err);
    if (status != RAMET_OK) return status;
    status =
        rt_table_writer_start(&job->to, table, &job->draft->staging, 0, plan->memory_bytes, err);
    if (status == RAMET_OK) status = rt_columns_all(&job->all, table->schema, err);
    if (status != RAMET_OK) return status;
    return rt_run_writer_new(&job->to.destination, &job->all, rt_commit_stamp(job->draft->id),
                             plan->may_log && rt_draft_may_log(job->draft), &job->writer, err);
}

/* Whether a row of `run` builds on one that is waiting to be put. */
static bool repeats_key(const joining *job, const rt_run *run) {
    const rt_map *keys = &run->logged->keys;
    for (size_t i = 0; i < keys->entries.count; i++) {
        if (rt_map_find(&job->keys, rt_map_key(keys, i))) return true;
    }
    return false;
}

static ramet_status note_keys(joining *job, const rt_run *run, ramet_error *err) {
    const rt_map *keys = &run->logged->keys;
    for (size_t i = 0; i < keys->entries.count; i++) {
        if (!rt_map_insert(&job->keys, rt_map_key(keys, i), NULL)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

static bool lacks_required_value(const completion *part) {
    const rt_schema *schema = part->old.table->schema;
    bool any_new = false;
    for (size_t i = 0; i < part->old.count; i++) any_new |= part->old.picks[i].part == RT_NO_PART;
    for (size_t i = 0; any_new && i < schema->count; i++) {
        const rt_column_def *column = &schema->columns[i];
        if (rt_column_is_required(column) && !rt_run_has_column(part->run, column->id)) return true;
    }
    return false;
}

static ramet_status join_run(joining *job, rt_run *run, ramet_error *err) {
    bool upserts = job->plan->mode == RAMET_UPSERT;
    ramet_status status = repeats_key(job, run) ? put_joined(job, RAMET_OK, err) : RAMET_OK;
    if (status == RAMET_OK && !job->writer) status = start_joining(job, err);
    if (status == RAMET_OK && upserts) status = note_keys(job, run, err);
    if (status != RAMET_OK) return status;
    rt_pick *old = rt_malloc_array(run->rows, sizeof *old);
    if (!old) return rt_no_memory(err);
    for (size_t i = 0; i < run->rows; i++) old[i] = (rt_pick){RT_NO_PART, 0};
    completion part = {.run = run,
                       .old = {job->draft->snapshot->bases, job->to.table, old, run->rows}};
    status = open_editor(&part, true, true, err);
    if (status == RAMET_OK && upserts) {
        const rt_rows rows = {part.old.bases, part.input, part.rows.items, run->rows};
        status = rt_rows_locate(rows, rows.bases, job->to.table, old, err);
    }
    if (status == RAMET_OK && lacks_required_value(&part)) {
        /* This fails, and names the row. */
        status = put_joined(job, RAMET_OK, err);
        if (status == RAMET_OK) status = put_runs(job, &run, 1, err);
    } else if (status == RAMET_OK) {
        status = rt_editor_write(&part.editor, part.old, &job->all, job->writer, err);
    }
    release_completion(&part);
    rt_free(old);
    return status;
}

ramet_status rt_plan_rows(const rt_put_plan *plan, rt_draft *draft, ramet_error *err) {
    if (plan->run_count == 1 ||
        (plan->run_count <= FEW_RUNS &&
         rt_runs_logged_bytes(plan->runs, plan->run_count) <= RT_SMALL_BYTES)) {
        return rt_plan_put((void *)plan, draft, err);
    }
    joining job = {.plan = plan, .draft = draft, .first_row = plan->first_row};
    ramet_status status = RAMET_OK;
    for (size_t first = 0, end; first < plan->run_count && status == RAMET_OK; first = end) {
        end = first + 1;
        if (plan->runs[first]->logged) {
            status = join_run(&job, plan->runs[first], err);
            continue;
        }
        while (end < plan->run_count && plan->runs[end]->segment) end++;
        status = put_joined(&job, RAMET_OK, err);
        if (status == RAMET_OK) status = put_runs(&job, plan->runs + first, end - first, err);
    }
    status = put_joined(&job, status, err);
    rt_free(job.all.items);
    return status;
}
