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

rt_chars rt_trim_slowly(rt_chars span);

/* Without the spaces, tabs and no-break spaces around it. */
static inline rt_chars rt_trim(rt_chars span) {
    bool bare = span.at < span.end && (int8_t)*span.at > ' ' && (int8_t)span.end[-1] > ' ';
    return bare ? span : rt_trim_slowly(span);
}

/* Consumes `word` if it comes next. */
static inline bool rt_eat(rt_chars *span, const char *word) {
    if (span->at == span->end || *span->at != *word) return false;
    size_t len = strlen(word);
    if (rt_chars_len(*span) < len || memcmp(span->at, word, len) != 0) return false;
    span->at += len;
    return true;
}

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

/* What programs write, and most cells hold: a minus, digits and perhaps a point. */
typedef struct {
    uint64_t digits; /* Without the sign. */
    int decimals;
    bool negative;
} rt_short_number;

/* False for any other text, which may still be a number. A whole one has at most 15 digits and no
 * leading zero. */
bool rt_spelled_short(rt_chars span, rt_short_number *out);
/* The nearest double. `holds` says that it surely has all the digits, and may be NULL. */
double rt_short_real(rt_short_number number, bool *holds);

static inline int64_t rt_short_whole(rt_short_number number) {
    return number.negative ? -(int64_t)number.digits : (int64_t)number.digits;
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
