/* Numbers, dates and bytes as people write them. No text here needs a terminator. */
#ifndef CLI_SCALARS_H
#define CLI_SCALARS_H

#include "common/support.h"

typedef struct {
    const char *at;
    const char *end;
} cli_span;

static inline size_t cli_span_len(cli_span span) { return (size_t)(span.end - span.at); }

static inline cli_span cli_value_span(const ramet_value *value) {
    const char *data = value->as.bytes.data ? value->as.bytes.data : "";
    return (cli_span){data, data + value->as.bytes.len};
}

/* Without the spaces, tabs and no-break spaces around it. */
cli_span cli_trim(cli_span span);
/* Consumes `word` if it comes next. */
bool cli_eat(cli_span *span, const char *word);

/* 1, 0, or -1 for neither. */
int cli_parse_bool(cli_span span);
/* NA, null and the other ways to write "no value". */
bool cli_is_missing(cli_span span);
/* NaN and the infinities. */
bool cli_parse_nonfinite(cli_span span, double *out);

typedef struct {
    char plain[128];  /* As C writes it: no grouping, and a point. */
    bool whole;       /* No fraction and no exponent. */
    bool like_a_code; /* Leading zeros, or a telephone number's plus. */
} cli_number;

/* `mark` is the decimal mark, '.' or ','. The other one, a space or an apostrophe may group
 * thousands. */
bool cli_parse_number(cli_span span, char mark, cli_number *out);

/* A number with a currency or a percent sign. */
bool cli_is_amount(cli_span span);

/* In the order of the values of --dates. */
typedef enum { CLI_DAY_FIRST, CLI_MONTH_FIRST, CLI_YEAR_FIRST, CLI_ORDER_COUNT } cli_date_order;

typedef struct {
    int64_t seconds; /* Since 1970; UTC if `zoned`. */
    int32_t nanoseconds;
    bool has_time;
    bool zoned;
    bool short_year;
} cli_moment;

/* A date with an optional time. `order` matters only where the text leaves it open. */
bool cli_parse_moment(cli_span span, cli_date_order order, cli_moment *out);
bool cli_parse_clock(cli_span span, cli_moment *out);
/* Seconds, as in "PT1.5S" or "-PT90S". */
bool cli_parse_duration(cli_span span, cli_moment *out);
/* The count of `unit`s. False if it overflows or is not whole. */
bool cli_moment_count(const cli_moment *moment, ramet_time_unit unit, int64_t *out);
int64_t cli_units_per_second(ramet_time_unit unit);

void cli_add_base64(cli_text *out, const void *data, size_t len);
bool cli_parse_base64(cli_span span, cli_arena *arena, ramet_value *out);

#endif
