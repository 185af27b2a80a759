/* Commit ids as refs. An id begins with its time, so a short one is its last digits. */
#ifndef RT_COMMIT_COMMIT_IDS_H
#define RT_COMMIT_COMMIT_IDS_H

#include "state/repo.h"

/* Whether it is 12 to 32 hexadecimal digits. */
bool rt_may_be_commit_id(const char *ref);
/* Reads the retained log of every branch. RAMET_INVALID if several ids end in `ref`. */
ramet_status rt_commit_find(rt_repo *repo, const rt_refs *refs, const char *ref, rt_point *out,
                            ramet_error *err);

#endif
