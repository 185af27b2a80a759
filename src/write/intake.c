#include "write/intake.h"

#include "arrow/select.h"
#include "arrow/shape.h"
#include "arrow/value.h"
#include "base/env.h"
#include "blob/store.h"

static ramet_status blame(ramet_status status, const rt_column_def *column, uint64_t first_row,
                          size_t bad_row, ramet_error *err) {
    if (status != RAMET_OK && bad_row != SIZE_MAX) {
        rt_error_prefix(err, "column \"%s\", row %" PRIu64, column->field.name,
                        first_row + bad_row);
    } else if (status != RAMET_OK) {
        rt_error_prefix(err, "column \"%s\"", column->field.name);
    }
    return status;
}

/* A key's columns take no nulls, even if their fields were declared nullable. */
static rt_field input_field(const rt_schema *schema, const rt_column_def *column) {
    rt_field field = column->field;
    field.nullable = field.nullable && !rt_schema_is_key(schema, column);
    return field;
}

ramet_status rt_store_values(const rt_destination *destination, const rt_column_def *column,
                             const ramet_value *const *values, size_t count, uint64_t first_row,
                             rt_column **out, ramet_error *err) {
    rt_field field = input_field(destination->schema, column);
    size_t bad_row = SIZE_MAX;
    ramet_status status = column->blob
                              ? rt_blob_store_values(destination->blobs, &field, column->leaves,
                                                     values, count, out, &bad_row, err)
                              : rt_column_from_values(&field, values, count, out, &bad_row, err);
    return blame(status, column, first_row, bad_row, err);
}

ramet_status rt_store_column(const rt_destination *destination, const rt_column_def *column,
                             const rt_column *input, uint64_t first_row, rt_column **out,
                             ramet_error *err) {
    rt_field field = input_field(destination->schema, column);
    size_t bad_row = SIZE_MAX;
    ramet_status status = column->blob
                              ? rt_blob_store_column(destination->blobs, &field, column->leaves,
                                                     input, out, &bad_row, err)
                              : rt_conform(input, &field, out, &bad_row, err);
    return blame(status, column, first_row, bad_row, err);
}

/* Rows that give the same columns, on their way to a writer. */
typedef struct {
    rt_intake *intake;
    rt_columns columns; /* In the schema's order. */
    size_t *sources;    /* For each, its place in the input; SIZE_MAX for fresh ids. */
    rt_column **values;
    rt_run_writer *writer;
    rt_id next_id;
    bool loose; /* Each row may give any of the optional columns. */
} feed;

/* 48 bits of milliseconds, 12 of their fraction and 36 random ones name a write; 32 count its rows.
 */
static ramet_status make_ids(feed *rows, const rt_type *type, size_t count, rt_column **out,
                             ramet_error *err) {
    ramet_status status = rt_column_new(type, count, out, err);
    if (status == RAMET_OK) status = rt_buffer_new(count * RT_ID_BYTES, &(*out)->values, err);
    uint8_t *ordinal = rows->next_id.bytes + RT_ID_BYTES - sizeof(uint32_t);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        uint32_t number = __builtin_bswap32(rt_load32(ordinal));
        if (number == 0) {
            rt_id timed = rt_id_timed();
            uint64_t time = __builtin_bswap64(rt_load64(timed.bytes));
            time = (time & ~(uint64_t)0xffff) | (time & 0xfff) << 4 | (timed.bytes[8] & 15);
            rt_store64(rows->next_id.bytes, __builtin_bswap64(time));
            memcpy(rows->next_id.bytes + 8, timed.bytes + 12, 4);
        }
        memcpy((*out)->values.data + i * RT_ID_BYTES, &rows->next_id, RT_ID_BYTES);
        rt_store32(ordinal, __builtin_bswap32(number + 1));
    }
    return status;
}

/* Whether leaving it out of a new row is the same as giving a null. */
static bool is_optional(const rt_schema *schema, const rt_column_def *column) {
    return column->field.nullable && !column->fallback && !rt_schema_is_key(schema, column);
}

