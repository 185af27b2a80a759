/* The table "t" has the key `id`, the numbers `x` and `y`, and the blob `v`. Its limits are so low
 * that payloads of a few hundred bytes reach every placement. */
#include <stdio.h>

#include "arrow/appender.h"
#include "arrow/bridge.h"
#include "support/row_stream.h"
#include "support/sim_run.h"
#include "support/store.h"

enum { FIELDS = 1 + SIM_COLUMNS, INLINE_BYTES = 16, PACKED_BYTES = 200, MAX_PAYLOAD = 400 };

static const char *const NAMES[FIELDS] = {"id", "x", "y", "v"};
static const ramet_read_options EVERY_COLUMN = {
    .size = sizeof EVERY_COLUMN, .columns = NAMES, .column_count = FIELDS};

static size_t make_payload(uint32_t number, uint8_t bytes[MAX_PAYLOAD]) {
    static const size_t SIZES[] = {8, 60, 180, MAX_PAYLOAD};
    size_t size = SIZES[number % RT_COUNT(SIZES)];
    for (uint32_t i = 0; i < size / sizeof number; i++) {
        uint32_t word = number * (i + 1);
        memcpy(bytes + i * sizeof word, &word, sizeof word);
    }
    return size;
}

static struct ArrowSchema schema_of(uint32_t columns) {
    rt_field fields[FIELDS] = {{NAMES[0], rt_type_of(RT_INT64), false, {0}}};
    size_t count = 1;
    for (size_t i = 0; i < SIM_COLUMNS; i++) {
        if (!(columns >> i & 1)) continue;
        fields[count++] = (rt_field){
            NAMES[1 + i], rt_type_of(i == SIM_PAYLOAD ? RT_BINARY : RT_INT64), true, {0}};
    }
    rt_field root = {.name = ""};
    struct ArrowSchema schema;
    CHECK_OK(rt_struct_type(fields, count, &root.type, &test_err));
    CHECK_OK(rt_field_export(&root, &schema, &test_err));
    rt_unref(root.type);
    return schema;
}

ramet_status sim_create_table(sim_actor *actor, ramet_store *store, const char *name,
                              ramet_format format) {
    struct ArrowSchema schema = schema_of(UINT32_MAX);
    const ramet_blob_column blob = {"v", true, INLINE_BYTES, PACKED_BYTES, .no_dedup = false};
    const ramet_table_options options = {sizeof options, NAMES, 1, &blob, 1, format};
    ramet_status status =
        ramet_store_create_table(store, name, &schema, &options, NULL, NULL, &actor->err);
    schema.release(&schema);
    return status;
}

/* The rows of a change, and their keys. */
typedef struct {
    size_t count;
    ramet_value keys[SIM_KEYS];
    ramet_value rows[SIM_KEYS];
    ramet_value fields[SIM_KEYS][FIELDS];
    uint8_t payloads[SIM_KEYS][MAX_PAYLOAD];
} values;

static void make_values(const sim_change *change, values *out) {
    out->count = 0;
    for (int64_t key = 0; key < SIM_KEYS; key++) {
        if (!(change->keys >> key & 1)) continue;
        size_t index = out->count++;
        ramet_value *fields = out->fields[index];
        size_t count = 0;
        out->keys[index] = fields[count++] = test_int(key, NAMES[0]);
        for (size_t i = 0; i < SIM_COLUMNS; i++) {
            uint32_t cell = change->rows.of[key].cells[i];
            if (!(change->columns >> i & 1)) continue;
            ramet_value *field = &fields[count++];
            *field = test_int(cell, NAMES[1 + i]);
            if (!cell) field->kind = RAMET_VALUE_NULL;
            if (!cell || i != SIM_PAYLOAD) continue;
            field->kind = RAMET_VALUE_BINARY;
            field->as.bytes.data = out->payloads[index];
            field->as.bytes.len = make_payload(cell, out->payloads[index]);
        }
        out->rows[index] = (ramet_value){.kind = RAMET_VALUE_STRUCT, .as.list = {fields, count}};
    }
}

struct ArrowArrayStream sim_stream_of(const sim_change *change, size_t count) {
    values given;
    make_values(change, &given);
    struct ArrowSchema schema = schema_of(change->columns);
    struct ArrowArrayStream stream =
        test_stream_of(&schema, given.rows, given.count, RT_MAX(count, given.count));
    schema.release(&schema);
    return stream;
}

typedef struct {
    sim_actor *actor;
    uint32_t salt;
} filling;

/* A slow function, as those of real fills are. */
static ramet_status fill_y(void *context, struct ArrowSchema *schema, struct ArrowArray *batch,
                           struct ArrowSchema *out_type, struct ArrowArray *out_values,
                           ramet_error *err) {
    const filling *job = context;
    const struct ArrowArray *input = batch->children[0];
    const int64_t *x = (const int64_t *)input->buffers[1] + input->offset + batch->offset;
    const rt_field field = {NAMES[1 + SIM_Y], rt_type_of(RT_INT64), true, {0}};
    rt_column *appender = NULL;
    rt_column *column = NULL;
    CHECK_OK(rt_appender_new(field.type, (size_t)batch->length, &appender, err));
    for (int64_t i = 0; i < batch->length; i++) {
        ramet_value y = test_int(sim_filled(job->salt, (uint32_t)x[i]), NULL);
        CHECK_OK(rt_appender_add(appender, &field, &y, err));
    }
    CHECK_OK(rt_appender_finish(appender, RAMET_OK, &column, err));
    CHECK_OK(rt_field_export(&field, out_type, err));
    CHECK_OK(rt_column_export(column, out_values, err));
    rt_unref(column);
    batch->release(batch);
    schema->release(schema);
    if (sim_one_in(job->actor->run, 3)) sim_stall(job->actor);
    return RAMET_OK;
}

