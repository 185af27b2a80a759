/* Reading parts of a segment. Every byte comes from a block whose checksum was compared. */
#ifndef RT_FORMAT_IPC_FETCH_H
#define RT_FORMAT_IPC_FETCH_H

#include "format/ipc/index.h"
#include "storage/storage.h"

/* The part of a file that comes before its index. */
typedef struct {
    rt_file *file;
    uint64_t size;
    const uint8_t *checksums;
} rt_ipc_source;

/* Items of any kind: rows, bits or bytes. */
typedef struct {
    uint64_t first;
    uint64_t count;
} rt_ipc_run;

/* Runs that are not empty, ascend and do not touch. */
typedef struct {
    const rt_ipc_run *items;
    size_t count;
    uint64_t total;
} rt_ipc_runs;

/* How a buffer holds its items. */
typedef struct {
    size_t width; /* In bytes, or 0 for a bit each. */
    size_t extra; /* Items to read after each run. */
} rt_ipc_items;

/* Reads from one chunk, for one thread. */
typedef struct {
    const rt_ipc_source *source;
    rt_ipc_span chunk;
    rt_buffer preloaded; /* The blocks of the whole chunk, or empty. */
} rt_ipc_fetcher;

/* Reads the whole chunk at once, so that later fetches make no request. */
ramet_status rt_ipc_preload(rt_ipc_fetcher *fetcher, ramet_error *err);
/* The items of `runs`, side by side. They lie within the buffer at `offset` in the chunk. */
ramet_status rt_ipc_fetch(const rt_ipc_fetcher *fetcher, uint64_t offset, rt_ipc_runs runs,
                          rt_ipc_items items, rt_buffer *out, ramet_error *err);
ramet_status rt_ipc_check_blocks(const rt_ipc_source *source, ramet_error *err);

/* The blocks that hold `span`. */
rt_range rt_ipc_cover(const rt_ipc_source *source, rt_ipc_span span);

#endif
