/* The kernel for arm64, where every processor has NEON. */
#include "search/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define TARGET
#define INLINE static inline __attribute__((always_inline))

typedef float32x4_t lanes;

enum { LANES = 4, TILE_QUERIES = 4 };

INLINE lanes load(const void *src, size_t width) {
    const uint8_t *bytes = src;
    if (width == 2) return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(bytes)));
    if (width == 4) return vreinterpretq_f32_u8(vld1q_u8(bytes));
    return vcvt_high_f32_f64(vcvt_f32_f64(vreinterpretq_f64_u8(vld1q_u8(bytes))),
                             vreinterpretq_f64_u8(vld1q_u8(bytes + 16)));
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return vfmaq_f32(sum, a, b); }

INLINE void sum_four(const lanes *vectors, float *out) {
    vst1q_f32(out,
              vpaddq_f32(vpaddq_f32(vectors[0], vectors[1]), vpaddq_f32(vectors[2], vectors[3])));
}

#include "search/kernel_loops.h"

static bool available(void) { return true; }

const rt_kernel rt_kernel_neon = {"neon", available, measure};
#endif
