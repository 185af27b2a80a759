/* Filling a column from others, in place, as one commit.
 *
 * A fill acts on the version just before its own, but takes too long to keep others waiting. So it
 * works in rounds, each on a newer state, and each builds on the last: it keeps the runs that are
 * still there, follows the rows that have moved, and computes only those with new inputs. */
#ifndef RT_WRITE_FILL_H
#define RT_WRITE_FILL_H

#include "commit/draft.h"
#include "write/compute.h"

/* What a round made of one state. All zero is nothing. */
typedef struct {
    const rt_table *table;
    const rt_bases *bases;
    const rt_schema *schema; /* The table's, with the column. NULL if its type is not known. */
    rt_run_list *outputs;    /* For each run, what takes its place; none if it has no live row. */
} rt_fill_round;

typedef struct {
    uint64_t table;
    uint64_t memory_bytes;
    uint64_t stamp;
    bool may_log;
    const char *column;
    const char *const *inputs;
    size_t input_count;
    rt_function function;
    rt_staging *staging; /* Takes the files of all rounds. */
    rt_fill_round last;  /* Zero it at first. */
} rt_fill;

/* One round. After a failure, the next starts afresh. */
ramet_status rt_fill_advance(rt_fill *fill, const rt_snapshot *state, ramet_error *err);
/* A last one, and the steps that commit it. */
ramet_status rt_plan_fill(void *fill, rt_draft *draft, ramet_error *err);
void rt_fill_round_release(rt_fill_round *round);

#endif
