/* The log under crashes, failed I/O and damage. */
#include <stdlib.h>

#include "base/env.h"
#include "log/sync.h"
#include "support/log_client.h"
#include "support/sim_storage.h"

#define DISK "/store"
#define S3 "s3://bucket/store"
#define FILE_1 "/" TEST_LOG_FOLDER "00000000000000000001.log"

static const char *const both[] = {DISK, S3};
static const rt_log_cursor start = {0};

/* Writes across three files until something fails. Gives the last acknowledged position. */
static uint64_t write_until_failure(const char *uri, ramet_status *status) {
    log_client writer = client_open(uri, false);
    *status = RAMET_OK;
    for (uint64_t i = 0; *status == RAMET_OK && i < 6; i++) {
        *status = client_commit(&writer, 2 * i + 1, 2, 3000, true);
        if (*status == RAMET_OK && i == 3) *status = client_roll(&writer);
    }
    uint64_t acknowledged = writer.cursor.position;
    client_close(&writer);
    return acknowledged;
}

/* Whether each acknowledged record outlives `fault` at each step, and a power cut after it. */
static bool survives(const char *uri, sim_fault fault, uint64_t seed, sim_storage sabotage) {
    bool happened = true;
    bool kept = true;
    for (uint64_t step = 0; happened && kept; step++) {
        sim_storage *sim = sim_new(seed + step);
        *sim = sabotage;
        sim_schedule(sim, step, fault);
        ramet_status outcome;
        uint64_t acknowledged = write_until_failure(uri, &outcome);
        happened = sim_fault_happened(sim);
        log_client next = client_open(uri, false);
        ramet_status status = client_read(&next);
        uint64_t seen = next.cursor.position;
        kept = status == RAMET_OK && seen >= acknowledged;
        if (kept && fault == SIM_FAIL && outcome != RAMET_IN_DOUBT) CHECK(seen == acknowledged);
        client_close(&next);

        sim_power_cut(sim);
        next = client_open(uri, false);
        kept = kept && client_read(&next) == RAMET_OK && next.cursor.position == seen;
        if (kept) {
            client_fill(&next, seen + 1, seen + 2, 20);
            check_log_holds(uri, start, seen + 2);
        }
        client_close(&next);
        sim_free(sim);
    }
    return kept;
}

static void a_fault_at_each_step_keeps_what_was_acknowledged_or_read(void **state) {
    (void)state;
    uint64_t seed = test_seed(1);
    for (sim_fault fault = SIM_FAIL; fault <= SIM_POWER_CUT; fault++) {
        assert_true(survives(S3, fault, seed, (sim_storage){0}));
        for (uint64_t round = 0; round < 3; round++) {
            assert_true(survives(DISK, fault, seed + 1000 * round, (sim_storage){0}));
        }
    }
}

static void the_sweep_notices_a_missing_sync(void **state) {
    (void)state;
    assert_false(survives(DISK, SIM_POWER_CUT, 1, (sim_storage){.ignore_log_syncs = true}));
    assert_false(survives(DISK, SIM_POWER_CUT, 1, (sim_storage){.ignore_folder_syncs = true}));
}

static void a_position_is_reused_if_markers_are_deleted(void **state) {
    (void)state;
    sim_storage *sim = sim_new(1);
    sim->markers_delete = true;
    log_client sleeper = client_open(S3, false);
    log_client busy = client_open(S3, false);
    client_fill(&busy, 1, 3, 10);
    uint64_t files;
    CHECK_OK(client_expire(&busy, 2, false, &files));
    CHECK_OK(client_append(&sleeper, 99, 1, 10, true));
    client_close(&sleeper);
    client_close(&busy);
    sim_free(sim);
}

enum { CLIENTS = 3, STEPS = 60 };

/* Several clients, and all that any of them has seen. */
typedef struct {
    sim_storage *sim;
    const char *uri;
    uint64_t rng;
    bool always_sync;
    log_client clients[CLIENTS];
    bool busy[CLIENTS];
    uint64_t history[STEPS * 64];
    size_t known;   /* Records that must be visible... */
    size_t durable; /* ...and those that must outlive a power cut. */
    size_t seen;
    uint64_t number;
} crowd;

static void reopen(crowd *self, size_t index) {
    client_close(&self->clients[index]);
    self->sim->process = (int)index;
    self->clients[index] = client_open(self->uri, index == 0 && test_below(&self->rng, 2));
}

static void compare_with_history(crowd *self, const log_client *client) {
    CHECK(client->seen.count <= RT_COUNT(self->history));
    for (size_t i = 0; i < client->seen.count; i++) {
        if (i == self->seen) self->history[self->seen++] = client->seen.items[i];
        CHECK(self->history[i] == client->seen.items[i]);
    }
    if (self->always_sync) self->durable = self->seen;
}

