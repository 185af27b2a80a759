/* The kernel for x86-64 with AVX2, FMA and F16C. */
#include "search/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma,f16c")))
#define INLINE TARGET static inline __attribute__((always_inline))

typedef __m256 lanes;

enum { LANES = 8, TILE_QUERIES = 2 };

INLINE lanes load(const void *src, rt_number number) {
    if (number == RT_NUMBER_INT8)
        return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(src)));
    if (number == RT_NUMBER_UINT8)
        return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(src)));
    if (number == RT_NUMBER_HALF) return _mm256_cvtph_ps(_mm_loadu_si128(src));
    if (number == RT_NUMBER_FLOAT) return _mm256_loadu_ps(src);
    return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const double *)src + 4)),
                           _mm256_cvtpd_ps(_mm256_loadu_pd(src)));
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return _mm256_fmadd_ps(a, b, sum); }

INLINE void sum_four(const lanes *vectors, float *out) {
    lanes both = _mm256_hadd_ps(_mm256_hadd_ps(vectors[0], vectors[1]),
                                _mm256_hadd_ps(vectors[2], vectors[3]));
    _mm_storeu_ps(out, _mm256_castps256_ps128(both) + _mm256_extractf128_ps(both, 1));
}

INLINE lanes larger(lanes a, lanes b) { return _mm256_max_ps(a, b); }

INLINE lanes load_sums(const uint16_t *src) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)src)));
}

INLINE uint32_t mask_at_most(lanes a, lanes b) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ));
}

typedef uint8_t bytes __attribute__((vector_size(32)));

INLINE bytes look_up(bytes tables, bytes places) {
    return (bytes)_mm256_shuffle_epi8((__m256i)tables, (__m256i)places);
}

INLINE bytes spread(const void *src) {
    return (bytes)_mm256_permute4x64_epi64(_mm256_castsi128_si256(_mm_loadu_si128(src)), 0x50);
}

#include "search/kernel_x86.h"

#include "search/kernel_code_loops.h"
#include "search/kernel_loops.h"

/* Every processor with these two has F16C, which not every compiler can ask about. */
static bool available(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

const rt_kernel rt_kernel_avx2 = {"avx2", available, measure, to_floats, aim_at, sift, sum_extra};
#endif
