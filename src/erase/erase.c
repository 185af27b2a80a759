/* The course of an erasure.
 *
 * 1. Plan, which only reads. A dry run, a refusal and a filter that selects nothing end here.
 * 2. Shut the others out (log/erasing.h), and plan again if anyone came between.
 * 3. Write the new payload objects, segments and sidecars, and the logs and checkpoints of a new
 *    era. No state names any of them yet.
 * 4. List the store, and end the new logs with barriers against all that is listed and is to go.
 * 5. Switch to the new era, with one record of the catalog.
 * 6. Delete, and record that this is done.
 *
 * Invariants:
 * - Before step 5 nothing of the old era is changed but for its fences, which a writer can pass
 *   once the erasure is dead. After it, the new era needs no file that step 6 deletes.
 * - Step 6 goes by what the new era names, not by what was erased. So any later erasure does what
 *   this one left undone, and no file has to list the keys. */
#include "erase/erase.h"

#include "base/cache.h"
#include "erase/claim.h"
#include "erase/report.h"
#include "erase/sweep.h"
#include "storage/disk_cache.h"

enum { PLAN_ATTEMPTS = 8, MARKER_LEASES = 5 };

typedef struct {
    rt_claim claim;
    rt_erase_plan plan;
    rt_era era;
    rt_inventory inventory; /* Of just before the switch. */
    bool switched;          /* Or it may have. */
} erasure;

/* A cleanup may take what is being read. If the catalog has not moved, that is damage. */
static ramet_status make_plan(erasure *job, const rt_erase_request *request, ramet_error *err) {
    for (uint64_t attempt = 1, tried = UINT64_MAX;; attempt++) {
        rt_plan_release(&job->plan);
        ramet_status status = rt_plan_make(&job->plan, job->claim.repo, request, err);
        if (status != RAMET_EXPIRED || attempt == PLAN_ATTEMPTS) return status;
        uint64_t position = job->plan.history.refs->position;
        if (position == tried) return RAMET_CORRUPT;
        tried = position;
    }
}

static ramet_status check_clones(const rt_erase_plan *plan, ramet_error *err) {
    if (plan->broken.count == 0 || plan->request->options.break_clones) return RAMET_OK;
    const rt_label *pin = plan->broken.items[0];
    return rt_fail(
        err, RAMET_CONFLICT,
        "%zu clone(s) read files that this erasure would remove, such as %s (pin \"%s\"); "
        "delete them and unpin them, or pass break_clones",
        plan->broken.count, pin->note, pin->name);
}

/* Steps 3 and 4. */
static ramet_status prepare(erasure *job, ramet_error *err) {
    rt_erase_plan *plan = &job->plan;
    job->era = (rt_era){plan, .number = job->claim.era};
    ramet_status status = rt_objects_copy(&plan->objects, &plan->staging, err);
    if (status == RAMET_OK) status = rt_plan_write_segments(plan, err);
    if (status == RAMET_OK) status = rt_plan_write_sidecars(plan, err);
    if (status == RAMET_OK) status = rt_era_write(&job->era, err);
    if (status == RAMET_OK)
        status = rt_inventory_take(&job->inventory, job->claim.repo->storage, err);
    for (size_t i = 0; i < plan->staging.created.count && status == RAMET_OK; i++) {
        const char *key = plan->staging.created.items[i];
        const rt_stored_file *file = rt_inventory_find(&job->inventory, key);
        job->era.bytes_written += file ? file->size : 0;
        status = rt_plan_set_fate(plan, key, true, err);
    }
    int64_t cutoff_us = rt_env.now_us();
    for (size_t i = 0; i < job->inventory.files.count; i++) {
        const rt_stored_file *file = &job->inventory.files.items[i];
        if (file->named_us != INT64_MAX && !rt_map_find(&plan->fates, rt_str(file->key)))
            cutoff_us = RT_MAX(cutoff_us, file->named_us + 1);
    }
    return status == RAMET_OK ? rt_era_close(&job->era, cutoff_us, err) : status;
}

static ramet_status clear_caches(const rt_repo *repo, ramet_error *err) {
    const rt_storage_config *config = rt_bases_config(repo->bases);
    rt_cache_clear(rt_content_cache());
    rt_cache_clear(rt_file_cache());
    return config && config->disk_cache ? rt_disk_cache_clear(config->disk_cache, err) : RAMET_OK;
}