/* Decides whether a column that the input leaves out is made, left out, or an error. */
static ramet_status leave_out(feed *rows, const rt_column_def *column, ramet_error *err) {
    const rt_schema *schema = rows->intake->destination->schema;
    if (column->hidden || (rows->loose && is_optional(schema, column))) {
        rows->sources[rows->columns.count] = column->hidden ? SIZE_MAX : 0;
        rows->columns.items[rows->columns.count++] = column;
    } else if (rt_schema_is_key(schema, column)) {
        return rt_fail(err, RAMET_INVALID, "row %" PRIu64 " lacks the key column \"%s\"",
                       rows->intake->rows, column->field.name);
    } else if (rows->intake->mode == RAMET_INSERT && rt_column_is_required(column)) {
        return rt_fail(err, RAMET_INVALID,
                       "row %" PRIu64
                       " lacks column \"%s\", which is not nullable and has no default",
                       rows->intake->rows, column->field.name);
    }
    return RAMET_OK;
}

typedef const char *(*name_fn)(const void *input, size_t index);

static ramet_status feed_start(feed *rows, rt_intake *intake, bool loose, const void *input,
                               size_t width, name_fn name_of, ramet_error *err) {
    const rt_schema *schema = intake->destination->schema;
    *rows = (feed){.intake = intake,
                   .loose = loose,
                   .sources = rt_calloc(schema->count, sizeof *rows->sources),
                   .values = rt_calloc(schema->count, sizeof *rows->values)};
    if (!rows->sources || !rows->values || !rt_vec_reserve(&rows->columns, schema->count)) {
        return rt_no_memory(err);
    }
    for (size_t i = 0; i < width; i++) {
        const rt_column_def *column;
        ramet_status status =
            rt_schema_find(schema, name_of(input, i), RAMET_INVALID, &column, err);
        if (status != RAMET_OK) return status;
        size_t *place = &rows->sources[column - schema->columns];
        if (*place)
            return rt_fail(err, RAMET_INVALID, "column \"%s\" is given twice", column->field.name);
        *place = i + 1;
    }
    for (size_t i = 0; i < schema->count; i++) {
        const rt_column_def *column = &schema->columns[i];
        size_t place = rows->sources[i];
        ramet_status status = place ? RAMET_OK : leave_out(rows, column, err);
        if (status != RAMET_OK) return status;
        if (!place) continue;
        intake->given_keys = intake->given_keys || column == schema->key[0];
        rows->sources[rows->columns.count] = place - 1;
        rows->columns.items[rows->columns.count++] = column;
    }
    return rt_run_writer_new(intake->destination, &rows->columns, intake->stamp, intake->may_log,
                             &rows->writer, err);
}

/* Hands `values`, with fresh ids where they are wanted, to the writer, and clears them. */
static ramet_status feed_batch(feed *rows, size_t count, ramet_status status, ramet_error *err) {
    for (size_t i = 0; i < rows->columns.count && status == RAMET_OK; i++) {
        if (rows->sources[i] != SIZE_MAX) continue;
        status = make_ids(rows, rows->columns.items[i]->field.type, count, &rows->values[i], err);
    }
    if (status == RAMET_OK) status = rows->writer->add(rows->writer, rows->values, err);
    for (size_t i = 0; i < rows->columns.count; i++) {
        rt_unref(rows->values[i]);
        rows->values[i] = NULL;
    }
    rows->intake->rows += count;
    return status;
}

static ramet_status feed_end(feed *rows, ramet_status status, ramet_error *err) {
    if (status == RAMET_OK) status = rows->writer->finish(rows->writer, &rows->intake->runs, err);
    rt_unref(rows->writer);
    rt_free(rows->values);
    rt_free(rows->sources);
    rt_free(rows->columns.items);
    return status;
}

static const char *field_name(const void *type, size_t index) {
    return ((const rt_type *)type)->children[index].name;
}

/* The writer waits for a group's worth of stored values, and descriptors are small. Were the other
 * columns shared with the input, it would keep all those payloads in memory meanwhile. */
