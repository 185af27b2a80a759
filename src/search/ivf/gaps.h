/* How many lists a search probes, and how that is learnt.
 *
 * Lists are ranked by their centres' distances from the query. The nearest are probed until they
 * have shown RT_ANCHOR_SLOTS slots that pass the filter, and the last of those is the *anchor*. A
 * later list's *gap* is how much further its centre is, times how many ranks later it comes. It is
 * probed if that is within a limit, which counts in units of the distance of the k-th row found so
 * far. So an easy query stops early, and one to which all centres look alike does not go on for
 * ever. (With the dot product, distances have no zero to count from, and the unit is fixed.)
 *
 * A file records the gaps within which sample queries had all but some share of their neighbours,
 * to several depths. A search's depth is its k, and the nearer rows that were deleted or filtered
 * out. */
#ifndef RT_SEARCH_IVF_GAPS_H
#define RT_SEARCH_IVF_GAPS_H

#include "search/ivf/centres.h"

enum { RT_ANCHOR_SLOTS = 64, RT_GAP_DEPTHS = 5, RT_GAP_LEVELS = 18, RT_IVF_MOST_ROWS = 1 << 24 };

/* For a depth of 1, 3, 10, 30 and 100; and at each level, for a share of 0.4 / sqrt(2)^level. */
typedef struct {
    float at[RT_GAP_DEPTHS][RT_GAP_LEVELS];
} rt_gaps;

/* The widest gap to probe, in units. It may be infinite. */
float rt_gaps_choose(const rt_gaps *gaps, size_t depth, double recall);
float rt_gap_unit(const rt_space *space, float kth_distance);

/* A list's place among those nearest to a query. */
typedef struct {
    uint32_t rank;
    float distance;
} rt_standing;

static inline rt_standing rt_standing_at(const rt_ranking *nearest, size_t rank) {
    return (rt_standing){(uint32_t)rank, (float)nearest->hits[rank].cost};
}

static inline float rt_gap_of(rt_standing list, rt_standing anchor) {
    if (list.rank <= anchor.rank) return 0;
    return (float)(list.rank - anchor.rank) * (list.distance - anchor.distance);
}

/* Sample queries, which are rows of the file. They look through each list as it is made. */
typedef struct rt_calibration rt_calibration;

/* The centres of a row's lists. The second is the first again if it has only one. */
typedef uint16_t rt_homes[2];

typedef struct {
    rt_list list;
    uint32_t centre;
} rt_made_list;

/* An rt_object, which copies the placed `queries`, and borrows `space` and the homes of all rows.
 */
ramet_status rt_calibration_new(const rt_space *space, const float *queries, const uint32_t *rows,
                                size_t count, rt_homes *homes, rt_calibration **out,
                                ramet_error *err);
/* Takes the file's next lists, in the order of their centres. */
ramet_status rt_calibration_add(rt_calibration *calibration, const rt_made_list *lists,
                                size_t count, ramet_error *err);
ramet_status rt_calibration_finish(rt_calibration *calibration, rt_bytes centres, rt_gaps *out,
                                   ramet_error *err);

#endif
