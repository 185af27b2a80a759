#include "arrow/type.h"

#include "base/limits.h"
#include "base/text.h"

/* So many references that no sequence of calls drops the last. */
#define PLAIN(type_id, type_layout, ...)                                                           \
    [type_id] = {                                                                                  \
        .object = {.refs = SIZE_MAX / 2}, .id = type_id, .layout = type_layout, __VA_ARGS__}
#define FIXED(type_id, ...) PLAIN(type_id, RT_LAYOUT_FIXED, __VA_ARGS__)

static rt_type plain_types[RT_TYPE_COUNT] = {
    PLAIN(RT_NULL, RT_LAYOUT_NULL, .width = 0),
    PLAIN(RT_BOOL, RT_LAYOUT_BITS, .width = 0),
    FIXED(RT_INT8, .width = 1),
    FIXED(RT_INT16, .width = 2),
    FIXED(RT_INT32, .width = 4),
    FIXED(RT_INT64, .width = 8),
    FIXED(RT_UINT8, .width = 1),
    FIXED(RT_UINT16, .width = 2),
    FIXED(RT_UINT32, .width = 4),
    FIXED(RT_UINT64, .width = 8),
    FIXED(RT_FLOAT16, .width = 2),
    FIXED(RT_FLOAT32, .width = 4),
    FIXED(RT_FLOAT64, .width = 8),
    FIXED(RT_DECIMAL128, .width = 16, .precision = 38),
    FIXED(RT_DECIMAL256, .width = 32, .precision = 76),
    FIXED(RT_DATE32, .width = 4),
    FIXED(RT_DATE64, .width = 8),
    FIXED(RT_TIME32, .width = 4),
    FIXED(RT_TIME64, .width = 8, .unit = RAMET_MICROSECOND),
    FIXED(RT_TIMESTAMP, .width = 8),
    FIXED(RT_DURATION, .width = 8),
    PLAIN(RT_STRING, RT_LAYOUT_BYTES, .width = 4),
    PLAIN(RT_LARGE_STRING, RT_LAYOUT_BYTES, .width = 8),
    PLAIN(RT_STRING_VIEW, RT_LAYOUT_BYTES, .width = 8),
    PLAIN(RT_BINARY, RT_LAYOUT_BYTES, .width = 4),
    PLAIN(RT_LARGE_BINARY, RT_LAYOUT_BYTES, .width = 8),
    PLAIN(RT_BINARY_VIEW, RT_LAYOUT_BYTES, .width = 8),
    FIXED(RT_FIXED_BINARY, .width = 0),
    PLAIN(RT_LIST, RT_LAYOUT_LIST, .width = 4),
    PLAIN(RT_LARGE_LIST, RT_LAYOUT_LIST, .width = 8),
    PLAIN(RT_FIXED_LIST, RT_LAYOUT_FIXED_LIST, .width = 0),
    PLAIN(RT_STRUCT, RT_LAYOUT_STRUCT, .width = 0),
    PLAIN(RT_MAP, RT_LAYOUT_LIST, .width = 4),
    PLAIN(RT_DICTIONARY, RT_LAYOUT_DICTIONARY, .has_dictionary = true),
};

const rt_type *rt_type_of(rt_type_id id) { return &plain_types[id]; }

static const char NUMBER_FORMATS[] = "csilCSILefg";

char rt_number_format(rt_type_id id) { return NUMBER_FORMATS[id - RT_INT8]; }

rt_type_id rt_number_type(char format) {
    const char *found = format ? strchr(NUMBER_FORMATS, format) : NULL;
    return found ? (rt_type_id)(RT_INT8 + (found - NUMBER_FORMATS)) : RT_NULL;
}

void rt_field_release(rt_field *field) {
    rt_free((void *)field->name);
    rt_unref(field->type);
    rt_free((void *)field->metadata.data);
    *field = (rt_field){0};
}

static void destroy_type(void *object) {
    rt_type *type = object;
    for (size_t i = 0; i < type->child_count; i++) rt_field_release((rt_field *)&type->children[i]);
    rt_free((void *)type->zone);
    rt_free((void *)type->parameters);
}

