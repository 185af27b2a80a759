#include "support/columns.h"

#include <stdio.h>

#include "arrow/digest.h"
#include "arrow/select.h"
#include "support/check.h"

#pragma GCC diagnostic error "-Wswitch"

#define PICK(rng, choices) ((choices)[test_below(rng, RT_COUNT(choices))])

enum { MOST_CHILDREN = 3 };

static bool one_in(uint64_t *rng, uint64_t odds) { return test_below(rng, odds) == 0; }

/* Gives a child of any type from `least` up to, but without, `end`. */
static rt_field random_child(uint64_t *rng, rt_type_id least, rt_type_id end, const char *name,
                             int depth) {
    bool nested = depth > 0 && end > RT_LIST && one_in(rng, 2);
    rt_type_id low = nested ? RT_LIST : least;
    rt_type_id high = nested ? end : RT_MIN(end, RT_LIST);
    return test_random_field(rng, low + test_below(rng, high - low), name, depth - 1);
}

static rt_field random_map_entries(uint64_t *rng, int depth) {
    rt_field pair[2];
    pair[0] = random_child(rng, RT_BOOL, RT_LIST, "key", 0);
    pair[1] = random_child(rng, RT_NULL, RT_TYPE_COUNT, "value", depth);
    rt_field entries = {.name = rt_strdup("entries")};
    CHECK_OK(rt_struct_type(pair, 2, &entries.type, &test_err));
    rt_field_release(&pair[0]);
    rt_field_release(&pair[1]);
    return entries;
}

static void random_parameters(uint64_t *rng, int depth, rt_type *draft, rt_field *children) {
    static const char *const ZONES[] = {NULL, NULL, "UTC", "Europe/Paris", "+05:30"};
    static const char *const ITEMS[] = {"item", "item", "element"};
    static const char *const MEMBERS[MOST_CHILDREN] = {"a", "b.c", "d \xc3\xa9"};
    static const int32_t SIZES[] = {0, 1, 2, 3, 5};
    static const int32_t WIDTHS[] = {1, 3, 4, 16, 21};
    switch (draft->id) {
    case RT_NULL:
    case RT_BOOL:
    case RT_INT8:
    case RT_INT16:
    case RT_INT32:
    case RT_INT64:
    case RT_UINT8:
    case RT_UINT16:
    case RT_UINT32:
    case RT_UINT64:
    case RT_FLOAT16:
    case RT_FLOAT32:
    case RT_FLOAT64:
    case RT_DATE32:
    case RT_DATE64:
    case RT_STRING:
    case RT_LARGE_STRING:
    case RT_STRING_VIEW:
    case RT_BINARY:
    case RT_LARGE_BINARY:
    case RT_BINARY_VIEW:
    case RT_TYPE_COUNT: break;
    case RT_DECIMAL128:
    case RT_DECIMAL256:
        draft->precision = 1 + (int32_t)test_below(rng, rt_type_of(draft->id)->precision);
        draft->scale = (int32_t)test_below(rng, draft->precision + 1);
        break;
    case RT_TIME32: draft->unit = test_below(rng, 2); break;
    case RT_TIME64: draft->unit = RAMET_MICROSECOND + test_below(rng, 2); break;
    case RT_TIMESTAMP: draft->zone = PICK(rng, ZONES); /* fall through */
    case RT_DURATION: draft->unit = test_below(rng, 4); break;
    case RT_FIXED_BINARY: draft->size = PICK(rng, WIDTHS); break;
    case RT_FIXED_LIST: draft->size = PICK(rng, SIZES); /* fall through */
    case RT_LIST:
    case RT_LARGE_LIST:
        children[draft->child_count++] =
            random_child(rng, RT_NULL, RT_TYPE_COUNT, PICK(rng, ITEMS), depth);
        break;
    case RT_STRUCT:
        draft->child_count = 1 + test_below(rng, MOST_CHILDREN);
        for (size_t i = 0; i < MOST_CHILDREN && i < draft->child_count; i++) {
            children[i] = random_child(rng, RT_NULL, RT_TYPE_COUNT, MEMBERS[i], depth);
        }
        break;
    case RT_MAP: children[draft->child_count++] = random_map_entries(rng, depth); break;
    case RT_DICTIONARY:
        draft->index = RT_INT8 + test_below(rng, 8);
        draft->ordered = one_in(rng, 3);
        children[draft->child_count++] = one_in(rng, 2)
                                             ? test_random_field(rng, RT_STRING, "", 0)
                                             : random_child(rng, RT_BOOL, RT_DICTIONARY, "", depth);
        /* Arrow IPC has no place for the metadata of a dictionary's values. */
        rt_free((void *)children[0].metadata.data);
        children[0].metadata = (rt_bytes){0};
        break;
    }
}

