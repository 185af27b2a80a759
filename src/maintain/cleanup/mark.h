/* Following references from states and records to the files of an inventory. It reads no data page,
 * and each blob list once, however many states share it. Of a state it visits only the runs that
 * the one before did not have. */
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

/* The caller sets the members up to `context`, and may change them between calls. */
typedef struct {
    rt_repo *repo;
    rt_inventory *inventory;
    bool to_write; /* States must need no writer capability that this build lacks either. */
    rt_use use;    /* What the files are marked with... */
    size_t branch; /* ...and for whom. */
    bool measures; /* Files that states refer to are added to the inventory, if they came too late.
                    */
    /* Told of each reference that a state has and the one before had not, and then of the reverse.
     */
    void (*visit)(void *context, size_t file, bool gained);
    /* Told of each state that records lead to. */
    void (*passed)(void *context, const rt_snapshot *state);
    void *context; /* For both, which may be NULL. */
    bool missed;   /* A file that was to be added is gone. */
    bool losing;
    const rt_snapshot *marked[RT_USE_HEAD + 1]; /* The last state for each use. */
    size_t unknown_payloads; /* Once it is 0, the blob lists of expired states need no reading. */
    const rt_bases *bases;
    size_t table;
    rt_map tables; /* From a name to its index plus one. */
    rt_map list_ids;
    RT_VEC(rt_marked_list) lists;
    RT_VEC(size_t) objects; /* Indices in the inventory. */
    rt_buf location;
} rt_marker;

rt_marker rt_marker_start(rt_repo *repo, rt_inventory *inventory, bool to_write);
void rt_marker_release(rt_marker *marker);

ramet_status rt_mark_state(rt_marker *marker, const rt_snapshot *state, ramet_error *err);
/* Marks what the records of `branch` after `*state` add, as far as `target` allows, and replaces
 * `*state` with the result. After a failure only its position can be trusted. `ended` may be NULL.
 * With RT_USE_UNKNOWN it only replays them. */
ramet_status rt_mark_records(rt_marker *marker, rt_snapshot **state, rt_id branch, rt_target target,
                             bool *ended, ramet_error *err);
ramet_status rt_mark_parts(rt_marker *marker, const rt_checkpoint *checkpoint, ramet_error *err);

/* Sets `key` to where an object lies in the store's own root, or to NULL if it lies elsewhere. It
 * is borrowed from `scratch`. */
ramet_status rt_own_key(const rt_bases *bases, rt_id base, rt_bytes path, rt_buf *scratch,
                        const char **key, ramet_error *err);

#endif
