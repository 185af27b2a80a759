/* Finding merge bases. For each branch, the older of the two positions that the sides have absorbed
 * is a common state. The bases are those of these states that no other has absorbed.
 *
 * The sides' own branches and their parents are tried first. That nearly always gives a base which
 * has absorbed the rest, and then only what ours has absorbed beyond it is looked at. */
#include <stdlib.h>

#include "merge/parts.h"
#include "state/lineage.h"

typedef struct {
    const rt_refs *refs;
    const rt_snapshot *ours;
    const rt_snapshot *theirs;
    rt_point_fn lost; /* Takes each candidate that is gone, and that no base has absorbed. */
    void *context;
    RT_VEC(rt_point) candidates;
} search;

/* A cleanup forgets a branch only when all that have absorbed it share a later state. */
static ramet_status add_candidate(void *context, rt_point point, ramet_error *err) {
    search *job = context;
    uint64_t ours = rt_snapshot_absorbed(job->ours, point.branch);
    uint64_t theirs = rt_snapshot_absorbed(job->theirs, point.branch);
    point.position = RT_MIN(ours, theirs);
    if (point.position == 0 || !rt_refs_branch_by_id(job->refs, point.branch)) return RAMET_OK;
    return rt_vec_push(&job->candidates, point) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status add_nearest(search *job, const rt_snapshot *side, ramet_error *err) {
    const rt_branch_info *info = rt_refs_branch_by_id(job->refs, side->point.branch);
    ramet_status status = add_candidate(job, side->point, err);
    return status == RAMET_OK && info ? add_candidate(job, info->fork, err) : status;
}

/* Loading a state is the costly step, so those most likely to have absorbed the rest go first. */
static int compare_candidates(const void *a, const void *b) {
    const rt_point *left = a;
    const rt_point *right = b;
    return (left->position < right->position) - (left->position > right->position);
}

static bool is_covered(const rt_snapshot_list *states, rt_point point) {
    for (size_t i = RT_BASE; i < states->count; i++) {
        if (rt_snapshot_has_absorbed(states->items[i], point)) return true;
    }
    return false;
}

/* Adds a base in place of those that it has absorbed. */
static ramet_status add_base(rt_snapshot_list *states, const rt_snapshot *base, ramet_error *err) {
    for (size_t i = states->count; i-- > RT_BASE;) {
        if (!rt_snapshot_has_absorbed(base, states->items[i]->point)) continue;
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
 * cleanup. */
static rt_point earliest_forked(const rt_refs *refs, const rt_snapshot *base) {
    rt_point point = base->version ? base->point : (rt_point){0};
    for (;;) {
        const rt_branch_info *info = rt_refs_branch_by_id(refs, point.branch);
        if (!info || info == refs->branches[0] || info->fork_version != base->version) break;
        point = info->fork;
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

static ramet_status base_expired(void *refs, rt_point point, ramet_error *err) {
    const rt_branch_info *info = rt_refs_branch_by_id(refs, point.branch);
    return rt_fail(err, RAMET_EXPIRED,
                   "a cleanup has removed the version of branch \"%s\" that the two sides have in "
                   "common; merge the head of a branch, whose common versions are kept",
                   info ? info->name : "");
}

/* Loads those of the candidates from `first` on that no base has absorbed. */
static ramet_status load_candidates(rt_repo *repo, search *job, size_t first,
                                    rt_snapshot_list *states, ramet_error *err) {
    size_t count = job->candidates.count;
    if (count > first + 1)
        qsort(job->candidates.items + first, count - first, sizeof(rt_point), compare_candidates);
    ramet_status status = RAMET_OK;
    for (size_t i = first; i < count && status == RAMET_OK; i++) {
        rt_point point = job->candidates.items[i];
        if (is_covered(states, point)) continue;
        status = load_base(repo, point, states, err);
        /* Cleanup spares the base of a merge that raced with it, though the catalog does not say
         * so. One that is really gone matters only if no other base has absorbed it. */
        bool gone = status == RAMET_EXPIRED || status == RAMET_CORRUPT || status == RAMET_NOT_FOUND;
        if (gone && !rt_refs_retains(job->refs, point)) status = RAMET_OK;
    }
    return status;
}

static ramet_status find_bases(rt_repo *repo, search *job, rt_snapshot_list *states,
                               ramet_error *err) {
    ramet_status status = add_nearest(job, job->ours, err);
    if (status == RAMET_OK) status = add_nearest(job, job->theirs, err);
    if (status == RAMET_OK) status = load_candidates(repo, job, 0, states, err);
    if (status != RAMET_OK) return status;
    size_t nearest = job->candidates.count;
    const rt_ancestry *covered = states->count > RT_BASE ? states->items[RT_BASE]->absorbed : NULL;
    status = rt_ancestry_each(job->ours->absorbed, covered, add_candidate, job, err);
    if (status == RAMET_OK) status = load_candidates(repo, job, nearest, states, err);
    for (size_t i = 0; i < job->candidates.count && status == RAMET_OK; i++) {
        rt_point point = job->candidates.items[i];
        if (!is_covered(states, point)) status = job->lost(job->context, point, err);
    }
    if (status == RAMET_OK && job->candidates.count == 0)
        status = load_base(repo, (rt_point){0}, states, err);
    return status;
}

static ramet_status find_common(rt_repo *repo, rt_snapshot_list *states, rt_point_fn lost,
                                void *context, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    search job = {refs, states->items[RT_OURS], states->items[RT_THEIRS],
                  lost ? lost : base_expired, .context = lost ? context : refs};
    status = find_bases(repo, &job, states, err);
    rt_free(job.candidates.items);
    rt_unref(refs);
    return status;
}

static ramet_status list_sides(rt_snapshot_list *states, const rt_snapshot *ours,
                               const rt_snapshot *theirs, ramet_error *err) {
    if (!rt_vec_reserve(states, RT_BASE)) return rt_no_memory(err);
    states->items[states->count++] = rt_ref(ours);
    states->items[states->count++] = rt_ref(theirs);
    return RAMET_OK;
}

ramet_status rt_merge_find_common(rt_repo *repo, rt_snapshot_list *states, ramet_error *err) {
    return find_common(repo, states, NULL, NULL, err);
}

ramet_status rt_merge_each_lost_base(rt_repo *repo, const rt_snapshot *ours,
                                     const rt_snapshot *theirs, rt_point_fn visit, void *context,
                                     ramet_error *err) {
    rt_snapshot_list states = {0};
    ramet_status status = list_sides(&states, ours, theirs, err);
    if (status == RAMET_OK) status = find_common(repo, &states, visit, context, err);
    rt_unref_array(states.items, states.count);
    return status;
}

ramet_status rt_merge_find_bases(rt_repo *repo, rt_snapshot_list *states, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_merge_find_common(repo, states, err);
    if (status == RAMET_OK) status = rt_catalog_read(repo->catalog, false, &refs, err);
    if (status == RAMET_OK) status = drop_redundant(repo, refs, states, err);
    rt_unref(refs);
    return status;
}

ramet_status rt_merge_base(rt_repo *repo, const rt_snapshot *ours, const rt_snapshot *theirs,
                           rt_snapshot **out, ramet_error *err) {
    rt_snapshot_list states = {0};
    ramet_status status = list_sides(&states, ours, theirs, err);
    if (status == RAMET_OK) status = rt_merge_find_bases(repo, &states, err);
    size_t newest = RT_BASE;
    for (size_t i = RT_BASE; i < states.count; i++) {
        if (states.items[i]->time_us > states.items[newest]->time_us) newest = i;
    }
    if (status == RAMET_OK) *out = rt_ref(states.items[newest]);
    rt_unref_array(states.items, states.count);
    return status;
}
