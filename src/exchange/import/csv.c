/* Rows from CSV and TSV files: names the cells by the header, and judges rows that do not fit it.
 */
#include "exchange/import/lexer.h"

#include <stdio.h>

#include "base/pool.h"

enum { PIECE_BYTES = 256 << 10, PIECES_A_THREAD = 8 };

typedef struct {
    const char *name;
    bool named;     /* One without a name exists only if the first pass finds something in it. */
    bool like_data; /* The name is a number or a date. */
} column;

typedef struct {
    rt_row_reader base;
    const rt_reading *options;
    rt_csv_lexer lexer;
    rt_arena names;
    column *columns;
    size_t count;
    uint64_t header_line; /* 0 if there is none. */
    bool pending;         /* The lexer's record is yet to be given. */
    bool header_checked;
    bool padded;     /* The header has spaces around its names, so cells have them too. */
    bool quotes_all; /* So quotes do not mark text. */
    bool noted_short, noted_repeat, noted_quote;
    uint64_t total_line; /* That of the last row, if it is labelled as a sum. */
    uint64_t split_from; /* The offset in the text up to which pieces were offered. */
} csv;

typedef struct {
    csv csv;
    rt_reading options;
    rt_notes notes;
} piece;

static bool is_number_or_date(rt_chars text) {
    rt_numeral number;
    rt_moment moment;
    text = rt_trim(text);
    return rt_spelled_number(text, '.', &number) || rt_spelled_number(text, ',', &number) ||
           rt_spelled_moment(text, RT_DAY_FIRST, &moment) ||
           rt_spelled_moment(text, RT_MONTH_FIRST, &moment);
}

/* Whether this record only holds spaces and delimiters. In a lone column, "" is a value. */
static bool is_blank(const csv *c) {
    if (rt_csv_lexer_extent(&c->lexer) > 0) return false;
    for (size_t i = 0; c->columns && !c->quotes_all && i < c->lexer.count; i++) {
        if (c->lexer.cells[i].quoted) return false;
    }
    return true;
}

static ramet_status next_record(csv *c, ramet_error *err) {
    ramet_status status;
    do {
        status = rt_csv_lexer_next(&c->lexer, err);
        c->base.position = c->lexer.line;
    } while (status == RAMET_OK && c->lexer.count > 0 && is_blank(c));
    return status;
}

static ramet_status name_column(csv *c, size_t index, ramet_error *err) {
    rt_chars cell = rt_csv_lexer_cell(&c->lexer, index), name = rt_trim(cell);
    column *col = &c->columns[index];
    if (!c->header_line || name.at == name.end) {
        char made[32];
        int len = snprintf(made, sizeof made, "column_%zu", index + 1);
        *col = (column){rt_copy_chars(&c->names, made, (size_t)len), .named = !c->header_line};
    } else {
        bool quoted = c->lexer.cells[index].quoted;
        *col = (column){rt_copy_chars(&c->names, name.at, rt_chars_len(name)), true,
                        !quoted && is_number_or_date(name)};
        c->padded |= !quoted && rt_chars_len(name) < rt_chars_len(cell);
        c->quotes_all &= quoted;
    }
    if (!col->name) return rt_no_memory(err);
    for (size_t other = 0; other < index; other++) {
        if (strcmp(c->columns[other].name, col->name) != 0) continue;
        return rt_fail(err, RAMET_INVALID,
                       "columns %zu and %zu are both named \"%s\"; rename one, or pass --header 0 "
                       "if this line is not the header",
                       other + 1, index + 1, col->name);
    }
    return RAMET_OK;
}

