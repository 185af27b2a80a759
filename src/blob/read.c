#include "blob/read.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "blob/source.h"

enum {
    HASHED_PIECE_BYTES = 512 << 10, /* Still in the processor's cache when it is hashed. */
    PARALLEL_BYTES = 512 << 10,     /* Less than this is read before a worker would wake. */
    READ_COST_BYTES = 8 << 10       /* A system call, as the bytes that take as long to copy. */
};

/* Threads read pieces side by side, and take turns to hash them. */
typedef struct {
    const rt_extent *extent;
    uint8_t *dst;
    rt_hasher hasher;
    size_t hashed; /* Pieces. */
    pthread_mutex_t mutex;
    pthread_cond_t turn;
} hashed_read;

static ramet_status read_piece(void *context, size_t index, ramet_error *err) {
    hashed_read *job = context;
    uint64_t at = (uint64_t)index * HASHED_PIECE_BYTES;
    size_t len = RT_MIN(HASHED_PIECE_BYTES, job->extent->size - at);
    ramet_status status = rt_extent_read(job->extent, at, job->dst + at, len, err);
    pthread_mutex_lock(&job->mutex);
    while (job->hashed < index) pthread_cond_wait(&job->turn, &job->mutex);
    if (status == RAMET_OK) rt_hasher_add(&job->hasher, job->dst + at, len);
    job->hashed++;
    pthread_cond_broadcast(&job->turn);
    pthread_mutex_unlock(&job->mutex);
    return status;
}

static ramet_status read_hashed(const rt_extent *extent, uint8_t *dst, rt_digest *digest,
                                ramet_error *err) {
    if (extent->size <= HASHED_PIECE_BYTES || extent->file->remote) {
        ramet_status status = rt_extent_read(extent, 0, dst, extent->size, err);
        if (status == RAMET_OK) *digest = rt_hash128(dst, extent->size);
        return status;
    }
    hashed_read job = {extent, dst, .mutex = PTHREAD_MUTEX_INITIALIZER,
                       .turn = PTHREAD_COND_INITIALIZER};
    rt_hasher_start(&job.hasher);
    size_t pieces = (extent->size + HASHED_PIECE_BYTES - 1) / HASHED_PIECE_BYTES;
    ramet_status status =
        rt_parallel(pieces > 4 ? RT_POOL_CPU : RT_POOL_NONE, pieces, read_piece, &job, err);
    if (status == RAMET_OK) *digest = rt_hasher_digest(&job.hasher);
    return status;
}

ramet_status rt_blob_read(const rt_bases *bases, const rt_descriptor *blob, uint64_t offset,
                          void *dst, size_t len, ramet_error *err) {
    if (offset > blob->size || len > blob->size - offset) {
        return rt_fail(err, RAMET_INVALID,
                       "%zu bytes at %" PRIu64 " run past the end of a payload of %" PRIu64, len,
                       offset, blob->size);
    }
    rt_extent extent;
    ramet_status status = rt_extent_open(bases, blob, &extent, err);
    if (status != RAMET_OK) return status;
    if (rt_blob_is_managed(blob->kind) && len == blob->size) {
        rt_digest digest;
        status = read_hashed(&extent, dst, &digest, err);
        if (status == RAMET_OK) status = rt_blob_confirm(blob, digest, err);
    } else if (rt_blob_is_managed(blob->kind)) {
        status = rt_blocks_read(extent.file, blob, offset, dst, len, err);
    } else {
        status = rt_extent_read(&extent, offset, dst, len, err);
    }
    rt_unref(extent.file);
    return status;
}

/* Requests in groups, each of which is one step: a local request, or all for one remote object. */
typedef struct {
    const rt_blob_request **requests;
    size_t *starts;
} read_plan;

static int compare_objects(const rt_blob_request *a, const rt_blob_request *b) {
    if (a->bases != b->bases) return (uintptr_t)a->bases < (uintptr_t)b->bases ? -1 : 1;
    int order = memcmp(&a->blob.base, &b->blob.base, sizeof a->blob.base);
    if (order == 0) order = (int)a->blob.kind - (int)b->blob.kind;
    return order ? order : rt_bytes_compare(a->blob.path, b->blob.path);
}

static int compare_requests(const void *left, const void *right) {
    const rt_blob_request *a = *(const rt_blob_request *const *)left;
    const rt_blob_request *b = *(const rt_blob_request *const *)right;
    int order = compare_objects(a, b);
    return order ? order
                 : (a->blob.position > b->blob.position) - (a->blob.position < b->blob.position);
}

