/* Filters on small columns with known answers. tests/python/test_filters.py compares with DuckDB.
 */
#include <math.h>
#include <stdio.h>

#include "base/limits.h"
#include "expr/expr.h"
#include "support/check.h"
#include "support/columns.h"

#define INT(n)                                                                                     \
    { RAMET_VALUE_INT, .as.integer = (n) }
#define UINT(n)                                                                                    \
    { RAMET_VALUE_UINT, .as.natural = (n) }
#define REAL(n)                                                                                    \
    { RAMET_VALUE_FLOAT, .as.real = (n) }
#define BOOL(b)                                                                                    \
    { RAMET_VALUE_BOOL, .as.boolean = (b) }
#define BYTES(kind, text)                                                                          \
    {                                                                                              \
        kind, .as.bytes = { text, sizeof(text) - 1 }                                               \
    }
#define TEXT(text) BYTES(RAMET_VALUE_STRING, text)
#define NONE                                                                                       \
    { .kind = RAMET_VALUE_NULL }
#define ITEMS(kind, ...)                                                                           \
    {                                                                                              \
        kind, .as.list = {                                                                         \
            (const ramet_value[]){__VA_ARGS__},                                                    \
            RT_COUNT(((const ramet_value[]){__VA_ARGS__}))                                         \
        }                                                                                          \
    }
#define LIST(...) ITEMS(RAMET_VALUE_LIST, __VA_ARGS__)
#define X(n) ITEMS(RAMET_VALUE_STRUCT, {RAMET_VALUE_INT, "x", .as.integer = (n)})

enum { ROWS = 4, MAX_COLUMNS = 16 };

static struct {
    rt_field fields[MAX_COLUMNS];
    rt_column *columns[MAX_COLUMNS];
    size_t count;
    const rt_type *schema;
} sample;

static const rt_type *new_type(rt_type description) {
    const rt_type *type = NULL;
    CHECK_OK(rt_type_new(&description, &type, &test_err));
    return type;
}

static const rt_type *nested(rt_type_id id, const char *name, rt_type_id child) {
    rt_field field = {.name = name, .type = rt_type_of(child), .nullable = true};
    return new_type((rt_type){.id = id, .index = RT_INT8, .child_count = 1, .children = &field});
}

static void add(const char *name, const rt_type *type, const ramet_value values[ROWS]) {
    const ramet_value *rows[ROWS] = {values, values + 1, values + 2, values + 3};
    rt_field *field = &sample.fields[sample.count];
    *field = (rt_field){.name = name, .type = type, .nullable = true};
    CHECK_OK(
        rt_column_from_values(field, rows, ROWS, &sample.columns[sample.count++], NULL, &test_err));
}

static const rt_type *plain(rt_type_id id) { return rt_ref(rt_type_of(id)); }

static int make_sample(void **state) {
    (void)state;
    add("i", plain(RT_INT8), (ramet_value[]){INT(-128), INT(2), INT(127), NONE});
    add("u", plain(RT_UINT64), (ramet_value[]){UINT(0), UINT(2), UINT(UINT64_MAX), NONE});
    add("f", plain(RT_FLOAT32), (ramet_value[]){REAL(-0.0), REAL(0.1), REAL(NAN), NONE});
    add("b", plain(RT_BOOL), (ramet_value[]){BOOL(false), BOOL(true), BOOL(true), NONE});
    add("s", plain(RT_STRING), (ramet_value[]){TEXT(""), TEXT("a%b"), TEXT("Éa"), NONE});
    add("d", nested(RT_DICTIONARY, "", RT_STRING),
        (ramet_value[]){TEXT("cat"), TEXT("dog"), TEXT("cat"), NONE});
    add("money", new_type((rt_type){.id = RT_DECIMAL128, .precision = 9, .scale = 2}),
        (ramet_value[]){TEXT("-1.50"), TEXT("0.10"), TEXT("2"), NONE});
    add("huge", new_type((rt_type){.id = RT_DECIMAL256, .precision = 76, .scale = 1}),
        (ramet_value[]){TEXT("-1E+70"), TEXT("0.1"), TEXT("1E+70"), NONE});
    add("t", new_type((rt_type){.id = RT_TIMESTAMP, .unit = RAMET_SECOND, .zone = "Asia/Tokyo"}),
        (ramet_value[]){TEXT("1969-12-31T23:59:59Z"), TEXT("2024-02-29T00:00:00Z"),
                        TEXT("2024-02-29T10:00:00Z"), NONE});
    add("l", nested(RT_LIST, "item", RT_INT32),
        (ramet_value[]){LIST(INT(1), INT(2)), LIST(INT(3), NONE), LIST(INT(2)), NONE});
    add("p", nested(RT_STRUCT, "x", RT_INT64), (ramet_value[]){X(1), X(2), X(3), NONE});
    add("j", plain(RT_STRING),
        (ramet_value[]){TEXT("{\"a\": [1, {\"b\": \"\\u00e9\"}]}"), TEXT("{\"a\": 2.50}"),
                        TEXT("{\"a\": 1"), NONE});
    add("Ab", plain(RT_INT32), (ramet_value[]){INT(1), INT(1), INT(1), INT(1)});
    add("aB", plain(RT_INT32), (ramet_value[]){INT(2), INT(2), INT(2), INT(2)});
    CHECK_OK(rt_struct_type(sample.fields, sample.count, &sample.schema, &test_err));
    return 0;
}

