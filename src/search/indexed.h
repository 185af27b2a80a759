/* Vector search with an index: its files answer for the runs that they cover, and all other rows
 * are measured. */
#ifndef RT_SEARCH_INDEXED_H
#define RT_SEARCH_INDEXED_H

#include "search/exact.h"

/* The column has a vector index for the search's metric. */
ramet_status rt_indexed_rank(const rt_vector_search *search, double recall, ramet_error *err);

#endif
