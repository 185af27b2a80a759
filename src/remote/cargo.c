/* The files of a transfer: which ones the receiver lacks, and their checked copying. */
#include <stdlib.h>

#include "base/env.h"
#include "blob/borrowed.h"
#include "format/format.h"
#include "maintain/cleanup/gate.h"
#include "maintain/cleanup/mark.h"
#include "maintain/verify/lanes.h"
#include "maintain/verify/verify.h"
#include "remote/transfer.h"
#include "state/payloads.h"
#include "storage/disk.h"

enum {
    CHUNK_BYTES = 8 << 20,
    LISTED_PER_FILE = 8,
    MOST_LISTED = 1000,
    UNLEASED_BYTES = 256 << 10, /* To send them again costs no more than a lease does. */
    /* A kill loses what is under way, and an upload sends several parts at a time by itself. */
    LARGE_BYTES = 64 << 20,
    LARGE_LANES = 2,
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
    RT_VEC(item *) batch;
    RT_VEC(rt_listed_segment) arrivals; /* Those that a fetch is to verify. */
    const rt_bases *bases;              /* Of what is being listed. */
    rt_buf scratch;
    bool leased;
    bool unnoticed; /* No cleanup had a notice when this last looked. */
    size_t large;   /* So many at the start of the batch. */
    atomic_size_t next_large;
    _Atomic uint64_t bytes;
} rt_cargo;

void rt_cargo_free(rt_cargo *cargo) {
    if (!cargo) return;
    for (size_t i = 0; i < cargo->items.count; i++) rt_unref(cargo->items.items[i].bases);
    for (size_t i = 0; i < cargo->arrivals.count; i++) {
        rt_unref(cargo->arrivals.items[i].run);
        rt_unref(cargo->arrivals.items[i].schema);
        rt_unref(cargo->arrivals.items[i].bases);
    }
    rt_free(cargo->arrivals.items);
    rt_map_release(&cargo->keys);
    rt_free(cargo->items.items);
    rt_free(cargo->extents.items);
    rt_free(cargo->batch.items);
    rt_buf_release(&cargo->scratch);
    rt_free(cargo);
}

/* The sender chooses the keys, so they are held to the folders of such files. */
static ramet_status find_key(rt_cargo *cargo, rt_file_ref ref, rt_bytes path, const char **out,
                             ramet_error *err) {
    const char *key = NULL;
    ramet_status status = rt_own_key(cargo->bases, ref.base, path, &cargo->scratch, &key, err);
    if (status != RAMET_OK) return status;
    *out = key;
    if (key && rt_path_is_canonical(rt_str(key)) &&
        (ref.kind == RT_FILE_BLOB ? rt_key_is_payloads(key) : rt_bytes_equal(rt_str(key), path))) {
        return RAMET_OK;
    }
    return rt_fail(err, RAMET_UNSUPPORTED,
                   "%s is none of the store's own files; a shallow clone cannot exchange commits, "
                   "but a deep clone of it can",
                   rt_buf_text(&cargo->scratch));
}

static ramet_status two_files(const char *key, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "two different files have the name %s", key);
}

