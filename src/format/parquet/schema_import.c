/* Reading a foreign file's schema elements as Arrow fields, by the rules that pyarrow follows. The
 * fields keep the file's structure and nullability, so its levels follow from them as ours do. */
#include "base/limits.h"
#include "base/text.h"
#include "format/format.h"
#include "format/parquet/schema.h"

enum { DECIMAL128_DIGITS = 38 };

typedef struct {
    const rt_pq_element *next;
    const rt_pq_element *end;
    rt_arena *arena;
    rt_pq_storage *storage; /* Of each leaf so far. */
    size_t leaf_count;
    const ramet_time_unit *units;
} parser;

static ramet_status bad_schema(const char *what, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "the Parquet schema has %s", what);
}

/* The element's logical type, or the one that its converted type stands for. */
static rt_pq_logical logical_of(const rt_pq_element *element) {
    rt_pq_logical logical = element->logical;
    if (logical.present || !RT_PQ_HAS(element, RT_PQ_ELEMENT_CONVERTED)) return logical;
    int64_t old = element->converted;
    int kind = 0;
    if (old >= RT_PQ_OLD_UINT8 && old < RT_PQ_OLD_JSON) {
        kind = RT_PQ_IS_INTEGER;
        logical.pair = (rt_pq_pair){0, 8 << (old - RT_PQ_OLD_UINT8) % 4, old >= RT_PQ_OLD_INT8};
    } else if (old >= RT_PQ_OLD_TIME_MILLIS && old < RT_PQ_OLD_UINT8) {
        kind = old < RT_PQ_OLD_TIMESTAMP_MILLIS ? RT_PQ_IS_TIME : RT_PQ_IS_TIMESTAMP;
        logical.time.utc = true;
        logical.time.unit.present = 1U << (RAMET_MILLISECOND + (old - RT_PQ_OLD_TIME_MILLIS) % 2);
    } else if (old == RT_PQ_OLD_DECIMAL) {
        kind = RT_PQ_IS_DECIMAL;
        logical.pair = (rt_pq_pair){0, element->scale, element->precision};
    }
    if (old == RT_PQ_OLD_UTF8) kind = RT_PQ_IS_STRING;
    if (old == RT_PQ_OLD_MAP || old == RT_PQ_OLD_MAP_ENTRIES) kind = RT_PQ_IS_MAP;
    if (old == RT_PQ_OLD_LIST) kind = RT_PQ_IS_LIST;
    if (old == RT_PQ_OLD_DATE) kind = RT_PQ_IS_DATE;
    if (old == RT_PQ_OLD_JSON) kind = RT_PQ_IS_JSON;
    logical.present = 1U << kind;
    return logical;
}

/* Changes `type` to what the annotation says, if that suits the physical type. */
static void annotate_integer(const rt_pq_logical *logical, bool wide, rt_type *type) {
    int64_t bits = logical->pair.first;
    uint32_t units = logical->time.unit.present;
    ramet_time_unit unit = units & 1U << RAMET_NANOSECOND    ? RAMET_NANOSECOND
                           : units & 1U << RAMET_MICROSECOND ? RAMET_MICROSECOND
                                                             : RAMET_MILLISECOND;
    bool known_unit = units & 1U << unit;
    if (RT_PQ_HAS(logical, RT_PQ_IS_INTEGER) &&
        (wide ? bits == 64 : bits == 8 || bits == 16 || bits == 32)) {
        type->id =
            (logical->pair.second ? RT_INT8 : RT_UINT8) + __builtin_ctzll((uint64_t)bits / 8);
    } else if (RT_PQ_HAS(logical, RT_PQ_IS_DATE) && !wide) {
        type->id = RT_DATE32;
    } else if (RT_PQ_HAS(logical, RT_PQ_IS_TIME) && known_unit &&
               wide == (unit != RAMET_MILLISECOND)) {
        *type = (rt_type){.id = wide ? RT_TIME64 : RT_TIME32, .unit = unit};
    } else if (RT_PQ_HAS(logical, RT_PQ_IS_TIMESTAMP) && known_unit && wide) {
        *type =
            (rt_type){.id = RT_TIMESTAMP, .unit = unit, .zone = logical->time.utc ? "UTC" : NULL};
    }
}

