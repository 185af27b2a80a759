/* Adding records to a log. */
#ifndef RT_LOG_WRITE_H
#define RT_LOG_WRITE_H

#include "log/log.h"
#include "log/wait.h"

/* Shuts out the other threads of this handle, and on a disk all other handles and processes. On S3
 * it only waits for its turn. It fails as rt_wait_check() does; `waited` counts toward that. */
ramet_status rt_log_lock_after(rt_log *log, rt_wait waited, ramet_error *err);

static inline ramet_status rt_log_lock(rt_log *log, ramet_error *err) {
    return rt_log_lock_after(log, (rt_wait){0}, err);
}

/* After a lock that succeeded. */
void rt_log_unlock(rt_log *log);
bool rt_log_is_locked(const rt_log *log);
/* With the lock held: whether it has stood in line on S3, so that others have likely written. */
bool rt_log_has_waited(const rt_log *log);

/* The next two are for S3, where the holder of the lock still races with other handles. They do
 * nothing on a disk, and fail as taking the lock does. */

/* After `losses` appends in a row that gave RAMET_CONFLICT, waits until the next is likely to win.
 */
ramet_status rt_log_back_off(rt_log *log, unsigned losses, ramet_error *err);
/* Asks the other writers to stand still for `work_us`, and gives them time to notice; more, for
 * each of the `failures` in which they did not. */
ramet_status rt_log_reserve(rt_log *log, int64_t work_us, unsigned failures, ramet_error *err);

/* With the lock held, adds records after `cursor`, with one sync or one PUT, and moves the cursor.
 * RAMET_CONFLICT if `cursor` is not the log's end: read on, or reload, and try again.
 * RAMET_NOT_FOUND if the log is ended. RAMET_IN_DOUBT if the records may have landed; after a
 * failed sync every later append through this handle fails. Any other failure adds nothing. */
ramet_status rt_log_append(rt_log *log, rt_log_cursor *cursor, const rt_log_record *records,
                           size_t count, bool sync, ramet_error *err);
/* With the lock held, ends the log for good after `cursor`. Fails as rt_log_append() does. */
ramet_status rt_log_end(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);
/* With the lock held, closes the file that `cursor` is in, so that it can expire. */
ramet_status rt_log_roll(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);

#endif
