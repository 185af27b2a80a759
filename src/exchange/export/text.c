#include "show/rows.h"

#include "common/scalars.h"
#include "show/grid.h"
#include "show/values.h"

#include <errno.h>
#include <unistd.h>

enum { PAGE_ROWS = 1000, TERMINAL_CELL_WIDTH = 60 };

typedef struct {
    const cli_row_style *style;
    cli_type schema;
    cli_text *out;
    cli_text cell;
    cli_grid *grid;
} writer;

/* Whether import would take this text for something else, or split it. */
static bool needs_quotes(cli_span text) {
    for (const char *at = text.at; at < text.end; at++) {
        if (strchr(",;|\t\"\r\n", *at)) return true;
    }
    if (text.at == text.end || cli_span_len(cli_trim(text)) != cli_span_len(text)) return true;
    if (*text.at == '\\' || *text.at == '#' || cli_eat(&text, "\ufeff")) return true;
    cli_number number;
    cli_moment moment;
    double real;
    for (cli_date_order order = 0; order < CLI_ORDER_COUNT; order++) {
        if (cli_parse_moment(text, order, &moment)) return true;
    }
    return cli_parse_number(text, '.', &number) || cli_parse_number(text, ',', &number) ||
           cli_parse_bool(text) >= 0 || cli_is_missing(text) || cli_parse_nonfinite(text, &real);
}

static bool is_formula(cli_span text) {
    if (text.at < text.end && (*text.at == '\t' || *text.at == '\r' || *text.at == '\n'))
        return true;
    text = cli_trim(text);
    return text.at < text.end && *text.at && strchr("=+-@", *text.at);
}

static void add_csv_text(writer *w, cli_span text, bool force_quotes) {
    bool guarded = w->style->guard_formulas && is_formula(text);
    bool quoted = force_quotes || needs_quotes(text);
    if (quoted) cli_addc(w->out, '"');
    if (guarded) cli_addc(w->out, '\'');
    for (; text.at < text.end; text.at++) {
        if (*text.at == '"') cli_addc(w->out, '"');
        cli_addc(w->out, *text.at);
    }
    if (quoted) cli_addc(w->out, '"');
}

static void add_csv_separator(writer *w, size_t column) {
    if (column > 0) cli_addc(w->out, w->style->format == CLI_AS_TSV ? '\t' : ',');
}

static void add_csv_row(writer *w, const ramet_value *row) {
    size_t nulls = 0;
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *value = &row->as.list.items[i];
        const cli_type *type = w->schema.children[i];
        add_csv_separator(w, i);
        if (value->kind == RAMET_VALUE_NULL) {
            nulls++;
        } else if (value->kind == RAMET_VALUE_STRING || value->kind == RAMET_VALUE_BINARY ||
                   value->kind >= RAMET_VALUE_LIST) {
            w->cell.len = 0;
            cli_add_plain(&w->cell, value, type);
            cli_span text = {cli_str(&w->cell), w->cell.data + w->cell.len};
            /* Unquoted, a row could be taken for a repeat of the header. */
            add_csv_text(w, text, strcmp(text.at, type->name) == 0);
        } else {
            cli_add_plain(w->out, value, type);
        }
    }
    /* A row of nulls must not look like a blank one. */
    cli_adds(w->out, nulls == row->as.list.count ? "\\N\n" : "\n");
}

static void add_grid_row(writer *w, const ramet_value *row) {
    bool as_record = w->style->format == CLI_AS_RECORD;
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *value = &row->as.list.items[i];
        w->cell.len = 0;
        if (value->kind == RAMET_VALUE_NULL) {
            cli_adds(&w->cell, "null");
        } else if (value->kind == RAMET_VALUE_BINARY && value->as.bytes.len > 16) {
            cli_addc(&w->cell, '<');
            cli_add_size(&w->cell, value->as.bytes.len);
            cli_addc(&w->cell, '>');
        } else {
            cli_add_plain(&w->cell, value, w->schema.children[i]);
        }
        bool number = value->kind == RAMET_VALUE_DECIMAL ||
                      (value->kind >= RAMET_VALUE_INT && value->kind <= RAMET_VALUE_FLOAT);
        if (as_record) cli_grid_adds(w->grid, value->name);
        cli_grid_add(w->grid, w->cell.data, w->cell.len, number && !as_record);
    }
}

