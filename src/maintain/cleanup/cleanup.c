/* The course of a cleanup.
 *
 * 1. List the store, choose horizons, and mark. If nothing is to go, stop, having written nothing.
 * 2. Store each protected state whose log is to go, in a file that needs no other.
 * 3. Post a notice for transfers (gate.h), and record the expiry. From here on nobody can fork,
 * tag, merge or restore an expired state.
 * 4. Put a barrier in each branch, after which a commit checks what it relies on
 * (commit/barrier.h).
 * 5. Mark what was committed before the barriers, and delete.
 * 6. Forget the deleted branches that nothing depends on.
 *
 * Invariants:
 * - Only a file that step 1 listed is deleted, and only if no protected state refers to it.
 * - What is protected only grows during a cleanup. Before a recorded horizon, what is retained only
 *   shrinks. So cleanups that overlap never delete what the other relies on.
 * - The expiry is recorded at the very position of the catalog that the marking saw, so it misses
 * no tag, pin or fork. A later fork needs no barrier: it starts from a marked state, and its own
 * files are not in the list.
 * - Nothing is deleted before the expiry and every barrier are durable. A commit therefore lands
 *   before its branch's barrier and is marked, or after it and has checked for itself.
 * - No record is expired before each protected state that needs it is stored.
 * - A living branch keeps the names of its log files, so no position is ever written twice.
 * - Each step leaves a sound store, so a cleanup may stop anywhere. */
#include "maintain/cleanup/cleanup.h"

#include "base/assert.h"
#include "base/cache.h"
#include "base/env.h"
#include "commit/branch.h"
#include "log/write.h"
#include "maintain/cleanup/ancestors.h"
#include "maintain/cleanup/past.h"
#include "maintain/cleanup/save.h"
#include "maintain/cleanup/sharing.h"
#include "maintain/cleanup/spare.h"
#include "publish/sweep.h"

