/* The states that refs name. */
#ifndef RT_COMMIT_REF_NAMES_H
#define RT_COMMIT_REF_NAMES_H

#include "commit/branch.h"

/* The living branch of that name. RAMET_NOT_FOUND lists the near ones. It is borrowed from `refs`.
 */
ramet_status rt_refs_find_branch(const rt_refs *refs, const char *name, const rt_branch_info **out,
                                 ramet_error *err);

/* The retained state that `ref` names (see ramet.h). Bare versions and times are those of `branch`.
 * `on`, which may be NULL, gets the id of the branch that it was found through. */
ramet_status rt_ref_resolve(rt_branch *branch, const char *ref, rt_snapshot **out, rt_id *on,
                            ramet_error *err);
/* What ramet_store_ref() gives. */
char *rt_ref_format(rt_point point);

#endif
