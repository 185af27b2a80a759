/* The text of a filter or an expression, over columns of every type. Pruning must never rule out a
 * row that matches, and a condition that is computed as a value must give the same rows. */
#include "expr/expr.h"
#include "support/columns.h"
#include "support/harness.h"
#include "support/literals.h"

enum { ROWS = 9, MOST_PARAMS = 6 };

static const char *const SEEDS[] = {
    "i = 1 AND l > -2 OR NOT (g <= 1.5e3)",
    "c BETWEEN -5 AND 300 AND big IN (1, 2, NULL, 18446744073709551615)",
    "u LIKE 'a%_!%' ESCAPE '!' OR u NOT ILIKE '%Z' OR dict IN ('a', 'b')",
    "u IS NULL OR b IS NOT TRUE OR i IS DISTINCT FROM l OR n IS NOT NULL",
    "day >= DATE '2024-01-31' AND ts < TIMESTAMP '2024-01-31 12:00:00.5+02:00'",
    "t > TIME '12:30:00' OR span <= INTERVAL '3 days' OR ts > '2020-01-01' OR ms < day",
    "dec > 12.50 AND wide <> -1E+3 AND e = 0.5 AND f != 'nan'",
    "i + l * 2 - c / 3 % 4 = -g AND dec * wide - 0.5 < 3",
    "lower(u) = upper(dict) OR length(u) > 2 OR starts_with(u, 'a') OR contains(u, 'b')",
    "list_contains(xs, 3) OR length(xs) = 0 OR 'a' IN tags OR xs[1] = 2",
    "s.a = 1 AND \"s\".\"b\" IS NULL AND m['k'] = 1 AND z = X'00ff' AND w = 'abc'",
    "CAST(i AS VARCHAR) = '1' OR u::DOUBLE > 1 OR coalesce(i, l, 0) = 1 OR g::DECIMAL(9, 2) = 1",
    "i = ANY(xs) OR isnan(g) OR i IN [1, 2]",
    "TRY_CAST(json AS TIMESTAMP_NS) < TIMESTAMPTZ '2024-02-29 19:00:00+09'",
    "json_type(json, '/a/0') = 'UBIGINT' OR json->'$.a[#-1]' = 1",
    "json_contains(json, '{\"a\":[1]}')",
    "json->>'$.a[0]' = '1' OR json_extract(json, '$.b') IS NULL OR json->'b'->>'c' = 'x'",
    "CASE WHEN i > 1 THEN abs(l) WHEN b THEN round(dec, -1) ELSE round(g * 3, c) END > 2",
    "CASE u WHEN 'a' THEN xs WHEN dict THEN [1, i] || xs END = [1, 2] OR [[c], []][1][1] = 1",
    "u || i || day LIKE '%1' OR z || w = x'00' OR hash(u, g, ts, wide) % 10 < 8",
    "ts > now() - INTERVAL 7 DAY OR day + 1 < current_date OR ts - ms > INTERVAL (i) MONTH * 1.5",
    "t + span / 2 > TIME '10:00' OR day - INTERVAL '1 year 2.5 days 03:04:05 ago' = ts",
    "regexp_matches(u, '^(a|b)+[0-9]{2,}$', 'is') OR regexp_full_match(dict, '\\pL*?')",
    "array_has_any(tags, ['a', NULL, u]) OR array_has_all(xs, [1, 2]) OR list_has_any([3], xs)",
    "'a' IN boxes.label OR boxes[1].label = 'b' OR length(\"boxes.label\") > 1",
    "z::UUID = UUID '00000000-0000-0000-0000-000000000001' OR u::UUID::VARCHAR = dict",
    "coalesce(s, CASE WHEN b THEN s END)",
    "xs || [l * 2, NULL]",
    "i = ? AND u = ? AND g < ? AND l IN ? AND b = ? AND c = ?",
};

static const char *const COLUMNS[] = {"json=u",
                                      "n=n",
                                      "b=b",
                                      "c=c",
                                      "i=i",
                                      "l=l",
                                      "big=L",
                                      "e=e",
                                      "f=f",
                                      "g=g",
                                      "dec=d:9,2",
                                      "wide=d:60,5,256",
                                      "day=tdD",
                                      "ms=tdm",
                                      "t=ttu",
                                      "ts=tsu:UTC",
                                      "span=tDs",
                                      "u=u",
                                      "z=z",
                                      "w=w:3",
                                      "dict=c{u}",
                                      "xs=+l(i)",
                                      "tags=+l(u)",
                                      "s=+s(a=i b=u)",
                                      "boxes=+l(+s(label=u))",
                                      "m=+m(+s(key=u! value=i)!)"};

/* The first column. */
static const char DOCUMENTS[] = "[\"{\\\"a\\\":[1,2.5e3,null],\\\"b\\\":{\\\"c\\\":\\\"x\\\"}}\","
                                "\"[true,\\\"\\\\ud83c\\\\udf31\\\"]\",\"{\",null,\"12.5\",\"2024-"
                                "01-31\",\"true\",\"12:30\",\"-7\"]";

static rt_column *batch;
static rt_arena kept;
static ramet_value params;

