/* Writes managed payloads: into the write's current pack, or into an object each. */
#include "blob/writer.h"

/* Hashing this much takes far longer than handing it to another thread. */
enum { OVERLAPPED_BYTES = 4 << 20 };

/* Starts an object, and sets the descriptor's base and path. */
static ramet_status create_object(rt_blob_writer *writer, rt_descriptor *blob, rt_sink **sink,
                                  ramet_error *err) {
    rt_file_path *path = rt_arena_alloc(&writer->paths, 1, sizeof *path);
    if (!path) return rt_no_memory(err);
    rt_file_ref ref;
    ramet_status status = rt_staging_create(writer->staging, RT_FILE_BLOB, &ref, sink, err);
    if (status != RAMET_OK) return status;
    *path = rt_file_path_of(RT_FILE_BLOB, ref.id);
    blob->base = ref.base;
    blob->path = rt_str(path->text);
    return RAMET_OK;
}

ramet_status rt_blob_writer_finish(rt_blob_writer *writer, ramet_error *err) {
    if (writer->broken != RAMET_OK) {
        return rt_fail(err, writer->broken, "%s could not be written", writer->pack_path);
    }
    if (!writer->pack) return RAMET_OK;
    writer->broken = writer->pack->ops->finish(writer->pack, err);
    rt_unref(writer->pack);
    writer->pack = NULL;
    rt_dedup_forget_origins(writer);
    return writer->broken;
}

/* Gives a payload of `blob->size` bytes its place at the end of a pack. */
static ramet_status reserve_in_pack(rt_blob_writer *writer, rt_descriptor *blob, ramet_error *err) {
    ramet_status status = RAMET_OK;
    if (writer->broken != RAMET_OK ||
        (writer->pack && writer->pack->size + blob->size > RT_PACK_BYTES)) {
        status = rt_blob_writer_finish(writer, err);
    }
    if (status == RAMET_OK && !writer->pack) {
        status = create_object(writer, blob, &writer->pack, err);
        if (status == RAMET_OK) writer->pack_path = (const char *)blob->path.data;
    }
    if (status != RAMET_OK) return status;
    blob->kind = RT_BLOB_PACKED;
    blob->base = writer->staging->bases->own;
    blob->path = rt_str(writer->pack_path);
    blob->position = writer->pack->size;
    return RAMET_OK;
}

static ramet_status place_packed(rt_duplicate *wanted, bool dedup, rt_bytes bytes,
                                 const rt_origin *origin, ramet_error *err) {
    rt_blob_writer *writer = wanted->writer;
    wanted->blob.digest = rt_hash128(bytes.data, bytes.len);
    ramet_status status = dedup ? rt_dedup_find(wanted, err) : RAMET_OK;
    if (status != RAMET_OK || wanted->found) return status;
    status = reserve_in_pack(writer, &wanted->blob, err);
    if (status != RAMET_OK) return status;
    writer->broken = writer->pack->ops->write(writer->pack, bytes.data, bytes.len, err);
    if (writer->broken != RAMET_OK || !dedup) return writer->broken;
    return rt_dedup_remember(writer, &wanted->blob, bytes, origin, err);
}

typedef struct {
    rt_task task;
    rt_bytes bytes;
    rt_block_summer *summer;
    rt_digest digest;
    atomic_bool done;
} hash_task;

static void run_hash(rt_task *task) {
    hash_task *hash = (hash_task *)task;
    rt_hasher hasher;
    rt_hasher_start(&hasher);
    for (size_t at = 0; at < hash->bytes.len; at += RT_BLOCK_BYTES) {
        rt_bytes block = {hash->bytes.data + at, RT_MIN(hash->bytes.len - at, RT_BLOCK_BYTES)};
        rt_hasher_add(&hasher, block.data, block.len);
        rt_block_summer_add(hash->summer, block);
    }
    hash->digest = rt_hasher_digest(&hasher);
    hash->done = true;
}

/* Writes the first part of `bytes` for as long as another thread takes to hash them all. Remote
 * storage is too slow for that to pay, and charges for what a duplicate would waste. */
static ramet_status hash_while_writing(rt_bytes bytes, rt_sink *sink, bool overlap,
                                       rt_block_summer *summer, rt_digest *digest,
                                       ramet_error *err) {
    hash_task hash = {.task = {.run = run_hash}, .bytes = bytes, .summer = summer};
    overlap &= bytes.len > OVERLAPPED_BYTES && rt_pool_size(RT_POOL_CPU) > 1;
    rt_task_start(&hash.task, overlap ? RT_POOL_CPU : RT_POOL_NONE);
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && overlap && !hash.done && sink->size < bytes.len) {
        size_t len = RT_MIN(OVERLAPPED_BYTES, bytes.len - sink->size);
        status = sink->ops->write(sink, bytes.data + sink->size, len, err);
    }
    if (!rt_task_wait(&hash.task)) run_hash(&hash.task);
    *digest = hash.digest;
    return status;
}

/* Ends an object of one payload, whose digest is known: completes it with `rest`, or removes it in
 * favour of a duplicate. Takes the sink. */
