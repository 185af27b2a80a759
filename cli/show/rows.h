/* Streams of rows, written in the form that the user asked for. */
#ifndef CLI_ROWS_H
#define CLI_ROWS_H

#include "common/terminal.h"

#define CLI_ROW_FORMATS "table|jsonl|csv|tsv|parquet|arrow"
/* One more, with a line for each column. */
#define CLI_AS_RECORD "record"
/* And one for a diff that ends in `_old` and `_changed`, with both values in a changed cell. */
#define CLI_AS_CHANGES "changes"

/* Takes the stream. */
ramet_status cli_write_rows(struct ArrowArrayStream *rows, const char *format, bool guard_formulas,
                            cli_sink *sink, ramet_error *err);

/* Has an export write to the sink, unless that is a terminal and the format is not text. */
ramet_status cli_export_to(cli_sink *sink, ramet_export_options *options, ramet_error *err);
/* The result of such an export, which the sink's failure explains best. */
ramet_status cli_exported(cli_sink *sink, ramet_status status, ramet_error *err);

#endif
