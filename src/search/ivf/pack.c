/* Quantising vectors, and laying them out as lists. */
#include <math.h>
#include <stdlib.h>

#include "search/ivf/list.h"

/* With both, a list fits a page of a sorted file. */
enum { MOST_CODE_BYTES = 1 << 20, MOST_ROWS = 1 << 18 };

rt_centre rt_centre_of(const float *vector, size_t dimensions, int8_t *numbers) {
    float peak = 1e-30F;
    for (size_t i = 0; i < dimensions; i++) peak = RT_MAX(peak, fabsf(vector[i]));
    for (size_t i = 0; i < dimensions; i++)
        numbers[i] = (int8_t)lrintf(vector[i] / peak * INT8_MAX);
    return (rt_centre){peak / INT8_MAX, numbers};
}

/* How many codes of a row fit a quarter of it. */
static double codes_in_quarter(rt_coding coding, size_t row_bytes) {
    /* A row has a share of a centre and of a last block that is not full. Each of its codes comes
     * with its number and factors. */
    size_t shared = 2 + coding.dimensions / 32;
    size_t each = coding.dimensions / 8 * (1 + coding.bits) + 20;
    return ((double)row_bytes / 4 - (double)shared) / (double)each;
}

rt_coding rt_coding_for(size_t dimensions, size_t row_bytes, double *seconds) {
    /* A second list saves more than a third and a fourth bit do. */
    rt_coding coding = {dimensions, 4};
    if (codes_in_quarter(coding, row_bytes) < 2) coding.bits = 2;
    if (codes_in_quarter(coding, row_bytes) < 1 &&
        codes_in_quarter((rt_coding){dimensions, 0}, row_bytes) >= 1) {
        coding.bits = 0;
    }
    *seconds = codes_in_quarter(coding, row_bytes) - 1;
    return coding;
}

/* Packs the levels of RT_CODE_STEP dimensions from `first` on. */
static void put_levels(rt_coding coding, const uint8_t *levels, size_t first, uint8_t *code) {
    for (size_t at = 0; at < RT_CODE_STEP; at += 8) {
        uint64_t signs = rt_load64(levels + at) >> coding.bits & 0x0101010101010101;
        code[(first + at) / 8] = (uint8_t)(signs * 0x0102040810204080 >> 56);
    }
    size_t len = coding.dimensions / 8 * coding.bits;
    uint8_t *extra = code + coding.dimensions / 8;
    uint64_t low = 0x0101010101010101U * ((1U << coding.bits) - 1);
    for (size_t at = 0; len && at < RT_CODE_STEP; at += 8) {
        uint8_t *dst = extra + (first + at) % len;
        size_t shift = (first + at) / len * coding.bits;
        rt_store64(dst, (shift ? rt_load64(dst) : 0) | (rt_load64(levels + at) & low) << shift);
    }
}

void rt_encode(rt_coding coding, rt_centre centre, float *vector, float *spare, rt_coded *out) {
    /* The widths of even levels that suit a normal distribution best, in standard deviations. */
    static const float widths[] = {[0] = 1.596F, [2] = 0.586F, [4] = 0.188F};
    size_t count = coding.dimensions;
    for (size_t i = 0; i < count; i++) vector[i] -= centre.scale * (float)centre.numbers[i];
    float square = rt_dot(vector, vector, count);
    float per_level = square > 1e-30F ? sqrtf((float)count / square) / widths[coding.bits] : 0;
    int32_t half = 1 << coding.bits;
    for (size_t first = 0; first < count; first += RT_CODE_STEP) {
        uint8_t levels[RT_CODE_STEP];
        for (size_t i = 0; i < RT_CODE_STEP; i++) {
            int32_t level = (int32_t)(vector[first + i] * per_level + (float)half);
            level = level < 0 ? 0 : level;
            level = level < 2 * half ? level : 2 * half - 1;
            levels[i] = (uint8_t)level;
            spare[first + i] = (float)(level - half) + 0.5F;
        }
        put_levels(coding, levels, first, out->code);
    }
    /* Each scale makes its code's estimate of a product unbiased. */
    float along = rt_dot(vector, spare, count);
    for (size_t i = 0; i < count; i++) spare[i] = copysignf(0.5F, spare[i]);
    out->base = square + out->offset;
    out->coarse = per_level > 0 ? square / rt_dot(vector, spare, count) : 0;
    out->fine = per_level > 0 ? square / along : 0;
}

