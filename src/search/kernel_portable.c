/* The kernel for any processor, in the compiler's generic vectors. */
#include <string.h>

#include "search/kernels.h"

#define TARGET
#define INLINE static inline __attribute__((always_inline))

typedef float lanes __attribute__((vector_size(16)));
typedef uint32_t lane_bits __attribute__((vector_size(16)));
typedef uint16_t halves __attribute__((vector_size(8)));
typedef double doubles __attribute__((vector_size(32)));

enum { LANES = 4, TILE_QUERIES = 2 };

/* Moves the exponent and fraction into place, and corrects the exponent's bias by multiplying. */
INLINE lanes widen(halves stored) {
    lane_bits bits = __builtin_convertvector(stored, lane_bits);
    lanes size = (lanes)((bits & 0x7fff) << 13) * 0x1p112F;
    lane_bits not_finite = (lane_bits)((bits & 0x7c00) == 0x7c00) & 0x7f800000;
    return (lanes)((lane_bits)size | not_finite | (bits & 0x8000) << 16);
}

INLINE lanes load(const void *src, rt_number number) {
    union {
        int8_t signed_bytes[LANES];
        uint8_t bytes[LANES];
        halves narrow;
        lanes single;
        doubles wide;
    } stored;
    memcpy(&stored, src, LANES * rt_number_bytes(number));
    if (rt_number_bytes(number) == 1) {
        lanes values;
        for (size_t i = 0; i < LANES; i++) {
            values[i] =
                number == RT_NUMBER_INT8 ? (float)stored.signed_bytes[i] : (float)stored.bytes[i];
        }
        return values;
    }
    if (number == RT_NUMBER_HALF) return widen(stored.narrow);
    return number == RT_NUMBER_FLOAT ? stored.single : __builtin_convertvector(stored.wide, lanes);
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return a * b + sum; }

INLINE void sum_four(const lanes *vectors, float *out) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        out[i] = (vectors[i][0] + vectors[i][1]) + (vectors[i][2] + vectors[i][3]);
    }
}

INLINE lanes larger(lanes a, lanes b) {
    lane_bits first = (lane_bits)(a > b);
    return (lanes)(((lane_bits)a & first) | ((lane_bits)b & ~first));
}

INLINE lanes load_sums(const uint16_t *src) { return (lanes){src[0], src[1], src[2], src[3]}; }

INLINE uint32_t mask_at_most(lanes a, lanes b) {
    lane_bits set = (lane_bits)(a <= b) & (lane_bits){1, 2, 4, 8};
    return set[0] | set[1] | set[2] | set[3];
}

typedef uint8_t bytes __attribute__((vector_size(16)));

INLINE bytes look_up(bytes tables, bytes places) {
    bytes found;
    for (size_t i = 0; i < sizeof found; i++) found[i] = tables[places[i]];
    return found;
}

INLINE bytes spread(const void *src) {
    bytes eight = {0};
    memcpy(&eight, src, 8);
    return eight;
}

typedef int32_t partial_sums __attribute__((vector_size(16)));

INLINE partial_sums add_products(partial_sums sums, rt_sixteen codes, const int8_t *steps) {
    for (size_t i = 0; i < sizeof codes; i++) sums[0] += codes[i] * steps[i];
    return sums;
}

#include "search/kernel_code_loops.h"
#include "search/kernel_loops.h"

static bool available(void) { return true; }

const rt_kernel rt_kernel_portable = {"portable", available, measure,  to_floats,
                                      aim_at,     sift,      sum_extra};
