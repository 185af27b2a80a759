#include "support/store.h"

#include "api/handles.h"
#include "state/checkpoint.h"
#include "support/literals.h"

static rt_arena arena;
static RT_VEC(fuzz_file) files;

static ramet_status open_store(const char *uri, bool writable, ramet_store **out) {
    return ramet_store_open(
        uri, RAMET_OPTIONS(ramet_open_options, .read_only = !writable, .no_auto_maintain = true),
        out, &test_err);
}

static ramet_table *create(ramet_store *store, const char *name, const char *description,
                           const ramet_table_options *options) {
    struct ArrowSchema schema = test_schema(description);
    CHECK_OK(ramet_store_create_table(store, name, &schema, options, NULL, NULL, &test_err));
    schema.release(&schema);
    ramet_table *table;
    CHECK_OK(ramet_table_open(store, name, &table, &test_err));
    return table;
}

static void upsert(ramet_table *table, ramet_write_mode mode, const char *json) {
    ramet_value rows = test_value(json, &arena);
    CHECK_OK(ramet_table_write_rows(table, mode, rows.as.list.items, rows.as.list.count,
                                    RAMET_OPTIONS(ramet_write_options, .message = "m"), NULL,
                                    &test_err));
}

static ramet_status delete_where(ramet_table *table, const char *where) {
    return ramet_table_delete(table, RAMET_OPTIONS(ramet_selection, .where = where), NULL, NULL,
                              &test_err);
}

static void alter(ramet_table *table) {
    struct ArrowSchema type = test_schema("l");
    type.name = "added";
    ramet_value seven = {.kind = RAMET_VALUE_INT, .as.integer = 7};
    CHECK_OK(ramet_table_add_column(table, &type, &seven, NULL, NULL, NULL, &test_err));
    CHECK_OK(ramet_table_widen_column(table, "n", &type, NULL, NULL, &test_err));
    type.name = NULL;
    type.release(&type);
    CHECK_OK(ramet_table_drop_column(table, "gone", NULL, NULL, &test_err));
}

static void write_checkpoint(ramet_store *store) {
    rt_snapshot *snapshot;
    CHECK_OK(rt_store_snapshot(store, true, &snapshot, &test_err));
    CHECK_OK(rt_checkpoint_write(store->branch->repo, snapshot, true, &test_err));
    rt_unref(snapshot);
}

static void merge_side(ramet_store *store) {
    ramet_store *side;
    ramet_table *table;
    CHECK_OK(ramet_store_branch(store, "side", &side, &test_err));
    CHECK_OK(ramet_table_open(side, "t", &table, &test_err));
    upsert(table, RAMET_INSERT, "[{\"k\":7,\"n\":4}]");
    ramet_table_close(table);
    ramet_store_close(side);
    CHECK_OK(ramet_store_merge(store, "side", RAMET_MERGE_ERROR, NULL, NULL, NULL, &test_err));
}

static void write_history(ramet_store *store) {
    static const char *const KEY[] = {"k"};
    static const ramet_blob_column BLOBS[] = {{"b", true, 4, 16, .no_dedup = false},
                                              {"c.f", true, 4, 16, .no_dedup = false}};
    ramet_table *t =
        create(store, "t", "+s(k=l! n=i s=u b=U v=+l(f) gone=c{u} c=+l(+s(f=U)))",
               RAMET_OPTIONS(ramet_table_options, .key = KEY, .key_count = 1, .blobs = BLOBS,
                             .blob_count = 2, .format = RAMET_FORMAT_ARROW));
    CHECK_OK(ramet_table_create_index(t, "n", RAMET_INDEX_BTREE, NULL, NULL, &test_err));
    CHECK_OK(ramet_table_create_index(t, "s", RAMET_INDEX_TEXT, NULL, NULL, &test_err));
    upsert(t, RAMET_INSERT,
           "[{\"k\":5,\"n\":1,\"s\":\"red cat\",\"b\":\"tiny\",\"v\":[1.5],\"gone\":\"x\"},"
           "{\"k\":2,\"n\":2,\"b\":\"in a pack\",\"c\":[null,{},{\"f\":\"packed too\"}]},"
           "{\"k\":9,\"b\":\"an object of its own\"}]");
    ramet_table *u = create(store, "u", "+s(n=i)", NULL);
    upsert(u, RAMET_INSERT, "[{\"n\":1},{\"n\":null}]");
    CHECK_OK(ramet_store_flush(store, NULL, &test_err));
    CHECK_OK(ramet_store_tag(store, "tag", NULL, &test_err));
    CHECK_OK(ramet_store_fork(store, "side", NULL, NULL, &test_err));
    CHECK_OK(ramet_store_fork(store, "old", NULL, NULL, &test_err));
    CHECK_OK(ramet_store_delete_branch(store, "old", &test_err));
    CHECK_OK(ramet_store_tag(store, "brief", NULL, &test_err));
    CHECK_OK(ramet_store_delete_tag(store, "brief", &test_err));
    upsert(t, RAMET_UPSERT, "[{\"k\":2,\"s\":\"cat\"},{\"k\":3,\"n\":1,\"b\":\"in the log\"}]");
    alter(t);
    CHECK_OK(ramet_store_rename_table(store, "u", "w", NULL, NULL, &test_err));
    ramet_table_close(create(store, "x", "+s(n=i)", NULL));
    CHECK_OK(ramet_store_drop_table(store, "x", NULL, NULL, &test_err));
    merge_side(store);
    write_checkpoint(store);
    CHECK_OK(delete_where(t, "k = 9"));
    upsert(u, RAMET_INSERT, "[{\"n\":3}]");
    CHECK_OK(ramet_store_tag(store, "late", NULL, &test_err));
    CHECK_OK(delete_where(t, "k = 3"));
    CHECK_OK(ramet_store_restore(store, "late", NULL, NULL, &test_err));
    CHECK_OK(ramet_store_cleanup(store, NULL, NULL, &test_err));
    ramet_table_close(t);
    ramet_table_close(u);
}

