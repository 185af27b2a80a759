/* Checking a whole store against its checksums, digests and references. */
#ifndef RT_MAINTAIN_VERIFY_VERIFY_H
#define RT_MAINTAIN_VERIFY_VERIFY_H

#include "state/repo.h"

/* What ramet_store_verify() does. It opens the store anew, and takes from `repo` only its location
 * and its permissions. The error names the newest intact version of `branch`. */
ramet_status rt_repo_verify(rt_repo *repo, rt_id branch, char **report, ramet_error *err);

#endif
