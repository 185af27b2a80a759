#include "blob/staging.h"

ramet_status rt_staging_name(rt_staging *staging, rt_file_kind kind, rt_file_ref *ref,
                             ramet_error *err) {
    rt_id id = rt_id_timed();
    char *key = rt_strdup(rt_file_path_of(kind, id).text);
    if (!key || !rt_vec_push(&staging->created, key)) {
        rt_free(key);
        return rt_no_memory(err);
    }
    int64_t named_us = rt_id_time_us(id);
    staging->oldest_us = RT_MIN(staging->oldest_us, named_us);
    *ref = (rt_file_ref){.kind = kind, .base = staging->bases->own, .id = id};
    return RAMET_OK;
}

ramet_status rt_staging_create(rt_staging *staging, rt_file_kind kind, rt_file_ref *ref,
                               rt_sink **sink, ramet_error *err) {
    rt_storage *storage = staging->bases->storage;
    ramet_status status = rt_staging_name(staging, kind, ref, err);
    if (status != RAMET_OK) return status;
    return storage->ops->create(storage, rt_file_path_of(kind, ref->id).text, sink, err);
}

static char **find_created(const rt_staging *staging, rt_bytes key) {
    for (size_t i = staging->created.count; i-- > 0;) {
        if (rt_bytes_equal(rt_str(staging->created.items[i]), key)) {
            return &staging->created.items[i];
        }
    }
    return NULL;
}

ramet_status rt_staging_remove(rt_staging *staging, const char *key, ramet_error *err) {
    rt_storage *storage = staging->bases->storage;
    char **created = find_created(staging, rt_str(key));
    if (!created) return RAMET_OK;
    ramet_status status = storage->ops->remove(storage, &key, 1, err);
    if (status != RAMET_OK) return status;
    rt_free(*created);
    *created = staging->created.items[--staging->created.count];
    return RAMET_OK;
}

static ramet_status add_binding(rt_staging *staging, rt_id id, const char *location,
                                ramet_error *err) {
    rt_bases *bound;
    ramet_status status = rt_bases_bind(staging->bases, id, location, &bound, err);
    if (status != RAMET_OK) return status;
    rt_unref(staging->bases);
    staging->bases = bound;
    return RAMET_OK;
}

ramet_status rt_staging_bind(rt_staging *staging, const char *location, rt_id *base,
                             ramet_error *err) {
    const rt_bases *bases = staging->bases;
    for (size_t i = bases->count; i-- > 0;) {
        if (strcmp(bases->bindings[i].location, location) == 0) {
            *base = bases->bindings[i].id;
            return RAMET_OK;
        }
    }
    rt_id id = rt_id_random();
    ramet_status status = add_binding(staging, id, location, err);
    if (status == RAMET_OK) *base = id;
    return status;
}

ramet_status rt_staging_borrow(rt_staging *staging, rt_id base, rt_bytes path, ramet_error *err) {
    if (rt_id_equal(base, staging->bases->own) && find_created(staging, path)) return RAMET_OK;
    rt_buf key = {0};
    rt_put_id(&key, base);
    rt_put(&key, path.data, path.len);
    bool stored = !key.failed && rt_map_insert(&staging->borrowed, rt_buf_bytes(&key), NULL);
    rt_buf_release(&key);
    return stored ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_staging_absorb(rt_staging *staging, rt_staging *from, ramet_error *err) {
    if (!from->bases) return RAMET_OK;
    if (!staging->bases) *staging = rt_staging_start(from->bases);
    if (!rt_vec_reserve(&staging->created, staging->created.count + from->created.count)) {
        return rt_no_memory(err);
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < from->bases->count; i++) {
        const rt_binding *binding = &from->bases->bindings[i];
        if (rt_bases_find(staging->bases, binding->id)) continue;
        status = add_binding(staging, binding->id, binding->location, err);
    }
    for (size_t i = 0; status == RAMET_OK && i < from->borrowed.entries.count; i++) {
        rt_in key = rt_in_of(rt_map_key(&from->borrowed, i));
        rt_id base = rt_get_id(&key);
        status = rt_staging_borrow(staging, base, rt_get(&key, key.len), err);
    }
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < from->created.count; i++) {
        staging->created.items[staging->created.count++] = from->created.items[i];
    }
    from->created.count = 0;
    staging->oldest_us = RT_MIN(staging->oldest_us, from->oldest_us);
    staging->uses_managed |= from->uses_managed;
    staging->uses_external |= from->uses_external;
    return RAMET_OK;
}

void rt_staging_discard(rt_staging *staging) {
    if (staging->created.count) {
        rt_storage *storage = staging->bases->storage;
        /* Cleanup takes what this leaves behind. */
        (void)storage->ops->remove(storage, (const char *const *)staging->created.items,
                                   staging->created.count, NULL);
    }
    rt_staging_release(staging);
}

void rt_staging_release(rt_staging *staging) {
    for (size_t i = 0; i < staging->created.count; i++) rt_free(staging->created.items[i]);
    rt_free(staging->created.items);
    rt_map_release(&staging->borrowed);
    rt_unref(staging->bases);
    *staging = (rt_staging){0};
}
