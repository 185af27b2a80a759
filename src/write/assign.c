#include "write/assign.h"

#include "arrow/shape.h"
#include "expr/expr.h"
#include "read/scan.h"
#include "write/cursor.h"
#include "write/intake.h"

typedef struct rt_assignment {
    const rt_column_def *target; /* A column or a view. */
    size_t column;               /* Its place among the whole columns. */
    rt_column *value;            /* One stored row; or else: */
    char *text;
    const ramet_value *params;
    size_t param_count;
} assignment;

/* A copy of a column or view that values can be stored for: it has its own blob leaves, which the
 * caller drops, also after a failure. */
static ramet_status with_leaves(const rt_column_def *target, rt_column_def *out, ramet_error *err) {
    *out = *target;
    rt_ref(out->leaves);
    const rt_blob_leaves *all = target->blob && target->whole ? target->whole->leaves : NULL;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; all && i < all->policies.count && status == RAMET_OK; i++) {
        rt_in names = rt_in_of(rt_map_key(&all->paths, i));
        rt_field_path path;
        if (rt_bytes_equal(rt_get(&names, target->names.len), target->names) &&
            rt_field_path_decode(target->field.type, (rt_bytes){names.data, names.len}, &path)) {
            status = rt_blob_leaves_add(&out->leaves, &target->field, &path, all->policies.items[i],
                                        err);
        }
    }
    return status;
}

/* ---- Taking them from the user ---- */

static bool overlap(const rt_column_def *a, const rt_column_def *b) {
    size_t shared = RT_MIN(a->names.len, b->names.len);
    return a->id == b->id && (shared == 0 || memcmp(a->names.data, b->names.data, shared) == 0);
}

/* Appends one that only has its target. */
static ramet_status add_target(rt_assignments *set, const rt_schema *schema, const char *name,
                               ramet_error *err) {
    assignment next = {.column = set->columns.count};
    ramet_status status = rt_schema_find_field(schema, name, RAMET_INVALID, &next.target, err);
    if (status != RAMET_OK) return status;
    const rt_column_def *whole = rt_column_whole(next.target);
    if (next.target->whole && rt_field_path_passes_list(whole->field.type, next.target->path)) {
        return rt_fail(err, RAMET_INVALID, "\"%s\" lies in a list; set the whole list", name);
    }
    for (size_t i = 0; i < set->list.count; i++) {
        const assignment *other = &set->list.items[i];
        if (other->target->id == whole->id) next.column = other->column;
        if (!overlap(other->target, next.target)) continue;
        const rt_column_def *inner =
            next.target->names.len > other->target->names.len ? next.target : other->target;
        return rt_fail(err, RAMET_INVALID, "column \"%s\" is given twice", inner->field.name);
    }
    bool known = next.column < set->columns.count;
    return (known || rt_vec_push(&set->columns, whole)) && rt_vec_push(&set->list, next)
               ? RAMET_OK
               : rt_no_memory(err);
}

ramet_status rt_assign_values(rt_assignments *set, const rt_destination *destination,
                              const ramet_value *values, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < values->as.list.count && status == RAMET_OK; i++) {
        const ramet_value *value = &values->as.list.items[i];
        status = add_target(set, destination->schema, value->name, err);
        if (status != RAMET_OK) break;
        assignment *added = &set->list.items[set->list.count - 1];
        rt_column_def target;
        status = with_leaves(added->target, &target, err);
        if (status == RAMET_OK)
            status = rt_store_values(destination, &target, &value, 1, 0, &added->value, err);
        rt_unref(target.leaves);
    }
    return status;
}

static ramet_status compile(const assignment *given, const rt_schema *schema,
                            const rt_column_def *target, rt_expr **out, ramet_error *err) {
    ramet_status status = rt_expr_compile_value(given->text, given->params, given->param_count,
                                                schema->type, target->field.type, out, err);
    if (status != RAMET_OK) rt_error_prefix(err, "column \"%s\"", target->field.name);
    return status;
}

