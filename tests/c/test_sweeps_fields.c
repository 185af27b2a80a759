/* Failures in the calls that grow a schema, name a field, or evaluate an expression. */
#include "support/row_stream.h"
#include "support/sweep.h"

static const ramet_write_options EVOLVE = {.size = sizeof EVOLVE, .evolve = true};

static void prepare_rows(sample_session *session) {
    session->value =
        sample_value(session, "[{\"id\": 1, \"doc\": {\"a\": \"one\", \"n\": [\"x\"]}},"
                              " {\"id\": 7, \"doc\": {\"n\": [null, \"y\"]}}]");
}

static ramet_status evolve_rows(sample_session *session) {
    return ramet_table_write_rows(session->table, RAMET_UPSERT, session->value.as.list.items, 2,
                                  &EVOLVE, NULL, &test_err);
}

static void prepare_stream(sample_session *session) {
    prepare_rows(session);
    session->schema = test_schema("+s(id=l! doc=+s(a=u n=+l(u)))");
    session->rows = test_stream_of(&session->schema, session->value.as.list.items, 2, 2);
}

static int give_rows(void *rows, struct ArrowArrayStream *out) {
    *out = *(struct ArrowArrayStream *)rows;
    ((struct ArrowArrayStream *)rows)->release = NULL;
    return 0;
}

static ramet_status evolve_chain(sample_session *session) {
    struct ArrowArrayStream chain;
    ramet_status status = ramet_stream_chain(give_rows, &session->rows, &chain, &test_err);
    if (status != RAMET_OK) return status;
    return ramet_table_write(session->table, RAMET_UPSERT, &chain, &EVOLVE, NULL, &test_err);
}

static void prepare_fields(sample_session *session) {
    prepare_rows(session);
    CHECK_OK(evolve_rows(session));
    session->value = sample_value(
        session, "[{\"doc.n\": [\"z\"]}, {\"doc.a\": \"doc.a || id\", \"v\": \"v || v\"}]");
}

static ramet_status set_fields(sample_session *session) {
    const ramet_value *given = session->value.as.list.items;
    const ramet_selection some = {.size = sizeof some, .where = "id < 5 OR 'y' IN doc.n"};
    return ramet_table_update_set(session->table, &given[0], &given[1], &some, NULL, NULL,
                                  &test_err);
}

static void fields(void **state) {
    (void)state;
    sweep((sample_operation[]){{"evolve by rows", evolve_rows, prepare_rows},
                               {"evolve by a chain", evolve_chain, prepare_stream},
                               {"set fields", set_fields, prepare_fields},
                               {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(fields)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
