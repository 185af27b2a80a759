#include "arrow/calendar.h"

#include <stdio.h>

/* The arithmetic counts from 1 March of the year 0, so that a leap day ends its year. */
enum { DAYS_TO_1970 = 719468, ERA_DAYS = 146097, ERA_YEARS = 400 };

static int64_t days_before_year(int64_t year_of_era) {
    return year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + year_of_era / ERA_YEARS;
}

static int64_t days_before_month(int64_t since_march) { return (153 * since_march + 2) / 5; }

int64_t rt_days_of_date(rt_date date) {
    int64_t year = date.year - (date.month <= 2);
    int64_t era = rt_floor_divide(year, ERA_YEARS);
    return era * ERA_DAYS + days_before_year(year - era * ERA_YEARS) +
           days_before_month((date.month + 9) % 12) + date.day - 1 - DAYS_TO_1970;
}

int rt_month_length(int64_t year, int month) {
    rt_date next = {year + month / 12, month % 12 + 1, 1};
    return (int)(rt_days_of_date(next) - rt_days_of_date((rt_date){year, month, 1}));
}

rt_date rt_date_of_days(int64_t days) {
    int64_t shifted = days % ERA_DAYS + DAYS_TO_1970;
    int64_t era = days / ERA_DAYS + shifted / ERA_DAYS;
    int64_t day = shifted % ERA_DAYS;
    int64_t year = day / 365;
    if (days_before_year(year) > day) year--;
    day -= days_before_year(year);
    int64_t since_march = (5 * day + 2) / 153;
    year += era * ERA_YEARS + (since_march >= 10);
    return (rt_date){year, (int)(since_march + 2) % 12 + 1,
                     (int)(day - days_before_month(since_march)) + 1};
}

static int put_date(int64_t days, char *text, size_t room) {
    rt_date date = rt_date_of_days(days);
    return snprintf(text, room, "%0*" PRId64 "-%02d-%02d", date.year < 0 ? 5 : 4, date.year,
                    date.month, date.day);
}

static int put_fraction(uint64_t count, ramet_time_unit unit, char *text, size_t room) {
    uint64_t fraction = count % (uint64_t)rt_per_second(unit);
    return fraction ? snprintf(text, room, ".%0*" PRIu64, 3 * (int)(unit & 3), fraction) : 0;
}

void rt_time_text(const ramet_value *value, char text[RT_TIME_TEXT]) {
    if (value->kind == RAMET_VALUE_DATE) {
        put_date(value->as.integer, text, RT_TIME_TEXT);
        return;
    }
    int64_t count = value->as.time.count;
    int64_t second = rt_per_second(value->as.time.unit);
    uint64_t size = count < 0 ? -(uint64_t)count : (uint64_t)count;
    const char *suffix = "";
    int len = 0;
    if (value->kind == RAMET_VALUE_TIMESTAMP) {
        int64_t day = RT_DAY_SECONDS * second;
        len = put_date(rt_floor_divide(count, day), text, RT_TIME_TEXT);
        text[len++] = 'T';
        size = (uint64_t)((count % day + day) % day);
        if (value->as.time.zone) suffix = "Z";
    } else if (count < 0) {
        text[len++] = '-';
    }
    uint64_t seconds = size / (uint64_t)second;
    if (value->kind == RAMET_VALUE_DURATION) {
        len += snprintf(text + len, RT_TIME_TEXT - len, "PT%" PRIu64, seconds);
        suffix = "S";
    } else {
        len += snprintf(text + len, RT_TIME_TEXT - len, "%02" PRIu64 ":%02d:%02d", seconds / 3600,
                        (int)(seconds / 60 % 60), (int)(seconds % 60));
    }
    len += put_fraction(size, value->as.time.unit, text + len, RT_TIME_TEXT - len);
    (void)snprintf(text + len, RT_TIME_TEXT - len, "%s", suffix);
}

static bool at_digit(const rt_in *in) { return in->len && *in->data >= '0' && *in->data <= '9'; }

