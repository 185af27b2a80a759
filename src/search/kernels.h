/* Distances between stored vectors and queries, in single precision.
 *
 * Within one kernel, a distance depends only on its row and its query, never on what is measured
 * with them. So equal vectors tie exactly, wherever they are stored. The kernels use nothing else
 * in the library, which lets them be cross-built and tested alone. */
#ifndef RT_SEARCH_KERNELS_H
#define RT_SEARCH_KERNELS_H

#include "ramet.h"

typedef struct {
    ramet_metric metric;
    size_t dimensions;
    size_t width; /* Bytes of a stored number: 2, 4 or 8. */
    const void *const *rows;
    size_t row_count;
    const float *queries; /* One after another. For cosine, each has length 1 or 0. */
    size_t query_count;
} rt_distance_job;

typedef struct {
    const char *name;
    bool (*available)(void);
    /* Sets out[query * row_count + row]. The cosine of a vector of zeros is 0. */
    void (*measure)(const rt_distance_job *job, float *out);
} rt_kernel;

/* The kernels that this processor runs, fastest first; NULL after the last. */
const rt_kernel *rt_kernel_at(size_t index);

extern const rt_kernel rt_kernel_portable;
extern const rt_kernel rt_kernel_avx2;
extern const rt_kernel rt_kernel_avx512;
extern const rt_kernel rt_kernel_neon;

#endif
