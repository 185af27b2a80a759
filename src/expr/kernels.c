/* A number kernel compares 64 values into bytes, in a loop without branches that the compiler turns
 * into vector code, and packs the bytes into one word. */
#include "expr/kernels.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

typedef enum { LANE_8, LANE_16, LANE_32, LANE_64, LANE_128, LANE_FLOAT, LANE_DOUBLE } lane;

/* An integer is inside if it is at most `width` above `low`, in the wrapping arithmetic of its
 * lane. That holds for signed and unsigned ones alike. */
typedef struct {
    lane lane;
    rt_uwide low;
    rt_uwide width;
    rt_real_span reals;
} number_test;

INLINE bool holds(lane kind, const void *values, size_t i, const number_test *test) {
    switch (kind) {
    case LANE_8:
        return (uint8_t)(((const uint8_t *)values)[i] - (uint8_t)test->low) <= (uint8_t)test->width;
    case LANE_16:
        return (uint16_t)(((const uint16_t *)values)[i] - (uint16_t)test->low) <=
               (uint16_t)test->width;
    case LANE_32:
        return ((const uint32_t *)values)[i] - (uint32_t)test->low <= (uint32_t)test->width;
    case LANE_64:
        return ((const uint64_t *)values)[i] - (uint64_t)test->low <= (uint64_t)test->width;
    case LANE_128: {
        rt_uwide value;
        memcpy(&value, (const uint8_t *)values + i * sizeof value, sizeof value);
        return value - test->low <= test->width;
    }
    case LANE_FLOAT: {
        float value = ((const float *)values)[i];
        return ((value >= (float)test->reals.low) & (value <= (float)test->reals.high)) |
               ((value != value) & test->reals.nan);
    }
    default: {
        double value = ((const double *)values)[i];
        return ((value >= test->reals.low) & (value <= test->reals.high)) |
               ((value != value) & test->reals.nan);
    }
    }
}

/* Bytes of 0 or 1 as the bits of a word. */
INLINE uint64_t pack_flags(const uint8_t flags[64]) {
    uint64_t word = 0;
#ifdef __x86_64__
    for (size_t i = 0; i < 64; i += 16) {
        __m128i tops = _mm_slli_epi16(_mm_loadu_si128((const void *)(flags + i)), 7);
        word |= (uint64_t)_mm_movemask_epi8(tops) << i;
    }
#else
    for (size_t i = 0; i < 64; i += 8)
        word |= (rt_load64(flags + i) * UINT64_C(0x0102040810204080) >> 56) << i;
#endif
    return word;
}

INLINE void test_lane(lane kind, const void *values, size_t length, number_test test,
                      uint64_t *hits) {
    size_t row = 0;
    for (; length - row >= 64; row += 64) {
        uint8_t flags[64];
        for (size_t i = 0; i < 64; i++) flags[i] = holds(kind, values, row + i, &test);
        hits[row / 64] |= pack_flags(flags);
    }
    for (; row < length; row++) {
        hits[row / 64] |= (uint64_t)holds(kind, values, row, &test) << row % 64;
    }
}

/* Each case passes a constant, so that it gets a loop of its own. */
INLINE void test_lanes(const void *values, size_t length, const number_test *test, uint64_t *hits) {
    switch (test->lane) {
    case LANE_8: test_lane(LANE_8, values, length, *test, hits); break;
    case LANE_16: test_lane(LANE_16, values, length, *test, hits); break;
    case LANE_32: test_lane(LANE_32, values, length, *test, hits); break;
    case LANE_64: test_lane(LANE_64, values, length, *test, hits); break;
    case LANE_128: test_lane(LANE_128, values, length, *test, hits); break;
    case LANE_FLOAT: test_lane(LANE_FLOAT, values, length, *test, hits); break;
    case LANE_DOUBLE: test_lane(LANE_DOUBLE, values, length, *test, hits); break;
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void
test_lanes_avx2(const void *values, size_t length, const number_test *test, uint64_t *hits) {
    test_lanes(values, length, test, hits);
}
#endif

static void test_numbers(const rt_column *column, const number_test *test, uint64_t *hits) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        test_lanes_avx2(column->values.data, column->length, test, hits);
        return;
    }
#endif
    test_lanes(column->values.data, column->length, test, hits);
}

static bool test_steps(const rt_column *column, const rt_span *span, uint64_t *hits) {
    const rt_type *type = column->type;
    rt_wide low = 0;
    rt_wide high = 0;
    if (!rt_type_has_steps(type) || type->width > 16) return false;
    if (!rt_span_steps(span, type, &low, &high)) return false;
    number_test test = {.lane = (lane)__builtin_ctzll(type->width),
                        .low = (rt_uwide)low,
                        .width = (rt_uwide)high - (rt_uwide)low};
    if (low <= high) test_numbers(column, &test, hits);
    return true;
}

static void test_bits(const rt_column *column, const rt_span *span, uint64_t *hits) {
    for (int bit = 0; bit < 2; bit++) {
        const rt_datum value = {RT_KIND_BOOL, .integer = bit};
        if (rt_span_starts_after(span, &value) || rt_span_ends_before(span, &value)) continue;
        for (size_t i = 0; i < rt_mask_words(column->length); i++) {
            uint64_t word = rt_mask_word(column->values.data, column->length, i);
            hits[i] |= bit ? word : ~word;
        }
    }
}

/* Most values differ from a bound in their first bytes, which is found without a call. */
INLINE int compare_bytes(rt_bytes a, rt_bytes b) {
    size_t shared = RT_MIN(a.len, b.len);
    for (size_t i = 0; i < RT_MIN(shared, 8); i++) {
        if (a.data[i] != b.data[i]) return a.data[i] - b.data[i];
    }
    return shared <= 8 ? (a.len > b.len) - (a.len < b.len) : rt_bytes_compare(a, b);
}

