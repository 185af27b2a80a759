/* A filter bound to a table: the rows that its indexes leave open, and the rows that pass. */
#ifndef RT_READ_FILTER_H
#define RT_READ_FILTER_H

#include "expr/expr.h"
#include "read/lookup.h"
#include "read/stretch.h"

/* Borrows `bases` and `table`. All zero passes everything. */
typedef struct {
    const rt_bases *bases;
    const rt_table *table;
    rt_expr *expr;
    rt_columns columns; /* The inputs of `expr`. */
    rt_columns kept;    /* Borrowed: those whose values the caller goes on to read. */
    bool prunes;
    bool keyed;            /* The filter lists whole keys, so only their rows can pass. */
    rt_pick_list key_rows; /* Sorted. */
    struct rt_filter_ranges {
        rt_key_range *items; /* NULL if there are none for this input. */
        size_t count;
    } * ranges;
    rt_arena arena;
} rt_filter;

/* To be released whatever the result. */
ramet_status rt_filter_bind(rt_filter *filter, const rt_bases *bases, const rt_table *table,
                            const ramet_read_options *options, ramet_error *err);
void rt_filter_release(rt_filter *filter);

/* Sets `narrowed` if keys or an index show that only `rows`, which ascend, of that run can pass. */
ramet_status rt_filter_candidates(const rt_filter *filter, size_t run, rt_row_list *rows,
                                  bool *narrowed, ramet_error *err);
/* Lists the chosen rows of `stretch` that pass, live or not, in `passed`, which has room for all.
 */
ramet_status rt_filter_test(const rt_filter *filter, rt_run_reader *reader,
                            const rt_stretch *stretch, uint32_t *passed, size_t *count,
                            ramet_error *err);
/* Keeps the chosen rows of `stretch` that are live and pass. Thread-safe. */
ramet_status rt_filter_apply(const rt_filter *filter, rt_run_reader *reader, rt_stretch *stretch,
                             ramet_error *err);

#endif
