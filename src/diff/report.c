#include "diff/report.h"

#include "arrow/value.h"

rt_field rt_report_field(void) { return (rt_field){"_change", rt_type_of(RT_STRING), false, {0}}; }

const ramet_value *rt_report_label(bool was_there, bool is_there) {
    static const ramet_value INSERT = {RAMET_VALUE_STRING, .as.bytes = {"insert", 6}};
    static const ramet_value UPDATE = {RAMET_VALUE_STRING, .as.bytes = {"update", 6}};
    static const ramet_value DELETE = {RAMET_VALUE_STRING, .as.bytes = {"delete", 6}};
    if (!was_there) return &INSERT;
    return is_there ? &UPDATE : &DELETE;
}

ramet_status rt_report_schema(const rt_columns *columns, const rt_field *notes, size_t note_count,
                              rt_field *out, ramet_error *err) {
    rt_field *fields = rt_malloc_array(columns->count + note_count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    memcpy(fields + columns->count, notes, note_count * sizeof *notes);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < columns->count; i++) {
        fields[i] = rt_stored_field(columns->items[i]);
        for (size_t j = 0; j < note_count; j++) {
            if (strcmp(fields[i].name, notes[j].name) != 0) continue;
            status = rt_fail(err, RAMET_INVALID,
                             "the result has a column \"%s\" of its own; rename the table's, or "
                             "choose columns without it",
                             notes[j].name);
        }
    }
    rt_field root = {.name = ""};
    if (status == RAMET_OK) {
        status = rt_struct_type(fields, columns->count + note_count, &root.type, err);
    }
    if (status == RAMET_OK) status = rt_field_copy(&root, out, err);
    rt_unref(root.type);
    rt_free(fields);
    return status;
}

/* Rows, with the definitions that they are read through. */
typedef struct {
    rt_stream stream;
    rt_stream *rows;
    rt_column_def columns[];
} gathering;

static void destroy_gathering(void *object) {
    gathering *self = object;
    rt_unref(self->rows);
    rt_field_release(&self->stream.schema);
}

static ramet_status next_rows(rt_stream *stream, rt_column **out, ramet_error *err) {
    rt_stream *rows = ((gathering *)stream)->rows;
    return rows->next(rows, out, err);
}

ramet_status rt_report_gather(const rt_schema *schema, const rt_columns *columns, rt_side_rows rows,
                              size_t count, rt_stream **out, ramet_error *err) {
    rt_columns seen = {0};
    gathering *self =
        rt_object_new(sizeof *self + columns->count * sizeof(rt_column_def), destroy_gathering);
    ramet_status status =
        self && rt_vec_reserve(&seen, columns->count) ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        rt_column_def *copy = &self->columns[i];
        *copy = *columns->items[i];
        copy->id = rows.side->definitions[rt_column_whole(columns->items[i]) - schema->columns].id;
        copy->field.nullable = true;
        seen.items[seen.count++] = copy;
    }
    if (status == RAMET_OK)
        status = rt_table_gather_lazily(rows.side->bases, rows.side->table, &seen, rows.picks,
                                        count, &self->rows, err);
    if (status == RAMET_OK) status = rt_field_copy(&self->rows->schema, &self->stream.schema, err);
    if (status == RAMET_OK) {
        self->stream.next = next_rows;
        *out = rt_ref(self);
    }
    rt_unref(self);
    rt_free(seen.items);
    return status;
}

ramet_status rt_report_batch(const rt_type *type, const rt_column *rows,
                             const ramet_value *const *notes, rt_column **out, ramet_error *err) {
    rt_column *batch;
    ramet_status status = rt_column_new(type, rows->length, &batch, err);
    if (status != RAMET_OK) return status;
    size_t width = rows->type->child_count;
    for (size_t i = 0; i < width; i++) batch->children[i] = rt_ref(rows->children[i]);
    for (size_t i = width; i < type->child_count && status == RAMET_OK; i++) {
        status = rt_column_from_values(&type->children[i], notes + (i - width) * rows->length,
                                       rows->length, &batch->children[i], NULL, err);
    }
    return rt_column_finish(batch, status, out);
}
