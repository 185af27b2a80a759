/* Foreign arrays, digests, dictionaries and streams, on chosen inputs. */
#include <errno.h>
#include <stdlib.h>

#include "arrow/bridge.h"
#include "arrow/digest.h"
#include "arrow/pack.h"
#include "arrow/select.h"
#include "base/env.h"
#include "base/text.h"
#include "support/check.h"
#include "support/columns.h"
#include "support/literals.h"

static void release_array(struct ArrowArray *array) { array->release = NULL; }
static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }

#define BUFFERS(...)                                                                               \
    .buffers = (const void *[]){__VA_ARGS__}, .n_buffers = RT_COUNT(((const void *[]){__VA_ARGS__}))
#define ARRAY(rows, ...)                                                                           \
    (&(struct ArrowArray){                                                                         \
        .length = (rows), .null_count = -1, .release = release_array, __VA_ARGS__})
#define CHILD(child)                                                                               \
    .n_children = 1, .children = (struct ArrowArray *[]) { child }
#define INTS(...) ((const int32_t[]){__VA_ARGS__})

static ramet_status import(const char *description, struct ArrowArray *array, rt_column **out) {
    rt_field field = test_field(description);
    ramet_status status = rt_column_import(field.type, array, out, &test_err);
    CHECK(!array->release);
    rt_field_release(&field);
    return status;
}

/* Takes the column. */
static rt_digest digest_of(rt_column *column) {
    rt_digest digest;
    CHECK_OK(rt_column_digest(column, &digest, &test_err));
    rt_unref(column);
    return digest;
}

/* Both the values and the digest are those of a column that was built afresh. */
static void assert_imports(const char *description, struct ArrowArray *array, const char *json) {
    rt_column *column;
    CHECK_OK(import(description, array, &column));
    test_assert_json(column, json);
    CHECK(rt_digest_equal(digest_of(column), digest_of(test_column(description, json))));
}

static void assert_refused(const char *description, struct ArrowArray *array, const char *text) {
    rt_column *column;
    CHECK_FAILS(RAMET_INVALID, text, import(description, array, &column));
}

static void test_import_makes_odd_arrays_canonical(void **state) {
    (void)state;
    assert_imports("u", ARRAY(3, BUFFERS("\5", INTS(2, 3, 5, 6), "..a\xff\xffz")),
                   "[\"a\",null,\"z\"]");
    assert_imports("+l(i)",
                   ARRAY(3, BUFFERS("\5", INTS(1, 2, 4, 5)),
                         CHILD(ARRAY(5, .offset = 1, BUFFERS(NULL, INTS(0, 0, 1, 2, 3, 4))))),
                   "[[1],null,[4]]");
    assert_imports("i", ARRAY(2, BUFFERS("\2", INTS(77, 1))), "[null,1]");
    assert_imports("+s(a=i)", ARRAY(2, BUFFERS("\2"), CHILD(ARRAY(2, BUFFERS(NULL, INTS(77, 1))))),
                   "[null,{\"a\":1}]");
    assert_imports("+l(u)",
                   ARRAY(0, BUFFERS(NULL, NULL), CHILD(ARRAY(0, BUFFERS(NULL, NULL, NULL)))), "[]");
    assert_imports("u", ARRAY(1, BUFFERS(NULL, INTS(0, 0), NULL)), "[\"\"]");
    assert_imports("n", ARRAY(2, BUFFERS(NULL)), "[null,null]");
    _Alignas(8) const uint8_t odd[] = {0, 0, 0, 0, 0, 1, 0, 0, 0};
    assert_imports("i", ARRAY(2, BUFFERS(NULL, odd + 1)), "[0,1]");
    assert_imports("u", ARRAY(1, BUFFERS(NULL, odd + 1, "x")), "[\"x\"]");
    assert_imports("i{u}",
                   ARRAY(5, BUFFERS("\x0f", INTS(3, 1, 0, 2, -9)),
                         .dictionary = ARRAY(4, BUFFERS("\x0d", INTS(0, 1, 1, 2, 3), "aba"))),
                   "[\"a\",null,\"a\",\"b\",null]");
    assert_imports("i<{u}",
                   ARRAY(3, BUFFERS(NULL, INTS(3, 1, 2)),
                         .dictionary = ARRAY(4, BUFFERS("\x0d", INTS(0, 1, 1, 2, 3), "aba"))),
                   "[\"a\",null,\"b\"]");
}

