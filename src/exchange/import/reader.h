/* Readers turn one input into rows, without knowing the types of its columns.
 *
 * A row is a struct. Besides values of definite kinds it may hold RAMET_VALUE_DECIMAL for a JSON
 * number, and the three kinds below, which survey.h makes sense of. */
#ifndef RT_EXCHANGE_IMPORT_READER_H
#define RT_EXCHANGE_IMPORT_READER_H

#include "arrow/bridge.h"
#include "exchange/import/input.h"

/* A CSV cell, which may be a number, a boolean or a date. */
#define RT_VALUE_CELL ((ramet_value_kind)64)
/* A JSON string, which may be a date. */
#define RT_VALUE_QUOTED ((ramet_value_kind)65)
/* The content of a file, which is not read yet. `bytes.data` is an rt_place that has its size. */
#define RT_VALUE_PLACE ((ramet_value_kind)66)

enum {
    RT_MAX_ROW_BYTES = 64 << 20,
    RT_MAX_ROW_VALUES = 4 << 20,
    RT_MAX_INPUT_COLUMNS = 4096, /* Nested fields count too. */
    RT_MAX_INPUT_DEPTH = 32,
    RT_MAX_SAMPLE_BYTES = 1 << 30,
    RT_MAX_PIECES = 32
};

/* How to read. All zero is the default. */
typedef struct {
    char delimiter;
    bool set_quote;
    char quote; /* 0 for none. */
    char escape;
    bool set_header;
    uint64_t header_line;
    const char *encoding;
    bool follow_links;
    bool label_folders;
    bool all_metadata; /* That of subfolders, and Parquet, counts too. */
    const char *store; /* A folder to leave out. */
    /* Set for the first pass only, which reports its progress and needs no payloads. */
    rt_notes *notes;
} rt_reading;

/* An rt_object. */
typedef struct rt_row_reader {
    rt_object object;
    /* Gives a row that is valid until the next call or the arena's release, or a null at the end.
     */
    ramet_status (*next)(struct rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                         ramet_error *err);
    /* A reader may offer the rows that come next as pieces: readers that other threads run while
     * this one rests. `split` gives how many, and consumes nothing. `join` then passes over one
     * piece after another that was read to its end. Where a piece fails or is `unusual`, this
     * reader gives those rows itself, so only its own errors and notes count. */
    size_t (*split)(struct rt_row_reader *reader, struct rt_row_reader *pieces[RT_MAX_PIECES]);
    void (*join)(struct rt_row_reader *reader, const struct rt_row_reader *piece);
    bool unusual;
    /* Where the last row or failure is, as in "pets.csv, line 3". Without a unit, only the label.
     */
    const char *label;
    const char *unit;
    uint64_t position;
    /* A row that shows the columns of an input without rows, or a null. */
    ramet_value outline;
    /* The types of the last row's columns, as far as its file has any. */
    const rt_type *types;
    /* The delimiter suggests that a comma may be the decimal mark. */
    bool semicolons;
} rt_row_reader;

/* The input and the options must outlive the reader. */
typedef ramet_status rt_open_rows_fn(const rt_input *input, const rt_reading *options,
                                     rt_row_reader **out, ramet_error *err);

/* The first picks among the others by the input's format. */
rt_open_rows_fn rt_rows_open;
rt_open_rows_fn rt_csv_open, rt_json_rows_open, rt_arrow_rows_open, rt_webdataset_open,
    rt_folder_open, rt_media_open;

/* Ends an opening: hands the reader to `out` on success, and drops it otherwise. */
ramet_status rt_rows_opened(rt_row_reader *reader, ramet_status status, rt_row_reader **out);
/* Puts the reader's place before the message. */
void rt_row_reader_locate(const rt_row_reader *reader, ramet_error *err);

/* Rows from batches. It takes the stream, also on failure. */
ramet_status rt_batch_rows_open(rt_stream *stream, const char *label, rt_row_reader **out,
                                ramet_error *err);
/* The batches of a Parquet or Arrow file. */
ramet_status rt_input_batches(const rt_input *input, rt_stream **out, ramet_error *err);

/* Parses a text that is one JSON value. */
ramet_status rt_json_rows_parse(const char *text, size_t len, rt_arena *arena, ramet_value *out,
                                ramet_error *err);

/* A value of the kind RT_VALUE_PLACE, in the arena. False if memory ran out. */
bool rt_place_value(const rt_place *place, rt_arena *arena, ramet_value *out);

static inline bool rt_is_text_value(const ramet_value *value) {
    return value->kind == RAMET_VALUE_STRING || value->kind == RT_VALUE_CELL ||
           value->kind == RT_VALUE_QUOTED;
}

/* ---- The row of a file, which plain folders and media folders share ---- */

enum { RT_MAX_FILE_CELLS = 7 };

/* Sets the columns of rt_is_file_column(), then `label` if the options ask for it, and `split` if
 * `with_split` and the file has one. The cells borrow its name. */
ramet_status rt_describe_file(const rt_tree_file *file, const rt_reading *options, bool with_split,
                              rt_arena *arena, ramet_value *cells, size_t *count, ramet_error *err);

#endif
