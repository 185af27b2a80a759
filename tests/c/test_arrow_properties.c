/* What holds for random columns of every type. */
#include "arrow/bridge.h"
#include "arrow/digest.h"
#include "arrow/key.h"
#include "arrow/pack.h"
#include "arrow/select.h"
#include "arrow/shape.h"
#include "arrow/value.h"
#include "support/check.h"
#include "support/columns.h"

enum { ROUNDS = 12, MOST_ROWS = 150 };

typedef struct {
    uint64_t rng;
    rt_field field;
    rt_column *column;
} sample;

static void for_every_type(uint64_t seed, int rounds, void (*check)(sample *)) {
    sample s = {.rng = test_seed(seed)};
    for (int round = 0; round < rounds; round++) {
        for (rt_type_id id = RT_NULL; id < RT_TYPE_COUNT; id++) {
            s.field = test_random_field(&s.rng, id, "x", 3);
            size_t length = rounds == ROUNDS && round < 2
                                ? (size_t)round
                                : 2 + test_below(&s.rng, rounds == ROUNDS ? MOST_ROWS : 6);
            s.column = test_random_column(&s.rng, &s.field, length);
            check(&s);
            rt_unref(s.column);
            rt_field_release(&s.field);
        }
    }
}

static rt_digest digest_of(const rt_column *column) {
    rt_digest digest;
    CHECK_OK(rt_column_digest(column, &digest, &test_err));
    return digest;
}

/* Takes "got". */
static void assert_same(rt_column *got, const rt_column *wanted) {
    test_assert_columns_equal(got, wanted);
    CHECK(rt_digest_equal(digest_of(got), digest_of(wanted)));
    rt_unref(got);
}

static void check_field(sample *s) {
    rt_buf bytes = {0};
    rt_field_encode(&s->field, &bytes);
    rt_field copy;
    for (size_t len = 0; len < bytes.len; len += 1 + len / 8) {
        rt_in cut = rt_in_of((rt_bytes){bytes.data, len});
        CHECK_FAILS(RAMET_CORRUPT, NULL, rt_field_decode(&cut, &copy, &test_err));
    }
    rt_in in = rt_in_of(rt_buf_bytes(&bytes));
    CHECK_OK(rt_field_decode(&in, &copy, &test_err));
    CHECK(in.len == 0 && rt_field_equal(&copy, &s->field));
    struct ArrowSchema schema;
    CHECK_OK(rt_field_export(&copy, &schema, &test_err));
    rt_field_release(&copy);
    CHECK_OK(rt_field_import(&schema, &copy, &test_err));
    schema.release(&schema);
    CHECK(rt_field_equal(&copy, &s->field) && rt_type_widens(copy.type, s->field.type));
    rt_field_release(&copy);

    for (int i = 0; i < 10; i++) {
        bytes.data[test_below(&s->rng, bytes.len)] = (uint8_t)test_below(&s->rng, 40);
        in = rt_in_of(rt_buf_bytes(&bytes));
        ramet_status status = rt_field_decode(&in, &copy, &test_err);
        CHECK(status == RAMET_OK || status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED);
        if (status == RAMET_OK) rt_field_release(&copy);
    }
    rt_buf_release(&bytes);
}

static void check_sliced_import(sample *s) {
    size_t first = test_below(&s->rng, s->column->length + 1);
    size_t count = test_below(&s->rng, s->column->length - first + 1);
    struct ArrowArray array;
    CHECK_OK(rt_column_export(s->column, &array, &test_err));
    array.offset = (int64_t)first;
    array.length = (int64_t)count;
    array.null_count = -1;
    rt_column *imported;
    rt_column *slice;
    CHECK_OK(rt_column_import(s->field.type, &array, &imported, &test_err));
    CHECK(!array.release);
    CHECK_OK(rt_column_slice(s->column, first, count, &slice, &test_err));
    for (size_t row = 0; row < count; row++)
        CHECK(rt_rows_equal(slice, row, s->column, first + row));
    CHECK(rt_column_bytes(slice) <= rt_column_footprint(s->column));
    assert_same(imported, slice);
    rt_unref(slice);
}

