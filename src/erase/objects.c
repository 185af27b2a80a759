#include "erase/objects.h"

#include <stdlib.h>

#include "base/env.h"
#include "maintain/cleanup/mark.h"

enum { COPY_BYTES = 8 << 20 };

ramet_status rt_objects_find(rt_payload_objects *objects, const rt_bases *bases,
                             const rt_descriptor *blob, bool add, rt_payload_object **out,
                             ramet_error *err) {
    const char *key = NULL;
    rt_buf *name = &objects->scratch;
    ramet_status status = rt_own_key(bases, blob->base, blob->path, name, &key, err);
    if (status != RAMET_OK) return status;
    size_t start = key ? (size_t)(key - (const char *)name->data) : 0;
    bool external = blob->kind == RT_BLOB_EXTERNAL;
    rt_put_u8(name, external);
    if (name->failed) return rt_no_memory(err);
    bool added = false;
    uint64_t *index = add ? rt_map_insert(&objects->indices, rt_buf_bytes(name), &added)
                          : rt_map_find(&objects->indices, rt_buf_bytes(name));
    if (add && !index) return rt_no_memory(err);
    if (added) {
        rt_bytes location = {name->data + start, name->len - start - 1};
        rt_payload_object object = {rt_arena_copy(&objects->arena, location), key != NULL,
                                    .external = external};
        *index = objects->list.count;
        if (!object.location || !rt_vec_push(&objects->list, object)) return rt_no_memory(err);
    }
    *out = index ? &objects->list.items[*index] : NULL;
    return RAMET_OK;
}

