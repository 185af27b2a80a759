#include "arrow/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_DIGITS = 95, /* Any number of this many digits fits the limbs. */
    TEXT_BYTES = 128,
    MAX_STEP = 19, /* The highest power of ten in a limb. */
    MAX_EXPONENT = 100000
};

static uint64_t power_of_ten(int64_t exponent) {
    static const uint64_t LOW[] = {1, 10, 100, 1000, 10000};
    static const uint64_t HIGH[] = {1, 100000, 10000000000, 1000000000000000};
    return LOW[exponent % 5] * HIGH[exponent / 5];
}

static bool fits_limbs(const rt_exact *value, size_t count) {
    uint64_t rest = 0;
    for (size_t i = count; i < RT_EXACT_LIMBS; i++) rest |= value->limbs[i];
    return rest == 0;
}

static bool is_zero(const rt_exact *value) { return fits_limbs(value, 0); }

/* The magnitude becomes magnitude * factor + carry. False on overflow. */
static bool multiply_add(rt_exact *value, uint64_t factor, uint64_t carry) {
    for (size_t i = 0; i < RT_EXACT_LIMBS; i++) {
        rt_uwide product = (rt_uwide)value->limbs[i] * factor + carry;
        value->limbs[i] = (uint64_t)product;
        carry = (uint64_t)(product >> 64);
    }
    return carry == 0;
}

/* Divides the magnitude, and returns the remainder. */
static uint64_t divide(rt_exact *value, uint64_t divisor) {
    uint64_t rest = 0;
    for (size_t i = RT_EXACT_LIMBS; i-- > 0;) {
        rt_uwide part = (rt_uwide)rest << 64 | value->limbs[i];
        if (part == 0) continue;
        value->limbs[i] = (uint64_t)(part / divisor);
        rest = (uint64_t)(part % divisor);
    }
    return rest;
}

static int compare_magnitudes(const rt_exact *a, const rt_exact *b) {
    for (size_t i = RT_EXACT_LIMBS; i-- > 0;) {
        if (a->limbs[i] != b->limbs[i]) return a->limbs[i] < b->limbs[i] ? -1 : 1;
    }
    return 0;
}

/* Adds or subtracts the magnitude of `b`, and returns the carry. */
static bool combine(rt_exact *a, const rt_exact *b, bool subtract) {
    rt_uwide sum = subtract;
    for (size_t i = 0; i < RT_EXACT_LIMBS; i++) {
        sum += (rt_uwide)a->limbs[i] + (subtract ? ~b->limbs[i] : b->limbs[i]);
        a->limbs[i] = (uint64_t)sum;
        sum >>= 64;
    }
    return sum != 0;
}

rt_exact rt_exact_of(rt_wide digits, int32_t scale) {
    rt_uwide magnitude = digits < 0 ? -(rt_uwide)digits : (rt_uwide)digits;
    return (rt_exact){{(uint64_t)magnitude, (uint64_t)(magnitude >> 64)}, scale, digits < 0};
}

rt_exact rt_exact_load(const uint8_t *src, size_t width, int32_t scale) {
    rt_exact value = {.scale = scale, .negative = src[width - 1] >> 7};
    for (size_t i = 0; i < width / 8; i++) {
        uint64_t limb = rt_load64(src + 8 * i);
        value.limbs[i] = value.negative ? ~limb : limb;
    }
    if (value.negative) multiply_add(&value, 1, 1);
    return value;
}

static bool take_sign(const uint8_t **at, const uint8_t *end) {
    if (*at == end || (**at != '-' && **at != '+')) return false;
    return *(*at)++ == '-';
}

static bool parse_exponent(const uint8_t *at, const uint8_t *end, int64_t *out) {
    if ((*at++ | 0x20) != 'e') return false;
    bool negative = take_sign(&at, end);
    if (at == end) return false;
    int64_t exponent = 0;
    for (; at < end; at++) {
        if (*at < '0' || *at > '9') return false;
        exponent = RT_MIN(exponent * 10 + (*at - '0'), INT32_MAX);
    }
    *out = negative ? -exponent : exponent;
    return true;
}