static ramet_status add_expression(rt_assignments *set, const rt_schema *schema,
                                   const ramet_value *text, ramet_selection *selection,
                                   ramet_error *err) {
    ramet_status status = add_target(set, schema, text->name, err);
    if (status != RAMET_OK) return status;
    size_t len = text->as.bytes.len;
    if (text->kind != RAMET_VALUE_STRING || len == 0 || memchr(text->as.bytes.data, 0, len)) {
        return rt_fail(
            err, RAMET_INVALID,
            "column \"%s\": an expression is SQL text; give a plain value among the values",
            text->name);
    }
    assignment *added = &set->list.items[set->list.count - 1];
    added->params = selection->params;
    added->param_count = selection->param_count;
    added->text = rt_strndup(text->as.bytes.data, len);
    if (!added->text) return rt_no_memory(err);
    rt_expr *expr = NULL;
    status = compile(added, schema, added->target, &expr, err);
    if (status == RAMET_OK && expr->param_count > 0) {
        selection->params += expr->param_count;
        selection->param_count -= expr->param_count;
    }
    rt_unref(expr);
    return status;
}

ramet_status rt_assign_expressions(rt_assignments *set, const rt_schema *schema,
                                   const ramet_value *expressions, ramet_selection *selection,
                                   ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < expressions->as.list.count && status == RAMET_OK; i++) {
        status = add_expression(set, schema, &expressions->as.list.items[i], selection, err);
    }
    if (status != RAMET_OK || selection->where || selection->param_count == 0) return status;
    return rt_fail(err, RAMET_INVALID, "%zu parameters have no ? mark", selection->param_count);
}

void rt_assignments_release(rt_assignments *set) {
    for (size_t i = 0; i < set->list.count; i++) {
        rt_unref(set->list.items[i].value);
        rt_free(set->list.items[i].text);
    }
    rt_free(set->list.items);
    rt_free(set->columns.items);
}

/* ---- The values of one ---- */

typedef struct {
    const assignment *given;
    const rt_column_def *target; /* As the table has it now. */
    rt_expr *expr;
    rt_column_def *definitions; /* Of its inputs. */
    rt_batch_cursor inputs;
    size_t made;       /* Rows so far. */
    rt_column *values; /* The last of them, stored, and how many of those have been given. */
    size_t done;
} source;

typedef struct {
    rt_stream stream;
    rt_rows rows;
    size_t done;
    const rt_destination *destination;
    rt_columns grafted; /* The columns of which only fields are set. */
    rt_batch_cursor old;
    size_t count;
    source sources[];
} assigned;

/* Payloads are read only for the inputs whose values it looks at. */
static ramet_status open_inputs(source *self, rt_rows rows, ramet_error *err) {
    size_t count = self->expr->input_count;
    if (count == 0) return RAMET_OK;
    rt_columns stored = {0};
    rt_columns resolved = {0};
    self->definitions = rt_calloc(count, sizeof *self->definitions);
    ramet_status status =
        self->definitions && rt_vec_reserve(&stored, count) && rt_vec_reserve(&resolved, count)
            ? RAMET_OK
            : rt_no_memory(err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const rt_expr_input *input = &self->expr->inputs[i];
        const rt_column_def *column = NULL;
        status = rt_schema_field_at(rows.table->schema, &input->path, &column, err);
        if (status != RAMET_OK) break;
        self->definitions[i].field = rt_stored_field(column);
        stored.items[stored.count++] = column;
        resolved.items[resolved.count++] = input->nulls_only ? &self->definitions[i] : column;
    }
    rt_stream *stream = NULL;
    if (status == RAMET_OK) {
        status = rt_table_gather_lazily(rows.bases, rows.table, &stored, rows.picks, rows.count,
                                        &stream, err);
    }
    if (status == RAMET_OK) {
        status = rt_stream_resolve(stream, rows.bases, &resolved, &self->inputs.stream, err);
    }
    rt_free(resolved.items);
    rt_free(stored.items);
    return status;
}

