/* Numbers, dates and bytes as people write them. No text here needs a terminator. */
#ifndef RT_EXCHANGE_SCALARS_H
#define RT_EXCHANGE_SCALARS_H

#include "exchange/support.h"

typedef struct {
    const char *at;
    const char *end;
} rt_chars;

static inline size_t rt_chars_len(rt_chars span) { return (size_t)(span.end - span.at); }

static inline rt_chars rt_value_chars(const ramet_value *value) {
    const char *data = value->as.bytes.data ? value->as.bytes.data : "";
    return (rt_chars){data, data + value->as.bytes.len};
}

/* Without the spaces, tabs and no-break spaces around it. */
rt_chars rt_trim(rt_chars span);
/* Consumes `word` if it comes next. */
bool rt_eat(rt_chars *span, const char *word);

/* 1, 0, or -1 for neither. */
int rt_spelled_bool(rt_chars span);
/* NA, null and the other ways to write "no value". */
bool rt_is_missing(rt_chars span);
/* NaN and the infinities. */
bool rt_spelled_nonfinite(rt_chars span, double *out);

typedef struct {
    char plain[128];  /* As C writes it: no grouping, and a point. */
    bool whole;       /* No fraction and no exponent. */
    bool like_a_code; /* Leading zeros, or a telephone number's plus. */
} rt_numeral;

/* `mark` is the decimal mark, '.' or ','. The other one, a space or an apostrophe may group
 * thousands. */
bool rt_spelled_number(rt_chars span, char mark, rt_numeral *out);

/* What programs write, and most cells hold: a minus, at most 15 digits and perhaps a point. */
typedef struct {
    int64_t digits; /* Without the sign. */
    int decimals;
    bool negative;
} rt_short_number;

/* False for any other text, which may still be a number. A leading zero is not short. */
static inline bool rt_spelled_short(rt_chars span, rt_short_number *out) {
    bool negative = span.at < span.end && *span.at == '-';
    const char *at = span.at + negative, *point = NULL;
    if (at == span.end || span.end - at > 15 || !rt_is_digit(*at)) return false;
    if (*at == '0' && at + 1 < span.end && at[1] != '.') return false;
    int64_t digits = 0;
    for (; at < span.end; at++) {
        if (rt_is_digit(*at)) {
            digits = digits * 10 + (*at - '0');
        } else if (*at == '.' && !point && at + 1 < span.end) {
            point = at;
        } else {
            return false;
        }
    }
    *out = (rt_short_number){digits, point ? (int)(span.end - point - 1) : 0, negative};
    return true;
}

/* The nearest double: both sides of the division are exact. */
static inline double rt_short_real(rt_short_number number) {
    static const double POWERS[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    double real = (double)number.digits / POWERS[number.decimals];
    return number.negative ? -real : real;
}

/* strtod(), whatever the locale. `end` may be NULL. */
double rt_read_real(const char *text, const char **end);
/* Whether the nearest double has all the digits of a number that is not whole. */
bool rt_double_holds(const rt_numeral *number);

/* A number with a currency or a percent sign. */
bool rt_is_amount(rt_chars span);

/* In the order of the values of --dates. */
typedef enum { RT_DAY_FIRST, RT_MONTH_FIRST, RT_YEAR_FIRST, RT_ORDER_COUNT } rt_date_order;

typedef struct {
    int64_t seconds; /* Since 1970; UTC if `zoned`. */
    int32_t nanoseconds;
    bool has_time;
    bool zoned;
    bool short_year;
} rt_moment;

/* A date with an optional time. `order` matters only where the text leaves it open. */
bool rt_spelled_moment(rt_chars span, rt_date_order order, rt_moment *out);
bool rt_spelled_clock(rt_chars span, rt_moment *out);
/* Seconds, as in "PT1.5S" or "-PT90S". */
bool rt_spelled_duration(rt_chars span, rt_moment *out);
/* The count of `unit`s. False if it overflows or is not whole. */
bool rt_moment_count(const rt_moment *moment, ramet_time_unit unit, int64_t *out);

void rt_put_base64(rt_buf *out, const void *data, size_t len);
/* `dst` has room for as many bytes as the text has. */
bool rt_spelled_base64(rt_chars span, uint8_t *dst, size_t *len);

#endif
