#include "arrow/column.h"

#include "arrow/join.h"
#include "base/text.h"

/* Columns do not count their references to static types, which all threads would contend for. */
static bool is_counted(const rt_type *type) { return type->object.destroy != NULL; }

static void destroy_column(void *object) {
    rt_column *column = object;
    for (size_t i = 0; i < column->type->child_count; i++) rt_unref(column->children[i]);
    rt_unref(column->validity.owner);
    rt_unref(column->offsets.owner);
    rt_unref(column->values.owner);
    if (is_counted(column->type)) rt_unref(column->type);
}

ramet_status rt_column_new(const rt_type *type, size_t length, rt_column **out, ramet_error *err) {
    rt_column *column =
        rt_object_new(sizeof *column + type->child_count * sizeof(rt_column *), destroy_column);
    if (!column) return rt_no_memory(err);
    column->type = is_counted(type) ? rt_ref(type) : type;
    column->length = length;
    column->null_count = type->id == RT_NULL ? length : 0;
    *out = column;
    return RAMET_OK;
}

void rt_column_set_validity(rt_column *column, rt_buffer *bits) {
    column->null_count = column->length - rt_bits_count(bits->data, column->length);
    if (column->null_count == 0) rt_buffer_release(bits);
    column->validity = *bits;
    *bits = (rt_buffer){0};
}

ramet_status rt_column_like(const rt_column *column, const rt_type *type, rt_column **out,
                            ramet_error *err) {
    ramet_status status = rt_column_new(type, column->length, out, err);
    if (status != RAMET_OK) return status;
    (*out)->null_count = column->null_count;
    (*out)->validity = rt_buffer_slice(&column->validity, 0, column->validity.len);
    return RAMET_OK;
}

ramet_status rt_buffer_array(size_t count, size_t width, rt_buffer *out, ramet_error *err) {
    size_t len;
    if (__builtin_mul_overflow(count, width, &len)) return rt_no_memory(err);
    return rt_buffer_new(len, out, err);
}

size_t rt_column_find(const rt_column *column, size_t first, size_t end, bool valid) {
    if (column->validity.data) return rt_bits_find(column->validity.data, first, end, valid);
    return (column->null_count == 0) == valid ? first : end;
}

size_t rt_column_row_of(const rt_column *column, size_t item) {
    size_t low = 0;
    size_t high = column->length;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rt_column_start(column, middle + 1) <= item) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

