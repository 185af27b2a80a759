/* The read paths of the sample store. None allocates except through the call that it makes. */
#include "support/sample.h"
#include "support/store.h"

#define INTEGER(number)                                                                            \
    { .kind = RAMET_VALUE_INT, .as.integer = (number) }

static const char *const COLUMNS[] = {"x", "s", "e", "v", "c"};
static const ramet_read_options ALL = {
    .size = sizeof ALL, .columns = COLUMNS, .column_count = RT_COUNT(COLUMNS)};
static const ramet_value KEYS[] = {INTEGER(5), INTEGER(1), INTEGER(4), INTEGER(3)};

static void digest_number(sample_session *session, uint64_t number) {
    ramet_value value = test_int((int64_t)number, NULL);
    sample_digest_value(session, &value);
}

static ramet_status scan(sample_session *session) {
    return sample_digest_table(session, session->store, "t");
}

static ramet_status scan_arrow(sample_session *session) {
    return sample_digest_table(session, session->store, "a");
}

static ramet_status scan_by_index(sample_session *session) {
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(
        session->table, RAMET_OPTIONS(ramet_read_options, .where = "x = 30"), &rows, &test_err);
    return sample_digest_rows(session, status, &rows);
}

/* As another library would take a stream. */
static ramet_status pull_batches(sample_session *session) {
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(session->table, NULL, &rows, &test_err);
    if (status != RAMET_OK) return status;
    struct ArrowArray batch;
    int code;
    while ((code = rows.get_next(&rows, &batch)) == 0 && batch.release) {
        session->digest += (uint64_t)batch.length;
        batch.release(&batch);
    }
    if (code)
        status = rt_fail(&test_err, ramet_stream_status(&rows), "%s", rows.get_last_error(&rows));
    rows.release(&rows);
    return status;
}

static ramet_status count(sample_session *session) {
    uint64_t rows = 0;
    ramet_status status = ramet_table_count(
        session->table,
        RAMET_OPTIONS(ramet_read_options, .where = "s LIKE 'red%' AND x > 10 OR c[4].f[4] = ''"),
        &rows, &test_err);
    digest_number(session, rows);
    return status;
}

static ramet_status get(sample_session *session) {
    ramet_status status = RAMET_OK;
    for (int64_t number = 1; number <= 5 && status == RAMET_OK; number++) {
        ramet_value key = test_int(number, NULL);
        ramet_row *row = NULL;
        status = ramet_table_get(session->table, &key, &ALL, &row, &test_err);
        if (row) sample_digest_value(session, ramet_row_value(row));
        ramet_row_close(row);
    }
    return status;
}

static ramet_status get_many(sample_session *session) {
    struct ArrowArrayStream rows;
    ramet_status status =
        ramet_table_get_many(session->table, KEYS, RT_COUNT(KEYS), &ALL, &rows, &test_err);
    return sample_digest_rows(session, status, &rows);
}

static ramet_status take(sample_session *session) {
    static const int64_t POSITIONS[] = {3, 0, 2};
    struct ArrowArrayStream rows;
    ramet_status status =
        ramet_table_take(session->table, POSITIONS, RT_COUNT(POSITIONS), &ALL, &rows, &test_err);
    return sample_digest_rows(session, status, &rows);
}

static ramet_status read_blobs(sample_session *session) {
    ramet_blob *blobs[RT_COUNT(KEYS)];
    uint8_t bytes[RT_COUNT(KEYS) + 1][64] = {{0}};
    void *const targets[] = {bytes[1], bytes[2], bytes[3], bytes[4]};
    ramet_status status =
        ramet_table_open_blobs(session->table, KEYS, RT_COUNT(KEYS), "v", blobs, &test_err);
    if (status != RAMET_OK) return status;
    status = ramet_blob_read(blobs[0], 0, bytes[0], ramet_blob_size(blobs[0]), &test_err);
    if (status == RAMET_OK)
        status = ramet_blob_read_many(blobs, targets, RT_COUNT(KEYS), &test_err);
    for (size_t i = 0; i < RT_COUNT(KEYS); i++) ramet_blob_close(blobs[i]);
    sample_digest_value(session,
                        &(ramet_value){RAMET_VALUE_BINARY, .as.bytes = {bytes, sizeof bytes}});
    return status;
}

static ramet_status read_ranges(sample_session *session) {
    ramet_blob *blobs[RT_COUNT(KEYS)];
    uint8_t bytes[RT_COUNT(KEYS)][64] = {{0}};
    ramet_status status =
        ramet_table_open_blobs(session->table, KEYS, RT_COUNT(KEYS), "v", blobs, &test_err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < RT_COUNT(KEYS); i++) {
        uint64_t size = blobs[i] ? ramet_blob_size(blobs[i]) : 0;
        if (status == RAMET_OK && size > 2)
            status = ramet_blob_read(blobs[i], 1, bytes[i], size - 2, &test_err);
        ramet_blob_close(blobs[i]);
    }
    sample_digest_value(session,
                        &(ramet_value){RAMET_VALUE_BINARY, .as.bytes = {bytes, sizeof bytes}});
    return status;
}

