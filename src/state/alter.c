#include "state/alter.h"

#include "arrow/shape.h"
#include "arrow/value.h"
#include "base/env.h"
#include "blob/store.h"
#include "segment/derivation.h"

static uint64_t new_id(void) { return rt_random64() | 1; }

ramet_status rt_column_add_blob(rt_column_def *column, const rt_field_path *path,
                                const ramet_blob_column *blob, ramet_error *err) {
    const rt_blob_policy policy = {blob->set_limits ? blob->inline_bytes : RT_INLINE_BYTES,
                                   blob->set_limits ? blob->packed_bytes : RT_PACKED_BYTES,
                                   !blob->no_dedup};
    if (policy.inline_bytes > RT_PACKED_BYTES || policy.packed_bytes > RT_PACK_BYTES) {
        return rt_fail(
            err, RAMET_INVALID,
            "column \"%s\": inline payloads are limited to %d bytes, and packed ones to %d",
            column->field.name, RT_PACKED_BYTES, RT_PACK_BYTES);
    }
    column->blob = true;
    return rt_blob_leaves_add(&column->leaves, &column->field, path, policy, err);
}

/* `columns` follow the fields of `type`. */
static ramet_status declare_blob(rt_column_def *columns, const rt_type *type,
                                 const ramet_blob_column *blob, ramet_error *err) {
    rt_field_path path;
    if (rt_field_path_find(type, blob->column ? blob->column : "", &path, err) != RAMET_OK) {
        rt_error_prefix(err, "the blob \"%.200s\" is not in the schema",
                        blob->column ? blob->column : "");
        return RAMET_INVALID;
    }
    const rt_field_path inner = rt_field_path_rest(&path);
    return rt_column_add_blob(&columns[path.steps[0]], &inner, blob, err);
}

rt_column_def rt_column_declare(const rt_field *field) {
    return (rt_column_def){.id = new_id(), .field = *field};
}

static ramet_status find_declared(const rt_schema *draft, const char *name, rt_column_def **out,
                                  ramet_error *err) {
    rt_suggest near = {.wanted = name ? name : ""};
    for (size_t i = 0; i < draft->count; i++) {
        *out = (rt_column_def *)&draft->columns[i];
        if (strcmp((*out)->field.name, near.wanted) == 0) return RAMET_OK;
        rt_suggest_offer(&near, (*out)->field.name);
    }
    rt_error_set(err, "the key column \"%s\" is not in the schema", near.wanted);
    rt_suggest_finish(&near, err);
    return RAMET_INVALID;
}

static ramet_status declare_key(rt_schema *draft, const ramet_table_options *options,
                                const rt_type *id_type, ramet_error *err) {
    if (options->key_count > RT_MAX_KEY_COLUMNS) {
        return rt_fail(err, RAMET_INVALID, "a key is limited to %d columns", RT_MAX_KEY_COLUMNS);
    }
    rt_column_def *column;
    for (; draft->key_count < options->key_count; draft->key_count++) {
        ramet_status status = find_declared(draft, options->key[draft->key_count], &column, err);
        if (status != RAMET_OK) return status;
        draft->key_ids[draft->key_count] = column->id;
    }
    if (draft->key_count > 0) return RAMET_OK;
    if (find_declared(draft, RT_ID_COLUMN, &column, NULL) == RAMET_OK) {
        return rt_fail(err, RAMET_INVALID,
                       "a table without a key gets a column \"" RT_ID_COLUMN
                       "\" of its own; make yours the key, or rename it");
    }
    column = (rt_column_def *)&draft->columns[draft->count++];
    *column = (rt_column_def){
        .id = new_id(), .field = {RT_ID_COLUMN, id_type, false, {0}}, .hidden = true};
    draft->key_ids[draft->key_count++] = column->id;
    return RAMET_OK;
}