bool rt_exact_parse_all(rt_bytes text, rt_exact *out, bool *whole) {
    if (text.len == 0) return false;
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.len;
    rt_exact value = {.negative = take_sign(&at, end)};
    bool any = false;
    bool fraction = false;
    int kept = 0;
    int64_t scale = 0;
    for (; at < end; at++) {
        if (*at == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (*at < '0' || *at > '9') break;
        any = true;
        scale += fraction;
        if (kept == MAX_DIGITS) {
            *whole &= *at == '0';
            scale--;
            continue;
        }
        if (kept < MAX_STEP) {
            value.limbs[0] = value.limbs[0] * 10 + (*at - '0');
        } else {
            multiply_add(&value, 10, *at - '0');
        }
        kept += kept > 0 || *at != '0';
    }
    int64_t exponent = 0;
    if (!any || (at < end && !parse_exponent(at, end, &exponent))) return false;
    value.scale = (int32_t)RT_MAX(RT_MIN(scale - exponent, MAX_EXPONENT), -MAX_EXPONENT);
    *out = value;
    return true;
}

bool rt_exact_parse(rt_bytes text, rt_exact *out) {
    bool whole = true;
    return rt_exact_parse_all(text, out, &whole);
}

bool rt_exact_store(const rt_exact *value, size_t width, int32_t precision, int32_t scale,
                    uint8_t *dst) {
    rt_exact stored = *value;
    if (!rt_exact_rescale(&stored, scale, RT_ROUND_DOWN) || !rt_exact_fits(&stored, precision) ||
        (scale < value->scale && rt_exact_compare(&stored, value) != 0)) {
        return false;
    }
    rt_exact bits = {0};
    combine(&bits, &stored, stored.negative);
    memcpy(dst, bits.limbs, width);
    return true;
}

bool rt_exact_digits(const rt_exact *value, rt_wide *out) {
    if (!fits_limbs(value, 2) || value->limbs[1] >> 63) return false;
    rt_wide magnitude = (rt_wide)value->limbs[1] << 64 | value->limbs[0];
    *out = value->negative ? -magnitude : magnitude;
    return true;
}

bool rt_exact_fits(const rt_exact *value, int32_t precision) {
    rt_exact limit = rt_exact_of(1, 0);
    rt_exact_rescale(&limit, precision, RT_ROUND_DOWN);
    return compare_magnitudes(value, &limit) < 0;
}

bool rt_exact_rescale(rt_exact *value, int32_t scale, rt_round round) {
    int64_t shift = (int64_t)scale - value->scale;
    value->scale = scale;
    for (; shift > 0 && !is_zero(value); shift -= RT_MIN(shift, MAX_STEP)) {
        if (!multiply_add(value, power_of_ten(RT_MIN(shift, MAX_STEP)), 0)) return false;
    }
    if (shift >= 0) return true;
    bool inexact = false;
    for (; shift < -1 && !is_zero(value); shift += RT_MIN(-shift - 1, MAX_STEP)) {
        inexact |= divide(value, power_of_ten(RT_MIN(-shift - 1, MAX_STEP))) != 0;
    }
    uint64_t digit = divide(value, 10);
    bool outward = (round == RT_ROUND_DOWN) == value->negative;
    bool grow = round == RT_ROUND_NEAREST ? digit >= 5 : outward && (inexact || digit);
    return multiply_add(value, 1, grow);
}

static bool align(rt_exact *a, rt_exact *b) {
    int32_t scale = RT_MAX(a->scale, b->scale);
    return rt_exact_rescale(a, scale, RT_ROUND_DOWN) && rt_exact_rescale(b, scale, RT_ROUND_DOWN);
}

static int sign_of(const rt_exact *value) { return is_zero(value) ? 0 : value->negative ? -1 : 1; }

int rt_exact_compare(const rt_exact *a, const rt_exact *b) {
    int sign = sign_of(a);
    if (sign != sign_of(b)) return sign < sign_of(b) ? -1 : 1;
    rt_exact x = *a;
    rt_exact y = *b;
    /* Only the one with the lower scale grows, so it is the one that overflows. */
    if (!align(&x, &y)) return a->scale < b->scale ? sign : -sign;
    return sign * compare_magnitudes(&x, &y);
}

bool rt_exact_add(rt_exact *a, rt_exact b) {
    if (!align(a, &b)) return false;
    if (a->negative == b.negative) return !combine(a, &b, false);
    if (compare_magnitudes(a, &b) >= 0) {
        combine(a, &b, true);
    } else {
        combine(&b, a, true);
        *a = b;
    }
    return true;
}

bool rt_exact_multiply(rt_exact *a, rt_exact b) {
    rt_exact product = {.scale = a->scale + b.scale, .negative = a->negative != b.negative};
    for (size_t i = RT_EXACT_LIMBS; i-- > 0;) {
        rt_exact part = *a;
        if (product.limbs[RT_EXACT_LIMBS - 1]) return false;
        memmove(product.limbs + 1, product.limbs, sizeof product.limbs - sizeof(uint64_t));
        product.limbs[0] = 0;
        if (!multiply_add(&part, b.limbs[i], 0) || combine(&product, &part, false)) return false;
    }
    *a = product;
    return abs(product.scale) <= MAX_EXPONENT;
}

bool rt_exact_remainder(rt_exact *a, rt_exact b) {
    if (is_zero(&b) || !align(a, &b)) return false;
    rt_exact rest = {.scale = a->scale, .negative = a->negative};
    if (fits_limbs(&b, 1)) {
        rest.limbs[0] = divide(a, b.limbs[0]);
    } else {
        for (size_t bit = (size_t)64 * RT_EXACT_LIMBS; bit-- > 0;) {
            bool fits = multiply_add(&rest, 2, a->limbs[bit / 64] >> bit % 64 & 1);
            if (!fits || compare_magnitudes(&rest, &b) >= 0) combine(&rest, &b, true);
        }
    }
    *a = rest;
    return true;
}

/* The digits of the magnitude, terminated, at the end of `room`. */
static const char *spell(rt_exact value, char room[TEXT_BYTES]) {
    char *at = room + TEXT_BYTES - 1;
    *at = '\0';
    while (!fits_limbs(&value, 1)) {
        uint64_t group = divide(&value, power_of_ten(MAX_STEP));
        for (int i = 0; i < MAX_STEP; i++, group /= 10) *--at = (char)('0' + group % 10);
    }
    uint64_t rest = value.limbs[0];
    do {
        *--at = (char)('0' + rest % 10);
    } while (rest /= 10);
    return at;
}

rt_decimal rt_exact_spell(const rt_exact *value) {
    if (is_zero(value)) return (rt_decimal){0};
    char room[TEXT_BYTES];
    const char *digits = spell(*value, room);
    rt_decimal decimal = {value->negative, -value->scale, strlen(digits), {0}};
    for (; digits[decimal.count - 1] == '0'; decimal.count--) decimal.exponent++;
    memcpy(decimal.digits, digits, decimal.count);
    return decimal;
}

char *rt_exact_text(const rt_exact *value, rt_arena *arena) {
    enum { SIGN_POINT_AND_EXPONENT = 16 };
    char room[TEXT_BYTES];
    const char *digits = spell(*value, room);
    size_t count = strlen(digits);
    size_t places = (size_t)RT_MAX(value->scale, 0);
    size_t total =
        RT_MAX(count, places + 1); /* With enough zeros before them to reach the point. */
    char *text = rt_arena_alloc(arena, total + SIGN_POINT_AND_EXPONENT, 1);
    if (!text) return NULL;
    char *next = text;
    if (sign_of(value) < 0) *next++ = '-';
    for (size_t left = total; left > 0; left--) {
        if (left == places) *next++ = '.';
        *next++ = left <= count ? digits[count - left] : '0';
    }
    if (value->scale < 0) (void)snprintf(next, SIGN_POINT_AND_EXPONENT - 2, "E+%d", -value->scale);
    return text;
}

double rt_exact_real(const rt_exact *value, bool single) {
    double real = 0;
    uint64_t digits = value->limbs[0];
    if (fits_limbs(value, 1) && digits >> (single ? 24 : 53) == 0 && value->scale >= 0 &&
        value->scale <= (single ? 10 : MAX_STEP)) {
        /* Both operands are exact, so the quotient is correctly rounded. */
        uint64_t power = power_of_ten(value->scale);
        real = single ? (float)digits / (float)power : (double)digits / (double)power;
    } else {
        char room[TEXT_BYTES];
        char text[TEXT_BYTES + 32];
        (void)snprintf(text, sizeof text, "%se%" PRId64, spell(*value, room),
                       -(int64_t)value->scale);
        real = single ? strtof(text, NULL) : strtod(text, NULL);
    }
    return value->negative ? -real : real;
}

rt_exact rt_exact_shortest(double real, bool single) {
    rt_exact value = {0};
    /* A normal float keeps any decimal of this many digits, so none shorter need be tried. */
    int first = !isnormal(real) || (single && !isnormal((float)real)) ? 1 : single ? 6 : 15;
    for (int count = first; count <= 17; count++) {
        char text[48];
        (void)snprintf(text, sizeof text, "%.*e", count - 1, real);
        uint64_t digits = 0;
        const char *at = text;
        for (; *at != 'e'; at++) {
            if (*at >= '0' && *at <= '9') digits = digits * 10 + (uint64_t)(*at - '0');
        }
        int32_t scale = count - 1 - (int32_t)strtol(at + 1, NULL, 10);
        for (; digits && digits % 10 == 0; scale--) digits /= 10;
        value = (rt_exact){{digits}, scale, signbit(real) != 0};
        if (rt_exact_real(&value, single) == real) break;
    }
    return value;
}

static void put_zeros(rt_buf *text, int64_t count) {
    while (count-- > 0) rt_put_u8(text, '0');
}

static void put_magnitude(const char *digits, int64_t scale, rt_buf *text) {
    int64_t count = (int64_t)strlen(digits);
    int64_t whole = RT_MAX(RT_MIN(count - scale, count), 0);
    rt_put(text, digits, (size_t)whole);
    put_zeros(text, whole ? -scale : 1);
    if (scale <= 0) return;
    rt_put_u8(text, '.');
    put_zeros(text, scale - count);
    rt_put(text, digits + whole, (size_t)(count - whole));
}

void rt_exact_put(const rt_exact *value, rt_buf *text) {
    char room[TEXT_BYTES];
    if (sign_of(value) < 0) rt_put_u8(text, '-');
    int32_t scale = is_zero(value) ? RT_MAX(value->scale, 0) : value->scale;
    put_magnitude(spell(*value, room), scale, text);
}

void rt_real_put(double real, bool single, rt_real_style style, rt_buf *text) {
    if (!isfinite(real)) {
        rt_put_format(text, "%s", isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char room[TEXT_BYTES];
    rt_exact value = rt_exact_shortest(real, single);
    const char *digits = spell(value, room);
    int count = (int)strlen(digits);
    int exponent = count - 1 - value.scale;
    if (value.negative) rt_put_u8(text, '-');
    if (exponent < style.lowest || exponent > style.highest) {
        put_magnitude(digits, count - 1, text);
        rt_put_format(text, style.padded ? "e%+03d" : "e%d", exponent);
    } else {
        put_magnitude(digits, value.scale, text);
        if (value.scale <= 0) rt_put(text, ".0", 2);
    }
}
