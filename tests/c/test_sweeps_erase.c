/* An erasure that fails, dies or is raced at each of its steps. */
#include <stdlib.h>

#include "base/cache.h"
#include "base/env.h"
#include "log/erasing.h"
#include "support/sample.h"

/* The keys 3 and 5, which are in a log record and a segment, with a pack and an object. */
#define ERASED "s = 'red fox' OR x = 50"
#define REMAINING "id NOT IN (3, 5)"

static const char *const MARKERS[] = {"red fox", "enough for an object of its own"};
static const char *const URIS[] = {SAMPLE_ON_DISK, SAMPLE_ON_S3};

static ramet_status erase(ramet_store *store) {
    return ramet_store_erase(store, "t", RAMET_OPTIONS(ramet_selection, .where = ERASED), NULL,
                             NULL, &test_err);
}

/* Of the rows of "t" under `where` at every kind of ref. */
static uint64_t digest_of(const char *uri, const char *where) {
    static const char *const REFS[] = {"main@4", "main@7", "main", "old", "side"};
    static const char *const COLUMNS[] = {"id", "x", "s", "e", "v", "c"};
    const ramet_read_options read = {sizeof read, COLUMNS, RT_COUNT(COLUMNS), .where = where};
    sample_session session;
    sample_clear_caches();
    CHECK_OK(sample_open(&session, uri, true));
    for (size_t i = 0; i < RT_COUNT(REFS); i++) {
        ramet_store *fixed = NULL;
        ramet_table *table = NULL;
        struct ArrowArrayStream rows;
        CHECK_OK(ramet_store_at(session.store, REFS[i], &fixed, &test_err));
        CHECK_OK(ramet_table_open(fixed, "t", &table, &test_err));
        CHECK_OK(
            sample_digest_rows(&session, ramet_table_scan(table, &read, &rows, &test_err), &rows));
        ramet_table_close(table);
        ramet_store_close(fixed);
    }
    sample_close(&session);
    return session.digest;
}

static bool holds_marker(sim_storage *sim, const char *uri) {
    const char *path;
    for (size_t i = 0; (path = sim_path(sim, uri, i)); i++) {
        rt_bytes bytes = sim_get(sim, path);
        for (size_t m = 0; m < RT_COUNT(MARKERS); m++) {
            if (memmem(bytes.data, bytes.len, MARKERS[m], strlen(MARKERS[m]))) return true;
        }
    }
    return false;
}

/* Whether the store says that its last erasure left nothing. */
static bool says_finished(ramet_store *store) {
    char *report = NULL;
    CHECK_OK(ramet_store_erasures(store, &report, &test_err));
    bool finished = strstr(report, "true") && !strstr(report, "false");
    ramet_free(report);
    return finished;
}

static ramet_status insert(sample_session *session, const char *table_name) {
    ramet_value row = sample_value(session, "{\"id\": 100}");
    ramet_table *table = NULL;
    ramet_status status = ramet_table_open(session->store, table_name, &table, &test_err);
    if (status == RAMET_OK)
        status = ramet_table_write_rows(table, RAMET_INSERT, &row, 1, NULL, NULL, &test_err);
    ramet_table_close(table);
    return status;
}

static uint64_t count_rows(const char *uri, const char *ref, const char *where) {
    sample_session session;
    ramet_store *fixed = NULL;
    ramet_table *table = NULL;
    uint64_t count = 0;
    CHECK_OK(sample_open(&session, uri, true));
    ramet_status status = ramet_store_at(session.store, ref, &fixed, &test_err);
    if (status != RAMET_NOT_FOUND) {
        CHECK_OK(status);
        CHECK_OK(ramet_table_open(fixed, "t", &table, &test_err));
        CHECK_OK(ramet_table_count(table, RAMET_OPTIONS(ramet_read_options, .where = where), &count,
                                   &test_err));
    }
    ramet_table_close(table);
    ramet_store_close(fixed);
    sample_close(&session);
    return count;
}

/* Erases with a new handle, and checks that this leaves a whole store without a trace. */
static void finish(sim_storage *sim, const char *uri) {
    sample_session session;
    CHECK_OK(sample_open(&session, uri, false));
    CHECK_OK(erase(session.store));
    assert_true(says_finished(session.store));
    if (session.uri[0] == '/') sim_power_cut(sim);
    sample_close(&session);
    sample_clear_caches();
    assert_false(holds_marker(sim, uri));
    CHECK_OK(sample_open(&session, uri, true));
    CHECK_OK(ramet_store_verify(session.store, NULL, &test_err));
    sample_close(&session);
}

