/* A Bloom filter in which a key sets one bit in each of the eight words of one cache line. At 12
 * bits a key it admits about one absent key in 200. */
#ifndef RT_INDEX_BLOOM_H
#define RT_INDEX_BLOOM_H

#include "base/codec.h"
#include "base/hash.h"

enum { RT_BLOOM_LINE_BYTES = 64, RT_BLOOM_BITS_PER_KEY = 12 };

typedef struct {
    uint8_t *lines;
    uint32_t count; /* Without lines, it admits every key. */
} rt_bloom;

static inline uint64_t rt_bloom_hash(rt_bytes key) { return rt_hash64(key.data, key.len, 0); }

static inline uint8_t *rt_bloom_line(rt_bloom bloom, uint64_t hash) {
    return bloom.lines + ((hash >> 32) * bloom.count >> 32) * RT_BLOOM_LINE_BYTES;
}

static inline uint64_t rt_bloom_bit(uint64_t hash, size_t word) {
    return (uint64_t)1 << (hash * 0x9e3779b97f4a7c15U >> (16 + 6 * word) & 63);
}

static inline void rt_bloom_add(rt_bloom bloom, uint64_t hash) {
    uint8_t *line = rt_bloom_line(bloom, hash);
    for (size_t word = 0; word < 8; word++) {
        rt_store64(line + 8 * word, rt_load64(line + 8 * word) | rt_bloom_bit(hash, word));
    }
}

static inline bool rt_bloom_admits(rt_bloom bloom, uint64_t hash) {
    if (bloom.count == 0) return true;
    const uint8_t *line = rt_bloom_line(bloom, hash);
    uint64_t missing = 0;
    for (size_t word = 0; word < 8; word++) {
        missing |= ~rt_load64(line + 8 * word) & rt_bloom_bit(hash, word);
    }
    return missing == 0;
}

#endif
