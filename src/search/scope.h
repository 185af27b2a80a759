/* The rows that a search looks at, and the two ways to rank them. */
#ifndef RT_SEARCH_SCOPE_H
#define RT_SEARCH_SCOPE_H

#include "read/selector.h"
#include "search/ranking.h"

typedef struct {
    const rt_bases *bases;
    const rt_table *table;
    const rt_columns *shown; /* Those of the result. */
    ramet_read_options filter;
    const bool *only; /* For each run, whether it is looked at; NULL for all. */
} rt_scope;

/* Of a text column, or a side of a hybrid search. */
#define RT_MAX_WEIGHT 1e6

/* Called on the pool, for several stretches at once. */
typedef ramet_status (*rt_stretch_fn)(void *context, const rt_stretch *stretch, ramet_error *err);

/* Visits each stretch that has live rows which pass the filter. It lies in one chunk of `column`,
 * unless that is NULL. */
ramet_status rt_scope_visit(const rt_scope *scope, const rt_column_def *column, rt_stretch_fn visit,
                            void *context, ramet_error *err);

/* Offers rows to one ranking for each of the `vector_count` queries, by distance. */
ramet_status rt_rank_vectors(const rt_scope *scope, const ramet_search_options *search,
                             rt_ranking *rankings, ramet_error *err);
/* Offers the rows that match the text or the query, by their BM25 score. */
ramet_status rt_rank_text(const rt_scope *scope, const ramet_search_options *search,
                          rt_ranking *ranking, ramet_error *err);

/* The columns, and the fields that have a text or vector index. */
ramet_status rt_searchable_columns(const rt_schema *schema, rt_columns *out, ramet_error *err);

/* How to choose the column that a search reads. */
typedef struct {
    const char *option; /* The one that names it. */
    const char *holds;
    /* 0 for a column that cannot be searched. Without a name, the one that scores highest is. */
    int (*fitness)(const rt_column_def *column);
} rt_column_choice;

ramet_status rt_scope_column(const rt_scope *scope, const char *name,
                             const rt_column_choice *choice, const rt_column_def **out,
                             ramet_error *err);

#endif
