/* Remotes: fetch, pull and push. */
#include "api/handles.h"
#include "base/json.h"
#include "merge/merge.h"
#include "merge/standing.h"
#include "remote/carry.h"
#include "remote/remotes.h"
#include "write/restore.h"

ramet_status ramet_store_add_remote(ramet_store *store, const char *name, const char *uri,
                                    ramet_error *err) {
    ramet_status status = rt_store_check_writable(store, true, err);
    return status == RAMET_OK ? rt_remote_add(store->branch->repo, name, uri, false, err) : status;
}

ramet_status ramet_store_remove_remote(ramet_store *store, const char *name, ramet_error *err) {
    ramet_status status = rt_store_check_writable(store, true, err);
    return status == RAMET_OK ? rt_remote_remove(store->branch->repo, name, err) : status;
}

ramet_status ramet_store_remotes(ramet_store *store, char **report, ramet_error *err) {
    rt_refs *refs;
    ramet_status status = rt_catalog_read(store->branch->repo->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    rt_labels remotes = rt_refs_labels(refs, RT_LABEL_REMOTE);
    rt_labels tracks = rt_refs_labels(refs, RT_LABEL_TRACK);
    rt_buf json = {0};
    rt_json_open(&json, NULL, '[');
    for (size_t i = 0; i < remotes.count; i++) {
        rt_json_open(&json, NULL, '{');
        rt_json_string(&json, "name", remotes.items[i]->name);
        rt_json_string(&json, "uri", remotes.items[i]->note);
        rt_json_bool(&json, "lazy", remotes.items[i]->version);
        rt_json_open(&json, "branches", '[');
        for (size_t t = 0; t < tracks.count; t++) {
            const char *branch = rt_track_branch(tracks.items[t], remotes.items[i]->name);
            if (branch) rt_json_string(&json, NULL, branch);
        }
        rt_json_close(&json, ']');
        rt_json_close(&json, '}');
    }
    rt_json_close(&json, ']');
    rt_unref(refs);
    return rt_json_finish(&json, report, err);
}

static ramet_status open_link(ramet_store *store, const ramet_remote_options *options,
                              ramet_remote_options *given, rt_link_purpose purpose, rt_link *link,
                              ramet_error *err) {
    ramet_status status = rt_options(options, given, err);
    if (status == RAMET_OK && (unsigned)given->on_conflict > RAMET_MERGE_THEIRS)
        return rt_fail(err, RAMET_INVALID, "unknown rule for a merge's conflicts");
    if (status == RAMET_OK) status = rt_store_check_writable(store, true, err);
    return status == RAMET_OK ? rt_link_open(link, store->branch->repo, given->remote, purpose, err)
                              : status;
}

/* Closes the link. `commit` may be NULL. */
static ramet_status finish(rt_link *link, ramet_status status, const ramet_commit *commit,
                           char **report, ramet_error *err) {
    if (status == RAMET_OK && report) {
        rt_buf json = {0};
        rt_json_open(&json, NULL, '{');
        rt_link_report(link, &json);
        if (commit) rt_json_uint(&json, "version", commit->version);
        if (commit) rt_json_string(&json, "commit", commit->id[0] ? commit->id : NULL);
        rt_json_close(&json, '}');
        status = rt_json_finish(&json, report, err);
    }
    rt_link_close(link);
    return status;
}

static ramet_status fetch(ramet_store *store, rt_link *link, ramet_error *err) {
    rt_snapshot *head = NULL;
    ramet_status status = rt_fetch(link, NULL, 0, false, err);
    if (status == RAMET_OK) status = rt_branch_head(store->branch, true, &head, err);
    if (status == RAMET_OK) status = rt_fetch_bases(link, store->branch->name, head, err);
    rt_unref(head);
    return status;
}

ramet_status ramet_store_fetch(ramet_store *store, const ramet_remote_options *remote,
                               char **report, ramet_error *err) {
    ramet_remote_options given;
    rt_link link = {0};
    ramet_status status = open_link(store, remote, &given, RT_TO_FETCH, &link, err);
    if (status == RAMET_OK) status = fetch(store, &link, err);
    return finish(&link, status, NULL, report, err);
}

/* Commits that undo each other change nothing, but must be absorbed for a push to follow. */
static ramet_status plan_pull(void *merge_plan, rt_draft *draft, ramet_error *err) {
    const rt_merge_plan *plan = merge_plan;
    bool done = false;
    ramet_status status = rt_contains(plan->repo, draft->base, plan->theirs, &done, err);
    if (status != RAMET_OK || done) return status;
    status = rt_plan_merge(merge_plan, draft, err);
    if (status != RAMET_OK || draft->encoded.len > 0) return status;
    draft->merged = plan->branch;
    draft->merged_version = plan->theirs->version;
    return rt_draft_draw_on(draft, plan->theirs, err);
}

static ramet_status take_in(ramet_store *store, const char *remote, rt_merge_plan *plan,
                            const ramet_write_options *options, ramet_commit *commit,
                            ramet_error *err) {
    rt_snapshot *theirs = NULL;
    ramet_status status = rt_tracked_state(plan->repo, remote, store->branch->name, &theirs, err);
    if (status != RAMET_OK) return status;
    rt_carry carry = {.local = plan->repo, .source = theirs};
    rt_write write = {
        .operation = RT_PULL, .options = options, .plan = rt_plan_carry, .context = &carry};
    status = rt_repo_make_durable(plan->repo, theirs, err);
    if (status == RAMET_OK) status = rt_store_write(store, write, commit, err);
    if (status == RAMET_CONFLICT && carry.refused) {
        plan->theirs = theirs;
        plan->branch = theirs->point.branch;
        write = (rt_write){.operation = "merge",
                           .options = options,
                           .mode = RT_PLAN_AHEAD,
                           .plan = plan_pull,
                           .context = plan};
        status = rt_store_write(store, write, commit, err);
    }
    rt_unref(theirs);
    return status;
}

ramet_status ramet_store_pull(ramet_store *store, const ramet_remote_options *remote,
                              const ramet_write_options *options, char **report, ramet_error *err) {
    ramet_remote_options given = {0};
    ramet_commit commit = {0};
    rt_link link = {0};
    ramet_status status = open_link(store, remote, &given, RT_TO_FETCH, &link, err);
    rt_merge_plan plan = {.repo = store->branch->repo, .policy = given.on_conflict};
    if (status == RAMET_OK) status = fetch(store, &link, err);
    if (status == RAMET_OK) status = take_in(store, link.name, &plan, options, &commit, err);
    if (status == RAMET_CONFLICT && report) {
        *report = plan.conflicts;
    } else {
        rt_free(plan.conflicts);
    }
    return finish(&link, status, &commit, report, err);
}

ramet_status ramet_store_push(ramet_store *store, const ramet_remote_options *remote,
                              const ramet_write_options *options, char **report, ramet_error *err) {
    ramet_remote_options given;
    ramet_write_options write;
    rt_link link = {0};
    ramet_status status = rt_options(options, &write, err);
    if (status == RAMET_OK && write.check_version)
        status = rt_fail(err, RAMET_INVALID, "a push takes no expected_version");
    if (status == RAMET_OK) status = open_link(store, remote, &given, RT_TO_PUSH, &link, err);
    if (status == RAMET_OK)
        status = rt_push(&link, given.all ? NULL : &store->branch->id, &write, err);
    return finish(&link, status, NULL, report, err);
}
