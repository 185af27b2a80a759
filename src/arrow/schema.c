/* Fields to and from ArrowSchema. */
#include "arrow/bridge.h"

#include <stdlib.h>

#include "base/limits.h"
#include "base/text.h"

/* Format strings; for a type with parameters, the part before them. */
static const char *const FORMATS[RT_DICTIONARY] = {
    "n", "b",  "c",  "s",  "i",   "l",   "C",  "S",  "I",   "L",  "e",
    "f", "g",  "d:", "d:", "tdD", "tdm", "tt", "tt", "ts",  "tD", "u",
    "U", "vu", "z",  "Z",  "vz",  "w:",  "+l", "+L", "+w:", "+s", "+m"};
static const char UNIT_LETTERS[] = "smun";

static const char *unsupported_name(const char *format) {
    static const char *const NAMES[][2] = {{"+ud", "dense_union"},
                                           {"+us", "sparse_union"},
                                           {"tiM", "month_interval"},
                                           {"tiD", "day_time_interval"},
                                           {"tin", "month_day_nano_interval"},
                                           {"+vl", "list_view"},
                                           {"+vL", "large_list_view"},
                                           {"+r", "run_end_encoded"}};
    for (size_t i = 0; i < RT_COUNT(NAMES); i++) {
        if (strncmp(format, NAMES[i][0], strlen(NAMES[i][0])) == 0) return NAMES[i][1];
    }
    const char *bits = format[0] == 'd' ? strrchr(format, ',') : NULL;
    if (bits && strcmp(bits, ",32") == 0) return "decimal32";
    return bits && strcmp(bits, ",64") == 0 ? "decimal64" : format;
}

/* Reads up to `most` integers with commas between them. Gives their count, or 0 if malformed. */
static size_t parse_integers(const char *text, int32_t *numbers, size_t most) {
    for (size_t count = 0; count < most;) {
        char *end;
        long number = strtol(text, &end, 10);
        if (end == text || number < INT32_MIN || number > INT32_MAX) break;
        numbers[count++] = (int32_t)number;
        if (*end != ',') return *end ? 0 : count;
        text = end + 1;
    }
    return 0;
}

static bool parse_parameters(const char *text, rt_type *parts) {
    if (rt_is_decimal(parts->id)) {
        int32_t numbers[] = {0, 0, 128};
        size_t count = parse_integers(text, numbers, 3);
        parts->precision = numbers[0];
        parts->scale = numbers[1];
        return count >= 2 && numbers[2] == (parts->id == RT_DECIMAL128 ? 128 : 256);
    }
    if (parts->id == RT_FIXED_BINARY || parts->id == RT_FIXED_LIST)
        return parse_integers(text, &parts->size, 1);
    if (parts->id < RT_TIME32 || parts->id > RT_DURATION) return *text == '\0';
    const char *letter = *text ? strchr(UNIT_LETTERS, *text) : NULL;
    if (!letter) return false;
    parts->unit = (ramet_time_unit)(letter - UNIT_LETTERS);
    if (parts->id == RT_TIMESTAMP && text[1] == ':') parts->zone = text + 2;
    if (parts->id == RT_TIME32 && parts->unit >= RAMET_MICROSECOND) parts->id = RT_TIME64;
    return parts->zone || text[1] == '\0';
}

static ramet_status parse_format(const char *format, rt_type *parts, ramet_error *err) {
    for (rt_type_id id = RT_NULL; id < RT_DICTIONARY; id++) {
        if (FORMATS[id][0] != format[0]) continue;
        size_t len = strlen(FORMATS[id]);
        parts->id = id;
        if (strncmp(format, FORMATS[id], len) == 0 && parse_parameters(format + len, parts))
            return RAMET_OK;
    }
    return rt_fail(err, RAMET_UNSUPPORTED,
                   "the Arrow type %s is not supported; cast it to another type",
                   unsupported_name(format));
}

static ramet_status measure_metadata(const char *metadata, rt_bytes *out, ramet_error *err) {
    int32_t pairs = metadata ? (int32_t)rt_load32(metadata) : 0;
    size_t len = sizeof(int32_t);
    bool sound = pairs >= 0;
    for (int64_t i = 0; sound && i < 2 * (int64_t)pairs; i++) {
        uint32_t item = rt_load32(metadata + len);
        sound = item <= INT32_MAX;
        len += sizeof(int32_t) + item;
    }
    if (!sound) return rt_fail(err, RAMET_INVALID, "the metadata has a negative length");
    *out = (rt_bytes){(const uint8_t *)metadata, pairs ? len : 0};
    return RAMET_OK;
}

static ramet_status import_field(const struct ArrowSchema *schema, size_t depth, rt_field *out,
                                 ramet_error *err);

