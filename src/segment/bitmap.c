#include "segment/bitmap.h"

enum { BLOCK = RT_BITMAP_BLOCK_BITS };

static size_t block_count(uint32_t rows) { return ((size_t)rows + BLOCK - 1) / BLOCK; }

static size_t block_words(uint32_t rows, size_t index) {
    return (RT_MIN(rows - index * BLOCK, (size_t)BLOCK) + 63) / 64;
}

static uint32_t ones(uint64_t word) { return (uint32_t)__builtin_popcountll(word); }

static void destroy_bitmap(void *object) {
    rt_bitmap *bitmap = object;
    for (size_t i = 0; i < block_count(bitmap->rows); i++) rt_unref(bitmap->blocks[i]);
}

static rt_bitmap *new_bitmap(uint32_t rows) {
    rt_bitmap *bitmap =
        rt_object_new(sizeof *bitmap + block_count(rows) * sizeof(void *), destroy_bitmap);
    if (bitmap) bitmap->rows = rows;
    return bitmap;
}

/* Gives `bitmap` a block of its own at `index`, with the bits that it has there now. */
static rt_bitmap_block *own_block(rt_bitmap *bitmap, size_t index) {
    size_t bytes = block_words(bitmap->rows, index) * sizeof(uint64_t);
    rt_bitmap_block *shared = bitmap->blocks[index];
    rt_bitmap_block *block = rt_object_new(sizeof *block + bytes, NULL);
    if (!block) return NULL;
    if (shared) {
        block->count = shared->count;
        memcpy(block->words, shared->words, bytes);
    }
    rt_unref(shared);
    bitmap->blocks[index] = block;
    return block;
}