static int free_sample(void **state) {
    (void)state;
    for (size_t i = 0; i < sample.count; i++) {
        rt_unref(sample.fields[i].type);
        rt_unref(sample.columns[i]);
    }
    rt_unref(sample.schema);
    return 0;
}

static ramet_status run(const char *text, const ramet_value *param, uint64_t *mask) {
    rt_expr *expr = NULL;
    rt_column *columns[MAX_COLUMNS] = {0};
    ramet_status status =
        rt_expr_compile(text, param, param != NULL, sample.schema, &expr, &test_err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < expr->input_count && status == RAMET_OK; i++) {
        const rt_field_path *path = &expr->inputs[i].path;
        const rt_field_path rest = rt_field_path_rest(path);
        status = rt_column_follow(sample.columns[path->steps[0]], &rest, &columns[i], &test_err);
    }
    if (status == RAMET_OK)
        status = rt_expr_evaluate(expr, columns, ROWS, (uint8_t *)mask, &test_err);
    for (size_t i = 0; i < expr->input_count; i++) rt_unref(columns[i]);
    rt_unref(expr);
    return status;
}

/* `wanted` has T, F or ? for each row. */
static void check_with(const char *text, const ramet_value *param, const char *wanted) {
    char negated[512];
    char got[ROWS + 1] = {0};
    uint64_t yes = UINT64_MAX;
    uint64_t no = UINT64_MAX;
    (void)snprintf(negated, sizeof negated, "NOT (%s)", text);
    if (run(text, param, &yes) != RAMET_OK || run(negated, param, &no) != RAMET_OK) {
        fail_msg("%s: %s", text, test_err.message);
    }
    CHECK((yes | no) >> ROWS == 0);
    for (size_t i = 0; i < ROWS; i++) got[i] = "?TF!"[(yes >> i & 1) | (no >> i & 1) << 1];
    if (strcmp(got, wanted) != 0) fail_msg("%s gave %s, not %s", text, got, wanted);
}

