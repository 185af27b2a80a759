#include "base/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/env.h"
#include "base/lock.h"
#include "base/quota.h"

/* A thread that waits on a network holds the buffers of a request. */
enum { MAX_THREADS = 64, MIN_IO_THREADS = 8, MEMORY_PER_IO_THREAD = 32 << 20 };
enum { BATCH_MEMORY = 8 << 20 };
enum { IDLE, QUEUED, RUNNING };

typedef struct {
    rt_lock lock; /* Its condition says that a task finished. */
    pthread_cond_t work;
    rt_task queue;
    size_t queued;
    size_t limit;
    size_t threads;
    size_t sleeping;
} workers;

static workers pools[RT_POOL_NONE];
static pthread_once_t pools_once = PTHREAD_ONCE_INIT;

static void reset(rt_lock *lock) {
    workers *pool = (workers *)lock;
    pthread_cond_init(&pool->work, NULL);
    pool->queue.previous = pool->queue.next = &pool->queue;
    pool->queued = pool->threads = pool->sleeping = 0;
}

static size_t thread_limit(rt_pool pool) {
    rt_quota quota = rt_process_quota();
    if (pool == RT_POOL_IO)
        return RT_MAX(quota.memory_bytes / MEMORY_PER_IO_THREAD, MIN_IO_THREADS);
    const char *setting = getenv("RAMET_THREADS");
    long count = setting ? strtol(setting, NULL, 10) : 0;
    return count > 0 ? (size_t)count : quota.cores;
}

/* glibc gives the top of a heap back to the kernel as soon as it is twice the largest block that
 * was ever freed. A scan would then fault in the memory of every batch anew, for a third of its
 * time. */
static void keep_batch_memory(void) {
    void *volatile block = malloc(BATCH_MEMORY);
    free(block);
}

static void init_pools(void) {
    keep_batch_memory();
    for (size_t i = 0; i < RT_COUNT(pools); i++) {
        reset(&pools[i].lock);
        size_t limit = thread_limit((rt_pool)i);
        pools[i].limit = RT_MIN(limit, MAX_THREADS);
        rt_lock_init(&pools[i].lock, reset);
    }
}

size_t rt_pool_size(rt_pool pool) {
    if (pool == RT_POOL_NONE || rt_env.single_threaded) return 1;
    pthread_once(&pools_once, init_pools);
    return pools[pool].limit;
}

static void dequeue(workers *pool, rt_task *task) {
    task->previous->next = task->next;
    task->next->previous = task->previous;
    task->state = IDLE;
    pool->queued--;
}

/* Called with the lock held, which it drops meanwhile. */
static void execute(workers *pool, rt_task *task) {
    dequeue(pool, task);
    task->state = RUNNING;
    rt_lock_drop(&pool->lock);
    task->run(task);
    rt_lock_take(&pool->lock);
    task->state = IDLE;
    rt_lock_wake(&pool->lock);
}

static void *work(void *context) {
    workers *pool = context;
    rt_lock_take(&pool->lock);
    for (;;) {
        while (pool->queued > 0) execute(pool, pool->queue.next);
        pool->sleeping++;
        pthread_cond_wait(&pool->work, &pool->lock.mutex);
        pool->sleeping--;
    }
    return NULL;
}

void rt_task_start(rt_task *task, rt_pool which) {
    task->pool = rt_env.single_threaded ? RT_POOL_NONE : which;
    task->generation = rt_fork_generation();
    task->state = QUEUED;
    if (task->pool == RT_POOL_NONE) return;
    pthread_once(&pools_once, init_pools);
    workers *pool = &pools[which];
    rt_lock_take(&pool->lock);
    task->previous = pool->queue.previous;
    task->next = &pool->queue;
    task->previous->next = task->next->previous = task;
    pthread_t thread;
    if (++pool->queued > pool->sleeping && pool->threads < pool->limit &&
        rt_thread_start(&thread, work, pool)) {
        pthread_detach(thread);
        pool->threads++;
    }
    pthread_cond_signal(&pool->work);
    rt_lock_drop(&pool->lock);
}

static bool finish(rt_task *task, bool run) {
    if (task->generation == 0) return true;
    if (task->pool == RT_POOL_NONE || task->generation != rt_fork_generation()) {
        if (task->state == RUNNING) return false;
        if (task->state == QUEUED && run) task->run(task);
        task->state = IDLE;
        return true;
    }
    workers *pool = &pools[task->pool];
    rt_lock_take(&pool->lock);
    if (task->state == QUEUED && run) execute(pool, task);
    if (task->state == QUEUED) dequeue(pool, task);
    while (task->state == RUNNING) rt_lock_wait(&pool->lock);
    rt_lock_drop(&pool->lock);
    return true;
}

bool rt_task_wait(rt_task *task) { return finish(task, true); }

bool rt_task_cancel(rt_task *task) { return finish(task, false); }

typedef struct {
    rt_step_fn step;
    void *context;
    size_t count;
    atomic_size_t next;
    pthread_mutex_t mutex; /* Guards the failure. */
    size_t failed_at;
    ramet_status status;
    ramet_error *err;
} loop;

typedef struct {
    rt_task task;
    loop *shared;
} loop_task;

static void run_steps(loop *shared) {
    ramet_error err;
    for (size_t i; (i = shared->next++) < shared->count;) {
        err.message[0] = '\0';
        ramet_status status = shared->step(shared->context, i, &err);
        if (status == RAMET_OK) continue;
        shared->next = shared->count;
        pthread_mutex_lock(&shared->mutex);
        if (i < shared->failed_at) {
            shared->failed_at = i;
            shared->status = rt_fail(shared->err, status, "%s", err.message);
        }
        pthread_mutex_unlock(&shared->mutex);
    }
}

static void run_loop_task(rt_task *task) { run_steps(((loop_task *)task)->shared); }

ramet_status rt_parallel(rt_pool pool, size_t count, rt_step_fn step, void *context,
                         ramet_error *err) {
    if (count <= 1) return count ? step(context, 0, err) : RAMET_OK;
    loop shared = {step, context, count, 0, PTHREAD_MUTEX_INITIALIZER, SIZE_MAX, RAMET_OK, err};
    loop_task helpers[MAX_THREADS];
    size_t threads = rt_pool_size(pool);
    size_t helper_count = RT_MIN(count, threads) - 1;
    for (size_t i = 0; i < helper_count; i++) {
        helpers[i] = (loop_task){{.run = run_loop_task}, &shared};
        rt_task_start(&helpers[i].task, pool);
    }
    run_steps(&shared);
    for (size_t i = 0; i < helper_count; i++) rt_task_cancel(&helpers[i].task);
    return shared.status;
}
