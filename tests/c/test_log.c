/* The log on a simulated disk and a simulated S3: what it stores, what that costs, and races. */
#include "base/env.h"
#include "log/read.h"
#include "log/sync.h"
#include "support/log_client.h"
#include "support/sim_storage.h"

#define DISK "/store"
#define S3 "s3://bucket/store"
#define FILE_1 "/" TEST_LOG_FOLDER "00000000000000000001.log"

static const char *const both[] = {DISK, S3};
static const rt_log_cursor start = {0};
static sim_storage *sim;

static int set_up(void **state) {
    (void)state;
    sim = sim_new(1);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sim_free(sim);
    return 0;
}

static void records_of_every_size_read_back_from_every_cursor(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 5000, 5000, 5000, 70000, 10, 1200000, 3, 300000, 9};
    for (size_t kind = 0; kind < 2; kind++) {
        log_client writer = client_open(both[kind], false);
        check_log_holds(both[kind], start, 0);
        for (size_t i = 0; i < RT_COUNT(sizes); i++) {
            CHECK_OK(client_append(&writer, 2 * i + 1, 2, sizes[i], i % 2));
        }
        log_client reader = client_open(both[kind], true);
        for (uint64_t last = 1; last <= 2 * RT_COUNT(sizes); last++) {
            CHECK_OK(client_read_to(&reader, last));
            assert_int_equal(reader.cursor.position, last);
            rt_buf stored = {0};
            rt_log_cursor_encode(&reader.cursor, &stored);
            assert_int_equal(stored.len, 33);
            rt_in in = rt_in_of(rt_buf_bytes(&stored));
            check_log_holds(both[kind], rt_log_cursor_decode(&in), 2 * RT_COUNT(sizes));
            rt_buf_release(&stored);
        }
        CHECK_FAILS(RAMET_INVALID, "read-only", client_append(&reader, 0, 1, 1, true));
        client_close(&reader);
        client_close(&writer);
    }
}

static ramet_status stop_at_three(void *context, const rt_log_record *record,
                                  const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)context, (void)record, (void)err;
    *stop = after->position == 3;
    return RAMET_OK;
}

static void a_log_may_start_anywhere_and_a_read_may_stop(void **state) {
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        log_client writer = client_open(both[kind], false);
        writer.cursor = rt_log_start(1);
        client_fill(&writer, 2, 5, 10);
        check_log_holds(both[kind], rt_log_start(1), 5);
        rt_log_cursor cursor = rt_log_start(1);
        CHECK_OK(
            rt_log_read(writer.log, &cursor, UINT64_MAX, stop_at_three, NULL, NULL, &test_err));
        assert_int_equal(cursor.position, 2);
        client_close(&writer);
    }
}

static void a_disk_append_is_a_lock_a_write_and_a_sync(void **state) {
    (void)state;
    log_client writer = client_open(DISK, false);
    log_client reader = client_open(DISK, true);
    client_fill(&writer, 1, 2, 100);
    assert_int_equal(sim_get(sim, DISK FILE_1).len, 16384);
    CHECK_OK(client_read(&reader));
    assert_false(rt_log_may_have_more(reader.log, &reader.cursor));

    sim_reset_counts(sim);
    CHECK_OK(client_append(&writer, 3, 3, 100, true));
    assert_int_equal(sim->operations, 3);
    assert_int_equal(sim->counts[SIM_SYNC], 1);
    assert_int_equal(sim->bytes_written, 3 * 164);

    assert_true(rt_log_may_have_more(reader.log, &reader.cursor));
    sim_reset_counts(sim);
    CHECK_OK(client_read(&reader));
    CHECK_OK(client_read(&reader));
    CHECK_OK(rt_log_sync(reader.log, &reader.cursor, &test_err));
    assert_int_equal(reader.cursor.position, 5);
    assert_int_equal(sim->operations, 1);
    client_close(&reader);
    client_close(&writer);
}

static void opening_at_a_cursor_reads_little_of_a_long_log(void **state) {
    (void)state;
    log_client writer = client_open(DISK, false);
    client_fill(&writer, 1, 2000, 1000);
    log_client next = client_open(DISK, false);
    next.cursor = writer.cursor;
    sim_reset_counts(sim);
    CHECK_OK(client_read(&next));
    CHECK_OK(client_append(&next, 2001, 1, 10, true));
    assert_int_equal(sim->counts[SIM_LIST], 0);
    assert_in_range(sim->bytes_read, 1, 40 << 10);
    assert_null(sim_path(sim, DISK, 6));
    check_log_holds(DISK, start, 2001);
    client_close(&next);
    client_close(&writer);
}

