#include "base/env.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/lock.h"

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t system_now(void) { return read_clock(CLOCK_REALTIME); }

static int64_t system_steady(void) { return read_clock(CLOCK_MONOTONIC); }

static void system_sleep(int64_t duration) {
    struct timespec left = {duration / 1000000, duration % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

/* Ids need uniqueness, not secrecy: each thread hashes a counter with a seed from the kernel. */
static void system_random(void *dst, size_t len) {
    static _Thread_local struct {
        uint64_t seed[4];
        uint64_t counter;
        uint64_t generation;
    } state;
    if (state.generation != rt_fork_generation()) {
        state.generation = rt_fork_generation();
        /* These two still tell processes apart where a sandbox forbids getrandom(). */
        state.seed[0] = (uint64_t)system_now();
        state.seed[1] = (uint64_t)getpid() ^ (uintptr_t)&state;
        while (getrandom(state.seed, sizeof state.seed, 0) < 0 && errno == EINTR) continue;
    }
    for (size_t at = 0; at < len; at += sizeof(rt_digest)) {
        state.counter++;
        rt_digest next = rt_hash128(&state, sizeof state);
        memcpy((uint8_t *)dst + at, &next, RT_MIN(len - at, sizeof next));
    }
}

rt_environment rt_env = {
    .allocate = realloc,
    .release = free,
    .now_us = system_now,
    .steady_us = system_steady,
    .sleep_us = system_sleep,
    .random = system_random,
    .maintenance = {.checkpoint_records = 256,
                    .remote_checkpoint_records = 32,
                    .flush_rows = 1024,
                    .flush_bytes = 256 << 10},
    .checkpoint_part_bytes = 16 << 10,
    .span_segments = 32,
    .digest_mask = UINT64_MAX,
    .reader_mask = UINT64_MAX,
    .writer_mask = UINT64_MAX,
};

static _Thread_local rt_watcher watcher;

rt_watcher rt_progress_set(ramet_progress_fn progress, void *context) {
    rt_watcher before = watcher;
    watcher = (rt_watcher){progress, context};
    return before;
}

ramet_status rt_progress(const char *stage, uint64_t done, uint64_t total, ramet_error *err) {
    if (!watcher.report || watcher.report(watcher.context, stage, done, total) == 0)
        return RAMET_OK;
    return rt_fail(err, RAMET_CANCELLED, "cancelled during %s", stage);
}
