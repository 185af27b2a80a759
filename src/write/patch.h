/* Changing columns of rows where they are, so that the scan order stays.
 *
 * A segment gets more files, which hold only those columns, and only ranges of its rows if that is
 * much less. A log run is written again. The edited rows get a new stamp, and no others do. */
#ifndef RT_WRITE_PATCH_H
#define RT_WRITE_PATCH_H

#include "commit/draft.h"
#include "write/editor.h"

typedef struct {
    const rt_destination *destination;
    uint64_t stamp;
    size_t log_bytes; /* What may still go in the record. Patches lower it. */
} rt_patcher;

/* Fills an empty list with the runs that take the place of the one that holds `rows`, which are
 * live and ascend. */
ramet_status rt_patch_run(rt_patcher *patcher, rt_editor *editor, rt_rows rows, rt_run_list *out,
                          ramet_error *err);
/* Puts them there. `run` is from `seen`, which is this or an earlier state of the table. A rebase
 * conflicts if one of its rows has been changed meanwhile. */
ramet_status rt_draft_patch(rt_draft *draft, const rt_table *seen, rt_run *run,
                            const rt_run_list *outputs, ramet_error *err);

#endif
