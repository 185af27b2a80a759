/* One field for the values of two. The fields of structs match by name, and those that only the
 * second has come last. A schema is a field too. */
#ifndef RT_ARROW_UNITE_H
#define RT_ARROW_UNITE_H

#include "arrow/type.h"

/* For inputs that drift: the narrowest field that rt_conform() takes both to, with the name of `a`.
 * RAMET_INVALID names the column and the types if there is none. Where no type holds every value of
 * both, as with int64 and double, or seconds and nanoseconds, rt_conform() refuses the values that
 * would change. */
ramet_status rt_field_unite(const rt_field *a, const rt_field *b, rt_field *out, ramet_error *err);

/* For stored rows: `stored`, widened as far as `given` needs and rt_type_widens() allows. */
ramet_status rt_field_grow(const rt_field *stored, const rt_field *given, rt_field *out,
                           ramet_error *err);

/* For two states of one column: a type that both widen to, or NULL if there is none. It is `a` or
 * `b` itself if that will do, and otherwise has the fields of both, each with its wider type. */
ramet_status rt_type_cover(const rt_type *a, const rt_type *b, const rt_type **out,
                           ramet_error *err);

#endif
