/* The null counts and bounds of a chunk's pages, as a segment stores them. */
#ifndef RT_FORMAT_IPC_ZONES_H
#define RT_FORMAT_IPC_ZONES_H

#include "arrow/value.h"

/* Appends the one zone of `column` to `whole`, and one for each `page_rows` rows to `pages`. */
ramet_status rt_ipc_zones_encode(const rt_column *column, size_t page_rows, rt_buf *whole,
                                 rt_buf *pages, ramet_error *err);
/* Reads either. The zones point only into the arena. */
ramet_status rt_ipc_zones_decode(rt_bytes encoded, const rt_type *type, size_t rows,
                                 size_t page_rows, rt_arena *arena, rt_zone **zones, size_t *count,
                                 ramet_error *err);

#endif
