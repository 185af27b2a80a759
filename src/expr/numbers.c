#include "expr/numbers.h"

#include <math.h>

#include "base/hash.h"
#include "expr/cast.h"
#include "expr/strings.h"

bool rt_datum_negate(rt_datum *number, bool only_negatives) {
    if (number->kind == RT_KIND_DECIMAL) {
        number->exact.negative = !only_negatives && !number->exact.negative;
    } else if (rt_kind_is_real(number->kind)) {
        number->real = only_negatives ? fabs(number->real) : -number->real;
    } else if (!only_negatives || number->integer < 0) {
        return !__builtin_sub_overflow(0, number->integer, &number->integer) &&
               (number->kind != RT_KIND_INTERVAL ||
                !__builtin_sub_overflow(0, number->months, &number->months));
    }
    return true;
}

/* The same steps as DuckDB takes, which decide the cases that are near a tie. */
static double round_real(double real, int32_t places) {
    double power = pow(10, places < 0 ? -places : places);
    double rounded = places < 0 ? round(real / power) * power : round(real * power) / power;
    if (isfinite(rounded)) return rounded;
    return places < 0 && isfinite(real) ? 0 : real;
}

bool rt_datum_round(rt_datum *number, rt_wide places) {
    int32_t scale = (int32_t)RT_MAX(RT_MIN(places, 1000), -1000);
    rt_kind kind = number->kind;
    if (rt_kind_is_real(kind)) {
        number->real = round_real(number->real, scale);
        if (kind == RT_KIND_FLOAT) number->real = (float)number->real;
        return true;
    }
    if (scale >= (kind == RT_KIND_INT ? 0 : number->exact.scale)) return true;
    rt_datum_promote(number, RT_KIND_DECIMAL);
    rt_exact exact = number->exact;
    if (!rt_exact_rescale(&exact, scale, RT_ROUND_NEAREST) ||
        !rt_exact_rescale(&exact, RT_MAX(scale, 0), RT_ROUND_NEAREST)) {
        return false;
    }
    *number = (rt_datum){kind, .exact = exact};
    return kind != RT_KIND_INT || rt_exact_digits(&exact, &number->integer);
}

/* Without an exponent or a needless zero, so that equal numbers of any type are spelled alike. */
static void put_number(rt_datum number, rt_buf *text) {
    if (rt_kind_is_real(number.kind)) number.exact = rt_exact_shortest(number.real, false);
    rt_datum_promote(&number, RT_KIND_DECIMAL);
    const rt_decimal spelled = rt_exact_spell(&number.exact);
    int64_t count = (int64_t)spelled.count;
    int64_t whole = count ? count + spelled.exponent : 0;
    if (count && spelled.negative) rt_put_u8(text, '-');
    for (int64_t i = RT_MIN(whole - 1, 0); i < RT_MAX(whole, count); i++) {
        if (i == whole) rt_put_u8(text, '.');
        rt_put_u8(text, i >= 0 && i < count ? (uint8_t)spelled.digits[i] : '0');
    }
}

uint64_t rt_datum_hash(rt_datum value, uint64_t seed, rt_buf *scratch) {
    if (value.kind == RT_KIND_INTERVAL) value.kind = RT_KIND_INT;
    if (rt_kind_is_real(value.kind) && !isfinite(value.real)) {
        value.bytes = rt_str(isnan(value.real) ? "nan" : value.real > 0 ? "inf" : "-inf");
    } else if (rt_kind_is_number(value.kind) && value.kind != RT_KIND_BOOL) {
        scratch->len = 0;
        put_number(value, scratch);
        value.bytes = rt_scratch_bytes(scratch);
    } else if (!rt_kind_is_bytes(value.kind)) {
        rt_cast(&value, &(rt_sql_type){.kind = RT_KIND_TEXT}, scratch);
    }
    if (value.kind == RT_KIND_NULL) value.bytes = rt_str("\xff");
    return rt_hash64(value.bytes.data, value.bytes.len, seed);
}
