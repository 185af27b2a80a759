#include "segment/schema.h"

#include <pthread.h>

#include "arrow/pack.h"
#include "arrow/shape.h"
#include "arrow/value.h"
#include "base/text.h"
#include "blob/nested.h"
#include "segment/derivation.h"

static rt_column_def stamp_column = {.field.name = "_stamp", .hidden = true};

static void init_stamp_column(void) { stamp_column.field.type = rt_type_of(RT_UINT64); }

const rt_column_def *rt_stamp_column(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_stamp_column);
    return &stamp_column;
}

static uint64_t null_bytes(const rt_type *type) {
    if (type->layout == RT_LAYOUT_LIST || type->id == RT_DICTIONARY) return type->width;
    uint64_t bytes = type->child_count ? 0 : type->width;
    for (size_t i = 0; i < type->child_count; i++) bytes += null_bytes(type->children[i].type);
    return type->layout == RT_LAYOUT_FIXED_LIST ? bytes * (uint64_t)type->size : bytes;
}

uint64_t rt_column_default_bytes(const rt_column_def *column) {
    if (column->fallback) return rt_column_bytes(column->fallback);
    return null_bytes(rt_stored_field(column).type);
}

static rt_bytes id_bytes(const uint64_t *id) { return (rt_bytes){(const uint8_t *)id, sizeof *id}; }

const rt_column_def *rt_schema_by_name(const rt_schema *schema, const char *name) {
    const uint64_t *index = rt_map_find(&schema->by_name, rt_str(name));
    return index ? &schema->columns[*index] : NULL;
}

const rt_column_def *rt_schema_by_id(const rt_schema *schema, uint64_t id) {
    if (id == 0) return rt_stamp_column();
    const uint64_t *index = rt_map_find(&schema->by_id, id_bytes(&id));
    return index ? &schema->columns[*index] : NULL;
}

ramet_status rt_schema_find(const rt_schema *schema, const char *name, ramet_status missing,
                            const rt_column_def **out, ramet_error *err) {
    if (!name) return rt_fail(err, RAMET_INVALID, "a column's name is missing");
    if ((*out = rt_schema_by_name(schema, name))) return RAMET_OK;
    rt_suggest near = {.wanted = name};
    for (size_t i = 0; i < schema->count; i++)
        rt_suggest_offer(&near, schema->columns[i].field.name);
    rt_error_set(err, "table \"%s\" has no column \"%s\"", schema->name, name);
    rt_suggest_finish(&near, err);
    return missing == RAMET_INVALID ? RAMET_INVALID : RAMET_NOT_FOUND;
}

bool rt_schema_accepts(const rt_schema *now, const rt_schema *then) {
    for (size_t i = 0; now != then && i < then->count; i++) {
        const rt_column_def *column = rt_schema_by_id(now, then->columns[i].id);
        if (column && !rt_type_widens(then->columns[i].field.type, column->field.type))
            return false;
    }
    return now->table_id == then->table_id;
}

bool rt_schema_gains_fields(const rt_schema *now, const rt_schema *then) {
    for (size_t i = 0; i < then->count; i++) {
        const rt_column_def *column = rt_schema_by_id(now, then->columns[i].id);
        if (column && rt_type_gains_fields(then->columns[i].field.type, column->field.type))
            return true;
    }
    return false;
}

bool rt_schema_is_key(const rt_schema *schema, const rt_column_def *column) {
    for (size_t i = 0; i < schema->key_count; i++) {
        if (schema->key_ids[i] == column->id) return true;
    }
    return false;
}

static void release_columns(const rt_column_def *columns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rt_field_release((rt_field *)&columns[i].field);
        rt_unref(columns[i].fallback);
        rt_unref(columns[i].leaves);
        rt_unref(columns[i].indexes);
        rt_unref(columns[i].derivation);
    }
    rt_free((void *)columns);
}

static void destroy_schema(void *object) {
    rt_schema *schema = object;
    rt_schema_release_views(schema);
    release_columns(schema->columns, schema->count);
    rt_free((void *)schema->name);
    rt_free((void *)schema->metadata.data);
    rt_unref(schema->type);
    rt_free(schema->derived.items);
    rt_map_release(&schema->by_name);
    rt_map_release(&schema->by_id);
}

