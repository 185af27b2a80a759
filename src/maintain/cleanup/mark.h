/* Following references from states and records to the files of an inventory. It reads no data page,
 * and each blob list once, however many states share it. */
#ifndef RT_MAINTAIN_CLEANUP_MARK_H
#define RT_MAINTAIN_CLEANUP_MARK_H

#include "base/map.h"
#include "maintain/cleanup/inventory.h"
#include "state/checkpoint.h"

/* The listed objects of one blob list, as a range of `rt_marker.objects`. */
typedef struct {
    size_t first;
    size_t count;
    rt_use use;
} rt_marked_list;

/* The caller sets the members up to `visit`, and may change them between calls. */
typedef struct {
    rt_repo *repo;
    rt_inventory *inventory;
    bool to_write; /* States must need no writer capability that this build lacks either. */
    rt_use use;    /* What the files are marked with... */
    size_t branch; /* ...and for whom. */
    void (*visit)(void *context, const rt_stored_file *file); /* Told of each reference, or NULL. */
    void *context;
    size_t unknown_payloads; /* Once it is 0, the blob lists of expired states need no reading. */
    const rt_bases *bases;
    size_t table;
    rt_map tables; /* From a name to its index plus one. */
    rt_map list_ids;
    RT_VEC(rt_marked_list) lists;
    RT_VEC(rt_stored_file *) objects;
    rt_buf location;
} rt_marker;

rt_marker rt_marker_start(rt_repo *repo, rt_inventory *inventory, bool to_write);
void rt_marker_release(rt_marker *marker);

ramet_status rt_mark_state(rt_marker *marker, const rt_snapshot *state, ramet_error *err);
/* Marks what the records of `branch` after `*state` add, up to position `last`, and replaces
 * `*state` with the result. After a failure only its position can be trusted. `ended` may be NULL.
 */
ramet_status rt_mark_records(rt_marker *marker, rt_snapshot **state, rt_id branch, uint64_t last,
                             bool *ended, ramet_error *err);
ramet_status rt_mark_parts(rt_marker *marker, const rt_checkpoint *checkpoint, ramet_error *err);

/* Sets `key` to where an object lies in the store's own root, or to NULL if it lies elsewhere. It
 * is borrowed from `scratch`. */
ramet_status rt_own_key(const rt_bases *bases, rt_id base, rt_bytes path, rt_buf *scratch,
                        const char **key, ramet_error *err);

#endif