static ramet_status read_neighbours(const rt_blob_request *const *requests, size_t count,
                                    ramet_error *err) {
    rt_range *ranges = rt_malloc_array(count, sizeof *ranges);
    if (!ranges) return rt_no_memory(err);
    rt_extent extent = {0};
    ramet_status status = rt_extent_open(requests[0]->bases, &requests[0]->blob, &extent, err);
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        const rt_descriptor *blob = &requests[i]->blob;
        ranges[i] = (rt_range){blob->position, blob->size, requests[i]->dst};
        status = rt_descriptor_check(blob, err);
    }
    if (status == RAMET_OK) status = rt_file_read_ranges(extent.file, ranges, count, err);
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        if (!rt_blob_is_managed(requests[i]->blob.kind)) continue;
        status = rt_blob_confirm(&requests[i]->blob, rt_hash128(ranges[i].dst, ranges[i].len), err);
    }
    rt_unref(extent.file);
    rt_free(ranges);
    return status;
}

static ramet_status read_group(void *context, size_t index, ramet_error *err) {
    const read_plan *plan = context;
    const rt_blob_request *const *requests = plan->requests + plan->starts[index];
    size_t count = plan->starts[index + 1] - plan->starts[index];
    if (count > 1) return read_neighbours(requests, count, err);
    const rt_blob_request *only = requests[0];
    return rt_blob_read(only->bases, &only->blob, 0, only->dst, only->blob.size, err);
}

ramet_status rt_blob_read_many(const rt_blob_request *requests, size_t count, ramet_error *err) {
    if (count == 1) {
        return rt_blob_read(requests->bases, &requests->blob, 0, requests->dst, requests->blob.size,
                            err);
    }
    read_plan plan = {rt_malloc_array(count, sizeof *plan.requests),
                      rt_malloc_array(count + 1, sizeof *plan.starts)};
    ramet_status status = plan.requests && plan.starts ? RAMET_OK : rt_no_memory(err);
    if (status != RAMET_OK) goto done;
    size_t remote = 0;
    size_t local = 0;
    uint64_t cost = 0;
    for (const rt_blob_request *request = requests; request < requests + count; request++) {
        bool stored = request->blob.kind != RT_BLOB_INLINE;
        bool far = stored && rt_bases_is_remote(request->bases, request->blob.base);
        plan.requests[far ? remote++ : count - ++local] = request;
        cost += request->blob.size + (stored ? READ_COST_BYTES : 0);
    }
    /* Local requests go back into the caller's order, which tends to be that of the pack. */
    for (size_t low = remote, high = count; low + 1 < high; low++, high--) {
        const rt_blob_request *swapped = plan.requests[low];
        plan.requests[low] = plan.requests[high - 1];
        plan.requests[high - 1] = swapped;
    }
    qsort(plan.requests, remote, sizeof *plan.requests, compare_requests);
    size_t groups = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || i >= remote || compare_objects(plan.requests[i - 1], plan.requests[i]) != 0) {
            plan.starts[groups++] = i;
        }
    }
    plan.starts[groups] = count;
    rt_pool pool = cost < PARALLEL_BYTES ? RT_POOL_NONE : RT_POOL_CPU;
    status = rt_parallel(remote ? RT_POOL_IO : pool, groups, read_group, &plan, err);
done:
    rt_free(plan.requests);
    rt_free(plan.starts);
    return status;
}

/* Takes the payloads of some rows from `room`. False if it is too small. */
static bool fit(const rt_column *stored, size_t first, size_t end, uint64_t *room) {
    if (!rt_is_descriptor(stored->type)) {
        bool fits = true;
        for (size_t i = 0;
             stored->type->id != RT_DICTIONARY && i < stored->type->child_count && fits; i++) {
            fits = fit(stored->children[i], rt_column_start(stored, first),
                       rt_column_start(stored, end), room);
        }
        return fits;
    }
    const uint8_t *sizes = stored->children[RT_DESCRIPTOR_SIZE]->values.data;
    for (size_t row = first; row < end; row++) {
        uint64_t size = rt_column_valid(stored, row) ? rt_load64(sizes + row * 8) : 0;
        if (size > *room) return false;
        *room -= size;
    }
    return true;
}

size_t rt_blob_rows_within(const rt_column *stored, size_t first, uint64_t bytes) {
    size_t row = first;
    while (row < stored->length && fit(stored, row, row + 1, &bytes)) row++;
    return RT_MAX(row - first, 1);
}

/* Sets the result's offsets. `all_inline` says that the descriptors' own bytes are its values. */
static ramet_status lay_out(const rt_column *descriptors, rt_column *result, bool *all_inline,
                            ramet_error *err) {
    size_t width = result->type->width;
    uint64_t limit = width == 4 ? INT32_MAX : INT64_MAX;
    uint64_t end = 0;
    *all_inline = true;
    ramet_status status = rt_buffer_zeroed((result->length + 1) * width, &result->offsets, err);
    for (size_t row = 0; status == RAMET_OK && row < result->length; row++) {
        rt_descriptor blob = {0};
        if (rt_column_valid(descriptors, row))
            status = rt_descriptor_at(descriptors, row, &blob, err);
        if (blob.size > limit - end) {
            return rt_fail(err, RAMET_INVALID,
                           "the payloads are too large for one column of their type; read them as "
                           "files, with open_blob");
        }
        end += blob.size;
        memcpy(result->offsets.data + (row + 1) * width, &end, width);
        *all_inline &= blob.kind == RT_BLOB_INLINE;
    }
    *all_inline &= end == descriptors->children[RT_DESCRIPTOR_DATA]->values.len;
    return status;
}

