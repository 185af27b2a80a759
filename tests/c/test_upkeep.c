/* Maintenance where only C can arrange the circumstances: lost races, a full disk, and the clock.
 * `test_upkeep COMMITS` runs only the simulated week, with that many commits. */
#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "maintain/cleanup/cleanup.h"
#include "support/sim_storage.h"
#include "support/store.h"

#define DISK "/store"
#define S3 "s3://bucket/store"

static const ramet_open_options MANUAL = {.size = sizeof MANUAL, .no_auto_maintain = true};

static sim_storage *sim;
static rt_environment usual;

static int64_t clock_us;

static int64_t read_clock(void) { return clock_us; }

static int set_up(void **state) {
    (void)state;
    usual = rt_env;
    clock_us = usual.now_us();
    rt_env.now_us = read_clock;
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

typedef struct {
    uint64_t files;
    uint64_t bytes;
} tally;

/* The files under `folder` whose paths hold `part`. */
static tally measure(const char *uri, const char *folder, const char *part) {
    char prefix[256];
    (void)snprintf(prefix, sizeof prefix, "%s/%s", uri, folder);
    tally found = {0};
    const char *path;
    for (size_t i = 0; (path = sim_path(sim, prefix, i)); i++) {
        if (!strstr(path, part)) continue;
        found.files++;
        found.bytes += sim_get(sim, path).len;
    }
    return found;
}

static ramet_status clean_fully(ramet_store *store) {
    return ramet_store_cleanup(store, RAMET_OPTIONS(ramet_cleanup_options, .set_older_than = true),
                               NULL, &test_err);
}

static void fill_disk(void) { sim->capacity = measure(DISK, "", "").bytes; }

static test_store open_fork(ramet_store *parent, const char *name) {
    test_store fork;
    CHECK_OK(ramet_store_fork(parent, name, NULL, &fork.store, &test_err));
    CHECK_OK(ramet_table_open(fork.store, "t", &fork.table, &test_err));
    return fork;
}

/* Each record here needs a new log file, since a cleanup or a large record closed the last one. */
static void a_full_disk_can_be_freed(void **state) {
    enum { PAYLOAD_BYTES = 1 << 20 };
    for (int round = 0; round < 3; round++) {
        test_store open = test_store_open(*state, &MANUAL);
        test_store side = open_fork(open.store, "side");
        CHECK_OK(test_store_put(round == 1 ? side.table : open.table, 0, 8, round, PAYLOAD_BYTES));
        CHECK_OK(
            test_store_put(round == 1 ? side.table : open.table, 8, 1, round + 10, PAYLOAD_BYTES));
        CHECK_OK(ramet_store_tag(open.store, "keep", NULL, &test_err));
        test_store_close(&side);
        test_store_close(&open);
        open = test_store_open(*state, &MANUAL);
        fill_disk();
        CHECK_FAILS(RAMET_IO, "full", test_store_put(open.table, 9, 1, 99, PAYLOAD_BYTES));
        CHECK_OK(ramet_store_delete_tag(open.store, "keep", &test_err));
        CHECK_OK(ramet_store_delete_branch(open.store, "side", &test_err));
        if (round != 1) CHECK_OK(ramet_store_drop_table(open.store, "t", NULL, NULL, &test_err));
        fill_disk();
        CHECK_OK(clean_fully(open.store));
        assert_int_equal(measure(DISK, "_blobs/", "").bytes, 0);
        sim->capacity = 0;
        test_store_close(&open);
    }
    expect_sum(*state, 0);
}

/* Forks, writes one row with x = 1, merges and deletes, for each of those keys. */
static void try_and_merge(test_store *trunk, int64_t first, int64_t end) {
    for (int64_t key = first; key < end; key++) {
        test_store trial = open_fork(trunk->store, "trial");
        CHECK_OK(test_store_put(trial.table, key, 1, 1, 0));
        test_store_close(&trial);
        CHECK_OK(ramet_store_merge(trunk->store, "trial", RAMET_MERGE_ERROR, NULL, NULL, NULL,
                                   &test_err));
        CHECK_OK(ramet_store_delete_branch(trunk->store, "trial", &test_err));
    }
}

static void dead_branches_leave_nothing_and_take_no_write(void **state) {
    test_store open = test_store_open(*state, &MANUAL);
    test_store others[] = {test_store_open(*state, &MANUAL), test_store_open(*state, &MANUAL)};
    test_store sleepers[] = {open_fork(others[0].store, "idle"),
                             open_fork(others[1].store, "used")};
    CHECK_OK(test_store_put(sleepers[1].table, -1, 1, 5, 0));
    CHECK_OK(ramet_store_delete_branch(open.store, "idle", &test_err));
    CHECK_OK(ramet_store_delete_branch(open.store, "used", &test_err));
    for (int64_t round = 0; round < 3; round++) {
        try_and_merge(&open, 100 * round, 100 * round + 100);
        clock_us += RT_DAY_US;
        CHECK_OK(test_store_put(open.table, 0, 1, 1, 0));
        CHECK_OK(clean_fully(open.store));
        tally main_only = measure(*state, "branches/", "/checkpoints/");
        assert_int_equal(main_only.files, 1);
        const char *first =
            sim_path(sim, strchr(*state, ':') ? S3 "/branches/" : DISK "/branches/", 0);
        char folder[sizeof "branches/" + 32] = {0};
        memcpy(folder, strstr(first, "branches/"), sizeof folder - 1);
        assert_int_equal(measure(*state, folder, "").files, measure(*state, "branches/", "").files);
    }
    assert_in_range(measure(*state, "refs/checkpoints/", "").bytes, 1, 1000);
    for (size_t i = 0; i < RT_COUNT(sleepers); i++) {
        int64_t sum;
        CHECK_FAILS(RAMET_NOT_FOUND, "deleted", test_store_put(sleepers[i].table, -2, 1, 5, 0));
        CHECK_FAILS(RAMET_NOT_FOUND, "deleted", test_store_sum(sleepers[i].table, &sum));
        CHECK_OK(ramet_store_tag(others[i].store, i ? "a" : "b", NULL, &test_err));
        test_store_close(&sleepers[i]);
        test_store_close(&others[i]);
    }
    CHECK_OK(ramet_store_verify(open.store, NULL, &test_err));
    test_store_close(&open);
    sim_set(sim, strchr(*state, ':') ? S3 "/refs/summary" : DISK "/refs/summary", (rt_bytes){0});
    expect_sum(*state, 300);
}

static void an_end_mark_outlasts_what_handles_believe(void **state) {
    test_store open = test_store_open(*state, &MANUAL);
    test_store other = test_store_open(*state, &MANUAL);
    CHECK_OK(ramet_store_set_retention(open.store, RT_DAY_US, &test_err));
    test_store sleeper = open_fork(other.store, "side");
    CHECK_OK(ramet_store_delete_branch(open.store, "side", &test_err));
    CHECK_OK(clean_fully(open.store));
    CHECK_FAILS(RAMET_NOT_FOUND, "deleted", test_store_put(sleeper.table, 1, 1, 5, 0));
    test_store_close(&sleeper);
    test_store_close(&other);
    test_store_close(&open);
}

static void expired_commits_are_not_listed_again(void **state) {
    test_store open = test_store_open(*state, &MANUAL);
    test_store sleeper = test_store_open(*state, &MANUAL);
    for (int64_t key = 0; key < 600; key++) {
        CHECK_OK(test_store_put(open.table, key, 1, 1, 0));
        if (key % 200 == 199) CHECK_OK(clean_fully(open.store));
    }
    rt_storage *storage = NULL;
    rt_inventory inventory = {0};
    CHECK_OK(rt_storage_open(*state, NULL, &storage, &test_err));
    CHECK_OK(rt_inventory_take(&inventory, storage, &test_err));
    assert_in_range(inventory.files.count, 1, 12);
    assert_int_equal(measure(*state, "branches/", "-expired-").files, 1);
    rt_inventory_release(&inventory);
    rt_unref(storage);
    CHECK_OK(test_store_put(sleeper.table, 600, 1, 1, 0));
    test_store_close(&sleeper);
    test_store_close(&open);
    expect_sum(*state, 601);
}

enum { TAGS = 20 };

static void check_tags(const char *uri, int count) {
    for (int i = 0; i < count; i += 3) {
        char name[16];
        (void)snprintf(name, sizeof name, "v%d", i);
        test_store tagged = test_store_open(uri, RAMET_OPTIONS(ramet_open_options, .at = name));
        int64_t sum = 0;
        CHECK_OK(test_store_sum(tagged.table, &sum));
        assert_int_equal(sum, i + 1);
        test_store_close(&tagged);
    }
}

/* A store whose next cleanup cuts one trail back, lays another, forgets branches and trims. */
static void make_history(const char *uri) {
    test_store open = test_store_open(uri, &MANUAL);
    for (int i = 0; i < 2 * TAGS; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "v%d", i);
        CHECK_OK(test_store_put(open.table, i, 1, 1, 0));
        CHECK_OK(ramet_store_tag(open.store, name, NULL, &test_err));
        if (i + 1 == TAGS) CHECK_OK(clean_fully(open.store));
    }
    CHECK_OK(ramet_store_delete_tag(open.store, "v19", &test_err));
    try_and_merge(&open, 100, 103);
    for (int i = 0; i < 70; i++) {
        CHECK_OK(ramet_store_tag(open.store, "passing", NULL, &test_err));
        CHECK_OK(ramet_store_delete_tag(open.store, "passing", &test_err));
    }
    test_store_close(&open);
    clock_us += RT_DAY_US;
}

