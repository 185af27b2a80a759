/* Whether two rows hold the same value. */
#include "arrow/digest.h"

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