static ramet_status read_header(csv *c, ramet_error *err) {
    ramet_status status = next_record(c, err);
    if (status != RAMET_OK) return status;
    if (c->lexer.count == 0) return rt_fail(err, RAMET_INVALID, "the file ends before its header");
    c->pending = c->options->set_header && c->options->header_line == 0;
    c->header_line = c->pending ? 0 : c->lexer.line;
    c->header_checked = c->options->set_header;
    c->quotes_all = !c->pending;
    c->lexer.fold_crlf = c->lexer.ends_in_crlf;
    c->count = c->lexer.count;
    c->columns = rt_arena_alloc(&c->names, c->count, sizeof *c->columns);
    ramet_value *nulls = rt_arena_alloc(&c->names, c->count, sizeof *nulls);
    if (!c->columns || !nulls) return rt_no_memory(err);
    size_t named = 0;
    for (size_t i = 0; status == RAMET_OK && i < c->count; i++) {
        status = name_column(c, i, err);
        if (c->columns[i].named) nulls[named++].name = c->columns[i].name;
    }
    c->base.outline = rt_list_value(RAMET_VALUE_STRUCT, nulls, named);
    return status;
}

/* A header that has numbers and dates wherever the first row has them may be a row itself. */
static ramet_status check_header(csv *c, ramet_error *err) {
    c->header_checked = true;
    const char *example = NULL;
    for (size_t i = 0; i < c->count && i < c->lexer.count; i++) {
        if (!c->columns[i].named || !is_number_or_date(rt_csv_lexer_cell(&c->lexer, i))) continue;
        if (!c->columns[i].like_data) return RAMET_OK;
        example = c->columns[i].name;
    }
    if (!example) return RAMET_OK;
    c->base.position = c->header_line;
    return rt_fail(err, RAMET_INVALID,
                   "\"%s\" looks more like data than a column's name; pass --header 0 if there is "
                   "no header, or --header %" PRIu64 " if this is it",
                   example, c->header_line);
}

static bool repeats_header(const csv *c) {
    if (!c->header_line || c->count < 2 || c->lexer.count != c->count) return false;
    for (size_t i = 0; i < c->count; i++) {
        rt_chars cell = rt_trim(rt_csv_lexer_cell(&c->lexer, i));
        if (c->columns[i].named && !rt_eat(&cell, c->columns[i].name)) return false;
        if (cell.at != cell.end || (c->lexer.cells[i].quoted && !c->quotes_all)) return false;
    }
    return true;
}

static void note_once(csv *c, bool *noted, const char *what) {
    if (!*noted)
        rt_note(c->options->notes, "%s, line %" PRIu64 ": %s", c->base.label, c->lexer.line, what);
    *noted = true;
}

static void watch_for_total(csv *c) {
    if (c->lexer.count > 0) {
        rt_chars label = rt_trim(rt_csv_lexer_cell(&c->lexer, 0));
        bool is_total = label.at < label.end && !rt_is_digit(*label.at) &&
                        rt_word_index(label.at, rt_chars_len(label),
                                      "total|totals|total:|grand total|sum") >= 0;
        c->total_line = is_total ? c->lexer.line : 0;
    } else if (c->total_line) {
        rt_note(c->options->notes,
                "%s, line %" PRIu64
                ": this looks like a row of totals, and is imported like any other",
                c->base.label, c->total_line);
    }
}

/* Two stray quotes join the rows between them, each of which has all its delimiters. */
static void watch_for_joined_rows(csv *c) {
    const rt_csv_lexer *lexer = &c->lexer;
    uint64_t lines = lexer->lines + !lexer->has_ending - lexer->line + 1;
    if (lines < 2 || c->noted_quote || !c->options->notes || c->options->set_quote) return;
    if (lexer->backslash_quote) {
        note_once(c, &c->noted_quote,
                  "a quoted cell runs over several lines; pass --escape '\\' if a backslash marks "
                  "the quotes within it");
    }
    size_t delimiters = lexer->count - 1;
    for (size_t i = 0; i < lexer->text.len; i++)
        delimiters += lexer->text.data[i] == (uint8_t)lexer->delimiter;
    if (c->count < 2 || delimiters != lines * (c->count - 1)) return;
    note_once(c, &c->noted_quote,
              "quotes join lines that look like rows of their own; pass --quote none if quotes are "
              "only text here");
}

