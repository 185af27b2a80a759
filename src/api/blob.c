/* Payloads as files. */
#include "api/handles.h"
#include "blob/read.h"
#include "read/lookup.h"
#include "segment/read.h"

struct ramet_blob {
    rt_object object;
    const rt_bases *bases;
    const rt_column *holder; /* Of what `descriptor` borrows. */
    rt_descriptor descriptor;
    atomic_flag busy; /* Guards the rest. A thread that finds it set does without. */
    rt_buffer block;  /* The last that a short read had to check. */
    uint64_t block_start;
};

static void destroy_blob(void *object) {
    ramet_blob *blob = object;
    rt_buffer_release(&blob->block);
    rt_unref(blob->holder);
    rt_unref(blob->bases);
}

typedef struct {
    const ramet_value *keys;
    size_t count;
    const char *column;
    const int64_t *indexes;
    size_t index_count;
    ramet_blob **out;
    int64_t *length; /* If set, it is wanted in place of `out`. */
} opening;

/* The child on the way to the only descriptors. */
static size_t way_down(const rt_type *stored) {
    size_t child = 0;
    while (rt_descriptor_leaves(stored->children[child].type) == 0) child++;
    return child;
}

static ramet_status check_way(const opening *job, const rt_column_def *column, ramet_error *err) {
    if (!column->blob) {
        return rt_fail(err, RAMET_INVALID,
                       "column \"%s\" is not a blob column; read it with the row", job->column);
    }
    if (rt_descriptor_leaves(column->stored) > 1) {
        return rt_fail(err, RAMET_INVALID, "\"%s\" has several blob fields; name one by its path",
                       job->column);
    }
    size_t lists = 0;
    for (const rt_type *type = column->stored; !rt_is_descriptor(type);
         type = type->children[way_down(type)].type) {
        lists += type->id != RT_STRUCT;
    }
    if (job->length ? job->index_count < lists : job->index_count == lists) return RAMET_OK;
    if (lists == 0)
        return rt_fail(err, RAMET_INVALID, "\"%s\" is one payload, not a list of them",
                       job->column);
    if (lists == 1 && !job->length) {
        return rt_fail(err, RAMET_INVALID, "\"%s\" is a list of payloads, so it takes one index",
                       job->column);
    }
    return rt_fail(
        err, RAMET_INVALID,
        "the payloads of \"%s\" lie in %zu level%s of lists, so it cannot take %zu index%s",
        job->column, lists, lists == 1 ? "" : "s", job->index_count,
        job->index_count == 1 ? "" : "es");
}

/* Moves down to the descriptor, or to the first list that has no index, or to a null before them.
 * `path` may be NULL. */
static ramet_status descend(const opening *job, const rt_field_path *path, const rt_column **at,
                            size_t *item, ramet_error *err) {
    for (size_t depth = 0, used = 0; rt_column_valid(*at, *item) && !rt_is_descriptor((*at)->type);
         depth++) {
        const rt_column *outer = *at;
        if (outer->type->id != RT_STRUCT && used == job->index_count) break;
        *at = outer->children[path && depth < path->count ? path->steps[depth]
                                                          : way_down(outer->type)];
        if (outer->type->id == RT_STRUCT) continue;
        size_t first = rt_column_start(outer, *item);
        int64_t length = (int64_t)(rt_column_start(outer, *item + 1) - first);
        int64_t index = job->indexes[used++];
        if (index < -length || index >= length) {
            return rt_fail(err, RAMET_NOT_FOUND,
                           "\"%s\" has no item %" PRId64 " in a list of %" PRId64, job->column,
                           index, length);
        }
        *item = first + (size_t)(index < 0 ? index + length : index);
    }
    return RAMET_OK;
}

/* Gives result `number` from a row of the whole column that `column` is or lies in. */
static ramet_status answer(const rt_bases *bases, const opening *job, const rt_column_def *column,
                           size_t number, const rt_column *at, size_t item, ramet_error *err) {
    ramet_status status = descend(job, column->path, &at, &item, err);
    if (status != RAMET_OK) return status;
    bool valid = rt_column_valid(at, item);
    if (job->length)
        *job->length =
            valid ? (int64_t)(rt_column_start(at, item + 1) - rt_column_start(at, item)) : -1;
    if (job->length || !valid) return RAMET_OK;
    ramet_blob *blob = job->out[number] = rt_object_new(sizeof *blob, destroy_blob);
    if (!blob) return rt_no_memory(err);
    blob->bases = rt_ref(bases);
    blob->holder = rt_ref(at);
    return rt_descriptor_at(at, item, &blob->descriptor, err);
}

static ramet_status open_one(const rt_bases *bases, const rt_table *table,
                             const rt_column_def *column, rt_pick pick, const opening *job,
                             ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, table->runs.items[pick.part]);
    rt_column *holder = NULL;
    size_t index;
    ramet_status status =
        rt_run_cell(&reader, rt_column_whole(column), pick.row, &holder, &index, err);
    if (status == RAMET_OK) status = answer(bases, job, column, 0, holder, index, err);
    rt_unref(holder);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status open_many(const rt_bases *bases, const rt_table *table,
                              const rt_column_def *column, const rt_pick *picks, const opening *job,
                              ramet_error *err) {
    const rt_column_def *whole = rt_column_whole(column);
    rt_stream *stream = NULL;
    ramet_status status = rt_table_gather(bases, table, &(rt_columns){&whole, 1, 1}, picks,
                                          job->count, false, &stream, err);
    for (size_t done = 0; done < job->count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, err);
        for (size_t row = 0; status == RAMET_OK && row < batch->length; row++) {
            status = answer(bases, job, column, done++, batch->children[0], row, err);
            if (status == RAMET_NOT_FOUND) rt_error_prefix(err, "key %zu of those given", done - 1);
        }
        rt_unref(batch);
    }
    rt_unref(stream);
    return status;
}

