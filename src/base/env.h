/* What the library takes from the outside, and the sizes that make rare events rare. Tests replace
 * any of it. Nothing here turns a check off. */
#ifndef RT_BASE_ENV_H
#define RT_BASE_ENV_H

#include "base/error.h"

struct rt_storage;
struct rt_storage_config;

/* When maintenance is due. */
typedef struct {
    uint64_t checkpoint_records;        /* On a disk. */
    uint64_t remote_checkpoint_records; /* On S3, where each record is an object. */
    uint64_t flush_rows;
    uint64_t flush_bytes;
} rt_maintenance_limits;

typedef struct {
    void *(*allocate)(void *old, size_t size); /* As realloc(); `size` is never 0. */
    void (*release)(void *memory);
    int64_t (*now_us)(void);    /* Wall clock. It may jump. */
    int64_t (*steady_us)(void); /* For deadlines. */
    void (*sleep_us)(int64_t duration);
    void (*random)(void *dst, size_t len);
    bool single_threaded; /* Start no thread: all work runs on the caller's, in a fixed order. */
    /* If set, rt_storage_open() calls this instead. */
    ramet_status (*open_storage)(const char *uri, const struct rt_storage_config *config,
                                 struct rt_storage **out, ramet_error *err);

    rt_maintenance_limits maintenance;
    size_t checkpoint_part_bytes; /* A smaller group of runs stays in its checkpoint. */
    size_t span_segments;         /* So many small segments whose keys overlap get one key index. */
    uint64_t digest_mask;         /* The bits that deduplication goes by. Fewer force collisions. */
    uint64_t reader_mask; /* The capabilities to admit to. Fewer stand in for an older build. */
    uint64_t writer_mask;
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
