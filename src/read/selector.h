/* Choosing the live rows that pass a filter, stretch by stretch. Keys, indexes and statistics only
 * narrow where to look; the filter itself always decides. RAMET_NO_PRUNING=1 turns them off. */
#ifndef RT_READ_SELECTOR_H
#define RT_READ_SELECTOR_H

#include "read/stretch.h"
#include "state/snapshot.h"

/* An rt_object, which keeps its table and bases alive. */
typedef struct rt_selector rt_selector;

/* Takes the filter and the part from `options`. `columns`, borrowed during the call, are those that
 * the caller will read. */
ramet_status rt_selector_new(const rt_bases *bases, const rt_table *table,
                             const ramet_read_options *options, const rt_columns *columns,
                             rt_selector **out, ramet_error *err);
/* For a selector without a filter, before its first stretch: keeps only `limit` live rows, from
 * `offset` on. */
void rt_selector_window(rt_selector *selector, uint64_t offset, uint64_t limit);

/* Before its first stretch: keeps only the runs whose flag is set, unless `runs` is NULL. */
void rt_selector_only(rt_selector *selector, const bool *runs);

/* The next stretch that may hold a match, in scan order. For one thread at a time. */
ramet_status rt_selector_next(rt_selector *selector, rt_stretch *out, bool *found,
                              ramet_error *err);
/* Narrows a stretch to its rows that are live and match. Thread-safe. */
ramet_status rt_selector_refine(const rt_selector *selector, rt_stretch *stretch, ramet_error *err);
/* Whether its filter reads that column. */
bool rt_selector_reads(const rt_selector *selector, const rt_column_def *column);

#endif