static void test_view_layout_does_not_count(void **state) {
    (void)state;
    const int32_t one_buffer[] = {13, 0x64636261, 0, 0, 1, 'x', 0, 0, 0, 0, 0, 0};
    const int32_t two_buffers[] = {13, 0x64636261, 1, 2, 1, 'x', 0, 0, 99, 9, 9, 9};
    struct ArrowArray *layouts[] = {
        ARRAY(3, BUFFERS("\3", one_buffer, "abcdefghijklm", (const int64_t[]){13})),
        ARRAY(3, BUFFERS("\3", two_buffers, "?", "..abcdefghijklm", (const int64_t[]){1, 15})),
    };
    for (size_t i = 0; i < RT_COUNT(layouts); i++) {
        assert_imports("+l(vu)", ARRAY(1, BUFFERS(NULL, INTS(0, 3)), CHILD(layouts[i])),
                       "[[\"abcdefghijklm\",\"x\",null]]");
        rt_column *binary;
        struct ArrowArray copy = *layouts[i];
        CHECK_OK(import("vz", &copy, &binary));
        CHECK(rt_digest_equal(digest_of(binary),
                              digest_of(test_column("vz", "[\"abcdefghijklm\",\"x\",null]"))));
        assert_imports("vu", layouts[i], "[\"abcdefghijklm\",\"x\",null]");
    }
    assert_refused("vu", ARRAY(1, BUFFERS(NULL, one_buffer, "abcdefghijkl", (const int64_t[]){12})),
                   "view outside");
    assert_refused("vu", ARRAY(1, BUFFERS(NULL, two_buffers, "?", (const int64_t[]){1})),
                   "view outside");
}

static void test_import_refuses_broken_arrays(void **state) {
    (void)state;
    assert_refused("u", ARRAY(2, BUFFERS(NULL, INTS(0, 2, 1), "ab")), "out of order");
    assert_refused("u", ARRAY(1, BUFFERS(NULL, INTS(-1, 1), "ab")), "negative");
    assert_refused("u", ARRAY(2, BUFFERS(NULL, INTS(0, 1, 2), "\xc3\xa9")),
                   "string 0 is not valid UTF-8");
    assert_refused("+s(a=i)", ARRAY(1, BUFFERS(NULL), CHILD(ARRAY(1, BUFFERS(NULL, NULL)))),
                   "column \"a\": the Arrow array has a missing buffer");
    assert_refused("i", ARRAY(1, BUFFERS(NULL)), "buffers or children of int32");
    assert_refused("i", ARRAY(-1, BUFFERS(NULL, NULL)), "impossible");
    assert_refused("+l(i)",
                   ARRAY(1, BUFFERS(NULL, INTS(0, 2)), CHILD(ARRAY(1, BUFFERS(NULL, INTS(1))))),
                   "out of range");
    assert_refused("i{i}",
                   ARRAY(1, BUFFERS(NULL, INTS(1)), .dictionary = ARRAY(1, BUFFERS(NULL, INTS(5)))),
                   "index of row 0");
    assert_refused("i{i}", ARRAY(1, BUFFERS(NULL, INTS(0))), "no dictionary");
    struct ArrowArray *pair[] = {ARRAY(1, BUFFERS("\0", INTS(1))),
                                 ARRAY(1, BUFFERS(NULL, INTS(1)))};
    assert_refused("+m(+s(k=i v=i))",
                   ARRAY(1, BUFFERS(NULL, INTS(0, 1)),
                         CHILD(ARRAY(1, BUFFERS(NULL), .n_children = 2, .children = pair))),
                   "null key");
}