static rt_type leaf_type(const rt_pq_element *element) {
    static const rt_type_id bare[] = {RT_BOOL,    RT_INT32,   RT_INT64,  RT_TIMESTAMP,
                                      RT_FLOAT32, RT_FLOAT64, RT_BINARY, RT_FIXED_BINARY};
    const rt_pq_logical logical = logical_of(element);
    rt_type type = {
        .id = bare[element->physical], .unit = RAMET_NANOSECOND, .size = (int32_t)element->length};
    bool integer = type.id == RT_INT32 || type.id == RT_INT64;
    if (RT_PQ_HAS(&logical, RT_PQ_IS_NULL)) {
        type.id = RT_NULL;
    } else if (RT_PQ_HAS(&logical, RT_PQ_IS_DECIMAL) &&
               (integer || element->physical >= RT_PQ_BYTE_ARRAY)) {
        type.id = logical.pair.second > DECIMAL128_DIGITS ? RT_DECIMAL256 : RT_DECIMAL128;
        type.scale = (int32_t)logical.pair.first;
        type.precision = (int32_t)logical.pair.second;
    } else if (integer) {
        annotate_integer(&logical, type.id == RT_INT64, &type);
    } else if (type.id == RT_BINARY &&
               (RT_PQ_HAS(&logical, RT_PQ_IS_STRING) || RT_PQ_HAS(&logical, RT_PQ_IS_JSON))) {
        type.id = RT_STRING;
    } else if (type.id == RT_FIXED_BINARY && type.size == 2 &&
               RT_PQ_HAS(&logical, RT_PQ_IS_FLOAT16)) {
        type.id = RT_FLOAT16;
    }
    return type;
}

static ramet_status parse_leaf(parser *p, const rt_pq_element *element, const rt_type **out,
                               ramet_error *err) {
    if ((uint64_t)element->physical > RT_PQ_FIXED_BYTES ||
        (element->physical == RT_PQ_FIXED_BYTES &&
         (element->length <= 0 || element->length > INT32_MAX))) {
        return bad_schema("an unknown physical type", err);
    }
    rt_type type = leaf_type(element);
    if (element->physical == RT_PQ_INT96 && p->units) type.unit = p->units[p->leaf_count];
    p->storage[p->leaf_count++] =
        rt_pq_storage_of((rt_pq_physical)element->physical, (size_t)element->length);
    return rt_type_new(&type, out, err);
}

static void add_metadata(const rt_pq_element *element, const rt_type *type, rt_buf *out) {
    const rt_pq_logical logical = logical_of(element);
    const char *extension = NULL;
    if (RT_PQ_HAS(&logical, RT_PQ_IS_JSON) && type->id == RT_STRING) extension = "arrow.json";
    if (RT_PQ_HAS(&logical, RT_PQ_IS_UUID) && type->id == RT_FIXED_BINARY && type->size == 16) {
        extension = "arrow.uuid";
    }
    if (extension) {
        rt_metadata_add(out, rt_str("ARROW:extension:name"), rt_str(extension));
        rt_metadata_add(out, rt_str("ARROW:extension:metadata"), rt_str(""));
    }
    if (RT_PQ_HAS(element, RT_PQ_ELEMENT_ID) && element->id >= 0) {
        rt_buf id = {0};
        rt_put_format(&id, "%" PRId64, element->id);
        rt_metadata_add(out, rt_str(RT_PQ_FIELD_ID_KEY), rt_buf_bytes(&id));
        out->failed |= id.failed;
        rt_buf_release(&id);
    }
}