enum {
    SURVEY_ATTEMPTS = 32,
    EXPIRY_ATTEMPTS = 1000,
    MIN_TURN_US = 1000 * 1000,
    TRIMMED_DISK_FILES = 2, /* The catalog's log is cut once it has this many. */
    TRIMMED_REMOTE_FILES = 64,
    CLEANUPS_PER_RETENTION = 16,
    MIN_PERIOD_US = 1000 * 1000
};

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
static ramet_status record_expiry(rt_roots *roots, rt_file_count *written, ramet_error *err) {
    for (int attempt = 1;; attempt++) {
        rt_refs *refs = NULL;
        ramet_status status = try_expiry(roots, &refs, err);
        if (status == RAMET_OK) {
            rt_assert(refs->position == roots->refs->position + 1);
            rt_unref(roots->refs);
            roots->refs = refs;
        }
        if (status != RAMET_CONFLICT || attempt == EXPIRY_ATTEMPTS) return status;
        status = rt_catalog_read(roots->repo->catalog, true, &refs, err);
        if (status == RAMET_OK) status = rt_roots_update(roots, refs, err);
        rt_unref(refs);
        if (status == RAMET_OK) status = rt_save_states(roots, written, err);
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

static ramet_status put_barriers(const rt_roots *roots, ramet_error *err) {
    int64_t cutoff_us = barrier_cutoff(&roots->inventory);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        rt_assert(roots->refs->branches[i]->horizon >= roots->plans.items[i].horizon);
        status = rt_progress("barriers", i, roots->plans.count, err);
        if (status == RAMET_OK) status = put_barrier(roots, i, cutoff_us, err);
        /* It was deleted just now. */
        if (status == RAMET_NOT_FOUND)
            status = rt_branch_end(roots->repo, roots->refs->branches[i]->id, err);
    }
    return status;
}

static bool is_saved(const rt_roots *roots) {
    for (size_t i = 0; i < roots->points.count; i++) {
        if (roots->points.items[i].wants_checkpoint) return false;
    }
    return true;
}

/* Steps 2 to 5. */
static ramet_status expire(rt_roots *roots, int64_t grace_cutoff_us, rt_cleanup_counts *counts,
                           ramet_error *err) {
    ramet_status status = rt_sweep_sheds(roots)
                              ? rt_catalog_require(roots->repo->catalog, RT_FORMAT_BOUNDED, err)
                              : RAMET_OK;
    if (status == RAMET_OK) status = rt_save_states(roots, &counts->written, err);
    /* Saving has made the states durable, so no power cut can make their marks untrue. */
    if (status == RAMET_OK) status = rt_past_save(roots, err);
    if (status == RAMET_OK) status = rt_gate_post(roots->gate, &roots->inventory, err);
    if (status == RAMET_OK) status = record_expiry(roots, &counts->written, err);
    if (status != RAMET_OK) return status;
    counts->versions_expired += roots->versions_expired;
    status = put_barriers(roots, err);
    if (status == RAMET_OK) status = rt_roots_update(roots, roots->refs, err);
    if (status == RAMET_OK) status = rt_save_states(roots, &counts->written, err);
    if (status != RAMET_OK) return status;
    rt_assert(is_saved(roots));
    rt_sweep_judge(roots, grace_cutoff_us);
    status = rt_save_trails(roots, &counts->written, err);
    if (status == RAMET_OK) status = rt_sharing_sync_stored(roots, err);
    if (status == RAMET_OK) status = rt_sweep(roots, counts->removed, err);
    if (status == RAMET_OK) status = rt_gate_withdraw(roots->gate, err);
    /* An open file keeps its space. */
    rt_cache_clear(rt_file_cache());
    return status;
}

static ramet_status predict(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                            ramet_error *err) {
    (void)grace_cutoff_us;
    rt_cleanup_counts *counts = context;
    ramet_status status = has_work(roots) ? rt_save_states(roots, &counts->written, err) : RAMET_OK;
    if (status == RAMET_OK) status = rt_save_trails(roots, &counts->written, err);
    if (status != RAMET_OK) return status;
    counts->versions_expired += roots->versions_expired;
    rt_sweep_count(roots, counts->removed);
    return RAMET_OK;
}

static ramet_status carry_out(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                              ramet_error *err) {
    rt_repo *repo = roots->repo;
    rt_id_list forgettable = {0};
    ramet_status status = rt_ancestors_forgettable(roots, &forgettable, err);
    if (status == RAMET_OK && (forgettable.count > 0 || has_work(roots))) {
        /* A merge may land until the barriers are in, so only what is found after them counts. */
        forgettable.count = 0;
        status = expire(roots, grace_cutoff_us, context, err);
        if (status == RAMET_OK) status = rt_ancestors_forgettable(roots, &forgettable, err);
    }
    if (status == RAMET_OK && forgettable.count > 0)
        status = rt_catalog_forget(repo->catalog, roots->refs, forgettable.items, forgettable.count,
                                   err);
    rt_free(forgettable.items);
    size_t enough = repo->storage->disk ? TRIMMED_DISK_FILES : TRIMMED_REMOTE_FILES;
    bool trims =
        roots->refs->format >= RT_FORMAT_BOUNDED && roots->inventory.catalog_files >= enough;
    return status == RAMET_OK && trims ? rt_catalog_trim(repo->catalog, err) : status;
}

/* Whether another cleanup may have expired what this one was reading. */
static ramet_status check_overtaken(const rt_roots *roots, bool *overtaken, ramet_error *err) {
    rt_refs *now = NULL;
    ramet_status status =
        roots->refs ? rt_catalog_read(roots->repo->catalog, true, &now, err) : RAMET_OK;
    *overtaken = now && now->position != roots->refs->position;
    for (size_t i = 0; now && !*overtaken && i < roots->plans.count; i++) {
        *overtaken = now->branches[i]->horizon > roots->plans.items[i].horizon;
    }
    rt_unref(now);
    return status;
}

/* Sets `again` if the attempt was overtaken. If not, a state that cannot be read is damage. */
static ramet_status survey_once(rt_roots *roots, int64_t grace_cutoff_us, rt_roots_fn use,
                                void *context, bool *again, ramet_error *err) {
    ramet_status status = rt_roots_find(roots, err);
    if (status == RAMET_OK && roots->marker.missed) status = check_overtaken(roots, again, err);
    if (*again) return status;
    if (status == RAMET_OK) status = rt_sweep_plan(roots, grace_cutoff_us, err);
    if (status == RAMET_OK) status = use(context, roots, grace_cutoff_us, err);
    if (status != RAMET_EXPIRED && status != RAMET_NOT_FOUND && status != RAMET_CORRUPT)
        return status;
    ramet_status checked = check_overtaken(roots, again, err);
    if (checked != RAMET_OK || *again) return checked;
    if (status != RAMET_CORRUPT) rt_error_prefix(err, "a protected state cannot be read");
    return RAMET_CORRUPT;
}

static ramet_status usual_age(rt_repo *repo, int64_t *age_us, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    if (status == RAMET_OK)
        *age_us = refs->schedule.on ? refs->schedule.older_than_us : 7 * RT_DAY_US;
    rt_unref(refs);
    return status;
}

ramet_status rt_cleanup_survey(rt_repo *repo, rt_retention retention, bool measures,
                               rt_roots_fn use, void *context, ramet_error *err) {
    rt_assert(retention.dry_run || !measures);
    ramet_status status = retention.older_than_us == RT_USUAL_AGE
                              ? usual_age(repo, &retention.older_than_us, err)
                              : RAMET_OK;
    if (status != RAMET_OK) return status;
    int64_t now_us = rt_env.now_us();
    /* With no retention, a commit from a machine whose clock runs ahead expires too. */
    int64_t cutoff_us = retention.older_than_us ? now_us - retention.older_than_us : INT64_MAX;
    int64_t grace_cutoff_us = now_us - retention.grace_us;
    rt_gate gate = {.repo = repo};
    rt_map gone = {0};
    bool again = true;
    for (int attempt = 0; again && attempt < SURVEY_ATTEMPTS; attempt++) {
        rt_roots roots = {repo, retention.dry_run, measures, &gate, .cutoff_us = cutoff_us};
        int64_t began_us = rt_env.steady_us();
        again = false;
        status = survey_once(&roots, grace_cutoff_us, use, context, &again, err);
        (void)rt_gate_withdraw(&gate, NULL);
        bool shared = roots.refs && rt_refs_are_shared(roots.refs) && !retention.dry_run;
        if (status == RAMET_OK && !again && shared)
            status = rt_sharing_list_gone(&roots, &gone, err);
        rt_roots_release(&roots);
        if (!again || !shared) continue;
        status = rt_gate_ask_turn(&gate, 2 * (rt_env.steady_us() - began_us) + MIN_TURN_US, err);
        again = status == RAMET_OK;
    }
    if (again) {
        status = rt_fail(err, RAMET_CONFLICT,
                         "other cleanups or transfers kept overtaking this one; try again");
    }
    ramet_status left = retention.dry_run ? RAMET_OK
                                          : rt_gate_leave(&gate, grace_cutoff_us, &gone,
                                                          status == RAMET_OK ? err : NULL);
    rt_map_release(&gone);
    return status == RAMET_OK ? left : status;
}

static ramet_status clean(rt_repo *repo, rt_retention retention, rt_roots_fn use,
                          rt_cleanup_counts *counts, ramet_error *err) {
    rt_swept swept = {0};
    ramet_status status = rt_publications_clean(repo, rt_env.now_us() - retention.grace_us,
                                                retention.dry_run, &swept, err);
    counts->removed[RT_STORED_TEMPORARY].files += swept.files;
    counts->removed[RT_STORED_TEMPORARY].bytes += swept.bytes;
    return status == RAMET_OK ? rt_cleanup_survey(repo, retention, false, use, counts, err)
                              : status;
}

ramet_status rt_cleanup(rt_repo *repo, rt_retention retention, rt_cleanup_counts *counts,
                        ramet_error *err) {
    if (retention.dry_run) return clean(repo, retention, predict, counts, err);
    rt_spare spare;
    ramet_status status;
    err = rt_spare_start(&spare, repo, err);
    do {
        status = clean(repo, retention, carry_out, counts, err);
    } while (rt_spare_retry(&spare, status));
    /* Whether or not its expiry or a barrier landed, no version is in doubt. */
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

bool rt_cleanup_is_due(const rt_refs *refs) {
    const rt_schedule *schedule = &refs->schedule;
    if (!schedule->on) return false;
    int64_t period_us = RT_MIN(schedule->older_than_us / CLEANUPS_PER_RETENTION, RT_DAY_US / 24);
    period_us = RT_MAX(period_us, MIN_PERIOD_US);
    int64_t since_us = rt_env.now_us() - schedule->begun_us;
    /* A clock that once ran far ahead must not put cleanups off for good. */
    return since_us >= period_us || since_us < -RT_DAY_US / 24;
}

ramet_status rt_cleanup_if_due(rt_repo *repo, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read_recent(repo->catalog, &refs, err);
    if (status != RAMET_OK) return status;
    rt_schedule seen = refs->schedule;
    bool due = rt_cleanup_is_due(refs);
    rt_unref(refs);
    if (!due) return RAMET_OK;
    rt_schedule taken = {true, seen.older_than_us, rt_env.now_us()};
    rt_spare spare;
    err = rt_spare_start(&spare, repo, err);
    do {
        status = rt_catalog_schedule(repo->catalog, taken, &seen, &due, err);
    } while (rt_spare_retry(&spare, status));
    if (status != RAMET_OK || !due) return status;
    rt_retention retention = {seen.older_than_us, RT_DEFAULT_RETENTION.grace_us, false};
    return rt_cleanup(repo, retention, &(rt_cleanup_counts){0}, err);
}
