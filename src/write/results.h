/* Storing the values that were computed for a derived column.
 *
 * They were computed from one state of the table, and are stored in a later one: each in the row of
 * its key, wherever that lies by then, and only if its inputs and its cell are still the same. */
#ifndef RT_WRITE_RESULTS_H
#define RT_WRITE_RESULTS_H

#include "commit/draft.h"
#include "write/match.h"

/* Borrows everything. */
typedef struct {
    uint64_t memory_bytes;
    bool may_log;
    const rt_column_def *column;
    rt_rows seen;   /* The rows that the function was given. */
    rt_rows values; /* For each, a row that holds its value in `column`. */
    /* What holds the payloads of those, and the position of the state that it was written on. */
    const rt_staging *staging;
    uint64_t staged_at;
    rt_redeemed tickets;
} rt_results;

ramet_status rt_plan_results(void *results, rt_draft *draft, ramet_error *err);

#endif