static int by_start(const void *left, const void *right) {
    const rt_byte_span *a = left;
    const rt_byte_span *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Sorts them, and joins those that overlap, or with `touching` also those that touch. */
static void join(rt_byte_spans *spans, bool touching) {
    if (spans->count == 0) return;
    qsort(spans->items, spans->count, sizeof *spans->items, by_start);
    rt_byte_span *last = spans->items;
    for (size_t i = 1; i < spans->count; i++) {
        rt_byte_span next = spans->items[i];
        if (next.first >= last->end + touching) *++last = next;
        last->end = RT_MAX(last->end, next.end);
    }
    spans->count = (size_t)(last - spans->items) + 1;
}

/* The first of some joined spans that ends after `offset`, or NULL. */
static const rt_byte_span *span_after(const rt_byte_spans *spans, uint64_t offset) {
    size_t low = 0;
    for (size_t high = spans->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < spans->count ? &spans->items[low] : NULL;
}

ramet_status rt_objects_note(rt_payload_objects *objects, const rt_bases *bases,
                             const rt_descriptor *blob, bool targeted, rt_row_fate fate,
                             ramet_error *err) {
    rt_payload_object *object = NULL;
    ramet_status status = rt_objects_find(objects, bases, blob, true, &object, err);
    if (!object) return status;
    object->targeted |= targeted;
    object->packed |= blob->kind == RT_BLOB_PACKED;
    if (blob->size == 0) return RAMET_OK;
    rt_byte_spans *spans = &object->spans[fate];
    if (spans->count == spans->capacity) {
        join(spans, fate != RT_ROW_ERASED);
        if (!rt_vec_reserve(spans, 2 * spans->count + 1)) return rt_no_memory(err);
    }
    spans->items[spans->count++] = (rt_byte_span){blob->position, blob->position + blob->size, 0};
    return RAMET_OK;
}

/* A deleted row keeps its payload, unless that is an erased row's too. */
static bool keep_deleted(rt_payload_object *object) {
    const rt_byte_spans *deleted = &object->spans[RT_ROW_DELETED];
    for (size_t i = 0; i < deleted->count; i++) {
        for (rt_byte_span left = deleted->items[i]; left.first < left.end;) {
            const rt_byte_span *erased = span_after(&object->spans[RT_ROW_ERASED], left.first);
            rt_byte_span kept = {left.first, erased ? RT_MIN(erased->first, left.end) : left.end,
                                 0};
            if (kept.first < kept.end && !rt_vec_push(&object->spans[RT_ROW_LIVE], kept))
                return false;
            left.first = erased ? erased->end : left.end;
        }
    }
    return true;
}

ramet_status rt_objects_judge(rt_payload_objects *objects, const rt_inventory *inventory,
                              bool expired, ramet_error *err) {
    for (size_t o = 0; o < objects->list.count; o++) {
        rt_payload_object *object = &objects->list.items[o];
        rt_byte_spans *live = &object->spans[RT_ROW_LIVE];
        rt_byte_spans *erased = &object->spans[RT_ROW_ERASED];
        if (!object->targeted || object->external) continue;
        join(live, true);
        join(erased, false);
        for (size_t i = 0; i < erased->count; i++) {
            const rt_byte_span *next = span_after(live, erased->items[i].first);
            objects->shared += next && next->first < erased->items[i].end;
        }
        if (!keep_deleted(object)) return rt_no_memory(err);
        join(live, true);
        uint64_t kept = 0;
        for (rt_byte_span *span = live->items; span && span < live->items + live->count; span++) {
            span->moved_to = kept;
            kept += span->end - span->first;
        }
        const rt_stored_file *file =
            object->own ? rt_inventory_find(inventory, object->location) : NULL;
        /* What lies between the payloads of an adopted archive was never a row's. */
        bool suspect = object->packed || expired || erased->count > 0;
        object->moves = file && suspect && kept < file->size;
        objects->moving += object->moves;
    }
    return RAMET_OK;
}

static ramet_status copy_object(rt_payload_object *object, rt_staging *staging, uint8_t *window,
                                ramet_error *err) {
    const rt_byte_spans *spans = &object->spans[RT_ROW_LIVE];
    rt_storage *storage = staging->bases->storage;
    rt_file *file = NULL;
    rt_sink *sink = NULL;
    rt_file_ref made = {0};
    ramet_status status = storage->ops->open(storage, object->location, &file, err);
    if (status == RAMET_OK) status = rt_staging_create(staging, RT_FILE_BLOB, &made, &sink, err);
    object->copy = rt_file_path_of(RT_FILE_BLOB, made.id);
    uint64_t end = spans->items[spans->count - 1].end;
    const rt_byte_span *span = spans->items;
    for (uint64_t at = span->first; at < end && status == RAMET_OK;) {
        uint64_t start = at;
        uint64_t stop = RT_MIN(end, start + COPY_BYTES);
        status = rt_progress("payloads", start, end, err);
        if (status == RAMET_OK) status = file->ops->read(file, start, stop - start, window, err);
        while (at < stop && status == RAMET_OK) {
            size_t len = RT_MIN(span->end, stop) - at;
            status = sink->ops->write(sink, window + (at - start), len, err);
            at += len;
            if (at == span->end && at < end) at = (++span)->first;
        }
    }
    if (status == RAMET_OK) status = sink->ops->finish(sink, err);
    rt_unref(sink);
    rt_unref(file);
    return status;
}

ramet_status rt_objects_copy(rt_payload_objects *objects, rt_staging *staging, ramet_error *err) {
    uint8_t *window = rt_malloc(objects->moving ? COPY_BYTES : 0);
    ramet_status status = window ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < objects->list.count && status == RAMET_OK; i++) {
        rt_payload_object *object = &objects->list.items[i];
        if (object->moves && object->spans[RT_ROW_LIVE].count > 0)
            status = copy_object(object, staging, window, err);
    }
    rt_free(window);
    return status;
}

typedef struct {
    rt_payload_objects *objects;
    const rt_bases *bases;
    bool any;
} redirecting;

static ramet_status notice(void *context, const rt_descriptor *blob, uint64_t row,
                           ramet_error *err) {
    (void)row;
    redirecting *job = context;
    rt_payload_object *object = NULL;
    ramet_status status =
        job->any ? RAMET_OK : rt_objects_find(job->objects, job->bases, blob, false, &object, err);
    job->any = job->any || (object && object->moves);
    return status;
}

/* Only a cell that no state reads can have a payload that was left behind. It gets an empty one. */
static ramet_status redirect(const redirecting *job, rt_descriptor *blob, ramet_error *err) {
    if (!rt_blob_is_managed(blob->kind)) return RAMET_OK;
    rt_payload_object *object = NULL;
    ramet_status status = rt_objects_find(job->objects, job->bases, blob, false, &object, err);
    if (!object || !object->moves) return status;
    const rt_byte_span *span = span_after(&object->spans[RT_ROW_LIVE], blob->position);
    if (!span || span->first > blob->position || span->end - blob->position < blob->size) {
        *blob = (rt_descriptor){.kind = RT_BLOB_INLINE};
        return RAMET_OK;
    }
    blob->base = job->bases->own;
    blob->path = rt_str(object->copy.text);
    blob->position += span->moved_to - span->first;
    return RAMET_OK;
}

static ramet_status redirect_leaf(void *job, const rt_leaf_items *leaf, rt_column **out,
                                  ramet_error *err) {
    const rt_column *old = leaf->values;
    rt_descriptor *blobs = rt_malloc_array(old->length, sizeof *blobs);
    const rt_descriptor **present = rt_calloc(old->length, sizeof *present);
    ramet_status status = blobs && present ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < old->length && status == RAMET_OK; i++) {
        if (!rt_column_valid(old, i)) continue;
        status = rt_descriptor_at(old, i, &blobs[i], err);
        if (status == RAMET_OK) status = redirect(job, &blobs[i], err);
        present[i] = &blobs[i];
    }
    if (status == RAMET_OK) status = rt_descriptor_column(present, old->length, out, err);
    rt_free(blobs);
    rt_free(present);
    return status;
}

ramet_status rt_objects_redirect(rt_payload_objects *objects, const rt_bases *bases,
                                 const rt_column *stored, rt_column **out, ramet_error *err) {
    redirecting job = {objects, bases, false};
    ramet_status status = objects->moving
                              ? rt_descriptors_each(stored, 0, stored->length, notice, &job, err)
                              : RAMET_OK;
    if (status != RAMET_OK) return status;
    if (job.any) return rt_blob_map(stored, stored->type, redirect_leaf, &job, out, err);
    *out = rt_ref(stored);
    return RAMET_OK;
}

void rt_objects_release(rt_payload_objects *objects) {
    for (size_t i = 0; i < objects->list.count; i++) {
        for (size_t fate = 0; fate < RT_ROW_FATES; fate++)
            rt_free(objects->list.items[i].spans[fate].items);
    }
    rt_free(objects->list.items);
    rt_map_release(&objects->indices);
    rt_buf_release(&objects->scratch);
    rt_arena_release(&objects->arena);
    *objects = (rt_payload_objects){0};
}
