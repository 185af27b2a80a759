/* Counting a merge's conflicts, and listing the first of them as JSON. */
#include "arrow/value.h"
#include "base/json.h"
#include "merge/parts.h"
#include "segment/read.h"

enum { LISTED_CONFLICTS = 1000, LISTED_BYTES = 1 << 20, LISTED_VALUE_BYTES = 1024 };

static const struct {
    const char *name;
    size_t state;
} MEMBERS[] = {{"base", RT_BASE}, {"ours", RT_OURS}, {"theirs", RT_THEIRS}};

/* False if the conflict is not to be listed. */
static bool open_entry(rt_merge *merge, const char *kind, const char *table) {
    if (merge->plan->policy != RAMET_MERGE_ERROR) return false;
    merge->conflict_count++;
    if (merge->listed_count == LISTED_CONFLICTS || merge->conflicts.len > LISTED_BYTES)
        return false;
    if (merge->listed_count++ == 0) rt_json_open(&merge->conflicts, NULL, '[');
    rt_json_open(&merge->conflicts, NULL, '{');
    rt_json_string(&merge->conflicts, "table", table);
    rt_json_string(&merge->conflicts, "kind", kind);
    return true;
}

void rt_conflict_in_schema(rt_merge *merge, const char *kind, const char *table, const char *column,
                           const char *const values[RT_BASE + 1]) {
    if (!open_entry(merge, kind, table)) return;
    rt_buf *json = &merge->conflicts;
    rt_json_string(json, "key", NULL);
    rt_json_string(json, "column", column);
    for (size_t i = 0; i < RT_COUNT(MEMBERS); i++) {
        rt_json_string(json, MEMBERS[i].name, values[MEMBERS[i].state]);
    }
    rt_json_close(json, '}');
}

static void put_size(uint64_t bytes, const char *name, rt_buf *json) {
    rt_json_open(json, name, '{');
    rt_json_uint(json, "bytes", bytes);
    rt_json_close(json, '}');
}

/* A payload, or a value of more than `limit` bytes, shows only its size. */
static ramet_status put_value(const rt_column_def *column, const rt_column *values, size_t row,
                              size_t limit, const char *name, rt_buf *json, ramet_error *err) {
    rt_arena arena = {0};
    ramet_value value;
    ramet_status status = rt_column_value(values, row, &arena, &value, err);
    if (status == RAMET_OK && column->blob) rt_blob_outline(values->type, &value);
    if (status == RAMET_OK && rt_value_bytes(&value) > limit) {
        put_size(rt_value_bytes(&value), name, json);
    } else if (status == RAMET_OK) {
        rt_value_json(&value, name, json);
    }
    rt_arena_release(&arena);
    return status;
}

static ramet_status put_cell(rt_side_rows rows, size_t row, size_t column, const char *name,
                             rt_buf *json, ramet_error *err) {
    const rt_table *table = rows.side->table;
    const rt_column_def *definition = &rows.side->definitions[column];
    size_t limit = rt_schema_is_key(table->schema, definition) ? SIZE_MAX : LISTED_VALUE_BYTES;
    rt_pick pick = rows.picks[row];
    rt_run_reader reader = rt_run_reader_of(rows.side->bases, table->runs.items[pick.part]);
    rt_column *holder = NULL;
    size_t index;
    ramet_status status = rt_run_cell(&reader, definition, pick.row, &holder, &index, err);
    if (status == RAMET_OK) status = put_value(definition, holder, index, limit, name, json, err);
    rt_unref(holder);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status put_key(const rt_schema *schema, rt_side_rows rows, size_t row, rt_buf *json,
                            ramet_error *err) {
    bool composite = schema->key_count > 1;
    ramet_status status = RAMET_OK;
    if (composite) rt_json_open(json, "key", '[');
    for (size_t i = 0; i < schema->key_count && status == RAMET_OK; i++) {
        status = put_cell(rows, row, (size_t)(schema->key[i] - schema->columns),
                          composite ? NULL : "key", json, err);
    }
    if (composite) rt_json_close(json, ']');
    return status;
}

static ramet_status put_side(rt_side_rows rows, size_t row, size_t column, const char *name,
                             rt_buf *json, ramet_error *err) {
    if (!rt_pick_found(rows.picks[row])) {
        rt_json_string(json, name, NULL);
        return RAMET_OK;
    }
    if (column != RT_WHOLE_ROW) return put_cell(rows, row, column, name, json, err);
    ramet_status status = RAMET_OK;
    rt_json_open(json, name, '{');
    for (size_t i = 0; i < rows.side->width && status == RAMET_OK; i++) {
        if (!rt_side_has(rows.side, i)) continue;
        status = put_cell(rows, row, i, rows.side->definitions[i].field.name, json, err);
    }
    rt_json_close(json, '}');
    return status;
}

ramet_status rt_conflict_in_row(rt_merge *merge, const char *kind, const rt_schema *schema,
                                const rt_side_rows *rows, size_t row, size_t column,
                                ramet_error *err) {
    if (!open_entry(merge, kind, schema->name)) return RAMET_OK;
    rt_buf *json = &merge->conflicts;
    size_t holder = rt_pick_found(rows[RT_OURS].picks[row]) ? RT_OURS : RT_THEIRS;
    ramet_status status = put_key(schema, rows[holder], row, json, err);
    rt_json_string(json, "column",
                   column == RT_WHOLE_ROW ? NULL : schema->columns[column].field.name);
    for (size_t i = 0; i < RT_COUNT(MEMBERS) && status == RAMET_OK; i++) {
        status = put_side(rows[MEMBERS[i].state], row, column, MEMBERS[i].name, json, err);
    }
    rt_json_close(json, '}');
    return status;
}
