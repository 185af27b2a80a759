/* Functions of numbers, and the hash. The first two replace their argument. */
#ifndef RT_EXPR_NUMBERS_H
#define RT_EXPR_NUMBERS_H

#include "expr/datum.h"

/* Each gives false if the result is too large. Negation also takes an interval. */
bool rt_datum_negate(rt_datum *number, bool only_negatives);
/* To that many places after the point, with ties away from zero. */
bool rt_datum_round(rt_datum *number, rt_wide places);

/* The hash of a value that is not nested, as docs/filters.md defines it. It must never change. */
uint64_t rt_datum_hash(rt_datum value, uint64_t seed, rt_buf *scratch);

#endif
