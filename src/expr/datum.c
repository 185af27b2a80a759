#include "expr/datum.h"

#include <math.h>

#include "base/text.h"

const char *rt_kind_name(rt_kind kind) {
    static const char *const names[] = {"NULL",        "a boolean", "an integer",  "a decimal",
                                        "a float",     "a double",  "text",        "JSON",
                                        "a blob",      "a date",    "a timestamp", "a time",
                                        "an interval", "a list",    "a struct",    "a map"};
    return names[kind];
}

const rt_type *rt_plain_type(const rt_type *type) {
    while (type->id == RT_DICTIONARY) type = type->children[0].type;
    return type;
}

static int64_t tick_ns(const rt_type *type) {
    if (type->id == RT_DATE32) return RT_DAY_NS;
    if (type->id == RT_DATE64) return rt_unit_ns(RAMET_MILLISECOND);
    return rt_is_integer(type->id) ? 1 : rt_unit_ns(type->unit);
}

static rt_kind kind_of(rt_type_id id) {
    if (rt_is_integer(id)) return RT_KIND_INT;
    if (rt_is_string(id)) return RT_KIND_TEXT;
    switch (id) {
    case RT_NULL: return RT_KIND_NULL;
    case RT_BOOL: return RT_KIND_BOOL;
    case RT_FLOAT16:
    case RT_FLOAT32: return RT_KIND_FLOAT;
    case RT_FLOAT64: return RT_KIND_DOUBLE;
    case RT_DECIMAL128:
    case RT_DECIMAL256: return RT_KIND_DECIMAL;
    case RT_DATE32:
    case RT_DATE64: return RT_KIND_DATE;
    case RT_TIME32:
    case RT_TIME64: return RT_KIND_TIME;
    case RT_TIMESTAMP: return RT_KIND_TIMESTAMP;
    case RT_DURATION: return RT_KIND_INTERVAL;
    case RT_LIST:
    case RT_LARGE_LIST:
    case RT_FIXED_LIST: return RT_KIND_LIST;
    case RT_STRUCT: return RT_KIND_STRUCT;
    case RT_MAP: return RT_KIND_MAP;
    default: return RT_KIND_BLOB;
    }
}

rt_sql_type rt_sql_type_of(const rt_type *type) {
    type = rt_plain_type(type);
    return (rt_sql_type){.kind = kind_of(type->id),
                         .precision = type->precision,
                         .scale = type->scale,
                         .tick_ns = tick_ns(type),
                         .zoned = type->zone != NULL,
                         .uuid = type->extension == RT_EXTENSION_UUID,
                         .json = type->extension == RT_EXTENSION_JSON,
                         .size = type->id == RT_FIXED_BINARY ? type->size : 0};
}

static inline rt_wide load_integer(const void *values, size_t row, size_t width, bool is_signed) {
    switch (width) {
    case 1: return is_signed ? ((const int8_t *)values)[row] : ((const uint8_t *)values)[row];
    case 2: return is_signed ? ((const int16_t *)values)[row] : ((const uint16_t *)values)[row];
    case 4:
        return is_signed ? (int64_t)((const int32_t *)values)[row]
                         : ((const uint32_t *)values)[row];
    default:
        return is_signed ? (rt_wide)((const int64_t *)values)[row]
                         : ((const uint64_t *)values)[row];
    }
}

rt_wide rt_stored_integer(const rt_column *column, size_t row) {
    const rt_type *type = column->type;
    bool is_signed = !rt_is_integer(type->id) || rt_is_signed(type->id);
    return load_integer(column->values.data, row, type->width, is_signed);
}

static double load_real(const void *values, size_t row, size_t width) {
    if (width == 2) return rt_half_to_float(((const uint16_t *)values)[row]);
    return width == 4 ? ((const float *)values)[row] : ((const double *)values)[row];
}

void rt_datum_read(const rt_column *column, size_t row, rt_datum *out) {
    out->kind = RT_KIND_NULL;
    if (!rt_column_valid(column, row)) return;
    while (column->type->id == RT_DICTIONARY) {
        row = rt_column_index(column, row);
        column = column->children[0];
    }
    const rt_type *type = column->type;
    const uint8_t *values = column->values.data;
    out->kind = kind_of(type->id);
    switch (out->kind) {
    case RT_KIND_NULL: break;
    case RT_KIND_BOOL: out->integer = rt_bit(values, row); break;
    case RT_KIND_INT: out->integer = rt_stored_integer(column, row); break;
    case RT_KIND_DECIMAL:
        out->exact = rt_exact_load(values + row * type->width, type->width, type->scale);
        break;
    case RT_KIND_FLOAT:
    case RT_KIND_DOUBLE: out->real = load_real(values, row, type->width); break;
    case RT_KIND_TEXT:
    case RT_KIND_BLOB:
        if (type->layout == RT_LAYOUT_BYTES) {
            out->bytes = rt_column_item(column, row);
        } else {
            out->bytes = values ? (rt_bytes){values + row * type->width, type->width} : rt_str("");
        }
        break;
    case RT_KIND_LIST:
    case RT_KIND_STRUCT:
    case RT_KIND_MAP:
        out->nested.column = column;
        out->nested.row = row;
        break;
    default: rt_datum_set(out, out->kind, rt_stored_integer(column, row) * tick_ns(type));
    }
}

