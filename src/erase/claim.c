#include "erase/claim.h"

#include <stdio.h>
#include <stdlib.h>

#include "commit/branch.h"
#include "log/catalog_commit.h"
#include "log/write.h"

enum { RENEWALS_PER_LAPSE = 6, LOCK_PATIENCE_US = 1000 * 1000 };

static ramet_status reopen(rt_claim *claim, const rt_repo *repo, uint64_t era, ramet_error *err) {
    rt_repo *opened = NULL;
    ramet_status status = rt_repo_reopen(repo, &opened, err);
    if (status != RAMET_OK) return status;
    if (rt_repo_era(opened) != era) {
        rt_unref(opened);
        return rt_fail(err, RAMET_IO, "another erasure has changed %s; open the store again",
                       repo->storage->uri);
    }
    rt_catalog_mark_eraser(opened->catalog);
    rt_unref(claim->repo);
    claim->repo = opened;
    return RAMET_OK;
}

ramet_status rt_claim_open(rt_claim *claim, rt_repo *repo, ramet_error *err) {
    *claim = (rt_claim){0};
    return reopen(claim, repo, rt_repo_era(repo), err);
}

ramet_status rt_claim_follow(rt_claim *claim, ramet_error *err) {
    return reopen(claim, claim->repo, claim->era, err);
}

static void put_label(const rt_claim *claim, const rt_refs *refs, rt_buf *record) {
    rt_change_relabel(record, refs, RT_LABEL_ERASING,
                      (rt_label){.name = claim->name, .created_us = rt_env.now_us()});
}

static ramet_status check_held(const rt_claim *claim, const rt_refs *refs, ramet_error *err) {
    if (rt_refs_label(refs, RT_LABEL_ERASING, claim->name)) return RAMET_OK;
    return rt_fail(err, RAMET_CONFLICT,
                   "another erasure has taken the place of this one, or a writer took it for dead "
                   "after a pause; run it again");
}

static ramet_status plan_renewal(const void *claim, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    put_label(claim, refs, record);
    return check_held(claim, refs, err);
}

static int keep_claim(void *context, const char *stage, uint64_t done, uint64_t total) {
    rt_claim *claim = context;
    int64_t now_us = claim->lock ? 0 : rt_env.steady_us();
    if (!claim->lock && now_us - claim->renewed_us > RT_ERASING_LAPSE_US / RENEWALS_PER_LAPSE) {
        claim->renewed_us = now_us;
        rt_progress_set(claim->watcher.report, claim->watcher.context);
        claim->lost =
            rt_catalog_commit(claim->repo->catalog, plan_renewal, claim, NULL, &claim->cause);
        rt_progress_set(keep_claim, claim);
    }
    if (claim->lost != RAMET_OK) return 1;
    return claim->watcher.report ? claim->watcher.report(claim->watcher.context, stage, done, total)
                                 : 0;
}

/* Any other erasure is dead if this one has the lock, and off a disk may be. It is safe to take its
 * place, since it then cannot take effect. */
static ramet_status plan_claim(const void *request, const rt_refs *refs, rt_buf *record,
                               ramet_error *err) {
    (void)err;
    rt_claim *claim = *(rt_claim *const *)request;
    rt_labels others = rt_refs_labels(refs, RT_LABEL_ERASING);
    rt_sharing sharing = refs->sharing;
    sharing.transfers = RT_MAX(sharing.transfers, rt_refs_are_shared(refs));
    rt_change_sharing(record, refs, sharing);
    rt_change_format(record, refs, RT_FORMAT_ERASED);
    for (size_t i = 0; i < others.count; i++) {
        uint64_t era = strtoull(others.items[i]->name, NULL, 16);
        claim->era = RT_MAX(claim->era, era + 1);
        rt_change_unlabel(record, RT_LABEL_ERASING, others.items[i]->name);
    }
    (void)snprintf(claim->name, sizeof claim->name, "%016" PRIx64, claim->era);
    put_label(claim, refs, record);
    return RAMET_OK;
}

