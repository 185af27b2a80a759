/* Pushing: fetch the far branches, send our states, and make a carrier on each far branch. That
 * commit is planned on the branch's real head, so of two pushes that race, one is refused. */
#include "base/env.h"
#include "commit/branch.h"
#include "maintain/rewrite/compact.h"
#include "merge/standing.h"
#include "remote/carry.h"
#include "remote/remotes.h"
#include "remote/slim.h"

typedef struct {
    rt_link *link;
    const ramet_write_options *options;
    bool all;
    rt_refs *refs;
    RT_VEC(rt_offer) offers;
    bool changed; /* A far branch has. */
} pushing;

/* Gives the head of a branch, with no payload left in its log (slim.h). */
static ramet_status load_flushed(rt_repo *repo, const rt_branch_info *info, rt_snapshot **out,
                                 ramet_error *err) {
    rt_branch *branch = NULL;
    bool due = false;
    ramet_status status = rt_repo_load(repo, info->id, RT_NEWEST, out, NULL, err);
    if (status == RAMET_OK) status = rt_logs_payloads(*out, &due, err);
    if (status != RAMET_OK || !due) return status;
    status = rt_branch_open(repo, info, *out, &branch, err);
    if (status == RAMET_OK)
        status =
            rt_branch_rewrite(branch, RT_POLICY_FLUSH, UINT64_MAX, &(rt_rewrite_counts){0}, err);
    /* Other maintenance has come between, and the push can do without. */
    if (status == RAMET_OK || (branch && (status == RAMET_CONFLICT || status == RAMET_EXPIRED))) {
        rt_unref(*out);
        *out = NULL;
        status = rt_branch_head(branch, true, out, err);
    }
    rt_unref(branch);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

static ramet_status make_offers(pushing *work, const rt_id *branch, ramet_error *err) {
    rt_repo *local = work->link->local;
    ramet_status status = rt_catalog_read(local->catalog, true, &work->refs, err);
    for (size_t i = 0; status == RAMET_OK && i < work->refs->branch_count; i++) {
        const rt_branch_info *info = work->refs->branches[i];
        if (info->deleted_us || (branch && !rt_id_equal(info->id, *branch))) continue;
        if (!rt_vec_push(&work->offers, (rt_offer){.name = info->name})) return rt_no_memory(err);
        rt_offer *offer = &work->offers.items[work->offers.count - 1];
        status = load_flushed(local, info, &offer->ours, err);
    }
    if (status != RAMET_OK || work->offers.count > 0) return status;
    return rt_fail(err, RAMET_NOT_FOUND, "the branch was deleted");
}

/* A tag goes along with any branch that has its commit. */
static ramet_status want_all(rt_transfer *job, const pushing *work, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < work->offers.count && status == RAMET_OK; i++) {
        const rt_offer *offer = &work->offers.items[i];
        if (offer->theirs && !rt_vec_push(&job->known, rt_ref(offer->theirs)))
            return rt_no_memory(err);
        if (!offer->needed) continue;
        if (!offer->theirs && rt_refs_tag(job->held, offer->name)) {
            return rt_fail(err, RAMET_CONFLICT, "the branch \"%s\" has the name of a tag in %s",
                           offer->name, job->to->storage->uri);
        }
        status = rt_transfer_want(job, offer->ours, offer->theirs, err);
        job->again = status == RAMET_EXPIRED;
    }
    for (size_t t = 0; t < job->sent->tag_count && status == RAMET_OK; t++) {
        const rt_label *tag = job->sent->tags[t];
        if (work->all || rt_snapshot_has_absorbed(work->offers.items[0].ours, tag->point))
            status = rt_transfer_want_tag(job, tag, err);
    }
    return status;
}