/* Copies the parameters that the type has. Gives what is wrong with them, or NULL. */
static const char *take_parameters(const rt_type *from, rt_type *type) {
    switch (type->id) {
    case RT_DECIMAL128:
    case RT_DECIMAL256:
        if (from->precision < 1 || from->precision > type->precision) return "decimal precision";
        if (from->scale < -1000 || from->scale > 1000) return "decimal scale";
        type->precision = from->precision;
        type->scale = from->scale;
        return NULL;
    case RT_TIME32:
    case RT_TIME64:
    case RT_TIMESTAMP:
    case RT_DURATION:
        type->unit = from->unit;
        if ((unsigned)from->unit > RAMET_NANOSECOND) return "time unit";
        if (type->id == RT_TIMESTAMP && from->zone && *from->zone) type->zone = from->zone;
        if (type->zone && !rt_utf8_valid(rt_str(type->zone))) return "time zone";
        return type->id == (from->unit < RAMET_MICROSECOND ? RT_TIME64 : RT_TIME32) ? "time unit"
                                                                                    : NULL;
    case RT_FIXED_BINARY:
    case RT_FIXED_LIST:
        type->size = from->size;
        if (type->id == RT_FIXED_BINARY) type->width = (size_t)from->size;
        return from->size < 0 ? "fixed size" : NULL;
    case RT_MAP: type->ordered = from->ordered; return NULL;
    case RT_DICTIONARY:
        if (!rt_is_integer(from->index)) return "dictionary index type";
        type->ordered = from->ordered;
        type->index = from->index;
        type->width = plain_types[from->index].width;
        return NULL;
    default: return NULL;
    }
}

/* Checks the children, and derives what depends on them. */
static ramet_status measure_children(const rt_type *from, rt_type *type, ramet_error *err) {
    size_t wanted = type->id == RT_STRUCT ? from->child_count : type->id >= RT_LIST;
    if (from->child_count != wanted) {
        return rt_fail(err, RAMET_INVALID, "a type that takes %zu children has %zu", wanted,
                       from->child_count);
    }
    for (size_t i = 0; i < wanted; i++) {
        const rt_type *child = from->children[i].type;
        if (type->id == RT_MAP && (child->id != RT_STRUCT || child->child_count != 2)) {
            return rt_fail(err, RAMET_INVALID, "a map's entries must be structs of key and value");
        }
        if (type->id == RT_DICTIONARY && child->id == RT_DICTIONARY) {
            return rt_fail(err, RAMET_UNSUPPORTED, "a dictionary of dictionaries is not supported");
        }
        type->depth = RT_MAX(type->depth, child->depth + 1);
        type->field_count += child->field_count + 1;
        type->has_dictionary |= child->has_dictionary;
    }
    if (type->depth > RT_MAX_NESTING || type->field_count > RT_MAX_FIELDS) {
        return rt_fail(err, RAMET_INVALID, "a type may have at most %d levels and %d fields",
                       RT_MAX_NESTING, RT_MAX_FIELDS);
    }
    return RAMET_OK;
}

static ramet_status copy_map_entries(rt_field entries, rt_field *out, ramet_error *err) {
    rt_field pair[] = {entries.type->children[0], entries.type->children[1]};
    pair[0].nullable = false;
    entries.nullable = false;
    ramet_status status = rt_struct_type(pair, 2, &entries.type, err);
    if (status != RAMET_OK) return status;
    status = rt_field_copy(&entries, out, err);
    rt_unref(entries.type);
    return status;
}

static ramet_status copy_child(rt_type_id parent, rt_field child, rt_field *out, ramet_error *err) {
    if (parent == RT_MAP) return copy_map_entries(child, out, err);
    if (parent == RT_DICTIONARY) {
        child.name = "";
        child.nullable = true;
    }
    return rt_field_copy(&child, out, err);
}

