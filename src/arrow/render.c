/* Values as text: short for messages, and whole as JSON. */
#include <math.h>

#include "arrow/scalar.h"
#include "arrow/value.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"

enum { SHOWN_BYTES = 60, SHOWN_ITEMS = 8, SHOWN_DEPTH = 3 };

static rt_bytes bytes_of(const ramet_value *value) {
    return (rt_bytes){value->as.bytes.data, value->as.bytes.len};
}

static bool has_items(const ramet_value *value) {
    return value->kind >= RAMET_VALUE_LIST && value->kind <= RAMET_VALUE_NUMBERS;
}

static size_t item_count(const ramet_value *value) {
    if (value->kind != RAMET_VALUE_NUMBERS) return value->as.list.count;
    return rt_number_type(value->as.numbers.format) == RT_NULL ? 0 : value->as.numbers.count;
}

static ramet_value item_at(const ramet_value *value, size_t index) {
    if (value->kind != RAMET_VALUE_NUMBERS) return value->as.list.items[index];
    return rt_number_at(rt_number_type(value->as.numbers.format), value->as.numbers.data, index);
}

static void put_hex(rt_bytes bytes, rt_buf *text) {
    uint8_t *room = rt_buf_room(text, 2 * bytes.len + 1);
    if (!room) return;
    rt_hex_encode(bytes.data, bytes.len, (char *)room);
    text->len += 2 * bytes.len;
}

static void describe_text(rt_bytes bytes, bool quoted, rt_buf *text) {
    size_t len = rt_utf8_prefix((rt_bytes){bytes.data, RT_MIN(bytes.len, SHOWN_BYTES)});
    if (quoted) rt_put_u8(text, '"');
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = bytes.data[i];
        if (byte == '"' || byte == '\\') rt_put_u8(text, '\\');
        if (byte < 0x20 || byte == 0x7f) {
            rt_put_format(text, "\\x%02x", byte);
        } else {
            rt_put_u8(text, byte);
        }
    }
    rt_put_format(text, "%s%s", len < bytes.len ? "..." : "", quoted ? "\"" : "");
}

static void describe_scalar(const ramet_value *value, rt_buf *text) {
    char plain[RT_TIME_TEXT];
    switch (value->kind) {
    case RAMET_VALUE_BOOL: rt_put_format(text, "%s", value->as.boolean ? "true" : "false"); break;
    case RAMET_VALUE_INT: rt_put_format(text, "%" PRId64, value->as.integer); break;
    case RAMET_VALUE_UINT: rt_put_format(text, "%" PRIu64, value->as.natural); break;
    case RAMET_VALUE_FLOAT:
        rt_float_text(value->as.real, plain);
        rt_put_format(text, "%s%s", plain, strpbrk(plain, ".en") ? "" : ".0");
        break;
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_FILE:
        describe_text(bytes_of(value), value->kind != RAMET_VALUE_DECIMAL, text);
        break;
    case RAMET_VALUE_BINARY:
        rt_put_format(text, "x'");
        put_hex((rt_bytes){value->as.bytes.data, RT_MIN(value->as.bytes.len, SHOWN_BYTES / 2)},
                text);
        rt_put_format(text, "%s'", value->as.bytes.len > SHOWN_BYTES / 2 ? "..." : "");
        break;
    case RAMET_VALUE_DATE:
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_TIMESTAMP:
    case RAMET_VALUE_DURATION:
        rt_time_text(value, plain);
        rt_put_format(text, "%s", plain);
        break;
    case RAMET_VALUE_READER: rt_put_format(text, "<reader>"); break;
    case RAMET_VALUE_EXTERNAL:
        describe_text(rt_str(value->as.external.uri ? value->as.external.uri : ""), true, text);
        break;
    default: rt_put_format(text, "null");
    }
}

static void describe(const ramet_value *value, size_t depth, rt_buf *text) {
    if (!has_items(value)) {
        describe_scalar(value, text);
        return;
    }
    bool braces = value->kind == RAMET_VALUE_STRUCT || value->kind == RAMET_VALUE_MAP;
    size_t count = item_count(value);
    size_t shown = depth < SHOWN_DEPTH ? RT_MIN(count, SHOWN_ITEMS) : 0;
    rt_put_u8(text, braces ? '{' : '(');
    for (size_t i = 0; i < shown; i++) {
        ramet_value item = item_at(value, i);
        if (i) rt_put_format(text, "%s", value->kind == RAMET_VALUE_MAP && i % 2 ? ": " : ", ");
        if (value->kind == RAMET_VALUE_STRUCT && item.name) {
            describe_text(rt_str(item.name), false, text);
            rt_put_format(text, ": ");
        }
        describe(&item, depth + 1, text);
    }
    if (shown < count) rt_put_format(text, "%s...", shown ? ", " : "");
    rt_put_u8(text, braces ? '}' : ')');
}

void rt_value_describe(const ramet_value *value, rt_buf *text) {
    describe(value ? value : &(ramet_value){0}, 0, text);
}

static void json_scalar(const ramet_value *value, const char *name, rt_buf *json) {
    char plain[RT_TIME_TEXT];
    switch (value->kind) {
    case RAMET_VALUE_BOOL: rt_json_bool(json, name, value->as.boolean); break;
    case RAMET_VALUE_INT: rt_json_int(json, name, value->as.integer); break;
    case RAMET_VALUE_UINT: rt_json_uint(json, name, value->as.natural); break;
    case RAMET_VALUE_FLOAT:
        if (isfinite(value->as.real)) {
            rt_float_text(value->as.real, plain);
            rt_json_raw(json, name, plain);
        } else {
            rt_json_string(json, name,
                           isnan(value->as.real) ? "NaN"
                           : value->as.real < 0  ? "-Infinity"
                                                 : "Infinity");
        }
        break;
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_FILE: rt_json_text(json, name, bytes_of(value)); break;
    case RAMET_VALUE_BINARY:
        rt_json_raw(json, name, "\"");
        put_hex(bytes_of(value), json);
        rt_put_u8(json, '"');
        break;
    case RAMET_VALUE_DATE:
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_TIMESTAMP:
    case RAMET_VALUE_DURATION:
        rt_time_text(value, plain);
        rt_json_string(json, name, plain);
        break;
    case RAMET_VALUE_EXTERNAL: rt_json_string(json, name, value->as.external.uri); break;
    default: rt_json_string(json, name, NULL);
    }
}

static void json_value(const ramet_value *value, const char *name, size_t depth, rt_buf *json) {
    if (!has_items(value) || depth > RT_MAX_NESTING) {
        json_scalar(value, name, json);
        return;
    }
    bool named = value->kind == RAMET_VALUE_STRUCT;
    bool pairs = value->kind == RAMET_VALUE_MAP;
    size_t count = item_count(value);
    rt_json_open(json, name, named ? '{' : '[');
    for (size_t i = 0; i < (pairs ? count / 2 : count); i++) {
        ramet_value item = pairs ? (ramet_value){.kind = RAMET_VALUE_LIST,
                                                 .as.list = {value->as.list.items + 2 * i, 2}}
                                 : item_at(value, i);
        json_value(&item, !named ? NULL : item.name ? item.name : "", depth + 1, json);
    }
    rt_json_close(json, named ? '}' : ']');
}

void rt_value_json(const ramet_value *value, const char *name, rt_buf *json) {
    json_value(value ? value : &(ramet_value){0}, name, 0, json);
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
