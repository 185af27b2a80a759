#include "exchange/scalars.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

rt_chars rt_trim_slowly(rt_chars span) {
    while (rt_eat(&span, " ") || rt_eat(&span, "\t") || rt_eat(&span, "\u00a0")) continue;
    while (span.at < span.end) {
        if (span.end[-1] == ' ' || span.end[-1] == '\t') {
            span.end--;
        } else if (rt_chars_len(span) >= 2 && memcmp(span.end - 2, "\u00a0", 2) == 0) {
            span.end -= 2;
        } else {
            break;
        }
    }
    return span;
}

int rt_spelled_bool(rt_chars span) {
    size_t len = rt_chars_len(span);
    if (len != 4 && len != 5) return -1;
    return strncasecmp(span.at, len == 4 ? "true" : "false", len) == 0 ? len == 4 : -1;
}

bool rt_is_missing(rt_chars span) {
    size_t len = rt_chars_len(span);
    return len <= 4 && rt_word_index(span.at, len, "|na|n/a|#n/a|<na>|null|none|nat|-|–|—") >= 0;
}

bool rt_spelled_nonfinite(rt_chars span, double *out) {
    bool negative = rt_eat(&span, "-");
    int index = rt_word_index(span.at, rt_chars_len(span), "nan|inf|infinity");
    if (index >= 0) *out = index == 0 ? NAN : negative ? -INFINITY : INFINITY;
    return index >= 0;
}

static size_t copy_digits(rt_chars *span, char **out) {
    const char *start = span->at;
    while (span->at < span->end && rt_is_digit(*span->at)) *(*out)++ = *span->at++;
    return (size_t)(span->at - start);
}

/* Copies the groups of three that follow the first digits. One separator serves throughout. */
static bool copy_groups(rt_chars *span, char mark, char **out) {
    const char *separators[] = {mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "’"};
    for (size_t i = 0; i < RT_COUNT(separators); i++) {
        if (!rt_eat(span, separators[i])) continue;
        do {
            if (copy_digits(span, out) != 3) return false;
        } while (rt_eat(span, separators[i]));
        break;
    }
    return true;
}

/* Strips the (1.50) or 1.50- of accounts. Whole numbers spelled so are as likely to be labels. */
static bool eat_minus(rt_chars *span, char mark) {
    if (rt_eat(span, "-") || rt_eat(span, "−")) return true;
    if (span->at == span->end) return false;
    char last = span->end[-1];
    if ((last != '-' && last != ')') || !memchr(span->at, mark, rt_chars_len(*span))) return false;
    if (last == ')' && !rt_eat(span, "(")) return false;
    span->end--;
    return true;
}

static bool is_ip_address(rt_chars span) {
    for (int part = 0; part < 4; part++) {
        if (part > 0 && !rt_eat(&span, ".")) return false;
        int value = 0;
        for (; span.at < span.end && rt_is_digit(*span.at); span.at++) {
            value = value * 10 + (*span.at - '0');
            if (value > 255) return false;
        }
    }
    return span.at == span.end;
}

bool rt_spelled_number(rt_chars span, char mark, rt_numeral *out) {
    if (rt_chars_len(span) >= sizeof out->plain) return false;
    char *end = out->plain;
    bool plus = rt_eat(&span, "+");
    if (!plus && eat_minus(&span, mark)) *end++ = '-';
    const char *first = end;
    bool address = mark == ',' && is_ip_address(span);
    size_t digits = copy_digits(&span, &end);
    if (digits >= 1 && digits <= 3 && *first != '0' && span.at < span.end &&
        !copy_groups(&span, mark, &end)) {
        return false;
    }
    out->like_a_code = address || (digits > 1 && *first == '0');
    out->whole = span.at == span.end;
    if (plus && out->whole && end - first >= 7) out->like_a_code = true;
    if (rt_eat(&span, mark == '.' ? "." : ",")) {
        *end++ = '.';
        size_t decimals = copy_digits(&span, &end);
        if (decimals == 0) return false;
        digits += decimals;
    }
    if (rt_eat(&span, "e") || rt_eat(&span, "E")) {
        *end++ = 'e';
        if (!rt_eat(&span, "+") && rt_eat(&span, "-")) *end++ = '-';
        if (copy_digits(&span, &end) == 0) return false;
    }
    *end = '\0';
    return digits > 0 && span.at == span.end;
}

