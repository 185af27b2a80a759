/* Following a log from a cursor. */
#ifndef RT_LOG_READ_H
#define RT_LOG_READ_H

#include "log/log.h"

/* `after` is the cursor past the record. Setting `stop` ends the read before this record. */
typedef ramet_status (*rt_log_visit_fn)(void *context, const rt_log_record *record,
                                        const rt_log_cursor *after, bool *stop, ramet_error *err);

/* Visits the committed records after `cursor`, up to position `last`, and moves the cursor past
 * each that was accepted. A record that is still waiting for its sync is not committed.
 * RAMET_EXPIRED if cleanup removed the next record: reload from a checkpoint. `ended` may be NULL,
 * and tells whether the log was found to be ended for good. */
ramet_status rt_log_read(rt_log *log, rt_log_cursor *cursor, uint64_t last, rt_log_visit_fn visit,
                         void *context, bool *ended, ramet_error *err);

/* On S3, lists the files around positions `first` to `last` for the next rt_log_read(), which then
 * takes one round trip less and sees no later commit. For a handle that one thread has to itself.
 * It only saves time, so it reports no failure. */
void rt_log_list_ahead(rt_log *log, uint64_t first, uint64_t last);
void rt_log_forget_ahead(rt_log *log);

#endif
