/* Conversions of values and columns, ordered keys, and the public builder. */
#include <math.h>

#include "arrow/bridge.h"
#include "arrow/key.h"
#include "arrow/scalar.h"
#include "arrow/shape.h"
#include "arrow/value.h"
#include "support/check.h"
#include "support/columns.h"
#include "support/literals.h"

#define TEXT(value_kind, text)                                                                     \
    ((ramet_value){.kind = RAMET_VALUE_##value_kind, .as.bytes = {text, sizeof(text) - 1}})
#define TIME(value_kind, count, unit)                                                              \
    ((ramet_value){.kind = RAMET_VALUE_##value_kind, .as.time = {count, RAMET_##unit, NULL}})
#define NUMBERS(type, letter, ...)                                                                 \
    ((ramet_value){.kind = RAMET_VALUE_NUMBERS,                                                    \
                   .as.numbers = {(const type[]){__VA_ARGS__},                                     \
                                  RT_COUNT(((const type[]){__VA_ARGS__})), letter}})

/* "wanted" is the JSON of the result, or a part of the error. Takes the column. */
static void assert_outcome(ramet_status status, rt_column *column, const char *wanted) {
    CHECK_FAILS(wanted[0] == '[' ? RAMET_OK : RAMET_INVALID, wanted[0] == '[' ? NULL : wanted,
                status);
    if (status == RAMET_OK) test_assert_json(column, wanted);
    rt_unref(column);
}

static void assert_converts(const char *description, ramet_value value, const char *wanted) {
    rt_field field = test_field(description);
    rt_column *column = NULL;
    size_t bad_row = 9;
    ramet_status status = rt_column_from_values(&field, &(const ramet_value *){&value}, 1, &column,
                                                &bad_row, &test_err);
    assert_outcome(status, column, wanted);
    assert_int_equal(bad_row, status == RAMET_OK ? 9 : 0);
    rt_field_release(&field);
}

static void test_plain_values_convert_without_loss(void **state) {
    (void)state;
    static const char *const CASES[][3] = {
        {"c", "-128", "[-128]"},
        {"c", "128", "the integer 128 does not fit int8"},
        {"L", "-1", "does not fit uint64"},
        {"i", "3.0", "[3]"},
        {"i", "3.5", "the float 3.5 does not fit"},
        {"l", "1e30", "1e+30 does not fit"},
        {"i", "true", "expected int32, got the boolean true"},
        {"b", "1", "expected bool"},
        {"n", "1", "expected null"},
        {"i", "\"a\\\"\\n\"", "got the string \"a\\\"\\x0a\""},
        {"i!", "null", "non-nullable int32"},
        {"f", "16777216", "[16777216]"},
        {"f", "16777217", "does not fit float"},
        {"f", "1e300", "does not fit"},
        {"e", "0.1", "[0.0999755859375]"},
        {"g", "-9007199254740993", "does not fit double"},
        {"d:5,2", "12", "[\"12.00\"]"},
        {"d:5,2", "-0.1", "[\"-0.10\"]"},
        {"d:5,2", "\"1.50e2\"", "[\"150.00\"]"},
        {"d:5,2", "1000", "does not fit decimal128(5, 2)"},
        {"d:5,2", "0.001", "does not fit"},
        {"d:5,2", "\"1e\"", "expected"},
        {"d:2,-2", "1200", "[\"12E+2\"]"},
        {"d:1,0", "\"-0e99999999999\"", "[\"0\"]"},
        {"tdD", "\"2024-02-29\"", "[\"2024-02-29\"]"},
        {"tdD", "\"2023-02-29\"", "expected date32"},
        {"tdm", "\"1969-12-31T00:00\"", "[\"1969-12-31\"]"},
        {"tdD", "\"2024-01-01T00:01\"", "does not fit"},
        {"tsm:UTC", "\"2024-01-01 00:30:00.25+01:00\"", "[\"2023-12-31T23:30:00.250Z\"]"},
        {"tss:", "\"1600-03-01\"", "[\"1600-03-01T00:00:00\"]"},
        {"tss:", "\"2024-01-01T00:00:00.5\"", "does not fit"},
        {"tsn:", "\"1677-09-21T00:12:43.145224192Z\"", "[\"1677-09-21T00:12:43.145224192\"]"},
        {"tsn:", "\"9999-01-01\"", "does not fit"},
        {"tss:", "\"2024-01-01T00:00-0530\"", "[\"2024-01-01T05:30:00\"]"},
        {"tss:", "5", "expected timestamp[s]"},
        {"ttu", "\"23:59:59.000001\"", "[\"23:59:59.000001\"]"},
        {"tts", "\"24:00\"", "expected time32[s]"},
        {"z", "\"hi\"", "[\"6869\"]"},
        {"w:3", "\"hi\"", "does not fit fixed_size_binary[3]"},
        {"c{u}", "\"hi\"", "[\"hi\"]"},
        {"+m(+s(k=u v=i))", "{\"a\":1}", "[[[\"a\",1]]]"},
        {"+m(+s(k=i v=i))", "[[1,null]]", "[[[1,null]]]"},
        {"+m(+s(k=i v=i))", "{}", "[[]]"},
        {"+m(+s(k=i v=i))", "[[null,1]]", "non-nullable"},
        {"+s(a=i b=u)", "{\"b\":\"x\"}", "[{\"a\":null,\"b\":\"x\"}]"},
        {"+s(a=i b=u)", "[1,\"x\"]", "[{\"a\":1,\"b\":\"x\"}]"},
        {"+s(label=i)", "{\"lable\":1}", "did you mean"},
        {"+s(a=i!)", "{}", "field \"a\": got null"},
        {"+s(a=i!)", "null", "[null]"},
        {"+s(a=i)", "[]", "expected 1 items, got 0"},
        {"+s(a=i)", "1", "expected struct"},
        {"+w:2(f)", "[1]", "expected 2 items, got 1"},
        {"+l(i!)", "[1,null]", "non-nullable"},
        {"+l(i)", "{\"a\":[1,[[2]]]}", "got the struct {a: (1, ((...)))}"},
    };
    rt_arena arena = {0};
    for (size_t i = 0; i < RT_COUNT(CASES); i++)
        assert_converts(CASES[i][0], test_value(CASES[i][1], &arena), CASES[i][2]);
    rt_arena_release(&arena);
}

static void test_typed_values_convert_without_loss(void **state) {
    (void)state;
    assert_converts("l", TEXT(DECIMAL, "-1.20E+2"), "[-120]");
    assert_converts("l", TEXT(DECIMAL, "1.5"), "the decimal 1.5 does not fit");
    assert_converts("L", TEXT(DECIMAL, "1e20"), "does not fit");
    assert_converts("g", TEXT(DECIMAL, "0.1"), "[0.1]");
    assert_converts("g", TEXT(DECIMAL, "0.1234567890123456789"), "does not fit");
    assert_converts("d:20,0", (ramet_value){.kind = RAMET_VALUE_UINT, .as.natural = UINT64_MAX},
                    "[\"18446744073709551615\"]");
    assert_converts("f", (ramet_value){.kind = RAMET_VALUE_FLOAT, .as.real = -INFINITY},
                    "[\"-Infinity\"]");
    assert_converts("u", TEXT(BINARY, "ok"), "[\"ok\"]");
    assert_converts("u", TEXT(BINARY, "\xff"), "x'ff' is not valid UTF-8");
    assert_converts("z", TEXT(FILE, "a.png"), "got the file \"a.png\"");
    assert_converts("tDm", TIME(DURATION, -1500000, MICROSECOND), "[\"-PT1.500S\"]");
    assert_converts("tDs", TIME(DURATION, 1, MILLISECOND), "PT0.001S does not fit");
    assert_converts("tts", TIME(TIME, 86400, SECOND), "does not fit");
    assert_converts("+w:2(f)", NUMBERS(double, 'g', 0.5, 2), "[[0.5,2]]");
    assert_converts("+l(C)", NUMBERS(int64_t, 'l', 1, 256), "256 does not fit uint8");
    assert_converts("+l(d:3,1)", NUMBERS(int8_t, 'c', -1), "[[\"-1.0\"]]");
    assert_converts("+s(x=i y=g)", NUMBERS(float, 'f', 1, 2), "[{\"x\":1,\"y\":2}]");
    assert_converts("i", NUMBERS(float, 'f', 1, 2), "got the list (1.0, 2.0)");
    assert_converts("+l(i)", NUMBERS(float, '?', 1), "expected list");
    CHECK(rt_value_bytes(&(ramet_value){
              .kind = RAMET_VALUE_LIST,
              .as.list = {(ramet_value[]){NUMBERS(float, 'f', 1, 2), TEXT(STRING, "abc")}, 2}}) ==
          35);
}

static void test_halves_round_to_even(void **state) {
    (void)state;
    for (uint16_t half = 0; half < 0x7bff; half++) {
        double low = rt_half_to_float(half);
        double middle = (low + rt_half_to_float(half + 1)) / 2;
        CHECK(rt_half_from_double(low) == half && rt_half_from_double(-low) == (half | 0x8000));
        CHECK(rt_half_from_double(middle) == half + half % 2 &&
              rt_half_from_double(nextafter(middle, 1e9)) == half + 1);
    }
    CHECK(rt_half_to_float(0x3c00) == 1 && rt_half_to_float(1) == 0x1p-24 &&
          rt_half_from_double(65520) == 0x7c00);
}

static void test_dates_read_back_from_their_text(void **state) {
    (void)state;
    for (int64_t days = -719528; days <= 2932896; days += days > 10900 && days < 11400 ? 1 : 97) {
        char text[RT_TIME_TEXT];
        ramet_value parsed;
        rt_time_text(&(ramet_value){.kind = RAMET_VALUE_DATE, .as.integer = days}, text);
        CHECK(rt_time_parse(rt_str(text), &parsed) && parsed.as.integer == days);
    }
    assert_converts("tdD", (ramet_value){.kind = RAMET_VALUE_DATE, .as.integer = 11016},
                    "[\"2000-02-29\"]");
}

static void test_number_arrays_convert_as_single_numbers_do(void **state) {
    (void)state;
    uint64_t rng = test_seed(3);
    for (rt_type_id from = RT_INT8; from <= RT_FLOAT64; from++) {
        rt_column *column = test_random_column(&rng, &(rt_field){.type = rt_type_of(from)}, 300);
        for (rt_type_id to = RT_INT8; to <= RT_FLOAT64; to++) {
            for (size_t row = 0; row < column->length; row++) {
                uint8_t bulk[8] = {0};
                uint8_t single[8] = {0};
                ramet_value value = rt_number_at(from, column->values.data, row);
                bool fits = rt_scalar_store(rt_type_of(to), &value, single) == RT_FITS;
                CHECK(fits == rt_numbers_convert(from,
                                                 column->values.data + row * column->type->width,
                                                 NULL, 1, to, bulk));
                CHECK(fits ? memcmp(bulk, single, 8) == 0
                           : !rt_type_widens(column->type, rt_type_of(to)));
            }
        }
        rt_unref(column);
    }
}

typedef struct {
    const char *from;
    const char *values;
    const char *to;
    const char *wanted;
    int bad_row;
} conforming;

typedef struct {
    rt_column *column;
    rt_field field;
} conform_input;

static ramet_status conform_and_drop(void *context) {
    const conform_input *input = context;
    rt_column *got = NULL;
    ramet_status status = rt_conform(input->column, &input->field, &got, NULL, &test_err);
    rt_unref(got);
    return status;
}

static void test_columns_conform(void **state) {
    (void)state;
    static const conforming CASES[] = {
        {"l", "[1,null,-3]", "c", "[1,null,-3]", -1},
        {"l", "[1,300]", "c", "300 does not fit int8", 1},
        {"g", "[2.0,null]", "i", "[2,null]", -1},
        {"l", "[1,null]", "l!", "non-nullable", 1},
        {"l", "[1]", "u", "expected string, got int64", -1},
        {"n", "[null]", "+l(u)", "[null]", -1},
        {"g", "[null]", "u", "[null]", -1},
        {"U", "[\"a\",null]", "u", "[\"a\",null]", -1},
        {"z", "[\"a\"]", "vu", "[\"a\"]", -1},
        {"z", "[\"ab\",\"c\"]", "w:2", "does not fit", 1},
        {"u", "[\"2024-01-02\"]", "tdD", "[\"2024-01-02\"]", -1},
        {"tsn:", "[\"2024-01-02\",null]", "tss:UTC", "[\"2024-01-02T00:00:00Z\",null]", -1},
        {"tsm:", "[\"2024-01-02T00:00:00.5\"]", "tss:", "does not fit", 0},
        {"d:3,1", "[1.5]", "d:5,1", "[\"1.5\"]", -1},
        {"d:3,1", "[-1.5]", "d:50,3,256", "[\"-1.500\"]", -1},
        {"+L(element=l)", "[[1],null,[]]", "+l(i!)", "[[1],null,[]]", -1},
        {"+l(l)", "[[1,2],[],[3,300]]", "+l(c)", "300", 2},
        {"+l(l)", "[[1],null,[null]]", "+l(l!)", "non-nullable", 2},
        {"+l(g)", "[[1,2]]", "+w:2(f)", "[[1,2]]", -1},
        {"+l(g)", "[null,[1,2]]", "+w:2(f!)", "[null,[1,2]]", -1},
        {"+l(g)", "[[1,2],[1]]", "+w:2(f)", "expected 2 items", 1},
        {"+w:1(i)", "[[1],[2]]", "+l(l)", "[[1],[2]]", -1},
        {"+w:1(i)", "[null,[2]]", "+L(i)", "[null,[2]]", -1},
        {"+w:1(x=i)", "[null,[2]]", "+w:1(i!)", "[null,[2]]", -1},
        {"+s(b=i a=u)", "[null,[1,\"x\"]]", "+s(a=u! b=l c=b)",
         "[null,{\"a\":\"x\",\"b\":1,\"c\":null}]", -1},
        {"+s(z=i)", "[[1]]", "+s(a=i)", "no field \"z\"", -1},
        {"+s(a=i a=i)", "[[1,2]]", "+s(a=i)", "twice", -1},
        {"+s(a=i)", "[null,[1]]", "+s(a=i b=i!)", "field \"b\": got null", 1},
        {"+s(a=i)", "[[1]]", "+m(+s(k=u v=l))", "[[[\"a\",1]]]", -1},
        {"+m(+s(k=u v=i))", "[{\"a\":1}]", "+m(+s(key=U value=l))", "[[[\"a\",1]]]", -1},
        {"+L(+s(key=u value=i))", "[[[\"a\",1]]]", "+m(+s(key=u value=i))", "[[[\"a\",1]]]", -1},
        {"u", "[\"a\",null,\"a\"]", "c{U}", "[\"a\",null,\"a\"]", -1},
        {"I{vu}", "[\"a\",null]", "u", "[\"a\",null]", -1},
        {"I{vu}", "[\"a\",null,\"b\"]", "c{u}", "[\"a\",null,\"b\"]", -1},
        {"c{l}", "[1,1,300]", "c{c}", "300", 2},
        {"c{+l(i)}", "[[1],[1],[null]]", "c{+l(i!)}", "non-nullable", 2},
    };
    for (size_t i = 0; i < RT_COUNT(CASES); i++) {
        conform_input input = {test_column(CASES[i].from, CASES[i].values),
                               test_field(CASES[i].to)};
        rt_column *got = NULL;
        size_t bad_row = SIZE_MAX;
        ramet_status status = rt_conform(input.column, &input.field, &got, &bad_row, &test_err);
        CHECK(!got || rt_type_equal(got->type, input.field.type));
        assert_outcome(status, got, CASES[i].wanted);
        assert_int_equal(bad_row, (size_t)CASES[i].bad_row);
        if (status == RAMET_OK) test_sweep_allocations(conform_and_drop, &input);
        rt_unref(input.column);
        rt_field_release(&input.field);
    }
}

static void test_what_lies_under_a_null_need_not_conform(void **state) {
    (void)state;
    rt_column *column = test_column("+s(a=l)", "[null,[1]]");
    rt_unref(column->children[0]);
    column->children[0] = test_column("l", "[300,1]");
    rt_field narrow = test_field("+s(a=c)");
    rt_column *got;
    CHECK_OK(rt_conform(column, &narrow, &got, NULL, &test_err));
    assert_outcome(RAMET_OK, got, "[null,{\"a\":1}]");
    rt_field_release(&narrow);
    rt_unref(column);
}

static void test_widening_keeps_every_value(void **state) {
    (void)state;
    static const char *const NARROW_AND_WIDE[][2] = {{"i", "l"},
                                                     {"I", "l"},
                                                     {"s", "f"},
                                                     {"e", "g"},
                                                     {"u", "U"},
                                                     {"z", "vz"},
                                                     {"n", "u"},
                                                     {"d:5,2", "d:6,3"},
                                                     {"d:38,0", "d:40,0,256"},
                                                     {"+l(i)", "+L(l)"},
                                                     {"+w:2(f)", "+w:2(g)"},
                                                     {"+s(a=i!)", "+s(a=i)"},
                                                     {"+m(+s(k=i v=u))", "+m(+s(k=l v=U))"},
                                                     {"c<{u}", "s<{U}"}};
    uint64_t rng = test_seed(4);
    for (size_t i = 0; i < RT_COUNT(NARROW_AND_WIDE); i++) {
        rt_field narrow = test_field(NARROW_AND_WIDE[i][0]);
        rt_field wide = test_field(NARROW_AND_WIDE[i][1]);
        CHECK(rt_type_widens(narrow.type, wide.type) && !rt_type_widens(wide.type, narrow.type));
        rt_column *stored = test_random_column(&rng, &narrow, 600);
        rt_column *shaped;
        rt_column *back;
        CHECK_OK(rt_shape(stored, 600, &wide, NULL, &shaped, &test_err));
        CHECK(rt_type_equal(shaped->type, wide.type));
        CHECK_OK(rt_conform(shaped, &narrow, &back, NULL, &test_err));
        test_assert_columns_equal(back, stored);
        rt_unref(back);
        rt_unref(shaped);
        rt_unref(stored);
        rt_field_release(&narrow);
        rt_field_release(&wide);
    }
    CHECK(!rt_type_widens(rt_type_of(RT_INT64), rt_type_of(RT_FLOAT64)) &&
          !rt_type_widens(rt_type_of(RT_DATE32), rt_type_of(RT_TIMESTAMP)));
}

static void test_missing_columns_are_filled(void **state) {
    (void)state;
    rt_field field = {.name = "n", .type = rt_type_of(RT_INT64)};
    rt_column *fallback = test_column("i", "[7]");
    rt_column *got;
    CHECK_FAILS(RAMET_CORRUPT, "column \"n\"", rt_shape(NULL, 2, &field, NULL, &got, &test_err));
    CHECK_OK(rt_shape(NULL, 2, &field, fallback, &got, &test_err));
    assert_outcome(RAMET_OK, got, "[7,7]");
    field = (rt_field){.name = "n", .type = rt_type_of(RT_STRING), .nullable = true};
    CHECK_OK(rt_shape(NULL, 2, &field, NULL, &got, &test_err));
    assert_outcome(RAMET_OK, got, "[null,null]");
    CHECK_FAILS(RAMET_CORRUPT, "do not match",
                rt_shape(fallback, 1, &field, NULL, &got, &test_err));
    rt_unref(fallback);
}

static rt_keys keys_of(const char *description, const char *json) {
    rt_column *column = test_column(description, json);
    rt_keys keys = {0};
    bool composite = column->type->id == RT_STRUCT;
    CHECK_OK(rt_keys_add(&keys, composite ? column->children : &column,
                         composite ? column->type->child_count : 1, &test_err));
    rt_unref(column);
    return keys;
}

static void test_keys_order_as_values_whatever_the_width(void **state) {
    (void)state;
    static const char *const ASCENDING[][3] = {
        {"l", "tDs", "[]"},
        {"b", "c{b}", "[false,true]"},
        {"C", "l", "[0,1,255]"},
        {"l", "c{l}",
         "[-9223372036854775808,-65537,-257,-256,-2,-1,0,1,255,256,9223372036854775807]"},
        {"e", "g", "[-2,-0.5,0,0.25,1024]"},
        {"d:9,3", "d:60,9,256", "[-100,-1.25,-1.2,-0.001,0,0.012,0.1,1,1.001,99,100]"},
        {"u", "c{Z}", "[\"\",\"\\u0000\",\"a\",\"ab\",\"b\"]"},
        {"+s(a=u b=c)", "+s(a=vz b=l)",
         "[[\"\",9],[\"a\",-1],[\"a\",0],[\"a\\u0000\",-5],[\"a\\u0001\",-5],[\"b\",-9]]"}};
    for (size_t i = 0; i < RT_COUNT(ASCENDING); i++) {
        rt_keys narrow = keys_of(ASCENDING[i][0], ASCENDING[i][2]);
        rt_keys wide = keys_of(ASCENDING[i][1], ASCENDING[i][2]);
        for (size_t row = 0; row < narrow.ends.count; row++) {
            CHECK(rt_bytes_equal(rt_keys_at(&narrow, row), rt_keys_at(&wide, row)));
            CHECK(row == 0 ||
                  rt_bytes_compare(rt_keys_at(&narrow, row - 1), rt_keys_at(&narrow, row)) < 0);
        }
        rt_keys_release(&narrow);
        rt_keys_release(&wide);
    }
}

static void assert_key(rt_type_id id, ramet_value value, ramet_value wanted) {
    rt_buf key = {0};
    CHECK_OK(rt_key_put_value(rt_type_of(id), &value, true, &key, &test_err));
    CHECK(
        rt_bytes_equal(rt_buf_bytes(&key), (rt_bytes){wanted.as.bytes.data, wanted.as.bytes.len}));
    int64_t integer = 0;
    if (rt_is_integer(id))
        CHECK(rt_key_integer(rt_buf_bytes(&key), &integer) == (value.kind == RAMET_VALUE_INT));
    if (value.kind == RAMET_VALUE_INT) CHECK(integer == value.as.integer);
    rt_buf_release(&key);
}

static void test_key_bytes_and_refusals(void **state) {
    (void)state;
    assert_key(RT_INT8, (ramet_value){.kind = RAMET_VALUE_INT, .as.integer = 300},
               TEXT(BINARY, "\x82\x01\x2c"));
    assert_key(RT_INT64, (ramet_value){.kind = RAMET_VALUE_INT, .as.integer = -2},
               TEXT(BINARY, "\x7e\xfe"));
    assert_key(RT_UINT64, (ramet_value){.kind = RAMET_VALUE_UINT, .as.natural = UINT64_MAX},
               TEXT(BINARY, "\x88\xff\xff\xff\xff\xff\xff\xff\xff"));
    assert_key(RT_INT64, (ramet_value){.kind = RAMET_VALUE_FLOAT, .as.real = 1.5},
               TEXT(BINARY, "\xff\xff\xff\xff\xff\xff\xff\xff"));
    assert_key(RT_FLOAT32, (ramet_value){.kind = RAMET_VALUE_FLOAT, .as.real = -0.0},
               TEXT(BINARY, "\x80\0\0\0\0\0\0\0"));
    assert_key(RT_FLOAT64, (ramet_value){.kind = RAMET_VALUE_FLOAT, .as.real = -NAN},
               TEXT(BINARY, "\xff\xf8\0\0\0\0\0\0"));
    rt_keys keys = {0};
    CHECK_FAILS(
        RAMET_INVALID, "null",
        rt_key_put_value(rt_type_of(RT_INT8), &(ramet_value){0}, true, &keys.bytes, &test_err));
    CHECK_FAILS(
        RAMET_INVALID, "expected int8",
        rt_key_put_value(rt_type_of(RT_INT8), &TEXT(STRING, "1"), true, &keys.bytes, &test_err));
    char *json = rt_format("[\"%9000s\"]", "");
    rt_column *column = test_column("u", json);
    for (size_t parts = 1; parts <= 2; parts++) {
        CHECK_FAILS(RAMET_INVALID, "longer than the limit",
                    rt_keys_add(&keys, (rt_column *[]){column, column}, parts, &test_err));
    }
    rt_unref(column);
    rt_free(json);
    rt_keys_release(&keys);
}

static void test_builder_hands_over_batches(void **state) {
    (void)state;
    rt_arena arena = {0};
    rt_field field = test_field("+s(id=l! tag=c{u})");
    struct ArrowSchema schema;
    ramet_builder *builder;
    CHECK_OK(rt_field_export(&field, &schema, &test_err));
    CHECK_FAILS(RAMET_INVALID, "must be a struct",
                ramet_builder_open(schema.children[0], &builder, &test_err));
    CHECK_OK(ramet_builder_open(&schema, &builder, &test_err));
    schema.release(&schema);
    ramet_value rows = test_value("[{\"id\":1},[2,\"x\"],{\"id\":\"three\"}]", &arena);
    struct ArrowArray array;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 2 && round != 1; i++)
            CHECK_OK(ramet_builder_add(builder, &rows.as.list.items[i], &test_err));
        rt_column *batch;
        CHECK_OK(ramet_builder_batch(builder, &array, &test_err));
        CHECK_OK(rt_column_import(field.type, &array, &batch, &test_err));
        assert_outcome(RAMET_OK, batch,
                       round == 1 ? "[]" : "[{\"id\":1,\"tag\":null},{\"id\":2,\"tag\":\"x\"}]");
    }
    CHECK_FAILS(RAMET_INVALID, "column \"id\": expected int64",
                ramet_builder_add(builder, &rows.as.list.items[2], &test_err));
    CHECK_FAILS(RAMET_INVALID, "failed before", ramet_builder_batch(builder, &array, &test_err));
    ramet_builder_close(builder);
    rt_field_release(&field);
    rt_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_plain_values_convert_without_loss),
        cmocka_unit_test(test_typed_values_convert_without_loss),
        cmocka_unit_test(test_halves_round_to_even),
        cmocka_unit_test(test_dates_read_back_from_their_text),
        cmocka_unit_test(test_number_arrays_convert_as_single_numbers_do),
        cmocka_unit_test(test_columns_conform),
        cmocka_unit_test(test_what_lies_under_a_null_need_not_conform),
        cmocka_unit_test(test_widening_keeps_every_value),
        cmocka_unit_test(test_missing_columns_are_filled),
        cmocka_unit_test(test_keys_order_as_values_whatever_the_width),
        cmocka_unit_test(test_key_bytes_and_refusals),
        cmocka_unit_test(test_builder_hands_over_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
