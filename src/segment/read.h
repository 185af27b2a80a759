/* The one reader of runs. It goes through the content cache, which holds decodes as they were
 * written, and then shapes them to the column that was asked for. Deleted rows are read like
 * others, and a blob column gives descriptors. */
#ifndef RT_SEGMENT_READ_H
#define RT_SEGMENT_READ_H

#include "format/format.h"
#include "segment/run.h"

/* For one thread. It borrows `bases` and `run`, and remembers the file that it used last. */
typedef struct {
    const rt_bases *bases;
    const rt_run *run;
    bool once;  /* The rows will not be wanted again, so a miss adds nothing to the cache. */
    bool again; /* A filter has just read the same rows. */
    bool coded; /* A column may come as a dictionary of its type, if it is stored as one. */
    rt_file *preloaded; /* Borrowed, from rt_run_preload(). */
    const rt_segment_file *file;
    rt_format_reader *reader;
    uint64_t origin; /* Of `file`. */
} rt_run_reader;

static inline rt_run_reader rt_run_reader_of(const rt_bases *bases, const rt_run *run) {
    return (rt_run_reader){.bases = bases, .run = run};
}

void rt_run_reader_release(rt_run_reader *reader);

/* Whether reading it takes requests. A shallow clone's runs need not lie where the clone does. */
static inline bool rt_run_is_remote(const rt_bases *bases, const rt_run *run) {
    return run->segment && rt_bases_is_remote(bases, run->segment->files->file.base);
}

/* A stretch is rows that lie in one chunk of each column of interest, and whose defaults, for the
 * columns that they lack, are no larger than a group. This lowers `end` to where the stretch from
 * `first` ends. The calls below stay within one. */
ramet_status rt_run_stretch(rt_run_reader *reader, const rt_columns *columns, uint32_t first,
                            uint32_t *end, ramet_error *err);

/* Adds to `bytes` what a row's value takes in its file, on average over the chunk of `row`. */
ramet_status rt_run_row_bytes(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                              uint64_t *bytes, ramet_error *err);
/* A column of stamps that are all the same. */
ramet_status rt_stamps_new(uint64_t stamp, size_t count, rt_column **out, ramet_error *err);

/* Fetches the chunks of `columns` that hold `row` and are not cached, with neighbours in one
 * request. It covers a segment's first file, which has all columns but the filled ones. May give
 * NULL. */
ramet_status rt_run_preload(rt_run_reader *reader, const rt_columns *columns, uint32_t row,
                            size_t wanted_rows, rt_file **out, ramet_error *err);

ramet_status rt_run_read(rt_run_reader *reader, const rt_column_def *column, uint32_t first,
                         uint32_t count, rt_column **out, ramet_error *err);
/* `rows` ascend strictly, and there is at least one. */
ramet_status rt_run_take(rt_run_reader *reader, const rt_column_def *column, const uint32_t *rows,
                         size_t count, rt_column **out, ramet_error *err);
/* Some column that holds `row`, at `index`. It copies nothing if the row is cached. */
ramet_status rt_run_cell(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                         rt_column **holder, size_t *index, ramet_error *err);
/* The same for each of `columns`. Cached cells wait for memory together. The caller releases
 * `holders`, which start as NULL, whatever the result. */
ramet_status rt_run_cells(rt_run_reader *reader, const rt_columns *columns, uint32_t row,
                          rt_column **holders, size_t *indices, ramet_error *err);
/* The zones of the chunk that holds `row`, with `first` counted from the run's start. `count` is 0
 * where there are no statistics. */
ramet_status rt_run_zones(rt_run_reader *reader, const rt_column_def *column, uint32_t row,
                          bool per_page, rt_arena *arena, rt_zone **zones, size_t *count,
                          ramet_error *err);

/* The row of a key, or of each of `keys[which[i]]`, deleted or not; RT_NO_ROW if it is absent. */
ramet_status rt_run_find(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                         rt_bytes key, uint32_t *row, ramet_error *err);
ramet_status rt_run_find_many(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                              const rt_keys *keys, const uint32_t *which, size_t count,
                              uint32_t *rows, ramet_error *err);
/* Replaces `keys` with those of the stretch from `first`, whose end it sets. */
ramet_status rt_run_keys(rt_run_reader *reader, const rt_schema *schema, uint32_t first,
                         uint32_t *end, rt_keys *keys, ramet_error *err);

/* For the result of reading a file that a snapshot refers to: a missing one is RAMET_EXPIRED. */
ramet_status rt_expired_if_gone(ramet_status status, ramet_error *err);

#endif
