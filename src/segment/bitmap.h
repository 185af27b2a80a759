/* Deletion bitmaps. They are immutable, and share their unchanged blocks, so deleting one row of a
 * large run copies little. NULL is the bitmap with no bit set. */
#ifndef RT_SEGMENT_BITMAP_H
#define RT_SEGMENT_BITMAP_H

#include "base/codec.h"

typedef RT_VEC(uint32_t) rt_row_list;

enum { RT_BITMAP_BLOCK_BITS = 32768 };

typedef struct {
    rt_object object;
    uint32_t count;
    uint64_t words[];
} rt_bitmap_block;

typedef struct {
    rt_object object;
    uint32_t rows;
    uint32_t count;
    rt_bitmap_block *blocks[]; /* NULL where no bit is set. */
} rt_bitmap;

static inline uint32_t rt_bitmap_count(const rt_bitmap *bitmap) {
    return bitmap ? bitmap->count : 0;
}

static inline bool rt_bitmap_has(const rt_bitmap *bitmap, uint32_t row) {
    const rt_bitmap_block *block = bitmap ? bitmap->blocks[row / RT_BITMAP_BLOCK_BITS] : NULL;
    return block && block->words[row % RT_BITMAP_BLOCK_BITS / 64] >> (row % 64) & 1;
}

/* A bitmap over `rows` rows that also has `added`, which are in range and in any order. */
ramet_status rt_bitmap_add(const rt_bitmap *bitmap, uint32_t rows, const uint32_t *added,
                           size_t count, rt_bitmap **out, ramet_error *err);
/* How many bits are set before `row`. */
uint32_t rt_bitmap_rank(const rt_bitmap *bitmap, uint32_t row);
/* The row of the clear bit with that index, which must exist. */
uint32_t rt_bitmap_select_clear(const rt_bitmap *bitmap, uint32_t index);
/* Writes the rows from `first` to `end` whose bits are clear, and gives their count. */
size_t rt_bitmap_list_clear(const rt_bitmap *bitmap, uint32_t first, uint32_t end, uint32_t *rows);
/* Appends, in order, the rows that `bitmap` has and `without` lacks. Both cover the same rows.
 * Shared blocks cost nothing. */
ramet_status rt_bitmap_subtract(const rt_bitmap *bitmap, const rt_bitmap *without,
                                rt_row_list *rows, ramet_error *err);

void rt_bitmap_encode(const rt_bitmap *bitmap, rt_buf *out);
ramet_status rt_bitmap_decode(rt_in *in, uint32_t rows, rt_bitmap **out, ramet_error *err);

#endif
