/* Deleting what no protected state needs, beside any other work in any process.
 *
 * 1. List the store, choose horizons, and mark. If nothing is to go, stop, having written nothing.
 * 2. Write a self-contained checkpoint of each protected state whose log is to go.
 * 3. Record the expiry. From here on nobody can fork, tag, merge or restore an expired state.
 * 4. Put a barrier in each branch, after which a commit checks what it relies on
 * (commit/barrier.h).
 * 5. Mark what was committed before the barriers, and delete.
 *
 * A branch that is forked after step 3 needs no barrier: it starts from a marked state, and its own
 * files are not in the list. Each step leaves a sound store, so a cleanup may stop anywhere. */
#ifndef RT_MAINTAIN_CLEANUP_CLEANUP_H
#define RT_MAINTAIN_CLEANUP_CLEANUP_H

#include "maintain/cleanup/sweep.h"

#define RT_DAY_US ((int64_t)24 * 60 * 60 * 1000 * 1000)

typedef struct {
    int64_t older_than_us;
    int64_t grace_us;
    bool dry_run;
} rt_retention;

#define RT_DEFAULT_RETENTION ((rt_retention){7 * RT_DAY_US, RT_DAY_US, false})

typedef struct {
    uint64_t versions_expired;
    rt_file_count removed[RT_STORED_KINDS];
} rt_cleanup_counts;

/* Adds to `counts`. */
ramet_status rt_cleanup(rt_repo *repo, rt_retention retention, rt_cleanup_counts *counts,
                        ramet_error *err);

/* Does step 1 and passes the result to `use`; both again if another cleanup overtook them. */
typedef ramet_status (*rt_roots_fn)(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                                    ramet_error *err);
ramet_status rt_cleanup_survey(rt_repo *repo, rt_retention retention, bool to_write,
                               rt_roots_fn use, void *context, ramet_error *err);

#endif
