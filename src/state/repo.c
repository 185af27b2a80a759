#include "state/repo.h"

#include "base/quota.h"
#include "log/read.h"
#include "log/refs.h"
#include "log/sync.h"
#include "state/checkpoint.h"
#include "state/operation.h"
#include "state/recent.h"
#include "state/trail.h"
#include "storage/watch.h"

enum { DEFAULT_MEMORY_BYTES = 256 << 20 };

static void destroy_repo(void *object) {
    rt_repo *repo = object;
    rt_unref(repo->recent);
    rt_unref(repo->bases);
    rt_unref(repo->catalog);
    rt_unref(repo->storage);
}

ramet_status rt_repo_open(const char *uri, const ramet_open_options *options,
                          const rt_storage_config *config, rt_repo **out, ramet_error *err) {
    return rt_repo_open_as(uri, NULL, options, config, out, err);
}

/* What other copies have to do with where the store may read. */
static ramet_status set_reach(rt_repo *repo, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, false, &refs, err);
    const rt_label *lender = refs ? rt_refs_lender(refs) : NULL;
    if (lender) status = rt_bases_borrow(repo->bases, lender->note, err);
    for (size_t i = 0; refs && i < refs->branch_count; i++) {
        if (rt_is_mirror(refs->branches[i])) rt_bases_distrust(repo->bases);
    }
    rt_unref(refs);
    return status;
}

ramet_status rt_repo_open_as(const char *uri, const rt_identity *unpublished,
                             const ramet_open_options *options, const rt_storage_config *config,
                             rt_repo **out, ramet_error *err) {
    rt_repo *repo = rt_object_new(sizeof *repo, destroy_repo);
    if (!repo) return rt_no_memory(err);
    repo->read_only = options->read_only;
    repo->sync = !options->no_sync;
    repo->auto_maintain = !options->no_auto_maintain;
    uint64_t share = rt_process_quota().memory_bytes / 4;
    repo->memory_bytes =
        options->memory_bytes ? options->memory_bytes : RT_MIN(share, DEFAULT_MEMORY_BYTES);
    bool create = !options->no_create && !options->read_only;
    repo->recent = rt_recent_new();
    ramet_status status =
        repo->recent ? rt_storage_open(uri, config, &repo->storage, err) : rt_no_memory(err);
    if (status == RAMET_OK) {
        repo->storage->lock_timeout_us = options->lock_timeout_us;
        status = unpublished
                     ? rt_catalog_unpublished(repo->storage, unpublished, &repo->catalog, err)
                     : rt_catalog_open(repo->storage, create, repo->read_only, &repo->catalog, err);
    }
    if (status == RAMET_OK) {
        status = rt_bases_new(rt_catalog_store_id(repo->catalog), repo->storage, config,
                              options->allow_external, &repo->bases, err);
    }
    if (status == RAMET_OK) status = set_reach(repo, err);
    if (status == RAMET_OK) *out = rt_ref(repo);
    rt_unref(repo);
    return status;
}

ramet_status rt_repo_reopen(const rt_repo *repo, rt_repo **out, ramet_error *err) {
    rt_repo *copy = rt_object_new(sizeof *copy, destroy_repo);
    if (!copy) return rt_no_memory(err);
    copy->storage = rt_ref(repo->storage);
    copy->bases = rt_ref(repo->bases);
    copy->recent = rt_recent_new();
    copy->read_only = repo->read_only;
    copy->sync = repo->sync;
    copy->auto_maintain = repo->auto_maintain;
    copy->memory_bytes = repo->memory_bytes;
    ramet_status status =
        copy->recent ? rt_catalog_open(copy->storage, false, copy->read_only, &copy->catalog, err)
                     : rt_no_memory(err);
    if (status == RAMET_OK && !rt_id_equal(rt_catalog_store_id(copy->catalog), repo->bases->own))
        status = rt_storage_replaced(repo->storage->uri, err);
    if (status == RAMET_OK) *out = rt_ref(copy);
    rt_unref(copy);
    return status;
}

