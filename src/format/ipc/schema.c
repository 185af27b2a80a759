#include "format/ipc/schema.h"

#include "base/limits.h"
#include "base/text.h"
#include "format/format.h"
#include "format/ipc/message.h"

/* The fields of the tables in Schema.fbs, and the members of its Type union. */
enum { SCHEMA_ENDIANNESS, SCHEMA_FIELDS, SCHEMA_METADATA };
enum {
    FIELD_NAME,
    FIELD_NULLABLE,
    FIELD_TAG,
    FIELD_TYPE,
    FIELD_DICTIONARY,
    FIELD_CHILDREN,
    FIELD_METADATA
};
enum { ENCODING_ID, ENCODING_INDEX, ENCODING_ORDERED };
enum { PAIR_KEY, PAIR_VALUE };
enum {
    TAG_NULL = 1,
    TAG_INT,
    TAG_FLOAT,
    TAG_BINARY,
    TAG_STRING,
    TAG_BOOL,
    TAG_DECIMAL,
    TAG_DATE,
    TAG_TIME,
    TAG_TIMESTAMP,
    TAG_INTERVAL,
    TAG_LIST,
    TAG_STRUCT,
    TAG_UNION,
    TAG_FIXED_BINARY,
    TAG_FIXED_LIST,
    TAG_MAP,
    TAG_DURATION,
    TAG_LARGE_BINARY,
    TAG_LARGE_STRING,
    TAG_LARGE_LIST,
    TAG_RUN_END,
    TAG_BINARY_VIEW,
    TAG_STRING_VIEW,
    TAG_LIST_VIEW,
    TAG_LARGE_LIST_VIEW
};

/* `variant` tells apart the types of one tag: bits (negative if signed), precision or unit. */
static const struct {
    int tag;
    int variant;
} spellings[] = {
    [RT_NULL] = {TAG_NULL, 0},
    [RT_BOOL] = {TAG_BOOL, 0},
    [RT_INT8] = {TAG_INT, -8},
    [RT_INT16] = {TAG_INT, -16},
    [RT_INT32] = {TAG_INT, -32},
    [RT_INT64] = {TAG_INT, -64},
    [RT_UINT8] = {TAG_INT, 8},
    [RT_UINT16] = {TAG_INT, 16},
    [RT_UINT32] = {TAG_INT, 32},
    [RT_UINT64] = {TAG_INT, 64},
    [RT_FLOAT16] = {TAG_FLOAT, 0},
    [RT_FLOAT32] = {TAG_FLOAT, 1},
    [RT_FLOAT64] = {TAG_FLOAT, 2},
    [RT_DECIMAL128] = {TAG_DECIMAL, 128},
    [RT_DECIMAL256] = {TAG_DECIMAL, 256},
    [RT_DATE32] = {TAG_DATE, 0},
    [RT_DATE64] = {TAG_DATE, 1},
    [RT_TIME32] = {TAG_TIME, 32},
    [RT_TIME64] = {TAG_TIME, 64},
    [RT_TIMESTAMP] = {TAG_TIMESTAMP, 0},
    [RT_DURATION] = {TAG_DURATION, 0},
    [RT_STRING] = {TAG_STRING, 0},
    [RT_LARGE_STRING] = {TAG_LARGE_STRING, 0},
    [RT_STRING_VIEW] = {TAG_STRING_VIEW, 0},
    [RT_BINARY] = {TAG_BINARY, 0},
    [RT_LARGE_BINARY] = {TAG_LARGE_BINARY, 0},
    [RT_BINARY_VIEW] = {TAG_BINARY_VIEW, 0},
    [RT_FIXED_BINARY] = {TAG_FIXED_BINARY, 0},
    [RT_LIST] = {TAG_LIST, 0},
    [RT_LARGE_LIST] = {TAG_LARGE_LIST, 0},
    [RT_FIXED_LIST] = {TAG_FIXED_LIST, 0},
    [RT_STRUCT] = {TAG_STRUCT, 0},
    [RT_MAP] = {TAG_MAP, 0},
};
_Static_assert(RT_COUNT(spellings) + 1 == RT_TYPE_COUNT,
               "every type but dictionary has a spelling");

const rt_type *rt_ipc_entries_type(const rt_type *dictionary) {
    while (dictionary->id == RT_DICTIONARY) dictionary = dictionary->children[0].type;
    return dictionary;
}

