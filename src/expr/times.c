#include "expr/times.h"

#include <math.h>

#include "expr/strings.h"

#define MONTH_NS (30 * RT_DAY_NS)

struct rt_interval_unit {
    const char *names;
    int64_t length_ns; /* Or else: */
    int32_t months;
};

const rt_interval_unit *rt_interval_unit_named(rt_bytes name) {
    static const rt_interval_unit units[] = {
        {"ns nanosecond nanoseconds", 1, 0},
        {"us usec usecs microsecond microseconds", 1000, 0},
        {"ms msec msecs millisecond milliseconds", 1000000, 0},
        {"s sec secs second seconds", RT_SECOND_NS, 0},
        {"m min mins minute minutes", 60 * RT_SECOND_NS, 0},
        {"h hr hrs hour hours", 3600 * RT_SECOND_NS, 0},
        {"d day days", RT_DAY_NS, 0},
        {"w week weeks", 7 * RT_DAY_NS, 0},
        {"mon mons month months", 0, 1},
        {"quarter quarters", 0, 3},
        {"y yr yrs year years", 0, 12},
        {"decade decades", 0, 120},
    };
    for (size_t i = 0; i < RT_COUNT(units); i++) {
        if (rt_word_among(name, units[i].names)) return &units[i];
    }
    return NULL;
}

/* Beyond every stored time, with days that fit 64 bits, and room to add two. */
static bool in_range(rt_wide time) {
    return time > -((rt_wide)1 << 100) && time < (rt_wide)1 << 100;
}

/* The product, without its fraction or rounded. */
static bool whole_product(rt_exact count, int64_t factor, bool rounds, rt_wide *out) {
    rt_round way = rounds ? RT_ROUND_NEAREST : count.negative ? RT_ROUND_UP : RT_ROUND_DOWN;
    return rt_exact_multiply(&count, rt_exact_of(factor, 0)) && rt_exact_rescale(&count, 0, way) &&
           rt_exact_digits(&count, out) && in_range(*out);
}

static bool add_units(rt_datum *interval, rt_exact count, const rt_interval_unit *unit) {
    rt_wide months = 0;
    rt_wide length = 0;
    if (!whole_product(count, unit->months, false, &months) || months != (int32_t)months ||
        !whole_product(count, unit->months == 1 ? MONTH_NS : unit->length_ns, true, &length)) {
        return false;
    }
    interval->integer += unit->months > 1 ? months * MONTH_NS : length;
    return in_range(interval->integer) &&
           !__builtin_add_overflow(interval->months, months, &interval->months);
}

bool rt_interval_of(rt_datum *count, const rt_interval_unit *unit) {
    if (rt_kind_is_real(count->kind)) {
        if (!isfinite(count->real)) return false;
        count->exact = rt_exact_shortest(count->real, count->kind == RT_KIND_FLOAT);
    }
    rt_datum_promote(count, RT_KIND_DECIMAL);
    rt_exact exact = count->exact;
    if (unit->length_ns != RT_SECOND_NS && unit->length_ns != RT_SECOND_NS / 1000) {
        rt_wide whole = 0;
        if (!whole_product(exact, 1, false, &whole)) return false;
        exact = rt_exact_of(whole, 0);
    }
    rt_datum_set(count, RT_KIND_INTERVAL, 0);
    return add_units(count, exact, unit);
}

/* ---- Text ---- */

static bool is_letter(uint8_t byte) { return (uint8_t)((byte | 0x20) - 'a') < 26; }

/* Takes spaces, and then a run of letters, or a number, which may have an exponent. */
static rt_bytes take_part(rt_in *in, bool letters) {
    while (in->len && rt_is_space(*in->data)) rt_get(in, 1);
    size_t len = 0;
    for (; len < in->len; len++) {
        uint8_t byte = in->data[len];
        bool exponent = (byte | 0x20) == 'e' && len > 0;
        bool numeric = exponent || (!is_letter(byte) && !rt_is_space(byte) && byte != ':');
        if (letters ? !is_letter(byte) : !numeric) break;
    }
    return rt_get(in, len);
}

/* The minutes and seconds that follow some hours. */
static bool add_clock(rt_in *in, bool negative, rt_datum *out) {
    for (const char *unit = "ms"; *unit && in->len && *in->data == ':'; unit++) {
        rt_get(in, 1);
        rt_exact count;
        rt_bytes number = take_part(in, false);
        if (!number.len || !rt_is_digit(number.data[0]) || !rt_exact_parse(number, &count))
            return false;
        count.negative = negative;
        if (!add_units(out, count, rt_interval_unit_named((rt_bytes){(const uint8_t *)unit, 1})))
            return false;
    }
    return true;
}

