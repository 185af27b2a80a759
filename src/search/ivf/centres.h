/* The centres of an index's lists, by k-means. They are themselves kept as a list, whose rows are
 * their numbers, so finding the nearest is one more scan. */
#ifndef RT_SEARCH_IVF_CENTRES_H
#define RT_SEARCH_IVF_CENTRES_H

#include "search/ivf/list.h"
#include "search/ranking.h"

/* Appends the list of `count` centres, which have those offsets, or none if that is NULL. */
ramet_status rt_centres_pack(size_t dimensions, const rt_centre *centres, const float *offsets,
                             size_t count, rt_buf *out, ramet_error *err);
/* Parses such a list, which may be in several pieces, from the front of `in`. */
bool rt_centres_parse(size_t dimensions, rt_in *in, rt_list *piece);
/* Fills and sorts `nearest` with those of a packed list that are nearest to `vector`, or nearly.
 * Each hit's `part` is a centre's number, below `count`. It only borrows the scanner's room. */
void rt_centres_rank(rt_bytes packed, size_t count, const rt_scanner *scanner, const float *vector,
                     rt_ranking *nearest);

/* All zero is released. */
typedef struct {
    size_t count;
    rt_centre *items;
    int8_t *numbers;
    size_t *members; /* How many of the sample each has. */
    rt_buf packed;
} rt_centres;

/* `sample` has `rows` placed vectors, in random order, and at least `count`. */
ramet_status rt_centres_train(const rt_space *space, const float *sample, size_t rows, size_t count,
                              rt_centres *out, ramet_error *err);
void rt_centres_release(rt_centres *centres);

/* The nearest, or nearly, and its distance. */
rt_hit rt_centres_find(const rt_centres *centres, const rt_scanner *scanner, const float *vector);
/* Another centre for a vector whose nearest is `first`, if there is any. `spare` is room for a
 * vector.
 *
 * A query misses a row's first list when it lies the way that the row does from that centre. So the
 * second is sought further along that way, to the same end as in SOAR (Sun and others, 2023). */
uint32_t rt_centres_find_second(const rt_centres *centres, const rt_scanner *scanner,
                                const float *vector, uint32_t first, float *spare);

#endif