static const char *const answers[][2] = {
    {"i < 1000", "TTT?"},
    {"i > -128 AND i <> 127", "FTF?"},
    {"1.5 < i", "FTT?"},
    {"i = '2'", "FTF?"},
    {"u > -1", "TTT?"},
    {"u = 18446744073709551615", "FFT?"},
    {"u < 99999999999999999999999999999999999999999999", "TTT?"},
    {"i < u", "TFT?"},
    {"f = 0", "TFF?"},
    {"f = 0.1", "FTF?"},
    {"f = 1e-1", "FFF?"},
    {"f > 'inf' AND f = 'nan' AND isnan(f)", "FFT?"},
    {"b", "FTT?"},
    {"b IS NOT FALSE", "FTTT"},
    {"b OR NULL", "?TT?"},
    {"(b AND NULL) IS NULL", "FTTT"},
    {"i IS DISTINCT FROM u", "TFTF"},
    {"i IS NOT DISTINCT FROM 2", "FTFF"},
    {"i IN (2, NULL)", "?T??"},
    {"i IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 127, 128, -128.5)", "FTT?"},
    {"i IN (u, 127)", "FTT?"},
    {"i NOT BETWEEN 2 AND 126", "TFT?"},
    {"i BETWEEN 3 AND NULL", "FF??"},
    {"s LIKE 'a!%_' ESCAPE '!'", "FTF?"},
    {"s ILIKE 'é%'", "FFT?"},
    {"s LIKE '_a' OR s LIKE ''", "TFT?"},
    {"contains(upper(s), 'A') AND NOT ends_with(s, 'b')", "FFT?"},
    {"length(s) = 2", "FFT?"},
    {"d IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'cat')", "TFT?"},
    {"coalesce(d, 'dog') = 'dog'", "FTFT"},
    {"money >= 0.095", "FTT?"},
    {"money * 3 - 0.3 = 0 OR money % 0.4 = -0.3", "TTF?"},
    {"huge > 9999999999999999999999999999999999999999999999999999999999999999999999.9", "FFT?"},
    {"huge % 99999999999999999999999999999999999 = 1", "FFT?"},
    {"huge * huge > 0", "?T??"},
    {"i / 0 > 1e308", "FTT?"},
    {"u + 1 > u AND i * 9223372036854775807 > i", "FTT?"},
    {"f * 2 >= i + f", "TFT?"},
    {"i % 0 = 0", "????"},
    {"i * i + -i = 16512", "TFF?"},
    {"t = DATE '2024-02-29'", "FTF?"},
    {"t = '2024-02-29 19:00:00+09'", "FFT?"},
    {"t::DATE::VARCHAR = '1969-12-31' AND t::TIME = TIME '23:59:59'", "TFF?"},
    {"t::VARCHAR = '2024-02-29 10:00:00+00'", "FFT?"},
    {"2 IN l", "TFT?"},
    {"2 = ANY(l)", "T?TF"},
    {"list_contains(l, NULL)", "????"},
    {"t = '2024-02-29 10:00:00 UTC'", "FFT?"},
    {"l[-1] = 2", "T?T?"},
    {"P.X >= 2", "FTT?"},
    {"p['x'] IS NULL", "FFFT"},
    {"j->'a'->-1->>'b' = 'é'", "T???"},
    {"j->>'/a' > 2", "?T??"},
    {"json_extract(j, '$.\"a\"') = '[1,{\"b\":\"é\"}]'", "TF??"},
    {"json_type(j, 'a') = 'DOUBLE'", "FT??"},
    {"json_contains(j, '{\"a\": [{}]}')", "TF??"},
    {"CAST(i AS UTINYINT) = 2", "?TF?"},
    {"TRY_CAST(s AS DOUBLE PRECISION) IS NULL", "TTTT"},
    {"money::INT = -2 OR f::VARCHAR = '0.1'", "TTF?"},
    {"f::DECIMAL(4, 2) = money", "FT??"},
    {"s::BLOB = x'612562' OR s::BLOB::TEXT = '\\xC3\\x89a'", "FTT?"},
    {"INTERVAL '1.5 hours' = INTERVAL '90 min' -- a comment\n", "TTTT"},
    {"Ab = 1 /* exact names win */ AND aB = 2", "TTTT"},
};

static void answers_follow_sql(void **state) {
    (void)state;
    for (size_t i = 0; i < RT_COUNT(answers); i++) {
        check_with(answers[i][0], NULL, answers[i][1]);
    }
}

static void parameters_of_each_kind_bind(void **state) {
    (void)state;
    check_with("s = ?", &(ramet_value)TEXT("' OR TRUE --"), "FFF?");
    check_with("i = ?", &(ramet_value)NONE, "????");
    check_with("b = ?", &(ramet_value)BOOL(false), "TFF?");
    check_with("u = ?", &(ramet_value)UINT(UINT64_MAX), "FFT?");
    check_with("money = ?", &(ramet_value)REAL(0.1), "FTF?");
    check_with("money = ?", &(ramet_value)BYTES(RAMET_VALUE_DECIMAL, "-15E-1"), "TFF?");
    check_with("s::BLOB = ?", &(ramet_value)BYTES(RAMET_VALUE_BINARY, ""), "TFF?");
    check_with("t < ?", &(ramet_value){.kind = RAMET_VALUE_DATE}, "TFF?");
    check_with("t < ?",
               &(ramet_value){RAMET_VALUE_TIMESTAMP, .as.time = {-1, RAMET_NANOSECOND, NULL}},
               "TFF?");
    check_with("i IN ?", &(ramet_value)LIST(INT(2), NONE), "FTF?");
    check_with("i = ANY(?)", &(ramet_value)LIST(INT(2), NONE), "?T??");
    check_with("i IN ?", &(ramet_value){.kind = RAMET_VALUE_LIST}, "FFFF");
    check_with("i IN ?", &(ramet_value){RAMET_VALUE_NUMBERS, .as.numbers = {"\x80\x02", 2, 'c'}},
               "TTF?");
    check_with("f IN ?",
               &(ramet_value){RAMET_VALUE_NUMBERS, .as.numbers = {&(float){0.1F}, 1, 'f'}}, "FTF?");
}

