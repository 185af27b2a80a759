#include "search/ivf/space.h"

#include <math.h>

/* Each round mixes eight numbers, so five reach across the most dimensions that there may be. */
enum { ROUNDS = 6 };

ramet_status rt_space_start(rt_space *space, const rt_kernel *kernel, ramet_metric metric,
                            size_t given, ramet_error *err) {
    size_t dimensions = (given + RT_CODE_STEP - 1) / RT_CODE_STEP * RT_CODE_STEP;
    float *numbers = rt_calloc((1 + ROUNDS) * dimensions, sizeof *numbers);
    if (!numbers) return rt_no_memory(err);
    *space = (rt_space){kernel, metric, given, dimensions, 1, numbers};
    uint64_t state = 0;
    for (size_t i = dimensions; i < (1 + ROUNDS) * dimensions; i++) {
        static const float signs[] = {0.35355339F, -0.35355339F}; /* Which keep the length. */
        state = state * 6364136223846793005U + 1442695040888963407U;
        numbers[i] = signs[state >> 63];
    }
    return RAMET_OK;
}

float rt_dot(const float *a, const float *b, size_t count) {
    typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
    four sums[4] = {0};
    for (size_t at = 0; at < count / 4; at += 4) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            sums[i] += ((const four *)a)[at + i] * ((const four *)b)[at + i];
    }
    four all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return (all[0] + all[1]) + (all[2] + all[3]);
}

static void stretch(const rt_space *space, float *vector, float factor) {
    for (size_t i = 0; i < space->dimensions; i++) vector[i] *= factor;
}

float rt_space_load(const rt_space *space, const void *row, rt_number number, float *out) {
    memset(out + space->given, 0, (space->dimensions - space->given) * sizeof *out);
    space->kernel->to_floats(row, number, space->given, out);
    float square = rt_dot(out, out, space->dimensions);
    if (space->metric == RAMET_METRIC_COSINE)
        stretch(space, out, square > 0 ? 1 / sqrtf(square) : 0);
    return square;
}

float rt_space_offset(const rt_space *space, float square) {
    if (space->metric == RAMET_METRIC_DOT) return -square;
    return space->metric == RAMET_METRIC_COSINE && square == 0 ? 1 : 0;
}

/* Flips signs, takes the Hadamard transform of the eighths, and interleaves the results. */
static void mix(const float *restrict in, const float *restrict signs, size_t eighth,
                float *restrict out) {
    for (size_t at = 0; at < eighth; at++) {
        float v[8];
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) v[i] = in[i * eighth + at] * signs[i * eighth + at];
#pragma GCC unroll 3
        for (size_t bit = 1; bit < 8; bit *= 2) {
#pragma GCC unroll 8
            for (size_t i = 0; i < 8; i++) {
                if (i & bit) continue;
                float sum = v[i] + v[i | bit];
                v[i | bit] = v[i] - v[i | bit];
                v[i] = sum;
            }
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) out[8 * at + i] = v[i];
    }
}

void rt_space_place(const rt_space *space, float *vector, float *spare) {
    size_t count = space->dimensions;
    for (size_t i = 0; i < count; i++) vector[i] -= space->mean[i];
    for (size_t round = 1; round <= ROUNDS; round += 2) {
        mix(vector, space->mean + round * count, count / 8, spare);
        mix(spare, space->mean + (round + 1) * count, count / 8, vector);
    }
}

rt_units rt_space_query(const rt_space *space, const float *query, float *out, float *spare) {
    float square = rt_space_load(space, query, RT_NUMBER_FLOAT, out);
    rt_units units = {space->metric == RAMET_METRIC_COSINE ? 0.5 : 1, 0};
    if (space->metric == RAMET_METRIC_DOT) {
        double length = space->length;
        double ratio = sqrt((double)square) / length;
        stretch(space, out, (float)(1 / ratio));
        units = (rt_units){ratio / 2, 1 - length * length * ratio / 2};
    }
    rt_space_place(space, out, spare);
    return units;
}
