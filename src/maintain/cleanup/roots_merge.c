/* Which absorbed points a later merge could need.
 *
 * The base of a merge is a newest state that both sides have absorbed. So a point is of no use if
 * only one living branch has absorbed it, or if all that have share a later state that has too. */
#include "maintain/cleanup/roots.h"

typedef RT_VEC(size_t) branch_list;

static bool has_absorbed(const rt_snapshot *state, rt_point point) {
    return state && rt_snapshot_absorbed(state, point.branch) >= point.position;
}

/* The newest state of the branch `index` that all of `knowers` have absorbed. */
static rt_point shared_point(const rt_roots *roots, size_t index, const branch_list *knowers) {
    rt_point shared = {roots->refs->branches[index]->id, UINT64_MAX};
    for (size_t i = 0; i < knowers->count && shared.position > 0; i++) {
        uint64_t seen =
            rt_snapshot_absorbed(rt_roots_living(roots, knowers->items[i]), shared.branch);
        shared.position = RT_MIN(shared.position, seen);
    }
    return shared;
}

ramet_status rt_roots_need_base(rt_roots *roots, rt_point point, bool *needed, ramet_error *err) {
    const rt_branch_info *owner = rt_refs_branch_by_id(roots->refs, point.branch);
    *needed = true;
    if (owner && !owner->deleted_us) return RAMET_OK;
    branch_list knowers = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        if (has_absorbed(rt_roots_living(roots, i), point) && !rt_vec_push(&knowers, i)) {
            status = rt_no_memory(err);
        }
    }
    *needed = knowers.count > 1;
    for (size_t i = 0; i < knowers.count && *needed && status == RAMET_OK; i++) {
        rt_point shared = shared_point(roots, knowers.items[i], &knowers);
        if (shared.position == 0 || !rt_refs_retains(roots->refs, shared)) continue;
        rt_snapshot *state;
        status = rt_roots_state(roots, shared, &state, err);
        if (status == RAMET_OK) *needed = !has_absorbed(state, point);
    }
    rt_free(knowers.items);
    return status;
}
