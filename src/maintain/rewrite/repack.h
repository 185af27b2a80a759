/* Copying the live payloads out of wasteful packs, so that a cleanup can delete those. Only the
 * descriptor columns of segments are rewritten. It makes no version. */
#ifndef RT_MAINTAIN_REWRITE_REPACK_H
#define RT_MAINTAIN_REWRITE_REPACK_H

#include "commit/branch.h"

typedef struct {
    uint64_t packs;
    uint64_t bytes_moved;
    uint64_t bytes_released; /* The dead bytes of those packs. */
    uint64_t segments;
} rt_repack_counts;

/* Takes the store's own packs that are mostly dead or tiny, and with `full` all that have a dead
 * byte. Adds to `counts`. */
ramet_status rt_branch_repack(rt_branch *branch, bool full, rt_repack_counts *counts,
                              ramet_error *err);

#endif
