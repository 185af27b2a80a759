/* The single states that a cleanup knows of. */
#include "maintain/cleanup/roots.h"

rt_root *rt_roots_at(rt_roots *roots, rt_point point) {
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
    rt_root *root = rt_roots_at(roots, point);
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
