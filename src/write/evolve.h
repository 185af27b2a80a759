/* Growing a table's schema to take a write's input, in that write's commit. The input is staged
 * under the grown schema, and the plan then makes the same changes to the table as it is by then.
 */
#ifndef RT_WRITE_EVOLVE_H
#define RT_WRITE_EVOLVE_H

#include "commit/draft.h"
#include "state/payloads.h"

/* All zero but for `to` has changed nothing. Drop `schema` with rt_unref(). */
typedef struct {
    rt_table_writer *to;
    rt_schema *schema; /* What `to` writes under, once that is no longer the table's. */
} rt_evolution;

/* Each gives the schema that the input needs, or NULL if the present one will do. Batches ask by
 * their type, and rows by their values, as these have no widths. */
ramet_status rt_evolution_for_type(const rt_evolution *evolution, const rt_type *batch,
                                   rt_schema **out, ramet_error *err);
ramet_status rt_evolution_for_rows(const rt_evolution *evolution, const ramet_value *rows,
                                   size_t count, rt_schema **out, ramet_error *err);
/* Goes on under that schema, which it takes. No run writer may be open. */
ramet_status rt_evolution_adopt(rt_evolution *evolution, rt_schema *schema, ramet_error *err);

/* Alters the table in the draft, whose schema was `before` when staging began. RAMET_CONFLICT if
 * another commit has since taken the name of a new column, or given a column another type. */
ramet_status rt_evolution_apply(const rt_evolution *evolution, const rt_schema *before,
                                rt_draft *draft, ramet_error *err);

#endif
