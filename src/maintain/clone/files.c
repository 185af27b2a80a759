/* The files of a clone: what its state refers to, where the clone finds that, and the copying.
 *
 * References to data files and sidecars are in the log, so a deep clone makes them its own, in
 * data/ and index/. Descriptors are in data files, and keep their base, which is bound anew to
 * _blobs/<base>. So one id can have stood for both kinds of file. */
#include "blob/location.h"
#include "blob/source.h"
#include "maintain/clone/job.h"
#include "maintain/verify/lanes.h"
#include "segment/read.h"
#include "state/payloads.h"

static ramet_status note_use(rt_clone *job, rt_id base, rt_bytes path, uint64_t use,
                             ramet_error *err) {
    uint64_t *uses = rt_map_insert(&job->uses, (rt_bytes){base.bytes, sizeof base}, NULL);
    if (!uses) return rt_no_memory(err);
    *uses |= use;
    if (!job->deep || use == RT_HOLDS_EXTERNAL) return RAMET_OK;
    rt_buf name = {0};
    rt_put_id(&name, base);
    rt_put(&name, path.data, path.len);
    uint64_t *kind = name.failed ? NULL : rt_map_insert(&job->objects, rt_buf_bytes(&name), NULL);
    rt_buf_release(&name);
    if (!kind) return rt_no_memory(err);
    *kind = use;
    return RAMET_OK;
}

static ramet_status note_file(void *context, const rt_file_ref *file, ramet_error *err) {
    rt_file_path path = rt_file_path_of(file->kind, file->id);
    return note_use(context, file->base, rt_str(path.text), RT_HOLDS_FILES, err);
}

static ramet_status note_object(void *context, const rt_descriptor *blob, uint64_t row,
                                ramet_error *err) {
    (void)row;
    uint64_t use = rt_blob_is_managed(blob->kind) ? RT_HOLDS_MANAGED : RT_HOLDS_EXTERNAL;
    return note_use(context, blob->base, blob->path, use, err);
}

ramet_status rt_clone_survey(rt_clone *job, ramet_error *err) {
    const rt_snapshot *state = job->state;
    ramet_status status = RAMET_OK;
    for (size_t t = 0; t < state->tables.count; t++) {
        const rt_run_list *runs = &rt_tables_at(&state->tables, t)->runs;
        for (size_t r = 0; r < runs->count && status == RAMET_OK; r++) {
            const rt_run *run = runs->items[r];
            status = rt_run_each_object(state->bases, run, note_object, job, err);
            if (status == RAMET_OK && run->segment) {
                status = rt_segment_each_file(run->segment, note_file, job, err);
            }
        }
    }
    return status;
}

/* Binds, if the clone needs it, a base that the source has at `location`. */
static ramet_status rebind(const rt_clone *job, rt_id id, const char *location, rt_bases **bases,
                           ramet_error *err) {
    const uint64_t *found = rt_map_find(&job->uses, (rt_bytes){id.bytes, sizeof id});
    uint64_t uses = found ? *found : 0;
    bool copied = job->deep && uses & RT_HOLDS_MANAGED;
    if (copied && uses & RT_HOLDS_EXTERNAL) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "%s holds both managed payloads and the targets of external references, "
                       "which a deep clone cannot part; write one of the two anew",
                       location);
    }
    if (job->deep && !copied && !(uses & RT_HOLDS_EXTERNAL)) return RAMET_OK;
    char *place = NULL;
    if (copied) {
        place = rt_format("_blobs/%s", rt_id_format(id).text);
    } else if (location[0] == '/' || rt_location_is_uri(location)) {
        place = rt_strdup(location);
    } else {
        place = rt_format("%s/%s", job->source->storage->uri, location);
    }
    const rt_bases *before = *bases;
    ramet_status status = place ? rt_bases_bind(before, id, place, bases, err) : rt_no_memory(err);
    if (status == RAMET_OK) rt_unref(before);
    rt_free(place);
    return status;
}