static ramet_status check_width(csv *c, ramet_error *err) {
    size_t cells = c->lexer.count, needed = c->count;
    while (needed > 0 && !c->columns[needed - 1].named) needed--;
    if (cells > c->count && rt_csv_lexer_extent(&c->lexer) > c->count) {
        return rt_fail(err, RAMET_INVALID,
                       "the row has %zu cells, but the header has %zu; quote cells that hold "
                       "'%c', or pass --delimiter, --escape or --header",
                       cells, c->count, c->lexer.delimiter);
    }
    if (cells >= needed) return RAMET_OK;
    /* Spreadsheets drop empty cells at the end, but these two are a footer or a cut. */
    if (cells == 1 || !c->lexer.has_ending) {
        return rt_fail(err, RAMET_INVALID,
                       "the row has %zu cell%s, but the header has %zu; remove it if it is a "
                       "footer, and check that the file is whole",
                       cells, rt_plural(cells), needed);
    }
    note_once(c, &c->noted_short, "this row is short; missing cells at the end of a row are null");
    return RAMET_OK;
}

/* The kind of a cell, and its text. */
static ramet_value_kind judge_cell(const csv *c, size_t index, rt_chars *out) {
    if (index >= c->lexer.count) return RAMET_VALUE_NULL;
    rt_chars text = rt_csv_lexer_cell(&c->lexer, index);
    bool quoted = c->lexer.cells[index].quoted;
    if (c->padded && !quoted) text = rt_trim(text);
    size_t len = rt_chars_len(text);
    *out = text;
    if (quoted && !c->quotes_all && !memchr(text.at, c->lexer.delimiter, len))
        return RAMET_VALUE_STRING;
    if (len == 0 || (len == 2 && memcmp(text.at, "\\N", 2) == 0)) return RAMET_VALUE_NULL;
    /* ="007" is how exports keep a spreadsheet from dropping zeros. */
    if (len < 3 || !rt_eat(&text, "=\"") || memchr(text.at, '"', len - 2) != text.end - 1)
        return RT_VALUE_CELL;
    *out = (rt_chars){text.at, text.end - 1};
    return RAMET_VALUE_STRING;
}

static ramet_status csv_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                             ramet_error *err) {
    csv *c = (csv *)reader;
    *row = (ramet_value){0};
    ramet_status status = c->pending ? RAMET_OK : next_record(c, err);
    c->pending = false;
    while (status == RAMET_OK && repeats_header(c)) {
        note_once(c, &c->noted_repeat, "repeats of the header are skipped");
        status = next_record(c, err);
    }
    if (status == RAMET_OK && c->options->notes) watch_for_total(c);
    if (status != RAMET_OK || c->lexer.count == 0) return status;
    if (!c->header_checked) status = check_header(c, err);
    if (status == RAMET_OK) status = check_width(c, err);
    if (status != RAMET_OK) return status;
    watch_for_joined_rows(c);
    ramet_value *cells = rt_arena_alloc(arena, c->count, sizeof *cells);
    if (!cells) return rt_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < c->count; i++) {
        rt_chars text = {0};
        cells[count].kind = judge_cell(c, i, &text);
        cells[count].as.bytes.data = text.at;
        cells[count].as.bytes.len = rt_chars_len(text);
        cells[count].name = c->columns[i].name;
        count += c->columns[i].named || !c->options->notes || cells[count].kind != RAMET_VALUE_NULL;
    }
    *row = rt_list_value(RAMET_VALUE_STRUCT, cells, count);
    return RAMET_OK;
}

static void destroy(void *object) {
    csv *c = object;
    rt_csv_lexer_close(&c->lexer);
    rt_arena_release(&c->names);
}