static void test_other_types_are_refused_by_name(void **state) {
    (void)state;
    static const char *const CASES[][2] = {{"+ud:0,1", "dense_union"},
                                           {"+us:0", "sparse_union"},
                                           {"tin", "month_day_nano_interval"},
                                           {"+vl", "list_view"},
                                           {"+r", "run_end_encoded"},
                                           {"d:5,2,32", "decimal32"},
                                           {"d:5,2,64", "decimal64"},
                                           {"w:x", "w:x"},
                                           {"tsx:", "tsx:"}};
    rt_field field;
    for (size_t i = 0; i < RT_COUNT(CASES); i++) {
        struct ArrowSchema *column = &(struct ArrowSchema){.format = CASES[i][0], .name = "odd"};
        struct ArrowSchema schema = {
            .format = "+s", .n_children = 1, .children = &column, .release = release_schema};
        CHECK_FAILS(RAMET_UNSUPPORTED, CASES[i][1], rt_field_import(&schema, &field, &test_err));
        CHECK(strstr(test_err.message, "column \"odd\""));
    }
    CHECK_FAILS(
        RAMET_INVALID, "precision",
        rt_field_import(&(struct ArrowSchema){.format = "d:39,0", .release = release_schema},
                        &field, &test_err));
    struct ArrowSchema *loop =
        &(struct ArrowSchema){.format = "+l", .n_children = 1, .release = release_schema};
    loop->children = &loop;
    CHECK_FAILS(RAMET_INVALID, "levels", rt_field_import(loop, &field, &test_err));
    CHECK_FAILS(RAMET_INVALID, "released",
                rt_field_import(&(struct ArrowSchema){.format = "i"}, &field, &test_err));
}

static void test_types_have_pyarrows_names(void **state) {
    (void)state;
    rt_field field = test_field("+s(a=+w:2(f!) b=+m(+s(k=u v=d:5,2)) c=c<{tsu:UTC})");
    assert_string_equal(
        rt_type_name(field.type).text,
        "struct<a: fixed_size_list<item: float not null>[2], b: map<string, decimal128(5, 2)>, c: "
        "dictionary<values=timestamp[us, tz=UTC], indices=int8, ordered=1>>");
    rt_field_release(&field);
}

static void test_digest_sees_every_difference(void **state) {
    (void)state;
    static const char *const COLUMNS[][2] = {{"+w:0(i)", "[[]]"},
                                             {"+w:0(i)", "[[],[]]"},
                                             {"+w:0(i)", "[[],null]"},
                                             {"+w:0(i)", "[null,[]]"},
                                             {"n", "[null]"},
                                             {"n", "[]"},
                                             {"+s(a=i)", "[[1]]"},
                                             {"+s(b=i)", "[[1]]"},
                                             {"+s(a=i!)", "[[1]]"},
                                             {"+l(i)", "[[1]]"},
                                             {"+l(element=i)", "[[1]]"},
                                             {"g", "[0.0]"},
                                             {"g", "[-0.0]"},
                                             {"l", "[0]"},
                                             {"l", "[null]"},
                                             {"u", "[\"ab\",\"\"]"},
                                             {"u", "[\"a\",\"b\"]"},
                                             {"z", "[\"a\",\"b\"]"}};
    rt_digest digests[RT_COUNT(COLUMNS)];
    for (size_t i = 0; i < RT_COUNT(COLUMNS); i++) {
        digests[i] = digest_of(test_column(COLUMNS[i][0], COLUMNS[i][1]));
        for (size_t j = 0; j < i; j++) CHECK(!rt_digest_equal(digests[i], digests[j]));
    }
}