ramet_status rt_bits_slice(const rt_buffer *bits, size_t first, size_t count, rt_buffer *out,
                           ramet_error *err) {
    if (first % 8 == 0) {
        *out = rt_buffer_slice(bits, first / 8, rt_bit_bytes(count));
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_zeroed(rt_bit_bytes(count), out, err);
    if (status == RAMET_OK) rt_bits_copy(out->data, 0, bits->data, first, count);
    return status;
}

void rt_offsets_shift(uint8_t *restrict dst, const uint8_t *restrict src, size_t width,
                      size_t count, size_t shift) {
    if (width == 4) {
        for (size_t i = 0; i < count; i++)
            rt_store32(dst + i * 4, rt_load32(src + i * 4) + (uint32_t)shift);
    } else {
        for (size_t i = 0; i < count; i++) rt_store64(dst + i * 8, rt_load64(src + i * 8) + shift);
    }
}

static ramet_status slice_offsets(const rt_column *column, size_t first, rt_column *slice,
                                  ramet_error *err) {
    size_t width = column->type->width;
    size_t count = slice->length + 1;
    size_t start = rt_column_offset(column, first);
    if (start == 0) {
        slice->offsets = rt_buffer_slice(&column->offsets, first * width, count * width);
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_array(count, width, &slice->offsets, err);
    if (status != RAMET_OK) return status;
    rt_offsets_shift(slice->offsets.data, column->offsets.data + first * width, width, count,
                     -start);
    return RAMET_OK;
}

static ramet_status slice_content(const rt_column *column, size_t first, rt_column *slice,
                                  ramet_error *err) {
    const rt_type *type = column->type;
    size_t count = slice->length;
    ramet_status status = RAMET_OK;
    switch (type->layout) {
    case RT_LAYOUT_NULL: return RAMET_OK;
    case RT_LAYOUT_BITS: return rt_bits_slice(&column->values, first, count, &slice->values, err);
    case RT_LAYOUT_DICTIONARY: slice->children[0] = rt_ref(column->children[0]); /* fall through */
    case RT_LAYOUT_FIXED:
        slice->values = rt_buffer_slice(&column->values, first * type->width, count * type->width);
        return RAMET_OK;
    case RT_LAYOUT_BYTES: {
        size_t start = rt_column_offset(column, first);
        slice->values = rt_buffer_slice(&column->values, start,
                                        rt_column_offset(column, first + count) - start);
        return slice_offsets(column, first, slice, err);
    }
    case RT_LAYOUT_LIST: status = slice_offsets(column, first, slice, err); break;
    case RT_LAYOUT_FIXED_LIST:
    case RT_LAYOUT_STRUCT: break;
    }
    size_t start = rt_column_start(column, first);
    size_t items = rt_column_start(column, first + count) - start;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = rt_column_slice(column->children[i], start, items, &slice->children[i], err);
    }
    return status;
}

ramet_status rt_column_slice(const rt_column *column, size_t first, size_t count, rt_column **out,
                             ramet_error *err) {
    if (count == column->length) {
        *out = rt_ref(column);
        return RAMET_OK;
    }
    rt_column *slice = NULL;
    ramet_status status = rt_column_new(column->type, count, &slice, err);
    if (status == RAMET_OK && column->validity.data) {
        rt_buffer bits;
        status = rt_bits_slice(&column->validity, first, count, &bits, err);
        if (status == RAMET_OK) rt_column_set_validity(slice, &bits);
    }
    if (status == RAMET_OK) status = slice_content(column, first, slice, err);
    return rt_column_finish(slice, status, out);
}

size_t rt_column_bytes(const rt_column *column) {
    size_t bytes = column->validity.len + column->offsets.len + column->values.len;
    for (size_t i = 0; i < column->type->child_count; i++) {
        const rt_column *child = column->children[i];
        size_t child_bytes = rt_column_bytes(child);
        /* Few rows can use only a few of a dictionary's entries. */
        if (column->type->id == RT_DICTIONARY && child->length > column->length) {
            child_bytes = child_bytes / child->length * column->length;
        }
        bytes += child_bytes;
    }
    return bytes;
}

/* The blocks that were counted last. Buffers that share one are nearly always neighbours. */
typedef struct {
    const void *owners[8];
    size_t count;
} recent_blocks;

static size_t buffer_footprint(const rt_buffer *buffer, recent_blocks *recent) {
    size_t bytes = rt_buffer_footprint(buffer);
    if (bytes == buffer->len) return bytes;
    for (size_t i = 0; i < RT_COUNT(recent->owners); i++) {
        if (recent->owners[i] == buffer->owner) return 0;
    }
    recent->owners[recent->count++ % RT_COUNT(recent->owners)] = buffer->owner;
    return bytes;
}

static size_t footprint(const rt_column *column, recent_blocks *recent) {
    size_t bytes = sizeof *column + buffer_footprint(&column->validity, recent);
    bytes += buffer_footprint(&column->offsets, recent);
    bytes += buffer_footprint(&column->values, recent);
    for (size_t i = 0; i < column->type->child_count; i++) {
        bytes += sizeof(rt_column *) + footprint(column->children[i], recent);
    }
    return bytes;
}

size_t rt_column_footprint(const rt_column *column) {
    return footprint(column, &(recent_blocks){0});
}

size_t rt_column_find_bad_text(const rt_column *column) {
    const uint8_t *text = column->values.data;
    size_t len = column->values.len;
    size_t plain = rt_ascii_prefix((rt_bytes){text, len});
    if (plain == len) return column->length;
    bool sound = rt_utf8_valid((rt_bytes){text + plain, len - plain});
    /* If the whole is well-formed, so is each row, unless one starts inside a character. */
    for (size_t row = 1; sound && row < column->length; row++) {
        size_t start = rt_column_offset(column, row);
        sound = start == len || (text[start] & 0xc0) != 0x80;
    }
    size_t row = sound ? column->length : 0;
    while (row < column->length && rt_utf8_valid(rt_column_item(column, row))) row++;
    return row;
}

ramet_status rt_column_check(const rt_column *column, ramet_error *err) {
    rt_type_id id = column->type->id;
    if (rt_is_string(id)) {
        size_t row = rt_column_find_bad_text(column);
        if (row < column->length)
            return rt_fail(err, RAMET_INVALID, "string %zu is not valid UTF-8", row);
    } else if (id == RT_MAP) {
        const rt_column *entries = column->children[0];
        if (entries->null_count || entries->children[0]->null_count) {
            return rt_fail(err, RAMET_INVALID, "a map has a null key");
        }
    } else if (id == RT_DICTIONARY) {
        const rt_column *entries = column->children[0];
        size_t limit = RT_MIN(entries->length, rt_dictionary_limit(column->type));
        for (size_t row = 0; row < column->length; row++) {
            size_t index = rt_column_index(column, row);
            if ((index >= limit || !rt_column_valid(entries, index)) &&
                rt_column_valid(column, row)) {
                return rt_fail(err, RAMET_INVALID,
                               "the dictionary index of row %zu is out of range", row);
            }
        }
    }
    return RAMET_OK;
}
