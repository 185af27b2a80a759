/* The files of a transfer: which ones the receiver lacks, and their checked copying. */
#include <stdlib.h>

#include "base/env.h"
#include "blob/borrowed.h"
#include "format/format.h"
#include "maintain/cleanup/mark.h"
#include "maintain/verify/lanes.h"
#include "remote/transfer.h"
#include "state/payloads.h"
#include "storage/disk.h"

enum {
    CHUNK_BYTES = 8 << 20,
    ASKED_FILES = 8,       /* For more, the receiver is listed. */
    MOST_EXTENTS = 1 << 20 /* Held at a time. */
};

/* A payload in an object. */
typedef struct {
    size_t item;
    uint64_t position;
    uint64_t size;
    rt_digest digest;
} extent;

typedef struct {
    const char *key;
    rt_file_ref ref;       /* Its kind is RT_FILE_BLOB for a payload object. */
    const rt_bases *bases; /* For a blob list. */
    bool there;
    size_t first; /* Its extents, while it is being copied. */
    size_t end;
} item;

typedef struct rt_cargo {
    rt_transfer *job;
    rt_map keys; /* To an item's index. */
    RT_VEC(item) items;
    RT_VEC(extent) extents;
    RT_VEC(size_t) batch;
    const rt_bases *bases; /* Of what is being listed. */
    rt_buf scratch;
    bool leased;
    _Atomic uint64_t bytes;
} rt_cargo;

void rt_cargo_free(rt_cargo *cargo) {
    if (!cargo) return;
    for (size_t i = 0; i < cargo->items.count; i++) rt_unref(cargo->items.items[i].bases);
    rt_map_release(&cargo->keys);
    rt_free(cargo->items.items);
    rt_free(cargo->extents.items);
    rt_free(cargo->batch.items);
    rt_buf_release(&cargo->scratch);
    rt_free(cargo);
}

/* The sender chooses the keys, so they are held to the folders of such files. */
static ramet_status add_item(rt_cargo *cargo, rt_file_ref ref, rt_bytes path, size_t *out,
                             ramet_error *err) {
    const char *key = NULL;
    ramet_status status = rt_own_key(cargo->bases, ref.base, path, &cargo->scratch, &key, err);
    if (status != RAMET_OK) return status;
    bool sound =
        key && rt_path_is_canonical(rt_str(key)) &&
        (ref.kind == RT_FILE_BLOB ? rt_key_is_payloads(key) : rt_bytes_equal(rt_str(key), path));
    if (!sound) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "%s is none of the store's own files; a shallow clone cannot be "
                       "transferred, but a deep clone of it can",
                       rt_buf_text(&cargo->scratch));
    }
    bool added = false;
    if (!rt_vec_reserve(&cargo->items, cargo->items.count + 1)) return rt_no_memory(err);
    const char *copy = rt_map_find(&cargo->keys, rt_str(key))
                           ? key
                           : rt_arena_copy(&cargo->job->arena, rt_str(key));
    uint64_t *index = copy ? rt_map_insert(&cargo->keys, rt_str(key), &added) : NULL;
    if (!index) return rt_no_memory(err);
    if (added) {
        *index = cargo->items.count++;
        const rt_bases *bases = ref.kind == RT_FILE_PAYLOADS ? rt_ref(cargo->bases) : NULL;
        cargo->items.items[*index] = (item){copy, ref, .bases = bases};
    }
    *out = *index;
    return RAMET_OK;
}

static ramet_status add_file(void *cargo, const rt_file_ref *ref, ramet_error *err) {
    size_t index;
    return add_item(cargo, *ref, rt_str(rt_file_path_of(ref->kind, ref->id).text), &index, err);
}

/* A descriptor without a size only names its object. */
static ramet_status add_payload(void *context, const rt_descriptor *blob, uint64_t row,
                                ramet_error *err) {
    (void)row;
    rt_cargo *cargo = context;
    if (!rt_blob_is_managed(blob->kind)) return RAMET_OK;
    size_t index;
    rt_file_ref object = {.kind = RT_FILE_BLOB, .base = blob->base};
    ramet_status status = add_item(cargo, object, blob->path, &index, err);
    if (status != RAMET_OK || !blob->size || cargo->job->lazy || cargo->items.items[index].there)
        return status;
    extent payload = {index, blob->position, blob->size, blob->digest};
    return rt_vec_push(&cargo->extents, payload) ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_cargo_add(rt_transfer *job, const rt_bases *bases, const rt_run_list *runs,
                          ramet_error *err) {
    if (!job->cargo && !(job->cargo = rt_calloc(1, sizeof *job->cargo))) return rt_no_memory(err);
    rt_cargo *cargo = job->cargo;
    cargo->job = job;
    cargo->bases = bases;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        const rt_run *run = runs->items[i];
        status = run->segment ? rt_segment_each_file(run->segment, add_file, cargo, err)
                              : rt_run_each_object(bases, run, add_payload, cargo, err);
    }
    return status;
}

