#include "format/decodes.h"

#include "arrow/digest.h"

enum { ORIGINS = 8 }; /* With more, the earliest must show its bytes again. */

typedef struct {
    rt_object object;
    rt_column *column;
    _Atomic uint64_t origins[ORIGINS];
    atomic_uint added;
} entry;

static void destroy_entry(void *object) { rt_unref(((entry *)object)->column); }

static void add_origin(entry *shared, uint64_t origin) {
    shared->origins[shared->added++ % ORIGINS] = origin;
}

static bool has_origin(const entry *shared, uint64_t origin) {
    for (size_t i = 0; i < ORIGINS; i++) {
        if (shared->origins[i] == origin) return true;
    }
    return false;
}

static rt_cache_key key_of(const rt_decode *wanted) {
    const rt_format_reader *file = wanted->file;
    size_t chunk = wanted->chunk.group * file->schema.type->child_count + wanted->chunk.column;
    return (rt_cache_key){file->digests[chunk], wanted->first,
                          wanted->count | (uint64_t)wanted->chunk.coded << 63};
}

static ramet_status decode(const rt_decode *wanted, rt_column **out, ramet_error *err) {
    rt_format_reader *file = wanted->file;
    return file->ops->read(file, wanted->chunk, wanted->first, wanted->count, out, err);
}

static ramet_status load(void *context, void **object, size_t *bytes, ramet_error *err) {
    const rt_decode *wanted = context;
    entry *shared = rt_object_new(sizeof *shared, destroy_entry);
    if (!shared) return rt_no_memory(err);
    rt_column *column = NULL;
    ramet_status status = decode(wanted, &column, err);
    if (status != RAMET_OK) {
        rt_unref(shared);
        return status;
    }
    shared->column = column;
    add_origin(shared, wanted->origin);
    *object = shared;
    *bytes = sizeof *shared + rt_column_footprint(column);
    return RAMET_OK;
}

/* Value by value, because XXH3 does not resist a collision that is made on purpose. Only the
 * digests show the order of an ordered dictionary. */
static ramet_status compare(const rt_column *a, const rt_column *b, bool *same, ramet_error *err) {
    *same = a->length == b->length && rt_type_equal(a->type, b->type);
    for (size_t row = 0; *same && row < a->length; row++) *same = rt_rows_equal(a, row, b, row);
    if (!*same || !a->type->has_dictionary) return RAMET_OK;
    rt_digest digests[2];
    ramet_status status = rt_column_digest(a, &digests[0], err);
    if (status == RAMET_OK) status = rt_column_digest(b, &digests[1], err);
    *same = status == RAMET_OK && rt_digest_equal(digests[0], digests[1]);
    return status;
}

ramet_status rt_decode_get(const rt_decode *wanted, rt_column **out, ramet_error *err) {
    void *object = NULL;
    ramet_status status =
        rt_cache_get(rt_content_cache(), key_of(wanted), load, (void *)wanted, &object, err);
    if (status != RAMET_OK) return status;
    entry *shared = object;
    rt_column *own = NULL;
    bool same = has_origin(shared, wanted->origin);
    if (!same) {
        status = decode(wanted, &own, err);
        if (status == RAMET_OK) status = compare(own, shared->column, &same, err);
        if (same) add_origin(shared, wanted->origin);
    }
    if (status == RAMET_OK) *out = rt_ref(same ? shared->column : own);
    rt_unref(own);
    rt_unref(shared);
    return status;
}

rt_column *rt_decode_find(const rt_decode *wanted, bool again) {
    entry *shared = rt_cache_find(rt_content_cache(), key_of(wanted), again);
    rt_column *column =
        shared && has_origin(shared, wanted->origin) ? rt_ref(shared->column) : NULL;
    rt_unref(shared);
    return column;
}

void rt_decode_find_many(const rt_decode *wanted, size_t count, rt_column **out) {
    rt_cache_key keys[RT_DECODES_AT_ONCE];
    size_t places[RT_DECODES_AT_ONCE];
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        if (out[i] || !wanted[i].file) continue;
        keys[missing] = key_of(&wanted[i]);
        places[missing++] = i;
    }
    if (missing == 0) return;
    void *found[RT_DECODES_AT_ONCE];
    rt_cache_find_many(rt_content_cache(), keys, missing, found);
    for (size_t i = 0; i < missing; i++) {
        const entry *shared = found[i];
        if (!shared) continue;
        __builtin_prefetch(shared->column, 1);
        __builtin_prefetch(&shared->column->values);
    }
    for (size_t i = 0; i < missing; i++) {
        entry *shared = found[i];
        if (shared && has_origin(shared, wanted[places[i]].origin))
            out[places[i]] = rt_ref(shared->column);
        rt_unref(shared);
    }
}

bool rt_decode_is_cached(const rt_decode *wanted) {
    return rt_cache_has(rt_content_cache(), key_of(wanted));
}
