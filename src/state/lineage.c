/* Listing commits, newest first. A log reads only forward, so this goes back from checkpoint to
 * checkpoint, and reverses what lies between each two. */
#include "state/lineage.h"
#include "base/env.h"
#include "log/read.h"
#include "state/checkpoint.h"

typedef struct {
    rt_repo *repo;
    rt_commit_fn visit;
    void *context;
    bool stop;
    uint64_t oldest_version; /* Of those visited. */
    rt_id branch;
    uint64_t floor; /* Records up to here are not wanted. */
    RT_VEC(rt_commit_info) window;
    rt_arena arena;
} walk;

static ramet_status collect(void *context, const rt_log_record *record, const rt_log_cursor *after,
                            bool *stop, ramet_error *err) {
    (void)stop;
    walk *job = context;
    rt_commit_info commit = {.id = record->id, .point = {job->branch, after->position}};
    rt_in in = rt_in_of(record->body);
    ramet_status status = rt_record_header_decode(&in, &commit.header, err);
    if (status != RAMET_OK || !commit.header.is_version || after->position <= job->floor)
        return status;
    rt_bytes header = {record->body.data, record->body.len - in.len};
    header.data = (const uint8_t *)rt_arena_copy(&job->arena, header);
    if (!header.data) return rt_no_memory(err);
    in = rt_in_of(header);
    status = rt_record_header_decode(&in, &commit.header, err);
    return status != RAMET_OK || rt_vec_push(&job->window, commit) ? status : rt_no_memory(err);
}

static ramet_status emit(walk *job, const rt_commit_info *commit, ramet_error *err) {
    if (job->stop || commit->header.version >= job->oldest_version) return RAMET_OK;
    job->oldest_version = commit->header.version;
    return job->visit(job->context, commit, &job->stop, err);
}

/* Collects the records from the checkpoint before `position` up to it, and says where that is. */
static ramet_status fill_window(walk *job, rt_log *log, bool hinted, uint64_t fork,
                                uint64_t position, uint64_t *start, ramet_error *err) {
    rt_target target = RT_NEWEST;
    target.position = position - 1;
    rt_checkpoint checkpoint;
    rt_log_cursor cursor = rt_log_start(fork);
    bool found;
    ramet_status status = rt_checkpoint_find(job->repo, hinted ? log : NULL, job->branch, target,
                                             &checkpoint, &found, err);
    if (status == RAMET_OK && found)
        status = rt_checkpoint_cursor(job->repo, &checkpoint, &cursor, err);
    *start = cursor.position;
    job->window.count = 0;
    return status == RAMET_OK ? rt_log_read(log, &cursor, position, collect, job, NULL, err)
                              : status;
}

/* Visits those, and lowers `*position` to the checkpoint. */
static ramet_status walk_window(walk *job, rt_log *log, uint64_t fork, uint64_t *position,
                                ramet_error *err) {
    uint64_t start = 0;
    ramet_status status = fill_window(job, log, true, fork, *position, &start, err);
    /* The hint may be from before a cleanup. */
    if (status == RAMET_NOT_FOUND || status == RAMET_EXPIRED) {
        status = fill_window(job, log, false, fork, *position, &start, err);
    }
    while (status == RAMET_OK && job->window.count > 0) {
        status = emit(job, &job->window.items[--job->window.count], err);
    }
    rt_arena_release(&job->arena);
    *position = start;
    return status == RAMET_OK ? rt_progress("log", 0, 0, err) : status;
}

/* The commit behind the oldest retained state, whose record may be gone: its snapshot has a copy.
 */
static ramet_status emit_oldest(walk *job, rt_point point, ramet_error *err) {
    rt_snapshot *snapshot = NULL;
    ramet_status status = rt_repo_load_point(job->repo, point, &snapshot, err);
    if (status == RAMET_OK && snapshot->commit.len > 0) {
        rt_in in = {snapshot->commit.data, snapshot->commit.len, false};
        rt_commit_info commit = {.id = rt_get_id(&in), .point = point};
        status = rt_record_header_decode(&in, &commit.header, err);
        if (status == RAMET_OK) status = emit(job, &commit, err);
    }
    rt_unref(snapshot);
    job->stop = true;
    return status;
}

static ramet_status walk_branch(walk *job, const rt_branch_info *info, uint64_t position,
                                ramet_error *err) {
    job->branch = info->id;
    job->floor = RT_MAX(info->horizon, info->fork.position);
    rt_point oldest = {info->id, RT_MIN(position, job->floor)};
    rt_log *log = NULL;
    ramet_status status = rt_catalog_branch_log(job->repo->catalog, info->id, &log, err);
    while (status == RAMET_OK && !job->stop && position > job->floor) {
        status = walk_window(job, log, info->fork.position, &position, err);
    }
    rt_unref(log);
    if (status != RAMET_OK || job->stop || oldest.position <= info->fork.position) return status;
    return emit_oldest(job, oldest, err);
}

ramet_status rt_repo_each_commit(rt_repo *repo, rt_point from, rt_commit_fn visit, void *context,
                                 ramet_error *err) {
    walk job = {.repo = repo, .visit = visit, .context = context, .oldest_version = UINT64_MAX};
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    while (status == RAMET_OK && !job.stop && from.position > 0) {
        const rt_branch_info *info = rt_refs_branch_by_id(refs, from.branch);
        if (!info || info->fork.position >= from.position) break;
        status = walk_branch(&job, info, from.position, err);
        from = info->fork;
    }
    rt_free(job.window.items);
    rt_unref(refs);
    /* A cleanup has shortened the history while it was being listed. */
    return status == RAMET_EXPIRED && job.oldest_version != UINT64_MAX ? RAMET_OK : status;
}
