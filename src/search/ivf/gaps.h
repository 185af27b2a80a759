/* How many lists a search probes, and how that is learnt.
 *
 * A list's *score* is its centre's distance from the query. The nearest lists are probed until they
 * have shown RT_ANCHOR_SLOTS slots that pass the filter, and the score reached is the *anchor*. Any
 * other list is probed if its score is within a *gap* of the anchor. Gaps count in units of the
 * distance of the k-th row found so far. So an easy query stops early, and one whose neighbours
 * were deleted or filtered out goes further. (With the dot product, distances have no zero to count
 * from, and the unit is fixed.)
 *
 * A file records the gaps within which sample queries had all but some share of their neighbours.
 */
#ifndef RT_SEARCH_IVF_GAPS_H
#define RT_SEARCH_IVF_GAPS_H

#include "search/ivf/list.h"
#include "search/ranking.h"

enum { RT_ANCHOR_SLOTS = 64, RT_GAP_DEPTHS = 5, RT_GAP_LEVELS = 16, RT_IVF_MOST_ROWS = 1 << 24 };

/* For a k of 1, 3, 10, 30 and 100; and at each level, for a share of 0.4 / sqrt(2)^level. */
typedef struct {
    float at[RT_GAP_DEPTHS][RT_GAP_LEVELS];
} rt_gaps;

/* The gap for a search of `k` rows. It may be infinite. */
float rt_gaps_choose(const rt_gaps *gaps, size_t k, double recall);
size_t rt_anchor_slots(size_t k);
float rt_gap_unit(const rt_space *space, float kth_distance);

/* Sets the score of each of `count` lists. The scanner has the query. */
void rt_score_lists(rt_bytes centres, rt_scanner *scanner, float *scores, size_t count);
/* Fills and sorts `nearest` with the lists of the lowest scores. Infinite ones are left out. */
void rt_nearest_lists(const float *scores, size_t count, rt_ranking *nearest);

/* Sample queries, which are rows of the file. They look through each list as it is made. */
typedef struct rt_calibration rt_calibration;

/* An rt_object, which borrows `space` and copies the placed `queries`. */
ramet_status rt_calibration_new(const rt_space *space, const float *queries, const uint32_t *rows,
                                size_t count, rt_calibration **out, ramet_error *err);
/* Takes the file's next lists. */
ramet_status rt_calibration_add(rt_calibration *calibration, const rt_list *lists, size_t count,
                                ramet_error *err);
ramet_status rt_calibration_finish(rt_calibration *calibration, rt_bytes centres, rt_gaps *out,
                                   ramet_error *err);

#endif
