#include "maintain/cleanup/cleanup.h"

#include "base/cache.h"
#include "base/env.h"
#include "commit/branch.h"
#include "log/write.h"

enum { SURVEY_ATTEMPTS = 32, EXPIRY_ATTEMPTS = 1000 };

static ramet_status write_checkpoints(rt_roots *roots, ramet_error *err) {
    for (size_t i = 0; i < roots->points.count; i++) {
        rt_root *root = &roots->points.items[i];
        if (!root->wants_checkpoint) continue;
        ramet_status status = rt_checkpoint_write(roots->repo, root->state, true, err);
        if (status != RAMET_OK) return status;
        root->wants_checkpoint = false;
    }
    return RAMET_OK;
}

/* RAMET_CONFLICT if the catalog has moved. */
static ramet_status try_expiry(const rt_roots *roots, rt_refs **out, ramet_error *err) {
    size_t branches = roots->plans.count;
    rt_point *horizons = rt_malloc_array(branches + roots->points.count, sizeof *horizons);
    if (!horizons) return rt_no_memory(err);
    for (size_t i = 0; i < branches; i++) {
        horizons[i] = (rt_point){roots->refs->branches[i]->id, roots->plans.items[i].horizon};
    }
    rt_point *kept = horizons + branches;
    size_t kept_count = 0;
    for (size_t i = 0; i < roots->points.count; i++) {
        const rt_root *root = &roots->points.items[i];
        if (root->is_merge_base) kept[kept_count++] = root->point;
    }
    ramet_status status = rt_catalog_expire(roots->repo->catalog, roots->refs->position, horizons,
                                            branches, kept, kept_count, out, err);
    rt_free(horizons);
    return status;
}

/* Leaves `roots` with the catalog that the record made. */
static ramet_status record_expiry(rt_roots *roots, ramet_error *err) {
    for (int attempt = 1;; attempt++) {
        rt_refs *refs = NULL;
        ramet_status status = write_checkpoints(roots, err);
        if (status == RAMET_OK) status = try_expiry(roots, &refs, err);
        if (status == RAMET_OK) {
            rt_unref(roots->refs);
            roots->refs = refs;
        }
        if (status != RAMET_CONFLICT || attempt == EXPIRY_ATTEMPTS) return status;
        status = rt_catalog_read(roots->repo->catalog, true, &refs, err);
        if (status == RAMET_OK) status = rt_roots_update(roots, refs, err);
        rt_unref(refs);
        if (status != RAMET_OK) return status;
    }
}

/* Closes the open log file if it holds expired records, so that the barrier does not keep it. */
static ramet_status roll_log(rt_branch *branch, const rt_branch_plan *plan, ramet_error *err) {
    uint64_t file = rt_snapshot_cursor(plan->head, branch->id).file;
    if (!branch->repo->storage->disk || file == 0 || file > plan->last_expired) return RAMET_OK;
    ramet_status status = rt_log_lock(branch->log, err);
    if (status != RAMET_OK) return status;
    rt_snapshot *head = NULL;
    status = rt_branch_read_log(branch, &head, err);
    if (status == RAMET_OK && head->cursor.file == file) {
        status = rt_log_roll(branch->log, &head->cursor, err);
    }
    rt_log_unlock(branch->log);
    rt_unref(head);
    return status;
}

static ramet_status plan_barrier(void *context, rt_draft *draft, ramet_error *err) {
    return rt_draft_barrier(draft, *(const int64_t *)context, err);
}

/* The end of a deleted branch's log serves as its barrier. */
static ramet_status put_barrier(const rt_roots *roots, size_t index, int64_t grace_cutoff_us,
                                ramet_error *err) {
    const rt_branch_info *info = roots->refs->branches[index];
    const rt_branch_plan *plan = &roots->plans.items[index];
    if (!plan->head || plan->ended) return RAMET_OK;
    if (info->deleted_us) return rt_branch_end(roots->repo, info->id, err);
    rt_branch *branch = NULL;
    rt_write write = {.plan = plan_barrier, .context = &grace_cutoff_us, .force_sync = true};
    ramet_status status = rt_branch_open(roots->repo, info, plan->head, &branch, err);
    if (status == RAMET_OK) status = roll_log(branch, plan, err);
    if (status == RAMET_OK) status = rt_branch_write(branch, &write, NULL, NULL, err);
    rt_unref(branch);
    return status;
}

