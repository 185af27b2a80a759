/* Comparing rows of two states of a table, whose schemas may differ. */
#ifndef RT_DIFF_CELLS_H
#define RT_DIFF_CELLS_H

#include "read/lookup.h"

/* One state of a table, read through the columns that a comparison uses. A column that the state
 * lacks, or has in a type that does not widen to the one asked for, reads as its default, whatever
 * the files still hold. All zero is closed. */
typedef struct {
    const rt_bases *bases; /* Borrowed. */
    const rt_table *table;
    rt_column_def *definitions; /* They borrow from the schema that the side was opened with. */
    size_t width;
} rt_side;

/* Reads `table` through the columns of `schema`. A NULL table is an empty one. */
ramet_status rt_side_open(rt_side *side, const rt_bases *bases, const rt_table *table,
                          const rt_schema *schema, ramet_error *err);
void rt_side_release(rt_side *side);
bool rt_side_has(const rt_side *side, size_t column);
/* Makes the side lack a column. */
void rt_side_hide(rt_side *side, size_t column);
/* Whether a run of `side` stores values for a column that `other` lacks. Its rows may then differ
 * from those of `other` although their stamps or files are the same. */
bool rt_side_exceeds(const rt_side *side, const rt_run *run, const rt_side *other);

/* `schema` with columns that can also hold the rows of `other`, which may be NULL. */
ramet_status rt_schema_cover(const rt_schema *schema, const rt_schema *other, rt_schema **out,
                             ramet_error *err);
/* Whether two definitions of a column, or two schemas apart from their order, say the same. */
bool rt_column_same(const rt_column_def *a, const rt_column_def *b);
bool rt_schema_same(const rt_schema *a, const rt_schema *b);

/* Rows of a side, of which any may be null. Both members are borrowed. */
typedef struct {
    const rt_side *side;
    const rt_pick *picks;
} rt_side_rows;

static inline bool rt_pick_found(rt_pick pick) { return pick.part != RT_NO_PART; }

/* rt_rows_locate() for such rows. */
ramet_status rt_side_locate(rt_side_rows rows, size_t count, const rt_bases *bases,
                            const rt_table *table, rt_pick *out, ramet_error *err);

/* The calls below compare the rows of `a` and `b` in pairs, which have equal keys. */

/* Sets whether both rows exist and have one stamp. */
ramet_status rt_stamps_match(rt_side_rows a, rt_side_rows b, size_t count, bool *match,
                             ramet_error *err);
/* Sets `differs[pair * stride]` for those of `pairs` whose values in one column differ. A null pick
 * has the default. */
ramet_status rt_column_compare(rt_side_rows a, rt_side_rows b, size_t column,
                               const rt_row_list *pairs, bool *differs, size_t stride,
                               ramet_error *err);
/* Sets a flag for each pair that differs, or with `per_cell` for each of its columns that does.
 * Flags that are set already stay so, and cost no read. A row differs from a null in every column.
 */
ramet_status rt_rows_compare(rt_side_rows a, rt_side_rows b, size_t count, bool per_cell,
                             bool *differs, ramet_error *err);

#endif