static ramet_status carry_over(rt_transfer *job, const pushing *work, rt_offer *offer,
                               ramet_error *err) {
    rt_repo *far = job->to;
    rt_carry carry = {.local = job->local, .source = offer->ours};
    rt_write write = {
        .operation = RT_PUSH, .options = work->options, .plan = rt_plan_carry, .context = &carry};
    const rt_branch_info *info = rt_refs_branch(job->held, offer->name);
    rt_branch *branch = NULL;
    rt_snapshot *after = NULL;
    /* Another branch may have taken the name since its head was read. */
    if (!info ||
        (!rt_id_equal(offer->theirs->point.branch, info->id) &&
         !rt_point_equal(offer->theirs->point, info->fork) && offer->theirs->point.position)) {
        job->again = true;
        return rt_fail(err, RAMET_CONFLICT, "the remote's branch \"%s\" was deleted", offer->name);
    }
    ramet_status status = rt_branch_open(far, info, offer->theirs, &branch, err);
    if (status == RAMET_OK) status = rt_branch_write(branch, &write, NULL, &after, err);
    job->again = carry.refused || status == RAMET_EXPIRED || status == RAMET_NOT_FOUND;
    /* Nobody else may ever write to a hub. */
    uint64_t interval = far->storage->disk ? rt_env.maintenance.checkpoint_records
                                           : rt_env.maintenance.remote_checkpoint_records;
    if (after && after->version % interval == 0) rt_transfer_checkpoint(job, after, false);
    offer->landed = after;
    rt_unref(branch);
    return status;
}

static ramet_status fork_there(rt_transfer *job, const rt_offer *offer, ramet_error *err) {
    rt_branch_info info = {.id = rt_id_random(),
                           .name = offer->name,
                           .fork = offer->ours->point,
                           .parent = job->to->bases->own,
                           .fork_version = offer->ours->version};
    if (info.fork.position == 0) info.fork.branch = info.parent;
    ramet_status status = rt_catalog_fork(job->to->catalog, &info, err);
    job->again = status == RAMET_EXISTS || status == RAMET_EXPIRED;
    return status;
}

static ramet_status push_once(rt_transfer *job, pushing *work, ramet_error *err) {
    rt_link *link = work->link;
    ramet_status status = rt_fetch(link, work->offers.items, work->offers.count, true, err);
    if (status == RAMET_OK) status = rt_transfer_admit(job, err);
    if (status == RAMET_OK) status = rt_transfer_start(job, true, err);
    if (status == RAMET_OK) status = want_all(job, work, err);
    if (status == RAMET_OK && (job->singles.entries.count || job->tags.count))
        status = rt_transfer_finish(job, err);
    for (size_t i = 0; i < work->offers.count && status == RAMET_OK; i++) {
        rt_offer *offer = &work->offers.items[i];
        if (!offer->needed) continue;
        /* First, so that nothing can fail once the branch has moved. */
        if (!rt_map_insert(&link->moved, rt_str(offer->name), NULL)) return rt_no_memory(err);
        status = offer->theirs ? carry_over(job, work, offer, err) : fork_there(job, offer, err);
        work->changed = work->changed || status == RAMET_OK;
    }
    return status;
}

ramet_status rt_push(rt_link *link, const rt_id *branch, const ramet_write_options *options,
                     ramet_error *err) {
    bool changed = false;
    for (int attempt = 1;; attempt++) {
        rt_transfer job = {link->local, link->far, link->local, .traffic = &link->traffic};
        pushing work = {link, options, .all = !branch, .changed = changed};
        rt_refs *newest = NULL;
        ramet_status status =
            attempt > 1 ? rt_catalog_read(link->far->catalog, true, &newest, err) : RAMET_OK;
        if (status == RAMET_OK) status = make_offers(&work, branch, err);
        if (status == RAMET_OK) status = push_once(&job, &work, err);
        bool again = attempt < RT_TRANSFER_ATTEMPTS && rt_transfer_overtaken(&job, status);
        changed = work.changed;
        /* The push has landed, and any later fetch moves the tracks if this one does not. */
        if (status == RAMET_OK && changed)
            (void)rt_fetch(link, work.offers.items, work.offers.count, false, NULL);
        for (size_t i = 0; i < work.offers.count; i++) {
            rt_unref(work.offers.items[i].ours);
            rt_unref(work.offers.items[i].landed);
            rt_unref(work.offers.items[i].theirs);
        }
        rt_free(work.offers.items);
        rt_unref(work.refs);
        rt_unref(newest);
        rt_transfer_release(&job);
        if (!again) return status;
    }
}
