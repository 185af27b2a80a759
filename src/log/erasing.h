/* How an erasure has the store to itself.
 *
 * It puts a label in the catalog, and then a *fence* in the log of each branch. Nobody else commits
 * to the catalog, or after a fence, without first removing that label, and the erasure takes effect
 * only in a record that finds it still there. So no commit is lost, whoever is taken for dead.
 *
 * Others remove the label only when its owner seems dead: on a disk when it has let go of a lock,
 * and elsewhere when the label has not been renewed. Until then they fail. */
#ifndef RT_LOG_ERASING_H
#define RT_LOG_ERASING_H

#include "log/refs.h"
#include "storage/disk.h"

enum { RT_ERASING_LAPSE_US = 30 * 1000 * 1000 };

/* Takes that lock, if the storage has locks. The caller drops it, and then its reference. */
ramet_status rt_erasing_lock(rt_storage *storage, int64_t patience_us, rt_disk_lock **out,
                             ramet_error *err);
/* Fails if `refs` has the label of an erasure that lives. Adds the removal of any other. */
ramet_status rt_erasing_dismiss(rt_storage *storage, const rt_refs *refs, rt_buf *record,
                                ramet_error *err);
/* Succeeds once the erasure that put a fence can no longer take effect, and never has. */
ramet_status rt_erasing_pass(rt_catalog *catalog, ramet_error *err);

#endif
