/* Every distance kernel that this processor runs, against sums in double precision. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "search/kernels.h"

enum { ROWS = 11, QUERIES = 7, MAX_DIMENSIONS = 769 };

static uint64_t state;

static void require(bool holds, const char *what, const rt_kernel *kernel,
                    const rt_distance_job *job) {
    if (holds) return;
    printf("FAILED: %s (%s, metric %d, %zu dimensions of %zu bytes)\n", what, kernel->name,
           (int)job->metric, job->dimensions, job->width);
    exit(1);
}

static uint32_t next_random(void) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(state >> 32);
}

static double half_value(uint16_t half) {
    int exponent = half >> 10 & 31;
    int fraction = half & 1023;
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return half >> 15 ? -size : size;
}

/* Stores the value of a float16 in any width. */
static void store(void *row, size_t index, size_t width, uint16_t half) {
    if (width == 2) ((uint16_t *)row)[index] = half;
    if (width == 4) ((float *)row)[index] = (float)half_value(half);
    if (width == 8) ((double *)row)[index] = half_value(half);
}

static double stored(const void *row, size_t index, size_t width) {
    if (width == 2) return half_value(((const uint16_t *)row)[index]);
    return width == 4 ? ((const float *)row)[index] : ((const double *)row)[index];
}

static bool is_close(const rt_distance_job *job, size_t row, size_t query, float got) {
    double sum = 0;
    double size = 0;
    double square = 0;
    for (size_t i = 0; i < job->dimensions; i++) {
        double a = stored(job->rows[row], i, job->width);
        double b = job->queries[query * job->dimensions + i];
        double term = job->metric == RAMET_METRIC_L2 ? (a - b) * (a - b) : a * b;
        sum += term;
        size += fabs(term);
        square += a * a;
    }
    double length = job->metric == RAMET_METRIC_COSINE && square != 0 ? sqrt(square) : 1;
    double wanted = job->metric == RAMET_METRIC_L2 ? sum : 1 - sum / length;
    return isnan(wanted) ? isnan(got) : fabs(got - wanted) <= 1e-5 * size / length + 1e-6;
}

static void check_job(const rt_kernel *kernel, const rt_distance_job *job) {
    float together[ROWS * QUERIES + 1];
    size_t count = job->row_count * job->query_count;
    together[count] = -1;
    kernel->measure(job, together);
    require(together[count] == -1, "writes only its results", kernel, job);
    for (size_t i = 0; i < count; i++) {
        size_t row = i % job->row_count;
        size_t query = i / job->row_count;
        require(is_close(job, row, query, together[i]), "equals the exact sum", kernel, job);
        rt_distance_job one = *job;
        one.rows += row;
        one.queries += query * job->dimensions;
        one.row_count = one.query_count = 1;
        float alone = 0;
        kernel->measure(&one, &alone);
        require(alone == together[i] || isnan(together[i]), "is the same alone", kernel, job);
    }
}

/* Each vector is allocated exactly, so that a sanitizer sees a read past its end. */
static void check_size(const rt_kernel *kernel, size_t dimensions, size_t width) {
    void *rows[ROWS];
    float *queries = malloc(QUERIES * dimensions * sizeof *queries);
    if (!queries) abort();
    for (size_t i = 0; i < QUERIES * dimensions; i++)
        queries[i] = (float)next_random() / 0x1p31F - 1;
    for (size_t r = 0; r < ROWS; r++) {
        rows[r] = malloc(dimensions * width);
        if (!rows[r]) abort();
        for (size_t i = 0; i < dimensions; i++) {
            store(rows[r], i, width, r == 1 ? 0 : next_random() & 0xbfff);
        }
    }
    store(rows[2], dimensions - 1, width, 0x7e00);
    for (int metric = RAMET_METRIC_L2; metric <= RAMET_METRIC_DOT; metric++) {
        check_job(kernel, &(rt_distance_job){.metric = (ramet_metric)metric,
                                             .dimensions = dimensions,
                                             .width = width,
                                             .rows = (const void *const *)rows,
                                             .row_count = ROWS - next_random() % 4,
                                             .queries = queries,
                                             .query_count = QUERIES - next_random() % 4});
    }
    for (size_t r = 0; r < ROWS; r++) free(rows[r]);
    free(queries);
}

static void check_every_half(const rt_kernel *kernel) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        const uint16_t half = (uint16_t)bits;
        const rt_distance_job job = {RAMET_METRIC_DOT,         1, 2, (const void *[]){&half}, 1,
                                     (const float[]){0x1p24F}, 1};
        float got = 0;
        kernel->measure(&job, &got);
        float wanted = (float)(1 - half_value(half) * 0x1p24);
        require(isnan(wanted) ? isnan(got) : got == wanted, "reads every float16", kernel, &job);
    }
}

int main(void) {
    const char *seed = getenv("RAMET_TEST_SEED");
    state = seed ? strtoull(seed, NULL, 10) : 1;
    printf("seed %llu\n", (unsigned long long)state);
    for (size_t i = 0; rt_kernel_at(i); i++) {
        const rt_kernel *kernel = rt_kernel_at(i);
        for (size_t size = 1; size <= MAX_DIMENSIONS; size = size < 48 ? size + 1 : 2 * size - 1) {
            for (size_t width = 2; width <= 8; width *= 2) check_size(kernel, size, width);
        }
        check_every_half(kernel);
        printf("%s: passed\n", kernel->name);
    }
    return 0;
}
