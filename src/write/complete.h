/* Making whole rows of those that an upsert gives. */
#ifndef RT_WRITE_COMPLETE_H
#define RT_WRITE_COMPLETE_H

#include "write/edit.h"

/* Appends runs that hold the live rows of `run`, with the values of the rows that they replace in
 * the columns that it leaves out, and without stale derived cells. `old` has a pick into `table`
 * for each row of the run. The result is `run` itself if that needs no change. */
ramet_status rt_complete_run(const rt_put_plan *plan, rt_draft *draft, const rt_table *table,
                             const rt_run *run, const rt_pick *old, rt_run_list *out,
                             ramet_error *err);

/* rt_plan_put() for users' rows. Those that differ in their columns come as many small runs, which
 * this joins first, so that they neither fill a record nor make a segment each. */
ramet_status rt_plan_rows(const rt_put_plan *plan, rt_draft *draft, ramet_error *err);

#endif