static void check_filter_and_take(sample *s) {
    uint8_t mask[MOST_ROWS / 8 + 2];
    uint32_t rows[MOST_ROWS + 2];
    size_t count = 0;
    uint64_t flip_odds = test_below(&s->rng, 2) ? 2 : 30;
    bool keep = test_below(&s->rng, 2);
    memset(mask, 0xff, sizeof mask);
    for (uint32_t row = 0; row < s->column->length; row++) {
        keep ^= test_below(&s->rng, flip_odds) == 0;
        if (keep) rows[count++] = row;
        if (!keep) mask[row / 8] ^= 1U << row % 8;
    }
    rt_column *filtered;
    rt_column *taken;
    CHECK_OK(rt_column_filter(s->column, mask, &filtered, &test_err));
    CHECK_OK(rt_column_take(s->column, rows, count, &taken, &test_err));
    for (size_t i = 0; i < count; i++) CHECK(rt_rows_equal(taken, i, s->column, rows[i]));
    test_assert_columns_equal(taken, filtered);
    assert_same(filtered, taken);
    rt_unref(taken);
}

static void check_gather_and_concat(sample *s) {
    rt_column *parts[] = {s->column, test_random_column(&s->rng, &s->field, 1),
                          test_random_column(&s->rng, &s->field, 20)};
    rt_pick picks[40];
    for (size_t i = 0; i < RT_COUNT(picks); i++) {
        uint32_t part = (uint32_t)test_below(&s->rng, 4);
        size_t length = part < 3 ? parts[part]->length : 0;
        picks[i] = (rt_pick){length ? part : RT_NO_PART, (uint32_t)test_below(&s->rng, length)};
    }
    rt_column *got;
    CHECK_OK(rt_column_gather(s->field.type, parts, 3, picks, RT_COUNT(picks), &got, &test_err));
    test_assert_columns_equal(got, got);
    CHECK(s->field.type->has_dictionary ? got->length > 0 : got->length == RT_COUNT(picks));
    for (size_t i = 0; i < got->length; i++) {
        CHECK(picks[i].part == RT_NO_PART
                  ? !rt_column_valid(got, i)
                  : rt_rows_equal(got, i, parts[picks[i].part], picks[i].row));
    }
    rt_unref(got);

    CHECK_OK(rt_column_concat(parts, 3, &got, &test_err));
    test_assert_columns_equal(got, got);
    size_t at = 0;
    for (size_t part = 0;
         part < 3 && (part == 0 || at < got->length || !s->field.type->has_dictionary); part++) {
        CHECK(at + parts[part]->length <= got->length);
        for (size_t row = 0; row < parts[part]->length; row++)
            CHECK(rt_rows_equal(got, at++, parts[part], row));
    }
    rt_unref(got);
    rt_unref(parts[1]);
    rt_unref(parts[2]);
}

static void check_pack(sample *s) {
    rt_buf bytes = {0};
    rt_column_pack(s->column, &bytes);
    rt_in in = rt_in_of(rt_buf_bytes(&bytes));
    rt_column *copy;
    CHECK_OK(rt_column_unpack(&in, s->field.type, &copy, &test_err));
    CHECK(in.len == 0);
    assert_same(copy, s->column);
    in = rt_in_of((rt_bytes){bytes.data, test_below(&s->rng, bytes.len)});
    CHECK_FAILS(RAMET_CORRUPT, "packed column",
                rt_column_unpack(&in, s->field.type, &copy, &test_err));
    for (int i = 0; i < 10; i++) {
        uint8_t *byte = &bytes.data[test_below(&s->rng, bytes.len)];
        uint8_t flipped = 1U << test_below(&s->rng, 8);
        *byte ^= flipped;
        in = rt_in_of(rt_buf_bytes(&bytes));
        ramet_status status = rt_column_unpack(&in, s->field.type, &copy, &test_err);
        CHECK(status == RAMET_OK || status == RAMET_CORRUPT);
        if (status == RAMET_OK) assert_same(copy, copy);
        *byte ^= flipped;
    }
    rt_buf_release(&bytes);
}

