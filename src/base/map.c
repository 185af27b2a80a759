#include "base/map.h"

#include "base/hash.h"

rt_bytes rt_map_key(const rt_map *map, size_t index) {
    size_t start = index ? map->entries.items[index - 1].key_end : 0;
    return (rt_bytes){map->keys.data + start, map->entries.items[index].key_end - start};
}

static uint32_t *probe(const rt_map *map, rt_bytes key, uint64_t hash) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
        if (*slot == 0 || (map->entries.items[*slot - 1].hash == hash &&
                           rt_bytes_equal(rt_map_key(map, *slot - 1), key))) {
            return slot;
        }
    }
}

uint64_t *rt_map_find(const rt_map *map, rt_bytes key) {
    if (map->entries.count == 0) return NULL;
    uint32_t found = *probe(map, key, rt_hash64(key.data, key.len, 0));
    return found ? &map->entries.items[found - 1].value : NULL;
}

static bool grow(rt_map *map) {
    size_t count = map->slot_count ? map->slot_count * 2 : 8;
    uint32_t *slots = count > UINT32_MAX ? NULL : rt_calloc(count, sizeof *slots);
    if (!slots) return false;
    for (size_t i = 0; i < map->entries.count; i++) {
        size_t at = map->entries.items[i].hash;
        while (slots[at & (count - 1)]) at++;
        slots[at & (count - 1)] = (uint32_t)i + 1;
    }
    rt_free(map->slots);
    map->slots = slots;
    map->slot_count = count;
    return true;
}

uint64_t *rt_map_insert(rt_map *map, rt_bytes key, bool *added) {
    if (map->entries.count * 2 >= map->slot_count && !grow(map)) return NULL;
    uint64_t hash = rt_hash64(key.data, key.len, 0);
    uint32_t *slot = probe(map, key, hash);
    if (added) *added = *slot == 0;
    if (*slot == 0) {
        if (!rt_buf_room(&map->keys, key.len) ||
            !rt_vec_push(&map->entries, (rt_map_entry){hash, 0, map->keys.len + key.len})) {
            return NULL;
        }
        rt_put(&map->keys, key.data, key.len);
        *slot = (uint32_t)map->entries.count;
    }
    return &map->entries.items[*slot - 1].value;
}

void rt_map_release(rt_map *map) {
    rt_free(map->entries.items);
    rt_buf_release(&map->keys);
    rt_free(map->slots);
    *map = (rt_map){0};
}
