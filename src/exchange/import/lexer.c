#include "exchange/import/lexer.h"

enum { DOS_END_OF_FILE = 0x1a };

static const char QUOTE_HINT[] = "pass --quote none if quotes are only text here";
static const char ESCAPE_HINT[] = "pass --escape '\\' if a backslash marks one";

ramet_status rt_csv_lexer_open(rt_csv_lexer *lexer, const rt_input *source,
                               const rt_reading *options, char delimiter, ramet_error *err) {
    *lexer = (rt_csv_lexer){.delimiter = delimiter,
                            .quote = options->set_quote ? options->quote : '"',
                            .escape = options->escape};
    return rt_text_open(&lexer->input, source, options, err);
}

void rt_csv_lexer_close(rt_csv_lexer *lexer) {
    rt_text_close(&lexer->input);
    rt_buf_release(&lexer->text);
    rt_free(lexer->cells);
    lexer->cells = NULL;
}

/* Copies up to `stop`, `escape`, a line ending or a zero byte, and gives that byte. It also stops
 * once the record is too long. */
static int copy_until(rt_csv_lexer *lexer, char stop, char escape) {
    rt_text *input = &lexer->input;
    while (rt_text_peek(input) != RT_TEXT_END && lexer->text.len <= RT_MAX_ROW_BYTES) {
        const char *at = input->at, *end = input->end;
        while (at < end && *at != stop && *at != '\n' && *at != '\r' && *at && *at != escape) at++;
        rt_put(&lexer->text, input->at, (size_t)(at - input->at));
        input->at = at;
        if (at < end) return (uint8_t)*at;
    }
    return RT_TEXT_END;
}

/* Consumes a line ending, and gives it, or "". */
static const char *take_ending(rt_csv_lexer *lexer) {
    bool cr = rt_text_accept(&lexer->input, '\r'), lf = rt_text_accept(&lexer->input, '\n');
    lexer->lines += cr || lf;
    return cr && lf ? "\r\n" : cr ? "\r" : lf ? "\n" : "";
}

void rt_csv_lexer_skip_lines(rt_csv_lexer *lexer, uint64_t count) {
    while (lexer->lines < count && rt_text_peek(&lexer->input) != RT_TEXT_END) {
        if (!*take_ending(lexer)) lexer->input.at++;
    }
}

/* Copies from an escape on. It is only text unless one of `escaped`, or itself, follows. */
static void copy_escaped(rt_csv_lexer *lexer, const char *escaped) {
    lexer->input.at++;
    int next = rt_text_peek(&lexer->input);
    bool escapes = next == (uint8_t)lexer->escape || (next > 0 && strchr(escaped, next));
    rt_put_u8(&lexer->text, escapes ? (uint8_t)next : (uint8_t)lexer->escape);
    lexer->lines += escapes && next == '\n';
    lexer->input.at += escapes;
}

/* Copies a quoted cell from after its opening quote. `plain` says that nothing in it needed them.
 */
static ramet_status copy_quoted(rt_csv_lexer *lexer, bool *plain, ramet_error *err) {
    rt_buf *text = &lexer->text;
    size_t start = text->len;
    for (*plain = true;; *plain = false) {
        int stop = copy_until(lexer, lexer->quote, lexer->escape);
        if (text->failed) return rt_no_memory(err);
        if (stop == RT_TEXT_END) {
            return rt_fail(err, RAMET_INVALID, "the quote that opens cell %zu is never closed; %s",
                           lexer->count + 1, lexer->backslash_quote ? ESCAPE_HINT : QUOTE_HINT);
        }
        if (stop == '\r' || stop == '\n') {
            const char *ending = take_ending(lexer);
            rt_put_chars(text, strlen(ending) == 2 && lexer->fold_crlf ? "\n" : ending);
            continue;
        }
        if (stop && stop == lexer->escape) {
            copy_escaped(lexer, (char[]){lexer->quote, 0});
            continue;
        }
        lexer->input.at++;
        lexer->backslash_quote |= !lexer->escape && text->data[text->len - 1] == '\\';
        if (stop == lexer->quote && !rt_text_accept(&lexer->input, stop)) break;
        rt_put_u8(text, (uint8_t)stop);
    }
    const uint8_t *cell = text->data + start;
    size_t len = text->len - start;
    if (memchr(cell, lexer->delimiter, len) || memchr(cell, '\\', len)) *plain = false;
    return RAMET_OK;
}