static void test_digest_sees_entry_order_only_if_ordered(void **state) {
    (void)state;
    for (int ordered = 0; ordered < 2; ordered++) {
        const char *type = ordered ? "i<{i}" : "i{i}";
        rt_column *a;
        rt_column *b;
        CHECK_OK(import(
            type,
            ARRAY(1, BUFFERS(NULL, INTS(0)), .dictionary = ARRAY(2, BUFFERS(NULL, INTS(5, 6)))),
            &a));
        CHECK_OK(import(
            type,
            ARRAY(1, BUFFERS(NULL, INTS(1)), .dictionary = ARRAY(2, BUFFERS(NULL, INTS(6, 5)))),
            &b));
        test_assert_columns_equal(a, b);
        CHECK(rt_digest_equal(digest_of(a), digest_of(b)) == !ordered);
    }
}

static size_t allocated_bytes;

static void *count_allocation(void *old, size_t size) {
    allocated_bytes += size;
    return realloc(old, size);
}

/* Each slice's entries lie in a dictionary whose other entries cannot be read at all. */
static void test_slices_cost_only_their_own_rows(void **state) {
    (void)state;
    enum { ROWS = 4096, SLICE = 16, ENTRIES = 1 << 30 };
    static int32_t numbers[ROWS];
    for (int32_t i = 0; i < ROWS; i++) numbers[i] = i;
    rt_column *whole;
    CHECK_OK(import(
        "i{i}",
        ARRAY(ROWS, BUFFERS(NULL, numbers), .dictionary = ARRAY(ROWS, BUFFERS(NULL, numbers))),
        &whole));
    whole->children[0]->length = ENTRIES;
    rt_env.allocate = count_allocation;
    for (size_t first = 0; first < ROWS; first += SLICE) {
        rt_column *slice;
        rt_column *imported;
        rt_buf packed = {0};
        CHECK_OK(rt_column_slice(whole, first, SLICE, &slice, &test_err));
        CHECK_OK(import("i{i}",
                        ARRAY(SLICE, .offset = (int64_t)first, BUFFERS(NULL, numbers),
                              .dictionary = ARRAY(ENTRIES, BUFFERS(NULL, numbers))),
                        &imported));
        rt_column_pack(slice, &packed);
        CHECK(packed.len <= SLICE * 8 + 4 && imported->children[0]->length == SLICE);
        CHECK(rt_digest_equal(digest_of(slice), digest_of(imported)));
        rt_buf_release(&packed);
    }
    rt_env.allocate = realloc;
    CHECK(allocated_bytes < ROWS * 1024);
    rt_unref(whole);
}

static void test_concat_unifies_ordered_dictionaries_until_they_disagree(void **state) {
    (void)state;
    rt_column *levels = test_column("c<{u}", "[\"low\",\"mid\",\"high\"]");
    rt_column *parts[] = {NULL, test_column("c<{u}", "[\"mid\",\"top\"]"),
                          test_column("c<{u}", "[\"high\",\"low\"]")};
    rt_column *got;
    CHECK_OK(rt_column_slice(levels, 2, 1, &parts[0], &test_err));
    CHECK_OK(rt_column_concat(parts, 3, &got, &test_err));
    test_assert_json(got, "[\"high\",\"mid\",\"top\"]");
    test_assert_json(got->children[0], "[\"low\",\"mid\",\"high\",\"top\"]");
    rt_unref(got);
    rt_unref(levels);
    for (size_t i = 0; i < 3; i++) rt_unref(parts[i]);
}