static void errors_give_their_position(void **state) {
    (void)state;
    static const char *const errors[][2] = {
        {"", "position 1: expected a value, but the filter ends"},
        {"'é' = s AND i >", "position 16: expected a value"},
        {"i = 1 2", "position 7: expected an operator, but found 2"},
        {"1 < i < 5", "position 7: expected AND between two comparisons"},
        {"(i = 1", "position 7: expected )"},
        {"s = 'a", "position 5: this quote or comment is never closed"},
        {"b /* a", "position 3: this quote or comment"},
        {"i = 1x", "position 5: expected a number"},
        {"s = '\xff'", "position 6: not valid UTF-8"},
        {"s > 1", "position 3: cannot compare text with an integer"},
        {"l = 1", "position 3: cannot compare a list with an integer"},
        {"p = p", "position 3: cannot compare a struct as a whole"},
        {"i = 'one'", "position 3: 'one' is not an integer"},
        {"t = DATE '2023-02-29'", "position 10: '2023-02-29' is not a date"},
        {"b AND i", "position 7: expected a condition"},
        {"s + 1 = 2", "position 3: expected a number, but got text"},
        {"lowr(s) = 'a'", "did you mean \"lower\""},
        {"lower(s, s) = 'a'", "too many arguments"},
        {"s LIKE 'a!' ESCAPE '!'", "ends in its escape"},
        {"s LIKE 'a' ESCAPE 'ab'", "ESCAPE takes one"},
        {"j->>'$.a[*]' = 'a'", "not a JSON path"},
        {"j->>s = 'a'", "must be constant"},
        {"json_contains(j, 'a')", "is not JSON"},
        {"j.a = 1", "read JSON with ->>"},
        {"i[1] = 1", "takes [ ]"},
        {"1 IN i", "expected a list"},
        {"[1, s][1] IS NULL", "cannot mix an integer with text"},
        {"l = '[1]'", "cannot cast text to a list"},
        {"CASE WHEN b THEN 1 ELSE s END = 1", "position 1: cannot mix"},
        {"CASE WHEN b THEN b", "expected END"},
        {"CASE i END", "expected WHEN"},
        {"t > now() - 1", "a timestamp - an integer has no meaning"},
        {"t > now() - INTERVAL 1 fortnight", "expected a unit"},
        {"regexp_matches(s, '(')", "not valid at byte 1"},
        {"regexp_matches(s, d)", "must be constant"},
        {"regexp_matches(s, 'a', 'g')", "options are"},
        {"hash(l) = 1", "expected a single value"},
        {"UUID '0' IS NULL", "'0' is not a UUID"},
        {"1 < ANY(l)", "only with ="},
        {"i::DATE IS NULL", "cannot cast an integer to a date"},
        {"i::THING = 1", "expected a type"},
        {"i::DECIMAL(3, 4) = 1", "from 0 to 3"},
        {"x'0' IS NULL", "pairs of hexadecimal"},
        {"i IS 1", "expected NULL, TRUE"},
        {"i NOT 1", "expected IN"},
        {"ab = 1", "\"Ab\" or \"aB\""},
        {"i = ?", "position 5: this ? has no parameter"},
    };
    uint64_t mask = 0;
    for (size_t i = 0; i < RT_COUNT(errors); i++) {
        CHECK_FAILS(RAMET_INVALID, errors[i][1], run(errors[i][0], NULL, &mask));
    }
    CHECK_FAILS(RAMET_NOT_FOUND, "position 7: no column \"mony\"; did you mean \"money\"",
                run("b AND mony > 1", NULL, &mask));
    CHECK_FAILS(RAMET_NOT_FOUND, "no column \"MONEY\"", run("\"MONEY\" > 1", NULL, &mask));
    CHECK_FAILS(RAMET_NOT_FOUND, "no field \"y\"", run("p.y > 1", NULL, &mask));
    CHECK_FAILS(RAMET_INVALID, "1 parameters were given for 0",
                run("b", &(ramet_value)NONE, &mask));
    CHECK_FAILS(RAMET_INVALID, "not a valid single", run("i = ?", &(ramet_value)X(1), &mask));
}

