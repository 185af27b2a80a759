/* What the files of a merge share.
 *
 * One rule decides names, types, rows and cells. Where the two sides disagree, a side has changed
 * the thing if it differs from any base. If only one has, it wins; if both have, that is a
 * conflict. So where several bases disagree with each other, the sides must agree. */
#ifndef RT_MERGE_PARTS_H
#define RT_MERGE_PARTS_H

#include "diff/diff.h"
#include "merge/merge.h"
#include "state/payloads.h"

/* The places of the states in a merge. Further bases follow the first. */
enum { RT_OURS, RT_THEIRS, RT_BASE };

typedef RT_VEC(const rt_snapshot *) rt_snapshot_list;

typedef struct {
    const rt_merge_plan *plan;
    rt_draft *draft;
    rt_bases *bases; /* They reach the files of every state. */
    rt_snapshot_list states;
    uint64_t conflict_count; /* Stays 0 if the policy resolves them. */
    size_t listed_count;
    rt_buf conflicts;
} rt_merge;

/* Appends to `states`, which holds ours and theirs, the newest states that both have absorbed:
 * at least one. RAMET_EXPIRED if one of them is gone. */
ramet_status rt_merge_find_common(rt_repo *repo, rt_snapshot_list *states, ramet_error *err);
/* The same, without any that only maintenance sets apart from another. */
ramet_status rt_merge_find_bases(rt_repo *repo, rt_snapshot_list *states, ramet_error *err);

/* May give NULL. */
static inline const rt_table *rt_merge_table(const rt_merge *merge, size_t state, uint64_t id) {
    return rt_snapshot_table(merge->states.items[state], id);
}

/* ---- Conflicts ---- */

/* The side that wins them. A merge that is going to fail carries on as if ours did. */
static inline size_t rt_merge_winner(const rt_merge *merge) {
    return merge->plan->policy == RAMET_MERGE_THEIRS ? RT_THEIRS : RT_OURS;
}

/* `column` and any of `values`, which are those of ours, theirs and the base, may be NULL. */
void rt_conflict_in_schema(rt_merge *merge, const char *kind, const char *table, const char *column,
                           const char *const values[RT_BASE + 1]);

#define RT_WHOLE_ROW SIZE_MAX

/* In one of the `rows` of ours, theirs and the base, whose sides were opened with `schema`. */
ramet_status rt_conflict_in_row(rt_merge *merge, const char *kind, const rt_schema *schema,
                                const rt_side_rows *rows, size_t row, size_t column,
                                ramet_error *err);

/* ---- Schemas ---- */

/* A table or column that at least one side has. */
typedef struct {
    uint64_t id;
    const char *name; /* In the result; NULL if it is left out. */
} rt_merge_item;

typedef RT_VEC(rt_merge_item) rt_merge_items;

/* Decides which tables the result has, and their names; or with a `table`, which of its columns. */
ramet_status rt_merge_names(rt_merge *merge, uint64_t table, rt_merge_items *items,
                            ramet_error *err);
/* Whether a side's table differs from that of any base. */
ramet_status rt_merge_table_changed(const rt_merge *merge, size_t side, uint64_t table,
                                    bool *changed, ramet_error *err);
/* The result's schema for a table that both sides have. */
ramet_status rt_merge_schema(rt_merge *merge, const rt_merge_item *table, rt_schema **out,
                             ramet_error *err);

/* ---- Rows ---- */

/* Merges the rows of a table that both sides have, and that has the result's schema in the draft.
 */
ramet_status rt_merge_rows(rt_merge *merge, const rt_schema *schema, ramet_error *err);

/* Where a merged cell comes from, besides RT_OURS and RT_THEIRS. */
enum {
    RT_EITHER = RT_BASE, /* They are equal. */
    RT_NEITHER           /* It is a derived one, and becomes null. */
};

/* One row of both sides, cell by cell. */
typedef struct {
    const rt_schema *schema;
    const rt_side *sides;
    const bool *changed[RT_BASE]; /* Whether that side's differs from a base. */
    const bool *apart;
    const bool *null[RT_BASE]; /* Known for derived cells that are apart. */
} rt_merge_cells;

/* Makes a side lack the derived columns whose cells were not computed as the result's are. */
void rt_merge_hide_derived(rt_side *side, const rt_schema *schema);
/* Sets `null[pair * width + column]` for each of `pairs`. */
ramet_status rt_merge_find_nulls(rt_side_rows rows, size_t column, const rt_row_list *pairs,
                                 bool *null, ramet_error *err);
/* Adds the sources of the derived cells to those of the others. */
void rt_merge_derived_cells(const rt_merge_cells *cells, uint8_t *sources);

/* A row whose cells come from both sides. */
typedef struct {
    rt_pick picks[RT_BASE];
    size_t sources; /* Where they start in the output's. */
} rt_combined_row;

typedef RT_VEC(rt_combined_row) rt_combined_rows;

/* The rows that a merge adds to one table. It must not be moved. All zero is closed. */
typedef struct {
    rt_draft *draft;
    const rt_side *sides; /* Ours and theirs. */
    rt_table_writer to;
    rt_run_list runs;
    bool keeps_stamps;  /* The result has no column that they lack. */
    rt_columns columns; /* All, then the stamps if those are kept. */
    rt_run_writer *writer;
    rt_pick_list taken;     /* From one run of theirs. */
    rt_combined_rows edits; /* Either side's row could be edited to give these, */
    rt_combined_rows whole; /* but not these. */
    rt_buf sources;
} rt_merge_output;

ramet_status rt_merge_output_open(rt_merge_output *output, const rt_merge *merge, uint64_t table,
                                  const rt_side *sides, ramet_error *err);
/* Adds a row of theirs as it is. They come in scan order. */
ramet_status rt_merge_output_take(rt_merge_output *output, rt_pick row, ramet_error *err);
/* Adds a row with a source for each cell. It `fits` if both sides have it, and the result could
 * hold either's as it is. */
ramet_status rt_merge_output_combine(rt_merge_output *output, rt_pick ours, rt_pick theirs,
                                     const uint8_t *sources, bool fits, ramet_error *err);
/* Writes the combined rows so far. */
ramet_status rt_merge_write_combined(rt_merge_output *output, ramet_error *err);
/* Appends the rows to the draft if `keep` is set and `status` is no failure. Releases the output
 * either way. */
ramet_status rt_merge_output_end(rt_merge_output *output, bool keep, ramet_status status,
                                 ramet_error *err);

#endif
