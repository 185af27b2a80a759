/* Holding physical values, and lowering columns to them. */
#include "format/parquet/values.h"

void rt_pq_values_release(rt_pq_values *values) {
    rt_buffer_release(&values->items);
    rt_buffer_release(&values->bytes);
    values->count = 0;
}

void rt_pq_rows_release(rt_pq_rows *rows) {
    rt_buf_release(&rows->def);
    rt_buf_release(&rows->rep);
    rt_pq_values_release(&rows->values);
    rt_unref(rows->dictionary);
    *rows = (rt_pq_rows){0};
}

bool rt_pq_values_add(rt_pq_values *values, const rt_pq_storage *storage, rt_bytes value) {
    uint8_t *dst = rt_pq_extend(&values->items, storage->width);
    if (dst && storage->physical == RT_PQ_BYTE_ARRAY) {
        rt_store32(dst, (uint32_t)value.len);
        dst = rt_pq_extend(&values->bytes, value.len);
    }
    if (!dst) return false;
    rt_copy(dst, value.data, value.len);
    values->count++;
    return true;
}

static void destroy_dictionary(void *object) {
    rt_pq_dictionary *dictionary = object;
    rt_pq_values_release(&dictionary->values);
    rt_free(dictionary->starts.items);
    rt_unref(dictionary->column);
}

ramet_status rt_pq_dictionary_new(rt_pq_dictionary **out, ramet_error *err) {
    *out = rt_object_new(sizeof **out, destroy_dictionary);
    return *out ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_pq_dictionary_locate(rt_pq_dictionary *dictionary, const rt_pq_storage *storage,
                                     ramet_error *err) {
    const rt_pq_values *values = &dictionary->values;
    if (storage->physical != RT_PQ_BYTE_ARRAY) return RAMET_OK;
    if (!rt_vec_reserve(&dictionary->starts, values->count)) return rt_no_memory(err);
    for (size_t i = 0, start = 0; i < values->count; i++) {
        dictionary->starts.items[i] = start;
        size_t len = rt_load32(values->items.data + i * 4);
        start += len;
        dictionary->shortest = i ? RT_MIN(dictionary->shortest, len) : len;
        dictionary->longest = RT_MAX(dictionary->longest, len);
    }
    return RAMET_OK;
}

/* Whether a little-endian number of `width` bytes also fits `narrow` bytes. */
static bool fits(const uint8_t *number, size_t width, size_t narrow) {
    uint8_t sign = number[narrow - 1] & 0x80 ? 0xff : 0;
    for (size_t i = narrow; i < width; i++) {
        if (number[i] != sign) return false;
    }
    return true;
}

/* The common case of a decimal: its low half, if the high one is only its sign. */
static bool lower_halves(const uint8_t *restrict src, size_t count, uint8_t *restrict dst) {
    uint64_t beyond = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t low = rt_load64(src + 16 * i);
        beyond |= rt_load64(src + 16 * i + 8) + (low >> 63);
        rt_store64(dst + 8 * i, low);
    }
    return !beyond;
}

/* Returns whether all were exact. One that is out of range is stored as the nearest. */
static bool lower_integers(const rt_pq_storage *storage, const rt_type *type, const uint8_t *src,
                           size_t count, uint8_t *dst) {
    const int64_t max = storage->width == 4 ? INT32_MAX : INT64_MAX;
    const size_t width = type->width;
    const bool is_unsigned =
        width < 4 && !rt_is_signed(type->id == RT_DICTIONARY ? type->index : type->id);
    if (width == 16 && storage->width == 8 && lower_halves(src, count, dst)) return true;
    bool exact = true;
    for (size_t i = 0; i < count; i++, src += width) {
        int64_t value =
            is_unsigned ? (int64_t)rt_uint_at(src, width, 0) : rt_int_at(src, RT_MIN(width, 8), 0);
        int64_t stored;
        if (storage->divisor != 1) {
            int64_t rest = value % storage->divisor;
            exact &= rest == 0;
            value = value / storage->divisor - (rest < 0);
        }
        if (__builtin_mul_overflow(value, storage->factor, &stored) || stored > max ||
            stored < -max - 1 || (width > 8 && !fits(src, width, 8))) {
            stored = src[width - 1] & 0x80 ? -max - 1 : max;
            exact = false;
        }
        if (max == INT32_MAX) rt_store32(dst + i * 4, (uint32_t)stored);
        if (max == INT64_MAX) rt_store64(dst + i * 8, (uint64_t)stored);
    }
    return exact;
}