static ramet_status run_repeated(const char *before, const char *middle, const char *after,
                                 size_t count, uint64_t *mask) {
    rt_buf text = {0};
    for (size_t i = 0; i < count; i++) rt_put(&text, before, strlen(before));
    rt_put(&text, middle, strlen(middle));
    for (size_t i = 0; i < count; i++) rt_put(&text, after, strlen(after));
    ramet_status status = run(rt_buf_text(&text), NULL, mask);
    rt_buf_release(&text);
    return status;
}

static void limits_refuse_depth_but_not_long_chains(void **state) {
    (void)state;
    uint64_t mask = 0;
    CHECK_OK(run_repeated("i = 1 AND b OR ", "i = 2", "", 10000, &mask));
    assert_int_equal(mask, 2);
    CHECK_OK(run_repeated("(", "b", ")", RT_MAX_FILTER_DEPTH, &mask));
    assert_int_equal(mask, 6);
    CHECK_FAILS(RAMET_INVALID, "levels", run_repeated("(", "b", ")", 201, &mask));
    CHECK_FAILS(RAMET_INVALID, "levels", run_repeated("NOT ", "b", "", 100000, &mask));
    CHECK_FAILS(RAMET_INVALID, "levels", run_repeated("lower(", "s", ")", 100000, &mask));
    CHECK_FAILS(RAMET_INVALID, "levels", run_repeated("i + ", "1 > 0", "", 100000, &mask));
    CHECK_FAILS(RAMET_INVALID, "longer", run_repeated(" ", "b", "", RT_MAX_FILTER_BYTES, &mask));
    char deep[100000];
    memset(deep, '[', sizeof deep / 2);
    memset(deep + sizeof deep / 2, ']', sizeof deep / 2);
    check_with("json_type(?) = 'ARRAY'",
               &(ramet_value){RAMET_VALUE_STRING, .as.bytes = {deep, sizeof deep}}, "????");
}

static void damaged_filters_fail_cleanly(void **state) {
    (void)state;
    uint64_t rng = test_seed(1);
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        const char *a = answers[test_below(&rng, RT_COUNT(answers))][0];
        const char *b = answers[test_below(&rng, RT_COUNT(answers))][0];
        char text[512];
        uint64_t mask = 0;
        (void)snprintf(text, sizeof text, "%.*s%s", (int)test_below(&rng, strlen(a) + 1), a,
                       b + test_below(&rng, strlen(b) + 1));
        ramet_status status = run(text, NULL, &mask);
        accepted += status == RAMET_OK;
        CHECK(status == RAMET_OK || strstr(test_err.message, "position"));
    }
    CHECK(accepted > 100);
}

static rt_expr *compile(const char *text) {
    rt_expr *expr = NULL;
    CHECK_OK(rt_expr_compile(text, NULL, 0, sample.schema, &expr, &test_err));
    return expr;
}

static bool may_match(const char *text, rt_zone zone) {
    rt_expr *expr = compile(text);
    bool may = rt_expr_may_match(expr, (const rt_zone *[]){&zone, &zone});
    rt_unref(expr);
    return may;
}

static void statistics_prune(void **state) {
    (void)state;
    const rt_zone tens = {0, 9, 0, INT(10), INT(19)};
    const rt_zone words = {0, 9, -1, TEXT("cat"), TEXT("d\xc3")};
    const rt_zone nulls = {0, 9, 9, NONE, NONE};
    CHECK(may_match("i >= 19", tens) && !may_match("i > 19", tens));
    CHECK(may_match("i IN (1, 15)", tens) && !may_match("i IN (1, 20)", tens));
    CHECK(!may_match("i NOT BETWEEN 10 AND 19 OR i IS NULL", tens));
    CHECK(!may_match("i NOT IN (1, NULL)", tens));
    CHECK(may_match("f < 10.5", tens) && !may_match("f < 9.5 OR f = 'nan'", tens));
    CHECK(may_match("f <> 1", (rt_zone){0, 9, 0, NONE, NONE}));
    CHECK(may_match("i < u", tens) && !may_match("i < u", (rt_zone){0, 9, 0, INT(1), INT(1)}));
    CHECK(may_match("s LIKE 'ca%'", words) && !may_match("s LIKE 'e_g%'", words));
    CHECK(may_match("s IS NULL", words) && may_match("s = 'd'", words));
    CHECK(!may_match("i <> 1 OR i IS NOT NULL", nulls) && may_match("i IS DISTINCT FROM 1", nulls));
    CHECK(!may_match("p.x IS NULL", tens));
}