static bool has_order(const rt_type *type) {
    bool found = type->id == RT_DICTIONARY && type->ordered;
    for (size_t i = 0; i < type->child_count; i++) found |= has_order(type->children[i].type);
    return found;
}

/* A copy that shares nothing with the column, and has nothing under its nulls. */
static ramet_status rebuild(const sample *s, rt_column **out) {
    rt_arena arena = {0};
    ramet_value values[MOST_ROWS + 2];
    const ramet_value *pointers[MOST_ROWS + 2];
    ramet_status status = RAMET_OK;
    for (size_t row = 0; row < s->column->length && status == RAMET_OK; row++) {
        rt_arena scratch = {0};
        status = rt_column_value(s->column, row, &scratch, &values[row], &test_err);
        if (status == RAMET_OK)
            status = rt_value_copy(&values[row], &arena, &values[row], &test_err);
        pointers[row] = &values[row];
        rt_arena_release(&scratch);
    }
    if (status == RAMET_OK)
        status =
            rt_column_from_values(&s->field, pointers, s->column->length, out, NULL, &test_err);
    rt_arena_release(&arena);
    return status;
}

static void check_values(sample *s) {
    rt_column *copy;
    CHECK_OK(rebuild(s, &copy));
    test_assert_columns_equal(copy, s->column);
    if (!has_order(s->field.type)) CHECK(rt_digest_equal(digest_of(copy), digest_of(s->column)));
    rt_unref(copy);
    CHECK_OK(rt_conform(s->column, &s->field, &copy, NULL, &test_err));
    CHECK(copy == s->column);
    rt_unref(copy);
}

static void check_identity(sample *s) {
    for (int i = 0; i < 10 && s->column->length; i++) {
        size_t rows[2];
        rt_buf identities[2] = {{0}};
        rt_digest digests[2];
        for (size_t side = 0; side < 2; side++) {
            rt_column *one;
            rows[side] = test_below(&s->rng, s->column->length);
            CHECK_OK(rt_column_slice(s->column, rows[side], 1, &one, &test_err));
            digests[side] = digest_of(one);
            rt_row_identity(one, 0, &identities[side]);
            rt_unref(one);
        }
        bool equal = rt_rows_equal(s->column, rows[0], s->column, rows[1]);
        CHECK(equal == rt_digest_equal(digests[0], digests[1]));
        CHECK(equal == rt_bytes_equal(rt_buf_bytes(&identities[0]), rt_buf_bytes(&identities[1])));
        rt_buf_release(&identities[0]);
        rt_buf_release(&identities[1]);
    }
}

static void check_keys(sample *s) {
    if (!rt_key_supports(s->field.type)) return;
    rt_column *valid = rt_ref(s->column);
    if (valid->null_count) {
        rt_unref(valid);
        CHECK_OK(rt_column_filter(s->column, s->column->validity.data, &valid, &test_err));
    }
    rt_arena arena = {0};
    for (size_t parts = 1; parts <= 2; parts++) {
        rt_keys keys = {0};
        CHECK_OK(rt_keys_add(&keys, (rt_column *[]){valid, valid}, parts, &test_err));
        CHECK(keys.ends.count == valid->length);
        for (size_t row = 0; row < valid->length; row++) {
            ramet_value value;
            rt_buf key = {0};
            CHECK_OK(rt_column_value(valid, row, &arena, &value, &test_err));
            for (size_t i = 1; i <= parts; i++)
                CHECK_OK(rt_key_put_value(valid->type, &value, i == parts, &key, &test_err));
            CHECK(rt_bytes_equal(rt_buf_bytes(&key), rt_keys_at(&keys, row)));
            rt_buf_release(&key);
        }
        rt_keys_release(&keys);
    }
    rt_arena_release(&arena);
    rt_unref(valid);
}

