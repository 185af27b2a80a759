/* Following a branch's head. */
#include "commit/branch.h"

#include "log/write.h"

static void destroy_branch(void *object) {
    rt_branch *branch = object;
    rt_queue_destroy(&branch->queue);
    rt_lock_destroy(&branch->lock);
    rt_unref(branch->head);
    rt_unref(branch->log);
    rt_free(branch->name);
    rt_unref(branch->repo);
}

ramet_status rt_branch_open(rt_repo *repo, const rt_branch_info *info, const rt_snapshot *start,
                            rt_branch **out, ramet_error *err) {
    if (!info) return rt_fail(err, RAMET_EXPIRED, "a cleanup has removed that branch");
    rt_branch *branch = rt_object_new(sizeof *branch, destroy_branch);
    if (!branch) return rt_no_memory(err);
    rt_lock_init(&branch->lock, NULL);
    rt_queue_init(&branch->queue);
    branch->repo = rt_ref(repo);
    branch->id = info->id;
    branch->name = rt_strdup(info->name);
    if (start && start->point.position < info->fork.position) start = NULL;
    branch->head = rt_ref(start);
    uint64_t checkpoint = info->fork.position;
    ramet_status status = branch->name
                              ? rt_catalog_branch_log(repo->catalog, info->id, &branch->log, err)
                              : rt_no_memory(err);
    if (status == RAMET_OK && !start) {
        status = rt_repo_load(repo, info->id, RT_NEWEST, &branch->head, &checkpoint, err);
    }
    branch->checkpoint = checkpoint;
    if (status == RAMET_OK) branch->table_count = branch->head->tables.count;
    if (status == RAMET_OK) *out = rt_ref(branch);
    rt_unref(branch);
    return status;
}

void rt_branch_publish(rt_branch *branch, const rt_snapshot *snapshot) {
    const rt_snapshot *loser = rt_ref(snapshot);
    rt_lock_take(&branch->lock);
    if (snapshot->point.position > branch->head->point.position) {
        loser = branch->head;
        branch->head = (rt_snapshot *)snapshot;
        branch->table_count = snapshot->tables.count;
    }
    rt_lock_drop(&branch->lock);
    rt_unref(loser);
}

ramet_status rt_branch_deleted(const rt_branch *branch, ramet_error *err) {
    return rt_fail(err, RAMET_NOT_FOUND, "branch \"%s\" was deleted", branch->name);
}

ramet_status rt_branch_check_listed(const rt_branch *branch, bool fresh, ramet_error *err) {
    rt_catalog *catalog = branch->repo->catalog;
    if (rt_id_equal(branch->id, rt_catalog_store_id(catalog))) return RAMET_OK;
    rt_refs *refs = NULL;
    ramet_status status = fresh ? rt_catalog_read(catalog, true, &refs, err)
                                : rt_catalog_read_recent(catalog, &refs, err);
    if (status != RAMET_OK) return status;
    const rt_branch_info *info = rt_refs_branch_by_id(refs, branch->id);
    if (!info || info->deleted_us) status = rt_branch_deleted(branch, err);
    rt_unref(refs);
    return status;
}

/* For a handle that slept through a cleanup. */
static ramet_status reload(rt_branch *branch, rt_snapshot **out, ramet_error *err) {
    ramet_status status = rt_branch_check_listed(branch, true, err);
    if (status != RAMET_OK) return status;
    return rt_repo_load(branch->repo, branch->id, RT_NEWEST, out, NULL, err);
}

static ramet_status catch_up(rt_branch *branch, rt_snapshot **head, ramet_error *err) {
    bool ended = false;
    /* Before, so that no folder is made again for the branch, and after, for what came between. */
    ramet_status status = rt_branch_check_listed(branch, false, err);
    if (status != RAMET_OK) return status;
    status = rt_snapshot_replay(head, branch->log, branch->id, RT_NEWEST, &ended, err);
    ramet_status listed = rt_branch_check_listed(branch, false, err);
    if (listed != RAMET_OK) return listed;
    if (status == RAMET_EXPIRED) {
        rt_unref(*head);
        *head = NULL;
        status = reload(branch, head, err);
    }
    if (status != RAMET_OK) return status;
    rt_branch_publish(branch, *head);
    return ended ? rt_branch_deleted(branch, err) : RAMET_OK;
}

typedef enum { HEAD_KNOWN, HEAD_FRESH, HEAD_READ_LOG } freshness_level;

static ramet_status get_head(rt_branch *branch, freshness_level freshness, rt_snapshot **out,
                             ramet_error *err) {
    rt_lock_take(&branch->lock);
    rt_snapshot *head = rt_ref(branch->head);
    rt_lock_drop(&branch->lock);
    rt_log_cursor cursor = rt_snapshot_cursor(head, branch->id);
    ramet_status status = RAMET_OK;
    if (freshness == HEAD_READ_LOG ||
        (freshness == HEAD_FRESH && rt_log_may_have_more(branch->log, &cursor))) {
        status = catch_up(branch, &head, err);
    }
    if (status == RAMET_OK) {
        *out = head;
    } else {
        rt_unref(head);
    }
    return status;
}

ramet_status rt_branch_head(rt_branch *branch, bool fresh, rt_snapshot **out, ramet_error *err) {
    return get_head(branch, fresh ? HEAD_FRESH : HEAD_KNOWN, out, err);
}

ramet_status rt_branch_read_log(rt_branch *branch, rt_snapshot **out, ramet_error *err) {
    return get_head(branch, HEAD_READ_LOG, out, err);
}

ramet_status rt_branch_end(rt_repo *repo, rt_id branch, ramet_error *err) {
    rt_log *log = NULL;
    ramet_status status = rt_catalog_branch_log(repo->catalog, branch, &log, err);
    if (status == RAMET_OK) status = rt_log_lock(log, err);
    bool locked = status == RAMET_OK;
    for (unsigned attempt = 1; locked; attempt++) {
        rt_snapshot *head = NULL;
        status = rt_repo_load(repo, branch, RT_NEWEST, &head, NULL, err);
        if (status == RAMET_OK) {
            rt_log_cursor cursor = rt_snapshot_cursor(head, branch);
            status = rt_log_end(log, &cursor, err);
        }
        rt_unref(head);
        if (status != RAMET_CONFLICT || attempt == RT_COMMIT_ATTEMPTS) break;
        status = rt_log_back_off(log, attempt, err);
        if (status != RAMET_OK) break;
    }
    if (locked) rt_log_unlock(log);
    rt_unref(log);
    /* Either means that a cleanup has ended it first. */
    return status == RAMET_NOT_FOUND || status == RAMET_EXPIRED ? RAMET_OK : status;
}