static void test_joins_stop_before_an_overflow(void **state) {
    (void)state;
    rt_column *parts[130];
    rt_pick picks[RT_COUNT(parts)];
    rt_column *got;
    for (uint32_t i = 0; i < RT_COUNT(parts); i++) {
        char *json = rt_format("[[%u,%u]]", i, i);
        parts[i] = test_column("+l(c{i})", json);
        picks[i] = (rt_pick){i, 0};
        rt_free(json);
    }
    CHECK_OK(rt_column_concat(parts, RT_COUNT(parts), &got, &test_err));
    CHECK(got->length == 128 && rt_rows_equal(got, 127, parts[127], 0));
    rt_unref(got);
    CHECK_OK(rt_column_gather(parts[0]->type, parts, RT_COUNT(parts), picks, RT_COUNT(parts), &got,
                              &test_err));
    CHECK(got->length == 128);
    rt_unref(got);
    for (size_t i = 0; i < RT_COUNT(parts); i++) rt_unref(parts[i]);

    /* Lists of nulls reach the limit of an offset without any memory. */
    rt_column *large;
    CHECK_OK(import(
        "+l(n)",
        ARRAY(2, BUFFERS(NULL, INTS(0, 1 << 29, 1 << 30)), CHILD(ARRAY(1 << 30, BUFFERS(NULL)))),
        &large));
    CHECK_OK(rt_column_concat((rt_column *[]){large, large}, 2, &got, &test_err));
    CHECK(got == large);
    rt_unref(got);
    CHECK_OK(rt_column_gather(large->type, &large, 1, (rt_pick[]){{0, 0}, {0, 1}, {0, 0}, {0, 1}},
                              4, &got, &test_err));
    CHECK(got->length == 3);
    rt_unref(got);
    rt_unref(large);
}

static void test_sizes_of_slices_and_packed_rows(void **state) {
    (void)state;
    rt_column *nulls;
    rt_column *slice;
    CHECK_OK(rt_column_nulls(rt_type_of(RT_INT64), 1000, &nulls, &test_err));
    CHECK_OK(rt_column_slice(nulls, 8, 8, &slice, &test_err));
    CHECK(rt_column_bytes(slice) == 65 && rt_column_footprint(slice) > 8125);
    rt_unref(slice);
    rt_unref(nulls);
    rt_column *row = test_column("+s(a=s b=u c=+w:768(f))", "[[258,\"hi\",null]]");
    rt_buf bytes = {0};
    rt_column_pack(row, &bytes);
    CHECK(rt_bytes_equal(rt_buf_bytes(&bytes),
                         (rt_bytes){(const uint8_t *)"\1\0\0\2\1\0\2hi\2", 10}));
    rt_buf_release(&bytes);
    rt_unref(row);
}

/* Hides one of our streams from the importer, and fails where it would end if "code" is set. */
typedef struct {
    struct ArrowArrayStream inner;
    int code;
} disguise;

static int disguised_schema(struct ArrowArrayStream *self, struct ArrowSchema *out) {
    disguise *state = self->private_data;
    return state->inner.get_schema(&state->inner, out);
}

static int disguised_next(struct ArrowArrayStream *self, struct ArrowArray *out) {
    disguise *state = self->private_data;
    int code = state->inner.get_next(&state->inner, out);
    return code || out->release ? code : state->code;
}

static const char *disguised_error(struct ArrowArrayStream *self) {
    return self ? "the tape broke" : NULL;
}

static void disguised_release(struct ArrowArrayStream *self) {
    disguise *state = self->private_data;
    state->inner.release(&state->inner);
    self->release = NULL;
}

static struct ArrowArrayStream stream_of(const char *description) {
    rt_field schema = test_field(description);
    rt_column *batches[] = {test_column(description, "[[1],[2]]"), test_column(description, "[]"),
                            test_column(description, "[[3]]")};
    rt_stream *stream;
    struct ArrowArrayStream exported;
    CHECK_OK(rt_stream_of(&schema, batches, 3, &stream, &test_err));
    CHECK_OK(rt_stream_export(stream, &exported, &test_err));
    for (size_t i = 0; i < 3; i++) rt_unref(batches[i]);
    rt_field_release(&schema);
    return exported;
}

static struct ArrowArrayStream disguised(disguise *state) {
    return (struct ArrowArrayStream){disguised_schema, disguised_next, disguised_error,
                                     disguised_release, state};
}