ramet_status rt_schema_declare(const char *name, const rt_field *fields,
                               const ramet_table_options *options, rt_schema **out,
                               ramet_error *err) {
    const rt_type *type = fields->type;
    if (type->id != RT_STRUCT || type->child_count == 0) {
        return rt_fail(err, RAMET_INVALID, "a table's schema is a struct of at least one column");
    }
    rt_column_def *columns = rt_calloc(type->child_count + 1, sizeof *columns);
    if (!columns) return rt_no_memory(err);
    rt_schema draft = {.table_id = new_id(),
                       .revision = new_id(),
                       .name = name,
                       .format = options->format,
                       .metadata = fields->metadata,
                       .count = type->child_count,
                       .columns = columns};
    for (size_t i = 0; i < draft.count; i++) {
        columns[i] = rt_column_declare(&type->children[i]);
    }
    const rt_type *id_type = NULL;
    ramet_status status =
        rt_type_new(&(rt_type){.id = RT_FIXED_BINARY, .size = RT_ID_BYTES}, &id_type, err);
    for (size_t i = 0; i < options->blob_count && status == RAMET_OK; i++) {
        status = declare_blob(columns, type, &options->blobs[i], err);
    }
    if (status == RAMET_OK) status = declare_key(&draft, options, id_type, err);
    if (status == RAMET_OK) status = rt_schema_new(&draft, out, err);
    for (size_t i = 0; i < type->child_count; i++) rt_unref(columns[i].leaves);
    rt_unref(id_type);
    rt_free(columns);
    return status;
}

/* A default is part of the schema, so its payloads are always inline. */
static ramet_status make_default(rt_column_def *column, const ramet_value *value,
                                 ramet_error *err) {
    rt_column *row = NULL;
    ramet_status status = rt_column_from_values(&column->field, &value, 1, &row, NULL, err);
    if (status == RAMET_OK && column->blob) {
        status = rt_blob_store_inline(column->leaves, row, (rt_column **)&column->fallback, err);
    } else {
        column->fallback = rt_ref(row);
    }
    rt_unref(row);
    if (status != RAMET_OK)
        rt_error_prefix(err, "the default of column \"%s\"", column->field.name);
    return status;
}

static ramet_status check_name_is_free(const rt_schema *schema, const char *name,
                                       ramet_error *err) {
    if (!name) return rt_fail(err, RAMET_INVALID, "the new name is missing");
    if (!rt_schema_by_name(schema, name)) return RAMET_OK;
    return rt_fail(err, RAMET_EXISTS, "table \"%s\" has a column \"%s\" already", schema->name,
                   name);
}

/* The blob of a new column is the column, unless it is named by a path inside. */
static ramet_status add_blob(rt_column_def *column, const ramet_blob_column *blob,
                             ramet_error *err) {
    if (!blob->column || !strchr(blob->column, '.'))
        return rt_column_add_blob(column, &(rt_field_path){0}, blob, err);
    const rt_type *type = NULL;
    ramet_status status = rt_struct_type(&column->field, 1, &type, err);
    if (status == RAMET_OK) status = declare_blob(column, type, blob, err);
    rt_unref(type);
    return status;
}

static ramet_status add_column(const rt_schema *schema, const rt_alteration *change,
                               rt_column_def *column, ramet_error *err) {
    ramet_status status = check_name_is_free(schema, change->field->name, err);
    *column = rt_column_declare(change->field);
    if (status == RAMET_OK && change->blob) status = add_blob(column, change->blob, err);
    if (status == RAMET_OK && change->default_value &&
        change->default_value->kind != RAMET_VALUE_NULL) {
        status = make_default(column, change->default_value, err);
    }
    if (status != RAMET_OK || !rt_column_is_required(column)) return status;
    return rt_fail(err, RAMET_INVALID, "column \"%s\" is not nullable, so it needs a default",
                   column->field.name);
}

static bool holds_floats(const rt_type *type) {
    return rt_is_float((type->id == RT_DICTIONARY ? type->children[0].type : type)->id);
}

/* Only from integers to floats does widening change the ordered encoding. A secondary index can
 * answer for both, but the key's cannot. */
static ramet_status widen_column(rt_column_def *column, bool is_key, const rt_field *wider,
                                 ramet_error *err) {
    const rt_type *old = column->field.type;
    const rt_type *type = wider->type;
    const char *obstacle = !rt_type_widens(old, type) ? "that is no widening, and could lose values"
                           : is_key && holds_floats(type) ? "a key's integers stay integers"
                                                          : NULL;
    if (obstacle) {
        return rt_fail(err, RAMET_INVALID, "column \"%s\" cannot go from %s to %s: %s",
                       column->field.name, rt_type_name(old).text, rt_type_name(type).text,
                       obstacle);
    }
    column->field.type = type;
    if (old->id == RT_NULL && type->extension) column->field.metadata = wider->metadata;
    return RAMET_OK;
}