static ramet_status open_blobs(void *context, const rt_snapshot *snapshot, const rt_table *table,
                               ramet_error *err) {
    const opening *job = context;
    const rt_bases *bases = snapshot->bases;
    const rt_column_def *column;
    ramet_status status =
        rt_schema_find_field(table->schema, job->column, RAMET_NOT_FOUND, &column, err);
    if (status == RAMET_OK) status = check_way(job, column, err);
    if (status != RAMET_OK) return status;
    rt_pick *picks = rt_malloc_array(job->count, sizeof *picks);
    if (!picks) return rt_no_memory(err);
    for (size_t i = 0; i < job->count; i++) job->out[i] = NULL;
    status = rt_table_locate_values(bases, table, job->keys, job->count, true, picks, err);
    if (status == RAMET_OK) {
        status = job->count == 1 ? open_one(bases, table, column, *picks, job, err)
                                 : open_many(bases, table, column, picks, job, err);
    }
    for (size_t i = 0; status != RAMET_OK && i < job->count; i++) {
        rt_unref(job->out[i]);
        job->out[i] = NULL;
    }
    rt_free(picks);
    return status;
}

ramet_status ramet_table_open_blobs_at(ramet_table *table, const ramet_value *keys, size_t count,
                                       const char *column, const int64_t *indexes,
                                       size_t index_count, ramet_blob **out, ramet_error *err) {
    opening job = {keys, count, column, indexes, index_count, out, NULL};
    return rt_table_read(table, open_blobs, &job, err);
}

ramet_status ramet_table_open_blobs(ramet_table *table, const ramet_value *keys, size_t count,
                                    const char *column, ramet_blob **out, ramet_error *err) {
    return ramet_table_open_blobs_at(table, keys, count, column, NULL, 0, out, err);
}

ramet_status ramet_table_count_blobs(ramet_table *table, const ramet_value *key, const char *column,
                                     const int64_t *indexes, size_t index_count, int64_t *out,
                                     ramet_error *err) {
    if (!key || !out) return rt_fail(err, RAMET_INVALID, "the key or the result is missing");
    opening job = {key, 1, column, indexes, index_count, &(ramet_blob *){NULL}, out};
    return rt_table_read(table, open_blobs, &job, err);
}

uint64_t ramet_blob_size(const ramet_blob *blob) { return blob->descriptor.size; }

static ramet_status keep_block(ramet_blob *blob, uint64_t start, ramet_error *err) {
    if (blob->block.len > 0 && blob->block_start == start) return RAMET_OK;
    size_t len = RT_MIN(blob->descriptor.size - start, RT_BLOCK_BYTES);
    blob->block.len = 0;
    blob->block_start = start;
    ramet_status status = rt_buffer_resize(&blob->block, len, err);
    if (status == RAMET_OK)
        status = rt_blob_read(blob->bases, &blob->descriptor, start, blob->block.data, len, err);
    if (status != RAMET_OK) blob->block.len = 0;
    return status;
}

static ramet_status read_kept(ramet_blob *blob, uint64_t offset, uint8_t *dst, size_t len,
                              ramet_error *err) {
    for (size_t done = 0, count; done < len; done += count) {
        size_t within = (offset + done) % RT_BLOCK_BYTES;
        ramet_status status = keep_block(blob, offset + done - within, err);
        if (status != RAMET_OK) return status;
        count = RT_MIN(len - done, blob->block.len - within);
        memcpy(dst + done, blob->block.data + within, count);
    }
    return RAMET_OK;
}

ramet_status ramet_blob_read(ramet_blob *blob, uint64_t offset, void *dst, size_t len,
                             ramet_error *err) {
    const rt_descriptor *payload = &blob->descriptor;
    bool is_short = len < RT_MIN(payload->size, RT_BLOCK_BYTES) && offset <= payload->size - len;
    ramet_status status;
    if (is_short && rt_blob_is_managed(payload->kind) && !atomic_flag_test_and_set(&blob->busy)) {
        status = read_kept(blob, offset, dst, len, err);
        atomic_flag_clear(&blob->busy);
    } else {
        status = rt_blob_read(blob->bases, payload, offset, dst, len, err);
    }
    return rt_expired_if_gone(status, err);
}

ramet_status ramet_blob_read_many(ramet_blob *const *blobs, void *const *dst, size_t count,
                                  ramet_error *err) {
    rt_blob_request *requests = rt_malloc_array(count, sizeof *requests);
    if (!requests) return rt_no_memory(err);
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++) {
        if (blobs[i])
            requests[wanted++] = (rt_blob_request){blobs[i]->bases, blobs[i]->descriptor, dst[i]};
    }
    ramet_status status = rt_blob_read_many(requests, wanted, err);
    rt_free(requests);
    return rt_expired_if_gone(status, err);
}

void ramet_blob_close(ramet_blob *blob) { rt_unref(blob); }
