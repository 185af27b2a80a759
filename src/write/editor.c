#include "write/editor.h"

#include "base/env.h"
#include "segment/derivation.h"

typedef struct rt_edited_column {
    size_t given; /* Its place in the given batches plus one, or 0. */
    size_t old;   /* The same for the old ones. */
    bool changes;
    rt_column_def nullable; /* For reading old values, which a new row lacks. */
    rt_column *nulled;      /* Its values in the present batch, if some have gone stale. */
} edited;

static edited *state_of(const rt_editor *editor, const rt_column_def *column) {
    return &editor->columns[column - editor->schema->columns];
}

static const rt_column_def *input_of(const rt_editor *editor, const rt_column_def *derived,
                                     size_t index) {
    return rt_schema_by_id(editor->schema, derived->derivation->inputs[index].id);
}

static bool note_change(rt_editor *editor, const rt_column_def *column) {
    if (state_of(editor, column)->changes) return true;
    state_of(editor, column)->changes = true;
    return rt_vec_push(&editor->changed, column);
}

ramet_status rt_editor_open(rt_editor *editor, const rt_schema *schema, const rt_columns *given,
                            rt_stream *values, rt_given_kind kind, ramet_error *err) {
    *editor = (rt_editor){.schema = rt_ref(schema),
                          .columns = rt_calloc(schema->count, sizeof *editor->columns),
                          .given.stream = values};
    if (!editor->columns) return rt_no_memory(err);
    for (size_t i = 0; i < given->count; i++) {
        state_of(editor, given->items[i])->given = i + 1;
        if (kind != RT_GIVEN_VALUES && rt_schema_is_key(schema, given->items[i])) continue;
        if (!note_change(editor, given->items[i])) return rt_no_memory(err);
    }
    for (size_t i = 0; kind != RT_GIVEN_MERGED && i < schema->derived.count; i++) {
        const rt_column_def *derived = schema->derived.items[i];
        bool exposed = false;
        for (size_t j = 0; j < derived->derivation->input_count; j++) {
            exposed |= state_of(editor, input_of(editor, derived, j))->changes;
        }
        if (exposed && (!rt_vec_push(&editor->stale, derived) || !note_change(editor, derived))) {
            return rt_no_memory(err);
        }
    }
    return RAMET_OK;
}

void rt_editor_release(rt_editor *editor) {
    rt_batch_cursor_release(&editor->old);
    rt_batch_cursor_release(&editor->given);
    rt_free(editor->columns);
    rt_free(editor->stale.items);
    rt_free(editor->changed.items);
    rt_unref(editor->schema);
    *editor = (rt_editor){0};
}

/* `old` has room for every column. */
static void want_old(const rt_editor *editor, const rt_column_def *column, rt_columns *old) {
    edited *state = state_of(editor, column);
    if (state->old) return;
    state->nullable = *column;
    state->nullable.field.nullable = true;
    old->items[old->count++] = state->given ? &state->nullable : column;
    state->old = old->count;
}

ramet_status rt_editor_start(rt_editor *editor, rt_rows rows, const rt_columns *wanted,
                             ramet_error *err) {
    rt_columns old = {0};
    if (!rt_vec_reserve(&old, editor->schema->count)) return rt_no_memory(err);
    rt_batch_cursor_release(&editor->old);
    editor->rows = rows;
    editor->wanted = wanted;
    for (size_t i = 0; i < editor->schema->count; i++) editor->columns[i].old = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        if (!state_of(editor, wanted->items[i])->given) want_old(editor, wanted->items[i], &old);
    }
    for (size_t i = 0; i < editor->stale.count; i++) {
        const rt_column_def *derived = editor->stale.items[i];
        want_old(editor, derived, &old);
        for (size_t j = 0; j < derived->derivation->input_count; j++) {
            const rt_column_def *input = input_of(editor, derived, j);
            if (state_of(editor, input)->changes) want_old(editor, input, &old);
        }
    }
    ramet_status status = old.count == 0
                              ? RAMET_OK
                              : rt_table_gather_lazily(rows.bases, rows.table, &old, rows.picks,
                                                       rows.count, &editor->old.stream, err);
    rt_free(old.items);
    return status;
}

