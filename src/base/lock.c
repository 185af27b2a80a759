#include "base/lock.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "base/env.h"

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static rt_lock registry = {.previous = &registry, .next = &registry};
static _Atomic uint64_t generation = 1;

/* Under the registry's mutex. */
static struct {
    pthread_cond_t changed;
    size_t delays;
    size_t forks; /* That wait for those to end. No new one begins meanwhile. */
} gate = {.changed = PTHREAD_COND_INITIALIZER};

void rt_fork_delay(void) {
    pthread_mutex_lock(&registry_mutex);
    while (gate.forks > 0) pthread_cond_wait(&gate.changed, &registry_mutex);
    gate.delays++;
    pthread_mutex_unlock(&registry_mutex);
}

void rt_fork_allow(void) {
    pthread_mutex_lock(&registry_mutex);
    if (--gate.delays == 0 && gate.forks > 0) pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&registry_mutex);
}

static void before_fork(void) {
    pthread_mutex_lock(&registry_mutex);
    gate.forks++;
    while (gate.delays > 0) pthread_cond_wait(&gate.changed, &registry_mutex);
    gate.forks--;
    for (rt_lock *lock = registry.next; lock != &registry; lock = lock->next) rt_lock_take(lock);
}

static void after_fork(void) {
    for (rt_lock *lock = registry.next; lock != &registry; lock = lock->next) rt_lock_drop(lock);
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&registry_mutex);
}

/* Its timed waits ignore changes to the time of day. */
static void init_condition(rt_lock *lock) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&lock->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void after_fork_in_child(void) {
    generation++;
    gate.forks = 0;
    pthread_cond_init(&gate.changed, NULL);
    for (rt_lock *lock = registry.next; lock != &registry; lock = lock->next) {
        init_condition(lock);
        if (lock->in_child) lock->in_child(lock);
    }
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void rt_lock_init(rt_lock *lock, void (*in_child)(rt_lock *lock)) {
    pthread_mutex_init(&lock->mutex, NULL);
    init_condition(lock);
    lock->in_child = in_child;
    pthread_mutex_lock(&registry_mutex);
    lock->previous = registry.previous;
    lock->next = &registry;
    registry.previous->next = lock;
    registry.previous = lock;
    pthread_mutex_unlock(&registry_mutex);
}

void rt_lock_destroy(rt_lock *lock) {
    pthread_mutex_lock(&registry_mutex);
    if (lock->next) {
        lock->previous->next = lock->next;
        lock->next->previous = lock->previous;
        lock->next = NULL;
        pthread_cond_destroy(&lock->changed);
        pthread_mutex_destroy(&lock->mutex);
    }
    pthread_mutex_unlock(&registry_mutex);
}

bool rt_lock_wait_for(rt_lock *lock, int64_t duration_us) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + duration_us * 1000;
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return pthread_cond_timedwait(&lock->changed, &lock->mutex, &until) == 0;
}

uint64_t rt_fork_generation(void) {
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

bool rt_thread_start(pthread_t *thread, void *(*run)(void *context), void *context) {
    if (rt_env.single_threaded) return false;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}