/* An era is named by the time, unless that is not past every other that has left a trace. */
static uint64_t next_era(const rt_erase_plan *plan) {
    const rt_refs *refs = plan->history.refs;
    uint64_t last = RT_MAX(refs->era, refs->sharing.generation);
    for (size_t i = 0; i < plan->inventory.files.count; i++) {
        uint64_t era;
        rt_id branch;
        if (rt_branch_folder_parse(plan->inventory.files.items[i].key, &era, &branch))
            last = RT_MAX(last, era);
    }
    uint64_t now_us = (uint64_t)rt_env.now_us();
    return RT_MAX(last + 1, now_us);
}

static ramet_status append_fence(rt_log *log, const rt_snapshot *head, rt_id branch,
                                 ramet_error *err) {
    rt_record_header header = {head->needs, .version = head->version, .time_us = head->time_us};
    header.needs.writer |= RT_CAN_PASS_FENCE;
    rt_buf body = {0};
    rt_record_header_encode(&header, &body);
    rt_log_cursor cursor = rt_snapshot_cursor(head, branch);
    const rt_log_record record = {rt_id_timed(), rt_buf_bytes(&body)};
    ramet_status status = rt_buf_status(&body, err);
    if (status == RAMET_OK) status = rt_log_append(log, &cursor, &record, 1, true, err);
    rt_buf_release(&body);
    return status;
}

/* Gives the position that the fence follows. */
static ramet_status put_fence(rt_repo *repo, rt_id branch, uint64_t *end, ramet_error *err) {
    rt_log *log = NULL;
    rt_snapshot *head = NULL;
    ramet_status status = rt_catalog_branch_log(repo->catalog, branch, &log, err);
    if (status == RAMET_OK) status = rt_repo_load(repo, branch, RT_NEWEST, &head, NULL, err);
    if (status == RAMET_OK) status = rt_log_lock(log, err);
    bool locked = status == RAMET_OK;
    for (unsigned losses = 0; status == RAMET_OK;) {
        status = rt_snapshot_replay(&head, log, branch, RT_NEWEST, NULL, err);
        if (status == RAMET_OK) *end = head->point.position;
        if (status == RAMET_OK) status = append_fence(log, head, branch, err);
        if (status != RAMET_CONFLICT || ++losses == RT_COMMIT_ATTEMPTS) break;
        status = rt_log_back_off(log, losses, err);
    }
    if (locked) rt_log_unlock(log);
    rt_unref(head);
    rt_unref(log);
    return status;
}

/* A branch that was deleted may not have got its end mark. */
static ramet_status shut_branch(rt_repo *repo, const rt_branch_info *branch, uint64_t *end,
                                ramet_error *err) {
    if (!branch->deleted_us) return put_fence(repo, branch->id, end, err);
    rt_snapshot *head = NULL;
    ramet_status status = rt_branch_end(repo, branch->id, err);
    if (status == RAMET_OK) status = rt_repo_load(repo, branch->id, RT_NEWEST, &head, NULL, err);
    if (status == RAMET_OK) *end = head->point.position;
    rt_unref(head);
    return status;
}

ramet_status rt_claim_take(rt_claim *claim, const rt_erase_plan *plan, bool *current,
                           ramet_error *err) {
    const rt_history *history = &plan->history;
    rt_refs *refs = NULL;
    ramet_status status =
        rt_erasing_lock(claim->repo->storage, LOCK_PATIENCE_US, &claim->lock, err);
    if (status != RAMET_OK) return status;
    claim->era = next_era(plan);
    claim->renewed_us = rt_env.steady_us();
    claim->labelled = true;
    status = rt_catalog_commit(claim->repo->catalog, plan_claim, &claim, &refs, err);
    if (!refs) return status;
    claim->watcher = rt_progress_set(keep_claim, claim);
    claim->watching = true;
    *current = !history->moved && refs->position == history->refs->position + 1;
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++) {
        const rt_branch_info *branch = refs->branches[i];
        uint64_t end = 0;
        if (rt_is_mirror(branch) || branch->horizon == RT_HORIZON_GONE) continue;
        status = rt_progress("fences", i, refs->branch_count, err);
        if (status == RAMET_OK) status = shut_branch(claim->repo, branch, &end, err);
        *current = *current && end == history->ends.items[i];
    }
    rt_unref(refs);
    return status;
}