static void start(writer *w, bool terminal) {
    size_t columns = (size_t)w->schema.n_children;
    if (w->style->format == CLI_AS_RECORD) {
        w->grid = cli_grid_new(2, false, SIZE_MAX);
    } else if (w->style->format == CLI_AS_TABLE) {
        w->grid = cli_grid_new(columns, true, terminal ? TERMINAL_CELL_WIDTH : SIZE_MAX);
        for (size_t i = 0; i < columns; i++) cli_grid_adds(w->grid, w->schema.children[i]->name);
    } else if (w->style->format != CLI_AS_JSONL) {
        for (size_t i = 0; i < columns; i++) {
            const char *name = w->schema.children[i]->name;
            add_csv_separator(w, i);
            add_csv_text(w, (cli_span){name, strchr(name, '\0')}, false);
        }
        cli_addc(w->out, '\n');
    }
}

static void add_row(writer *w, const ramet_value *row) {
    if (w->grid) {
        add_grid_row(w, row);
    } else if (w->style->format == CLI_AS_JSONL) {
        cli_add_json(w->out, row, &w->schema);
        cli_addc(w->out, '\n');
    } else {
        add_csv_row(w, row);
    }
}

static ramet_status write_text(struct ArrowArrayStream *rows, const cli_row_style *style,
                               cli_sink *sink, ramet_error *err) {
    writer w = {.style = style, .out = &sink->text};
    if (rows->get_schema(rows, &w.schema) != 0) {
        cli_set_error(err, "%s", rows->get_last_error(rows));
        rows->release(rows);
        return RAMET_IO;
    }
    uint64_t count = 0;
    ramet_cursor *cursor = NULL;
    ramet_status status = ramet_cursor_open(rows, &cursor, err);
    if (status == RAMET_OK) start(&w, isatty(sink->fd));
    while (status == RAMET_OK) {
        const ramet_value *row = NULL;
        status = ramet_cursor_next(cursor, &row, err);
        if (status != RAMET_OK || !row) break;
        add_row(&w, row);
        if (++count % PAGE_ROWS == 0) {
            if (w.grid) cli_grid_print(w.grid, 0, w.out);
            if (style->expected_rows) cli_progress("writing", count, style->expected_rows);
        }
        status = cli_sink_drain(sink, err);
    }
    if (status == RAMET_OK && w.grid) cli_grid_print(w.grid, 0, w.out);
    ramet_cursor_close(cursor);
    cli_grid_free(w.grid);
    cli_text_free(&w.cell);
    cli_type_release(&w.schema);
    return status;
}

static int write_unless_interrupted(void *sink, const void *data, size_t len) {
    ramet_error unused;
    return cli_check_interrupt(&unused) == RAMET_OK ? cli_sink_write(sink, data, len) : EINTR;
}

ramet_status cli_write_rows(struct ArrowArrayStream *rows, const cli_row_style *style,
                            cli_sink *sink, ramet_error *err) {
    ramet_format format;
    switch (style->format) {
    case CLI_AS_PARQUET: format = RAMET_FORMAT_PARQUET; break;
    case CLI_AS_ARROW_FILE: format = RAMET_FORMAT_ARROW; break;
    case CLI_AS_ARROW_STREAM: format = RAMET_FORMAT_ARROW_STREAM; break;
    default: return write_text(rows, style, sink, err);
    }
    if (isatty(sink->fd)) {
        rows->release(rows);
        return cli_fail(err, CLI_USAGE, "that format is binary; redirect it to a file or a pipe");
    }
    ramet_status status = ramet_file_write(rows, format, write_unless_interrupted, sink, err);
    return sink->failure ? cli_sink_flush(sink, err) : status;
}
