#include "show/rows.h"

#include "show/grid.h"

#include <errno.h>
#include <unistd.h>

enum { PAGE_ROWS = 1000, TERMINAL_CELL_WIDTH = 60, SHOWN_BINARY_BYTES = 16 };

static void add_row(cli_grid *grid, const ramet_value *row, const struct ArrowSchema *schema,
                    bool as_record) {
    cli_text cell = {0};
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *value = &row->as.list.items[i];
        cell.len = 0;
        if (value->kind == RAMET_VALUE_NULL) {
            cli_adds(&cell, "null");
        } else if (value->kind == RAMET_VALUE_BINARY && value->as.bytes.len > SHOWN_BINARY_BYTES) {
            cli_addc(&cell, '<');
            cli_add_size(&cell, value->as.bytes.len);
            cli_addc(&cell, '>');
        } else {
            cli_add_value(&cell, value, schema->children[i]);
        }
        bool number = value->kind == RAMET_VALUE_DECIMAL ||
                      (value->kind >= RAMET_VALUE_INT && value->kind <= RAMET_VALUE_FLOAT);
        if (as_record) cli_grid_adds(grid, value->name);
        cli_grid_add(grid, cell.data, cell.len, number && !as_record);
    }
    cli_text_free(&cell);
}

static cli_grid *new_grid(const struct ArrowSchema *schema, bool as_record, bool terminal) {
    if (as_record) return cli_grid_new(2, false, SIZE_MAX);
    size_t columns = (size_t)schema->n_children;
    cli_grid *grid = cli_grid_new(columns, true, terminal ? TERMINAL_CELL_WIDTH : SIZE_MAX);
    for (size_t i = 0; i < columns; i++) cli_grid_adds(grid, schema->children[i]->name);
    return grid;
}

static ramet_status write_grid(struct ArrowArrayStream *rows, bool as_record, cli_sink *sink,
                               ramet_error *err) {
    struct ArrowSchema schema;
    if (rows->get_schema(rows, &schema) != 0) {
        cli_set_error(err, "%s", rows->get_last_error(rows));
        rows->release(rows);
        return RAMET_IO;
    }
    cli_grid *grid = new_grid(&schema, as_record, isatty(sink->fd));
    ramet_cursor *cursor = NULL;
    ramet_status status = ramet_cursor_open(rows, &cursor, err);
    for (uint64_t count = 1; status == RAMET_OK; count++) {
        const ramet_value *row = NULL;
        status = ramet_cursor_next(cursor, &row, err);
        if (status != RAMET_OK || !row) break;
        add_row(grid, row, &schema, as_record);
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
    if (is_one_of(format, "table|" CLI_AS_RECORD))
        return write_grid(rows, is_one_of(format, CLI_AS_RECORD), sink, err);
    ramet_export_options options = {
        .size = sizeof options, .format = format, .guard_formulas = guard_formulas};
    ramet_status status = cli_export_to(sink, &options, err);
    if (status == RAMET_OK)
        return cli_exported(sink, ramet_file_write_with(rows, &options, err), err);
    rows->release(rows);
    return status;
}
