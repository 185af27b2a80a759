/* Locks that survive fork().
 *
 * fork() takes every rt_lock first, so a child finds what they guard in a consistent state. That
 * works only for leaves: while holding one, take no other, wait for no I/O, drop no last reference
 * to anything that owns a lock, and call no user code. State that is held across I/O is instead
 * tagged with rt_fork_generation(), and rebuilt when that has changed. */
#ifndef RT_BASE_LOCK_H
#define RT_BASE_LOCK_H

#include <pthread.h>

#include "base/error.h"

typedef struct rt_lock {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    void (*in_child)(struct rt_lock *lock); /* Forgets the work of threads that are gone. */
    struct rt_lock *previous;
    struct rt_lock *next;
} rt_lock;

/* `in_child` may be NULL. */
void rt_lock_init(rt_lock *lock, void (*in_child)(rt_lock *lock));
/* Accepts a zeroed lock. */
void rt_lock_destroy(rt_lock *lock);

static inline void rt_lock_take(rt_lock *lock) { pthread_mutex_lock(&lock->mutex); }
static inline void rt_lock_drop(rt_lock *lock) { pthread_mutex_unlock(&lock->mutex); }
/* Drops the lock until another thread calls rt_lock_wake(). It may also return early. */
static inline void rt_lock_wait(rt_lock *lock) { pthread_cond_wait(&lock->changed, &lock->mutex); }
/* False if the time passed first. */
bool rt_lock_wait_for(rt_lock *lock, int64_t duration_us);
static inline void rt_lock_wake(rt_lock *lock) { pthread_cond_broadcast(&lock->changed); }

/* fork() waits while any thread is between these two. They go around calls into libraries whose own
 * locks a child would otherwise find taken for ever. Do not nest them, or hold an rt_lock. */
void rt_fork_delay(void);
void rt_fork_allow(void);

/* Never 0, and different in a child from all its ancestors. */
uint64_t rt_fork_generation(void);

/* Starts a thread with all signals blocked. False if none could be started. */
bool rt_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

#endif
