/* Exact distances from queries to rows. */
#ifndef RT_SEARCH_EXACT_H
#define RT_SEARCH_EXACT_H

#include "search/kernels.h"
#include "search/scope.h"

/* Everything is borrowed. */
typedef struct {
    const rt_scope *scope;
    const rt_column_def *column;
    const rt_kernel *kernel;
    rt_distance_job job;  /* Without rows. */
    rt_ranking *rankings; /* One for each query. */
} rt_vector_search;

typedef RT_VEC(rt_stretch) rt_stretches;

/* The fastest, unless RAMET_KERNEL names another. */
ramet_status rt_kernel_choose(const rt_kernel **out, ramet_error *err);
/* RAMET_INVALID. */
ramet_status rt_wrong_vector_size(const rt_column_def *column, size_t stored, size_t given,
                                  ramet_error *err);

/* The same search, of one of its queries. */
rt_vector_search rt_vector_search_of(const rt_vector_search *search, size_t query);

/* Offers the rows of the runs in `only`, or of all if that is NULL. `passing` are the scope's
 * stretches, or NULL if they have not been listed. */
ramet_status rt_exact_rank(const rt_vector_search *search, const bool *only,
                           const rt_stretches *passing, ramet_error *err);
/* Offers single rows, to a search of one query. It reads only their pages. */
ramet_status rt_exact_rank_rows(const rt_vector_search *search, const rt_hit *rows, size_t count,
                                ramet_error *err);

#endif