/* A field named after `element`. It takes the reference to `type`. */
static ramet_status make_field(parser *p, const rt_pq_element *element, const rt_type *type,
                               bool with_metadata, rt_field *out, ramet_error *err) {
    rt_buf metadata = {0};
    if (with_metadata) add_metadata(element, type, &metadata);
    rt_field field = {rt_arena_copy(p->arena, element->name), type,
                      element->repetition == RT_PQ_OPTIONAL, rt_buf_bytes(&metadata)};
    ramet_status status;
    if (!field.name || metadata.failed) {
        status = rt_no_memory(err);
    } else if (strlen(field.name) != element->name.len || !rt_utf8_valid(element->name)) {
        status = bad_schema("a name that is not text", err);
    } else {
        status = rt_field_copy(&field, out, err);
    }
    rt_buf_release(&metadata);
    rt_unref(type);
    return status;
}

/* A list or map of `item`, which it releases. */
static ramet_status wrap(rt_type_id id, rt_field *item, const rt_type **out, ramet_error *err) {
    ramet_status status =
        rt_type_new(&(rt_type){.id = id, .child_count = 1, .children = item}, out, err);
    rt_field_release(item);
    return status;
}

static ramet_status parse_field(parser *p, int depth, rt_field *out, ramet_error *err);
static ramet_status parse_type(parser *p, int depth, const rt_type **out, ramet_error *err);

static ramet_status parse_struct(parser *p, const rt_pq_element *group, int depth,
                                 const rt_type **out, ramet_error *err) {
    size_t count = (size_t)group->child_count;
    if (count > (size_t)(p->end - p->next)) return bad_schema("too few elements", err);
    if (count == 0 && depth > 0) return bad_schema("a group without fields", err);
    rt_field *fields = rt_calloc(count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const rt_pq_element *element = p->next;
        status = parse_field(p, depth + 1, &fields[i], err);
        if (status != RAMET_OK && depth == 0 && element < p->end) {
            rt_error_prefix(err, "column \"%.*s\"", (int)RT_MIN(element->name.len, 100),
                            (const char *)element->name.data);
        }
    }
    if (status == RAMET_OK) status = rt_struct_type(fields, count, out, err);
    for (size_t i = 0; i < count; i++) rt_field_release(&fields[i]);
    rt_free(fields);
    return status;
}

/* Whether the repeated group of a list only wraps the element, as the standard has it. In the older
 * layouts it is the element itself. */
static bool only_wraps(const parser *p, const rt_pq_element *list, const rt_pq_element *repeated) {
    if (repeated->child_count != 1 || repeated + 1 == p->end) return false;
    if (repeated[1].repetition == RT_PQ_REPEATED) return false;
    rt_bytes name = repeated->name;
    size_t stem = list->name.len;
    bool tuple = name.len > stem && rt_bytes_equal((rt_bytes){name.data, stem}, list->name) &&
                 rt_bytes_equal((rt_bytes){name.data + stem, name.len - stem}, rt_str("_tuple"));
    return !tuple && !rt_bytes_equal(name, rt_str("array"));
}

static ramet_status parse_list(parser *p, const rt_pq_element *group, bool is_map, int depth,
                               const rt_type **out, ramet_error *err) {
    const rt_pq_element *repeated = p->next;
    if (group->child_count != 1 || repeated == p->end || repeated->repetition != RT_PQ_REPEATED) {
        return bad_schema("a list or map without one repeated field", err);
    }
    rt_field item = {0};
    const rt_type *type = NULL;
    ramet_status status;
    if (is_map && repeated->child_count == 2) {
        p->next++;
        if (p->next == p->end || p->next->repetition != RT_PQ_REQUIRED) {
            return bad_schema("a map whose keys are not required", err);
        }
        status = parse_struct(p, repeated, depth + 1, &type, err);
        if (status == RAMET_OK) status = make_field(p, repeated, type, false, &item, err);
        return status == RAMET_OK ? wrap(RT_MAP, &item, out, err) : status;
    }
    if (only_wraps(p, group, repeated)) {
        p->next++;
        status = parse_field(p, depth + 1, &item, err);
    } else {
        status = parse_type(p, depth + 1, &type, err);
        if (status == RAMET_OK) status = make_field(p, repeated, type, true, &item, err);
    }
    return status == RAMET_OK ? wrap(RT_LIST, &item, out, err) : status;
}

