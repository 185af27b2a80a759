/* Failures in the calls that change rows and schemas. */
#include "maintain/rewrite/maintainer.h"
#include "support/row_stream.h"
#include "support/sweep.h"

static void prepare_rows(sample_session *session) {
    session->value = sample_value(session, "[{\"id\": 1, \"x\": 12, \"v\": \"a new payload\"},"
                                           " {\"id\": 7, \"x\": 70, \"v\": \"packed\","
                                           " \"c\": [null, {\"f\": [null, \"packed frame\"]}]}]");
    session->schema = test_schema("+s(id=l! x=i v=u c=+l(+s(f=+l(u))))");
    session->rows = test_stream_of(&session->schema, session->value.as.list.items, 2, 2);
}

static ramet_status upsert_into(sample_session *session, ramet_table *table) {
    return ramet_table_write_rows(table, RAMET_UPSERT, session->value.as.list.items, 2, NULL, NULL,
                                  &test_err);
}

static ramet_status write_rows(sample_session *session) {
    return upsert_into(session, session->table);
}

static ramet_status write_stream(sample_session *session) {
    return ramet_table_write(session->table, RAMET_UPSERT, &session->rows, NULL, NULL, &test_err);
}

static ramet_status insert_new(sample_session *session) {
    return ramet_table_write(session->table, RAMET_INSERT_NEW, &session->rows, NULL, NULL,
                             &test_err);
}

static ramet_status sync_rows(sample_session *session) {
    return ramet_table_sync(session->table, &session->rows, NULL, NULL, NULL, &test_err);
}

/* Whatever becomes of the flush and the checkpoint that follow it, the write has succeeded. */
static ramet_status write_and_maintain(sample_session *session) {
    const rt_maintenance_limits usual = rt_env.maintenance;
    rt_env.maintenance = (rt_maintenance_limits){1, 1, 1, usual.flush_bytes};
    ramet_status status = write_rows(session);
    rt_env.maintenance = usual;
    return status;
}

static ramet_status sync_structs(sample_session *session) {
    return ramet_table_sync_rows(session->table, session->value.as.list.items, 2, NULL, NULL, NULL,
                                 &test_err);
}

/* As results that were derived from `seen`, if that is given. */
static ramet_status stage_for(sample_session *session, ramet_table *seen) {
    ramet_value ticket = {.kind = RAMET_VALUE_BINARY};
    void *bytes = NULL;
    ramet_status status =
        ramet_table_stage(session->table, &session->rows, &bytes, &ticket.as.bytes.len, &test_err);
    ticket.as.bytes.data = bytes;
    if (status == RAMET_OK) {
        status = seen ? ramet_table_commit_derived(session->table, "y", seen, &ticket, 1, NULL,
                                                   NULL, &test_err)
                      : ramet_table_commit_staged(session->table, RAMET_UPSERT, &ticket, 1, NULL,
                                                  NULL, &test_err);
    }
    ramet_free(bytes);
    return status;
}

static ramet_status stage_and_commit(sample_session *session) { return stage_for(session, NULL); }

static ramet_status stage_structs(sample_session *session) {
    ramet_value given = {.kind = RAMET_VALUE_BINARY};
    void *ticket = NULL;
    ramet_status status = ramet_table_stage_rows(session->table, session->value.as.list.items, 2,
                                                 &ticket, &given.as.bytes.len, &test_err);
    given.as.bytes.data = ticket;
    if (status == RAMET_OK) {
        status = ramet_table_commit_staged(session->table, RAMET_UPSERT, &given, 1, NULL, NULL,
                                           &test_err);
    }
    ramet_free(ticket);
    return status;
}

static void prepare_settings(sample_session *session) {
    session->value = sample_value(session, "{\"v\": \"updated\"}");
}

static const ramet_selection SOME = {.size = sizeof SOME, .where = "x >= 40"};

static ramet_status update(sample_session *session) {
    return ramet_table_update(session->table, &session->value, &SOME, NULL, NULL, &test_err);
}

static ramet_status delete_rows(sample_session *session) {
    return ramet_table_delete(session->table, &SOME, NULL, NULL, &test_err);
}