static ramet_status see_entry(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    rt_cargo *cargo = context;
    const uint64_t *index = rt_map_find(&cargo->keys, rt_str(entry->key));
    if (index) cargo->items.items[*index].there = true;
    return RAMET_OK;
}

/* Off a disk it lists, since a disk cache would answer for an object that has been deleted. */
static ramet_status ask_for(rt_cargo *cargo, item *file, ramet_error *err) {
    rt_storage *storage = cargo->job->to->storage;
    if (storage->disk) {
        rt_file *opened = NULL;
        ramet_status status = storage->ops->open(storage, file->key, &opened, err);
        rt_unref(opened);
        file->there = status == RAMET_OK;
        /* A transfer that was killed may not have synced the name. */
        if (file->there) return storage->disk->sync_name(storage, file->key, err);
        return status == RAMET_NOT_FOUND ? RAMET_OK : status;
    }
    char *before = rt_strndup(file->key, strlen(file->key) - 1);
    ramet_status status = before ? storage->ops->list(storage, "", before, 1, see_entry, cargo, err)
                                 : rt_no_memory(err);
    rt_free(before);
    return status;
}

/* Makes the batch those of the payload objects, or of the other files, that the receiver lacks. */
static ramet_status find_missing(rt_cargo *cargo, bool payloads, ramet_error *err) {
    rt_storage *storage = cargo->job->to->storage;
    item *items = cargo->items.items;
    cargo->batch.count = 0;
    for (size_t i = 0; i < cargo->items.count; i++) {
        if ((items[i].ref.kind == RT_FILE_BLOB) == payloads && !rt_vec_push(&cargo->batch, i))
            return rt_no_memory(err);
    }
    bool lists = !storage->disk && cargo->batch.count > ASKED_FILES;
    ramet_status status = RAMET_OK;
    if (lists) {
        status = storage->ops->list(storage, payloads ? "_blobs/" : "data/", NULL, 0, see_entry,
                                    cargo, err);
    }
    if (lists && !payloads && status == RAMET_OK)
        status = storage->ops->list(storage, "index/", NULL, 0, see_entry, cargo, err);
    size_t count = 0;
    for (size_t i = 0; i < cargo->batch.count && status == RAMET_OK; i++) {
        size_t index = cargo->batch.items[i];
        if (!lists) status = ask_for(cargo, &items[index], err);
        if (!items[index].there) cargo->batch.items[count++] = index;
    }
    cargo->batch.count = count;
    return status;
}

/* Checks every byte of a data file or sidecar that lies in the root of `repo`. */
static ramet_status check_file(const rt_repo *repo, rt_file_ref ref, ramet_error *err) {
    ref.base = repo->bases->own;
    if (ref.kind != RT_FILE_PARQUET && ref.kind != RT_FILE_ARROW)
        return rt_sidecar_check(repo->bases, &(rt_sidecar){.file = ref}, err);
    ramet_format format = ref.kind == RT_FILE_ARROW ? RAMET_FORMAT_ARROW : RAMET_FORMAT_PARQUET;
    rt_file *file = NULL;
    rt_format_reader *reader = NULL;
    ramet_status status = rt_file_ref_open(repo->bases, &ref, &file, err);
    if (status == RAMET_OK)
        status = rt_format_reader_open(format, file, &ref.fingerprint, &reader, err);
    size_t width = status == RAMET_OK ? reader->schema.type->child_count : 0;
    for (size_t i = 0; status == RAMET_OK && i < width * reader->group_count; i++) {
        rt_chunk chunk = {.group = i / width, .column = i % width};
        size_t rows = reader->group_starts[chunk.group + 1] - reader->group_starts[chunk.group];
        rt_column *values = NULL;
        status = reader->ops->read(reader, chunk, 0, rows, &values, err);
        rt_unref(values);
    }
    if (status == RAMET_OK) status = reader->ops->check(reader, err);
    rt_unref(reader);
    rt_unref(file);
    return status;
}

