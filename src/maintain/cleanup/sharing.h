/* What a cleanup keeps for the sake of other copies of its store. */
#ifndef RT_MAINTAIN_CLEANUP_SHARING_H
#define RT_MAINTAIN_CLEANUP_SHARING_H

#include "maintain/cleanup/roots.h"

/* The highest horizon of a living branch that keeps its commits which some remote lacks. */
ramet_status rt_sharing_limit(rt_roots *roots, const rt_branch_info *branch, uint64_t *out,
                              ramet_error *err);
/* Visits each merge base of a living branch and a remote's, and the last state that it pushed. */
ramet_status rt_sharing_each_base(rt_roots *roots, rt_point_fn visit, void *context,
                                  ramet_error *err);
/* Whether a state needs no log to be loaded. */
bool rt_sharing_is_stored(const rt_roots *roots, const rt_branch_info *branch, uint64_t position);
/* Makes the files durable that this went by: whoever wrote one may have been killed too soon. */
ramet_status rt_sharing_sync_stored(const rt_roots *roots, ramet_error *err);
/* Marks the pieces of the catalog's branches as retained or as expired. */
void rt_sharing_mark_pieces(rt_roots *roots);
/* Spares the files that a transfer has brought so far, and the payloads of lazy clones. */
void rt_sharing_spare(rt_roots *roots, int64_t grace_cutoff_us);
/* Adds the ids of the pieces that a finished cleanup has not left in the store. */
ramet_status rt_sharing_list_gone(const rt_roots *roots, rt_map *gone, ramet_error *err);

#endif
