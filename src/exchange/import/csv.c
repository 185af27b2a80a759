/* Rows from CSV and TSV files: names the cells by the header, and judges rows that do not fit it.
 */
#include "common/terminal.h"
#include "import/lexer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    bool named;     /* One without a name exists only if it holds something. */
    bool like_data; /* The name is a number or a date. */
} column;

typedef struct {
    cli_reader base;
    const cli_reader_options *options;
    cli_lexer lexer;
    cli_arena names;
    column *columns;
    size_t count;
    uint64_t header_line; /* 0 if there is none. */
    bool pending;         /* The lexer's record is yet to be given. */
    bool header_checked;
    bool padded;     /* The header has spaces around its names, so cells have them too. */
    bool quotes_all; /* So quotes do not mark text. */
    bool noted_short, noted_repeat;
    uint64_t total_line; /* That of the last row, if it is labelled as a sum. */
} csv;

static bool is_number_or_date(cli_span text) {
    cli_number number;
    cli_moment moment;
    text = cli_trim(text);
    return cli_parse_number(text, '.', &number) || cli_parse_number(text, ',', &number) ||
           cli_parse_moment(text, CLI_DAY_FIRST, &moment) ||
           cli_parse_moment(text, CLI_MONTH_FIRST, &moment);
}

/* Whether this record only holds spaces and delimiters. In a lone column, "" is a value. */
static bool is_blank(const csv *c) {
    if (cli_lexer_extent(&c->lexer) > 0) return false;
    for (size_t i = 0; c->columns && !c->quotes_all && i < c->lexer.count; i++) {
        if (c->lexer.cells[i].quoted) return false;
    }
    return true;
}

static ramet_status next_record(csv *c, ramet_error *err) {
    ramet_status status;
    do {
        status = cli_lexer_next(&c->lexer, err);
        c->base.position = c->lexer.line;
    } while (status == RAMET_OK && c->lexer.count > 0 && is_blank(c));
    return status;
}

static ramet_status name_column(csv *c, size_t index, ramet_error *err) {
    cli_span cell = cli_lexer_cell(&c->lexer, index), name = cli_trim(cell);
    column *col = &c->columns[index];
    if (!c->header_line || name.at == name.end) {
        char made[32];
        int len = snprintf(made, sizeof made, "column_%zu", index + 1);
        *col = (column){cli_copy(&c->names, made, (size_t)len), .named = !c->header_line};
    } else {
        bool quoted = c->lexer.cells[index].quoted;
        *col = (column){cli_copy(&c->names, name.at, cli_span_len(name)), true,
                        !quoted && is_number_or_date(name)};
        c->padded |= !quoted && cli_span_len(name) < cli_span_len(cell);
        c->quotes_all &= quoted;
    }
    for (size_t other = 0; other < index; other++) {
        if (strcmp(c->columns[other].name, col->name) != 0) continue;
        return cli_fail(err, RAMET_INVALID,
                        "columns %zu and %zu are both named \"%s\"; rename one, or pass --header 0 "
                        "if this line is not the header",
                        other + 1, index + 1, col->name);
    }
    return RAMET_OK;
}

static ramet_status read_header(csv *c, ramet_error *err) {
    ramet_status status = next_record(c, err);
    if (status != RAMET_OK) return status;
    if (c->lexer.count == 0) return cli_fail(err, RAMET_INVALID, "the file ends before its header");
    c->pending = c->options->set_header && c->options->header_line == 0;
    c->header_line = c->pending ? 0 : c->lexer.line;
    c->header_checked = c->options->set_header;
    c->quotes_all = !c->pending;
    c->lexer.fold_crlf = c->lexer.ends_in_crlf;
    c->count = c->lexer.count;
    c->columns = cli_take(&c->names, c->count, sizeof *c->columns);
    ramet_value *nulls = cli_take(&c->names, c->count, sizeof *nulls);
    size_t named = 0;
    for (size_t i = 0; status == RAMET_OK && i < c->count; i++) {
        status = name_column(c, i, err);
        if (c->columns[i].named) nulls[named++].name = c->columns[i].name;
    }
    c->base.outline = cli_list_value(RAMET_VALUE_STRUCT, nulls, named);
    return status;
}

/* A header that has numbers and dates wherever the first row has them may be a row itself. */
static ramet_status check_header(csv *c, ramet_error *err) {
    c->header_checked = true;
    const char *example = NULL;
    for (size_t i = 0; i < c->count && i < c->lexer.count; i++) {
        if (!c->columns[i].named || !is_number_or_date(cli_lexer_cell(&c->lexer, i))) continue;
        if (!c->columns[i].like_data) return RAMET_OK;
        example = c->columns[i].name;
    }
    if (!example) return RAMET_OK;
    c->base.position = c->header_line;
    return cli_fail(err, RAMET_INVALID,
                    "\"%s\" looks more like data than a column's name; pass --header 0 if there is "
                    "no header, or --header %" PRIu64 " if this is it",
                    example, c->header_line);
}

static bool repeats_header(const csv *c) {
    if (!c->header_line || c->count < 2 || c->lexer.count != c->count) return false;
    for (size_t i = 0; i < c->count; i++) {
        cli_span cell = cli_trim(cli_lexer_cell(&c->lexer, i));
        if (c->columns[i].named && !cli_eat(&cell, c->columns[i].name)) return false;
        if (cell.at != cell.end || (c->lexer.cells[i].quoted && !c->quotes_all)) return false;
    }
    return true;
}

