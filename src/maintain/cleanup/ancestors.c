/* The base of a merge is a newest state that both sides have absorbed. So a point is of no use as
 * one if only one side can have absorbed it, or if all that have share a later state that has too.
 *
 * A deleted branch nearly always came into a set of states through one *gate*: the branch that
 * merged it. Any two of them then share a state of the gate, and that has absorbed as much of the
 * deleted branch as they both have. A branch without a gate is *split*. */
#include "maintain/cleanup/ancestors.h"

#include <stdlib.h>

#include "state/operation.h"

typedef RT_VEC(const rt_snapshot *) state_list;

/* A state that has more of a branch than it is seen to have inherited. */
typedef struct {
    size_t branch;
    const rt_snapshot *state;
} holder;

typedef struct {
    const rt_refs *refs;
    const rt_snapshot *state;
    const rt_snapshot *before;
    RT_VEC(holder) holders;
} holding;

static ramet_status note_holder(void *context, rt_point point, ramet_error *err) {
    holding *job = context;
    size_t branch = rt_refs_branch_index(job->refs, point.branch);
    if (branch == SIZE_MAX || !job->refs->branches[branch]->deleted_us ||
        (job->before && rt_snapshot_has_absorbed(job->before, point))) {
        return RAMET_OK;
    }
    return rt_vec_push(&job->holders, (holder){branch, job->state}) ? RAMET_OK : rt_no_memory(err);
}

static int compare_states(const void *a, const void *b) {
    return rt_point_compare(&(*(const rt_snapshot *const *)a)->point,
                            &(*(const rt_snapshot *const *)b)->point);
}

/* The newest of the first `count` sorted states that is on the branch of `point`, and not past it.
 */
static const rt_snapshot *newest_within(const state_list *states, size_t count, rt_point point) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (rt_point_compare(&states->items[middle]->point, &point) <= 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const rt_snapshot *found = low ? states->items[low - 1] : NULL;
    return found && rt_id_equal(found->point.branch, point.branch) ? found : NULL;
}

/* The newest state that `state` has absorbed of the branch that its own was forked from. */
static rt_point parent_point(const rt_refs *refs, const rt_snapshot *state) {
    const rt_branch_info *info = rt_refs_branch_by_id(refs, state->point.branch);
    if (!info) return (rt_point){0};
    return (rt_point){info->fork.branch, rt_snapshot_absorbed(state, info->fork.branch)};
}

/* Each state is compared with one that it has absorbed, so the cost follows their differences. */
static ramet_status find_holders(holding *job, state_list *states, ramet_error *err) {
    if (states->count > 1)
        qsort(states->items, states->count, sizeof *states->items, compare_states);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < states->count && status == RAMET_OK; i++) {
        const rt_snapshot *state = job->state = states->items[i];
        job->before = newest_within(states, i, state->point);
        if (!job->before)
            job->before = newest_within(states, states->count, parent_point(job->refs, state));
        status = note_holder(job, state->point, err);
        if (status != RAMET_OK) break;
        status = rt_ancestry_each(state->absorbed, job->before ? job->before->absorbed : NULL,
                                  note_holder, job, err);
    }
    return status;
}

/* Sets `split` for each deleted branch that has no gate among `states`, which it sorts. */
static ramet_status find_splits(const rt_refs *refs, state_list *states, bool *split,
                                ramet_error *err) {
    holding job = {.refs = refs};
    const rt_snapshot **gates = rt_calloc(refs->branch_count, sizeof *gates);
    ramet_status status = gates ? find_holders(&job, states, err) : rt_no_memory(err);
    for (size_t i = 0; i < job.holders.count; i++) {
        holder next = job.holders.items[i];
        const rt_snapshot **gate = &gates[next.branch];
        if (!*gate || rt_snapshot_has_absorbed(*gate, next.state->point)) *gate = next.state;
    }
    for (size_t i = 0; i < job.holders.count; i++) {
        holder next = job.holders.items[i];
        const rt_snapshot *gate = gates[next.branch];
        rt_id id = refs->branches[next.branch]->id;
        bool through = rt_id_equal(next.state->point.branch, gate->point.branch) ||
                       (rt_snapshot_has_absorbed(next.state, gate->point) &&
                        rt_snapshot_absorbed(next.state, id) <= rt_snapshot_absorbed(gate, id));
        if (!through || rt_id_equal(gate->point.branch, id)) split[next.branch] = true;
    }
    rt_free(job.holders.items);
    rt_free(gates);
    return status;
}