/* Without an extension, the result may be a static type. */
static ramet_status make_type(const rt_type *description, rt_extension extension,
                              const rt_type **out, ramet_error *err) {
    if ((unsigned)description->id >= RT_TYPE_COUNT) {
        return rt_fail(err, RAMET_UNSUPPORTED, "type number %u is unknown", description->id);
    }
    /* Member by member, because other threads may be counting references in the original. */
    const rt_type *plain = &plain_types[description->id];
    rt_type parts = {.object = {1, destroy_type},
                     .id = plain->id,
                     .layout = plain->layout,
                     .width = plain->width,
                     .precision = plain->precision,
                     .has_dictionary = plain->has_dictionary,
                     .extension = extension};
    const char *wrong = take_parameters(description, &parts);
    if (wrong) return rt_fail(err, RAMET_INVALID, "the %s is not valid", wrong);
    ramet_status status = measure_children(description, &parts, err);
    if (status != RAMET_OK) return status;
    size_t count = description->child_count;
    if (count == 0 && !extension && rt_type_equal(&parts, plain)) {
        *out = rt_ref(plain);
        return RAMET_OK;
    }

    rt_type *type = rt_calloc(1, sizeof *type + count * sizeof(rt_field));
    if (!type) return rt_no_memory(err);
    rt_field *children = (rt_field *)(type + 1);
    memcpy(type, &parts, sizeof parts);
    type->children = children;
    type->child_count = count;
    type->zone = parts.zone ? rt_strdup(parts.zone) : NULL;
    if (parts.zone && !type->zone) status = rt_no_memory(err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = copy_child(type->id, description->children[i], &children[i], err);
    }
    if (status == RAMET_OK) *out = rt_ref(type);
    rt_unref(type);
    return status;
}

ramet_status rt_type_new(const rt_type *description, const rt_type **out, ramet_error *err) {
    return make_type(description, RT_EXTENSION_NONE, out, err);
}

static rt_extension extension_of(const rt_field *field) {
    rt_bytes name = rt_metadata_find(field->metadata, "ARROW:extension:name");
    const rt_type *type = field->type;
    if (!name.data) return RT_EXTENSION_NONE;
    if (type->id == RT_FIXED_BINARY && type->size == 16 &&
        rt_bytes_equal(name, rt_str("arrow.uuid")))
        return RT_EXTENSION_UUID;
    if (type->id == RT_INT8 && rt_bytes_equal(name, rt_str("arrow.bool8")))
        return RT_EXTENSION_BOOL8;
    if (rt_is_string(type->id) && rt_bytes_equal(name, rt_str("arrow.json")))
        return RT_EXTENSION_JSON;
    if (type->id == RT_FIXED_LIST && rt_bytes_equal(name, rt_str("arrow.fixed_shape_tensor")))
        return RT_EXTENSION_TENSOR;
    return RT_EXTENSION_OTHER;
}

