/* Ranks rows by BM25, passing over those that cannot reach the best so far. */
#ifndef RT_SEARCH_TEXT_SCORE_H
#define RT_SEARCH_TEXT_SCORE_H

#include "base/lock.h"
#include "read/stretch.h"
#include "search/ranking.h"
#include "search/text/found.h"

/* A phrase in a column. */
typedef struct {
    rt_demand demand;
    size_t column;
    size_t phrase;
    double weight;    /* What its score tends to as its frequency grows. */
    double per_token; /* How a row's length damps it. */
} rt_score_part;

/* Sets those two, from the live rows of the table. */
void rt_score_part_weigh(rt_score_part *part, double factor, uint64_t holders, uint64_t documents,
                         uint64_t tokens);

typedef struct {
    /* A row adds up its parts in this order. First come the `required` phrases, each in all of the
     * columns, of which a row must have it in one. */
    const rt_score_part *parts;
    size_t part_count;
    size_t required;
    size_t column_count;
    const rt_score_part **by_weight; /* All of them, lightest first. */
    rt_lock lock;                    /* Guards the ranking. */
    rt_ranking *ranking;
} rt_scoring;

/* Offers the rows of `stretch` that match and are not `deleted`. `found` has an item for each
 * column of its run. Thread-safe. */
ramet_status rt_score_stretch(rt_scoring *scoring, const rt_found_text *found,
                              const rt_stretch *stretch, const rt_bitmap *deleted,
                              ramet_error *err);

#endif
