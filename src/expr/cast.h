/* Conversions between kinds, which round and spell as DuckDB's do. */
#ifndef RT_EXPR_CAST_H
#define RT_EXPR_CAST_H

#include "expr/datum.h"

bool rt_cast_exists(rt_kind from, rt_kind to);
/* Converts in place, to null if the value does not fit. New bytes replace those of `scratch`. */
void rt_cast(rt_datum *datum, const rt_sql_type *to, rt_buf *scratch);
/* The type that SQL calls `name`, or NULL. */
const rt_sql_type *rt_sql_type_named(rt_bytes name);

#endif