typedef struct {
    rt_roots *roots;
    RT_VEC(size_t) living;
    bool *split;
    rt_map seen;
    const rt_branch_info *branch; /* Whose head is being looked at. */
    rt_point_fn visit;
    void *context;
} weighing;

/* The newest state of the branch `index` that all living branches with `point` have absorbed. */
static rt_point shared_point(const weighing *job, size_t index, rt_point point) {
    rt_point shared = {job->roots->refs->branches[index]->id, UINT64_MAX};
    for (size_t i = 0; i < job->living.count && shared.position > 0; i++) {
        const rt_snapshot *head = rt_roots_living(job->roots, job->living.items[i]);
        if (!rt_snapshot_has_absorbed(head, point)) continue;
        uint64_t seen = rt_snapshot_absorbed(head, shared.branch);
        shared.position = RT_MIN(shared.position, seen);
    }
    return shared;
}

/* For a point of a split branch, which is rare, every living branch is asked. */
static ramet_status is_base(const weighing *job, rt_point point, bool *needed, ramet_error *err) {
    rt_roots *roots = job->roots;
    size_t knowers = 0;
    for (size_t i = 0; i < job->living.count; i++) {
        knowers += rt_snapshot_has_absorbed(rt_roots_living(roots, job->living.items[i]), point);
    }
    *needed = knowers > 1;
    for (size_t i = 0; i < job->living.count && *needed; i++) {
        if (!rt_snapshot_has_absorbed(rt_roots_living(roots, job->living.items[i]), point))
            continue;
        rt_point shared = shared_point(job, job->living.items[i], point);
        if (shared.position == 0 || !rt_refs_retains(roots->refs, shared)) continue;
        rt_snapshot *state;
        ramet_status status = rt_roots_state(roots, shared, &state, err);
        if (status != RAMET_OK) return status;
        *needed = !rt_snapshot_has_absorbed(state, point);
    }
    return RAMET_OK;
}

static ramet_status weigh_point(void *context, rt_point point, ramet_error *err) {
    weighing *job = context;
    const rt_refs *refs = job->roots->refs;
    size_t owner = rt_refs_branch_index(refs, point.branch);
    /* A merge or a restore may note an old point of the branch itself, which its head covers. */
    if (owner == SIZE_MAX || refs->branches[owner] == job->branch || point.position == 0)
        return RAMET_OK;
    bool deleted = refs->branches[owner]->deleted_us;
    if (deleted && !job->split[owner]) return RAMET_OK;
    bool needed = false;
    if (!rt_map_insert(&job->seen, rt_point_key(&point), &needed)) return rt_no_memory(err);
    ramet_status status = needed && deleted ? is_base(job, point, &needed, err) : RAMET_OK;
    return status == RAMET_OK && needed ? job->visit(job->context, point, err) : status;
}

/* What it shares with the head before was weighed then, apart from that one's own branch. */
static ramet_status weigh_head(weighing *job, size_t number, ramet_error *err) {
    const rt_branch_info *previous = job->branch;
    job->branch = job->roots->refs->branches[job->living.items[number]];
    const rt_snapshot *head = rt_roots_living(job->roots, job->living.items[number]);
    const rt_ancestry *known =
        previous ? rt_roots_living(job->roots, job->living.items[number - 1])->absorbed : NULL;
    /* Until its first record, a fork is at its parent's point, and has not noted that. */
    ramet_status status = weigh_point(job, head->point, err);
    if (status == RAMET_OK) status = rt_ancestry_each(head->absorbed, known, weigh_point, job, err);
    if (status == RAMET_OK && previous) {
        status = weigh_point(
            job, (rt_point){previous->id, rt_ancestry_position(head->absorbed, previous->id)}, err);
    }
    if (status != RAMET_OK) rt_error_prefix(err, "an ancestor of branch \"%s\"", job->branch->name);
    return status;
}

/* Adds a living head, and the base that it has with its parent if that lives too. */
static ramet_status add_living(weighing *job, size_t index, state_list *states, ramet_error *err) {
    rt_roots *roots = job->roots;
    const rt_snapshot *head = rt_roots_living(roots, index);
    if (!head) return RAMET_OK;
    if (!rt_vec_push(&job->living, index) || !rt_vec_push(states, head)) return rt_no_memory(err);
    rt_point base = parent_point(roots->refs, head);
    const rt_branch_info *parent = rt_refs_branch_by_id(roots->refs, base.branch);
    if (!parent || parent->deleted_us || !rt_refs_retains(roots->refs, base)) return RAMET_OK;
    rt_snapshot *state;
    ramet_status status = rt_roots_state(roots, base, &state, err);
    return status != RAMET_OK || rt_vec_push(states, state) ? status : rt_no_memory(err);
}

