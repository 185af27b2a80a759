/* Inserting and upserting runs. */
#include "base/env.h"
#include "read/lookup.h"
#include "segment/read.h"
#include "write/complete.h"

typedef struct {
    const rt_put_plan *plan;
    rt_draft *draft;
    const rt_table *table;
    const rt_run *run;
    uint64_t first_row; /* Of the run, in the user's input. */
    rt_pick_list old;   /* For each row of the run, the table's row with its key. */
    bool any_old;
} putting;

static ramet_status refuse_row(const putting *job, uint32_t row, ramet_status status,
                               const char *problem, const char *detail, ramet_error *err) {
    rt_buf key = {0};
    rt_run_describe_key(job->draft->snapshot->bases, job->table->schema, job->run, row, &key);
    rt_error_set(err, "table \"%s\", row %" PRIu64 ": key %s %s%s", job->table->schema->name,
                 job->first_row + row, rt_buf_text(&key), problem, detail);
    rt_buf_release(&key);
    return status;
}

static ramet_status check_no_repeats(const putting *job, ramet_error *err) {
    if (!job->run->deleted) return RAMET_OK;
    uint32_t row = 0;
    while (!rt_bitmap_has(job->run->deleted, row)) row++;
    return refuse_row(job, row, RAMET_EXISTS, "is a duplicate: it comes again later in the input",
                      "", err);
}

/* Judging by their key ranges alone, which spares a load in key order every lookup. */
static bool may_share_keys(const rt_table *table, const rt_run *run) {
    for (size_t i = 0; i < table->runs.count; i++) {
        const rt_segment *other = table->runs.items[i]->segment;
        if (!run->segment || !other ||
            (rt_bytes_compare(run->segment->keys.min, other->keys.max) <= 0 &&
             rt_bytes_compare(other->keys.min, run->segment->keys.max) <= 0)) {
            return true;
        }
    }
    return false;
}

/* Stretches of the run whose keys are looked up side by side. */
enum { WAVE_STRETCHES = 8 };

typedef struct {
    putting *job;
    uint32_t starts[WAVE_STRETCHES + 1];
} wave;

static ramet_status locate_stretch(void *context, size_t index, ramet_error *err) {
    const wave *stretches = context;
    const putting *job = stretches->job;
    const rt_bases *bases = job->draft->snapshot->bases;
    rt_run_reader reader = rt_run_reader_of(bases, job->run);
    reader.once = true;
    rt_keys keys = {0};
    uint32_t first = stretches->starts[index];
    uint32_t end;
    ramet_status status = rt_run_keys(&reader, job->table->schema, first, &end, &keys, err);
    if (status == RAMET_OK)
        status = rt_table_locate_many(bases, job->table, &keys, job->old.items + first, err);
    rt_keys_release(&keys);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status locate_wave(putting *job, uint32_t first, uint32_t *end, ramet_error *err) {
    const rt_columns key = rt_schema_key(job->table->schema);
    rt_run_reader reader = rt_run_reader_of(job->draft->snapshot->bases, job->run);
    wave stretches = {job, {first}};
    size_t count = 0;
    ramet_status status = RAMET_OK;
    for (*end = first; status == RAMET_OK && *end < job->run->rows && count < WAVE_STRETCHES;) {
        *end = job->run->rows;
        status = rt_run_stretch(&reader, &key, stretches.starts[count], end, err);
        stretches.starts[++count] = *end;
    }
    rt_run_reader_release(&reader);
    if (status != RAMET_OK) return status;
    return rt_parallel(RT_POOL_CPU, count, locate_stretch, &stretches, err);
}

static ramet_status find_old_rows(putting *job, ramet_error *err) {
    const rt_run *run = job->run;
    if (!job->plan->given_keys || !may_share_keys(job->table, run)) return RAMET_OK;
    if (!rt_vec_reserve(&job->old, run->rows)) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        status = locate_wave(job, first, &end, err);
        for (uint32_t row = first; row < end && status == RAMET_OK; row++) {
            if (job->old.items[row].part == RT_NO_PART) continue;
            job->any_old = true;
            if (job->plan->mode == RAMET_UPSERT) break;
            status = refuse_row(job, row, RAMET_EXISTS, "is a duplicate: it exists already",
                                "; upsert replaces a row", err);
        }
        if (status == RAMET_OK && end < run->rows)
            status = rt_progress("keys", end, run->rows, err);
    }
    return status;
}

/* A new row must be able to do without each column that the run leaves out. */
static ramet_status check_missing(const putting *job, ramet_error *err) {
    const rt_schema *schema = job->table->schema;
    for (const rt_column_def *column = schema->columns; column < schema->columns + schema->count;
         column++) {
        if (!rt_column_is_required(column) || rt_run_has_column(job->run, column->id)) continue;
        for (uint32_t row = 0; row < job->run->rows; row++) {
            if (job->any_old && job->old.items[row].part != RT_NO_PART) continue;
            return refuse_row(job, row, RAMET_INVALID, "is new, so it needs a value for column ",
                              column->field.name, err);
        }
    }
    return RAMET_OK;
}

static ramet_status put_run(putting *job, ramet_error *err) {
    uint64_t table = job->plan->table;
    rt_run_list runs = {0};
    ramet_status status = job->plan->mode == RAMET_INSERT ? check_no_repeats(job, err) : RAMET_OK;
    if (status == RAMET_OK) status = find_old_rows(job, err);
    if (status == RAMET_OK) status = check_missing(job, err);
    if (status == RAMET_OK) {
        status = job->any_old ? rt_complete_run(job->plan, job->draft, job->table, job->run,
                                                job->old.items, &runs, err)
                              : rt_run_list_add(&runs, rt_ref(job->run), err);
    }
    if (status == RAMET_OK && job->any_old) {
        status = rt_draft_delete(job->draft, table, job->old.items, job->run->rows, NULL, err);
    }
    if (status == RAMET_OK)
        status = rt_draft_append(job->draft, table, runs.items, runs.count, err);
    rt_run_list_release(&runs);
    return status;
}

ramet_status rt_plan_put(void *put_plan, rt_draft *draft, ramet_error *err) {
    const rt_put_plan *plan = put_plan;
    putting job = {.plan = plan, .draft = draft, .first_row = plan->first_row};
    ramet_status status = rt_snapshot_get(draft->snapshot, plan->table, &job.table, err);
    for (size_t i = 0; i < plan->run_count && status == RAMET_OK; i++) {
        job.table = rt_snapshot_table(draft->snapshot, plan->table);
        job.run = plan->runs[i];
        job.any_old = false;
        status = put_run(&job, err);
        job.first_row += job.run->rows;
        draft->rows += rt_run_live(job.run);
    }
    rt_free(job.old.items);
    return status;
}
