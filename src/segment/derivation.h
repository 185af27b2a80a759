/* What makes a column a derived one: the columns that its cells are computed from, and a version.
 * A cell that is not null was computed from the inputs that its row has now. */
#ifndef RT_SEGMENT_DERIVATION_H
#define RT_SEGMENT_DERIVATION_H

#include "base/hash.h"
#include "segment/schema.h"

/* A column, or a field in one. Either way, any change to the column makes a cell stale. */
typedef struct {
    uint64_t id;
    rt_bytes names; /* As in a view; empty for the column itself. */
} rt_derivation_input;

/* Immutable and shared. */
struct rt_derivation {
    rt_object object;
    rt_arena arena;
    const char *version; /* Empty if none was given. */
    size_t input_count;
    rt_derivation_input inputs[];
};

/* Copies its arguments. */
ramet_status rt_derivation_new(const char *version, const rt_derivation_input *inputs,
                               size_t input_count, rt_derivation **out, ramet_error *err);
void rt_derivation_encode(const rt_derivation *derivation, rt_buf *out);
ramet_status rt_derivation_decode(rt_in *in, rt_derivation **out, ramet_error *err);

/* These accept NULL, which stands for an ordinary column. The order of inputs does not count. */
bool rt_derivation_reads(const rt_derivation *derivation, uint64_t column);
bool rt_derivation_equal(const rt_derivation *a, const rt_derivation *b);

/* A column's cells all become null when it gets another id. That id is a function of the change, so
 * that branches which make the same change have the same column. */
static inline uint64_t rt_next_column_id(uint64_t id, uint64_t change) {
    return rt_hash64(&id, sizeof id, change) | 1;
}

/* Makes the columns that are derived from `old_id` read `new_id`, and gives them, and all that is
 * derived from them, other ids. `columns` own their derivations. */
ramet_status rt_derivations_rebind(rt_column_def *columns, size_t count, uint64_t old_id,
                                   uint64_t new_id, ramet_error *err);

/* Checks the derived columns of a new schema, and lists them in `derived`. */
ramet_status rt_schema_list_derived(rt_schema *schema, ramet_error *err);
/* Some column that is derived from `column`, or NULL. */
const rt_column_def *rt_schema_dependent(const rt_schema *schema, uint64_t column);

/* Whether a column of `then` has become a derived one in `now`, so that an edit that was planned
 * before may leave a cell of it stale. */
bool rt_schema_outdates(const rt_schema *now, const rt_schema *then);

#endif
