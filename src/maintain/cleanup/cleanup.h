/* Deleting what no protected state needs, beside any other work in any process. */
#ifndef RT_MAINTAIN_CLEANUP_CLEANUP_H
#define RT_MAINTAIN_CLEANUP_CLEANUP_H

#include "maintain/cleanup/sweep.h"

#define RT_DAY_US ((int64_t)24 * 60 * 60 * 1000 * 1000)

typedef struct {
    int64_t older_than_us; /* Or RT_USUAL_AGE. */
    int64_t grace_us;
    bool dry_run;
} rt_retention;

/* What the store's schedule keeps, or else 7 days. */
#define RT_USUAL_AGE ((int64_t)-1)
#define RT_DEFAULT_RETENTION ((rt_retention){RT_USUAL_AGE, RT_DAY_US, false})

typedef struct {
    uint64_t versions_expired;
    rt_file_count removed[RT_STORED_KINDS];
    rt_file_count written;
} rt_cleanup_counts;

/* Adds to `counts`. */
ramet_status rt_cleanup(rt_repo *repo, rt_retention retention, rt_cleanup_counts *counts,
                        ramet_error *err);

/* Whether the store's schedule asks for a cleanup. */
bool rt_cleanup_is_due(const rt_refs *refs);
/* Runs that one, unless another handle has taken it on. */
ramet_status rt_cleanup_if_due(rt_repo *repo, ramet_error *err);

/* Does step 1 and passes the result to `use`; both again if another cleanup overtook them. It is
 * only for du that it `measures`. */
typedef ramet_status (*rt_roots_fn)(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                                    ramet_error *err);
ramet_status rt_cleanup_survey(rt_repo *repo, rt_retention retention, bool measures,
                               rt_roots_fn use, void *context, ramet_error *err);

#endif
