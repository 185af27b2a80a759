/* Days, times and their ISO 8601 text, in the proleptic Gregorian calendar. */
#ifndef RT_ARROW_CALENDAR_H
#define RT_ARROW_CALENDAR_H

#include "base/codec.h"

enum { RT_DAY_SECONDS = 86400 };

static inline int64_t rt_per_second(ramet_time_unit unit) {
    static const int64_t COUNTS[] = {1, 1000, 1000000, 1000000000};
    return COUNTS[unit & 3];
}

static inline int64_t rt_floor_divide(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

/* False unless the count is exact in the other unit. */
static inline bool rt_time_convert(int64_t count, ramet_time_unit from, ramet_time_unit to,
                                   int64_t *out) {
    if (from <= to) return !__builtin_mul_overflow(count, rt_per_second(to - from), out);
    *out = count / rt_per_second(from - to);
    return count % rt_per_second(from - to) == 0;
}

typedef struct {
    int64_t year;
    int month; /* From 1, as is the day. */
    int day;
} rt_date;

/* Between dates and days since 1970. */
int64_t rt_days_of_date(rt_date date);
rt_date rt_date_of_days(int64_t days);
int rt_month_length(int64_t year, int month);

/* Parses an ISO 8601 date, or date and time with an optional fraction and offset, to a value of
 * kind DATE or TIMESTAMP (in the coarsest unit that holds it). False if it is neither. */
bool rt_time_parse(rt_bytes text, ramet_value *out);
/* Parses "HH:MM", with optional seconds and fraction, to a value of kind TIME. */
bool rt_clock_parse(rt_bytes text, ramet_value *out);

enum { RT_TIME_TEXT = 64 };
/* ISO 8601 for a date, time, timestamp or duration. */
void rt_time_text(const ramet_value *value, char text[RT_TIME_TEXT]);

#endif