/* Without a transfer, it only checks the key. */
static ramet_status add_item(rt_cargo *cargo, rt_file_ref ref, rt_bytes path, size_t *out,
                             ramet_error *err) {
    const char *key = NULL;
    ramet_status status = find_key(cargo, ref, path, &key, err);
    if (status != RAMET_OK || !cargo->job) return status;
    bool added = false;
    if (!rt_vec_reserve(&cargo->items, cargo->items.count + 1)) return rt_no_memory(err);
    const char *copy = rt_map_find(&cargo->keys, rt_str(key))
                           ? key
                           : rt_arena_copy(&cargo->job->arena, rt_str(key));
    uint64_t *index = copy ? rt_map_insert(&cargo->keys, rt_str(key), &added) : NULL;
    if (!index) return rt_no_memory(err);
    if (added) {
        *index = cargo->items.count++;
        cargo->items.items[*index] = (item){copy, ref, .bases = NULL};
    }
    item *file = &cargo->items.items[ *out = *index];
    if (ref.kind == RT_FILE_PAYLOADS) {
        rt_unref(file->bases);
        file->bases = rt_ref(cargo->bases);
    }
    rt_fingerprint known = file->ref.fingerprint;
    bool same = known.size == ref.fingerprint.size &&
                known.footer_bytes == ref.fingerprint.footer_bytes &&
                rt_digest_equal(known.digest, ref.fingerprint.digest);
    return same ? RAMET_OK : two_files(key, err);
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
    size_t index = 0;
    rt_file_ref object = {.kind = RT_FILE_BLOB, .base = blob->base};
    ramet_status status = add_item(cargo, object, blob->path, &index, err);
    if (status != RAMET_OK || !blob->size || !cargo->job) return status;
    if (cargo->job->lazy || cargo->items.items[index].there) return RAMET_OK;
    extent payload = {index, blob->position, blob->size, blob->digest};
    return rt_vec_push(&cargo->extents, payload) ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_cargo_add(rt_transfer *job, const rt_bases *bases, const rt_schema *schema,
                          const rt_run_list *runs, ramet_error *err) {
    if (!job->cargo && !(job->cargo = rt_calloc(1, sizeof *job->cargo))) return rt_no_memory(err);
    rt_cargo *cargo = job->cargo;
    cargo->job = job;
    cargo->bases = bases;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++) {
        const rt_run *run = runs->items[i];
        size_t known = cargo->items.count;
        status = run->segment ? rt_segment_each_file(run->segment, add_file, cargo, err)
                              : rt_run_each_object(bases, run, add_payload, cargo, err);
        if (!run->segment || cargo->items.count == known || job->to != job->local) continue;
        if (!rt_vec_reserve(&cargo->arrivals, cargo->arrivals.count + 1)) return rt_no_memory(err);
        cargo->arrivals.items[cargo->arrivals.count++] =
            (rt_listed_segment){rt_ref(run), rt_ref(schema), rt_ref(bases)};
    }
    return status;
}

ramet_status rt_cargo_check_own(const rt_snapshot *state, ramet_error *err) {
    rt_cargo cargo = {.bases = state->bases};
    ramet_status status = RAMET_OK;
    for (size_t t = 0; state->bases->count > 0 && t < state->tables.count; t++) {
        const rt_run_list *runs = &rt_tables_at(&state->tables, t)->runs;
        for (size_t r = 0; r < runs->count && status == RAMET_OK; r++) {
            const rt_run *run = runs->items[r];
            if (run->segment) status = rt_segment_each_file(run->segment, add_file, &cargo, err);
            if (status == RAMET_OK)
                status = rt_run_each_object(state->bases, run, add_payload, &cargo, err);
        }
    }
    rt_buf_release(&cargo.scratch);
    return status;
}

static ramet_status found(item *file, uint64_t size, ramet_error *err) {
    file->there = true;
    bool same = file->ref.kind == RT_FILE_BLOB || size == file->ref.fingerprint.size;
    return same ? RAMET_OK : two_files(file->key, err);
}

static ramet_status look_on_disk(rt_storage *storage, item *file, ramet_error *err) {
    rt_file *opened = NULL;
    rt_buffer footer = {0};
    uint64_t size = 0;
    ramet_status status = storage->ops->open(storage, file->key, &opened, err);
    if (status == RAMET_OK) status = opened->ops->size(opened, &size, err);
    if (status == RAMET_OK) status = found(file, size, err);
    if (status == RAMET_OK && file->ref.kind != RT_FILE_BLOB)
        status = rt_file_read_footer(opened, &file->ref.fingerprint, &footer, err);
    /* A transfer that was killed may not have synced the name. */
    if (status == RAMET_OK) status = storage->disk->sync_name(storage, file->key, err);
    rt_buffer_release(&footer);
    rt_unref(opened);
    return status == RAMET_NOT_FOUND && !file->there ? RAMET_OK : status;
}

/* A listing that is compared with the sorted batch. */
typedef struct {
    item **next;
    item **end;
    size_t seen;
} comparing;

static ramet_status see_entry(void *context, const rt_entry *entry, ramet_error *err) {
    comparing *job = context;
    job->seen++;
    for (int order; job->next < job->end && (order = strcmp((*job->next)->key, entry->key)) <= 0;) {
        item *file = *job->next++;
        if (order == 0) return found(file, entry->size, err);
    }
    return RAMET_OK;
}

