/* Rankings, and the search call with its failures. tests/python/test_search.py checks the numbers.
 */
#include "base/cache.h"
#include "search/ranking.h"
#include "support/searched.h"

static void a_ranking_keeps_the_best_in_any_order(void **state) {
    (void)state;
    enum { COUNT = 101, COSTS = 5 };
    for (size_t capacity = 0; capacity < 30; capacity++) {
        rt_ranking ranking = {0};
        CHECK_OK(rt_ranking_start(&ranking, capacity, &test_err));
        for (uint32_t i = 0; i < COUNT; i++) {
            uint32_t place = i * (uint32_t)(capacity + 2) % COUNT;
            uint32_t cost = place / COSTS;
            rt_ranking_offer(&ranking, (rt_hit){cost, {place / 2, place}});
        }
        rt_ranking_sort(&ranking);
        assert_int_equal(ranking.count, capacity);
        for (size_t i = 0; i < capacity; i++) assert_int_equal(ranking.hits[i].row.row, i);
        rt_ranking_release(&ranking);
    }
}

/* Rows 1 to 3 are in an indexed segment, where 3 is overwritten; 3 and 4 are in the log. */
static ramet_table *sample_table(const char *folder) {
    ramet_store *store = NULL;
    ramet_table *table = test_searched_table(folder, &store);
    CHECK_OK(ramet_table_create_index(table, "body", RAMET_INDEX_TEXT, NULL, NULL, &test_err));
    test_searched_insert(table, 1, "cat");
    test_searched_insert(table, 2, "dog");
    test_searched_insert(table, 3, "cat cat");
    CHECK_OK(ramet_store_flush(store, NULL, &test_err));
    test_searched_insert(table, 3, "bird");
    test_searched_insert(table, 4, "a cat and a dog");
    ramet_store_close(store);
    return table;
}

/* The ids found, as the digits of one number. */
static ramet_status found_ids(ramet_table *table, const ramet_search_options *search,
                              int64_t *out) {
    struct ArrowArrayStream rows;
    ramet_cursor *cursor = NULL;
    const ramet_value *row = NULL;
    ramet_status status = ramet_table_search(table, search, NULL, &rows, &test_err);
    if (status == RAMET_OK) status = ramet_cursor_open(&rows, &cursor, &test_err);
    for (*out = 0; status == RAMET_OK; *out = *out * 10 + row->as.list.items[0].as.integer) {
        status = ramet_cursor_next(cursor, &row, &test_err);
        if (status != RAMET_OK || !row) break;
    }
    ramet_cursor_close(cursor);
    return status;
}

#define SEARCH(...) RAMET_OPTIONS(ramet_search_options, __VA_ARGS__)

static const float queries[] = {2.9F, 0, 0, 0};

static ramet_status search_every_way(void *table) {
    int64_t ids[3] = {0};
    ramet_status status = found_ids(table, SEARCH(.vectors = queries, .dimensions = 2), &ids[0]);
    if (status == RAMET_OK) status = found_ids(table, SEARCH(.text = "Cat"), &ids[1]);
    if (status == RAMET_OK) {
        status = found_ids(
            table,
            SEARCH(.vectors = queries, .dimensions = 2, .vector_count = 2, .text = "dog", .k = 3),
            &ids[2]);
    }
    if (status != RAMET_OK) return status;
    assert_int_equal(ids[0], 3241);
    assert_int_equal(ids[1], 14);
    assert_int_equal(ids[2], 243241);
    return RAMET_OK;
}

static void searches_survive_failed_allocations(void **state) {
    ramet_table *table = sample_table(*state);
    CHECK_OK(search_every_way(table));
    test_sweep_allocations(search_every_way, table);
    ramet_table_close(table);
}

static ramet_status query_every_way(void *table) {
    rt_cache_clear(rt_content_cache());
    int64_t ids = 0;
    ramet_status status = found_ids(table, SEARCH(.query = "+ca* \"a dog\" dgo~ -bird"), &ids);
    if (status == RAMET_OK) assert_int_equal(ids, 41);
    return status;
}

static ramet_status index_stems(void *table) {
    ramet_status status =
        ramet_table_create_index_with(table,
                                      RAMET_OPTIONS(ramet_index_options, .kind = RAMET_INDEX_TEXT,
                                                    .column = "body", .language = "english"),
                                      NULL, NULL, &test_err);
    return status == RAMET_EXISTS ? RAMET_OK : status;
}

static void queries_survive_failed_allocations(void **state) {
    ramet_table *table = sample_table(*state);
    test_sweep_allocations(query_every_way, table);
    CHECK_OK(ramet_table_drop_index(table, "body", RAMET_INDEX_TEXT, NULL, NULL, &test_err));
    test_sweep_allocations(index_stems, table);
    test_sweep_allocations(query_every_way, table);
    ramet_table_close(table);
}

static ramet_status index_vectors(void *table) {
    ramet_status status =
        ramet_table_create_index(table, "v", RAMET_INDEX_VECTOR, NULL, NULL, &test_err);
    return status == RAMET_EXISTS ? RAMET_OK : status;
}

static ramet_status search_the_index(void *table) {
    rt_cache_clear(rt_content_cache());
    const float corners[] = {0.1F, 0, 9, 9};
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_search(
        table, SEARCH(.vectors = corners, .dimensions = 2),
        RAMET_OPTIONS(ramet_read_options, .where = "id % 3 = 0"), &rows, &test_err);
    if (status == RAMET_OK) rows.release(&rows);
    int64_t ids = 0;
    if (status == RAMET_OK)
        status = found_ids(
            table, SEARCH(.vectors = corners, .dimensions = 2, .vector_count = 2, .k = 1), &ids);
    if (status == RAMET_OK) assert_int_equal(ids, 99);
    return status;
}

static void a_vector_index_survives_failed_allocations(void **state) {
    ramet_store *store = NULL;
    ramet_table *table = test_searched_table(*state, &store);
    test_searched_grid(store, table);
    test_sweep_allocations(index_vectors, table);
    test_sweep_allocations(search_the_index, table);
    CHECK_OK(ramet_store_verify(store, NULL, &test_err));
    ramet_table_close(table);
    ramet_store_close(store);
}

static int cancel(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)context, (void)done, (void)total;
    return strcmp(stage, "search") == 0;
}

static void bad_options_and_cancelling_fail_the_call(void **state) {
    ramet_table *table = sample_table(*state);
    int64_t ids = 0;
    CHECK_FAILS(RAMET_INVALID, "needs a vector", found_ids(table, NULL, &ids));
    CHECK_FAILS(RAMET_INVALID, "not UTF-8", found_ids(table, SEARCH(.text = "\xff"), &ids));
    CHECK_FAILS(RAMET_INVALID, "no metric 7",
                found_ids(table, SEARCH(.vectors = queries, .dimensions = 2, .metric = 7), &ids));
    CHECK_FAILS(RAMET_INVALID, "too many",
                found_ids(table, SEARCH(.vectors = queries, .vector_count = SIZE_MAX), &ids));
    ramet_set_progress(cancel, NULL);
    assert_int_equal(found_ids(table, SEARCH(.text = "cat"), &ids), RAMET_CANCELLED);
    ramet_set_progress(NULL, NULL);
    ramet_table_close(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ranking_keeps_the_best_in_any_order),
        FOLDER_TEST(searches_survive_failed_allocations),
        FOLDER_TEST(queries_survive_failed_allocations),
        FOLDER_TEST(a_vector_index_survives_failed_allocations),
        FOLDER_TEST(bad_options_and_cancelling_fail_the_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
