/* Plans for the writes that users make. Each works on the newest state in a draft. */
#ifndef RT_WRITE_EDIT_H
#define RT_WRITE_EDIT_H

#include "commit/draft.h"

typedef struct {
    uint64_t table;
    uint64_t memory_bytes;
    ramet_write_mode mode;
    rt_run *const *runs; /* From write/intake.h. */
    size_t run_count;
    bool given_keys;
} rt_put_plan;

/* Inserts or upserts, enforcing the key. Adds the rows to the draft's count. */
ramet_status rt_plan_put(void *put_plan, rt_draft *draft, ramet_error *err);

typedef struct {
    uint64_t table;
    uint64_t memory_bytes;
    const ramet_selection *selection;
    const rt_columns *columns; /* To set; NULL to delete the rows. */
    rt_column *const *values;  /* One stored row for each. */
} rt_change_plan;

/* Updates or deletes. */
ramet_status rt_plan_change(void *change_plan, rt_draft *draft, ramet_error *err);

typedef struct {
    uint64_t table;
    uint64_t memory_bytes;
    const char *column;
    const char *const *inputs;
    size_t input_count;
    ramet_fill_fn fill;
    void *context;
} rt_fill_plan;

ramet_status rt_plan_fill(void *fill_plan, rt_draft *draft, ramet_error *err);

#endif
