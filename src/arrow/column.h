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
/* Gives a new column the validity bitmap `bits`, which it takes, and counts its nulls. */
void rt_column_set_validity(rt_column *column, rt_buffer *bits);
/* Another column of the same length and nulls, for its maker to fill in. */
ramet_status rt_column_like(const rt_column *column, const rt_type *type, rt_column **out,
                            ramet_error *err);
/* Uninitialised room for `count` items of `width` bytes. */
ramet_status rt_buffer_array(size_t count, size_t width, rt_buffer *out, ramet_error *err);

/* Ends the making of a column: hands it to `out` on success, and drops it otherwise. */
static inline ramet_status rt_column_finish(rt_column *column, ramet_status status,
                                            rt_column **out) {
    if (status == RAMET_OK) {
        *out = column;
    } else {
        rt_unref(column);
    }
    return status;
}

/* Checks what the sizes of a column's buffers do not show: UTF-8, dictionary indices and map keys.
 * Its offsets and children must be sound already. Fails with RAMET_INVALID. */
ramet_status rt_column_check(const rt_column *column, ramet_error *err);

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
void rt_bits_fill(uint8_t *bits, size_t first, size_t count);
/* The first bit from `first` on that equals `wanted`, or `end`. */
size_t rt_bits_find(const uint8_t *bits, size_t first, size_t end, bool wanted);

/* Bits 64 * word and up, of a bitmap that has `count` of them. Those past its end are 0. */
static inline uint64_t rt_bits_word(const uint8_t *bits, size_t word, size_t count) {
    size_t left = count - word * 64;
    if (left >= 64) return rt_load64(bits + word * 8);
    uint64_t value = 0;
    for (size_t i = 0; i * 8 < left; i++) value |= (uint64_t)bits[word * 8 + i] << (i * 8);
    return value & (((uint64_t)1 << left) - 1);
}

/* Item `index` of an array of unsigned integers that are 1, 2, 4 or 8 bytes wide. */
static inline uint64_t rt_uint_at(const uint8_t *items, size_t width, size_t index) {
    switch (width) {
    case 1: return items[index];
    case 2: return items[index * 2] | (uint64_t)items[index * 2 + 1] << 8;
    case 4: return rt_load32(items + index * 4);
    default: return rt_load64(items + index * 8);
    }
}

static inline int64_t rt_int_at(const uint8_t *items, size_t width, size_t index) {
    size_t spare = 64 - 8 * width;
    return (int64_t)(rt_uint_at(items, width, index) << spare) >> spare;
}

static inline void rt_uint_set(uint8_t *items, size_t width, size_t index, uint64_t value) {
    switch (width) {
    case 1: items[index] = (uint8_t)value; break;
    case 2: memcpy(items + index * 2, &value, 2); break;
    case 4: rt_store32(items + index * 4, (uint32_t)value); break;
    default: rt_store64(items + index * 8, value);
    }
}

/* The first row from `first` on that is valid, or null, as `valid` says; `end` if there is none. */
size_t rt_column_find(const rt_column *column, size_t first, size_t end, bool valid);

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
    return rt_uint_at(column->values.data, column->type->width, row);
}

/* Where a row of a list, map, fixed list or struct starts in its children. */
static inline size_t rt_column_start(const rt_column *column, size_t row) {
    if (column->type->layout == RT_LAYOUT_LIST) return rt_column_offset(column, row);
    return column->type->layout == RT_LAYOUT_FIXED_LIST ? row * (size_t)column->type->size : row;
}

/* The other way: the row that holds `item` of the children, or the length if none does. */
size_t rt_column_row_of(const rt_column *column, size_t item);

#endif
