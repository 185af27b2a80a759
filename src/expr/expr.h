/* Filters: SQL conditions over the columns of one schema. NULL and NaN behave as in DuckDB. */
#ifndef RT_EXPR_EXPR_H
#define RT_EXPR_EXPR_H

#include "arrow/key.h"
#include "arrow/value.h"

typedef struct {
    size_t field;    /* The child of the schema. */
    bool nulls_only; /* Only its validity is looked at, so a column of any type may stand for it. */
} rt_expr_input;

/* Immutable and shared. The implementation embeds this first. */
typedef struct {
    rt_object object;
    size_t input_count;
    const rt_expr_input *inputs; /* Each field that the filter reads, once. */
} rt_expr;

/* Parses and type-checks against the struct type `schema`, copying `params`. An error gives its
 * position in the text, and suggests near column names. */
ramet_status rt_expr_compile(const char *text, const ramet_value *params, size_t param_count,
                             const rt_type *schema, rt_expr **out, ramet_error *err);

/* Sets the first `length` bits of `mask` to whether the filter is true. `columns` follow `inputs`.
 * No value can make it fail, so rows that are deleted may be among them. `mask` has room for a
 * whole number of 64-bit words, and the spare bits of the last are cleared. */
ramet_status rt_expr_evaluate(const rt_expr *expr, rt_column *const *columns, size_t length,
                              uint8_t *mask, ramet_error *err);

/* False only if no row within these zones, which follow `inputs`, can match. A NULL zone is
 * unknown. A zone may cover more rows than the others, and may be of a narrower type than its
 * field. */
bool rt_expr_may_match(const rt_expr *expr, const rt_zone *const *zones);

/* Sorted, disjoint ranges (encoded as a key's last part) such that every matching row has its value
 * of `input` in one of them; for a list column, one of its items. Sets `ranges` to NULL if the
 * filter implies none. They may admit rows that do not match. */
ramet_status rt_expr_ranges(const rt_expr *expr, size_t input, rt_arena *arena,
                            rt_key_range **ranges, size_t *count, ramet_error *err);
/* The same as a list of values, if the filter confines `input` to one: `x = 1`, `x IN (1, 2)`. Each
 * suits rt_key_put_value(). */
ramet_status rt_expr_points(const rt_expr *expr, size_t input, rt_arena *arena,
                            ramet_value **points, size_t *count, ramet_error *err);

#endif