size_t rt_ipc_dictionary_count(const rt_type *type) {
    size_t count = type->id == RT_DICTIONARY;
    type = rt_ipc_entries_type(type);
    for (size_t i = 0; i < type->child_count; i++)
        count += rt_ipc_dictionary_count(type->children[i].type);
    return count;
}

rt_type_id rt_ipc_index_type(const rt_type *dictionary, bool roomy) {
    return roomy && dictionary->width < 4 ? RT_INT32 : dictionary->index;
}

/* ---- Writing ---- */

typedef struct {
    rt_buf *out;
    bool roomy;
    int64_t next_id;
} encoder;

static void put_type(rt_buf *out, size_t from, const rt_type *type) {
    int variant = spellings[type->id].variant;
    rt_fb_field fields[3] = {0};
    switch (spellings[type->id].tag) {
    case TAG_INT:
        fields[0] = rt_fb_scalar(4, variant < 0 ? -variant : variant);
        fields[1] = rt_fb_scalar(1, variant < 0);
        break;
    case TAG_FLOAT:
    case TAG_DATE: fields[0] = rt_fb_scalar(2, variant); break;
    case TAG_DECIMAL:
        fields[0] = rt_fb_scalar(4, type->precision);
        fields[1] = rt_fb_scalar(4, type->scale);
        fields[2] = rt_fb_scalar(4, variant);
        break;
    case TAG_TIME:
        fields[0] = rt_fb_scalar(2, type->unit);
        fields[1] = rt_fb_scalar(4, variant);
        break;
    case TAG_TIMESTAMP:
    case TAG_DURATION:
        fields[0] = rt_fb_scalar(2, type->unit);
        fields[1] = rt_fb_link(type->zone);
        break;
    case TAG_FIXED_BINARY:
    case TAG_FIXED_LIST: fields[0] = rt_fb_scalar(4, type->size); break;
    case TAG_MAP: fields[0] = rt_fb_scalar(1, type->ordered); break;
    default: break;
    }
    rt_fb_put_table(out, from, fields, RT_COUNT(fields));
    if (type->zone) rt_fb_put_string(out, fields[1].at, rt_str(type->zone));
}

static void put_metadata(rt_buf *out, size_t from, rt_bytes metadata) {
    rt_bytes key;
    rt_bytes value;
    size_t count = 0;
    for (rt_in pairs = rt_metadata_pairs(metadata); rt_metadata_next(&pairs, &key, &value);)
        count++;
    size_t link = rt_fb_put_links(out, from, count);
    for (rt_in pairs = rt_metadata_pairs(metadata); rt_metadata_next(&pairs, &key, &value);
         link += RT_FB_OFFSET) {
        rt_fb_field fields[] = {rt_fb_link(true), rt_fb_link(true)};
        rt_fb_put_table(out, link, fields, RT_COUNT(fields));
        rt_fb_put_string(out, fields[PAIR_KEY].at, key);
        rt_fb_put_string(out, fields[PAIR_VALUE].at, value);
    }
}

static void put_encoding(encoder *e, size_t from, const rt_type *type) {
    rt_fb_field fields[] = {rt_fb_scalar(8, e->next_id++), rt_fb_link(true),
                            rt_fb_scalar(1, type->ordered && !e->roomy)};
    rt_fb_put_table(e->out, from, fields, RT_COUNT(fields));
    put_type(e->out, fields[ENCODING_INDEX].at, rt_type_of(rt_ipc_index_type(type, e->roomy)));
}

static void put_fields(encoder *e, size_t from, const rt_type *parent) {
    size_t link = rt_fb_put_links(e->out, from, parent->child_count);
    for (size_t i = 0; i < parent->child_count; i++) {
        const rt_field *field = &parent->children[i];
        const rt_type *type = rt_ipc_entries_type(field->type);
        rt_fb_field fields[] = {
            [FIELD_NAME] = rt_fb_link(true),
            [FIELD_NULLABLE] = rt_fb_scalar(1, field->nullable),
            [FIELD_TAG] = rt_fb_scalar(1, spellings[type->id].tag),
            [FIELD_TYPE] = rt_fb_link(true),
            [FIELD_DICTIONARY] = rt_fb_link(type != field->type),
            [FIELD_CHILDREN] = rt_fb_link(true),
            [FIELD_METADATA] = rt_fb_link(field->metadata.len),
        };
        rt_fb_put_table(e->out, link + i * RT_FB_OFFSET, fields, RT_COUNT(fields));
        rt_fb_put_string(e->out, fields[FIELD_NAME].at, rt_str(field->name ? field->name : ""));
        put_type(e->out, fields[FIELD_TYPE].at, type);
        if (type != field->type) put_encoding(e, fields[FIELD_DICTIONARY].at, field->type);
        put_fields(e, fields[FIELD_CHILDREN].at, type);
        if (field->metadata.len) put_metadata(e->out, fields[FIELD_METADATA].at, field->metadata);
    }
}

