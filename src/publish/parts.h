/* Choosing the files of a snapshot. A *part* is a segment's run, or adjacent runs in the log. It
 * gets one data file: the segment's own, an earlier copy, or a new one; and perhaps a delete file.
 */
#ifndef RT_PUBLISH_PARTS_H
#define RT_PUBLISH_PARTS_H

#include "publish/outline.h"
#include "publish/record.h"

typedef struct {
    rt_run *const *runs;
    size_t run_count;
    rt_published_file data;    /* It has no name until it is chosen. */
    rt_published_file deletes; /* The same, and none if no row of `data` is deleted. */
    size_t lenders[2];         /* For each of those, the record that had it plus 1, or else 0. */
    rt_buf statistics;
    rt_arena arena;
} rt_part;

/* The members up to `list` are the caller's, and borrowed. */
typedef struct {
    const rt_outline *outline;
    const rt_snapshot *state;
    const rt_table *table;
    const rt_published_record *records; /* Of the table's other snapshots. */
    size_t record_count;
    rt_id attempt;
    RT_VEC(rt_part) list;
    rt_map loans; /* From a file's source and a count to its record and its place there. */
} rt_parts;

/* Makes the list, and chooses the data files that there are. It writes nothing. */
ramet_status rt_parts_survey(rt_parts *parts, ramet_error *err);
/* Writes the rest. */
ramet_status rt_parts_complete(rt_parts *parts, ramet_error *err);
void rt_parts_release(rt_parts *parts);

/* Appends a file's absolute location. */
void rt_published_locate(const char *root, uint64_t table, const rt_published_file *file,
                         rt_buf *out);
/* Opens a file of the table's folder, and checks its fingerprint. `reader` may be NULL. */
ramet_status rt_published_open(rt_storage *storage, uint64_t table, const rt_published_file *file,
                               rt_format_reader **reader, ramet_error *err);

#endif
