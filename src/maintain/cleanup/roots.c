#include "maintain/cleanup/roots.h"

#include <stdlib.h>

#include "base/env.h"
#include "commit/branch.h"
#include "log/mirror.h"
#include "log/refs.h"
#include "maintain/cleanup/ancestors.h"
#include "maintain/cleanup/past.h"
#include "maintain/cleanup/sharing.h"
#include "state/recent.h"

enum { IDLE_BARRIERS = 32 }; /* As many as an idle branch gathers before they are worth expiring. */

/* States that will be asked for are taken as the logs are replayed. That loads each once, and they
 * share their memory, which makes comparing them cheap. */
static void take_if_wanted(void *context, const rt_snapshot *state) {
    rt_roots *roots = context;
    if (roots->past) rt_put_u32(roots->past, rt_past_mark(state));
    const uint64_t *index = rt_map_find(&roots->point_ids, rt_point_key(&state->point));
    if (index && !roots->points.items[*index].state)
        roots->points.items[*index].state = rt_ref(state);
}

static ramet_status want_named_states(rt_roots *roots, ramet_error *err) {
    const rt_refs *refs = roots->refs;
    bool room = true;
    for (size_t i = 0; room && i < refs->branch_count; i++) {
        room = refs->branches[i]->horizon == RT_HORIZON_GONE ||
               rt_roots_at(roots, refs->branches[i]->fork);
    }
    for (size_t i = 0; room && i < refs->tag_count; i++)
        room = rt_roots_at(roots, refs->tags[i]->point);
    for (size_t i = 0; room && i < refs->pin_count; i++)
        room = rt_roots_at(roots, refs->pins[i]->point);
    for (size_t i = 0; room && i < refs->kept_count; i++) room = rt_roots_at(roots, refs->kept[i]);
    return room ? RAMET_OK : rt_no_memory(err);
}

static rt_marker *retaining(rt_roots *roots, size_t branch) {
    roots->marker.use = RT_USE_RETAINED;
    roots->marker.branch = branch;
    return &roots->marker;
}

/* The first position of the branch's newest log file that starts by `position`; or 0. */
static uint64_t log_file_at(const rt_roots *roots, rt_id branch, uint64_t position) {
    rt_stored_files files = rt_inventory_branch(&roots->inventory, branch);
    for (size_t i = files.count; i-- > 0;) {
        const rt_stored_file *file = &files.items[i];
        if (file->kind == RT_STORED_LOG && file->position <= position) return file->position;
    }
    return 0;
}

/* Whether only a few barriers lie between two states, and in files of their own. To expire those
 * would take a checkpoint and another barrier, and so would never end. */
static bool is_idle(const rt_roots *roots, rt_id branch, const rt_snapshot *from,
                    const rt_snapshot *to) {
    uint64_t next = from->point.position + 1;
    if (to->point.position < next) return true;
    if (to->version != from->version || to->point.position - next >= IDLE_BARRIERS) return false;
    for (size_t i = 0; i < from->tables.count; i++) {
        const rt_table *table = rt_tables_at(&from->tables, i);
        if (table != rt_snapshot_table(to, table->schema->table_id)) return false;
    }
    return log_file_at(roots, branch, next) == next;
}

/* Replays up to the cutoff. A branch that is to go is ended first, so that nothing follows. */
static ramet_status advance(rt_roots *roots, const rt_branch_info *info, bool goes,
                            rt_snapshot **state, ramet_error *err) {
    rt_id branch = info->id;
    rt_target target = RT_NEWEST;
    ramet_status status = rt_sharing_limit(roots, info, &target.position, err);
    if (status != RAMET_OK) return status;
    if (!goes) target.time_us = roots->cutoff_us;
    bool ended = false;
    roots->marker.use = RT_USE_UNKNOWN;
    status = rt_mark_records(&roots->marker, state, branch, target, &ended, err);
    if (status != RAMET_OK || !goes || ended || roots->dry_run) return status;
    status = rt_branch_end(roots->repo, branch, err);
    return status == RAMET_OK ? rt_mark_records(&roots->marker, state, branch, target, NULL, err)
                              : status;
}

