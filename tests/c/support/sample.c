#include "support/sample.h"

#include "arrow/bridge.h"
#include "base/cache.h"
#include "base/env.h"
#include "state/checkpoint.h"
#include "support/literals.h"

#define MADE_US ((int64_t)1700000000 * 1000000)

static rt_environment real_env;
static size_t real_part_bytes;
static int64_t now_us;
static uint64_t rng;

static int64_t read_clock(void) { return now_us += 10; }

static void pass_time(int64_t duration) { now_us += duration; }

static void fill_randomly(void *dst, size_t len) { test_fill(&rng, dst, len); }

ramet_value sample_value(sample_session *session, const char *json) {
    return test_value(json, &session->arena);
}

static ramet_table *create(ramet_store *store, const char *name, const char *description,
                           ramet_table_options options) {
    static const char *const KEY = "id";
    struct ArrowSchema schema = test_schema(description);
    ramet_table *table;
    options.size = sizeof options;
    options.key = &KEY;
    options.key_count = 1;
    CHECK_OK(ramet_store_create_table(store, name, &schema, &options, NULL, NULL, &test_err));
    CHECK_OK(ramet_table_open(store, name, &table, &test_err));
    schema.release(&schema);
    return table;
}

static void upsert(sample_session *session, ramet_table *table, const char *json) {
    ramet_value rows = sample_value(session, json);
    CHECK_OK(ramet_table_write_rows(table, RAMET_UPSERT, rows.as.list.items, rows.as.list.count,
                                    NULL, NULL, &test_err));
}

/* Nulls and empties at every level, around payloads that are inline, packed and on their own. */
#define CLIPS                                                                                      \
    "[null, {\"n\": 1}, {\"f\": []}, {\"f\": [null, \"\", \"in\", \"packed frame\"]},"             \
    " {\"n\": 2, \"f\": [\"a frame with an object of its own\"]}]"

static void fill(sample_session *session) {
    const ramet_blob_column blobs[] = {{"v", true, 4, 24, .no_dedup = false},
                                       {"c.f", true, 4, 24, .no_dedup = false}};
    ramet_store *store = session->store;
    ramet_table *table = session->table =
        create(store, "t", "+s(id=l! x=i s=u e=+w:2(f) v=u c=+l(+s(n=l f=+l(u))))",
               (ramet_table_options){.blobs = blobs, .blob_count = 2});
    CHECK_OK(ramet_table_create_index(table, "x", RAMET_INDEX_BTREE, NULL, NULL, &test_err));
    CHECK_OK(ramet_table_create_index(table, "s", RAMET_INDEX_TEXT, NULL, NULL, &test_err));
    upsert(session, table,
           "[{\"id\": 3, \"x\": 30, \"s\": \"red fox\", \"e\": [1, 0], \"v\": \"in\","
           " \"c\": " CLIPS "},"
           " {\"id\": 1, \"x\": 10, \"s\": \"red hen\", \"e\": [0, 1], \"v\": \"packed\","
           " \"c\": []},"
           " {\"id\": 2, \"x\": 20, \"s\": \"old dog\", \"e\": [1, 1], \"v\": \"packed, to die\"},"
           " {\"id\": 5, \"x\": 50, \"e\": [2, 2], \"v\": \"enough for an object of its own\"}]");
    ramet_table *arrow = create(
        store, "a", "+s(id=l! s=u c=+l(+s(n=l f=+l(u))))",
        (ramet_table_options){.blobs = blobs + 1, .blob_count = 1, .format = RAMET_FORMAT_ARROW});
    upsert(session, arrow, "[{\"id\": 1, \"s\": \"one\", \"c\": " CLIPS "}, {\"id\": 2}]");
    ramet_table_close(arrow);
    CHECK_OK(ramet_store_compact(store, NULL, &test_err));
    CHECK_OK(ramet_store_tag(store, "old", NULL, &test_err));

    ramet_store *side;
    ramet_table *on_side;
    CHECK_OK(ramet_store_fork(store, "side", NULL, &side, &test_err));
    CHECK_OK(ramet_table_open(side, "t", &on_side, &test_err));
    upsert(session, on_side, "[{\"id\": 1, \"x\": 11}, {\"id\": 9, \"v\": \"from the side\"}]");
    ramet_table_close(on_side);
    ramet_store_close(side);

    CHECK_OK(ramet_table_delete(table, RAMET_OPTIONS(ramet_selection, .where = "id = 2"), NULL,
                                NULL, &test_err));
    upsert(session, table,
           "[{\"id\": 4, \"x\": 40, \"s\": \"red ant\", \"e\": [3, 1], \"v\": \"in the log\","
           " \"c\": " CLIPS "}]");
}