static int compare_codes(const rt_coded *a, const rt_coded *b, const rt_coding *coding) {
    return memcmp(&a->base, &b->base, rt_coded_bytes(*coding) - offsetof(rt_coded, base));
}

static int by_code(const void *left, const void *right, void *coding) {
    const rt_coded *a = *(const rt_coded *const *)left;
    const rt_coded *b = *(const rt_coded *const *)right;
    int order = compare_codes(a, b, coding);
    return order ? order : (a->row > b->row) - (a->row < b->row);
}

void rt_coded_sort(rt_coding coding, const rt_coded **vectors, size_t count) {
    qsort_r(vectors, count, sizeof *vectors, by_code, &coding);
}

static uint32_t bits_of(float value) { return rt_load32(&value); }

static void put_slot(rt_coding coding, const rt_coded *vector, size_t slot, uint8_t *blocks) {
    uint8_t *block = blocks + slot / RT_BLOCK_SLOTS * rt_block_bytes(coding.dimensions);
    slot %= RT_BLOCK_SLOTS;
    /* The base is rounded down, so that the estimate errs towards a second look. */
    uint32_t base = bits_of(vector->base) + (vector->base < 0 ? 0xffff : 0);
    rt_store32(block + slot * sizeof base,
               (base & 0xffff0000) | (bits_of(vector->coarse) + 0x8000) >> 16);
    uint8_t *signs = block + RT_BLOCK_SLOTS * sizeof base + slot % 8 * 2 + slot / 8 % 2;
    for (size_t i = 0; i < coding.dimensions / 8; i++) {
        signs[32 * i] |= (uint8_t)((vector->code[i] & 15) << slot / 16 * 4);
        signs[32 * i + 16] |= (uint8_t)(vector->code[i] >> 4 << slot / 16 * 4);
    }
}

static bool starts_slot(rt_coding coding, const rt_coded *const *vectors, size_t index) {
    return index == 0 || compare_codes(vectors[index - 1], vectors[index], &coding) != 0;
}

size_t rt_list_pack(rt_coding coding, rt_centre centre, const rt_coded *const *vectors,
                    size_t count, rt_buf *out) {
    size_t slots = 0;
    size_t rows = 0;
    while (rows < RT_MIN(count, MOST_ROWS) && slots * rt_coded_bytes(coding) < MOST_CODE_BYTES) {
        slots += starts_slot(coding, vectors, rows++);
    }
    rt_put_u32(out, (uint32_t)slots);
    rt_put_u32(out, (uint32_t)rows);
    rt_put_u32(out, bits_of(centre.scale));
    rt_put(out, centre.numbers, coding.dimensions);
    size_t blocks = out->len;
    rt_put_zeros(out,
                 (slots + RT_BLOCK_SLOTS - 1) / RT_BLOCK_SLOTS * rt_block_bytes(coding.dimensions));
    for (size_t i = 0, slot = 0; i < rows && !out->failed; i++) {
        if (!starts_slot(coding, vectors, i)) continue;
        put_slot(coding, vectors[i], slot++, out->data + blocks);
        rt_put_u32(out, (uint32_t)i);
        rt_put_u32(out, bits_of(vectors[i]->base));
        rt_put_u32(out, bits_of(vectors[i]->fine));
        rt_put(out, vectors[i]->code + coding.dimensions / 8, coding.dimensions / 8 * coding.bits);
    }
    for (size_t i = 0; i < rows; i++) rt_put_u32(out, vectors[i]->row);
    return rows;
}
