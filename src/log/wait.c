#include "log/wait.h"

#include <stdio.h>
#include <unistd.h>

#include "base/env.h"
#include "log/handle.h"

enum {
    SECOND_US = 1000 * 1000,
    DEFAULT_TIMEOUT_US = 300 * SECOND_US,
    REMOTE_NOTICE_US = 5 * SECOND_US /* On S3, a few seconds in line are nothing to speak of. */
};

static const char STAGE[] = "waiting";

typedef struct {
    char text[32];
} holder_name;

/* A thread may wait behind one that itself waits, so this names whoever has the file's lock. */
static holder_name name_holder(rt_log *log) {
    const rt_log_page *page = rt_log_shared(log);
    uint64_t process = page ? page->holder : 0;
    if (process == 0) return (holder_name){"another writer"};
    if (process == (uint64_t)getpid()) return (holder_name){"another thread"};
    holder_name name;
    (void)snprintf(name.text, sizeof name.text, "process %" PRIu64, process);
    return name;
}

ramet_status rt_wait_check(rt_wait *wait, rt_log *log, ramet_error *err) {
    const rt_storage *storage = log->storage;
    int64_t now = rt_env.steady_us();
    if (!wait->begun) *wait = (rt_wait){.begun = true, .since_us = now, .reported_us = now};
    uint64_t waited = (uint64_t)(now - wait->since_us);
    uint64_t timeout = storage->lock_timeout_us ? storage->lock_timeout_us : DEFAULT_TIMEOUT_US;
    if (waited >= timeout) {
        return rt_fail(err, RAMET_IO,
                       "timed out after %.1f s of waiting for %s, which is writing to %s and may "
                       "be stopped; resume or end it, or allow a longer lock timeout",
                       (double)waited / SECOND_US, name_holder(log).text, storage->uri);
    }
    if (now - wait->reported_us < RT_WAIT_SLICE_US) return RAMET_OK;
    wait->reported_us = now;
    uint64_t notice = storage->disk ? SECOND_US : REMOTE_NOTICE_US;
    if (wait->announced || waited < notice) return rt_progress(STAGE, waited / SECOND_US, 0, err);
    wait->announced = true;
    ramet_error sentence;
    rt_error_set(&sentence, "%s for %s, which is writing to %s", STAGE, name_holder(log).text,
                 storage->uri);
    return rt_progress(sentence.message, 1, 1, err);
}

bool rt_wait_is_long(const char *stage, uint64_t done) {
    return done > 0 && strncmp(stage, STAGE, strlen(STAGE)) == 0;
}
