/* A few states that an open store has lately seen. A load starts from one in place of an older
 * checkpoint, so merging or deleting a branch that was just written reads next to nothing, and the
 * states that it compares share their memory. Thread-safe; an rt_object. */
#ifndef RT_STATE_RECENT_H
#define RT_STATE_RECENT_H

#include "state/repo.h"

/* NULL if memory ran out. */
rt_recent *rt_recent_new(void);

/* Keeps a committed state. The next of its branch replaces it, unless a fork began with it. */
void rt_recent_add(rt_recent *recent, const rt_snapshot *state, bool forked);
/* A new reference to the newest state of `branch` from `first` up to `target`; or NULL. */
rt_snapshot *rt_recent_find(rt_recent *recent, rt_id branch, uint64_t first, rt_target target);

/* It also keeps the trail (state/trail.h) that was read last. The getter gives a new reference. */
void rt_recent_set_trail(rt_recent *recent, const void *trail);
void *rt_recent_trail(rt_recent *recent);

/* For whoever must see what the files hold. */
void rt_recent_clear(rt_recent *recent);

#endif
