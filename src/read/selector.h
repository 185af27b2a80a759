/* Choosing the live rows that pass a filter, stretch by stretch. Keys, indexes and statistics only
 * narrow where to look; the filter itself always decides. RAMET_NO_PRUNING=1 turns them off. */
#ifndef RT_READ_SELECTOR_H
#define RT_READ_SELECTOR_H

#include "segment/read.h"
#include "state/snapshot.h"

/* An rt_object, which keeps its table and bases alive. */
typedef struct rt_selector rt_selector;

/* Rows of one run, within one chunk of each column of interest. */
typedef struct {
    uint32_t run;
    uint32_t first;
    uint32_t end;
    size_t count;   /* How many are chosen so far. */
    rt_buffer rows; /* Which, as ascending uint32_t rows of the run; empty if all are, or none. */
} rt_stretch;

static inline uint32_t rt_stretch_row(const rt_stretch *stretch, size_t index) {
    const uint32_t *rows = (const uint32_t *)stretch->rows.data;
    return rows ? rows[index] : stretch->first + (uint32_t)index;
}

static inline void rt_stretch_release(rt_stretch *stretch) { rt_buffer_release(&stretch->rows); }

/* Takes the filter and the part from `options`. `columns`, borrowed during the call, are those that
 * the caller will read. */
ramet_status rt_selector_new(const rt_bases *bases, const rt_table *table,
                             const ramet_read_options *options, const rt_columns *columns,
                             rt_selector **out, ramet_error *err);
/* For a selector without a filter, before its first stretch: keeps only `limit` live rows, from
 * `offset` on. */
void rt_selector_window(rt_selector *selector, uint64_t offset, uint64_t limit);

/* The next stretch that may hold a match, in scan order. For one thread at a time. */
ramet_status rt_selector_next(rt_selector *selector, rt_stretch *out, bool *found,
                              ramet_error *err);
/* Narrows a stretch to its rows that are live and match. Thread-safe. */
ramet_status rt_selector_refine(const rt_selector *selector, rt_stretch *stretch, ramet_error *err);
/* Whether its filter reads that column. */
bool rt_selector_reads(const rt_selector *selector, const rt_column_def *column);
/* The stored values of a stretch's chosen rows, of which there is at least one. */
ramet_status rt_stretch_read(const rt_stretch *stretch, rt_run_reader *reader,
                             const rt_column_def *column, rt_column **out, ramet_error *err);

#endif