void rt_ipc_schema_put(rt_buf *out, size_t from, const rt_field *schema, bool roomy) {
    rt_fb_field fields[] = {
        [SCHEMA_FIELDS] = rt_fb_link(true), [SCHEMA_METADATA] = rt_fb_link(schema->metadata.len)};
    rt_fb_put_table(out, from, fields, RT_COUNT(fields));
    put_fields(&(encoder){out, roomy, 0}, fields[SCHEMA_FIELDS].at, schema->type);
    if (schema->metadata.len) put_metadata(out, fields[SCHEMA_METADATA].at, schema->metadata);
}

ramet_status rt_ipc_schema_message(const rt_field *schema, bool roomy, uint64_t position,
                                   rt_buf *out, ramet_error *err) {
    rt_buf metadata = {0};
    rt_ipc_schema_put(&metadata, rt_ipc_message_start(&metadata, RT_IPC_SCHEMA, 0), schema, roomy);
    ramet_status status = rt_ipc_message_frame(&metadata, position, out, err);
    rt_buf_release(&metadata);
    return status;
}

ramet_status rt_ipc_schema_encode(const rt_field *schema, rt_buf *out, ramet_error *err) {
    return rt_ipc_schema_message(schema, false, 0, out, err);
}

/* ---- Reading ---- */

/* Tables and strings can be shared, so a small input could describe a vast schema. Hence budgets.
 */
typedef struct {
    rt_arena arena; /* Names and metadata, until their parent's type has copied them. */
    RT_VEC(const rt_type *) types;
    rt_ipc_ids *ids;
    size_t fields_left;
    size_t bytes_left;
    ramet_error *err;
} decoder;

static ramet_status spend(decoder *d, size_t bytes) {
    if (bytes > d->bytes_left)
        return rt_fail(d->err, RAMET_CORRUPT, "the schema repeats too much text");
    d->bytes_left -= bytes;
    return RAMET_OK;
}

static ramet_status get_text(decoder *d, rt_bytes text, const char **out) {
    ramet_status status = spend(d, text.len);
    if (status != RAMET_OK) return status;
    if (!rt_utf8_valid(text) || memchr(text.data, 0, text.len)) {
        return rt_fail(d->err, RAMET_CORRUPT, "a name in the schema is not UTF-8 text");
    }
    *out = rt_arena_copy(&d->arena, text);
    return *out ? RAMET_OK : rt_no_memory(d->err);
}

static ramet_status get_metadata(decoder *d, rt_fb_table table, size_t field, rt_bytes *out) {
    rt_fb_vector pairs = rt_fb_items(table, field, RT_FB_OFFSET);
    if (!pairs.count) return RAMET_OK;
    rt_buf metadata = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < pairs.count && status == RAMET_OK; i++) {
        rt_fb_table pair = rt_fb_item(pairs, i);
        rt_bytes key = rt_fb_string(pair, PAIR_KEY);
        rt_bytes value = rt_fb_string(pair, PAIR_VALUE);
        status = spend(d, 8 + key.len + value.len);
        if (status == RAMET_OK) rt_metadata_add(&metadata, key, value);
    }
    if (status == RAMET_OK) status = rt_buf_status(&metadata, d->err);
    if (status == RAMET_OK) {
        *out =
            (rt_bytes){(uint8_t *)rt_arena_copy(&d->arena, rt_buf_bytes(&metadata)), metadata.len};
        if (!out->data) status = rt_no_memory(d->err);
    }
    rt_buf_release(&metadata);
    return status;
}

