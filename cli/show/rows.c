#include "show/rows.h"

#include "show/grid.h"

#include <errno.h>
#include <unistd.h>

enum { PAGE_ROWS = 1000, TERMINAL_CELL_WIDTH = 60, SHOWN_BINARY_BYTES = 16 };

/* The order of the words in GRID_FORMATS. */
typedef enum { AS_TABLE, AS_RECORD, AS_CHANGES } grid_form;
#define GRID_FORMATS "table|" CLI_AS_RECORD "|" CLI_AS_CHANGES

static void add_cell(cli_text *cell, const ramet_value *value, const struct ArrowSchema *type) {
    if (value->kind == RAMET_VALUE_NULL) {
        cli_adds(cell, "null");
    } else if (value->kind == RAMET_VALUE_BINARY && value->as.bytes.len > SHOWN_BINARY_BYTES) {
        cli_addc(cell, '<');
        cli_add_size(cell, value->as.bytes.len);
        cli_addc(cell, '>');
    } else {
        cli_add_value(cell, value, type);
    }
}

/* The old value of a diff's cell, if it has changed; or NULL. */
static const ramet_value *old_value(const ramet_value *row, size_t column) {
    const ramet_value *changed = &row->as.list.items[row->as.list.count - 1], *old = changed - 1;
    const char *name = row->as.list.items[column].name;
    for (size_t i = 0; i < changed->as.list.count && column < old->as.list.count; i++) {
        const ramet_value *item = &changed->as.list.items[i];
        if (item->as.bytes.len == strlen(name) &&
            memcmp(item->as.bytes.data, name, strlen(name)) == 0)
            return &old->as.list.items[column];
    }
    return NULL;
}

static bool is_shown(const struct ArrowSchema *schema, size_t column, grid_form form) {
    return form != AS_CHANGES || column + 2 != (size_t)schema->n_children;
}

static void add_row(cli_grid *grid, const ramet_value *row, const struct ArrowSchema *schema,
                    grid_form form) {
    cli_text cell = {0}, before = {0};
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *value = &row->as.list.items[i];
        if (!is_shown(schema, i, form)) continue;
        const ramet_value *old = form == AS_CHANGES ? old_value(row, i) : NULL;
        cell.len = before.len = 0;
        if (old) {
            add_cell(&before, old, schema->children[i]);
            cli_add_visible(&cell, before.data, before.len, TERMINAL_CELL_WIDTH / 2);
            cli_adds(&cell, " → ");
        }
        add_cell(&cell, value, schema->children[i]);
        bool number = value->kind == RAMET_VALUE_DECIMAL ||
                      (value->kind >= RAMET_VALUE_INT && value->kind <= RAMET_VALUE_FLOAT);
        if (form == AS_RECORD) cli_grid_adds(grid, value->name);
        cli_grid_add(grid, cell.data, cell.len, number && form != AS_RECORD);
    }
    cli_text_free(&before);
    cli_text_free(&cell);
}

static cli_grid *new_grid(const struct ArrowSchema *schema, grid_form form, bool terminal) {
    if (form == AS_RECORD) return cli_grid_new(2, false, SIZE_MAX);
    size_t columns = (size_t)schema->n_children;
    cli_grid *grid = cli_grid_new(columns - (form == AS_CHANGES), true,
                                  terminal ? TERMINAL_CELL_WIDTH : SIZE_MAX);
    for (size_t i = 0; i < columns; i++) {
        if (is_shown(schema, i, form)) cli_grid_adds(grid, schema->children[i]->name);
    }
    return grid;
}

static ramet_status write_grid(struct ArrowArrayStream *rows, grid_form form, cli_sink *sink,
                               ramet_error *err) {
    struct ArrowSchema schema;
    if (rows->get_schema(rows, &schema) != 0) {
        cli_set_error(err, "%s", rows->get_last_error(rows));
        rows->release(rows);
        return RAMET_IO;
    }
    cli_grid *grid = new_grid(&schema, form, isatty(sink->fd));
    ramet_cursor *cursor = NULL;
    ramet_status status = ramet_cursor_open(rows, &cursor, err);
    for (uint64_t count = 1; status == RAMET_OK; count++) {
        const ramet_value *row = NULL;
        status = ramet_cursor_next(cursor, &row, err);
        if (status != RAMET_OK || !row) break;
        add_row(grid, row, &schema, form);
        if (count % PAGE_ROWS == 0) cli_grid_print(grid, 0, &sink->text);
        status = cli_sink_drain(sink, err);
    }
    if (status == RAMET_OK) cli_grid_print(grid, 0, &sink->text);
    ramet_cursor_close(cursor);
    cli_grid_free(grid);
    cli_type_release(&schema);
    return status;
}

static int write_unless_interrupted(void *sink, const void *data, size_t len) {
    ramet_error unused;
    return cli_check_interrupt(&unused) == RAMET_OK ? cli_sink_write(sink, data, len) : EINTR;
}

static bool is_one_of(const char *format, const char *words) {
    return format && cli_word_index(format, strlen(format), words) >= 0;
}

ramet_status cli_export_to(cli_sink *sink, ramet_export_options *options, ramet_error *err) {
    options->write = write_unless_interrupted;
    options->context = sink;
    if (!isatty(sink->fd) || !is_one_of(options->format, "parquet|arrow|tar")) return RAMET_OK;
    return cli_fail(err, CLI_USAGE, "that format is binary; redirect it to a file or a pipe");
}

ramet_status cli_exported(cli_sink *sink, ramet_status status, ramet_error *err) {
    return sink->failure ? cli_sink_flush(sink, err) : status;
}

ramet_status cli_write_rows(struct ArrowArrayStream *rows, const char *format, bool guard_formulas,
                            cli_sink *sink, ramet_error *err) {
    int form = cli_word_index(format, strlen(format), GRID_FORMATS);
    if (form >= 0) return write_grid(rows, (grid_form)form, sink, err);
    ramet_export_options options = {
        .size = sizeof options, .format = format, .guard_formulas = guard_formulas};
    ramet_status status = cli_export_to(sink, &options, err);
    if (status == RAMET_OK)
        return cli_exported(sink, ramet_file_write_with(rows, &options, err), err);
    rows->release(rows);
    return status;
}
