/* Index records: their stored form, and what becomes of those that only a newer build can serve. */
#include <stdio.h>

#include "api/handles.h"
#include "state/alter.h"
#include "support/check.h"
#include "support/literals.h"

#define BYTES(text) ((rt_bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define NEWER ((rt_index){200, BYTES(""), BYTES("lists=7")})
#define TUNED ((rt_index){RAMET_INDEX_VECTOR, BYTES(""), BYTES("lists=7")})

static void check_stored(const rt_indexes *list, rt_bytes expected) {
    rt_buf stored = {0};
    rt_indexes_encode(list, &stored);
    CHECK(rt_bytes_equal(rt_buf_bytes(&stored), expected));
    for (size_t len = 0; len <= stored.len; len++) {
        rt_in in = {stored.data, len, false};
        const rt_indexes *read = NULL;
        CHECK_OK(rt_indexes_decode(&in, &read, &test_err));
        CHECK(len == stored.len ? !in.failed && rt_indexes_equal(read, list) : in.failed);
        rt_unref(read);
    }
    rt_buf_release(&stored);
}

static void plain_indexes_are_bits_and_others_records(void **state) {
    (void)state;
    const rt_index nested = {RAMET_INDEX_BTREE, BYTES("\1a"), BYTES("")};
    const rt_indexes *list = NULL;
    check_stored(list, BYTES("\0"));
    CHECK_OK(rt_indexes_add(&list, &(rt_index){.kind = RAMET_INDEX_TEXT}, &test_err));
    check_stored(list, BYTES("\2"));
    CHECK_OK(rt_indexes_add(&list, &(rt_index){.kind = RAMET_INDEX_BTREE}, &test_err));
    check_stored(list, BYTES("\3"));
    CHECK_OK(rt_indexes_add(&list, &nested, &test_err));
    check_stored(list, BYTES("\4\3\0\0\0\0\2\1a\0\1\0\0"));
    CHECK_OK(rt_indexes_remove(&list, &nested, &test_err));
    check_stored(list, BYTES("\3"));
    rt_unref(list);

    rt_in twice = rt_in_of(BYTES("\4\2\7\0\0\7\0\0"));
    CHECK_OK(rt_indexes_decode(&twice, &list, &test_err));
    CHECK(twice.failed && !list);
}

/* Gives the table's one segment a sidecar for `index` that is no sorted file. */
static void add_sidecar(rt_draft *draft, const rt_index *index) {
    const rt_table *table = rt_ref(rt_snapshot_named(draft->snapshot, "t"));
    rt_sidecar_name name = rt_index_sidecar(index);
    rt_column_sidecar made = {.column = rt_schema_by_name(table->schema, "s")->id,
                              .kind = name.kind,
                              .variant = name.variant,
                              .written = true};
    rt_sink *sink;
    CHECK_OK(rt_staging_create(&draft->staging, name.kind, &made.sidecar.file, &sink, &test_err));
    CHECK_OK(sink->ops->write(sink, "opaque", 6, &test_err));
    CHECK_OK(sink->ops->finish(sink, &test_err));
    rt_unref(sink);
    made.sidecar.file.fingerprint =
        (rt_fingerprint){.size = 6, .footer_bytes = 3, .digest = rt_hash128("que", 3)};
    rt_run copy = *table->runs.items[0];
    rt_run *run;
    CHECK_OK(
        rt_segment_extend(copy.segment, NULL, &made, 1, (rt_segment **)&copy.segment, &test_err));
    CHECK_OK(rt_run_new(&copy, &run, &test_err));
    CHECK_OK(rt_draft_replace(draft, table, table->runs.items, 1, &run, 1, &test_err));
    rt_unref(run);
    rt_unref(copy.segment);
    rt_unref(table);
}

/* What a newer build would commit. */
static ramet_status plan_newer_index(void *index, rt_draft *draft, ramet_error *err) {
    rt_alteration change = {
        .kind = RT_ALTER_CREATE_INDEX, .column = "s", .index = *(rt_index *)index};
    rt_schema *schema;
    CHECK_OK(
        rt_schema_alter(rt_snapshot_named(draft->snapshot, "t")->schema, &change, &schema, err));
    CHECK_OK(rt_draft_alter(draft, schema, err));
    rt_unref(schema);
    add_sidecar(draft, index);
    return RAMET_OK;
}

static void add_newer_index(ramet_store *store, rt_index index) {
    rt_write write = {.operation = "create index", .plan = plan_newer_index, .context = &index};
    CHECK_OK(rt_store_write(store, write, NULL, &test_err));
}

static void insert(ramet_table *table, const char *json) {
    rt_arena arena = {0};
    ramet_value rows = test_value(json, &arena);
    CHECK_OK(ramet_table_write_rows(table, RAMET_INSERT, rows.as.list.items, rows.as.list.count,
                                    NULL, NULL, &test_err));
    rt_arena_release(&arena);
}