/* RAMET_SWEEP_STEP=n takes about one step in n * `spread`. Without it, each is taken. */
static uint64_t next_step(uint64_t step, uint64_t spread, uint64_t *rng) {
    const char *text = getenv("RAMET_SWEEP_STEP");
    uint64_t mean = text ? strtoull(text, NULL, 10) : 1;
    return step + 1 + test_below(rng, mean > 1 ? 2 * mean * spread - 1 : 1);
}

typedef struct {
    const sample *store;
    uint64_t old;
    uint64_t new;
    size_t left_old;
    size_t left_new;
} outcomes;

/* SIM_NO_FAULT stands for a failed allocation. Says whether the erasure had so many steps. */
static bool strike(outcomes *seen, sim_fault fault, uint64_t step) {
    const char *uri = seen->store->uri;
    sim_storage *sim = sample_load(seen->store);
    sample_session session;
    CHECK_OK(sample_open(&session, uri, false));
    if (fault == SIM_NO_FAULT) test_fail_allocation(step);
    if (fault != SIM_NO_FAULT) sim_schedule(sim, step, fault);
    test_err.message[0] = 0;
    ramet_status status = erase(session.store);
    bool struck = fault == SIM_NO_FAULT ? test_allocation_failed() : sim_fault_happened(sim);
    if (status != RAMET_OK && status != RAMET_IN_DOUBT)
        CHECK_FAILS(fault == SIM_NO_FAULT ? RAMET_NO_MEMORY : RAMET_IO, " ", status);
    sample_close(&session);

    uint64_t state = digest_of(uri, NULL);
    CHECK(state == seen->new || (state == seen->old && status != RAMET_OK));
    CHECK_OK(sample_open(&session, uri, true));
    if (status == RAMET_OK || says_finished(session.store)) assert_false(holds_marker(sim, uri));
    sample_close(&session);
    seen->left_old += state == seen->old;
    seen->left_new += state == seen->new &&status != RAMET_OK;
    if (step % 2) {
        if (strcmp(uri, SAMPLE_ON_S3) == 0) rt_env.sleep_us(RT_ERASING_LAPSE_US);
        CHECK_OK(sample_open(&session, uri, false));
        CHECK_OK(insert(&session, "a"));
        CHECK_OK(ramet_store_tag(session.store, "later", NULL, &test_err));
        sample_close(&session);
    }
    finish(sim, uri);
    CHECK(digest_of(uri, NULL) == seen->new);
    sim_free(sim);
    return struck;
}

static void sweep_faults(const char *uri, const sim_fault *faults, size_t count) {
    sample store = sample_make(uri);
    sim_storage *sim = sample_load(&store);
    outcomes seen = {&store, digest_of(uri, NULL), .new = digest_of(uri, REMAINING)};
    assert_true(holds_marker(sim, uri));
    sim_free(sim);
    uint64_t rng = test_seed(1);
    for (size_t i = 0; i < count; i++) {
        uint64_t spread = faults[i] == SIM_NO_FAULT ? 32 : 2;
        for (uint64_t step = 0; strike(&seen, faults[i], step);)
            step = next_step(step, spread, &rng);
    }
    print_message("%s: %zu faults left the old store, and %zu the new one\n", uri, seen.left_old,
                  seen.left_new);
    assert_true(seen.left_old > 0 && seen.left_new > 0);
    sample_release(&store);
}

static void faults_on_a_disk(void **state) {
    (void)state;
    const sim_fault faults[] = {SIM_FAIL, SIM_KILL, SIM_POWER_CUT, SIM_NO_FAULT};
    sweep_faults(SAMPLE_ON_DISK, faults, RT_COUNT(faults));
}

static void faults_on_s3(void **state) {
    (void)state;
    const sim_fault faults[] = {SIM_FAIL, SIM_LOSE_REPLY, SIM_KILL_AFTER};
    sweep_faults(SAMPLE_ON_S3, faults, RT_COUNT(faults));
}

typedef enum { WRITER, LATE_WRITER, MERGER, FORKER, COMPACTOR, CLEANER, ERASER, RIVALS } rival;

