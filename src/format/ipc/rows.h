/* Turning runs of a segment's rows into a column. */
#ifndef RT_FORMAT_IPC_ROWS_H
#define RT_FORMAT_IPC_ROWS_H

#include "format/ipc/fetch.h"

/* Reads only the blocks that hold `runs`, in a chunk of `rows` rows. A checksum proves nothing
 * about whoever wrote it, so this also checks that the result is canonical. */
ramet_status rt_ipc_read_rows(const rt_ipc_source *source, const rt_ipc_chunk *chunk,
                              const rt_type *type, uint64_t rows, rt_ipc_runs runs, rt_column **out,
                              ramet_error *err);

/* Adds items to `runs`, which has room for one more in `items`, joining runs that touch. */
static inline void rt_ipc_runs_add(rt_ipc_runs *runs, rt_ipc_run *items, uint64_t first,
                                   uint64_t count) {
    if (!count) return;
    if (runs->count && items[runs->count - 1].first + items[runs->count - 1].count == first) {
        items[runs->count - 1].count += count;
    } else {
        items[runs->count++] = (rt_ipc_run){first, count};
    }
    runs->items = items;
    runs->total += count;
}

#endif
