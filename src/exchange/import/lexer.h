/* Splits delimited text into records of cells, as RFC 4180 does, with any kind of line ending. */
#ifndef CLI_LEXER_H
#define CLI_LEXER_H

#include "common/scalars.h"
#include "import/input.h"

typedef struct {
    size_t start; /* In the lexer's text. */
    size_t len;
    bool quoted;
} cli_cell;

typedef struct {
    cli_input input;
    char delimiter;
    bool fold_crlf; /* Within a cell, CR LF becomes LF. */
    uint64_t lines; /* Consumed so far. */

    /* The current record. It has no cells at the end of the input. */
    uint64_t line;
    cli_text text;
    cli_cell *cells;
    size_t count;
    bool has_ending;
    bool ends_in_crlf;
} cli_lexer;

ramet_status cli_lexer_open(cli_lexer *lexer, const cli_source *source,
                            const cli_reader_options *options, char delimiter, ramet_error *err);
ramet_status cli_lexer_next(cli_lexer *lexer, ramet_error *err);
/* Consumes the first lines, whatever they hold. */
void cli_lexer_skip_lines(cli_lexer *lexer, uint64_t count);
/* The number of cells up to the last that is not blank. */
size_t cli_lexer_extent(const cli_lexer *lexer);
void cli_lexer_close(cli_lexer *lexer);

static inline cli_span cli_lexer_cell(const cli_lexer *lexer, size_t index) {
    const char *start = lexer->text.data + lexer->cells[index].start;
    return (cli_span){start, start + lexer->cells[index].len};
}

/* How a delimited file is laid out. */
typedef struct {
    char delimiter;
    uint64_t skipped_lines; /* Before the header. */
} cli_layout;

/* Finds what the options leave open, from the first records. */
ramet_status cli_find_layout(const cli_source *source, const cli_reader_options *options,
                             cli_layout *out, ramet_error *err);

#endif
