/* Readers turn one input into rows, without knowing the types of its columns.
 *
 * A row is a struct. Besides values of definite kinds it may hold RAMET_VALUE_DECIMAL for a JSON
 * number, and the two kinds of text below, which shape.h makes sense of. */
#ifndef CLI_READER_H
#define CLI_READER_H

#include "common/types.h"

/* A CSV cell, which may be a number, a boolean or a date. */
#define CLI_VALUE_CELL ((ramet_value_kind)64)
/* A JSON string, which may be a date. */
#define CLI_VALUE_QUOTED ((ramet_value_kind)65)

enum {
    CLI_MAX_ROW_BYTES = 64 << 20,
    CLI_MAX_ROW_VALUES = 4 << 20,
    CLI_MAX_COLUMNS = 4096, /* Nested fields count too. */
    CLI_MAX_SAMPLE_BYTES = 1 << 30
};

/* In the order of CLI_INPUT_FORMATS. */
typedef enum {
    CLI_FROM_CSV,
    CLI_FROM_TSV,
    CLI_FROM_JSON,
    CLI_FROM_JSONL,
    CLI_FROM_PARQUET,
    CLI_FROM_ARROW,
    CLI_FROM_TAR,
    CLI_FROM_FOLDER,
    CLI_FROM_MEDIA
} cli_input_format;

#define CLI_INPUT_FORMATS "csv|tsv|json|jsonl|parquet|arrow|tar|folder|media"

typedef struct {
    const char *path;   /* It can be opened any number of times. */
    const char *label;  /* What the user calls it. */
    const char *folder; /* What the paths in it are relative to. */
    cli_input_format format;
} cli_source;

/* All zero is the default. */
typedef struct {
    char delimiter;
    bool set_header;
    uint64_t header_line;
    const char *encoding;
    bool follow_links;
    const char *store; /* A folder to leave out. */
    bool repeated;     /* The input was read before, so its notes were given. */
} cli_reader_options;

typedef struct cli_reader cli_reader;

struct cli_reader {
    /* Gives a row that is valid until the next call or a reset of the arena, or a null at the end.
     */
    ramet_status (*next)(cli_reader *reader, cli_arena *arena, ramet_value *row, ramet_error *err);
    void (*close)(cli_reader *reader);
    /* Where the last row or failure is, as in "pets.csv, line 3". Without a unit, only the label.
     */
    const char *label;
    const char *unit;
    uint64_t position;
    /* A row that shows the columns of an input without rows, or a null. */
    ramet_value outline;
    /* The delimiter suggests that a comma may be the decimal mark. */
    bool semicolons;
};

/* The source and the options must outlive the reader. */
typedef ramet_status cli_open_fn(const cli_source *source, const cli_reader_options *options,
                                 cli_reader **out, ramet_error *err);

/* The first picks among the others by the source's format. */
cli_open_fn cli_reader_open;
cli_open_fn cli_csv_open, cli_json_open, cli_arrow_open, cli_webdataset_open, cli_folder_open,
    cli_media_open;

/* Puts the reader's place before the message. */
void cli_reader_locate(const cli_reader *reader, ramet_error *err);

/* Parses a text that is one JSON value. */
ramet_status cli_json_parse(const char *text, size_t len, cli_arena *arena, ramet_value *out,
                            ramet_error *err);

/* Describes what `path` names. `format` is -1 to tell it from the name and the first bytes. A pipe
 * is copied to a temporary file, which lasts until the process ends. */
ramet_status cli_source_find(const char *path, int format, cli_arena *arena, cli_source *out,
                             ramet_error *err);
/* The path of a folder's metadata file, or NULL. */
const char *cli_find_metadata(const char *folder, cli_arena *arena);

/* Gives the real path of the regular file that `name` means in `folder`. It must lie under that
 * folder or one of `allowed`, which may be NULL. */
ramet_status cli_resolve_file(const char *folder, const ramet_value *name, const cli_names *allowed,
                              cli_arena *arena, ramet_value *out, ramet_error *err);

/* The media type that the name's extension stands for. */
const char *cli_mime_type(const char *name);

static inline bool cli_is_text_value(const ramet_value *value) {
    return value->kind == RAMET_VALUE_STRING || value->kind >= CLI_VALUE_CELL;
}

#endif
