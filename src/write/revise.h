/* New versions of rows, as runs to append.
 *
 * Rows are copied, in batches of bounded size. But where many wide rows of one segment come in
 * their stored order, and only narrow columns change, they are written by column: the new run is
 * that same segment with one more file, and with all its other rows deleted. */
#ifndef RT_WRITE_REVISE_H
#define RT_WRITE_REVISE_H

#include "commit/draft.h"
#include "write/editor.h"

/* A segment is not shared for under one row in this many: a scan would pay for the others. */
enum { RT_LEAST_SHARE = 32 };

/* Whether a draft's record has room for one more small run. */
bool rt_draft_may_log(const rt_draft *draft);

/* Where the runs go. Everything is borrowed. */
typedef struct {
    rt_draft *draft;
    const rt_destination *destination;
    bool may_log;
    rt_run_list *runs;
} rt_revision;

/* Appends runs that hold `rows`, in that order, as `editor` changes them, with the draft's stamp.
 * The caller deletes the old ones. */
ramet_status rt_revise(const rt_revision *to, rt_editor *editor, rt_rows rows, ramet_error *err);
/* Whether it would write any of them by column. */
ramet_status rt_revise_shares(rt_editor *editor, rt_rows rows, bool *shares, ramet_error *err);

#endif