static ramet_status let_go_of_payloads(feed *rows, ramet_error *err) {
    bool any = false;
    for (size_t i = 0; i < rows->columns.count; i++) any = any || rows->columns.items[i]->blob;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; any && i < rows->columns.count && status == RAMET_OK; i++) {
        rt_column *shared = rows->values[i];
        if (!shared || rows->columns.items[i]->blob) continue;
        rows->values[i] = NULL;
        status = rt_column_copy(shared, &rows->values[i], err);
        rt_unref(shared);
    }
    return status;
}

static ramet_status feed_columns(feed *rows, const rt_column *batch, ramet_error *err) {
    const rt_intake *intake = rows->intake;
    ramet_status status = RAMET_OK;
    if (batch->null_count > 0) status = rt_fail(err, RAMET_INVALID, "a whole row is null");
    for (size_t i = 0; i < rows->columns.count && status == RAMET_OK; i++) {
        if (rows->sources[i] == SIZE_MAX) continue;
        status =
            rt_store_column(intake->destination, rows->columns.items[i],
                            batch->children[rows->sources[i]], intake->rows, &rows->values[i], err);
    }
    if (status == RAMET_OK) status = let_go_of_payloads(rows, err);
    return feed_batch(rows, batch->length, status, err);
}

/* Logged rows stay in memory, so they must not share buffers that the user may change or free. */
static ramet_status detach(rt_run **slot, const rt_schema *schema, ramet_error *err) {
    rt_run *copy = NULL;
    rt_buf bytes = {0};
    ramet_status status = rt_run_encode(*slot, schema, &bytes, err);
    rt_in in = rt_in_of(rt_buf_bytes(&bytes));
    if (status == RAMET_OK) status = rt_run_decode(&in, schema, 0, &copy, err);
    if (status == RAMET_OK) {
        rt_unref(*slot);
        *slot = copy;
    }
    rt_buf_release(&bytes);
    return status;
}

/* Whether batches of `type` give just the feed's columns. If so, it reads them where they are. */
static bool follow_type(feed *rows, const rt_type *type) {
    size_t given = 0;
    for (size_t i = 0; i < rows->columns.count; i++) {
        if (rows->sources[i] == SIZE_MAX) continue;
        ptrdiff_t place =
            rt_type_find_from(type, rows->columns.items[i]->field.name, rows->sources[i]);
        if (place < 0) return false;
        rows->sources[i] = (size_t)place;
        given++;
    }
    return given == type->child_count;
}

static ramet_status end_batches(feed *rows, ramet_status status, ramet_error *err) {
    rt_intake *intake = rows->intake;
    if (!intake) return status;
    status = feed_end(rows, status, err);
    *rows = (feed){0};
    if (status != RAMET_OK || intake->runs.count == 0) return status;
    rt_run **last = &intake->runs.items[intake->runs.count - 1];
    return (*last)->logged ? detach(last, intake->destination->schema, err) : RAMET_OK;
}

/* Each change of columns starts a run, and a record takes only so many. */
enum { MOST_LOGGED_RUNS = 8 };

/* Makes the feed, which may be zeroed, ready for batches of `type`. */
static ramet_status meet_type(feed *rows, rt_intake *intake, const rt_type *type,
                              ramet_error *err) {
    rt_schema *grown = NULL;
    ramet_status status =
        intake->evolution ? rt_evolution_for_type(intake->evolution, type, &grown, err) : RAMET_OK;
    if (status == RAMET_OK && !grown && rows->intake && follow_type(rows, type)) return RAMET_OK;
    status = end_batches(rows, status, err);
    if (status == RAMET_OK && grown)
        status = rt_evolution_adopt(intake->evolution, rt_ref(grown), err);
    rt_unref(grown);
    if (status != RAMET_OK) return status;
    intake->may_log = intake->may_log && intake->runs.count < MOST_LOGGED_RUNS;
    return feed_start(rows, intake, false, type, type->child_count, field_name, err);
}

ramet_status rt_intake_stream(rt_intake *intake, rt_stream *rows, ramet_error *err) {
    const rt_type *type = NULL;
    feed input = {0};
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK) {
        rt_column *batch = NULL;
        status = rows->next(rows, &batch, err);
        if (!batch) break;
        if (batch->type != type) {
            rt_unref(type);
            type = rt_ref(batch->type);
            status = meet_type(&input, intake, type, err);
        }
        if (status == RAMET_OK) status = feed_columns(&input, batch, err);
        rt_unref(batch);
        if (status == RAMET_OK) status = rt_progress("write", intake->rows, 0, err);
    }
    rt_unref(type);
    return end_batches(&input, status, err);
}