static rt_bytes random_metadata(uint64_t *rng) {
    rt_buf metadata = {0};
    if (one_in(rng, 6))
        rt_metadata_add(&metadata, rt_str("origin"), rt_str(one_in(rng, 3) ? "" : "caf\xc3\xa9"));
    if (one_in(rng, 10)) {
        rt_metadata_add(&metadata, rt_str("ARROW:extension:name"), rt_str("example.tagged"));
        rt_metadata_add(&metadata, rt_str("ARROW:extension:metadata"), rt_str("{\"v\":1}"));
    }
    CHECK(!metadata.failed);
    return rt_buf_bytes(&metadata);
}

rt_field test_random_field(uint64_t *rng, rt_type_id id, const char *name, int depth) {
    rt_field children[MOST_CHILDREN];
    rt_type draft = {.id = id, .children = children};
    random_parameters(rng, depth, &draft, children);
    rt_field field = {.name = rt_strdup(name), .nullable = id == RT_NULL || !one_in(rng, 4)};
    field.metadata = random_metadata(rng);
    CHECK_OK(rt_type_new(&draft, &field.type, &test_err));
    for (size_t i = 0; i < draft.child_count; i++) rt_field_release(&children[i]);
    return field;
}

rt_field test_random_schema(uint64_t *rng, int depth) {
    rt_field fields[RT_TYPE_COUNT];
    for (rt_type_id id = RT_NULL; id < RT_TYPE_COUNT; id++) {
        char name[16];
        (void)snprintf(name, sizeof name, "c%u", id);
        fields[id] = test_random_field(rng, id, name, depth);
    }
    rt_field schema = {.name = rt_strdup("")};
    if (one_in(rng, 2)) {
        rt_buf metadata = {0};
        rt_metadata_add(&metadata, rt_str("purpose"), rt_str("testing"));
        schema.metadata = rt_buf_bytes(&metadata);
    }
    CHECK_OK(rt_struct_type(fields, RT_TYPE_COUNT, &schema.type, &test_err));
    for (size_t i = 0; i < RT_TYPE_COUNT; i++) rt_field_release(&fields[i]);
    return schema;
}

static void fill_noise(uint64_t *rng, uint8_t *dst, size_t len) {
    for (size_t at = 0; at < len; at += 8) {
        uint64_t word = test_random(rng);
        memcpy(dst + at, &word, RT_MIN(len - at, 8));
    }
}

static uint64_t random_integer(uint64_t *rng, size_t width) {
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    const uint64_t extremes[] = {0, UINT64_MAX, sign, sign - 1};
    if (one_in(rng, 8)) return PICK(rng, extremes);
    return one_in(rng, 2) ? test_below(rng, 200) - 50 : test_random(rng);
}

static uint64_t random_float(uint64_t *rng, size_t width) {
    size_t fraction = width == 2 ? 10 : width == 4 ? 23 : 52;
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    uint64_t infinity = (sign - 1) >> fraction << fraction;
    uint64_t nan = infinity | (uint64_t)1 << (fraction - 1);
    const uint64_t extremes[] = {0, sign, infinity, sign | infinity, nan, 1, infinity - 1};
    if (one_in(rng, 6)) return PICK(rng, extremes);
    uint64_t bits = test_random(rng);
    return (bits & infinity) == infinity ? bits ^ sign >> 1 : bits;
}