static ramet_status refuse_type(decoder *d, int64_t tag, int64_t variant) {
    const char *name;
    switch (tag) {
    case TAG_INTERVAL: name = "interval"; break;
    case TAG_UNION: name = "union"; break;
    case TAG_RUN_END: name = "run_end_encoded"; break;
    case TAG_LIST_VIEW: name = "list_view"; break;
    case TAG_LARGE_LIST_VIEW: name = "large_list_view"; break;
    case TAG_DECIMAL:
        return rt_fail(d->err, RAMET_UNSUPPORTED, "Ramet does not store the type decimal%" PRId64,
                       variant);
    default:
        return rt_fail(d->err, tag > TAG_LARGE_LIST_VIEW ? RAMET_UNSUPPORTED : RAMET_CORRUPT,
                       "Arrow type number %" PRId64 " is unknown or malformed", tag);
    }
    return rt_fail(d->err, RAMET_UNSUPPORTED, "Ramet does not store the type %s", name);
}

/* Fills in the id and the parameters. */
static ramet_status describe_type(decoder *d, int64_t tag, rt_fb_table table, rt_type *type) {
    int64_t variant = 0;
    int64_t unit = 0;
    switch (tag) {
    case TAG_INT: variant = rt_fb_int(table, 0, 4, 0) * (rt_fb_int(table, 1, 1, 0) ? -1 : 1); break;
    case TAG_FLOAT: variant = rt_fb_int(table, 0, 2, 0); break;
    case TAG_DATE: variant = rt_fb_int(table, 0, 2, 1); break;
    case TAG_DECIMAL:
        type->precision = (int32_t)rt_fb_int(table, 0, 4, 0);
        type->scale = (int32_t)rt_fb_int(table, 1, 4, 0);
        variant = rt_fb_int(table, 2, 4, 128);
        break;
    case TAG_TIME:
        unit = rt_fb_int(table, 0, 2, RAMET_MILLISECOND);
        variant = rt_fb_int(table, 1, 4, 32);
        break;
    case TAG_TIMESTAMP: unit = rt_fb_int(table, 0, 2, RAMET_SECOND); break;
    case TAG_DURATION: unit = rt_fb_int(table, 0, 2, RAMET_MILLISECOND); break;
    case TAG_FIXED_BINARY:
    case TAG_FIXED_LIST: type->size = (int32_t)rt_fb_int(table, 0, 4, 0); break;
    case TAG_MAP: type->ordered = rt_fb_int(table, 0, 1, 0) != 0; break;
    default: break;
    }
    size_t id = 0;
    while (id < RT_COUNT(spellings) &&
           (spellings[id].tag != tag || spellings[id].variant != variant))
        id++;
    if (id == RT_COUNT(spellings) || unit < RAMET_SECOND || unit > RAMET_NANOSECOND)
        return refuse_type(d, tag, variant);
    type->id = (rt_type_id)id;
    type->unit = (ramet_time_unit)unit;
    rt_bytes zone = tag == TAG_TIMESTAMP ? rt_fb_string(table, 1) : rt_str("");
    return zone.len ? get_text(d, zone, &type->zone) : RAMET_OK;
}

/* The decoder owns the result. */
static ramet_status make_type(decoder *d, const rt_type *description, const rt_type **out) {
    if (!rt_vec_reserve(&d->types, d->types.count + 1)) return rt_no_memory(d->err);
    ramet_status status = rt_type_new(description, out, d->err);
    if (status == RAMET_OK) d->types.items[d->types.count++] = *out;
    return status == RAMET_INVALID ? RAMET_CORRUPT : status;
}

/* Turns `*type` into a dictionary of it. */
static ramet_status apply_encoding(decoder *d, rt_fb_table encoding, const rt_type **type) {
    rt_type index = {.id = RT_INT32};
    rt_fb_table table = rt_fb_child(encoding, ENCODING_INDEX);
    ramet_status status = table.at ? describe_type(d, TAG_INT, table, &index) : RAMET_OK;
    if (status != RAMET_OK) return status;
    rt_field entries = {.name = "", .type = *type, .nullable = true};
    rt_type description = {.id = RT_DICTIONARY,
                           .index = index.id,
                           .ordered = rt_fb_int(encoding, ENCODING_ORDERED, 1, 0) != 0,
                           .child_count = 1,
                           .children = &entries};
    return make_type(d, &description, type);
}

static ramet_status get_children(decoder *d, rt_fb_vector tables, int depth, rt_type *parent);

