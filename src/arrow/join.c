#include "arrow/join.h"

#include "arrow/entries.h"

enum { SPANS_ON_STACK = 8 };

static ramet_status join_validity(rt_column *column, const rt_span *spans, size_t count,
                                  ramet_error *err) {
    rt_buffer bits;
    ramet_status status = rt_buffer_zeroed(rt_bit_bytes(column->length), &bits, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0, at = 0; i < count; at += spans[i++].count) {
        const rt_column *source = spans[i].column;
        if (!source) continue;
        if (source->null_count) {
            rt_bits_copy(bits.data, at, source->validity.data, spans[i].first, spans[i].count);
        } else {
            rt_bits_fill(bits.data, at, spans[i].count);
        }
    }
    rt_column_set_validity(column, &bits);
    return RAMET_OK;
}

static ramet_status join_bits(rt_column *column, const rt_span *spans, size_t count,
                              ramet_error *err) {
    ramet_status status = rt_buffer_zeroed(rt_bit_bytes(column->length), &column->values, err);
    for (size_t i = 0, at = 0; i < count && status == RAMET_OK; at += spans[i++].count) {
        if (!spans[i].column) continue;
        rt_bits_copy(column->values.data, at, spans[i].column->values.data, spans[i].first,
                     spans[i].count);
    }
    return status;
}

static ramet_status join_fixed(rt_column *column, const rt_span *spans, size_t count,
                               ramet_error *err) {
    size_t width = column->type->width;
    ramet_status status = rt_buffer_array(column->length, width, &column->values, err);
    if (status != RAMET_OK) return status;
    uint8_t *dst = column->values.data;
    for (size_t i = 0; i < count; i++) {
        size_t len = spans[i].count * width;
        if (!spans[i].column) {
            memset(dst, 0, len);
        } else if (len) {
            const uint8_t *src = spans[i].column->values.data + spans[i].first * width;
            /* Copies of a constant size are single moves. */
            if (len == 8) {
                memcpy(dst, src, 8);
            } else if (len == 4) {
                memcpy(dst, src, 4);
            } else {
                memcpy(dst, src, len);
            }
        }
        dst += len;
    }
    return RAMET_OK;
}

static ramet_status join_offsets(rt_column *column, const rt_span *spans, size_t count, size_t *fit,
                                 ramet_error *err) {
    size_t width = column->type->width;
    size_t limit = rt_offset_limit(column->type);
    ramet_status status = rt_buffer_array(column->length + 1, width, &column->offsets, err);
    if (status != RAMET_OK) return status;
    uint8_t *offsets = column->offsets.data;
    rt_uint_set(offsets, width, 0, 0);
    size_t total = 0;
    for (size_t i = 0, at = 0; i < count; at += spans[i++].count) {
        rt_span span = spans[i];
        if (!span.column || span.count == 0) {
            for (size_t row = 1; row <= span.count; row++)
                rt_uint_set(offsets, width, at + row, total);
            continue;
        }
        size_t start = rt_column_offset(span.column, span.first);
        size_t len = rt_column_offset(span.column, span.first + span.count) - start;
        if (len > limit - total) {
            size_t rows = 0;
            while (rt_column_offset(span.column, span.first + rows + 1) - start <= limit - total)
                rows++;
            *fit = at + rows;
            return rt_fail(err, RAMET_INVALID, "the values are too large for the offsets of %s",
                           rt_type_name(column->type).text);
        }
        if (span.count == 1) {
            rt_uint_set(offsets, width, at + 1, total + len);
        } else {
            rt_offsets_shift(offsets + (at + 1) * width,
                             span.column->offsets.data + (span.first + 1) * width, width,
                             span.count, total - start);
        }
        total += len;
    }
    return RAMET_OK;
}

static ramet_status join_bytes(rt_column *column, const rt_span *spans, size_t count,
                               ramet_error *err) {
    ramet_status status =
        rt_buffer_new(rt_column_offset(column, column->length), &column->values, err);
    if (status != RAMET_OK) return status;
    uint8_t *dst = column->values.data;
    for (size_t i = 0; i < count; i++) {
        const rt_column *source = spans[i].column;
        if (!source || source->values.len == 0) continue;
        size_t start = rt_column_offset(source, spans[i].first);
        size_t len = rt_column_offset(source, spans[i].first + spans[i].count) - start;
        rt_copy_padded(dst, source->values.data + start, len, source->values.len - start);
        dst += len;
    }
    return RAMET_OK;
}

/* The items of child `index` that lie under `span`. */
static inline rt_span span_below(const rt_type *type, rt_span span, size_t index) {
    const rt_column *child = span.column ? span.column->children[index] : NULL;
    if (type->layout == RT_LAYOUT_STRUCT) return (rt_span){child, span.first, span.count};
    if (!child) return (rt_span){.count = span.count * (size_t)type->size};
    size_t start = rt_column_start(span.column, span.first);
    return (rt_span){child, start, rt_column_start(span.column, span.first + span.count) - start};
}

