#include "segment/derivation.h"

#include "base/text.h"

static void destroy_derivation(void *object) {
    rt_free((void *)((rt_derivation *)object)->version);
}

ramet_status rt_derivation_new(const char *version, const uint64_t *inputs, size_t input_count,
                               rt_derivation **out, ramet_error *err) {
    if (strlen(version) > RT_MAX_NAME_BYTES || !rt_utf8_valid(rt_str(version))) {
        return rt_fail(err, RAMET_INVALID,
                       "the version of a derived column is at most %d bytes of UTF-8",
                       RT_MAX_NAME_BYTES);
    }
    rt_derivation *made =
        rt_object_new(sizeof *made + input_count * sizeof *inputs, destroy_derivation);
    if (made) made->version = rt_strdup(version);
    if (!made || !made->version) {
        rt_unref(made);
        return rt_no_memory(err);
    }
    made->input_count = input_count;
    rt_copy(made->inputs, inputs, input_count * sizeof *inputs);
    *out = made;
    return RAMET_OK;
}

void rt_derivation_encode(const rt_derivation *derivation, rt_buf *out) {
    rt_put_string(out, derivation->version);
    rt_put_varint(out, derivation->input_count);
    rt_put(out, derivation->inputs, derivation->input_count * sizeof(uint64_t));
}

ramet_status rt_derivation_decode(rt_in *in, rt_derivation **out, ramet_error *err) {
    char *version = rt_get_string(in);
    size_t count = rt_get_count(in, sizeof(uint64_t));
    uint64_t *inputs = rt_malloc_array(count, sizeof *inputs);
    if (inputs) rt_get_into(in, inputs, count * sizeof *inputs);
    ramet_status status =
        version && inputs ? rt_in_status(in, "a column's derivation", err) : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_derivation_new(version, inputs, count, out, err);
    rt_free(inputs);
    rt_free(version);
    return status;
}

bool rt_derivation_reads(const rt_derivation *derivation, uint64_t column) {
    for (size_t i = 0; derivation && i < derivation->input_count; i++) {
        if (derivation->inputs[i] == column) return true;
    }
    return false;
}

bool rt_derivation_same_inputs(const rt_derivation *a, const rt_derivation *b) {
    if (!a || !b) return a == b;
    for (size_t i = 0; i < a->input_count; i++) {
        if (!rt_derivation_reads(b, a->inputs[i])) return false;
    }
    return a->input_count == b->input_count;
}

bool rt_derivation_equal(const rt_derivation *a, const rt_derivation *b) {
    return a == b || (rt_derivation_same_inputs(a, b) && strcmp(a->version, b->version) == 0);
}

static ramet_status check_derived(const rt_schema *schema, const rt_column_def *column,
                                  ramet_error *err) {
    const char *obstacle = rt_schema_is_key(schema, column) ? "it is in the key"
                           : !column->field.nullable        ? "it is not nullable"
                           : column->fallback               ? "it has a default"
                                                            : NULL;
    for (size_t i = 0; i < column->derivation->input_count; i++) {
        uint64_t id = column->derivation->inputs[i];
        if (id == 0 || !rt_schema_by_id(schema, id)) obstacle = "the table lacks one of its inputs";
    }
    if (!obstacle) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "column \"%s\" cannot be derived: %s", column->field.name,
                   obstacle);
}

static bool inputs_are_listed(const rt_schema *schema, const rt_column_def *column,
                              const bool *listed) {
    for (size_t i = 0; i < column->derivation->input_count; i++) {
        const rt_column_def *input = rt_schema_by_id(schema, column->derivation->inputs[i]);
        if (input->derivation && !listed[input - schema->columns]) return false;
    }
    return true;
}

static ramet_status list_in_order(rt_schema *schema, size_t count, bool *listed, ramet_error *err) {
    while (schema->derived.count < count) {
        size_t before = schema->derived.count;
        const char *waiting = "";
        for (size_t i = 0; i < schema->count; i++) {
            const rt_column_def *column = &schema->columns[i];
            if (!column->derivation || listed[i]) continue;
            waiting = column->field.name;
            listed[i] = inputs_are_listed(schema, column, listed);
            if (listed[i]) schema->derived.items[schema->derived.count++] = column;
        }
        if (schema->derived.count > before) continue;
        return rt_fail(err, RAMET_INVALID,
                       "column \"%s\" cannot be derived: it would depend on itself", waiting);
    }
    return RAMET_OK;
}

ramet_status rt_schema_list_derived(rt_schema *schema, ramet_error *err) {
    size_t count = 0;
    for (size_t i = 0; i < schema->count; i++) {
        if (!schema->columns[i].derivation) continue;
        ramet_status status = check_derived(schema, &schema->columns[i], err);
        if (status != RAMET_OK) return status;
        count++;
    }
    if (count == 0) return RAMET_OK;
    bool *listed = rt_calloc(schema->count, sizeof *listed);
    ramet_status status = listed && rt_vec_reserve(&schema->derived, count)
                              ? list_in_order(schema, count, listed, err)
                              : rt_no_memory(err);
    rt_free(listed);
    return status;
}

const rt_column_def *rt_schema_dependent(const rt_schema *schema, uint64_t column) {
    for (size_t i = 0; i < schema->derived.count; i++) {
        const rt_column_def *derived = schema->derived.items[i];
        if (rt_derivation_reads(derived->derivation, column)) return derived;
    }
    return NULL;
}

bool rt_schema_outdates(const rt_schema *now, const rt_schema *then) {
    for (size_t i = 0; i < now->derived.count; i++) {
        const rt_column_def *derived = now->derived.items[i];
        const rt_column_def *old = rt_schema_by_id(then, derived->id);
        if (old && !rt_derivation_equal(derived->derivation, old->derivation)) return true;
    }
    return false;
}