/* Settles some of the batch from `*index` on, with one request. Names begin with their time, so new
 * files lie together. It lists, since a disk cache would answer for an object that is gone. */
static ramet_status look_in_listing(rt_cargo *cargo, size_t *index, ramet_error *err) {
    rt_storage *storage = cargo->job->to->storage;
    item **first = cargo->batch.items + *index;
    const char *key = (*first)->key;
    size_t folder_len = (size_t)(strrchr(key, '/') + 1 - key);
    comparing job = {first, first, 0};
    while (job.end < RT_MIN(cargo->batch.items + cargo->batch.count, first + MOST_LISTED) &&
           strncmp((*job.end)->key, key, folder_len) == 0) {
        job.end++;
    }
    size_t limit = RT_MIN(LISTED_PER_FILE * (size_t)(job.end - first), (size_t)MOST_LISTED);
    char *folder = rt_strndup(key, folder_len);
    char *before = rt_strndup(key, strlen(key) - 1);
    ramet_status status =
        folder && before ? storage->ops->list(storage, folder, before, limit, see_entry, &job, err)
                         : rt_no_memory(err);
    *index += RT_MAX((size_t)((job.seen < limit ? job.end : job.next) - first), (size_t)1);
    rt_free(before);
    rt_free(folder);
    return status;
}

static int compare_keys(const void *left, const void *right) {
    return strcmp((*(item *const *)left)->key, (*(item *const *)right)->key);
}

