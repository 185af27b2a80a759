/* Columns: immutable, shared Arrow arrays in one canonical form. A batch is a struct column.
 *
 * The form spares every consumer the cases that Arrow allows:
 * - There is no array offset. Bitmaps start at bit 0, and their spare bits are unspecified.
 * - `null_count` is exact. `validity` is empty when it is 0, and for the null type.
 * - Offsets start at 0 and end at the length of `values` or of the child. A null has an empty
 * range.
 * - The children of a struct have its length, and the child of a fixed list has length * size.
 *   What lies under a null there, or in a fixed-width value, is valid but unspecified.
 * - View types use 64-bit offsets, like the large types. Views exist only outside the library.
 * - A dictionary column has its indices in `values`, and its entries as its one child. Every index
 *   of a valid row is in range, and names an entry that is not null.
 * - Strings are valid UTF-8. Buffers are aligned for their items, up to 8 bytes. Only those from
 *   rt_buffer_new() are padded, so never read past a buffer's end. */
#ifndef RT_ARROW_COLUMN_H
#define RT_ARROW_COLUMN_H

#include "arrow/type.h"

typedef struct rt_column {
    rt_object object;
    const rt_type *type;
    size_t length;
    size_t null_count;
    rt_buffer validity;
    rt_buffer offsets;
    rt_buffer values;
    struct rt_column *children[]; /* type->child_count of them. */
} rt_column;

/* A column without buffers or children, for its maker to fill in before sharing it. */
ramet_status rt_column_new(const rt_type *type, size_t length, rt_column **out, ramet_error *err);
/* A struct column without nulls that shares `children`. */
ramet_status rt_batch_new(const rt_type *type, rt_column *const *children, size_t length,
                          rt_column **out, ramet_error *err);
ramet_status rt_column_nulls(const rt_type *type, size_t length, rt_column **out, ramet_error *err);
/* Shares the values, and copies only offsets and bitmaps that must move. */
ramet_status rt_column_slice(const rt_column *column, size_t first, size_t count, rt_column **out,
                             ramet_error *err);
/* The bytes of its own rows, and the bytes of memory that it keeps alive. */
size_t rt_column_bytes(const rt_column *column);
size_t rt_column_footprint(const rt_column *column);

static inline bool rt_bit(const uint8_t *bits, size_t index) {
    return bits[index >> 3] >> (index & 7) & 1;
}

static inline void rt_bit_set(uint8_t *bits, size_t index) {
    bits[index >> 3] |= (uint8_t)(1U << (index & 7));
}

static inline size_t rt_bit_bytes(size_t bits) { return (bits + 7) >> 3; }
size_t rt_bits_count(const uint8_t *bits, size_t count);
void rt_bits_copy(uint8_t *dst, size_t dst_first, const uint8_t *src, size_t src_first,
                  size_t count);

static inline bool rt_column_valid(const rt_column *column, size_t row) {
    return column->null_count == 0 || (column->validity.data && rt_bit(column->validity.data, row));
}

static inline size_t rt_column_offset(const rt_column *column, size_t row) {
    const void *offsets = column->offsets.data;
    return column->type->width == 4 ? ((const uint32_t *)offsets)[row]
                                    : ((const uint64_t *)offsets)[row];
}

/* One value of a column whose layout is RT_LAYOUT_BYTES. */
static inline rt_bytes rt_column_item(const rt_column *column, size_t row) {
    size_t start = rt_column_offset(column, row);
    size_t len = rt_column_offset(column, row + 1) - start;
    return (rt_bytes){len ? column->values.data + start : (const uint8_t *)"", len};
}

/* The entry that a valid row of a dictionary column names. */
static inline size_t rt_column_index(const rt_column *column, size_t row) {
    uint64_t index = 0;
    memcpy(&index, column->values.data + row * column->type->width, column->type->width);
    return index;
}

#endif
