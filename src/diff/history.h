/* The changes to one row, found by replaying a branch's lineage from its oldest retained state. */
#ifndef RT_DIFF_HISTORY_H
#define RT_DIFF_HISTORY_H

#include "arrow/bridge.h"
#include "state/repo.h"

/* What ramet_table_history() gives, up to `snapshot`, of which `table` is a part. */
ramet_status rt_table_history(rt_repo *repo, const rt_snapshot *snapshot, const rt_table *table,
                              const ramet_value *key, const ramet_read_options *options,
                              rt_stream **out, ramet_error *err);

#endif
