/* The dates, times and durations of scalars.h. */
#include "exchange/scalars.h"

#include <ctype.h>

#include "arrow/scalar.h"

enum { NANOS = 1000000000 };

/* Consumes up to `max` digits, and gives how many. */
static int eat_digits(rt_chars *span, int max, int64_t *out) {
    int count = 0;
    for (*out = 0; count < max && span->at < span->end && rt_is_digit(*span->at); count++) {
        *out = *out * 10 + (*span->at++ - '0');
    }
    return count;
}

/* Consumes the next word if it is one of `words`, and gives its position there, or -1. */
static int eat_word(rt_chars *span, const char *words) {
    size_t len = 0;
    while (len < rt_chars_len(*span) && isalpha((uint8_t)span->at[len])) len++;
    int index = len ? rt_word_index(span->at, len, words) : -1;
    if (index >= 0) span->at += len;
    return index;
}

static void eat_spaces(rt_chars *span) {
    while (rt_eat(span, " ") || rt_eat(span, "\u202f") || rt_eat(span, "\u00a0")) continue;
}

typedef struct {
    int64_t value;
    int digits; /* 0 for the name of a month. */
} date_part;

static bool eat_date_part(rt_chars *span, date_part *out) {
    out->digits = eat_digits(span, 4, &out->value);
    if (out->digits > 0) {
        eat_word(span, "st|nd|rd|th");
        return out->digits != 3;
    }
    int index = eat_word(span, "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|january|february|"
                               "march|april|may|june|july|august|september|october|november|"
                               "december|sept");
    out->value = index == 24 ? 9 : index % 12 + 1;
    return index >= 0;
}

/* Consumes what lies between two parts, and gives its first byte, or 0. */
static char eat_separator(rt_chars *span) {
    if (span->at == span->end || !strchr("-/., ", *span->at)) return 0;
    char first = *span->at++;
    if (first == '.' || first == ',') eat_spaces(span);
    return first;
}

static bool is_date(rt_date date) {
    return date.year >= 1 && date.month >= 1 && date.month <= 12 && date.day >= 1 &&
           (date.day <= 28 || date.day <= rt_month_length(date.year, date.month));
}

static bool eat_date(rt_chars *span, rt_date_order order, rt_moment *out) {
    if (eat_word(span, "mon|tue|wed|thu|fri|sat|sun|monday|tuesday|wednesday|thursday|friday|"
                       "saturday|sunday") >= 0) {
        eat_separator(span);
    }
    date_part parts[3];
    char separators[2];
    for (int i = 0; i < 3; i++) {
        if (!eat_date_part(span, &parts[i])) return false;
        if (i == 2) break;
        separators[i] = eat_separator(span);
        if (!separators[i]) return false;
    }
    bool named = parts[0].digits == 0 || parts[1].digits == 0;
    if (!named && (separators[0] != separators[1] || !strchr("-/.", separators[0]))) return false;
    if (parts[0].digits == 4) {
        order = RT_YEAR_FIRST;
    } else if (named) {
        order = parts[0].digits == 0 ? RT_MONTH_FIRST : RT_DAY_FIRST;
    }
    date_part year = parts[order == RT_YEAR_FIRST ? 0 : 2];
    date_part month = parts[order == RT_MONTH_FIRST ? 0 : 1];
    date_part day = parts[order == RT_DAY_FIRST ? 0 : order == RT_MONTH_FIRST ? 1 : 2];
    if (year.digits < 2 || month.digits > 2 || day.digits < 1 || day.digits > 2) return false;
    out->short_year = year.digits == 2;
    /* Version numbers such as 1.2.10 are not dates. */
    if (out->short_year && !named && separators[0] == '.' && day.digits + month.digits < 4) {
        return false;
    }
    if (out->short_year) year.value += year.value < 69 ? 2000 : 1900;
    rt_date date = {year.value, (int)month.value, (int)day.value};
    if (!is_date(date)) return false;
    out->seconds = rt_days_of_date(date) * RT_DAY_SECONDS;
    return true;
}

static bool eat_fraction(rt_chars *span, rt_moment *out) {
    if (!rt_eat(span, ".") && !rt_eat(span, ",")) return true;
    int64_t fraction;
    int digits = eat_digits(span, 9, &fraction);
    for (int i = digits; i < 9; i++) fraction *= 10;
    out->nanoseconds = (int32_t)fraction;
    return digits > 0;
}

