/* The dates, times and durations of scalars.h. */
#include "common/scalars.h"

#include <ctype.h>

enum { NANOS = 1000000000 };

/* Consumes up to `max` digits, and gives how many. */
static int eat_digits(cli_span *span, int max, int64_t *out) {
    int count = 0;
    for (*out = 0; count < max && span->at < span->end && cli_is_digit(*span->at); count++) {
        *out = *out * 10 + (*span->at++ - '0');
    }
    return count;
}

/* Consumes the next word if it is one of `words`, and gives its position there, or -1. */
static int eat_word(cli_span *span, const char *words) {
    size_t len = 0;
    while (len < cli_span_len(*span) && isalpha((uint8_t)span->at[len])) len++;
    int index = len ? cli_word_index(span->at, len, words) : -1;
    if (index >= 0) span->at += len;
    return index;
}

static void eat_spaces(cli_span *span) {
    while (cli_eat(span, " ") || cli_eat(span, "\u202f") || cli_eat(span, "\u00a0")) continue;
}

typedef struct {
    int64_t value;
    int digits; /* 0 for the name of a month. */
} date_part;

static bool eat_date_part(cli_span *span, date_part *out) {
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
static char eat_separator(cli_span *span) {
    if (span->at == span->end || !strchr("-/., ", *span->at)) return 0;
    char first = *span->at++;
    if (first == '.' || first == ',') eat_spaces(span);
    return first;
}

static bool count_days(int64_t year, int64_t month, int64_t day, int64_t *out) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    if (year < 1 || month < 1 || month > 12 || day < 1) return false;
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (day > before[month] - before[month - 1] + (leap && month == 2)) return false;
    int64_t past = year - 1;
    *out = past * 365 + past / 4 - past / 100 + past / 400 + before[month - 1] +
           (leap && month > 2) + day - 1 - 719162;
    return true;
}

static bool eat_date(cli_span *span, cli_date_order order, cli_moment *out) {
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
        order = CLI_YEAR_FIRST;
    } else if (named) {
        order = parts[0].digits == 0 ? CLI_MONTH_FIRST : CLI_DAY_FIRST;
    }
    date_part year = parts[order == CLI_YEAR_FIRST ? 0 : 2];
    date_part month = parts[order == CLI_MONTH_FIRST ? 0 : 1];
    date_part day = parts[order == CLI_DAY_FIRST ? 0 : order == CLI_MONTH_FIRST ? 1 : 2];
    if (year.digits < 2 || month.digits > 2 || day.digits < 1 || day.digits > 2) return false;
    out->short_year = year.digits == 2;
    /* Version numbers such as 1.2.10 are not dates. */
    if (out->short_year && !named && separators[0] == '.' && day.digits + month.digits < 4) {
        return false;
    }
    if (out->short_year) year.value += year.value < 69 ? 2000 : 1900;
    int64_t days;
    if (!count_days(year.value, month.value, day.value, &days)) return false;
    out->seconds = days * 86400;
    return true;
}

static bool eat_fraction(cli_span *span, cli_moment *out) {
    if (!cli_eat(span, ".") && !cli_eat(span, ",")) return true;
    int64_t fraction;
    int digits = eat_digits(span, 9, &fraction);
    for (int i = digits; i < 9; i++) fraction *= 10;
    out->nanoseconds = (int32_t)fraction;
    return digits > 0;
}

static bool eat_clock(cli_span *span, cli_moment *out) {
    int64_t hour, minute, second = 0;
    if (!eat_digits(span, 2, &hour) || !cli_eat(span, ":") || eat_digits(span, 2, &minute) != 2) {
        return false;
    }
    if (cli_eat(span, ":") && (eat_digits(span, 2, &second) != 2 || !eat_fraction(span, out))) {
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

static bool eat_zone(cli_span *span, cli_moment *out) {
    eat_spaces(span);
    out->zoned = eat_word(span, "z|utc|gmt") >= 0;
    int sign = cli_eat(span, "+") ? 1 : cli_eat(span, "-") ? -1 : 0;
    if (sign == 0) return true;
    int64_t hours, minutes;
    if (eat_digits(span, 2, &hours) != 2) return false;
    bool colon = cli_eat(span, ":");
    int digits = eat_digits(span, 2, &minutes);
    out->seconds -= sign * (hours * 3600 + minutes * 60);
    out->zoned = true;
    return hours < 24 && minutes < 60 && (digits == 2 || (digits == 0 && !colon));
}

bool cli_parse_moment(cli_span span, cli_date_order order, cli_moment *out) {
    *out = (cli_moment){0};
    if (cli_span_len(span) < 6 || cli_span_len(span) > 64 || !eat_date(&span, order, out)) {
        return false;
    }
    if (span.at == span.end) return true;
    if (!cli_eat(&span, "T") && !cli_eat(&span, ", ") && !cli_eat(&span, " ")) return false;
    eat_spaces(&span);
    return eat_clock(&span, out) && eat_zone(&span, out) && span.at == span.end;
}

bool cli_parse_clock(cli_span span, cli_moment *out) {
    *out = (cli_moment){0};
    return eat_clock(&span, out) && span.at == span.end;
}

bool cli_parse_duration(cli_span span, cli_moment *out) {
    *out = (cli_moment){0};
    bool negative = cli_eat(&span, "-");
    if (!cli_eat(&span, "PT") || !eat_digits(&span, 18, &out->seconds) ||
        !eat_fraction(&span, out) || !cli_eat(&span, "S")) {
        return false;
    }
    if (negative) {
        out->seconds = -out->seconds;
        out->nanoseconds = -out->nanoseconds;
    }
    return span.at == span.end;
}

int64_t cli_units_per_second(ramet_time_unit unit) {
    static const int64_t units[] = {1, 1000, 1000000, NANOS};
    return units[unit];
}

bool cli_moment_count(const cli_moment *moment, ramet_time_unit unit, int64_t *out) {
    int64_t units = cli_units_per_second(unit), step = NANOS / units;
    __int128 count = (__int128)moment->seconds * units + moment->nanoseconds / step;
    *out = (int64_t)count;
    return moment->nanoseconds % step == 0 && count == *out;
}
