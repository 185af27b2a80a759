/* Giving up the files of a log that nobody needs. */
#ifndef RT_LOG_EXPIRE_H
#define RT_LOG_EXPIRE_H

#include "log/log.h"

/* Says whether any record from `first` to `last` is still needed. */
typedef bool (*rt_log_needed_fn)(void *context, uint64_t first, uint64_t last);
/* Replaces each closed file that is not needed with an empty marker, so that its positions are
 * never written again. (The marker of the newest file keeps one frame, which says where it ended.)
 * It needs no lock. Adds what that frees, or would free, to `files` and `bytes`. */
ramet_status rt_log_expire(rt_log *log, rt_log_needed_fn needed, void *context, bool dry_run,
                           uint64_t *files, uint64_t *bytes, ramet_error *err);

/* Markers stay for ever, and on S3 there is one for each commit. So once there are many, an empty
 * file that sorts before them says where they end, and whoever lists the folder goes on from there.
 * This gives the position in such a file's `name`, or 0 for any other name. */
uint64_t rt_log_floor_of(const char *name);
/* Writes one, and removes no other. */
ramet_status rt_log_put_floor(rt_log *log, uint64_t position, ramet_error *err);

#endif
