/* Vector search, BM25, and the two together, over one state of a table. */
#ifndef RT_SEARCH_SEARCH_H
#define RT_SEARCH_SEARCH_H

#include "arrow/bridge.h"
#include "state/snapshot.h"

/* Stored values of `columns` for the best rows that pass the filter of `options`, followed by
 * `_distance` or `_score`, and `_query` if there are several vectors. It reads before it returns.
 */
ramet_status rt_table_search(const rt_bases *bases, const rt_table *table,
                             const rt_columns *columns, const ramet_search_options *search,
                             const ramet_read_options *options, rt_stream **out, ramet_error *err);

#endif
