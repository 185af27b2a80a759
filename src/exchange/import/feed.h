/* The rows of several sources, one after another: first to a survey, then to a table. */
#ifndef CLI_FEED_H
#define CLI_FEED_H

#include "import/shape.h"

typedef struct {
    const cli_source *sources;
    size_t source_count;
    cli_reader_options options;
    const cli_names *path_columns; /* Their text names files to ingest. */
    const cli_names *allowed;      /* Further folders that those may lie in. */
    uint64_t total_rows;           /* Counted by the survey. */

    /* The rest starts as zero. */
    size_t next_source;
    cli_reader *reader;
    cli_arena row_arena;
    uint64_t rows;
    const cli_shape *shape;
    cli_type *schema;
    ramet_builder *builder;
    ramet_status status; /* Why the stream failed. */
    ramet_error error;
} cli_feed;

/* The first pass. */
ramet_status cli_feed_survey(cli_feed *feed, cli_survey *survey, ramet_error *err);
/* The second pass, as a stream that borrows the feed. Without a shape, values have their types
 * already. In `schema`, a column of files has the type that cli_file_type() gives. */
ramet_status cli_feed_stream(cli_feed *feed, cli_type *schema, const cli_shape *shape,
                             struct ArrowArrayStream *out, ramet_error *err);
void cli_feed_close(cli_feed *feed);

/* The struct in which a blob column takes the names of files. */
cli_type *cli_file_type(cli_arena *arena, const char *name);

#endif
