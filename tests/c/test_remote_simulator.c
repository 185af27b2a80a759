/* Three copies and a hub take turns on one thread, over storage that fails. A seed replays exactly.
 *   test_remote_simulator FIRST COUNT
 * Each copy writes only its own keys, so the model needs no merge: a key ends as its last write
 * that was acknowledged, or as a later one that may have landed. */
#include <stdio.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/env.h"
#include "remote/transfer.h"
#include "support/sim_storage.h"
#include "support/sim_turns.h"
#include "support/store.h"

enum {
    COPIES = 3,
    HUB = COPIES,
    ACTORS,
    KEYS = 4,
    ACTIONS = 70,
    QUICK_SEEDS = 12,
    MOST_SEEDS = 300
};

typedef enum { INTACT, NO_FENCE, NO_WAIT, NO_CARRY_CHECK } sabotage;

typedef struct {
    int index;
    const char *uri;
    sim_task *task;
    rt_caches *caches;
    uint64_t asleep;
    bool dead;
    bool troubled; /* It has met a fault since it opened its store. */
    test_store open;
    ramet_error err;
} actor;

static struct {
    uint64_t rng;
    int64_t now_us;
    sabotage sabotage;
    sim_storage *storage;
    actor actors[ACTORS];
    actor *current;
    uint64_t fault_one_in;
    uint64_t switch_one_in;
    bool expires; /* Cleanups keep no history. */
    int actions_left;
    int64_t writes;
    int64_t acknowledged[COPIES * KEYS]; /* The number of each key's last such write. */
    int64_t key_of[ACTIONS + 1];         /* By the number of a write; negative for a deletion. */
    ramet_commit commits[ACTIONS + 1];
    char failure[700];
} run;

static uint64_t below(uint64_t bound) { return test_below(&run.rng, bound); }
static bool one_in(uint64_t odds) { return odds && below(odds) == 0; }
static int64_t read_clock(void) { return run.now_us += 1 + (int64_t)below(20); }
static void fill_randomly(void *dst, size_t len) { test_fill(&run.rng, dst, len); }

static void pass_time(int64_t duration) {
    run.now_us += duration;
    /* A cleanup that stalls for its whole lapse breaks the rule, so sleepers wake. */
    for (int i = 0; i < ACTORS && duration > 500000; i++) run.actors[i].asleep = 0;
    if (run.storage->yield) sim_task_pause();
}

static void yield(void *context, bool blocked) {
    (void)context;
    if (!blocked && one_in(150)) run.current->asleep = (uint64_t)8 << below(6);
    if (blocked || run.current->asleep || one_in(run.switch_one_in)) sim_task_pause();
}

static sim_fault choose_fault(void *context, sim_op op, const char *path) {
    (void)context;
    if (!one_in(run.fault_one_in)) return SIM_NO_FAULT;
    sim_fault fault = (sim_fault)(SIM_FAIL + below(SIM_POWER_CUT));
    if (fault == SIM_LOSE_REPLY && (op != SIM_WRITE || path[0] == '/')) return SIM_NO_FAULT;
    for (int i = 0; i < ACTORS; i++) {
        actor *other = &run.actors[i];
        other->troubled = true;
        other->dead |= fault == SIM_POWER_CUT || (other == run.current && fault >= SIM_KILL);
    }
    return fault;
}

static void note_failure(const actor *self, const char *what, const char *why) {
    if (!run.failure[0])
        (void)snprintf(run.failure, sizeof run.failure, "%.100s, %.100s: %.400s", self->uri, what,
                       why);
    run.actions_left = 0;
}

static bool succeeded(actor *self, const char *what, ramet_status status) {
    if (status == RAMET_OK || self->dead) return !self->dead;
    const char *text = self->err.message;
    bool storm = run.storage->yield != NULL;
    bool allowed =
        storm && (status == RAMET_CONFLICT
                      ? !strstr(text, "another history") && !strstr(text, "the merge has")
                  : status == RAMET_EXPIRED ? run.expires && !strstr(text, "in common")
                                            : (status == RAMET_IO || status == RAMET_IN_DOUBT) &&
                                                  (self->troubled || run.expires));
    if (!allowed) note_failure(self, what, text);
    return false;
}

