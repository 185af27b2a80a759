/* A tracking clone is a new store that fetches from its source, and takes over each branch. It is a
 * sound store at every step, and the same call goes on with one whose main is still empty. */
#include "base/json.h"
#include "blob/location.h"
#include "commit/branch.h"
#include "merge/standing.h"
#include "remote/carry.h"
#include "remote/remotes.h"

static const char *const ORIGIN = "origin";

static ramet_status claim(rt_repo *clone, const rt_repo *source, bool lazy, ramet_error *err) {
    rt_refs *refs = NULL;
    rt_snapshot *head = NULL;
    ramet_status status = rt_catalog_read(clone->catalog, true, &refs, err);
    if (status == RAMET_OK)
        status = rt_repo_load(clone, clone->bases->own, RT_NEWEST, &head, NULL, err);
    if (status == RAMET_OK) {
        const rt_label *origin = rt_refs_label(refs, RT_LABEL_REMOTE, ORIGIN);
        bool begun =
            origin && origin->version == lazy && !strcmp(origin->note, source->storage->uri);
        if (head->version > 0 || (!begun && refs->position > 0)) {
            status =
                rt_fail(err, RAMET_EXISTS, "%s is a store already; clone to a new place, or pull",
                        clone->storage->uri);
        } else if (!begun) {
            status = rt_remote_add(clone, ORIGIN, source->storage->uri, lazy, err);
        }
    }
    rt_unref(head);
    rt_unref(refs);
    return status;
}

static ramet_status fork_branches(rt_repo *clone, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(clone->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    rt_labels tracks = rt_refs_labels(refs, RT_LABEL_TRACK);
    for (size_t i = 0; i < tracks.count && status == RAMET_OK; i++) {
        const rt_label *track = tracks.items[i];
        rt_branch_info info = {rt_id_random(), rt_track_branch(track, ORIGIN), track->point,
                               clone->bases->own, .fork_version = track->version};
        if (info.name && !rt_refs_branch(refs, info.name))
            status = rt_catalog_fork(clone->catalog, &info, err);
    }
    rt_unref(refs);
    return status;
}

static ramet_status take_main(rt_repo *clone, uint64_t *version, ramet_error *err) {
    rt_snapshot *theirs = NULL;
    rt_branch *branch = NULL;
    ramet_status status = rt_tracked_state(clone, ORIGIN, "main", &theirs, err);
    if (status == RAMET_OK) {
        *version = theirs->version;
        status = rt_branch_open(clone, &(rt_branch_info){clone->bases->own, .name = "main"}, NULL,
                                &branch, err);
    }
    rt_carry carry = {.local = clone, .source = theirs};
    rt_write write = {.operation = RT_PULL, .plan = rt_plan_carry, .context = &carry};
    if (status == RAMET_OK) status = rt_branch_write(branch, &write, NULL, NULL, err);
    rt_unref(branch);
    rt_unref(theirs);
    return status;
}

static ramet_status check_place(const rt_repo *source, const char *dest, ramet_error *err) {
    rt_storage *storage = NULL;
    ramet_status status = rt_storage_open(dest, rt_bases_config(source->bases), &storage, err);
    if (status != RAMET_OK) return status;
    if (rt_location_within(storage->uri, source->storage->uri)) {
        status = rt_fail(err, RAMET_INVALID, "%s lies inside the store that is to be cloned",
                         storage->uri);
    }
    rt_unref(storage);
    return status;
}

ramet_status rt_clone_tracking(rt_repo *source, const char *dest, bool lazy, char **report,
                               ramet_error *err) {
    ramet_open_options options = {.lock_timeout_us = source->storage->lock_timeout_us};
    rt_repo *clone = NULL;
    rt_link link = {0};
    uint64_t version = 0;
    ramet_status status = check_place(source, dest, err);
    if (status == RAMET_OK)
        status = rt_repo_open(dest, &options, rt_bases_config(source->bases), &clone, err);
    if (status == RAMET_OK) status = claim(clone, source, lazy, err);
    if (status == RAMET_OK)
        status =
            rt_link_open(&link, clone, ORIGIN, source->read_only ? RT_TO_READ : RT_TO_FETCH, err);
    if (status == RAMET_OK) status = rt_fetch(&link, NULL, 0, false, err);
    if (status == RAMET_OK) status = fork_branches(clone, err);
    if (status == RAMET_OK) status = take_main(clone, &version, err);
    if (status == RAMET_OK) {
        rt_buf json = {0};
        rt_json_open(&json, NULL, '{');
        rt_json_string(&json, "uri", clone->storage->uri);
        rt_json_uint(&json, "source_version", version);
        rt_link_report(&link, &json);
        rt_json_open(&json, "warnings", '[');
        if (lazy && source->read_only) {
            rt_json_string(&json, NULL,
                           "the source is read-only, so it has no pin, and must keep its payloads");
        }
        rt_json_close(&json, ']');
        rt_json_close(&json, '}');
        status = rt_json_finish(&json, report, err);
    }
    rt_link_close(&link);
    rt_unref(clone);
    return status;
}
