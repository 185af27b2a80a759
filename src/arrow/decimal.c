/* Decimals: between digits and the two's complement integers that columns hold. */
#include <math.h>
#include <stdio.h>

#include "arrow/scalar.h"

enum { LIMBS = 8, GROUP_DIGITS = 9, GROUP = 1000000000, GROUPS = 9 };

static bool is_digit(rt_bytes text, size_t at) {
    return at < text.len && text.data[at] >= '0' && text.data[at] <= '9';
}

static bool skip_sign(rt_bytes text, size_t *at) {
    bool sign = *at < text.len && (text.data[*at] == '-' || text.data[*at] == '+');
    return sign && text.data[(*at)++] == '-';
}

/* Reads what follows the digits. False if it is not an exponent, or nothing. */
static bool parse_exponent(rt_bytes text, size_t at, int64_t *out) {
    *out = 0;
    if (at == text.len) return true;
    if ((text.data[at++] | 0x20) != 'e') return false;
    bool negative = skip_sign(text, &at);
    if (!is_digit(text, at)) return false;
    for (; is_digit(text, at); at++) *out = RT_MIN(*out * 10 + (text.data[at] - '0'), INT32_MAX);
    if (negative) *out = -*out;
    return at == text.len;
}

static rt_fit parse(rt_bytes text, rt_decimal *out) {
    size_t at = 0;
    rt_decimal decimal = {.negative = skip_sign(text, &at)};
    size_t zeros = 0; /* Those since the last other digit. */
    bool point = false;
    bool any = false;
    bool too_long = false;
    for (; at < text.len; at++) {
        if (text.data[at] == '.' && !point) {
            point = true;
            continue;
        }
        if (!is_digit(text, at)) break;
        any = true;
        decimal.exponent -= point;
        if (text.data[at] == '0') {
            zeros += decimal.count > 0;
        } else if (decimal.count + zeros >= RT_DECIMAL_DIGITS) {
            too_long = true;
        } else {
            for (; zeros; zeros--) decimal.digits[decimal.count++] = '0';
            decimal.digits[decimal.count++] = (char)text.data[at];
        }
    }
    int64_t exponent;
    if (!any || !parse_exponent(text, at, &exponent)) return RT_WRONG_KIND;
    decimal.exponent += exponent + (int64_t)zeros;
    *out = decimal.count ? decimal : (rt_decimal){0};
    return too_long ? RT_WOULD_LOSE : RT_FITS;
}

rt_fit rt_decimal_of(const ramet_value *value, rt_decimal *out) {
    char text[RT_FLOAT_TEXT];
    switch (value->kind) {
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_STRING:
        return parse((rt_bytes){value->as.bytes.data, value->as.bytes.len}, out);
    case RAMET_VALUE_INT: (void)snprintf(text, sizeof text, "%" PRId64, value->as.integer); break;
    case RAMET_VALUE_UINT: (void)snprintf(text, sizeof text, "%" PRIu64, value->as.natural); break;
    case RAMET_VALUE_FLOAT:
        if (!isfinite(value->as.real)) return RT_WOULD_LOSE;
        rt_float_text(value->as.real, text);
        break;
    default: return RT_WRONG_KIND;
    }
    return parse(rt_str(text), out);
}

static void negate(uint32_t *limbs, size_t count) {
    uint64_t carry = 1;
    for (size_t i = 0; i < count; i++) {
        carry += ~limbs[i];
        limbs[i] = (uint32_t)carry;
        carry >>= 32;
    }
}

rt_decimal rt_decimal_load(const rt_type *type, const uint8_t *src) {
    uint32_t limbs[LIMBS] = {0};
    size_t used = type->width / sizeof *limbs;
    memcpy(limbs, src, type->width);
    rt_decimal decimal = {.negative = src[type->width - 1] >> 7, .exponent = -type->scale};
    if (decimal.negative) negate(limbs, used);
    char digits[GROUPS * GROUP_DIGITS];
    size_t first = sizeof digits;
    size_t end = sizeof digits;
    for (;;) {
        while (used && limbs[used - 1] == 0) used--;
        if (used == 0) break;
        uint64_t rest = 0;
        for (size_t i = used; i-- > 0; rest %= GROUP) {
            rest = rest << 32 | limbs[i];
            limbs[i] = (uint32_t)(rest / GROUP);
        }
        for (size_t i = 0; i < GROUP_DIGITS; i++, rest /= 10)
            digits[--first] = (char)('0' + rest % 10);
    }
    while (first < end && digits[first] == '0') first++;
    if (first == end) return (rt_decimal){0};
    for (; digits[end - 1] == '0'; end--) decimal.exponent++;
    decimal.count = end - first;
    memcpy(decimal.digits, digits + first, decimal.count);
    return decimal;
}

bool rt_decimal_store(const rt_decimal *decimal, const rt_type *type, uint8_t *dst) {
    int64_t zeros = decimal->count ? decimal->exponent + type->scale : 0;
    if (zeros < 0 || zeros + (int64_t)decimal->count > type->precision) return false;
    uint32_t limbs[LIMBS] = {0};
    size_t used = 0;
    for (size_t at = 0; at < decimal->count + (size_t)zeros; at++) {
        uint64_t carry = at < decimal->count ? decimal->digits[at] - '0' : 0;
        for (size_t i = 0; i < used; i++) {
            carry += (uint64_t)limbs[i] * 10;
            limbs[i] = (uint32_t)carry;
            carry >>= 32;
        }
        if (carry) limbs[used++] = (uint32_t)carry;
    }
    if (decimal->negative) negate(limbs, LIMBS);
    memcpy(dst, limbs, type->width);
    return true;
}

char *rt_decimal_text(const rt_decimal *decimal, int32_t scale, rt_arena *arena) {
    enum { SIGN_POINT_AND_EXPONENT = 16 };
    /* The digits of the stored integer, and enough zeros before them to reach the point. */
    size_t stored = decimal->count ? decimal->count + (size_t)(decimal->exponent + scale) : 0;
    size_t places = (size_t)RT_MAX(scale, 0);
    size_t total = RT_MAX(stored, places + 1);
    char *text = rt_arena_alloc(arena, total + SIGN_POINT_AND_EXPONENT, 1);
    if (!text) return NULL;
    char *next = text;
    if (decimal->negative) *next++ = '-';
    for (size_t left = total; left > 0; left--) {
        if (left == places) *next++ = '.';
        *next++ =
            left <= stored && stored - left < decimal->count ? decimal->digits[stored - left] : '0';
    }
    if (scale < 0) (void)snprintf(next, SIGN_POINT_AND_EXPONENT - 2, "E+%d", -scale);
    return text;
}
