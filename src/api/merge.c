/* Commits that draw on another state of the store: merge and restore. */
#include "merge/merge.h"

#include "api/handles.h"
#include "write/restore.h"

/* The commit will name the source as absorbed, so no power cut may take that back. */
static ramet_status find_source(ramet_store *store, const char *ref, rt_snapshot **out, rt_id *on,
                                ramet_error *err) {
    if (!ref) return rt_fail(err, RAMET_INVALID, "the ref is missing");
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status == RAMET_OK) status = rt_store_resolve(store, ref, out, on, err);
    if (status == RAMET_OK) status = rt_capabilities_check((*out)->needs, true, err);
    return status == RAMET_OK ? rt_repo_make_durable(store->branch->repo, *out, err) : status;
}

ramet_status ramet_store_restore(ramet_store *store, const char *ref,
                                 const ramet_write_options *options, ramet_commit *commit,
                                 ramet_error *err) {
    rt_snapshot *source = NULL;
    ramet_status status = find_source(store, ref, &source, NULL, err);
    if (status == RAMET_OK) {
        rt_write write = {.operation = "restore",
                          .options = options,
                          .mode = RT_PLAN_LOCKED,
                          .plan = rt_plan_restore,
                          .context = source};
        status = rt_store_write(store, write, commit, err);
    }
    rt_unref(source);
    return status;
}

ramet_status ramet_store_merge_with(ramet_store *store, const char *ref,
                                    const ramet_merge_options *merge,
                                    const ramet_write_options *options, ramet_commit *commit,
                                    char **conflicts, ramet_error *err) {
    ramet_merge_options given;
    ramet_status status = rt_options(merge, &given, err);
    if (status != RAMET_OK) return status;
    if ((unsigned)given.on_conflict > RAMET_MERGE_THEIRS) {
        return rt_fail(err, RAMET_INVALID, "unknown rule for a merge's conflicts");
    }
    rt_merge_plan plan = {.repo = store->branch->repo, .policy = given.on_conflict};
    rt_snapshot *source = NULL;
    status = find_source(store, ref, &source, &plan.branch, err);
    if (status == RAMET_OK) {
        plan.theirs = source;
        rt_write write = {.operation = "merge",
                          .options = options,
                          .mode = RT_PLAN_AHEAD,
                          .plan = rt_plan_merge,
                          .context = &plan};
        status = rt_store_write(store, write, commit, err);
    }
    if (status == RAMET_CONFLICT && conflicts) {
        *conflicts = plan.conflicts;
    } else {
        rt_free(plan.conflicts);
    }
    rt_unref(source);
    return status;
}

ramet_status ramet_store_merge(ramet_store *store, const char *ref, ramet_merge_policy policy,
                               const ramet_write_options *options, ramet_commit *commit,
                               char **conflicts, ramet_error *err) {
    const ramet_merge_options merge = {.size = sizeof merge, .on_conflict = policy};
    return ramet_store_merge_with(store, ref, &merge, options, commit, conflicts, err);
}
