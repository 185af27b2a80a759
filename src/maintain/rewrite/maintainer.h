/* Keeps a branch healthy as it is written: flushes, merges, indexes, checkpoints and, if
 * the store has a schedule, cleanups, on a thread
 * that runs only while there is work. An rt_object; thread-safe. */
#ifndef RT_MAINTAIN_REWRITE_MAINTAINER_H
#define RT_MAINTAIN_REWRITE_MAINTAINER_H

#include "commit/branch.h"

typedef struct rt_maintainer rt_maintainer;

ramet_status rt_maintainer_new(rt_branch *branch, rt_maintainer **out, ramet_error *err);

/* Before a write. Past the backlog limit it flushes on the caller's thread, and fails if that does.
 */
ramet_status rt_maintainer_admit(rt_maintainer *maintainer, ramet_error *err);
/* After a commit took the head from `before` to `after`. */
void rt_maintainer_notice(rt_maintainer *maintainer, const rt_snapshot *before,
                          const rt_snapshot *after);

/* After a write of many vectors: indexes them on the caller's thread, because a process that loads
 * and then exits would cut the background work short. */
void rt_maintainer_index(rt_maintainer *maintainer);

/* Cuts short any long rewrite, waits for the rest of the work in hand, and holds off more until the
 * matching resume. */
void rt_maintainer_pause(rt_maintainer *maintainer);
void rt_maintainer_resume(rt_maintainer *maintainer);

/* The failure of the latest round, if it had one. */
ramet_status rt_maintainer_status(rt_maintainer *maintainer, ramet_error *err);
/* Forgets it, after the same work has been done by hand. */
void rt_maintainer_clear(rt_maintainer *maintainer);

#endif
