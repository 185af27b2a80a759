/* The loops of a kernel, which each instruction set compiles for itself. Its file first defines:
 *
 *   TARGET, INLINE           the attributes of its functions
 *   lanes, LANES             a vector of floats, and how many it holds
 *   TILE_QUERIES             how many queries fit in the registers beside four rows
 *   load(src, number)         LANES stored numbers, as floats
 *   load_partial(..., count) fewer of them, if it defines HAS_PARTIAL_LOAD
 *   multiply_add(a, b, sum)  a * b + sum
 *   sum_four(vectors, out)   the sum of each of four vectors, all added in the same order
 *
 * A tile measures four rows against some queries, so each load serves several distances. */
#include <math.h>
#include <string.h>

#include "search/kernels.h"

enum { TILE_ROWS = 4 };

/* What is constant in a loop, so that each combination compiles to code of its own. */
typedef struct {
    ramet_metric metric;
    rt_number number;
    size_t queries;
} variant;

typedef struct {
    lanes sums[TILE_QUERIES][TILE_ROWS];
    lanes squares[TILE_ROWS];
} totals;

/* The last numbers of a vector, with zeros after them. */
#ifdef HAS_PARTIAL_LOAD
#define load_rest load_partial
#else
/* It runs once for a row, and a copy in every variant would take minutes to compile. */
TARGET static __attribute__((noinline)) lanes load_rest(const void *src, rt_number number,
                                                        size_t count) {
    double padded[LANES] = {0};
    memcpy(padded, src, count * rt_number_bytes(number));
    return load(padded, number);
}
#endif

INLINE void accumulate(variant how, const void *const *rows, const float *queries,
                       size_t dimensions, size_t at, size_t count, totals *total) {
    lanes values[TILE_ROWS];
#pragma GCC unroll 4
    for (size_t r = 0; r < TILE_ROWS; r++) {
        const char *src = (const char *)rows[r] + at * rt_number_bytes(how.number);
        values[r] = count == LANES ? load(src, how.number) : load_rest(src, how.number, count);
        if (how.metric == RAMET_METRIC_COSINE) {
            total->squares[r] = multiply_add(values[r], values[r], total->squares[r]);
        }
    }
#pragma GCC unroll 4
    for (size_t q = 0; q < how.queries; q++) {
        const float *src = queries + q * dimensions + at;
        lanes query =
            count == LANES ? load(src, RT_NUMBER_FLOAT) : load_rest(src, RT_NUMBER_FLOAT, count);
#pragma GCC unroll 4
        for (size_t r = 0; r < TILE_ROWS; r++) {
            if (how.metric == RAMET_METRIC_L2) {
                lanes gap = values[r] - query;
                total->sums[q][r] = multiply_add(gap, gap, total->sums[q][r]);
            } else {
                total->sums[q][r] = multiply_add(values[r], query, total->sums[q][r]);
            }
        }
    }
}

/* `rows` are this tile's, then the next one's, which are fetched meanwhile. `places` say where
 * the distances go among the `stride` of each query. */
INLINE void tile(variant how, const void *const *rows, const size_t *places, const float *queries,
                 size_t dimensions, float *out, size_t stride) {
    totals total = {0};
    size_t at = 0;
    for (; dimensions - at >= LANES; at += LANES) {
#pragma GCC unroll 4
        for (size_t r = 0; r < TILE_ROWS; r++) {
            __builtin_prefetch((const char *)rows[TILE_ROWS + r] +
                               at * rt_number_bytes(how.number));
        }
        accumulate(how, rows, queries, dimensions, at, LANES, &total);
    }
    if (at < dimensions) accumulate(how, rows, queries, dimensions, at, dimensions - at, &total);
    float scales[TILE_ROWS] = {1, 1, 1, 1};
    if (how.metric == RAMET_METRIC_COSINE) {
        sum_four(total.squares, scales);
        for (size_t r = 0; r < TILE_ROWS; r++) scales[r] = scales[r] > 0 ? 1 / sqrtf(scales[r]) : 0;
    }
#pragma GCC unroll 4
    for (size_t q = 0; q < how.queries; q++) {
        float sums[TILE_ROWS];
        sum_four(total.sums[q], sums);
        for (size_t r = 0; r < TILE_ROWS; r++) {
            out[q * stride + places[r]] =
                how.metric == RAMET_METRIC_L2 ? sums[r] : 1 - sums[r] * scales[r];
        }
    }
}

INLINE void measure_as(ramet_metric metric, rt_number number, const rt_distance_job *job,
                       float *out) {
    size_t count = job->row_count;
    size_t dimensions = job->dimensions;
    /* A tile has one row of each quarter, because memory serves a few long streams best. */
    size_t quarter = (count + TILE_ROWS - 1) / TILE_ROWS;
    for (size_t first = 0; first < quarter; first++) {
        const void *rows[2 * TILE_ROWS];
        size_t places[TILE_ROWS];
        for (size_t r = 0; r < TILE_ROWS; r++) {
            /* The last row fills a tile that is short. */
            size_t row = first + r * quarter;
            places[r] = row < count ? row : count - 1;
            rows[r] = job->rows[places[r]];
            rows[TILE_ROWS + r] = job->rows[row + 1 < count ? row + 1 : count - 1];
        }
        size_t q = 0;
        for (; job->query_count - q >= TILE_QUERIES; q += TILE_QUERIES) {
            tile((variant){metric, number, TILE_QUERIES}, rows, places,
                 job->queries + q * dimensions, dimensions, out + q * count, count);
        }
        for (; q < job->query_count; q++) {
            tile((variant){metric, number, 1}, rows, places, job->queries + q * dimensions,
                 dimensions, out + q * count, count);
        }
    }
}

INLINE void measure_numbers(rt_number number, const rt_distance_job *job, float *out) {
    switch (job->metric) {
    case RAMET_METRIC_L2: measure_as(RAMET_METRIC_L2, number, job, out); break;
    case RAMET_METRIC_COSINE: measure_as(RAMET_METRIC_COSINE, number, job, out); break;
    case RAMET_METRIC_DOT: measure_as(RAMET_METRIC_DOT, number, job, out); break;
    }
}

TARGET static void measure(const rt_distance_job *job, float *out) {
    switch (job->number) {
    case RT_NUMBER_INT8: measure_numbers(RT_NUMBER_INT8, job, out); break;
    case RT_NUMBER_UINT8: measure_numbers(RT_NUMBER_UINT8, job, out); break;
    case RT_NUMBER_HALF: measure_numbers(RT_NUMBER_HALF, job, out); break;
    case RT_NUMBER_FLOAT: measure_numbers(RT_NUMBER_FLOAT, job, out); break;
    case RT_NUMBER_DOUBLE: measure_numbers(RT_NUMBER_DOUBLE, job, out); break;
    }
}

TARGET static void to_floats(const void *src, rt_number number, size_t count, float *out) {
    for (size_t at = 0; at < count; at += LANES) {
        const char *from = (const char *)src + at * rt_number_bytes(number);
        bool whole = count - at >= LANES;
        lanes values = whole ? load(from, number) : load_rest(from, number, count - at);
        memcpy(out + at, &values, sizeof values);
    }
}
