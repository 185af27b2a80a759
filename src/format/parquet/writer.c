/* The Parquet writer. Each chunk is encoded by a task of its own, while the caller's thread writes
 * the finished ones in order. A ring of groups bounds the memory, and recycles its buffers. */
#include "arrow/digest.h"
#include "arrow/pack.h"
#include "format/format.h"
#include "format/parquet/footer.h"

enum {
    MAX_PENDING_GROUPS = 8,
    MAX_PENDING_BYTES = 64 << 20,
    MIN_TASK_BYTES = 16 << 10, /* Less is encoded sooner than a thread wakes. */
    MAX_KEPT_BYTES = 32 << 20  /* Of the buffers of one group in the ring. */
};

typedef struct {
    rt_task task;
    const rt_pq_tree *tree;
    const rt_pq_node *node;
    const rt_column *column;
    bool for_others;
    rt_pq_chunk chunk;
    ramet_status status;
    ramet_error err;
} job;

typedef struct {
    rt_column *batch;
    size_t bytes;
    job *jobs; /* One for each column. */
} group;

typedef struct {
    rt_format_writer base;
    rt_sink *sink;
    bool for_others; /* They cannot read an exact copy, so the pages must hold the true values. */
    rt_field schema;
    rt_arena arena;
    rt_pq_tree tree;
    rt_pq_records records;
    group ring[MAX_PENDING_GROUPS];
    size_t ring_size;
    size_t started;
    size_t written;
    size_t pending_bytes;
    ramet_status status; /* The first failure, which every later call repeats. */
    ramet_error err;
} writer;

static ramet_status encode_chunk(job *j, ramet_error *err) {
    rt_pq_chunk *chunk = &j->chunk;
    chunk->bytes.len = chunk->pages.count = 0;
    chunk->null_count = j->column->null_count;
    size_t expected = rt_column_bytes(j->column);
    if (!rt_buf_room(&chunk->bytes, expected + expected / 16)) return rt_no_memory(err);
    rt_pq_loss loss = {0};
    ramet_status status = rt_column_digest(j->column, &chunk->digest, err);
    for (size_t i = 0; i < j->node->leaf_count && status == RAMET_OK; i++) {
        const rt_pq_node *leaf = j->tree->leaves[j->node->first_leaf + i];
        rt_pq_rows rows = {0};
        status = rt_pq_shred(leaf, j->column, &rows, &loss, err);
        bool unscaled = rt_is_decimal(leaf->type->id) && !rt_pq_is_standard_decimal(leaf->type);
        if (status == RAMET_OK && (loss.values || unscaled) && j->for_others) {
            status = rt_fail(err, RAMET_INVALID,
                             "a %s value is too large or too exact for Parquet; write an Arrow "
                             "file, or cast the column",
                             rt_type_name(leaf->type).text);
        }
        if (status == RAMET_OK) {
            status = rt_pq_encode(leaf, j->for_others, &rows, &chunk->bytes, &chunk->pages,
                                  &chunk->leaves[i], err);
        }
        rt_pq_rows_release(&rows);
    }
    if (status != RAMET_OK) return status;
    chunk->pages_bytes = chunk->bytes.len;
    if (loss.dictionary || loss.values) rt_column_pack(j->column, &chunk->bytes);
    return rt_buf_status(&chunk->bytes, err);
}

static void run_job(rt_task *task) {
    job *j = (job *)task;
    j->status = encode_chunk(j, &j->err);
}

static ramet_status write_chunk(writer *w, job *j, ramet_error *err) {
    if (!rt_task_wait(&j->task)) {
        return rt_fail(err, RAMET_INVALID,
                       "a file that was begun before fork() cannot be finished");
    }
    if (j->status != RAMET_OK) {
        return rt_fail(err, j->status, "column \"%s\": %s", j->node->field->name, j->err.message);
    }
    ramet_status status =
        rt_pq_record_chunk(&w->records, &w->tree, j->node, &j->chunk, w->sink->size, err);
    if (status != RAMET_OK) return status;
    return w->sink->ops->write(w->sink, j->chunk.bytes.data, j->chunk.bytes.len, err);
}

static ramet_status write_oldest(writer *w, ramet_error *err) {
    group *g = &w->ring[w->written % w->ring_size];
    size_t kept = 0;
    for (size_t i = 0; i < w->tree.root.child_count; i++) {
        ramet_status status = write_chunk(w, &g->jobs[i], err);
        if (status != RAMET_OK) return status;
        rt_buf *bytes = &g->jobs[i].chunk.bytes;
        if (kept + bytes->capacity > MAX_KEPT_BYTES) rt_buf_release(bytes);
        kept += bytes->capacity;
    }
    if (!rt_vec_push(&w->records.group_rows, g->batch->length)) return rt_no_memory(err);
    rt_unref(g->batch);
    g->batch = NULL;
    w->pending_bytes -= g->bytes;
    w->written++;
    return RAMET_OK;
}

