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
           (int)job->metric, job->dimensions, rt_number_bytes(job->number));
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

/* Stores the value of a float16 as any float, or its low bits as a byte. */
static void store(void *row, size_t index, rt_number number, uint16_t half) {
    if (rt_number_bytes(number) == 1) ((uint8_t *)row)[index] = (uint8_t)half;
    if (number == RT_NUMBER_HALF) ((uint16_t *)row)[index] = half;
    if (number == RT_NUMBER_FLOAT) ((float *)row)[index] = (float)half_value(half);
    if (number == RT_NUMBER_DOUBLE) ((double *)row)[index] = half_value(half);
}

static double stored(const void *row, size_t index, rt_number number) {
    if (number == RT_NUMBER_INT8) return ((const int8_t *)row)[index];
    if (number == RT_NUMBER_UINT8) return ((const uint8_t *)row)[index];
    if (number == RT_NUMBER_HALF) return half_value(((const uint16_t *)row)[index]);
    return number == RT_NUMBER_FLOAT ? ((const float *)row)[index] : ((const double *)row)[index];
}

static bool is_close(const rt_distance_job *job, size_t row, size_t query, float got) {
    double sum = 0;
    double size = 0;
    double square = 0;
    for (size_t i = 0; i < job->dimensions; i++) {
        double a = stored(job->rows[row], i, job->number);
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
static void check_size(const rt_kernel *kernel, size_t dimensions, rt_number number) {
    void *rows[ROWS];
    float *queries = malloc(QUERIES * dimensions * sizeof *queries);
    if (!queries) abort();
    for (size_t i = 0; i < QUERIES * dimensions; i++)
        queries[i] = (float)next_random() / 0x1p31F - 1;
    for (size_t r = 0; r < ROWS; r++) {
        rows[r] = malloc(dimensions * rt_number_bytes(number));
        if (!rows[r]) abort();
        for (size_t i = 0; i < dimensions; i++) {
            store(rows[r], i, number, r == 1 ? 0 : next_random() & 0xbfff);
        }
    }
    float floats[MAX_DIMENSIONS + 16];
    kernel->to_floats(rows[0], number, dimensions, floats);
    for (size_t i = 0; i < dimensions; i++) {
        require(floats[i] == stored(rows[0], i, number), "converts exactly", kernel,
                &(rt_distance_job){.dimensions = dimensions, .number = number});
    }
    store(rows[2], dimensions - 1, number, 0x7e00);
    for (int metric = RAMET_METRIC_L2; metric <= RAMET_METRIC_DOT; metric++) {
        check_job(kernel, &(rt_distance_job){.metric = (ramet_metric)metric,
                                             .dimensions = dimensions,
                                             .number = number,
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
        const rt_distance_job job = {
            RAMET_METRIC_DOT,         1, RT_NUMBER_HALF, (const void *[]){&half}, 1,
            (const float[]){0x1p24F}, 1};
        float got = 0;
        kernel->measure(&job, &got);
        float wanted = (float)(1 - half_value(half) * 0x1p24);
        require(isnan(wanted) ? isnan(got) : got == wanted, "reads every float16", kernel, &job);
    }
}

enum { MAX_CODED = 8192 };

static void check_aim(const rt_kernel *kernel, rt_aim *aim, const rt_distance_job *job) {
    static float query[MAX_CODED];
    static int8_t centre[MAX_CODED];
    for (size_t i = 0; i < aim->dimensions; i++) {
        /* Equal sizes are the worst case for sums that must not overflow. */
        centre[i] = (int8_t)(next_random() % 3);
        query[i] = next_random() % 2 ? 50 : -50;
    }
    kernel->aim_at(query, centre, 0.5F, aim);
    double square = 0;
    int32_t sum = 0;
    int32_t magnitude = 0;
    for (size_t i = 0; i < aim->dimensions; i++) {
        double gap = query[i] - 0.5 * centre[i];
        require(fabs(gap / aim->step - aim->steps[i]) <= 0.501, "rounds to steps", kernel, job);
        square += gap * gap;
        sum += aim->steps[i];
        magnitude += abs(aim->steps[i]);
    }
    require(fabs(square / aim->square - 1) < 1e-5 && sum == aim->sum && magnitude == aim->magnitude,
            "totals the steps", kernel, job);
}

static void check_block(const rt_kernel *kernel, const rt_aim *aim, uint8_t *block,
                        const rt_distance_job *job) {
    /* A base of 2 and a scale of 1: slots pass if they agree in half the magnitude or more. */
    for (size_t slot = 0; slot < RT_BLOCK_SLOTS; slot++)
        memcpy(block + 4 * slot, &(uint32_t){0x40003f80}, 4);
    uint16_t sums[RT_BLOCK_SLOTS];
    uint32_t mask =
        kernel->sift(aim, block, 0, aim->step * (0.5F - (float)aim->magnitude), 2, sums);
    for (size_t slot = 0; slot < RT_BLOCK_SLOTS; slot++) {
        int32_t agreeing = 0;
        for (size_t i = 0; i < aim->dimensions; i++) {
            uint8_t byte = block[4 * RT_BLOCK_SLOTS + i / 4 * 16 + slot % 8 * 2 + slot / 8 % 2];
            bool sign = byte >> (slot / 16 * 4 + i % 4) & 1;
            agreeing += sign == (aim->steps[i] > 0) ? abs(aim->steps[i]) : 0;
        }
        require(sums[slot] == agreeing, "sums the steps that agree", kernel, job);
        require((mask >> slot & 1) == (2 * agreeing >= aim->magnitude), "passes the near slots",
                kernel, job);
    }
}

static void check_codes(const rt_kernel *kernel, size_t dimensions) {
    static float residual[MAX_CODED];
    static uint8_t room[7 * MAX_CODED];
    const rt_distance_job job = {.dimensions = dimensions};
    rt_aim aim = {.dimensions = dimensions,
                  .residual = residual,
                  .steps = (int8_t *)room,
                  .parts = room + MAX_CODED,
                  .tables = room + 3 * MAX_CODED};
    check_aim(kernel, &aim, &job);
    uint8_t *block = malloc(rt_block_bytes(dimensions));
    if (!block) abort();
    for (size_t i = 0; i < rt_block_bytes(dimensions); i++) block[i] = (uint8_t)next_random();
    check_block(kernel, &aim, block, &job);
    for (unsigned bits = 2; bits <= 4; bits += 2) {
        size_t len = dimensions / 8 * bits;
        const uint8_t *extra = block + rt_block_bytes(dimensions) - len;
        int32_t sum = 0;
        for (size_t i = 0; i < dimensions; i++)
            sum += aim.steps[i] * (extra[i % len] >> i / len * bits & ((1 << bits) - 1));
        require(kernel->sum_extra(&aim, extra, bits) == sum, "sums the extra bits", kernel, &job);
    }
    free(block);
}

int main(void) {
    const char *seed = getenv("RAMET_TEST_SEED");
    state = seed ? strtoull(seed, NULL, 10) : 1;
    printf("seed %llu\n", (unsigned long long)state);
    for (size_t i = 0; rt_kernel_at(i); i++) {
        const rt_kernel *kernel = rt_kernel_at(i);
        for (size_t size = 1; size <= MAX_DIMENSIONS; size = size < 48 ? size + 1 : 2 * size - 1) {
            for (unsigned n = 0; n <= 8; n += n ? n : 1) check_size(kernel, size, (rt_number)n);
        }
        check_every_half(kernel);
        for (size_t size = RT_CODE_STEP; size < MAX_CODED; size *= 3) check_codes(kernel, size);
        check_codes(kernel, MAX_CODED);
        printf("%s: passed\n", kernel->name);
    }
    return 0;
}
