#include "expr/span.h"

#include <math.h>

bool rt_span_starts_after(const rt_span *span, const rt_datum *value) {
    return span->low.kind != RT_KIND_NULL && rt_datum_compare(value, &span->low) < span->low_open;
}

bool rt_span_ends_before(const rt_span *span, const rt_datum *value) {
    return span->high.kind != RT_KIND_NULL &&
           rt_datum_compare(&span->high, value) < span->high_open;
}

bool rt_span_is_point(const rt_span *span) {
    return span->low.kind != RT_KIND_NULL && span->high.kind != RT_KIND_NULL && !span->low_open &&
           !span->high_open && rt_datum_compare(&span->low, &span->high) == 0;
}

const rt_span *rt_spans_seek(rt_spans spans, const rt_datum *value) {
    size_t low = 0;
    size_t high = spans.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rt_span_ends_before(&spans.items[middle], value)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < spans.count ? &spans.items[low] : NULL;
}

bool rt_type_has_steps(const rt_type *type) {
    return rt_is_integer(type->id) || type->id == RT_DECIMAL128 ||
           (type->id == RT_DECIMAL256 && type->precision <= 38) ||
           (type->id >= RT_DATE32 && type->id <= RT_DURATION);
}

/* Beyond every stored number, with room to add one. */
#define FAR (RT_WIDE_MAX - 1)

/* The bound in steps of the type, rounded down or up. */
static bool count_steps(rt_datum bound, const rt_sql_type *type, bool up, rt_wide *out) {
    if (rt_kind_is_real(bound.kind)) {
        double size = fabs(bound.real);
        if (type->kind == RT_KIND_DECIMAL) return false;
        if (!(size < 0x1p65)) {
            *out = bound.real < 0 ? -FAR : FAR;
            return true;
        }
        *out = (rt_wide)(up ? ceil(bound.real) : floor(bound.real));
        return size < (bound.kind == RT_KIND_FLOAT ? 0x1p24 : 0x1p53);
    }
    if (bound.kind == RT_KIND_DECIMAL) {
        int32_t scale = type->kind == RT_KIND_DECIMAL ? type->scale : 0;
        if (!rt_exact_rescale(&bound.exact, scale, up ? RT_ROUND_UP : RT_ROUND_DOWN) ||
            !rt_exact_digits(&bound.exact, out)) {
            *out = bound.exact.negative ? -FAR : FAR;
        }
    } else {
        rt_wide integer = RT_MAX(bound.integer, -FAR);
        *out = up ? -rt_wide_quotient(-integer, type->tick_ns)
                  : rt_wide_quotient(integer, type->tick_ns);
    }
    *out = RT_MAX(RT_MIN(*out, FAR), -FAR);
    return true;
}

static void stored_limits(const rt_type *type, rt_wide *low, rt_wide *high) {
    if (type->width > 8) {
        *high = 0;
        for (int32_t i = 0; i < type->precision; i++) *high = *high * 10 + 9;
        *low = -*high;
        return;
    }
    bool is_unsigned = rt_is_integer(type->id) && !rt_is_signed(type->id);
    *high = ((rt_wide)1 << (8 * type->width - !is_unsigned)) - 1;
    *low = is_unsigned ? 0 : -*high - 1;
}

bool rt_span_steps(const rt_span *span, const rt_type *type, rt_wide *low, rt_wide *high) {
    rt_sql_type sql = rt_sql_type_of(type);
    rt_wide steps = 0;
    stored_limits(type, low, high);
    if (span->low.kind != RT_KIND_NULL) {
        if (!count_steps(span->low, &sql, !span->low_open, &steps)) return false;
        *low = RT_MAX(*low, steps + span->low_open);
    }
    if (span->high.kind != RT_KIND_NULL) {
        if (!count_steps(span->high, &sql, span->high_open, &steps)) return false;
        *high = RT_MIN(*high, steps - span->high_open);
    }
    return true;
}

/* The nearest float of the type from `bound` towards an infinity; NaN if there is none. */
static double inward(double bound, bool open, double towards, const rt_type *type) {
    if (open) bound = bound == towards ? NAN : nextafter(bound, towards);
    if (type->id == RT_FLOAT64) return bound;
    float narrow = (float)bound;
    bool outside = towards > 0 ? narrow < bound : narrow > bound;
    return outside ? nextafterf(narrow, (float)towards) : narrow;
}

rt_real_span rt_span_reals(const rt_span *span, const rt_type *type) {
    const rt_datum nan = {RT_KIND_DOUBLE, .real = NAN};
    rt_real_span reals = {-INFINITY, INFINITY,
                          !rt_span_starts_after(span, &nan) && !rt_span_ends_before(span, &nan)};
    if (span->low.kind != RT_KIND_NULL) {
        reals.low = inward(span->low.real, span->low_open, INFINITY, type);
    }
    if (span->high.kind != RT_KIND_NULL && !isnan(span->high.real)) {
        reals.high = inward(span->high.real, span->high_open, -INFINITY, type);
    }
    return reals;
}
