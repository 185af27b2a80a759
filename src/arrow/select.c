#include "arrow/select.h"

#include "arrow/join.h"

/* From this mean length on, copying whole runs of rows beats picking them one by one. */
enum { LONG_RUN = 12 };

static ramet_status take_bits(const uint8_t *bits, const uint32_t *rows, size_t count,
                              rt_buffer *out, ramet_error *err) {
    ramet_status status = rt_buffer_new(rt_bit_bytes(count), out, err);
    for (size_t at = 0; at < count && status == RAMET_OK; at += 64) {
        uint64_t word = 0;
        size_t stop = RT_MIN(count - at, 64);
        for (size_t i = 0; i < stop; i++) word |= (uint64_t)rt_bit(bits, rows[at + i]) << i;
        rt_store64(out->data + at / 8, word);
    }
    return status;
}

static inline void take_items(uint8_t *restrict dst, const uint8_t *src, const uint32_t *rows,
                              size_t count, size_t width) {
    for (size_t i = 0; i < count; i++) memcpy(dst + i * width, src + rows[i] * width, width);
}

static ramet_status take_fixed(const rt_column *column, const uint32_t *rows, rt_column *taken,
                               ramet_error *err) {
    size_t width = column->type->width;
    size_t count = taken->length;
    ramet_status status = rt_buffer_array(count, width, &taken->values, err);
    if (status != RAMET_OK) return status;
    uint8_t *dst = taken->values.data;
    const uint8_t *src = column->values.data;
    switch (width) { /* A loop for each common width. */
    case 0: break;
    case 1: take_items(dst, src, rows, count, 1); break;
    case 2: take_items(dst, src, rows, count, 2); break;
    case 4: take_items(dst, src, rows, count, 4); break;
    case 8: take_items(dst, src, rows, count, 8); break;
    case 16: take_items(dst, src, rows, count, 16); break;
    default: take_items(dst, src, rows, count, width);
    }
    return RAMET_OK;
}

/* Inlined for each width of offsets. */
static inline __attribute__((always_inline)) ramet_status take_bytes(const rt_column *column,
                                                                     const uint32_t *rows,
                                                                     size_t width, rt_column *taken,
                                                                     ramet_error *err) {
    size_t count = taken->length;
    ramet_status status = rt_buffer_array(count + 1, width, &taken->offsets, err);
    if (status != RAMET_OK) return status;
    const uint8_t *from = column->offsets.data;
    uint8_t *to = taken->offsets.data;
    size_t total = 0;
    rt_uint_set(to, width, 0, 0);
    for (size_t i = 0; i < count; i++) {
        total += rt_uint_at(from, width, (size_t)rows[i] + 1) - rt_uint_at(from, width, rows[i]);
        rt_uint_set(to, width, i + 1, total);
    }
    if (total > rt_offset_limit(column->type)) {
        return rt_fail(err, RAMET_INVALID, "the rows are too large for 32-bit offsets");
    }
    status = rt_buffer_new(total, &taken->values, err);
    if (status != RAMET_OK || total == 0) return status;
    rt_buffer values = column->values;
    uint8_t *dst = taken->values.data;
    for (size_t i = 0; i < count; i++) {
        size_t start = rt_uint_at(from, width, rows[i]);
        size_t len = rt_uint_at(from, width, (size_t)rows[i] + 1) - start;
        rt_copy_padded(dst, values.data + start, len, values.len - start);
        dst += len;
    }
    return RAMET_OK;
}