static ramet_status conclude(rt_duplicate *wanted, bool dedup, rt_sink *sink, rt_bytes rest,
                             ramet_error *err) {
    const char *path = (const char *)wanted->blob.path.data;
    bool was_unread = wanted->unread != NULL;
    ramet_status status = dedup ? rt_dedup_find(wanted, err) : RAMET_OK;
    bool finished = was_unread && !wanted->unread;
    if (was_unread) rt_unref(wanted->extent.file);
    if (status == RAMET_OK && !wanted->found && !finished) {
        if (rest.len) status = sink->ops->write(sink, rest.data, rest.len, err);
        if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    }
    rt_unref(sink);
    if (status != RAMET_OK || !dedup) return status;
    if (wanted->found) return rt_staging_remove(wanted->writer->staging, path, err);
    return rt_dedup_remember(wanted->writer, &wanted->blob, rest, NULL, err);
}

static ramet_status place_dedicated(rt_duplicate *wanted, bool dedup, rt_bytes bytes,
                                    rt_block_summer *summer, ramet_error *err) {
    rt_sink *sink;
    ramet_status status = create_object(wanted->writer, &wanted->blob, &sink, err);
    if (status != RAMET_OK) return status;
    bool local = !wanted->writer->staging->bases->storage->remote;
    status = hash_while_writing(bytes, sink, local, summer, &wanted->blob.digest, err);
    if (status != RAMET_OK) {
        rt_unref(sink);
        return status;
    }
    rt_bytes rest = {bytes.data + sink->size, bytes.len - sink->size};
    return conclude(wanted, dedup, sink, rest, err);
}

ramet_status rt_place_bytes(rt_blob_writer *writer, const rt_blob_policy *policy, rt_bytes bytes,
                            rt_origin origin, rt_descriptor *out, ramet_error *err) {
    rt_duplicate wanted = {.writer = writer,
                           .blob = {.kind = RT_BLOB_DEDICATED, .size = bytes.len},
                           .extent = rt_extent_of(bytes)};
    writer->staging->uses_managed = true;
    rt_block_summer summer = {0};
    bool packed = bytes.len <= rt_blob_packed_limit(policy);
    if (packed && bytes.len > RT_BLOCK_BYTES) rt_block_summer_add(&summer, bytes);
    ramet_status status = packed ? place_packed(&wanted, policy->dedup, bytes, &origin, err)
                                 : place_dedicated(&wanted, policy->dedup, bytes, &summer, err);
    status = rt_block_summer_end(&summer, status, &writer->scratch, &wanted.blob, err);
    if (status == RAMET_OK) *out = wanted.blob;
    return status;
}

ramet_status rt_place_stream(rt_blob_writer *writer, const rt_blob_policy *policy,
                             rt_source *source, rt_descriptor *out, ramet_error *err) {
    rt_duplicate wanted = {
        .writer = writer, .blob = {.kind = RT_BLOB_DEDICATED}, .extent = source->extent};
    writer->staging->uses_managed = true;
    rt_sink *sink;
    ramet_status status = create_object(writer, &wanted.blob, &sink, err);
    if (status != RAMET_OK) return status;
    rt_block_summer summer = {0};
    source->summer = &summer;
    status = rt_source_drain(source, sink, &wanted.blob.digest, err);
    source->summer = NULL;
    wanted.blob.size = source->taken;
    if (source->read) wanted.unread = sink;
    if (status == RAMET_OK) {
        status = conclude(&wanted, policy->dedup, sink, (rt_bytes){0}, err);
    } else {
        rt_unref(sink);
    }
    status = rt_block_summer_end(&summer, status, &writer->scratch, &wanted.blob, err);
    if (status == RAMET_OK) *out = wanted.blob;
    return status;
}

static ramet_status copy_to_pack(rt_blob_writer *writer, const rt_descriptor *blob, uint64_t *slot,
                                 ramet_error *err) {
    rt_descriptor *copy = rt_arena_alloc(&writer->paths, 1, sizeof *copy);
    if (!copy) return rt_no_memory(err);
    *copy = *blob;
    writer->staging->uses_managed = true;
    ramet_status status = reserve_in_pack(writer, copy, err);
    if (status != RAMET_OK) return status;
    copy->data = (rt_bytes){0};
    writer->broken = blob->data.len ? writer->pack->ops->write(writer->pack, blob->data.data,
                                                               blob->data.len, err)
                                    : rt_blob_copy(writer->staging->bases, blob, writer->pack, err);
    if (writer->broken == RAMET_OK) *slot = (uintptr_t)copy;
    return writer->broken;
}

ramet_status rt_blob_move(rt_blob_writer *writer, const rt_descriptor *blob, rt_descriptor *out,
                          ramet_error *err) {
    rt_buf key = {0};
    rt_put_id(&key, blob->base);
    rt_put_varint(&key, blob->position);
    rt_put_varint(&key, blob->size);
    rt_put(&key, blob->path.data, blob->path.len);
    uint64_t *slot = key.failed ? NULL : rt_map_insert(&writer->moved, rt_buf_bytes(&key), NULL);
    rt_buf_release(&key);
    if (!slot) return rt_no_memory(err);
    ramet_status status = *slot ? RAMET_OK : copy_to_pack(writer, blob, slot, err);
    if (status != RAMET_OK) return status;
    rt_descriptor moved = *(const rt_descriptor *)(uintptr_t)*slot;
    moved.sums = blob->sums;
    *out = moved;
    return RAMET_OK;
}
