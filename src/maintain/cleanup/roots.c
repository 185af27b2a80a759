#include "maintain/cleanup/roots.h"

#include "base/env.h"
#include "commit/branch.h"

enum { IDLE_BARRIERS = 32 }; /* As many as an idle branch gathers before they are worth expiring. */

/* The result is valid until another point is added. */
static rt_root *root_of(rt_roots *roots, rt_point point) {
    uint64_t *index = rt_map_find(&roots->point_ids, rt_point_key(&point));
    if (index) return &roots->points.items[*index];
    if (!rt_vec_reserve(&roots->points, roots->points.count + 1)) return NULL;
    index = rt_map_insert(&roots->point_ids, rt_point_key(&point), NULL);
    if (!index) return NULL;
    *index = roots->points.count++;
    roots->points.items[*index] = (rt_root){.point = point};
    return &roots->points.items[*index];
}

ramet_status rt_roots_state(rt_roots *roots, rt_point point, rt_snapshot **out, ramet_error *err) {
    rt_root *root = root_of(roots, point);
    if (!root) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    if (!root->state) {
        status = point.position ? rt_repo_load_point(roots->repo, point, &root->state, err)
                                : rt_snapshot_empty(roots->repo->bases, &root->state, err);
    }
    if (status == RAMET_OK) *out = root->state;
    return status;
}

bool rt_roots_protect(const rt_roots *roots, rt_point point) {
    const uint64_t *index = rt_map_find(&roots->point_ids, rt_point_key(&point));
    return index && roots->points.items[*index].is_protected;
}

const rt_snapshot *rt_roots_living(const rt_roots *roots, size_t branch) {
    return roots->refs->branches[branch]->deleted_us ? NULL : roots->plans.items[branch].head;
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
static ramet_status advance(const rt_roots *roots, rt_id branch, bool goes, rt_snapshot **state,
                            ramet_error *err) {
    rt_target target = RT_NEWEST;
    if (!goes) target.time_us = roots->cutoff_us;
    rt_log *log = NULL;
    bool ended = false;
    ramet_status status = rt_catalog_branch_log(roots->repo->catalog, branch, &log, err);
    if (status == RAMET_OK) status = rt_snapshot_replay(state, log, branch, target, &ended, err);
    if (status == RAMET_OK && goes && !ended && !roots->dry_run) {
        status = rt_branch_end(roots->repo, branch, err);
        if (status == RAMET_OK) status = rt_snapshot_replay(state, log, branch, target, NULL, err);
    }
    rt_unref(log);
    return status;
}

/* Moves the plan's horizon, and its head, from the old horizon to the new one. */
static ramet_status raise_horizon(rt_roots *roots, const rt_branch_info *info, rt_branch_plan *plan,
                                  ramet_error *err) {
    bool goes = info->deleted_us && info->deleted_us <= roots->cutoff_us;
    const rt_snapshot *from = plan->head;
    rt_snapshot *to = rt_ref(from);
    ramet_status status = advance(roots, info->id, goes, &to, err);
    if (status != RAMET_OK || (!goes && is_idle(roots, info->id, from, to))) {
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
    rt_root *root = goes ? NULL : root_of(roots, to->point);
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
    uint64_t *slot =
        rt_map_insert(&roots->branch_ids, (rt_bytes){info->id.bytes, sizeof info->id}, NULL);
    rt_branch_plan fresh = {info->horizon, info->horizon, .last_expired = info->horizon};
    if (!slot || !rt_vec_push(&roots->plans, fresh)) return rt_no_memory(err);
    *slot = index;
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
        status = rt_mark_records(retaining(roots, index), &plan->head, info->id, UINT64_MAX,
                                 &plan->ended, err);
    }
    if (status != RAMET_OK) rt_error_prefix(err, "branch \"%s\"", info->name);
    return status;
}

/* A merge that lands just before a barrier can have a base that the catalog has let go. Such a
 * state is protected for as long as it can be read. */
static ramet_status protect(rt_roots *roots, rt_point point, bool is_merge_base, ramet_error *err) {
    const uint64_t *index =
        rt_map_find(&roots->branch_ids, (rt_bytes){point.branch.bytes, sizeof point.branch});
    if (!index || point.position == 0) return RAMET_OK;
    const rt_branch_plan *plan = &roots->plans.items[*index];
    rt_root *root = root_of(roots, point);
    if (!root) return rt_no_memory(err);
    root->is_merge_base = root->is_merge_base || is_merge_base;
    if (root->is_protected || point.position >= plan->horizon) return RAMET_OK;
    bool retained = rt_refs_retains(roots->refs, point);
    rt_snapshot *state;
    ramet_status status = rt_roots_state(roots, point, &state, err);
    if (status == RAMET_OK) status = rt_mark_state(retaining(roots, *index), state, err);
    if (status != RAMET_OK) return status == RAMET_EXPIRED && !retained ? RAMET_OK : status;
    root->is_protected = true;
    root->wants_checkpoint = point.position > plan->old_horizon || !retained;
    return RAMET_OK;
}

static ramet_status protect_labels(rt_roots *roots, const char *kind, const rt_label *const *labels,
                                   size_t count, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = protect(roots, labels[i]->point, false, err);
        if (status != RAMET_OK) rt_error_prefix(err, "%s \"%s\"", kind, labels[i]->name);
    }
    return status;
}

