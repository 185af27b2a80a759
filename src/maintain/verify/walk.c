/* Visits every retained state, and checks the logs and checkpoints on the way. Past damage in a log
 * it goes on from the next checkpoint. */
#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "log/read.h"
#include "log/refs.h"
#include "maintain/verify/job.h"
#include "state/checkpoint.h"
#include "state/operation.h"

typedef struct {
    rt_verify *job;
    bool first;
    rt_state_fn visit;
    size_t branch; /* Its index among the verdicts. */
    rt_id id;
    RT_VEC(rt_checkpoint) checkpoints; /* Newest first. */
    rt_snapshot *state;
} walk;

static ramet_status refresh(rt_verify *job, ramet_error *err) {
    rt_refs *refs;
    ramet_status status = rt_catalog_read(job->repo->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    rt_unref(job->refs);
    job->refs = refs;
    return RAMET_OK;
}

/* Notes why the state at `point` could not be loaded, unless it has expired meanwhile. A tag or a
 * fork keeps a state, but not the records after it, which a walk `goes_on` to. */
static ramet_status blame(rt_verify *job, rt_point point, bool goes_on, bool *expired,
                          ramet_error *err) {
    ramet_error cause = *err;
    ramet_status status = refresh(job, err);
    if (status != RAMET_OK) return status;
    *expired = !rt_refs_retains(job->refs, point) ||
               (goes_on && point.position < rt_refs_branch_by_id(job->refs, point.branch)->horizon);
    if (*expired) return RAMET_OK;
    char folder[128];
    (void)snprintf(folder, sizeof folder, "%slog/",
                   rt_branch_folder(rt_repo_era(job->repo), point.branch).text);
    return rt_verify_history_problem(job, folder, cause.message, err);
}

static ramet_status add_checkpoint(void *context, const rt_entry *entry, ramet_error *err) {
    walk *self = context;
    rt_checkpoint checkpoint;
    if (!rt_checkpoint_parse(entry->key, &checkpoint)) return RAMET_OK;
    return rt_vec_push(&self->checkpoints, checkpoint) ? RAMET_OK : rt_no_memory(err);
}

/* One that is gone, or lacks a part, is no damage in itself: a cleanup leaves such ones behind. */
static ramet_status check_checkpoint(rt_verify *job, const rt_checkpoint *checkpoint,
                                     ramet_error *err) {
    rt_snapshot *state = NULL;
    ramet_status status = rt_checkpoint_read(job->repo, checkpoint, &state, err);
    rt_unref(state);
    job->counts.checkpoints++;
    if (status != RAMET_CORRUPT) return status == RAMET_NOT_FOUND ? RAMET_OK : status;
    return rt_verify_history_problem(
        job, rt_checkpoint_path_of(rt_repo_era(job->repo), checkpoint).text, err->message, err);
}

static ramet_status find_checkpoints(walk *self, ramet_error *err) {
    rt_storage *storage = self->job->repo->storage;
    char folder[128];
    (void)snprintf(folder, sizeof folder, "%scheckpoints/",
                   rt_branch_folder(rt_repo_era(self->job->repo), self->id).text);
    ramet_status status = storage->ops->list(storage, folder, NULL, 0, add_checkpoint, self, err);
    for (size_t i = 0; self->first && i < self->checkpoints.count && status == RAMET_OK; i++) {
        status = check_checkpoint(self->job, &self->checkpoints.items[i], err);
    }
    return status;
}

/* The position of the first checkpoint from `position` on, or 0. */
static uint64_t checkpoint_from(const walk *self, uint64_t position) {
    for (size_t i = self->checkpoints.count; i-- > 0;) {
        uint64_t found = self->checkpoints.items[i].position;
        if (found >= position) return found;
    }
    return 0;
}

/* Takes `state`, and makes it the current one. */
static ramet_status arrive(walk *self, rt_snapshot *state, ramet_error *err) {
    const uint64_t *slot = rt_map_find(&self->job->forks, rt_point_key(&state->point));
    if (slot && !self->job->fork_states.items[*slot])
        self->job->fork_states.items[*slot] = rt_ref(state);
    ramet_status status = self->visit(self->job, state, self->state, err);
    rt_unref(self->state);
    self->state = state;
    if (self->first) {
        rt_verdict *verdict = &self->job->verdicts.items[self->branch];
        verdict->end = state->point;
        verdict->version = state->version;
    }
    return status == RAMET_OK ? rt_progress("versions", state->version, 0, err) : status;
}

static ramet_status pass_record(void *context, const rt_log_record *record,
                                const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)stop;
    walk *self = context;
    rt_snapshot *next = NULL;
    ramet_status status = rt_snapshot_copy(self->state, &next, err);
    if (status == RAMET_OK) status = rt_record_apply(next, self->id, record, after, err);
    if (status != RAMET_OK) {
        rt_unref(next);
        return status;
    }
    self->job->counts.records += self->first;
    return arrive(self, next, err);
}

/* A fork starts from the state that the walk of its parent passed, so that one is not loaded again.
 */
static ramet_status load_start(rt_verify *job, rt_point point, rt_snapshot **out,
                               ramet_error *err) {
    const rt_branch_info *info = rt_refs_branch_by_id(job->refs, point.branch);
    const uint64_t *slot = info && info->fork.position == point.position
                               ? rt_map_find(&job->forks, rt_point_key(&info->fork))
                               : NULL;
    *out = slot ? rt_ref(job->fork_states.items[*slot]) : NULL;
    return *out ? RAMET_OK : rt_repo_load_point(job->repo, point, out, err);
}

