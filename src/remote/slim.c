#include "remote/slim.h"

#include "blob/blocks.h"
#include "blob/read.h"
#include "state/operation.h"

typedef struct {
    rt_slimmer *slimmer; /* NULL if payloads are only counted. */
    uint64_t table;
    const rt_column_def *column;
    rt_descriptor *blob; /* The one that is being looked for. */
    size_t count;        /* Of those replaced, or counted. */
    rt_arena arena;
} slimming;

static ramet_status consider(void *context, const rt_descriptor *candidate, bool *done,
                             ramet_error *err) {
    slimming *job = context;
    const rt_bases *bases = job->slimmer->state->bases;
    rt_bytes data = job->blob->data;
    /* The record may be from before a base was bound. */
    if (candidate->size != data.len || rt_bases_find(bases, candidate->base)) return RAMET_OK;
    rt_descriptor packed = *candidate;
    rt_block_summer summer = {0};
    rt_block_summer_add(&summer, data);
    packed.path.data = (const uint8_t *)rt_arena_copy(&job->arena, candidate->path);
    ramet_status status = rt_block_summer_end(
        &summer, packed.path.data ? RAMET_OK : rt_no_memory(err), &job->arena, &packed, err);
    if (status == RAMET_OK) status = rt_blob_equal(bases, job->blob, bases, &packed, done, err);
    if (status != RAMET_OK || !*done) return status;
    *job->blob = packed;
    job->count++;
    return RAMET_OK;
}

static ramet_status find_packed(slimming *job, rt_descriptor *blob, ramet_error *err) {
    rt_slimmer *slimmer = job->slimmer;
    ramet_status status =
        slimmer->state ? RAMET_OK
                       : rt_repo_load_point(slimmer->repo, slimmer->packed, &slimmer->state, err);
    const rt_table *table = slimmer->state ? rt_snapshot_table(slimmer->state, job->table) : NULL;
    rt_digest digest = rt_hash128(blob->data.data, blob->data.len);
    bool done = false;
    job->blob = blob;
    for (size_t i = table ? table->runs.count : 0; i-- > 0 && !done && status == RAMET_OK;) {
        const rt_segment *segment = table->runs.items[i]->segment;
        const rt_column_sidecar *list =
            segment ? rt_segment_sidecar(segment, job->column->id, RT_FILE_PAYLOADS) : NULL;
        if (!list || !list->written ||
            rt_bases_find(slimmer->state->bases, list->sidecar.file.base))
            continue;
        status = rt_payloads_find(slimmer->state->bases, &list->sidecar, digest, consider, job,
                                  &done, err);
    }
    return status;
}

static ramet_status slim_leaf(void *context, const rt_leaf_items *leaf, rt_column **out,
                              ramet_error *err) {
    slimming *job = context;
    uint64_t limit = job->column->leaves->policies.items[leaf->number].inline_bytes;
    size_t length = leaf->values->length;
    rt_descriptor *blobs = rt_arena_alloc(&job->arena, length + 1, sizeof *blobs);
    const rt_descriptor **items = rt_arena_alloc(&job->arena, length + 1, sizeof *items);
    ramet_status status = blobs && items ? RAMET_OK : rt_no_memory(err);
    size_t before = job->count;
    for (size_t i = 0; i < length && status == RAMET_OK; i++) {
        if (!rt_column_valid(leaf->values, i)) continue;
        items[i] = &blobs[i];
        status = rt_descriptor_at(leaf->values, i, &blobs[i], err);
        if (status != RAMET_OK || blobs[i].data.len <= limit) continue;
        if (job->slimmer) status = find_packed(job, &blobs[i], err);
        job->count += !job->slimmer;
    }
    if (status != RAMET_OK) return status;
    if (job->slimmer && job->count > before) return rt_descriptor_column(items, length, out, err);
    *out = rt_ref(leaf->values);
    return RAMET_OK;
}

