/* Placing, deduplicating, referring to and reading payloads. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/env.h"
#include "blob/read.h"
#include "blob/write.h"
#include "support/staged.h"

enum { INLINE = 16, PACKED = 40000, LARGE = 1200000, MAX_ROWS = 16 };

static const rt_blob_policy policy = {INLINE, PACKED, true};

static ramet_value bytes_value(rt_bytes bytes) {
    return test_staged_bytes(RAMET_VALUE_BINARY, bytes);
}

static ramet_value file_value(const char *path) {
    return test_staged_bytes(RAMET_VALUE_FILE, rt_str(path));
}

static ramet_value external_value(const char *uri, uint64_t position, uint64_t size) {
    return (ramet_value){.kind = RAMET_VALUE_EXTERNAL, .as.external = {uri, position, size}};
}

static ramet_value text_item(const char *name, const char *text) {
    return (ramet_value){RAMET_VALUE_STRING, name, .as.bytes = {text, strlen(text)}};
}

static ramet_value int_item(const char *name, int64_t number) {
    return (ramet_value){RAMET_VALUE_INT, name, .as.integer = number};
}

#define STRUCT(...)                                                                                \
    ((ramet_value){RAMET_VALUE_STRUCT, .as.list = {(ramet_value[]){__VA_ARGS__},                   \
                                                   RT_COUNT(((ramet_value[]){__VA_ARGS__}))}})

/* Gives short reads, and fails if it has no data at all. */
static int64_t read_some(void *context, void *dst, size_t len) {
    rt_in *in = context;
    if (!in->data) return -1;
    rt_bytes piece = rt_get(in, RT_MIN(RT_MIN(len, in->len), 70001));
    memcpy(dst, piece.data, piece.len);
    return (int64_t)piece.len;
}

static ramet_value reader_value(test_staged *fx, rt_bytes bytes) {
    rt_in *in = rt_arena_alloc(&fx->arena, 1, sizeof *in);
    CHECK(in);
    *in = rt_in_of(bytes);
    return (ramet_value){.kind = RAMET_VALUE_READER, .as.reader = {read_some, in}};
}

/* The payload as bytes, a file or a reader. */
static ramet_value value_by(test_staged *fx, size_t way, rt_bytes bytes) {
    if (way == 0) return bytes_value(bytes);
    if (way == 1) return file_value(test_staged_file(fx, rt_id_format(rt_id_random()).text, bytes));
    return reader_value(fx, bytes);
}

static ramet_status offer_column(void *context, rt_digest digest, rt_candidate_fn offer,
                                 void *offer_context, ramet_error *err) {
    const rt_column *table = context;
    ramet_status status = RAMET_OK;
    bool done = false;
    for (size_t row = 0; status == RAMET_OK && !done && row < table->length; row++) {
        rt_descriptor blob;
        status = rt_descriptor_at(table, row, &blob, err);
        if (status == RAMET_OK && rt_blob_digests_match(blob.digest, digest)) {
            status = offer(offer_context, &blob, &done, err);
        }
    }
    return status;
}

static rt_blob_writer *open_writer(test_staged *fx, uint64_t log_bytes, rt_column *table) {
    rt_blob_writer *writer;
    CHECK_OK(rt_blob_writer_open(&fx->staging, log_bytes, table ? offer_column : NULL, table,
                                 &writer, &test_err));
    return writer;
}

static ramet_status try_put(rt_blob_writer *writer, rt_type_id type, const ramet_value *values,
                            size_t count, rt_column **out) {
    const ramet_value *pointers[MAX_ROWS];
    for (size_t i = 0; i < count; i++) pointers[i] = &values[i];
    rt_field field = {.name = "data", .type = rt_type_of(type), .nullable = true};
    size_t bad_row;
    return rt_blob_put_values(writer, &field, &policy, pointers, count, out, &bad_row, &test_err);
}

/* One whole write. `table` holds the payloads to deduplicate against, or is NULL. */
static rt_column *write_all(test_staged *fx, rt_column *table, const ramet_value *values,
                            size_t count) {
    rt_blob_writer *writer = open_writer(fx, 0, table);
    rt_column *column;
    CHECK_OK(try_put(writer, RT_BINARY, values, count, &column));
    CHECK_OK(rt_blob_writer_finish(writer, &test_err));
    rt_unref(writer);
    return column;
}

