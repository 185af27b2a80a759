#include "remote/carry.h"

#include "arrow/digest.h"
#include "base/env.h"
#include "merge/standing.h"
#include "write/restore.h"

/* Walks a table that is to become `want`. Its rows that `want` starts with stay, in their order. */
typedef struct {
    const rt_table *want;
    size_t run; /* The next live row of `want`. */
    uint32_t row;
    rt_pick_list deleted;
    bool fits; /* No segment has to go. */
} aligning;

static const rt_run *wanted_run(aligning *job) {
    for (; job->run < job->want->runs.count; job->run++, job->row = 0) {
        const rt_run *run = job->want->runs.items[job->run];
        if (run->segment && job->row == 0) return run;
        while (job->row < run->rows && rt_bitmap_has(run->deleted, job->row)) job->row++;
        if (job->row < run->rows) return run;
    }
    return NULL;
}

static uint64_t stamp_of(const rt_run *run, uint32_t row) {
    const rt_column *stamps = run->stamp ? NULL : rt_log_rows_find(run->logged, 0);
    return stamps ? rt_uint_at(stamps->values.data, sizeof(uint64_t), row) : run->stamp;
}

static bool is_wanted_row(aligning *job, const rt_run *run, uint32_t row) {
    const rt_run *other = wanted_run(job);
    if (!other || !other->logged || stamp_of(run, row) != stamp_of(other, job->row)) return false;
    for (size_t i = 0; i < job->want->schema->key_count; i++) {
        const rt_column *a = rt_log_rows_find(run->logged, job->want->schema->key_ids[i]);
        const rt_column *b = rt_log_rows_find(other->logged, job->want->schema->key_ids[i]);
        if (!a || !b || !rt_type_equal(a->type, b->type) || !rt_rows_equal(a, row, b, job->row))
            return false;
    }
    job->row++;
    return true;
}

static ramet_status same_files(const rt_run *a, const rt_run *b, bool *same, ramet_error *err) {
    rt_buf left = {0};
    rt_buf right = {0};
    rt_segment_encode(a->segment, &left);
    if (b && b->segment && a->stamp == b->stamp) rt_segment_encode(b->segment, &right);
    *same = rt_bytes_equal(rt_buf_bytes(&left), rt_buf_bytes(&right));
    ramet_status status = left.failed || right.failed ? rt_no_memory(err) : RAMET_OK;
    rt_buf_release(&left);
    rt_buf_release(&right);
    return status;
}

static ramet_status align_run(aligning *job, const rt_run *run, uint32_t index, ramet_error *err) {
    rt_row_list rows = {0};
    ramet_status status = RAMET_OK;
    for (uint32_t row = 0; run->logged && row < run->rows && status == RAMET_OK; row++) {
        if (rt_bitmap_has(run->deleted, row) || is_wanted_row(job, run, row)) continue;
        if (!rt_vec_push(&rows, row)) status = rt_no_memory(err);
    }
    const rt_run *other = wanted_run(job);
    if (run->segment) status = same_files(run, other, &job->fits, err);
    if (run->segment && job->fits && status == RAMET_OK) {
        status = rt_bitmap_subtract(other->deleted, run->deleted, &rows, err);
        job->fits = rt_run_live(other) + rows.count == rt_run_live(run);
        job->run++;
    }
    for (size_t i = 0; i < rows.count && status == RAMET_OK; i++) {
        if (!rt_vec_push(&job->deleted, (rt_pick){index, rows.items[i]}))
            status = rt_no_memory(err);
    }
    rt_free(rows.items);
    return status;
}

static ramet_status append_rest(aligning *job, rt_draft *draft, ramet_error *err) {
    const rt_schema *schema = job->want->schema;
    rt_run_list runs = {0};
    ramet_status status = RAMET_OK;
    for (; status == RAMET_OK && wanted_run(job); job->run++, job->row = 0) {
        rt_run **run = &job->want->runs.items[job->run];
        rt_run *rest = job->row ? NULL : rt_ref(*run);
        if (!rest)
            status = rt_run_join(schema, run, 1, job->row, (*run)->rows - job->row, &rest, err);
        if (status == RAMET_OK)
            status = rest ? rt_run_list_add(&runs, rest, err) : rt_no_memory(err);
    }
    if (status == RAMET_OK)
        status = rt_draft_append(draft, schema->table_id, runs.items, runs.count, err);
    rt_run_list_release(&runs);
    return status;
}

/* Nobody may ever flush the receiver, so it starts afresh once its log has many dead rows. */
static bool is_cluttered(const rt_table *have, const rt_table *want) {
    rt_totals had = {0};
    rt_totals wanted = {0};
    rt_table_total(have, &had);
    rt_table_total(want, &wanted);
    return had.log_bytes > 2 * wanted.log_bytes +
                               RT_MIN(rt_listing_bytes(wanted), rt_env.maintenance.flush_bytes / 4);
}

static ramet_status carry_table(rt_draft *draft, const rt_table *want, ramet_error *err) {
    uint64_t id = want->schema->table_id;
    const rt_table *have = rt_snapshot_table(draft->snapshot, id);
    aligning job = {.want = want, .fits = have && !is_cluttered(have, want)};
    ramet_status status = RAMET_OK;
    for (uint32_t i = 0; job.fits && i < have->runs.count && status == RAMET_OK; i++)
        status = align_run(&job, have->runs.items[i], i, err);
    if (status == RAMET_OK && !job.fits) {
        status = rt_draft_take_table(draft, want->schema, want, err);
    } else if (status == RAMET_OK) {
        status = rt_draft_delete(draft, id, job.deleted.items, job.deleted.count, NULL, err);
        if (status == RAMET_OK) status = append_rest(&job, draft, err);
    }
    rt_free(job.deleted.items);
    return status;
}

ramet_status rt_plan_carry(void *carry, rt_draft *draft, ramet_error *err) {
    rt_carry *job = carry;
    const rt_snapshot *source = job->source;
    const rt_snapshot *head = draft->base;
    bool done = false;
    bool safe = false;
    ramet_status status = rt_contains(job->local, head, source, &done, err);
    if (status != RAMET_OK || done) return status;
    status = rt_contains(job->local, source, head, &safe, err);
    job->refused = status == RAMET_OK && !safe;
    if (job->refused) return rt_fail(err, RAMET_CONFLICT, "the branch has moved");
    if (status == RAMET_OK)
        status = rt_essence(job->local, source, &draft->merged, &draft->merged_version, err);
    if (status == RAMET_OK) status = rt_draft_draw_on(draft, source, err);
    /* Every drop comes first, since a table may need the name that another has now. */
    for (size_t i = 0; i < head->tables.count && status == RAMET_OK; i++) {
        const rt_schema *schema = rt_tables_at(&head->tables, i)->schema;
        const rt_table *want = rt_snapshot_table(source, schema->table_id);
        if (!want || want->schema->revision != schema->revision)
            status = rt_draft_drop(draft, schema->table_id, err);
    }
    for (size_t i = 0; i < source->tables.count && status == RAMET_OK; i++)
        status = carry_table(draft, rt_tables_at(&source->tables, i), err);
    return status;
}