typedef struct {
    const rt_claim *claim;
    const rt_era *era;
} switching;

static void drop_labels(const rt_refs *refs, rt_label_kind kind, rt_buf *record) {
    rt_labels labels = rt_refs_labels(refs, kind);
    for (size_t i = 0; i < labels.count; i++)
        rt_change_unlabel(record, kind, labels.items[i]->name);
}

static ramet_status plan_switch(const void *request, const rt_refs *refs, rt_buf *record,
                                ramet_error *err) {
    const switching *job = request;
    const rt_erase_plan *plan = job->era->plan;
    rt_change_era(record, job->claim->era);
    rt_put(record, job->era->changes.data, job->era->changes.len);
    for (size_t i = 0; i < refs->pin_count; i++) {
        if (rt_plan_withdraws_pin(plan, refs->pins[i]))
            rt_change_unlabel(record, RT_LABEL_PIN, refs->pins[i]->name);
    }
    /* The files that transfers had brought so far are about to go. */
    drop_labels(refs, RT_LABEL_LEASE, record);
    rt_sharing sharing = refs->sharing;
    sharing.cleanups++;
    /* Two copies that erase by themselves must not come to the same number. */
    if (plan->rewrites) sharing.generation = job->claim->era;
    rt_change_sharing(record, refs, sharing);
    rt_labels erasures = rt_refs_labels(refs, RT_LABEL_ERASURE);
    bool resumes = erasures.count > 0 && !erasures.items[erasures.count - 1]->version;
    if (plan->rewrites || !resumes) {
        rt_change_relabel(record, refs, RT_LABEL_ERASURE,
                          (rt_label){.name = job->claim->name,
                                     .created_us = rt_env.now_us(),
                                     .note = plan->request->options.message});
    }
    return check_held(job->claim, refs, err);
}

ramet_status rt_claim_switch(rt_claim *claim, const rt_era *era, ramet_error *err) {
    return rt_catalog_commit(claim->repo->catalog, plan_switch, &(switching){claim, era}, NULL,
                             err);
}

typedef struct {
    const rt_claim *claim;
    bool finished;
} ending;

static ramet_status plan_end(const void *request, const rt_refs *refs, rt_buf *record,
                             ramet_error *err) {
    (void)err;
    const ending *job = request;
    if (rt_refs_label(refs, RT_LABEL_ERASING, job->claim->name))
        rt_change_unlabel(record, RT_LABEL_ERASING, job->claim->name);
    rt_labels erasures = rt_refs_labels(refs, RT_LABEL_ERASURE);
    for (size_t i = 0; job->finished && i < erasures.count; i++) {
        rt_label label = *erasures.items[i];
        if (label.version++ == 0) rt_change_relabel(record, refs, RT_LABEL_ERASURE, label);
    }
    return RAMET_OK;
}

/* It is not cancelled, since the others would then have to wait for the claim to lapse. */
ramet_status rt_claim_end(rt_claim *claim, bool finished, ramet_error *err) {
    if (!claim->labelled) return RAMET_OK;
    rt_watcher watcher = rt_progress_set(NULL, NULL);
    ramet_status status =
        rt_catalog_commit(claim->repo->catalog, plan_end, &(ending){claim, finished}, NULL, err);
    rt_progress_set(watcher.report, watcher.context);
    return status;
}

void rt_claim_release(rt_claim *claim) {
    if (claim->watching) rt_progress_set(claim->watcher.report, claim->watcher.context);
    if (claim->lock) claim->lock->ops->drop(claim->lock);
    rt_unref(claim->lock);
    rt_unref(claim->repo);
    *claim = (rt_claim){0};
}
