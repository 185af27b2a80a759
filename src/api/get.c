/* Reading one row as values, which point into the cached columns that hold them. */
#include "api/handles.h"
#include "base/text.h"
#include "blob/read.h"
#include "read/lookup.h"
#include "segment/read.h"

struct ramet_row {
    rt_object object;
    ramet_value value;
    const rt_schema *schema; /* Holds the names. */
    rt_arena arena;
    size_t count;
    void **holders; /* These, and a row of each, follow the items in the same allocation. */
    ramet_value items[];
};

static void destroy_row(void *object) {
    ramet_row *row = object;
    for (size_t i = 0; i < row->count; i++) rt_unref(row->holders[i]);
    rt_arena_release(&row->arena);
    rt_unref(row->schema);
}

const ramet_value *ramet_row_value(const ramet_row *row) { return &row->value; }

void ramet_row_close(ramet_row *row) { rt_unref(row); }

/* Puts the payload in place of the descriptor in `*holder`. */
static ramet_status read_payload(const rt_bases *bases, const rt_column_def *column, void **holder,
                                 size_t index, ramet_value *out, ramet_error *err) {
    const rt_column *descriptors = *holder;
    rt_descriptor blob;
    ramet_status status = rt_descriptor_at(descriptors, index, &blob, err);
    if (status != RAMET_OK) return status;
    if (blob.kind != RT_BLOB_INLINE) {
        rt_buffer payload = {0};
        status = rt_buffer_new(blob.size, &payload, err);
        if (status == RAMET_OK)
            status = rt_blob_read(bases, &blob, 0, payload.data, payload.len, err);
        blob.data = (rt_bytes){payload.data, payload.len};
        rt_unref(descriptors);
        *holder = payload.owner;
    }
    bool is_text = rt_is_string(column->field.type->id);
    if (status == RAMET_OK && is_text && !rt_utf8_valid(blob.data)) {
        status = rt_fail(err, RAMET_CORRUPT, "the payload is not UTF-8");
    }
    *out = (ramet_value){.kind = is_text ? RAMET_VALUE_STRING : RAMET_VALUE_BINARY,
                         .as.bytes = {blob.data.data, blob.data.len}};
    if (status != RAMET_OK) rt_error_prefix(err, "column \"%s\"", column->field.name);
    return rt_expired_if_gone(status, err);
}

/* Replaces `*holder` by its one row `index`, with the payloads inside it. */
static ramet_status read_nested(const rt_bases *bases, const rt_column_def *column,
                                rt_column **holder, size_t *index, ramet_error *err) {
    rt_column *all = *holder;
    rt_column *stored = NULL;
    ramet_status status = rt_column_slice(all, *index, 1, &stored, err);
    if (status == RAMET_OK)
        status = rt_blob_resolve(bases, stored, column->field.type, holder, err);
    if (status == RAMET_OK) rt_unref(all);
    if (status != RAMET_OK) rt_error_prefix(err, "column \"%s\"", column->field.name);
    rt_unref(stored);
    *index = 0;
    return rt_expired_if_gone(status, err);
}

static ramet_status read_cells(ramet_row *row, rt_run_reader *reader, const rt_columns *columns,
                               uint32_t at, ramet_error *err) {
    size_t *indices = (size_t *)(row->holders + row->count);
    ramet_status status =
        rt_run_cells(reader, columns, at, (rt_column **)row->holders, indices, err);
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        const rt_column_def *column = columns->items[i];
        rt_column *holder = row->holders[i];
        size_t index = indices[i];
        bool is_leaf = column->blob && rt_is_descriptor(holder->type);
        if (column->blob && !is_leaf)
            status = read_nested(reader->bases, column, &holder, &index, err);
        row->holders[i] = holder;
        if (status != RAMET_OK) break;
        status =
            is_leaf && rt_column_valid(holder, index)
                ? read_payload(reader->bases, column, &row->holders[i], index, &row->items[i], err)
                : rt_column_value(holder, index, &row->arena, &row->items[i], err);
        row->items[i].name = column->field.name;
    }
    return status;
}

static ramet_status read_row(const rt_bases *bases, const rt_table *table,
                             const rt_columns *columns, rt_pick pick, ramet_row **out,
                             ramet_error *err) {
    size_t count = columns->count;
    ramet_row *row = rt_object_new(
        sizeof *row + count * (sizeof *row->items + sizeof(void *) + sizeof(size_t)), destroy_row);
    if (!row) return rt_no_memory(err);
    row->value = (ramet_value){.kind = RAMET_VALUE_STRUCT, .as.list = {row->items, count}};
    row->schema = rt_ref(table->schema);
    row->holders = (void **)(row->items + count);
    row->count = count;
    rt_run_reader reader = rt_run_reader_of(bases, table->runs.items[pick.part]);
    ramet_status status = read_cells(row, &reader, columns, pick.row, err);
    rt_run_reader_release(&reader);
    if (status == RAMET_OK) {
        *out = row;
    } else {
        rt_unref(row);
    }
    return status;
}

typedef struct {
    ramet_read_options options;
    const ramet_value *key;
    ramet_row **out;
} getting;

static ramet_status get(void *context, const rt_snapshot *snapshot, const rt_table *table,
                        ramet_error *err) {
    const getting *job = context;
    rt_columns columns = {0};
    rt_pick pick;
    ramet_status status = rt_columns_named(&columns, table->schema, job->options.columns,
                                           job->options.column_count, err);
    if (status == RAMET_OK)
        status = rt_table_locate_values(snapshot->bases, table, job->key, 1, false, &pick, err);
    if (status == RAMET_OK && pick.part == RT_NO_PART) {
        *job->out = NULL;
    } else if (status == RAMET_OK) {
        status = read_row(snapshot->bases, table, &columns, pick, job->out, err);
    }
    rt_free(columns.items);
    return status;
}

ramet_status ramet_table_get(ramet_table *table, const ramet_value *key,
                             const ramet_read_options *options, ramet_row **out, ramet_error *err) {
    getting job = {.key = key, .out = out};
    ramet_status status = key ? rt_options(options, &job.options, err)
                              : rt_fail(err, RAMET_INVALID, "the key is missing");
    if (status == RAMET_OK && job.options.where) {
        status = rt_fail(err, RAMET_INVALID, "a fetch by key takes no filter");
    }
    return status == RAMET_OK ? rt_table_read(table, get, &job, err) : status;
}
