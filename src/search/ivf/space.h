/* The space in which a vector index measures. Every metric becomes a squared Euclidean distance
 * there, plus an offset of the row's:
 *
 *   l2      as it is
 *   cosine  rows and queries have length 1; a row of zeros has the offset 1
 *   dot     queries have the length of a typical row, and a row's offset is minus its square
 *
 * Vectors are centred, padded and then rotated, which spreads them evenly over the dimensions. */
#ifndef RT_SEARCH_IVF_SPACE_H
#define RT_SEARCH_IVF_SPACE_H

#include "base/codec.h"
#include "search/kernels.h"

/* All zero is released. */
typedef struct {
    const rt_kernel *kernel;
    ramet_metric metric;
    size_t given; /* The vectors' own dimensions. */
    size_t dimensions;
    float length; /* Of a typical row. */
    float *mean;  /* `dimensions` numbers, and then the signs of the rotation. */
} rt_space;

/* With a mean of zeros, and a length of 1. */
ramet_status rt_space_start(rt_space *space, const rt_kernel *kernel, ramet_metric metric,
                            size_t given, ramet_error *err);
static inline void rt_space_release(rt_space *space) { rt_free(space->mean); }

/* Whether a vector of that square length is short enough that nothing overflows here. */
static inline bool rt_space_admits(float square) { return square < 1e30F; }

/* Of a multiple of 16 numbers. */
float rt_dot(const float *a, const float *b, size_t count);

/* Sets `out` to a row, padded and scaled, and gives the square of its stored length. */
float rt_space_load(const rt_space *space, const void *row, rt_number number, float *out);
/* The offset of a row of that square length. */
float rt_space_offset(const rt_space *space, float square);
/* Centres and rotates what rt_space_load() gave. `spare` is room for another vector. */
void rt_space_place(const rt_space *space, float *vector, float *spare);

/* A distance in the space, times `factor` plus `shift`, is the metric's own. */
typedef struct {
    double factor;
    double shift;
} rt_units;

/* Loads and places a query, which is not all zeros unless the metric is l2. */
rt_units rt_space_query(const rt_space *space, const float *query, float *out, float *spare);

#endif
