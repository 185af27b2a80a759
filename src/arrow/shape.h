/* Giving a column the type that a schema asks for. */
#ifndef RT_ARROW_SHAPE_H
#define RT_ARROW_SHAPE_H

#include "arrow/column.h"

/* True if every value of `from` is one of `to`: the same type, a wider integer, float, decimal or
 * offset, an integer to a float that holds it exactly, null to anything, or such changes and
 * added nullability inside lists, structs, maps and dictionaries. The fields of structs match by
 * name, and `to` may have more, which are nullable. */
bool rt_type_widens(const rt_type *from, const rt_type *to);
/* Whether such a widening adds or moves a field of some struct. */
bool rt_type_gains_fields(const rt_type *from, const rt_type *to);

/* Stored rows as `field` wants them: `stored` itself if it has that type, or widened. If `stored`
 * is NULL the column did not exist then, and the result is `length` copies of the one row of
 * `fallback` (widened too), or nulls without one; RAMET_CORRUPT if `field` allows neither. */
ramet_status rt_shape(const rt_column *stored, size_t length, const rt_field *field,
                      const rt_column *fallback, rt_column **out, ramet_error *err);

/* A user's column as `field` wants it: any conversion that loses nothing for these values, and
 * rounding between floats. Struct fields match by name. Checks nullability at every level.
 * RAMET_INVALID says what did not fit, and sets `bad_row` unless the type itself cannot fit. */
ramet_status rt_conform(const rt_column *column, const rt_field *field, rt_column **out,
                        size_t *bad_row, ramet_error *err);

#endif