ramet_status rt_bitmap_add(const rt_bitmap *bitmap, uint32_t rows, const uint32_t *added,
                           size_t count, rt_bitmap **out, ramet_error *err) {
    if (count == 0) {
        *out = rt_ref(bitmap);
        return RAMET_OK;
    }
    rt_bitmap *copy = new_bitmap(rows);
    if (!copy) return rt_no_memory(err);
    copy->count = rt_bitmap_count(bitmap);
    for (size_t i = 0; bitmap && i < block_count(rows); i++) {
        copy->blocks[i] = rt_ref(bitmap->blocks[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (rt_bitmap_has(copy, added[i])) continue;
        size_t index = added[i] / BLOCK;
        rt_bitmap_block *block = copy->blocks[index];
        if (!block || (bitmap && block == bitmap->blocks[index])) block = own_block(copy, index);
        if (!block) {
            rt_unref(copy);
            return rt_no_memory(err);
        }
        block->words[added[i] % BLOCK / 64] |= (uint64_t)1 << (added[i] % 64);
        block->count++;
        copy->count++;
    }
    *out = copy;
    return RAMET_OK;
}

uint32_t rt_bitmap_rank(const rt_bitmap *bitmap, uint32_t row) {
    if (!bitmap || row >= bitmap->rows) return rt_bitmap_count(bitmap);
    uint32_t rank = 0;
    for (size_t i = 0; i < row / BLOCK; i++)
        rank += bitmap->blocks[i] ? bitmap->blocks[i]->count : 0;
    const rt_bitmap_block *block = bitmap->blocks[row / BLOCK];
    if (!block) return rank;
    size_t last = row % BLOCK / 64;
    for (size_t i = 0; i < last; i++) rank += ones(block->words[i]);
    return rank + ones(block->words[last] & (((uint64_t)1 << (row % 64)) - 1));
}

uint32_t rt_bitmap_select_clear(const rt_bitmap *bitmap, uint32_t index) {
    if (!bitmap) return index;
    for (uint32_t start = 0;; start += BLOCK) {
        const rt_bitmap_block *block = bitmap->blocks[start / BLOCK];
        uint32_t clear = BLOCK - (block ? block->count : 0);
        if (index >= clear) {
            index -= clear;
            continue;
        }
        if (!block) return start + index;
        const uint64_t *word = block->words;
        for (; index >= ones(~*word); word++, start += 64) index -= ones(~*word);
        uint64_t bits = ~*word;
        for (; index > 0; index--) bits &= bits - 1;
        return start + (uint32_t)__builtin_ctzll(bits);
    }
}

size_t rt_bitmap_list_clear(const rt_bitmap *bitmap, uint32_t first, uint32_t end, uint32_t *rows) {
    size_t count = 0;
    for (uint32_t row = first; row < end; row++) {
        rows[count] = row;
        count += !rt_bitmap_has(bitmap, row);
    }
    return count;
}

ramet_status rt_bitmap_subtract(const rt_bitmap *bitmap, const rt_bitmap *without,
                                rt_row_list *rows, ramet_error *err) {
    for (size_t i = 0; bitmap && i < block_count(bitmap->rows); i++) {
        const rt_bitmap_block *block = bitmap->blocks[i];
        const rt_bitmap_block *other = without ? without->blocks[i] : NULL;
        if (!block || block == other) continue;
        for (size_t w = 0; w < block_words(bitmap->rows, i); w++) {
            uint64_t bits = block->words[w] & ~(other ? other->words[w] : 0);
            for (; bits; bits &= bits - 1) {
                uint32_t row = (uint32_t)(i * BLOCK + w * 64) + (uint32_t)__builtin_ctzll(bits);
                if (!rt_vec_push(rows, row)) return rt_no_memory(err);
            }
        }
    }
    return RAMET_OK;
}

/* A block is stored as its words when listing the gaps between its bits would take more. */
static bool stored_as_words(uint64_t count, size_t words) { return count >= words * 8; }

void rt_bitmap_encode(const rt_bitmap *bitmap, rt_buf *out) {
    rt_put_varint(out, rt_bitmap_count(bitmap));
    for (size_t i = 0; bitmap && i < block_count(bitmap->rows); i++) {
        const rt_bitmap_block *block = bitmap->blocks[i];
        size_t words = block_words(bitmap->rows, i);
        rt_put_varint(out, block ? block->count : 0);
        if (!block) continue;
        if (stored_as_words(block->count, words)) {
            rt_put(out, block->words, words * sizeof(uint64_t));
            continue;
        }
        size_t next = 0;
        for (size_t w = 0; w < words; w++) {
            for (uint64_t bits = block->words[w]; bits; bits &= bits - 1) {
                size_t row = w * 64 + (size_t)__builtin_ctzll(bits);
                rt_put_varint(out, row - next);
                next = row + 1;
            }
        }
    }
}

static void decode_block(rt_in *in, uint64_t count, size_t bits, rt_bitmap_block *block) {
    size_t words = (bits + 63) / 64;
    if (stored_as_words(count, words)) {
        rt_get_into(in, block->words, words * sizeof(uint64_t));
        if (bits % 64 && block->words[words - 1] >> (bits % 64)) rt_in_fail(in);
    } else {
        for (size_t i = 0, next = 0; i < count && !in->failed; i++, next++) {
            uint64_t gap = rt_get_varint(in);
            if (gap >= bits - next) {
                rt_in_fail(in);
                break;
            }
            next += gap;
            block->words[next / 64] |= (uint64_t)1 << (next % 64);
        }
    }
    for (size_t w = 0; w < words; w++) block->count += ones(block->words[w]);
    if (block->count != count) rt_in_fail(in);
}

ramet_status rt_bitmap_decode(rt_in *in, uint32_t rows, rt_bitmap **out, ramet_error *err) {
    uint64_t total = rt_get_varint(in);
    rt_bitmap *bitmap = NULL;
    if (total > 0 && !(bitmap = new_bitmap(rows))) return rt_no_memory(err);
    for (size_t i = 0; bitmap && i < block_count(rows) && !in->failed; i++) {
        uint64_t count = rt_get_varint(in);
        if (count == 0) continue;
        rt_bitmap_block *block = own_block(bitmap, i);
        if (!block) {
            rt_unref(bitmap);
            return rt_no_memory(err);
        }
        decode_block(in, count, RT_MIN(rows - i * BLOCK, (size_t)BLOCK), block);
        bitmap->count += block->count;
    }
    if (rt_bitmap_count(bitmap) != total) rt_in_fail(in);
    if (in->failed) {
        rt_unref(bitmap);
    } else {
        *out = bitmap;
    }
    return rt_in_status(in, "a deletion bitmap", err);
}
