/* Columns that grow by one value at a time.
 *
 * An appender is an unshared column that is not canonical yet: its validity bitmap ends after its
 * last null, and a dictionary keeps plain values in its child. Drop it with rt_unref(), which is
 * all that may follow a failure. */
#ifndef RT_ARROW_APPENDER_H
#define RT_ARROW_APPENDER_H

#include "arrow/column.h"

/* An empty appender, with room for the `expected` rows as far as their size is known. */
ramet_status rt_appender_new(const rt_type *type, size_t expected, rt_column **out,
                             ramet_error *err);
/* Converts as rt_column_from_values() does. NULL is a null. */
ramet_status rt_appender_add(rt_column *appender, const rt_field *field, const ramet_value *value,
                             ramet_error *err);
/* Takes the appender, also on failure. Passes on a `status` that is a failure already. */
ramet_status rt_appender_finish(rt_column *appender, ramet_status status, rt_column **out,
                                ramet_error *err);

/* Errors that conversions of values and of columns share. Both give RAMET_INVALID. */
ramet_status rt_unknown_field(const rt_type *type, const char *noun, const char *name,
                              ramet_error *err);
ramet_status rt_null_refused(const rt_type *type, ramet_error *err);

#endif
