/* Adding records to a log. */
#ifndef RT_LOG_WRITE_H
#define RT_LOG_WRITE_H

#include "log/log.h"

/* Shuts out the writers of all other handles and processes. On S3 it does nothing. */
ramet_status rt_log_lock(rt_log *log, ramet_error *err);
void rt_log_unlock(rt_log *log);

/* With the lock held, adds records after `cursor`, with one sync or one PUT, and moves the cursor.
 * RAMET_CONFLICT if `cursor` is not the log's end: read on, or reload, and try again.
 * RAMET_NOT_FOUND if the log is ended. RAMET_IN_DOUBT if the records may have landed; after a
 * failed sync every later append through this handle fails. Any other failure adds nothing. */
ramet_status rt_log_append(rt_log *log, rt_log_cursor *cursor, const rt_log_record *records,
                           size_t count, bool sync, ramet_error *err);
/* Waits, where writers race without a lock, before attempt number `attempt` + 1. A busy writer
 * leaves gaps for the others, but a turn may take some hundred attempts to come. */
void rt_log_back_off(rt_log *log, unsigned attempt);
/* With the lock held, ends the log for good after `cursor`. Fails as rt_log_append() does. */
ramet_status rt_log_end(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);
/* With the lock held, closes the file that `cursor` is in, so that it can expire. */
ramet_status rt_log_roll(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);

#endif
