/* Whether one state has all the changes of another.
 *
 * A push, and a pull that needs no merge, make a *carrier*: a commit that only takes over the
 * tables of another state. It names as merged the *essence* of that state, the commit that really
 * made those tables. A state has all the changes of another if it has absorbed that one's essence.
 */
#ifndef RT_MERGE_STANDING_H
#define RT_MERGE_STANDING_H

#include "state/lineage.h"

#define RT_PUSH "push"
#define RT_PULL "pull"

bool rt_is_carrier(const rt_record_header *header);
ramet_status rt_essence(rt_repo *repo, const rt_snapshot *state, rt_id *branch, uint64_t *version,
                        ramet_error *err);
/* Sets `contains` only if that is sure, as it always is once `ours` has absorbed `theirs`. */
ramet_status rt_contains(rt_repo *repo, const rt_snapshot *ours, const rt_snapshot *theirs,
                         bool *contains, ramet_error *err);

#endif
