/* Filters and other SQL expressions over the columns of one schema. NULL and NaN behave as in
 * DuckDB. */
#ifndef RT_EXPR_EXPR_H
#define RT_EXPR_EXPR_H

#include "arrow/key.h"
#include "arrow/path.h"
#include "arrow/value.h"

typedef struct {
    rt_field_path path; /* In the schema. The input is what rt_column_follow() gives for it. */
    /* Only its validity is looked at, and the lengths of its lists, so descriptors may stand for
     * its payloads. */
    bool nulls_only;
    size_t first_term; /* The first of a filter's terms that reads it. */
    bool mixed;        /* An operation has it and another input, so a dictionary of it is slow. */
} rt_expr_input;

/* Immutable and shared. The implementation embeds this first. */
typedef struct {
    rt_object object;
    size_t input_count;
    const rt_expr_input *inputs; /* Each column or field that it reads, once. */
    size_t param_count;          /* How many it took. */
    size_t term_count;           /* A filter is the AND of these, in the order of its text. */
} rt_expr;

/* Parses and type-checks against the struct type `schema`, copying `params`. An error gives its
 * position in the text, and suggests near column names. */
ramet_status rt_expr_compile(const char *text, const ramet_value *params, size_t param_count,
                             const rt_type *schema, rt_expr **out, ramet_error *err);

/* The same for an expression whose values are for a column of type `target`. It takes as many of
 * `params` as it has marks. What would be NULL in a filter for lack of an answer, such as a CAST
 * that fails, makes its evaluation fail. */
ramet_status rt_expr_compile_value(const char *text, const ramet_value *params, size_t param_count,
                                   const rt_type *schema, const rt_type *target, rt_expr **out,
                                   ramet_error *err);
/* Its values for `count` rows from `first` on, as `field` wants them. It stops after the row that
 * takes them past `most_bytes`. RAMET_INVALID sets `bad_row`. */
ramet_status rt_expr_compute(const rt_expr *expr, rt_column *const *columns, size_t first,
                             size_t count, size_t most_bytes, const rt_field *field,
                             rt_column **out, size_t *bad_row, ramet_error *err);

/* Sets the first `length` bits of `mask` to whether the filter is true. `columns` follow `inputs`.
 * RAMET_INVALID if a pattern passes its match limit; no value can make it fail otherwise. `mask`
 * has room for a whole number of 64-bit words, and the spare bits of the last are cleared. */
ramet_status rt_expr_evaluate(const rt_expr *expr, rt_column *const *columns, size_t length,
                              uint8_t *mask, ramet_error *err);

/* Clears the bits of such a mask where one of the terms from `first` up to `end` is not true. Their
 * inputs may be dictionaries of their types, and the others may be NULL. */
ramet_status rt_expr_narrow(const rt_expr *expr, size_t first, size_t end,
                            rt_column *const *columns, size_t length, uint64_t *mask,
                            ramet_error *err);
/* Sets the first `length` bits of such a mask. */
void rt_mask_fill(uint64_t *mask, size_t length);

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
