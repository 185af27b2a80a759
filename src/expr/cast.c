#include "expr/cast.h"

#include <math.h>

#include "expr/json.h"
#include "expr/strings.h"
#include "expr/times.h"

const rt_sql_type *rt_sql_type_named(rt_bytes name) {
    static const struct {
        const char *names;
        rt_sql_type type;
    } types[] = {
        {"boolean bool", {.kind = RT_KIND_BOOL}},
        {"tinyint int1", {RT_KIND_INT, .bits = 8}},
        {"smallint int2 int16", {RT_KIND_INT, .bits = 16}},
        {"integer int int4 int32", {RT_KIND_INT, .bits = 32}},
        {"bigint long int8 int64", {RT_KIND_INT, .bits = 64}},
        {"hugeint", {.kind = RT_KIND_INT}},
        {"utinyint uint8", {RT_KIND_INT, .bits = 8, .is_unsigned = true}},
        {"usmallint uint16", {RT_KIND_INT, .bits = 16, .is_unsigned = true}},
        {"uinteger uint32", {RT_KIND_INT, .bits = 32, .is_unsigned = true}},
        {"ubigint uint64", {RT_KIND_INT, .bits = 64, .is_unsigned = true}},
        {"decimal numeric", {RT_KIND_DECIMAL, .precision = 18, .scale = 3}},
        {"float real float4", {.kind = RT_KIND_FLOAT}},
        {"double float8", {.kind = RT_KIND_DOUBLE}},
        {"varchar text string", {.kind = RT_KIND_TEXT}},
        {"json", {.kind = RT_KIND_JSON}},
        {"blob bytea binary varbinary", {.kind = RT_KIND_BLOB}},
        {"uuid", {RT_KIND_BLOB, .uuid = true, .size = RT_UUID_BYTES}},
        {"date", {.kind = RT_KIND_DATE}},
        {"time", {RT_KIND_TIME, .tick_ns = 1000}},
        {"time_ns", {RT_KIND_TIME, .tick_ns = 1}},
        {"timestamp datetime timestamp_us", {RT_KIND_TIMESTAMP, .tick_ns = 1000}},
        {"timestamp_s", {RT_KIND_TIMESTAMP, .tick_ns = RT_SECOND_NS}},
        {"timestamp_ms", {RT_KIND_TIMESTAMP, .tick_ns = 1000000}},
        {"timestamp_ns", {RT_KIND_TIMESTAMP, .tick_ns = 1}},
        {"timestamptz", {RT_KIND_TIMESTAMP, .tick_ns = 1000, .zoned = true}},
        {"interval", {.kind = RT_KIND_INTERVAL}},
    };
    for (size_t i = 0; i < RT_COUNT(types); i++) {
        if (rt_word_among(name, types[i].names)) return &types[i].type;
    }
    return NULL;
}

bool rt_cast_exists(rt_kind from, rt_kind to) {
    if (rt_kind_is_nested(from) || rt_kind_is_nested(to)) return false;
    if (from == RT_KIND_NULL || from == to || rt_kind_is_text(from)) return true;
    if (to == RT_KIND_TEXT) return from != RT_KIND_INTERVAL;
    if (rt_kind_is_number(from)) return rt_kind_is_number(to);
    if (from == RT_KIND_TIMESTAMP && to == RT_KIND_TIME) return true;
    return rt_kind_is_instant(from) && rt_kind_is_instant(to);
}

/* ---- From text ---- */

static rt_bytes trim(rt_bytes text) {
    while (text.len && rt_is_space(text.data[text.len - 1])) text.len--;
    while (text.len && rt_is_space(text.data[0])) text = (rt_bytes){text.data + 1, text.len - 1};
    return text;
}

static bool parse_number(rt_bytes text, rt_kind to, rt_datum *out) {
    if (to == RT_KIND_BOOL) {
        rt_datum_set(out, RT_KIND_BOOL, rt_word_among(text, "true t yes y 1"));
        return out->integer || rt_word_among(text, "false f no n 0");
    }
    out->kind = RT_KIND_DECIMAL;
    if (rt_exact_parse(text, &out->exact)) return true;
    bool above = rt_word_among(text, "inf +inf infinity +infinity");
    bool below = rt_word_among(text, "-inf -infinity");
    *out = (rt_datum){RT_KIND_DOUBLE, .real = above ? INFINITY : below ? -INFINITY : NAN};
    return above || below || rt_word_among(text, "nan +nan -nan");
}

/* The text up to the zone that follows its time of day. */
static rt_bytes without_zone(rt_bytes text) {
    const uint8_t *colon = memchr(text.data, ':', text.len);
    if (!colon) return text;
    size_t len = (size_t)(colon - text.data);
    while (len < text.len &&
           (rt_is_digit(text.data[len]) || text.data[len] == ':' || text.data[len] == '.')) {
        len++;
    }
    return (rt_bytes){text.data, len};
}