static ramet_status join_children(rt_column *column, const rt_span *spans, size_t count,
                                  size_t *fit, ramet_error *err) {
    const rt_type *type = column->type;
    if (type->size && column->length > INT64_MAX / (size_t)type->size) return rt_no_memory(err);
    rt_span few[SPANS_ON_STACK] = {{0}};
    rt_span *below = count <= SPANS_ON_STACK ? few : rt_malloc_array(count, sizeof *below);
    if (!below) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t child = 0; child < type->child_count && status == RAMET_OK; child++) {
        for (size_t i = 0; i < count; i++) below[i] = span_below(type, spans[i], child);
        status = rt_column_join(type->children[child].type, below, count, &column->children[child],
                                fit, err);
    }
    if (status == RAMET_INVALID) *fit = rt_column_row_of(column, *fit);
    if (below != few) rt_free(below);
    return status;
}

/* The entries that all spans can use as they are, or NULL. Spans without rows, and those without
 * entries, can use any. */
static const rt_column *shared_entries(const rt_span *spans, size_t count) {
    const rt_column *used = NULL;
    const rt_column *unused = NULL;
    for (size_t i = 0; i < count; i++) {
        const rt_column *entries = spans[i].column ? spans[i].column->children[0] : NULL;
        if (!entries || entries->length == 0) continue;
        if (spans[i].count == 0) {
            unused = entries;
        } else if (!used) {
            used = entries;
        } else if (used != entries) {
            return NULL;
        }
    }
    return used ? used : unused;
}

ramet_status rt_dictionary_join(rt_column *column, const rt_span *spans, size_t count, size_t *fit,
                                ramet_error *err) {
    rt_span_list entries = {0};
    ramet_status status = rt_entries_renumber(column, spans, count, &entries, fit, err);
    if (status == RAMET_OK) {
        status = rt_column_join(column->type->children[0].type, entries.items, entries.count,
                                &column->children[0], NULL, err);
    }
    rt_free(entries.items);
    return status;
}

static ramet_status join_content(rt_column *column, const rt_span *spans, size_t count, size_t *fit,
                                 ramet_error *err) {
    ramet_status status = RAMET_OK;
    switch (column->type->layout) {
    case RT_LAYOUT_NULL: return RAMET_OK;
    case RT_LAYOUT_BITS: return join_bits(column, spans, count, err);
    case RT_LAYOUT_FIXED: return join_fixed(column, spans, count, err);
    case RT_LAYOUT_DICTIONARY:
        column->children[0] = rt_ref(shared_entries(spans, count));
        return column->children[0] ? join_fixed(column, spans, count, err)
                                   : rt_dictionary_join(column, spans, count, fit, err);
    case RT_LAYOUT_BYTES:
        status = join_offsets(column, spans, count, fit, err);
        return status == RAMET_OK ? join_bytes(column, spans, count, err) : status;
    case RT_LAYOUT_LIST: status = join_offsets(column, spans, count, fit, err); break;
    case RT_LAYOUT_FIXED_LIST:
    case RT_LAYOUT_STRUCT: break;
    }
    return status == RAMET_OK ? join_children(column, spans, count, fit, err) : status;
}

ramet_status rt_column_join(const rt_type *type, const rt_span *spans, size_t count,
                            rt_column **out, size_t *fit, ramet_error *err) {
    size_t length = 0;
    bool nulls = false;
    for (size_t i = 0; i < count; i++) {
        length += spans[i].count;
        nulls |= spans[i].column ? spans[i].column->null_count != 0 : spans[i].count != 0;
    }
    size_t unused = 0;
    rt_column *column = NULL;
    ramet_status status = rt_column_new(type, length, &column, err);
    if (status == RAMET_OK && nulls && type->id != RT_NULL)
        status = join_validity(column, spans, count, err);
    if (status == RAMET_OK) status = join_content(column, spans, count, fit ? fit : &unused, err);
    return rt_column_finish(column, status, out);
}

ramet_status rt_column_blank(const rt_column *column, rt_column **out, ramet_error *err) {
    size_t length = column->length;
    size_t runs = RT_MIN(column->null_count, length - column->null_count) + 1;
    rt_span *spans = rt_malloc_array(2 * runs, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    size_t count = 0;
    for (size_t row = 0; row < length;) {
        size_t null = rt_column_find(column, row, length, false);
        spans[count++] = (rt_span){column, row, null - row};
        row = rt_column_find(column, null, length, true);
        spans[count++] = (rt_span){.count = row - null};
    }
    ramet_status status = rt_column_join(column->type, spans, count, out, NULL, err);
    rt_free(spans);
    return status;
}

ramet_status rt_column_nulls(const rt_type *type, size_t length, rt_column **out,
                             ramet_error *err) {
    return rt_column_join(type, &(rt_span){.count = length}, 1, out, NULL, err);
}
