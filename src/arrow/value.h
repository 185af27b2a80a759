/* Single values, into and out of columns. */
#ifndef RT_ARROW_VALUE_H
#define RT_ARROW_VALUE_H

#include "arrow/calendar.h"
#include "arrow/column.h"

/* Reads one row. The value points into the column and the arena, which only lists, structs, maps
 * and decimals use. A list of numbers without nulls comes as RAMET_VALUE_NUMBERS. `name` is NULL.
 */
ramet_status rt_column_value(const rt_column *column, size_t row, rt_arena *arena, ramet_value *out,
                             ramet_error *err);

/* A column of `values[0..count)`; a NULL pointer is a null. Converts as ramet.h describes, and
 * checks nullability at every level. RAMET_INVALID says what did not fit, and sets `bad_row`, which
 * may be NULL. This is the path of one-row commits, so it allocates little. */
ramet_status rt_column_from_values(const rt_field *field, const ramet_value *const *values,
                                   size_t count, rt_column **out, size_t *bad_row,
                                   ramet_error *err);

/* A deep copy that points only into the arena. */
ramet_status rt_value_copy(const ramet_value *value, rt_arena *arena, ramet_value *out,
                           ramet_error *err);
/* Roughly the bytes that it takes in a column. */
size_t rt_value_bytes(const ramet_value *value);
/* Whether there is a callback at any depth, so that they can be stored only once. */
bool rt_values_hold_reader(const ramet_value *values, size_t count);
/* Appends a short rendering for messages, such as `"cat"` or `(1, "a")`. */
void rt_value_describe(const ramet_value *value, rt_buf *text);
/* Writes it as base/json.h does: times as ISO text, bytes as hexadecimal. */
void rt_value_json(const ramet_value *value, const char *name, rt_buf *json);

float rt_half_to_float(uint16_t half);
uint16_t rt_half_from_double(double value);

/* What is known of a stretch of a column without reading it. */
typedef struct {
    size_t first; /* Within its row group. */
    size_t count;
    int64_t null_count; /* -1 if unknown. */
    /* Bounds on the values that are not null, in the type that they were written with. Either is of
     * kind NULL if unknown, as both are where a NaN occurs. Those of text may be shortened. */
    ramet_value min;
    ramet_value max;
} rt_zone;

#endif