static ramet_status read_nested_blob(sample_session *session) {
    static const int64_t PLACE[] = {3, -1};
    int64_t length = 0;
    ramet_blob *blob = NULL;
    uint8_t bytes[64] = {0};
    ramet_status status =
        ramet_table_count_blobs(session->table, &KEYS[2], "c.f", PLACE, 1, &length, &test_err);
    if (status == RAMET_OK)
        status = ramet_table_open_blobs_at(session->table, &KEYS[3], 1, "c.f", PLACE, 2, &blob,
                                           &test_err);
    if (status == RAMET_OK)
        status = ramet_blob_read(blob, 0, bytes, ramet_blob_size(blob), &test_err);
    ramet_blob_close(blob);
    digest_number(session, (uint64_t)length);
    sample_digest_value(session,
                        &(ramet_value){RAMET_VALUE_BINARY, .as.bytes = {bytes, sizeof bytes}});
    return status;
}

static ramet_status search(sample_session *session) {
    static const float QUERY[] = {1, 0.5F};
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_search(
        session->table,
        RAMET_OPTIONS(ramet_search_options, .vectors = QUERY, .dimensions = 2, .text = "red fox"),
        NULL, &rows, &test_err);
    return sample_digest_rows(session, status, &rows);
}

static ramet_status diff(sample_session *session) {
    struct ArrowArrayStream rows;
    return sample_digest_rows(
        session, ramet_table_diff(session->table, "side", &ALL, &rows, &test_err), &rows);
}

static ramet_status history(sample_session *session) {
    struct ArrowArrayStream rows;
    ramet_value key = test_int(2, NULL);
    return sample_digest_rows(
        session, ramet_table_history(session->table, &key, &ALL, &rows, &test_err), &rows);
}

/* Reads and closes the handle that a call gave. */
static ramet_status scan_other(sample_session *session, ramet_status status, ramet_store **other) {
    if (status != RAMET_OK) return status;
    status = sample_digest_table(session, *other, "t");
    ramet_store_close(*other);
    return status;
}

static ramet_status read_tag(sample_session *session) {
    ramet_store *other;
    return scan_other(session, ramet_store_at(session->store, "old", &other, &test_err), &other);
}

static ramet_status read_version(sample_session *session) {
    ramet_store *other;
    return scan_other(session, ramet_store_at(session->store, "4", &other, &test_err), &other);
}

static ramet_status read_branch(sample_session *session) {
    ramet_store *other;
    return scan_other(session, ramet_store_branch(session->store, "side", &other, &test_err),
                      &other);
}

static ramet_status freeze(sample_session *session) {
    ramet_table *table;
    ramet_store *store;
    uint64_t version = 0;
    char *ref;
    ramet_status status = ramet_table_freeze(session->table, &table, &store, &test_err);
    if (status != RAMET_OK) return status;
    status = ramet_store_version(store, &version, &test_err);
    digest_number(session, version);
    if (status == RAMET_OK)
        status = sample_digest_text(session, ramet_store_ref(store, &ref, &test_err), &ref);
    ramet_table_close(table);
    ramet_store_close(store);
    return status;
}

static ramet_status reports(sample_session *session) {
    static ramet_status (*const REPORTS[])(ramet_store *, char **, ramet_error *) = {
        ramet_store_tables, ramet_store_branches, ramet_store_tags, ramet_store_pins};
    char *text;
    ramet_status status =
        sample_digest_text(session, ramet_table_info(session->table, &text, &test_err), &text);
    for (size_t i = 0; i < RT_COUNT(REPORTS) && status == RAMET_OK; i++) {
        status = sample_digest_text(session, REPORTS[i](session->store, &text, &test_err), &text);
    }
    /* Its backlog depends on which checkpoint could be read, so it is no part of the answer. */
    if (status == RAMET_OK) status = ramet_store_stats(session->store, &text, &test_err);
    if (status == RAMET_OK) ramet_free(text);
    return status;
}

static ramet_status list_commits(sample_session *session) {
    char *text;
    return sample_digest_text(session, ramet_store_log(session->store, 0, &text, &test_err), &text);
}

const sample_operation SAMPLE_READS[] = {{"scan", scan, NULL},
                                         {"scan Arrow", scan_arrow, NULL},
                                         {"scan by index", scan_by_index, NULL},
                                         {"pull batches", pull_batches, NULL},
                                         {"count", count, NULL},
                                         {"get", get, NULL},
                                         {"get many", get_many, NULL},
                                         {"take", take, NULL},
                                         {"read blobs", read_blobs, NULL},
                                         {"read ranges of blobs", read_ranges, NULL},
                                         {"read a nested blob", read_nested_blob, NULL},
                                         {"search", search, NULL},
                                         {"diff", diff, NULL},
                                         {"history", history, NULL},
                                         {"read a tag", read_tag, NULL},
                                         {"read a version", read_version, NULL},
                                         {"read a branch", read_branch, NULL},
                                         {"freeze", freeze, NULL},
                                         {"reports", reports, NULL},
                                         {"log", list_commits, NULL},
                                         {NULL, NULL, NULL}};
