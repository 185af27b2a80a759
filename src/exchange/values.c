#include "exchange/values.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/scalar.h"
#include "exchange/scalars.h"

static void add_json_string(rt_buf *out, const char *text, size_t len) {
    rt_put_u8(out, '"');
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte == '"' || byte == '\\' || byte == '\n') {
            rt_put_u8(out, '\\');
            rt_put_u8(out, byte == '\n' ? 'n' : byte);
        } else if (byte < 0x20 || byte == 0x7f) {
            rt_put_format(out, "\\u%04x", byte);
        } else {
            rt_put_u8(out, byte);
        }
    }
    rt_put_u8(out, '"');
}

/* The fewest digits that read back as the same number. */
static void add_real(rt_buf *out, double real, bool narrow) {
    if (!isfinite(real)) {
        rt_put_chars(out, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
        return;
    }
    char digits[40];
    for (int precision = narrow ? 6 : 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        double back = strtod(digits, NULL);
        if (narrow ? (float)back == (float)real : back == real) break;
    }
    char *comma = strchr(digits, ',');
    if (comma) *comma = '.';
    rt_put_chars(out, digits);
    if (!strpbrk(digits, ".e")) rt_put_chars(out, ".0");
}

/* A fraction of a second gets as many groups of three digits as it needs. */
static void add_time(rt_buf *out, ramet_value value) {
    for (; value.kind != RAMET_VALUE_DATE && value.as.time.unit > RAMET_SECOND &&
           value.as.time.count % 1000 == 0;
         value.as.time.unit--) {
        value.as.time.count /= 1000;
    }
    char text[RT_TIME_TEXT];
    rt_time_text(&value, text);
    rt_put_chars(out, text);
}

static const rt_type *child_type(const rt_type *type, size_t index) {
    type = type ? rt_value_type(type) : NULL;
    return type && index < type->child_count ? type->children[index].type : NULL;
}

static const rt_type *field_type(const rt_type *type, const char *name, size_t guess) {
    if (!type || type->id != RT_STRUCT) return NULL;
    return child_type(type, (size_t)rt_type_find_from(type, name, guess));
}

/* A map is a list of pairs, because its keys need be neither text nor distinct. */
static void add_nested(rt_buf *out, const ramet_value *value, const rt_type *type) {
    bool is_struct = value->kind == RAMET_VALUE_STRUCT, is_map = value->kind == RAMET_VALUE_MAP;
    bool packed = value->kind == RAMET_VALUE_NUMBERS;
    size_t count = packed ? value->as.numbers.count : value->as.list.count;
    rt_put_u8(out, is_struct ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        ramet_value item = packed ? rt_number_at(rt_number_type(value->as.numbers.format),
                                                 value->as.numbers.data, i)
                                  : value->as.list.items[i];
        const rt_type *item_type = is_struct ? field_type(type, item.name, i) : child_type(type, 0);
        if (i > 0) rt_put_u8(out, ',');
        if (is_struct) {
            add_json_string(out, item.name, strlen(item.name));
            rt_put_u8(out, ':');
        }
        if (is_map && i % 2 == 0) rt_put_u8(out, '[');
        rt_put_json(out, &item, is_map ? child_type(item_type, i % 2) : item_type);
        if (is_map && i % 2 == 1) rt_put_u8(out, ']');
    }
    rt_put_u8(out, is_struct ? '}' : ']');
}

void rt_put_plain(rt_buf *out, const ramet_value *value, const rt_type *type) {
    switch (value->kind) {
    case RAMET_VALUE_NULL: break;
    case RAMET_VALUE_BOOL: rt_put_chars(out, value->as.boolean ? "true" : "false"); break;
    case RAMET_VALUE_INT: rt_put_format(out, "%" PRId64, value->as.integer); break;
    case RAMET_VALUE_UINT: rt_put_format(out, "%" PRIu64, value->as.natural); break;
    case RAMET_VALUE_FLOAT:
        add_real(out, value->as.real, type && rt_value_type(type)->width < sizeof(double));
        break;
    case RAMET_VALUE_BINARY: rt_put_base64(out, value->as.bytes.data, value->as.bytes.len); break;
    case RAMET_VALUE_DATE:
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_TIMESTAMP:
    case RAMET_VALUE_DURATION: add_time(out, *value); break;
    case RAMET_VALUE_LIST:
    case RAMET_VALUE_STRUCT:
    case RAMET_VALUE_MAP:
    case RAMET_VALUE_NUMBERS: add_nested(out, value, type); break;
    default: rt_put(out, value->as.bytes.data, value->as.bytes.len);
    }
}

void rt_put_json(rt_buf *out, const ramet_value *value, const rt_type *type) {
    ramet_value_kind kind = value->kind;
    if (kind == RAMET_VALUE_NULL) {
        rt_put_chars(out, "null");
    } else if (kind == RAMET_VALUE_STRING || kind > RAMET_VALUE_NUMBERS) {
        add_json_string(out, value->as.bytes.data, value->as.bytes.len);
    } else {
        bool quoted = kind == RAMET_VALUE_BINARY ||
                      (kind >= RAMET_VALUE_DATE && kind <= RAMET_VALUE_DURATION) ||
                      (kind == RAMET_VALUE_FLOAT && !isfinite(value->as.real));
        if (quoted) rt_put_u8(out, '"');
        rt_put_plain(out, value, type);
        if (quoted) rt_put_u8(out, '"');
    }
}