static ramet_status through_bridge(const sample *s, rt_field *field, rt_column **column) {
    struct ArrowSchema schema = {0};
    struct ArrowArray array;
    ramet_status status = rt_field_export(&s->field, &schema, &test_err);
    if (status == RAMET_OK) status = rt_field_import(&schema, field, &test_err);
    if (schema.release) schema.release(&schema);
    if (status == RAMET_OK) status = rt_column_export(s->column, &array, &test_err);
    if (status != RAMET_OK) return status;
    array.offset = 1;
    array.length--;
    return rt_column_import(field->type, &array, column, &test_err);
}

static ramet_status use_everything(void *context) {
    const sample *s = context;
    rt_field fields[2] = {{0}};
    rt_column *made[6] = {0};
    rt_buf bytes = {0};
    rt_digest digest;
    ramet_status status = through_bridge(s, &fields[0], &made[0]);
    if (status == RAMET_OK) status = rebuild(s, &made[1]);
    if (status == RAMET_OK) status = rt_column_concat(made, 2, &made[2], &test_err);
    if (status == RAMET_OK) status = rt_column_slice(s->column, 1, 1, &made[3], &test_err);
    if (status == RAMET_OK) status = rt_column_digest(s->column, &digest, &test_err);
    if (status == RAMET_OK)
        status = rt_shape(NULL, 3, &(rt_field){"x", s->field.type, true, {0}}, made[3], &made[4],
                          &test_err);
    rt_field_encode(&s->field, &bytes);
    rt_column_pack(s->column, &bytes);
    if (status == RAMET_OK) status = rt_buf_status(&bytes, &test_err);
    rt_in in = rt_in_of(rt_buf_bytes(&bytes));
    if (status == RAMET_OK) status = rt_field_decode(&in, &fields[1], &test_err);
    if (status == RAMET_OK) status = rt_column_unpack(&in, fields[1].type, &made[5], &test_err);
    if (status == RAMET_OK) test_assert_columns_equal(made[5], made[1]);
    for (size_t i = 0; i < RT_COUNT(made); i++) rt_unref(made[i]);
    for (size_t i = 0; i < RT_COUNT(fields); i++) rt_field_release(&fields[i]);
    rt_buf_release(&bytes);
    return status;
}

static void check_allocations(sample *s) { test_sweep_allocations(use_everything, s); }

typedef struct {
    const char *name;
    void (*check)(sample *);
    int rounds;
} property;

static void test_property(void **state) {
    const property *tested = *state;
    for_every_type(strlen(tested->name), tested->rounds, tested->check);
}

int main(void) {
    static property properties[] = {
        {"fields survive storage and export", check_field, ROUNDS},
        {"a sliced import equals a slice", check_sliced_import, ROUNDS},
        {"filter and take pick their rows", check_filter_and_take, ROUNDS},
        {"gather and concat keep their rows", check_gather_and_concat, ROUNDS},
        {"packed columns come back, or are refused", check_pack, ROUNDS},
        {"values rebuild their column", check_values, ROUNDS},
        {"digests differ exactly where rows do", check_identity, ROUNDS},
        {"rows and values give one key", check_keys, ROUNDS},
        {"any allocation may fail", check_allocations, 1},
    };
    struct CMUnitTest tests[RT_COUNT(properties)];
    for (size_t i = 0; i < RT_COUNT(properties); i++) {
        tests[i] = (struct CMUnitTest){.name = properties[i].name,
                                       .test_func = test_property,
                                       .initial_state = &properties[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
