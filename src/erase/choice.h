/* Which keys an erasure takes, and where their rows are. */
#ifndef RT_ERASE_CHOICE_H
#define RT_ERASE_CHOICE_H

#include "erase/erase.h"
#include "erase/walk.h"
#include "index/keys.h"

typedef struct {
    bool matched;   /* A live row of it passes the filter, and not only a deleted one. */
    bool lives;     /* In some retained state. */
    bool ambiguous; /* The filter may mean another row with this key. */
    bool chosen;
    size_t origin;    /* Its last insertion, counted from 1. */
    const char *json; /* NULL until a row of it is found. */
} rt_wanted_key;

typedef struct {
    uint32_t row;
    uint32_t key; /* Among the target's. */
} rt_key_hit;

typedef RT_VEC(rt_key_hit) rt_key_hits;

/* A table to erase from. */
typedef struct {
    uint64_t id;
    RT_VEC(const rt_schema *) schemas; /* Borrowed: all that it has had, the caller's last. */
    bool unsearched;                   /* The selection fits none of them. */
    rt_map keys;                       /* Their indices in the next two. */
    rt_keys encoded;
    RT_VEC(rt_wanted_key) wanted;
    rt_map searched; /* From a segment's id to its index in `hits`. */
    RT_VEC(rt_key_hits) hits;
    rt_key_hits logged_hits;
    rt_buf scratch;
    rt_arena arena;
} rt_erase_target;

/* All zero may be released. */
typedef struct {
    RT_VEC(rt_erase_target) targets;
    rt_map revisions;
    RT_VEC(const rt_schema *) schemas; /* Of all tables, as they were met. */
    size_t chosen;                     /* How many keys are. */
} rt_erase_choice;

ramet_status rt_choose(rt_erase_choice *choice, rt_history *history,
                       const rt_erase_request *request, ramet_error *err);
void rt_choice_release(rt_erase_choice *choice);
/* NULL unless it is erased from. */
rt_erase_target *rt_choice_target(const rt_erase_choice *choice, uint64_t table);

/* Gives a borrowed entry, which it adds if need be; NULL if memory ran out. */
rt_wanted_key *rt_target_want(rt_erase_target *target, rt_bytes key);
/* The rows of a run, deleted ones too, that have a wanted key, in order. It is for after the last
 * key has been added. The result is borrowed until the next call. */
ramet_status rt_target_find(rt_erase_target *target, const rt_bases *bases, const rt_schema *schema,
                            const rt_run *run, const rt_key_hits **out, ramet_error *err);
/* Whether a row of a log run is to be erased. `target` may be NULL, and otherwise the caller
 * checks its `scratch` for a failure. */
bool rt_target_takes(rt_erase_target *target, const rt_schema *schema, const rt_run *run,
                     uint32_t row);

/* filter.c: wants the key of each stored row that passes the request's filter. */
ramet_status rt_choice_filter(rt_erase_choice *choice, rt_history *history,
                              const rt_erase_request *request, ramet_error *err);
/* origins.c: finds which of those are ambiguous. */
ramet_status rt_choice_trace(rt_erase_choice *choice, rt_history *history, ramet_error *err);

#endif