/* Checks an object's payloads as its bytes pass. */
typedef struct {
    const extent *next;
    const extent *end;
    rt_hasher hasher;
} checker;

static bool check_chunk(checker *self, uint64_t offset, rt_bytes chunk) {
    for (uint64_t end = offset + chunk.len; self->next < self->end && self->next->position < end;) {
        const extent *payload = self->next;
        if (payload->position >= offset) rt_hasher_start(&self->hasher);
        uint64_t from = RT_MAX(payload->position, offset);
        uint64_t left = payload->size - (from - payload->position);
        rt_hasher_add(&self->hasher, chunk.data + (from - offset), RT_MIN(left, end - from));
        if (left > end - from) break;
        if (!rt_digest_equal(rt_hasher_digest(&self->hasher), payload->digest)) return false;
        /* Rows and lists may repeat a payload. */
        while (self->next < self->end && self->next->position < from + left) self->next++;
    }
    return true;
}

static ramet_status stream(rt_cargo *cargo, const item *file, const char *key, ramet_error *err) {
    const rt_bases *from = cargo->job->from->bases;
    rt_storage *storage = cargo->job->to->storage;
    const extent *extents = cargo->extents.items;
    checker check = {.next = file->end ? extents + file->first : NULL,
                     .end = file->end ? extents + file->end : NULL};
    rt_file *source = NULL;
    rt_sink *sink = NULL;
    rt_buffer chunk = {0};
    uint64_t size = file->ref.fingerprint.size;
    ramet_status status = rt_bases_open(from, from->own, rt_str(file->key), false, &source, err);
    if (status == RAMET_OK && !size) status = source->ops->size(source, &size, err);
    if (status == RAMET_OK) status = rt_buffer_new(RT_MIN(size, CHUNK_BYTES), &chunk, err);
    if (status == RAMET_OK) status = storage->ops->create(storage, key, &sink, err);
    bool sound = true;
    for (uint64_t at = 0; at < size && sound && status == RAMET_OK; at += chunk.len) {
        size_t len = RT_MIN(size - at, chunk.len);
        status = source->ops->read(source, at, len, chunk.data, err);
        if (status != RAMET_OK) break;
        sound = check_chunk(&check, at, (rt_bytes){chunk.data, len});
        status = sink->ops->write(sink, chunk.data, len, err);
        uint64_t moved = atomic_fetch_add(&cargo->bytes, len) + len;
        if (status == RAMET_OK) status = rt_progress("bytes", moved, 0, err);
    }
    if (status == RAMET_OK && (!sound || check.next != check.end)) {
        status =
            rt_fail(err, RAMET_CORRUPT, "%s/%s is damaged: a payload does not match its digest",
                    from->storage->uri, file->key);
    }
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    rt_buffer_release(&chunk);
    rt_unref(sink);
    rt_unref(source);
    return status;
}

/* Gives a file on a disk its real name. Another transfer may have been first. */
static ramet_status adopt(rt_storage *storage, const char *staged, const char *key,
                          ramet_error *err) {
    char *path = rt_format("%s/%s", storage->uri, staged);
    ramet_status status = path ? storage->ops->link(storage, path, key, err) : rt_no_memory(err);
    rt_free(path);
    if (status == RAMET_UNSUPPORTED) {
        rt_buffer bytes = {0};
        status = storage->ops->get(storage, staged, &bytes, err);
        if (status == RAMET_OK)
            status = storage->ops->put(storage, key, (rt_bytes){bytes.data, bytes.len},
                                       RT_PUT_REPLACE, err);
        rt_buffer_release(&bytes);
    }
    return status == RAMET_EXISTS ? storage->disk->sync_name(storage, key, err) : status;
}