/* Moves the plan's horizon, and its head, from the old horizon to the new one. */
static ramet_status raise_horizon(rt_roots *roots, const rt_branch_info *info, rt_branch_plan *plan,
                                  ramet_error *err) {
    bool goes = info->deleted_us && info->deleted_us <= roots->cutoff_us;
    const rt_snapshot *from = plan->head;
    rt_snapshot *to = rt_ref(from);
    roots->past = rt_refs_are_shared(roots->refs) ? &plan->past : NULL;
    if (roots->past) rt_put_u32(roots->past, rt_past_mark(from));
    ramet_status status = advance(roots, info, goes, &to, err);
    roots->past = NULL;
    if (status != RAMET_OK || (!goes && is_idle(roots, info->id, from, to))) {
        rt_buf_release(&plan->past);
        rt_unref(to);
        return status;
    }
    /* The version that a fork began with is its parent's to count. */
    uint64_t first = from->version + (from->version > 0 && from->version == info->fork_version);
    roots->versions_expired += RT_MAX(to->version + goes, first) - first;
    plan->last_expired = to->point.position;
    plan->horizon = goes ? RT_HORIZON_GONE : to->point.position;
    rt_unref(plan->head);
    plan->head = goes ? NULL : rt_ref(to);
    rt_root *root = goes ? NULL : rt_roots_at(roots, to->point);
    if (root) {
        rt_unref(root->state);
        *root = (rt_root){to->point, rt_ref(to), .is_protected = true, .wants_checkpoint = true};
    }
    rt_unref(to);
    return root || goes ? RAMET_OK : rt_no_memory(err);
}

/* Starts on the next branch of the catalog, and marks its oldest state. */
static ramet_status add_branch(rt_roots *roots, bool may_expire, ramet_error *err) {
    size_t index = roots->plans.count;
    const rt_branch_info *info = roots->refs->branches[index];
    rt_branch_plan fresh = {info->horizon, info->horizon, .last_expired = info->horizon};
    if (!rt_vec_push(&roots->plans, fresh)) return rt_no_memory(err);
    rt_branch_plan *plan = &roots->plans.items[index];
    if (info->horizon == RT_HORIZON_GONE) {
        /* Its last file is the end mark, which stays. */
        plan->last_expired = RT_MAX(log_file_at(roots, info->id, UINT64_MAX), 1) - 1;
        return RAMET_OK;
    }
    rt_point oldest = {info->id, info->horizon};
    if (info->horizon <= info->fork.position) oldest = info->fork;
    rt_snapshot *state;
    ramet_status status = rt_roots_state(roots, oldest, &state, err);
    if (status != RAMET_OK) return status;
    plan->head = rt_ref(state);
    if (may_expire) status = raise_horizon(roots, info, plan, err);
    if (status != RAMET_OK || !plan->head) return status;
    plan->oldest = rt_ref(plan->head);
    return rt_mark_state(retaining(roots, index), plan->head, err);
}

static ramet_status follow_branch(rt_roots *roots, size_t index, bool may_expire,
                                  ramet_error *err) {
    const rt_branch_info *info = roots->refs->branches[index];
    ramet_status status = rt_progress("branches", index, roots->refs->branch_count, err);
    if (status == RAMET_OK && index == roots->plans.count) {
        status = add_branch(roots, may_expire, err);
    }
    if (status == RAMET_OK) {
        rt_branch_plan *plan = &roots->plans.items[index];
        if (!plan->head || plan->ended) return RAMET_OK;
        status = rt_mark_records(retaining(roots, index), &plan->head, info->id, RT_NEWEST,
                                 &plan->ended, err);
    }
    if (status != RAMET_OK) rt_error_prefix(err, "branch \"%s\"", info->name);
    return status;
}

/* A merge that lands just before a barrier can have a base that the catalog has let go. Such a
 * state is protected for as long as it can be read. */
static ramet_status protect(rt_roots *roots, rt_point point, bool is_merge_base, ramet_error *err) {
    size_t index = rt_refs_branch_index(roots->refs, point.branch);
    if (index == SIZE_MAX || point.position == 0) return RAMET_OK;
    rt_branch_plan *plan = &roots->plans.items[index];
    rt_root *root = rt_roots_at(roots, point);
    if (!root) return rt_no_memory(err);
    root->is_merge_base = root->is_merge_base || is_merge_base;
    if (root->is_protected || point.position >= plan->horizon) return RAMET_OK;
    bool retained = rt_refs_retains(roots->refs, point);
    const rt_branch_info *info = roots->refs->branches[index];
    if (rt_is_mirror(info) && point.position > info->end) return RAMET_OK;
    if (!retained && info->piece_count == 0 &&
        rt_inventory_branch(&roots->inventory, point.branch).count == 0)
        return RAMET_OK;
    rt_snapshot *state;
    ramet_status status = rt_roots_state(roots, point, &state, err);
    if (status == RAMET_OK) status = rt_mark_state(retaining(roots, index), state, err);
    if (status != RAMET_OK) return status == RAMET_EXPIRED && !retained ? RAMET_OK : status;
    root->is_protected = plan->holds_state = true;
    root->wants_checkpoint = point.position > plan->old_horizon || !retained;
    /* A transfer raises a mirror's horizon without storing the states before it. */
    if (rt_is_mirror(info) || rt_branch_has_anchor(info, point.position))
        root->wants_checkpoint = !rt_sharing_is_stored(roots, info, point.position);
    return RAMET_OK;
}

