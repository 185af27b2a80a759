/* Splits delimited text into records of cells, as RFC 4180 does, with any kind of line ending. */
#ifndef RT_EXCHANGE_IMPORT_LEXER_H
#define RT_EXCHANGE_IMPORT_LEXER_H

#include "exchange/import/text.h"
#include "exchange/scalars.h"

typedef struct {
    size_t start; /* In the lexer's text. */
    size_t len;
    bool quoted;
} rt_csv_cell;

typedef struct {
    rt_text input;
    char delimiter;
    char quote; /* 0 for none, as is the next. */
    char escape;
    bool fold_crlf; /* Within a cell, CR LF becomes LF. */
    uint64_t lines; /* Consumed so far. */

    /* The current record. It has no cells at the end of the input. */
    uint64_t line;
    rt_buf text;
    rt_csv_cell *cells;
    size_t count;
    size_t capacity;
    bool has_ending;
    bool ends_in_crlf;
    bool lone_returns;    /* It ends in CR alone, so a search for LF might be long. */
    bool backslash_quote; /* A quoted cell has a backslash before a quote. */
} rt_csv_lexer;

ramet_status rt_csv_lexer_open(rt_csv_lexer *lexer, const rt_input *source,
                               const rt_reading *options, char delimiter, ramet_error *err);
ramet_status rt_csv_lexer_next(rt_csv_lexer *lexer, ramet_error *err);
/* Consumes the first lines, whatever they hold. */
void rt_csv_lexer_skip_lines(rt_csv_lexer *lexer, uint64_t count);
/* The number of cells up to the last that is not blank. */
size_t rt_csv_lexer_extent(const rt_csv_lexer *lexer);
/* Where a record probably ends, at least `bytes` into what is decoded from `from` on; or NULL. */
const char *rt_csv_lexer_guess_end(const rt_csv_lexer *lexer, const char *from, size_t bytes);
void rt_csv_lexer_close(rt_csv_lexer *lexer);

static inline rt_chars rt_csv_lexer_cell(const rt_csv_lexer *lexer, size_t index) {
    const char *start = (const char *)lexer->text.data + lexer->cells[index].start;
    return (rt_chars){start, start + lexer->cells[index].len};
}

/* How a delimited file is laid out. */
typedef struct {
    char delimiter;
    uint64_t skipped_lines; /* Before the header. */
} rt_csv_layout;

/* Finds what the options leave open, from the first records. */
ramet_status rt_csv_find_layout(const rt_input *source, const rt_reading *options,
                                rt_csv_layout *out, ramet_error *err);

#endif