static ramet_status check_name(const char *what, const char *name, ramet_error *err) {
    if (strlen(name) > RT_MAX_NAME_BYTES) {
        return rt_fail(err, RAMET_INVALID, "the %s name \"%.40s...\" is over the limit of %d bytes",
                       what, name, RT_MAX_NAME_BYTES);
    }
    if (rt_utf8_valid(rt_str(name))) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "the %s name \"%s\" is not UTF-8", what, name);
}

static ramet_status wrong_type(const rt_column_def *column, const char *role, const char *rule,
                               ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "column \"%s\" of type %s cannot %s: %s", column->field.name,
                   rt_type_name(column->field.type).text, role, rule);
}

static rt_type_id value_type(const rt_type *type) {
    return type->id == RT_DICTIONARY ? value_type(type->children[0].type) : type->id;
}

static ramet_status check_index(const rt_column_def *column, const rt_index *index,
                                ramet_error *err) {
    const rt_index_kind *kind = rt_index_served(index);
    if (!kind) return RAMET_OK;
    rt_field_path path;
    if (!rt_field_path_decode(column->field.type, index->path, &path)) {
        return wrong_type(column, "be indexed", "it lacks the field", err);
    }
    const rt_field stored = rt_stored_field(column);
    if (column->blob &&
        rt_descriptor_leaves(path.count ? rt_field_path_field(stored.type, &path)->type
                                        : stored.type)) {
        return wrong_type(column, path.count ? "be indexed by that field" : "be indexed",
                          "it holds blobs", err);
    }
    rt_field field = {0};
    ramet_status status = rt_field_follow(&column->field, &path, &field, err);
    if (status == RAMET_OK && !kind->supports(field.type)) {
        rt_buf names = {0};
        rt_field_path_describe(index->path, &names);
        status = rt_fail(
            err, RAMET_INVALID, "column \"%s%s\" of type %s cannot have a %s index: %s", field.name,
            rt_buf_text(&names), rt_type_name(field.type).text, kind->name, kind->rule);
        rt_buf_release(&names);
    }
    rt_field_release(&field);
    return status;
}

static ramet_status check_column(const rt_column_def *column, ramet_error *err) {
    if (column->id == 0 || strcmp(column->field.name, stamp_column.field.name) == 0) {
        return rt_fail(err, RAMET_INVALID, "the column name \"_stamp\" is reserved; rename it");
    }
    for (size_t i = 0; i < rt_indexes_count(column->indexes); i++) {
        ramet_status status = check_index(column, &column->indexes->items[i], err);
        if (status != RAMET_OK) return status;
    }
    return check_name("column", column->field.name, err);
}

/* The default is kept in the column's present type, which is how it is stored. */
static ramet_status add_column(rt_schema *schema, const rt_column_def *given, ramet_error *err) {
    size_t index = schema->count++;
    rt_column_def *column = (rt_column_def *)&schema->columns[index];
    *column = *given;
    column->field = (rt_field){0};
    column->fallback = NULL;
    column->leaves = NULL;
    column->indexes = rt_ref(given->indexes);
    column->derivation = rt_ref(given->derivation);
    ramet_status status = rt_field_copy(&given->field, &column->field, err);
    if (status == RAMET_OK && given->blob) {
        status = rt_blob_leaves_bind(given->leaves, &column->field, &column->leaves, err);
        if (status == RAMET_OK) column->stored = column->leaves->stored;
    }
    if (status == RAMET_OK) status = check_column(column, err);
    if (status == RAMET_OK && given->fallback) {
        rt_field stored = rt_stored_field(column);
        status = rt_shape(given->fallback, 1, &stored, NULL, (rt_column **)&column->fallback, err);
    }
    if (status != RAMET_OK) return status;
    bool new_name;
    bool new_id;
    uint64_t *by_name = rt_map_insert(&schema->by_name, rt_str(column->field.name), &new_name);
    uint64_t *by_id = rt_map_insert(&schema->by_id, id_bytes(&column->id), &new_id);
    if (!by_name || !by_id) return rt_no_memory(err);
    *by_name = *by_id = index;
    if (new_name && new_id) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "there are two columns named \"%s\"", column->field.name);
}

static ramet_status derive_key(rt_schema *schema, ramet_error *err) {
    for (size_t i = 0; i < schema->key_count; i++) {
        const rt_column_def *column = rt_schema_by_id(schema, schema->key_ids[i]);
        if (!column || column->id == 0) {
            return rt_fail(err, RAMET_INVALID, "the key names a column that the table lacks");
        }
        if (column->blob) return wrong_type(column, "be in the key", "it holds blobs", err);
        if (!rt_key_supports(column->field.type) || rt_is_float(value_type(column->field.type))) {
            return wrong_type(column, "be in the key", "floats and nested types make no keys", err);
        }
        for (size_t j = 0; j < i; j++) {
            if (schema->key[j] != column) continue;
            return rt_fail(err, RAMET_INVALID, "the key names \"%s\" twice", column->field.name);
        }
        schema->key[i] = column;
    }
    return RAMET_OK;
}