static int compare_labels(const void *a, const void *b) {
    return rt_point_compare(&(*(const rt_label *const *)a)->point,
                            &(*(const rt_label *const *)b)->point);
}

/* In the order of their points, so that each load goes on from the one before. */
static ramet_status protect_labels(rt_roots *roots, const char *kind, const rt_label *const *given,
                                   size_t count, ramet_error *err) {
    const rt_label **labels = rt_memdup(given, count * sizeof *given);
    if (!labels) return rt_no_memory(err);
    qsort(labels, count, sizeof *labels, compare_labels);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = protect(roots, labels[i]->point, false, err);
        if (status != RAMET_OK) rt_error_prefix(err, "%s \"%s\"", kind, labels[i]->name);
    }
    rt_free(labels);
    return status;
}

static ramet_status protect_fork(rt_roots *roots, size_t index, ramet_error *err) {
    const rt_branch_info *info = roots->refs->branches[index];
    if (roots->plans.items[index].horizon > info->fork.position) return RAMET_OK;
    ramet_status status = protect(roots, info->fork, false, err);
    if (status != RAMET_OK) rt_error_prefix(err, "an ancestor of branch \"%s\"", info->name);
    return status;
}

static ramet_status protect_base(void *roots, rt_point point, ramet_error *err) {
    return protect(roots, point, true, err);
}

static ramet_status protect_all(rt_roots *roots, bool may_expire, ramet_error *err) {
    const rt_refs *refs = roots->refs;
    ramet_status status = want_named_states(roots, err);
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++) {
        status = follow_branch(roots, i, may_expire, err);
    }
    if (status == RAMET_OK) status = protect_labels(roots, "tag", refs->tags, refs->tag_count, err);
    if (status == RAMET_OK) status = protect_labels(roots, "pin", refs->pins, refs->pin_count, err);
    rt_labels tracks = rt_refs_labels(refs, RT_LABEL_TRACK);
    if (status == RAMET_OK) status = protect_labels(roots, "ref", tracks.items, tracks.count, err);
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++)
        status = protect_fork(roots, i, err);
    if (status == RAMET_OK) status = rt_sharing_each_base(roots, protect_base, roots, err);
    return status == RAMET_OK ? rt_ancestors_each_base(roots, protect_base, roots, err) : status;
}

ramet_status rt_roots_find(rt_roots *roots, ramet_error *err) {
    rt_repo *repo = roots->repo;
    roots->inventory.era = rt_repo_era(repo);
    /* The catalog is read second, so that it knows every branch whose folder was listed. */
    ramet_status status = rt_inventory_take(&roots->inventory, repo->storage, err);
    if (status == RAMET_OK) status = rt_catalog_read(repo->catalog, true, &roots->refs, err);
    if (status != RAMET_OK) return status;
    rt_recent_clear(repo->recent);
    roots->marker = rt_marker_start(repo, &roots->inventory, !roots->measures);
    roots->marker.measures = roots->measures;
    roots->marker.passed = take_if_wanted;
    roots->marker.context = roots;
    return protect_all(roots, true, err);
}

ramet_status rt_roots_update(rt_roots *roots, const rt_refs *refs, ramet_error *err) {
    rt_refs *old = roots->refs;
    size_t last = old->branch_count - 1;
    if (rt_refs_branch_index(refs, old->branches[last]->id) != last ||
        refs->sharing.transfers != old->sharing.transfers) {
        return rt_fail(err, RAMET_EXPIRED, "another cleanup or a transfer has come between");
    }
    roots->refs = rt_ref(refs);
    rt_unref(old);
    return protect_all(roots, false, err);
}

void rt_roots_release(rt_roots *roots) {
    for (size_t i = 0; i < roots->plans.count; i++) {
        rt_unref(roots->plans.items[i].oldest);
        rt_unref(roots->plans.items[i].head);
        rt_buf_release(&roots->plans.items[i].past);
    }
    for (size_t i = 0; i < roots->points.count; i++) rt_unref(roots->points.items[i].state);
    rt_free(roots->plans.items);
    rt_free(roots->points.items);
    rt_map_release(&roots->point_ids);
    rt_marker_release(&roots->marker);
    rt_inventory_release(&roots->inventory);
    rt_unref(roots->refs);
    *roots = (rt_roots){0};
}