static bool parse_time(rt_bytes text, const rt_sql_type *to, rt_datum *out) {
    ramet_value value;
    if (to->kind == RT_KIND_TIME && rt_clock_parse(text, &value)) {
        return rt_datum_of_value(&value, out);
    }
    if (text.len > 4 && rt_word_among((rt_bytes){text.data + text.len - 3, 3}, "UTC")) {
        text = trim((rt_bytes){text.data, text.len - 3});
    }
    if (!rt_time_parse(text, &value)) return false;
    /* A type without a zone takes the clock as written. */
    if (!to->zoned && !rt_time_parse(without_zone(text), &value)) return false;
    return rt_datum_of_value(&value, out) && rt_cast_exists(out->kind, to->kind);
}

/* The text may lie in `scratch`. */
static bool parse_uuid(rt_bytes text, rt_buf *scratch, rt_datum *out) {
    uint8_t bytes[RT_UUID_BYTES];
    if (!rt_uuid_parse(text, bytes)) return false;
    scratch->len = 0;
    rt_put(scratch, bytes, sizeof bytes);
    *out = (rt_datum){RT_KIND_BLOB, .bytes = rt_scratch_bytes(scratch)};
    return true;
}

/* Reads \xHH escapes. The result is no longer than the text, which may lie in `scratch`. */
static bool parse_blob(rt_bytes text, rt_buf *scratch, rt_datum *out) {
    scratch->len = 0;
    uint8_t *dst = text.data == scratch->data ? scratch->data : rt_buf_room(scratch, text.len);
    if (!dst) return false;
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++) {
        int32_t byte = text.data[i];
        if (byte == '\\') {
            if (text.len - i < 4 || text.data[i + 1] != 'x') return false;
            byte = rt_hex_number(text.data + i + 2, 2);
            if (byte < 0) return false;
            i += 3;
        }
        dst[len++] = (uint8_t)byte;
    }
    *out = (rt_datum){RT_KIND_BLOB, .bytes = {dst, len}};
    return true;
}

/* Gives a value that cast_value() can finish. */
static bool parse(rt_datum *datum, const rt_sql_type *to, rt_buf *scratch) {
    rt_bytes text = datum->bytes;
    if (datum->kind == RT_KIND_JSON) {
        text = trim(text);
        if (rt_kind_is_number(to->kind) && rt_word_among(text, "true false")) {
            return parse_number(text, RT_KIND_BOOL, datum);
        }
        if (to->kind == RT_KIND_INT && strcmp(rt_json_type(text), "DOUBLE") == 0) {
            bool number = parse_number(text, RT_KIND_DOUBLE, datum);
            rt_datum_promote(datum, RT_KIND_DOUBLE);
            return number;
        }
        if (!rt_json_unquote(text, scratch, &text)) return false;
    }
    if (to->kind == RT_KIND_BLOB) return (to->uuid ? parse_uuid : parse_blob)(text, scratch, datum);
    if (rt_kind_is_number(to->kind)) return parse_number(trim(text), to->kind, datum);
    if (to->kind == RT_KIND_INTERVAL) return rt_interval_parse(trim(text), datum);
    return parse_time(trim(text), to, datum);
}

/* ---- To text ---- */

static bool put_time(const rt_datum *datum, rt_buf *text) {
    rt_wide days = rt_wide_quotient(datum->integer, RT_DAY_NS);
    int64_t clock = (int64_t)(datum->integer - days * RT_DAY_NS);
    int seconds = (int)(clock / RT_SECOND_NS);
    int fraction = (int)(clock % RT_SECOND_NS);
    if (days != (int64_t)days) return false;
    if (datum->kind != RT_KIND_TIME) {
        rt_date date = rt_date_of_days((int64_t)days);
        rt_put_format(text, "%04" PRId64 "-%02d-%02d", date.year, date.month, date.day);
    }
    if (datum->kind == RT_KIND_DATE) return true;
    if (datum->kind == RT_KIND_TIMESTAMP) rt_put_u8(text, ' ');
    rt_put_format(text, "%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
    int digits = 9;
    for (; fraction && fraction % 10 == 0; digits--) fraction /= 10;
    if (fraction) rt_put_format(text, ".%0*d", digits, fraction);
    return true;
}

static void put_blob(rt_bytes bytes, rt_buf *text) {
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = bytes.data[i];
        if (byte >= ' ' && byte <= '~' && !strchr("\\'\"", byte)) {
            rt_put_u8(text, byte);
        } else {
            rt_put_format(text, "\\x%02X", byte);
        }
    }
}

static void put_uuid(rt_bytes bytes, rt_buf *text) {
    for (size_t i = 0; i < bytes.len; i++) {
        if (i >= 4 && i <= 10 && i % 2 == 0) rt_put_u8(text, '-');
        rt_put_u8(text, "0123456789abcdef"[bytes.data[i] >> 4]);
        rt_put_u8(text, "0123456789abcdef"[bytes.data[i] & 15]);
    }
}