static void expect_refusal(test_staged *fx, rt_type_id type, ramet_value value, ramet_status status,
                           const char *text) {
    rt_blob_writer *writer = open_writer(fx, 0, NULL);
    rt_column *column;
    CHECK_FAILS(status, text, try_put(writer, type, &value, 1, &column));
    rt_unref(writer);
}

static rt_descriptor at(const rt_column *column, size_t row) {
    rt_descriptor blob;
    CHECK_OK(rt_descriptor_at(column, row, &blob, &test_err));
    return blob;
}

static const char *key_of(test_staged *fx, rt_descriptor blob) {
    return rt_arena_copy(&fx->arena, blob.path);
}

/* A payload without `data` stands for a null. Drops the column. */
static void expect_payloads(test_staged *fx, const char *allowed, rt_column *column,
                            const rt_bytes *wanted) {
    rt_bases *bases = test_staged_reopen(fx, allowed);
    rt_column *got;
    CHECK_OK(rt_blob_resolve(bases, column, rt_type_of(RT_BINARY), &got, &test_err));
    for (size_t row = 0; row < column->length; row++) {
        CHECK(rt_column_valid(got, row) == (wanted[row].data != NULL));
        CHECK(rt_bytes_equal(rt_column_item(got, row), wanted[row]));
    }
    rt_unref(got);
    rt_unref(bases);
    rt_unref(column);
}

static ramet_status try_read(test_staged *fx, const char *allowed, rt_descriptor blob) {
    rt_bases *bases = test_staged_reopen(fx, allowed);
    uint8_t byte;
    ramet_status status = rt_blob_read(bases, &blob, 0, &byte, 1, &test_err);
    rt_unref(bases);
    return status;
}

static void forget_created(test_staged *fx) {
    rt_staging next = rt_staging_start(fx->staging.bases);
    rt_staging_release(&fx->staging);
    fx->staging = next;
}

static void size_decides_placement_for_every_kind_of_input(void **state) {
    test_staged *fx = *state;
    const size_t sizes[] = {0, INLINE, INLINE + 1, PACKED, PACKED + 1, LARGE, 9 << 20};
    const rt_blob_kind kinds[] = {RT_BLOB_INLINE,   RT_BLOB_INLINE,    RT_BLOB_PACKED,
                                  RT_BLOB_PACKED,   RT_BLOB_DEDICATED, RT_BLOB_DEDICATED,
                                  RT_BLOB_DEDICATED};
    for (size_t way = 0; way < 3; way++) {
        rt_bytes payloads[RT_COUNT(sizes) + 1] = {{0}};
        ramet_value values[RT_COUNT(payloads)] = {{0}};
        for (size_t i = 0; i < RT_COUNT(sizes); i++) {
            payloads[i] = test_staged_noise(fx, sizes[i]);
            values[i] = value_by(fx, way, payloads[i]);
        }
        rt_column *column = write_all(fx, NULL, values, RT_COUNT(values));
        for (size_t i = 0; i < RT_COUNT(sizes); i++) CHECK(at(column, i).kind == kinds[i]);
        CHECK(rt_blob_rows_within(column, 0, 2 * INLINE + 1) == 3);
        CHECK(rt_blob_rows_within(column, 5, 1) == 1);
        expect_payloads(fx, NULL, column, payloads);
        CHECK(test_staged_objects(fx, NULL) == 4 * (way + 1));
    }
    CHECK(fx->staging.uses_managed && !fx->staging.uses_external);
    rt_staging_discard(&fx->staging);
    CHECK(test_staged_objects(fx, NULL) == 0);
}

static void check_deduplication(test_staged *fx, size_t size) {
    rt_bytes a = test_staged_noise(fx, size);
    rt_bytes b = test_staged_noise(fx, size);
    memcpy((void *)b.data, a.data, size - 1);
    ((uint8_t *)b.data)[size - 1] = a.data[size - 1] ^ 1;
    const rt_bytes payloads[] = {a, b, a, b, a, b};
    for (size_t way = 0; way < 3; way++) {
        uint64_t before;
        uint64_t after;
        test_staged_objects(fx, &before);
        rt_column *columns[2] = {NULL, NULL};
        for (size_t round = 0; round < 2; round++) {
            ramet_value values[RT_COUNT(payloads)];
            for (size_t i = 0; i < RT_COUNT(values); i++) {
                values[i] = value_by(fx, (way + i / 2) % 3, payloads[i]);
            }
            forget_created(fx);
            columns[round] = write_all(fx, columns[0], values, RT_COUNT(values));
            test_staged_objects(fx, &after);
            CHECK(after - before == 2 * size);
            CHECK((fx->staging.created.count == 0) == (round == 1));
            CHECK((fx->staging.borrowed.entries.count > 0) == (round == 1));
        }
        expect_payloads(fx, NULL, columns[0], payloads);
        expect_payloads(fx, NULL, columns[1], payloads);
    }
}

