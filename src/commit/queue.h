/* The threads that want to commit to one handle on a branch, and which of them leads. */
#ifndef RT_COMMIT_QUEUE_H
#define RT_COMMIT_QUEUE_H

#include "base/lock.h"
#include "log/wait.h"

/* It lives on its thread's stack. From when a leader takes it until that gives it back or finishes
 * it, the leader may use it and whatever it is part of, so its own thread cannot return. */
typedef struct rt_waiter {
    struct rt_waiter *next;
    bool alone; /* It leads, and its group holds no other. */
    bool leads;
    bool taken;
    bool done;
    atomic_bool leaving; /* Its thread has been cancelled, or has timed out. */
    rt_wait wait;
} rt_waiter;

typedef struct {
    rt_lock lock;       /* Guards the rest, and the waiters. */
    rt_waiter *waiting; /* Those that are not taken, oldest first. */
    size_t count;       /* Of those. */
    bool leading;
    size_t crowd;            /* The threads that were committing when the last group ended. */
    int64_t gather_until_us; /* Until then, the next group waits for as many. */
} rt_queue;

void rt_queue_init(rt_queue *queue);
void rt_queue_destroy(rt_queue *queue);

/* Joins, and waits until `waiter` leads or is done. It fails as rt_wait_check() does, and then no
 * leader has committed anything for it. */
ramet_status rt_queue_wait(rt_queue *queue, rt_waiter *waiter, rt_log *log, ramet_error *err);

/* The rest is for the leader. This gives its group, which it is part of, oldest first. */
rt_waiter *rt_queue_take(rt_queue *queue, rt_waiter *leader);
/* Returns the group to the front of the queue, where its threads are free to leave. */
void rt_queue_give_back(rt_queue *queue, rt_waiter *group);
/* Marks the group, which was begun at `began_us`, as done, and ends the leadership. */
void rt_queue_finish(rt_queue *queue, rt_waiter *group, int64_t began_us);
/* Ends it without a group. The leader leaves the queue, and the others choose another. */
void rt_queue_resign(rt_queue *queue, rt_waiter *leader);

#endif