static void become(actor *self) {
    run.current = self;
    run.storage->process = self->index;
    rt_caches_use(self->caches);
}

static void close_store(actor *self) {
    test_store_close(&self->open);
    sim_kill(run.storage, self->index);
    rt_cache_clear(rt_file_cache());
    rt_cache_clear(rt_content_cache());
    self->dead = self->troubled = false;
}

static bool open_store(actor *self) {
    ramet_status status = ramet_store_open(self->uri, NULL, &self->open.store, &self->err);
    if (status == RAMET_OK)
        status = ramet_table_open(self->open.store, "t", &self->open.table, &self->err);
    return succeeded(self, "an open", status);
}

static ramet_status write_row(actor *self, ramet_table *table) {
    int64_t number = ++run.writes;
    int64_t key = (int64_t)self->index * KEYS + (int64_t)below(KEYS);
    ramet_value id = test_int(key, NULL);
    bool deletes = one_in(5);
    run.key_of[number] = deletes ? -1 - key : key;
    ramet_status status =
        deletes
            ? ramet_table_delete(table, RAMET_OPTIONS(ramet_selection, .keys = &id, .key_count = 1),
                                 NULL, &run.commits[number], &test_err)
            : test_store_put(table, key, 1, number, one_in(2) ? 5000 : 10);
    self->err = test_err;
    if (status == RAMET_OK && !self->dead) run.acknowledged[key] = number;
    if (status != RAMET_OK || self->dead) run.commits[number].id[0] = 0;
    return status;
}

/* Pushes a new branch, and leaves a tag for the next push. */
static ramet_status share_fork(actor *self) {
    char name[32];
    ramet_store *fork = NULL;
    (void)snprintf(name, sizeof name, "b%" PRIu64, below(UINT64_MAX));
    ramet_status status = ramet_store_fork(self->open.store, name, NULL, &fork, &self->err);
    if (status == RAMET_OK) status = ramet_store_push(fork, NULL, NULL, NULL, &self->err);
    ramet_store_close(fork);
    name[0] = 't';
    if (status == RAMET_OK) status = ramet_store_tag(self->open.store, name, NULL, &self->err);
    return status;
}

static ramet_status clean_up(actor *self) {
    ramet_cleanup_options options = {sizeof options, .set_older_than = run.expires,
                                     .set_grace = run.expires};
    return ramet_store_cleanup(self->open.store, &options, NULL, &self->err);
}

static void act(actor *self) {
    ramet_store *store = self->open.store;
    uint64_t draw = self->index == HUB ? 15 + below(5) : below(20);
    if (draw < 6) {
        succeeded(self, "a write", write_row(self, self->open.table));
    } else if (draw < 10) {
        succeeded(self, "a pull", ramet_store_pull(store, NULL, NULL, NULL, &self->err));
    } else if (draw < 14) {
        succeeded(self, "a push", ramet_store_push(store, NULL, NULL, NULL, &self->err));
    } else if (draw < 15) {
        succeeded(self, "a fork", share_fork(self));
    } else if (draw < 17) {
        succeeded(self, "a compaction", ramet_store_compact(store, NULL, &self->err));
    } else {
        succeeded(self, "a cleanup", clean_up(self));
    }
}

static void live(void *context) {
    actor *self = context;
    while (run.actions_left-- > 0) {
        if (self->open.table || open_store(self)) act(self);
        if (self->dead || self->troubled || !self->open.table || one_in(4)) close_store(self);
        sim_task_pause();
    }
    close_store(self);
}