static ramet_status transact(sample_session *session) {
    ramet_store *transaction = NULL;
    ramet_table *table = NULL;
    ramet_status status =
        ramet_store_begin(session->store, RAMET_OPTIONS(ramet_write_options, .message = "why"),
                          &transaction, &test_err);
    if (status == RAMET_OK) status = ramet_table_open(transaction, "t", &table, &test_err);
    if (status == RAMET_OK) status = upsert_into(session, table);
    if (status == RAMET_OK)
        status = ramet_store_drop_table(transaction, "a", NULL, NULL, &test_err);
    if (status == RAMET_OK) status = ramet_store_commit(transaction, NULL, &test_err);
    ramet_table_close(table);
    ramet_store_close(transaction);
    return status;
}

static void rows(void **state) {
    (void)state;
    sweep((sample_operation[]){{"write rows", write_rows, prepare_rows},
                               {"write a stream", write_stream, prepare_rows},
                               {"insert new rows", insert_new, prepare_rows},
                               {"sync", sync_rows, prepare_rows},
                               {"sync structs", sync_structs, prepare_rows},
                               {"write and maintain", write_and_maintain, prepare_rows},
                               {"stage and commit", stage_and_commit, prepare_rows},
                               {"stage structs", stage_structs, prepare_rows},
                               {"update", update, prepare_settings},
                               {"delete", delete_rows, NULL},
                               {"a transaction", transact, prepare_rows},
                               {NULL, NULL, NULL}});
}

static ramet_status create_table(sample_session *session) {
    return ramet_store_create_table(session->store, "new", &session->schema, NULL, NULL, NULL,
                                    &test_err);
}

static ramet_status drop_table(sample_session *session) {
    return ramet_store_drop_table(session->store, "a", NULL, NULL, &test_err);
}

static ramet_status rename_table(sample_session *session) {
    return ramet_store_rename_table(session->store, "a", "b", NULL, NULL, &test_err);
}

static void prepare_field(sample_session *session) {
    session->schema = test_schema("+s(y=l)");
    session->value = sample_value(session, "7");
}

static ramet_status add_column(sample_session *session) {
    return ramet_table_add_column(session->table, session->schema.children[0], &session->value,
                                  NULL, NULL, NULL, &test_err);
}

static void prepare_blob_field(sample_session *session) {
    session->schema = test_schema("+s(y.z=+s(n=l f=+l(u)))");
    session->value = sample_value(session, "{\"f\": [\"default\", null]}");
}

static ramet_status add_blob_column(sample_session *session) {
    return ramet_table_add_column(session->table, session->schema.children[0], &session->value,
                                  &(ramet_blob_column){.column = "y.z.f"}, NULL, NULL, &test_err);
}

static ramet_status drop_column(sample_session *session) {
    return ramet_table_drop_column(session->table, "e", NULL, NULL, &test_err);
}

static ramet_status rename_column(sample_session *session) {
    return ramet_table_rename_column(session->table, "x", "y", NULL, NULL, &test_err);
}

static ramet_status widen_column(sample_session *session) {
    return ramet_table_widen_column(session->table, "x", session->schema.children[0], NULL, NULL,
                                    &test_err);
}

static ramet_status copy_input(void *context, struct ArrowSchema *schema, struct ArrowArray *batch,
                               struct ArrowSchema *out_type, struct ArrowArray *out_values,
                               ramet_error *err) {
    (void)context;
    (void)err;
    *out_type = *schema->children[0];
    *out_values = *batch->children[0];
    schema->children[0]->release = NULL;
    batch->children[0]->release = NULL;
    schema->release(schema);
    batch->release(batch);
    return RAMET_OK;
}

static ramet_status fill_column(sample_session *session) {
    const char *input = "x";
    return ramet_table_fill_column(session->table, "y", &input, 1, copy_input, NULL, NULL, NULL,
                                   &test_err);
}

static ramet_status derive_where(sample_session *session, const char *where, const char *version) {
    const char *input = "x";
    return ramet_table_derive(session->table, "y", copy_input, NULL,
                              RAMET_OPTIONS(ramet_derive_options, .inputs = &input,
                                            .input_count = 1, .where = where, .version = version),
                              NULL, NULL, &test_err);
}

