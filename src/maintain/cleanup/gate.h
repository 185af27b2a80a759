/* A transfer gives files their old names, which a cleanup may be about to delete. So in a store
 * that takes transfers, a cleanup holds a label in the catalog from before it lists to after it
 * deletes. A transfer begins only while there is none, and lands only if none has come since.
 *
 * A label that stays the same for RT_GATE_LAPSE_US is taken for that of a dead cleanup. One that
 * lives renews it well before, and sends no deletion on an older one. */
#ifndef RT_MAINTAIN_CLEANUP_GATE_H
#define RT_MAINTAIN_CLEANUP_GATE_H

#include "state/repo.h"

#define RT_GATE_LAPSE_US ((int64_t)120 * 1000 * 1000)

typedef struct {
    rt_repo *repo;
    bool held;
    rt_id_text name;
    int64_t renewed_us;
} rt_gate;

/* It writes nothing in a store that has taken no transfer. */
ramet_status rt_gate_enter(rt_gate *gate, rt_repo *repo, ramet_error *err);
/* Renews the label if that is due. RAMET_CONFLICT if it has lapsed. `gate` may be NULL. */
ramet_status rt_gate_keep(rt_gate *gate, ramet_error *err);
/* The same before deleting, which the first transfer into a store also forbids. */
ramet_status rt_gate_check(rt_gate *gate, ramet_error *err);
/* Also drops the leases from before `lease_cutoff_us`, and the pieces whose ids are in `gone`. */
ramet_status rt_gate_leave(rt_gate *gate, int64_t lease_cutoff_us, const rt_map *gone,
                           ramet_error *err);

#endif