static ramet_status act(crowd *self, log_client *client) {
    size_t known = self->known;
    uint64_t choice = test_below(&self->rng, 10);
    if (choice < 3) {
        ramet_status status = client_read(client);
        CHECK(status != RAMET_OK || client->cursor.position >= known);
        return status;
    }
    if (choice == 3) return client_roll(client);
    bool sync = self->always_sync || choice < 7;
    ramet_status status;
    if (choice == 4) {
        status = rt_log_sync(client->log, &client->cursor, &test_err);
    } else {
        self->number += 4;
        status = client_commit(client, self->number, 1 + test_below(&self->rng, 3),
                               test_below(&self->rng, 2500), sync);
        if (status == RAMET_OK) self->known = RT_MAX(self->known, client->cursor.position);
    }
    if (status == RAMET_OK && sync) self->durable = RT_MAX(self->durable, client->cursor.position);
    return status;
}

static void take_turn(crowd *self) {
    size_t index = test_below(&self->rng, CLIENTS);
    if (self->busy[index]) return;
    self->busy[index] = true;
    if (test_below(&self->rng, 6) == 0) reopen(self, index);
    ramet_status status = act(self, &self->clients[index]);
    if (status == RAMET_CORRUPT) fail_msg("%s", test_err.message);
    compare_with_history(self, &self->clients[index]);
    if (status != RAMET_OK && status != RAMET_CONFLICT) reopen(self, index);
    self->busy[index] = false;
}

static sim_fault meddle(void *context, sim_op op, const char *path) {
    (void)path;
    crowd *self = context;
    uint64_t choice = test_below(&self->rng, op == SIM_SYNC || op == SIM_WRITE ? 30 : 200);
    if (choice >= SIM_FAIL && choice <= SIM_KILL_AFTER) return (sim_fault)choice;
    if (choice < 20) take_turn(self);
    return SIM_NO_FAULT;
}

static void cut_power(crowd *self) {
    self->sim->hook = NULL;
    sim_power_cut(self->sim);
    for (size_t i = 0; i < CLIENTS; i++) reopen(self, i);
    log_client witness = client_open(self->uri, true);
    CHECK_OK(client_read(&witness));
    CHECK(witness.cursor.position >= self->durable);
    self->seen = RT_MIN(self->seen, witness.cursor.position);
    compare_with_history(self, &witness);
    self->known = self->durable = self->seen;
    client_close(&witness);
    self->sim->hook = meddle;
}

static void clients_agree_through_races_and_crashes(void **state) {
    (void)state;
    uint64_t first = test_seed(1);
    const char *count = getenv("RAMET_TEST_ROUNDS");
    for (uint64_t seed = first; seed < first + (count ? strtoull(count, NULL, 10) : 60); seed++) {
        crowd self = {.sim = sim_new(seed), .uri = both[seed % 5 == 0], .rng = ~seed};
        self.always_sync = seed % 2;
        self.sim->hook_context = &self;
        for (int step = 0; step < STEPS; step++) {
            if (step == 0 || test_below(&self.rng, 10) == 0) cut_power(&self);
            take_turn(&self);
        }
        cut_power(&self);
        for (size_t i = 0; i < CLIENTS; i++) client_close(&self.clients[i]);
        sim_free(self.sim);
    }
}

static void a_failed_sync_poisons_its_handle_and_loses_nothing(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        sim_storage *sim = sim_new(seed);
        log_client writer = client_open(DISK, false);
        client_fill(&writer, 1, 2, 2000);
        CHECK_OK(client_append(&writer, 3, 1, 2000, false));
        sim_schedule(sim, 2, SIM_FAIL);
        CHECK_FAILS(RAMET_IN_DOUBT, "I/O error", client_append(&writer, 4, 1, 2000, true));
        CHECK_FAILS(RAMET_IO, "reopen", client_append(&writer, 4, 1, 2000, true));
        CHECK_FAILS(RAMET_IO, "reopen", rt_log_sync(writer.log, &writer.cursor, &test_err));
        client_close(&writer);
        writer = client_open(DISK, false);
        client_fill(&writer, 5, 5, 10);
        client_close(&writer);
        sim_power_cut(sim);
        check_log_holds(DISK, start, 5);
        sim_free(sim);
    }
}

static void a_full_disk_fails_cleanly_until_there_is_room(void **state) {
    (void)state;
    sim_storage *sim = sim_new(1);
    sim->capacity = 30000;
    log_client writer = client_open(DISK, false);
    client_fill(&writer, 1, 3, 5000);
    CHECK_FAILS(RAMET_IO, "full", client_append(&writer, 4, 1, 5000, true));
    check_log_holds(DISK, start, 3);
    sim->capacity = 0;
    CHECK_OK(client_append(&writer, 4, 1, 5000, true));
    check_log_holds(DISK, start, 4);
    client_close(&writer);
    sim_free(sim);
}

/* Reads a log of the records 1 to `last`, of which `may_lose` may pass for a torn tail. */
static bool reads_as_corrupt(const char *uri, uint64_t last, uint64_t may_lose) {
    log_client reader = client_open(uri, true);
    ramet_status status = client_read(&reader);
    if (status != RAMET_CORRUPT) {
        CHECK_OK(status);
        assert_in_range(reader.cursor.position, last - may_lose, last);
    }
    for (size_t i = 0; i < reader.seen.count; i++) CHECK(reader.seen.items[i] == i + 1);
    client_close(&reader);
    return status == RAMET_CORRUPT;
}