static ramet_status derive_type(rt_schema *schema, ramet_error *err) {
    rt_columns all = {0};
    rt_field field = {0};
    ramet_status status = rt_columns_all(&all, schema, err);
    if (status == RAMET_OK) status = rt_columns_field(&all, schema, false, &field, err);
    schema->type = rt_ref(field.type);
    rt_field_release(&field);
    /* Segments must be able to hold the stored types, which have more levels and fields. */
    if (status == RAMET_OK && rt_schema_has_blob_leaves(schema)) {
        status = rt_columns_field(&all, schema, true, &field, err);
        if (status == RAMET_INVALID)
            rt_error_prefix(err, "a blob counts as a struct of %d fields", RT_DESCRIPTOR_FIELDS);
        rt_field_release(&field);
    }
    rt_free(all.items);
    return status;
}

ramet_status rt_schema_new(const rt_schema *description, rt_schema **out, ramet_error *err) {
    if (!description->name || !description->name[0]) {
        return rt_fail(err, RAMET_INVALID, "a table needs a name");
    }
    if (description->count > RT_MAX_COLUMNS) {
        return rt_fail(err, RAMET_INVALID, "%zu columns are over the limit of %d",
                       description->count, RT_MAX_COLUMNS);
    }
    if (description->key_count == 0 || description->key_count > RT_MAX_KEY_COLUMNS) {
        return rt_fail(err, RAMET_INVALID, "a key has 1 to %d columns", RT_MAX_KEY_COLUMNS);
    }
    if (description->format != RAMET_FORMAT_PARQUET && description->format != RAMET_FORMAT_ARROW) {
        return rt_fail(err, RAMET_INVALID, "a table's format is Parquet or Arrow");
    }
    rt_schema *schema = rt_object_new(sizeof *schema, destroy_schema);
    if (!schema) return rt_no_memory(err);
    schema->table_id = description->table_id;
    schema->revision = description->revision;
    schema->format = description->format;
    schema->key_count = description->key_count;
    memcpy(schema->key_ids, description->key_ids, sizeof schema->key_ids);
    schema->name = rt_strdup(description->name);
    schema->metadata.len = description->metadata.len;
    schema->metadata.data = rt_memdup(description->metadata.data, description->metadata.len);
    schema->columns = rt_calloc(description->count, sizeof *schema->columns);
    ramet_status status = schema->name && schema->metadata.data && schema->columns
                              ? check_name("table", schema->name, err)
                              : rt_no_memory(err);
    for (size_t i = 0; i < description->count && status == RAMET_OK; i++) {
        status = add_column(schema, &description->columns[i], err);
    }
    if (status == RAMET_OK) status = derive_key(schema, err);
    if (status == RAMET_OK) status = derive_type(schema, err);
    if (status == RAMET_OK) status = rt_schema_list_derived(schema, err);
    if (status == RAMET_OK) *out = rt_ref(schema);
    rt_unref(schema);
    return status;
}

enum {
    HIDDEN = 1,
    BLOB = 2,
    DEDUP = 4,
    HAS_DEFAULT = 8,
    HAS_LEAVES = 16,
    DERIVED = 32,
    ALL_FLAGS = 63
};

static bool has_leaves(const rt_column_def *column) {
    return column->blob && !rt_blob_leaves_are_whole(column->leaves);
}

bool rt_schema_has_blob_leaves(const rt_schema *schema) {
    for (size_t i = 0; i < schema->count; i++) {
        if (has_leaves(&schema->columns[i])) return true;
    }
    return false;
}

bool rt_schema_has_index_records(const rt_schema *schema) {
    for (size_t i = 0; i < schema->count; i++) {
        const rt_column_def *column = &schema->columns[i];
        /* A text index of a list is stored as a bit, but builds without records would refuse it. */
        if (rt_indexes_need_records(column->indexes) ||
            (rt_column_has_index(column, RAMET_INDEX_TEXT) &&
             !rt_is_string(value_type(column->field.type)))) {
            return true;
        }
    }
    return false;
}

