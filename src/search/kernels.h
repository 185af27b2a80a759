/* Distances between stored vectors and queries, in single precision, and the inner loops of the
 * vector index.
 *
 * Within one kernel, a distance depends only on its row and its query, never on what is measured
 * with them. So equal vectors tie exactly, wherever they are stored. The kernels use nothing else
 * in the library, which lets them be cross-built and tested alone. */
#ifndef RT_SEARCH_KERNELS_H
#define RT_SEARCH_KERNELS_H

#include "ramet.h"

typedef enum {
    RT_NUMBER_INT8 = 0,
    RT_NUMBER_UINT8 = 1,
    RT_NUMBER_HALF = 2,
    RT_NUMBER_FLOAT = 4,
    RT_NUMBER_DOUBLE = 8
} rt_number;

static inline size_t rt_number_bytes(rt_number number) { return number ? (size_t)number : 1; }

typedef struct {
    ramet_metric metric;
    size_t dimensions;
    rt_number number;
    const void *const *rows;
    size_t row_count;
    const float *queries; /* One after another. For cosine, each has length 1 or 0. */
    size_t query_count;
} rt_distance_job;

enum {
    RT_BLOCK_SLOTS = 32,
    RT_CODE_STEP = 64 /* Codes have a multiple of this many dimensions. */
};

typedef uint8_t rt_sixteen __attribute__((vector_size(16)));

/* A query less the centre of one list, rounded to whole steps. The caller gives the room. */
typedef struct {
    size_t dimensions;
    float *residual;
    int8_t *steps;
    uint8_t *parts;  /* Two for each step: what it has below zero, and above. */
    uint8_t *tables; /* For each four steps, the size of those that agree with each four signs. */
    float square;    /* Of the residual's length. */
    float step;
    int32_t sum;       /* Of the steps... */
    int32_t magnitude; /* ...and of their sizes. */
} rt_aim;

/* A block holds two 16-bit floats for each slot, `base` above `scale`, and then their signs. */
static inline size_t rt_block_bytes(size_t dimensions) {
    return RT_BLOCK_SLOTS * (sizeof(uint32_t) + dimensions / 8);
}

typedef struct {
    const char *name;
    bool (*available)(void);
    /* Sets out[query * row_count + row]. The cosine of a vector of zeros is 0. */
    void (*measure)(const rt_distance_job *job, float *out);
    /* It may write zeros after the last, up to a multiple of 16. */
    void (*to_floats)(const void *src, rt_number number, size_t count, float *out);
    /* The centre is `scale` times those numbers. */
    void (*aim_at)(const float *query, const int8_t *centre, float scale, rt_aim *aim);
    /* Sets each slot's sum of the steps that agree with its signs. Gives a bit for each one where
     * base - scale * (2 * step * sum + offset) <= room. Meanwhile it fetches a block at `ahead`. */
    uint32_t (*sift)(const rt_aim *aim, const uint8_t *block, uintptr_t ahead, float offset,
                     float room, uint16_t *sums);
    /* The sum of each step times its 2 or 4 extra bits. */
    int32_t (*sum_extra)(const rt_aim *aim, const uint8_t *extra, unsigned bits);
} rt_kernel;

/* The kernels that this processor runs, fastest first; NULL after the last. */
const rt_kernel *rt_kernel_at(size_t index);

extern const rt_kernel rt_kernel_portable;
extern const rt_kernel rt_kernel_avx2;
extern const rt_kernel rt_kernel_avx512;
extern const rt_kernel rt_kernel_neon;

#endif