static void take_turns(void) {
    for (int i = 0; i < ACTORS; i++) run.actors[i].task = sim_task_new(live, &run.actors[i]);
    for (int left = ACTORS; left > 0;) {
        actor *self = &run.actors[below(ACTORS)];
        if (self->asleep > 0) {
            self->asleep--;
        } else if (self->task) {
            become(self);
            if (sim_task_resume(self->task)) continue;
            self->task = NULL;
            left--;
        }
    }
}

/* The number of the write that a key has, or 0. */
static int64_t read_key(actor *self, int64_t key) {
    ramet_value id = test_int(key, NULL);
    ramet_row *row = NULL;
    succeeded(self, "a read", ramet_table_get(self->open.table, &id, NULL, &row, &self->err));
    int64_t number = row ? ramet_row_value(row)->as.list.items[1].as.integer : 0;
    ramet_row_close(row);
    return number;
}

static void audit(actor *self, int64_t *agreed) {
    for (int64_t key = 0; key < (int64_t)COPIES * KEYS; key++) {
        int64_t found = read_key(self, key);
        bool possible = found == 0 && run.acknowledged[key] == 0;
        for (int64_t n = RT_MAX(run.acknowledged[key], 1); n <= run.writes; n++)
            possible = possible ||
                       (found ? n == found && run.key_of[n] == key : run.key_of[n] == -1 - key);
        if (self->index == 0) agreed[key] = found;
        if (!possible || agreed[key] != found)
            note_failure(self, "the audit", "a row is not the model's");
    }
    char *log = NULL;
    succeeded(self, "a verify", ramet_store_verify(self->open.store, NULL, &self->err));
    succeeded(self, "the log", ramet_store_log(self->open.store, 0, &log, &self->err));
    int64_t puts = 0;
    int64_t listed = 0;
    for (int64_t n = 1; log && !run.expires && n <= run.writes; n++) {
        if (run.commits[n].id[0] && !strstr(log, run.commits[n].id))
            note_failure(self, "the log", "a commit is missing");
        puts += run.key_of[n] >= 0 && run.acknowledged[run.key_of[n]] == n;
    }
    for (const char *at = log; at && (at = strstr(at, "\"upsert\"")); at++) listed++;
    if (listed < puts) note_failure(self, "the log", "an upsert is missing");
    ramet_free(log);
}

static void wind_up(void) {
    int64_t agreed[COPIES * KEYS];
    for (int turn = 0; turn < COPIES + ACTORS && !run.failure[0]; turn++) {
        actor *self = &run.actors[turn < COPIES ? turn : turn - COPIES];
        become(self);
        self->dead = false;
        bool fine = open_store(self);
        if (fine && self->index != HUB)
            fine = succeeded(self, "the last pull",
                             ramet_store_pull(self->open.store, NULL, NULL, NULL, &self->err));
        if (fine && turn < COPIES)
            succeeded(self, "the last push",
                      ramet_store_push(self->open.store, NULL, NULL, NULL, &self->err));
        if (fine && turn >= COPIES) audit(self, agreed);
        close_store(self);
    }
}

static void set_up(void) {
    static const char *const URIS[ACTORS][2] = {
        {"/a", "s3://bucket/a"}, {"/b", "/b"}, {"/c", "/c"}, {"/hub", "s3://bucket/hub"}};
    for (int i = 0; i < ACTORS; i++)
        run.actors[i] = (actor){i, URIS[i][below(2)], .caches = rt_caches_new()};
    actor *hub = &run.actors[HUB];
    become(hub);
    hub->open = test_store_open(hub->uri, NULL);
    for (int i = 0; i < COPIES; i++) {
        const ramet_clone_options options = {sizeof options, .track = true,
                                             .lazy = i == 2 && one_in(3)};
        CHECK_OK(
            ramet_store_clone_with(hub->open.store, run.actors[i].uri, &options, NULL, &test_err));
    }
    close_store(hub);
}