bool rt_spelled_short(rt_chars span, rt_short_number *out) {
    enum { WHOLE_DIGITS = 15, ALL_DIGITS = 19 };
    bool negative = span.at < span.end && *span.at == '-';
    const char *first = span.at + negative, *at = first;
    uint64_t digits = 0;
    for (; at < span.end && rt_is_digit(*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
    ptrdiff_t whole = at - first, decimals = RT_MAX(span.end - at - 1, 0);
    if (whole == 0 || whole > WHOLE_DIGITS || (whole > 1 && *first == '0')) return false;
    if (at < span.end && (*at++ != '.' || decimals == 0)) return false;
    if (decimals + (digits ? whole : 0) > ALL_DIGITS) return false;
    for (; at < span.end && rt_is_digit(*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
    *out = (rt_short_number){digits, (int)decimals, negative};
    return at == span.end;
}

double rt_short_real(rt_short_number number, bool *holds) {
    static const double POWERS[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                    1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
    double sign = number.negative ? -1 : 1, power = POWERS[number.decimals];
    if (holds) *holds = true;
    /* Both sides of this division are exact. */
    if (number.digits < 1000000000000000) return sign * (double)number.digits / power;
    /* This quotient has 62 or 63 bits, and its last one stands for the remainder, so it rounds as
     * the true one does. */
    uint64_t divisor = (uint64_t)power;
    int shift = 62 + __builtin_clzll(number.digits) - __builtin_clzll(divisor);
    unsigned __int128 scaled = (unsigned __int128)number.digits << shift;
    uint64_t quotient = (uint64_t)(scaled / divisor);
    quotient |= (unsigned __int128)quotient * divisor != scaled;
    double rounded = (double)quotient,
           error = fabs((double)(int64_t)((uint64_t)rounded - quotient));
    if (holds) *holds = (error + 1) * (double)number.digits < 0.55 * rounded;
    return sign * ldexp(rounded, -shift);
}

double rt_read_real(const char *text, const char **end) {
    /* The C library keeps this one locale ready, so asking for it costs nothing and cannot fail. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double real = strtod_l(text, (char **)end, plain);
    freelocale(plain);
    return real;
}

/* Copies the digits without the zeros at either end. The number is those times 10^exponent. */
static size_t significant_digits(const char *text, char *digits, long *exponent) {
    size_t count = 0;
    *exponent = 0;
    for (bool fraction = false; *text && *text != 'e'; text++) {
        if (!rt_is_digit(*text)) {
            fraction = *text != '-';
            continue;
        }
        if (count > 0 || *text != '0') digits[count++] = *text;
        *exponent -= fraction;
    }
    if (*text) *exponent += RT_MAX(RT_MIN(strtol(text + 1, NULL, 10), 9999), -9999);
    for (; count > 0 && digits[count - 1] == '0'; count--) ++*exponent;
    digits[count] = '\0';
    return count;
}

bool rt_double_holds(const rt_numeral *number) {
    enum { SAFE_DIGITS = 15 };
    char digits[sizeof number->plain], printed[2 * sizeof digits], again[sizeof printed];
    long exponent;
    size_t count = significant_digits(number->plain, digits, &exponent);
    if (count == 0 || (count <= SAFE_DIGITS && labs(exponent) < 290)) return true;
    double real = rt_read_real(number->plain, NULL);
    /* At a power of two, the shortest text that reads back need not have the nearest digits. */
    if (count == SAFE_DIGITS + 1 && fabs(frexp(real, &(int){0})) == 0.5) return true;
    (void)snprintf(printed, sizeof printed, "%.*e", (int)count - 1, real);
    significant_digits(printed, again, &exponent);
    return strcmp(digits, again) == 0;
}

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void rt_put_base64(rt_buf *out, const void *data, size_t len) {
    const uint8_t *bytes = data;
    for (size_t at = 0; at < len; at += 3) {
        size_t count = RT_MIN(len - at, 3);
        uint32_t bits = 0;
        char letters[] = "====";
        for (size_t i = 0; i < count; i++) bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i <= count; i++) letters[i] = BASE64[(bits >> (18 - 6 * i)) & 63];
        rt_put(out, letters, 4);
    }
}

bool rt_spelled_base64(rt_chars span, uint8_t *dst, size_t *len) {
    if (rt_chars_len(span) % 4 != 0) return false;
    for (int i = 0; i < 2 && span.at < span.end && span.end[-1] == '='; i++) span.end--;
    *len = 0;
    uint32_t bits = 0;
    for (int held = 0; span.at < span.end; span.at++) {
        const char *letter = *span.at ? strchr(BASE64, *span.at) : NULL;
        if (!letter) return false;
        bits = bits << 6 | (uint32_t)(letter - BASE64);
        held += 6;
        if (held >= 8) {
            held -= 8;
            dst[(*len)++] = (uint8_t)(bits >> held);
        }
    }
    return true;
}

bool rt_is_amount(rt_chars span) {
    static const char *const signs[] = {"$", "€", "£", "¥", "₹", "%"};
    rt_eat(&span, "-");
    for (size_t i = 0; i < RT_COUNT(signs); i++) {
        size_t len = strlen(signs[i]);
        if (!rt_eat(&span, signs[i])) {
            if (rt_chars_len(span) < len || memcmp(span.end - len, signs[i], len) != 0) continue;
            span.end -= len;
        }
        rt_numeral number;
        span = rt_trim(span);
        return rt_spelled_number(span, '.', &number) || rt_spelled_number(span, ',', &number);
    }
    return false;
}
