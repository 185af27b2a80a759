/* The kernel for arm64, where every processor has NEON. */
#include "search/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <string.h>

#define TARGET
#define INLINE static inline __attribute__((always_inline))

typedef float32x4_t lanes;

enum { LANES = 4, TILE_QUERIES = 4 };

INLINE lanes load(const void *src, rt_number number) {
    const uint8_t *bytes = src;
    if (rt_number_bytes(number) == 1) {
        uint32_t four;
        memcpy(&four, src, sizeof four);
        int16x8_t wide = number == RT_NUMBER_INT8
                             ? vmovl_s8(vcreate_s8(four))
                             : vreinterpretq_s16_u16(vmovl_u8(vcreate_u8(four)));
        return vcvtq_f32_s32(vmovl_s16(vget_low_s16(wide)));
    }
    if (number == RT_NUMBER_HALF) return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(bytes)));
    if (number == RT_NUMBER_FLOAT) return vreinterpretq_f32_u8(vld1q_u8(bytes));
    return vcvt_high_f32_f64(vcvt_f32_f64(vreinterpretq_f64_u8(vld1q_u8(bytes))),
                             vreinterpretq_f64_u8(vld1q_u8(bytes + 16)));
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return vfmaq_f32(sum, a, b); }

INLINE void sum_four(const lanes *vectors, float *out) {
    vst1q_f32(out,
              vpaddq_f32(vpaddq_f32(vectors[0], vectors[1]), vpaddq_f32(vectors[2], vectors[3])));
}

INLINE lanes larger(lanes a, lanes b) { return vmaxq_f32(a, b); }

INLINE lanes load_sums(const uint16_t *src) { return vcvtq_f32_u32(vmovl_u16(vld1_u16(src))); }

INLINE uint32_t mask_at_most(lanes a, lanes b) {
    return vaddvq_u32(vandq_u32(vcleq_f32(a, b), (uint32x4_t){1, 2, 4, 8}));
}

typedef uint8_t bytes __attribute__((vector_size(16)));

INLINE bytes look_up(bytes tables, bytes places) {
    return (bytes)vqtbl1q_u8((uint8x16_t)tables, (uint8x16_t)places);
}

INLINE bytes spread(const void *src) { return (bytes)vcombine_u8(vld1_u8(src), vdup_n_u8(0)); }

typedef int32x4_t partial_sums;

INLINE partial_sums add_products(partial_sums sums, rt_sixteen codes, const int8_t *steps) {
    int8x16_t other = vld1q_s8(steps);
    int16x8_t pairs = vmull_s8(vget_low_s8((int8x16_t)codes), vget_low_s8(other));
    return vpadalq_s16(sums, vmlal_high_s8(pairs, (int8x16_t)codes, other));
}

#include "search/kernel_code_loops.h"
#include "search/kernel_loops.h"

static bool available(void) { return true; }

const rt_kernel rt_kernel_neon = {"neon", available, measure, to_floats, aim_at, sift, sum_extra};
#endif
