/* Maintenance where only C can arrange the circumstances: lost races, a full disk, and the clock.
 */
#include "base/env.h"
#include "support/sim_storage.h"
#include "support/store.h"

#define DISK "/store"
#define S3 "s3://bucket/store"

static const ramet_open_options MANUAL = {.size = sizeof MANUAL, .no_auto_maintain = true};

static sim_storage *sim;
static rt_environment usual;

static int set_up(void **state) {
    (void)state;
    usual = rt_env;
    sim = sim_new(1);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sim_free(sim);
    rt_env = usual;
    return 0;
}

static void expect_sum(const char *uri, int64_t wanted) {
    test_store fresh = test_store_open(uri, &MANUAL);
    int64_t sum = 0;
    CHECK_OK(test_store_sum(fresh.table, &sum));
    assert_int_equal(sum, wanted);
    test_store_close(&fresh);
}

/* A restore gives the table a new epoch, which spoils any rewrite that is under way. */
static int restore_meanwhile(void *rival, const char *stage, uint64_t done, uint64_t total) {
    (void)done, (void)total;
    if (strcmp(stage, "rewrite") == 0)
        CHECK_OK(ramet_store_restore(rival, "2", NULL, NULL, &test_err));
    return 0;
}

static void a_rewrite_that_loses_every_race_says_so(void **state) {
    ramet_status (*const rewrites[])(ramet_store *, char **, ramet_error *) = {
        ramet_store_flush, ramet_store_compact, ramet_store_repack};
    test_store open = test_store_open(*state, &MANUAL);
    test_store rival = test_store_open(*state, &MANUAL);
    CHECK_OK(test_store_put(open.table, 0, 3, 7, 10));
    CHECK_OK(test_store_put(open.table, 3, 1, 7, 10));
    for (size_t i = 0; i < RT_COUNT(rewrites); i++) {
        CHECK_OK(ramet_store_restore(rival.store, "2", NULL, NULL, &test_err));
        rt_progress_set(restore_meanwhile, rival.store);
        CHECK_FAILS(RAMET_CONFLICT, "try again", rewrites[i](open.store, NULL, &test_err));
        rt_progress_set(NULL, NULL);
        CHECK_OK(rewrites[i](open.store, NULL, &test_err));
        expect_sum(*state, 21);
    }
    test_store_close(&rival);
    test_store_close(&open);
}

#define ON(uri, test)                                                                              \
    { #test " on " uri, test, set_up, tear_down, uri }

int main(void) {
    rt_env.single_threaded = true;
    const struct CMUnitTest tests[] = {
        ON(DISK, a_rewrite_that_loses_every_race_says_so),
        ON(S3, a_rewrite_that_loses_every_race_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