bool rt_interval_parse(rt_bytes text, rt_datum *out) {
    rt_in in = rt_in_of(text);
    rt_datum_set(out, RT_KIND_INTERVAL, 0);
    for (bool first = true; first || in.len; first = false) {
        rt_exact count;
        rt_bytes number = take_part(&in, false);
        if (!first && number.len == 0) {
            out->integer = -out->integer;
            return rt_word_among(take_part(&in, true), "ago") && in.len == 0 &&
                   !__builtin_sub_overflow(0, out->months, &out->months);
        }
        if (!rt_exact_parse(number, &count)) return false;
        bool clock = in.len && *in.data == ':';
        const rt_interval_unit *unit =
            rt_interval_unit_named(clock ? rt_str("h") : take_part(&in, true));
        if (!unit || !add_units(out, count, unit)) return false;
        if (clock && !add_clock(&in, number.data[0] == '-', out)) return false;
    }
    return true;
}

/* ---- Arithmetic ---- */

static rt_kind sum_kind(rt_kind a, rt_kind b) {
    if (a == RT_KIND_DATE && b == RT_KIND_INT) return RT_KIND_DATE;
    if (b != RT_KIND_INTERVAL) return RT_KIND_NULL;
    if (rt_kind_is_instant(a)) return RT_KIND_TIMESTAMP;
    return a == RT_KIND_TIME || a == RT_KIND_INTERVAL ? a : RT_KIND_NULL;
}

rt_kind rt_time_sum_kind(rt_kind a, rt_kind b, bool subtract) {
    if (subtract && rt_kind_is_instant(a) && rt_kind_is_instant(b)) {
        return a == RT_KIND_DATE && b == RT_KIND_DATE ? RT_KIND_INT : RT_KIND_INTERVAL;
    }
    return sum_kind(a, b) != RT_KIND_NULL || subtract ? sum_kind(a, b) : sum_kind(b, a);
}

/* A day that the new month lacks becomes its last. */
static rt_wide add_months(rt_wide time, int64_t months) {
    int64_t days = (int64_t)rt_wide_quotient(time, RT_DAY_NS);
    rt_date date = rt_date_of_days(days);
    months += date.month - 1;
    int64_t years = rt_floor_divide(months, 12);
    date.year += years;
    date.month = (int)(months - years * 12) + 1;
    date.day = RT_MIN(date.day, rt_month_length(date.year, date.month));
    return time + (rt_wide)(rt_days_of_date(date) - days) * RT_DAY_NS;
}

bool rt_time_add(rt_datum *a, const rt_datum *b, bool subtract) {
    rt_kind kind = rt_time_sum_kind(a->kind, b->kind, subtract);
    bool turned = !subtract && sum_kind(a->kind, b->kind) == RT_KIND_NULL;
    const rt_datum start = turned ? *b : *a;
    const rt_datum step = turned ? *a : *b;
    if (!in_range(start.integer) || !in_range(step.integer)) return false;
    rt_wide length = subtract ? -step.integer : step.integer;
    int64_t months = step.kind == RT_KIND_INTERVAL ? step.months : 0;
    if (subtract) months = -months;
    if (kind == RT_KIND_DATE &&
        (__builtin_mul_overflow(length, RT_DAY_NS, &length) || !in_range(length))) {
        return false;
    }
    rt_wide time = start.integer + length;
    if (kind == RT_KIND_INT) time = rt_wide_quotient(time, RT_DAY_NS);
    if (kind == RT_KIND_TIME) time -= rt_wide_quotient(time, RT_DAY_NS) * RT_DAY_NS;
    if (kind == RT_KIND_TIMESTAMP && months) {
        time = add_months(start.integer, months) + length - (rt_wide)months * MONTH_NS;
    }
    rt_datum_set(a, kind, time);
    return in_range(time) && (start.kind != RT_KIND_INTERVAL ||
                              !__builtin_add_overflow(start.months, months, &a->months));
}

bool rt_interval_scale(rt_datum *interval, const rt_datum *number, bool divide) {
    if (number->kind == RT_KIND_INT && !divide) {
        return !__builtin_mul_overflow(interval->integer, number->integer, &interval->integer) &&
               !__builtin_mul_overflow(interval->months, number->integer, &interval->months) &&
               in_range(interval->integer);
    }
    rt_datum factor = *number;
    rt_datum_promote(&factor, RT_KIND_DOUBLE);
    /* DuckDB's intervals count microseconds. */
    int64_t tick = interval->integer % 1000 ? 1 : 1000;
    double ticks = (double)rt_wide_quotient(interval->integer, tick);
    double months = divide ? interval->months / factor.real : interval->months * factor.real;
    ticks = nearbyint(divide ? ticks / factor.real : ticks * factor.real);
    if (!(fabs(ticks) < 0x1p90 && fabs(months) < 0x1p31)) return false;
    interval->integer = (rt_wide)ticks * tick;
    interval->months = (int32_t)months;
    return true;
}