ramet_status rt_clone_bases(const rt_clone *job, rt_bases **out, ramet_error *err) {
    const rt_bases *known = job->state->bases;
    rt_bases *bases = rt_ref(job->dest->bases);
    ramet_status status = rebind(job, known->own, known->storage->uri, &bases, err);
    for (size_t i = 0; i < known->count && status == RAMET_OK; i++) {
        status = rebind(job, known->bindings[i].id, known->bindings[i].location, &bases, err);
    }
    /* What other copies wrote lies in the source's root. */
    for (size_t i = 0; i < job->uses.entries.count && status == RAMET_OK; i++) {
        rt_in key = rt_in_of(rt_map_key(&job->uses, i));
        rt_id id = rt_get_id(&key);
        if (!rt_id_equal(id, known->own) && !rt_bases_find(known, id))
            status = rebind(job, id, known->storage->uri, &bases, err);
    }
    if (status == RAMET_OK) *out = rt_ref(bases);
    rt_unref(bases);
    return status;
}

/* Gives the key of an object's copy, and its base and path in the source. */
static const char *copy_key(const rt_clone *job, size_t index, rt_id *base, rt_bytes *path,
                            rt_buf *key) {
    rt_in name = rt_in_of(rt_map_key(&job->objects, index));
    *base = rt_get_id(&name);
    *path = (rt_bytes){name.data, name.len};
    key->len = 0;
    if (job->objects.entries.items[index].value == RT_HOLDS_MANAGED) {
        rt_put_format(key, "_blobs/%s/", rt_id_format(*base).text);
    }
    rt_put(key, name.data, name.len);
    return rt_buf_text(key);
}

ramet_status rt_clone_remove_copies(const rt_clone *job, ramet_error *err) {
    rt_storage *storage = job->dest->storage;
    rt_buf key = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->objects.entries.count && status == RAMET_OK; i++) {
        rt_id base;
        rt_bytes path;
        if (!job->begun || !job->begun[i]) continue;
        const char *copy = copy_key(job, i, &base, &path, &key);
        status = rt_buf_status(&key, err);
        if (status == RAMET_OK) status = storage->ops->remove(storage, &copy, 1, err);
    }
    rt_buf_release(&key);
    return status;
}

static ramet_status copy_object(void *context, size_t index, ramet_error *err) {
    rt_clone *job = context;
    rt_storage *storage = job->dest->storage;
    rt_id base;
    rt_bytes path;
    rt_buf key = {0};
    const char *target = copy_key(job, index, &base, &path, &key);
    rt_buf piece = {0};
    rt_source source = {.buffer = &piece};
    rt_sink *sink = NULL;
    rt_digest digest;
    ramet_status status = rt_buf_status(&key, err);
    if (status == RAMET_OK) {
        status = rt_bases_open(job->state->bases, base, path, false, &source.extent.file, err);
    }
    if (status == RAMET_OK) status = rt_extent_narrow(&source.extent, 0, RAMET_TO_END, NULL, err);
    if (status == RAMET_OK) status = storage->ops->create(storage, target, &sink, err);
    job->begun[index] = status == RAMET_OK;
    if (status == RAMET_OK) status = rt_source_drain(&source, sink, &digest, err);
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    job->copied_bytes += source.taken;
    rt_unref(sink);
    rt_unref(source.extent.file);
    rt_buf_release(&piece);
    rt_buf_release(&key);
    return rt_expired_if_gone(status, err);
}

ramet_status rt_clone_copy(rt_clone *job, ramet_error *err) {
    job->begun = rt_calloc(job->objects.entries.count, sizeof *job->begun);
    if (!job->begun) return rt_no_memory(err);
    /* Even on a disk the steps mostly wait, for their syncs. */
    return rt_in_lanes("files", RT_POOL_IO, job->objects.entries.count, copy_object, job, err);
}

static ramet_status take_over(void *context, const rt_file_ref *file, ramet_error *err) {
    (void)err;
    const rt_clone *job = context;
    if (job->deep || !rt_bases_find(job->state->bases, file->base))
        ((rt_file_ref *)file)->base = (job->deep ? job->dest : job->source)->bases->own;
    return RAMET_OK;
}

ramet_status rt_clone_run(const rt_clone *job, const rt_run *run, rt_run **out, ramet_error *err) {
    rt_segment *segment = NULL;
    ramet_status status = run->segment ? rt_segment_new(run->segment, &segment, err) : RAMET_OK;
    /* The copy is not shared yet, so its references may change in place. */
    if (segment) status = rt_segment_each_file(segment, take_over, (void *)job, err);
    rt_run copy = {.segment = segment,
                   .logged = run->logged,
                   .rows = run->rows,
                   .stamp = run->stamp,
                   .deleted = run->deleted};
    if (status == RAMET_OK) status = rt_run_new(&copy, out, err);
    rt_unref(segment);
    return status;
}
