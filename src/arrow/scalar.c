#include "arrow/scalar.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/value.h"
#include "base/text.h"

enum { DOUBLE_DIGITS = 17 };

static rt_fit fits_if(bool condition) { return condition ? RT_FITS : RT_WOULD_LOSE; }

static rt_fit decimal_magnitude(const ramet_value *value, bool *negative, uint64_t *magnitude) {
    rt_decimal decimal;
    rt_fit fit = rt_decimal_of(value, &decimal);
    if (fit != RT_FITS) return fit;
    if (decimal.exponent < 0) return RT_WOULD_LOSE;
    *negative = decimal.negative;
    for (size_t i = 0; i < decimal.count + (size_t)decimal.exponent; i++) {
        unsigned digit = i < decimal.count ? decimal.digits[i] - '0' : 0;
        if (__builtin_mul_overflow(*magnitude, 10, magnitude) ||
            __builtin_add_overflow(*magnitude, digit, magnitude)) {
            return RT_WOULD_LOSE;
        }
    }
    return RT_FITS;
}

/* The sign and size of a whole number. Both start as zero. */
static rt_fit whole_number(const ramet_value *value, bool *negative, uint64_t *magnitude) {
    switch (value->kind) {
    case RAMET_VALUE_INT:
        *negative = value->as.integer < 0;
        *magnitude = *negative ? -(uint64_t)value->as.integer : (uint64_t)value->as.integer;
        return RT_FITS;
    case RAMET_VALUE_UINT: *magnitude = value->as.natural; return RT_FITS;
    case RAMET_VALUE_FLOAT: {
        double size = fabs(value->as.real);
        if (!(size < 0x1p64)) return RT_WOULD_LOSE;
        *negative = value->as.real < 0;
        *magnitude = (uint64_t)size;
        return fits_if((double)*magnitude == size);
    }
    case RAMET_VALUE_DECIMAL: return decimal_magnitude(value, negative, magnitude);
    default: return RT_WRONG_KIND;
    }
}

static rt_fit store_integer(const rt_type *type, const ramet_value *value, uint8_t *dst) {
    bool negative = false;
    uint64_t magnitude = 0;
    rt_fit fit = whole_number(value, &negative, &magnitude);
    if (fit != RT_FITS) return fit;
    uint64_t most = UINT64_MAX >> (64 - 8 * type->width);
    rt_uint_set(dst, type->width, 0, negative ? -magnitude : magnitude);
    return fits_if(rt_is_signed(type->id) ? magnitude <= most / 2 + negative
                                          : !negative && magnitude <= most);
}

/* Gives what was stored, after rounding. */
static double store_rounded(rt_type_id id, double real, uint8_t *dst) {
    if (id == RT_FLOAT16) {
        uint16_t half = rt_half_from_double(real);
        memcpy(dst, &half, sizeof half);
        return rt_half_to_float(half);
    }
    if (id == RT_FLOAT32) {
        float single = (float)real;
        memcpy(dst, &single, sizeof single);
        return single;
    }
    memcpy(dst, &real, sizeof real);
    return real;
}

/* A decimal passes if it has no more digits than a double prints with. */
static rt_fit decimal_to_double(const ramet_value *value, double *out) {
    rt_decimal decimal;
    rt_fit fit = rt_decimal_of(value, &decimal);
    if (fit != RT_FITS) return fit;
    if (decimal.count > DOUBLE_DIGITS) return RT_WOULD_LOSE;
    char text[RT_DECIMAL_DIGITS + 32];
    (void)snprintf(text, sizeof text, "%s0%.*se%" PRId64, decimal.negative ? "-" : "",
                   (int)decimal.count, decimal.digits, decimal.exponent);
    *out = strtod(text, NULL);
    return fits_if(!isinf(*out) && (*out != 0 || decimal.count == 0));
}

static rt_fit store_float(const rt_type *type, const ramet_value *value, uint8_t *dst) {
    if (value->kind == RAMET_VALUE_FLOAT || value->kind == RAMET_VALUE_DECIMAL) {
        double real = value->as.real;
        rt_fit fit = value->kind == RAMET_VALUE_FLOAT ? RT_FITS : decimal_to_double(value, &real);
        return fit == RT_FITS ? fits_if(!isinf(store_rounded(type->id, real, dst)) || isinf(real))
                              : fit;
    }
    bool negative = false;
    uint64_t magnitude = 0;
    rt_fit fit = whole_number(value, &negative, &magnitude);
    if (fit != RT_FITS) return fit;
    double stored =
        fabs(store_rounded(type->id, negative ? -(double)magnitude : (double)magnitude, dst));
    return fits_if(stored < 0x1p64 && (uint64_t)stored == magnitude);
}