static bool lower_big_endian(const uint8_t *src, size_t width, size_t count, size_t stored,
                             uint8_t *dst) {
    bool exact = true;
    for (size_t i = 0; i < count; i++, src += width, dst += stored) {
        exact &= fits(src, width, stored);
        for (size_t at = 0; at < stored; at += 8) {
            rt_store64(dst + at, __builtin_bswap64(rt_load64(src + stored - 8 - at)));
        }
    }
    return exact;
}

static bool same_bytes(const rt_pq_storage *storage, const rt_type *type) {
    return type->layout != RT_LAYOUT_BYTES && type->width == storage->width &&
           storage->factor == 1 && !rt_is_decimal(type->id);
}

static void lower_lengths(const rt_column *column, rt_pq_span span, uint32_t *lengths) {
    if (column->type->width == 4) {
        const uint32_t *offsets = (const uint32_t *)column->offsets.data + span.first;
        for (size_t i = 0; i < span.count; i++) lengths[i] = offsets[i + 1] - offsets[i];
        return;
    }
    /* A value too long for this is refused when its page is written. */
    const uint64_t *offsets = (const uint64_t *)column->offsets.data + span.first;
    for (size_t i = 0; i < span.count; i++) {
        lengths[i] = (uint32_t)RT_MIN(offsets[i + 1] - offsets[i], UINT32_MAX);
    }
}

static bool lower_items(const rt_pq_storage *storage, const rt_column *column, rt_pq_span span,
                        uint8_t *dst) {
    const rt_type *type = column->type;
    if (type->layout == RT_LAYOUT_BYTES) {
        lower_lengths(column, span, (uint32_t *)dst);
    } else if (type->layout == RT_LAYOUT_BITS) {
        for (size_t i = 0; i < span.count; i++)
            dst[i] = rt_bit(column->values.data, span.first + i);
    } else if (type->width == 0) {
        memset(dst, 0, span.count * storage->width);
    } else {
        const uint8_t *src = column->values.data + span.first * type->width;
        if (same_bytes(storage, type)) {
            memcpy(dst, src, span.count * type->width);
        } else if (storage->physical == RT_PQ_FIXED_BYTES) {
            return lower_big_endian(src, type->width, span.count, storage->width, dst);
        } else {
            return lower_integers(storage, type, src, span.count, dst);
        }
    }
    return true;
}

static ramet_status lower_bytes(const rt_column *column, const rt_pq_span *spans, size_t span_count,
                                rt_buffer *out, ramet_error *err) {
    size_t total = 0;
    bool has_bytes = column->type->layout == RT_LAYOUT_BYTES;
    for (size_t i = 0; i < span_count && has_bytes; i++) {
        total += rt_column_offset(column, spans[i].first + spans[i].count) -
                 rt_column_offset(column, spans[i].first);
    }
    if (total > 0 && total == column->values.len) {
        *out = rt_buffer_slice(&column->values, 0, total);
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_new(total, out, err);
    for (size_t i = 0, at = 0; status == RAMET_OK && at < total; i++) {
        size_t start = rt_column_offset(column, spans[i].first);
        size_t len = rt_column_offset(column, spans[i].first + spans[i].count) - start;
        memcpy(out->data + at, column->values.data + start, len);
        at += len;
    }
    return status;
}

ramet_status rt_pq_lower(const rt_pq_storage *storage, const rt_column *column,
                         const rt_pq_span *spans, size_t span_count, rt_pq_values *out,
                         bool *inexact, ramet_error *err) {
    const size_t width = storage->width;
    for (size_t i = 0; i < span_count; i++) out->count += spans[i].count;
    if (span_count == 1 && same_bytes(storage, column->type)) {
        out->items = rt_buffer_slice(&column->values, spans->first * width, out->count * width);
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_new(out->count * width, &out->items, err);
    if (status != RAMET_OK) return status;
    uint8_t *dst = out->items.data;
    for (size_t i = 0; i < span_count; dst += spans[i++].count * width) {
        if (!lower_items(storage, column, spans[i], dst)) *inexact = true;
    }
    if (storage->physical != RT_PQ_BYTE_ARRAY) return RAMET_OK;
    return lower_bytes(column, spans, span_count, &out->bytes, err);
}