/* The type of the next element, whatever its repetition. */
static ramet_status parse_type(parser *p, int depth, const rt_type **out, ramet_error *err) {
    if (p->next == p->end) return bad_schema("too few elements", err);
    if (depth > RT_MAX_NESTING) return bad_schema("too many levels", err);
    const rt_pq_element *element = p->next++;
    if ((uint64_t)element->repetition > RT_PQ_REPEATED) return bad_schema("a bad repetition", err);
    if (element->child_count == 0 && RT_PQ_HAS(element, RT_PQ_ELEMENT_TYPE)) {
        return parse_leaf(p, element, out, err);
    }
    const rt_pq_logical logical = logical_of(element);
    bool is_map = RT_PQ_HAS(&logical, RT_PQ_IS_MAP);
    return is_map || RT_PQ_HAS(&logical, RT_PQ_IS_LIST)
               ? parse_list(p, element, is_map, depth, out, err)
               : parse_struct(p, element, depth, out, err);
}

/* A repeated field that no list or map claims is a list of itself. */
static ramet_status parse_field(parser *p, int depth, rt_field *out, ramet_error *err) {
    const rt_pq_element *element = p->next;
    const rt_type *type = NULL;
    ramet_status status = parse_type(p, depth, &type, err);
    if (status == RAMET_OK && element->repetition == RT_PQ_REPEATED) {
        rt_field item = {0};
        status = make_field(p, element, type, false, &item, err);
        if (status == RAMET_OK) status = wrap(RT_LIST, &item, &type, err);
    }
    return status == RAMET_OK ? make_field(p, element, type, true, out, err) : status;
}

/* The schema's metadata is the hint's if there is one, and otherwise the file's. */
static ramet_status finish_schema(const rt_pq_footer *footer, const rt_type *type, rt_arena *arena,
                                  rt_field *out, ramet_error *err) {
    rt_bytes message;
    ramet_status status = rt_pq_find_encoded(footer, RT_PQ_ARROW_KEY, arena, &message, err);
    if (status != RAMET_OK) return status;
    rt_field found = {"", type, false, {0}};
    if (message.data) {
        rt_field hint = {0};
        status = rt_ipc_schema_decode(message, &hint, err);
        if (status == RAMET_OK) status = rt_pq_apply_hint(&found, &hint, out, err);
        rt_field_release(&hint);
        return status;
    }
    rt_buf metadata = {0};
    for (size_t i = 0; i < footer->metadata.count; i++) {
        rt_metadata_add(&metadata, footer->metadata.items[i].key, footer->metadata.items[i].value);
    }
    found.metadata = rt_buf_bytes(&metadata);
    status = metadata.failed ? rt_no_memory(err) : rt_field_copy(&found, out, err);
    rt_buf_release(&metadata);
    return status;
}

ramet_status rt_pq_schema_import(const rt_pq_footer *footer, const ramet_time_unit *units,
                                 rt_arena *arena, rt_field *schema, rt_pq_tree *tree,
                                 ramet_error *err) {
    const rt_pq_element *root = footer->schema.items;
    if (footer->schema.count == 0) return bad_schema("no root", err);
    parser p = {root + 1, root + footer->schema.count,
                arena,    rt_arena_alloc(arena, footer->schema.count, sizeof *p.storage),
                0,        units};
    if (!p.storage) return rt_no_memory(err);
    const rt_type *type = NULL;
    ramet_status status = parse_struct(&p, root, 0, &type, err);
    if (status == RAMET_OK) status = finish_schema(footer, type, arena, schema, err);
    rt_unref(type);
    if (status == RAMET_INVALID) return RAMET_CORRUPT;
    return status == RAMET_OK ? rt_pq_tree_build(schema, p.storage, arena, tree, err) : status;
}
