/* Carriers (merge/standing.h): commits that give a branch the tables of another state. */
#ifndef RT_REMOTE_CARRY_H
#define RT_REMOTE_CARRY_H

#include "commit/draft.h"
#include "state/repo.h"

typedef struct {
    rt_repo *local;
    const rt_snapshot *source; /* A state of the local store. */
    bool refused;              /* The branch has changes that the source lacks. */
} rt_carry;

/* About what it takes to describe the segments of a table or a state. */
static inline uint64_t rt_listing_bytes(rt_totals totals) {
    return 400 * totals.segments + totals.deleted_rows / 2;
}

/* The rows come in the source's order, from the source's files. The record has only what differs.
 */
ramet_status rt_plan_carry(void *carry, rt_draft *draft, ramet_error *err);

#endif
