/* Keys are ranked by seven bytes at a time, so the passes never follow a pointer. Each pass splits
 * on the highest bits in which its items differ, and so works on ever smaller, cached stretches. */
#include "index/sort.h"

enum { INSERTION_ITEMS = 32, MAX_DIGIT_BITS = 11, RANKED_BYTES = 7 };

static void insert_all(const rt_ranked *from, rt_ranked *to, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rt_ranked item = from[i];
        size_t at = i;
        for (; at > 0 && to[at - 1].rank > item.rank; at--) to[at] = to[at - 1];
        to[at] = item;
    }
}

/* Sorts `items` into `result`, which is either `items` or `spare`. */
static void sort_by_rank(rt_ranked *items, rt_ranked *spare, rt_ranked *result, size_t count) {
    uint64_t differing = 0;
    if (count > INSERTION_ITEMS) {
        for (size_t i = 1; i < count; i++) differing |= items[i].rank ^ items[0].rank;
    }
    if (differing == 0) {
        insert_all(items, result, count);
        return;
    }
    int bits = RT_MIN(MAX_DIGIT_BITS, 65 - __builtin_clzll(count));
    int shift = RT_MAX(0, 64 - __builtin_clzll(differing) - bits);
    size_t digits = (size_t)1 << bits;
    uint32_t ends[1 << MAX_DIGIT_BITS];
    memset(ends, 0, digits * sizeof *ends);
    for (size_t i = 0; i < count; i++) ends[items[i].rank >> shift & (digits - 1)]++;
    for (uint32_t digit = 0, start = 0; digit < digits; digit++) {
        uint32_t size = ends[digit];
        ends[digit] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++)
        spare[ends[items[i].rank >> shift & (digits - 1)]++] = items[i];
    for (size_t digit = 0, start = 0; digit < digits; start = ends[digit++]) {
        size_t size = ends[digit] - start;
        if (size > INSERTION_ITEMS) {
            sort_by_rank(spare + start, items + start, result + start, size);
        } else {
            insert_all(spare + start, result + start, size);
        }
    }
}

static ramet_status new_items(size_t count, rt_ranked **out, ramet_error *err) {
    if (count >= UINT32_MAX) return rt_fail(err, RAMET_INVALID, "too many values for one index");
    *out = rt_malloc_array(count, sizeof **out);
    return *out ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_sort_ranked(rt_ranked *items, size_t count, ramet_error *err) {
    rt_ranked *spare;
    ramet_status status = new_items(count, &spare, err);
    if (status != RAMET_OK) return status;
    sort_by_rank(items, spare, items, count);
    rt_free(spare);
    return RAMET_OK;
}

/* A rank's last byte counts the bytes that are left, up to one more than it holds. */
__attribute__((noinline)) static size_t
sort_at_depth(const rt_keys *keys, rt_ranked *items, rt_ranked *spare, size_t count, size_t depth) {
    rt_bytes common = rt_keys_at(keys, items[0].index);
    common = (rt_bytes){common.data + depth, common.len - depth};
    for (size_t i = 1; i < count && common.len; i++) {
        rt_bytes key = rt_keys_at(keys, items[i].index);
        common.len = rt_bytes_shared(common, (rt_bytes){key.data + depth, key.len - depth});
    }
    depth += common.len;
    for (size_t i = 0; i < count; i++) {
        rt_bytes key = rt_keys_at(keys, items[i].index);
        items[i].rank = (rt_bytes_rank(key, depth) & ~(uint64_t)0xff) |
                        RT_MIN(key.len - depth, RANKED_BYTES + 1);
    }
    sort_by_rank(items, spare, items, count);
    return depth + RANKED_BYTES;
}

/* The keys agree in their first `depth` bytes. Recursion is bounded by RT_MAX_KEY_BYTES. */
static void sort_from(const rt_keys *keys, rt_ranked *items, rt_ranked *spare, size_t count,
                      size_t depth) {
    depth = sort_at_depth(keys, items, spare, count, depth);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && items[end].rank == items[first].rank;) end++;
        if (end - first > 1 && (items[first].rank & 0xff) > RANKED_BYTES) {
            sort_from(keys, items + first, spare, end - first, depth);
        }
    }
}

ramet_status rt_sort_keys(const rt_keys *keys, rt_ranked **out, ramet_error *err) {
    size_t count = keys->ends.count;
    rt_ranked *items = NULL;
    rt_ranked *spare = NULL;
    ramet_status status = new_items(count, &items, err);
    if (status == RAMET_OK) status = new_items(count, &spare, err);
    if (status != RAMET_OK) {
        rt_free(items);
        return status;
    }
    for (size_t i = 0; i < count; i++) items[i].index = (uint32_t)i;
    if (count) sort_from(keys, items, spare, count, 0);
    rt_free(spare);
    *out = items;
    return RAMET_OK;
}