/* `wanted` lists the points, or is NULL if the filter implies none. */
static void check_points(const char *text, const char *wanted) {
    rt_expr *expr = compile(text);
    rt_arena arena = {0};
    rt_buf got = {0};
    ramet_value *points = NULL;
    size_t count = 0;
    CHECK_OK(rt_expr_points(expr, 0, &arena, &points, &count, &test_err));
    for (size_t i = 0; i < count; i++) {
        rt_value_describe(&points[i], &got);
        rt_put_u8(&got, ';');
    }
    CHECK(!points == !wanted);
    if (wanted) assert_string_equal(rt_buf_text(&got), wanted);
    rt_buf_release(&got);
    rt_arena_release(&arena);
    rt_unref(expr);
}

static void filters_imply_points(void **state) {
    (void)state;
    check_points("i IN (3, 1, 300, 1.5, 3) AND b", "1;3;");
    check_points("(i = 1 OR i = 5 OR i = 9) AND i > 2", "5;9;");
    check_points("i = 1 AND i = 2", "");
    check_points("s = 'a' OR s IN ('b', NULL)", "\"a\";\"b\";");
    check_points("1 IN l AND 2 IN l", "1;");
    check_points("i = 1 OR b", NULL);
    check_points("i > 1", NULL);
    check_points("i <> 1", NULL);
    check_points("i IN l", NULL);
}

static void only_null_tests_spare_the_values(void **state) {
    (void)state;
    rt_expr *expr = compile("s IS NOT NULL AND (i IS NULL OR i > 1)");
    CHECK(expr->input_count == 2 && expr->inputs[0].nulls_only && !expr->inputs[1].nulls_only);
    uint64_t mask = 0;
    rt_column *columns[] = {sample.columns[9], sample.columns[0]};
    CHECK_OK(rt_expr_evaluate(expr, columns, ROWS, (uint8_t *)&mask, &test_err));
    assert_int_equal(mask, 6);
    rt_unref(expr);
}

/* ---- Random columns of every type that has an order ---- */

enum { RANDOM_ROWS = 150 };

static bool in_ranges(const rt_key_range *ranges, size_t count, const rt_column *column,
                      size_t row) {
    rt_buf key = {0};
    bool inside = false;
    rt_key_put_row(column, row, true, &key);
    for (size_t i = 0; i < count; i++) {
        inside |= rt_bytes_compare(ranges[i].low, rt_buf_bytes(&key)) <= 0 &&
                  (ranges[i].no_high || rt_bytes_compare(rt_buf_bytes(&key), ranges[i].high) <= 0);
        CHECK(i == 0 || rt_bytes_compare(ranges[i - 1].high, ranges[i].low) < 0);
    }
    rt_buf_release(&key);
    return inside;
}

/* coalesce() hides the column from the kernels, so the second filter runs row by row. */
static void check_shortcuts(const rt_type *schema, rt_column *column, const char *test,
                            const ramet_value *params, size_t count, rt_arena *arena) {
    uint8_t masks[2][(RANDOM_ROWS + 63) / 64 * 8];
    rt_expr *exprs[2];
    for (size_t i = 0; i < 2; i++) {
        char text[128];
        (void)snprintf(text, sizeof text, "%s %s", i ? "coalesce(c)" : "c", test);
        CHECK_OK(rt_expr_compile(text, params, count, schema, &exprs[i], &test_err));
        CHECK_OK(rt_expr_evaluate(exprs[i], &column, RANDOM_ROWS, masks[i], &test_err));
    }
    assert_memory_equal(masks[0], masks[1], sizeof masks[0]);
    rt_key_range *ranges = NULL;
    size_t range_count = 0;
    CHECK_OK(rt_expr_ranges(exprs[0], 0, arena, &ranges, &range_count, &test_err));
    for (size_t row = 0; row < RANDOM_ROWS; row++) {
        if (!rt_bit(masks[0], row)) continue;
        CHECK(!ranges || in_ranges(ranges, range_count, column, row));
        rt_zone zone = {.count = 1};
        CHECK_OK(rt_column_value(column, row, arena, &zone.min, &test_err));
        zone.max = zone.min;
        CHECK(rt_expr_may_match(exprs[0], (const rt_zone *[]){&zone}));
    }
    rt_unref(exprs[0]);
    rt_unref(exprs[1]);
}