/* Makes the batch those of the payload objects, or of the other files, that the receiver lacks. */
static ramet_status find_missing(rt_cargo *cargo, bool payloads, ramet_error *err) {
    rt_storage *storage = cargo->job->to->storage;
    cargo->batch.count = 0;
    for (size_t i = 0; i < cargo->items.count; i++) {
        item *file = &cargo->items.items[i];
        if ((file->ref.kind == RT_FILE_BLOB) == payloads && !rt_vec_push(&cargo->batch, file))
            return rt_no_memory(err);
    }
    if (cargo->batch.count == 0) return RAMET_OK;
    bool any = false;
    ramet_status status =
        cargo->unnoticed ? RAMET_OK : rt_gate_pass(cargo->job->to, &cargo->keys, &any, err);
    cargo->unnoticed = !any;
    qsort(cargo->batch.items, cargo->batch.count, sizeof *cargo->batch.items, compare_keys);
    for (size_t i = 0; i < cargo->batch.count && status == RAMET_OK;) {
        status = storage->disk ? look_on_disk(storage, cargo->batch.items[i++], err)
                               : look_in_listing(cargo, &i, err);
    }
    size_t count = 0;
    for (size_t i = 0; i < cargo->batch.count; i++) {
        if (!cargo->batch.items[i]->there) cargo->batch.items[count++] = cargo->batch.items[i];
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
        /* Rows and lists may repeat a payload, but no two overlap. */
        for (; self->next < self->end && self->next->position < from + left; self->next++) {
            if (self->next->position != payload->position || self->next->size != payload->size ||
                !rt_digest_equal(self->next->digest, payload->digest)) {
                return false;
            }
        }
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
static ramet_status copy_item(rt_cargo *cargo, item *file, ramet_error *err) {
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

static ramet_status copy_small(void *context, size_t index, ramet_error *err) {
    rt_cargo *cargo = context;
    return copy_item(cargo, cargo->batch.items[cargo->large + index], err);
}

static ramet_status copy_large(void *context, size_t lane, ramet_error *err) {
    (void)lane;
    rt_cargo *cargo = context;
    ramet_status status = RAMET_OK;
    for (size_t index; status == RAMET_OK && (index = cargo->next_large++) < cargo->large;)
        status = copy_item(cargo, cargo->batch.items[index], err);
    cargo->next_large = cargo->large;
    return status;
}

/* As far as its references tell. */
static uint64_t size_of(const rt_cargo *cargo, const item *file) {
    const extent *last = file->end ? &cargo->extents.items[file->end - 1] : NULL;
    return last ? last->position + last->size : file->ref.fingerprint.size;
}

/* A download reads one range at a time, so none of its files counts as large. */
static void put_large_first(rt_cargo *cargo) {
    item **batch = cargo->batch.items;
    cargo->next_large = cargo->large = 0;
    for (size_t i = 0; !cargo->job->from->storage->remote && i < cargo->batch.count; i++) {
        item *file = batch[i];
        if (size_of(cargo, file) < LARGE_BYTES) continue;
        batch[i] = batch[cargo->large];
        batch[cargo->large++] = file;
    }
}

static ramet_status copy_batch(rt_cargo *cargo, ramet_error *err) {
    rt_transfer *job = cargo->job;
    if (cargo->batch.count == 0) return RAMET_OK;
    uint64_t bytes = cargo->bytes;
    for (size_t i = 0; i < cargo->batch.count; i++) bytes += size_of(cargo, cargo->batch.items[i]);
    bool leases = !cargo->leased && bytes > UNLEASED_BYTES;
    ramet_status status = leases ? rt_transfer_lease(job, err) : RAMET_OK;
    cargo->leased = cargo->leased || leases;
    uint64_t before = cargo->bytes;
    put_large_first(cargo);
    size_t small = cargo->batch.count - cargo->large;
    size_t lanes = RT_MIN(cargo->large, (size_t)LARGE_LANES);
    if (status == RAMET_OK) status = rt_in_lanes(NULL, RT_POOL_IO, small, copy_small, cargo, err);
    if (status == RAMET_OK) status = rt_in_lanes(NULL, RT_POOL_IO, lanes, copy_large, cargo, err);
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
        item *object = &cargo->items.items[i];
        if (!object->there && (all || object->end) && !rt_vec_push(&cargo->batch, object))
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
        const char *name = strrchr(cargo->batch.items[i]->key, '/') + 1;
        rt_id id;
        if (strlen(name) >= sizeof(rt_id_text) && rt_id_parse(name, &id))
            newest_us = RT_MAX(newest_us, rt_id_time_us(id));
    }
    return rt_transfer_pin(cargo->job, newest_us, err);
}

/* Each file is whole by now, but may not be what the records and the other files say. */
static ramet_status verify_arrivals(const rt_cargo *cargo, ramet_error *err) {
    const rt_transfer *job = cargo->job;
    if (cargo->arrivals.count == 0) return RAMET_OK;
    RT_VEC(rt_listed_segment) runs = {0};
    bool room = true;
    for (size_t s = 0; s < job->trusted.count; s++) {
        const rt_snapshot *state = job->trusted.items[s];
        for (size_t t = 0; t < state->tables.count; t++) {
            const rt_table *table = rt_tables_at(&state->tables, t);
            for (size_t r = 0; room && r < table->runs.count; r++) {
                rt_listed_segment run = {table->runs.items[r], table->schema, state->bases};
                room = !run.run->segment || rt_vec_push(&runs, run);
            }
        }
    }
    size_t trusted = runs.count;
    for (size_t i = 0; room && i < cargo->arrivals.count; i++)
        room = rt_vec_push(&runs, cargo->arrivals.items[i]);
    ramet_status status =
        room ? rt_verify_runs(job->to, runs.items, runs.count, trusted, err) : rt_no_memory(err);
    if (status == RAMET_CORRUPT) rt_error_prefix(err, "what came from %s", job->from->storage->uri);
    rt_free(runs.items);
    return status;
}

ramet_status rt_cargo_send(rt_transfer *job, ramet_error *err) {
    rt_cargo *cargo = job->cargo;
    if (!cargo) return RAMET_OK;
    ramet_status status = find_missing(cargo, false, err);
    if (status == RAMET_OK) status = copy_batch(cargo, err);
    if (status == RAMET_OK) status = read_lists(cargo, false, err);
    if (status == RAMET_OK) status = verify_arrivals(cargo, err);
    if (status == RAMET_OK) status = find_missing(cargo, true, err);
    if (status != RAMET_OK || cargo->batch.count == 0) return status;
    if (job->lazy) return pin_missing(cargo, err);
    status = read_lists(cargo, true, err);
    return status == RAMET_OK ? copy_objects(cargo, true, err) : status;
}
