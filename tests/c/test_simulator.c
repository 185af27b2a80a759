/* The simulator's quick batch. With arguments it runs a range of seeds instead:
 *   test_simulator FIRST [COUNT]
 * A single seed prints its trace. */
#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"
#include "support/simulator.h"

enum { QUICK_SEEDS = 60, REPLAYED_SEEDS = 5, MOST_SEEDS = 1500 };

static const char *const COUNTER_NAMES[SIM_COUNTERS] = {"storage operations",
                                                        "commits",
                                                        "merges",
                                                        "long writes beside others",
                                                        "clones",
                                                        "timeouts",
                                                        "reads",
                                                        "cleanups",
                                                        "expired",
                                                        "in doubt",
                                                        "faults",
                                                        "kills",
                                                        "power cuts",
                                                        "stalls"};

/* Gives the number of seeds that failed. */
static uint64_t run_seeds(uint64_t first, uint64_t count, uint64_t totals[SIM_COUNTERS]) {
    uint64_t failures = 0;
    for (uint64_t seed = first; seed - first < count; seed++) {
        sim_result result = sim_simulate(seed, SIM_INTACT, count == 1);
        for (size_t i = 0; i < SIM_COUNTERS; i++) totals[i] += result.counts[i];
        if (!result.failure[0]) continue;
        failures++;
        printf("seed %" PRIu64 " fails: %s\n", seed, result.failure);
    }
    printf("%" PRIu64 " seeds from %" PRIu64 ", %" PRIu64 " failed", count, first, failures);
    for (size_t i = 0; i < SIM_COUNTERS; i++)
        printf(", %" PRIu64 " %s", totals[i], COUNTER_NAMES[i]);
    printf("\n");
    return failures;
}

static void a_batch_keeps_every_promise(void **state) {
    (void)state;
    uint64_t totals[SIM_COUNTERS] = {0};
    uint64_t first = test_seed(1);
    /* It goes on until each kind of event has happened. */
    for (size_t i = 0, done = 0; i < SIM_COUNTERS; i++) {
        for (; totals[i] == 0; done += QUICK_SEEDS) {
            if (done >= MOST_SEEDS) fail_msg("the batch had no %s", COUNTER_NAMES[i]);
            assert_int_equal(run_seeds(first + done, QUICK_SEEDS, totals), 0);
        }
    }
}

static void a_seed_replays_exactly(void **state) {
    (void)state;
    uint64_t digests[REPLAYED_SEEDS];
    for (uint64_t seed = 0; seed < REPLAYED_SEEDS; seed++) {
        digests[seed] = sim_simulate(seed, SIM_INTACT, false).digest;
        if (seed > 0) assert_int_not_equal(digests[seed], digests[seed - 1]);
    }
    for (uint64_t seed = REPLAYED_SEEDS; seed-- > 0;) {
        assert_int_equal(sim_simulate(seed, SIM_INTACT, false).digest, digests[seed]);
    }
}

static void expect_noticed(sim_sabotage sabotage) {
    for (uint64_t seed = 1; seed <= MOST_SEEDS; seed++) {
        sim_result result = sim_simulate(seed, sabotage, false);
        if (!result.failure[0]) continue;
        print_message("noticed by seed %" PRIu64 ": %s\n", seed, result.failure);
        assert_string_equal(sim_simulate(seed, SIM_INTACT, false).failure, "");
        return;
    }
    fail_msg("no seed noticed");
}

static void the_log_sync_is_missed(void **state) {
    (void)state;
    expect_noticed(SIM_NO_LOG_SYNC);
}

static void the_directory_sync_is_missed(void **state) {
    (void)state;
    expect_noticed(SIM_NO_FOLDER_SYNC);
}

static void the_barrier_check_is_missed(void **state) {
    (void)state;
    expect_noticed(SIM_NO_BARRIER_CHECK);
}

static void the_expired_log_marker_is_missed(void **state) {
    (void)state;
    expect_noticed(SIM_NO_MARKER);
}

static void the_filter_check_is_missed(void **state) {
    (void)state;
    expect_noticed(SIM_NO_FILTER_CHECK);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        uint64_t totals[SIM_COUNTERS] = {0};
        uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
        (void)setvbuf(stdout, NULL, _IOLBF, 0);
        return run_seeds(strtoull(argv[1], NULL, 10), count, totals) > 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_batch_keeps_every_promise),
                                       cmocka_unit_test(a_seed_replays_exactly),
                                       cmocka_unit_test(the_log_sync_is_missed),
                                       cmocka_unit_test(the_directory_sync_is_missed),
                                       cmocka_unit_test(the_barrier_check_is_missed),
                                       cmocka_unit_test(the_expired_log_marker_is_missed),
                                       cmocka_unit_test(the_filter_check_is_missed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