/* `named` is `column` as it was, or a view of it. */
static ramet_status set_index(rt_column_def *column, const rt_column_def *named,
                              const rt_alteration *change, const rt_indexes **made,
                              ramet_error *err) {
    bool wanted = change->kind == RT_ALTER_CREATE_INDEX;
    rt_index index = change->index;
    if (named->whole) index.path = named->names;
    if (wanted != (rt_indexes_find(column->indexes, &index) != NULL)) {
        *made = rt_ref(column->indexes);
        ramet_status status = (wanted ? rt_indexes_add : rt_indexes_remove)(made, &index, err);
        column->indexes = *made;
        return status;
    }
    return rt_fail(err, wanted ? RAMET_EXISTS : RAMET_NOT_FOUND, "column \"%s\" has %s index%s",
                   named->field.name, wanted ? "that" : "no such", wanted ? " already" : "");
}

static ramet_status change_column(const rt_schema *schema, const rt_alteration *change,
                                  rt_schema *draft, const rt_indexes **made, ramet_error *err) {
    const rt_column_def *named;
    ramet_status status =
        rt_schema_find_field(schema, change->column, RAMET_NOT_FOUND, &named, err);
    if (status != RAMET_OK) return status;
    const rt_column_def *old = rt_column_whole(named);
    if (named != old && change->kind != RT_ALTER_CREATE_INDEX &&
        change->kind != RT_ALTER_DROP_INDEX) {
        return rt_fail(err, RAMET_INVALID,
                       "\"%s\" is a field, which cannot be dropped or renamed; to widen it, give "
                       "column \"%s\" a struct type with the wider field",
                       change->column, old->field.name);
    }
    size_t index = (size_t)(old - schema->columns);
    rt_column_def *column = (rt_column_def *)&draft->columns[index];
    if (old->hidden) return rt_fail(err, RAMET_INVALID, "the hidden key cannot be changed");
    switch (change->kind) {
    case RT_ALTER_DROP_COLUMN:
        if (rt_schema_is_key(schema, old)) {
            return rt_fail(err, RAMET_INVALID,
                           "column \"%s\" is in the key, so it cannot be dropped", change->column);
        }
        if (rt_schema_dependent(schema, old->id)) {
            return rt_fail(
                err, RAMET_INVALID,
                "column \"%s\" is an input of the derived column \"%s\"; drop that first",
                change->column, rt_schema_dependent(schema, old->id)->field.name);
        }
        memmove(column, column + 1, (--draft->count - index) * sizeof *column);
        return RAMET_OK;
    case RT_ALTER_RENAME_COLUMN:
        column->field.name = change->new_name;
        return check_name_is_free(schema, change->new_name, err);
    case RT_ALTER_WIDEN_COLUMN:
        return widen_column(column, rt_schema_is_key(schema, old), change->field, err);
    default: return set_index(column, named, change, made, err);
    }
}

static rt_schema revision_of(const rt_schema *schema, const rt_column_def *columns, size_t count) {
    rt_schema draft = {.table_id = schema->table_id,
                       .revision = new_id(),
                       .name = schema->name,
                       .format = schema->format,
                       .metadata = schema->metadata,
                       .count = count,
                       .columns = columns,
                       .key_count = schema->key_count};
    memcpy(draft.key_ids, schema->key_ids, sizeof draft.key_ids);
    return draft;
}

ramet_status rt_schema_revise(const rt_schema *schema, const rt_column_def *columns, size_t count,
                              rt_schema **out, ramet_error *err) {
    const rt_schema draft = revision_of(schema, columns, count);
    return rt_schema_new(&draft, out, err);
}

ramet_status rt_schema_alter(const rt_schema *schema, const rt_alteration *change, rt_schema **out,
                             ramet_error *err) {
    rt_column_def *columns = rt_calloc(schema->count + 1, sizeof *columns);
    if (!columns) return rt_no_memory(err);
    memcpy(columns, schema->columns, schema->count * sizeof *columns);
    rt_schema draft = revision_of(schema, columns, schema->count);
    const rt_indexes *indexes = NULL;
    ramet_status status = RAMET_OK;
    if (change->kind == RT_ALTER_RENAME_TABLE) {
        draft.name = change->new_name;
    } else if (change->kind == RT_ALTER_ADD_COLUMN) {
        status = add_column(schema, change, &columns[draft.count++], err);
    } else if (change->kind != RT_ALTER_NOTHING) {
        status = change_column(schema, change, &draft, &indexes, err);
    }
    if (status == RAMET_OK) status = rt_schema_new(&draft, out, err);
    rt_unref(columns[schema->count].fallback);
    rt_unref(columns[schema->count].leaves);
    rt_unref(indexes);
    rt_free(columns);
    return status;
}
