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

INLINE lanes widen(__m128i stored, rt_number number) {
    return _mm512_cvtepi32_ps(number == RT_NUMBER_INT8 ? _mm512_cvtepi8_epi32(stored)
                                                       : _mm512_cvtepu8_epi32(stored));
}

INLINE lanes load(const void *src, rt_number number) {
    if (rt_number_bytes(number) == 1) return widen(_mm_loadu_si128(src), number);
    if (number == RT_NUMBER_HALF) return _mm512_cvtph_ps(_mm256_loadu_si256(src));
    if (number == RT_NUMBER_FLOAT) return _mm512_loadu_ps(src);
    return narrow(_mm512_loadu_pd(src), _mm512_loadu_pd((const double *)src + 8));
}

INLINE lanes load_partial(const void *src, rt_number number, size_t count) {
    __mmask16 mask = (__mmask16)((1U << count) - 1);
    if (rt_number_bytes(number) == 1) return widen(_mm_maskz_loadu_epi8(mask, src), number);
    if (number == RT_NUMBER_HALF) return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, src));
    if (number == RT_NUMBER_FLOAT) return _mm512_maskz_loadu_ps(mask, src);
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

INLINE lanes larger(lanes a, lanes b) { return _mm512_max_ps(a, b); }

INLINE lanes load_sums(const uint16_t *src) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)src)));
}

INLINE uint32_t mask_at_most(lanes a, lanes b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }

typedef uint8_t bytes __attribute__((vector_size(64)));

INLINE bytes look_up(bytes tables, bytes places) {
    return (bytes)_mm512_shuffle_epi8((__m512i)tables, (__m512i)places);
}

INLINE bytes spread(const void *src) {
    return (bytes)_mm512_permutexvar_epi64(_mm512_set_epi64(3, 3, 2, 2, 1, 1, 0, 0),
                                           _mm512_castsi256_si512(_mm256_loadu_si256(src)));
}

#include "search/kernel_x86.h"

#include "search/kernel_code_loops.h"
#include "search/kernel_loops.h"

static bool available(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

const rt_kernel rt_kernel_avx512 = {"avx512", available, measure,  to_floats,
                                    aim_at,   sift,      sum_extra};
#endif
