/* The secondary index, the blob list and the text index, against simple models. */
#include <math.h>
#include <stdio.h>

#include "base/cache.h"
#include "index/text.h"
#include "support/columns.h"
#include "support/staged.h"

typedef ramet_status (*builder_fn)(rt_index_builder **out, ramet_error *err);

/* Feeds the column in two batches. */
static ramet_status try_build(test_staged *fx, builder_fn make, const rt_column *column,
                              rt_sidecar *sidecar, bool *written) {
    rt_index_builder *builder = NULL;
    ramet_status status = make(&builder, &test_err);
    const size_t cuts[] = {0, column->length / 3, column->length};
    for (size_t i = 0; status == RAMET_OK && i < 2; i++) {
        rt_column *batch = NULL;
        status = rt_column_slice(column, cuts[i], cuts[i + 1] - cuts[i], &batch, &test_err);
        if (status == RAMET_OK) status = builder->add(builder, batch, &test_err);
        rt_unref(batch);
    }
    if (status == RAMET_OK)
        status = builder->finish(builder, &fx->staging, sidecar, written, &test_err);
    rt_unref(builder);
    return status;
}

static rt_sidecar build(test_staged *fx, builder_fn make, const rt_column *column) {
    rt_sidecar sidecar;
    bool written = false;
    CHECK_OK(try_build(fx, make, column, &sidecar, &written));
    CHECK(written);
    CHECK_OK(rt_sidecar_check(fx->staging.bases, &sidecar, &test_err));
    return sidecar;
}

static void *array_of(test_staged *fx, size_t count, size_t size) {
    void *items = rt_arena_alloc(&fx->arena, count, size);
    CHECK(items);
    return items;
}

static rt_bytes keep(test_staged *fx, rt_buf *buf) {
    rt_bytes kept = {(const uint8_t *)rt_arena_copy(&fx->arena, rt_buf_bytes(buf)), buf->len};
    rt_buf_release(buf);
    return kept;
}

/* ---- The secondary index ---- */

static rt_bytes encode_row(test_staged *fx, const rt_column *column, size_t row) {
    rt_buf key = {0};
    if (row < column->length && rt_column_valid(column, row))
        rt_key_put_row(column, row, true, &key);
    return keep(fx, &key);
}

static const uint8_t *search(test_staged *fx, const rt_sidecar *sidecar, rt_key_range range,
                             size_t rows) {
    uint8_t *mask = array_of(fx, rt_bit_bytes(rows), 1);
    bool complete = false;
    CHECK_OK(rt_secondary_search(fx->staging.bases, sidecar, &range, 1, rows, rows, mask, &complete,
                                 &test_err));
    CHECK(complete);
    return mask;
}

static void check_ranges(test_staged *fx, const rt_column *column) {
    rt_sidecar sidecar = build(fx, rt_secondary_builder_new, column);
    bool is_list = !rt_key_supports(column->type);
    const rt_column *items = is_list ? column->children[0] : column;
    size_t size = is_list ? (size_t)column->type->size : 1;
    for (size_t round = 0; round < 8; round++) {
        rt_key_range range = {encode_row(fx, items, test_below(&fx->rng, items->length)),
                              encode_row(fx, items, test_below(&fx->rng, items->length)),
                              round == 0};
        if (round % 2) range.high = range.low;
        const uint8_t *mask = search(fx, &sidecar, range, column->length);
        for (size_t row = 0; row < column->length; row++) {
            bool varies = column->type->layout == RT_LAYOUT_LIST;
            size_t end = varies ? rt_column_offset(column, row + 1) : (row + 1) * size;
            bool matches = false;
            bool shortened = false;
            for (size_t i = varies ? rt_column_offset(column, row) : row * size; i < end; i++) {
                if (!rt_column_valid(column, row) || !rt_column_valid(items, i)) continue;
                rt_bytes key = encode_row(fx, items, i);
                shortened |= key.len >= 64;
                matches |= rt_bytes_compare(key, range.low) >= 0 &&
                           (range.no_high || rt_bytes_compare(key, range.high) <= 0);
            }
            CHECK(rt_bit(mask, row) == matches || (shortened && !matches));
        }
    }
}

