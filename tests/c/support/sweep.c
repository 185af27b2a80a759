#include "support/sweep.h"

#include <jansson.h>
#include <stdlib.h>

typedef enum { NOTHING, ALLOCATION, IO } failing;

const char *sweep_other_uri(const sample_session *session) {
    return strcmp(session->uri, SAMPLE_ON_S3) == 0 ? "s3://bucket/other" : "/disk/other";
}

/* The names in a report, which is a list of names or of things that have one. */
static json_t *names_in(ramet_status (*report)(ramet_store *, char **, ramet_error *),
                        ramet_store *store) {
    char *text;
    CHECK_OK(report(store, &text, &test_err));
    json_t *list = json_loads(text, 0, NULL);
    ramet_free(text);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *name = json_object_get(json_array_get(list, i), "name");
        if (name) json_array_set(list, i, name);
    }
    return list;
}

static void digest_branch(sample_session *state, ramet_store *store) {
    ramet_value version = {.kind = RAMET_VALUE_UINT};
    CHECK_OK(ramet_store_version(store, &version.as.natural, &test_err));
    sample_digest_value(state, &version);
    json_t *tables = names_in(ramet_store_tables, store);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *name = json_string_value(json_array_get(tables, i));
        sample_digest_value(state, &(ramet_value){.name = name});
        CHECK_OK(sample_digest_table(state, store, name));
    }
    json_decref(tables);
}

static size_t count_of(json_t *list) {
    size_t count = json_array_size(list);
    json_decref(list);
    return count;
}

/* What fresh handles find, apart from how it is laid out in files. The operations write only to
 * "main". An empty second store counts as none, since a failed creation may leave one. */
static uint64_t read_state(const char *uri) {
    sample_session state = {.uri = uri};
    const ramet_open_options options = {.size = sizeof options, .no_create = true};
    sample_clear_caches();
    CHECK_OK(ramet_store_open(uri, &options, &state.store, &test_err));
    digest_branch(&state, state.store);
    state.digest += count_of(names_in(ramet_store_branches, state.store)) +
                    (count_of(names_in(ramet_store_tags, state.store)) << 8) +
                    (count_of(names_in(ramet_store_pins, state.store)) << 16);
    ramet_store *other;
    if (ramet_store_open(sweep_other_uri(&state), &options, &other, NULL) == RAMET_OK) {
        if (count_of(names_in(ramet_store_tables, other)) > 0) digest_branch(&state, other);
        ramet_store_close(other);
    }
    sample_close(&state);
    return state.digest;
}

typedef struct {
    ramet_status status;
    ramet_error error;
    bool struck;
    uint64_t result;
    bool wrote;
    uint64_t state; /* Only if it wrote. */
} outcome;

static uint64_t changes(const sim_storage *sim) {
    return sim->counts[SIM_WRITE] + sim->counts[SIM_RENAME] + sim->counts[SIM_REMOVE];
}

/* With no `operation->run`, it gives the state that the operation starts from. */
static outcome try_once(const sample *store, const sample_operation *operation, failing what,
                        uint64_t successes) {
    sim_storage *sim = sample_load(store);
    sample_session session;
    outcome got = {0};
    CHECK_OK(sample_open(&session, store->uri, false));
    if (operation->prepare) operation->prepare(&session);
    sample_clear_caches();
    sim_reset_counts(sim);
    test_err.message[0] = 0;
    if (what == ALLOCATION) test_fail_allocation(successes);
    if (what == IO) sim_schedule(sim, successes, SIM_FAIL);
    if (operation->run) got.status = operation->run(&session);
    got.struck = what == ALLOCATION ? test_allocation_failed() : sim_fault_happened(sim);
    got.error = test_err;
    got.result = session.digest;
    sample_close(&session);
    got.wrote = changes(sim) > 0 || !operation->run;
    if (got.wrote) got.state = read_state(store->uri);
    sim_free(sim);
    return got;
}

static const char *judge(const outcome *got, failing what, const outcome *old, const outcome *new) {
    uint64_t state = got->wrote ? got->state : old->state;
    bool is_new = state == (new->wrote ? new->state : old->state);
    if (got->status == RAMET_OK) {
        return got->result != new->result ? "gave a wrong result" : is_new ? NULL : "did not do it";
    }
    if (!got->error.message[0]) return "gave no message";
    if (got->status == RAMET_IN_DOUBT) return is_new || state == old->state ? NULL : "did half";
    if (got->status != (what == IO ? RAMET_IO : RAMET_NO_MEMORY)) return "gave the wrong status";
    return state == old->state ? NULL : "failed, and changed the store";
}

/* The next call to fail. RAMET_SWEEP_STEP=n takes about one in n, drawn from the seed. */
static uint64_t next_failure(uint64_t successes, uint64_t *rng) {
    const char *step = getenv("RAMET_SWEEP_STEP");
    return successes + 1 + (step ? test_below(rng, 2 * strtoull(step, NULL, 10) - 1) : 0);
}

/* Adds to `runs`, and says whether all were sound. */
static bool sweep_one(const sample *store, const sample_operation *operation, failing what,
                      uint64_t *rng, uint64_t *runs) {
    const outcome old =
        try_once(store, &(sample_operation){.prepare = operation->prepare}, NOTHING, 0);
    const outcome new = try_once(store, operation, NOTHING, 0);
    if (new.status != RAMET_OK) fail_msg("%s: %s", operation->name, new.error.message);
    for (uint64_t successes = 0;; successes = next_failure(successes, rng)) {
        outcome got = try_once(store, operation, what, successes);
        if (!got.struck) return true;
        ++*runs;
        const char *fault = judge(&got, what, &old, &new);
        if (!fault) continue;
        print_error("%s in %s, with %s %" PRIu64 " failing, %s (%s: %s)\n", operation->name,
                    store->uri, what == IO ? "I/O" : "allocation", successes, fault,
                    ramet_status_name(got.status), got.error.message);
        return false;
    }
}

void sweep(const sample_operation *operations) {
    static const struct {
        const char *uri;
        failing what;
    } PASSES[] = {{SAMPLE_ON_DISK, ALLOCATION}, {SAMPLE_ON_DISK, IO}, {SAMPLE_ON_S3, IO}};
    uint64_t runs[RT_COUNT(PASSES)] = {0};
    size_t unsound = 0;
    uint64_t rng = test_seed(1);
    for (size_t i = 0; i < RT_COUNT(PASSES); i++) {
        sample store = sample_make(PASSES[i].uri);
        for (const sample_operation *operation = operations; operation->name; operation++) {
            unsound += !sweep_one(&store, operation, PASSES[i].what, &rng, &runs[i]);
        }
        sample_release(&store);
    }
    print_message("failed %" PRIu64 " allocations, %" PRIu64 " I/Os on the disk and %" PRIu64
                  " on S3\n",
                  runs[0], runs[1], runs[2]);
    assert_int_equal(unsound, 0);
    assert_true(runs[0] > 0);
}
