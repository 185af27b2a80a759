/* Sorted files with sections, and key indexes that span segments. */
#include "api/handles.h"
#include "base/cache.h"
#include "base/env.h"
#include "index/sections.h"
#include "index/seek.h"
#include "segment/span.h"
#include "support/check.h"
#include "support/literals.h"
#include "support/sim_storage.h"
#include "write/replaced.h"

/* More than one wave of a search, and with filters that fill several shelves. */
enum { SECTIONS = 2500, SECTION_KEYS = 3, FILTER_KEYS = 2500, KEYS = SECTIONS * SECTION_KEYS };

static ramet_status note_row(void *rows, size_t index, rt_bytes key, rt_cursor *cursor,
                             ramet_error *err) {
    (void)err;
    if (rt_cursor_is_at(cursor, key))
        ((uint32_t *)rows)[index] = (uint32_t)rt_cursor_row(cursor) + 1;
    return RAMET_OK;
}

/* The even ones of `keys`. */
static rt_sidecar write_sections(rt_staging *staging, const rt_keys *keys) {
    rt_sections_writer writer;
    rt_sidecar sidecar;
    CHECK_OK(rt_sections_start(&writer, staging, 2, &test_err));
    for (size_t i = 0; i < KEYS; i++) {
        if (i % SECTION_KEYS == 0)
            CHECK_OK(rt_sorted_filter(&writer.entries, FILTER_KEYS, &test_err));
        CHECK_OK(rt_sorted_add_row(&writer.entries, rt_keys_at(keys, 2 * i), i, &test_err));
        if ((i + 1) % SECTION_KEYS == 0) CHECK_OK(rt_sections_cut(&writer, &test_err));
    }
    CHECK_OK(rt_sections_finish(&writer, (rt_bytes){0}, &sidecar, &test_err));
    rt_sections_release(&writer);
    return sidecar;
}

static void check_sections(const rt_bases *bases, const rt_keys *keys, rt_sidecar sidecar) {
    static uint32_t which[2 * KEYS];
    static uint32_t rows[2 * KEYS];
    rt_key_index index = {RT_KEYS_SCATTERED, rt_str(""), rt_str("z"), true, sidecar};
    for (uint32_t i = 0; i < 2 * KEYS; i++) which[i] = i * 7919 % (2 * KEYS), rows[i] = 0;
    CHECK_OK(rt_keys_seek(bases, &index, keys, which, 2 * KEYS, note_row, rows, &test_err));
    for (size_t i = 0; i < 2 * KEYS; i++) {
        uint32_t row = 0;
        CHECK_OK(rt_keys_seek_one(bases, &sidecar, rt_keys_at(keys, which[i]), note_row, &row,
                                  &test_err));
        CHECK(rows[i] == row && row == (which[i] % 2 ? 0 : which[i] / 2 + 1));
    }
    rt_entries entries;
    CHECK_OK(rt_entries_open(&entries, bases, &sidecar.file, 100000, &test_err));
    for (size_t i = 0; i < KEYS; i++) {
        CHECK(rt_cursor_is_at(&entries.at, rt_keys_at(keys, 2 * i)));
        CHECK_OK(rt_entries_next(&entries, &test_err));
    }
    CHECK(!entries.at.valid);
    rt_entries_close(&entries);
}

static void sections_are_searched_and_walked(void **state) {
    (void)state;
    static const char *const PLACES[] = {"/disk/store", "s3://bucket/store"};
    rt_keys keys = {0};
    for (int i = 0; i < 2 * KEYS; i++) {
        rt_put_format(&keys.bytes, "key %06d", i);
        CHECK_OK(rt_keys_close(&keys, &test_err));
    }
    for (size_t i = 0; i < RT_COUNT(PLACES); i++) {
        sim_storage *sim = sim_new(1);
        rt_storage *storage;
        rt_bases *bases;
        CHECK_OK(rt_storage_open(PLACES[i], NULL, &storage, &test_err));
        CHECK_OK(rt_bases_new(rt_id_random(), storage, NULL, NULL, &bases, &test_err));
        rt_staging staging = rt_staging_start(bases);
        check_sections(bases, &keys, write_sections(&staging, &keys));
        rt_staging_release(&staging);
        rt_unref(bases);
        rt_unref(storage);
        rt_cache_clear(rt_content_cache());
        rt_cache_clear(rt_file_cache());
        sim_free(sim);
    }
    rt_keys_release(&keys);
}

/* A table with a segment of each kind of key index, and rows in the log. Key 5 is in all. */
typedef struct {
    ramet_store *store;
    rt_snapshot *snapshot;
    const rt_table *table;
    size_t usual;
} fixture;

static fixture open_fixture(const char *path) {
    static const char *const PARTS[] = {
        "[{\"id\": 9}, {\"id\": 5}, {\"id\": 1}]", "[{\"id\": 2}, {\"id\": 5}, {\"id\": 8}]",
        "[{\"id\": 4}, {\"id\": 5}, {\"id\": 6}]", "[{\"id\": 7}, {\"id\": 5}]"};
    fixture made = {.usual = rt_env.span_segments};
    ramet_table *table;
    struct ArrowSchema schema = test_schema("+s(id=l!)");
    CHECK_OK(ramet_store_open(path, NULL, &made.store, &test_err));
    const char *key = "id";
    CHECK_OK(ramet_store_create_table(
        made.store, "t", &schema, RAMET_OPTIONS(ramet_table_options, .key = &key, .key_count = 1),
        NULL, NULL, &test_err));
    schema.release(&schema);
    CHECK_OK(ramet_table_open(made.store, "t", &table, &test_err));
    for (size_t i = 0; i < RT_COUNT(PARTS); i++) {
        rt_arena arena = {0};
        char *report = NULL;
        ramet_value rows = test_value(PARTS[i], &arena);
        CHECK_OK(ramet_table_write_rows(table, RAMET_UPSERT, rows.as.list.items, rows.as.list.count,
                                        NULL, NULL, &test_err));
        if (i + 1 < RT_COUNT(PARTS)) CHECK_OK(ramet_store_flush(made.store, &report, &test_err));
        ramet_free(report);
        rt_arena_release(&arena);
    }
    ramet_table_close(table);
    rt_maintainer_pause(made.store->maintainer);
    CHECK_OK(rt_store_snapshot(made.store, true, &made.snapshot, &test_err));
    made.table = rt_snapshot_named(made.snapshot, "t");
    rt_env.span_segments = 3;
    return made;
}