/* Only on a disk is a file visible before it is whole. There it is checked under another name. */
static ramet_status copy_item(void *context, size_t index, ramet_error *err) {
    rt_cargo *cargo = context;
    item *file = &cargo->items.items[cargo->batch.items[index]];
    rt_storage *storage = cargo->job->to->storage;
    bool payloads = file->ref.kind == RT_FILE_BLOB;
    file->there = true;
    if (!storage->disk) {
        ramet_status status = payloads ? RAMET_OK : check_file(cargo->job->from, file->ref, err);
        return status == RAMET_OK ? stream(cargo, file, file->key, err) : status;
    }
    rt_file_ref staged = file->ref;
    staged.id = rt_id_timed();
    rt_file_path path = rt_file_path_of(staged.kind, staged.id);
    ramet_status status = stream(cargo, file, path.text, err);
    if (status == RAMET_OK && !payloads) {
        status = check_file(cargo->job->to, staged, err);
        if (status == RAMET_CORRUPT)
            rt_error_prefix(err, "the copy of %s/%s", cargo->job->from->storage->uri, file->key);
    }
    if (status == RAMET_OK) status = adopt(storage, path.text, file->key, err);
    (void)storage->ops->remove(storage, &(const char *){path.text}, 1, NULL);
    return status;
}

static ramet_status copy_batch(rt_cargo *cargo, ramet_error *err) {
    rt_transfer *job = cargo->job;
    if (cargo->batch.count == 0) return RAMET_OK;
    ramet_status status = cargo->leased ? RAMET_OK : rt_transfer_lease(job, err);
    cargo->leased = true;
    uint64_t before = cargo->bytes;
    if (status == RAMET_OK)
        status = rt_in_lanes(NULL, RT_POOL_IO, cargo->batch.count, copy_item, cargo, err);
    job->traffic->bytes += cargo->bytes - before;
    if (status == RAMET_OK) job->traffic->files += cargo->batch.count;
    return status;
}

static int compare_extents(const void *left, const void *right) {
    const extent *a = left;
    const extent *b = right;
    if (a->item != b->item) return a->item < b->item ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Copies the missing objects that have extents; and with `all`, the others too. */
static ramet_status copy_objects(rt_cargo *cargo, bool all, ramet_error *err) {
    extent *extents = cargo->extents.items;
    if (extents) qsort(extents, cargo->extents.count, sizeof *extents, compare_extents);
    for (size_t i = 0; extents && i < cargo->extents.count; i++) {
        item *object = &cargo->items.items[extents[i].item];
        if (object->end == 0) object->first = i;
        object->end = i + 1;
    }
    cargo->batch.count = 0;
    for (size_t i = 0; i < cargo->items.count; i++) {
        const item *object = &cargo->items.items[i];
        if (!object->there && (all || object->end) && !rt_vec_push(&cargo->batch, i))
            return rt_no_memory(err);
    }
    ramet_status status = copy_batch(cargo, err);
    cargo->extents.count = 0;
    return status;
}

/* The local store has every blob list by now. */
static ramet_status read_lists(rt_cargo *cargo, bool extents, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < cargo->items.count && status == RAMET_OK; i++) {
        const rt_sidecar list = {.file = cargo->items.items[i].ref};
        if (!(cargo->bases = cargo->items.items[i].bases)) continue;
        status = (extents ? rt_payloads_each : rt_payloads_objects)(cargo->bases, &list,
                                                                    add_payload, cargo, err);
        if (status == RAMET_OK && extents && cargo->extents.count >= MOST_EXTENTS)
            status = copy_objects(cargo, false, err);
    }
    return status;
}

static ramet_status pin_missing(rt_cargo *cargo, ramet_error *err) {
    int64_t newest_us = 0;
    for (size_t i = 0; i < cargo->batch.count; i++) {
        const char *name = strrchr(cargo->items.items[cargo->batch.items[i]].key, '/') + 1;
        rt_id id;
        if (strlen(name) >= sizeof(rt_id_text) && rt_id_parse(name, &id))
            newest_us = RT_MAX(newest_us, rt_id_time_us(id));
    }
    return rt_transfer_pin(cargo->job, newest_us, err);
}

ramet_status rt_cargo_send(rt_transfer *job, ramet_error *err) {
    rt_cargo *cargo = job->cargo;
    if (!cargo) return RAMET_OK;
    ramet_status status = find_missing(cargo, false, err);
    if (status == RAMET_OK) status = copy_batch(cargo, err);
    if (status == RAMET_OK) status = read_lists(cargo, false, err);
    if (status == RAMET_OK) status = find_missing(cargo, true, err);
    if (status != RAMET_OK || cargo->batch.count == 0) return status;
    if (job->lazy) return pin_missing(cargo, err);
    status = read_lists(cargo, true, err);
    return status == RAMET_OK ? copy_objects(cargo, true, err) : status;
}
