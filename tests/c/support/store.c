#include "support/store.h"

#include "arrow/bridge.h"

static void create_table(ramet_store *store) {
    const rt_field fields[] = {{"id", rt_type_of(RT_INT64), false, {0}},
                               {"x", rt_type_of(RT_INT64), true, {0}},
                               {"v", rt_type_of(RT_BINARY), true, {0}}};
    rt_field root = {.name = ""};
    struct ArrowSchema schema;
    CHECK_OK(rt_struct_type(fields, RT_COUNT(fields), &root.type, &test_err));
    CHECK_OK(rt_field_export(&root, &schema, &test_err));
    const char *key = "id";
    const ramet_blob_column blob = {.column = "v"};
    CHECK_OK(
        ramet_store_create_table(store, "t", &schema,
                                 RAMET_OPTIONS(ramet_table_options, .key = &key, .key_count = 1,
                                               .blobs = &blob, .blob_count = 1),
                                 NULL, NULL, &test_err));
    schema.release(&schema);
    rt_unref(root.type);
}

test_store test_store_open(const char *uri, const ramet_open_options *options) {
    test_store open = {0};
    CHECK_OK(ramet_store_open(uri, options, &open.store, &test_err));
    if (ramet_table_open(open.store, "t", &open.table, NULL) == RAMET_OK) return open;
    create_table(open.store);
    CHECK_OK(ramet_table_open(open.store, "t", &open.table, &test_err));
    return open;
}

void test_store_close(test_store *open) {
    ramet_table_close(open->table);
    ramet_store_close(open->store);
    *open = (test_store){0};
}

static uint8_t payload_byte(int64_t x, size_t index) {
    return (uint8_t)(((uint64_t)x >> (index % 4 * 8)) + index / 4);
}

ramet_status test_store_put(ramet_table *table, int64_t first, size_t count, int64_t x,
                            size_t size) {
    uint8_t *payload = rt_malloc(size);
    ramet_value *rows = rt_calloc(count, 4 * sizeof *rows);
    CHECK(payload && rows);
    for (size_t i = 0; i < size; i++) payload[i] = payload_byte(x, i);
    for (size_t i = 0; i < count; i++) {
        ramet_value *items = rows + count + 3 * i;
        items[0] = test_int(first + (int64_t)i, "id");
        items[1] = test_int(x, "x");
        items[2] = (ramet_value){size ? RAMET_VALUE_BINARY : RAMET_VALUE_NULL, "v",
                                 .as.bytes = {payload, size}};
        rows[i] = (ramet_value){.kind = RAMET_VALUE_STRUCT, .as.list = {items, 3}};
    }
    ramet_status status =
        ramet_table_write_rows(table, RAMET_UPSERT, rows, count, NULL, NULL, &test_err);
    rt_free(rows);
    rt_free(payload);
    return status;
}

static const char *const READ_COLUMNS[] = {"x", "v"};
static const ramet_read_options READ = {
    .size = sizeof READ, .columns = READ_COLUMNS, .column_count = 2};

/* Gives the payload's size. */
static size_t check_payload(const ramet_value *row) {
    const ramet_value *items = row->as.list.items;
    if (items[1].kind == RAMET_VALUE_NULL) return 0;
    const uint8_t *payload = items[1].as.bytes.data;
    for (size_t i = 0; i < items[1].as.bytes.len; i++)
        CHECK(payload[i] == payload_byte(items[0].as.integer, i));
    return items[1].as.bytes.len;
}

void test_store_expect(ramet_table *table, int64_t key, int64_t x, size_t size) {
    ramet_value wanted = test_int(key, NULL);
    ramet_row *row;
    CHECK_OK(ramet_table_get(table, &wanted, &READ, &row, &test_err));
    CHECK(row && ramet_row_value(row)->as.list.items[0].as.integer == x);
    CHECK(check_payload(ramet_row_value(row)) == size);
    ramet_row_close(row);
}

ramet_status test_store_sum(ramet_table *table, int64_t *sum) {
    struct ArrowArrayStream stream;
    ramet_cursor *cursor = NULL;
    *sum = 0;
    ramet_status status = ramet_table_scan(table, &READ, &stream, &test_err);
    if (status == RAMET_OK) status = ramet_cursor_open(&stream, &cursor, &test_err);
    while (status == RAMET_OK) {
        const ramet_value *row = NULL;
        status = ramet_cursor_next(cursor, &row, &test_err);
        if (status != RAMET_OK || !row) break;
        check_payload(row);
        *sum += row->as.list.items[0].as.integer;
    }
    ramet_cursor_close(cursor);
    return status;
}
