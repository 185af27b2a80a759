/* The commits behind a state. */
#ifndef RT_STATE_LINEAGE_H
#define RT_STATE_LINEAGE_H

#include "state/operation.h"
#include "state/repo.h"

typedef struct {
    rt_id id;
    rt_point point;
    rt_record_header header;
} rt_commit_info;

typedef ramet_status (*rt_commit_fn)(void *context, const rt_commit_info *commit, bool *stop,
                                     ramet_error *err);
/* Visits the retained versions up to `from`, newest first, on through the branch's ancestors. */
ramet_status rt_repo_each_commit(rt_repo *repo, rt_point from, rt_commit_fn visit, void *context,
                                 ramet_error *err);

#endif
