/* Writers on S3 take fair turns. Each is a task, and each request costs its writer time on a clock
 * that only moves when all of them sleep, so the figures are exact. */
#include <stdio.h>

#include "base/env.h"
#include "support/check.h"
#include "support/log_client.h"
#include "support/sim_storage.h"
#include "support/sim_turns.h"

enum { MAX_WRITERS = 16, MS = 1000, SECOND = 1000 * MS };

static const char URI[] = "s3://bucket/store";

typedef struct {
    int64_t latency_us;
    int64_t rest_us;     /* Between its commits. */
    int64_t stops_at_us; /* If not 0: from then on it stands still once it has a place. */
    sim_task *task;
    int64_t wakes_us;
    int64_t owes_us; /* For its last request. */
    sim_op last_op;
    bool has_place;
    uint64_t commits;
    int64_t longest_us;
} writer;

static struct {
    sim_storage *sim;
    rt_environment real;
    int64_t now_us;
    int64_t ends_us;
    writer writers[MAX_WRITERS];
    writer *current;
    uint64_t numbers; /* No two records are the same. */
    bool refuses_removal;
} world;

static void pass_time(int64_t duration) {
    writer *self = world.current;
    self->wakes_us = world.now_us + self->owes_us + duration;
    self->owes_us = 0;
    sim_task_pause();
}

/* A request takes effect at once, and its reply has come by the time that the writer next looks. */
static int64_t read_clock(void) {
    if (world.current->owes_us) pass_time(0);
    return world.now_us;
}

/* The files of a listing are fetched side by side. */
static sim_fault take_time(void *context, sim_op op, const char *path) {
    (void)context;
    writer *self = world.current;
    bool is_place = strstr(path, "/waiting-");
    if (op != SIM_READ || self->last_op != SIM_READ) self->owes_us = self->latency_us;
    self->last_op = op;
    if (is_place && op != SIM_LIST) self->has_place = op == SIM_WRITE;
    return is_place && op == SIM_REMOVE && world.refuses_removal ? SIM_FAIL : SIM_NO_FAULT;
}

static void yield(void *context, bool blocked) {
    (void)context, (void)blocked;
    writer *self = world.current;
    bool stops = self->stops_at_us && world.now_us >= self->stops_at_us && self->has_place;
    pass_time(stops ? RT_MAX(world.ends_us - world.now_us, 0) : 0);
}

static void keep_writing(void *context) {
    writer *self = context;
    log_client client = client_open(URI, false);
    while (world.now_us < world.ends_us) {
        int64_t began = world.now_us;
        CHECK_OK(client_commit(&client, ++world.numbers, 1, 10, true));
        pass_time(0);
        self->longest_us = RT_MAX(self->longest_us, world.now_us - began);
        self->commits += world.now_us <= world.ends_us;
        pass_time(self->rest_us + 100);
    }
    client_close(&client);
}

/* Gives the number of commits, which are all in the log. */
static uint64_t run(size_t count, int64_t duration_us) {
    world.ends_us = duration_us;
    for (size_t i = 0; i < count; i++) {
        world.writers[i].task = sim_task_new(keep_writing, &world.writers[i]);
    }
    for (size_t left = count; left > 0;) {
        writer *next = NULL;
        for (writer *each = world.writers; each < world.writers + count; each++) {
            if (each->task && (!next || each->wakes_us < next->wakes_us)) next = each;
        }
        CHECK(next);
        world.now_us = next->wakes_us;
        world.current = next;
        if (sim_task_resume(next->task)) continue;
        next->task = NULL;
        left--;
    }
    uint64_t commits = 0;
    for (size_t i = 0; i < count; i++) {
        commits += world.writers[i].commits;
        printf("%" PRIu64 " (%" PRId64 " ms) ", world.writers[i].commits,
               world.writers[i].longest_us / MS);
    }
    printf("commits (longest); %" PRIu64 " requests\n", world.sim->operations);
    world.sim->yield = NULL;
    world.sim->hook = NULL;
    log_client reader = client_open(URI, true);
    CHECK_OK(client_read(&reader));
    assert_in_range(reader.seen.count, commits, commits + count);
    client_close(&reader);
    return commits;
}

static void expect_fair(size_t count, uint64_t least_commits) {
    uint64_t commits = run(count, 15 * SECOND);
    assert_true(commits >= least_commits);
    for (size_t i = 0; i < count; i++) {
        assert_true(world.writers[i].commits >= commits / count / 4);
        assert_in_range(world.writers[i].longest_us, 0, 3 * SECOND);
    }
    assert_null(sim_path(world.sim, "s3://bucket/store/" TEST_LOG_FOLDER "waiting-", 0));
}

static void set_latencies(size_t far, size_t count) {
    for (size_t i = 0; i < count; i++) world.writers[i].latency_us = (i < far ? 25 : 5) * MS;
}

static void a_near_and_a_far_writer(void **state) {
    (void)state;
    set_latencies(1, 2);
    expect_fair(2, 1000);
}

static void a_far_writer_among_fifteen_near_ones(void **state) {
    (void)state;
    set_latencies(1, 16);
    expect_fair(16, 1000);
}

static void eight_far_and_eight_near(void **state) {
    (void)state;
    set_latencies(8, 16);
    expect_fair(16, 500);
}

static void sixteen_far_writers(void **state) {
    (void)state;
    set_latencies(16, 16);
    expect_fair(16, 200);
}

static void a_rare_far_writer_gets_past_one_whose_gaps_are_too_short(void **state) {
    (void)state;
    set_latencies(1, 2);
    world.writers[0].rest_us = SECOND;
    world.writers[1].rest_us = 50 * MS;
    run(2, 15 * SECOND);
    assert_in_range(world.writers[0].longest_us, 0, 3 * SECOND / 2);
    assert_in_range(world.writers[1].longest_us, 0, SECOND / 2);
}

static void writers_that_stop_in_line_are_passed_together(void **state) {
    (void)state;
    set_latencies(0, 8);
    for (size_t i = 1; i < 8; i++) world.writers[i].stops_at_us = SECOND;
    run(8, 10 * SECOND);
    assert_in_range(world.writers[0].longest_us, SECOND, 4 * SECOND);
    assert_true(world.writers[0].commits > 1000);
}

static void places_that_cannot_be_removed_stop_nobody(void **state) {
    (void)state;
    set_latencies(0, 2);
    world.refuses_removal = true;
    assert_true(run(2, 5 * SECOND) > 500);
}

static int set_up(void **state) {
    (void)state;
    memset(&world, 0, sizeof world);
    world.real = rt_env;
    world.sim = sim_new(1);
    world.sim->hook = take_time;
    world.sim->yield = yield;
    rt_env.now_us = rt_env.steady_us = read_clock;
    rt_env.sleep_us = pass_time;
    rt_env.single_threaded = true;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sim_free(world.sim);
    rt_env = world.real;
    return 0;
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_near_and_a_far_writer),
        TEST(a_far_writer_among_fifteen_near_ones),
        TEST(eight_far_and_eight_near),
        TEST(sixteen_far_writers),
        TEST(a_rare_far_writer_gets_past_one_whose_gaps_are_too_short),
        TEST(writers_that_stop_in_line_are_passed_together),
        TEST(places_that_cannot_be_removed_stop_nobody)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