static void duplicates_are_stored_once_even_when_digests_collide(void **state) {
    for (int collide = 1; collide >= 0; collide--) {
        rt_env.digest_mask = collide ? 0 : UINT64_MAX;
        check_deduplication(*state, 100);
        check_deduplication(*state, PACKED);
        check_deduplication(*state, 600000);
    }
}

static void a_duplicate_of_bytes_that_are_gone_is_found_in_the_pack(void **state) {
    test_staged *fx = *state;
    for (size_t way = 0; way < 2; way++) {
        rt_bytes payload = test_staged_noise(fx, PACKED);
        rt_bytes copy = {rt_memdup(payload.data, PACKED), PACKED};
        ramet_value values[] = {value_by(fx, way, copy), bytes_value(payload)};
        rt_blob_writer *writer = open_writer(fx, 0, NULL);
        rt_column *first;
        rt_column *second;
        CHECK_OK(try_put(writer, RT_BINARY, values, 1, &first));
        rt_free((void *)copy.data);
        if (way == 1) CHECK(unlink(values[0].as.bytes.data) == 0);
        CHECK_OK(try_put(writer, RT_BINARY, values + 1, 1, &second));
        CHECK_OK(rt_blob_writer_finish(writer, &test_err));
        rt_unref(writer);
        CHECK(rt_bytes_equal(at(first, 0).path, at(second, 0).path) && at(second, 0).position == 0);
        expect_payloads(fx, NULL, first, &payload);
        expect_payloads(fx, NULL, second, &payload);
    }
}

static void a_lost_candidate_is_stored_again(void **state) {
    test_staged *fx = *state;
    rt_bytes payload = test_staged_noise(fx, 100);
    ramet_value value = bytes_value(payload);
    rt_column *table = write_all(fx, NULL, &value, 1);
    CHECK_OK(rt_staging_remove(&fx->staging, key_of(fx, at(table, 0)), &test_err));
    expect_payloads(fx, NULL, write_all(fx, table, &value, 1), &payload);
    rt_unref(table);
}

static void logged_payloads_settle_into_a_pack_and_move_once(void **state) {
    test_staged *fx = *state;
    rt_bytes payloads[] = {test_staged_noise(fx, 600), {0}, rt_str(""), test_staged_noise(fx, 400)};
    ramet_value values[] = {
        bytes_value(payloads[0]), {0}, bytes_value(payloads[2]), bytes_value(payloads[3])};
    rt_column *input = test_staged_column(rt_type_of(RT_LARGE_BINARY), values, RT_COUNT(values));
    rt_field field = {.name = "data", .type = rt_type_of(RT_BINARY)};
    rt_blob_writer *writer = open_writer(fx, 1000, NULL);
    rt_column *logged;
    size_t bad_row = 0;
    CHECK_FAILS(RAMET_INVALID, "null",
                rt_blob_put_column(writer, &field, &policy, input, &logged, &bad_row, &test_err));
    CHECK(bad_row == 1);
    rt_unref(writer);
    writer = open_writer(fx, 1000, NULL);
    field.nullable = true;
    CHECK_OK(rt_blob_put_column(writer, &field, &policy, input, &logged, &bad_row, &test_err));
    CHECK(fx->staging.created.count == 0 && !fx->staging.uses_managed);

    rt_column *settled;
    rt_column *again;
    CHECK_OK(rt_blob_settle(writer, &policy, logged, &settled, &test_err));
    CHECK_OK(rt_blob_settle(writer, &policy, settled, &again, &test_err));
    CHECK_OK(rt_blob_writer_finish(writer, &test_err));
    CHECK(again == settled && at(settled, 3).kind == RT_BLOB_PACKED);

    rt_descriptor old = at(settled, 3);
    rt_descriptor moved[2];
    for (size_t i = 0; i < 2; i++) CHECK_OK(rt_blob_move(writer, &old, &moved[i], &test_err));
    CHECK_OK(rt_blob_writer_finish(writer, &test_err));
    uint64_t bytes;
    CHECK(test_staged_objects(fx, &bytes) == 2 && bytes == 1400 && moved[1].position == 0);
    const rt_bases *bases = fx->staging.bases;
    const rt_descriptor others[] = {old, moved[1], at(logged, 3), at(settled, 0)};
    for (size_t i = 0; i < RT_COUNT(others); i++) {
        bool equal;
        CHECK_OK(rt_blob_equal(bases, &moved[0], bases, &others[i], &equal, &test_err));
        CHECK(equal == (i < 3));
    }
    expect_payloads(fx, NULL, logged, payloads);
    expect_payloads(fx, NULL, settled, payloads);
    rt_unref(again);
    rt_unref(writer);
    rt_unref(input);
}

