/* Drafts: a commit in the making, and the snapshot that it would give. For one thread. After any
 * failure a draft is only good for discarding. */
#ifndef RT_COMMIT_DRAFT_H
#define RT_COMMIT_DRAFT_H

#include "read/lookup.h"
#include "state/operation.h"

typedef struct {
    rt_op op;
    rt_run_list replaced; /* The inputs of RT_OP_REPLACE, as its maker saw them. */
    bool edits;           /* That changes rows, so none may be deleted or written meanwhile. */
} rt_draft_step;

/* Adds to `rows` the live rows of `table` that a write is about. It must judge each row by itself.
 */
typedef ramet_status (*rt_select_fn)(const void *context, const rt_bases *bases,
                                     const rt_table *table, rt_pick_list *rows, ramet_error *err);

/* Says that a draft deletes exactly the rows of `table` that `select` gives. */
typedef struct {
    rt_select_fn select; /* NULL if it does not say so. */
    const void *context;
    uint64_t table;
} rt_choice;

/* Tickets may have been committed before. Their files then get no grace period. */
typedef struct {
    bool any;
    uint64_t staged_at; /* The lowest position at which one was staged. */
    uint64_t barrier;   /* No cleanup up to this one takes their files. */
} rt_redeemed;

typedef struct {
    rt_id id;
    const rt_snapshot *base;
    rt_snapshot *snapshot; /* `base` and the steps so far. */
    RT_VEC(rt_draft_step) steps;
    rt_buf encoded;
    rt_staging staging; /* For files that the draft's maker writes; they go when it is discarded. */
    uint64_t borrowed_at; /* The position at which `staging.borrowed` was known to be referenced. */
    uint64_t rows;        /* How many it reports. */
    bool strict;          /* It holds only while no other commit changes the tables that it does. */
    rt_choice choice;     /* It holds only while no other commit adds a row that this would take. */
    rt_redeemed tickets;
    bool shares_files; /* It appends runs with files of the rows that it deletes. */
    /* A merge or a restore takes files from the state `source`, which must still be retained when
     * it commits. A merge also names a branch and a version for the log. */
    bool has_source;
    rt_point source;
    rt_id merged;
    uint64_t merged_version;
} rt_draft;

ramet_status rt_draft_start(rt_draft *draft, const rt_snapshot *base, rt_id id, ramet_error *err);
/* Keeps the files that it wrote, or removes them. Both accept a zeroed or released draft. */
void rt_draft_release(rt_draft *draft);
void rt_draft_discard(rt_draft *draft);

/* The stamp of the rows that a commit writes. */
static inline uint64_t rt_commit_stamp(rt_id id) { return rt_load64(id.bytes + 8) | 1; }

/* Each of these may free the tables and runs that were borrowed from `draft->snapshot`, so take a
 * reference to what is needed longer. */

/* RAMET_EXISTS if the name is taken. */
ramet_status rt_draft_create(rt_draft *draft, const rt_schema *schema, ramet_error *err);
ramet_status rt_draft_alter(rt_draft *draft, const rt_schema *schema, ramet_error *err);
ramet_status rt_draft_drop(rt_draft *draft, uint64_t table, ramet_error *err);
/* The caller has seen to it that no live key of `runs` is live in the table, or twice in them. */
ramet_status rt_draft_append(rt_draft *draft, uint64_t table, rt_run *const *runs, size_t count,
                             ramet_error *err);
/* Deletes live rows, in any order. Nulls and repeats are skipped. Run indices stay as they are.
 * Adds how many there were to `deleted`, which may be NULL. */
ramet_status rt_draft_delete(rt_draft *draft, uint64_t table, const rt_pick *rows, size_t count,
                             uint64_t *deleted, ramet_error *err);
/* Puts `outputs` in place of `inputs`, which were adjacent in `seen`, this or an earlier state of
 * the table. The outputs hold either all the inputs' rows, or those that were live then. Deletions
 * since are carried over; any other change to the inputs gives RAMET_CONFLICT. */
ramet_status rt_draft_replace(rt_draft *draft, const rt_table *seen, rt_run *const *inputs,
                              size_t input_count, rt_run *const *outputs, size_t output_count,
                              ramet_error *err);
/* Adds the bindings of `bases` that the draft lacks, and the capability that they need. */
ramet_status rt_draft_bind(rt_draft *draft, const rt_bases *bases, ramet_error *err);
void rt_draft_require(rt_draft *draft, rt_capabilities needs);
ramet_status rt_draft_absorb(rt_draft *draft, rt_point point, ramet_error *err);
ramet_status rt_draft_barrier(rt_draft *draft, int64_t grace_cutoff_us, ramet_error *err);

/* Makes the draft depend on files that somebody else staged, and still owns, while looking at the
 * snapshot at `position`. */
ramet_status rt_draft_use(rt_draft *draft, const rt_staging *staging, uint64_t position,
                          ramet_error *err);
/* Adds the steps of `earlier`, which keeps its files, to a draft without any. If that began at an
 * older snapshot, its rows are found again by key, and RAMET_CONFLICT means that another commit has
 * changed one of its keys or schemas. */
ramet_status rt_draft_rebase(rt_draft *draft, const rt_draft *earlier, ramet_error *err);
/* Moves all of `later`, which began at this draft's snapshot, into it. A failure changes neither.
 */
ramet_status rt_draft_extend(rt_draft *draft, rt_draft *later, ramet_error *err);

/* How the serials of a table have moved since some earlier draft used them. */
typedef struct {
    uint64_t from; /* Those from here on were the draft's own, and are now higher by `by`. */
    uint64_t by;
} rt_shift;

static inline uint64_t rt_shifted(rt_shift shift, uint64_t serial) {
    return serial >= shift.from ? serial + shift.by : serial;
}

/* rt_draft_replace(), for inputs with moved serials. */
ramet_status rt_draft_replace_shifted(rt_draft *draft, uint64_t table, rt_shift shift,
                                      const rt_run_list *inputs, const rt_run_list *outputs,
                                      ramet_error *err);
/* Applies and records one step, unless `status` is a failure already. Takes the step either way. */
ramet_status rt_draft_push(rt_draft *draft, rt_draft_step *step, ramet_status status,
                           ramet_error *err);

#endif
