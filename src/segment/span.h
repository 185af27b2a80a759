/* Key indexes that span segments, so that a key which may be in any of them is sought once.
 *
 * Such an index takes the place of the segments' own, and numbers their rows one after another.
 * Each segment names it as its sidecar, so it goes wherever they do. It has the entries of deleted
 * rows too, and so is right for a segment in any state. A segment that is rewritten leaves its
 * entries behind, where nothing claims them. */
#ifndef RT_SEGMENT_SPAN_H
#define RT_SEGMENT_SPAN_H

#include "segment/key_groups.h"

/* Writes the indexes that are due, and replaces the runs that they cover with copies that use them.
 * One is due for many key indexes of like size whose ranges overlap, and in place of one that is
 * mostly left behind. It removes the files of `staging` that this makes needless. */
ramet_status rt_runs_span(rt_staging *staging, const rt_schema *schema, rt_run_list *runs,
                          ramet_error *err);

typedef struct {
    uint64_t rows; /* All that it numbers. */
    bool distinct; /* No key has two entries. */
} rt_span_header;

/* `group` has a spanning index. */
ramet_status rt_span_header_of(const rt_bases *bases, const rt_key_group *group,
                               rt_span_header *out, ramet_error *err);

/* RAMET_CORRUPT unless a search of the group's spanning index finds each entry, and the entries of
 * live rows are just the keys of those rows. `schemas` has one for each place. */
ramet_status rt_span_check(const rt_bases *bases, const rt_key_group *group,
                           const rt_schema *const *schemas, ramet_error *err);

#endif
