/* Converting single values to and from the bytes of a type. */
#ifndef RT_ARROW_SCALAR_H
#define RT_ARROW_SCALAR_H

#include "arrow/calendar.h"
#include "arrow/decimal.h"
#include "arrow/value.h"

typedef enum {
    RT_FITS,
    RT_WRONG_KIND, /* No such value suits the type. */
    RT_WOULD_LOSE  /* This one is out of range, too exact, of another size, or not UTF-8. */
} rt_fit;

/* Writes type->width bytes, for a number, decimal or temporal type. */
rt_fit rt_scalar_store(const rt_type *type, const ramet_value *value, uint8_t *dst);

enum { RT_UUID_BYTES = 16 };
/* Reads 32 hexadecimal digits, with any hyphens, and perhaps in braces. */
bool rt_uuid_parse(rt_bytes text, uint8_t out[RT_UUID_BYTES]);
/* For a string, binary or fixed binary type. Sets `out` unless the kind is wrong. A UUID that is
 * given as text goes in `room`. */
rt_fit rt_scalar_bytes(const rt_type *type, const ramet_value *value, uint8_t room[RT_UUID_BYTES],
                       rt_bytes *out);
/* RAMET_INVALID, with a message that names the value and the type. */
ramet_status rt_misfit(rt_fit fit, const ramet_value *value, const rt_type *type, ramet_error *err);

static inline double rt_float_at(const uint8_t *items, size_t width, size_t index) {
    if (width == 2) return rt_half_to_float((uint16_t)rt_uint_at(items, 2, index));
    if (width == 4) {
        float single;
        memcpy(&single, items + index * 4, 4);
        return single;
    }
    double real;
    memcpy(&real, items + index * 8, 8);
    return real;
}

/* Item `index` of an array of integers or floats, which need not be aligned. */
ramet_value rt_number_at(rt_type_id id, const uint8_t *items, size_t index);
/* Converts such an array. Gives the index of the first item that does not fit, or `count`. Items
 * whose bit in `valid`, which may be NULL, is clear always fit. */
size_t rt_numbers_convert(rt_type_id from, const uint8_t *src, const uint8_t *valid, size_t count,
                          rt_type_id to, uint8_t *dst);

enum { RT_FLOAT_TEXT = 32 };
/* Short text that reads back as `value`, whatever the locale. */
void rt_float_text(double value, char text[RT_FLOAT_TEXT]);

/* From an integer, a float, or the text of a decimal or string. */
rt_fit rt_exact_of_value(const ramet_value *value, rt_exact *out);

#endif
