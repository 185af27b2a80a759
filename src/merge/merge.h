/* Three-way merge, by key and column. docs/branches.md states its rules. */
#ifndef RT_MERGE_MERGE_H
#define RT_MERGE_MERGE_H

#include "commit/draft.h"
#include "state/repo.h"

typedef struct {
    rt_repo *repo;
    const rt_snapshot *theirs; /* Durable. */
    rt_id branch;              /* The one that the log names as merged. */
    ramet_merge_policy policy;
    bool dry_run;    /* It writes no file, and leaves a draft that only counts the rows. */
    char *conflicts; /* JSON, which the caller frees. Set if the last run failed with conflicts. */
} rt_merge_plan;

ramet_status rt_plan_merge(void *merge_plan, rt_draft *draft, ramet_error *err);
/* The newest state that both have absorbed. Of several, it gives the one committed last. */
ramet_status rt_merge_base(rt_repo *repo, const rt_snapshot *ours, const rt_snapshot *theirs,
                           rt_snapshot **out, ramet_error *err);
/* Visits the states that a merge of the two would need as bases, and that the store lacks. */
ramet_status rt_merge_each_lost_base(rt_repo *repo, const rt_snapshot *ours,
                                     const rt_snapshot *theirs, rt_point_fn visit, void *context,
                                     ramet_error *err);

#endif