/* Just past the youngest doomed file that a write may yet try to commit, so that the barriers fail
 * no write without need. */
static int64_t barrier_cutoff(const rt_inventory *inventory) {
    int64_t cutoff_us = 0;
    for (size_t i = 0; i < inventory->files.count; i++) {
        const rt_stored_file *file = &inventory->files.items[i];
        if (file->doomed && file->use == RT_USE_UNKNOWN && file->kind <= RT_STORED_SIDECAR) {
            cutoff_us = RT_MAX(cutoff_us, file->named_us + 1);
        }
    }
    return cutoff_us;
}

static bool has_work(const rt_roots *roots) {
    for (size_t i = 0; i < roots->plans.count; i++) {
        if (roots->plans.items[i].horizon > roots->plans.items[i].old_horizon) return true;
    }
    for (size_t i = 0; i < roots->inventory.files.count; i++) {
        if (roots->inventory.files.items[i].doomed) return true;
    }
    return false;
}

static ramet_status carry_out(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                              ramet_error *err) {
    rt_cleanup_counts *counts = context;
    bool acts = !roots->dry_run && has_work(roots);
    ramet_status status = acts ? record_expiry(roots, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    counts->versions_expired += roots->versions_expired;
    if (!acts) {
        rt_sweep_count(roots, counts->removed);
        return RAMET_OK;
    }
    int64_t cutoff_us = barrier_cutoff(&roots->inventory);
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        status = rt_progress("barriers", i, roots->plans.count, err);
        if (status == RAMET_OK) status = put_barrier(roots, i, cutoff_us, err);
        /* It was deleted just now. */
        if (status == RAMET_NOT_FOUND) {
            status = rt_branch_end(roots->repo, roots->refs->branches[i]->id, err);
        }
    }
    if (status == RAMET_OK) status = rt_roots_update(roots, roots->refs, err);
    if (status == RAMET_OK) status = write_checkpoints(roots, err);
    if (status != RAMET_OK) return status;
    rt_sweep_judge(roots, grace_cutoff_us);
    status = rt_sweep(roots, counts->removed, err);
    /* An open file keeps its space. */
    rt_cache_clear(rt_file_cache());
    return status;
}

/* A state could not be read. That is damage, unless another cleanup may have expired it. */
static ramet_status check_overtaken(const rt_roots *roots, ramet_error *err) {
    rt_refs *now = NULL;
    ramet_status status =
        roots->refs ? rt_catalog_read(roots->repo->catalog, true, &now, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    bool overtaken = now && now->position != roots->refs->position;
    for (size_t i = 0; now && i < roots->plans.count; i++) {
        overtaken = overtaken || now->branches[i]->horizon > roots->plans.items[i].horizon;
    }
    rt_unref(now);
    if (overtaken) return RAMET_OK;
    rt_error_prefix(err, "a protected state cannot be read");
    return RAMET_CORRUPT;
}

ramet_status rt_cleanup_survey(rt_repo *repo, rt_retention retention, bool to_write,
                               rt_roots_fn use, void *context, ramet_error *err) {
    int64_t now_us = rt_env.now_us();
    /* With no retention, a commit from a machine whose clock runs ahead expires too. */
    int64_t cutoff_us = retention.older_than_us ? now_us - retention.older_than_us : INT64_MAX;
    int64_t grace_cutoff_us = now_us - retention.grace_us;
    for (int attempt = 0; attempt < SURVEY_ATTEMPTS; attempt++) {
        rt_roots roots;
        ramet_status status =
            rt_roots_find(&roots, repo, cutoff_us, retention.dry_run, to_write, err);
        if (status == RAMET_OK) status = rt_sweep_plan(&roots, grace_cutoff_us, err);
        if (status == RAMET_OK) status = use(context, &roots, grace_cutoff_us, err);
        bool missing = status == RAMET_EXPIRED || status == RAMET_NOT_FOUND;
        if (missing) status = check_overtaken(&roots, err);
        rt_roots_release(&roots);
        if (!missing || status != RAMET_OK) return status;
    }
    return rt_fail(err, RAMET_CONFLICT, "other cleanups kept overtaking this one; try again");
}

ramet_status rt_cleanup(rt_repo *repo, rt_retention retention, rt_cleanup_counts *counts,
                        ramet_error *err) {
    ramet_status status = rt_cleanup_survey(repo, retention, true, carry_out, counts, err);
    /* Whether or not its expiry or a barrier landed, no version is in doubt. */
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}
