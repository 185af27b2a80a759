/* The catalog's states, and the records that lead from one to the next. */
#ifndef RT_LOG_REFS_H
#define RT_LOG_REFS_H

#include "log/catalog.h"

/* The cursor of the store's log that a state stands at. */
const rt_log_cursor *rt_refs_cursor(const rt_refs *refs);
const rt_label *rt_refs_label(const rt_refs *refs, rt_label_kind kind, const char *name);

typedef struct {
    const rt_label *const *items; /* By name. */
    size_t count;
} rt_labels;

rt_labels rt_refs_labels(const rt_refs *refs, rt_label_kind kind);
/* The remote from which a lazy clone reads its payloads, or NULL in any other store. */
const rt_label *rt_refs_lender(const rt_refs *refs);
/* The name of the branch that a track is of, or NULL if it is another remote's. */
const char *rt_track_branch(const rt_label *track, const char *remote);

/* A state that holds only "main". */
ramet_status rt_refs_first(rt_id store, int64_t created_us, rt_refs **out, ramet_error *err);
/* A copy that may be changed until it is shared. Its cost does not grow with the catalog. */
ramet_status rt_refs_edit(const rt_refs *base, rt_refs **out, ramet_error *err);
/* Applies a record, and moves the state to `after`. A failure leaves it fit only for dropping. */
ramet_status rt_refs_apply(rt_refs *refs, rt_bytes record, const rt_log_cursor *after,
                           ramet_error *err);

/* A record is a series of these changes. */
void rt_change_branch(rt_buf *record, const rt_branch_info *branch);
void rt_change_horizon(rt_buf *record, rt_point horizon);
void rt_change_label(rt_buf *record, rt_label_kind kind, const rt_label *label);
void rt_change_unlabel(rt_buf *record, rt_label_kind kind, const char *name);
/* Sets a label in place of any of its name. A zero point stands for the empty state. */
void rt_change_relabel(rt_buf *record, const rt_refs *refs, rt_label_kind kind, rt_label label);
/* It raises the format, if need be. */
void rt_change_sharing(rt_buf *record, const rt_refs *refs, rt_sharing sharing);
void rt_change_era(rt_buf *record, uint64_t era);
void rt_change_kept(rt_buf *record, const rt_point *points, size_t count);
void rt_change_forget(rt_buf *record, const rt_id *branches, size_t count);
void rt_change_schedule(rt_buf *record, rt_schedule schedule);
/* Precedes any change that the first format lacks. It writes nothing if `refs` has come so far. */
void rt_change_format(rt_buf *record, const rt_refs *refs, unsigned format);
/* The changes that build all of `refs` from nothing. */
void rt_change_all(rt_buf *record, const rt_refs *refs);

#endif