static const char *item_name(const void *row, size_t index) {
    return ((const ramet_value *)row)->as.list.items[index].name;
}

/* The item of a struct with that name, which is most likely at `guess`; or NULL. */
static const ramet_value *find_item(const ramet_value *row, const char *name, size_t guess) {
    const ramet_value *items = row->as.list.items;
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *item = &items[(guess + i) % row->as.list.count];
        if (item->name && (item->name == name || strcmp(item->name, name) == 0)) return item;
    }
    return NULL;
}

/* Whether a row gives the columns of the feed, each once, and no others. */
static bool fits_feed(const feed *rows, const ramet_value *row) {
    if (row->kind != RAMET_VALUE_STRUCT) return false;
    size_t given = 0;
    for (size_t i = 0; i < rows->columns.count; i++) {
        const rt_column_def *column = rows->columns.items[i];
        if (rows->sources[i] == SIZE_MAX) continue;
        if (find_item(row, column->field.name, rows->sources[i])) {
            given++;
        } else if (!rows->loose || !is_optional(rows->intake->destination->schema, column)) {
            return false;
        }
    }
    return given == row->as.list.count;
}

static ramet_status feed_values(feed *rows, const ramet_value *input, size_t count,
                                ramet_error *err) {
    const rt_intake *intake = rows->intake;
    const ramet_value **items = rt_malloc_array(count, sizeof *items);
    ramet_status status = items ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < rows->columns.count && status == RAMET_OK; i++) {
        const rt_column_def *column = rows->columns.items[i];
        if (rows->sources[i] == SIZE_MAX) continue;
        for (size_t row = 0; row < count; row++) {
            items[row] = find_item(&input[row], column->field.name, rows->sources[i]);
        }
        status = rt_store_values(intake->destination, column, items, count, intake->rows,
                                 &rows->values[i], err);
    }
    rt_free(items);
    return feed_batch(rows, count, status, err);
}

/* How many of `rows` make the next batch of a feed. */
static size_t batch_length(const feed *input, const ramet_value *rows, size_t count) {
    size_t length = 0;
    for (size_t bytes = 0; length < count && length < RT_GROUP_ROWS && bytes < RT_GROUP_BYTES;) {
        if (!fits_feed(input, &rows[length])) break;
        if (count > 1) bytes += rt_value_bytes(&rows[length]);
        length++;
    }
    return length;
}

enum { MOST_STAGED_CHANGES = 8 };

ramet_status rt_intake_values(rt_intake *intake, const ramet_value *rows, size_t count,
                              ramet_error *err) {
    rt_schema *grown = NULL;
    ramet_status status = intake->evolution
                              ? rt_evolution_for_rows(intake->evolution, rows, count, &grown, err)
                              : RAMET_OK;
    if (grown) status = rt_evolution_adopt(intake->evolution, grown, err);
    for (size_t done = 0, changes = 0; done < count && status == RAMET_OK; changes++) {
        const ramet_value *model = &rows[done];
        if (model->kind != RAMET_VALUE_STRUCT) {
            return rt_fail(err, RAMET_INVALID, "row %zu has no column names", done);
        }
        /* New rows that differ in their optional columns would otherwise make a run each. */
        intake->padded = intake->may_pad && changes > MOST_STAGED_CHANGES;
        bool loose = intake->padded || (done > 0 && intake->mode != RAMET_UPSERT);
        feed input;
        status = feed_start(&input, intake, loose, model, model->as.list.count, item_name, err);
        for (size_t length;
             status == RAMET_OK && (length = batch_length(&input, rows + done, count - done));
             done += length) {
            status = feed_values(&input, rows + done, length, err);
            if (status == RAMET_OK && done + length < count) {
                status = rt_progress("write", done + length, count, err);
            }
        }
        status = feed_end(&input, status, err);
    }
    return status;
}
