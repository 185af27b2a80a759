/* The process's worker threads. A waiter runs work that no worker has begun, so tasks may start
 * tasks, and everything still finishes when no thread can be started. */
#ifndef RT_BASE_POOL_H
#define RT_BASE_POOL_H

#include "base/error.h"

typedef enum {
    RT_POOL_CPU, /* A thread for each core of the quota, or RAMET_THREADS. */
    RT_POOL_IO,  /* Many threads, for work that mostly waits on a network. */
    RT_POOL_NONE /* The caller's thread alone. */
} rt_pool;

size_t rt_pool_size(rt_pool pool);

/* Zero it, set `run`, and keep it in place from its start until its wait or cancel returns. */
typedef struct rt_task {
    void (*run)(struct rt_task *task);
    struct rt_task *previous;
    struct rt_task *next;
    uint64_t generation;
    rt_pool pool;
    int state;
} rt_task;

void rt_task_start(rt_task *task, rt_pool pool);
/* Returns when the task has run. False if a fork() cut it off;
 * whatever it was writing must then be abandoned unread. */
bool rt_task_wait(rt_task *task);
/* The same, but a task that has not begun never will. */
bool rt_task_cancel(rt_task *task);

typedef ramet_status (*rt_step_fn)(void *context, size_t index, ramet_error *err);

/* Runs steps 0..count, beginning them in order. After a failure no more begin, and the failure with
 * the lowest index is returned. */
ramet_status rt_parallel(rt_pool pool, size_t count, rt_step_fn step, void *context,
                         ramet_error *err);

#endif