/* Skips the next character if it is one of `choices`. */
static bool skip(rt_in *in, const char *choices) {
    bool found = in->len && *in->data && strchr(choices, *in->data);
    if (found) rt_get_u8(in);
    return found;
}

static void expect(rt_in *in, const char *choices) {
    if (!skip(in, choices)) rt_in_fail(in);
}

static int64_t get_number(rt_in *in, int digits, int64_t least, int64_t most) {
    int64_t number = 0;
    for (; digits && at_digit(in); digits--) number = number * 10 + (rt_get_u8(in) - '0');
    if (digits || number < least || number > most) rt_in_fail(in);
    return number;
}

/* Gives the seconds since midnight. */
static int64_t get_clock(rt_in *in, int64_t *nanoseconds) {
    int64_t seconds = get_number(in, 2, 0, 23) * 3600;
    expect(in, ":");
    seconds += get_number(in, 2, 0, 59) * 60;
    if (!skip(in, ":")) return seconds;
    seconds += get_number(in, 2, 0, 59);
    if (!skip(in, ".,")) return seconds;
    int64_t place = rt_per_second(RAMET_NANOSECOND);
    do {
        place /= 10;
        *nanoseconds += place * get_number(in, 1, 0, place ? 9 : 0);
    } while (at_digit(in));
    return seconds;
}

/* Gives the seconds east of UTC. */
static int64_t get_offset(rt_in *in) {
    if (skip(in, "Zz")) return 0;
    bool west = skip(in, "-");
    if (!west) expect(in, "+");
    int64_t seconds = get_number(in, 2, 0, 23) * 3600;
    if (skip(in, ":") || in->len) seconds += get_number(in, 2, 0, 59) * 60;
    return west ? -seconds : seconds;
}

static bool finish_time(const rt_in *in, ramet_value value, int64_t seconds, int64_t nanoseconds,
                        ramet_value *out) {
    ramet_time_unit unit = RAMET_SECOND;
    int64_t fraction;
    while (!rt_time_convert(nanoseconds, RAMET_NANOSECOND, unit, &fraction)) unit++;
    value.as.time.unit = unit;
    if (seconds < 0) { /* The whole second before the earliest time would overflow. */
        seconds++;
        fraction -= rt_per_second(unit);
    }
    if (in->failed || in->len || !rt_time_convert(seconds, RAMET_SECOND, unit, &seconds) ||
        __builtin_add_overflow(seconds, fraction, &value.as.time.count)) {
        return false;
    }
    *out = value;
    return true;
}

bool rt_clock_parse(rt_bytes text, ramet_value *out) {
    rt_in in = rt_in_of(text);
    int64_t nanoseconds = 0;
    int64_t seconds = get_clock(&in, &nanoseconds);
    return finish_time(&in, (ramet_value){.kind = RAMET_VALUE_TIME, .as.time.zone = NULL}, seconds,
                       nanoseconds, out);
}

bool rt_time_parse(rt_bytes text, ramet_value *out) {
    rt_in in = rt_in_of(text);
    rt_date date = {.year = get_number(&in, 4, 0, 9999)};
    expect(&in, "-");
    date.month = (int)get_number(&in, 2, 1, 12);
    expect(&in, "-");
    date.day = (int)get_number(&in, 2, 1, 31);
    if (in.failed || date.day > rt_month_length(date.year, date.month)) return false;
    int64_t days = rt_days_of_date(date);
    if (in.len == 0) {
        *out = (ramet_value){.kind = RAMET_VALUE_DATE, .as.integer = days};
        return true;
    }
    expect(&in, "Tt ");
    int64_t nanoseconds = 0;
    int64_t seconds = days * RT_DAY_SECONDS + get_clock(&in, &nanoseconds);
    ramet_value value = {.kind = RAMET_VALUE_TIMESTAMP, .as.time.zone = in.len ? "UTC" : NULL};
    if (in.len) {
        skip(&in, " ");
        seconds -= get_offset(&in);
    }
    return finish_time(&in, value, seconds, nanoseconds, out);
}
