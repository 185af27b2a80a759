/* The types that values ask for. */
#ifndef RT_ARROW_INFER_H
#define RT_ARROW_INFER_H

#include "arrow/type.h"

/* What `stored` lacks to hold `values`, as the second argument of rt_field_grow(): the fields that
 * it does not have, types for its null ones, and wider ones for numbers that do not fit. The rest
 * is left out, or is of the null type. New values get the types that pyarrow would give them.
 * RAMET_INVALID, naming the row, if no one type holds them. */
ramet_status rt_field_wanted(const rt_field *stored, const ramet_value *values, size_t count,
                             rt_field *out, ramet_error *err);

#endif
