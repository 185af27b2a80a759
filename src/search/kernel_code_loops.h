/* The loops over the codes of a vector index, which each instruction set compiles for itself.
 * Beside what kernel_loops.h needs, its file first defines:
 *
 *   larger(a, b)              of each pair of lanes
 *   load_sums(src)            LANES 16-bit sums, as floats
 *   mask_at_most(a, b)        a bit for each lane where a <= b
 *   bytes                     a vector of bytes, in parts of 16
 *   look_up(tables, places)   in each part, the bytes at those places
 *   spread(src)               eight bytes at the start of each part
 *   partial_sums              four 32-bit sums
 *   add_products(sums, codes, steps)   adds 16 products to them
 */
#include <math.h>
#include <string.h>

#include "search/kernels.h"

typedef uint32_t lane_words __attribute__((vector_size(sizeof(lanes))));
typedef uint16_t pairs __attribute__((vector_size(sizeof(bytes))));
typedef uint16_t eight_sums __attribute__((vector_size(16)));

enum { PARTS = sizeof(bytes) / 16, MOST_STEPS = 63 /* Four of them fit a byte. */ };

INLINE bytes load_bytes(const void *src) {
    bytes loaded;
    memcpy(&loaded, src, sizeof loaded);
    return loaded;
}

INLINE void fill_tables(rt_aim *aim) {
#define FOUR_TIMES(...)                                                                            \
    { __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__ }
    static const uint8_t places[4][64] = {
        FOUR_TIMES(0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1),
        FOUR_TIMES(2, 2, 3, 3, 2, 2, 3, 3, 2, 2, 3, 3, 2, 2, 3, 3),
        FOUR_TIMES(4, 4, 4, 4, 5, 5, 5, 5, 4, 4, 4, 4, 5, 5, 5, 5),
        FOUR_TIMES(6, 6, 6, 6, 6, 6, 6, 6, 7, 7, 7, 7, 7, 7, 7, 7)};
    const uint8_t *parts = aim->parts;
    uint8_t *tables = aim->tables;
    for (size_t at = 0, end = aim->dimensions; at < end; at += 4 * PARTS) {
        bytes from = spread(parts + 2 * at);
        bytes sums = look_up(from, load_bytes(places[0])) + look_up(from, load_bytes(places[1])) +
                     look_up(from, load_bytes(places[2])) + look_up(from, load_bytes(places[3]));
        memcpy(tables + 4 * at, &sums, sizeof sums);
    }
}

/* Plain loops, which compilers turn into vectors. */
INLINE void round_steps(rt_aim *aim, float per_step) {
    size_t count = aim->dimensions / RT_CODE_STEP * RT_CODE_STEP;
    const float *restrict residual = aim->residual;
    int8_t *restrict steps = aim->steps;
    uint8_t *restrict parts = aim->parts;
    uint16_t all_below = 0;
    uint16_t all_above = 0;
    for (size_t i = 0; i < count; i++) {
        steps[i] = (int8_t)((int32_t)(residual[i] * per_step + 64.5F) - 64);
    }
    for (size_t i = 0; i < count; i++) {
        uint8_t above = steps[i] > 0 ? (uint8_t)steps[i] : 0;
        uint8_t below = (uint8_t)(above - steps[i]);
        parts[2 * i] = below;
        parts[2 * i + 1] = above;
        all_below += below;
        all_above += above;
    }
    aim->sum = all_above - all_below;
    aim->magnitude = all_above + all_below;
}

TARGET static void aim_at(const float *query, const int8_t *centre, float scale, rt_aim *aim) {
    lanes squares[4] = {0};
    lanes peaks[4] = {0};
    float *residual = aim->residual;
    for (size_t at = 0, end = aim->dimensions; at < end;) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++, at += LANES) {
            lanes gap =
                load(query + at, RT_NUMBER_FLOAT) - load(centre + at, RT_NUMBER_INT8) * scale;
            memcpy(residual + at, &gap, sizeof gap);
            squares[i] = multiply_add(gap, gap, squares[i]);
            peaks[i] = larger(peaks[i], (lanes)((lane_words)gap & 0x7fffffff));
        }
    }
    float sums[4];
    sum_four(squares, sums);
    aim->square = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    lanes peak = larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3]));
    /* The sizes of all steps, each rounded up, must stay within 16 bits. */
    float count = (float)aim->dimensions;
    float step = sqrtf(count * aim->square) / (UINT16_MAX - count / 2);
    for (size_t i = 0; i < LANES; i++) {
        float wanted = peak[i] * (1.0F / MOST_STEPS);
        step = wanted > step ? wanted : step;
    }
    bool usable = step > 1e-30F && step < INFINITY;
    if (!isfinite(aim->square)) memset(residual, 0, aim->dimensions * sizeof *residual);
    aim->step = usable ? step : 0;
    round_steps(aim, usable ? 1 / step : 0);
    fill_tables(aim);
}