/* Step 6. */
static ramet_status finish(erasure *job, ramet_error *err) {
    rt_storage *storage = job->claim.repo->storage;
    uint64_t left = job->plan.history.refs->era;
    rt_labels erasures = rt_refs_labels(job->plan.history.refs, RT_LABEL_ERASURE);
    const rt_label *last = erasures.count ? erasures.items[erasures.count - 1] : NULL;
    bool recent = !storage->disk && last &&
                  (!last->version ||
                   last->created_us > rt_env.now_us() - MARKER_LEASES * RT_CATALOG_LEASE_US);
    ramet_status status = rt_erase_sweep_files(&job->plan, &job->inventory, err);
    if (status == RAMET_OK)
        status =
            rt_erase_sweep_eras(storage, (rt_old_eras){0, job->claim.era - 1, left, recent}, err);
    return status == RAMET_OK ? clear_caches(job->claim.repo, err) : status;
}

static void undo(erasure *job) {
    uint64_t era = job->era.number;
    rt_watcher watcher = rt_progress_set(NULL, NULL);
    rt_staging_discard(&job->plan.staging);
    if (era)
        (void)rt_erase_sweep_eras(job->claim.repo->storage, (rt_old_eras){era, .last = era}, NULL);
    rt_progress_set(watcher.report, watcher.context);
    (void)rt_claim_end(&job->claim, false, NULL);
}

/* Steps 2 to 5. */
static ramet_status take_effect(erasure *job, const rt_erase_request *request, ramet_error *err) {
    bool current = false;
    ramet_status status = rt_claim_take(&job->claim, &job->plan, &current, err);
    if (status == RAMET_OK && !current) status = make_plan(job, request, err);
    if (status != RAMET_OK || rt_plan_is_idle(&job->plan)) return status;
    status = check_clones(&job->plan, err);
    if (status == RAMET_OK) status = prepare(job, err);
    if (status != RAMET_OK) return status;
    status = rt_claim_switch(&job->claim, &job->era, err);
    job->switched = status == RAMET_OK || status == RAMET_IN_DOUBT;
    return status;
}

static ramet_status carry_out(erasure *job, const rt_erase_request *request, rt_repo **next,
                              ramet_error *err) {
    rt_claim *claim = &job->claim;
    rt_repo *old = rt_ref(claim->repo); /* The plan borrows it. */
    ramet_status status = take_effect(job, request, err);
    bool in_doubt = job->switched && status == RAMET_IN_DOUBT;
    if (!job->switched) undo(job);
    if (job->switched && status == RAMET_OK) status = rt_claim_follow(claim, err);
    if (job->switched && status == RAMET_OK) {
        status = finish(job, err);
        ramet_status ended =
            rt_claim_end(claim, status == RAMET_OK, status == RAMET_OK ? err : NULL);
        ramet_status opened =
            rt_repo_reopen(old, next, status == RAMET_OK && ended == RAMET_OK ? err : NULL);
        if (status == RAMET_OK) status = ended != RAMET_OK ? ended : opened;
    } else if (in_doubt) {
        (void)rt_claim_end(claim, false, NULL);
    }
    job->plan.history.repo = claim->repo;
    rt_unref(old);
    if (status == RAMET_CANCELLED && claim->lost != RAMET_OK)
        status = rt_fail(err, claim->lost, "%s", claim->cause.message);
    if (status != RAMET_OK && job->switched) {
        rt_error_prefix(err,
                        "the rows %s, but files still hold them; open the store and erase again",
                        in_doubt ? "may be erased" : "are erased");
    }
    return status == RAMET_IN_DOUBT && !in_doubt ? RAMET_IO : status;
}

ramet_status rt_erase(rt_repo *repo, const rt_erase_request *request, rt_buf *report,
                      rt_repo **next, ramet_error *err) {
    erasure *job = rt_calloc(1, sizeof *job);
    if (!job) return rt_no_memory(err);
    ramet_status status = rt_claim_open(&job->claim, repo, err);
    if (status == RAMET_OK) status = make_plan(job, request, err);
    if (status == RAMET_OK && !request->options.dry_run && !rt_plan_is_idle(&job->plan)) {
        status = check_clones(&job->plan, err);
        if (status == RAMET_OK) status = carry_out(job, request, next, err);
    }
    if (status == RAMET_OK) rt_erase_report(&job->plan, job->era.bytes_written, report);
    rt_inventory_release(&job->inventory);
    rt_era_release(&job->era);
    rt_plan_release(&job->plan);
    rt_claim_release(&job->claim);
    rt_free(job);
    return status;
}
