/* Finds the terms of a query by reading text, where no sidecar tells. */
#ifndef RT_SEARCH_TEXT_SCAN_H
#define RT_SEARCH_TEXT_SCAN_H

#include "search/text/query.h"
#include "segment/read.h"

typedef struct {
    const rt_bases *bases;
    const rt_run *run;
    const rt_column_def *column;
    const rt_text_query *query;
} rt_text_source;

/* Sets `places`, one for each term, for the caller to release whatever the result. It reads the
 * live rows; unless `only` is NULL, just those that have their bit there. Their tokens are counted
 * in `lengths`, unless that is NULL. */
ramet_status rt_text_scan(const rt_text_source *source, const uint8_t *only, rt_lengths *lengths,
                          rt_places **places, ramet_error *err);

#endif
