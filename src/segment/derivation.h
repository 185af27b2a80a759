/* What makes a column a derived one: the columns that its cells are computed from, and a version.
 * A cell that is not null was computed from the inputs that its row has now. */
#ifndef RT_SEGMENT_DERIVATION_H
#define RT_SEGMENT_DERIVATION_H

#include "segment/schema.h"

/* Immutable and shared. */
struct rt_derivation {
    rt_object object;
    const char *version; /* Empty if none was given. */
    size_t input_count;
    uint64_t inputs[]; /* The ids of columns. */
};

ramet_status rt_derivation_new(const char *version, const uint64_t *inputs, size_t input_count,
                               rt_derivation **out, ramet_error *err);
void rt_derivation_encode(const rt_derivation *derivation, rt_buf *out);
ramet_status rt_derivation_decode(rt_in *in, rt_derivation **out, ramet_error *err);

/* These accept NULL, which stands for an ordinary column. The order of inputs does not count. */
bool rt_derivation_reads(const rt_derivation *derivation, uint64_t column);
bool rt_derivation_same_inputs(const rt_derivation *a, const rt_derivation *b);
bool rt_derivation_equal(const rt_derivation *a, const rt_derivation *b);

/* Checks the derived columns of a new schema, and lists them in `derived`. */
ramet_status rt_schema_list_derived(rt_schema *schema, ramet_error *err);
/* Some column that is derived from `column`, or NULL. */
const rt_column_def *rt_schema_dependent(const rt_schema *schema, uint64_t column);

/* Whether a column of `then` has become a derived one in `now`, so that an edit that was planned
 * before may leave a cell of it stale. */
bool rt_schema_outdates(const rt_schema *now, const rt_schema *then);

#endif
