#include "publish/types.h"

#include <stdio.h>

#include "base/json.h"
#include "blob/descriptor.h"
#include "format/parquet/schema.h"

enum { MAX_DIGITS = 38, UINT64_DIGITS = 20 };

static ramet_status refuse(const rt_type *type, const char *why, ramet_error *err) {
    return rt_fail(err, RAMET_UNSUPPORTED, "Iceberg has no type for %s: %s",
                   rt_type_name(type).text, why);
}

static ramet_status reference_type(const rt_type **out, ramet_error *err) {
    const rt_field fields[RT_REFERENCE_FIELDS] = {
        [RT_REFERENCE_URI] = {"uri", rt_type_of(RT_STRING), true, {0}},
        [RT_REFERENCE_OFFSET] = {"offset", rt_type_of(RT_INT64), true, {0}},
        [RT_REFERENCE_SIZE] = {"size", rt_type_of(RT_INT64), true, {0}},
        [RT_REFERENCE_DATA] = {"data", rt_type_of(RT_LARGE_BINARY), true, {0}}};
    return rt_struct_type(fields, RT_COUNT(fields), out, err);
}

static ramet_status decimal_type(const rt_type *type, const rt_type **out, ramet_error *err) {
    int64_t scale = RT_MAX(type->scale, 0);
    int64_t digits = RT_MAX((int64_t)type->precision - type->scale, 0) + scale;
    if (digits > MAX_DIGITS) return refuse(type, "its decimals have at most 38 digits", err);
    rt_type made = {.id = RT_DECIMAL128, .precision = (int32_t)digits, .scale = (int32_t)scale};
    return rt_type_new(&made, out, err);
}

static ramet_status leaf_type(const rt_type *type, const rt_type **out, ramet_error *err) {
    rt_type made = {.id = type->id};
    switch (type->id) {
    case RT_NULL: made.id = RT_STRING; break;
    case RT_INT8: made.id = type->extension == RT_EXTENSION_BOOL8 ? RT_BOOL : RT_INT32; break;
    case RT_INT16:
    case RT_UINT8:
    case RT_UINT16: made.id = RT_INT32; break;
    case RT_UINT32:
    case RT_DURATION: made.id = RT_INT64; break;
    case RT_UINT64: made = (rt_type){.id = RT_DECIMAL128, .precision = UINT64_DIGITS}; break;
    case RT_FLOAT16: made.id = RT_FLOAT32; break;
    case RT_DECIMAL128:
    case RT_DECIMAL256: return decimal_type(type, out, err);
    case RT_DATE64: made.id = RT_DATE32; break;
    case RT_TIME32:
    case RT_TIME64: made = (rt_type){.id = RT_TIME64, .unit = RAMET_MICROSECOND}; break;
    case RT_TIMESTAMP:
        made.unit = RAMET_MICROSECOND;
        made.zone = type->zone ? "UTC" : NULL;
        break;
    case RT_STRING_VIEW: made.id = RT_LARGE_STRING; break;
    case RT_BINARY_VIEW: made.id = RT_LARGE_BINARY; break;
    case RT_FIXED_BINARY:
        made.id = type->size ? RT_FIXED_BINARY : RT_BINARY;
        made.size = type->size;
        break;
    default: break;
    }
    return rt_type_new(&made, out, err);
}

static ramet_status nested_type(const rt_type *type, bool blob, const rt_type **out,
                                ramet_error *err) {
    if (type->child_count == 0) return refuse(type, "its structs need a field", err);
    rt_field *children = rt_calloc(type->child_count, sizeof *children);
    if (!children) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++)
        status = rt_published_field(&type->children[i], blob, &children[i], err);
    rt_type made = {.id = type->id, .child_count = type->child_count, .children = children};
    if (type->id == RT_FIXED_LIST) made.id = RT_LIST;
    if (status == RAMET_OK) status = rt_type_new(&made, out, err);
    for (size_t i = 0; i < type->child_count; i++) rt_field_release(&children[i]);
    rt_free(children);
    return status;
}

ramet_status rt_published_field(const rt_field *stored, bool blob, rt_field *out,
                                ramet_error *err) {
    const rt_type *type = stored->type;
    while (type->id == RT_DICTIONARY) type = type->children[0].type;
    rt_field field = {stored->name, NULL, stored->nullable || type->id == RT_NULL, {0}};
    rt_buf metadata = {0};
    if (type->extension == RT_EXTENSION_UUID) {
        rt_metadata_add(&metadata, rt_str("ARROW:extension:name"), rt_str("arrow.uuid"));
        rt_metadata_add(&metadata, rt_str("ARROW:extension:metadata"), rt_str(""));
        field.metadata = rt_buf_bytes(&metadata);
    }
    ramet_status status;
    if (blob && rt_is_descriptor(type)) {
        status = reference_type(&field.type, err);
    } else if (type->id == RT_STRUCT || rt_pq_is_list(type)) {
        status = nested_type(type, blob, &field.type, err);
    } else {
        status = leaf_type(type, &field.type, err);
    }
    if (status == RAMET_OK) status = rt_buf_status(&metadata, err);
    if (status == RAMET_OK) status = rt_field_copy(&field, out, err);
    rt_unref(field.type);
    rt_buf_release(&metadata);
    return status;
}

