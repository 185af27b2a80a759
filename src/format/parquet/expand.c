/* Turning indices into the entries that they name, straight into the buffers of a column. The
 * entries were converted and checked once, when their page was read. */
#include "base/limits.h"
#include "format/parquet/values.h"

enum { SHORT = 8, MEDIUM = 32 };

RT_PQ_SPECIALISED void gather(const uint8_t *entries, size_t width, const uint32_t *indices,
                              size_t count, uint8_t *dst) {
    for (size_t i = 0; i < count; i++) memcpy(dst + i * width, entries + indices[i] * width, width);
}

void rt_pq_gather(const uint8_t *entries, size_t width, const uint32_t *indices, size_t count,
                  uint8_t *dst) {
    switch (width) {
    case 4: gather(entries, 4, indices, count, dst); break;
    case 8: gather(entries, 8, indices, count, dst); break;
    case 16: gather(entries, 16, indices, count, dst); break;
    default: gather(entries, width, indices, count, dst);
    }
}

static ramet_status too_large(ramet_error *err) {
    return rt_fail(err, RAMET_UNSUPPORTED, "its repeated values would take over 2 GiB");
}

static ramet_status expand_fixed(const rt_column *entries, const rt_pq_values *indices,
                                 rt_column *column, ramet_error *err) {
    const size_t width = column->type->width;
    if (column->length > RT_MAX_PAGE_BYTES / width) return too_large(err);
    ramet_status status = rt_buffer_array(column->length, width, &column->values, err);
    if (status != RAMET_OK) return status;
    rt_pq_gather(entries->values.data, width, (const uint32_t *)indices->items.data, indices->count,
                 column->values.data);
    return rt_pq_spread(&column->values, width, indices->count, column->validity.data,
                        column->length, err);
}

/* Both sides are padded, so entries of up to `move` bytes are copied by one fixed move. 0 is for
 * any length. Gives the end of each value in `ends`. */
RT_PQ_SPECIALISED void copy_entries(const rt_pq_dictionary *dictionary, const rt_pq_values *indices,
                                    size_t move, uint32_t *restrict ends, uint8_t *restrict dst) {
    const uint8_t *bytes = dictionary->values.bytes.data;
    const uint32_t *lengths = (const uint32_t *)dictionary->values.items.data;
    const size_t *starts = dictionary->starts.items;
    const uint32_t *index = (const uint32_t *)indices->items.data;
    size_t end = 0;
    for (size_t i = 0, count = indices->count; i < count; i++) {
        size_t len = lengths[index[i]];
        if (move || len > MEDIUM) {
            memcpy(dst + end, bytes + starts[index[i]], move ? move : len);
        } else {
            memcpy(dst + end, bytes + starts[index[i]], MEDIUM);
        }
        ends[i] = (uint32_t)(end += len);
    }
}

/* Makes the offsets of the rows from the 32-bit ones of the values, from back to front. */
static void spread_offsets(rt_column *column, size_t count) {
    uint8_t *offsets = column->offsets.data;
    const size_t width = column->type->width;
    if (width == 4 && count == column->length) return;
    for (size_t row = column->length; row > 0; row--) {
        rt_uint_set(offsets, width, row, rt_load32(offsets + 4 * count));
        count -= rt_column_valid(column, row - 1);
    }
    rt_uint_set(offsets, width, 0, 0);
}

static ramet_status expand_bytes(const rt_pq_dictionary *dictionary, const rt_pq_values *indices,
                                 rt_column *column, ramet_error *err) {
    const uint32_t *lengths = (const uint32_t *)dictionary->values.items.data;
    const uint32_t *index = (const uint32_t *)indices->items.data;
    uint64_t total = dictionary->shortest * indices->count;
    if (dictionary->shortest != dictionary->longest) {
        total = 0;
        for (size_t i = 0; i < indices->count; i++) total += lengths[index[i]];
    }
    if (total > RT_MIN(RT_MAX_PAGE_BYTES, INT32_MAX)) return too_large(err);
    ramet_status status = rt_buffer_new(total, &column->values, err);
    if (status != RAMET_OK) return status;
    status = rt_buffer_array(column->length + 1, column->type->width, &column->offsets, err);
    if (status != RAMET_OK) return status;
    uint32_t *offsets = (uint32_t *)column->offsets.data;
    offsets[0] = 0;
    if (dictionary->longest <= SHORT) {
        copy_entries(dictionary, indices, SHORT, offsets + 1, column->values.data);
    } else {
        copy_entries(dictionary, indices, 0, offsets + 1, column->values.data);
    }
    spread_offsets(column, indices->count);
    return RAMET_OK;
}

ramet_status rt_pq_expand(const rt_pq_rows *rows, rt_column *column, ramet_error *err) {
    return column->type->layout == RT_LAYOUT_BYTES
               ? expand_bytes(rows->dictionary, &rows->values, column, err)
               : expand_fixed(rows->dictionary->column, &rows->values, column, err);
}
