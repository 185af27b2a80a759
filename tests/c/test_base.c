#include "support/check.h"

#include "base/cache.h"
#include "base/env.h"
#include "base/id.h"
#include "base/json.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/text.h"

static void varints_round_trip_and_cut_input_fails(void **state) {
    (void)state;
    const uint64_t values[] = {0, 127, 128, 1U << 21, UINT64_MAX};
    rt_buf buf = {0};
    for (size_t i = 0; i < RT_COUNT(values); i++) rt_put_varint(&buf, values[i]);
    rt_in in = {buf.data, buf.len - 1, false};
    for (size_t i = 0; i + 1 < RT_COUNT(values); i++) CHECK(rt_get_varint(&in) == values[i]);
    CHECK(!in.failed);
    CHECK(rt_get_varint(&in) == 0);
    CHECK_FAILS(RAMET_CORRUPT, "list is cut off", rt_in_status(&in, "list", &test_err));
    rt_buf_release(&buf);
}

static void utf8_refuses_overlong_surrogate_and_cut_forms(void **state) {
    (void)state;
    CHECK(rt_utf8_valid(
        rt_str("plain text that is longer than one block, \xe6\x97\xa5\xf0\x9f\x8c\xb1")));
    const char *bad[] = {"a\xc0\x80", "a\xed\xa0\x80", "a\xf4\x90\x80\x80", "a\xe6\x97", "a\x80"};
    for (size_t i = 0; i < RT_COUNT(bad); i++) assert_int_equal(rt_utf8_prefix(rt_str(bad[i])), 1);
}

static void json_escapes_users_text(void **state) {
    (void)state;
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_string(&json, "a\"", "[\n\xff\\");
    rt_json_int(&json, "b", -1);
    rt_json_close(&json, '}');
    assert_string_equal(rt_buf_text(&json), "{\"a\\\"\":\"[\\u000a\\ufffd\\\\\",\"b\":-1}");
    rt_buf_release(&json);
}

static void suggestions_list_near_names_only(void **state) {
    (void)state;
    rt_suggest suggest = {.wanted = "lable"};
    rt_suggest_offer(&suggest, "embedding");
    rt_suggest_offer(&suggest, "label");
    rt_suggest_offer(&suggest, "Table");
    rt_error_set(&test_err, "no");
    rt_suggest_finish(&suggest, &test_err);
    assert_string_equal(test_err.message, "no; did you mean \"Table\" or \"label\"?");
}

static void timed_ids_carry_their_time(void **state) {
    (void)state;
    int64_t before = rt_env.now_us();
    rt_id id = rt_id_timed();
    assert_in_range(rt_id_time_us(id), before, rt_env.now_us());
    rt_id parsed;
    CHECK(rt_id_parse(rt_id_format(id).text, &parsed) && rt_id_equal(id, parsed));
}

static ramet_status fill_map(void *context) {
    (void)context;
    rt_map map = {0};
    ramet_status status = RAMET_OK;
    for (uint64_t i = 0; i < 600 && status == RAMET_OK; i++) {
        uint64_t key = i % 300;
        uint64_t *value = rt_map_insert(&map, (rt_bytes){(uint8_t *)&key, sizeof key}, NULL);
        if (value) {
            assert_int_equal((*value)++, i / 300);
        } else {
            status = RAMET_NO_MEMORY;
        }
    }
    CHECK(!rt_map_find(&map, rt_str("absent")));
    rt_map_release(&map);
    return status;
}

static void map_counts_keys_and_survives_failed_allocations(void **state) {
    (void)state;
    test_sweep_allocations(fill_map, NULL);
}

static ramet_status fail_from_seven(void *context, size_t index, ramet_error *err) {
    (void)context;
    return index < 7 ? RAMET_OK : rt_fail(err, RAMET_IO, "step %zu.", index);
}

static void parallel_loop_reports_its_first_failure(void **state) {
    (void)state;
    CHECK_FAILS(RAMET_IO, "step 7.",
                rt_parallel(RT_POOL_IO, 100, fail_from_seven, NULL, &test_err));
}

static ramet_status load_slowly(void *context, void **object, size_t *bytes, ramet_error *err) {
    if (context) {
        (*(atomic_int *)context)++;
        rt_env.sleep_us(20000);
    }
    *object = rt_object_new(sizeof(rt_object), NULL);
    *bytes = 10000;
    return *object ? RAMET_OK : rt_no_memory(err);
}

static ramet_status use_entry(uint64_t number, void *loads, ramet_error *err) {
    void *object = NULL;
    ramet_status status = rt_cache_get(rt_content_cache(), (rt_cache_key){{number, 0}, 0, 0},
                                       load_slowly, loads, &object, err);
    rt_unref(object);
    return status;
}

static ramet_status use_one_entry(void *loads, size_t index, ramet_error *err) {
    (void)index;
    return use_entry(1, loads, err);
}

static void concurrent_misses_load_once(void **state) {
    (void)state;
    atomic_int loads = 0;
    CHECK_OK(rt_parallel(RT_POOL_IO, 8, use_one_entry, &loads, &test_err));
    assert_int_equal(loads, 1);
    rt_cache_clear(rt_content_cache());
}

static void a_scan_spares_the_hot_entries(void **state) {
    (void)state;
    rt_cache *cache = rt_content_cache();
    rt_cache_set_budget(cache, 1000000);
    for (uint64_t i = 0; i < 100; i++) CHECK_OK(use_entry(i % 50, NULL, &test_err));
    for (uint64_t i = 100; i < 5000; i++) CHECK_OK(use_entry(i, NULL, &test_err));
    uint64_t misses = rt_cache_count(cache).misses;
    for (uint64_t i = 0; i < 50; i++) CHECK_OK(use_entry(i, NULL, &test_err));
    assert_int_equal(rt_cache_count(cache).misses, misses);
    assert_in_range(rt_cache_count(cache).bytes, 900000, 1000000);
    rt_cache_set_budget(cache, 0);
    assert_int_equal(rt_cache_count(cache).entries, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_round_trip_and_cut_input_fails),
        cmocka_unit_test(utf8_refuses_overlong_surrogate_and_cut_forms),
        cmocka_unit_test(json_escapes_users_text),
        cmocka_unit_test(suggestions_list_near_names_only),
        cmocka_unit_test(timed_ids_carry_their_time),
        cmocka_unit_test(map_counts_keys_and_survives_failed_allocations),
        cmocka_unit_test(parallel_loop_reports_its_first_failure),
        cmocka_unit_test(concurrent_misses_load_once),
        cmocka_unit_test(a_scan_spares_the_hot_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
