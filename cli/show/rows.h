/* Streams of rows, written in the form that the user asked for. */
#ifndef CLI_ROWS_H
#define CLI_ROWS_H

#include "common/terminal.h"

/* In the order of CLI_ROW_FORMATS, which does not name the last two. */
typedef enum {
    CLI_AS_TABLE,
    CLI_AS_JSONL,
    CLI_AS_CSV,
    CLI_AS_TSV,
    CLI_AS_PARQUET,
    CLI_AS_ARROW_STREAM,
    CLI_AS_ARROW_FILE,
    CLI_AS_RECORD /* A line for each column. */
} cli_row_format;

#define CLI_ROW_FORMATS "table|jsonl|csv|tsv|parquet|arrow"

typedef struct {
    cli_row_format format;
    bool guard_formulas;
    uint64_t expected_rows; /* If not 0, progress is shown. */
} cli_row_style;

/* Takes the stream. */
ramet_status cli_write_rows(struct ArrowArrayStream *rows, const cli_row_style *style,
                            cli_sink *sink, ramet_error *err);

#endif
