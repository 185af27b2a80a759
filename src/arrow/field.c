/* The stored form of fields (docs/format/values.md). */
#include "arrow/type.h"

#include "base/limits.h"

/* Consumers of an exported schema trust the count and the lengths. */
static bool metadata_valid(rt_bytes metadata) {
    rt_in pairs = rt_metadata_pairs(metadata);
    rt_bytes key;
    rt_bytes value;
    size_t count = 0;
    while (rt_metadata_next(&pairs, &key, &value)) count++;
    return !pairs.failed && (metadata.len == 0 || count == rt_load32(metadata.data));
}

void rt_type_encode(const rt_type *type, rt_buf *out) {
    rt_type_id id = type->id;
    rt_put_u8(out, id);
    if (rt_is_decimal(id)) {
        rt_put_u8(out, (uint8_t)type->precision);
        rt_put_u32(out, (uint32_t)type->scale);
    }
    if (id >= RT_TIME32 && id <= RT_DURATION) rt_put_u8(out, type->unit);
    if (id == RT_TIMESTAMP) rt_put_string(out, type->zone);
    if (id == RT_FIXED_BINARY || id == RT_FIXED_LIST) rt_put_u32(out, (uint32_t)type->size);
    if (id == RT_DICTIONARY) rt_put_u8(out, type->index);
    if (id == RT_DICTIONARY || id == RT_MAP) rt_put_u8(out, type->ordered);
    if (id >= RT_LIST) rt_put_varint(out, type->child_count);
    for (size_t i = 0; i < type->child_count; i++) rt_field_encode(&type->children[i], out);
}

void rt_field_encode(const rt_field *field, rt_buf *out) {
    rt_put_string(out, field->name);
    rt_put_u8(out, field->nullable);
    rt_put_bytes(out, field->metadata);
    rt_type_encode(field->type, out);
}

static ramet_status decode_field(rt_in *in, size_t depth, rt_field *out, ramet_error *err);

static ramet_status decode_type(rt_in *in, size_t depth, const rt_type **out, ramet_error *err) {
    rt_type_id id = rt_get_u8(in);
    rt_type parts = {.id = id};
    if (rt_is_decimal(id)) {
        parts.precision = rt_get_u8(in);
        parts.scale = (int32_t)rt_get_u32(in);
    }
    if (id >= RT_TIME32 && id <= RT_DURATION) parts.unit = rt_get_u8(in);
    if (id == RT_TIMESTAMP) {
        parts.zone = rt_get_string(in);
        if (!parts.zone) return rt_no_memory(err);
    }
    if (id == RT_FIXED_BINARY || id == RT_FIXED_LIST) parts.size = (int32_t)rt_get_u32(in);
    if (id == RT_DICTIONARY) parts.index = rt_get_u8(in);
    if (id == RT_DICTIONARY || id == RT_MAP) parts.ordered = rt_get_u8(in);
    size_t count = id >= RT_LIST && id <= RT_DICTIONARY ? rt_get_count(in, 4) : 0;
    if (depth > RT_MAX_NESTING || count > RT_MAX_FIELDS) rt_in_fail(in);

    ramet_status status = rt_in_status(in, "a stored type", err);
    rt_field *children = status == RAMET_OK && count ? rt_calloc(count, sizeof *children) : NULL;
    if (status == RAMET_OK && count && !children) status = rt_no_memory(err);
    parts.children = children;
    while (status == RAMET_OK && parts.child_count < count) {
        status = decode_field(in, depth + 1, &children[parts.child_count++], err);
    }
    if (status == RAMET_OK) status = rt_type_new(&parts, out, err);
    for (size_t i = 0; i < parts.child_count; i++) rt_field_release(&children[i]);
    rt_free(children);
    rt_free((void *)parts.zone);
    return status == RAMET_INVALID ? RAMET_CORRUPT : status;
}

static ramet_status decode_field(rt_in *in, size_t depth, rt_field *out, ramet_error *err) {
    char *name = rt_get_string(in);
    if (!name) return rt_no_memory(err);
    rt_field parts = {.name = name, .nullable = rt_get_u8(in)};
    parts.metadata = rt_get_bytes(in);
    if (!metadata_valid(parts.metadata)) rt_in_fail(in);
    ramet_status status = decode_type(in, depth, &parts.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&parts, out, err);
    rt_unref(parts.type);
    rt_free(name);
    return status;
}

ramet_status rt_field_decode(rt_in *in, rt_field *out, ramet_error *err) {
    return decode_field(in, 0, out, err);
}
