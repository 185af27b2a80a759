/* The forms in which a scan gives a column with the least work, for itself and for an engine that
 * reads it: text and binary as a dictionary, and short decimals as unscaled 64-bit integers. */
#ifndef RT_READ_COMPACT_H
#define RT_READ_COMPACT_H

#include "segment/schema.h"

/* Gives those forms to the fields of `schema`, which describes `columns`, that `options` names. */
ramet_status rt_compact_schema(const rt_columns *columns, const ramet_read_options *options,
                               rt_field *schema, ramet_error *err);
/* Values, which may be a dictionary of their type, in the form whose type is `type`. */
ramet_status rt_compact(const rt_column *values, const rt_type *type, rt_column **out,
                        ramet_error *err);

#endif