static bool eat_clock(rt_chars *span, rt_moment *out) {
    int64_t hour, minute, second = 0;
    if (!eat_digits(span, 2, &hour) || !rt_eat(span, ":") || eat_digits(span, 2, &minute) != 2) {
        return false;
    }
    if (rt_eat(span, ":") && (eat_digits(span, 2, &second) != 2 || !eat_fraction(span, out))) {
        return false;
    }
    eat_spaces(span);
    int half = eat_word(span, "am|pm");
    if (half >= 0 && (hour < 1 || hour > 12)) return false;
    if (half >= 0) hour = hour % 12 + 12 * half;
    out->seconds += hour * 3600 + minute * 60 + second;
    out->has_time = true;
    return hour < 24 && minute < 60 && second < 60;
}

static bool eat_zone(rt_chars *span, rt_moment *out) {
    eat_spaces(span);
    out->zoned = eat_word(span, "z|utc|gmt") >= 0;
    int sign = rt_eat(span, "+") ? 1 : rt_eat(span, "-") ? -1 : 0;
    if (sign == 0) return true;
    int64_t hours, minutes;
    if (eat_digits(span, 2, &hours) != 2) return false;
    bool colon = rt_eat(span, ":");
    int digits = eat_digits(span, 2, &minutes);
    out->seconds -= sign * (hours * 3600 + minutes * 60);
    out->zoned = true;
    return hours < 24 && minutes < 60 && (digits == 2 || (digits == 0 && !colon));
}

/* The value of `count` digits, or -1. */
static int digits_at(const char *text, int count) {
    int value = 0;
    for (int i = 0; i < count; i++) {
        if (!rt_is_digit(text[i])) return -1;
        value = value * 10 + (text[i] - '0');
    }
    return value;
}

/* The quick way for what programs write: "2024-01-31", perhaps with " 12:00:00" and a fraction. */
static bool spelled_as_iso(rt_chars span, rt_moment *out) {
    const char *text = span.at;
    size_t len = rt_chars_len(span);
    if ((len != 10 && len < 19) || text[4] != '-' || text[7] != '-') return false;
    rt_date date = {digits_at(text, 4), digits_at(text + 5, 2), digits_at(text + 8, 2)};
    if (!is_date(date)) return false;
    *out = (rt_moment){.seconds = rt_days_of_date(date) * RT_DAY_SECONDS, .has_time = len > 10};
    if (len == 10) return true;
    if ((text[10] != ' ' && text[10] != 'T') || text[13] != ':' || text[16] != ':') return false;
    int hour = digits_at(text + 11, 2), minute = digits_at(text + 14, 2),
        second = digits_at(text + 17, 2);
    if ((hour | minute | second) < 0 || hour > 23 || minute > 59 || second > 59) return false;
    out->seconds += hour * 3600 + minute * 60 + second;
    span.at += 19;
    return eat_fraction(&span, out) &&
           (span.at == span.end || (eat_zone(&span, out) && span.at == span.end));
}

bool rt_spelled_moment(rt_chars span, rt_date_order order, rt_moment *out) {
    if (spelled_as_iso(span, out)) return true;
    *out = (rt_moment){0};
    if (rt_chars_len(span) < 6 || rt_chars_len(span) > 64 || !eat_date(&span, order, out)) {
        return false;
    }
    if (span.at == span.end) return true;
    if (!rt_eat(&span, "T") && !rt_eat(&span, ", ") && !rt_eat(&span, " ")) return false;
    eat_spaces(&span);
    return eat_clock(&span, out) && eat_zone(&span, out) && span.at == span.end;
}

bool rt_spelled_clock(rt_chars span, rt_moment *out) {
    *out = (rt_moment){0};
    return eat_clock(&span, out) && span.at == span.end;
}

bool rt_spelled_duration(rt_chars span, rt_moment *out) {
    *out = (rt_moment){0};
    bool negative = rt_eat(&span, "-");
    if (!rt_eat(&span, "PT") || !eat_digits(&span, 18, &out->seconds) ||
        !eat_fraction(&span, out) || !rt_eat(&span, "S")) {
        return false;
    }
    if (negative) {
        out->seconds = -out->seconds;
        out->nanoseconds = -out->nanoseconds;
    }
    return span.at == span.end;
}

bool rt_moment_count(const rt_moment *moment, ramet_time_unit unit, int64_t *out) {
    int64_t units = rt_per_second(unit), step = NANOS / units;
    __int128 count = (__int128)moment->seconds * units + moment->nanoseconds / step;
    *out = (int64_t)count;
    return moment->nanoseconds % step == 0 && count == *out;
}