static void text_is_checked_across_the_pieces_of_a_stream(void **state) {
    test_staged *fx = *state;
    uint8_t *text = (uint8_t *)test_staged_noise(fx, LARGE).data;
    for (size_t i = 0; i < LARGE; i++) text[i] = (uint8_t) "\xe7\x8c\xab"[i % 3];
    for (size_t way = 0; way < 3; way++) {
        rt_bytes whole = {text, LARGE};
        ramet_value value = value_by(fx, way, whole);
        rt_blob_writer *writer = open_writer(fx, 0, NULL);
        rt_column *column;
        CHECK_OK(try_put(writer, RT_STRING, &value, 1, &column));
        rt_unref(writer);
        expect_payloads(fx, NULL, column, &whole);
        expect_refusal(fx, RT_STRING, value_by(fx, way, (rt_bytes){text, LARGE - 1}), RAMET_INVALID,
                       "UTF-8 at byte 1199997");
        expect_refusal(fx, RT_STRING, value_by(fx, way, (rt_bytes){text + 1, LARGE - 1}),
                       RAMET_INVALID, "UTF-8 at byte 0");
    }
    ramet_value value = external_value(test_staged_file(fx, "raw", rt_str("\xff")), 0, 1);
    rt_column *column = write_all(fx, NULL, &value, 1);
    rt_column *got;
    CHECK_FAILS(RAMET_INVALID, "UTF-8",
                rt_blob_resolve(fx->staging.bases, column, rt_type_of(RT_STRING), &got, &test_err));
    rt_unref(column);
}

static int shorten_file(void *path, const char *stage, uint64_t done, uint64_t total) {
    (void)stage, (void)done, (void)total;
    return truncate(path, 10);
}

static int remove_file(void *path, const char *stage, uint64_t done, uint64_t total) {
    (void)stage, (void)done, (void)total;
    (void)unlink(path);
    return 0;
}

static void bad_input_is_refused_with_its_cause(void **state) {
    test_staged *fx = *state;
    const char *small = test_staged_file(fx, "in/small", rt_str("0123456789"));
    const struct {
        ramet_value value;
        ramet_status status;
        const char *text;
    } cases[] = {
        {int_item(NULL, 1), RAMET_INVALID, "takes bytes"},
        {reader_value(fx, (rt_bytes){0}), RAMET_IO, "reader failed"},
        {file_value(test_staged_path(fx, "absent")), RAMET_NOT_FOUND, "absent"},
        {test_staged_bytes(RAMET_VALUE_FILE, (rt_bytes){(const uint8_t *)"a\0b", 3}), RAMET_INVALID,
         "zero byte"},
        {external_value(test_staged_path(fx, "absent"), 0, 1), RAMET_NOT_FOUND, "absent"},
        {external_value(test_staged_path(fx, "no/../in"), 0, 1), RAMET_NOT_FOUND, "not exist"},
        {external_value(small, 5, 6), RAMET_INVALID, "past the end"},
        {external_value(small, 11, RAMET_TO_END), RAMET_INVALID, "past the end"},
        {external_value("", 0, 1), RAMET_INVALID, "empty"},
        {external_value("file://elsewhere/a", 0, 1), RAMET_INVALID, "another host"},
        {external_value("mock://bucket", 0, 1), RAMET_INVALID, "no object"},
        {external_value("mock://bucket/a/../b", 0, 1), RAMET_INVALID, "\"..\""},
        {external_value(test_staged_file(fx, "\xff", rt_str("a")), 0, 1), RAMET_INVALID, "UTF-8"},
        {STRUCT(text_item("url", small)), RAMET_INVALID, "\"url\""},
        {STRUCT(int_item("size", 1)), RAMET_INVALID, "exactly one"},
        {STRUCT(text_item("file", small), int_item("size", -1)), RAMET_INVALID, "negative"},
        {STRUCT(text_item("uri", small), text_item("adopt", "/")), RAMET_INVALID, "needs a file"},
        {STRUCT(text_item("file", small), text_item("adopt", test_staged_path(fx, "i"))),
         RAMET_INVALID, "is not in"},
    };
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        expect_refusal(fx, RT_BINARY, cases[i].value, cases[i].status, cases[i].text);
    }
    const ramet_progress_fn meddlers[] = {shorten_file, remove_file};
    for (size_t i = 0; i < RT_COUNT(meddlers); i++) {
        const char *path = test_staged_file(fx, "large", test_staged_noise(fx, LARGE));
        rt_progress_set(meddlers[i], (void *)path);
        expect_refusal(fx, RT_BINARY, file_value(path), RAMET_IO, "changed or vanished");
        rt_progress_set(NULL, NULL);
    }
}

