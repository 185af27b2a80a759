/* Threads that share handles. */
#include "support/store.h"

#include "maintain/rewrite/maintainer.h"

enum { WRITERS = 4, COMMITS = 120, BULK = 6000 };
enum { TOTAL = WRITERS * COMMITS * (COMMITS + 1) / 2 };

typedef struct {
    const char *folder;
    test_store shared;
    atomic_int writing;
    pthread_mutex_t cleaning;
} world;

static size_t size_of(int64_t n) { return n % 10 == 0 ? 6000 : 20; }

/* Odd writers have a handle of their own, so they meet the others at the log's lock. */
static void write_rows(world *all, int64_t writer) {
    test_store own = writer % 2 ? test_store_open(all->folder, NULL) : (test_store){0};
    ramet_table *table = own.table ? own.table : all->shared.table;
    for (int64_t n = 1; n <= COMMITS; n++) {
        int64_t key = BULK + writer * COMMITS + n;
        CHECK_OK(test_store_put(table, key, 1, n, size_of(n)));
        test_store_expect(all->shared.table, key, n, size_of(n));
    }
    test_store_close(&own);
    all->writing--;
}

/* A cleanup that keeps no history may expire a scan beside it, and nothing else may. Every other
 * scan holds the cleanups off, so each scanner has some that must give a sum. */
static void scan_rows(world *all) {
    int64_t before = 0;
    for (bool guarded = true, last = false; !last; guarded = !guarded) {
        last = guarded && all->writing == 0;
        int64_t sum;
        if (guarded) pthread_mutex_lock(&all->cleaning);
        ramet_status status = test_store_sum(all->shared.table, &sum);
        if (guarded) pthread_mutex_unlock(&all->cleaning);
        if (!guarded && status == RAMET_EXPIRED) continue;
        CHECK_OK(status);
        CHECK(sum >= before);
        before = sum;
    }
    CHECK(before == TOTAL);
}

static void maintain(world *all) {
    ramet_store *store = all->shared.store;
    const ramet_cleanup_options *now = RAMET_OPTIONS(ramet_cleanup_options, .set_older_than = true);
    for (uint64_t round = 0; all->writing > 0; round++) {
        char *report = NULL;
        CHECK_OK(ramet_store_compact(store, NULL, &test_err));
        pthread_mutex_lock(&all->cleaning);
        CHECK_OK(ramet_store_cleanup(store, now, NULL, &test_err));
        pthread_mutex_unlock(&all->cleaning);
        CHECK_OK(ramet_store_stats(store, &report, &test_err));
        CHECK(strstr(report, "\"maintenance_error\":null"));
        ramet_free(report);
        ramet_set_cache_size(round % 2 << 20);
    }
}

static void *play(void *context) {
    static atomic_int next_role;
    int role = next_role++;
    if (role < WRITERS) write_rows(context, role);
    if (role == WRITERS) maintain(context);
    if (role > WRITERS) scan_rows(context);
    return NULL;
}

static void writers_readers_and_maintenance_share_a_store(void **state) {
    rt_env.maintenance = (rt_maintenance_limits){16, 16, 8, 20000};
    world all = {*state, test_store_open(*state, NULL), WRITERS, PTHREAD_MUTEX_INITIALIZER};
    CHECK_OK(test_store_put(all.shared.table, 0, BULK, 0, 0));
    pthread_t threads[WRITERS + 3];
    for (size_t i = 0; i < RT_COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, play, &all) == 0);
    for (size_t i = 0; i < RT_COUNT(threads); i++) pthread_join(threads[i], NULL);
    test_store_close(&all.shared);

    test_store fresh = test_store_open(*state, NULL);
    int64_t sum;
    CHECK_OK(test_store_sum(fresh.table, &sum));
    assert_int_equal(sum, TOTAL);
    CHECK_OK(ramet_store_verify(fresh.store, NULL, &test_err));
    test_store_close(&fresh);
}

static void keys_are_written_while_the_next_segment_fills(void **state) {
    enum { ROWS = 140000 };
    test_store open = test_store_open(
        *state, RAMET_OPTIONS(ramet_open_options, .memory_bytes = 1, .no_auto_maintain = true));
    CHECK_OK(test_store_put(open.table, 0, ROWS, 3, 0));
    test_store_close(&open);

    test_store fresh = test_store_open(*state, NULL);
    for (int64_t key = 0; key < ROWS; key += 9999) test_store_expect(fresh.table, key, 3, 0);
    test_store_close(&fresh);
}

int main(void) {
    const struct CMUnitTest tests[] = {FOLDER_TEST(writers_readers_and_maintenance_share_a_store),
                                       FOLDER_TEST(keys_are_written_while_the_next_segment_fills)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
