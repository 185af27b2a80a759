/* The changes between two states of a table. They are those of the later state's columns: one that
 * it has dropped does not count, and in one that it has added the earlier rows have the default. */
#ifndef RT_DIFF_DIFF_H
#define RT_DIFF_DIFF_H

#include "diff/walk.h"

/* Two states, and a walk from one to the other. It must not be moved. All zero is closed. */
typedef struct {
    const rt_bases *bases;
    rt_schema *schema; /* That of `to`, widened where `from` needs it. */
    rt_side from;
    rt_side to;
    rt_walk walk;
} rt_diff;

/* `bases` reach the files of both. `from` may be NULL. */
ramet_status rt_diff_open(rt_diff *diff, const rt_bases *bases, const rt_table *from,
                          const rt_table *to, ramet_error *err);
/* Moves the walk to the next batch of rows that really differ. */
ramet_status rt_diff_next(rt_diff *diff, ramet_error *err);
/* The columns to show: the key, and those that `options` name. */
ramet_status rt_diff_columns(const rt_diff *diff, const ramet_read_options *options,
                             rt_columns *out, ramet_error *err);
void rt_diff_release(rt_diff *diff);

/* Whether the schemas or any rows differ. Either table may be NULL. */
ramet_status rt_tables_differ(const rt_bases *bases, const rt_table *from, const rt_table *to,
                              bool *differ, ramet_error *err);
/* Whether a row that `to` has was given another value in a column that both have. For a new row
 * that is any value but the default. */
ramet_status rt_column_was_written(const rt_bases *bases, const rt_table *from, const rt_table *to,
                                   uint64_t column, bool *written, ramet_error *err);

/* Bases with the bindings of both. */
ramet_status rt_bases_union(const rt_bases *a, const rt_bases *b, rt_bases **out, ramet_error *err);

/* What ramet_table_diff() gives. */
ramet_status rt_table_diff(const rt_bases *bases, const rt_table *from, const rt_table *to,
                           const ramet_read_options *options, rt_stream **out, ramet_error *err);

#endif
