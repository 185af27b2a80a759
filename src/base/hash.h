/* XXH3 for checksums and digests, and CRC-32 where a file format asks for it. */
#ifndef RT_BASE_HASH_H
#define RT_BASE_HASH_H

#include "base/memory.h"

/* XXH3-128. Stored as these two little-endian words, in this order. */
typedef struct {
    uint64_t low;
    uint64_t high;
} rt_digest;

static inline bool rt_digest_equal(rt_digest a, rt_digest b) {
    return a.low == b.low && a.high == b.high;
}

uint64_t rt_hash64(const void *data, size_t len, uint64_t seed);
rt_digest rt_hash128(const void *data, size_t len);
uint32_t rt_crc32(uint32_t crc, const void *data, size_t len);

/* rt_hash128() over bytes that arrive in pieces. It owns no memory, and must not be moved. */
typedef struct {
    uint8_t state[704];
} rt_hasher;

void rt_hasher_start(rt_hasher *hasher);
void rt_hasher_add(rt_hasher *hasher, const void *data, size_t len);
rt_digest rt_hasher_digest(rt_hasher *hasher);

#endif