ramet_status rt_repo_put_state(rt_repo *repo, const char *key, rt_bytes bytes, rt_put_mode mode,
                               ramet_error *err) {
    rt_storage *storage = repo->storage;
    ramet_status status = storage->ops->put(storage, key, bytes, mode, err);
    if (status != RAMET_OK && status != RAMET_IN_DOUBT) return status;
    if (!rt_catalog_is_outdated(repo->catalog)) return status;
    (void)storage->ops->remove(storage, &key, 1, NULL);
    return rt_catalog_check_era(repo->catalog, false, false, err);
}

rt_log_cursor rt_snapshot_cursor(const rt_snapshot *snapshot, rt_id branch) {
    bool own = rt_id_equal(snapshot->point.branch, branch);
    return own ? snapshot->cursor : rt_log_start(snapshot->point.position);
}

typedef struct {
    rt_snapshot **snapshot;
    bool owned;
    rt_id branch;
    rt_target target;
} replay;

static ramet_status replay_record(void *context, const rt_log_record *record,
                                  const rt_log_cursor *after, bool *stop, ramet_error *err) {
    replay *job = context;
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    if (status != RAMET_OK) return status;
    *stop = header.version > job->target.version || header.time_us > job->target.time_us;
    if (*stop) return RAMET_OK;
    if (!job->owned) {
        const rt_snapshot *shared = *job->snapshot;
        status = rt_snapshot_copy(shared, job->snapshot, err);
        if (status != RAMET_OK) return status;
        rt_unref(shared);
        job->owned = true;
    }
    status = rt_record_apply(*job->snapshot, job->branch, record, after, err);
    if (status != RAMET_OK) {
        rt_unref(*job->snapshot);
        *job->snapshot = NULL;
    }
    return status;
}

ramet_status rt_snapshot_replay(rt_snapshot **snapshot, rt_log *log, rt_id branch, rt_target target,
                                bool *ended, ramet_error *err) {
    rt_log_cursor cursor = rt_snapshot_cursor(*snapshot, branch);
    if (ended) *ended = false;
    if (cursor.position >= target.position) return RAMET_OK;
    replay job = {snapshot, false, branch, target};
    return rt_log_read(log, &cursor, target.position, replay_record, &job, ended, err);
}

typedef struct {
    rt_repo *repo;
    const rt_checkpoint *checkpoint;
    rt_log *log;
    uint64_t last;
    rt_snapshot **out;
} loading;

/* A checkpoint's name says where the replay begins, so the log is listed while it is read. */
static ramet_status load_step(void *context, size_t index, ramet_error *err) {
    const loading *job = context;
    if (index == 0) return rt_checkpoint_read(job->repo, job->checkpoint, job->out, err);
    rt_log_list_ahead(job->log, job->checkpoint->position, job->last);
    return RAMET_OK;
}

/* Reads the newest checkpoint within `target` that can be read; NULL if there is none. `damage`
 * gets the error of any that was passed over as damaged. A recent state that is no older serves in
 * its place. `began` gets the checkpoint's position, or 0. */
static ramet_status read_nearest(rt_repo *repo, rt_log *hinted, rt_id branch, rt_target target,
                                 rt_snapshot **out, uint64_t *began, ramet_error *damage,
                                 ramet_error *err) {
    for (uint64_t missed = 0;; hinted = NULL) {
        rt_checkpoint checkpoint;
        bool found;
        ramet_error cause;
        *out = NULL;
        ramet_status status =
            rt_checkpoint_find(repo, hinted, branch, target, &checkpoint, &found, err);
        if (status != RAMET_OK) return status;
        *began = found ? checkpoint.position : 0;
        *out = rt_recent_find(repo->recent, branch, *began, target);
        if (*out || !found) return RAMET_OK;
        bool ahead = hinted && repo->storage->remote && checkpoint.position < target.position;
        loading job = {repo, &checkpoint, hinted, target.position, out};
        status = ahead ? rt_parallel(RT_POOL_IO, 2, load_step, &job, &cause)
                       : rt_checkpoint_read(repo, &checkpoint, out, &cause);
        if (status == RAMET_OK) return RAMET_OK;
        if (status != RAMET_CORRUPT && status != RAMET_NOT_FOUND) {
            return rt_fail(err, status, "%s", cause.message);
        }
        if (ahead) rt_log_forget_ahead(hinted);
        if (status == RAMET_CORRUPT) *damage = cause;
        /* One that a cleanup has just removed has a newer one in its place, so look again. */
        bool vanished = status == RAMET_NOT_FOUND && checkpoint.position != missed;
        missed = checkpoint.position;
        if (!hinted && !vanished) target.position = checkpoint.position - 1;
    }
}