static ramet_status import_type(const struct ArrowSchema *schema, size_t depth, const rt_type **out,
                                ramet_error *err) {
    rt_type parts = {.ordered = schema->flags & ARROW_FLAG_MAP_KEYS_SORTED};
    ramet_status status = parse_format(schema->format, &parts, err);
    if (status != RAMET_OK) return status;
    struct ArrowSchema *const *sources = schema->children;
    size_t count = (size_t)schema->n_children;
    if (schema->dictionary) {
        parts.index = parts.id;
        parts.id = RT_DICTIONARY;
        parts.ordered = schema->flags & ARROW_FLAG_DICTIONARY_ORDERED;
        sources = &schema->dictionary;
        count = 1;
    }
    if (depth > RT_MAX_NESTING || count > RT_MAX_FIELDS) {
        return rt_fail(err, RAMET_INVALID, "a schema may have at most %d levels and %d fields",
                       RT_MAX_NESTING, RT_MAX_FIELDS);
    }
    rt_field *children = count ? rt_calloc(count, sizeof *children) : NULL;
    if (count && !children) return rt_no_memory(err);
    parts.children = children;
    parts.child_count = count;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = import_field(sources ? sources[i] : NULL, depth + 1, &children[i], err);
    }
    if (status == RAMET_OK) status = rt_type_new(&parts, out, err);
    for (size_t i = 0; i < count; i++) rt_field_release(&children[i]);
    rt_free(children);
    return status;
}

static ramet_status import_field(const struct ArrowSchema *schema, size_t depth, rt_field *out,
                                 ramet_error *err) {
    if (!schema || !schema->format || (depth == 0 && !schema->release)) {
        return rt_fail(err, RAMET_INVALID, "the Arrow schema is missing or was released");
    }
    rt_field parts = {.name = schema->name ? schema->name : "",
                      .nullable = schema->flags & ARROW_FLAG_NULLABLE};
    ramet_status status = rt_utf8_valid(rt_str(parts.name))
                              ? measure_metadata(schema->metadata, &parts.metadata, err)
                              : rt_fail(err, RAMET_INVALID, "the name is not valid UTF-8");
    if (status == RAMET_OK) status = import_type(schema, depth, &parts.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&parts, out, err);
    /* The outer names are enough to find it by, and leave room for the cause. */
    if (status != RAMET_OK && *parts.name && depth <= 4) {
        rt_error_prefix(err, "%s \"%.100s\"", depth <= 1 ? "column" : "field", parts.name);
    }
    rt_unref(parts.type);
    return status;
}

ramet_status rt_field_import(const struct ArrowSchema *schema, rt_field *out, ramet_error *err) {
    return import_field(schema, 0, out, err);
}

static void put_format(const rt_type *type, rt_buf *text) {
    rt_type_id id = type->id == RT_DICTIONARY ? type->index : type->id;
    rt_put(text, FORMATS[id], strlen(FORMATS[id]));
    if (rt_is_decimal(id))
        rt_put_format(text, "%d,%d%s", type->precision, type->scale,
                      id == RT_DECIMAL256 ? ",256" : "");
    if (id >= RT_TIME32 && id <= RT_DURATION) rt_put_u8(text, (uint8_t)UNIT_LETTERS[type->unit]);
    if (id == RT_TIMESTAMP) rt_put_format(text, ":%s", type->zone ? type->zone : "");
    if (id == RT_FIXED_BINARY || id == RT_FIXED_LIST) rt_put_format(text, "%d", type->size);
    rt_put_u8(text, 0);
}

/* What one exported node owns. A consumer may move a child out, so each has its own. */
typedef struct {
    rt_buf text; /* Metadata, name and format. */
    size_t child_count;
    struct ArrowSchema children[]; /* Pointers to them follow. */
} exported_schema;

static void release_schema(struct ArrowSchema *schema) {
    exported_schema *owned = schema->private_data;
    for (size_t i = 0; i < owned->child_count; i++) {
        if (owned->children[i].release) owned->children[i].release(&owned->children[i]);
    }
    rt_buf_release(&owned->text);
    rt_free(owned);
    schema->release = NULL;
}

ramet_status rt_field_export(const rt_field *field, struct ArrowSchema *out, ramet_error *err) {
    const rt_type *type = field->type;
    size_t count = type->child_count;
    exported_schema *owned = rt_calloc(1, sizeof *owned + count * (sizeof *out + sizeof out));
    if (!owned) return rt_no_memory(err);
    owned->child_count = count;
    struct ArrowSchema schema = {.release = release_schema, .private_data = owned};
    struct ArrowSchema **pointers = (struct ArrowSchema **)(owned->children + count);
    const char *name = field->name ? field->name : "";
    rt_put(&owned->text, field->metadata.data, field->metadata.len);
    rt_put(&owned->text, name, strlen(name) + 1);
    put_format(type, &owned->text);
    ramet_status status = rt_buf_status(&owned->text, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        pointers[i] = &owned->children[i];
        status = rt_field_export(&type->children[i], pointers[i], err);
    }
    if (status != RAMET_OK) {
        release_schema(&schema);
        return status;
    }
    const char *text = (const char *)owned->text.data;
    schema.metadata = field->metadata.len ? text : NULL;
    schema.name = text + field->metadata.len;
    schema.format = schema.name + strlen(name) + 1;
    schema.flags = field->nullable ? ARROW_FLAG_NULLABLE : 0;
    if (type->id == RT_DICTIONARY) {
        schema.dictionary = owned->children;
        if (type->ordered) schema.flags |= ARROW_FLAG_DICTIONARY_ORDERED;
    } else {
        schema.children = pointers;
        schema.n_children = (int64_t)count;
        if (type->ordered) schema.flags |= ARROW_FLAG_MAP_KEYS_SORTED;
    }
    *out = schema;
    return RAMET_OK;
}