/* Gives the stored values of a logged column, or NULL if the schema no longer has it. */
static ramet_status slim_column(slimming *job, const rt_schema *schema, const rt_run *run,
                                size_t index, rt_column **out, ramet_error *err) {
    const rt_column *values = run->logged->columns[index].values;
    job->column = rt_schema_by_id(schema, run->logged->columns[index].id);
    if (job->column && job->column->blob && rt_type_equal(values->type, job->column->stored))
        return rt_blob_map(values, values->type, slim_leaf, job, out, err);
    *out = job->column ? rt_ref(values) : NULL;
    return RAMET_OK;
}

/* Replaces `*run`, unless `job` only counts. */
static ramet_status slim_run(slimming *job, const rt_schema *schema, rt_run **run,
                             ramet_error *err) {
    const rt_run *old = *run;
    if (!old->logged) return RAMET_OK;
    rt_columns columns = {0};
    rt_column **values = rt_calloc(old->logged->count, sizeof *values);
    ramet_status status =
        values && rt_vec_reserve(&columns, old->logged->count) ? RAMET_OK : rt_no_memory(err);
    size_t before = job->count;
    job->table = schema->table_id;
    for (size_t i = 0; i < old->logged->count && status == RAMET_OK; i++) {
        status = slim_column(job, schema, old, i, &values[columns.count], err);
        if (values[columns.count]) columns.items[columns.count++] = job->column;
    }
    rt_run *rows = NULL;
    if (status == RAMET_OK && job->slimmer && job->count > before)
        status = rt_run_of_rows(schema, &columns, values, old->stamp, &rows, err);
    if (rows) {
        rt_run slim = *old;
        slim.logged = rows->logged;
        status = rt_run_new(&slim, run, err);
        if (status == RAMET_OK) rt_unref(old);
    }
    rt_unref(rows);
    rt_unref_array(values, columns.count);
    rt_free(columns.items);
    rt_arena_release(&job->arena);
    return status;
}

ramet_status rt_logs_payloads(const rt_snapshot *state, bool *any, ramet_error *err) {
    slimming job = {0};
    ramet_status status = RAMET_OK;
    for (size_t t = 0; t < state->tables.count; t++) {
        const rt_table *table = rt_tables_at(&state->tables, t);
        for (size_t r = 0; r < table->runs.count && !job.count && status == RAMET_OK; r++)
            status = slim_run(&job, table->schema, &table->runs.items[r], err);
    }
    *any = job.count > 0;
    return status;
}

ramet_status rt_slim_record(rt_slimmer *slimmer, const rt_snapshot *before, rt_bytes body,
                            rt_buf *out, ramet_error *err) {
    slimming job = {.slimmer = slimmer};
    rt_in in = rt_in_of(body);
    rt_record_header header;
    rt_snapshot *state = NULL;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    if (status == RAMET_OK) status = rt_snapshot_copy(before, &state, err);
    const uint8_t *copied = body.data; /* Up to here, `out` has it. */
    while (status == RAMET_OK && in.len > 0) {
        const uint8_t *start = in.data;
        size_t count = job.count;
        rt_op op = {0};
        status = rt_op_decode(&in, state, &op, err);
        for (size_t i = 0; i < op.runs.count && status == RAMET_OK; i++)
            status =
                slim_run(&job, rt_snapshot_table(state, op.table)->schema, &op.runs.items[i], err);
        if (status == RAMET_OK && job.count > count) {
            rt_put(out, copied, (size_t)(start - copied));
            copied = in.data;
            status = rt_op_encode(&op, state, out, err);
        }
        if (status == RAMET_OK && in.len > 0) status = rt_op_apply(&op, state, err);
        rt_op_release(&op);
    }
    rt_unref(state);
    if (status != RAMET_OK || job.count == 0) return status;
    rt_put(out, copied, (size_t)(body.data + body.len - copied));
    return rt_buf_status(out, err);
}
