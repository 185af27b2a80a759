/* A hash map from byte strings to numbers, which keeps its entries in the order of insertion. */
#ifndef RT_BASE_MAP_H
#define RT_BASE_MAP_H

#include "base/codec.h"

typedef struct {
    uint64_t hash;
    uint64_t value;
    size_t key_end; /* In `keys`. */
} rt_map_entry;

/* All zero is empty. */
typedef struct {
    RT_VEC(rt_map_entry) entries;
    rt_buf keys;
    uint32_t *slots; /* An entry's index plus one. */
    size_t slot_count;
} rt_map;

/* The key's value, or NULL. Valid until the next insertion. */
uint64_t *rt_map_find(const rt_map *map, rt_bytes key);
/* The same, inserting a copy of the key with the value 0 if it is absent. `added` may be NULL.
 * Returns NULL if memory ran out. */
uint64_t *rt_map_insert(rt_map *map, rt_bytes key, bool *added);
/* The key of entry `index`. */
rt_bytes rt_map_key(const rt_map *map, size_t index);
void rt_map_release(rt_map *map);

#endif
