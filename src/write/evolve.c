#include "write/evolve.h"

#include "arrow/infer.h"
#include "arrow/unite.h"
#include "state/alter.h"

/* The struct in which a stream gives files and references to a blob column. */
static bool spells_payloads(const rt_type *type) {
    static const char *const NAMES[] = {"data", "file", "uri", "position", "size"};
    bool same = type->id == RT_STRUCT && type->child_count == RT_COUNT(NAMES);
    for (size_t i = 0; i < RT_COUNT(NAMES) && same; i++) {
        same = strcmp(type->children[i].name, NAMES[i]) == 0;
    }
    return same;
}

typedef struct {
    bool from_values; /* Of their inferred types, only files and references are large_binary. */
    rt_field_path at;
    RT_VEC(rt_field_path) found;
} blob_search;

/* Finds where only a blob will do, and gives the type with large_binary there. */
static ramet_status find_blobs(blob_search *search, const rt_type *type, const rt_type **out,
                               ramet_error *err) {
    if (search->from_values ? type->id == RT_LARGE_BINARY : spells_payloads(type)) {
        *out = rt_ref(rt_type_of(RT_LARGE_BINARY));
        return rt_vec_push(&search->found, search->at) ? RAMET_OK : rt_no_memory(err);
    }
    if (type->child_count == 0 || type->id == RT_DICTIONARY) {
        *out = rt_ref(type);
        return RAMET_OK;
    }
    rt_field *fields = rt_memdup(type->children, type->child_count * sizeof *fields);
    if (!fields) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    size_t count = 0;
    for (; count < type->child_count && status == RAMET_OK; count++) {
        search->at.steps[search->at.count++] = (uint32_t)count;
        fields[count].type = NULL;
        status = find_blobs(search, type->children[count].type, &fields[count].type, err);
        search->at.count--;
    }
    rt_type made = *type;
    made.children = fields;
    if (status == RAMET_OK) status = rt_type_new(&made, out, err);
    for (size_t i = 0; i < count; i++) rt_unref(fields[i].type);
    rt_free(fields);
    return status;
}

static size_t count_spellings(const rt_type *type) {
    size_t count = spells_payloads(type);
    for (size_t i = 0; i < type->child_count; i++) count += count_spellings(type->children[i].type);
    return count;
}

/* The caller drops the type and the leaves of `out`. */
static ramet_status new_column(const rt_schema *schema, rt_field field, bool from_values,
                               rt_column_def *out, ramet_error *err) {
    rt_field_path path;
    if (rt_field_path_find(schema->type, field.name, &path, NULL) == RAMET_OK) {
        return rt_fail(err, RAMET_INVALID,
                       "\"%s\" is a field of column \"%s\"; give the whole column, or set the "
                       "field with an update",
                       field.name, schema->columns[path.steps[0]].field.name);
    }
    blob_search search = {.from_values = from_values};
    *out = rt_column_declare(&field);
    out->field.type = NULL;
    ramet_status status = find_blobs(&search, field.type, &out->field.type, err);
    for (size_t i = 0; i < search.found.count && status == RAMET_OK; i++) {
        status = rt_column_add_blob(out, &search.found.items[i], &(ramet_blob_column){0}, err);
    }
    rt_free(search.found.items);
    return status;
}

/* The ordered encoding of a key is the same only among integers. */
static bool may_take(const rt_schema *schema, const rt_column_def *column, const rt_type *type) {
    return !rt_schema_is_key(schema, column) || rt_is_integer(type->id);
}

