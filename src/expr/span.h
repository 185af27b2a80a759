/* Stretches of ordered values. Every test of a value against constants becomes a set of spans,
 * which evaluation, pruning and index ranges all work from. */
#ifndef RT_EXPR_SPAN_H
#define RT_EXPR_SPAN_H

#include "expr/datum.h"

/* A null bound is no bound. */
typedef struct {
    rt_datum low;
    rt_datum high;
    bool low_open; /* The bound itself is left out. */
    bool high_open;
} rt_span;

/* Sorted and disjoint, with bounds of one kind. */
typedef struct {
    rt_span *items;
    size_t count;
} rt_spans;

/* Whether the value lies before, or after, all of the span. */
bool rt_span_starts_after(const rt_span *span, const rt_datum *value);
bool rt_span_ends_before(const rt_span *span, const rt_datum *value);
bool rt_span_is_point(const rt_span *span);
/* The first span that does not end before the value, or NULL. */
const rt_span *rt_spans_seek(rt_spans spans, const rt_datum *value);

/* Whether a type stores whole numbers of some step: integers, times and decimals of 128 bits. */
bool rt_type_has_steps(const rt_type *type);
/* The lowest and highest stored numbers of such a type that lie in the span; `low` is above `high`
 * if there are none. False if that turns on how they round to floats. */
bool rt_span_steps(const rt_span *span, const rt_type *type, rt_wide *low, rt_wide *high);

/* The floats in a span: those from `low` to `high`, both included, and perhaps NaN. */
typedef struct {
    double low;
    double high;
    bool nan;
} rt_real_span;

rt_real_span rt_span_reals(const rt_span *span, const rt_type *type);

#endif