static ramet_status make_jobs(writer *w, group *g, ramet_error *err) {
    const rt_pq_node *root = &w->tree.root;
    rt_pq_summary *leaves = rt_arena_alloc(&w->arena, root->leaf_count, sizeof *leaves);
    g->jobs = leaves ? rt_arena_alloc(&w->arena, root->child_count, sizeof *g->jobs) : NULL;
    if (!g->jobs) return rt_no_memory(err);
    for (size_t i = 0; i < root->child_count; i++) {
        g->jobs[i].tree = &w->tree;
        g->jobs[i].for_others = w->for_others;
        g->jobs[i].node = &root->children[i];
        g->jobs[i].chunk.leaves = leaves + root->children[i].first_leaf;
    }
    return RAMET_OK;
}

static ramet_status start_group(writer *w, const rt_column *batch, ramet_error *err) {
    if (!rt_type_equal(batch->type, w->schema.type)) {
        return rt_fail(err, RAMET_INVALID, "a batch does not have the schema of its file");
    }
    if (batch->length == 0 || batch->length > INT32_MAX) {
        return rt_fail(err, RAMET_INVALID, "a group cannot have %zu rows", batch->length);
    }
    group *g = &w->ring[w->started % w->ring_size];
    ramet_status status = g->jobs ? RAMET_OK : make_jobs(w, g, err);
    if (status != RAMET_OK) return status;
    g->batch = rt_ref(batch);
    g->bytes = rt_column_bytes(batch);
    w->pending_bytes += g->bytes;
    w->started++;
    for (size_t i = 0; i < w->tree.root.child_count; i++) {
        job *j = &g->jobs[i];
        j->column = batch->children[i];
        j->task = (rt_task){.run = run_job};
        rt_task_start(&j->task, g->bytes < MIN_TASK_BYTES ? RT_POOL_NONE : RT_POOL_CPU);
    }
    return RAMET_OK;
}

static ramet_status report(const writer *w, ramet_error *err) {
    return w->status == RAMET_OK ? RAMET_OK : rt_fail(err, w->status, "%s", w->err.message);
}

static ramet_status write_batch(rt_format_writer *base, const rt_column *batch, ramet_error *err) {
    writer *w = (writer *)base;
    if (w->status == RAMET_OK) w->status = start_group(w, batch, &w->err);
    while (w->status == RAMET_OK &&
           (w->started - w->written == w->ring_size || w->pending_bytes > MAX_PENDING_BYTES)) {
        w->status = write_oldest(w, &w->err);
    }
    return report(w, err);
}

static ramet_status finish(rt_format_writer *base, rt_fingerprint *fingerprint, ramet_error *err) {
    writer *w = (writer *)base;
    while (w->status == RAMET_OK && w->written < w->started) w->status = write_oldest(w, &w->err);
    if (w->status == RAMET_OK) {
        w->status = rt_pq_write_footer(&w->records, &w->tree, w->sink, fingerprint, &w->err);
    }
    return report(w, err);
}

static void destroy(void *object) {
    writer *w = object;
    for (group *g = w->ring; g < w->ring + w->ring_size; g++) {
        for (size_t i = 0; g->jobs && i < w->tree.root.child_count; i++) {
            if (!rt_task_cancel(&g->jobs[i].task)) continue;
            rt_buf_release(&g->jobs[i].chunk.bytes);
            rt_free(g->jobs[i].chunk.pages.items);
        }
        rt_unref(g->batch);
    }
    rt_pq_records_release(&w->records);
    rt_free((void *)w->tree.column_ids);
    rt_arena_release(&w->arena);
    rt_field_release(&w->schema);
    rt_unref(w->sink);
}

ramet_status rt_parquet_writer_open(const rt_field *schema, const uint64_t *column_ids,
                                    rt_sink *sink, rt_format_writer **out, ramet_error *err) {
    writer *w = rt_object_new(sizeof *w, destroy);
    if (!w) return rt_no_memory(err);
    w->base.write = write_batch;
    w->base.finish = finish;
    w->sink = rt_ref(sink);
    size_t threads = rt_pool_size(RT_POOL_CPU);
    w->ring_size = threads == 1 ? 1 : RT_MIN(threads + 1, MAX_PENDING_GROUPS);
    ramet_status status = rt_field_copy(schema, &w->schema, err);
    if (status == RAMET_OK) status = rt_pq_tree_build(&w->schema, NULL, &w->arena, &w->tree, err);
    if (status == RAMET_OK && column_ids) {
        w->tree.column_ids = rt_memdup(column_ids, schema->type->child_count * sizeof *column_ids);
        if (!w->tree.column_ids) status = rt_no_memory(err);
        for (size_t i = 0; i < schema->type->child_count; i++) {
            rt_pq_node *column = &w->tree.root.children[i];
            column->is_stamps = column_ids[i] == 0 && column->field->type->id == RT_UINT64;
        }
    }
    if (status == RAMET_OK) status = sink->ops->write(sink, RT_PQ_MAGIC, RT_PQ_MAGIC_BYTES, err);
    if (status == RAMET_OK) *out = rt_ref(w);
    rt_unref(w);
    return status;
}

ramet_status rt_parquet_export_open(const rt_field *schema, rt_sink *sink, rt_format_writer **out,
                                    ramet_error *err) {
    ramet_status status = rt_parquet_writer_open(schema, NULL, sink, out, err);
    if (status == RAMET_OK) ((writer *)*out)->for_others = true;
    return status;
}