void rt_schema_encode(const rt_schema *schema, rt_buf *out) {
    rt_put_u64(out, schema->table_id);
    rt_put_u64(out, schema->revision);
    rt_put_string(out, schema->name);
    rt_put_u8(out, (uint8_t)schema->format);
    rt_put_bytes(out, schema->metadata);
    rt_put_varint(out, schema->key_count);
    rt_put(out, schema->key_ids, schema->key_count * sizeof(uint64_t));
    rt_put_varint(out, schema->count);
    for (size_t i = 0; i < schema->count; i++) {
        const rt_column_def *column = &schema->columns[i];
        bool whole = column->blob && !has_leaves(column);
        rt_blob_policy policy = whole ? column->leaves->policies.items[0] : (rt_blob_policy){0};
        rt_put_u64(out, column->id);
        rt_field_encode(&column->field, out);
        rt_put_u8(out, (column->hidden ? HIDDEN : 0) | (whole ? BLOB : 0) |
                           (has_leaves(column) ? HAS_LEAVES : 0) | (policy.dedup ? DEDUP : 0) |
                           (column->fallback ? HAS_DEFAULT : 0) |
                           (column->derivation ? DERIVED : 0));
        rt_indexes_encode(column->indexes, out);
        rt_put_varint(out, policy.inline_bytes);
        rt_put_varint(out, policy.packed_bytes);
        if (has_leaves(column)) rt_blob_leaves_encode(column->leaves, out);
        if (column->fallback) rt_column_pack(column->fallback, out);
        if (column->derivation) rt_derivation_encode(column->derivation, out);
    }
}

static ramet_status decode_blobs(rt_in *in, unsigned flags, rt_column_def *column,
                                 ramet_error *err) {
    rt_blob_policy policy = {.inline_bytes = rt_get_varint(in), .dedup = flags & DEDUP};
    policy.packed_bytes = rt_get_varint(in);
    if (!(flags & (BLOB | HAS_LEAVES))) return RAMET_OK;
    ramet_status status =
        flags & BLOB
            ? rt_blob_leaves_add(&column->leaves, &column->field, &(rt_field_path){0}, policy, err)
            : rt_blob_leaves_decode(in, &column->field, &column->leaves, err);
    if (status != RAMET_OK) return status;
    column->blob = true;
    column->stored = column->leaves->stored;
    if (has_leaves(column) != !!(flags & HAS_LEAVES)) rt_in_fail(in);
    return RAMET_OK;
}

static ramet_status decode_column(rt_in *in, rt_column_def *column, ramet_error *err) {
    column->id = rt_get_u64(in);
    ramet_status status = rt_field_decode(in, &column->field, err);
    if (status != RAMET_OK) return status;
    uint8_t flags = rt_get_u8(in);
    column->hidden = flags & HIDDEN;
    status = rt_indexes_decode(in, &column->indexes, err);
    if (status == RAMET_OK) status = decode_blobs(in, flags, column, err);
    if (status != RAMET_OK) return status;
    const rt_type *type = rt_stored_field(column).type;
    if (flags & HAS_DEFAULT) {
        status = rt_column_unpack(in, type, (rt_column **)&column->fallback, err);
        if (status != RAMET_OK) return status;
        if (column->fallback->length != 1) rt_in_fail(in);
    }
    if (flags & DERIVED) {
        status = rt_derivation_decode(in, (rt_derivation **)&column->derivation, err);
        if (status != RAMET_OK) return status;
    }
    if (column->hidden && (type->id != RT_FIXED_BINARY || type->size != RT_ID_BYTES))
        rt_in_fail(in);
    if (flags > ALL_FLAGS) rt_in_fail(in);
    return rt_in_status(in, "a column's definition", err);
}

static bool metadata_is_whole(rt_bytes metadata) {
    rt_in pairs = rt_metadata_pairs(metadata);
    rt_bytes key;
    rt_bytes value;
    while (rt_metadata_next(&pairs, &key, &value)) continue;
    return !pairs.failed;
}