static ramet_status grow(const rt_schema *schema, const rt_field *given, bool from_values,
                         rt_schema **out, ramet_error *err) {
    rt_field grown = {0};
    *out = NULL;
    ramet_status status = rt_field_grow(&(rt_field){.type = schema->type}, given, &grown, err);
    if (status != RAMET_OK) return status;
    size_t width = grown.type->child_count;
    rt_column_def *columns = rt_calloc(width, sizeof *columns);
    if (!columns) status = rt_no_memory(err);
    bool changed = width > schema->count;
    for (size_t i = 0; i < width && status == RAMET_OK; i++) {
        const rt_field *field = &grown.type->children[i];
        if (i >= schema->count) {
            status = new_column(schema, *field, from_values, &columns[i], err);
            continue;
        }
        columns[i] = schema->columns[i];
        if (!may_take(schema, &schema->columns[i], field->type)) continue;
        if (count_spellings(field->type) > count_spellings(columns[i].field.type)) {
            status = rt_fail(err, RAMET_INVALID,
                             "column \"%s\" cannot gain a blob; give the files in a new column",
                             field->name);
        }
        changed |= !rt_type_equal(columns[i].field.type, field->type);
        columns[i].field = *field;
    }
    if (status == RAMET_OK && changed) status = rt_schema_revise(schema, columns, width, out, err);
    for (size_t i = schema->count; columns && i < width; i++) {
        rt_unref(columns[i].field.type);
        rt_unref(columns[i].leaves);
    }
    rt_free(columns);
    rt_field_release(&grown);
    return status;
}

ramet_status rt_evolution_for_type(const rt_evolution *evolution, const rt_type *batch,
                                   rt_schema **out, ramet_error *err) {
    return grow(evolution->to->destination.schema, &(rt_field){.type = batch}, false, out, err);
}

ramet_status rt_evolution_for_rows(const rt_evolution *evolution, const ramet_value *rows,
                                   size_t count, rt_schema **out, ramet_error *err) {
    const rt_schema *schema = evolution->to->destination.schema;
    rt_field wanted = {0};
    ramet_status status =
        rt_field_wanted(&(rt_field){.type = schema->type}, rows, count, &wanted, err);
    if (status == RAMET_OK) status = grow(schema, &wanted, true, out, err);
    rt_field_release(&wanted);
    return status;
}

ramet_status rt_evolution_adopt(rt_evolution *evolution, rt_schema *schema, ramet_error *err) {
    rt_unref(evolution->schema);
    evolution->schema = schema;
    return rt_table_writer_use(evolution->to, schema, err);
}

static ramet_status changed_meanwhile(const rt_column_def *column, ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT,
                   "another commit added or changed column \"%s\" during the write; write again",
                   column->field.name);
}

/* Makes `column`, which owns its type, take the values that were staged as `staged`. */
static ramet_status cover(rt_column_def *column, const rt_column_def *staged, bool *changed,
                          ramet_error *err) {
    const rt_type *type = NULL;
    ramet_status status = rt_type_cover(column->field.type, staged->field.type, &type, err);
    if (status != RAMET_OK) return status;
    if (!type) return changed_meanwhile(column, err);
    *changed |= type != column->field.type;
    if (column->field.type->id == RT_NULL) column->field.metadata = staged->field.metadata;
    rt_unref(column->field.type);
    column->field.type = type;
    return RAMET_OK;
}

ramet_status rt_evolution_apply(const rt_evolution *evolution, const rt_schema *before,
                                rt_draft *draft, ramet_error *err) {
    const rt_schema *grown = evolution->schema;
    const rt_table *table = rt_snapshot_table(draft->snapshot, before->table_id);
    if (!grown || !table) return RAMET_OK;
    const rt_schema *now = table->schema;
    rt_column_def *columns = rt_calloc(now->count + grown->count, sizeof *columns);
    if (!columns) return rt_no_memory(err);
    size_t count = now->count;
    bool changed = false;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < now->count; i++) {
        columns[i] = now->columns[i];
        rt_ref(columns[i].field.type);
        const rt_column_def *staged = rt_schema_by_id(grown, columns[i].id);
        if (staged && status == RAMET_OK) status = cover(&columns[i], staged, &changed, err);
    }
    for (size_t i = before->count; i < grown->count && status == RAMET_OK; i++) {
        const rt_column_def *added = &grown->columns[i];
        if (rt_schema_by_name(now, added->field.name)) status = changed_meanwhile(added, err);
        columns[count++] = *added;
        changed = true;
    }
    rt_schema *schema = NULL;
    if (status == RAMET_OK && changed) status = rt_schema_revise(now, columns, count, &schema, err);
    for (size_t i = 0; i < now->count; i++) rt_unref(columns[i].field.type);
    if (schema) status = rt_draft_alter(draft, schema, err);
    rt_unref(schema);
    rt_free(columns);
    return status;
}
