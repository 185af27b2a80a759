/* A transfer gives files their old names, which a cleanup may be about to delete. No clock is
 * relied on to keep the two apart:
 *
 * 1. A cleanup records its expiry only if no transfer has landed since it read the catalog, and a
 *    transfer lands only if no expiry was recorded since it began. The loser starts again.
 * 2. So only a transfer that begins after an expiry can meet that cleanup's deletions. The cleanup
 *    has posted a *notice* by then, and the transfer waits until that is gone.
 *
 * On a disk a notice is a lock, which dies with its process. Elsewhere it lists the doomed files,
 * and holds up only transfers that need one. Nobody else removes it there, since a cleanup that was
 * killed looks like one that is stopped and will go on. */
#ifndef RT_MAINTAIN_CLEANUP_GATE_H
#define RT_MAINTAIN_CLEANUP_GATE_H

#include "maintain/cleanup/inventory.h"
#include "state/repo.h"
#include "storage/disk.h"

/* The caller sets `repo`, and zeroes the rest. */
typedef struct {
    rt_repo *repo;
    rt_id label; /* Zero until it has asked for a turn. */
    rt_id notice;
    rt_disk_lock *lock;
} rt_gate;

/* For a cleanup that was overtaken: asks transfers not to begin for so long. It is only advice. */
ramet_status rt_gate_ask_turn(rt_gate *gate, int64_t patience_us, ramet_error *err);
/* Posts the notice, and marks as spared each file that it leaves out. */
ramet_status rt_gate_post(rt_gate *gate, rt_inventory *inventory, ramet_error *err);
/* Removes the notice, if there is one. */
ramet_status rt_gate_withdraw(rt_gate *gate, ramet_error *err);
/* Gives up its turn. It also drops the leases from before `lease_cutoff_us`, and the pieces whose
 * ids are in `gone`. */
ramet_status rt_gate_leave(rt_gate *gate, int64_t lease_cutoff_us, const rt_map *gone,
                           ramet_error *err);

/* ---- For a transfer into `repo`. ---- */

/* Waits out any turn that a cleanup has asked for, and replaces `*refs` if it did. */
ramet_status rt_gate_yield(rt_repo *repo, rt_refs **refs, ramet_error *err);
/* Waits until no notice names any of `keys`. Sets `any` if there are other notices. */
ramet_status rt_gate_pass(rt_repo *repo, const rt_map *keys, bool *any, ramet_error *err);

#endif