ramet_status rt_schema_decode(rt_in *in, rt_schema **out, ramet_error *err) {
    rt_schema found = {0};
    found.table_id = rt_get_u64(in);
    found.revision = rt_get_u64(in);
    found.name = rt_get_string(in);
    found.format = rt_get_u8(in);
    found.metadata = rt_get_bytes(in);
    found.key_count = rt_get_count(in, sizeof(uint64_t));
    if (found.key_count > RT_MAX_KEY_COLUMNS || !metadata_is_whole(found.metadata)) rt_in_fail(in);
    if (!in->failed) rt_get_into(in, found.key_ids, found.key_count * sizeof(uint64_t));
    size_t count = rt_get_count(in, sizeof(uint64_t));
    rt_column_def *columns = rt_calloc(count, sizeof *columns);
    found.columns = columns;
    ramet_status status =
        found.name && columns ? rt_in_status(in, "a schema", err) : rt_no_memory(err);
    while (found.count < count && status == RAMET_OK) {
        status = decode_column(in, &columns[found.count++], err);
    }
    if (status == RAMET_OK) status = rt_schema_new(&found, out, err);
    release_columns(columns, found.count);
    rt_free((void *)found.name);
    return status == RAMET_INVALID ? RAMET_CORRUPT : status;
}

ramet_status rt_schema_put_key(const rt_schema *schema, const ramet_value *key, rt_buf *out,
                               ramet_error *err) {
    bool listed = key->kind == RAMET_VALUE_LIST;
    const ramet_value *parts = listed ? key->as.list.items : key;
    size_t count = listed ? key->as.list.count : 1;
    if (count != schema->key_count) {
        return rt_fail(err, RAMET_INVALID, "the key of table \"%s\" has %zu parts, not %zu",
                       schema->name, schema->key_count, count);
    }
    for (size_t i = 0; i < count; i++) {
        const rt_field *field = &schema->key[i]->field;
        ramet_status status = rt_key_put_value(field->type, &parts[i], i + 1 == count, out, err);
        if (status == RAMET_OK) continue;
        rt_error_prefix(err, "key column \"%s\"", field->name);
        return status;
    }
    return rt_buf_status(out, err);
}

ramet_status rt_columns_named(rt_columns *columns, const rt_schema *schema,
                              const char *const *names, size_t count, ramet_error *err) {
    size_t start = columns->count;
    if (!rt_vec_reserve(columns, start + (names ? count : schema->count))) return rt_no_memory(err);
    for (size_t i = 0; !names && i < schema->count; i++) {
        const rt_column_def *column = &schema->columns[i];
        if (!column->hidden && !column->blob) columns->items[columns->count++] = column;
    }
    for (size_t i = 0; names && i < count; i++) {
        const rt_column_def *column;
        ramet_status status = rt_schema_find_field(schema, names[i], RAMET_NOT_FOUND, &column, err);
        if (status != RAMET_OK) return status;
        for (size_t j = start; j < columns->count; j++) {
            if (columns->items[j] != column) continue;
            return rt_fail(err, RAMET_INVALID, "column \"%s\" is named twice", names[i]);
        }
        columns->items[columns->count++] = column;
    }
    return RAMET_OK;
}

ramet_status rt_columns_add(rt_columns *columns, const rt_columns *more, ramet_error *err) {
    if (!rt_vec_reserve(columns, columns->count + more->count)) return rt_no_memory(err);
    for (size_t i = 0; i < more->count; i++) columns->items[columns->count++] = more->items[i];
    return RAMET_OK;
}

bool rt_columns_have(const rt_columns *columns, uint64_t id) {
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->items[i]->id == id) return true;
    }
    return false;
}

ramet_status rt_columns_all(rt_columns *columns, const rt_schema *schema, ramet_error *err) {
    for (size_t i = 0; i < schema->count; i++) {
        if (!rt_vec_push(columns, &schema->columns[i])) return rt_no_memory(err);
    }
    return RAMET_OK;
}

ramet_status rt_columns_key(rt_columns *columns, const rt_schema *schema, ramet_error *err) {
    for (size_t i = 0; i < schema->key_count; i++) {
        if (!rt_vec_push(columns, schema->key[i])) return rt_no_memory(err);
    }
    return RAMET_OK;
}

ramet_status rt_columns_field(const rt_columns *columns, const rt_schema *schema, bool stored,
                              rt_field *out, ramet_error *err) {
    rt_field *fields = rt_malloc_array(columns->count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    for (size_t i = 0; i < columns->count; i++) {
        fields[i] = stored ? rt_stored_field(columns->items[i]) : columns->items[i]->field;
    }
    rt_field root = {.name = "", .metadata = schema->metadata};
    ramet_status status = rt_struct_type(fields, columns->count, &root.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&root, out, err);
    rt_unref(root.type);
    rt_free(fields);
    return status;
}