static ramet_status open_source(source *self, const rt_column_def *whole, rt_rows rows,
                                ramet_error *err) {
    const rt_schema *schema = rows.table->schema;
    rt_field_path inner;
    if (!rt_field_path_decode(whole->field.type, self->given->target->names, &inner)) {
        return rt_fail(err, RAMET_CONFLICT, "another commit removed the field \"%s\"",
                       self->given->target->field.name);
    }
    rt_field_path path = rt_field_path_under((size_t)(whole - schema->columns), &inner);
    ramet_status status = rt_schema_field_at(schema, &path, &self->target, err);
    if (status != RAMET_OK || !self->given->text) return status;
    status = compile(self->given, schema, self->target, &self->expr, err);
    return status == RAMET_OK ? open_inputs(self, rows, err) : status;
}

static void blame_row(rt_rows rows, size_t index, const rt_column_def *target, ramet_error *err) {
    rt_buf key = {0};
    rt_pick pick = rows.picks[index];
    rt_run_describe_key(rows.bases, rows.table->schema, rows.table->runs.items[pick.part], pick.row,
                        &key);
    rt_error_prefix(err, "column \"%s\", key %s", target->field.name, rt_buf_text(&key));
    rt_buf_release(&key);
}

static ramet_status compute(source *self, const assigned *all, size_t count, size_t most_bytes,
                            ramet_error *err) {
    rt_batch_cursor *inputs = &self->inputs;
    ramet_status status = rt_batch_cursor_peek(inputs, &count, err);
    if (status != RAMET_OK) return status;
    rt_column *values = NULL;
    size_t bad_row = inputs->done;
    status =
        rt_expr_compute(self->expr, inputs->batch ? inputs->batch->children : NULL, inputs->done,
                        count, most_bytes, &self->target->field, &values, &bad_row, err);
    if (status == RAMET_INVALID)
        blame_row(all->rows, self->made + bad_row - inputs->done, self->target, err);
    if (status != RAMET_OK) return status;
    rt_column *used = NULL;
    rt_column_def target;
    status = with_leaves(self->target, &target, err);
    if (status == RAMET_OK) status = rt_batch_cursor_take(inputs, values->length, &used, err);
    if (status == RAMET_OK)
        status = rt_store_column(all->destination, &target, values, self->made, &self->values, err);
    rt_unref(target.leaves);
    rt_unref(used);
    rt_unref(values);
    return status;
}

/* Lowers `count` to the values that are at hand, after making some if there are none. */
static ramet_status peek(source *self, const assigned *all, size_t *count, ramet_error *err) {
    if (!self->values || self->done == self->values->length) {
        rt_values_clear(&self->values, 1);
        self->done = 0;
        size_t rows = RT_MIN(all->rows.count - self->made, RT_GROUP_ROWS);
        size_t share = RT_GROUP_BYTES / all->count;
        const rt_column *value = self->given->value;
        const rt_field field = rt_stored_field(self->target);
        ramet_status status =
            value ? rt_shape(NULL, RT_MIN(rows, share / (rt_column_bytes(value) + 1) + 1), &field,
                             value, &self->values, err)
                  : compute(self, all, rows, share, err);
        if (status != RAMET_OK) return status;
        self->made += self->values->length;
    }
    *count = RT_MIN(*count, self->values->length - self->done);
    return RAMET_OK;
}

/* Puts the next values in `column`, which holds the old ones if only a field is set. */
static ramet_status take(source *self, size_t count, rt_column **column, ramet_error *err) {
    rt_column *values = NULL;
    ramet_status status = rt_column_slice(self->values, self->done, count, &values, err);
    self->done += count;
    if (!self->target->whole) return rt_column_finish(values, status, column);
    rt_column *old = *column;
    *column = NULL;
    if (status == RAMET_OK) status = rt_column_graft(old, self->target->path, values, column, err);
    rt_unref(values);
    rt_unref(old);
    return status;
}