/* Visits the states from `*position` on, and leaves that at the first which it did not reach. */
static ramet_status follow(walk *self, rt_log *log, uint64_t *position, ramet_error *err) {
    rt_verify *job = self->job;
    rt_snapshot *start = NULL;
    rt_unref(self->state);
    self->state = NULL;
    ramet_status status = load_start(job, (rt_point){self->id, *position}, &start, err);
    if (status == RAMET_OK) status = arrive(self, start, err);
    if (status != RAMET_OK) return status;
    const rt_verdict *verdict = &job->verdicts.items[self->branch];
    uint64_t last = self->first ? UINT64_MAX : verdict->end.position;
    rt_log_cursor cursor = rt_snapshot_cursor(self->state, self->id);
    status = rt_log_read(log, &cursor, last, pass_record, self, NULL, err);
    *position = cursor.position + 1;
    if (status != RAMET_OK || cursor.position >= last || !checkpoint_from(self, *position)) {
        return status;
    }
    return rt_fail(err, RAMET_CORRUPT,
                   "the log of branch %s ends at position %" PRIu64 ", before a checkpoint",
                   rt_id_format(self->id).text, cursor.position);
}

static uint64_t first_retained(const walk *self) {
    const rt_branch_info *info = rt_refs_branch_by_id(self->job->refs, self->id);
    return info ? RT_MAX(info->horizon, info->fork.position) : RT_HORIZON_GONE;
}

static ramet_status walk_branch(walk *self, ramet_error *err) {
    rt_verify *job = self->job;
    rt_log *log = NULL;
    ramet_status status = find_checkpoints(self, err);
    if (status == RAMET_OK) status = rt_catalog_branch_log(job->repo->catalog, self->id, &log, err);
    for (uint64_t position = first_retained(self);
         status == RAMET_OK && position < RT_HORIZON_GONE;) {
        uint64_t start = position;
        status = follow(self, log, &position, err);
        if (self->first) job->verdicts.items[self->branch].whole = status == RAMET_OK;
        if (!rt_is_damage(status)) break;
        /* A cleanup takes the record at the horizon too, once a checkpoint stands for it. */
        bool expired;
        uint64_t needed = position == start ? start : position - 1;
        status = blame(job, (rt_point){self->id, needed}, true, &expired, err);
        if (status != RAMET_OK) break;
        position =
            expired ? first_retained(self) : checkpoint_from(self, RT_MAX(position, start + 1));
        if (position == 0) break;
    }
    rt_unref(log);
    return status;
}

/* Visits a state that something holds, unless the walk of its branch has. */
static ramet_status visit_held(rt_verify *job, rt_point point, rt_state_fn visit,
                               ramet_error *err) {
    const rt_branch_info *info = rt_refs_branch_by_id(job->refs, point.branch);
    const rt_verdict *verdict = rt_verify_verdict(job, point.branch);
    if (!info ||
        (verdict && point.position >= info->horizon && point.position <= verdict->end.position)) {
        return RAMET_OK;
    }
    rt_snapshot *state = NULL;
    bool expired;
    ramet_status status = rt_repo_load_point(job->repo, point, &state, err);
    if (status == RAMET_OK) status = visit(job, state, NULL, err);
    rt_unref(state);
    return rt_is_damage(status) ? blame(job, point, false, &expired, err) : status;
}

/* In the order of their points, so that each load goes on from the one before. */
static ramet_status visit_all_held(rt_verify *job, const rt_refs *refs, rt_state_fn visit,
                                   ramet_error *err) {
    rt_labels tracks = rt_refs_labels(refs, RT_LABEL_TRACK);
    rt_point *points = rt_malloc_array(
        refs->tag_count + refs->pin_count + refs->kept_count + tracks.count, sizeof *points);
    if (!points) return rt_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < refs->tag_count; i++) points[count++] = refs->tags[i]->point;
    for (size_t i = 0; i < refs->pin_count; i++) points[count++] = refs->pins[i]->point;
    for (size_t i = 0; i < refs->kept_count; i++) points[count++] = refs->kept[i];
    for (size_t i = 0; i < tracks.count; i++) points[count++] = tracks.items[i]->point;
    qsort(points, count, sizeof *points, rt_point_compare);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++)
        status = visit_held(job, points[i], visit, err);
    rt_free(points);
    return status;
}

static ramet_status start_first_walk(rt_verify *job, const rt_refs *refs, ramet_error *err) {
    job->walked = rt_ref(refs);
    if (!rt_vec_reserve(&job->verdicts, refs->branch_count) ||
        !rt_vec_reserve(&job->fork_states, refs->branch_count))
        return rt_no_memory(err);
    job->verdicts.count = job->fork_states.count = refs->branch_count;
    for (size_t i = 1; i < refs->branch_count; i++) {
        uint64_t *slot = rt_map_insert(&job->forks, rt_point_key(&refs->branches[i]->fork), NULL);
        if (!slot) return rt_no_memory(err);
        *slot = i;
    }
    return RAMET_OK;
}

ramet_status rt_verify_walk(rt_verify *job, bool first, rt_state_fn visit, ramet_error *err) {
    ramet_status status = refresh(job, err);
    if (status != RAMET_OK) return status;
    rt_refs *refs = rt_ref(job->refs);
    if (first) status = start_first_walk(job, refs, err);
    for (size_t i = 0; i < job->verdicts.count && status == RAMET_OK; i++) {
        walk self = {job, first, visit, i, .id = job->walked->branches[i]->id};
        status = walk_branch(&self, err);
        rt_free(self.checkpoints.items);
        rt_unref(self.state);
    }
    if (status == RAMET_OK) status = visit_all_held(job, refs, visit, err);
    rt_unref(refs);
    return status;
}
