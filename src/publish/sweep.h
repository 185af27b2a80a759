/* Deleting published files that no pin needs.
 *
 * A publisher pins a draft before it writes anything, and can commit only while that draft and the
 * pins that it borrows files from are still there. A sweep lists the files first, and reads the
 * pins after. So a listed file that those pins do not need will never be needed, and no clock has a
 * part in it. */
#ifndef RT_PUBLISH_SWEEP_H
#define RT_PUBLISH_SWEEP_H

#include "publish/record.h"

typedef struct {
    uint64_t files;
    uint64_t bytes;
} rt_swept;

/* Sweeps the folder of one table, or with 0 of all. It adds to `swept`, which may be NULL. */
ramet_status rt_publications_sweep(rt_repo *repo, uint64_t table, rt_swept *swept,
                                   ramet_error *err);
/* For a cleanup: first drops the drafts that were begun before `cutoff_us`. */
ramet_status rt_publications_clean(rt_repo *repo, int64_t cutoff_us, bool dry_run, rt_swept *swept,
                                   ramet_error *err);
/* Removes the files of an attempt that no snapshot can have, as far as it can. It needs no catalog,
 * which an erasure may have closed. */
void rt_publications_discard(rt_repo *repo, const rt_publication_pin *attempt);

#endif
