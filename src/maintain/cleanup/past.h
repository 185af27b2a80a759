/* What a shared store remembers of expired states: for each position, a *mark* of its commit. So a
 * log that was copied by hand, or put back from a backup, is told from the one that a mirror has,
 * however much of it has expired since. */
#ifndef RT_MAINTAIN_CLEANUP_PAST_H
#define RT_MAINTAIN_CLEANUP_PAST_H

#include "maintain/cleanup/roots.h"

uint32_t rt_past_mark(const rt_snapshot *state);
/* Stores the marks that the plans have gathered, and removes those of forgotten branches. */
ramet_status rt_past_save(const rt_roots *roots, ramet_error *err);

typedef enum {
    RT_PAST_UNKNOWN, /* It expired before the store was shared, or never came here. */
    RT_PAST_SAME,
    RT_PAST_OTHER,
    RT_PAST_SHORTER /* The marks end before it. */
} rt_past_verdict;

ramet_status rt_past_compare(rt_storage *storage, rt_point point, uint32_t mark,
                             rt_past_verdict *out, ramet_error *err);

#endif
