/* Finding merge bases. For each branch, the older of the two positions that the sides have absorbed
 * is a common state. The bases are those of these states that no other has absorbed. */
#include <stdlib.h>

#include "merge/parts.h"
#include "state/lineage.h"

typedef struct {
    rt_point point;
    bool on_lineage; /* A side is on that branch, or descends from it. */
} candidate;

typedef RT_VEC(candidate) candidate_list;

static bool descends_from(const rt_refs *refs, rt_point point, rt_id ancestor) {
    while (!rt_id_equal(point.branch, ancestor)) {
        const rt_branch_info *info = rt_refs_branch_by_id(refs, point.branch);
        if (!info || info->fork.position >= point.position) return false;
        point = info->fork;
    }
    return true;
}

/* Loading a state is the costly step, so those most likely to have absorbed the rest go first. */
static int compare_candidates(const void *a, const void *b) {
    const candidate *left = a;
    const candidate *right = b;
    if (left->on_lineage != right->on_lineage) return left->on_lineage ? -1 : 1;
    return (left->point.position < right->point.position) -
           (left->point.position > right->point.position);
}

static ramet_status list_candidates(const rt_refs *refs, const rt_snapshot *ours,
                                    const rt_snapshot *theirs, candidate_list *candidates,
                                    ramet_error *err) {
    size_t count = ours->absorbed ? ours->absorbed->count : 0;
    for (size_t i = 0; i <= count; i++) {
        rt_point point = i < count ? ours->absorbed->points[i] : ours->point;
        uint64_t seen = rt_snapshot_absorbed(theirs, point.branch);
        point.position = RT_MIN(point.position, seen);
        if (point.position == 0) continue;
        bool on_lineage = descends_from(refs, ours->point, point.branch) ||
                          descends_from(refs, theirs->point, point.branch);
        if (!rt_vec_push(candidates, (candidate){point, on_lineage})) return rt_no_memory(err);
    }
    if (candidates->count > 1) {
        qsort(candidates->items, candidates->count, sizeof(candidate), compare_candidates);
    }
    return RAMET_OK;
}

static bool has_absorbed(const rt_snapshot *snapshot, rt_point point) {
    return rt_snapshot_absorbed(snapshot, point.branch) >= point.position;
}

static bool is_covered(const rt_snapshot_list *states, rt_point point) {
    for (size_t i = RT_BASE; i < states->count; i++) {
        if (has_absorbed(states->items[i], point)) return true;
    }
    return false;
}

/* Adds a base in place of those that it has absorbed. */
static ramet_status add_base(rt_snapshot_list *states, const rt_snapshot *base, ramet_error *err) {
    for (size_t i = states->count; i-- > RT_BASE;) {
        if (!has_absorbed(base, states->items[i]->point)) continue;
        rt_unref(states->items[i]);
        states->items[i] = states->items[--states->count];
    }
    return rt_vec_push(states, rt_ref(base)) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status load_base(rt_repo *repo, rt_point point, rt_snapshot_list *states,
                              ramet_error *err) {
    const rt_snapshot *ours = states->items[RT_OURS];
    if (rt_point_equal(point, ours->point)) return add_base(states, ours, err);
    rt_snapshot *base = NULL;
    ramet_status status = point.position ? rt_repo_load_point(repo, point, &base, err)
                                         : rt_snapshot_empty(repo->bases, &base, err);
    if (status == RAMET_OK) status = add_base(states, base, err);
    rt_unref(base);
    return status;
}

static ramet_status note_point(void *context, const rt_commit_info *commit, bool *stop,
                               ramet_error *err) {
    (void)err;
    *(rt_point *)context = commit->point;
    *stop = true;
    return RAMET_OK;
}

/* The earliest state with the version of `base` that forks tell of. Unlike the log, they outlast a
 * cleanup. Going from the newest branch to the oldest meets each before those it descends from. */
static rt_point earliest_forked(const rt_refs *refs, const rt_snapshot *base) {
    rt_point point = base->version ? base->point : (rt_point){0};
    for (size_t i = refs->branch_count; i-- > 0;) {
        const rt_branch_info *info = refs->branches[i];
        if (info->fork_version == base->version && rt_id_equal(info->id, point.branch)) {
            point = info->fork;
        }
    }
    for (size_t i = 0; i < refs->branch_count; i++) {
        const rt_branch_info *info = refs->branches[i];
        if (info->fork_version == base->version && rt_id_equal(info->fork.branch, point.branch)) {
            point.position = RT_MIN(point.position, info->fork.position);
        }
    }
    return point;
}

/* Maintenance takes positions too. A base that is ahead of another by nothing else adds nothing. */
static ramet_status drop_redundant(rt_repo *repo, const rt_refs *refs, rt_snapshot_list *states,
                                   ramet_error *err) {
    for (size_t i = states->count; i-- > RT_BASE && states->count > RT_BASE + 1;) {
        const rt_snapshot *base = states->items[i];
        rt_point committed = earliest_forked(refs, base);
        ramet_status status = rt_repo_each_commit(repo, committed, note_point, &committed, err);
        if (status != RAMET_OK && status != RAMET_EXPIRED) return status;
        states->items[i] = states->items[--states->count];
        if (is_covered(states, committed)) {
            rt_unref(base);
        } else {
            states->items[states->count++] = base;
        }
    }
    return RAMET_OK;
}

static ramet_status base_expired(const rt_refs *refs, rt_point point, ramet_error *err) {
    const rt_branch_info *info = rt_refs_branch_by_id(refs, point.branch);
    return rt_fail(err, RAMET_EXPIRED,
                   "a cleanup has removed the version of branch \"%s\" that the two sides have in "
                   "common; merge the head of a branch, whose common versions are kept",
                   info ? info->name : "");
}

ramet_status rt_merge_find_bases(rt_repo *repo, rt_snapshot_list *states, ramet_error *err) {
    rt_refs *refs = NULL;
    candidate_list candidates = {0};
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    if (status == RAMET_OK) {
        status = list_candidates(refs, states->items[RT_OURS], states->items[RT_THEIRS],
                                 &candidates, err);
    }
    for (size_t i = 0; i < candidates.count && status == RAMET_OK; i++) {
        rt_point point = candidates.items[i].point;
        if (is_covered(states, point)) continue;
        status = load_base(repo, point, states, err);
        /* Cleanup spares the base of a merge that raced with it, though the catalog does not say
         * so. One that is really gone matters only if no other base has absorbed it. */
        bool gone = status == RAMET_EXPIRED || status == RAMET_CORRUPT;
        if (gone && !rt_refs_retains(refs, point)) status = RAMET_OK;
    }
    for (size_t i = 0; i < candidates.count && status == RAMET_OK; i++) {
        rt_point point = candidates.items[i].point;
        if (!is_covered(states, point)) status = base_expired(refs, point, err);
    }
    if (status == RAMET_OK && candidates.count == 0) {
        status = load_base(repo, (rt_point){0}, states, err);
    }
    if (status == RAMET_OK) status = drop_redundant(repo, refs, states, err);
    rt_free(candidates.items);
    rt_unref(refs);
    return status;
}
