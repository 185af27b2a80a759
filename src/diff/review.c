#include "diff/review.h"

#include "arrow/value.h"
#include "base/json.h"
#include "diff/report.h"
#include "read/scan.h"

static bool was_there(const rt_walk *walk, size_t row) {
    return rt_pick_found(walk->from.picks.items[row]);
}

static bool is_there(const rt_walk *walk, size_t row) {
    return rt_pick_found(walk->to.picks.items[row]);
}

/* Moves to the next batch, and replaces `*cells` with a flag for each of its cells that differs. */
static ramet_status next_cells(rt_diff *diff, bool **cells, ramet_error *err) {
    const rt_walk *walk = &diff->walk;
    ramet_status status = rt_diff_next(diff, err);
    if (status != RAMET_OK || walk->count == 0) return status;
    rt_free(*cells);
    *cells = rt_calloc(walk->count, diff->schema->count);
    if (!*cells) return rt_no_memory(err);
    return rt_rows_compare(rt_walk_rows(&walk->from), rt_walk_rows(&walk->to), walk->count, true,
                           *cells, err);
}

/* One side's rows of the walk's batch. The sides' payloads differ, and so do their batches. */
typedef struct {
    rt_stream *stream;
    rt_column *batch;
    size_t done;
} side_rows;

static void close_rows(side_rows *rows) {
    rt_unref(rows->batch);
    rt_unref(rows->stream);
    *rows = (side_rows){0};
}

/* Lowers `count` to the rows that it has at hand. */
static ramet_status fill_rows(side_rows *rows, size_t *count, ramet_error *err) {
    while (!rows->batch || rows->done == rows->batch->length) {
        rt_unref(rows->batch);
        *rows = (side_rows){.stream = rows->stream};
        ramet_status status = rows->stream->next(rows->stream, &rows->batch, err);
        if (status != RAMET_OK) return status;
    }
    *count = RT_MIN(*count, rows->batch->length - rows->done);
    return RAMET_OK;
}

enum { CHANGE, OLD, CHANGED, NOTES };

typedef struct {
    rt_stream stream;
    rt_diff diff;
    rt_columns columns;
    bool *cells;
    side_rows shown;
    side_rows old;
    size_t done; /* Of the walk's batch. */
} review;

static void destroy_review(void *object) {
    review *self = object;
    close_rows(&self->shown);
    close_rows(&self->old);
    rt_free(self->cells);
    rt_free(self->columns.items);
    rt_diff_release(&self->diff);
    rt_field_release(&self->stream.schema);
}

static ramet_status open_rows(review *self, const rt_walk_side *side, side_rows *rows,
                              ramet_error *err) {
    const rt_diff *diff = &self->diff;
    rt_stream *stored = NULL;
    close_rows(rows);
    ramet_status status = rt_report_gather(diff->schema, &self->columns, rt_walk_rows(side),
                                           diff->walk.count, &stored, err);
    if (status != RAMET_OK) return status;
    return rt_stream_resolve(stored, diff->bases, &self->columns, &rows->stream, err);
}

static ramet_status read_batch(review *self, ramet_error *err) {
    const rt_walk *walk = &self->diff.walk;
    self->done = 0;
    ramet_status status = next_cells(&self->diff, &self->cells, err);
    if (status != RAMET_OK || walk->count == 0) return status;
    status = open_rows(self, walk->in_removed ? &walk->from : &walk->to, &self->shown, err);
    return status == RAMET_OK ? open_rows(self, &walk->from, &self->old, err) : status;
}

/* Makes the first children of `parent` the next rows of a side. */
static ramet_status take_rows(side_rows *rows, rt_column *parent, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < rows->batch->type->child_count && status == RAMET_OK; i++) {
        status = rt_column_slice(rows->batch->children[i], rows->done, parent->length,
                                 &parent->children[i], err);
    }
    rows->done += parent->length;
    return status;
}

