/* A small commit holds its payloads, and a flush later copies them to a pack. So that they travel
 * once, a push flushes first, and its records refer to the packs. */
#ifndef RT_REMOTE_SLIM_H
#define RT_REMOTE_SLIM_H

#include "state/repo.h"

/* Whether a flush would move a payload out of the log. */
ramet_status rt_logs_payloads(const rt_snapshot *state, bool *any, ramet_error *err);

/* The caller sets the first two members, and zeroes the last. */
typedef struct {
    rt_repo *repo;
    rt_point packed; /* The state whose packs are looked in. */
    rt_snapshot *state;
} rt_slimmer;

/* Appends to `out` the body of a record that follows `before`, with each payload that lies in a
 * pack replaced by its place there. It appends nothing if there is none. */
ramet_status rt_slim_record(rt_slimmer *slimmer, const rt_snapshot *before, rt_bytes body,
                            rt_buf *out, ramet_error *err);

#endif
