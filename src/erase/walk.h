/* Visiting every retained state of a store. */
#ifndef RT_ERASE_WALK_H
#define RT_ERASE_WALK_H

#include "log/refs.h"
#include "state/operation.h"
#include "state/repo.h"

/* The history that one state of the catalog retains. All zero may be released. */
typedef struct {
    rt_repo *repo; /* Borrowed. */
    rt_refs *refs;
    RT_VEC(rt_point) held; /* The states before horizons, in order. */
    /* For each branch, the position at which the first walk found its end. */
    RT_VEC(uint64_t) ends;
    bool moved; /* A later walk found another. */
} rt_history;

ramet_status rt_history_open(rt_history *history, rt_repo *repo, ramet_error *err);
void rt_history_release(rt_history *history);

typedef struct {
    rt_op op;
    rt_bytes bytes;
    rt_snapshot *before;
} rt_replayed_op;

/* A state, and how it was reached. Everything is borrowed. */
typedef struct {
    const rt_branch_info *branch;
    const rt_snapshot *state;
    const rt_snapshot *before;   /* The one that was visited before it on this branch, or NULL. */
    const rt_log_record *record; /* The one that leads from there; NULL if the state was loaded. */
    rt_record_header header;
    RT_VEC(rt_replayed_op) ops;
} rt_history_step;

typedef ramet_status (*rt_history_step_fn)(void *context, const rt_history_step *step,
                                           ramet_error *err);
/* Visits the states of one branch in order, among them any that it took from its fork point. */
ramet_status rt_history_walk(rt_history *history, size_t branch, rt_history_step_fn visit,
                             void *context, ramet_error *err);

/* A run of a state, or with a NULL `run` only the schema of one of its tables. */
typedef struct {
    const rt_history_step *step;
    const rt_schema *schema;
    const rt_run *run;
    bool altered; /* It was there before, under another schema. */
} rt_sighting;

typedef ramet_status (*rt_sighting_fn)(void *context, const rt_sighting *seen, ramet_error *err);
/* Visits each schema and run of every retained state, where it first appears and perhaps again. */
ramet_status rt_history_each_run(rt_history *history, rt_sighting_fn visit, void *context,
                                 ramet_error *err);
/* The same for one state. */
ramet_status rt_history_runs_at(rt_history *history, rt_point point, rt_sighting_fn visit,
                                void *context, ramet_error *err);
/* The newest retained state of a branch's parent, up to the fork; or NULL. */
ramet_status rt_history_ancestor(rt_history *history, const rt_branch_info *branch,
                                 rt_snapshot **out, ramet_error *err);

#endif