static ramet_status piece_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                               ramet_error *err) {
    const piece *p = (piece *)reader;
    ramet_status status = csv_next(reader, arena, row, err);
    reader->unusual = p->notes.count > 0 || p->notes.texts.failed || !p->csv.lexer.has_ending;
    return status;
}

static void destroy_piece(void *object) {
    destroy(object);
    rt_buf_release(&((piece *)object)->notes.texts);
}

/* NULL if memory ran out. */
static piece *new_piece(const csv *c, const char *start, const char *end) {
    piece *p = rt_object_new(sizeof *p, destroy_piece);
    if (!p) return NULL;
    size_t skipped = sizeof(rt_object);
    memcpy((char *)&p->csv + skipped, (const char *)c + skipped, sizeof *c - skipped);
    p->options = *c->options;
    p->options.notes = c->options->notes ? &p->notes : NULL;
    p->csv.base.next = piece_next;
    p->csv.options = &p->options;
    p->csv.names = (rt_arena){0};
    p->csv.lexer = (rt_csv_lexer){.input = rt_text_of(start, (size_t)(end - start)),
                                  .delimiter = c->lexer.delimiter,
                                  .quote = c->lexer.quote,
                                  .escape = c->lexer.escape,
                                  .fold_crlf = c->lexer.fold_crlf};
    return p;
}

/* A piece that was cut within a record fails at its open quote, or its last line has no ending.
 * Text is offered once only, so a refusal at most doubles its work. */
static size_t csv_split(rt_row_reader *reader, rt_row_reader *pieces[RT_MAX_PIECES]) {
    csv *c = (csv *)reader;
    const rt_text *input = &c->lexer.input;
    if (rt_text_offset(input) < c->split_from || !c->header_checked || c->pending || c->total_line)
        return 0;
    c->split_from = input->offset;
    size_t count = 0;
    for (const char *at = input->at; count < RT_MAX_PIECES;) {
        size_t bytes = RT_MIN(PIECE_BYTES, (size_t)(input->end - at) / 8 * 7);
        const char *end =
            bytes < PIECE_BYTES / 8 ? NULL : rt_csv_lexer_guess_end(&c->lexer, at, bytes);
        piece *p = end ? new_piece(c, at, end) : NULL;
        if (!p) break;
        pieces[count++] = &p->csv.base;
        at = end;
    }
    return count;
}

static void csv_join(rt_row_reader *reader, const rt_row_reader *done) {
    rt_csv_lexer *lexer = &((csv *)reader)->lexer;
    const rt_csv_lexer *theirs = &((const csv *)done)->lexer;
    lexer->input.at = theirs->input.end;
    lexer->lines += theirs->lines;
}

ramet_status rt_csv_open(const rt_input *source, const rt_reading *options, rt_row_reader **out,
                         ramet_error *err) {
    rt_csv_layout layout;
    ramet_status status = rt_csv_find_layout(source, options, &layout, err);
    if (status != RAMET_OK) return status;
    csv *c = rt_object_new(sizeof *c, destroy);
    if (!c) return rt_no_memory(err);
    c->base.next = csv_next;
    c->base.label = source->label;
    c->base.unit = "line";
    c->base.semicolons = layout.delimiter == ';';
    c->options = options;
    status = rt_csv_lexer_open(&c->lexer, source, options, layout.delimiter, err);
    size_t threads = rt_pool_size(RT_POOL_CPU);
    if (threads > 1) {
        c->base.split = csv_split;
        c->base.join = csv_join;
        c->lexer.input.window = RT_MIN(threads * PIECES_A_THREAD, RT_MAX_PIECES) * PIECE_BYTES;
    }
    if (status == RAMET_OK) {
        rt_csv_lexer_skip_lines(&c->lexer, layout.skipped_lines);
        status = read_header(c, err);
        if (status != RAMET_OK) rt_row_reader_locate(&c->base, err);
    }
    return rt_rows_opened(&c->base, status, out);
}
