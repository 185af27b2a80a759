/* Statistics: the least and greatest value, in the order that Parquet defines for each type. */
#include "format/parquet/encode.h"

enum {
    WHOLE_BYTES = 40,  /* Byte arrays up to this long are never shortened. */
    TELLING_BYTES = 12 /* What a shortened bound keeps after the part that both bounds share. */
};

enum { UNORDERED, ASCENDING, DESCENDING };

bool rt_pq_has_bounds(const rt_pq_node *leaf) {
    return leaf->rep == 0 && !leaf->is_stamps && leaf->type->id != RT_NULL &&
           leaf->storage.width <= RT_PQ_MAX_BOUND_BYTES;
}

static bool is_number(const rt_pq_node *leaf) {
    return leaf->storage.physical < RT_PQ_BYTE_ARRAY || leaf->type->id == RT_FLOAT16;
}

/* Maps the bits of a number to an integer of the same order. The map is its own inverse. */
typedef struct {
    int64_t always;
    int64_t if_negative;
} ordering;

/* A number is compared in the high bytes of a word, whatever its width. */
static ordering ordering_of(const rt_pq_node *leaf) {
    rt_type_id id = leaf->type->id;
    int64_t magnitude = INT64_MAX & (int64_t)(UINT64_MAX << (64 - 8 * leaf->storage.width));
    return (ordering){id == RT_UINT32 || id == RT_UINT64 ? INT64_MIN : 0,
                      rt_is_float(id) ? magnitude : 0};
}

static inline int64_t reorder(ordering order, int64_t bits) {
    return bits ^ order.always ^ (bits >> 63 & order.if_negative);
}

RT_PQ_SPECIALISED int64_t key_of(ordering order, const uint8_t *items, size_t width, size_t index) {
    return reorder(order, (int64_t)(rt_pq_item(items, width, index) << (64 - 8 * width)));
}

RT_PQ_SPECIALISED void scan_keys(ordering order, rt_pq_slice values, size_t width,
                                 int64_t keys[2]) {
    int64_t min = INT64_MAX;
    int64_t max = INT64_MIN;
    for (size_t i = 0; i < values.count; i++) {
        int64_t key = key_of(order, values.items, width, i);
        min = RT_MIN(min, key);
        max = RT_MAX(max, key);
    }
    keys[0] = min;
    keys[1] = max;
}

static rt_pq_bound number_bound(uint64_t high_bits, size_t width) {
    rt_pq_bound bound = {.len = (uint8_t)width};
    rt_store64(bound.data, high_bits >> (64 - 8 * width));
    return bound;
}

static rt_pq_bounds number_bounds(const rt_pq_node *leaf, rt_pq_slice values) {
    const size_t width = leaf->storage.width;
    const ordering order = ordering_of(leaf);
    int64_t keys[2];
    switch (width) {
    case 1: scan_keys(order, values, 1, keys); break;
    case 2: scan_keys(order, values, 2, keys); break;
    case 4: scan_keys(order, values, 4, keys); break;
    default: scan_keys(order, values, 8, keys);
    }
    int64_t min = reorder(order, keys[0]);
    int64_t max = reorder(order, keys[1]);
    if (rt_is_float(leaf->type->id)) {
        int64_t exponent_bits = width == 2 ? 5 : width == 4 ? 8 : 11;
        int64_t infinity = INT64_MAX ^ (INT64_MAX >> exponent_bits);
        if ((min & INT64_MAX) > infinity || (max & INT64_MAX) > infinity) {
            return (rt_pq_bounds){.state = RT_PQ_UNBOUNDED};
        }
        /* A bound of zero covers both its signs. */
        if (min == 0) min = INT64_MIN;
        if (max == INT64_MIN) max = 0;
    }
    return (rt_pq_bounds){RT_PQ_BOUNDED, number_bound((uint64_t)min, width),
                          number_bound((uint64_t)max, width)};
}

/* Byte arrays order as unsigned bytes, but a decimal's first byte has a sign. */
static inline int compare_arrays(rt_bytes a, rt_bytes b, uint8_t sign) {
    if (a.len && b.len && *a.data != *b.data) return (*a.data ^ sign) - (*b.data ^ sign);
    return rt_bytes_compare(a, b);
}

static bool inside_character(rt_bytes text, size_t at) {
    return at < text.len && (text.data[at] & 0xc0) == 0x80;
}

/* A value of at most `limit` bytes that is no less than `value` if `upper`, and else no greater.
 * Text stays valid UTF-8. False if there is none. */
static bool shorten(rt_bytes value, size_t limit, bool text, bool upper, rt_pq_bound *out) {
    size_t len = RT_MIN(value.len, limit);
    bool shortened = len < value.len;
    for (; shortened && len > 0; len--) {
        uint8_t last = value.data[len - 1];
        bool can_grow = text ? last != 0x7f && last != 0xbf : last != 0xff;
        if (!(text && inside_character(value, len)) && (can_grow || !upper)) break;
    }
    *out = (rt_pq_bound){.len = (uint8_t)len, .shortened = shortened};
    rt_copy(out->data, value.data, len);
    if (!shortened || !upper) return true;
    if (len > 0) out->data[len - 1]++;
    return len > 0;
}