static void random_decimal(uint64_t *rng, const rt_type *type, uint8_t *dst) {
    bool greatest = one_in(rng, 8);
    uint32_t limbs[8] = {0};
    for (size_t digits = greatest ? (size_t)type->precision : test_below(rng, type->precision + 1);
         digits; digits--) {
        uint64_t carry = greatest ? 9 : test_below(rng, 10);
        for (size_t i = 0; i < 8; i++, carry >>= 32)
            limbs[i] = (uint32_t)(carry += (uint64_t)limbs[i] * 10);
    }
    if (one_in(rng, 2)) {
        uint64_t carry = 1;
        for (size_t i = 0; i < 8; i++, carry >>= 32) limbs[i] = (uint32_t)(carry += ~limbs[i]);
    }
    memcpy(dst, limbs, type->width);
}

static void random_fixed(uint64_t *rng, const rt_type *type, uint8_t *dst) {
    static const uint64_t PER_SECOND[] = {1, 1000, 1000000, 1000000000};
    uint64_t day = 86400 * PER_SECOND[type->unit];
    uint64_t value;
    if (rt_is_decimal(type->id)) {
        random_decimal(rng, type, dst);
        return;
    }
    if (type->id == RT_FIXED_BINARY) {
        fill_noise(rng, dst, type->width);
        return;
    }
    if (rt_is_float(type->id)) {
        value = random_float(rng, type->width);
    } else if (type->id == RT_TIME32 || type->id == RT_TIME64) {
        value = one_in(rng, 8) ? day - 1 : test_below(rng, day);
    } else if (type->id == RT_DATE64) {
        value = (test_below(rng, 200000) - 100000) * 86400000;
    } else {
        value = random_integer(rng, type->width);
    }
    rt_uint_set(dst, type->width, 0, value);
}

/* Stretches of rows that are all set, all clear or mixed. The spare bits are noise. */
static rt_buffer random_bits(uint64_t *rng, size_t length) {
    rt_buffer bits;
    CHECK_OK(rt_buffer_new(rt_bit_bytes(length), &bits, &test_err));
    fill_noise(rng, bits.data, bits.len);
    for (size_t row = 0; row < length;) {
        size_t run = 1 + test_below(rng, one_in(rng, 4) ? 100 : 10);
        uint64_t style = test_below(rng, 6);
        for (; run && row < length; run--, row++) {
            if (style == 0) bits.data[row / 8] &= ~(1U << row % 8);
            if (style >= 3) rt_bit_set(bits.data, row);
        }
    }
    return bits;
}

static void fill_fixed(uint64_t *rng, rt_column *column) {
    size_t width = column->type->width;
    uint64_t fresh_odds = one_in(rng, 3) ? 10 : 1;
    bool runs = one_in(rng, 2);
    CHECK_OK(rt_buffer_new(column->length * width, &column->values, &test_err));
    for (size_t row = 0; row < column->length; row++) {
        uint8_t *dst = column->values.data + row * width;
        if (row == 0 || one_in(rng, fresh_odds)) {
            random_fixed(rng, column->type, dst);
        } else {
            memcpy(dst, column->values.data + (runs ? row - 1 : test_below(rng, row)) * width,
                   width);
        }
    }
}

static void put_random_item(uint64_t seed, bool text, rt_buf *out) {
    static const char *const PIECES[] = {
        "a",    "b", "z", "A", " ", "0", "'", "\"", "\xc3\xa9", "\xe6\x97\xa5", "\xf0\x9f\x8c\xb1",
        "ramet"};
    static const uint8_t BYTES[] = {0, 0, 1, 0x7f, 0x80, 0xfe, 0xff, 'a'};
    for (size_t left = test_below(&seed, one_in(&seed, 10) ? 80 : 12); left; left--) {
        if (text) {
            const char *piece = PICK(&seed, PIECES);
            rt_put(out, piece, strlen(piece));
        } else {
            rt_put_u8(out, one_in(&seed, 2) ? PICK(&seed, BYTES) : (uint8_t)test_random(&seed));
        }
    }
}