static void test_cursor_reads_own_and_foreign_streams(void **state) {
    (void)state;
    struct ArrowArrayStream streams[] = {stream_of("+s(a=i)"),
                                         disguised(&(disguise){stream_of("+s(a=i)"), 0})};
    ramet_cursor *cursor;
    for (size_t i = 0; i < 2; i++) {
        const ramet_value *row;
        CHECK_OK(ramet_cursor_open(&streams[i], &cursor, &test_err));
        for (int64_t wanted = 1; wanted <= 5; wanted++) {
            CHECK_OK(ramet_cursor_next(cursor, &row, &test_err));
            CHECK(wanted > 3 ? !row : row && row->as.list.items[0].as.integer == wanted);
        }
        ramet_cursor_close(cursor);
        CHECK_FAILS(RAMET_INVALID, "released", ramet_cursor_open(&streams[i], &cursor, &test_err));
    }
    struct ArrowArrayStream lists = disguised(&(disguise){stream_of("+l(i)"), 0});
    CHECK_FAILS(RAMET_INVALID, "not rows", ramet_cursor_open(&lists, &cursor, &test_err));
}

static void test_a_failed_stream_keeps_failing(void **state) {
    (void)state;
    struct ArrowArrayStream source = disguised(&(disguise){stream_of("+s(a=i)"), EINVAL});
    CHECK(ramet_stream_status(&source) == RAMET_IO);
    rt_stream *stream;
    CHECK_OK(rt_stream_import(&source, &stream, &test_err));
    CHECK_OK(rt_stream_export(stream, &source, &test_err));
    for (int i = 0; i < 4; i++) {
        struct ArrowArray array;
        assert_int_equal(source.get_next(&source, &array), i < 2 ? 0 : EINVAL);
        if (array.release) array.release(&array);
    }
    CHECK(ramet_stream_status(&source) == RAMET_INVALID);
    rt_column *batch;
    CHECK_OK(rt_stream_import(&source, &stream, &test_err));
    CHECK_FAILS(RAMET_INVALID, "the tape broke", stream->next(stream, &batch, &test_err));
    rt_unref(stream);
}

static void the_check_of_a_text_column_agrees_with_that_of_one_text(void **state) {
    (void)state;
    static const uint8_t EDGES[] = {'a',  0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1,
                                    0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5};
    const size_t n = RT_COUNT(EDGES);
    rt_column *column = test_column("u", "[\"abcdefgh\"]");
    for (size_t i = 0; i < n * n * n * n * 3; i++) {
        uint8_t *text = memset(column->values.data, 'a', 8);
        for (size_t k = 0, rest = i / 3; k < 4; k++, rest /= n)
            text[i % 3 * 2 + k] = EDGES[rest % n];
        CHECK((rt_column_check(column, NULL) == RAMET_OK) == rt_utf8_valid((rt_bytes){text, 8}));
    }
    rt_unref(column);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_check_of_a_text_column_agrees_with_that_of_one_text),
        cmocka_unit_test(test_import_makes_odd_arrays_canonical),
        cmocka_unit_test(test_view_layout_does_not_count),
        cmocka_unit_test(test_import_refuses_broken_arrays),
        cmocka_unit_test(test_other_types_are_refused_by_name),
        cmocka_unit_test(test_types_have_pyarrows_names),
        cmocka_unit_test(test_digest_sees_every_difference),
        cmocka_unit_test(test_digest_sees_entry_order_only_if_ordered),
        cmocka_unit_test(test_slices_cost_only_their_own_rows),
        cmocka_unit_test(test_concat_unifies_ordered_dictionaries_until_they_disagree),
        cmocka_unit_test(test_joins_stop_before_an_overflow),
        cmocka_unit_test(test_sizes_of_slices_and_packed_rows),
        cmocka_unit_test(test_cursor_reads_own_and_foreign_streams),
        cmocka_unit_test(test_a_failed_stream_keeps_failing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