/* ---- The values of all ---- */

/* Setting a field of a null struct makes its other fields null, which they may not allow. */
static ramet_status check_nulls(const assigned *self, const rt_column_def *column,
                                const rt_column *values, ramet_error *err) {
    const rt_field field = rt_stored_field(column);
    rt_column *checked = NULL;
    size_t bad_row = 0;
    ramet_status status = rt_conform(values, &field, &checked, &bad_row, err);
    if (status == RAMET_INVALID) blame_row(self->rows, self->done + bad_row, column, err);
    rt_unref(checked);
    return status;
}

static ramet_status fill_batch(assigned *self, rt_column *batch, ramet_error *err) {
    rt_column *old = NULL;
    ramet_status status =
        self->old.stream ? rt_batch_cursor_take(&self->old, batch->length, &old, err) : RAMET_OK;
    for (size_t i = 0, grafted = 0; i < self->count && status == RAMET_OK; i++) {
        rt_column **column = &batch->children[self->sources[i].given->column];
        if (old && self->sources[i].target->whole && !*column)
            *column = rt_ref(old->children[grafted++]);
        status = take(&self->sources[i], batch->length, column, err);
    }
    for (size_t i = 0; i < self->count && status == RAMET_OK; i++) {
        const source *field = &self->sources[i];
        if (!field->target->whole) continue;
        status =
            check_nulls(self, field->target->whole, batch->children[field->given->column], err);
    }
    rt_unref(old);
    return status;
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    assigned *self = (assigned *)stream;
    size_t count = self->rows.count - self->done;
    *out = NULL;
    if (count == 0) return RAMET_OK;
    ramet_status status = rt_batch_cursor_peek(&self->old, &count, err);
    for (size_t i = 0; i < self->count && status == RAMET_OK; i++) {
        status = peek(&self->sources[i], self, &count, err);
    }
    rt_column *batch = NULL;
    if (status == RAMET_OK) status = rt_column_new(stream->schema.type, count, &batch, err);
    if (status == RAMET_OK) status = fill_batch(self, batch, err);
    self->done += count;
    return rt_column_finish(batch, status, out);
}

static void destroy_assigned(void *object) {
    assigned *self = object;
    for (source *each = self->sources; each < self->sources + self->count; each++) {
        rt_batch_cursor_release(&each->inputs);
        rt_unref(each->values);
        rt_unref(each->expr);
        rt_free(each->definitions);
    }
    rt_batch_cursor_release(&self->old);
    rt_free(self->grafted.items);
    rt_field_release(&self->stream.schema);
}

ramet_status rt_assigned_values(const void *assignments, rt_rows rows, const rt_columns *columns,
                                const rt_destination *destination, rt_stream **out,
                                ramet_error *err) {
    const rt_assignments *set = assignments;
    assigned *self =
        rt_object_new(sizeof *self + set->list.count * sizeof(source), destroy_assigned);
    if (!self) return rt_no_memory(err);
    self->stream.next = next_batch;
    self->rows = rows;
    self->destination = destination;
    self->count = set->list.count;
    ramet_status status =
        rt_columns_field(columns, destination->schema, true, &self->stream.schema, err);
    for (size_t i = 0; i < self->count && status == RAMET_OK; i++) {
        const assignment *given = self->sources[i].given = &set->list.items[i];
        const rt_column_def *whole = columns->items[given->column];
        status = open_source(&self->sources[i], whole, rows, err);
        if (!given->target->whole || rt_columns_have(&self->grafted, whole->id)) continue;
        if (!rt_vec_push(&self->grafted, whole)) status = rt_no_memory(err);
    }
    if (status == RAMET_OK && self->grafted.count > 0) {
        status = rt_table_gather_lazily(rows.bases, rows.table, &self->grafted, rows.picks,
                                        rows.count, &self->old.stream, err);
    }
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}
