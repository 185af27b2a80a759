/* Diffs for a reviewer: with each row's old values and changed columns, or counted. */
#ifndef RT_DIFF_REVIEW_H
#define RT_DIFF_REVIEW_H

#include "diff/diff.h"

/* rt_table_diff(), with `_old` and `_changed`. */
ramet_status rt_table_review(const rt_bases *bases, const rt_table *from, const rt_table *to,
                             const ramet_read_options *options, rt_stream **out, ramet_error *err);
/* What ramet_table_diff_stat() gives. */
ramet_status rt_table_diff_stat(const rt_bases *bases, const rt_table *from, const rt_table *to,
                                char **report, ramet_error *err);

#endif