/* Reads the store through a new handle. */
static void check_store(const char *path, uint64_t needs, size_t indexes, size_t sidecars,
                        int64_t foxes) {
    ramet_store *store;
    ramet_table *table;
    rt_snapshot *snapshot;
    char *report;
    CHECK_OK(ramet_store_open(path, NULL, &store, &test_err));
    CHECK_OK(rt_store_snapshot(store, true, &snapshot, &test_err));
    const rt_table *state = rt_snapshot_named(snapshot, "t");
    assert_int_equal(snapshot->needs.reader & RT_CAN_INDEX_RECORDS, needs);
    assert_int_equal(rt_indexes_count(rt_schema_by_name(state->schema, "s")->indexes), indexes);
    assert_int_equal(state->runs.items[0]->segment->sidecar_count, sidecars);
    rt_unref(snapshot);
    CHECK_OK(ramet_store_verify(store, &report, &test_err));
    ramet_free(report);
    CHECK_OK(ramet_table_open(store, "t", &table, &test_err));
    struct ArrowArrayStream found;
    struct ArrowArray batch;
    CHECK_OK(ramet_table_search(table, RAMET_OPTIONS(ramet_search_options, .text = "fox"), NULL,
                                &found, &test_err));
    assert_int_equal(found.get_next(&found, &batch), 0);
    assert_int_equal(batch.length, foxes);
    batch.release(&batch);
    found.release(&found);
    ramet_table_close(table);
    ramet_store_close(store);
}

static void newer_indexes_are_skipped_and_kept(void **state) {
    char path[512];
    char copy[512];
    (void)snprintf(path, sizeof path, "%s/store", (char *)*state);
    (void)snprintf(copy, sizeof copy, "%s/copy", (char *)*state);
    const char *key = "id";
    struct ArrowSchema schema = test_schema("+s(id=l! s=u)");
    ramet_store *store;
    ramet_store *side;
    ramet_table *table;
    CHECK_OK(ramet_store_open(path, NULL, &store, &test_err));
    CHECK_OK(ramet_store_create_table(
        store, "t", &schema, RAMET_OPTIONS(ramet_table_options, .key = &key, .key_count = 1), NULL,
        NULL, &test_err));
    schema.release(&schema);
    CHECK_OK(ramet_table_open(store, "t", &table, &test_err));
    insert(table, "[{\"id\": 1, \"s\": \"red fox\"}, {\"id\": 2, \"s\": \"hen\"}]");
    CHECK_OK(ramet_store_compact(store, NULL, &test_err));
    CHECK_OK(ramet_store_fork(store, "side", NULL, &side, &test_err));
    add_newer_index(side, NEWER);
    add_newer_index(side, TUNED);
    ramet_store_close(side);
    CHECK_OK(ramet_table_create_index_with(table, RAMET_OPTIONS(ramet_index_options, .column = "s"),
                                           NULL, NULL, &test_err));
    check_store(path, 0, 1, 1, 1);

    /* A merge brings the records, and the capability with them. */
    CHECK_OK(ramet_store_merge(store, "side", 0, NULL, NULL, NULL, &test_err));
    check_store(path, RT_CAN_INDEX_RECORDS, 3, 1, 1);

    CHECK_OK(ramet_store_restore(store, "side", NULL, NULL, &test_err));
    CHECK_OK(ramet_store_delete_branch(store, "side", &test_err));
    CHECK_OK(ramet_store_compact(store, NULL, &test_err));
    CHECK_OK(ramet_store_cleanup(
        store, RAMET_OPTIONS(ramet_cleanup_options, .set_older_than = true, .set_grace = true),
        NULL, &test_err));
    check_store(path, RT_CAN_INDEX_RECORDS, 2, 2, 1);
    CHECK_OK(ramet_store_clone(store, copy, true, NULL, &test_err));
    check_store(copy, RT_CAN_INDEX_RECORDS, 2, 2, 1);

    /* A rewrite cannot build their sidecars, and leaves that to a build that can. */
    insert(table, "[{\"id\": 3, \"s\": \"fox\"}, {\"id\": 4}]");
    CHECK_OK(ramet_store_compact(store, NULL, &test_err));
    check_store(path, RT_CAN_INDEX_RECORDS, 2, 0, 2);
    CHECK_OK(ramet_table_drop_index_with(
        table, RAMET_OPTIONS(ramet_index_options, .column = "s", .kind = RAMET_INDEX_VECTOR), NULL,
        NULL, &test_err));
    check_store(path, RT_CAN_INDEX_RECORDS, 1, 0, 2);
    CHECK_FAILS(RAMET_INVALID, "a btree, a text or a vector",
                ramet_table_create_index(table, "s", (ramet_index_kind)256, NULL, NULL, &test_err));
    ramet_table_close(table);
    ramet_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_indexes_are_bits_and_others_records),
        FOLDER_TEST(newer_indexes_are_skipped_and_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
