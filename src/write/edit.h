/* Plans for the writes that users make. Each works on the newest state in a draft. */
#ifndef RT_WRITE_EDIT_H
#define RT_WRITE_EDIT_H

#include "commit/draft.h"
#include "segment/write.h"
#include "write/match.h"

typedef struct {
    uint64_t table;
    uint64_t memory_bytes;
    ramet_write_mode mode;
    rt_run *const *runs; /* From write/intake.h. */
    size_t run_count;
    bool given_keys;
    bool may_log;       /* The rows that the plan itself writes. */
    uint64_t first_row; /* Of the runs in the user's input, for messages. */
} rt_put_plan;

/* Inserts or upserts, enforcing the key. Adds the rows to the draft's count. */
ramet_status rt_plan_put(void *put_plan, rt_draft *draft, ramet_error *err);
/* Inserts the first row of each key that the table lacks. */
ramet_status rt_plan_insert_new(const rt_put_plan *plan, rt_draft *draft, ramet_error *err);
/* Upserts the rows that change anything, and deletes those of `scope` whose keys are not given. */
ramet_status rt_plan_sync(const rt_put_plan *plan, const ramet_selection *scope, rt_draft *draft,
                          ramet_error *err);

/* Gives a stream of the stored values that `rows` get in `columns`. */
typedef ramet_status (*rt_values_fn)(const void *context, rt_rows rows, const rt_columns *columns,
                                     const rt_destination *destination, rt_stream **out,
                                     ramet_error *err);

typedef struct {
    uint64_t table;
    uint64_t memory_bytes;
    bool may_log;
    const ramet_selection *selection;
    const rt_columns *columns; /* To set; NULL to delete the rows. */
    rt_values_fn open_values;
    const void *context;
} rt_change_plan;

/* Updates or deletes. */
ramet_status rt_plan_change(void *change_plan, rt_draft *draft, ramet_error *err);

#endif
