/* Numbering the distinct values of a new dictionary column. Each call fills in its indices, and
 * lists the rows that are to be its entries. */
#ifndef RT_ARROW_ENTRIES_H
#define RT_ARROW_ENTRIES_H

#include "arrow/join.h"

typedef RT_VEC(rt_span) rt_span_list;

/* From rows of other dictionaries. `fit` is as in rt_column_join(). */
ramet_status rt_entries_renumber(rt_column *column, const rt_span *spans, size_t count,
                                 rt_span_list *entries, size_t *fit, ramet_error *err);
/* From plain values. */
ramet_status rt_entries_number(rt_column *column, const rt_column *values, rt_span_list *entries,
                               ramet_error *err);

#endif