static void a_flipped_bit_fails_every_read_of_its_block(void **state) {
    test_staged *fx = *state;
    ramet_value values[] = {bytes_value(test_staged_noise(fx, 100)),
                            bytes_value(test_staged_noise(fx, LARGE))};
    rt_column *column = write_all(fx, NULL, values, 2);
    uint8_t *dst = (uint8_t *)test_staged_noise(fx, LARGE).data;
    const rt_bases *bases = fx->staging.bases;
    for (size_t i = 0; i < 4; i++) {
        rt_descriptor blob = at(column, i / 2);
        ramet_status wanted = i % 2 ? RAMET_CORRUPT : RAMET_OK;
        const char *text = i % 2 ? key_of(fx, blob) : NULL;
        if (i % 2) test_staged_flip(fx, text, 50);
        CHECK_FAILS(wanted, text, rt_blob_read(bases, &blob, 0, dst, blob.size, &test_err));
        CHECK_FAILS(wanted, text, rt_blob_check(bases, &blob, &test_err));
        CHECK_FAILS(wanted, text, rt_blob_read(bases, &blob, 0, dst, 60, &test_err));
        CHECK_FAILS(wanted, text, rt_blob_read(bases, &blob, 70, dst, blob.size - 70, &test_err));
        if (i / 2) CHECK_OK(rt_blob_read(bases, &blob, RT_BLOCK_BYTES, dst, 60, &test_err));
        CHECK_FAILS(RAMET_INVALID, "past the end",
                    rt_blob_read(bases, &blob, 1, dst, blob.size, &test_err));
    }
    rt_blob_writer *writer = open_writer(fx, 0, NULL);
    rt_descriptor blob = at(column, 0);
    CHECK_FAILS(RAMET_CORRUPT, "digest", rt_blob_move(writer, &blob, &blob, &test_err));
    CHECK_FAILS(RAMET_CORRUPT, "could not be written", rt_blob_writer_finish(writer, &test_err));
    rt_unref(writer);
    rt_unref(column);
}

static void bad_descriptors_are_errors(void **state) {
    test_staged *fx = *state;
    rt_id own = fx->staging.bases->own;
    rt_bytes path = rt_str("_blobs/a.blob");
    test_staged_file(fx, "store/_blobs/a.blob", rt_str("abc"));
    const struct {
        rt_descriptor blob;
        ramet_status status;
        const char *text;
    } cases[] = {
        {{(rt_blob_kind)9, own, path, .size = 1}, RAMET_CORRUPT, "unknown kind 9"},
        {{RT_BLOB_INLINE, .size = 1}, RAMET_CORRUPT, "inline"},
        {{RT_BLOB_EXTERNAL, rt_id_random(), path, .size = 1}, RAMET_CORRUPT, "not bound"},
        {{RT_BLOB_PACKED, own, path, UINT64_MAX, .size = 2}, RAMET_CORRUPT, "overflows"},
        {{RT_BLOB_PACKED, own, path, 2, .size = 2}, RAMET_CORRUPT, "a.blob"},
        {{RT_BLOB_PACKED, own, path, .size = 1U << 31}, RAMET_INVALID, "open_blob"},
        {{RT_BLOB_PACKED, own, rt_str("a/../../b"), .size = 1}, RAMET_CORRUPT, "escapes"},
        {{RT_BLOB_PACKED, own, rt_str("/a"), .size = 1}, RAMET_CORRUPT, "escapes"},
        {{RT_BLOB_EXTERNAL, own, rt_str("mock://a"), .size = 1}, RAMET_CORRUPT, "escapes"},
        {{RT_BLOB_PACKED, own, rt_str("refs/0.log"), .size = 1}, RAMET_CORRUPT, "into a log"},
        {{RT_BLOB_EXTERNAL, own, path, .size = 1}, RAMET_INVALID, "allow_external"},
    };
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        const rt_descriptor *blob = &cases[i].blob;
        rt_column *column;
        rt_column *got;
        CHECK_OK(rt_descriptor_column(&blob, 1, &column, &test_err));
        CHECK_FAILS(
            cases[i].status, cases[i].text,
            rt_blob_resolve(fx->staging.bases, column, rt_type_of(RT_BINARY), &got, &test_err));
        rt_unref(column);
    }
    rt_id base;
    CHECK_FAILS(RAMET_CORRUPT, "escapes", rt_staging_bind(&fx->staging, "../a", &base, &test_err));
    rt_file *file;
    CHECK_FAILS(RAMET_CORRUPT, "escapes",
                rt_bases_open(fx->staging.bases, own, rt_str("./a"), false, &file, &test_err));
}

