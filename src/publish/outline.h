/* The columns of a table as a publication shows them, and which files show them rightly. */
#ifndef RT_PUBLISH_OUTLINE_H
#define RT_PUBLISH_OUTLINE_H

#include "publish/types.h"
#include "segment/run.h"

/* It borrows the schema. All zero is empty. */
typedef struct {
    const rt_schema *schema;
    rt_columns columns;
    rt_field batch; /* A struct of their published fields. */
    /* What each one's field ids are made from: its id, unless they would then collide. */
    uint64_t *aliases;
    rt_field_ids ids;   /* Of all fields, each before its children. */
    rt_map id_set;      /* The same. */
    rt_map by_alias;    /* To the column's place. */
    rt_digest defaults; /* Of all that the columns have. */
} rt_outline;

/* `names` may be NULL, for all but the hidden key. To be released whatever the result. */
ramet_status rt_outline_of(const rt_schema *schema, const char *const *names, size_t count,
                           rt_outline *out, ramet_error *err);
void rt_outline_release(rt_outline *outline);
/* Writes the fields of Iceberg's schema, as an array. */
void rt_outline_json(const rt_outline *outline, const char *name, rt_buf *json);

/* Whether the segment that the rewriter makes of `run` could be read in place. */
bool rt_outline_takes_rewrite(const rt_outline *outline, const rt_run *run);
/* Whether readers get the rows of `run` from an open Parquet file. `column_ids` are the file's,
 * as u64. */
ramet_status rt_outline_takes_file(const rt_outline *outline, const rt_run *run,
                                   const rt_format_reader *file, rt_bytes column_ids, bool *taken,
                                   ramet_error *err);
/* For a file that it takes: [{id, nested, nulls, nans, lower, upper}], with bounds in hexadecimal.
 */
ramet_status rt_outline_statistics(const rt_outline *outline, rt_format_reader *file,
                                   rt_bytes column_ids, rt_buf *json, ramet_error *err);

static inline const uint64_t *rt_outline_place(const rt_outline *outline, uint64_t alias) {
    return rt_map_find(&outline->by_alias, (rt_bytes){(const uint8_t *)&alias, sizeof alias});
}

#endif