/* The library has no way to turn these checks off: this program's link sends its calls here. */
__typeof__(rt_transfer_is_current) __real_rt_transfer_is_current, __wrap_rt_transfer_is_current;
__typeof__(rt_transfer_admit) __real_rt_transfer_admit, __wrap_rt_transfer_admit;
ramet_status __real_rt_contains(rt_repo *, const rt_snapshot *, const rt_snapshot *, bool *,
                                ramet_error *);
__typeof__(__real_rt_contains) __wrap_rt_contains;

bool __wrap_rt_transfer_is_current(const rt_transfer *job, const rt_refs *refs) {
    return run.sabotage == NO_FENCE || __real_rt_transfer_is_current(job, refs);
}

ramet_status __wrap_rt_transfer_admit(rt_transfer *job, ramet_error *err) {
    if (run.sabotage != NO_WAIT || !run.storage->yield) return __real_rt_transfer_admit(job, err);
    return rt_catalog_read(job->to->catalog, true, &job->held, err);
}

ramet_status __wrap_rt_contains(rt_repo *repo, const rt_snapshot *ours, const rt_snapshot *theirs,
                                bool *contains, ramet_error *err) {
    *contains = true;
    if (run.sabotage == NO_CARRY_CHECK && theirs->bases->storage != repo->storage) return RAMET_OK;
    return __real_rt_contains(repo, ours, theirs, contains, err);
}

static bool passes(uint64_t seed, sabotage how) {
    const rt_environment real = rt_env;
    memset(&run, 0, sizeof run);
    run.rng = test_random(&seed);
    run.now_us = (int64_t)20000 * 86400 * 1000000;
    run.sabotage = how;
    run.actions_left = ACTIONS;
    run.expires = !one_in(3);
    run.fault_one_in = one_in(3) ? 0 : (uint64_t)200 << below(4);
    run.switch_one_in = (uint64_t)2 << below(6);
    run.storage = sim_new(test_random(&seed));
    rt_env.now_us = rt_env.steady_us = read_clock;
    rt_env.sleep_us = pass_time;
    rt_env.random = fill_randomly;
    rt_env.single_threaded = true;
    rt_env.maintenance =
        (rt_maintenance_limits){2 + below(12), 2 + below(12), 1 + below(24), 256 << below(9)};
    set_up();
    run.storage->hook = choose_fault;
    run.storage->yield = yield;
    take_turns();
    run.storage->hook = NULL;
    run.storage->yield = NULL;
    wind_up();
    rt_caches_use(NULL);
    for (int i = 0; i < ACTORS; i++) rt_caches_free(run.actors[i].caches);
    rt_env = real;
    sim_free(run.storage);
    return !run.failure[0];
}

static uint64_t run_seeds(uint64_t first, uint64_t count, sabotage how) {
    uint64_t failures = 0;
    for (uint64_t seed = first; seed - first < count; seed++) {
        if (passes(seed, how)) continue;
        failures++;
        printf("seed %" PRIu64 " fails: %s\n", seed, run.failure);
    }
    printf("%" PRIu64 " seeds from %" PRIu64 ", %" PRIu64 " failed\n", count, first, failures);
    return failures;
}

static void every_copy_ends_with_the_models_rows(void **state) {
    (void)state;
    assert_int_equal(run_seeds(test_seed(1), QUICK_SEEDS, INTACT), 0);
}

static void each_safeguard_is_missed(void **state) {
    (void)state;
    for (sabotage how = NO_FENCE; how <= NO_CARRY_CHECK; how++) {
        uint64_t seed = 1;
        while (seed < MOST_SEEDS && passes(seed, how)) seed++;
        CHECK(seed < MOST_SEEDS && passes(seed, INTACT));
    }
}

/* A third argument is the number of a safeguard to remove. */
int main(int argc, char **argv) {
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 2) {
        sabotage how = argc > 3 ? (sabotage)strtoul(argv[3], NULL, 10) : INTACT;
        return run_seeds(strtoull(argv[1], NULL, 10), strtoull(argv[2], NULL, 10), how) > 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_copy_ends_with_the_models_rows),
                                       cmocka_unit_test(each_safeguard_is_missed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