static void a_flipped_bit_gives_the_right_records_or_an_error(void **state) {
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        sim_storage *sim = sim_new(1);
        log_client writer = client_open(both[kind], false);
        CHECK_OK(client_append(&writer, 1, 2, 5, true));
        CHECK_OK(client_append(&writer, 3, 1, 5, false));
        CHECK_OK(client_roll(&writer));
        CHECK_OK(client_append(&writer, 4, 2, 5, true));
        client_fill(&writer, 6, 7, 5);
        client_close(&writer);
        sim_set(sim, DISK "/" TEST_LOG_FOLDER "lock", (rt_bytes){0});
        size_t detected = 0;
        const char *path;
        for (size_t file = 0; (path = sim_path(sim, both[kind], file)); file++) {
            size_t len = sim_get(sim, path).len;
            for (size_t at = 0; at < len; at += at < 400 ? 1 : 499) {
                sim_flip(sim, path, 8 * at + at % 8);
                detected += reads_as_corrupt(both[kind], 7, !kind && file == 1 && at / 69 == 3);
                sim_flip(sim, path, 8 * at + at % 8);
            }
        }
        assert_int_equal(detected, (kind ? 7 : 6) * 69);
        sim_free(sim);
    }
}

static void lost_blocks_and_files_are_reported(void **state) {
    (void)state;
    sim_storage *sim = sim_new(1);
    for (size_t kind = 0; kind < 2; kind++) {
        log_client writer = client_open(both[kind], false);
        client_fill(&writer, 1, 14, 960);
        client_close(&writer);
    }
    static uint8_t copy[16384];
    memcpy(copy, sim_get(sim, DISK FILE_1).data, sizeof copy);
    sim_set(sim, DISK FILE_1, (rt_bytes){copy, 4096});
    assert_true(reads_as_corrupt(DISK, 14, 0));
    sim_set(sim, DISK FILE_1, (rt_bytes){copy, 5000});
    assert_true(reads_as_corrupt(DISK, 14, 0));
    memset(copy + 1024, 0, 10240);
    sim_set(sim, DISK FILE_1, (rt_bytes){copy, sizeof copy});
    assert_true(reads_as_corrupt(DISK, 14, 0));
    sim_set(sim, S3 FILE_1, (rt_bytes){0});
    assert_true(reads_as_corrupt(S3, 14, 0));
    sim_free(sim);
}

static void the_next_writer_erases_a_torn_tail(void **state) {
    (void)state;
    sim_storage *sim = sim_new(1);
    log_client writer = client_open(DISK, false);
    client_fill(&writer, 1, 2, 936);
    client_close(&writer);
    sim_flip(sim, DISK FILE_1, 8 * 1500);
    writer = client_open(DISK, false);
    client_fill(&writer, 2, 2, 0);
    client_close(&writer);
    rt_bytes bytes = sim_get(sim, DISK FILE_1);
    for (size_t at = 1064; at < bytes.len; at++) CHECK(bytes.data[at] == 0);
    check_log_holds(DISK, start, 2);
    sim_free(sim);
}

static ramet_status use_a_log(void *context) {
    log_client *clients = context;
    ramet_status status = client_read(&clients[1]);
    if (status == RAMET_OK) {
        status = client_commit(&clients[0], clients[0].cursor.position + 1, 1, 6000, true);
    }
    if (status == RAMET_OK) status = client_roll(&clients[0]);
    uint64_t files;
    return status == RAMET_OK ? client_expire(&clients[0], UINT64_MAX, true, &files) : status;
}

static void a_failed_allocation_adds_nothing(void **state) {
    (void)state;
    sim_storage *sim = sim_new(1);
    for (size_t kind = 0; kind < 2; kind++) {
        log_client clients[] = {client_open(both[kind], false), client_open(both[kind], true)};
        test_sweep_allocations(use_a_log, clients);
        check_log_holds(both[kind], start, clients[0].cursor.position);
        client_close(&clients[0]);
        client_close(&clients[1]);
    }
    sim_free(sim);
}

static void do_not_sleep(int64_t duration) { (void)duration; }

int main(void) {
    rt_env.single_threaded = true;
    rt_env.sleep_us = do_not_sleep;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_at_each_step_keeps_what_was_acknowledged_or_read),
        cmocka_unit_test(the_sweep_notices_a_missing_sync),
        cmocka_unit_test(a_position_is_reused_if_markers_are_deleted),
        cmocka_unit_test(clients_agree_through_races_and_crashes),
        cmocka_unit_test(a_failed_sync_poisons_its_handle_and_loses_nothing),
        cmocka_unit_test(a_full_disk_fails_cleanly_until_there_is_room),
        cmocka_unit_test(a_flipped_bit_gives_the_right_records_or_an_error),
        cmocka_unit_test(lost_blocks_and_files_are_reported),
        cmocka_unit_test(the_next_writer_erases_a_torn_tail),
        cmocka_unit_test(a_failed_allocation_adds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
