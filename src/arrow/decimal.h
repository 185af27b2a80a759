/* Exact decimal numbers, wide enough for every decimal256. Nothing here depends on the locale. */
#ifndef RT_ARROW_DECIMAL_H
#define RT_ARROW_DECIMAL_H

#include "base/codec.h"

typedef __int128 rt_wide;
typedef unsigned __int128 rt_uwide;
#define RT_WIDE_MAX ((rt_wide)(~(rt_uwide)0 >> 1))

enum { RT_EXACT_LIMBS = 5 };

/* A magnitude times 10^-scale. Zero may be negative. */
typedef struct {
    uint64_t limbs[RT_EXACT_LIMBS];
    int32_t scale;
    bool negative;
} rt_exact;

typedef enum { RT_ROUND_DOWN, RT_ROUND_UP, RT_ROUND_NEAREST /* Ties away from zero. */ } rt_round;

rt_exact rt_exact_of(rt_wide digits, int32_t scale);
/* From 16 or 32 bytes of two's complement. */
rt_exact rt_exact_load(const uint8_t *src, size_t width, int32_t scale);
/* Reads a sign, digits, a fraction and an exponent. Digits past the 95th are dropped. */
bool rt_exact_parse(rt_bytes text, rt_exact *out);
/* The same, and clears `whole` if a digit that was dropped is not 0. */
bool rt_exact_parse_all(rt_bytes text, rt_exact *out, bool *whole);
/* Writes `width` bytes of two's complement. False unless it is exact in that precision and scale.
 */
bool rt_exact_store(const rt_exact *value, size_t width, int32_t precision, int32_t scale,
                    uint8_t *dst);
/* The signed digits, whatever the scale. False if they need more than 127 bits. */
bool rt_exact_digits(const rt_exact *value, rt_wide *out);
/* Whether it has at most `precision` digits. */
bool rt_exact_fits(const rt_exact *value, int32_t precision);
int rt_exact_compare(const rt_exact *a, const rt_exact *b);

/* These change their first argument. They give false on overflow, or a remainder by zero. */
bool rt_exact_rescale(rt_exact *value, int32_t scale, rt_round round);
bool rt_exact_add(rt_exact *a, rt_exact b);
bool rt_exact_multiply(rt_exact *a, rt_exact b);
bool rt_exact_remainder(rt_exact *a, rt_exact b);

/* The nearest double, or the nearest float if `single`. */
double rt_exact_real(const rt_exact *value, bool single);
/* The shortest decimal that reads back as the finite `real`. */
rt_exact rt_exact_shortest(double real, bool single);
/* Appends it without an exponent. */
void rt_exact_put(const rt_exact *value, rt_buf *text);

/* Text that keeps the scale, with an exponent if that is negative. NULL if memory ran out. */
char *rt_exact_text(const rt_exact *value, rt_arena *arena);

enum { RT_DECIMAL_DIGITS = 100 };

/* A number spelled out: digits * 10^exponent. The digits neither start nor end with a zero, and
 * zero has none. */
typedef struct {
    bool negative;
    int64_t exponent;
    size_t count;
    char digits[RT_DECIMAL_DIGITS];
} rt_decimal;

rt_decimal rt_exact_spell(const rt_exact *value);

/* When a float is written with an exponent, and how. */
typedef struct {
    int lowest; /* The powers of ten that are written in full. */
    int highest;
    bool padded; /* "e+07", not "e7". */
} rt_real_style;

void rt_real_put(double real, bool single, rt_real_style style, rt_buf *text);

#endif