/* Gives the last offset. Items are added to `bytes` unless it is NULL. */
static size_t fill_offsets(uint64_t *rng, rt_column *column, rt_buf *bytes) {
    size_t width = column->type->width;
    uint64_t base = test_random(rng);
    uint64_t distinct = one_in(rng, 3) ? 6 : UINT32_MAX;
    size_t total = 0;
    CHECK_OK(rt_buffer_zeroed((column->length + 1) * width, &column->offsets, &test_err));
    for (size_t row = 0; row < column->length; row++) {
        if (rt_column_valid(column, row) && bytes) {
            put_random_item(base + test_below(rng, distinct), rt_is_string(column->type->id),
                            bytes);
            total = bytes->len;
        } else if (rt_column_valid(column, row)) {
            total += test_below(rng, one_in(rng, 20) ? 12 : 4);
        }
        rt_uint_set(column->offsets.data, width, row + 1, total);
    }
    return total;
}

static void fill_bytes(uint64_t *rng, rt_column *column) {
    rt_buf bytes = {0};
    CHECK_OK(rt_buffer_new(fill_offsets(rng, column, &bytes), &column->values, &test_err));
    CHECK(!bytes.failed);
    rt_copy(column->values.data, bytes.data, bytes.len);
    rt_buf_release(&bytes);
}

/* The entries are distinct, and some may go unused. */
static void fill_dictionary(uint64_t *rng, rt_column *column) {
    const rt_type *type = column->type;
    rt_field field = {.type = type->children[0].type};
    rt_column *values =
        test_random_column(rng, &field, 1 + test_below(rng, one_in(rng, 4) ? 100 : 8));
    rt_column *encoded;
    CHECK_OK(rt_dictionary_encode(values, type, &encoded, &test_err));
    column->children[0] = rt_ref(encoded->children[0]);
    rt_unref(encoded);
    rt_unref(values);
    CHECK_OK(rt_buffer_new(column->length * type->width, &column->values, &test_err));
    for (size_t row = 0; row < column->length; row++) {
        rt_uint_set(column->values.data, type->width, row,
                    test_below(rng, column->children[0]->length));
    }
}

static rt_column *whole_column(uint64_t *rng, const rt_field *field, size_t length) {
    const rt_type *type = field->type;
    rt_column *column;
    CHECK_OK(rt_column_new(type, length, &column, &test_err));
    if (field->nullable && type->id != RT_NULL && !one_in(rng, 4)) {
        rt_buffer bits = random_bits(rng, length);
        if (one_in(rng, 16)) memset(bits.data, 0, bits.len);
        rt_column_set_validity(column, &bits);
    }
    switch (type->layout) {
    case RT_LAYOUT_NULL: break;
    case RT_LAYOUT_BITS: column->values = random_bits(rng, length); break;
    case RT_LAYOUT_FIXED: fill_fixed(rng, column); break;
    case RT_LAYOUT_BYTES: fill_bytes(rng, column); break;
    case RT_LAYOUT_DICTIONARY: fill_dictionary(rng, column); break;
    case RT_LAYOUT_LIST: fill_offsets(rng, column, NULL); /* fall through */
    case RT_LAYOUT_FIXED_LIST:
    case RT_LAYOUT_STRUCT:
        for (size_t i = 0; i < type->child_count; i++) {
            column->children[i] =
                test_random_column(rng, &type->children[i], rt_column_start(column, length));
        }
    }
    return column;
}

