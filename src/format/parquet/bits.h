/* Parquet's integer encodings: bit packing, its hybrid with run lengths, and deltas.
 *
 * Decoders load whole words, so RT_BUFFER_PADDING readable bytes must follow their input. */
#ifndef RT_FORMAT_PARQUET_BITS_H
#define RT_FORMAT_PARQUET_BITS_H

#include "base/codec.h"

/* For a body whose callers pass constants, so that each gets loops of its own. */
#define RT_PQ_SPECIALISED static inline __attribute__((always_inline))

static inline unsigned rt_pq_bit_width(uint64_t max) {
    return max ? 64 - (unsigned)__builtin_clzll(max) : 0;
}

/* An unsigned little-endian item of up to 8 bytes. */
RT_PQ_SPECIALISED uint64_t rt_pq_item(const void *items, size_t size, size_t index) {
    uint64_t value = 0;
    memcpy(&value, (const uint8_t *)items + index * size, size);
    return value;
}

/* Packs items of `size` bytes in `width` bits each, padded with zeros to `padded` items, which is a
 * multiple of 8. */
RT_PQ_SPECIALISED void rt_pq_pack(const void *items, size_t size, size_t count, size_t padded,
                                  unsigned width, rt_buf *out) {
    size_t len = padded / 8 * width;
    uint8_t *start = rt_buf_room(out, len + 8);
    if (!start) return;
    uint8_t *dst = start;
    uint64_t word = 0;
    unsigned used = 0;
    for (size_t i = 0; i < count && width; i++) {
        uint64_t value = rt_pq_item(items, size, i);
        word |= value << used;
        used += width;
        if (used < 64) continue;
        rt_store64(dst, word);
        dst += 8;
        used -= 64;
        word = value >> 1 >> (width - used - 1);
    }
    rt_store64(dst, word);
    if (dst + 8 < start + len) memset(dst + 8, 0, (size_t)(start + len - dst) - 8);
    out->len += len;
}

/* Items `first` onwards of a packed array whose width is at most 32. */
void rt_pq_unpack(const uint8_t *src, unsigned width, size_t first, size_t count, uint32_t *dst);
/* The same for a width of at most 8. */
void rt_pq_unpack_bytes(const uint8_t *src, unsigned width, size_t first, size_t count,
                        uint8_t *dst);
/* How many of the bytes equal `value`. */
size_t rt_pq_count_equal(const uint8_t *bytes, size_t count, uint8_t value);
/* Sets bit i to whether byte i is at least `least`, which is not 0. */
void rt_pq_bits_at_least(const uint8_t *bytes, size_t count, uint8_t least, uint8_t *bits);

/* Reads the hybrid encoding. Start it with `in` and `width` (at most 32). */
typedef struct {
    rt_in in;
    unsigned width;
    size_t left;           /* Of the current run. */
    const uint8_t *packed; /* NULL in a run of `value`. */
    size_t position;       /* In `packed`. */
    uint32_t value;
} rt_pq_rle;

/* Gives items of `size` bytes, 1 or 4, or skips them if `dst` is NULL. False if they run out. */
bool rt_pq_rle_read(rt_pq_rle *rle, size_t count, size_t size, void *dst);
/* Appends items of `size` bytes, 1 or 4. */
void rt_pq_rle_write(const void *items, size_t size, size_t count, unsigned width, rt_buf *out);
/* Appends one run of `value`. */
void rt_pq_rle_run(uint32_t value, size_t count, unsigned width, rt_buf *out);

/* Reads DELTA_BINARY_PACKED. */
typedef struct {
    rt_in in;
    size_t left; /* Values that no miniblock so far holds. */
    size_t per_miniblock;
    size_t miniblocks;
    rt_in widths; /* Of the block's remaining miniblocks. */
    uint64_t min_delta;
    uint64_t last;
    const uint8_t *packed;
    unsigned width;
    size_t position;
    size_t end;
} rt_pq_delta;

bool rt_pq_delta_open(rt_pq_delta *delta, rt_in in);
/* The input that follows the values of a decoder that has read none. */
rt_in rt_pq_delta_rest(rt_pq_delta delta);
/* Gives items of `size` bytes, 4 or 8, or skips them if `dst` is NULL. False if they run out. */
bool rt_pq_delta_read(rt_pq_delta *delta, size_t count, size_t size, void *dst);
void rt_pq_delta_write(const void *items, size_t size, size_t count, rt_buf *out);
/* Appends `count` zeros, as one block of a few bytes. */
void rt_pq_delta_write_zeros(size_t count, rt_buf *out);
/* Whether the headers of a decoder that has read nothing show that all its values are 0. */
bool rt_pq_delta_is_zeros(rt_pq_delta delta);

#endif
