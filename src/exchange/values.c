#include "show/values.h"

#include "common/scalars.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void cli_add_json_string(cli_text *out, const char *text, size_t len) {
    cli_addc(out, '"');
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte == '"' || byte == '\\' || byte == '\n') {
            cli_addc(out, '\\');
            cli_addc(out, byte == '\n' ? 'n' : (char)byte);
        } else if (byte < 0x20 || byte == 0x7f) {
            cli_addf(out, "\\u%04x", byte);
        } else {
            cli_addc(out, (char)byte);
        }
    }
    cli_addc(out, '"');
}

void cli_add_size(cli_text *out, uint64_t bytes) {
    if (bytes < 1024) {
        cli_addf(out, "%" PRIu64 " B", bytes);
        return;
    }
    double size = (double)bytes / 1024;
    const char *prefix = "KMGTPE";
    for (; size >= 1024; prefix++) size /= 1024;
    cli_addf(out, "%.1f %ciB", size, *prefix);
}

/* The fewest digits that read back as the same number. */
static void add_real(cli_text *out, double real, bool narrow) {
    if (!isfinite(real)) {
        cli_adds(out, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
        return;
    }
    char digits[40];
    for (int precision = narrow ? 6 : 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        double back = strtod(digits, NULL);
        if (narrow ? (float)back == (float)real : back == real) break;
    }
    cli_adds(out, digits);
    if (!strpbrk(digits, ".e")) cli_adds(out, ".0");
}

static void add_fraction(cli_text *out, int64_t fraction, ramet_time_unit unit) {
    if (fraction == 0) return;
    int digits = 3 * (int)unit;
    for (; fraction % 1000 == 0; digits -= 3) fraction /= 1000;
    cli_addf(out, ".%0*" PRId64, digits, fraction);
}

static void add_calendar(cli_text *out, time_t seconds, bool date, bool clock) {
    struct tm parts;
    if (!gmtime_r(&seconds, &parts)) {
        cli_addf(out, "@%" PRId64, (int64_t)seconds);
        return;
    }
    if (date)
        cli_addf(out, "%04ld-%02d-%02d", parts.tm_year + 1900L, parts.tm_mon + 1, parts.tm_mday);
    if (date && clock) cli_addc(out, 'T');
    if (clock) cli_addf(out, "%02d:%02d:%02d", parts.tm_hour, parts.tm_min, parts.tm_sec);
}

static void add_time(cli_text *out, const ramet_value *value) {
    int64_t count = value->as.time.count, units = cli_units_per_second(value->as.time.unit);
    int64_t seconds = count / units, fraction = count % units;
    if (value->kind == RAMET_VALUE_DURATION) {
        cli_addf(out, "%sPT%" PRIu64, count < 0 ? "-" : "",
                 count < 0 ? -(uint64_t)seconds : (uint64_t)seconds);
        add_fraction(out, llabs(fraction), value->as.time.unit);
        cli_addc(out, 'S');
        return;
    }
    if (fraction < 0) seconds--, fraction += units;
    bool stamp = value->kind == RAMET_VALUE_TIMESTAMP;
    add_calendar(out, seconds, stamp, true);
    add_fraction(out, fraction, value->as.time.unit);
    if (stamp && value->as.time.zone) cli_addc(out, 'Z');
}

static double half_to_double(uint16_t half) {
    int exponent = (half >> 10) & 31, mantissa = half & 1023;
    double size = exponent == 0   ? ldexp(mantissa, -24)
                  : exponent < 31 ? ldexp(mantissa + 1024, exponent - 25)
                  : mantissa      ? NAN
                                  : INFINITY;
    return half >> 15 ? -size : size;
}

static ramet_value packed_number(const ramet_value *numbers, size_t index) {
    static const char formats[] = "cCsSiIlLefg";
    static const int widths[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
    char format = numbers->as.numbers.format;
    int width = widths[strchr(formats, format) - formats];
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } item = {0};
    memcpy(&item, (const char *)numbers->as.numbers.data + index * width, (size_t)width);
    if (strchr("CSIL", format)) return (ramet_value){RAMET_VALUE_UINT, .as.natural = item.bits};
    if (strchr("csil", format)) {
        int unused = 64 - 8 * width;
        return (ramet_value){RAMET_VALUE_INT,
                             .as.integer = (int64_t)(item.bits << unused) >> unused};
    }
    double real = format == 'e'   ? half_to_double((uint16_t)item.bits)
                  : format == 'f' ? item.narrow
                                  : item.wide;
    return (ramet_value){RAMET_VALUE_FLOAT, .as.real = real};
}

static const cli_type *child_type(const cli_type *type, size_t index) {
    type = type ? cli_type_values(type) : NULL;
    return type && (int64_t)index < type->n_children ? type->children[index] : NULL;
}

/* A map is a list of pairs, because its keys need be neither text nor distinct. */
static void add_nested(cli_text *out, const ramet_value *value, const cli_type *type) {
    bool is_struct = value->kind == RAMET_VALUE_STRUCT, is_map = value->kind == RAMET_VALUE_MAP;
    bool packed = value->kind == RAMET_VALUE_NUMBERS;
    size_t count = packed ? value->as.numbers.count : value->as.list.count;
    cli_addc(out, is_struct ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        ramet_value item = packed ? packed_number(value, i) : value->as.list.items[i];
        const cli_type *item_type = child_type(type, is_struct ? i : 0);
        if (i > 0) cli_addc(out, ',');
        if (is_struct) {
            cli_add_json_string(out, item.name, strlen(item.name));
            cli_addc(out, ':');
        }
        if (is_map && i % 2 == 0) cli_addc(out, '[');
        cli_add_json(out, &item, is_map ? child_type(item_type, i % 2) : item_type);
        if (is_map && i % 2 == 1) cli_addc(out, ']');
    }
    cli_addc(out, is_struct ? '}' : ']');
}

void cli_add_plain(cli_text *out, const ramet_value *value, const cli_type *type) {
    switch (value->kind) {
    case RAMET_VALUE_NULL: break;
    case RAMET_VALUE_BOOL: cli_adds(out, value->as.boolean ? "true" : "false"); break;
    case RAMET_VALUE_INT: cli_addf(out, "%" PRId64, value->as.integer); break;
    case RAMET_VALUE_UINT: cli_addf(out, "%" PRIu64, value->as.natural); break;
    case RAMET_VALUE_FLOAT:
        add_real(out, value->as.real, type && strchr("ef", cli_type_values(type)->format[0]));
        break;
    case RAMET_VALUE_BINARY: cli_add_base64(out, value->as.bytes.data, value->as.bytes.len); break;
    case RAMET_VALUE_DATE: add_calendar(out, value->as.integer * 86400, true, false); break;
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_TIMESTAMP:
    case RAMET_VALUE_DURATION: add_time(out, value); break;
    case RAMET_VALUE_LIST:
    case RAMET_VALUE_STRUCT:
    case RAMET_VALUE_MAP:
    case RAMET_VALUE_NUMBERS: add_nested(out, value, type); break;
    default: cli_add(out, value->as.bytes.data, value->as.bytes.len);
    }
}

void cli_add_json(cli_text *out, const ramet_value *value, const cli_type *type) {
    ramet_value_kind kind = value->kind;
    if (kind == RAMET_VALUE_NULL) {
        cli_adds(out, "null");
    } else if (kind == RAMET_VALUE_STRING || kind > RAMET_VALUE_NUMBERS) {
        cli_add_json_string(out, value->as.bytes.data, value->as.bytes.len);
    } else {
        bool quoted = kind == RAMET_VALUE_BINARY ||
                      (kind >= RAMET_VALUE_DATE && kind <= RAMET_VALUE_DURATION) ||
                      (kind == RAMET_VALUE_FLOAT && !isfinite(value->as.real));
        if (quoted) cli_addc(out, '"');
        cli_add_plain(out, value, type);
        if (quoted) cli_addc(out, '"');
    }
}
