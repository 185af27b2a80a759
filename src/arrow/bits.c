/* Bitmaps. Nothing here touches a byte outside the bits that it is given. */
#include "arrow/column.h"

size_t rt_bits_count(const uint8_t *bits, size_t count) {
    size_t total = 0;
    for (size_t word = 0; word * 64 < count; word++) {
        uint64_t set = rt_bits_word(bits, word, count);
        if (set) total += (size_t)__builtin_popcountll(set); /* On x86-64 that is a call. */
    }
    return total;
}

static inline void assign_bit(uint8_t *bits, size_t index, bool value) {
    unsigned shift = index & 7;
    bits[index >> 3] = (uint8_t)((bits[index >> 3] & ~(1U << shift)) | (unsigned)value << shift);
}

void rt_bits_copy(uint8_t *dst, size_t dst_first, const uint8_t *src, size_t src_first,
                  size_t count) {
    size_t done = 0;
    for (; done < count && (dst_first + done) & 7; done++) {
        assign_bit(dst, dst_first + done, rt_bit(src, src_first + done));
    }
    size_t bytes = (count - done) >> 3;
    if (bytes) {
        uint8_t *to = dst + ((dst_first + done) >> 3);
        const uint8_t *from = src + ((src_first + done) >> 3);
        unsigned shift = (src_first + done) & 7;
        size_t at = shift ? 0 : bytes;
        rt_copy(to, from, at);
        for (; at + 8 <= bytes; at += 8) {
            rt_store64(to + at,
                       rt_load64(from + at) >> shift | (uint64_t)from[at + 8] << (64 - shift));
        }
        for (; at < bytes; at++)
            to[at] = (uint8_t)(from[at] >> shift | from[at + 1] << (8 - shift));
    }
    for (done += bytes * 8; done < count; done++) {
        assign_bit(dst, dst_first + done, rt_bit(src, src_first + done));
    }
}

void rt_bits_fill(uint8_t *bits, size_t first, size_t count) {
    size_t end = first + count;
    for (; first < end && first & 7; first++) rt_bit_set(bits, first);
    size_t bytes = (end - first) >> 3;
    if (bytes) memset(bits + (first >> 3), 0xff, bytes);
    for (first += bytes * 8; first < end; first++) rt_bit_set(bits, first);
}

size_t rt_bits_find(const uint8_t *bits, size_t first, size_t end, bool wanted) {
    while (first < end) {
        uint64_t word = rt_bits_word(bits, first / 64, end);
        word = (wanted ? word : ~word) >> (first & 63);
        if (word) return RT_MIN(first + (size_t)__builtin_ctzll(word), end);
        first = (first | 63) + 1;
    }
    return end;
}