static ramet_status open_and_clean(void *uri) {
    ramet_store *store = NULL;
    ramet_status status = ramet_store_open(uri, &MANUAL, &store, &test_err);
    if (status == RAMET_OK) status = clean_fully(store);
    ramet_store_close(store);
    return status;
}

static void a_cleanup_of_trails_and_dead_branches_may_stop_anywhere(void **state) {
    make_history(*state);
    bool happened = true;
    for (uint64_t step = 0; happened; step += 1 + step / 32) {
        char uri[64];
        (void)snprintf(uri, sizeof uri, "%s%" PRIu64, (const char *)*state, step);
        sim_copy(sim, *state, uri);
        sim_schedule(sim, step, step % 2 ? SIM_FAIL : SIM_POWER_CUT);
        ramet_status status = open_and_clean(uri);
        happened = sim_fault_happened(sim);
        CHECK(happened || status == RAMET_OK);
        sim_power_cut(sim);
        CHECK_OK(open_and_clean(uri));
        expect_sum(uri, 2 * TAGS + 3);
        check_tags(uri, 2 * TAGS);
        CHECK(measure(uri, "branches/", "/trails/0000").files >= 2);
        for (const char *path; (path = sim_path(sim, uri, 0));) sim_set(sim, path, (rt_bytes){0});
    }
}