void fuzz_setup(void) {
    rt_field fields[RT_COUNT(COLUMNS)];
    rt_column *columns[RT_COUNT(COLUMNS)];
    uint64_t rng = 1;
    for (size_t i = 0; i < RT_COUNT(COLUMNS); i++) {
        fields[i] = test_field(COLUMNS[i]);
        columns[i] = i ? test_random_column(&rng, &fields[i], ROWS) : test_column("u", DOCUMENTS);
    }
    const rt_type *schema;
    CHECK_OK(rt_struct_type(fields, RT_COUNT(fields), &schema, &test_err));
    batch = test_batch_of(schema, columns, ROWS);
    for (size_t i = 0; i < RT_COUNT(COLUMNS); i++) {
        rt_unref(columns[i]);
        rt_field_release(&fields[i]);
    }
    rt_unref(schema);
    params = test_value("[1, \"a\", 2.5, [1, 2], true, null]", &kept);
    for (size_t i = 0; i < RT_COUNT(SEEDS); i++)
        fuzz_seed_mode(strchr(SEEDS[i], '?') ? MOST_PARAMS : 0, rt_str(SEEDS[i]));
}

static void check_zones(const rt_expr *expr, rt_column *const *columns, size_t row, bool matches,
                        rt_arena *arena) {
    const rt_zone **zones = rt_arena_alloc(arena, expr->input_count, sizeof *zones);
    for (size_t i = 0; i < expr->input_count; i++) {
        rt_zone *zone = rt_arena_alloc(arena, 1, sizeof *zone);
        *zone = (rt_zone){.count = 1, .null_count = !rt_column_valid(columns[i], row)};
        if (rt_key_supports(columns[i]->type))
            CHECK_OK(rt_column_value(columns[i], row, arena, &zone->min, &test_err));
        if (zone->min.kind == RAMET_VALUE_FLOAT && zone->min.as.real != zone->min.as.real)
            zone->min = (ramet_value){0};
        zone->max = zone->min;
        zones[i] = zone;
    }
    CHECK(rt_expr_may_match(expr, zones) || !matches);
}

static void check_ranges(const rt_expr *expr, size_t input, const rt_column *column,
                         const uint8_t *mask, rt_arena *arena) {
    ramet_value *points;
    rt_key_range *ranges;
    size_t count;
    (void)rt_expr_points(expr, input, arena, &points, &count, &test_err);
    if (rt_expr_ranges(expr, input, arena, &ranges, &count, &test_err) != RAMET_OK || !ranges ||
        !rt_key_supports(column->type)) {
        return;
    }
    for (size_t row = 0; row < ROWS; row++) {
        if (!rt_bit(mask, row)) continue;
        CHECK(rt_column_valid(column, row));
        rt_buf key = {0};
        rt_key_put_row(column, row, true, &key);
        bool inside = false;
        for (size_t i = 0; i < count; i++) {
            inside |=
                rt_bytes_compare(rt_buf_bytes(&key), ranges[i].low) >= 0 &&
                (ranges[i].no_high || rt_bytes_compare(rt_buf_bytes(&key), ranges[i].high) <= 0);
        }
        CHECK(inside);
        rt_buf_release(&key);
    }
}

static rt_column **inputs_of(const rt_expr *expr) {
    rt_column **columns = rt_calloc(expr->input_count, sizeof *columns);
    CHECK(columns);
    for (size_t i = 0; i < expr->input_count; i++)
        CHECK_OK(rt_column_follow(batch, &expr->inputs[i].path, &columns[i], &test_err));
    return columns;
}

/* Gives whether it set `mask`. */
static bool filter(const rt_expr *expr, uint8_t *mask) {
    rt_arena arena = {0};
    rt_column **columns = inputs_of(expr);
    bool answered = rt_expr_evaluate(expr, columns, ROWS, mask, &test_err) == RAMET_OK;
    for (size_t row = 0; answered && row < ROWS; row++)
        check_zones(expr, columns, row, rt_bit(mask, row), &arena);
    for (size_t i = 0; answered && i < expr->input_count; i++)
        check_ranges(expr, i, columns[i], mask, &arena);
    rt_unref_array(columns, expr->input_count);
    rt_arena_release(&arena);
    return answered;
}

/* Computes it as a column of every type. `mask` is what it gave as a filter, or NULL. */
static void compute(const rt_expr *expr, const uint8_t *mask) {
    rt_column **columns = inputs_of(expr);
    for (size_t i = 0; i < batch->type->child_count; i++) {
        const rt_field *field = &batch->type->children[i];
        rt_column *values = NULL;
        size_t bad_row = 0;
        if (rt_expr_compute(expr, columns, 0, ROWS, SIZE_MAX, field, &values, &bad_row,
                            &test_err) != RAMET_OK)
            continue;
        for (size_t row = 0; mask && field->type->id == RT_BOOL && row < ROWS; row++) {
            CHECK(rt_bit(mask, row) ==
                  (rt_column_valid(values, row) && rt_bit(values->values.data, row)));
        }
        rt_unref(values);
    }
    rt_unref_array(columns, expr->input_count);
}

/* The first byte is the number of parameters. */
void fuzz_one(rt_bytes input) {
    if (input.len == 0) return;
    char *text = rt_strndup((const char *)input.data + 1, input.len - 1);
    const ramet_value *given = params.as.list.items;
    size_t count = input.data[0] % (MOST_PARAMS + 1);
    _Alignas(uint64_t) uint8_t mask[sizeof(uint64_t)];
    rt_expr *expr = NULL;
    bool answered =
        rt_expr_compile(text, given, count, batch->type, &expr, &test_err) == RAMET_OK &&
        filter(expr, mask);
    rt_unref(expr);
    if (rt_expr_compile_value(text, given, count, batch->type, rt_type_of(RT_STRING), &expr,
                              &test_err) == RAMET_OK) {
        /* The clock moves between the two. */
        compute(expr,
                answered && !strcasestr(text, "now") && !strcasestr(text, "current") ? mask : NULL);
        rt_unref(expr);
    }
    rt_free(text);
}