/* All but the name. */
static ramet_status get_field(decoder *d, rt_fb_table table, int depth, rt_field *field) {
    rt_fb_table encoding = rt_fb_child(table, FIELD_DICTIONARY);
    if (encoding.at && !rt_vec_push(d->ids, rt_fb_int(encoding, ENCODING_ID, 8, 0)))
        return rt_no_memory(d->err);
    field->nullable = rt_fb_int(table, FIELD_NULLABLE, 1, 0) != 0;
    rt_type type = {0};
    ramet_status status =
        describe_type(d, rt_fb_int(table, FIELD_TAG, 1, 0), rt_fb_child(table, FIELD_TYPE), &type);
    if (status == RAMET_OK)
        status =
            get_children(d, rt_fb_items(table, FIELD_CHILDREN, RT_FB_OFFSET), depth + 1, &type);
    if (status == RAMET_OK) status = make_type(d, &type, &field->type);
    if (status == RAMET_OK && encoding.at) status = apply_encoding(d, encoding, &field->type);
    return status == RAMET_OK ? get_metadata(d, table, FIELD_METADATA, &field->metadata) : status;
}

static ramet_status get_children(decoder *d, rt_fb_vector tables, int depth, rt_type *parent) {
    if (!tables.count) return RAMET_OK;
    if (depth > RT_MAX_NESTING || tables.count > d->fields_left) {
        return rt_fail(d->err, RAMET_UNSUPPORTED, "the schema has over %d levels or %d fields",
                       RT_MAX_NESTING, RT_MAX_FIELDS);
    }
    d->fields_left -= tables.count;
    rt_field *fields = rt_arena_alloc(&d->arena, tables.count, sizeof *fields);
    if (!fields) return rt_no_memory(d->err);
    for (size_t i = 0; i < tables.count; i++) {
        rt_fb_table table = rt_fb_item(tables, i);
        ramet_status status = get_text(d, rt_fb_string(table, FIELD_NAME), &fields[i].name);
        if (status != RAMET_OK) return status;
        status = get_field(d, table, depth, &fields[i]);
        if (status == RAMET_OK) continue;
        if (!depth) rt_error_prefix(d->err, "column \"%s\"", fields[i].name);
        return status;
    }
    parent->children = fields;
    parent->child_count = tables.count;
    return RAMET_OK;
}

ramet_status rt_ipc_schema_get(rt_fb_table table, rt_field *out, rt_ipc_ids *ids,
                               ramet_error *err) {
    if (rt_fb_int(table, SCHEMA_ENDIANNESS, 2, 0) != 0) {
        return rt_fail(
            err, RAMET_UNSUPPORTED,
            "big-endian Arrow data is not supported; rewrite it on a little-endian machine");
    }
    if (!table.at) table.fb->failed = true;
    decoder d = {.ids = ids,
                 .fields_left = RT_MAX_FIELDS,
                 .bytes_left = 16 * table.fb->bytes.len + (1 << 24),
                 .err = err};
    rt_type type = {.id = RT_STRUCT};
    rt_field schema = {.name = ""};
    ramet_status status =
        get_children(&d, rt_fb_items(table, SCHEMA_FIELDS, RT_FB_OFFSET), 0, &type);
    if (status == RAMET_OK) status = make_type(&d, &type, &schema.type);
    if (status == RAMET_OK) status = get_metadata(&d, table, SCHEMA_METADATA, &schema.metadata);
    if (table.fb->failed) status = rt_ipc_metadata_status(table.fb, err);
    if (status == RAMET_OK) status = rt_field_copy(&schema, out, err);
    rt_unref_array(d.types.items, d.types.count);
    rt_arena_release(&d.arena);
    return status;
}

ramet_status rt_ipc_schema_decode(rt_bytes message, rt_field *out, ramet_error *err) {
    rt_in in = rt_in_of(message);
    uint32_t length = rt_get_u32(&in);
    if (length == RT_IPC_MARKER) length = rt_get_u32(&in);
    rt_fb metadata = {rt_get(&in, length), false};
    rt_ipc_message parsed;
    ramet_status status = rt_ipc_message_parse(&metadata, &parsed, err);
    if (status != RAMET_OK) return status;
    if (parsed.kind != RT_IPC_SCHEMA)
        return rt_fail(err, RAMET_CORRUPT, "the Arrow message is no schema");
    rt_ipc_ids ids = {0};
    status = rt_ipc_schema_get(parsed.header, out, &ids, err);
    rt_free(ids.items);
    return status;
}
