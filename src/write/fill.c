/* Filling a column from others, run by run, writing only that column. */
#include "base/env.h"
#include "read/scan.h"
#include "read/selector.h"
#include "segment/read.h"
#include "state/alter.h"
#include "state/payloads.h"
#include "write/edit.h"
#include "write/intake.h"

typedef struct {
    const rt_fill_plan *plan;
    rt_draft *draft;
    const rt_table *table; /* As it was before the fill. */
    rt_columns inputs;
    rt_field input_schema; /* As stored. */
    rt_table_writer to;    /* Started, like `column`, once the column's type is known. */
    const rt_column_def *column;
    rt_run_reader reader;
    rt_run_writer *writer; /* For the run of `reader`. */
    uint32_t written;      /* Its rows so far. */
    uint64_t total;
} filling;

/* Commits to the schema that the values go in: with the column added, if it is new. */
static ramet_status settle_schema(filling *job, const rt_field *result, ramet_error *err) {
    rt_field field = {job->plan->column, result ? result->type : NULL, true,
                      result ? result->metadata : (rt_bytes){0}};
    rt_alteration change = {.kind = result ? RT_ALTER_ADD_COLUMN : RT_ALTER_NOTHING,
                            .field = &field};
    rt_schema *schema = NULL;
    ramet_status status = rt_schema_alter(job->table->schema, &change, &schema, err);
    if (status == RAMET_OK) status = rt_draft_alter(job->draft, schema, err);
    rt_unref(schema);
    if (status != RAMET_OK) return status;
    const rt_table *altered = rt_snapshot_table(job->draft->snapshot, job->plan->table);
    job->column = rt_schema_by_name(altered->schema, job->plan->column);
    return rt_table_writer_start(&job->to, altered, &job->draft->staging, 0,
                                 job->plan->memory_bytes, err);
}

/* Runs the user's function on one batch, and gives its result as stored values. */
static ramet_status call(filling *job, const rt_field *schema, const rt_column *batch,
                         rt_column **out, ramet_error *err) {
    struct ArrowSchema schemas[2] = {{0}};
    struct ArrowArray arrays[2] = {{0}};
    rt_field field = {0};
    rt_column *result = NULL;
    ramet_error cause = {"the function gave no message"};
    ramet_status status = rt_field_export(schema, &schemas[0], err);
    if (status == RAMET_OK) status = rt_column_export(batch, &arrays[0], err);
    if (status != RAMET_OK) {
        if (schemas[0].release) schemas[0].release(&schemas[0]);
        return status;
    }
    status = job->plan->fill(job->plan->context, &schemas[0], &arrays[0], &schemas[1], &arrays[1],
                             &cause);
    if (status != RAMET_OK) return rt_fail(err, status, "%s", cause.message);
    status = rt_field_import(&schemas[1], &field, err);
    if (status == RAMET_OK) status = rt_column_import(field.type, &arrays[1], &result, err);
    if (status == RAMET_OK && result->length != batch->length) {
        status = rt_fail(err, RAMET_INVALID, "the function gave %zu values for %zu rows",
                         result->length, batch->length);
    }
    if (status == RAMET_OK && !job->column) status = settle_schema(job, &field, err);
    if (status == RAMET_OK) {
        status =
            rt_store_column(&job->to.destination, job->column, result, job->draft->rows, out, err);
    }
    if (arrays[1].release) arrays[1].release(&arrays[1]);
    if (schemas[1].release) schemas[1].release(&schemas[1]);
    rt_unref(result);
    rt_field_release(&field);
    return status;
}

/* Writes the run's rows up to `end`: `values` for the live ones, and any valid value for the rest.
 */
static ramet_status write_through(filling *job, uint32_t end, rt_column *values, ramet_error *err) {
    const rt_run *run = job->reader.run;
    const rt_columns one = {&job->column, 1, 1};
    ramet_status status = RAMET_OK;
    if (!job->writer) {
        rt_run_writer *writer;
        status = rt_run_extender_new(&job->to.destination, run, &one,
                                     rt_commit_stamp(job->draft->id), &writer, err);
        if (status != RAMET_OK) return status;
        job->writer = writer;
    }
    size_t count = end - job->written;
    rt_pick *picks = rt_malloc_array(count, sizeof *picks);
    if (status == RAMET_OK && !picks) status = rt_no_memory(err);
    rt_pick filler = job->column->field.nullable ? (rt_pick){RT_NO_PART, 0} : (rt_pick){0, 0};
    for (uint32_t i = 0, live = 0; i < count && status == RAMET_OK; i++) {
        picks[i] = rt_bitmap_has(run->deleted, job->written + i) ? filler : (rt_pick){0, live++};
    }
    for (size_t done = 0; done < count && status == RAMET_OK;) {
        rt_column *spread = NULL;
        /* Gathering also copies, so that no logged row shares the user's memory. */
        status =
            rt_column_gather(values->type, &values, 1, picks + done, count - done, &spread, err);
        if (status == RAMET_OK) status = job->writer->add(job->writer, &spread, err);
        if (status == RAMET_OK) done += spread->length;
        rt_unref(spread);
    }
    job->written = end;
    rt_free(picks);
    return status;
}