static void put_leaf(const rt_type *type, const char *name, rt_buf *json) {
    static const char *const NAMES[RT_TYPE_COUNT] = {
        [RT_BOOL] = "boolean",  [RT_INT32] = "int",           [RT_INT64] = "long",
        [RT_FLOAT32] = "float", [RT_FLOAT64] = "double",      [RT_DATE32] = "date",
        [RT_TIME64] = "time",   [RT_TIMESTAMP] = "timestamp", [RT_STRING] = "string",
        [RT_BINARY] = "binary", [RT_LARGE_STRING] = "string", [RT_LARGE_BINARY] = "binary"};
    char text[48] = "uuid";
    if (type->id == RT_DECIMAL128) {
        (void)snprintf(text, sizeof text, "decimal(%d, %d)", type->precision, type->scale);
    } else if (type->id != RT_FIXED_BINARY) {
        (void)snprintf(text, sizeof text, "%s%s", NAMES[type->id], type->zone ? "tz" : "");
    } else if (type->extension != RT_EXTENSION_UUID) {
        (void)snprintf(text, sizeof text, "fixed[%d]", type->size);
    }
    rt_json_string(json, name, text);
}

static void put_type(const rt_type *type, const char *name, const int32_t **ids, rt_buf *json);

/* The element of a list, or the key or the value of a map. */
static void put_member(const rt_field *field, const char *role, const int32_t **ids, rt_buf *json) {
    char name[32];
    (void)snprintf(name, sizeof name, "%s-id", role);
    rt_json_int(json, name, *(*ids)++);
    (void)snprintf(name, sizeof name, "%s-required", role);
    if (strcmp(role, "key") != 0) rt_json_bool(json, name, !field->nullable);
    put_type(field->type, role, ids, json);
}

static void put_type(const rt_type *type, const char *name, const int32_t **ids, rt_buf *json) {
    if (type->child_count == 0) {
        put_leaf(type, name, json);
        return;
    }
    rt_json_open(json, name, '{');
    if (type->id == RT_STRUCT) {
        rt_json_string(json, "type", "struct");
        rt_json_open(json, "fields", '[');
        for (size_t i = 0; i < type->child_count; i++)
            rt_published_field_json(&type->children[i], ids, json);
        rt_json_close(json, ']');
    } else if (type->id == RT_MAP) {
        rt_json_string(json, "type", "map");
        put_member(&type->children[0].type->children[0], "key", ids, json);
        put_member(&type->children[0].type->children[1], "value", ids, json);
    } else {
        rt_json_string(json, "type", "list");
        put_member(&type->children[0], "element", ids, json);
    }
    rt_json_close(json, '}');
}

void rt_published_field_json(const rt_field *published, const int32_t **ids, rt_buf *json) {
    rt_json_open(json, NULL, '{');
    rt_json_int(json, "id", *(*ids)++);
    rt_json_string(json, "name", published->name);
    rt_json_bool(json, "required", !published->nullable);
    put_type(published->type, "type", ids, json);
    rt_json_close(json, '}');
}

/* Whether it is one of Iceberg's own Parquet types, as pyarrow also reads it. */
static bool is_native_leaf(const rt_type *type) {
    switch (type->id) {
    case RT_DECIMAL128: return rt_pq_is_standard_decimal(type);
    case RT_TIME64:
    case RT_TIMESTAMP:
        return type->unit == RAMET_MICROSECOND && (!type->zone || strcmp(type->zone, "UTC") == 0);
    case RT_FIXED_BINARY: return type->size > 0;
    case RT_BOOL:
    case RT_FLOAT32:
    case RT_FLOAT64:
    case RT_DATE32: return true;
    default:
        return rt_is_signed(type->id) || (type->layout == RT_LAYOUT_BYTES && !rt_is_view(type->id));
    }
}

static bool is_promotion(const rt_type *from, const rt_type *to) {
    if (rt_is_signed(from->id)) return rt_is_signed(to->id) && from->width <= to->width;
    if (rt_is_float(from->id)) return rt_is_float(to->id) && from->width <= to->width;
    if (rt_is_string(from->id)) return rt_is_string(to->id);
    if (rt_is_binary(from->id)) return rt_is_binary(to->id);
    return from->id == to->id && from->size == to->size && from->scale == to->scale &&
           from->precision <= to->precision && !from->zone == !to->zone;
}

static bool children_are_taken(const rt_type *from, const rt_type *to, bool by_name) {
    for (size_t i = 0; i < from->child_count; i++) {
        const rt_field *child = &from->children[i];
        ptrdiff_t index = to && by_name ? rt_type_find_from(to, child->name, i) : (ptrdiff_t)i;
        if (index < 0 || !rt_readers_take(child, to ? &to->children[index] : NULL)) return false;
    }
    return from->child_count > 0;
}

bool rt_readers_take(const rt_field *stored, const rt_field *published) {
    const rt_type *from = stored->type;
    const rt_type *to = published ? published->type : NULL;
    if ((from->extension && from->extension != RT_EXTENSION_UUID) ||
        (to && (from->extension != to->extension || stored->nullable > published->nullable))) {
        return false;
    }
    switch (from->id) {
    case RT_STRUCT: return (!to || to->id == RT_STRUCT) && children_are_taken(from, to, true);
    case RT_MAP:
        return (!to || to->id == RT_MAP) &&
               children_are_taken(from->children[0].type, to ? to->children[0].type : NULL, false);
    case RT_FIXED_LIST:
    case RT_LIST:
    case RT_LARGE_LIST:
        /* Polars refuses a fixed list, but a file shows a nullable one as a plain list. */
        return (!to || (rt_pq_is_list(to) && to->id != RT_MAP)) &&
               (from->id != RT_FIXED_LIST || stored->nullable) &&
               children_are_taken(from, to, false);
    default:
        /* Spark builds a reader for each column of a file, and has none for times. */
        return to ? is_native_leaf(from) && is_promotion(from, to)
                  : is_native_leaf(from) && from->id != RT_TIME64;
    }
}
