/* Unpacking eight items at a time with AVX2. */
#ifndef RT_FORMAT_PARQUET_LANES_H
#define RT_FORMAT_PARQUET_LANES_H
#ifdef __x86_64__

#include <immintrin.h>

#include "format/parquet/bits.h"

#define RT_PQ_AVX2 __attribute__((target("avx2")))

enum { RT_PQ_LANE_BITS = 25 }; /* Up to this width, an item lies within four bytes. */

static inline bool rt_pq_fits_lanes(unsigned width) {
    return width <= RT_PQ_LANE_BITS && __builtin_cpu_supports("avx2");
}

/* Eight items fill `width` bytes, so every group has the same offsets and shifts. Each half of a
 * vector takes four items from 16 bytes of its own. */
typedef struct {
    __m256i shuffle;
    __m256i shifts;
    __m256i mask;
    int half;
} rt_pq_lanes;

RT_PQ_AVX2 RT_PQ_SPECIALISED rt_pq_lanes rt_pq_lanes_of(unsigned width) {
    int half = (int)width / 2;
    __m256i bits = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                                      _mm256_set1_epi32((int)width));
    __m256i bytes = _mm256_sub_epi32(_mm256_srli_epi32(bits, 3),
                                     _mm256_setr_epi32(0, 0, 0, 0, half, half, half, half));
    __m256i shuffle = _mm256_add_epi32(_mm256_mullo_epi32(bytes, _mm256_set1_epi32(0x01010101)),
                                       _mm256_set1_epi32(0x03020100));
    return (rt_pq_lanes){shuffle, _mm256_and_si256(bits, _mm256_set1_epi32(7)),
                         _mm256_set1_epi32((1 << width) - 1), half};
}

RT_PQ_AVX2 RT_PQ_SPECIALISED __m256i rt_pq_lanes_load(const rt_pq_lanes *lanes,
                                                      const uint8_t *src) {
    __m256i raw = _mm256_loadu2_m128i((const void *)(src + lanes->half), (const void *)src);
    __m256i items = _mm256_srlv_epi32(_mm256_shuffle_epi8(raw, lanes->shuffle), lanes->shifts);
    return _mm256_and_si256(items, lanes->mask);
}

#endif
#endif
