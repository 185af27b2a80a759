/* Failures in the calls for branches, maintenance and whole stores. */
#include <jansson.h>

#include "support/sweep.h"

static ramet_status fork_branch(sample_session *session) {
    ramet_store *fork = NULL;
    ramet_status status = ramet_store_fork(session->store, "new", "old", &fork, &test_err);
    ramet_store_close(fork);
    return status;
}

static ramet_status delete_branch(sample_session *session) {
    return ramet_store_delete_branch(session->store, "side", &test_err);
}

static ramet_status tag(sample_session *session) {
    return ramet_store_tag(session->store, "new", NULL, &test_err);
}

static ramet_status delete_tag(sample_session *session) {
    return ramet_store_delete_tag(session->store, "old", &test_err);
}

static ramet_status restore(sample_session *session) {
    return ramet_store_restore(session->store, "old", NULL, NULL, &test_err);
}

static ramet_status merge(sample_session *session) {
    return ramet_store_merge(session->store, "side", RAMET_MERGE_ERROR, NULL, NULL, NULL,
                             &test_err);
}

static void branches(void **state) {
    (void)state;
    sweep((sample_operation[]){{"fork", fork_branch, NULL},
                               {"delete a branch", delete_branch, NULL},
                               {"tag", tag, NULL},
                               {"delete a tag", delete_tag, NULL},
                               {"restore", restore, NULL},
                               {"merge", merge, NULL},
                               {NULL, NULL, NULL}});
}

static ramet_status with_report(ramet_status (*call)(ramet_store *, char **, ramet_error *),
                                sample_session *session) {
    char *report = NULL;
    ramet_status status = call(session->store, &report, &test_err);
    ramet_free(report);
    return status;
}

static ramet_status flush(sample_session *session) {
    return with_report(ramet_store_flush, session);
}

static ramet_status compact(sample_session *session) {
    return with_report(ramet_store_compact, session);
}

/* With no budget, each run makes a segment of its own. */
static ramet_status compact_in_pieces(sample_session *session) {
    ramet_store *store = NULL;
    ramet_status status = ramet_store_open(
        session->uri, RAMET_OPTIONS(ramet_open_options, .memory_bytes = 1), &store, &test_err);
    if (status == RAMET_OK) status = ramet_store_compact(store, NULL, &test_err);
    ramet_store_close(store);
    return status;
}

static ramet_status repack(sample_session *session) {
    return with_report(ramet_store_repack, session);
}

static ramet_status repack_full(sample_session *session) {
    return with_report(ramet_store_repack_full, session);
}

static ramet_status du(sample_session *session) { return with_report(ramet_store_du, session); }

static ramet_status verify(sample_session *session) {
    return with_report(ramet_store_verify, session);
}

static void make_garbage(sample_session *session) {
    CHECK_OK(delete_branch(session));
    CHECK_OK(ramet_store_drop_table(session->store, "a", NULL, NULL, &test_err));
    CHECK_OK(delete_tag(session));
}

static ramet_status cleanup(sample_session *session) {
    char *report = NULL;
    ramet_status status = ramet_store_cleanup(
        session->store,
        RAMET_OPTIONS(ramet_cleanup_options, .set_older_than = true, .set_grace = true), &report,
        &test_err);
    ramet_free(report);
    return status;
}

static void maintenance(void **state) {
    (void)state;
    sweep((sample_operation[]){{"flush", flush, NULL},
                               {"compact", compact, NULL},
                               {"compact in pieces", compact_in_pieces, NULL},
                               {"repack", repack, NULL},
                               {"repack in full", repack_full, NULL},
                               {"du", du, NULL},
                               {"verify", verify, NULL},
                               {"cleanup", cleanup, make_garbage},
                               {NULL, NULL, NULL}});
}

static ramet_status create_store(sample_session *session) {
    ramet_store *store = NULL;
    ramet_status status = ramet_store_open(sweep_other_uri(session), NULL, &store, &test_err);
    ramet_store_close(store);
    return status;
}

static ramet_status clone_store(sample_session *session, bool deep) {
    char *report = NULL;
    ramet_status status = ramet_store_clone_with(session->store, sweep_other_uri(session),
                                                 RAMET_OPTIONS(ramet_clone_options, .deep = deep),
                                                 &report, &test_err);
    ramet_free(report);
    return status;
}

static ramet_status clone_shallow(sample_session *session) { return clone_store(session, false); }

static ramet_status clone_deep(sample_session *session) { return clone_store(session, true); }

static void prepare_pin(sample_session *session) {
    char *text;
    CHECK_OK(ramet_store_clone(session->store, sweep_other_uri(session), false, &text, &test_err));
    json_t *report = json_loads(text, 0, NULL);
    const char *pin = json_string_value(json_object_get(report, "pin"));
    CHECK(pin);
    session->value.name = rt_arena_copy(&session->arena, rt_str(pin));
    json_decref(report);
    ramet_free(text);
}

static ramet_status unpin(sample_session *session) {
    return ramet_store_unpin(session->store, session->value.name, &test_err);
}

static void stores(void **state) {
    (void)state;
    sweep((sample_operation[]){{"create a store", create_store, NULL},
                               {"a shallow clone", clone_shallow, NULL},
                               {"a deep clone", clone_deep, NULL},
                               {"unpin", unpin, prepare_pin},
                               {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(branches), cmocka_unit_test(maintenance),
                                       cmocka_unit_test(stores)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
