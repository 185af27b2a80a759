/* Failures in the calls for reviewing, retention and remotes. */
#include "support/sweep.h"

static ramet_status tag_with_a_message(sample_session *session) {
    return ramet_store_tag_with(session->store, "new", NULL, "why", &test_err);
}

static ramet_status review(sample_session *session) {
    const ramet_diff_options diff = {.size = sizeof diff, .from_base = true, .old = true};
    char *text = NULL;
    struct ArrowArrayStream rows;
    ramet_status status = sample_digest_text(
        session, ramet_store_merge_base(session->store, "side", &text, &test_err), &text);
    if (status != RAMET_OK) return status;
    status = sample_digest_text(
        session, ramet_table_diff_stat(session->table, "side", &diff, &text, &test_err), &text);
    if (status != RAMET_OK) return status;
    return sample_digest_rows(
        session, ramet_table_diff_with(session->table, "side", &diff, NULL, &rows, &test_err),
        &rows);
}

static ramet_status retain(sample_session *session) {
    int64_t kept = 0;
    ramet_status status = ramet_store_set_retention(session->store, INT32_MAX, &test_err);
    if (status == RAMET_OK) status = ramet_store_retention(session->store, &kept, &test_err);
    if (status == RAMET_OK) assert_int_equal(kept, INT32_MAX);
    return status;
}

static void reviewing(void **state) {
    (void)state;
    sweep((sample_operation[]){{"tag with a message", tag_with_a_message, NULL},
                               {"review", review, NULL},
                               {"set a retention", retain, NULL},
                               {NULL, NULL, NULL}});
}

static ramet_status name_a_remote(sample_session *session) {
    char *text = NULL;
    ramet_status status =
        ramet_store_add_remote(session->store, "origin", sweep_other_uri(session), &test_err);
    if (status != RAMET_OK) return status;
    status =
        sample_digest_text(session, ramet_store_remotes(session->store, &text, &test_err), &text);
    return status == RAMET_OK ? ramet_store_remove_remote(session->store, "origin", &test_err)
                              : status;
}

static void prepare_remote(sample_session *session) {
    CHECK_OK(ramet_store_add_remote(session->store, "origin", sweep_other_uri(session), &test_err));
}

static ramet_status push(sample_session *session) {
    return ramet_store_push(session->store, NULL, NULL, NULL, &test_err);
}

/* The remote gets a commit that this store lacks. */
static void prepare_behind(sample_session *session) {
    prepare_remote(session);
    CHECK_OK(push(session));
    sample_session far;
    CHECK_OK(sample_open(&far, sweep_other_uri(session), false));
    CHECK_OK(ramet_table_delete(far.table, RAMET_OPTIONS(ramet_selection, .where = "id = 2"), NULL,
                                NULL, &test_err));
    sample_close(&far);
}

static ramet_status fetch(sample_session *session) {
    return ramet_store_fetch(session->store, NULL, NULL, &test_err);
}

static ramet_status pull(sample_session *session) {
    return ramet_store_pull(session->store, NULL, NULL, NULL, &test_err);
}

static void remotes(void **state) {
    (void)state;
    sweep((sample_operation[]){{"name a remote", name_a_remote, NULL},
                               {"push", push, prepare_remote},
                               {"fetch", fetch, prepare_behind},
                               {"pull", pull, prepare_behind},
                               {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reviewing), cmocka_unit_test(remotes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
