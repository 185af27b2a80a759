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

static bool refers_to_payloads(const ramet_value *rows, size_t count, const char *column) {
    for (const ramet_value *row = rows; row < rows + count; row++) {
        for (size_t i = 0; row->kind == RAMET_VALUE_STRUCT && i < row->as.list.count; i++) {
            const ramet_value *item = &row->as.list.items[i];
            if (item->kind >= RAMET_VALUE_FILE && item->name && strcmp(item->name, column) == 0)
                return true;
        }
    }
    return false;
}

static ramet_status new_column(const rt_schema *schema, rt_field field, bool refers,
                               rt_column_def *out, ramet_error *err) {
    rt_field_path path;
    if (rt_field_path_find(schema->type, field.name, &path, NULL) == RAMET_OK) {
        return rt_fail(err, RAMET_INVALID,
                       "\"%s\" is a field of column \"%s\"; give the whole column, or set the "
                       "field with an update",
                       field.name, schema->columns[path.steps[0]].field.name);
    }
    bool blob = refers || spells_payloads(field.type);
    if (blob) field = (rt_field){field.name, rt_type_of(RT_LARGE_BINARY), true, {0}};
    return rt_column_declare(&field, blob ? &(ramet_blob_column){0} : NULL, out, err);
}

/* The ordered encoding of a key is the same only among integers. */
static bool may_take(const rt_schema *schema, const rt_column_def *column, const rt_type *type) {
    return !rt_schema_is_key(schema, column) || rt_is_integer(type->id);
}

/* `rows` are those that `given` was inferred from, if any. */
static ramet_status grow(const rt_schema *schema, const rt_field *given, const ramet_value *rows,
                         size_t count, rt_schema **out, ramet_error *err) {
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
            bool refers = count > 0 && refers_to_payloads(rows, count, field->name);
            status = new_column(schema, *field, refers, &columns[i], err);
            continue;
        }
        columns[i] = schema->columns[i];
        if (!may_take(schema, &schema->columns[i], field->type)) continue;
        changed |= !rt_type_equal(columns[i].field.type, field->type);
        columns[i].field = *field;
    }
    if (status == RAMET_OK && changed) status = rt_schema_revise(schema, columns, width, out, err);
    rt_free(columns);
    rt_field_release(&grown);
    return status;
}

ramet_status rt_evolution_for_type(const rt_evolution *evolution, const rt_type *batch,
                                   rt_schema **out, ramet_error *err) {
    return grow(evolution->to->destination.schema, &(rt_field){.type = batch}, NULL, 0, out, err);
}

ramet_status rt_evolution_for_rows(const rt_evolution *evolution, const ramet_value *rows,
                                   size_t count, rt_schema **out, ramet_error *err) {
    const rt_schema *schema = evolution->to->destination.schema;
    rt_field wanted = {0};
    ramet_status status =
        rt_field_wanted(&(rt_field){.type = schema->type}, rows, count, &wanted, err);
    if (status == RAMET_OK) status = grow(schema, &wanted, rows, count, out, err);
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
