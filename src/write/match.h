/* Finding a write's rows in another state of their table, and telling whether they are the same. */
#ifndef RT_WRITE_MATCH_H
#define RT_WRITE_MATCH_H

#include "read/lookup.h"

static inline rt_rows rt_rows_part(rt_rows rows, size_t first, size_t count) {
    return (rt_rows){rows.bases, rows.table, rows.picks + first, count};
}

/* How many, from the first on, are of one run. */
size_t rt_rows_count_in_run(rt_rows rows);

/* Whether they differ at most in their deletions. Equal segment ids do not say so: a segment keeps
 * its id when a column gets new values. */
bool rt_runs_have_same_files(const rt_run *a, const rt_run *b);

/* A table that only holds `runs`, for reading them. */
ramet_status rt_table_of_runs(const rt_schema *schema, rt_run *const *runs, size_t count,
                              rt_table **out, ramet_error *err);
/* Appends the rows of a table's run that are live, or with `all` every one. */
ramet_status rt_table_list_rows(const rt_table *table, size_t run, bool all, rt_pick_list *picks,
                                ramet_error *err);

/* Appends the live rows that a selection takes, in scan order: all, if it has no filter or keys. */
ramet_status rt_table_select(const rt_bases *bases, const rt_table *table,
                             const ramet_selection *selection, rt_pick_list *rows,
                             ramet_error *err);

/* Whether two stored values of a column are equal. It reads no payload: managed ones compare by
 * their digests, so those of a write that is not finished will do, and external ones by location.
 */
bool rt_cells_equal(const rt_column_def *column, const rt_column *a, size_t a_row,
                    const rt_column *b, size_t b_row);
/* Sets, for each pair, whether both rows exist and are equal in `columns`. */
ramet_status rt_rows_match(rt_rows a, rt_rows b, const rt_columns *columns, bool *same,
                           ramet_error *err);
/* For each of some committed rows, the live row of `table`, another state of theirs, that has its
 * key and its values in `columns`; or null. It reads nothing for rows whose files are the same. */
ramet_status rt_rows_follow(rt_rows rows, const rt_bases *bases, const rt_table *table,
                            const rt_columns *columns, rt_pick *out, ramet_error *err);

#endif
