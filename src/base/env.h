/* What the library takes from the outside, apart from storage. Tests replace any of it. */
#ifndef RT_BASE_ENV_H
#define RT_BASE_ENV_H

#include "base/error.h"

typedef struct {
    void *(*allocate)(void *old, size_t size); /* As realloc(); `size` is never 0. */
    void (*release)(void *memory);
    int64_t (*now_us)(void);    /* Wall clock. It may jump. */
    int64_t (*steady_us)(void); /* For deadlines. */
    void (*sleep_us)(int64_t duration);
    void (*random)(void *dst, size_t len);
    bool single_threaded; /* Start no thread: all work runs on the caller's, in a fixed order. */
} rt_environment;

/* Change it only while no other thread is in the library. */
extern rt_environment rt_env;

static inline uint64_t rt_random64(void) {
    uint64_t value;
    rt_env.random(&value, sizeof value);
    return value;
}

/* Reports to this thread's progress callback. Call it once per batch of a long job. */
ramet_status rt_progress(const char *stage, uint64_t done, uint64_t total, ramet_error *err);

typedef struct {
    ramet_progress_fn report;
    void *context;
} rt_watcher;

/* Sets this thread's progress callback, and gives the one before. */
rt_watcher rt_progress_set(ramet_progress_fn progress, void *context);

#endif