static bool ends_cell(const rt_csv_lexer *lexer, int byte) {
    return byte == RT_TEXT_END || byte == '\r' || byte == '\n' || byte == (uint8_t)lexer->delimiter;
}

static void copy_spaces(rt_csv_lexer *lexer) {
    while (lexer->delimiter != ' ' && lexer->text.len <= RT_MAX_ROW_BYTES &&
           rt_text_accept(&lexer->input, ' ')) {
        rt_put_u8(&lexer->text, ' ');
    }
}

static ramet_status read_cell(rt_csv_lexer *lexer, rt_csv_cell *cell, ramet_error *err) {
    rt_buf *text = &lexer->text;
    size_t start = text->len;
    copy_spaces(lexer);
    if (lexer->quote && rt_text_accept(&lexer->input, lexer->quote)) {
        /* The quotes are copied too, for a cell like `"Big" Joe`, where they are only text. */
        rt_put_u8(text, (uint8_t)lexer->quote);
        size_t inner = text->len;
        bool plain;
        ramet_status status = copy_quoted(lexer, &plain, err);
        if (status != RAMET_OK) return status;
        *cell = (rt_csv_cell){inner, text->len - inner, true};
        rt_put_u8(text, (uint8_t)lexer->quote);
        copy_spaces(lexer);
        if (ends_cell(lexer, rt_text_peek(&lexer->input))) return RAMET_OK;
        if (!plain) {
            return rt_fail(err, RAMET_INVALID,
                           "text follows the closing quote of cell %zu; a quote within quotes is "
                           "written twice, as \"\"; %s",
                           lexer->count + 1, lexer->backslash_quote ? ESCAPE_HINT : QUOTE_HINT);
        }
    }
    /* Where there are quotes, writers escape only within them. */
    char escape = lexer->quote ? '\0' : lexer->escape;
    int stop;
    while ((stop = copy_until(lexer, lexer->delimiter, escape)) == escape && escape)
        copy_escaped(lexer, (char[]){lexer->delimiter, '\n', '"', 0});
    if (stop == 0)
        return rt_fail(err, RAMET_INVALID,
                       "a zero byte shows that this is not text; pass --format or --encoding, or "
                       "import the folder that holds it, or a glob with --format folder");
    if (stop == RT_TEXT_END && text->len > start && text->data[text->len - 1] == DOS_END_OF_FILE)
        text->len--;
    *cell = (rt_csv_cell){start, text->len - start, false};
    return RAMET_OK;
}

static ramet_status read_cells(rt_csv_lexer *lexer, ramet_error *err) {
    do {
        if (lexer->count == RT_MAX_INPUT_COLUMNS)
            return rt_fail(err, RAMET_INVALID, "the row has more than %d cells",
                           RT_MAX_INPUT_COLUMNS);
        if (lexer->count == lexer->capacity &&
            !rt_reserve(&lexer->cells, &lexer->capacity, lexer->count + 1, sizeof *lexer->cells))
            return rt_no_memory(err);
        ramet_status status = read_cell(lexer, &lexer->cells[lexer->count], err);
        if (lexer->text.failed) return rt_no_memory(err);
        if (lexer->text.len > RT_MAX_ROW_BYTES) {
            return rt_fail(err, RAMET_INVALID,
                           "the row is longer than %d MiB, or has a quote that is never closed",
                           RT_MAX_ROW_BYTES >> 20);
        }
        if (status != RAMET_OK) return status;
        lexer->count++;
    } while (rt_text_accept(&lexer->input, (uint8_t)lexer->delimiter));
    const char *ending = take_ending(lexer);
    lexer->has_ending = *ending;
    lexer->lone_returns = strcmp(ending, "\r") == 0;
    lexer->ends_in_crlf = strlen(ending) == 2;
    return RAMET_OK;
}

