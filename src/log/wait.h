/* Waiting for another writer: in short slices, so that the caller hears of it and can stop it, and
 * not for ever. */
#ifndef RT_LOG_WAIT_H
#define RT_LOG_WAIT_H

#include "log/log.h"

/* A waiter sleeps no longer than this at a time. */
enum { RT_WAIT_SLICE_US = 50 * 1000 };

/* All that one write has waited for. All zero has not waited yet. */
typedef struct {
    bool begun;
    bool announced;
    int64_t since_us;
    int64_t reported_us;
} rt_wait;

/* Call it before each slice, with no rt_lock held. It gives RAMET_CANCELLED at the word of the
 * progress callback, and RAMET_IO past the storage's timeout. */
ramet_status rt_wait_check(rt_wait *wait, rt_log *log, ramet_error *err);

/* Whether a report of progress says that its caller has waited for a second or more. */
bool rt_wait_is_long(const char *stage, uint64_t done);

#endif