static void a_damaged_trail_is_named_and_stops_cleanup(void **state) {
    make_history(*state);
    const char *path;
    for (size_t i = 0; !strstr(path = sim_path(sim, *state, i), "/trails/"); i++) continue;
    sim_flip(sim, path, 4000);
    test_store open = test_store_open(*state, &MANUAL);
    ramet_store *tagged = NULL;
    CHECK_FAILS(RAMET_CORRUPT, "/trails/", ramet_store_at(open.store, "v5", &tagged, &test_err));
    CHECK_FAILS(RAMET_CORRUPT, "/trails/", ramet_store_verify(open.store, NULL, &test_err));
    CHECK_FAILS(RAMET_CORRUPT, "/trails/", clean_fully(open.store));
    test_store_close(&open);
}

enum { QUICK_COMMITS = 3500 };

static uint64_t week_commits = QUICK_COMMITS;

enum { MAX_ROW_BYTES = 1000, RECORD_OVERHEAD = 200 };

static void put_noise(ramet_table *table, uint64_t key, size_t size, uint64_t *seed) {
    uint8_t noise[MAX_ROW_BYTES];
    test_fill(seed, noise, size);
    ramet_value items[] = {test_int((int64_t)key, "id"),
                           {RAMET_VALUE_BINARY, "v", .as.bytes = {noise, size}}};
    ramet_value row = {.kind = RAMET_VALUE_STRUCT, .as.list = {items, RT_COUNT(items)}};
    CHECK_OK(ramet_table_write_rows(table, RAMET_UPSERT, &row, 1, NULL, NULL, &test_err));
}

