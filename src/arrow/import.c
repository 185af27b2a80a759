/* ArrowArray to canonical columns. Each step reads only the rows that it is asked for. */
#include "arrow/bridge.h"

#include <stdlib.h>

#include "arrow/join.h"
#include "arrow/select.h"

enum { VIEW_BYTES = 16, VIEW_INLINE = 12 };

/* Keeps the producer's memory alive while a column shares it. */
typedef struct {
    rt_object object;
    struct ArrowArray array;
} foreign;

/* Rows of one node of a foreign array. */
typedef struct {
    foreign *owner;
    const struct ArrowArray *array;
    size_t first; /* In its buffers, so with its offset. */
} source;

static ramet_status import_rows(const rt_type *type, foreign *owner, const struct ArrowArray *array,
                                size_t first, size_t count, rt_column **out, ramet_error *err);

static void destroy_foreign(void *object) {
    struct ArrowArray *array = &((foreign *)object)->array;
    array->release(array);
}

static ramet_status malformed(const char *what, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "the Arrow array has %s", what);
}

/* Items of a buffer: shared if they are aligned, and copied otherwise. */
static ramet_status import_items(source from, size_t index, size_t first, size_t count,
                                 size_t width, rt_buffer *out, ramet_error *err) {
    size_t end;
    if (__builtin_mul_overflow(first + count, width, &end) || end > PTRDIFF_MAX)
        return malformed("an impossible length", err);
    size_t len = count * width;
    if (len == 0) return rt_buffer_new(0, out, err);
    uint8_t *data = (uint8_t *)from.array->buffers[index];
    if (!data) return malformed("a missing buffer", err);
    data += first * width;
    size_t alignment = RT_MIN(width & -width, 8);
    if ((uintptr_t)data % alignment == 0) {
        *out = (rt_buffer){data, len, rt_ref(from.owner)};
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_new(len, out, err);
    if (status == RAMET_OK) memcpy(out->data, data, len);
    return status;
}

static ramet_status import_bits(source from, size_t index, size_t count, rt_buffer *out,
                                ramet_error *err) {
    if (count == 0) return rt_buffer_new(0, out, err);
    rt_buffer all = {(uint8_t *)from.array->buffers[index], 0, from.owner};
    return all.data ? rt_bits_slice(&all, from.first, count, out, err)
                    : malformed("a missing bitmap", err);
}

static ramet_status import_validity(source from, rt_column *column, ramet_error *err) {
    const struct ArrowArray *array = from.array;
    if (array->null_count == 0 || (array->null_count < 0 && !array->buffers[0])) return RAMET_OK;
    rt_buffer bits;
    ramet_status status = import_bits(from, 0, column->length, &bits, err);
    if (status == RAMET_OK) rt_column_set_validity(column, &bits);
    return status;
}

static bool offsets_ascend(const rt_column *column) {
    size_t length = column->length;
    int falls = 0;
    if (column->type->width == 4) {
        const int32_t *offsets = (const void *)column->offsets.data;
        for (size_t i = 0; i < length; i++) falls |= offsets[i] > offsets[i + 1];
        return !falls && offsets[0] >= 0;
    }
    const int64_t *offsets = (const void *)column->offsets.data;
    for (size_t i = 0; i < length; i++) falls |= offsets[i] > offsets[i + 1];
    return !falls && offsets[0] >= 0;
}

/* Gives the column offsets that start at 0, and says where they started. */
static ramet_status import_offsets(source from, rt_column *column, size_t *start,
                                   ramet_error *err) {
    size_t width = column->type->width;
    size_t count = column->length + 1;
    if (column->length == 0) return rt_buffer_zeroed(width, &column->offsets, err);
    ramet_status status = import_items(from, 1, from.first, count, width, &column->offsets, err);
    if (status != RAMET_OK) return status;
    if (!offsets_ascend(column)) return malformed("offsets that are negative or out of order", err);
    *start = rt_column_offset(column, 0);
    if (*start == 0) return RAMET_OK;
    rt_buffer shifted;
    status = rt_buffer_array(count, width, &shifted, err);
    if (status != RAMET_OK) return status;
    rt_offsets_shift(shifted.data, column->offsets.data, width, count, -*start);
    rt_buffer_release(&column->offsets);
    column->offsets = shifted;
    return RAMET_OK;
}

/* The bytes that a view names, or NULL if they lie outside its buffers. */
static const uint8_t *view_bytes(const struct ArrowArray *array, const uint8_t *view) {
    uint64_t len = rt_load32(view);
    if (len <= VIEW_INLINE) return view + 4;
    uint32_t index = rt_load32(view + 8);
    uint64_t offset = rt_load32(view + 12);
    const uint8_t *sizes = array->buffers[array->n_buffers - 1];
    if (len > INT32_MAX || index >= array->n_buffers - 3 || !sizes) return NULL;
    const uint8_t *data = array->buffers[2 + index];
    return data && (int64_t)(offset + len) <= rt_int_at(sizes, 8, index) ? data + offset : NULL;
}

static ramet_status import_views(source from, rt_column *column, ramet_error *err) {
    size_t length = column->length;
    const uint8_t *views = from.array->buffers[1];
    if (length && !views) return malformed("a missing buffer", err);
    ramet_status status = rt_buffer_array(length + 1, sizeof(uint64_t), &column->offsets, err);
    if (status != RAMET_OK) return status;
    uint64_t *offsets = (void *)column->offsets.data;
    offsets[0] = 0;
    for (size_t row = 0; row < length; row++) {
        const uint8_t *view = views + (from.first + row) * VIEW_BYTES;
        bool valid = rt_column_valid(column, row);
        if (valid && !view_bytes(from.array, view))
            return malformed("a view outside its buffers", err);
        offsets[row + 1] = offsets[row] + (valid ? rt_load32(view) : 0);
    }
    status = rt_buffer_new(offsets[length], &column->values, err);
    for (size_t row = 0; row < length && status == RAMET_OK; row++) {
        const uint8_t *view = views + (from.first + row) * VIEW_BYTES;
        size_t len = offsets[row + 1] - offsets[row];
        if (len <= VIEW_INLINE) {
            memcpy(column->values.data + offsets[row], view + 4, VIEW_INLINE);
        } else {
            memcpy(column->values.data + offsets[row], view_bytes(from.array, view), len);
        }
    }
    return status;
}

static int compare_indices(const void *a, const void *b) {
    size_t left = *(const size_t *)a;
    size_t right = *(const size_t *)b;
    return (left > right) - (left < right);
}

/* The entries at the ascending indices `used`. */
static ramet_status import_entries_at(source from, const size_t *used, size_t count,
                                      rt_column *column, ramet_error *err) {
    const rt_type *type = column->type->children[0].type;
    rt_span *spans = rt_malloc_array(count, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    size_t span_count = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0, run; i < count && status == RAMET_OK; i += run) {
        for (run = 1; i + run < count && used[i + run] == used[i] + run;) run++;
        rt_column *part = NULL;
        status = import_rows(type, from.owner, from.array->dictionary, used[i], run, &part, err);
        spans[span_count++] = (rt_span){part, 0, run};
    }
    if (status == RAMET_OK)
        status = rt_column_join(type, spans, span_count, &column->children[0], NULL, err);
    for (size_t i = 0; i < span_count; i++) rt_unref(spans[i].column);
    rt_free(spans);
    return status;
}

/* Imports only the entries that the rows use, and renumbers the rows to match. */
static ramet_status import_used_entries(source from, rt_column *column, ramet_error *err) {
    size_t *used = rt_malloc_array(column->length, sizeof *used);
    if (!used) return rt_no_memory(err);
    size_t valid = 0;
    for (size_t row = 0; row < column->length; row++) {
        if (rt_column_valid(column, row)) used[valid++] = rt_column_index(column, row);
    }
    qsort(used, valid, sizeof *used, compare_indices);
    size_t count = 0;
    for (size_t i = 0; i < valid; i++) {
        if (count == 0 || used[count - 1] != used[i]) used[count++] = used[i];
    }
    rt_buffer indices = {0};
    ramet_status status = count && used[count - 1] >= rt_dictionary_limit(column->type)
                              ? malformed("a negative dictionary index", err)
                              : import_entries_at(from, used, count, column, err);
    if (status == RAMET_OK) status = rt_buffer_new(column->values.len, &indices, err);
    for (size_t row = 0; row < column->length && status == RAMET_OK; row++) {
        size_t index = rt_column_index(column, row);
        const size_t *found = bsearch(&index, used, count, sizeof *used, compare_indices);
        rt_uint_set(indices.data, column->type->width, row, found ? (size_t)(found - used) : 0);
    }
    rt_buffer_release(&column->values);
    column->values = indices;
    rt_free(used);
    return status;
}

/* Makes the rows that name a null entry null themselves. */
static ramet_status lift_null_entries(rt_column *column, ramet_error *err) {
    const rt_column *entries = column->children[0];
    rt_buffer bits;
    ramet_status status = rt_buffer_zeroed(rt_bit_bytes(column->length), &bits, err);
    if (status != RAMET_OK) return status;
    for (size_t row = 0; row < column->length; row++) {
        size_t index = rt_column_index(column, row);
        /* An index out of range stays valid, for the check to find. */
        if (rt_column_valid(column, row) &&
            (index >= entries->length || rt_column_valid(entries, index))) {
            rt_bit_set(bits.data, row);
        }
    }
    rt_buffer_release(&column->validity);
    rt_column_set_validity(column, &bits);
    return RAMET_OK;
}

static ramet_status import_entries(source from, rt_column *column, ramet_error *err) {
    const struct ArrowArray *entries = from.array->dictionary;
    if (!entries) return malformed("no dictionary", err);
    size_t count = RT_MIN((size_t)entries->length, rt_dictionary_limit(column->type));
    /* Checking an entry costs far less than picking one out. */
    bool few_used = !column->type->ordered && count / 32 > column->length + 32;
    ramet_status status = few_used ? import_used_entries(from, column, err)
                                   : import_rows(column->type->children[0].type, from.owner,
                                                 entries, 0, count, &column->children[0], err);
    return status == RAMET_OK && column->children[0]->null_count ? lift_null_entries(column, err)
                                                                 : status;
}

static ramet_status import_children(source from, size_t first, size_t count, rt_column *column,
                                    ramet_error *err) {
    for (size_t i = 0; i < column->type->child_count; i++) {
        const rt_field *field = &column->type->children[i];
        ramet_status status = import_rows(field->type, from.owner, from.array->children[i], first,
                                          count, &column->children[i], err);
        if (status == RAMET_OK) continue;
        if (from.array == &from.owner->array)
            rt_error_prefix(err, "column \"%.100s\"", field->name);
        return status;
    }
    return RAMET_OK;
}

static ramet_status import_content(source from, rt_column *column, ramet_error *err) {
    const rt_type *type = column->type;
    size_t length = column->length;
    size_t start = 0;
    ramet_status status;
    switch (type->layout) {
    case RT_LAYOUT_BITS: return import_bits(from, 1, length, &column->values, err);
    case RT_LAYOUT_FIXED:
    case RT_LAYOUT_DICTIONARY:
        status = import_items(from, 1, from.first, length, type->width, &column->values, err);
        return status == RAMET_OK && type->id == RT_DICTIONARY ? import_entries(from, column, err)
                                                               : status;
    case RT_LAYOUT_BYTES:
    case RT_LAYOUT_LIST: {
        if (rt_is_view(type->id)) return import_views(from, column, err);
        status = import_offsets(from, column, &start, err);
        if (status != RAMET_OK) return status;
        size_t items = rt_column_offset(column, length);
        return type->child_count ? import_children(from, start, items, column, err)
                                 : import_items(from, 2, start, items, 1, &column->values, err);
    }
    default:
        if (type->size && from.first + length > INT64_MAX / (size_t)type->size)
            return malformed("an impossible length", err);
        return import_children(from, rt_column_start(column, from.first),
                               rt_column_start(column, length), column, err);
    }
}

static ramet_status check_node(const rt_type *type, const struct ArrowArray *array, size_t first,
                               size_t count, ramet_error *err) {
    static const int64_t BUFFERS[] = {
        [RT_LAYOUT_BITS] = 2,      [RT_LAYOUT_FIXED] = 2,      [RT_LAYOUT_BYTES] = 3,
        [RT_LAYOUT_LIST] = 2,      [RT_LAYOUT_FIXED_LIST] = 1, [RT_LAYOUT_STRUCT] = 1,
        [RT_LAYOUT_DICTIONARY] = 2};
    if (!array) return malformed("a missing child", err);
    if (array->length < 0 || array->offset < 0 || array->offset > INT64_MAX - array->length) {
        return malformed("an impossible length or offset", err);
    }
    if (first > (size_t)array->length || count > (size_t)array->length - first) {
        return malformed("an offset, length or index that is out of range", err);
    }
    if (type->id == RT_NULL) return RAMET_OK; /* Producers disagree on its buffers. */
    int64_t buffers = BUFFERS[type->layout];
    int64_t children = type->id == RT_DICTIONARY ? 0 : (int64_t)type->child_count;
    if ((rt_is_view(type->id) ? array->n_buffers < buffers : array->n_buffers != buffers) ||
        !array->buffers || array->n_children != children || (children && !array->children)) {
        return rt_fail(err, RAMET_INVALID, "the Arrow array lacks the buffers or children of %s",
                       rt_type_name(type).text);
    }
    return RAMET_OK;
}

static bool has_items_under_nulls(const rt_column *column) {
    if (!column->offsets.data || column->null_count == 0) return false;
    for (size_t at = 0; at < column->length; at += 64) {
        for (uint64_t nulls = ~rt_bits_word(column->validity.data, at / 64, column->length); nulls;
             nulls &= nulls - 1) {
            size_t row = at + (size_t)__builtin_ctzll(nulls);
            if (row >= column->length) break;
            if (rt_column_offset(column, row) != rt_column_offset(column, row + 1)) return true;
        }
    }
    return false;
}

static ramet_status import_rows(const rt_type *type, foreign *owner, const struct ArrowArray *array,
                                size_t first, size_t count, rt_column **out, ramet_error *err) {
    ramet_status status = check_node(type, array, first, count, err);
    if (status != RAMET_OK) return status;
    if (type->id == RT_NULL) return rt_column_new(type, count, out, err);
    source from = {owner, array, first + (size_t)array->offset};
    rt_column *column = NULL;
    status = rt_column_new(type, count, &column, err);
    if (status == RAMET_OK) status = import_validity(from, column, err);
    if (status == RAMET_OK) status = import_content(from, column, err);
    if (status == RAMET_OK && has_items_under_nulls(column)) {
        rt_column *raw = column;
        column = NULL;
        status = rt_column_blank(raw, &column, err);
        rt_unref(raw);
    }
    if (status == RAMET_OK) status = rt_column_check(column, err);
    if (status == RAMET_OK && type->id == RT_DICTIONARY && type->ordered) {
        status = rt_dictionary_compact(column, out, err);
        rt_unref(column);
        return status;
    }
    return rt_column_finish(column, status, out);
}

ramet_status rt_column_import(const rt_type *type, struct ArrowArray *array, rt_column **out,
                              ramet_error *err) {
    if (!array || !array->release)
        return rt_fail(err, RAMET_INVALID, "the Arrow array is missing or was released");
    foreign *owner = rt_object_new(sizeof *owner, destroy_foreign);
    if (!owner) {
        array->release(array);
        return rt_no_memory(err);
    }
    owner->array = *array;
    array->release = NULL;
    ramet_status status =
        import_rows(type, owner, &owner->array, 0, (size_t)owner->array.length, out, err);
    rt_unref(owner);
    return status;
}
