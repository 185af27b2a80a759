/* The best rows seen so far. Ties go to the row that is first in scan order, so the result does not
 * depend on the order in which rows are offered. */
#ifndef RT_SEARCH_RANKING_H
#define RT_SEARCH_RANKING_H

#include "arrow/select.h"

typedef struct {
    double cost; /* Lower is better: a distance, or a score negated. Never NaN. */
    rt_pick row;
} rt_hit;

/* A heap with the worst hit first, until it is sorted. All zero is empty. */
typedef struct {
    rt_hit *hits;
    size_t count;
    size_t capacity;
} rt_ranking;

ramet_status rt_ranking_start(rt_ranking *ranking, size_t capacity, ramet_error *err);
void rt_ranking_release(rt_ranking *ranking);
/* Allocates nothing. */
void rt_ranking_offer(rt_ranking *ranking, rt_hit hit);
/* A cost that a hit must not exceed to have a chance. */
double rt_ranking_bar(const rt_ranking *ranking);
/* Puts the best first. Nothing may be offered after this. */
void rt_ranking_sort(rt_ranking *ranking);
/* Offers each row of two sorted rankings to `out`, scored by reciprocal rank. `weights` has one for
 * each. */
ramet_status rt_ranking_fuse(const rt_ranking *a, const rt_ranking *b, const double *weights,
                             rt_ranking *out, ramet_error *err);

#endif
