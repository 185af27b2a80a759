/* Threads that commit in a loop are back soon after their group ends. If the first one led at once,
 * it would pay a whole sync for itself, so it gives the others about that long to join it. */
#include "commit/queue.h"

#include "base/assert.h"
#include "base/env.h"

enum { MAX_GATHER_US = 2000 };

static void forget_threads(rt_lock *lock) {
    rt_queue *queue = (rt_queue *)lock;
    queue->waiting = NULL;
    queue->count = queue->crowd = 0;
    queue->leading = false;
}

void rt_queue_init(rt_queue *queue) { rt_lock_init(&queue->lock, forget_threads); }

void rt_queue_destroy(rt_queue *queue) {
    rt_assert(!queue->waiting && !queue->leading);
    rt_lock_destroy(&queue->lock);
}

/* The link that points to `waiter`; for NULL, the list's end. */
static rt_waiter **link_to(rt_waiter **list, const rt_waiter *waiter) {
    while (*list != waiter) list = &(*list)->next;
    return list;
}

static void unlink_waiter(rt_queue *queue, const rt_waiter *waiter) {
    *link_to(&queue->waiting, waiter) = waiter->next;
    queue->count--;
}

/* The oldest always gets into the next group, so nobody starves. */
static bool may_lead(const rt_queue *queue, const rt_waiter *waiter) {
    if (queue->leading) return false;
    return queue->waiting == waiter || (!waiter->alone && !queue->waiting->alone);
}

/* Sleeps for a slice, with the lock held before and after. */
static ramet_status follow(rt_queue *queue, rt_waiter *waiter, rt_log *log, ramet_error *err) {
    if (rt_lock_wait_for(&queue->lock, RT_WAIT_SLICE_US) && !waiter->wait.begun) return RAMET_OK;
    if (waiter->done || waiter->leaving) return RAMET_OK;
    rt_lock_drop(&queue->lock);
    ramet_status status = rt_wait_check(&waiter->wait, log, err);
    rt_lock_take(&queue->lock);
    return status;
}

ramet_status rt_queue_wait(rt_queue *queue, rt_waiter *waiter, rt_log *log, ramet_error *err) {
    ramet_status status = RAMET_OK;
    ramet_error cause; /* A leader may be writing to `err`. */
    rt_lock_take(&queue->lock);
    waiter->next = NULL;
    waiter->leads = waiter->taken = waiter->done = false;
    waiter->leaving = false;
    *link_to(&queue->waiting, NULL) = waiter;
    queue->count++;
    for (bool patient = !waiter->alone; !waiter->done && !waiter->leads;) {
        if (waiter->leaving && !waiter->taken) {
            unlink_waiter(queue, waiter);
            rt_lock_wake(&queue->lock);
            rt_lock_drop(&queue->lock);
            return rt_fail(err, status, "%s", cause.message);
        }
        if (!may_lead(queue, waiter)) {
            ramet_status slice = follow(queue, waiter, log, &cause);
            if (slice == RAMET_OK) continue;
            status = slice;
            waiter->leaving = true;
        } else if (patient && queue->count < queue->crowd) {
            int64_t left = queue->gather_until_us - rt_env.steady_us();
            patient = left > 0 && rt_lock_wait_for(&queue->lock, left);
        } else {
            waiter->leads = queue->leading = true;
        }
    }
    rt_lock_drop(&queue->lock);
    return RAMET_OK;
}

rt_waiter *rt_queue_take(rt_queue *queue, rt_waiter *leader) {
    rt_waiter *group = NULL;
    rt_waiter **end = &group;
    rt_lock_take(&queue->lock);
    rt_assert(queue->leading && leader->leads && !leader->taken);
    for (rt_waiter **link = &queue->waiting; *link;) {
        rt_waiter *waiter = *link;
        if (waiter != leader && (leader->alone || waiter->alone || waiter->leaving)) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        queue->count--;
        waiter->taken = true;
        waiter->next = NULL;
        *end = waiter;
        end = &waiter->next;
    }
    rt_assert(leader->taken);
    rt_lock_drop(&queue->lock);
    return group;
}

void rt_queue_give_back(rt_queue *queue, rt_waiter *group) {
    rt_lock_take(&queue->lock);
    for (rt_waiter *waiter = group; waiter; waiter = waiter->next) {
        waiter->taken = false;
        queue->count++;
    }
    *link_to(&group, NULL) = queue->waiting;
    queue->waiting = group;
    rt_lock_drop(&queue->lock);
}

void rt_queue_finish(rt_queue *queue, rt_waiter *group, int64_t began_us) {
    int64_t ended = rt_env.steady_us();
    rt_lock_take(&queue->lock);
    queue->gather_until_us = ended + RT_MIN(ended - began_us, MAX_GATHER_US);
    queue->crowd = queue->count;
    for (rt_waiter *waiter = group; waiter; waiter = waiter->next) {
        waiter->done = true;
        queue->crowd++;
    }
    queue->leading = false;
    rt_lock_drop(&queue->lock);
    rt_lock_wake(&queue->lock);
}

void rt_queue_resign(rt_queue *queue, rt_waiter *leader) {
    rt_lock_take(&queue->lock);
    unlink_waiter(queue, leader);
    queue->leading = false;
    rt_lock_drop(&queue->lock);
    rt_lock_wake(&queue->lock);
}