/* `style` has the zone and the UUID of the value's own type. */
static bool spell(rt_datum *datum, const rt_sql_type *style, rt_buf *text) {
    text->len = 0;
    if (datum->kind == RT_KIND_BOOL) {
        rt_put_format(text, "%s", datum->integer ? "true" : "false");
    } else if (rt_kind_is_real(datum->kind)) {
        rt_real_put(datum->real, datum->kind == RT_KIND_FLOAT, (rt_real_style){-4, 15, true}, text);
    } else if (rt_kind_is_number(datum->kind)) {
        rt_datum_promote(datum, RT_KIND_DECIMAL);
        rt_exact_put(&datum->exact, text);
    } else if (datum->kind == RT_KIND_BLOB) {
        (style->uuid ? put_uuid : put_blob)(datum->bytes, text);
    } else {
        if (!put_time(datum, text)) return false;
        if (style->zoned) rt_put(text, "+00", 3);
    }
    datum->bytes = rt_scratch_bytes(text);
    return true;
}

/* ---- Between numbers, and between times ---- */

static bool to_integer(rt_datum *datum, const rt_sql_type *to) {
    if (rt_kind_is_real(datum->kind)) {
        if (!(fabs(datum->real) < 0x1p127)) return false;
        datum->integer = (rt_wide)nearbyint(datum->real);
    } else if (datum->kind == RT_KIND_DECIMAL) {
        rt_exact exact = datum->exact;
        if (!rt_exact_rescale(&exact, 0, RT_ROUND_NEAREST)) return false;
        if (!rt_exact_digits(&exact, &datum->integer)) return false;
    }
    if (to->bits == 0) return true;
    rt_wide limit = (rt_wide)1 << (to->bits - !to->is_unsigned);
    return datum->integer < limit && datum->integer >= (to->is_unsigned ? 0 : -limit);
}

static bool to_decimal(rt_datum *datum, const rt_sql_type *to) {
    if (rt_kind_is_real(datum->kind)) {
        double scaled = round(datum->real * pow(10, to->scale));
        if (!isfinite(scaled)) return false;
        if (to->precision == 0) {
            datum->exact = rt_exact_shortest(datum->real, false);
        } else if (fabs(scaled) < 0x1p127) {
            datum->exact = rt_exact_of((rt_wide)scaled, to->scale);
        } else {
            datum->exact = rt_exact_shortest(datum->real, datum->kind == RT_KIND_FLOAT);
        }
    }
    rt_datum_promote(datum, RT_KIND_DECIMAL);
    return to->precision == 0 || (rt_exact_rescale(&datum->exact, to->scale, RT_ROUND_NEAREST) &&
                                  rt_exact_fits(&datum->exact, to->precision));
}

static bool to_float(rt_datum *datum) {
    bool finite = !rt_kind_is_real(datum->kind) || isfinite(datum->real);
    rt_datum_promote(datum, RT_KIND_FLOAT);
    datum->real = (float)datum->real;
    return !finite || isfinite(datum->real);
}

static rt_wide floor_to(rt_wide time, int64_t tick) { return rt_wide_quotient(time, tick) * tick; }

/* DuckDB cuts a time to microseconds, and then rounds it to any coarser unit. */
static rt_wide round_time(rt_wide time, const rt_sql_type *to) {
    if (to->tick_ns <= 1) return time;
    time = floor_to(time, 1000);
    if (to->kind == RT_KIND_TIME || to->zoned) return time;
    rt_wide half = time < 0 ? -to->tick_ns / 2 : to->tick_ns / 2;
    return (time + half) / to->tick_ns * to->tick_ns;
}

static bool cast_value(rt_datum *datum, const rt_sql_type *to) {
    static const rt_datum zero = {RT_KIND_INT, .integer = 0};
    switch (to->kind) {
    case RT_KIND_BOOL: datum->integer = rt_datum_compare(datum, &zero) != 0; return true;
    case RT_KIND_INT: return to_integer(datum, to);
    case RT_KIND_DECIMAL: return to_decimal(datum, to);
    case RT_KIND_FLOAT: return to_float(datum);
    case RT_KIND_DOUBLE: rt_datum_promote(datum, RT_KIND_DOUBLE); return true;
    case RT_KIND_DATE: datum->integer = floor_to(datum->integer, RT_DAY_NS); return true;
    case RT_KIND_TIME:
        if (datum->kind != RT_KIND_TIME) datum->integer -= floor_to(datum->integer, RT_DAY_NS);
        datum->integer = round_time(datum->integer, to);
        return true;
    case RT_KIND_TIMESTAMP: datum->integer = round_time(datum->integer, to); return true;
    case RT_KIND_BLOB: return !to->uuid || datum->bytes.len == RT_UUID_BYTES;
    default: return true;
    }
}

void rt_cast(rt_datum *datum, const rt_sql_type *to, rt_buf *scratch) {
    if (datum->kind == RT_KIND_NULL) return;
    bool from_text = rt_kind_is_text(datum->kind);
    bool fits = false;
    if (to->kind == RT_KIND_JSON) {
        fits = rt_json_document(datum->bytes).len > 0;
    } else if (to->kind == RT_KIND_TEXT) {
        fits = from_text || spell(datum, to, scratch);
    } else {
        fits = (!from_text || parse(datum, to, scratch)) && cast_value(datum, to);
    }
    datum->kind = fits ? to->kind : RT_KIND_NULL;
}
