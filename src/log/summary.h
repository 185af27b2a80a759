/* A recent state of the catalog in one object, so that opening need not replay a long log. It only
 * saves work: any summary will do, and so will none. */
#ifndef RT_LOG_SUMMARY_H
#define RT_LOG_SUMMARY_H

#include "log/identity.h"
#include "log/refs.h"

/* Gives no bytes if there is no summary. */
ramet_status rt_summary_get(rt_storage *storage, rt_buffer *out, ramet_error *err);
/* The state that `summary` holds, or the store's first state if it is damaged or empty. */
ramet_status rt_summary_decode(const rt_buffer *summary, const rt_identity *identity, rt_refs **out,
                               ramet_error *err);
/* Writes one if `refs` is at a position where that is due. A failure is of no consequence. */
void rt_summary_update(rt_storage *storage, const rt_refs *refs);

/* A checkpoint of the catalog has the bytes of a summary, and stands for the log before it. */

/* Stores one, makes it the summary too, and removes the older ones. */
ramet_status rt_summary_checkpoint(rt_storage *storage, const rt_refs *refs, ramet_error *err);
/* Replaces `*refs` with the newest checkpoint. RAMET_CORRUPT unless that is intact and later. */
ramet_status rt_summary_skip(rt_storage *storage, const rt_identity *identity, rt_refs **refs,
                             ramet_error *err);
/* Off a disk, replaces a short summary at once, so that opening the store reads no record. */
void rt_summary_refresh(rt_storage *storage, const rt_refs *refs);

#endif
