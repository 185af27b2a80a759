/* Intervals, and arithmetic on times. Days are those of UTC. */
#ifndef RT_EXPR_TIMES_H
#define RT_EXPR_TIMES_H

#include "expr/datum.h"

typedef struct rt_interval_unit rt_interval_unit;

/* NULL if there is none of that name, such as "day" or "ms". */
const rt_interval_unit *rt_interval_unit_named(rt_bytes name);
/* Reads numbers with units, then perhaps a time of day, and "ago". */
bool rt_interval_parse(rt_bytes text, rt_datum *out);

/* The next three replace their first argument, and give false if there is no such time. */

/* From a number. As in DuckDB, only seconds and milliseconds keep a fraction. */
bool rt_interval_of(rt_datum *count, const rt_interval_unit *unit);
/* Adds or subtracts what rt_time_sum_kind() allows. */
bool rt_time_add(rt_datum *a, const rt_datum *b, bool subtract);
/* An interval, times or divided by a number. */
bool rt_interval_scale(rt_datum *interval, const rt_datum *number, bool divide);

/* RT_KIND_NULL if the two cannot be added, or subtracted. */
rt_kind rt_time_sum_kind(rt_kind a, rt_kind b, bool subtract);

#endif
