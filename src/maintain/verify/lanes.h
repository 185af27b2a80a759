/* Parallel work over many files, of which each step holds some megabytes in memory. */
#ifndef RT_MAINTAIN_VERIFY_LANES_H
#define RT_MAINTAIN_VERIFY_LANES_H

#include "base/pool.h"

/* As rt_parallel(), but only a few steps run at a time, however large the pool. Each step has an
 * `err`. It reports progress under `stage`, unless that is NULL. */
ramet_status rt_in_lanes(const char *stage, rt_pool pool, size_t count, rt_step_fn step,
                         void *context, ramet_error *err);

#endif
