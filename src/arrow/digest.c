/* The bytes that are hashed are described in docs/format/values.md. */
#include "arrow/digest.h"

#include "arrow/select.h"

static void hash_count(rt_hasher *hasher, uint64_t count) {
    rt_hasher_add(hasher, &count, sizeof count);
}

static void hash_bits(rt_hasher *hasher, const uint8_t *bits, size_t count) {
    rt_hasher_add(hasher, bits, count / 8);
    if (count % 8 == 0) return;
    uint8_t last = bits[count / 8] & ((1U << count % 8) - 1);
    rt_hasher_add(hasher, &last, 1);
}

static ramet_status hash_column(rt_hasher *hasher, const rt_column *column, ramet_error *err);

/* Whole buffers, so nothing unspecified may be left in them. */
static ramet_status hash_content(rt_hasher *hasher, const rt_column *column, ramet_error *err) {
    const rt_type *type = column->type;
    if (type->layout == RT_LAYOUT_BITS) {
        hash_bits(hasher, column->values.data, column->length);
    } else if (type->layout == RT_LAYOUT_FIXED || type->layout == RT_LAYOUT_DICTIONARY) {
        rt_hasher_add(hasher, column->values.data, column->length * type->width);
    } else if (type->width && column->length) {
        rt_hasher_add(hasher, column->offsets.data + type->width, column->length * type->width);
        if (type->layout == RT_LAYOUT_BYTES) {
            rt_hasher_add(hasher, column->values.data, rt_column_offset(column, column->length));
        }
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = hash_column(hasher, column->children[i], err);
    }
    return status;
}

static ramet_status hash_column(rt_hasher *hasher, const rt_column *column, ramet_error *err) {
    rt_layout layout = column->type->layout;
    hash_count(hasher, column->length);
    hash_count(hasher, column->null_count);
    rt_column *dense = NULL;
    rt_column *compact = NULL;
    ramet_status status = RAMET_OK;
    if (column->null_count && layout != RT_LAYOUT_NULL) {
        hash_bits(hasher, column->validity.data, column->length);
        /* Where there are offsets, nothing lies under a null. */
        if (layout != RT_LAYOUT_BYTES && layout != RT_LAYOUT_LIST) {
            status = rt_column_filter(column, column->validity.data, &dense, err);
            column = dense;
        }
    }
    if (status == RAMET_OK && layout == RT_LAYOUT_DICTIONARY) {
        status = rt_dictionary_compact(column, &compact, err);
        column = compact;
    }
    if (status == RAMET_OK) status = hash_content(hasher, column, err);
    rt_unref(compact);
    rt_unref(dense);
    return status;
}

ramet_status rt_column_digest(const rt_column *column, rt_digest *out, ramet_error *err) {
    rt_hasher hasher;
    rt_hasher_start(&hasher);
    rt_buf type = {0};
    rt_type_encode(column->type, &type);
    rt_hasher_add(&hasher, type.data, type.len);
    ramet_status status = rt_buf_status(&type, err);
    rt_buf_release(&type);
    if (status == RAMET_OK) status = hash_column(&hasher, column, err);
    if (status == RAMET_OK) *out = rt_hasher_digest(&hasher);
    return status;
}

static bool ranges_equal(const rt_column *a, size_t a_first, const rt_column *b, size_t b_first,
                         size_t count) {
    size_t width = a->type->width;
    if (a->type->layout == RT_LAYOUT_FIXED && a->null_count == 0 && b->null_count == 0) {
        return count * width == 0 || memcmp(a->values.data + a_first * width,
                                            b->values.data + b_first * width, count * width) == 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (!rt_rows_equal(a, a_first + i, b, b_first + i)) return false;
    }
    return true;
}

bool rt_rows_equal(const rt_column *a, size_t a_row, const rt_column *b, size_t b_row) {
    bool valid = rt_column_valid(a, a_row);
    if (valid != rt_column_valid(b, b_row)) return false;
    if (!valid) return true;
    size_t width = a->type->width;
    switch (a->type->layout) {
    case RT_LAYOUT_BITS: return rt_bit(a->values.data, a_row) == rt_bit(b->values.data, b_row);
    case RT_LAYOUT_FIXED:
        return width == 0 ||
               memcmp(a->values.data + a_row * width, b->values.data + b_row * width, width) == 0;
    case RT_LAYOUT_BYTES: return rt_bytes_equal(rt_column_item(a, a_row), rt_column_item(b, b_row));
    case RT_LAYOUT_DICTIONARY:
        return rt_rows_equal(a->children[0], rt_column_index(a, a_row), b->children[0],
                             rt_column_index(b, b_row));
    default: break;
    }
    size_t a_first = rt_column_start(a, a_row);
    size_t b_first = rt_column_start(b, b_row);
    size_t count = rt_column_start(a, a_row + 1) - a_first;
    bool equal = count == rt_column_start(b, b_row + 1) - b_first;
    for (size_t i = 0; i < a->type->child_count && equal; i++) {
        equal = ranges_equal(a->children[i], a_first, b->children[i], b_first, count);
    }
    return equal;
}

void rt_row_identity(const rt_column *column, size_t row, rt_buf *out) {
    bool valid = rt_column_valid(column, row);
    rt_put_u8(out, valid);
    if (!valid) return;
    size_t width = column->type->width;
    switch (column->type->layout) {
    case RT_LAYOUT_BITS: rt_put_u8(out, rt_bit(column->values.data, row)); return;
    case RT_LAYOUT_FIXED:
        if (width) rt_put(out, column->values.data + row * width, width);
        return;
    case RT_LAYOUT_BYTES: rt_put_bytes(out, rt_column_item(column, row)); return;
    case RT_LAYOUT_DICTIONARY:
        rt_row_identity(column->children[0], rt_column_index(column, row), out);
        return;
    default: break;
    }
    size_t first = rt_column_start(column, row);
    size_t end = rt_column_start(column, row + 1);
    rt_put_varint(out, end - first);
    for (size_t i = 0; i < column->type->child_count; i++) {
        for (size_t item = first; item < end; item++)
            rt_row_identity(column->children[i], item, out);
    }
}
