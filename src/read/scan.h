/* Scans, and the step from stored batches to the ones that users see. */
#ifndef RT_READ_SCAN_H
#define RT_READ_SCAN_H

#include "arrow/bridge.h"
#include "state/snapshot.h"

/* Stored values of the rows that the filter, part, offset and limit of `options` choose. Work runs
 * ahead of the reader on the pool, by a bounded number of batches. */
ramet_status rt_table_scan(const rt_bases *bases, const rt_table *table, const rt_columns *columns,
                           const ramet_read_options *options, rt_stream **out, ramet_error *err);
ramet_status rt_table_count(const rt_bases *bases, const rt_table *table,
                            const ramet_read_options *options, uint64_t *out, ramet_error *err);

/* Gives the blob columns of `stored` their payloads and declared types, in batches of bounded size.
 * Its first fields are `columns`; any after those pass through. Takes the reference to `stored`,
 * also on failure. */
ramet_status rt_stream_resolve(rt_stream *stored, const rt_bases *bases, const rt_columns *columns,
                               rt_stream **out, ramet_error *err);

#endif