static ramet_status fetch(const rt_bases *bases, const rt_column *descriptors, rt_column *result,
                          ramet_error *err) {
    rt_blob_request *requests = rt_malloc_array(result->length, sizeof *requests);
    if (!requests) return rt_no_memory(err);
    size_t count = 0;
    ramet_status status =
        rt_buffer_new(rt_column_offset(result, result->length), &result->values, err);
    for (size_t row = 0; status == RAMET_OK && row < result->length; row++) {
        if (!rt_column_valid(descriptors, row)) continue;
        rt_blob_request *request = &requests[count++];
        request->bases = bases;
        request->dst = result->values.data + rt_column_offset(result, row);
        status = rt_descriptor_at(descriptors, row, &request->blob, err);
    }
    if (status == RAMET_OK) status = rt_blob_read_many(requests, count, err);
    rt_free(requests);
    return status;
}

/* An external payload was never checked, and a stored one is not trusted. */
static ramet_status check_text(const rt_column *column, ramet_error *err) {
    for (size_t row = 0; row < column->length; row++) {
        rt_bytes item = rt_column_item(column, row);
        size_t valid = rt_utf8_prefix(item);
        if (valid < item.len) return rt_blob_not_text(valid, err);
    }
    return RAMET_OK;
}

static ramet_status resolve_leaf(void *bases, const rt_leaf_items *leaf, rt_column **out,
                                 ramet_error *err) {
    const rt_column *descriptors = leaf->values;
    rt_column *result;
    ramet_status status = rt_column_like(descriptors, leaf->to, &result, err);
    if (status != RAMET_OK) return status;
    bool all_inline;
    status = lay_out(descriptors, result, &all_inline, err);
    if (status == RAMET_OK && all_inline) {
        const rt_buffer *data = &descriptors->children[RT_DESCRIPTOR_DATA]->values;
        result->values = rt_buffer_slice(data, 0, data->len);
    } else if (status == RAMET_OK) {
        status = fetch(bases, descriptors, result, err);
    }
    if (status == RAMET_OK && rt_is_string(leaf->to->id)) status = check_text(result, err);
    return rt_column_finish(result, status, out);
}

ramet_status rt_blob_resolve(const rt_bases *bases, const rt_column *stored, const rt_type *type,
                             rt_column **out, ramet_error *err) {
    return rt_blob_map(stored, type, resolve_leaf, (void *)bases, out, err);
}

ramet_status rt_blob_equal(const rt_bases *a_bases, const rt_descriptor *a, const rt_bases *b_bases,
                           const rt_descriptor *b, bool *equal, ramet_error *err) {
    bool managed = rt_blob_is_managed(a->kind) && rt_blob_is_managed(b->kind);
    if (a->size != b->size || (managed && !rt_digest_equal(a->digest, b->digest))) {
        *equal = false;
        return RAMET_OK;
    }
    if (a->kind != RT_BLOB_INLINE && b->kind != RT_BLOB_INLINE && a->position == b->position &&
        rt_id_equal(a->base, b->base) && rt_bytes_equal(a->path, b->path)) {
        *equal = true;
        return RAMET_OK;
    }
    rt_extent left = {0};
    rt_extent right = {0};
    ramet_status status = rt_extent_open(a_bases, a, &left, err);
    if (status == RAMET_OK) status = rt_extent_open(b_bases, b, &right, err);
    if (status == RAMET_OK) status = rt_extent_equal(&left, &right, equal, err);
    rt_unref(left.file);
    rt_unref(right.file);
    return status;
}

static ramet_status same_bytes(void *bases, const rt_descriptor *a, const rt_descriptor *b,
                               bool *same, ramet_error *err) {
    return rt_blob_equal(bases, a, bases, b, same, err);
}

ramet_status rt_blob_rows_equal(const rt_bases *bases, const rt_column *a, size_t a_row,
                                const rt_column *b, size_t b_row, bool *equal, ramet_error *err) {
    return rt_blob_rows_match(a, a_row, b, b_row, same_bytes, (void *)bases, equal, err);
}

ramet_status rt_blob_check(const rt_bases *bases, const rt_descriptor *blob, ramet_error *err) {
    return rt_blob_is_managed(blob->kind) ? rt_blob_copy(bases, blob, NULL, err) : RAMET_OK;
}
