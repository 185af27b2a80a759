/* Becoming a log's writer: first among the threads of the handle, and then among all handles. On a
 * disk the second step is a lock. On S3 it is a turn, which only spares the others lost races. */
#include <unistd.h>

#include "base/assert.h"
#include "base/env.h"
#include "log/handle.h"
#include "log/write.h"

/* A holder that lets go wakes the waiters. One that is killed does not, so they also look. */
enum { LOOK_US = 10 * 1000 };

static ramet_status enter(rt_log *log, rt_wait *wait, ramet_error *err) {
    rt_lock_take(&log->guard);
    while (log->entered) {
        rt_lock_drop(&log->guard);
        ramet_status status = rt_wait_check(wait, log, err);
        if (status != RAMET_OK) return status;
        rt_lock_take(&log->guard);
        if (log->entered) rt_lock_wait_for(&log->guard, RT_WAIT_SLICE_US);
    }
    log->entered = true;
    rt_lock_drop(&log->guard);
    return RAMET_OK;
}

static void leave(rt_log *log) {
    rt_lock_take(&log->guard);
    log->entered = false;
    rt_lock_wake(&log->guard);
    rt_lock_drop(&log->guard);
}

static ramet_status take_file_lock(rt_log *log, ramet_error *err) {
    ramet_status status = rt_log_attach(log, err);
    if (status != RAMET_OK) return status;
    if (!log->process) log->process = (uint64_t)getpid();
    rt_disk_lock *lock = log->lock;
    while ((status = lock->ops->take(lock, LOOK_US, err)) == RAMET_CONFLICT) {
        status = rt_wait_check(&log->wait, log, err);
        if (status != RAMET_OK) return status;
    }
    if (status != RAMET_OK) return status;
    rt_log_page *page = lock->page;
    page->holder = log->process;
    /* The last holder may have died with a record unpublished. The next read will adopt it. */
    if (page->changing) log->doubts++;
    return RAMET_OK;
}

ramet_status rt_log_lock_after(rt_log *log, rt_wait waited, ramet_error *err) {
    if (log->read_only) {
        return rt_fail(err, RAMET_INVALID, "%s was opened read-only", log->storage->uri);
    }
    ramet_status status = enter(log, &waited, err);
    if (status != RAMET_OK) return status;
    log->wait = waited;
    status = log->storage->disk ? take_file_lock(log, err) : rt_turn_begin(log, err);
    if (status == RAMET_OK) {
        log->locked_generation = rt_fork_generation();
        return RAMET_OK;
    }
    if (!log->storage->disk) rt_turn_end(log);
    leave(log);
    return status;
}

void rt_log_unlock(rt_log *log) {
    if (!rt_log_is_locked(log)) return;
    log->locked_generation = 0;
    rt_disk_lock *lock = log->lock;
    if (lock) {
        rt_log_shared(log)->holder = 0;
        lock->ops->drop(lock);
    } else {
        rt_turn_end(log);
    }
    leave(log);
}

bool rt_log_is_locked(const rt_log *log) { return log->locked_generation == rt_fork_generation(); }

bool rt_log_has_waited(const rt_log *log) { return !rt_id_is_zero(log->turns.place.id); }

ramet_status rt_log_back_off(rt_log *log, unsigned losses, ramet_error *err) {
    rt_assert(rt_log_is_locked(log));
    return log->storage->disk ? RAMET_OK : rt_turn_lost(log, losses, err);
}

ramet_status rt_log_reserve(rt_log *log, int64_t work_us, unsigned failures, ramet_error *err) {
    rt_assert(rt_log_is_locked(log));
    return log->storage->disk ? RAMET_OK : rt_turn_reserve(log, work_us, failures, err);
}