const fuzz_file *fuzz_store_make(size_t *count) {
    sim_storage *sim = sim_new(1);
    ramet_store *store;
    CHECK_OK(open_store(FUZZ_STORE, true, &store));
    write_history(store);
    ramet_store_close(store);
    for (const char *path; (path = sim_path(sim, FUZZ_STORE, files.count));) {
        rt_bytes bytes = sim_get(sim, path);
        bytes.data = (const uint8_t *)rt_arena_copy(&arena, bytes);
        CHECK(rt_vec_push(&files, (fuzz_file){rt_arena_copy(&arena, rt_str(path)), bytes}));
    }
    sim_free(sim);
    *count = files.count;
    return files.items;
}

sim_storage *fuzz_store_copy(const char *without) {
    sim_storage *sim = sim_new(1);
    for (const fuzz_file *file = files.items; file < files.items + files.count; file++) {
        if (!strstr(file->path, without) && !strstr(file->path, "/lock"))
            sim_set(sim, file->path, file->bytes);
    }
    return sim;
}

static void scan(ramet_table *table, const ramet_read_options *options) {
    struct ArrowArrayStream rows;
    if (ramet_table_scan(table, options, &rows, &test_err) == RAMET_OK) fuzz_use_rows(&rows);
}

static void use_keyed(ramet_table *table) {
    static const char *const COLUMNS[] = {"k", "b", "c"};
    static const ramet_value KEYS[] = {{.kind = RAMET_VALUE_INT, .as.integer = 5},
                                       {.kind = RAMET_VALUE_INT, .as.integer = 3}};
    scan(table, RAMET_OPTIONS(ramet_read_options, .columns = COLUMNS, .column_count = 3));
    scan(table, RAMET_OPTIONS(ramet_read_options, .where = "n = 1"));
    struct ArrowArrayStream rows;
    if (ramet_table_get_many(table, KEYS, 2, NULL, &rows, &test_err) == RAMET_OK)
        fuzz_use_rows(&rows);
    if (ramet_table_take(table, (int64_t[]){1, 0}, 2, NULL, &rows, &test_err) == RAMET_OK)
        fuzz_use_rows(&rows);
    if (ramet_table_search(table, RAMET_OPTIONS(ramet_search_options, .text = "cat"), NULL, &rows,
                           &test_err) == RAMET_OK) {
        fuzz_use_rows(&rows);
    }
}

static void use_table(ramet_store *store, const char *name, bool write) {
    ramet_table *table;
    if (ramet_table_open(store, name, &table, &test_err) != RAMET_OK) return;
    scan(table, NULL);
    if (strcmp(name, "t") == 0) use_keyed(table);
    if (write) (void)delete_where(table, "n = 1");
    ramet_table_close(table);
}

static void use_reports(ramet_store *store) {
    char *reports[4] = {0};
    (void)ramet_store_stats(store, &reports[0], &test_err);
    (void)ramet_store_branches(store, &reports[1], &test_err);
    (void)ramet_store_tags(store, &reports[2], &test_err);
    (void)ramet_store_log(store, 2, &reports[3], &test_err);
    for (size_t i = 0; i < RT_COUNT(reports); i++) ramet_free(reports[i]);
}

void fuzz_store_use(sim_storage *sim, bool write, bool remote) {
    const char *uri = remote ? "s3://simulated/store" : FUZZ_STORE;
    if (remote) sim_copy(sim, FUZZ_STORE, uri);
    ramet_store *store;
    uint64_t version;
    if (open_store(uri, write, &store) == RAMET_OK) {
        if (ramet_store_version(store, &version, &test_err) == RAMET_OK) {
            use_table(store, "t", write);
            use_table(store, "w", write);
            use_reports(store);
        }
        static const char *const REFS[] = {"tag", "side"};
        for (size_t i = 0; write && i < RT_COUNT(REFS); i++) {
            ramet_store *past;
            if (ramet_store_at(store, REFS[i], &past, &test_err) != RAMET_OK) continue;
            use_table(past, "u", false);
            ramet_store_close(past);
        }
        if (write) (void)ramet_store_compact(store, NULL, &test_err);
        if (write) (void)ramet_store_fork(store, "new", NULL, NULL, &test_err);
        ramet_store_close(store);
    }
    sim_free(sim);
}
