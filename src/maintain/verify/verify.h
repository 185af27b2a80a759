/* Checking a whole store against its checksums, digests and references. */
#ifndef RT_MAINTAIN_VERIFY_VERIFY_H
#define RT_MAINTAIN_VERIFY_VERIFY_H

#include "state/repo.h"

/* What ramet_store_verify() does. It opens the store anew, and takes from `repo` only its location
 * and its permissions. The error names the newest intact version of `branch`. */
ramet_status rt_repo_verify(rt_repo *repo, rt_id branch, char **report, ramet_error *err);

typedef struct {
    const rt_run *run;
    const rt_schema *schema;
    const rt_bases *bases;
} rt_listed_segment;

/* Checks runs as that does, but reads no payload, and fails with the first problem. What the first
 * `trusted` of them refer to is taken to be sound. */
ramet_status rt_verify_runs(rt_repo *repo, const rt_listed_segment *runs, size_t count,
                            size_t trusted, ramet_error *err);

#endif