static ramet_status make_old(review *self, const rt_field *field, size_t count, rt_column **out,
                             ramet_error *err) {
    rt_buffer valid = {0};
    ramet_status status = rt_column_new(field->type, count, out, err);
    if (status == RAMET_OK) status = rt_buffer_zeroed(rt_bit_bytes(count), &valid, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < count; i++) {
        if (was_there(&self->diff.walk, self->done + i)) rt_bit_set(valid.data, i);
    }
    rt_column_set_validity(*out, &valid);
    return take_rows(&self->old, *out, err);
}

/* NULL if memory ran out. */
static const ramet_value *changed_names(const review *self, size_t row, rt_arena *arena) {
    const rt_schema *schema = self->diff.schema;
    const bool *cells = self->cells + row * schema->count;
    bool updated = was_there(&self->diff.walk, row) && is_there(&self->diff.walk, row);
    size_t count = 0;
    for (size_t i = 0; updated && i < schema->count; i++) count += cells[i];
    ramet_value *list = rt_arena_alloc(arena, count + 1, sizeof *list);
    if (!list) return NULL;
    *list = (ramet_value){RAMET_VALUE_LIST, .as.list = {list + 1, count}};
    for (size_t i = 0; count > 0 && i < schema->count; i++) {
        const char *name = schema->columns[i].field.name;
        if (!cells[i]) continue;
        list[1 + list->as.list.count - count--] =
            (ramet_value){RAMET_VALUE_STRING, .as.bytes = {name, strlen(name)}};
    }
    return list;
}

static ramet_status make_notes(review *self, rt_column *batch, ramet_error *err) {
    const rt_walk *walk = &self->diff.walk;
    const rt_field *fields = batch->type->children + self->columns.count;
    rt_column **notes = batch->children + self->columns.count;
    size_t count = batch->length;
    rt_arena arena = {0};
    const ramet_value **values = rt_arena_alloc(&arena, 2 * count, sizeof *values);
    ramet_status status = values ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0, row = self->done; i < count && status == RAMET_OK; i++, row++) {
        values[i] = rt_report_label(was_there(walk, row), is_there(walk, row));
        if (!(values[count + i] = changed_names(self, row, &arena))) status = rt_no_memory(err);
    }
    if (status == RAMET_OK)
        status = rt_column_from_values(&fields[CHANGE], values, count, &notes[CHANGE], NULL, err);
    if (status == RAMET_OK) {
        status = rt_column_from_values(&fields[CHANGED], values + count, count, &notes[CHANGED],
                                       NULL, err);
    }
    rt_arena_release(&arena);
    return status == RAMET_OK ? make_old(self, &fields[OLD], count, &notes[OLD], err) : status;
}

static ramet_status next_review(rt_stream *stream, rt_column **out, ramet_error *err) {
    review *self = (review *)stream;
    *out = NULL;
    ramet_status status = self->done == self->diff.walk.count ? read_batch(self, err) : RAMET_OK;
    size_t count = self->diff.walk.count - self->done;
    if (status != RAMET_OK || count == 0) return status;
    rt_column *batch = NULL;
    status = fill_rows(&self->shown, &count, err);
    if (status == RAMET_OK) status = fill_rows(&self->old, &count, err);
    if (status == RAMET_OK) status = rt_column_new(stream->schema.type, count, &batch, err);
    if (status == RAMET_OK) status = take_rows(&self->shown, batch, err);
    if (status == RAMET_OK) status = make_notes(self, batch, err);
    self->done += count;
    return rt_column_finish(batch, status, out);
}