/* Most rows differ in their length or in their last eight bytes, which is found without a branch.
 * Ids and paths share their beginnings far more often than their ends. */
INLINE void test_equal(const rt_column *column, size_t width, rt_bytes wanted, uint64_t *hits) {
    const uint8_t *offsets = column->offsets.data;
    const size_t known = RT_MIN(wanted.len, 8);
    const uint64_t counted = known ? UINT64_MAX << (64 - 8 * known) : 0;
    uint64_t tail = 0;
    if (known) memcpy((uint8_t *)&tail + 8 - known, wanted.data + wanted.len - known, known);
    for (size_t first = 0; first < column->length; first += 64) {
        const size_t count = RT_MIN(column->length - first, 64);
        const bool sifts = rt_uint_at(offsets, width, first) >= 8;
        uint64_t word = sifts ? 0 : UINT64_MAX >> (64 - count);
        for (size_t i = count; sifts && i-- > 0;) {
            size_t end = rt_uint_at(offsets, width, first + i + 1);
            size_t len = end - rt_uint_at(offsets, width, first + i);
            uint64_t differing = (rt_load64(column->values.data + end - 8) ^ tail) & counted;
            word = 2 * word + !(differing | (len ^ wanted.len));
        }
        for (uint64_t rest = sifts && wanted.len <= 8 ? 0 : word; rest; rest &= rest - 1) {
            rt_bytes item = rt_column_item(column, first + (size_t)__builtin_ctzll(rest));
            word ^= rt_bytes_equal(item, wanted) ? 0 : rest & -rest;
        }
        hits[first / 64] |= word;
    }
}

static void test_bytes(const rt_column *column, const rt_span *span, uint64_t *hits) {
    if (rt_span_is_point(span)) {
        if (column->type->width == 4) {
            test_equal(column, 4, span->low.bytes, hits);
        } else {
            test_equal(column, 8, span->low.bytes, hits);
        }
        return;
    }
    bool no_low = span->low.kind == RT_KIND_NULL;
    bool no_high = span->high.kind == RT_KIND_NULL;
    for (size_t row = 0; row < column->length; row++) {
        rt_bytes item = rt_column_item(column, row);
        bool inside = (no_low || compare_bytes(item, span->low.bytes) >= span->low_open) &&
                      (no_high || compare_bytes(span->high.bytes, item) >= span->high_open);
        hits[row / 64] |= (uint64_t)inside << row % 64;
    }
}

static bool test_span(const rt_column *column, const rt_span *span, uint64_t *hits) {
    const rt_type *type = column->type;
    if (type->id == RT_BOOL) {
        test_bits(column, span, hits);
    } else if (type->layout == RT_LAYOUT_BYTES) {
        test_bytes(column, span, hits);
    } else if (type->id == RT_FLOAT32 || type->id == RT_FLOAT64) {
        number_test test = {.lane = type->id == RT_FLOAT32 ? LANE_FLOAT : LANE_DOUBLE,
                            .reals = rt_span_reals(span, type)};
        test_numbers(column, &test, hits);
    } else {
        return test_steps(column, span, hits);
    }
    return true;
}

static void look_up(const rt_column *column, const rt_map *points, uint64_t *hits) {
    size_t width = column->type->width;
    bool fixed = column->type->layout == RT_LAYOUT_FIXED;
    for (size_t row = 0; row < column->length; row++) {
        rt_bytes item = fixed ? (rt_bytes){column->values.data + row * width, width}
                              : rt_column_item(column, row);
        hits[row / 64] |= (uint64_t)(rt_map_find(points, item) != NULL) << row % 64;
    }
}

bool rt_kernel_within(const rt_node *node, const rt_column *column, uint64_t *hits) {
    if (column->type->id == RT_DICTIONARY) return false;
    if (node->points) {
        look_up(column, node->points, hits);
        return true;
    }
    if (node->spans.count > RT_FEW_SPANS) return false;
    for (size_t i = 0; i < node->spans.count; i++) {
        if (!test_span(column, &node->spans.items[i], hits)) return false;
    }
    return true;
}

INLINE void keep_entries(const rt_column *column, size_t width, const uint8_t *kept,
                         uint64_t *mask) {
    const uint8_t *indices = column->values.data;
    /* The index of a null may be anything. */
    bool all = column->null_count == 0 &&
               rt_bits_count((const uint8_t *)mask, column->length) > column->length / 4;
    for (size_t i = 0; i < rt_mask_words(column->length); i++) {
        uint64_t word = 0;
        if (all && mask[i] && 64 * i + 64 <= column->length) {
            for (size_t first = 0; first < 64; first += 8) {
                uint64_t byte = 0;
                for (size_t k = 8; k-- > 0;)
                    byte = 2 * byte + kept[rt_uint_at(indices, width, 64 * i + first + k)];
                word |= byte << first;
            }
        } else {
            for (uint64_t rest = mask[i]; rest; rest &= rest - 1) {
                size_t bit = (size_t)__builtin_ctzll(rest);
                word |= (uint64_t)kept[rt_uint_at(indices, width, 64 * i + bit)] << bit;
            }
        }
        mask[i] &= word;
    }
}

void rt_kernel_entries(const rt_column *column, const uint8_t *kept, uint64_t *mask) {
    switch (column->type->width) {
    case 1: keep_entries(column, 1, kept, mask); break;
    case 4: keep_entries(column, 4, kept, mask); break;
    default: keep_entries(column, column->type->width, kept, mask);
    }
}