/* The same rows of both cursors. */
typedef struct {
    const rt_editor *editor;
    rt_column *given;
    rt_column *old;
} batches;

static rt_column *new_values(const batches *rows, const rt_column_def *column) {
    const edited *state = state_of(rows->editor, column);
    if (state->nulled) return state->nulled;
    return state->given ? rows->given->children[state->given - 1]
                        : rows->old->children[state->old - 1];
}

static bool cell_changes(const batches *rows, const rt_column_def *column, size_t row) {
    const edited *state = state_of(rows->editor, column);
    if (!state->changes) return false;
    const rt_column *old = rows->old->children[state->old - 1];
    const rt_column *now = new_values(rows, column);
    return now != old && !rt_cells_equal(column, old, row, now, row);
}

static bool goes_stale(const batches *rows, const rt_column_def *derived, size_t row) {
    if (rows->editor->rows.picks[row].part == RT_NO_PART ||
        !rt_column_valid(new_values(rows, derived), row)) {
        return false;
    }
    for (size_t i = 0; i < derived->derivation->input_count; i++) {
        if (!cell_changes(rows, input_of(rows->editor, derived, i), row)) continue;
        return !cell_changes(rows, derived, row);
    }
    return false;
}

static ramet_status null_stale_cells(const batches *rows, const rt_column_def *derived,
                                     ramet_error *err) {
    rt_column *values = new_values(rows, derived);
    rt_pick *kept = rt_malloc_array(values->length, sizeof *kept);
    if (!kept) return rt_no_memory(err);
    bool any = false;
    for (uint32_t row = 0; row < values->length; row++) {
        bool stale = goes_stale(rows, derived, row);
        kept[row] = (rt_pick){stale ? RT_NO_PART : 0, row};
        any |= stale;
    }
    ramet_status status = any ? rt_column_gather(values->type, &values, 1, kept, values->length,
                                                 &state_of(rows->editor, derived)->nulled, err)
                              : RAMET_OK;
    rt_free(kept);
    return status;
}

ramet_status rt_editor_next(rt_editor *editor, size_t *count, rt_column **values,
                            ramet_error *err) {
    batches rows = {.editor = editor};
    *count = RT_MIN(*count, editor->rows.count);
    ramet_status status = rt_batch_cursor_peek(&editor->given, count, err);
    if (status == RAMET_OK) status = rt_batch_cursor_peek(&editor->old, count, err);
    if (status == RAMET_OK) status = rt_batch_cursor_take(&editor->given, *count, &rows.given, err);
    if (status == RAMET_OK) status = rt_batch_cursor_take(&editor->old, *count, &rows.old, err);
    for (size_t i = 0; i < editor->stale.count && status == RAMET_OK; i++) {
        status = null_stale_cells(&rows, editor->stale.items[i], err);
    }
    for (size_t i = 0; i < editor->wanted->count && status == RAMET_OK; i++) {
        values[i] = rt_ref(new_values(&rows, editor->wanted->items[i]));
    }
    for (size_t i = 0; i < editor->stale.count; i++) {
        rt_values_clear(&state_of(editor, editor->stale.items[i])->nulled, 1);
    }
    editor->rows = rt_rows_part(editor->rows, *count, editor->rows.count - *count);
    rt_unref(rows.given);
    rt_unref(rows.old);
    return status;
}

ramet_status rt_editor_write(rt_editor *editor, rt_rows rows, const rt_columns *wanted,
                             rt_run_writer *writer, ramet_error *err) {
    rt_column **values = rt_calloc(wanted->count, sizeof *values);
    ramet_status status = values ? rt_editor_start(editor, rows, wanted, err) : rt_no_memory(err);
    while (status == RAMET_OK && editor->rows.count > 0) {
        size_t count = RT_GROUP_ROWS;
        status = rt_editor_next(editor, &count, values, err);
        if (status == RAMET_OK) status = writer->add(writer, values, err);
        rt_values_clear(values, wanted->count);
        if (status == RAMET_OK && editor->rows.count > 0) {
            status = rt_progress("update", rows.count - editor->rows.count, rows.count, err);
        }
    }
    rt_free(values);
    return status;
}