static ramet_status read_inputs(filling *job, const rt_stretch *stretch, rt_stream **out,
                                ramet_error *err) {
    rt_column *batch = NULL;
    rt_stream *stored = NULL;
    ramet_status status = rt_column_new(job->input_schema.type, stretch->count, &batch, err);
    for (size_t i = 0; i < job->inputs.count && status == RAMET_OK; i++) {
        status =
            rt_stretch_read(stretch, &job->reader, job->inputs.items[i], &batch->children[i], err);
    }
    if (status == RAMET_OK) status = rt_stream_of(&job->input_schema, &batch, 1, &stored, err);
    rt_unref(batch);
    if (status != RAMET_OK) return status;
    return rt_stream_resolve(stored, job->reader.bases, &job->inputs, out, err);
}

static ramet_status fill_stretch(filling *job, const rt_stretch *stretch, ramet_error *err) {
    const rt_run *run = job->reader.run;
    rt_stream *inputs = NULL;
    ramet_status status = read_inputs(job, stretch, &inputs, err);
    for (size_t done = 0; done < stretch->count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        rt_column *values = NULL;
        status = rt_progress("fill", job->draft->rows, job->total, err);
        if (status == RAMET_OK) status = inputs->next(inputs, &batch, err);
        if (status == RAMET_OK) status = call(job, &inputs->schema, batch, &values, err);
        if (status == RAMET_OK) {
            done += batch->length;
            job->draft->rows += batch->length;
            uint32_t end = rt_stretch_row(stretch, done - 1) + 1;
            bool is_last = end - rt_bitmap_rank(run->deleted, end) == rt_run_live(run);
            status = write_through(job, is_last ? run->rows : end, values, err);
        }
        rt_unref(values);
        rt_unref(batch);
    }
    rt_unref(inputs);
    return status;
}

static ramet_status replace_run(filling *job, ramet_error *err) {
    rt_run *old = (rt_run *)job->reader.run;
    rt_run_list filled = {0};
    ramet_status status = job->writer->finish(job->writer, &filled, err);
    if (status == RAMET_OK) {
        status = rt_draft_replace(job->draft, job->table, &old, 1, filled.items, filled.count, err);
    }
    rt_run_list_release(&filled);
    rt_unref(job->writer);
    job->writer = NULL;
    job->written = 0;
    return status;
}

static ramet_status fill_runs(filling *job, ramet_error *err) {
    const rt_bases *bases = job->draft->base->bases;
    rt_selector *selector = NULL;
    ramet_status status =
        rt_selector_new(bases, job->table, &(ramet_read_options){0}, &job->inputs, &selector, err);
    while (status == RAMET_OK) {
        rt_stretch stretch;
        bool found;
        status = rt_selector_next(selector, &stretch, &found, err);
        if (status != RAMET_OK || !found) break;
        const rt_run *run = job->table->runs.items[stretch.run];
        job->reader = rt_run_reader_of(bases, run);
        status = rt_selector_refine(selector, &stretch, err);
        if (status == RAMET_OK && stretch.count > 0) status = fill_stretch(job, &stretch, err);
        if (status == RAMET_OK && job->written == run->rows) status = replace_run(job, err);
        rt_run_reader_release(&job->reader);
        rt_stretch_release(&stretch);
    }
    rt_unref(selector);
    return status;
}

ramet_status rt_plan_fill(void *fill_plan, rt_draft *draft, ramet_error *err) {
    const rt_fill_plan *plan = fill_plan;
    filling job = {.plan = plan, .draft = draft};
    ramet_status status = rt_snapshot_get(draft->base, plan->table, &job.table, err);
    if (status != RAMET_OK) return status;
    const rt_schema *schema = job.table->schema;
    const rt_column_def *existing = rt_schema_by_name(schema, plan->column);
    if (existing && rt_schema_is_key(schema, existing)) {
        return rt_fail(err, RAMET_INVALID, "column \"%s\" is in the key, so it cannot be filled",
                       plan->column);
    }
    rt_totals totals = {0};
    rt_table_total(job.table, &totals);
    job.total = totals.live_rows;
    status = rt_columns_named(&job.inputs, schema, plan->inputs, plan->input_count, err);
    if (status == RAMET_OK)
        status = rt_columns_field(&job.inputs, schema, true, &job.input_schema, err);
    if (status == RAMET_OK && existing && job.total > 0) status = settle_schema(&job, NULL, err);
    if (status == RAMET_OK) status = fill_runs(&job, err);
    if (status == RAMET_OK && !existing && job.total == 0) {
        status = rt_fail(err, RAMET_INVALID,
                         "table \"%s\" has no rows to learn the type of \"%s\" "
                         "from; add the column first",
                         schema->name, plan->column);
    }
    rt_unref(job.writer);
    rt_field_release(&job.input_schema);
    rt_free(job.inputs.items);
    return rt_table_writer_end(&job.to, status, err);
}
