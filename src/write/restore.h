/* Taking tables from another state of the store, by reference. */
#ifndef RT_WRITE_RESTORE_H
#define RT_WRITE_RESTORE_H

#include "commit/draft.h"

/* Lets the draft refer to the files of `source`, which is durable, and notes that it has seen all
 * the changes that `source` has. */
ramet_status rt_draft_draw_on(rt_draft *draft, const rt_snapshot *source, ramet_error *err);
/* Creates a table of `schema` with the runs of `source`, in place of any that has its id. */
ramet_status rt_draft_take_table(rt_draft *draft, const rt_schema *schema, const rt_table *source,
                                 ramet_error *err);

/* A plan that makes the draft's tables those of the snapshot `source`. */
ramet_status rt_plan_restore(void *source, rt_draft *draft, ramet_error *err);

#endif