static rt_fit store_time(const rt_type *type, const ramet_value *value, ramet_value_kind kind,
                         uint8_t *dst) {
    int64_t count = 0;
    if (value->kind == RAMET_VALUE_DATE && kind == RAMET_VALUE_TIMESTAMP) {
        if (__builtin_mul_overflow(value->as.integer, RT_DAY_SECONDS * rt_per_second(type->unit),
                                   &count))
            return RT_WOULD_LOSE;
    } else if (value->kind != kind || (unsigned)value->as.time.unit > RAMET_NANOSECOND) {
        return RT_WRONG_KIND;
    } else if (!rt_time_convert(value->as.time.count, value->as.time.unit, type->unit, &count)) {
        return RT_WOULD_LOSE;
    }
    rt_uint_set(dst, type->width, 0, (uint64_t)count);
    return fits_if(kind != RAMET_VALUE_TIME ||
                   (count >= 0 && count < RT_DAY_SECONDS * rt_per_second(type->unit)));
}

static rt_fit store_date(const rt_type *type, const ramet_value *value, uint8_t *dst) {
    int64_t count = value->as.integer;
    if (value->kind == RAMET_VALUE_TIMESTAMP) {
        int64_t day = RT_DAY_SECONDS * rt_per_second(value->as.time.unit);
        if (value->as.time.count % day) return RT_WOULD_LOSE;
        count = value->as.time.count / day;
    } else if (value->kind != RAMET_VALUE_DATE) {
        return RT_WRONG_KIND;
    }
    bool fits = type->id == RT_DATE32
                    ? count == (int32_t)count
                    : !__builtin_mul_overflow(count, RT_DAY_SECONDS * 1000, &count);
    rt_uint_set(dst, type->width, 0, (uint64_t)count);
    return fits_if(fits);
}

static rt_fit store_temporal(const rt_type *type, const ramet_value *value, uint8_t *dst) {
    bool clock = type->id == RT_TIME32 || type->id == RT_TIME64;
    ramet_value parsed;
    if (value->kind == RAMET_VALUE_STRING) {
        rt_bytes text = {value->as.bytes.data, value->as.bytes.len};
        if (!(clock ? rt_clock_parse(text, &parsed) : rt_time_parse(text, &parsed)))
            return RT_WRONG_KIND;
        value = &parsed;
    }
    if (type->id == RT_DATE32 || type->id == RT_DATE64) return store_date(type, value, dst);
    ramet_value_kind kind = type->id == RT_DURATION ? RAMET_VALUE_DURATION : RAMET_VALUE_TIMESTAMP;
    return store_time(type, value, clock ? RAMET_VALUE_TIME : kind, dst);
}

rt_fit rt_scalar_store(const rt_type *type, const ramet_value *value, uint8_t *dst) {
    if (rt_is_integer(type->id)) return store_integer(type, value, dst);
    if (rt_is_float(type->id)) return store_float(type, value, dst);
    if (!rt_is_decimal(type->id)) return store_temporal(type, value, dst);
    rt_decimal decimal;
    rt_fit fit = rt_decimal_of(value, &decimal);
    return fit == RT_FITS ? fits_if(rt_decimal_store(&decimal, type, dst)) : fit;
}

rt_fit rt_scalar_bytes(const rt_type *type, const ramet_value *value, rt_bytes *out) {
    if (value->kind != RAMET_VALUE_STRING && value->kind != RAMET_VALUE_BINARY)
        return RT_WRONG_KIND;
    *out = (rt_bytes){value->as.bytes.data, value->as.bytes.len};
    if (type->id == RT_FIXED_BINARY) return fits_if(out->len == type->width);
    return fits_if(!rt_is_string(type->id) || rt_utf8_valid(*out));
}

static const char *kind_name(ramet_value_kind kind) {
    static const char *const NAMES[] = {
        "value", "boolean", "integer",           "integer",  "float", "string", "bytes", "decimal",
        "date",  "time",    "timestamp",         "duration", "list",  "struct", "map",   "list",
        "file",  "stream",  "external reference"};
    return NAMES[(unsigned)kind < RT_COUNT(NAMES) ? kind : 0];
}

ramet_status rt_misfit(rt_fit fit, const ramet_value *value, const rt_type *type,
                       ramet_error *err) {
    rt_buf text = {0};
    rt_value_describe(value, &text);
    rt_short_text shown = rt_short_text_of(&text);
    rt_short_text wanted = rt_type_name(type);
    if (fit == RT_WRONG_KIND) {
        return rt_fail(err, RAMET_INVALID, "expected %s, got the %s %s%s", wanted.text,
                       kind_name(value->kind), shown.text,
                       type->id == RT_NULL ? "; widen the column to give it a type" : "");
    }
    if (rt_is_string(type->id))
        return rt_fail(err, RAMET_INVALID, "expected %s, but %s is not valid UTF-8", wanted.text,
                       shown.text);
    return rt_fail(err, RAMET_INVALID, "the %s %s does not fit %s", kind_name(value->kind),
                   shown.text, wanted.text);
}