typedef struct {
    sample_session session;
    rival kind;
    uint64_t steps_left;
    bool acted;
    ramet_status status;
} race;

static ramet_status act(race *job) {
    ramet_store *store = job->session.store;
    const ramet_cleanup_options all = {sizeof all, true, 0, true, 0, false};
    /* The erasure has stood still for so long that off a disk it is taken for dead. */
    if (job->kind == LATE_WRITER) rt_env.sleep_us(RT_ERASING_LAPSE_US);
    switch (job->kind) {
    case MERGER:
        return ramet_store_merge(store, "side", RAMET_MERGE_OURS, NULL, NULL, NULL, &test_err);
    case FORKER: return ramet_store_fork(store, "late", "old", NULL, &test_err);
    case COMPACTOR: return ramet_store_compact(store, NULL, &test_err);
    case CLEANER: return ramet_store_cleanup(store, &all, NULL, &test_err);
    case ERASER:
        return ramet_store_erase(store, "t", RAMET_OPTIONS(ramet_selection, .where = "id = 4"),
                                 NULL, NULL, &test_err);
    default: return insert(&job->session, "t");
    }
}

static sim_fault come_between(void *context, sim_op op, const char *path) {
    (void)op, (void)path;
    race *job = context;
    if (job->acted || job->steps_left-- > 0) return SIM_NO_FAULT;
    job->acted = true;
    rt_watcher watcher = rt_progress_set(NULL, NULL);
    rt_caches *own = rt_caches_new();
    rt_caches_use(own);
    job->status = act(job);
    rt_caches_use(NULL);
    rt_caches_free(own);
    rt_progress_set(watcher.report, watcher.context);
    return SIM_NO_FAULT;
}

/* What the rival was told is done is there, and what it was refused is not. */
static void check_rival(const char *uri, const race *job) {
    bool done = job->status == RAMET_OK;
    if (job->kind <= LATE_WRITER) assert_int_equal(count_rows(uri, "main", "id = 100"), done);
    if (job->kind == MERGER) assert_int_equal(count_rows(uri, "main", "id = 9"), done);
    if (job->kind == FORKER) assert_int_equal(count_rows(uri, "late", "id = 1"), done);
    if (job->kind == ERASER) assert_int_equal(count_rows(uri, "main", "id = 4"), !done);
}

/* Says whether the rival came before the erasure's end. */
static bool race_at(const sample *store, rival kind, uint64_t step, size_t *won) {
    const char *uri = store->uri;
    const ramet_open_options impatient = {
        .size = sizeof impatient, .no_auto_maintain = true, .lock_timeout_us = 1000};
    sim_storage *sim = sample_load(store);
    race job = {.kind = kind, .steps_left = step};
    sample_session session;
    CHECK_OK(sample_open(&session, uri, false));
    sim->process = 1;
    CHECK_OK(ramet_store_open(uri, &impatient, &job.session.store, &test_err));
    sim->hook = come_between;
    sim->hook_context = &job;
    ramet_status status = erase(session.store);
    sim->hook = NULL;
    bool raced = job.acted;
    if (kind != ERASER && (kind != LATE_WRITER || uri[0] == '/')) CHECK_OK(status);
    if (!raced) CHECK_FAILS(RAMET_IO, "open the store again", job.status = act(&job));
    *won += job.status == RAMET_OK;
    sample_close(&job.session);
    sample_close(&session);
    if (status == RAMET_OK) assert_false(holds_marker(sim, uri));
    check_rival(uri, &job);
    finish(sim, uri);
    check_rival(uri, &job);
    assert_int_equal(count_rows(uri, "main", "NOT (" REMAINING ")"), 0);
    sim_free(sim);
    return raced;
}

static void rivals(void **state) {
    (void)state;
    uint64_t rng = test_seed(1);
    for (size_t i = 0; i < RT_COUNT(URIS); i++) {
        sample store = sample_make(URIS[i]);
        size_t races = 0;
        for (rival kind = 0; kind < RIVALS; kind++) {
            size_t won = 0;
            for (uint64_t step = 0; race_at(&store, kind, step, &won); races++)
                step = next_step(step, 6, &rng);
            assert_true(won > 0);
        }
        print_message("%s: %zu races\n", URIS[i], races);
        sample_release(&store);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_on_a_disk),
                                       cmocka_unit_test(faults_on_s3), cmocka_unit_test(rivals)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
