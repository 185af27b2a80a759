#include "import/lexer.h"

#include <stdlib.h>

enum { DOS_END_OF_FILE = 0x1a };

ramet_status cli_lexer_open(cli_lexer *lexer, const cli_source *source,
                            const cli_reader_options *options, char delimiter, ramet_error *err) {
    *lexer = (cli_lexer){.delimiter = delimiter};
    return cli_input_open(&lexer->input, source, options, err);
}

void cli_lexer_close(cli_lexer *lexer) {
    cli_input_close(&lexer->input);
    cli_text_free(&lexer->text);
    free(lexer->cells);
    lexer->cells = NULL;
}

/* Copies up to `stop`, a line ending or a zero byte, and gives that byte. It also stops once the
 * record is too long. */
static int copy_until(cli_lexer *lexer, char stop) {
    cli_input *input = &lexer->input;
    while (cli_peek(input) != CLI_END && lexer->text.len <= CLI_MAX_ROW_BYTES) {
        const char *at = input->at, *end = input->end;
        while (at < end && *at != stop && *at != '\n' && *at != '\r' && *at) at++;
        cli_add(&lexer->text, input->at, (size_t)(at - input->at));
        input->at = at;
        if (at < end) return (uint8_t)*at;
    }
    return CLI_END;
}

/* Consumes a line ending, and gives it, or "". */
static const char *take_ending(cli_lexer *lexer) {
    bool cr = cli_accept(&lexer->input, '\r'), lf = cli_accept(&lexer->input, '\n');
    lexer->lines += cr || lf;
    return cr && lf ? "\r\n" : cr ? "\r" : lf ? "\n" : "";
}

void cli_lexer_skip_lines(cli_lexer *lexer, uint64_t count) {
    while (lexer->lines < count && cli_peek(&lexer->input) != CLI_END) {
        if (!*take_ending(lexer)) lexer->input.at++;
    }
}

/* Copies a quoted cell from after its opening quote. `plain` says that nothing in it needed them.
 */
static ramet_status copy_quoted(cli_lexer *lexer, bool *plain, ramet_error *err) {
    size_t start = lexer->text.len;
    for (*plain = true;; *plain = false) {
        int stop = copy_until(lexer, '"');
        if (stop == CLI_END)
            return cli_fail(err, RAMET_INVALID, "the quote that opens cell %zu is never closed",
                            lexer->count + 1);
        if (stop == '\r' || stop == '\n') {
            const char *ending = take_ending(lexer);
            cli_adds(&lexer->text, strlen(ending) == 2 && lexer->fold_crlf ? "\n" : ending);
            continue;
        }
        lexer->input.at++;
        if (stop == '"' && !cli_accept(&lexer->input, '"')) break;
        cli_addc(&lexer->text, (char)stop);
    }
    const char *text = lexer->text.data + start;
    size_t len = lexer->text.len - start;
    if (memchr(text, lexer->delimiter, len) || memchr(text, '\\', len)) *plain = false;
    return RAMET_OK;
}

static bool ends_cell(const cli_lexer *lexer, int byte) {
    return byte == CLI_END || byte == '\r' || byte == '\n' || byte == (uint8_t)lexer->delimiter;
}

static void copy_spaces(cli_lexer *lexer) {
    while (lexer->delimiter != ' ' && lexer->text.len <= CLI_MAX_ROW_BYTES &&
           cli_accept(&lexer->input, ' ')) {
        cli_addc(&lexer->text, ' ');
    }
}

static ramet_status read_cell(cli_lexer *lexer, cli_cell *cell, ramet_error *err) {
    cli_text *text = &lexer->text;
    size_t start = text->len;
    copy_spaces(lexer);
    if (cli_accept(&lexer->input, '"')) {
        /* The quotes are copied too, for a cell like `"Big" Joe`, where they are only text. */
        cli_addc(text, '"');
        size_t inner = text->len;
        bool plain;
        ramet_status status = copy_quoted(lexer, &plain, err);
        if (status != RAMET_OK) return status;
        *cell = (cli_cell){inner, text->len - inner, true};
        cli_addc(text, '"');
        copy_spaces(lexer);
        if (ends_cell(lexer, cli_peek(&lexer->input))) return RAMET_OK;
        if (!plain) {
            return cli_fail(err, RAMET_INVALID,
                            "text follows the closing quote of cell %zu; a quote within quotes is "
                            "written twice, as \"\"",
                            lexer->count + 1);
        }
    }
    int stop = copy_until(lexer, lexer->delimiter);
    if (stop == 0)
        return cli_fail(err, RAMET_INVALID,
                        "a zero byte shows that this is not text; pass --format or --encoding, or "
                        "import the folder that holds it");
    if (stop == CLI_END && text->len > start && text->data[text->len - 1] == DOS_END_OF_FILE)
        text->len--;
    *cell = (cli_cell){start, text->len - start, false};
    return RAMET_OK;
}

static ramet_status read_cells(cli_lexer *lexer, ramet_error *err) {
    do {
        if (lexer->count == CLI_MAX_COLUMNS)
            return cli_fail(err, RAMET_INVALID, "the row has more than %d cells", CLI_MAX_COLUMNS);
        ramet_status status = read_cell(lexer, &lexer->cells[lexer->count], err);
        if (lexer->text.len > CLI_MAX_ROW_BYTES) {
            return cli_fail(err, RAMET_INVALID,
                            "the row is longer than %d MiB, or has a quote that is never closed",
                            CLI_MAX_ROW_BYTES >> 20);
        }
        if (status != RAMET_OK) return status;
        lexer->count++;
    } while (cli_accept(&lexer->input, (uint8_t)lexer->delimiter));
    const char *ending = take_ending(lexer);
    lexer->has_ending = *ending;
    lexer->ends_in_crlf = strlen(ending) == 2;
    return RAMET_OK;
}

ramet_status cli_lexer_next(cli_lexer *lexer, ramet_error *err) {
    if (!lexer->cells) lexer->cells = cli_alloc(CLI_MAX_COLUMNS, sizeof *lexer->cells);
    lexer->line = lexer->lines + 1;
    lexer->count = lexer->text.len = 0;
    cli_str(&lexer->text);
    cli_accept_mark(&lexer->input);
    ramet_status status = cli_peek(&lexer->input) == CLI_END ? RAMET_OK : read_cells(lexer, err);
    return cli_input_check(&lexer->input, status, err);
}

size_t cli_lexer_extent(const cli_lexer *lexer) {
    size_t extent = lexer->count;
    while (extent > 0 && cli_span_len(cli_trim(cli_lexer_cell(lexer, extent - 1))) == 0) extent--;
    return extent;
}