ramet_status rt_ancestors_each_base(rt_roots *roots, rt_point_fn visit, void *context,
                                    ramet_error *err) {
    weighing job = {roots, .split = rt_calloc(roots->plans.count, sizeof(bool)), .visit = visit,
                    .context = context};
    state_list states = {0};
    ramet_status status = job.split ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++)
        status = add_living(&job, i, &states, err);
    if (status == RAMET_OK) status = find_splits(roots->refs, &states, job.split, err);
    for (size_t i = 0; i < job.living.count && status == RAMET_OK; i++)
        status = weigh_head(&job, i, err);
    rt_map_release(&job.seen);
    rt_free(job.living.items);
    rt_free(job.split);
    rt_free(states.items);
    return status;
}

typedef struct {
    const rt_refs *refs;
    bool *stays;
} sparing;

static ramet_status spare(void *context, rt_point point, ramet_error *err) {
    (void)err;
    const sparing *job = context;
    size_t index = rt_refs_branch_index(job->refs, point.branch);
    if (index != SIZE_MAX) job->stays[index] = true;
    return RAMET_OK;
}

/* The log of a retained state shows the name of the branch that its commit merged. */
static ramet_status add_retained(sparing *job, const rt_snapshot *state, state_list *states,
                                 ramet_error *err) {
    rt_in commit = {state->commit.data, state->commit.len, false};
    rt_record_header header;
    rt_get_id(&commit);
    if (rt_record_header_decode(&commit, &header, NULL) == RAMET_OK)
        spare(job, (rt_point){header.merged, 0}, err);
    return rt_vec_push(states, state) ? RAMET_OK : rt_no_memory(err);
}

/* Another copy may have come by a branch in a way that this one cannot see. So a shared store
 * forgets only what none of its states has absorbed, and changes no fork point. */
static ramet_status spare_absorbed(sparing *job, const state_list *states, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < states->count && status == RAMET_OK; i++) {
        status = rt_ancestry_each(states->items[i]->absorbed,
                                  i ? states->items[i - 1]->absorbed : NULL, spare, job, err);
    }
    for (size_t i = job->refs->branch_count; i-- > 0;) {
        const rt_branch_info *info = job->refs->branches[i];
        job->stays[i] = job->stays[i] || rt_id_is_zero(info->fork.branch);
        if (job->stays[i]) spare(job, info->fork, err);
    }
    return status;
}

/* A retained state is a single one, or lies between the oldest state of a branch and its head. */
static ramet_status find_staying(const rt_roots *roots, bool *stays, ramet_error *err) {
    sparing job = {roots->refs, stays};
    state_list states = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        const rt_branch_plan *plan = &roots->plans.items[i];
        const rt_branch_info *info = roots->refs->branches[i];
        if (plan->sheds) continue;
        stays[i] = true;
        spare(&job, info->fork, err);
        spare(&job, (rt_point){info->parent, 0}, err);
        if (!plan->head) continue;
        status = add_retained(&job, plan->oldest, &states, err);
        if (status == RAMET_OK)
            status =
                rt_ancestry_each(plan->head->absorbed, plan->oldest->absorbed, spare, &job, err);
    }
    for (size_t i = 0; i < roots->points.count && status == RAMET_OK; i++) {
        const rt_root *root = &roots->points.items[i];
        if (root->is_protected) status = add_retained(&job, root->state, &states, err);
    }
    if (status == RAMET_OK) {
        status = rt_refs_are_shared(roots->refs) ? spare_absorbed(&job, &states, err)
                                                 : find_splits(roots->refs, &states, stays, err);
    }
    rt_free(states.items);
    return status;
}

ramet_status rt_ancestors_forgettable(const rt_roots *roots, rt_id_list *out, ramet_error *err) {
    bool *stays = rt_calloc(roots->plans.count, sizeof *stays);
    ramet_status status = stays ? find_staying(roots, stays, err) : rt_no_memory(err);
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        if (!stays[i] && !rt_vec_push(out, roots->refs->branches[i]->id))
            status = rt_no_memory(err);
    }
    rt_free(stays);
    return status;
}
