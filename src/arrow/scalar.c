#include "arrow/scalar.h"

#include <math.h>

#include "arrow/value.h"
#include "base/text.h"

enum { DOUBLE_DIGITS = 17 };

static rt_fit fits_if(bool condition) { return condition ? RT_FITS : RT_WOULD_LOSE; }

rt_fit rt_exact_of_value(const ramet_value *value, rt_exact *out) {
    bool whole = true;
    switch (value->kind) {
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_STRING: {
        rt_bytes text = {value->as.bytes.data, value->as.bytes.len};
        return rt_exact_parse_all(text, out, &whole) ? fits_if(whole) : RT_WRONG_KIND;
    }
    case RAMET_VALUE_INT: *out = rt_exact_of(value->as.integer, 0); return RT_FITS;
    case RAMET_VALUE_UINT: *out = rt_exact_of(value->as.natural, 0); return RT_FITS;
    case RAMET_VALUE_FLOAT:
        if (!isfinite(value->as.real)) return RT_WOULD_LOSE;
        *out = rt_exact_shortest(value->as.real, false);
        return RT_FITS;
    default: return RT_WRONG_KIND;
    }
}

static rt_fit decimal_magnitude(const ramet_value *value, bool *negative, uint64_t *magnitude) {
    rt_exact exact;
    rt_wide whole;
    rt_fit fit = rt_exact_of_value(value, &exact);
    if (fit != RT_FITS) return fit;
    if (!rt_exact_store(&exact, sizeof whole, 38, 0, (uint8_t *)&whole)) return RT_WOULD_LOSE;
    *negative = whole < 0;
    rt_wide size = *negative ? -whole : whole;
    *magnitude = (uint64_t)size;
    return fits_if(size <= UINT64_MAX);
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
    rt_exact exact;
    rt_fit fit = rt_exact_of_value(value, &exact);
    if (fit != RT_FITS) return fit;
    size_t digits = rt_exact_spell(&exact).count;
    *out = digits ? rt_exact_real(&exact, false) : 0;
    return fits_if(digits <= DOUBLE_DIGITS && !isinf(*out) && (*out != 0 || digits == 0));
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
    if (type->extension == RT_EXTENSION_BOOL8 && value->kind == RAMET_VALUE_BOOL) {
        *dst = value->as.boolean;
        return RT_FITS;
    }
    if (rt_is_integer(type->id)) return store_integer(type, value, dst);
    if (rt_is_float(type->id)) return store_float(type, value, dst);
    if (!rt_is_decimal(type->id)) return store_temporal(type, value, dst);
    rt_exact exact;
    rt_fit fit = rt_exact_of_value(value, &exact);
    if (fit != RT_FITS) return fit;
    return fits_if(rt_exact_store(&exact, type->width, type->precision, type->scale, dst));
}

bool rt_uuid_parse(rt_bytes text, uint8_t out[RT_UUID_BYTES]) {
    static const char DIGITS[] = "0123456789abcdefABCDEF";
    size_t braces = text.len > 1 && text.data[0] == '{' && text.data[text.len - 1] == '}';
    size_t count = 0;
    for (size_t i = braces; i < text.len - braces; i++) {
        if (text.data[i] == '-') continue;
        const char *digit = memchr(DIGITS, text.data[i], sizeof DIGITS - 1);
        if (!digit || count / 2 == RT_UUID_BYTES) return false;
        uint8_t number = (uint8_t)(digit - DIGITS - (digit - DIGITS > 15 ? 6 : 0));
        out[count / 2] = (uint8_t)(count % 2 ? out[count / 2] | number : number << 4);
        count++;
    }
    return count / 2 == RT_UUID_BYTES;
}

rt_fit rt_scalar_bytes(const rt_type *type, const ramet_value *value, uint8_t room[RT_UUID_BYTES],
                       rt_bytes *out) {
    if (value->kind != RAMET_VALUE_STRING && value->kind != RAMET_VALUE_BINARY)
        return RT_WRONG_KIND;
    *out = (rt_bytes){value->as.bytes.data, value->as.bytes.len};
    if (type->extension == RT_EXTENSION_UUID && value->kind == RAMET_VALUE_STRING &&
        rt_uuid_parse(*out, room)) {
        *out = (rt_bytes){room, RT_UUID_BYTES};
    }
    if (type->id == RT_FIXED_BINARY) return fits_if(out->len == type->width);
    return fits_if(!rt_is_string(type->id) || rt_utf8_valid(*out));
}