ramet_status sim_send_change(sim_actor *actor, ramet_table *table, const sim_change *change,
                             const ramet_write_options *options, ramet_commit *commit) {
    if (change->kind == SIM_FILL) {
        return ramet_table_fill_column(table, NAMES[1 + SIM_Y], &NAMES[1 + SIM_X], 1, fill_y,
                                       &(filling){actor, change->salt}, options, commit,
                                       &actor->err);
    }
    values given;
    make_values(change, &given);
    if (change->kind == SIM_INSERT || change->kind == SIM_UPSERT) {
        ramet_write_mode mode = change->kind == SIM_INSERT ? RAMET_INSERT : RAMET_UPSERT;
        if (!sim_one_in(actor->run, 4)) {
            return ramet_table_write_rows(table, mode, given.rows, given.count, options, commit,
                                          &actor->err);
        }
        struct ArrowArrayStream rows = sim_stream_of(change, 0);
        return ramet_table_write(table, mode, &rows, options, commit, &actor->err);
    }
    ramet_selection chosen = {sizeof chosen, .keys = given.keys, .key_count = given.count};
    if (given.count == 1)
        chosen = (ramet_selection){sizeof chosen, "id = ?", given.keys, .param_count = 1};
    const sim_filter *filter = &change->filter;
    const ramet_value bounds[] = {test_int(filter->low, NULL), test_int(filter->end, NULL)};
    const char *name = NAMES[(1 + filter->column) % FIELDS];
    char where[32];
    (void)snprintf(where, sizeof where, "%s >= ? AND %s < ?", name, name);
    if (filter->end) chosen = (ramet_selection){sizeof chosen, where, bounds, .param_count = 2};
    if (change->kind == SIM_DELETE)
        return ramet_table_delete(table, &chosen, options, commit, &actor->err);
    ramet_value settings = given.rows[0];
    settings.as.list.items++;
    settings.as.list.count--;
    return ramet_table_update(table, &settings, &chosen, options, commit, &actor->err);
}

static sim_row row_of(sim_actor *actor, const ramet_value *value) {
    const ramet_value *cells = value->as.list.items + 1;
    sim_row row = {.present = true};
    for (size_t i = 0; i < SIM_PAYLOAD; i++) {
        if (cells[i].kind != RAMET_VALUE_NULL) row.cells[i] = (uint32_t)cells[i].as.integer;
    }
    if (cells[SIM_PAYLOAD].kind == RAMET_VALUE_NULL) return row;
    rt_bytes got = {cells[SIM_PAYLOAD].as.bytes.data, cells[SIM_PAYLOAD].as.bytes.len};
    uint8_t wanted[MAX_PAYLOAD];
    rt_copy(&row.cells[SIM_PAYLOAD], got.data, RT_MIN(got.len, sizeof(uint32_t)));
    if (!rt_bytes_equal(got, (rt_bytes){wanted, make_payload(row.cells[SIM_PAYLOAD], wanted)})) {
        sim_fail(actor->run, "a payload has bytes that nobody wrote");
    }
    return row;
}

ramet_status sim_scan(sim_actor *actor, ramet_table *table, bool pauses, sim_rows *out,
                      uint64_t *order) {
    struct ArrowArrayStream stream;
    ramet_cursor *cursor = NULL;
    *out = (sim_rows){0};
    *order = 1;
    uint64_t pause_at = pauses ? sim_below(actor->run, 3) : UINT64_MAX;
    ramet_status status = ramet_table_scan(table, &EVERY_COLUMN, &stream, &actor->err);
    if (status == RAMET_OK) status = ramet_cursor_open(&stream, &cursor, &actor->err);
    for (uint64_t count = 0; status == RAMET_OK; count++) {
        const ramet_value *row = NULL;
        if (count == pause_at) sim_stall(actor);
        status = ramet_cursor_next(cursor, &row, &actor->err);
        if (status != RAMET_OK || !row) break;
        uint64_t key = (uint64_t)row->as.list.items[0].as.integer;
        if (key >= SIM_KEYS || out->of[key].present) {
            sim_fail(actor->run, "a scan gives key %" PRIu64 " once too often", key);
            break;
        }
        out->of[key] = row_of(actor, row);
        *order = *order * 31 + key;
    }
    ramet_cursor_close(cursor);
    return status;
}

ramet_status sim_get_row(sim_actor *actor, ramet_table *table, size_t key, sim_row *out) {
    ramet_value wanted = test_int((int64_t)key, NULL);
    ramet_row *row = NULL;
    ramet_status status = ramet_table_get(table, &wanted, &EVERY_COLUMN, &row, &actor->err);
    *out = row ? row_of(actor, ramet_row_value(row)) : (sim_row){0};
    ramet_row_close(row);
    return status;
}