static void prepare_derived(sample_session *session) {
    CHECK_OK(derive_where(session, "id = 3", NULL));
    session->value = sample_value(session, "{\"x\": 1}");
}

static ramet_status derive(sample_session *session) { return derive_where(session, NULL, NULL); }

static ramet_status new_version(sample_session *session) {
    return derive_where(session, "false", "2");
}

static ramet_status update_inputs(sample_session *session) {
    return ramet_table_update(session->table, &session->value,
                              RAMET_OPTIONS(ramet_selection, .where = "true"), NULL, NULL,
                              &test_err);
}

static void prepare_merge(sample_session *session) {
    ramet_store *fork = NULL;
    ramet_table *table = NULL;
    CHECK_OK(ramet_store_fork(session->store, "edited", NULL, &fork, &test_err));
    CHECK_OK(ramet_table_open(fork, "t", &table, &test_err));
    prepare_derived(session);
    CHECK_OK(derive(session));
    ramet_value edit = sample_value(session, "{\"s\": \"edited\"}");
    CHECK_OK(ramet_table_update(table, &edit, RAMET_OPTIONS(ramet_selection, .where = "true"), NULL,
                                NULL, &test_err));
    CHECK_OK(ramet_table_update(table, &session->value, &SOME, NULL, NULL, &test_err));
    ramet_table_close(table);
    ramet_store_close(fork);
}

static ramet_status merge(sample_session *session) {
    return ramet_store_merge_with(session->store, "edited", NULL, NULL, NULL, NULL, &test_err);
}

static void prepare_results(sample_session *session) {
    prepare_derived(session);
    session->value = sample_value(session, "[{\"id\": 1, \"y\": 5}]");
    session->schema = test_schema("+s(id=l! y=i)");
    session->rows = test_stream_of(&session->schema, session->value.as.list.items, 1, 1);
}

static ramet_status commit_results(sample_session *session) {
    ramet_table *seen = NULL;
    ramet_status status = ramet_table_freeze(session->table, &seen, NULL, &test_err);
    if (status == RAMET_OK) status = stage_for(session, seen);
    ramet_table_close(seen);
    return status;
}

static void derived_columns(void **state) {
    (void)state;
    sweep((sample_operation[]){{"derive", derive, prepare_derived},
                               {"commit results", commit_results, prepare_results},
                               {"a new version", new_version, prepare_derived},
                               {"update inputs", update_inputs, prepare_derived},
                               {"merge derived cells", merge, prepare_merge},
                               {NULL, NULL, NULL}});
}

static ramet_status create_index(sample_session *session) {
    return ramet_table_create_index(session->table, "s", RAMET_INDEX_BTREE, NULL, NULL, &test_err);
}

static ramet_status drop_index(sample_session *session) {
    return ramet_table_drop_index(session->table, "s", RAMET_INDEX_TEXT, NULL, NULL, &test_err);
}

static ramet_status create_index_with(sample_session *session) {
    return ramet_table_create_index_with(
        session->table, RAMET_OPTIONS(ramet_index_options, .column = "id"), NULL, NULL, &test_err);
}

static ramet_status drop_index_with(sample_session *session) {
    return ramet_table_drop_index_with(
        session->table, RAMET_OPTIONS(ramet_index_options, .column = "x"), NULL, NULL, &test_err);
}

static void schemas(void **state) {
    (void)state;
    sweep((sample_operation[]){{"create a table", create_table, prepare_field},
                               {"drop a table", drop_table, NULL},
                               {"rename a table", rename_table, NULL},
                               {"add a column", add_column, prepare_field},
                               {"add a column with blobs", add_blob_column, prepare_blob_field},
                               {"drop a column", drop_column, NULL},
                               {"rename a column", rename_column, NULL},
                               {"widen a column", widen_column, prepare_field},
                               {"fill a column", fill_column, NULL},
                               {"create an index", create_index, NULL},
                               {"drop an index", drop_index, NULL},
                               {"create an index by options", create_index_with, NULL},
                               {"drop an index by options", drop_index_with, NULL},
                               {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows), cmocka_unit_test(schemas),
                                       cmocka_unit_test(derived_columns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
