/* The centres of an index's lists, by k-means. They are themselves kept as a list, whose rows are
 * their numbers, so finding the nearest is one more scan. */
#ifndef RT_SEARCH_IVF_CENTRES_H
#define RT_SEARCH_IVF_CENTRES_H

#include "search/ivf/list.h"

/* Appends the list of `count` centres, which have those offsets, or none if that is NULL. */
ramet_status rt_centres_pack(size_t dimensions, const rt_centre *centres, const float *offsets,
                             size_t count, rt_buf *out, ramet_error *err);
/* Parses such a list, which may be in several pieces, from the front of `in`. */
bool rt_centres_parse(size_t dimensions, rt_in *in, rt_list *piece);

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

typedef struct {
    rt_scanner scanner;
    uint32_t best;
} rt_centre_finder;

/* The nearest, or nearly. The caller has started the scanner. */
uint32_t rt_centres_find(const rt_centres *centres, rt_centre_finder *finder, const float *vector);

#endif