static uint64_t live_bytes(ramet_store *store) {
    char *report = NULL;
    CHECK_OK(ramet_store_du(store, &report, &test_err));
    uint64_t bytes = strtoull(strchr(strstr(report, "live_bytes"), ':') + 1, NULL, 10);
    ramet_free(report);
    return bytes;
}

static ramet_status open_version(ramet_store *store, uint64_t version) {
    char ref[24];
    ramet_store *old = NULL;
    (void)snprintf(ref, sizeof ref, "%" PRIu64, version);
    ramet_status status = ramet_store_at(store, ref, &old, &test_err);
    ramet_store_close(old);
    return status;
}

/* Each commit writes one row of noise to one of `keys` at random. Gives the store's size at the
 * end, as a part of its allowance: three times du's live bytes, and the records of a day. */
static double run_week(const char *uri, uint64_t keys, size_t row_bytes) {
    uint64_t seed = test_seed(1);
    uint64_t day = week_commits / 7;
    test_store open = test_store_open(uri, NULL);
    CHECK_OK(ramet_store_set_retention(open.store, RT_DAY_US, &test_err));
    double ratio = 0;
    double worst = 0;
    for (uint64_t i = 1; i <= week_commits; i++) {
        clock_us += RT_DAY_US / (int64_t)day;
        put_noise(open.table, test_below(&seed, keys), row_bytes, &seed);
        if (i < 2 * day || (week_commits - i) % (day / 10) != 0) continue;
        uint64_t allowed = 3 * live_bytes(open.store) + day * (row_bytes + RECORD_OVERHEAD);
        ratio = (double)measure(uri, "", "").bytes / (double)allowed;
        worst = RT_MAX(worst, ratio);
    }
    print_message(
        "%" PRIu64
        " keys of %zu bytes: %.2f of the allowance, and at worst %.2f after two days. %" PRIu64
        " live of %" PRIu64 " bytes, with %" PRIu64 " in logs, %" PRIu64
        " in checkpoints and %" PRIu64 " in segments\n",
        keys, row_bytes, ratio, worst, live_bytes(open.store), measure(uri, "", "").bytes,
        measure(uri, "", ".log").bytes, measure(uri, "", "/checkpoints/").bytes,
        measure(uri, "data/", "").bytes);
    CHECK_OK(open_version(open.store, 1 + week_commits - day));
    CHECK_FAILS(RAMET_EXPIRED, "cleanup", open_version(open.store, week_commits - day - day / 10));
    CHECK_OK(ramet_store_verify(open.store, NULL, &test_err));
    test_store_close(&open);
    return ratio;
}

static void a_week_with_a_days_retention_stays_small(void **state) {
    (void)state;
    CHECK(run_week("/a", INT64_MAX, MAX_ROW_BYTES) <= 1);
    if (week_commits == QUICK_COMMITS) return;
    CHECK(run_week("/b", INT64_MAX, 100) <= 1);
    /* Where a day overwrites the whole table, its versions also need all of that day's segments. */
    run_week("/c", week_commits / 10, MAX_ROW_BYTES);
    run_week("/d", week_commits / 10, 100);
}

#define ON(uri, test)                                                                              \
    { #test " on " uri, test, set_up, tear_down, uri }
#define ON_BOTH(test) ON(DISK, test), ON(S3, test)

int main(int argc, char **argv) {
    rt_env.single_threaded = true;
    if (argc > 1) {
        week_commits = strtoull(argv[1], NULL, 10);
        cmocka_set_test_filter("a_week*");
    }
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_rewrite_that_loses_every_race_says_so),
        ON(DISK, a_full_disk_can_be_freed),
        ON_BOTH(dead_branches_leave_nothing_and_take_no_write),
        ON(S3, expired_commits_are_not_listed_again),
        ON(S3, an_end_mark_outlasts_what_handles_believe),
        ON_BOTH(a_cleanup_of_trails_and_dead_branches_may_stop_anywhere),
        ON(DISK, a_damaged_trail_is_named_and_stops_cleanup),
        ON(DISK, a_week_with_a_days_retention_stays_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
