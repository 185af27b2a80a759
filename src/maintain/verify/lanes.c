#include "maintain/verify/lanes.h"

#include <stdatomic.h>

#include "base/env.h"

enum { LANES = 8 };

typedef struct {
    const char *stage;
    size_t count;
    rt_step_fn step;
    void *context;
    atomic_size_t next;
} work;

static ramet_status run_lane(void *context, size_t lane, ramet_error *err) {
    (void)lane;
    work *job = context;
    ramet_error cause;
    ramet_status status = RAMET_OK;
    for (size_t index; status == RAMET_OK && (index = job->next++) < job->count;) {
        if (job->stage) status = rt_progress(job->stage, index, job->count, &cause);
        if (status == RAMET_OK) status = job->step(job->context, index, &cause);
    }
    if (status == RAMET_OK) return RAMET_OK;
    job->next = job->count;
    return rt_fail(err, status, "%s", cause.message);
}

ramet_status rt_in_lanes(const char *stage, rt_pool pool, size_t count, rt_step_fn step,
                         void *context, ramet_error *err) {
    work job = {stage, count, step, context, 0};
    ramet_status status = rt_parallel(pool, RT_MIN(count, LANES), run_lane, &job, err);
    return status == RAMET_OK && stage ? rt_progress(stage, count, count, err) : status;
}