static void ranges_agree_with_a_scan_for_every_type(void **state) {
    test_staged *fx = *state;
    size_t checked = 0;
    for (int i = 0; i < RT_TYPE_COUNT + 12; i++) {
        rt_type_id id = i < RT_TYPE_COUNT ? i : RT_LIST + i % 3;
        rt_field field = test_random_field(&fx->rng, id, "x", 1);
        if (rt_secondary_supports(field.type)) {
            rt_column *column = test_random_column(&fx->rng, &field, 700);
            check_ranges(fx, column);
            rt_unref(column);
            checked++;
        }
        rt_field_release(&field);
    }
    CHECK(checked > 32 && !rt_secondary_supports(rt_descriptor_type()));
}

static void long_values_are_never_missed(void **state) {
    test_staged *fx = *state;
    ramet_value values[200];
    for (size_t i = 0; i < RT_COUNT(values); i++) {
        size_t len = i ? 60 + i % 9 : 20000;
        uint8_t *text = array_of(fx, len, 1);
        text[len - 1] = (uint8_t)(i % 5);
        values[i] = test_staged_bytes(RAMET_VALUE_BINARY, (rt_bytes){text, len});
    }
    rt_column *column = test_staged_column(rt_type_of(RT_BINARY), values, RT_COUNT(values));
    for (size_t i = 0; i < 4; i++) check_ranges(fx, column);
    rt_unref(column);
}

static rt_bytes encode(test_staged *fx, rt_type_id type, double number) {
    ramet_value value = {.kind = RAMET_VALUE_FLOAT, .as.real = number};
    if (type == RT_INT64) value = (ramet_value){RAMET_VALUE_INT, .as.integer = (int64_t)number};
    rt_buf key = {0};
    CHECK_OK(rt_key_put_value(rt_type_of(type), &value, true, &key, &test_err));
    return keep(fx, &key);
}

static rt_column *counting_column(test_staged *fx) {
    ramet_value *values = array_of(fx, 100, sizeof *values);
    for (int i = 0; i < 100; i++) values[i] = (ramet_value){RAMET_VALUE_INT, .as.integer = i - 50};
    return test_staged_column(rt_type_of(RT_INT16), values, 100);
}

static void an_index_outlives_widening_and_respects_its_limit(void **state) {
    test_staged *fx = *state;
    rt_column *column = counting_column(fx);
    rt_sidecar sidecar = build(fx, rt_secondary_builder_new, column);
    const struct {
        rt_type_id type;
        double low;
        double high;
        size_t count;
    } cases[] = {{RT_INT64, -3, 4, 8},
                 {RT_INT64, -0x1p50, 0x1p50, 100},
                 {RT_FLOAT64, -3.5, 4.5, 8},
                 {RT_FLOAT32, 7, 7, 1},
                 {RT_FLOAT64, 7.25, 7.5, 0},
                 {RT_FLOAT64, -INFINITY, -49, 2},
                 {RT_FLOAT64, -0x1p-800, 0x1p-800, 1},
                 {RT_FLOAT64, 48, NAN, 2}};
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        rt_key_range range = {encode(fx, cases[i].type, cases[i].low),
                              encode(fx, cases[i].type, cases[i].high), false};
        const uint8_t *mask = search(fx, &sidecar, range, 100);
        CHECK(rt_bits_count(mask, 100) == cases[i].count);
        for (int row = 0; row < 100; row++) {
            CHECK(rt_bit(mask, row) == (row - 50 >= cases[i].low && !(row - 50 > cases[i].high)));
        }
    }
    /* These floats have the encodings of integers too. */
    rt_key_range tiny = {encode(fx, RT_FLOAT64, -0x1p-900), encode(fx, RT_FLOAT64, 0x1p-900),
                         false};
    CHECK(rt_bit(search(fx, &sidecar, tiny, 100), 50));
    rt_key_range zero = {encode(fx, RT_INT64, 0), encode(fx, RT_INT64, 0), false};
    sidecar.first_row = 48;
    CHECK(search(fx, &sidecar, zero, 8)[0] == 4);
    zero.no_high = true;
    for (size_t limit = 5; limit < 7; limit++) {
        uint8_t mask = 0;
        bool complete;
        CHECK_OK(rt_secondary_search(fx->staging.bases, &sidecar, &zero, 1, 8, limit, &mask,
                                     &complete, &test_err));
        CHECK(complete == (limit == 6));
    }
    rt_unref(column);
}

