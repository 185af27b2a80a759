#include "searched.h"

#include "arrow/bridge.h"

static void create_table(ramet_store *store) {
    const rt_field item = {.name = "item", .type = rt_type_of(RT_FLOAT32)};
    rt_field fields[] = {{.name = "id", .type = rt_type_of(RT_INT64)},
                         {.name = "body", .type = rt_type_of(RT_STRING)},
                         {.name = "v"}};
    rt_field field = {.name = ""};
    struct ArrowSchema schema;
    const rt_type vector = {.id = RT_FIXED_LIST, .size = 2, .child_count = 1, .children = &item};
    CHECK_OK(rt_type_new(&vector, &fields[2].type, &test_err));
    CHECK_OK(rt_struct_type(fields, RT_COUNT(fields), &field.type, &test_err));
    CHECK_OK(rt_field_export(&field, &schema, &test_err));
    const char *key = "id";
    CHECK_OK(ramet_store_create_table(
        store, "t", &schema, RAMET_OPTIONS(ramet_table_options, .key = &key, .key_count = 1), NULL,
        NULL, &test_err));
    schema.release(&schema);
    rt_unref(field.type);
    rt_unref(fields[2].type);
}

ramet_table *test_searched_table(const char *uri, ramet_store **store) {
    ramet_table *table = NULL;
    CHECK_OK(ramet_store_open(uri, RAMET_OPTIONS(ramet_open_options, .no_auto_maintain = true),
                              store, &test_err));
    create_table(*store);
    CHECK_OK(ramet_table_open(*store, "t", &table, &test_err));
    return table;
}

void test_searched_insert(ramet_table *table, int64_t id, const char *body) {
    const float vector[] = {(float)id, 0};
    const ramet_value fields[] = {{RAMET_VALUE_INT, "id", .as.integer = id},
                                  {RAMET_VALUE_STRING, "body", .as.bytes = {body, strlen(body)}},
                                  {RAMET_VALUE_NUMBERS, "v", .as.numbers = {vector, 2, 'f'}}};
    const ramet_value row = {RAMET_VALUE_STRUCT, .as.list = {fields, RT_COUNT(fields)}};
    CHECK_OK(ramet_table_write_rows(table, RAMET_UPSERT, &row, 1, NULL, NULL, &test_err));
}

void test_searched_grid(ramet_store *store, ramet_table *table) {
    static float vectors[TEST_GRID_ROWS][2];
    static ramet_value fields[TEST_GRID_ROWS][3];
    static ramet_value rows[TEST_GRID_ROWS];
    for (int n = 0; n < TEST_GRID_ROWS; n++) {
        int line = n / 10 % 10;
        vectors[n][0] = (float)(n % 10);
        vectors[n][1] = (float)line;
        fields[n][0] = (ramet_value){RAMET_VALUE_INT, "id", .as.integer = n};
        fields[n][1] = (ramet_value){RAMET_VALUE_STRING, "body", .as.bytes = {"", 0}};
        fields[n][2] = (ramet_value){RAMET_VALUE_NUMBERS, "v", .as.numbers = {vectors[n], 2, 'f'}};
        rows[n] = (ramet_value){RAMET_VALUE_STRUCT, .as.list = {fields[n], 3}};
    }
    CHECK_OK(
        ramet_table_write_rows(table, RAMET_INSERT, rows, TEST_GRID_ROWS, NULL, NULL, &test_err));
    CHECK_OK(ramet_store_flush(store, NULL, &test_err));
}
