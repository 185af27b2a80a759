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

INLINE lanes load(const void *src, size_t width) {
    union {
        halves narrow;
        lanes single;
        doubles wide;
    } stored;
    memcpy(&stored, src, LANES * width);
    if (width == 2) return widen(stored.narrow);
    return width == 4 ? stored.single : __builtin_convertvector(stored.wide, lanes);
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return a * b + sum; }

INLINE void sum_four(const lanes *vectors, float *out) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        out[i] = (vectors[i][0] + vectors[i][1]) + (vectors[i][2] + vectors[i][3]);
    }
}

#include "search/kernel_loops.h"

static bool available(void) { return true; }

const rt_kernel rt_kernel_portable = {"portable", available, measure};
