/* Writing runs. Loads, flushes, merges, compaction and fills all come through here. */
#ifndef RT_SEGMENT_WRITE_H
#define RT_SEGMENT_WRITE_H

#include "arrow/bridge.h"
#include "segment/run.h"

enum {
    RT_GROUP_ROWS = 65536,
    RT_GROUP_BYTES = 16 << 20,
    RT_SEGMENT_ROWS = 4 << 20,
    RT_SEGMENT_BYTES = 1 << 30,
    /* A write within these two is small: its rows go in its log record. */
    RT_SMALL_ROWS = 4096,
    RT_SMALL_BYTES = 1 << 20
};

/* Where runs are written. Everything is borrowed. */
typedef struct {
    const rt_schema *schema;
    rt_staging *staging;
    rt_blob_writer *blobs; /* Takes payloads that may not stay inline. The caller finishes it. */
    uint64_t memory_bytes;
} rt_destination;

/* Takes batches of stored values of fixed columns. For one thread. */
typedef struct rt_run_writer {
    rt_object object;
    ramet_status (*add)(struct rt_run_writer *writer, rt_column *const *values, ramet_error *err);
    /* Makes the files durable, and appends the runs. */
    ramet_status (*finish)(struct rt_run_writer *writer, rt_run_list *runs, ramet_error *err);
} rt_run_writer;

/* Adds every batch of a stream of the writer's columns. */
ramet_status rt_run_writer_drain(rt_run_writer *writer, rt_stream *values, ramet_error *err);

/* Makes segments, of bounded size, from columns that include the key, and include the stamps if
 * `stamp` is 0. With `may_log`, a small input becomes a log run instead. */
ramet_status rt_run_writer_new(const rt_destination *destination, const rt_columns *columns,
                               uint64_t stamp, bool may_log, rt_run_writer **out, ramet_error *err);
/* Makes a copy of a segment's `run` with other values in `columns`, of which it takes one for every
 * row, deleted or not. Only those columns are written. The copy gets `stamp` unless that is 0, or
 * the stamps are the last of the columns. */
ramet_status rt_run_extender_new(const rt_destination *destination, const rt_run *run,
                                 const rt_columns *columns, uint64_t stamp, rt_run_writer **out,
                                 ramet_error *err);

/* The same for the rows of a segment from `first` up to `end`, which must get stamps in one of
 * those ways. Unless they are all its rows, the columns lose their sidecars, and the caller must
 * follow its last such change with rt_run_list_blobs(). */
ramet_status rt_range_extender_new(const rt_destination *destination, const rt_run *run,
                                   const rt_columns *columns, uint32_t first, uint32_t end,
                                   uint64_t stamp, rt_run_writer **out, ramet_error *err);
/* A copy in which every blob column has its blob list. */
ramet_status rt_run_list_blobs(const rt_destination *destination, const rt_run *run, rt_run **out,
                               ramet_error *err);

/* The rewriter: appends segments that hold the live rows of `runs`, in order, with their stamps.
 * Descriptors are carried over, so no payload is read or written unless it leaves the log. */
ramet_status rt_rewrite(const rt_destination *destination, rt_run *const *runs, size_t count,
                        rt_run_list *out, ramet_error *err);

/* Whether a segment lacks the sidecar of an index that `schema` has; and a copy that lacks none. */
bool rt_run_lacks_index(const rt_run *run, const rt_schema *schema);
ramet_status rt_run_index(const rt_destination *destination, const rt_run *run, rt_run **out,
                          ramet_error *err);

#endif
