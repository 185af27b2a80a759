/* Converting single values to and from the bytes of a type. */
#ifndef RT_ARROW_SCALAR_H
#define RT_ARROW_SCALAR_H

#include "arrow/column.h"

typedef enum {
    RT_FITS,
    RT_WRONG_KIND, /* No such value suits the type. */
    RT_WOULD_LOSE  /* This one is out of range, too exact, of another size, or not UTF-8. */
} rt_fit;

/* Writes type->width bytes, for a number, decimal or temporal type. */
rt_fit rt_scalar_store(const rt_type *type, const ramet_value *value, uint8_t *dst);
/* For a string, binary or fixed binary type. Sets `out` unless the kind is wrong. */
rt_fit rt_scalar_bytes(const rt_type *type, const ramet_value *value, rt_bytes *out);
/* RAMET_INVALID, with a message that names the value and the type. */
ramet_status rt_misfit(rt_fit fit, const ramet_value *value, const rt_type *type, ramet_error *err);

/* Item `index` of an array of integers or floats, which need not be aligned. */
ramet_value rt_number_at(rt_type_id id, const uint8_t *items, size_t index);
/* Converts such an array. Gives the index of the first item that does not fit, or `count`. Items
 * whose bit in `valid`, which may be NULL, is clear always fit. */
size_t rt_numbers_convert(rt_type_id from, const uint8_t *src, const uint8_t *valid, size_t count,
                          rt_type_id to, uint8_t *dst);

enum { RT_FLOAT_TEXT = 32 };
/* Short text that reads back as `value`, whatever the locale. */
void rt_float_text(double value, char text[RT_FLOAT_TEXT]);

enum { RT_DECIMAL_DIGITS = 80 };

/* digits * 10^exponent. The digits neither start nor end with a zero, and zero has none. */
typedef struct {
    bool negative;
    int64_t exponent;
    size_t count;
    char digits[RT_DECIMAL_DIGITS];
} rt_decimal;

/* From an integer, a float, or the text of a decimal or string. */
rt_fit rt_decimal_of(const ramet_value *value, rt_decimal *out);
/* From the bytes of a decimal type, and back. False if the type cannot hold it. */
rt_decimal rt_decimal_load(const rt_type *type, const uint8_t *src);
bool rt_decimal_store(const rt_decimal *decimal, const rt_type *type, uint8_t *dst);
/* Text with `scale` places, for a decimal that has no more. NULL if memory ran out. */
char *rt_decimal_text(const rt_decimal *decimal, int32_t scale, rt_arena *arena);

enum { RT_DAY_SECONDS = 86400 };

static inline int64_t rt_per_second(ramet_time_unit unit) {
    static const int64_t COUNTS[] = {1, 1000, 1000000, 1000000000};
    return COUNTS[unit & 3];
}

static inline int64_t rt_floor_divide(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

/* False unless the count is exact in the other unit. */
static inline bool rt_time_convert(int64_t count, ramet_time_unit from, ramet_time_unit to,
                                   int64_t *out) {
    if (from <= to) return !__builtin_mul_overflow(count, rt_per_second(to - from), out);
    *out = count / rt_per_second(from - to);
    return count % rt_per_second(from - to) == 0;
}

/* Parses "HH:MM", with optional seconds and fraction, to a value of kind TIME. */
bool rt_clock_parse(rt_bytes text, ramet_value *out);

enum { RT_TIME_TEXT = 64 };
/* ISO 8601 for a date, time, timestamp or duration. */
void rt_time_text(const ramet_value *value, char text[RT_TIME_TEXT]);

#endif
