/* What only C can reach: capabilities, forced collisions, lifetimes and option structs. */
#include "support/store.h"

#include "api/handles.h"
#include "base/cache.h"
#include "blob/write.h"
#include "segment/read.h"

enum { PACKED = 10000, LARGE = 2 << 20 };

static const ramet_open_options MANUAL = {.size = sizeof MANUAL, .no_auto_maintain = true};

static bool needs_managed_payloads(const char *folder) {
    test_store fresh = test_store_open(folder, &MANUAL);
    char *report;
    CHECK_OK(ramet_store_stats(fresh.store, &report, &test_err));
    bool needed = strstr(report, "managed payloads");
    ramet_free(report);
    test_store_close(&fresh);
    return needed;
}

static void a_capability_comes_with_its_first_use_and_stays(void **state) {
    test_store open = test_store_open(*state, &MANUAL);
    CHECK_OK(test_store_put(open.table, 1, 1, 1, 100));
    CHECK_OK(ramet_store_flush(open.store, NULL, &test_err));
    CHECK_OK(ramet_table_rename_column(open.table, "x", "y", NULL, NULL, &test_err));
    CHECK_OK(ramet_table_rename_column(open.table, "y", "x", NULL, NULL, &test_err));
    CHECK(!needs_managed_payloads(*state));
    CHECK_OK(test_store_put(open.table, 2, 1, 2, LARGE));
    CHECK(needs_managed_payloads(*state));
    CHECK_OK(ramet_store_restore(open.store, "2", NULL, NULL, &test_err));
    CHECK(needs_managed_payloads(*state));
    test_store_close(&open);
}

static void check_refuses_to_write(test_store *old) {
    const ramet_cleanup_options *now = RAMET_OPTIONS(ramet_cleanup_options, .set_older_than = true);
    CHECK_FAILS(RAMET_UNSUPPORTED, "upgrade", test_store_put(old->table, 3, 1, 3, 0));
    CHECK_FAILS(RAMET_UNSUPPORTED, "upgrade", ramet_store_compact(old->store, NULL, &test_err));
    CHECK_FAILS(RAMET_UNSUPPORTED, "upgrade",
                ramet_store_cleanup(old->store, now, NULL, &test_err));
    CHECK_FAILS(RAMET_UNSUPPORTED, "upgrade",
                ramet_store_fork(old->store, "f", NULL, NULL, &test_err));
}

static void a_build_without_a_capability_refuses_through_an_older_handle(void **state) {
    const rt_environment usual = rt_env;
    test_store old = test_store_open(*state, &MANUAL);
    test_store newer = test_store_open(*state, &MANUAL);
    CHECK_OK(test_store_put(newer.table, 1, 1, 7, LARGE));
    int64_t sum;
    ramet_store *another;

    rt_env.reader_mask = rt_env.writer_mask = 0;
    CHECK_FAILS(RAMET_UNSUPPORTED, "reading", test_store_sum(old.table, &sum));
    CHECK_FAILS(RAMET_UNSUPPORTED, "reading", test_store_sum(newer.table, &sum));
    CHECK_FAILS(RAMET_UNSUPPORTED, "reading", ramet_store_open(*state, NULL, &another, &test_err));
    check_refuses_to_write(&old);

    rt_env.reader_mask = usual.reader_mask;
    test_store_expect(old.table, 1, 7, LARGE);
    check_refuses_to_write(&old);

    rt_env = usual;
    test_store_close(&newer);
    test_store_close(&old);
}

static void cleanup_refuses_if_any_root_needs_a_capability(void **state) {
    const rt_environment usual = rt_env;
    test_store plain = test_store_open(*state, &MANUAL);
    CHECK_OK(ramet_store_fork(plain.store, "new", NULL, NULL, &test_err));
    test_store fork = test_store_open(*state, RAMET_OPTIONS(ramet_open_options, .branch = "new"));
    CHECK_OK(test_store_put(fork.table, 1, 1, 7, LARGE));
    rt_env.writer_mask = 0;
    CHECK_OK(test_store_put(plain.table, 1, 1, 1, 0));
    CHECK_FAILS(RAMET_UNSUPPORTED, "upgrade",
                ramet_store_cleanup(plain.store,
                                    RAMET_OPTIONS(ramet_cleanup_options, .set_older_than = true),
                                    NULL, &test_err));
    rt_env = usual;
    test_store_close(&fork);
    test_store_close(&plain);
}

static void payloads_whose_digests_collide_both_read_back(void **state) {
    rt_env.digest_mask = 0;
    test_store open = test_store_open(*state, &MANUAL);
    for (int64_t x = 0; x < 8; x++) {
        CHECK_OK(test_store_put(open.table, x, 1, x, x % 2 ? LARGE : PACKED));
        if (x % 3 == 2) CHECK_OK(ramet_store_flush(open.store, NULL, &test_err));
    }
    CHECK_OK(ramet_store_compact(open.store, NULL, &test_err));
    test_store_close(&open);
    rt_env.digest_mask = UINT64_MAX;
    open = test_store_open(*state, &MANUAL);
    for (int64_t x = 0; x < 8; x++) test_store_expect(open.table, x, x, x % 2 ? LARGE : PACKED);
    test_store_close(&open);
}

