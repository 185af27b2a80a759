/* What an update sets: columns and fields, each to a value or to an expression of the old row. */
#ifndef RT_WRITE_ASSIGN_H
#define RT_WRITE_ASSIGN_H

#include "write/edit.h"

/* All zero is empty. It borrows the schema, texts and parameters that it was made from. */
typedef struct {
    RT_VEC(struct rt_assignment) list;
    rt_columns columns; /* The whole columns that change. */
} rt_assignments;

/* Adds the items of the struct `values`, whose payloads it stages. */
ramet_status rt_assign_values(rt_assignments *set, const rt_destination *destination,
                              const ramet_value *values, ramet_error *err);
/* Adds the items of a struct of texts, and checks them. Takes their parameters from the front of
 * the selection's. */
ramet_status rt_assign_expressions(rt_assignments *set, const rt_schema *schema,
                                   const ramet_value *expressions, ramet_selection *selection,
                                   ramet_error *err);
void rt_assignments_release(rt_assignments *set);

/* The rt_values_fn whose context they are. An expression is read anew under the schema that the
 * rows have, as a filter is. RAMET_INVALID from the stream names the row that it failed on. */
ramet_status rt_assigned_values(const void *assignments, rt_rows rows, const rt_columns *columns,
                                const rt_destination *destination, rt_stream **out,
                                ramet_error *err);

#endif