static void s3_requests_are_few(void **state) {
    (void)state;
    log_client writer = client_open(S3, false);
    log_client reader = client_open(S3, true);
    client_fill(&writer, 1, 1500, 10);
    assert_int_equal(sim->operations, 1500);

    sim_reset_counts(sim);
    CHECK_OK(client_read(&reader));
    assert_int_equal(reader.cursor.position, 1500);
    assert_int_equal(sim->counts[SIM_LIST], 2);
    assert_int_equal(sim->counts[SIM_READ], 1500);

    sim_reset_counts(sim);
    CHECK_OK(client_read(&reader));
    assert_int_equal(sim->operations, 1);

    client_fill(&writer, 1501, 1510, 10);
    sim_reset_counts(sim);
    CHECK_OK(client_read(&reader));
    assert_int_equal(sim->counts[SIM_LIST], 1);
    assert_int_equal(sim->counts[SIM_READ], 10);
    client_close(&reader);
    client_close(&writer);
}

static void a_stale_cursor_conflicts_even_inside_a_batch(void **state) {
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        log_client a = client_open(both[kind], false);
        log_client b = client_open(both[kind], false);
        CHECK_OK(client_append(&a, 1, 3, 10, true));
        for (uint64_t last = 1; last <= 3; last++) {
            CHECK_FAILS(RAMET_CONFLICT, "another writer", client_append(&b, 99, 1, 10, true));
            CHECK_OK(client_read_to(&b, last));
        }
        CHECK_OK(client_append(&b, 4, 1, 10, true));
        CHECK_FAILS(RAMET_CONFLICT, "position 4", client_append(&a, 99, 1, 10, true));
        check_log_holds(both[kind], start, 4);
        client_close(&a);
        client_close(&b);
    }
}

static void a_lost_reply_commits_once(void **state) {
    (void)state;
    log_client writer = client_open(S3, false);
    sim_schedule(sim, 0, SIM_LOSE_REPLY);
    CHECK_OK(client_append(&writer, 1, 2, 10, true));
    assert_int_equal(sim->operations, 3);
    check_log_holds(S3, start, 2);
    client_close(&writer);
}

static void an_ended_log_takes_nothing_more(void **state) {
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        log_client a = client_open(both[kind], false);
        log_client b = client_open(both[kind], false);
        client_fill(&a, 1, 2, 10);
        CHECK_FAILS(RAMET_CONFLICT, NULL, client_end(&b));
        CHECK_OK(client_read(&b));
        assert_false(b.ended);
        CHECK_OK(client_end(&b));
        assert_true(rt_log_may_have_more(a.log, &a.cursor));
        uint64_t files;
        for (int expired = 0; expired < 2; expired++) {
            CHECK_FAILS(RAMET_NOT_FOUND, "ended", client_append(&a, 3, 1, 10, true));
            CHECK_FAILS(RAMET_NOT_FOUND, "ended", client_append(&b, 3, 1, 10, true));
            CHECK_OK(client_read(&a));
            assert_true(a.ended);
            assert_int_equal(a.cursor.position, 2);
            CHECK_OK(client_expire(&b, UINT64_MAX, false, &files));
        }
        assert_int_equal(sim_get(sim, kind ? S3 FILE_1 : DISK FILE_1).len, 0);
        client_close(&a);
        client_close(&b);
    }
}

static void a_sleeping_writer_cannot_reuse_an_expired_position(void **state) {
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        log_client sleeper = client_open(both[kind], false);
        log_client busy = client_open(both[kind], false);
        client_fill(&sleeper, 1, 2, 10);
        client_fill(&busy, 3, 4, 10);
        rt_log_cursor inside = sleeper.cursor;
        uint64_t files;
        CHECK_OK(client_roll(&busy));
        client_fill(&busy, 5, 6, 10);
        rt_log_cursor checkpoint = busy.cursor;
        CHECK_OK(client_expire(&busy, 6, true, &files));
        assert_int_equal(files, kind ? 6 : 1);
        check_log_holds(both[kind], start, 6);
        CHECK_OK(client_roll(&busy));
        CHECK_OK(client_expire(&busy, 6, false, &files));
        assert_int_equal(files, kind ? 6 : 2);

        CHECK_FAILS(RAMET_CONFLICT, NULL, client_append(&sleeper, 99, 1, 10, true));
        CHECK_FAILS(RAMET_EXPIRED, "cleanup has removed", client_read(&sleeper));
        log_client late = client_open(both[kind], false);
        late.cursor = inside;
        CHECK_FAILS(RAMET_EXPIRED, "position 3", client_read(&late));
        CHECK_FAILS(RAMET_CONFLICT, NULL, client_append(&late, 99, 1, 10, true));

        check_log_holds(both[kind], checkpoint, 6);
        late.cursor = checkpoint;
        client_fill(&late, 7, 8, 10);
        CHECK_OK(client_expire(&busy, 6, false, &files));
        assert_int_equal(files, 0);
        check_log_holds(both[kind], checkpoint, 8);
        client_close(&late);
        client_close(&sleeper);
        client_close(&busy);
    }
}