sample sample_make(const char *uri) {
    real_env = rt_env;
    real_part_bytes = rt_env.checkpoint_part_bytes;
    rt_env.checkpoint_part_bytes = 128;
    rt_env.now_us = rt_env.steady_us = read_clock;
    rt_env.sleep_us = pass_time;
    rt_env.random = fill_randomly;
    rt_env.single_threaded = true;
    now_us = MADE_US;
    rng = 1;

    sim_storage *sim = sim_new(1);
    sample_session session = {0};
    CHECK_OK(ramet_store_open(uri, RAMET_OPTIONS(ramet_open_options, .no_auto_maintain = true),
                              &session.store, &test_err));
    fill(&session);
    sample_close(&session);
    sample store = {.uri = uri};
    for (const char *path; (path = sim_path(sim, uri, store.files.count));) {
        rt_bytes bytes = sim_get(sim, path);
        sample_file file = {rt_strdup(path), {rt_memdup(bytes.data, bytes.len), bytes.len}};
        CHECK(file.path && file.bytes.data && rt_vec_push(&store.files, file));
    }
    sim_free(sim);
    return store;
}

void sample_release(sample *store) {
    for (size_t i = 0; i < store->files.count; i++) {
        rt_free(store->files.items[i].path);
        rt_free((void *)store->files.items[i].bytes.data);
    }
    rt_free(store->files.items);
    sample_clear_caches();
    rt_env = real_env;
    rt_env.checkpoint_part_bytes = real_part_bytes;
}

sim_storage *sample_load(const sample *store) {
    sample_clear_caches();
    now_us = MADE_US + 1000000;
    rng = 2;
    sim_storage *sim = sim_new(1);
    for (size_t i = 0; i < store->files.count; i++) {
        sim_set(sim, store->files.items[i].path, store->files.items[i].bytes);
    }
    return sim;
}

void sample_clear_caches(void) {
    rt_cache_clear(rt_file_cache());
    rt_cache_clear(rt_content_cache());
}

ramet_status sample_open(sample_session *session, const char *uri, bool read_only) {
    *session = (sample_session){.uri = uri};
    ramet_status status = ramet_store_open(
        uri, RAMET_OPTIONS(ramet_open_options, .no_create = true, .read_only = read_only),
        &session->store, &test_err);
    return status == RAMET_OK ? ramet_table_open(session->store, "t", &session->table, &test_err)
                              : status;
}

void sample_close(sample_session *session) {
    if (session->rows.release) session->rows.release(&session->rows);
    if (session->schema.release) session->schema.release(&session->schema);
    ramet_table_close(session->table);
    ramet_store_close(session->store);
    rt_arena_release(&session->arena);
}

static void digest_bytes(sample_session *session, const void *data, size_t len) {
    session->digest = rt_hash64(data, len, session->digest + 1);
}

void sample_digest_value(sample_session *session, const ramet_value *value) {
    digest_bytes(session, &value->kind, sizeof value->kind);
    if (value->name) digest_bytes(session, value->name, strlen(value->name));
    switch (value->kind) {
    case RAMET_VALUE_NULL: break;
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_BINARY:
        digest_bytes(session, value->as.bytes.data, value->as.bytes.len);
        break;
    case RAMET_VALUE_NUMBERS:
        CHECK(value->as.numbers.format == 'f');
        digest_bytes(session, value->as.numbers.data, value->as.numbers.count * sizeof(float));
        break;
    case RAMET_VALUE_LIST:
    case RAMET_VALUE_STRUCT:
        for (size_t i = 0; i < value->as.list.count; i++)
            sample_digest_value(session, &value->as.list.items[i]);
        break;
    default: digest_bytes(session, &value->as.integer, sizeof value->as.integer);
    }
}

ramet_status sample_digest_text(sample_session *session, ramet_status status, char **text) {
    if (status != RAMET_OK) return status;
    digest_bytes(session, *text, strlen(*text));
    ramet_free(*text);
    return RAMET_OK;
}

ramet_status sample_digest_rows(sample_session *session, ramet_status status,
                                struct ArrowArrayStream *rows) {
    ramet_cursor *cursor = NULL;
    if (status == RAMET_OK) status = ramet_cursor_open(rows, &cursor, &test_err);
    while (status == RAMET_OK) {
        const ramet_value *row = NULL;
        status = ramet_cursor_next(cursor, &row, &test_err);
        if (!row) break;
        sample_digest_value(session, row);
    }
    ramet_cursor_close(cursor);
    return status;
}

ramet_status sample_digest_table(sample_session *session, ramet_store *store, const char *name) {
    enum { MAX_COLUMNS = 8 };
    ramet_table *table = NULL;
    struct ArrowSchema schema = {0};
    ramet_status status = ramet_table_open(store, name, &table, &test_err);
    if (status == RAMET_OK) status = ramet_table_schema(table, &schema, &test_err);
    if (status == RAMET_OK) {
        const char *columns[MAX_COLUMNS];
        size_t count = (size_t)schema.n_children;
        CHECK(count <= MAX_COLUMNS);
        for (size_t i = 0; i < count; i++) {
            columns[i] = schema.children[i]->name;
            digest_bytes(session, schema.children[i]->format, strlen(schema.children[i]->format));
        }
        struct ArrowArrayStream rows;
        status = ramet_table_scan(
            table, RAMET_OPTIONS(ramet_read_options, .columns = columns, .column_count = count),
            &rows, &test_err);
        status = sample_digest_rows(session, status, &rows);
        schema.release(&schema);
    }
    ramet_table_close(table);
    return status;
}
