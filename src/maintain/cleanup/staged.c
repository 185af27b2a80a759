#include "maintain/cleanup/staged.h"

#include "base/env.h"
#include "commit/barrier.h"
#include "maintain/cleanup/cleanup.h"
#include "state/payloads.h"

typedef struct {
    const rt_bases *bases;
    const rt_run_list *runs;
    const rt_inventory *inventory; /* Without one, the files are looked for in the store. */
    bool lost;
} checking;

/* This goes past the cache of open files, which may hold one that has been removed. */
static ramet_status check_key(checking *job, const char *key, ramet_error *err) {
    if (job->inventory) {
        const rt_stored_file *listed = rt_inventory_find(job->inventory, key);
        job->lost |= listed && listed->use == RT_USE_EXPIRED;
        return RAMET_OK;
    }
    rt_storage *storage = job->bases->storage;
    rt_file *file = NULL;
    uint64_t size;
    ramet_status status = storage->ops->open(storage, key, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &size, err);
    rt_unref(file);
    return status;
}

static ramet_status check_file(void *job, const rt_file_ref *ref, ramet_error *err) {
    return check_key(job, rt_file_path_of(ref->kind, ref->id).text, err);
}

/* The objects of other bases are borrowed, and the commit checks those. */
static ramet_status check_object(void *context, const rt_descriptor *object, uint64_t row,
                                 ramet_error *err) {
    (void)row;
    checking *job = context;
    if (!rt_id_equal(object->base, job->bases->own)) return RAMET_OK;
    char *key = rt_strndup((const char *)object->path.data, object->path.len);
    ramet_status status = key ? check_key(job, key, err) : rt_no_memory(err);
    rt_free(key);
    return status;
}

static ramet_status check_runs(checking *job, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->runs->count && status == RAMET_OK; i++) {
        const rt_run *run = job->runs->items[i];
        status = rt_segment_each_file(run->segment, check_file, job, err);
        if (status == RAMET_OK)
            status = rt_run_each_object(job->bases, run, check_object, job, err);
    }
    if (status != RAMET_NOT_FOUND && status != RAMET_EXPIRED) return status;
    job->lost = true;
    return RAMET_OK;
}

static ramet_status check_doomed(void *context, rt_roots *roots, int64_t grace_cutoff_us,
                                 ramet_error *err) {
    (void)grace_cutoff_us;
    checking *job = context;
    job->inventory = &roots->inventory;
    ramet_status status = check_runs(job, err);
    job->inventory = NULL;
    return status;
}

/* A cleanup deletes files before the history that tells of them. So whatever it takes is either
 * found by a survey that expires nothing more, or is gone once that has ended. */
ramet_status rt_staged_check(rt_repo *repo, const rt_snapshot *head, uint64_t staged_at,
                             const rt_bases *bases, const rt_run_list *runs, ramet_error *err) {
    if (head->barrier <= staged_at) return RAMET_OK;
    checking job = {.bases = bases, .runs = runs};
    bool expired;
    ramet_status status =
        rt_expired_since(repo, (rt_point){head->point.branch, staged_at}, &expired, err);
    if (status == RAMET_OK && expired) {
        const rt_retention keep_all = {rt_env.now_us(), rt_env.now_us(), true};
        status = rt_cleanup_survey(repo, keep_all, false, check_doomed, &job, err);
    }
    if (status == RAMET_OK && !job.lost) status = check_runs(&job, err);
    if (status != RAMET_OK || !job.lost) return status;
    return rt_fail(err, RAMET_EXPIRED,
                   "a cleanup has removed the files of a ticket; stage the rows again");
}
