/* Policies that choose runs for the rewriter. None of them makes a version. */
#ifndef RT_MAINTAIN_REWRITE_COMPACT_H
#define RT_MAINTAIN_REWRITE_COMPACT_H

#include "commit/branch.h"

typedef enum {
    RT_POLICY_FLUSH,   /* Rows in the log. */
    RT_POLICY_TIERS,   /* Several small segments of like size, and mostly deleted ones. */
    RT_POLICY_COMPACT, /* Whatever is in the log, small, in several files, or has deleted rows. */
    RT_POLICY_INDEX    /* Segments that lack a sidecar. Their data is not rewritten. */
} rt_policy;

typedef struct {
    uint64_t rows;
    uint64_t segments_removed;
    uint64_t segments_written;
    uint64_t bytes_written;
} rt_rewrite_counts;

/* Applies a policy to the runs that the head has now, leaving alone any group of more than
 * `max_bytes`. Adds to `counts`. RAMET_CONFLICT if it kept losing races, and work is left. */
ramet_status rt_branch_rewrite(rt_branch *branch, rt_policy policy, uint64_t max_bytes,
                               rt_rewrite_counts *counts, ramet_error *err);
/* Rewrites adjacent runs of `table`, in a `snapshot` that was the branch's head. RAMET_CONFLICT or
 * RAMET_EXPIRED if another writer got to them first. */
ramet_status rt_branch_rewrite_runs(rt_branch *branch, const rt_snapshot *snapshot,
                                    const rt_table *table, rt_run *const *runs, size_t count,
                                    rt_rewrite_counts *counts, ramet_error *err);
/* Learns of any checkpoint that another handle has written. */
ramet_status rt_branch_find_checkpoint(rt_branch *branch, ramet_error *err);
/* Writes a checkpoint of the head, unless the handle knows one within `slack` records of it. */
ramet_status rt_branch_checkpoint(rt_branch *branch, uint64_t slack, ramet_error *err);

#endif
