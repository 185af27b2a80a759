/* Making a new store from one state of another. */
#ifndef RT_MAINTAIN_CLONE_CLONE_H
#define RT_MAINTAIN_CLONE_CLONE_H

#include "state/repo.h"

/* What ramet_store_clone() does, for a committed state of `source`. */
ramet_status rt_repo_clone(rt_repo *source, const rt_snapshot *state, const char *dest, bool deep,
                           char **report, ramet_error *err);

#endif
