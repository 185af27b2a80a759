/* The rows of a dataset's inputs, one after another: first to a survey, then to a table. */
#ifndef RT_EXCHANGE_IMPORT_FEED_H
#define RT_EXCHANGE_IMPORT_FEED_H

#include "exchange/import/plan.h"

/* It starts zeroed but for the first two members, and must not be moved. */
typedef struct {
    const rt_import_plan *plan;
    rt_reading options;

    bool is_piece; /* It ends with its reader. */
    size_t next_input;
    rt_row_reader *reader; /* That of the last row. */
    bool reader_ended;
    uint64_t reader_rows;
    uint64_t rows;
    rt_arena arena;
    ramet_value row;
} rt_feed;

/* Each gives a row that is valid until the next call, or NULL at the end, and names the place of a
 * failure. In the first pass, an input without rows gives its outline. */
ramet_status rt_feed_next_raw(rt_feed *feed, const ramet_value **row, ramet_error *err);
/* In the plan's types, but for RT_VALUE_PLACE. */
ramet_status rt_feed_next(rt_feed *feed, const ramet_value **row, ramet_error *err);
void rt_feed_close(rt_feed *feed);

/* Work on the rows that come next, in pieces and on all cores. */
typedef struct {
    /* Reads a piece to its end. After a failure, the feed gives those rows itself. */
    ramet_status (*read)(void *context, size_t index, rt_feed *piece, ramet_error *err);
    /* If not NULL, it is asked for one piece after another, and may refuse it in the same way. */
    bool (*accept)(void *context, size_t index);
    void *context;
} rt_piece_work;

/* Gives the number of pieces, from the first on, whose rows the feed has now passed over. */
size_t rt_feed_in_pieces(rt_feed *feed, const rt_piece_work *work);

/* Adds to a row the cells that the input's path gives, unless the row or `types` has them. */
ramet_status rt_add_outside(const rt_import_plan *plan, const rt_input *input, const rt_type *types,
                            rt_arena *arena, ramet_value *row, ramet_error *err);

/* What a stream has for a column of files. */
typedef enum {
    RT_FILES_AS_BYTES,
    RT_FILES_BY_NAME /* Local ones, as the struct that a blob column takes. */
} rt_files_as;

typedef struct {
    rt_files_as files;
    const char *store;    /* A folder to leave out, or NULL. */
    const rt_names *only; /* The columns to give, or NULL for all. */
    bool *failed;         /* If not NULL, it is set when the stream fails. */
} rt_batching;

/* All rows in batches, with nulls for the cells that they lack. */
ramet_status rt_import_stream(const rt_import_plan *plan, rt_batching how, rt_stream **out,
                              ramet_error *err);

#endif
