/* Finding the null cells of a column. Statistics answer for most chunks, so few are read. */
#ifndef RT_READ_NULLS_H
#define RT_READ_NULLS_H

#include "read/lookup.h"

/* Counts the live rows in which a column without a default is null. Unless `rows` is NULL, it
 * appends them too, in scan order. */
ramet_status rt_table_find_nulls(const rt_bases *bases, const rt_table *table,
                                 const rt_column_def *column, rt_pick_list *rows, uint64_t *count,
                                 ramet_error *err);

#endif
