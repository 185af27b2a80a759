#include "write/declare.h"

#include "base/env.h"
#include "read/nulls.h"

bool rt_declaration_replaces(const rt_declaration *declaration, const rt_column_def *column) {
    if (!column || column->field.type->id == RT_NULL) return true;
    return column->derivation && !rt_derivation_equal(column->derivation, declaration->derivation);
}

/* A number that stands for what is declared, whatever the order of the inputs. */
static ramet_status hash_change(const rt_column_def *column, uint64_t *out, ramet_error *err) {
    const rt_derivation *derivation = column->derivation;
    rt_buf bytes = {0};
    rt_field_encode(&column->field, &bytes);
    rt_put_string(&bytes, derivation->version);
    uint64_t inputs = 0;
    for (size_t i = 0; i < derivation->input_count; i++) {
        const rt_derivation_input *input = &derivation->inputs[i];
        inputs += rt_hash64(input->names.data, input->names.len, input->id);
    }
    *out = rt_hash64(bytes.data, bytes.len, inputs);
    ramet_status status = rt_buf_status(&bytes, err);
    rt_buf_release(&bytes);
    return status;
}

/* A merge can bring files with the cells of a column that another branch made and dropped. */
static bool is_used(const rt_table *table, uint64_t id) {
    for (size_t i = 0; i < table->runs.count; i++) {
        if (rt_run_has_column(table->runs.items[i], id)) return true;
    }
    return rt_schema_by_id(table->schema, id);
}

/* Gives `column`, one of `columns`, its next id. */
static ramet_status renew(const rt_table *table, rt_column_def *columns, size_t count,
                          rt_column_def *column, ramet_error *err) {
    uint64_t old_id = column->id;
    uint64_t change;
    ramet_status status = hash_change(column, &change, err);
    if (status != RAMET_OK) return status;
    if (!old_id) column->id = table->schema->revision;
    do {
        column->id = rt_next_column_id(column->id, change);
    } while (is_used(table, column->id));
    return rt_derivations_rebind(columns, count, old_id, column->id, err);
}

static ramet_status make_schema(const rt_declaration *declaration, const rt_table *table,
                                rt_schema **out, ramet_error *err) {
    rt_schema description = *table->schema;
    const rt_column_def *old = rt_schema_by_name(table->schema, declaration->name);
    rt_column_def *columns = rt_calloc(description.count + 1, sizeof *columns);
    if (!columns) return rt_no_memory(err);
    memcpy(columns, description.columns, description.count * sizeof *columns);
    rt_column_def *column =
        &columns[old ? (size_t)(old - description.columns) : description.count++];
    const rt_field *type = declaration->type;
    if (type || !old) {
        *column =
            (rt_column_def){.id = column->id,
                            .field = {declaration->name, type ? type->type : rt_type_of(RT_NULL),
                                      true, type ? type->metadata : (rt_bytes){0}}};
    }
    column->derivation = declaration->derivation;
    for (size_t i = 0; i < description.count; i++) rt_ref(columns[i].derivation);
    ramet_status status = rt_declaration_replaces(declaration, old)
                              ? renew(table, columns, description.count, column, err)
                              : RAMET_OK;
    description.columns = columns;
    description.revision = rt_random64() | 1;
    if (status == RAMET_OK) status = rt_schema_new(&description, out, err);
    for (size_t i = 0; i < description.count; i++) rt_unref(columns[i].derivation);
    rt_free(columns);
    return status;
}

ramet_status rt_declaration_check(const rt_declaration *declaration, const rt_table *table,
                                  ramet_error *err) {
    rt_schema *schema = NULL;
    ramet_status status = make_schema(declaration, table, &schema, err);
    rt_unref(schema);
    return status;
}

static ramet_status check_no_values(rt_draft *draft, const rt_table *table,
                                    const rt_column_def *column, ramet_error *err) {
    rt_totals totals = {0};
    rt_table_total(table, &totals);
    uint64_t nulls = 0;
    ramet_status status =
        rt_table_find_nulls(draft->snapshot->bases, table, column, NULL, &nulls, err);
    draft->strict = true;
    if (status != RAMET_OK || nulls == totals.live_rows) return status;
    return rt_fail(err, RAMET_INVALID,
                   "column \"%s\" is an ordinary one, and has values; adopt them as computed, or "
                   "drop the column first",
                   column->field.name);
}

static bool has_inputs(const rt_schema *schema, const rt_derivation *derivation) {
    for (size_t i = 0; i < derivation->input_count; i++) {
        if (!rt_schema_by_id(schema, derivation->inputs[i].id)) return false;
    }
    return true;
}

ramet_status rt_plan_declare(void *context, rt_draft *draft, ramet_error *err) {
    rt_declaration *declaration = context;
    const rt_table *table;
    ramet_status status = rt_snapshot_get(draft->snapshot, declaration->table, &table, err);
    if (status != RAMET_OK) return status;
    const rt_column_def *old = rt_schema_by_name(table->schema, declaration->name);
    bool replaces = rt_declaration_replaces(declaration, old);
    rt_unref(declaration->result);
    declaration->result = !replaces && old->derivation ? rt_ref(table->schema) : NULL;
    if (declaration->result) return RAMET_OK;
    if ((old ? old->id : 0) != declaration->seen ||
        !has_inputs(table->schema, declaration->derivation)) {
        return rt_fail(err, RAMET_CONFLICT,
                       "another commit changed column \"%s\" or its inputs first; try again",
                       declaration->name);
    }
    if (!replaces && !declaration->adopt) status = check_no_values(draft, table, old, err);
    if (status == RAMET_OK) {
        status = make_schema(declaration, table, (rt_schema **)&declaration->result, err);
    }
    return status == RAMET_OK ? rt_draft_alter(draft, declaration->result, err) : status;
}
