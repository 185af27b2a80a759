/* Commits that draw on another state of the store: merge and restore. */
#include "merge/merge.h"

#include "api/handles.h"
#include "commit/ref_names.h"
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

ramet_status ramet_store_merge_base(ramet_store *store, const char *ref, char **base,
                                    ramet_error *err) {
    rt_snapshot *ours = NULL;
    rt_snapshot *theirs = NULL;
    rt_snapshot *found = NULL;
    ramet_status status = rt_store_committed(store, NULL, &ours, NULL, err);
    if (status == RAMET_OK) status = rt_store_resolve(store, ref, &theirs, NULL, err);
    if (status == RAMET_OK) status = rt_merge_base(store->branch->repo, ours, theirs, &found, err);
    if (status == RAMET_OK && !(*base = rt_ref_format(found->point))) status = rt_no_memory(err);
    rt_unref(found);
    rt_unref(theirs);
    rt_unref(ours);
    return status;
}

static ramet_status rehearse(ramet_store *store, const char *ref, rt_merge_plan *plan,
                             ramet_commit *commit, ramet_error *err) {
    if (!ref) return rt_fail(err, RAMET_INVALID, "the ref is missing");
    rt_snapshot *ours = NULL;
    rt_snapshot *theirs = NULL;
    rt_draft draft = {0};
    ramet_status status = rt_store_committed(store, NULL, &ours, NULL, err);
    if (status == RAMET_OK) status = rt_store_resolve(store, ref, &theirs, &plan->branch, err);
    if (status == RAMET_OK) status = rt_draft_start(&draft, ours, rt_id_timed(), err);
    plan->theirs = theirs;
    if (status == RAMET_OK) status = rt_plan_merge(plan, &draft, err);
    if (status == RAMET_OK && commit)
        *commit = (ramet_commit){.version = ours->version, .rows = draft.rows};
    rt_draft_discard(&draft);
    rt_unref(theirs);
    rt_unref(ours);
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
    rt_merge_plan plan = {
        .repo = store->branch->repo, .policy = given.on_conflict, .dry_run = given.dry_run};
    rt_snapshot *source = NULL;
    status = plan.dry_run ? rehearse(store, ref, &plan, commit, err)
                          : find_source(store, ref, &source, &plan.branch, err);
    if (status == RAMET_OK && source) {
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