/* The state that the branch began with, or an earlier one if that is past `target`. */
static ramet_status load_origin(rt_repo *repo, const rt_branch_info *info, rt_target target,
                                rt_snapshot **out, ramet_error *err) {
    if (info->fork.position == 0) return rt_snapshot_empty(repo->bases, out, err);
    target.position = RT_MIN(target.position, info->fork.position);
    return rt_repo_load(repo, info->fork.branch, target, out, NULL, err);
}

/* Sets `*out` to the state at the very position of `target` if a trail has it, and else to NULL. */
static ramet_status load_trail(rt_repo *repo, rt_id branch, rt_target target, bool search,
                               rt_snapshot **out, ramet_error *err) {
    rt_unref(*out);
    *out = NULL;
    if (target.position == UINT64_MAX) return RAMET_OK;
    ramet_status status =
        rt_trail_load(repo, (rt_point){branch, target.position}, search, out, err);
    if (*out && ((*out)->version > target.version || (*out)->time_us > target.time_us)) {
        rt_unref(*out);
        *out = NULL;
    }
    return status;
}

static ramet_status load_through(rt_repo *repo, const rt_branch_info *info, rt_log *log,
                                 rt_target target, rt_snapshot **out, uint64_t *began,
                                 ramet_error *err) {
    ramet_error *damage = rt_calloc(1, sizeof *damage);
    ramet_status status = damage ? RAMET_OK : rt_no_memory(err);
    rt_snapshot *snapshot = NULL;
    *began = UINT64_MAX;
    if (status == RAMET_OK) status = load_trail(repo, info->id, target, false, &snapshot, err);
    /* A cleanup can expire the log from under a load, but it first leaves a newer checkpoint. */
    for (rt_log *hinted = log; status == RAMET_OK && !snapshot; hinted = NULL) {
        uint64_t before = *began;
        status = read_nearest(repo, hinted, info->id, target, &snapshot, began, damage, err);
        if (status != RAMET_OK) break;
        if (!snapshot) status = load_origin(repo, info, target, &snapshot, err);
        if (status == RAMET_OK && snapshot->point.position >= info->fork.position) {
            status = rt_snapshot_replay(&snapshot, log, info->id, target, NULL, err);
        }
        if (status != RAMET_EXPIRED || *began == before) break;
        rt_unref(snapshot);
        snapshot = NULL;
        status = RAMET_OK;
    }
    if (status == RAMET_EXPIRED) {
        ramet_status found = load_trail(repo, info->id, target, true, &snapshot, err);
        if (found != RAMET_OK || snapshot) status = found;
    }
    if (status == RAMET_EXPIRED && damage->message[0]) {
        status = rt_fail(err, RAMET_CORRUPT, "%s", damage->message);
    }
    if (status == RAMET_OK) *out = rt_ref(snapshot);
    rt_unref(snapshot);
    rt_free(damage);
    return status;
}

/* Finds the branch in the catalog, reading that afresh only if it must. */
static ramet_status find_branch(rt_repo *repo, rt_id id, rt_refs **refs,
                                const rt_branch_info **info, ramet_error *err) {
    for (int fresh = 0; fresh < 2; fresh++) {
        ramet_status status = rt_catalog_read(repo->catalog, fresh, refs, err);
        if (status != RAMET_OK || (*info = rt_refs_branch_by_id(*refs, id))) return status;
        rt_unref(*refs);
        *refs = NULL;
    }
    return rt_fail(err, RAMET_NOT_FOUND, "this store has no branch with the id %s",
                   rt_id_format(id).text);
}

/* A cleanup removes the whole folder of a branch that is gone, whose log then seems damaged or
 * short. Takes the `status` of a load that failed, or that ended before its target. */