/* The field's type, with the extension that its metadata names. */
static ramet_status extended_type(const rt_field *field, const rt_type **out, ramet_error *err) {
    const rt_type *type = field->type;
    rt_extension extension = type && field->metadata.len ? extension_of(field) : RT_EXTENSION_NONE;
    bool tensor = extension == RT_EXTENSION_TENSOR;
    rt_bytes parameters =
        tensor ? rt_metadata_find(field->metadata, "ARROW:extension:metadata") : (rt_bytes){0};
    if (!type || (type->extension == extension &&
                  (!tensor || rt_bytes_equal(parameters, rt_str(type->parameters))))) {
        *out = rt_ref(type);
        return RAMET_OK;
    }
    ramet_status status = make_type(type, extension, out, err);
    if (status != RAMET_OK || !tensor) return status;
    ((rt_type *)*out)->parameters =
        rt_strndup(parameters.len ? (const char *)parameters.data : "", parameters.len);
    return (*out)->parameters ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_field_copy(const rt_field *field, rt_field *out, ramet_error *err) {
    rt_field copy = {rt_strdup(field->name ? field->name : ""), NULL, field->nullable, {0}};
    size_t len = field->metadata.len;
    if (len) copy.metadata = (rt_bytes){rt_memdup(field->metadata.data, len), len};
    ramet_status status = copy.name && (!len || copy.metadata.data)
                              ? extended_type(field, &copy.type, err)
                              : rt_no_memory(err);
    if (status == RAMET_OK) {
        *out = copy;
    } else {
        rt_field_release(&copy);
    }
    return status;
}

ramet_status rt_struct_type(const rt_field *fields, size_t count, const rt_type **out,
                            ramet_error *err) {
    return rt_type_new(&(rt_type){.id = RT_STRUCT, .children = fields, .child_count = count}, out,
                       err);
}

static bool same_text(const char *a, const char *b) {
    return a == b || strcmp(a ? a : "", b ? b : "") == 0;
}

bool rt_type_equal(const rt_type *a, const rt_type *b) {
    if (a == b) return true;
    if (a->id != b->id || a->size != b->size || a->precision != b->precision ||
        a->scale != b->scale || a->unit != b->unit || a->ordered != b->ordered ||
        a->index != b->index || a->child_count != b->child_count || !same_text(a->zone, b->zone)) {
        return false;
    }
    for (size_t i = 0; i < a->child_count; i++) {
        if (!rt_field_equal(&a->children[i], &b->children[i])) return false;
    }
    return true;
}

bool rt_field_equal(const rt_field *a, const rt_field *b) {
    return a->nullable == b->nullable && same_text(a->name, b->name) &&
           rt_bytes_equal(a->metadata, b->metadata) && rt_type_equal(a->type, b->type);
}

ptrdiff_t rt_type_find(const rt_type *type, const char *name) {
    for (size_t i = 0; i < type->child_count; i++) {
        if (strcmp(type->children[i].name, name) == 0) return (ptrdiff_t)i;
    }
    return -1;
}

ptrdiff_t rt_type_find_from(const rt_type *type, const char *name, size_t guess) {
    bool right = guess < type->child_count && strcmp(type->children[guess].name, name) == 0;
    return right ? (ptrdiff_t)guess : rt_type_find(type, name);
}

static const char *const NAMES[RT_TYPE_COUNT] = {"null",
                                                 "bool",
                                                 "int8",
                                                 "int16",
                                                 "int32",
                                                 "int64",
                                                 "uint8",
                                                 "uint16",
                                                 "uint32",
                                                 "uint64",
                                                 "halffloat",
                                                 "float",
                                                 "double",
                                                 "decimal128",
                                                 "decimal256",
                                                 "date32[day]",
                                                 "date64[ms]",
                                                 "time32",
                                                 "time64",
                                                 "timestamp",
                                                 "duration",
                                                 "string",
                                                 "large_string",
                                                 "string_view",
                                                 "binary",
                                                 "large_binary",
                                                 "binary_view",
                                                 "fixed_size_binary",
                                                 "list",
                                                 "large_list",
                                                 "fixed_size_list",
                                                 "struct",
                                                 "map",
                                                 "dictionary"};

static void describe_children(const rt_type *type, rt_buf *text) {
    rt_put_u8(text, '<');
    if (type->id == RT_DICTIONARY) {
        rt_put_format(text, "values=");
        rt_type_describe(type->children[0].type, text);
        rt_put_format(text, ", indices=%s, ordered=%d", NAMES[type->index], type->ordered);
    } else if (type->id == RT_MAP) {
        rt_type_describe(type->children[0].type->children[0].type, text);
        rt_put_format(text, ", ");
        rt_type_describe(type->children[0].type->children[1].type, text);
        if (type->ordered) rt_put_format(text, ", keys_sorted");
    } else {
        for (size_t i = 0; i < type->child_count; i++) {
            rt_put_format(text, "%s%s: ", i ? ", " : "", type->children[i].name);
            rt_type_describe(type->children[i].type, text);
            if (!type->children[i].nullable) rt_put_format(text, " not null");
        }
    }
    rt_put_u8(text, '>');
}

void rt_type_describe(const rt_type *type, rt_buf *text) {
    static const char *const UNITS[] = {"s", "ms", "us", "ns"};
    rt_put_format(text, "%s", NAMES[type->id]);
    if (type->id >= RT_LIST) describe_children(type, text);
    if (rt_is_decimal(type->id)) {
        rt_put_format(text, "(%d, %d)", type->precision, type->scale);
    } else if (type->id >= RT_TIME32 && type->id <= RT_DURATION) {
        rt_put_format(text, "[%s%s%s]", UNITS[type->unit], type->zone ? ", tz=" : "",
                      type->zone ? type->zone : "");
    } else if (type->id == RT_FIXED_BINARY || type->id == RT_FIXED_LIST) {
        rt_put_format(text, "[%d]", type->size);
    }
}

rt_short_text rt_short_text_of(rt_buf *text) {
    rt_short_text label = {{0}};
    size_t len = rt_utf8_prefix((rt_bytes){text->data, RT_MIN(text->len, sizeof label.text - 4)});
    rt_copy(label.text, text->data, len);
    if (len < text->len) memset(label.text + len, '.', 3);
    rt_buf_release(text);
    return label;
}

rt_short_text rt_type_name(const rt_type *type) {
    rt_buf text = {0};
    rt_type_describe(type, &text);
    return rt_short_text_of(&text);
}