static void external_references_are_followed_only_where_allowed(void **state) {
    test_staged *fx = *state;
    const char *first = test_staged_file(fx, "media/a b", rt_str("0123456789"));
    test_staged_file(fx, "media/sibling", rt_str("s"));
    const char *secret = test_staged_file(fx, "media2/secret", rt_str("secret"));
    char uri[512];
    (void)snprintf(uri, sizeof uri, "file://localhost%s/media/../media/a%%20b", (char *)fx->folder);
    ramet_value values[] = {external_value(first, 2, 3), external_value(uri, 7, RAMET_TO_END),
                            STRUCT(text_item("uri", first), int_item("size", 0))};
    rt_column *column = write_all(fx, NULL, values, RT_COUNT(values));
    CHECK(fx->staging.bases->count == 1 && fx->staging.uses_external && !fx->staging.uses_managed);
    CHECK(test_staged_objects(fx, NULL) == 0);

    rt_descriptor blob = at(column, 0);
    const char *media = test_staged_path(fx, "media/");
    CHECK_OK(try_read(fx, "/", blob));
    CHECK_FAILS(RAMET_INVALID, "allow_external", try_read(fx, NULL, blob));
    CHECK_FAILS(RAMET_INVALID, "allow_external", try_read(fx, test_staged_path(fx, "med"), blob));
    uint8_t byte;
    CHECK_OK(rt_blob_read(fx->staging.bases, &blob, 0, &byte, 1, &test_err));
    blob.path = rt_str("sibling");
    CHECK_FAILS(RAMET_INVALID, "allow_external",
                rt_blob_read(fx->staging.bases, &blob, 0, &byte, 1, &test_err));
    CHECK(symlink(secret, test_staged_path(fx, "media/link")) == 0);
    blob.path = rt_str("link");
    CHECK_FAILS(RAMET_INVALID, "media2/secret", try_read(fx, media, blob));
    CHECK_OK(rt_staging_bind(&fx->staging, test_staged_path(fx, "media/../media2"), &blob.base,
                             &test_err));
    blob.path = rt_str("secret");
    CHECK_FAILS(RAMET_INVALID, "allow_external", try_read(fx, media, blob));
    expect_payloads(fx, media, column, (rt_bytes[]){rt_str("234"), rt_str("789"), rt_str("")});
}

static void foreign_bases_serve_blob_files_and_the_store_they_name(void **state) {
    test_staged *fx = *state;
    const char *outside = test_staged_file(fx, "secret", rt_str("secret"));
    test_staged_file(fx, "other/data/a", rt_str("ab"));
    test_staged_file(fx, "other/a.blob", rt_str("ab"));
    CHECK(symlink(outside, test_staged_path(fx, "other/link.blob")) == 0);
    rt_descriptor blob = {RT_BLOB_PACKED, .path = rt_str("a.blob"), .size = 2,
                          .digest = rt_hash128("ab", 2)};
    CHECK_OK(rt_staging_bind(&fx->staging, test_staged_path(fx, "other"), &blob.base, &test_err));
    CHECK_OK(try_read(fx, NULL, blob));
    blob.path = rt_str("data/a");
    CHECK_FAILS(RAMET_NOT_FOUND, "allow_external", try_read(fx, NULL, blob));
    test_staged_file(fx, "other/ramet.json", rt_str(rt_id_format(rt_id_random()).text));
    CHECK_FAILS(RAMET_INVALID, "allow_external", try_read(fx, NULL, blob));
    test_staged_file(fx, "other/ramet.json", rt_str(rt_id_format(blob.base).text));
    CHECK_OK(try_read(fx, NULL, blob));
    blob.path = rt_str("link.blob");
    CHECK_FAILS(RAMET_INVALID, "allow_external", try_read(fx, NULL, blob));

    const char *copy = test_staged_file(fx, "store/_blobs/copy/link.blob", rt_str("ab"));
    rt_bases *rebound;
    CHECK_OK(rt_bases_bind(fx->staging.bases, blob.base, "_blobs/copy", &rebound, &test_err));
    uint8_t byte;
    rt_buf location = {0};
    CHECK_OK(rt_blob_read(rebound, &blob, 1, &byte, 1, &test_err));
    CHECK_OK(rt_bases_locate(rebound, blob.base, blob.path, &location, &test_err));
    CHECK(byte == 'b' && rebound->count == 1 && strcmp(rt_buf_text(&location), copy) == 0);
    rt_buf_release(&location);
    rt_unref(rebound);
}