static void close_fixture(fixture *made) {
    rt_env.span_segments = made->usual;
    rt_unref(made->snapshot);
    ramet_store_close(made->store);
}

static ramet_status check_span(const fixture *made, const rt_run_list *runs) {
    const rt_schema *schema = made->table->schema;
    rt_key_groups groups;
    ramet_status status = rt_key_groups_spanned(runs->items, runs->count, &groups, &test_err);
    if (status == RAMET_OK) {
        CHECK(groups.list.count == 1 && groups.list.items->count == 3);
        status = rt_span_check(made->snapshot->bases, groups.list.items,
                               (const rt_schema *[]){schema, schema, schema}, &test_err);
    }
    rt_key_groups_release(&groups);
    return status;
}

/* Spans the table's segments, and then matches them with the table, as if they were written again.
 */
static ramet_status span_and_match(void *context) {
    const fixture *made = context;
    const rt_table *table = made->table;
    rt_staging staging = rt_staging_start(made->snapshot->bases);
    rt_run_list runs = {0};
    ramet_status status = rt_run_list_share(&runs, table->runs.items, table->runs.count, &test_err);
    if (status == RAMET_OK) status = rt_runs_span(&staging, table->schema, &runs, &test_err);
    if (status == RAMET_OK) status = check_span(made, &runs);
    rt_replaced replaced = {runs.items, runs.count, .memory_bytes = 1 << 20};
    rt_pick *old = NULL;
    if (status == RAMET_OK)
        status = rt_replaced_next(&replaced, staging.bases, table, &old, &test_err);
    if (status == RAMET_OK)
        CHECK(old && memcmp(old, (rt_pick[]){{0, 0}, {3, 1}, {0, 2}}, 3 * sizeof *old) == 0);
    rt_replaced_release(&replaced);
    rt_run_list_release(&runs);
    rt_staging_discard(&staging);
    rt_cache_clear(rt_content_cache());
    return status;
}

static void any_allocation_may_fail(void **state) {
    fixture made = open_fixture(*state);
    bool threaded = rt_env.single_threaded;
    rt_env.single_threaded = true;
    test_sweep_allocations(span_and_match, &made);
    rt_env.single_threaded = threaded;
    close_fixture(&made);
}

static void an_index_of_other_rows_fails_its_check(void **state) {
    fixture made = open_fixture(*state);
    rt_staging staging = rt_staging_start(made.snapshot->bases);
    rt_run_list runs = {0};
    CHECK_OK(rt_run_list_share(&runs, made.table->runs.items, 3, &test_err));
    CHECK_OK(rt_runs_span(&staging, made.table->schema, &runs, &test_err));
    CHECK_OK(check_span(&made, &runs));
    ((rt_segment *)runs.items[0]->segment)->keys.sidecar.first_row = 3;
    ((rt_segment *)runs.items[1]->segment)->keys.sidecar.first_row = 0;
    CHECK_FAILS(RAMET_CORRUPT, "does not agree", check_span(&made, &runs));
    rt_run_list_release(&runs);
    rt_staging_discard(&staging);
    close_fixture(&made);
}

static void an_index_is_written_again_once_half_its_rows_have_left(void **state) {
    fixture made = open_fixture(*state);
    rt_staging staging = rt_staging_start(made.snapshot->bases);
    rt_run_list runs = {0};
    CHECK_OK(rt_run_list_share(&runs, made.table->runs.items, 3, &test_err));
    for (uint64_t first_row = 6; runs.count > 0; first_row = runs.count == 1 ? 0 : 6) {
        rt_pick found;
        rt_keys keys = {0};
        CHECK_OK(rt_runs_span(&staging, made.table->schema, &runs, &test_err));
        const rt_key_index *last = &runs.items[runs.count - 1]->segment->keys;
        CHECK(rt_key_index_spans(last) && last->sidecar.first_row == first_row);
        CHECK_OK(rt_keys_push(&keys, last->max, &test_err));
        CHECK_OK(rt_runs_locate(staging.bases, made.table->schema, runs.items, runs.count, &keys,
                                &found, &test_err));
        CHECK(found.part == runs.count - 1 && found.row == 2 && staging.created.count == 1);
        rt_keys_release(&keys);
        rt_unref(runs.items[0]);
        memmove(runs.items, runs.items + 1, --runs.count * sizeof *runs.items);
    }
    rt_run_list_release(&runs);
    rt_staging_discard(&staging);
    close_fixture(&made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sections_are_searched_and_walked), FOLDER_TEST(any_allocation_may_fail),
        FOLDER_TEST(an_index_is_written_again_once_half_its_rows_have_left),
        FOLDER_TEST(an_index_of_other_rows_fails_its_check)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