/* No call can make such a schema, so the test asks the run's reader for it directly. */
static void a_missing_required_column_fails_on_a_hit_as_on_a_miss(void **state) {
    test_store open = test_store_open(*state, &MANUAL);
    CHECK_OK(test_store_put(open.table, 0, 5000, 1, 0));
    rt_snapshot *snapshot;
    CHECK_OK(rt_store_snapshot(open.store, true, &snapshot, &test_err));
    const rt_table *table = rt_tables_at(&snapshot->tables, 0);
    rt_run_reader reader = rt_run_reader_of(snapshot->bases, table->runs.items[0]);
    const rt_column_def absent = {.id = 99, .field = {"must", rt_type_of(RT_INT8), false, {0}}};
    rt_cache_clear(rt_content_cache());
    for (uint64_t cached = 0; cached < 2; cached++) {
        rt_column *values;
        rt_cache_counts before = rt_cache_count(rt_content_cache());
        CHECK_OK(rt_run_read(&reader, &table->schema->columns[1], 0, 5000, &values, &test_err));
        assert_int_equal(rt_cache_count(rt_content_cache()).hits - before.hits, cached);
        rt_unref(values);
        CHECK_FAILS(RAMET_CORRUPT, "must",
                    rt_run_read(&reader, &absent, 0, 5000, &values, &test_err));
    }
    rt_run_reader_release(&reader);
    rt_unref(snapshot);
    test_store_close(&open);
}

static void streams_and_blobs_outlive_their_handles(void **state) {
    test_store open = test_store_open(*state, NULL);
    CHECK_OK(test_store_put(open.table, 0, 5000, 0, 0));
    CHECK_OK(test_store_put(open.table, 5000, 1, 0, LARGE));
    struct ArrowArrayStream stream;
    ramet_value key = test_int(5000, NULL);
    ramet_blob *blob;
    CHECK_OK(ramet_table_scan(open.table, NULL, &stream, &test_err));
    CHECK_OK(ramet_table_open_blobs(open.table, &key, 1, "v", &blob, &test_err));
    test_store_close(&open);
    int64_t rows = 0;
    for (struct ArrowArray batch; stream.get_next(&stream, &batch) == 0 && batch.release;
         batch.release(&batch)) {
        rows += batch.length;
    }
    stream.release(&stream);
    assert_int_equal(rows, 5001);
    uint8_t byte;
    CHECK_OK(ramet_blob_read(blob, 40, &byte, 1, &test_err));
    assert_int_equal(byte, 10);
    CHECK_FAILS(RAMET_INVALID, "", ramet_blob_read(blob, LARGE, &byte, 1, &test_err));
    ramet_blob_close(blob);
}

static void option_structs_may_be_older_or_newer(void **state) {
    struct {
        ramet_open_options known;
        uint64_t later;
    } newer;
    memset(&newer, 0, sizeof newer);
    ramet_store *store;
    CHECK_FAILS(RAMET_INVALID, "RAMET_OPTIONS",
                ramet_store_open(*state, &newer.known, &store, &test_err));
    newer.known.size = sizeof newer;
    newer.later = 1;
    CHECK_FAILS(RAMET_UNSUPPORTED, "option",
                ramet_store_open(*state, &newer.known, &store, &test_err));
    newer.later = 0;
    CHECK_OK(ramet_store_open(*state, &newer.known, &store, &test_err));
    ramet_store_close(store);
    const ramet_open_options older = {.size = offsetof(ramet_open_options, branch),
                                      .branch = "beyond its size"};
    CHECK_OK(ramet_store_open(*state, &older, &store, NULL));
    assert_string_equal(ramet_store_branch_name(store), "main");
    ramet_store_close(store);
}

static int stop_at_once(void *calls, const char *stage, uint64_t done, uint64_t total) {
    (void)stage;
    (void)done;
    (void)total;
    return ++*(int *)calls;
}

static void a_cancelled_call_changes_nothing(void **state) {
    test_store open = test_store_open(*state, &MANUAL);
    CHECK_OK(test_store_put(open.table, 0, 10, 1, 0));
    int calls = 0;
    ramet_set_progress(stop_at_once, &calls);
    CHECK_FAILS(RAMET_CANCELLED, "cancelled", test_store_put(open.table, 0, 70000, 2, 0));
    CHECK_FAILS(RAMET_CANCELLED, "cancelled", ramet_store_compact(open.store, NULL, &test_err));
    ramet_set_progress(NULL, NULL);
    assert_int_equal(calls, 2);
    test_store_close(&open);
    open = test_store_open(*state, &MANUAL);
    int64_t sum;
    CHECK_OK(test_store_sum(open.table, &sum));
    assert_int_equal(sum, 10);
    test_store_close(&open);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(payloads_whose_digests_collide_both_read_back),
        FOLDER_TEST(a_missing_required_column_fails_on_a_hit_as_on_a_miss),
        FOLDER_TEST(streams_and_blobs_outlive_their_handles),
        FOLDER_TEST(option_structs_may_be_older_or_newer),
        FOLDER_TEST(a_cancelled_call_changes_nothing),
        FOLDER_TEST(a_capability_comes_with_its_first_use_and_stays),
        FOLDER_TEST(a_build_without_a_capability_refuses_through_an_older_handle),
        FOLDER_TEST(cleanup_refuses_if_any_root_needs_a_capability),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
