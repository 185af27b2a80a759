/* The kernel for x86-64 with AVX2, FMA and F16C. */
#include "search/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma,f16c")))
#define INLINE TARGET static inline __attribute__((always_inline))

typedef __m256 lanes;

enum { LANES = 8, TILE_QUERIES = 2 };

INLINE lanes load(const void *src, size_t width) {
    if (width == 2) return _mm256_cvtph_ps(_mm_loadu_si128(src));
    if (width == 4) return _mm256_loadu_ps(src);
    return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const double *)src + 4)),
                           _mm256_cvtpd_ps(_mm256_loadu_pd(src)));
}

INLINE lanes multiply_add(lanes a, lanes b, lanes sum) { return _mm256_fmadd_ps(a, b, sum); }

INLINE void sum_four(const lanes *vectors, float *out) {
    lanes both = _mm256_hadd_ps(_mm256_hadd_ps(vectors[0], vectors[1]),
                                _mm256_hadd_ps(vectors[2], vectors[3]));
    _mm_storeu_ps(out, _mm256_castps256_ps128(both) + _mm256_extractf128_ps(both, 1));
}

#include "search/kernel_loops.h"

/* Every processor with these two has F16C, which not every compiler can ask about. */
static bool available(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

const rt_kernel rt_kernel_avx2 = {"avx2", available, measure};
#endif
