/* What a commit must check because a cleanup may be running beside it. */
#ifndef RT_COMMIT_BARRIER_H
#define RT_COMMIT_BARRIER_H

#include "commit/draft.h"
#include "state/repo.h"

/* For a draft whose base is the head. RAMET_EXPIRED if a file that it needs may be gone. */
ramet_status rt_draft_check_barrier(rt_repo *repo, const rt_draft *draft, ramet_error *err);
/* Whether a cleanup has expired a state that came after `point` on its branch. */
ramet_status rt_expired_since(rt_repo *repo, rt_point point, bool *expired, ramet_error *err);

#endif