/* ---- The blob list ---- */

/* Row `i` is null, inline, external or managed in turn. Pairs of managed rows share a digest. */
static rt_column *descriptor_column(test_staged *fx, size_t count) {
    static const char *const paths[] = {"_blobs/a.blob", "_blobs/b.blob", "c/d"};
    rt_descriptor *blobs = array_of(fx, count, sizeof *blobs);
    const rt_descriptor **pointers = array_of(fx, count, sizeof *pointers);
    for (size_t i = 0; i < count; i++) {
        size_t group = i / 5;
        pointers[i] = i % 5 ? &blobs[i] : NULL;
        if (i % 5 < 2) continue;
        blobs[i] = (rt_descriptor){RT_BLOB_EXTERNAL, {{1}}, rt_str(paths[i % 3]), i, .size = 2 * i};
        if (i % 5 == 2) continue;
        blobs[i].kind = i % 2 ? RT_BLOB_PACKED : RT_BLOB_DEDICATED;
        blobs[i].digest = rt_hash128(&group, sizeof group);
    }
    rt_column *column;
    CHECK_OK(rt_descriptor_column(pointers, count, &column, &test_err));
    return column;
}

typedef struct {
    const rt_column *column;
    size_t count;
    size_t enough;
} tally;

static ramet_status check_entry(void *context, const rt_descriptor *blob, uint64_t row,
                                ramet_error *err) {
    tally *seen = context;
    rt_descriptor wanted;
    CHECK_OK(rt_descriptor_at(seen->column, row, &wanted, err));
    CHECK(blob->kind == wanted.kind && rt_id_equal(blob->base, wanted.base));
    CHECK(rt_bytes_equal(blob->path, wanted.path) && rt_digest_equal(blob->digest, wanted.digest));
    CHECK(blob->position == wanted.position && blob->size == wanted.size);
    seen->count++;
    return RAMET_OK;
}

static ramet_status check_candidate(void *context, const rt_descriptor *blob, bool *done,
                                    ramet_error *err) {
    tally *seen = context;
    *done = seen->count + 1 == seen->enough;
    return check_entry(context, blob, blob->position, err);
}

static ramet_status count_object(void *context, const rt_descriptor *blob, uint64_t row,
                                 ramet_error *err) {
    (void)row, (void)err;
    ((size_t *)context)[blob->kind == RT_BLOB_EXTERNAL] += blob->path.len;
    return RAMET_OK;
}

static void a_blob_list_finds_digests_and_names_objects(void **state) {
    test_staged *fx = *state;
    enum { GROUPS = 600 };
    rt_column *column = descriptor_column(fx, 5 * GROUPS);
    rt_sidecar sidecar = build(fx, rt_payloads_builder_new, column);
    rt_bases *bases = test_staged_reopen(fx, NULL);
    tally seen = {.column = column};
    CHECK_OK(rt_payloads_each(bases, &sidecar, check_entry, &seen, &test_err));
    size_t path_bytes[2] = {0, 0};
    CHECK_OK(rt_payloads_objects(bases, &sidecar, count_object, path_bytes, &test_err));
    CHECK(seen.count == 3 * GROUPS && path_bytes[0] == 29 && path_bytes[1] == 29);
    for (size_t group = 0; group <= 2 * GROUPS; group++) {
        bool collide = group == GROUPS;
        size_t stored = collide ? 2 * GROUPS : 2 * (group < GROUPS);
        bool done = false;
        seen = (tally){.column = column, .enough = group % 2};
        rt_env.digest_mask = collide ? 0 : UINT64_MAX;
        CHECK_OK(rt_payloads_find(bases, &sidecar, rt_hash128(&group, sizeof group),
                                  check_candidate, &seen, &done, &test_err));
        CHECK(done == (stored && seen.enough) && seen.count == (done ? 1 : stored));
    }
    rt_unref(bases);
    rt_unref(column);

    column = descriptor_column(fx, 2);
    bool written = true;
    CHECK_OK(try_build(fx, rt_payloads_builder_new, column, &sidecar, &written));
    CHECK(!written && test_staged_objects(fx, NULL) == 1);
    rt_unref(column);
}

