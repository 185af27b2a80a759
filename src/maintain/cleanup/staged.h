/* Whether the files of tickets have outlived the cleanups since they were staged.
 *
 * Those of a ticket that was never committed have the grace period, which every commit checks. But
 * one that was committed before, and whose rows have been rewritten since, loses its files with the
 * versions that had them: perhaps to a cleanup that has placed its barrier, and is still deleting.
 */
#ifndef RT_MAINTAIN_CLEANUP_STAGED_H
#define RT_MAINTAIN_CLEANUP_STAGED_H

#include "state/repo.h"

/* RAMET_EXPIRED if a cleanup with a barrier up to that of `head` has taken a file of `runs`, or is
 * about to. They were staged at `staged_at` on its branch, or later. */
ramet_status rt_staged_check(rt_repo *repo, const rt_snapshot *head, uint64_t staged_at,
                             const rt_bases *bases, const rt_run_list *runs, ramet_error *err);

#endif
