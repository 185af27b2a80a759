#include "base/hash.h"

#include <libdeflate.h>

#define XXH_STATIC_LINKING_ONLY
#ifdef RT_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* Redirects the calls below to the widest vectors at run time. */
#else
#include <xxhash.h>
#endif

enum { STATE_ALIGNMENT = 64 };
_Static_assert(sizeof(XXH3_state_t) + STATE_ALIGNMENT <= sizeof(rt_hasher), "hasher too small");

static XXH3_state_t *state_of(rt_hasher *hasher) {
    return (XXH3_state_t *)(hasher->state + (-(uintptr_t)hasher->state & (STATE_ALIGNMENT - 1)));
}

uint64_t rt_hash64(const void *data, size_t len, uint64_t seed) {
    return XXH3_64bits_withSeed(data, len, seed);
}

rt_digest rt_hash128(const void *data, size_t len) {
    XXH128_hash_t hash = XXH3_128bits(data, len);
    return (rt_digest){hash.low64, hash.high64};
}

uint32_t rt_crc32(uint32_t crc, const void *data, size_t len) {
    return len ? libdeflate_crc32(crc, data, len) : crc;
}

void rt_hasher_start(rt_hasher *hasher) {
    XXH3_INITSTATE(state_of(hasher));
    XXH3_128bits_reset(state_of(hasher));
}

void rt_hasher_add(rt_hasher *hasher, const void *data, size_t len) {
    if (len) XXH3_128bits_update(state_of(hasher), data, len);
}

rt_digest rt_hasher_digest(rt_hasher *hasher) {
    XXH128_hash_t hash = XXH3_128bits_digest(state_of(hasher));
    return (rt_digest){hash.low64, hash.high64};
}
