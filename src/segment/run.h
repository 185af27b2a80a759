/* Runs: rows in the log or in a segment, with a deletion bitmap. Among the rows of a run that share
 * a key, all but the last are deleted. */
#ifndef RT_SEGMENT_RUN_H
#define RT_SEGMENT_RUN_H

#include "segment/bitmap.h"
#include "segment/schema.h"
#include "segment/segment.h"

/* Rows that the log holds, decoded. Immutable and shared. */
typedef struct {
    rt_object object;
    size_t bytes;
    rt_map keys; /* The last row of each. */
    size_t count;
    struct {
        uint64_t id;
        bool blob;
        rt_column *values;
    } columns[];
} rt_log_rows;

/* Immutable and shared. */
typedef struct {
    rt_object object;
    const rt_segment *segment; /* Exactly one of these two is set. */
    const rt_log_rows *logged;
    uint32_t rows;
    /* The rows of a table are numbered as they are added or rewritten, and records name them by
     * these serials. This is the first row's. */
    uint64_t serial;
    uint64_t stamp; /* Of every row; or 0 if its columns or files have them. */
    const rt_bitmap *deleted;
} rt_run;

typedef RT_VEC(rt_run *) rt_run_list;

/* Takes the reference to `run`, also on failure. */
ramet_status rt_run_list_add(rt_run_list *runs, rt_run *run, ramet_error *err);
/* Appends new references. */
ramet_status rt_run_list_share(rt_run_list *runs, rt_run *const *added, size_t count,
                               ramet_error *err);
void rt_run_list_release(rt_run_list *runs);

static inline uint32_t rt_run_live(const rt_run *run) {
    return run->rows - rt_bitmap_count(run->deleted);
}

/* Shares the members of a borrowed description. */
ramet_status rt_run_new(const rt_run *description, rt_run **out, ramet_error *err);
/* A copy in which `rows` are deleted too. */
ramet_status rt_run_delete(const rt_run *run, const uint32_t *rows, size_t count, rt_run **out,
                           ramet_error *err);
bool rt_run_has_column(const rt_run *run, uint64_t column);
/* The bytes of its decoded rows, or of its data files. */
uint64_t rt_run_bytes(const rt_run *run);
uint64_t rt_runs_logged_bytes(rt_run *const *runs, size_t count);

/* A log run that shares stored `values`, which include the key. A row whose key comes again is
 * deleted. */
ramet_status rt_run_of_rows(const rt_schema *schema, const rt_columns *columns,
                            rt_column *const *values, uint64_t stamp, rt_run **out,
                            ramet_error *err);
/* One without keys or stamps, which is only good for reading `values` from. */
ramet_status rt_run_of_values(const rt_column_def *column, const rt_column *values, rt_run **out,
                              ramet_error *err);
/* The stored values of a log run's column, borrowed; NULL if it lacks the column. */
rt_column *rt_log_rows_find(const rt_log_rows *logged, uint64_t column);
/* One log run with rows `first` to `first + count` of the series `runs`, deleted ones included.
 * Sets `out` to NULL if they do not fit one batch. */
ramet_status rt_run_join(const rt_schema *schema, rt_run *const *runs, size_t run_count,
                         uint32_t first, uint32_t count, rt_run **out, ramet_error *err);

/* Log rows are stored in the types of `schema`, which must be the same when they are decoded. A
 * segment needs none, so `schema` may be NULL when decoding: a log run then gives NULL. The serial
 * is not included. */
ramet_status rt_run_encode(const rt_run *run, const rt_schema *schema, rt_buf *out,
                           ramet_error *err);
ramet_status rt_run_decode(rt_in *in, const rt_schema *schema, uint64_t serial, rt_run **out,
                           ramet_error *err);

#endif
