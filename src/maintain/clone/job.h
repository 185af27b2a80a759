/* What the steps of a clone share. */
#ifndef RT_MAINTAIN_CLONE_JOB_H
#define RT_MAINTAIN_CLONE_JOB_H

#include "state/repo.h"

/* How a state uses a base. */
enum { RT_HOLDS_FILES = 1, RT_HOLDS_MANAGED = 2, RT_HOLDS_EXTERNAL = 4 };

typedef struct {
    rt_repo *source;
    const rt_snapshot *state;
    bool deep;
    rt_identity identity; /* The clone's. */
    rt_repo *dest;
    bool claimed;   /* The folder holds its claim. */
    rt_map uses;    /* From the id of each base that the state refers to, to RT_HOLDS_ bits. */
    rt_map objects; /* What a deep clone copies: a base's id, then a path; to one RT_HOLDS_ bit. */
    bool *begun;    /* For each of those, whether its copy was created. */
    _Atomic uint64_t copied_bytes;
    RT_VEC(rt_repo *) pinned;
    rt_buf warnings; /* A JSON list that is still open. */
} rt_clone;

/* Fills `uses` and `objects`. It reads blob lists, and no data. */
ramet_status rt_clone_survey(rt_clone *job, ramet_error *err);
/* The bindings that the clone needs. */
ramet_status rt_clone_bases(const rt_clone *job, rt_bases **out, ramet_error *err);
/* Copies `objects`, and makes them durable. */
ramet_status rt_clone_copy(rt_clone *job, ramet_error *err);
/* Removes what that may have made. */
ramet_status rt_clone_remove_copies(const rt_clone *job, ramet_error *err);
/* A run as the clone has it: with its files under the id of the store whose root holds them. */
ramet_status rt_clone_run(const rt_clone *job, const rt_run *run, rt_run **out, ramet_error *err);

typedef struct {
    char text[40];
} rt_pin_name;

/* The name of a clone's pin, the same in every store that holds files of it. */
rt_pin_name rt_clone_pin_name(const rt_repo *clone);
/* Pins the state in the source, or warns that it cannot. */
ramet_status rt_clone_pin_source(rt_clone *job, ramet_error *err);
/* The same in each store that the source itself has files in, among the clone's `bases`. */
ramet_status rt_clone_pin_upstream(rt_clone *job, const rt_bases *bases, ramet_error *err);
/* Takes those pins back, as far as it can. */
void rt_clone_unpin(rt_clone *job);

#endif