static ramet_status unless_removed(rt_repo *repo, rt_id branch, rt_target target,
                                   ramet_status status, ramet_error *err) {
    if (rt_id_equal(branch, repo->bases->own) || (status != RAMET_OK && status != RAMET_CORRUPT))
        return status;
    bool exact = target.position != UINT64_MAX && target.version == UINT64_MAX &&
                 target.time_us == INT64_MAX;
    rt_refs *refs = NULL;
    ramet_status read = exact || status != RAMET_OK
                            ? rt_catalog_read(repo->catalog, true, &refs, err)
                            : rt_catalog_read_recent(repo->catalog, &refs, err);
    if (read != RAMET_OK) return read;
    const rt_branch_info *info = rt_refs_branch_by_id(refs, branch);
    bool held = target.position < RT_HORIZON_GONE &&
                rt_refs_retains(refs, (rt_point){branch, target.position});
    if (!info || (info->horizon == RT_HORIZON_GONE && !held)) {
        status = rt_fail(err, RAMET_EXPIRED, "a cleanup has removed the deleted branch %s",
                         rt_id_format(branch).text);
    }
    rt_unref(refs);
    return status;
}

ramet_status rt_repo_load(rt_repo *repo, rt_id branch, rt_target target, rt_snapshot **out,
                          uint64_t *checkpoint, ramet_error *err) {
    rt_refs *refs = NULL;
    const rt_branch_info *info = NULL;
    rt_log *log = NULL;
    uint64_t began = 0;
    ramet_status status = find_branch(repo, branch, &refs, &info, err);
    if (status == RAMET_OK) status = rt_catalog_branch_log(repo->catalog, branch, &log, err);
    rt_snapshot *state = NULL;
    if (status == RAMET_OK) status = load_through(repo, info, log, target, &state, &began, err);
    /* An erasure leaves only markers of the logs that it replaces. */
    if ((status == RAMET_EXPIRED || status == RAMET_CORRUPT) &&
        rt_catalog_is_outdated(repo->catalog)) {
        status = rt_catalog_check_era(repo->catalog, false, false, err);
    } else if (!state || state->point.position < target.position)
        status = unless_removed(repo, branch, target, status, err);
    if (status == RAMET_OK && checkpoint) *checkpoint = RT_MAX(began, info->fork.position);
    if (status == RAMET_OK) *out = rt_ref(state);
    rt_unref(state);
    rt_unref(log);
    rt_unref(refs);
    return status;
}

ramet_status rt_repo_load_point(rt_repo *repo, rt_point point, rt_snapshot **out,
                                ramet_error *err) {
    rt_target target = RT_NEWEST;
    target.position = point.position;
    rt_snapshot *snapshot = NULL;
    ramet_status status = rt_repo_load(repo, point.branch, target, &snapshot, NULL, err);
    if (status == RAMET_OK && snapshot->point.position != point.position) {
        status = rt_fail(err, RAMET_CORRUPT,
                         "the log of branch %s ends at position %" PRIu64 ", before %" PRIu64,
                         rt_id_format(point.branch).text, snapshot->point.position, point.position);
    }
    if (status == RAMET_OK) *out = rt_ref(snapshot);
    rt_unref(snapshot);
    return status;
}

ramet_status rt_repo_make_durable(rt_repo *repo, const rt_snapshot *snapshot, ramet_error *err) {
    if (snapshot->point.position == 0) return RAMET_OK;
    rt_log *log = NULL;
    ramet_status status = rt_catalog_branch_log(repo->catalog, snapshot->point.branch, &log, err);
    if (status == RAMET_OK) status = rt_log_sync(log, &snapshot->cursor, err);
    rt_unref(log);
    return status;
}

ramet_status rt_repo_check_retained(rt_repo *repo, rt_point point, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    if (status == RAMET_OK && !rt_refs_retains(refs, point)) {
        status = rt_fail(err, RAMET_EXPIRED,
                         "a cleanup has removed that version; tag a version to keep it");
    }
    rt_unref(refs);
    return status;
}

ramet_status rt_repo_check_writable(const rt_repo *repo, ramet_error *err) {
    rt_watch_change(repo->storage);
    if (!repo->read_only) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "%s was opened read-only", repo->storage->uri);
}