static void a_roll_by_one_writer_binds_the_others(void **state) {
    (void)state;
    log_client a = client_open(DISK, false);
    log_client b = client_open(DISK, false);
    client_fill(&a, 1, 2, 10);
    CHECK_OK(client_read(&b));
    CHECK_OK(client_roll(&b));
    CHECK_OK(client_append(&a, 3, 1, 10, true));
    assert_int_equal(a.cursor.file, 3);
    check_log_holds(DISK, start, 3);
    client_close(&a);
    client_close(&b);
}

static void a_copy_opens_from_any_cursor_and_takes_writes(void **state) {
    (void)state;
    static const char *const homes[] = {"/one", "s3://bucket/two", "/three", "s3://bucket/four"};
    rt_log_cursor cursors[4 * RT_COUNT(homes) + 1] = {0};
    for (size_t i = 0; i < RT_COUNT(homes); i++) {
        if (i) sim_copy(sim, homes[i - 1], homes[i]);
        log_client writer = client_open(homes[i], false);
        writer.cursor = cursors[i ? 4 * i - 1 : 0];
        CHECK_OK(client_commit(&writer, 4 * i + 1, 2, 10, true));
        CHECK_OK(client_commit(&writer, 4 * i + 3, 2, 10, true));
        writer.cursor = start;
        for (uint64_t position = 0; position <= 4 * i + 4; position++) {
            CHECK_OK(client_read_to(&writer, position));
            cursors[position] = writer.cursor;
            check_log_holds(homes[i], writer.cursor, 4 * i + 4);
        }
        client_close(&writer);
    }
}

static void a_copied_tail_is_fetched_from_s3_once(void **state) {
    (void)state;
    log_client client = client_open(DISK, false);
    client_fill(&client, 1, 3, 10);
    client_close(&client);
    sim_copy(sim, DISK, S3);
    client = client_open(S3, false);
    CHECK_OK(client_read(&client));
    sim_reset_counts(sim);
    CHECK_OK(client_read(&client));
    CHECK_OK(client_append(&client, 4, 1, 10, true));
    assert_int_equal(sim->operations, 2);
    client_close(&client);
}

static void a_reader_without_the_lock_file_sees_later_commits(void **state) {
    (void)state;
    log_client writer = client_open(DISK, false);
    client_fill(&writer, 1, 3, 10);
    client_close(&writer);
    sim_set(sim, DISK "/" TEST_LOG_FOLDER "lock", (rt_bytes){0});
    log_client reader = client_open(DISK, true);
    CHECK_OK(client_read(&reader));
    assert_int_equal(reader.cursor.position, 3);
    assert_null(sim_path(sim, DISK, 1));
    assert_true(rt_log_may_have_more(reader.log, &reader.cursor));
    writer = client_open(DISK, false);
    client_fill(&writer, 4, 4, 10);
    CHECK_OK(client_read(&reader));
    assert_int_equal(reader.cursor.position, 4);
    client_close(&reader);
    client_close(&writer);
}

static void a_stale_page_hides_nothing_from_an_older_cursor(void **state) {
    (void)state;
    static const uint8_t zeros[RT_DISK_PAGE_BYTES];
    log_client client = client_open(DISK, false);
    client_fill(&client, 1, 3, 10);
    rt_log_cursor end = client.cursor;
    client_close(&client);
    sim_set(sim, DISK "/" TEST_LOG_FOLDER "lock", (rt_bytes){zeros, sizeof zeros});
    client = client_open(DISK, false);
    client.cursor = end;
    CHECK_OK(client_read(&client));
    client.cursor = start;
    CHECK_OK(client_read(&client));
    assert_int_equal(client.cursor.position, 3);
    client_close(&client);
}

static void hints_are_shared_on_a_disk(void **state) {
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        log_client a = client_open(both[kind], false);
        log_client b = client_open(both[kind], true);
        uint8_t hint[RT_LOG_HINT_BYTES] = {[0] = 1, [63] = 2};
        rt_log_set_hint(a.log, hint);
        memset(hint, 9, sizeof hint);
        rt_log_set_hint(b.log, hint);
        rt_log_get_hint(b.log, hint);
        assert_int_equal(hint[0] + hint[1] + hint[63], kind ? 0 : 3);
        client_close(&a);
        client_close(&b);
    }
}