/* ---- Text ---- */

static ramet_status join_token(void *context, rt_bytes token, ramet_error *err) {
    rt_put(context, token.data, token.len);
    rt_put_u8(context, '|');
    return rt_buf_status(context, err);
}

#define TEN(text) text text text text text text text text text text

static void tokens_follow_the_documented_rules(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"", ""},
        {" It's 3.14,\tsnake_case @[`{", "it|s|3|14|snake|case|"},
        {"Straße ﬁn ＡＢ１ ½", "strasse|fin|ab1|1|2|"},
        {"CAFE\u0301—caf\u00e9 ΟΔΟΣ", "caf\u00e9|caf\u00e9|οδοσ|"},
        {"co\u00adoperate ❤\ufe0f हिन्दी", "cooperate|हिन्दी|"},
        {"東京都。猫x犬", "東|東京|京|京都|都|猫|x|犬|"},
        {"ｶﾞス 한국", "ガ|ガス|ス|한|한국|국|"},
        {TEN("ABCDEFG"), "abcdefgabcdefgabcdefgabcdefgabcdefgabcdefgabcdefgabcdefgabcdefga|"},
        {TEN("ÄÄÄÄÄÄÄ"), TEN("ääääää") "ääää|"},
        {"\ufdfa", "صلى|الله|عليه|وسلم|"},
    };
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        rt_tokenizer tokenizer = {0};
        rt_buf got = {0};
        CHECK_OK(rt_tokenize(&tokenizer, rt_str(cases[i][0]), join_token, &got, &test_err));
        assert_string_equal(rt_buf_text(&got), cases[i][1]);
        CHECK_FAILS(RAMET_INVALID, "UTF-8",
                    rt_tokenize(&tokenizer, rt_str("a\xff"), join_token, &got, &test_err));
        rt_buf_release(&got);
        rt_tokenizer_release(&tokenizer);
    }
}

enum { WORDS = 40, TEXT_ROWS = 6000 };

/* Rows of the words "ü0", "ü1"..., the first of which are the most common. */
static rt_column *text_column(test_staged *fx, size_t rows, uint32_t (*counts)[WORDS + 1]) {
    ramet_value *values = array_of(fx, rows, sizeof *values);
    for (size_t row = 0; row < rows; row++) {
        if (row % 7 == 3) continue;
        rt_buf text = {0};
        counts[row][WORDS] = row == 1 ? 300 : (uint32_t)test_below(&fx->rng, 12);
        for (size_t i = 0; i < counts[row][WORDS]; i++) {
            size_t word = test_below(&fx->rng, 1 + test_below(&fx->rng, WORDS - 1));
            rt_put_format(&text, "Ü%zu, ", word);
            counts[row][word]++;
        }
        values[row] = test_staged_bytes(RAMET_VALUE_STRING, keep(fx, &text));
    }
    return test_staged_column(rt_type_of(RT_STRING), values, rows);
}

static void check_text(const rt_bases *bases, const rt_sidecar *sidecar, size_t rows,
                       uint32_t (*counts)[WORDS + 1]) {
    const rt_text_index index = {bases, sidecar, rows, false};
    rt_lengths *lengths;
    CHECK_OK(rt_text_lengths(&index, &lengths, &test_err));
    for (size_t row = 0; row < rows; row++) CHECK(lengths->items[row] == counts[row][WORDS]);
    for (size_t word = 0; word < WORDS; word++) {
        char token[16];
        (void)snprintf(token, sizeof token, "ü%zu", word);
        rt_matches *found;
        CHECK_OK(
            rt_text_matches(&index, lengths, &(rt_term){.word = rt_str(token)}, &found, &test_err));
        size_t at = 0;
        for (size_t row = 0; row < rows; row++) {
            if (counts[row][word] == 0) continue;
            CHECK(at < found->count && found->items[at].row == row);
            CHECK(found->items[at++].frequency == counts[row][word]);
        }
        CHECK(at == found->count);
        rt_unref(found);
    }
    rt_unref(lengths);
}

