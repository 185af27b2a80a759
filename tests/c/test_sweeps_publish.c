/* Failures in the calls that publish a table. */
#include "support/sweep.h"

static ramet_status publish(ramet_table *table, const ramet_publish_options *options, bool trims) {
    ramet_publication *publication = NULL;
    char *plan = NULL;
    char *report = NULL;
    ramet_status status = ramet_table_publish(table, options, &publication, &plan, &test_err);
    if (status == RAMET_OK)
        status = ramet_publication_add(publication, "list.avro", "Obj", 3, &test_err);
    if (status == RAMET_OK)
        status = ramet_publication_commit(publication, "{}", &report, &test_err);
    if (status == RAMET_OK && trims) status = ramet_publication_trim(publication, &test_err);
    ramet_publication_close(publication);
    ramet_free(plan);
    ramet_free(report);
    return status;
}

static ramet_status publish_copies(sample_session *session) {
    return publish(session->table, NULL, false);
}

static ramet_status publish_elsewhere(sample_session *session) {
    static const char *const COLUMNS[] = {"s", "id"};
    const ramet_publish_options options = {sizeof options, .location = sweep_other_uri(session),
                                           .columns = COLUMNS, .column_count = 2};
    return publish(session->table, &options, false);
}

/* The next snapshot can use the copy again, with a delete file. */
static void prepare_published(sample_session *session) {
    CHECK_OK(publish_copies(session));
    CHECK_OK(ramet_table_delete(session->table, RAMET_OPTIONS(ramet_selection, .where = "id = 3"),
                                NULL, NULL, &test_err));
}

/* What one publisher leaves undone, the next does. */
static ramet_status replace_snapshot(sample_session *session) {
    const ramet_publish_options options = {sizeof options, .keep = 1};
    ramet_status status = publish(session->table, &options, true);
    if (status != RAMET_IN_DOUBT) return status;
    sample_session next;
    CHECK_OK(sample_open(&next, session->uri, false));
    status = publish(next.table, &options, true);
    sample_close(&next);
    return status;
}

static ramet_status unpublish(sample_session *session) {
    return ramet_store_unpublish(session->store, "t", NULL, NULL, &test_err);
}

static ramet_status verify(sample_session *session) {
    return ramet_store_verify(session->store, NULL, &test_err);
}

static void publishing(void **state) {
    (void)state;
    sweep((sample_operation[]){{"publish copies", publish_copies, NULL},
                               {"publish elsewhere", publish_elsewhere, NULL},
                               {"replace a snapshot", replace_snapshot, prepare_published},
                               {"verify a publication", verify, prepare_published},
                               {"unpublish", unpublish, prepare_published},
                               {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(publishing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
