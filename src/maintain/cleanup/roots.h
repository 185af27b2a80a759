/* What a cleanup protects: each branch from its horizon on, and single states before that. Working
 * this out marks every file that they refer to. What is protected only ever grows. */
#ifndef RT_MAINTAIN_CLEANUP_ROOTS_H
#define RT_MAINTAIN_CLEANUP_ROOTS_H

#include "maintain/cleanup/gate.h"
#include "maintain/cleanup/mark.h"

typedef struct {
    uint64_t old_horizon;
    uint64_t horizon;
    uint64_t last_expired; /* The last record that is not needed. */
    rt_snapshot *oldest;   /* Its first retained state. NULL if the branch is gone. */
    rt_snapshot *head;     /* As far as it has been marked. NULL as `oldest` is. */
    rt_buf past;           /* In a shared store, the marks (past.h) up to `last_expired`. */
    bool ended;
    bool holds_state; /* A single state of it is protected. */
    bool sheds;       /* Its whole folder goes. */
} rt_branch_plan;

typedef struct {
    rt_point point;
    rt_snapshot *state; /* NULL until it is loaded. */
    bool is_protected;
    bool is_merge_base;
    bool wants_checkpoint; /* It has no self-contained one yet, and the log before it is to go. */
} rt_root;

/* It must not be moved. All zero may be released. */
typedef struct {
    rt_repo *repo;
    bool dry_run;
    bool measures; /* It is for du: a dry run that needs only to read the states. */
    rt_gate *gate;
    int64_t cutoff_us; /* What stopped being current by this time expires. */
    rt_refs *refs;
    rt_inventory inventory;
    rt_marker marker;
    RT_VEC(rt_branch_plan) plans; /* One for each branch of `refs`, in order. */
    RT_VEC(rt_root) points;
    rt_map point_ids; /* Their indices. */
    uint64_t versions_expired;
    rt_buf *past; /* While a horizon is being raised, where the marks of the passing states go. */
} rt_roots;

/* Lists the store, chooses the horizons and marks. The caller has set the members up to
 * `cutoff_us`, and no others. Unless `dry_run`, it ends the logs of deleted branches that are about
 * to go. */
ramet_status rt_roots_find(rt_roots *roots, ramet_error *err);
/* Also protects all that `refs` and the branches' logs have gained since. RAMET_EXPIRED if another
 * cleanup has forgotten a branch meanwhile. */
ramet_status rt_roots_update(rt_roots *roots, const rt_refs *refs, ramet_error *err);
void rt_roots_release(rt_roots *roots);

/* Adds the point if it is new. Valid until another is added; NULL if memory ran out. */
rt_root *rt_roots_at(rt_roots *roots, rt_point point);
/* A borrowed state, which is loaded once. */
ramet_status rt_roots_state(rt_roots *roots, rt_point point, rt_snapshot **out, ramet_error *err);
/* Whether it is a horizon or one of the single states. */
bool rt_roots_protect(const rt_roots *roots, rt_point point);
/* The head of the branch with that index, or NULL if the branch is deleted. */
const rt_snapshot *rt_roots_living(const rt_roots *roots, size_t branch);

#endif