size_t rt_datum_count(const rt_datum *nested) {
    const rt_column *column = nested->nested.column;
    if (!column) return nested->nested.count;
    return rt_column_start(column, nested->nested.row + 1) -
           rt_column_start(column, nested->nested.row);
}

void rt_datum_item(const rt_datum *nested, size_t index, rt_datum *out) {
    const rt_column *column = nested->nested.column;
    if (!column) {
        *out = nested->nested.items[index];
        return;
    }
    const rt_column *items = column->children[0];
    if (nested->kind == RT_KIND_MAP) items = items->children[0];
    rt_datum_read(items, rt_column_start(column, nested->nested.row) + index, out);
    if (out->kind && rt_items_are_bool8(column->type)) out->integer = out->integer != 0;
}

static bool time_of_value(const ramet_value *value, rt_kind kind, rt_datum *out) {
    if ((unsigned)value->as.time.unit > RAMET_NANOSECOND) return false;
    rt_datum_set(out, kind, (rt_wide)value->as.time.count * rt_unit_ns(value->as.time.unit));
    return true;
}

static rt_bytes bytes_of_value(const ramet_value *value) {
    return value->as.bytes.len ? (rt_bytes){value->as.bytes.data, value->as.bytes.len} : rt_str("");
}

bool rt_datum_of_value(const ramet_value *value, rt_datum *out) {
    switch (value->kind) {
    case RAMET_VALUE_NULL: out->kind = RT_KIND_NULL; return true;
    case RAMET_VALUE_BOOL: rt_datum_set(out, RT_KIND_BOOL, value->as.boolean); return true;
    case RAMET_VALUE_INT: rt_datum_set(out, RT_KIND_INT, value->as.integer); return true;
    case RAMET_VALUE_UINT: rt_datum_set(out, RT_KIND_INT, value->as.natural); return true;
    case RAMET_VALUE_FLOAT: *out = (rt_datum){RT_KIND_DOUBLE, .real = value->as.real}; return true;
    case RAMET_VALUE_STRING:
        *out = (rt_datum){RT_KIND_TEXT, .bytes = bytes_of_value(value)};
        return rt_utf8_valid(out->bytes);
    case RAMET_VALUE_BINARY:
        *out = (rt_datum){RT_KIND_BLOB, .bytes = bytes_of_value(value)};
        return true;
    case RAMET_VALUE_DECIMAL:
        out->kind = RT_KIND_DECIMAL;
        return rt_exact_parse(bytes_of_value(value), &out->exact);
    case RAMET_VALUE_DATE:
        rt_datum_set(out, RT_KIND_DATE, (rt_wide)value->as.integer * RT_DAY_NS);
        return true;
    case RAMET_VALUE_TIME: return time_of_value(value, RT_KIND_TIME, out);
    case RAMET_VALUE_TIMESTAMP: return time_of_value(value, RT_KIND_TIMESTAMP, out);
    case RAMET_VALUE_DURATION: return time_of_value(value, RT_KIND_INTERVAL, out);
    default: return false;
    }
}

void rt_datum_promote(rt_datum *datum, rt_kind kind) {
    rt_kind from = datum->kind;
    if (from >= kind || !rt_kind_is_number(from) || !rt_kind_is_number(kind)) return;
    datum->kind = kind;
    if (kind == RT_KIND_INT || from == RT_KIND_FLOAT) return;
    if (kind == RT_KIND_DECIMAL) {
        datum->exact = rt_exact_of(datum->integer, 0);
    } else if (from == RT_KIND_DECIMAL) {
        datum->real = rt_exact_real(&datum->exact, kind == RT_KIND_FLOAT);
    } else {
        datum->real = kind == RT_KIND_FLOAT ? (float)datum->integer : (double)datum->integer;
    }
}

static int compare_alike(const rt_datum *a, const rt_datum *b) {
    if (a->kind == RT_KIND_DECIMAL) return rt_exact_compare(&a->exact, &b->exact);
    if (rt_kind_is_bytes(a->kind)) return rt_bytes_compare(a->bytes, b->bytes);
    if (!rt_kind_is_real(a->kind)) return (a->integer > b->integer) - (a->integer < b->integer);
    if (isunordered(a->real, b->real)) return (isnan(a->real) != 0) - (isnan(b->real) != 0);
    return (a->real > b->real) - (a->real < b->real);
}

static int compare_lists(const rt_datum *a, const rt_datum *b) {
    size_t a_count = rt_datum_count(a);
    size_t b_count = rt_datum_count(b);
    for (size_t i = 0; i < a_count && i < b_count; i++) {
        rt_datum x;
        rt_datum y;
        rt_datum_item(a, i, &x);
        rt_datum_item(b, i, &y);
        int order = x.kind && y.kind ? rt_datum_compare(&x, &y) : !x.kind - !y.kind;
        if (order) return order;
    }
    return (a_count > b_count) - (a_count < b_count);
}

int rt_datum_compare(const rt_datum *a, const rt_datum *b) {
    if (a->kind == RT_KIND_LIST) return compare_lists(a, b);
    if (a->kind == b->kind) return compare_alike(a, b);
    rt_datum x = *a;
    rt_datum y = *b;
    rt_datum_promote(&x, b->kind);
    rt_datum_promote(&y, a->kind);
    return compare_alike(&x, &y);
}