static ramet_status cannot_link(rt_storage *storage, const char *path, const char *key,
                                ramet_error *err) {
    (void)storage, (void)path, (void)key;
    return rt_fail(err, RAMET_UNSUPPORTED, "another file system");
}

static void adoption_links_an_object_once_or_binds_its_folder(void **state) {
    test_staged *fx = *state;
    const struct rt_storage_ops *usual = fx->storage->ops;
    struct rt_storage_ops without_links = *usual;
    without_links.link = cannot_link;
    const char *path = test_staged_file(fx, "old/data/1.blob", rt_str("0123456789"));
    ramet_value file = text_item("file", path);
    ramet_value adopt = text_item("adopt", test_staged_path(fx, "old"));
    ramet_value values[] = {STRUCT(file, adopt, int_item("position", 4), int_item("size", 2)),
                            STRUCT(file, adopt), STRUCT(file, int_item("position", 8)),
                            STRUCT(text_item("data", "x"), {.name = "uri"})};
    const rt_bytes payloads[] = {rt_str("45"), rt_str("0123456789"), rt_str("89"), rt_str("x")};

    fx->storage->ops = &without_links;
    rt_column *column = write_all(fx, NULL, values, RT_COUNT(values));
    fx->storage->ops = usual;
    CHECK(fx->staging.created.count == 0 && fx->staging.bases->count == 1);
    CHECK(rt_bytes_equal(at(column, 0).path, rt_str("data/1.blob")));
    expect_payloads(fx, NULL, column, payloads);

    column = write_all(fx, NULL, values, RT_COUNT(values));
    struct stat info;
    CHECK(stat(path, &info) == 0 && info.st_nlink == 2 && unlink(path) == 0);
    CHECK(at(column, 0).kind == RT_BLOB_PACKED && at(column, 1).kind == RT_BLOB_DEDICATED);
    expect_payloads(fx, NULL, column, payloads);
}

static const struct rt_storage_ops *local_ops;

static ramet_status open_as_remote(rt_storage *storage, const char *key, rt_file **out,
                                   ramet_error *err) {
    ramet_status status = local_ops->open(storage, key, out, err);
    if (status == RAMET_OK) (*out)->remote = true;
    return status;
}

static void remote_neighbours_are_read_together(void **state) {
    test_staged *fx = *state;
    struct rt_storage_ops remote_ops = *(local_ops = fx->storage->ops);
    remote_ops.open = open_as_remote;
    fx->storage->ops = &remote_ops;
    fx->storage->remote = true;
    rt_bytes payloads[8];
    ramet_value values[RT_COUNT(payloads)];
    for (size_t i = 0; i < RT_COUNT(payloads); i++) {
        payloads[i] = i == 7 ? payloads[1] : test_staged_noise(fx, i * i * 1500);
        values[i] = bytes_value(payloads[i]);
    }
    rt_column *column = write_all(fx, NULL, values, RT_COUNT(values));
    expect_payloads(fx, NULL, rt_ref(column), payloads);
    test_staged_flip(fx, key_of(fx, at(column, 2)), at(column, 2).position);
    rt_column *got;
    CHECK_FAILS(RAMET_CORRUPT, "digest",
                rt_blob_resolve(fx->staging.bases, column, rt_type_of(RT_BINARY), &got, &test_err));
    rt_unref(column);
    fx->storage->ops = local_ops;
}

typedef struct {
    test_staged *fx;
    ramet_value values[8];
    rt_bytes streamed;
    rt_column *table;
} sweep;

