/* Writing the logs and checkpoints of a new era, beside those of the old. */
#ifndef RT_ERASE_ERA_H
#define RT_ERASE_ERA_H

#include "erase/plan.h"
#include "log/copy.h"

typedef struct {
    rt_log_copy log;
    rt_record_header last; /* Of its last record, without any text. */
} rt_open_log;

/* All zero but `plan` and `number` is one that has not begun. */
typedef struct {
    rt_erase_plan *plan;
    uint64_t number;
    RT_VEC(rt_open_log) open; /* Those of living branches. */
    rt_buf changes;           /* To the catalog's branches. */
    uint64_t bytes_written;
} rt_era;

/* The plan's files have been written. */
ramet_status rt_era_write(rt_era *era, ramet_error *err);
/* Ends each living log with a barrier, which refuses the files named before `cutoff_us`. */
ramet_status rt_era_close(rt_era *era, int64_t cutoff_us, ramet_error *err);
void rt_era_release(rt_era *era);

#endif