/* `whole` sums pairs of bytes as 16-bit numbers, and `high` their upper bytes alone. */
INLINE void store_sums(pairs whole, pairs high, uint16_t *out) {
    union {
        pairs all;
        eight_sums parts[PARTS];
    } even = {whole - (high << 8)}, odd = {high};
#pragma GCC unroll 4
    for (size_t i = 1; i < PARTS; i++) {
        even.parts[0] += even.parts[i];
        odd.parts[0] += odd.parts[i];
    }
    memcpy(out, even.parts, sizeof(eight_sums));
    memcpy(out + 8, odd.parts, sizeof(eight_sums));
}

TARGET static uint32_t sift(const rt_aim *aim, const uint8_t *block, uintptr_t ahead, float offset,
                            float room, uint16_t *sums) {
    enum { FACTOR_BYTES = RT_BLOCK_SLOTS * sizeof(uint32_t), LINE = 64 };
    const uint8_t *tables = aim->tables;
    const uint8_t *signs = block + FACTOR_BYTES;
    pairs totals[4] = {0};
    __builtin_prefetch((const void *)ahead);
    __builtin_prefetch((const void *)(ahead + LINE));
    for (size_t line = 0, end = 4 * aim->dimensions; line < end; line += LINE) {
        __builtin_prefetch((const void *)(ahead + FACTOR_BYTES + line));
#pragma GCC unroll 4
        for (size_t at = 0; at < LINE; at += sizeof(bytes)) {
            bytes table = load_bytes(tables + line + at);
            bytes codes = load_bytes(signs + line + at);
            pairs first = (pairs)look_up(table, codes & 15);
            pairs second = (pairs)look_up(table, (bytes)((pairs)codes >> 4) & 15);
            totals[0] += first;
            totals[1] += first >> 8;
            totals[2] += second;
            totals[3] += second >> 8;
        }
    }
    store_sums(totals[0], totals[1], sums);
    store_sums(totals[2], totals[3], sums + 16);
    const lanes zero = {0};
    uint32_t mask = 0;
#pragma GCC unroll 8
    for (size_t at = 0; at < RT_BLOCK_SLOTS; at += LANES) {
        lane_words factors;
        memcpy(&factors, block + at * sizeof(uint32_t), sizeof factors);
        lanes along = multiply_add(load_sums(sums + at), zero + 2 * aim->step, zero + offset);
        lanes most = multiply_add((lanes)(factors << 16), along, zero + room);
        mask |= mask_at_most((lanes)(factors & 0xffff0000), most) << at;
    }
    return mask;
}

INLINE int32_t sum_extra_as(const rt_aim *aim, const uint8_t *extra, unsigned bits) {
    size_t len = aim->dimensions / 8 * bits;
    unsigned parts = 8 / bits;
    partial_sums sums = {0};
    for (size_t at = 0; at < len; at += sizeof(rt_sixteen)) {
        eight_sums codes;
        memcpy(&codes, extra + at, sizeof codes);
#pragma GCC unroll 4
        for (unsigned part = 0; part < parts; part++) {
            rt_sixteen own = (rt_sixteen)(codes >> part * bits) & (uint8_t)((1U << bits) - 1);
            sums = add_products(sums, own, aim->steps + part * len + at);
        }
    }
    int32_t four[4];
    memcpy(four, &sums, sizeof four);
    return four[0] + four[1] + four[2] + four[3];
}

TARGET static int32_t sum_extra(const rt_aim *aim, const uint8_t *extra, unsigned bits) {
    return bits == 4 ? sum_extra_as(aim, extra, 4) : sum_extra_as(aim, extra, 2);
}