/* The fields of `_old` are nullable, since an inserted row has none of them. */
static ramet_status make_schema(review *self, ramet_error *err) {
    size_t width = self->columns.count;
    const rt_field name = {"item", rt_type_of(RT_STRING), true, {0}};
    rt_field notes[NOTES] = {rt_report_field(), {"_old", .nullable = true}, {.name = "_changed"}};
    rt_field stored = {0};
    rt_field root = {.name = ""};
    rt_field *fields = rt_malloc_array(width + NOTES, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    for (size_t i = 0; i < width; i++) {
        fields[i] = self->columns.items[i]->field;
        fields[i].nullable = true;
    }
    ramet_status status = rt_struct_type(fields, width, &notes[OLD].type, err);
    if (status == RAMET_OK) {
        status = rt_type_new(&(rt_type){.id = RT_LIST, .child_count = 1, .children = &name},
                             &notes[CHANGED].type, err);
    }
    /* This refuses a column with the name of a note. */
    if (status == RAMET_OK) status = rt_report_schema(&self->columns, notes, NOTES, &stored, err);
    for (size_t i = 0; i < width; i++) fields[i] = self->columns.items[i]->field;
    memcpy(fields + width, notes, sizeof notes);
    if (status == RAMET_OK) status = rt_struct_type(fields, width + NOTES, &root.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&root, &self->stream.schema, err);
    rt_unref(root.type);
    rt_field_release(&stored);
    rt_unref(notes[OLD].type);
    rt_unref(notes[CHANGED].type);
    rt_free(fields);
    return status;
}

ramet_status rt_table_review(const rt_bases *bases, const rt_table *from, const rt_table *to,
                             const ramet_read_options *options, rt_stream **out, ramet_error *err) {
    review *self = rt_object_new(sizeof *self, destroy_review);
    if (!self) return rt_no_memory(err);
    self->stream.next = next_review;
    ramet_status status = rt_diff_open(&self->diff, bases, from, to, err);
    if (status == RAMET_OK) status = rt_diff_columns(&self->diff, options, &self->columns, err);
    if (status == RAMET_OK) status = make_schema(self, err);
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}

typedef struct {
    uint64_t inserted;
    uint64_t updated;
    uint64_t deleted;
    uint64_t columns[];
} tally;

static ramet_status count_changes(rt_diff *diff, tally *counts, ramet_error *err) {
    const rt_walk *walk = &diff->walk;
    size_t width = diff->schema->count;
    bool *cells = NULL;
    ramet_status status;
    while ((status = next_cells(diff, &cells, err)) == RAMET_OK && walk->count > 0) {
        for (size_t row = 0; row < walk->count; row++) {
            counts->inserted += !was_there(walk, row);
            counts->deleted += !is_there(walk, row);
            if (!was_there(walk, row) || !is_there(walk, row)) continue;
            counts->updated++;
            for (size_t i = 0; i < width; i++) counts->columns[i] += cells[row * width + i];
        }
    }
    rt_free(cells);
    return status;
}

/* The columns of `table` that `other` lacks. */
static void put_missing(rt_buf *json, const char *name, const rt_table *table,
                        const rt_table *other) {
    rt_json_open(json, name, '[');
    for (size_t i = 0; table && other && i < table->schema->count; i++) {
        const rt_column_def *column = &table->schema->columns[i];
        if (!rt_schema_by_id(other->schema, column->id))
            rt_json_string(json, NULL, column->field.name);
    }
    rt_json_close(json, ']');
}

ramet_status rt_table_diff_stat(const rt_bases *bases, const rt_table *from, const rt_table *to,
                                char **report, ramet_error *err) {
    tally *counts = rt_calloc(1, sizeof *counts + to->schema->count * sizeof(uint64_t));
    if (!counts) return rt_no_memory(err);
    rt_diff diff;
    ramet_status status = rt_diff_open(&diff, bases, from, to, err);
    if (status == RAMET_OK) status = count_changes(&diff, counts, err);
    rt_diff_release(&diff);
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_uint(&json, "inserted", counts->inserted);
    rt_json_uint(&json, "updated", counts->updated);
    rt_json_uint(&json, "deleted", counts->deleted);
    put_missing(&json, "columns_added", to, from);
    put_missing(&json, "columns_dropped", from, to);
    rt_json_open(&json, "columns_updated", '{');
    for (size_t i = 0; i < to->schema->count; i++) {
        if (counts->columns[i])
            rt_json_uint(&json, to->schema->columns[i].field.name, counts->columns[i]);
    }
    rt_json_close(&json, '}');
    rt_json_close(&json, '}');
    if (status == RAMET_OK) status = rt_json_finish(&json, report, err);
    rt_buf_release(&json);
    rt_free(counts);
    return status;
}