static void kernels_ranges_and_zones_agree_with_rows(void **state) {
    (void)state;
    static const struct {
        const char *test;
        size_t params;
    } tests[] = {{"= ?", 1},          {"<> ?", 1},
                 {"< ?", 1},          {"<= ?", 1},
                 {"> ?", 1},          {"BETWEEN ? AND ?", 2},
                 {"IN (?, ?, ?)", 3}, {"IN (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", 14}};
    uint64_t rng = test_seed(2);
    for (int round = 0; round < 20 * RT_TYPE_COUNT; round++) {
        rt_field field = test_random_field(&rng, (rt_type_id)(round % RT_TYPE_COUNT), "c", 1);
        rt_column *column = test_random_column(&rng, &field, RANDOM_ROWS);
        const rt_type *schema = NULL;
        rt_arena arena = {0};
        CHECK_OK(rt_struct_type(&field, 1, &schema, &test_err));
        for (size_t t = 0; t < RT_COUNT(tests) && rt_key_supports(field.type); t++) {
            ramet_value params[14];
            for (size_t i = 0; i < tests[t].params; i++) {
                size_t row = test_below(&rng, RANDOM_ROWS);
                CHECK_OK(rt_column_value(column, row, &arena, &params[i], &test_err));
            }
            check_shortcuts(schema, column, tests[t].test, params, tests[t].params, &arena);
        }
        rt_arena_release(&arena);
        rt_unref(schema);
        rt_unref(column);
        rt_field_release(&field);
    }
}

static ramet_status use_filter(void *context) {
    uint64_t mask = 0;
    ramet_status status = run(context, NULL, &mask);
    if (status != RAMET_OK) return status;
    assert_int_equal(mask, 2);
    rt_expr *expr = NULL;
    rt_arena arena = {0};
    rt_key_range *ranges = NULL;
    ramet_value *points = NULL;
    size_t count = 0;
    status = rt_expr_compile(context, NULL, 0, sample.schema, &expr, &test_err);
    if (status == RAMET_OK) status = rt_expr_ranges(expr, 0, &arena, &ranges, &count, &test_err);
    if (status == RAMET_OK) status = rt_expr_points(expr, 0, &arena, &points, &count, &test_err);
    CHECK(status != RAMET_OK || (ranges && count == 2));
    rt_arena_release(&arena);
    rt_unref(expr);
    return status;
}

static void failed_allocations_are_reported(void **state) {
    (void)state;
    test_sweep_allocations(
        use_filter,
        "(money = 0.1 OR money = 2) AND money > 0 AND 3 IN l AND "
        "regexp_matches(d || 1, 'o.1') AND hash(money) > 0 AND array_has_all(l || [i], [2, 3]) AND "
        "CASE p.x WHEN 2 THEN 'a' || 'b' END = 'ab' AND "
        "i IN (1, 2, 3, 4, 5, 6, 7, 8, 9) AND d ILIKE 'D_G' AND "
        "(j->'a')::VARCHAR = 2.5::VARCHAR AND p.x IS DISTINCT FROM 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_follow_sql),
        cmocka_unit_test(parameters_of_each_kind_bind),
        cmocka_unit_test(errors_give_their_position),
        cmocka_unit_test(limits_refuse_depth_but_not_long_chains),
        cmocka_unit_test(damaged_filters_fail_cleanly),
        cmocka_unit_test(statistics_prune),
        cmocka_unit_test(filters_imply_points),
        cmocka_unit_test(only_null_tests_spare_the_values),
        cmocka_unit_test(kernels_ranges_and_zones_agree_with_rows),
        cmocka_unit_test(failed_allocations_are_reported),
    };
    return cmocka_run_group_tests(tests, make_sample, free_sample);
}
