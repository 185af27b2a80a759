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

static ramet_status new_blob(const rt_bases *bases, const rt_column *descriptors, size_t row,
                             ramet_blob **out, ramet_error *err) {
    if (!rt_column_valid(descriptors, row)) return RAMET_OK;
    ramet_blob *blob = *out = rt_object_new(sizeof *blob, destroy_blob);
    if (!blob) return rt_no_memory(err);
    blob->bases = rt_ref(bases);
    blob->holder = rt_ref(descriptors);
    return rt_descriptor_at(descriptors, row, &blob->descriptor, err);
}

typedef struct {
    const ramet_value *keys;
    size_t count;
    const char *column;
    ramet_blob **out;
} opening;

static ramet_status open_one(const rt_bases *bases, const rt_table *table,
                             const rt_column_def *column, rt_pick pick, ramet_blob **out,
                             ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, table->runs.items[pick.part]);
    rt_column *holder = NULL;
    size_t index;
    ramet_status status = rt_run_cell(&reader, column, pick.row, &holder, &index, err);
    if (status == RAMET_OK) status = new_blob(bases, holder, index, out, err);
    rt_unref(holder);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status open_many(const rt_bases *bases, const rt_table *table,
                              const rt_column_def *column, const rt_pick *picks, const opening *job,
                              ramet_error *err) {
    rt_stream *stream = NULL;
    ramet_status status = rt_table_gather(bases, table, &(rt_columns){&column, 1, 1}, picks,
                                          job->count, false, &stream, err);
    for (size_t done = 0; done < job->count && status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, err);
        for (size_t row = 0; status == RAMET_OK && row < batch->length; row++) {
            status = new_blob(bases, batch->children[0], row, &job->out[done++], err);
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
    ramet_status status = rt_schema_find(table->schema, job->column, RAMET_NOT_FOUND, &column, err);
    if (status != RAMET_OK) return status;
    if (!column->blob) {
        return rt_fail(err, RAMET_INVALID,
                       "column \"%s\" is not a blob column; read it with the row", job->column);
    }
    rt_pick *picks = rt_malloc_array(job->count, sizeof *picks);
    if (!picks) return rt_no_memory(err);
    for (size_t i = 0; i < job->count; i++) job->out[i] = NULL;
    status = rt_table_locate_values(bases, table, job->keys, job->count, true, picks, err);
    if (status == RAMET_OK) {
        status = job->count == 1 ? open_one(bases, table, column, *picks, job->out, err)
                                 : open_many(bases, table, column, picks, job, err);
    }
    for (size_t i = 0; status != RAMET_OK && i < job->count; i++) {
        rt_unref(job->out[i]);
        job->out[i] = NULL;
    }
    rt_free(picks);
    return status;
}

ramet_status ramet_table_open_blobs(ramet_table *table, const ramet_value *keys, size_t count,
                                    const char *column, ramet_blob **out, ramet_error *err) {
    return rt_table_read(table, open_blobs, &(opening){keys, count, column, out}, err);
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