static rt_pq_bounds array_bounds(const rt_pq_node *leaf, rt_pq_slice values) {
    const bool varying = leaf->storage.physical == RT_PQ_BYTE_ARRAY;
    const uint8_t sign = rt_is_decimal(leaf->type->id) ? 0x80 : 0;
    rt_bytes value = {varying ? values.bytes.data : values.items, 0};
    rt_bytes min = value;
    rt_bytes max = value;
    for (size_t i = 0; i < values.count; i++, value.data += value.len) {
        value.len = varying ? rt_load32(values.items + i * 4) : leaf->storage.width;
        if (i == 0 || compare_arrays(value, min, sign) < 0) min = value;
        if (i == 0 || compare_arrays(value, max, sign) > 0) max = value;
    }
    size_t limit = RT_PQ_MAX_BOUND_BYTES;
    if (varying && RT_MAX(min.len, max.len) > WHOLE_BYTES) {
        size_t shared = 0;
        size_t most = RT_MIN(RT_MIN(min.len, max.len), limit - TELLING_BYTES);
        while (shared < most && min.data[shared] == max.data[shared]) shared++;
        limit = shared + TELLING_BYTES;
    }
    rt_pq_bounds bounds;
    bool text = rt_is_string(leaf->type->id);
    shorten(min, limit, text, false, &bounds.min);
    bounds.state = shorten(max, limit, text, true, &bounds.max) ? RT_PQ_BOUNDED : RT_PQ_UNBOUNDED;
    return bounds;
}

rt_pq_bounds rt_pq_bounds_of(const rt_pq_node *leaf, rt_pq_slice values) {
    if (values.count == 0) return (rt_pq_bounds){.state = RT_PQ_NO_VALUES};
    return is_number(leaf) ? number_bounds(leaf, values) : array_bounds(leaf, values);
}

static int compare(const rt_pq_node *leaf, const rt_pq_bound *a, const rt_pq_bound *b) {
    if (!is_number(leaf)) {
        return compare_arrays((rt_bytes){a->data, a->len}, (rt_bytes){b->data, b->len},
                              rt_is_decimal(leaf->type->id) ? 0x80 : 0);
    }
    int64_t a_key = key_of(ordering_of(leaf), a->data, leaf->storage.width, 0);
    int64_t b_key = key_of(ordering_of(leaf), b->data, leaf->storage.width, 0);
    return (a_key > b_key) - (a_key < b_key);
}

void rt_pq_bounds_merge(const rt_pq_node *leaf, const rt_pq_bounds *part, rt_pq_bounds *whole) {
    if (part->state > whole->state) {
        *whole = *part;
    } else if (part->state == RT_PQ_BOUNDED && whole->state == RT_PQ_BOUNDED) {
        if (compare(leaf, &part->min, &whole->min) < 0) whole->min = part->min;
        if (compare(leaf, &part->max, &whole->max) > 0) whole->max = part->max;
    }
}

static int boundary_order(const rt_pq_node *leaf, const rt_pq_written_page *pages, size_t count) {
    bool ascends = true;
    bool descends = true;
    const rt_pq_bounds *previous = NULL;
    for (size_t i = 0; i < count; i++) {
        const rt_pq_bounds *bounds = &pages[i].bounds;
        if (bounds->state == RT_PQ_NO_VALUES) continue;
        int by_min = previous ? compare(leaf, &previous->min, &bounds->min) : 0;
        int by_max = previous ? compare(leaf, &previous->max, &bounds->max) : 0;
        ascends &= by_min <= 0 && by_max <= 0;
        descends &= by_min >= 0 && by_max >= 0;
        previous = bounds;
    }
    return ascends ? ASCENDING : descends ? DESCENDING : UNORDERED;
}

void rt_pq_put_column_index(const rt_pq_node *leaf, const rt_pq_written_page *pages, size_t count,
                            rt_buf *out) {
    rt_thrift index = rt_thrift_begin(out);
    rt_thrift_list(&index, 1, RT_THRIFT_TRUE, count);
    for (size_t i = 0; i < count; i++) {
        rt_put_u8(out, pages[i].bounds.state == RT_PQ_NO_VALUES ? RT_THRIFT_TRUE : RT_THRIFT_FALSE);
    }
    for (int upper = 0; upper < 2; upper++) {
        rt_thrift_list(&index, 2 + upper, RT_THRIFT_BINARY, count);
        for (size_t i = 0; i < count; i++) {
            const rt_pq_bound *bound = upper ? &pages[i].bounds.max : &pages[i].bounds.min;
            rt_put_bytes(out, (rt_bytes){bound->data, bound->len});
        }
    }
    rt_thrift_i32(&index, 4, boundary_order(leaf, pages, count));
    rt_thrift_list(&index, 5, RT_THRIFT_I64, count);
    for (size_t i = 0; i < count; i++) rt_put_varint(out, rt_zigzag((int64_t)pages[i].null_count));
    rt_thrift_end(&index);
}
