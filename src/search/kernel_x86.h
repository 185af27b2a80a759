/* What the two kernels for x86-64 share. */

typedef __m128i partial_sums;

INLINE partial_sums add_products(partial_sums sums, rt_sixteen codes, const int8_t *steps) {
    __m128i pairs = _mm_maddubs_epi16((__m128i)codes, _mm_loadu_si128((const void *)steps));
    return _mm_add_epi32(sums, _mm_madd_epi16(pairs, _mm_set1_epi16(1)));
}