static ramet_status take_lists(const rt_column *column, const uint32_t *rows, size_t count,
                               rt_column **out, ramet_error *err) {
    rt_span *spans = rt_malloc_array(count + 1, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    size_t span_count = 1;
    spans[0] = (rt_span){column, 0, 0}; /* Passes on its dictionaries, even if no row is taken. */
    for (size_t i = 0; i < count; i++)
        rt_spans_add(spans, &span_count, (rt_span){column, rows[i], 1});
    ramet_status status = rt_column_join(column->type, spans, span_count, out, NULL, err);
    rt_free(spans);
    return status;
}

static ramet_status take_content(const rt_column *column, const uint32_t *rows, rt_column *taken,
                                 ramet_error *err) {
    const rt_type *type = column->type;
    switch (type->layout) {
    case RT_LAYOUT_BITS:
        return take_bits(column->values.data, rows, taken->length, &taken->values, err);
    case RT_LAYOUT_DICTIONARY: taken->children[0] = rt_ref(column->children[0]); /* fall through */
    case RT_LAYOUT_FIXED: return take_fixed(column, rows, taken, err);
    case RT_LAYOUT_BYTES:
        return type->width == 4 ? take_bytes(column, rows, 4, taken, err)
                                : take_bytes(column, rows, 8, taken, err);
    default: break;
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = rt_column_take(column->children[i], rows, taken->length, &taken->children[i], err);
    }
    return status;
}

ramet_status rt_column_take(const rt_column *column, const uint32_t *rows, size_t count,
                            rt_column **out, ramet_error *err) {
    rt_layout layout = column->type->layout;
    if (layout == RT_LAYOUT_LIST || layout == RT_LAYOUT_FIXED_LIST)
        return take_lists(column, rows, count, out, err);
    rt_column *taken = NULL;
    ramet_status status = rt_column_new(column->type, count, &taken, err);
    if (status == RAMET_OK && column->validity.data) {
        rt_buffer bits;
        status = take_bits(column->validity.data, rows, count, &bits, err);
        if (status == RAMET_OK) rt_column_set_validity(taken, &bits);
    }
    if (status == RAMET_OK) status = take_content(column, rows, taken, err);
    return rt_column_finish(taken, status, out);
}

static ramet_status filter_runs(const rt_column *column, const uint8_t *mask, size_t runs,
                                rt_column **out, ramet_error *err) {
    rt_span *spans = rt_malloc_array(runs, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    for (size_t i = 0, end = 0; i < runs; i++) {
        size_t first = rt_bits_find(mask, end, column->length, true);
        end = rt_bits_find(mask, first, column->length, false);
        spans[i] = (rt_span){column, first, end - first};
    }
    ramet_status status = rt_column_join(column->type, spans, runs, out, NULL, err);
    rt_free(spans);
    return status;
}

ramet_status rt_column_filter(const rt_column *column, const uint8_t *mask, rt_column **out,
                              ramet_error *err) {
    size_t length = column->length;
    size_t count = 0;
    size_t runs = 0;
    uint64_t carry = 0;
    for (size_t at = 0; at < length; at += 64) {
        uint64_t word = rt_bits_word(mask, at / 64, length);
        if (word) {
            count += (size_t)__builtin_popcountll(word);
            runs += (size_t)__builtin_popcountll(word & ~(word << 1 | carry));
        }
        carry = word >> 63;
    }
    if (count == length) return rt_column_slice(column, 0, length, out, err);
    if (count > runs * LONG_RUN || length > UINT32_MAX)
        return filter_runs(column, mask, runs, out, err);

    uint32_t *rows = rt_malloc_array(count, sizeof *rows);
    if (!rows) return rt_no_memory(err);
    uint32_t *next = rows;
    for (size_t at = 0; at < length; at += 64) {
        for (uint64_t word = rt_bits_word(mask, at / 64, length); word; word &= word - 1) {
            *next++ = (uint32_t)at + (uint32_t)__builtin_ctzll(word);
        }
    }
    ramet_status status = rt_column_take(column, rows, count, out, err);
    rt_free(rows);
    return status;
}

ramet_status rt_column_copy(const rt_column *column, rt_column **out, ramet_error *err) {
    return rt_column_join(column->type, &(rt_span){column, 0, column->length}, 1, out, NULL, err);
}

ramet_status rt_column_gather(const rt_type *type, rt_column *const *parts, size_t part_count,
                              const rt_pick *picks, size_t count, rt_column **out,
                              ramet_error *err) {
    rt_span *spans = rt_malloc_array(count, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    ramet_status status;
    for (;;) {
        size_t span_count = 0;
        for (size_t i = 0; i < count; i++) {
            const rt_column *part = picks[i].part < part_count ? parts[picks[i].part] : NULL;
            rt_spans_add(spans, &span_count, (rt_span){part, picks[i].row, 1});
        }
        size_t fit = 0;
        status = rt_column_join(type, spans, span_count, out, &fit, err);
        if (status != RAMET_INVALID || count <= 1) break;
        count = RT_MAX(RT_MIN(fit, count - 1), 1);
    }
    rt_free(spans);
    return status;
}

ramet_status rt_column_concat(rt_column *const *parts, size_t part_count, rt_column **out,
                              ramet_error *err) {
    while (part_count > 1) {
        rt_span *spans = rt_malloc_array(part_count, sizeof *spans);
        if (!spans) return rt_no_memory(err);
        for (size_t i = 0; i < part_count; i++) spans[i] = (rt_span){parts[i], 0, parts[i]->length};
        size_t fit = 0;
        ramet_status status = rt_column_join(parts[0]->type, spans, part_count, out, &fit, err);
        rt_free(spans);
        if (status != RAMET_INVALID) return status;
        size_t whole = 0;
        while (whole < part_count - 1 && parts[whole]->length <= fit) fit -= parts[whole++]->length;
        part_count = whole;
    }
    *out = rt_ref(parts[0]);
    return RAMET_OK;
}