/* `seen` holds the points that have been considered. */
static ramet_status protect_if_base(rt_roots *roots, rt_point point, rt_map *seen,
                                    ramet_error *err) {
    bool needed = false;
    if (!rt_map_insert(seen, rt_point_key(&point), &needed)) return rt_no_memory(err);
    ramet_status status = needed ? rt_roots_need_base(roots, point, &needed, err) : RAMET_OK;
    return status == RAMET_OK && needed ? protect(roots, point, true, err) : status;
}

/* The states of other branches that one branch depends on. */
static ramet_status protect_ancestors(rt_roots *roots, size_t index, rt_map *seen,
                                      ramet_error *err) {
    const rt_branch_info *info = roots->refs->branches[index];
    const rt_snapshot *head = rt_roots_living(roots, index);
    ramet_status status = RAMET_OK;
    if (roots->plans.items[index].horizon <= info->fork.position) {
        status = protect(roots, info->fork, false, err);
    }
    if (!head) return status;
    /* Until its first record, a fork is at its parent's point, and has not noted that. */
    if (status == RAMET_OK && !rt_id_equal(head->point.branch, info->id)) {
        status = protect_if_base(roots, head->point, seen, err);
    }
    for (size_t i = 0; head->absorbed && i < head->absorbed->count && status == RAMET_OK; i++) {
        rt_point point = head->absorbed->points[i];
        /* A merge or a restore may note an old point of the branch itself, which its head covers.
         */
        if (!rt_id_equal(point.branch, info->id)) status = protect_if_base(roots, point, seen, err);
    }
    if (status != RAMET_OK) rt_error_prefix(err, "an ancestor of branch \"%s\"", info->name);
    return status;
}

static ramet_status protect_all(rt_roots *roots, bool may_expire, ramet_error *err) {
    const rt_refs *refs = roots->refs;
    rt_map seen = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++) {
        status = follow_branch(roots, i, may_expire, err);
    }
    if (status == RAMET_OK) status = protect_labels(roots, "tag", refs->tags, refs->tag_count, err);
    if (status == RAMET_OK) status = protect_labels(roots, "pin", refs->pins, refs->pin_count, err);
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++) {
        status = protect_ancestors(roots, i, &seen, err);
    }
    rt_map_release(&seen);
    return status;
}

ramet_status rt_roots_find(rt_roots *roots, rt_repo *repo, int64_t cutoff_us, bool dry_run,
                           bool to_write, ramet_error *err) {
    *roots = (rt_roots){.repo = repo, .dry_run = dry_run, .cutoff_us = cutoff_us};
    ramet_status status = rt_catalog_read(repo->catalog, true, &roots->refs, err);
    if (status == RAMET_OK) status = rt_inventory_take(&roots->inventory, repo->storage, err);
    if (status != RAMET_OK) return status;
    roots->marker = rt_marker_start(repo, &roots->inventory, to_write);
    return protect_all(roots, true, err);
}

ramet_status rt_roots_update(rt_roots *roots, const rt_refs *refs, ramet_error *err) {
    rt_refs *old = roots->refs;
    roots->refs = rt_ref(refs);
    rt_unref(old);
    return protect_all(roots, false, err);
}

void rt_roots_release(rt_roots *roots) {
    for (size_t i = 0; i < roots->plans.count; i++) rt_unref(roots->plans.items[i].head);
    for (size_t i = 0; i < roots->points.count; i++) rt_unref(roots->points.items[i].state);
    rt_free(roots->plans.items);
    rt_free(roots->points.items);
    rt_map_release(&roots->branch_ids);
    rt_map_release(&roots->point_ids);
    rt_marker_release(&roots->marker);
    rt_inventory_release(&roots->inventory);
    rt_unref(roots->refs);
    *roots = (rt_roots){0};
}