static void note_once(csv *c, bool *noted, const char *what) {
    if (!*noted && !c->options->repeated)
        cli_note("%s, line %" PRIu64 ": %s", c->base.label, c->lexer.line, what);
    *noted = true;
}

static void watch_for_total(csv *c) {
    if (c->lexer.count > 0) {
        cli_span label = cli_trim(cli_lexer_cell(&c->lexer, 0));
        bool is_total = cli_word_index(label.at, cli_span_len(label),
                                       "total|totals|total:|grand total|sum") >= 0;
        c->total_line = is_total ? c->lexer.line : 0;
    } else if (c->total_line && !c->options->repeated) {
        cli_note("%s, line %" PRIu64
                 ": this looks like a row of totals, and is imported like any other",
                 c->base.label, c->total_line);
    }
}

static ramet_status check_width(csv *c, ramet_error *err) {
    size_t cells = c->lexer.count, needed = c->count;
    while (needed > 0 && !c->columns[needed - 1].named) needed--;
    if (cells > c->count && cli_lexer_extent(&c->lexer) > c->count) {
        return cli_fail(err, RAMET_INVALID,
                        "the row has %zu cells, but the header has %zu; quote cells that hold "
                        "'%c', or pass --delimiter or --header",
                        cells, c->count, c->lexer.delimiter);
    }
    if (cells >= needed) return RAMET_OK;
    /* Spreadsheets drop empty cells at the end, but these two are a footer or a cut. */
    if (cells == 1 || !c->lexer.has_ending) {
        return cli_fail(err, RAMET_INVALID,
                        "the row has %zu cell%s, but the header has %zu; remove it if it is a "
                        "footer, and check that the file is whole",
                        cells, cli_plural(cells), needed);
    }
    note_once(c, &c->noted_short, "this row is short; missing cells at the end of a row are null");
    return RAMET_OK;
}

static ramet_value cell_value(const csv *c, size_t index) {
    if (index >= c->lexer.count) return (ramet_value){0};
    cli_span text = cli_lexer_cell(&c->lexer, index);
    bool quoted = c->lexer.cells[index].quoted;
    if (c->padded && !quoted) text = cli_trim(text);
    size_t len = cli_span_len(text);
    if (quoted && !c->quotes_all && !memchr(text.at, c->lexer.delimiter, len)) {
        return cli_bytes_value(RAMET_VALUE_STRING, text.at, len);
    }
    if (len == 0 || (len == 2 && memcmp(text.at, "\\N", 2) == 0)) return (ramet_value){0};
    /* ="007" is how exports keep a spreadsheet from dropping zeros. */
    if (len >= 3 && cli_eat(&text, "=\"")) {
        if (memchr(text.at, '"', len - 2) == text.end - 1)
            return cli_bytes_value(RAMET_VALUE_STRING, text.at, len - 3);
        text.at -= 2;
    }
    return cli_bytes_value(CLI_VALUE_CELL, text.at, len);
}

static ramet_status csv_next(cli_reader *reader, cli_arena *arena, ramet_value *row,
                             ramet_error *err) {
    csv *c = (csv *)reader;
    *row = (ramet_value){0};
    ramet_status status = c->pending ? RAMET_OK : next_record(c, err);
    c->pending = false;
    while (status == RAMET_OK && repeats_header(c)) {
        note_once(c, &c->noted_repeat, "repeats of the header are skipped");
        status = next_record(c, err);
    }
    if (status == RAMET_OK) watch_for_total(c);
    if (status != RAMET_OK || c->lexer.count == 0) return status;
    if (!c->header_checked) status = check_header(c, err);
    if (status == RAMET_OK) status = check_width(c, err);
    if (status != RAMET_OK) return status;
    ramet_value *cells = cli_take(arena, c->count, sizeof *cells);
    size_t count = 0;
    for (size_t i = 0; i < c->count; i++) {
        cells[count] = cell_value(c, i);
        cells[count].name = c->columns[i].name;
        count += c->columns[i].named || cells[count].kind != RAMET_VALUE_NULL;
    }
    *row = cli_list_value(RAMET_VALUE_STRUCT, cells, count);
    return RAMET_OK;
}

static void csv_close(cli_reader *reader) {
    csv *c = (csv *)reader;
    cli_lexer_close(&c->lexer);
    cli_arena_free(&c->names);
    free(c);
}

ramet_status cli_csv_open(const cli_source *source, const cli_reader_options *options,
                          cli_reader **out, ramet_error *err) {
    cli_layout layout;
    ramet_status status = cli_find_layout(source, options, &layout, err);
    if (status != RAMET_OK) return status;
    csv *c = cli_alloc(1, sizeof *c);
    c->base = (cli_reader){csv_next, csv_close, source->label, "line",
                           .semicolons = layout.delimiter == ';'};
    c->options = options;
    status = cli_lexer_open(&c->lexer, source, options, layout.delimiter, err);
    if (status == RAMET_OK) {
        cli_lexer_skip_lines(&c->lexer, layout.skipped_lines);
        status = read_header(c, err);
        if (status != RAMET_OK) cli_reader_locate(&c->base, err);
    }
    if (status == RAMET_OK) *out = &c->base;
    if (status != RAMET_OK) csv_close(&c->base);
    return status;
}