static sim_fault read_before_sync(void *context, sim_op op, const char *path) {
    (void)path;
    log_client *reader = context;
    if (op == SIM_SYNC) {
        assert_false(rt_log_may_have_more(reader->log, &reader->cursor));
        CHECK_OK(client_read(reader));
    }
    return SIM_NO_FAULT;
}

static void a_record_is_hidden_until_its_sync(void **state) {
    (void)state;
    log_client writer = client_open(DISK, false);
    log_client reader = client_open(DISK, false);
    client_fill(&writer, 1, 1, 10);
    CHECK_OK(client_read(&reader));
    sim->hook = read_before_sync;
    sim->hook_context = &reader;
    client_fill(&writer, 2, 2, 10);
    assert_int_equal(reader.cursor.position, 1);
    client_close(&reader);
    client_close(&writer);
}

typedef struct {
    log_client *writer;
    uint64_t countdown;
} interruption;

static sim_fault write_in_between(void *context, sim_op op, const char *path) {
    (void)op, (void)path;
    interruption *plan = context;
    if (plan->countdown-- == 0) client_fill(plan->writer, 3, 12, 3000);
    return SIM_NO_FAULT;
}

static void a_writer_in_the_middle_of_a_read_is_not_taken_for_damage(void **state) {
    for (size_t kind = 0; kind < 2; kind++) {
        for (uint64_t step = 0; step < 12; step++) {
            tear_down(state);
            set_up(state);
            log_client writer = client_open(both[kind], false);
            client_fill(&writer, 1, 2, 10);
            log_client reader = client_open(both[kind], true);
            interruption plan = {&writer, step};
            sim->hook = write_in_between;
            sim->hook_context = &plan;
            CHECK_OK(client_read(&reader));
            sim->hook = NULL;
            CHECK_OK(client_read(&reader));
            assert_int_equal(reader.cursor.position, writer.cursor.position);
            client_close(&reader);
            client_close(&writer);
        }
    }
}

static int64_t fake_us;
static int64_t longest_sleep_us;
static int64_t fake_clock(void) { return fake_us; }

static void fake_sleep(int64_t duration) {
    fake_us += duration;
    longest_sleep_us = RT_MAX(longest_sleep_us, duration);
}

static sim_fault take_20_ms(void *context, sim_op op, const char *path) {
    (void)context, (void)op, (void)path;
    fake_us += 20000;
    return SIM_NO_FAULT;
}

static void a_busy_s3_writer_looks_for_others_at_little_cost(void **state) {
    (void)state;
    rt_environment real = rt_env;
    rt_env.steady_us = fake_clock;
    rt_env.sleep_us = fake_sleep;
    sim->hook = take_20_ms;
    log_client writer = client_open(S3, false);
    client_fill(&writer, 1, 500, 10);
    rt_env = real;
    assert_int_equal(longest_sleep_us, 0);
    assert_in_range(fake_us, 510 * 20000, 525 * 20000);
    client_close(&writer);
}

#define SIM_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SIM_TEST(records_of_every_size_read_back_from_every_cursor),
        SIM_TEST(a_log_may_start_anywhere_and_a_read_may_stop),
        SIM_TEST(a_disk_append_is_a_lock_a_write_and_a_sync),
        SIM_TEST(opening_at_a_cursor_reads_little_of_a_long_log),
        SIM_TEST(s3_requests_are_few),
        SIM_TEST(a_stale_cursor_conflicts_even_inside_a_batch),
        SIM_TEST(a_lost_reply_commits_once),
        SIM_TEST(an_ended_log_takes_nothing_more),
        SIM_TEST(a_sleeping_writer_cannot_reuse_an_expired_position),
        SIM_TEST(a_roll_by_one_writer_binds_the_others),
        SIM_TEST(a_copy_opens_from_any_cursor_and_takes_writes),
        SIM_TEST(a_copied_tail_is_fetched_from_s3_once),
        SIM_TEST(a_reader_without_the_lock_file_sees_later_commits),
        SIM_TEST(a_stale_page_hides_nothing_from_an_older_cursor),
        SIM_TEST(hints_are_shared_on_a_disk),
        SIM_TEST(a_record_is_hidden_until_its_sync),
        SIM_TEST(a_writer_in_the_middle_of_a_read_is_not_taken_for_damage),
        SIM_TEST(a_busy_s3_writer_looks_for_others_at_little_cost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