static ramet_status write_and_read(void *context) {
    sweep *job = context;
    rt_in in = rt_in_of(job->streamed);
    job->values[0] = (ramet_value){.kind = RAMET_VALUE_READER, .as.reader = {read_some, &in}};
    const char *allowed[] = {"relative", NULL};
    rt_bases *bases = NULL;
    ramet_status status = rt_bases_new(job->fx->staging.bases->own, job->fx->storage, NULL, allowed,
                                       &bases, &test_err);
    rt_staging staging = rt_staging_start(bases);
    rt_staging whole = {0};
    rt_blob_writer *writer = NULL;
    rt_column *column = NULL;
    rt_column *got = NULL;
    if (status == RAMET_OK) {
        status = rt_blob_writer_open(&staging, 0, offer_column, job->table, &writer, &test_err);
    }
    if (status == RAMET_OK) status = try_put(writer, RT_BINARY, job->values, 8, &column);
    if (status == RAMET_OK) status = rt_blob_writer_finish(writer, &test_err);
    if (status == RAMET_OK) status = rt_staging_absorb(&whole, &staging, &test_err);
    if (status == RAMET_OK) {
        CHECK(whole.borrowed.entries.count == 1 && whole.uses_external && !staging.created.count);
        status = rt_blob_resolve(whole.bases, column, rt_type_of(RT_BINARY), &got, &test_err);
    }
    if (status == RAMET_OK) CHECK(rt_bytes_equal(rt_column_item(got, 0), job->streamed));
    rt_unref(got);
    rt_unref(column);
    rt_unref(writer);
    rt_staging_discard(&staging);
    rt_staging_discard(&whole);
    rt_unref(bases);
    return status;
}

static void a_failed_allocation_leaves_nothing_behind(void **state) {
    test_staged *fx = *state;
    rt_bytes large = test_staged_noise(fx, PACKED + 1);
    const char *path = test_staged_file(fx, "in/a.blob", test_staged_noise(fx, 100));
    sweep job = {fx,
                 {{0},
                  bytes_value(large),
                  bytes_value(test_staged_noise(fx, 50)),
                  file_value(path),
                  file_value(path),
                  external_value(path, 0, RAMET_TO_END),
                  STRUCT(text_item("file", path), text_item("adopt", fx->folder))},
                 .streamed = large};
    job.table = write_all(fx, NULL, &job.values[2], 1);
    test_sweep_allocations(write_and_read, &job);
    CHECK(test_staged_objects(fx, NULL) == 1);
    rt_unref(job.table);
}

static void file_references_round_trip(void **state) {
    (void)state;
    rt_file_ref ref = {RT_FILE_TEXT, rt_id_random(), rt_id_timed(), {1ULL << 40, 300, {1, 2}}};
    rt_buf bytes = {0};
    rt_file_ref_encode(&ref, &bytes);
    rt_in in = rt_in_of(rt_buf_bytes(&bytes));
    rt_file_ref got = rt_file_ref_decode(&in);
    CHECK(!in.failed && in.len == 0 && got.kind == ref.kind && rt_id_equal(got.base, ref.base));
    CHECK(rt_id_equal(got.id, ref.id) && got.fingerprint.size == ref.fingerprint.size);
    CHECK(got.fingerprint.footer_bytes == 300 &&
          rt_digest_equal(got.fingerprint.digest, ref.fingerprint.digest));
    bytes.data[0] = RT_FILE_KIND_COUNT;
    in = rt_in_of(rt_buf_bytes(&bytes));
    rt_file_ref_decode(&in);
    CHECK(in.failed);
    rt_buf_release(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED_TEST(size_decides_placement_for_every_kind_of_input),
        STAGED_TEST(duplicates_are_stored_once_even_when_digests_collide),
        STAGED_TEST(a_duplicate_of_bytes_that_are_gone_is_found_in_the_pack),
        STAGED_TEST(a_lost_candidate_is_stored_again),
        STAGED_TEST(logged_payloads_settle_into_a_pack_and_move_once),
        STAGED_TEST(text_is_checked_across_the_pieces_of_a_stream),
        STAGED_TEST(bad_input_is_refused_with_its_cause),
        STAGED_TEST(a_flipped_bit_fails_every_read_of_its_block),
        STAGED_TEST(bad_descriptors_are_errors),
        STAGED_TEST(external_references_are_followed_only_where_allowed),
        STAGED_TEST(foreign_bases_serve_blob_files_and_the_store_they_name),
        STAGED_TEST(adoption_links_an_object_once_or_binds_its_folder),
        STAGED_TEST(remote_neighbours_are_read_together),
        STAGED_TEST(a_failed_allocation_leaves_nothing_behind),
        cmocka_unit_test(file_references_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