static void postings_and_lengths_agree_with_counting(void **state) {
    test_staged *fx = *state;
    uint32_t(*counts)[WORDS + 1] = array_of(fx, TEXT_ROWS, sizeof *counts);
    rt_column *column = text_column(fx, TEXT_ROWS, counts);
    rt_sidecar sidecar = build(fx, rt_text_builder_new, column);
    rt_bases *bases = test_staged_reopen(fx, NULL);
    check_text(bases, &sidecar, TEXT_ROWS, counts);
    sidecar.first_row = 1000;
    check_text(bases, &sidecar, 2000, counts + 1000);
    rt_lengths *lengths;
    CHECK_FAILS(
        RAMET_CORRUPT, "malformed",
        rt_text_lengths(&(rt_text_index){bases, &sidecar, TEXT_ROWS, false}, &lengths, &test_err));
    CHECK_FAILS(
        RAMET_CORRUPT, "malformed",
        rt_text_lengths(&(rt_text_index){bases, &sidecar, 1U << 30, false}, &lengths, &test_err));
    rt_unref(bases);
    rt_unref(column);
}

typedef struct {
    test_staged *fx;
    rt_column *columns[3];
    rt_key_range range;
} sweep;

static ramet_status build_and_read(void *context) {
    const sweep *job = context;
    const rt_bases *bases = job->fx->staging.bases;
    const builder_fn makers[] = {rt_secondary_builder_new, rt_payloads_builder_new,
                                 rt_text_builder_new};
    rt_sidecar sidecars[RT_COUNT(makers)];
    ramet_status status = RAMET_OK;
    bool flag;
    rt_cache_clear(rt_content_cache());
    for (size_t i = 0; status == RAMET_OK && i < RT_COUNT(makers); i++) {
        status = try_build(job->fx, makers[i], job->columns[i], &sidecars[i], &flag);
    }
    uint8_t mask = 0;
    tally seen = {.column = job->columns[1]};
    const rt_text_index index = {bases, &sidecars[2], 2, false};
    rt_matches *found = NULL;
    rt_lengths *lengths = NULL;
    if (status == RAMET_OK) {
        status =
            rt_secondary_search(bases, &sidecars[0], &job->range, 1, 8, 8, &mask, &flag, &test_err);
    }
    if (status == RAMET_OK)
        status = rt_payloads_each(bases, &sidecars[1], check_entry, &seen, &test_err);
    if (status == RAMET_OK) status = rt_text_lengths(&index, &lengths, &test_err);
    if (status == RAMET_OK)
        status =
            rt_text_matches(&index, lengths, &(rt_term){.word = rt_str("ü0")}, &found, &test_err);
    if (status == RAMET_OK) {
        CHECK(mask == 6 && seen.count == 6 && found->count && lengths->items[1] == 300);
    }
    rt_unref(lengths);
    rt_unref(found);
    return status;
}

static void failed_allocations_are_errors(void **state) {
    test_staged *fx = *state;
    uint32_t counts[2][WORDS + 1] = {{0}};
    sweep job = {fx,
                 {counting_column(fx), descriptor_column(fx, 10), text_column(fx, 2, counts)},
                 {encode(fx, RT_FLOAT64, -49), encode(fx, RT_FLOAT64, -48), false}};
    test_sweep_allocations(build_and_read, &job);
    for (size_t i = 0; i < RT_COUNT(job.columns); i++) rt_unref(job.columns[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED_TEST(ranges_agree_with_a_scan_for_every_type),
        STAGED_TEST(long_values_are_never_missed),
        STAGED_TEST(an_index_outlives_widening_and_respects_its_limit),
        STAGED_TEST(a_blob_list_finds_digests_and_names_objects),
        cmocka_unit_test(tokens_follow_the_documented_rules),
        STAGED_TEST(postings_and_lengths_agree_with_counting),
        STAGED_TEST(failed_allocations_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
