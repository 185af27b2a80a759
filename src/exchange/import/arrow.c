/* Rows from a Parquet or Arrow file. Only a column of paths needs this: otherwise whole batches go
 * straight to the table. */
#include "import/reader.h"

#include <stdlib.h>

typedef struct {
    cli_reader base;
    ramet_cursor *cursor;
} arrow_reader;

static ramet_status arrow_next(cli_reader *reader, cli_arena *arena, ramet_value *row,
                               ramet_error *err) {
    (void)arena;
    const ramet_value *found = NULL;
    reader->position++;
    ramet_status status = ramet_cursor_next(((arrow_reader *)reader)->cursor, &found, err);
    *row = found ? *found : (ramet_value){0};
    return status;
}

static void arrow_close(cli_reader *reader) {
    ramet_cursor_close(((arrow_reader *)reader)->cursor);
    free(reader);
}

ramet_status cli_arrow_open(const cli_source *source, const cli_reader_options *options,
                            cli_reader **out, ramet_error *err) {
    (void)options;
    struct ArrowArrayStream rows;
    ramet_cursor *cursor = NULL;
    ramet_status status = ramet_file_read(source->path, &rows, err);
    if (status == RAMET_OK) status = ramet_cursor_open(&rows, &cursor, err);
    if (status != RAMET_OK) return status;
    arrow_reader *reader = cli_alloc(1, sizeof *reader);
    *reader = (arrow_reader){
        {.next = arrow_next, .close = arrow_close, .label = source->label, .unit = "row"}, cursor};
    *out = &reader->base;
    return RAMET_OK;
}
