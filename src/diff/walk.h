/* Finding the keys whose rows may differ between two states of a table, in bounded memory.
 *
 * Two runs with the same files differ only in their deletions. Every other live row is a side's
 * own, and is matched with the other side's by key. A pair with one stamp is then left out. */
#ifndef RT_DIFF_WALK_H
#define RT_DIFF_WALK_H

#include "diff/cells.h"

/* The keys of the first batch, which is soon there. Later ones have up to a million, since the
 * other side's rows may lie anywhere, and each batch may cost a pass over its indexes and columns.
 */
enum { RT_WALK_ROWS = 8192 };

typedef struct {
    const rt_side *side;
    const rt_run **partners; /* For each run, the other side's with the same files, or NULL. */
    bool *exceeds;           /* For each run, rt_side_exceeds(). */
    rt_run_list runs;        /* Borrowed: those with rows of their own, */
    rt_row_list places;      /* and their indices in the table. */
    uint64_t own_rows;
    bool owns_stored_rows; /* Some of those are in segments. */
    bool owns_segments;    /* Some are in segments that the other side lacks. */
    rt_pick_list picks;    /* Its rows in the present batch; null where it lacks the key. */
} rt_walk_side;

/* Borrows its sides. All zero is closed. */
typedef struct {
    rt_walk_side from;
    rt_walk_side to;
    size_t count; /* Of the present batch. */
    size_t room;  /* The most that it may have. */
    bool exhaustive;
    bool in_removed;    /* The rows of `to` are done. */
    uint64_t unmatched; /* Own rows of `from` that no batch has accounted for. */
    uint64_t done;
    size_t run;         /* In the `runs` of the side being listed. */
    uint32_t next;      /* A row of that run, or for one with a partner an index into `listed`. */
    rt_row_list listed; /* The own rows of a run with a partner. */
    bool *same;
} rt_walk;

/* Reads no file. An `exhaustive` walk gives every key of both sides. */
ramet_status rt_walk_open(rt_walk *walk, const rt_side *from, const rt_side *to, bool exhaustive,
                          ramet_error *err);
/* Moves to the next batch; its `count` is 0 at the end. The keys that
 * `to` has come first, in its scan order. Later batches hold only keys that it lacks. */
ramet_status rt_walk_next(rt_walk *walk, ramet_error *err);
/* Keeps only the pairs of the batch whose values differ. */
ramet_status rt_walk_drop_equal(rt_walk *walk, ramet_error *err);
void rt_walk_release(rt_walk *walk);

static inline rt_side_rows rt_walk_rows(const rt_walk_side *side) {
    return (rt_side_rows){side->side, side->picks.items};
}

#endif
