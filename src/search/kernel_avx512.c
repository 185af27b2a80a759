/* The kernel for x86-64 with AVX-512. */
#include "search/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl")))
#define INLINE TARGET static inline __attribute__((always_inline))
#define HAS_PARTIAL_LOAD

typedef __m512 lanes;

enum { LANES = 16, TILE_QUERIES = 4 };

INLINE lanes narrow(__m512d low, __m512d high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high),
                              1);
}

INLINE lanes load(const void *src, size_t width) {
    if (width == 2) return _mm512_cvtph_ps(_mm256_loadu_si256(src));
    if (width == 4) return _mm512_loadu_ps(src);
    return narrow(_mm512_loadu_pd(src), _mm512_loadu_pd((const double *)src + 8));
}

INLINE lanes load_partial(const void *src, size_t width, size_t count) {
    __mmask16 mask = (__mmask16)((1U << count) - 1);
    if (width == 2) return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, src));
    if (width == 4) return _mm512_maskz_loadu_ps(mask, src);
    const double *high = (const double *)src + (count > 8 ? 8 : 0);
    return narrow(_mm512_maskz_loadu_pd((__mmask8)mask, src),
                  _mm512_maskz_loadu_pd((__mmask8)(mask >> 8), high));
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return _mm512_fmadd_ps(a, b, sum); }

INLINE lanes fold_pair(lanes a, lanes b) {
    return _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
}

INLINE void sum_four(const lanes *vectors, float *out) {
    lanes first = fold_pair(vectors[0], vectors[1]);
    lanes second = fold_pair(vectors[2], vectors[3]);
    /* Each quarter now gets a partial sum of all four. */
    lanes all = _mm512_shuffle_ps(first, second, 0x44) + _mm512_shuffle_ps(first, second, 0xee);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(out, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}

#include "search/kernel_loops.h"

static bool available(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

const rt_kernel rt_kernel_avx512 = {"avx512", available, measure};
#endif