rt_column *test_random_column(uint64_t *rng, const rt_field *field, size_t length) {
    static const size_t STARTS[] = {0, 0, 0, 1, 7, 8, 9};
    size_t first = PICK(rng, STARTS);
    rt_column *whole = whole_column(rng, field, first + length + test_below(rng, 2));
    rt_column *slice;
    CHECK_OK(rt_column_slice(whole, first, length, &slice, &test_err));
    rt_unref(whole);
    return slice;
}

static void assert_offsets(const rt_column *column, size_t items) {
    CHECK(column->offsets.len >= (column->length + 1) * column->type->width);
    CHECK(rt_column_offset(column, 0) == 0 && rt_column_offset(column, column->length) == items);
    for (size_t row = 0; row < column->length; row++) {
        size_t start = rt_column_offset(column, row);
        size_t end = rt_column_offset(column, row + 1);
        CHECK(rt_column_valid(column, row) ? start <= end : start == end);
    }
}

static void assert_canonical(const rt_column *column) {
    const rt_type *type = column->type;
    size_t length = column->length;
    if (type->id == RT_NULL || column->null_count == 0) {
        CHECK(column->validity.len == 0 && column->validity.data == NULL);
        CHECK(type->id != RT_NULL || column->null_count == length);
    } else {
        CHECK(column->validity.len >= rt_bit_bytes(length));
        CHECK(column->null_count == length - rt_bits_count(column->validity.data, length));
    }
    for (size_t i = 0; i < type->child_count; i++) {
        CHECK(column->children[i] &&
              rt_type_equal(column->children[i]->type, type->children[i].type));
        assert_canonical(column->children[i]);
        CHECK(type->id == RT_DICTIONARY ||
              column->children[i]->length == rt_column_start(column, length));
    }
    if (type->layout == RT_LAYOUT_BITS) CHECK(column->values.len >= rt_bit_bytes(length));
    if (type->layout == RT_LAYOUT_BYTES) assert_offsets(column, column->values.len);
    if (type->layout == RT_LAYOUT_LIST) assert_offsets(column, column->children[0]->length);
    if (type->layout == RT_LAYOUT_FIXED || type->layout == RT_LAYOUT_DICTIONARY) {
        CHECK(column->values.len >= length * type->width);
        CHECK(type->id == RT_FIXED_BINARY ||
              (uintptr_t)column->values.data % RT_MIN(type->width, 8) == 0);
    }
    CHECK_OK(rt_column_check(column, &test_err));
}

/* Names the innermost struct field that differs. */
static void print_difference(const rt_column *got, const rt_column *wanted, size_t row) {
    bool fields =
        got->type->id == RT_STRUCT && rt_column_valid(got, row) && rt_column_valid(wanted, row);
    for (size_t i = 0; fields && i < got->type->child_count; i++) {
        if (rt_rows_equal(got->children[i], row, wanted->children[i], row)) continue;
        print_error("in \"%s\": ", got->type->children[i].name);
        print_difference(got->children[i], wanted->children[i], row);
        return;
    }
    print_error("row %zu of %s differs\n", row, rt_type_name(got->type).text);
}

void test_assert_columns_equal(const rt_column *got, const rt_column *wanted) {
    CHECK(got && wanted);
    if (!rt_type_equal(got->type, wanted->type)) {
        fail_msg("got %s, wanted %s", rt_type_name(got->type).text,
                 rt_type_name(wanted->type).text);
    }
    assert_int_equal(got->length, wanted->length);
    assert_canonical(got);
    for (size_t row = 0; row < got->length; row++) {
        if (rt_rows_equal(got, row, wanted, row)) continue;
        print_difference(got, wanted, row);
        fail();
    }
}

rt_column *test_batch_of(const rt_type *type, rt_column *const *children, size_t length) {
    rt_column *batch = NULL;
    CHECK_OK(rt_column_new(type, length, &batch, &test_err));
    for (size_t i = 0; i < type->child_count; i++) batch->children[i] = rt_ref(children[i]);
    return batch;
}