/* Finds where a cell of a plain line ends. NULL if its quotes need more than taking off. */
static const char *find_plain_cell(const rt_csv_lexer *lexer, rt_chars rest, rt_chars *cell) {
    const char *at = rest.at;
    while (at < rest.end && *at == ' ') at++;
    if (at == rest.end || *at != lexer->quote) {
        const char *end = memchr(rest.at, lexer->delimiter, rt_chars_len(rest));
        *cell = (rt_chars){rest.at, end ? end : rest.end};
        return cell->end;
    }
    *cell = (rt_chars){at + 1, memchr(at + 1, lexer->quote, (size_t)(rest.end - at - 1))};
    if (at > rest.at || !cell->end) return NULL;
    return cell->end + 1 == rest.end || cell->end[1] == lexer->delimiter ? cell->end + 1 : NULL;
}

/* The quick way for a record that is one whole line of what is decoded, without escapes. It
 * consumes nothing unless it succeeds. */
static bool read_plain_line(rt_csv_lexer *lexer) {
    rt_text *input = &lexer->input;
    const char *start = input->at, *feed = lexer->escape || lexer->lone_returns
                                               ? NULL
                                               : memchr(start, '\n', (size_t)(input->end - start));
    if (!feed) return false;
    rt_chars rest = {start, feed - (feed > start && feed[-1] == '\r')};
    size_t len = rt_chars_len(rest), count = 0;
    if (memchr(start, '\r', len) || memchr(start, '\0', len)) return false;
    for (;; rest.at++) {
        rt_chars cell;
        const char *end = find_plain_cell(lexer, rest, &cell);
        if (!end || count == RT_MIN(lexer->capacity, RT_MAX_INPUT_COLUMNS)) return false;
        lexer->cells[count++] =
            (rt_csv_cell){(size_t)(cell.at - start), rt_chars_len(cell), end != cell.end};
        rest.at = end;
        if (end == rest.end) break;
    }
    rt_put(&lexer->text, start, len);
    lexer->count = count;
    lexer->lines++;
    lexer->has_ending = true;
    lexer->ends_in_crlf = rest.end < feed;
    input->at = feed + 1;
    return true;
}

ramet_status rt_csv_lexer_next(rt_csv_lexer *lexer, ramet_error *err) {
    lexer->line = lexer->lines + 1;
    lexer->count = lexer->text.len = 0;
    lexer->backslash_quote = false;
    if (!rt_buf_room(&lexer->text, 0)) return rt_no_memory(err);
    rt_text_accept_mark(&lexer->input);
    if (read_plain_line(lexer)) return rt_buf_status(&lexer->text, err);
    ramet_status status =
        rt_text_peek(&lexer->input) == RT_TEXT_END ? RAMET_OK : read_cells(lexer, err);
    return rt_text_check(&lexer->input, status, err);
}

static bool has_odd_quotes(const char *at, const char *end, char quote) {
    uint8_t odd = 0;
    while (at < end) odd ^= *at++ == quote;
    return odd;
}

const char *rt_csv_lexer_guess_end(const rt_csv_lexer *lexer, const char *from, size_t bytes) {
    const char *end = lexer->input.end;
    if ((size_t)(end - from) < bytes) return NULL;
    const char *at = from + bytes - 1, *feed;
    bool quoted = has_odd_quotes(from, at, lexer->quote);
    for (; (feed = memchr(at, '\n', (size_t)(end - at))); at = feed + 1) {
        quoted ^= has_odd_quotes(at, feed, lexer->quote);
        if (!quoted) return feed + 1;
    }
    return NULL;
}

size_t rt_csv_lexer_extent(const rt_csv_lexer *lexer) {
    size_t extent = lexer->count;
    while (extent > 0 && rt_chars_len(rt_trim(rt_csv_lexer_cell(lexer, extent - 1))) == 0) extent--;
    return extent;
}
