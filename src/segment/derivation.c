#include "segment/derivation.h"

#include "base/text.h"

static void destroy_derivation(void *object) {
    rt_arena_release(&((rt_derivation *)object)->arena);
}

ramet_status rt_derivation_new(const char *version, const rt_derivation_input *inputs,
                               size_t input_count, rt_derivation **out, ramet_error *err) {
    if (strlen(version) > RT_MAX_NAME_BYTES || !rt_utf8_valid(rt_str(version))) {
        return rt_fail(err, RAMET_INVALID,
                       "the version of a derived column is at most %d bytes of UTF-8",
                       RT_MAX_NAME_BYTES);
    }
    rt_derivation *made =
        rt_object_new(sizeof *made + input_count * sizeof *inputs, destroy_derivation);
    if (!made) return rt_no_memory(err);
    made->version = rt_arena_copy(&made->arena, rt_str(version));
    made->input_count = input_count;
    bool copied = made->version;
    for (size_t i = 0; copied && i < input_count; i++) {
        made->inputs[i] = inputs[i];
        made->inputs[i].names.data = (const uint8_t *)rt_arena_copy(&made->arena, inputs[i].names);
        copied = made->inputs[i].names.data;
    }
    if (copied) *out = rt_ref(made);
    rt_unref(made);
    return copied ? RAMET_OK : rt_no_memory(err);
}

void rt_derivation_encode(const rt_derivation *derivation, rt_buf *out) {
    rt_put_string(out, derivation->version);
    rt_put_varint(out, derivation->input_count);
    for (size_t i = 0; i < derivation->input_count; i++) {
        rt_put_u64(out, derivation->inputs[i].id);
        rt_put_bytes(out, derivation->inputs[i].names);
    }
}

ramet_status rt_derivation_decode(rt_in *in, rt_derivation **out, ramet_error *err) {
    char *version = rt_get_string(in);
    size_t count = rt_get_count(in, sizeof(uint64_t));
    rt_derivation_input *inputs = rt_malloc_array(count, sizeof *inputs);
    for (size_t i = 0; inputs && i < count; i++) {
        inputs[i].id = rt_get_u64(in);
        inputs[i].names = rt_get_bytes(in);
    }
    ramet_status status =
        version && inputs ? rt_in_status(in, "a column's derivation", err) : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_derivation_new(version, inputs, count, out, err);
    rt_free(inputs);
    rt_free(version);
    return status;
}

bool rt_derivation_reads(const rt_derivation *derivation, uint64_t column) {
    for (size_t i = 0; derivation && i < derivation->input_count; i++) {
        if (derivation->inputs[i].id == column) return true;
    }
    return false;
}

static bool has_input(const rt_derivation *derivation, const rt_derivation_input *input) {
    for (size_t i = 0; i < derivation->input_count; i++) {
        const rt_derivation_input *own = &derivation->inputs[i];
        if (own->id == input->id && rt_bytes_equal(own->names, input->names)) return true;
    }
    return false;
}

bool rt_derivation_equal(const rt_derivation *a, const rt_derivation *b) {
    if (a == b || !a || !b) return a == b;
    for (size_t i = 0; i < a->input_count; i++) {
        if (!has_input(b, &a->inputs[i])) return false;
    }
    return a->input_count == b->input_count && strcmp(a->version, b->version) == 0;
}

/* The ids that lapse: the first is `old_id`. */
typedef RT_VEC(uint64_t) id_list;

static bool is_listed(const id_list *ids, uint64_t id) {
    for (size_t i = 0; i < ids->count; i++) {
        if (ids->items[i] == id) return true;
    }
    return false;
}

static ramet_status rebind(rt_column_def *column, const id_list *lapsed, uint64_t new_id,
                           ramet_error *err) {
    const rt_derivation *old = column->derivation;
    rt_derivation *made;
    ramet_status status =
        rt_derivation_new(old->version, old->inputs, old->input_count, &made, err);
    if (status != RAMET_OK) return status;
    for (rt_derivation_input *input = made->inputs; input < made->inputs + made->input_count;
         input++) {
        if (!is_listed(lapsed, input->id)) continue;
        input->id = input->id == lapsed->items[0] ? new_id : rt_next_column_id(input->id, new_id);
    }
    rt_unref(old);
    column->derivation = made;
    /* In a cycle, which the schema will refuse, the column with the new id is reached again. */
    if (column->id != new_id) column->id = rt_next_column_id(column->id, new_id);
    return RAMET_OK;
}

ramet_status rt_derivations_rebind(rt_column_def *columns, size_t count, uint64_t old_id,
                                   uint64_t new_id, ramet_error *err) {
    id_list lapsed = {0};
    lapsed.items = rt_malloc_array(count + 1, sizeof *lapsed.items);
    if (!lapsed.items) return rt_no_memory(err);
    lapsed.items[lapsed.count++] = old_id;
    for (size_t next = 0; next < lapsed.count; next++) {
        for (size_t i = 0; i < count; i++) {
            if (rt_derivation_reads(columns[i].derivation, lapsed.items[next]) &&
                !is_listed(&lapsed, columns[i].id)) {
                lapsed.items[lapsed.count++] = columns[i].id;
            }
        }
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (is_listed(&lapsed, columns[i].id)) status = rebind(&columns[i], &lapsed, new_id, err);
    }
    rt_free(lapsed.items);
    return status;
}

static ramet_status check_derived(const rt_schema *schema, const rt_column_def *column,
                                  ramet_error *err) {
    const char *obstacle = rt_schema_is_key(schema, column) ? "it is in the key"
                           : !column->field.nullable        ? "it is not nullable"
                           : column->fallback               ? "it has a default"
                                                            : NULL;
    for (size_t i = 0; i < column->derivation->input_count; i++) {
        uint64_t id = column->derivation->inputs[i].id;
        if (id == 0 || !rt_schema_by_id(schema, id)) obstacle = "the table lacks one of its inputs";
    }
    if (!obstacle) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "column \"%s\" cannot be derived: %s", column->field.name,
                   obstacle);
}

static bool inputs_are_listed(const rt_schema *schema, const rt_column_def *column,
                              const bool *listed) {
    for (size_t i = 0; i < column->derivation->input_count; i++) {
        const rt_column_def *input = rt_schema_by_id(schema, column->derivation->inputs[i].id);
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
