/* Finds a stored payload with the same bytes: a digest names candidates, and only a comparison of
 * the bytes accepts one. */
#include "blob/writer.h"

enum {
    MAX_REMEMBERED = 1 << 19,     /* About 50 MB of bookkeeping. Past it, a write starts afresh. */
    MAX_KEPT_BYTES = 16 << 20,    /* Copies of payloads in the unfinished pack. */
    ALWAYS_KEPT_BYTES = 16 << 10, /* So small that a copy costs less than a pack cut short. */
};

static rt_bytes number_key(const uint64_t *number) {
    return (rt_bytes){(const uint8_t *)number, sizeof *number};
}

static bool keep_origin(rt_blob_writer *writer, uint64_t position, rt_bytes bytes,
                        rt_origin origin) {
    if (origin.path) {
        origin.path = rt_arena_copy(&writer->kept, rt_str(origin.path));
        if (!origin.path) return false;
    } else if ((!origin.data || bytes.len <= ALWAYS_KEPT_BYTES) &&
               writer->kept_bytes + bytes.len <= MAX_KEPT_BYTES) {
        origin = (rt_origin){.data = (const uint8_t *)rt_arena_copy(&writer->kept, bytes)};
        writer->kept_bytes += bytes.len;
        if (!origin.data) return false;
    }
    rt_origin *kept = rt_arena_alloc(&writer->kept, 1, sizeof *kept);
    uint64_t *slot = kept ? rt_map_insert(&writer->origins, number_key(&position), NULL) : NULL;
    if (!slot) return false;
    *kept = origin;
    *slot = (uintptr_t)kept;
    return true;
}

void rt_dedup_forget_origins(rt_blob_writer *writer) {
    rt_map_release(&writer->origins);
    rt_arena_release(&writer->kept);
    writer->kept_bytes = 0;
}

ramet_status rt_dedup_remember(rt_blob_writer *writer, const rt_descriptor *blob, rt_bytes bytes,
                               const rt_origin *origin, ramet_error *err) {
    if (writer->stored.count == MAX_REMEMBERED) {
        writer->stored.count = 0;
        rt_map_release(&writer->by_digest);
        rt_dedup_forget_origins(writer);
    }
    if (origin && !keep_origin(writer, blob->position, bytes, *origin)) return rt_no_memory(err);
    uint64_t masked = blob->digest.low & rt_env.digest_mask;
    uint64_t *last = rt_map_insert(&writer->by_digest, number_key(&masked), NULL);
    if (!last ||
        !rt_vec_push(&writer->stored, (rt_stored){blob->digest, (const char *)blob->path.data,
                                                  blob->size, (uint32_t)blob->position,
                                                  blob->kind == RT_BLOB_PACKED, (uint32_t)*last})) {
        return rt_no_memory(err);
    }
    *last = writer->stored.count;
    return RAMET_OK;
}

/* Compares with what a payload of the unfinished pack was made from. A file may have changed since,
 * so only a match, and only under the whole digest, means anything. */
static bool equals_origin(const rt_duplicate *wanted, const rt_descriptor *candidate) {
    const rt_blob_writer *writer = wanted->writer;
    const uint64_t *slot = rt_map_find(&writer->origins, number_key(&candidate->position));
    if (!slot || wanted->unread || !rt_digest_equal(candidate->digest, wanted->blob.digest)) {
        return false;
    }
    const rt_origin *origin = (const rt_origin *)(uintptr_t)*slot;
    rt_extent extent = {
        .data = origin->data, .position = origin->position, .size = candidate->size};
    bool available = origin->path ? rt_local_file(origin->path, &extent.file, NULL) == RAMET_OK
                                  : origin->data && (!origin->call || origin->call == writer->call);
    bool equal = false;
    if (available) (void)rt_extent_equal(&wanted->extent, &extent, &equal, NULL);
    rt_unref(extent.file);
    return equal;
}

static ramet_status compare_stored(rt_duplicate *wanted, const rt_descriptor *candidate,
                                   ramet_error *err) {
    const rt_bases *bases = wanted->writer->staging->bases;
    ramet_status status = RAMET_OK;
    if (wanted->unread) {
        status = wanted->unread->ops->finish(wanted->unread, err);
        wanted->unread = NULL;
        if (status == RAMET_OK) status = rt_extent_open(bases, &wanted->blob, &wanted->extent, err);
        if (status != RAMET_OK) return status;
    }
    rt_extent extent = {0};
    status = rt_extent_open(bases, candidate, &extent, err);
    if (status == RAMET_OK) status = rt_extent_equal(&wanted->extent, &extent, &wanted->found, err);
    rt_unref(extent.file);
    /* A candidate that is gone, damaged or out of reach is no reason to refuse good bytes. */
    bool unusable = status == RAMET_NOT_FOUND || status == RAMET_CORRUPT || status == RAMET_INVALID;
    return unusable ? RAMET_OK : status;
}

static ramet_status find_in_write(rt_duplicate *wanted, ramet_error *err) {
    rt_blob_writer *writer = wanted->writer;
    uint64_t masked = wanted->blob.digest.low & rt_env.digest_mask;
    const uint64_t *last = rt_map_find(&writer->by_digest, number_key(&masked));
    ramet_status status = RAMET_OK;
    for (uint64_t next = last ? *last : 0; status == RAMET_OK && next && !wanted->found;) {
        const rt_stored *stored = &writer->stored.items[next - 1];
        next = stored->earlier;
        if (stored->size != wanted->blob.size) continue;
        rt_descriptor candidate = {.kind = stored->packed ? RT_BLOB_PACKED : RT_BLOB_DEDICATED,
                                   .base = writer->staging->bases->own,
                                   .path = rt_str(stored->path),
                                   .position = stored->position,
                                   .size = stored->size,
                                   .digest = stored->digest};
        if (writer->pack && stored->path == writer->pack_path) {
            wanted->found = equals_origin(wanted, &candidate);
            if (!wanted->found) status = rt_blob_writer_finish(writer, err);
        }
        if (status == RAMET_OK && !wanted->found) status = compare_stored(wanted, &candidate, err);
        if (wanted->found) wanted->blob = candidate;
    }
    return status;
}

static ramet_status consider(void *context, const rt_descriptor *candidate, bool *done,
                             ramet_error *err) {
    rt_duplicate *wanted = context;
    rt_blob_writer *writer = wanted->writer;
    if (wanted->found || candidate->size != wanted->blob.size ||
        !rt_blob_is_managed(candidate->kind)) {
        return RAMET_OK;
    }
    ramet_status status = compare_stored(wanted, candidate, err);
    if (status != RAMET_OK || !wanted->found) return status;
    *done = true;
    const char *path = rt_arena_copy(&writer->scratch, candidate->path);
    if (!path) return rt_no_memory(err);
    rt_digest digest = wanted->blob.digest;
    wanted->blob = *candidate;
    wanted->blob.path = rt_str(path);
    wanted->blob.digest = digest;
    return rt_staging_borrow(writer->staging, candidate->base, candidate->path, err);
}

ramet_status rt_dedup_find(rt_duplicate *wanted, ramet_error *err) {
    const rt_blob_writer *writer = wanted->writer;
    ramet_status status = find_in_write(wanted, err);
    if (status != RAMET_OK || wanted->found || !writer->find) return status;
    return writer->find(writer->find_context, wanted->blob.digest, consider, wanted, err);
}
