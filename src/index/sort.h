/* A stable radix sort, in memory. */
#ifndef RT_INDEX_SORT_H
#define RT_INDEX_SORT_H

#include "arrow/key.h"

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t rank;
    uint32_t index;
} rt_ranked;

/* What a sort needs for each item, with its scratch space. */
enum { RT_SORT_ITEM_BYTES = 2 * sizeof(rt_ranked) };

/* Sorts by rank. */
ramet_status rt_sort_ranked(rt_ranked *items, size_t count, ramet_error *err);
/* The indexes of the keys in their order, for the caller to free. The ranks mean nothing. */
ramet_status rt_sort_keys(const rt_keys *keys, rt_ranked **out, ramet_error *err);

/* The key at place `at` of that order, for a walk through it, which would otherwise wait for memory
 * twice at each step. */
static inline rt_bytes rt_sorted_key(const rt_keys *keys, const rt_ranked *order, size_t at) {
    enum { AHEAD = 8 };
    if (at + 2 * AHEAD < keys->ends.count) {
        __builtin_prefetch(&keys->ends.items[order[at + 2 * AHEAD].index]);
        rt_bytes soon = rt_keys_at(keys, order[at + AHEAD].index);
        __builtin_prefetch(soon.data);
        __builtin_prefetch(soon.data + soon.len);
    }
    return rt_keys_at(keys, order[at].index);
}

/* Appends a key that is known to be within the limit. */
static inline ramet_status rt_keys_push(rt_keys *keys, rt_bytes key, ramet_error *err) {
    rt_put(&keys->bytes, key.data, key.len);
    return !keys->bytes.failed && rt_vec_push(&keys->ends, keys->bytes.len) ? RAMET_OK
                                                                            : rt_no_memory(err);
}

/* The eight bytes from `skip` on, padded with zeros, as a number that orders as they do. */
static inline uint64_t rt_bytes_rank(rt_bytes bytes, size_t skip) {
    if (skip + 8 <= bytes.len) return __builtin_bswap64(rt_load64(bytes.data + skip));
    uint64_t rank = 0;
    for (size_t i = skip; i < bytes.len; i++)
        rank |= (uint64_t)bytes.data[i] << (56 - 8 * (i - skip));
    return rank;
}

/* How many leading bytes are the same. */
static inline size_t rt_bytes_shared(rt_bytes a, rt_bytes b) {
    size_t limit = RT_MIN(a.len, b.len);
    size_t at = 0;
    for (; at + 8 <= limit; at += 8) {
        uint64_t difference = rt_load64(a.data + at) ^ rt_load64(b.data + at);
        if (difference) return at + (size_t)__builtin_ctzll(difference) / 8;
    }
    while (at < limit && a.data[at] == b.data[at]) at++;
    return at;
}

#endif
