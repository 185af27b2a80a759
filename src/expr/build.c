#include "expr/build.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/limits.h"
#include "expr/cast.h"
#include "expr/strings.h"

void rt_build_fail(rt_build *build, size_t at, const char *format, ...) {
    if (build->status != RAMET_OK) return;
    char cause[sizeof(ramet_error)];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    size_t position = rt_count_characters((rt_bytes){(const uint8_t *)build->text, at}) + 1;
    build->status = rt_fail(build->err, RAMET_INVALID, "%s at position %zu: %s",
                            build->is_value ? "expression" : "filter", position, cause);
}

void rt_build_out_of_memory(rt_build *build) {
    if (build->status == RAMET_OK) build->status = rt_no_memory(build->err);
}

void rt_build_too_deep(rt_build *build, size_t at) {
    rt_build_fail(build, at, "more than %d levels of nesting", RT_MAX_FILTER_DEPTH);
}

void *rt_build_alloc(rt_build *build, size_t count, size_t size) {
    if (build->status != RAMET_OK) return NULL;
    void *memory = rt_arena_alloc(&build->filter->arena, count, size);
    if (!memory) rt_build_out_of_memory(build);
    return memory;
}

void rt_build_keep(rt_build *build, const void *object) {
    if (rt_vec_push(&build->filter->objects, object)) return;
    rt_unref(object);
    rt_build_out_of_memory(build);
}

/* Notes the depth and the columns that the arguments bring. */
static void adopt_arguments(rt_compiled *filter, rt_node *node) {
    bool several = false;
    for (size_t i = 0; i < node->arg_count; i++) {
        const rt_node *arg = node->args[i];
        node->depth = RT_MAX(node->depth, arg->depth + 1);
        if (rt_node_is_constant(arg)) continue;
        several |= !arg->source || (node->source && node->source != arg->source);
        node->source = arg->source;
        bool counts = node->op == RT_OP_LENGTH && arg->sql.kind == RT_KIND_LIST;
        if (rt_node_is_column(arg) && node->op != RT_OP_IS_NULL && !counts) {
            filter->inputs.items[arg->index].nulls_only = false;
        }
    }
    if (several) node->source = NULL;
}

rt_node *rt_build_node(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *const *args,
                       size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!args[i]) return NULL;
    }
    rt_node *node = rt_build_alloc(build, 1, sizeof *node + count * sizeof *args);
    if (!node) return NULL;
    node->op = op;
    node->sql.kind = kind;
    node->args = (rt_node **)(node + 1);
    node->arg_count = count;
    if (op == RT_OP_LIST) node->scratch = build->filter->scratch_count++;
    rt_copy(node->args, args, count * sizeof *args);
    adopt_arguments(build->filter, node);
    if (node->depth <= RT_MAX_FILTER_DEPTH) return node;
    rt_build_too_deep(build, at);
    return NULL;
}

rt_node *rt_build_constant(rt_build *build, size_t at, rt_datum value) {
    if (rt_kind_is_bytes(value.kind)) {
        uint8_t *copy = rt_build_alloc(build, value.bytes.len + 1, 1);
        if (!copy) return NULL;
        rt_copy(copy, value.bytes.data, value.bytes.len);
        value.bytes.data = copy;
    }
    rt_node *node = rt_build_node(build, at, RT_OP_CONSTANT, value.kind, NULL, 0);
    if (node) node->value = value;
    return node;
}

/* The constant that a node over constants gives. One that fails is left to fail on a row that
 * reaches it, so it gives NULL. */
static rt_node *fold(rt_build *build, const rt_node *node) {
    rt_session session;
    rt_node *constant = NULL;
    ramet_status status = rt_session_start(&session, 0, build->is_value, NULL);
    if (status == RAMET_OK) {
        rt_datum value;
        rt_node_value(node, &(rt_row){.session = &session}, &value);
        constant = rt_build_constant(build, 0, value);
        if (constant && value.kind != RT_KIND_NULL) constant->sql = node->sql;
    }
    ramet_status ended = rt_session_end(&session);
    if (status != RAMET_OK || ended == RAMET_NO_MEMORY) rt_build_out_of_memory(build);
    return ended == RAMET_OK ? constant : NULL;
}

rt_node *rt_build_finish(rt_build *build, rt_node *node) {
    if (!node) return NULL;
    size_t constants = 0;
    while (constants < node->arg_count && rt_node_is_constant(node->args[constants])) constants++;
    rt_node *constant = constants == node->arg_count ? fold(build, node) : NULL;
    if (constant || build->status != RAMET_OK) return build->status == RAMET_OK ? constant : NULL;
    if (rt_kind_is_bytes(node->sql.kind) || node->op == RT_OP_CAST || node->op == RT_OP_CONCAT ||
        node->op == RT_OP_HASH) {
        node->scratch = build->filter->scratch_count++;
    }
    return node;
}

rt_node *rt_build_unary(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *arg) {
    return rt_build_finish(build, rt_build_node(build, at, op, kind, &arg, 1));
}

rt_node *rt_build_binary(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *a,
                         rt_node *b) {
    return rt_build_finish(build, rt_build_node(build, at, op, kind, (rt_node *[]){a, b}, 2));
}

rt_node *rt_build_cast(rt_build *build, size_t at, rt_node *node, rt_sql_type to, bool lenient) {
    if (!node) return NULL;
    if (!rt_cast_exists(node->sql.kind, to.kind)) {
        rt_build_fail(build, at, "cannot cast %s to %s", rt_sql_name(&node->sql), rt_sql_name(&to));
        return NULL;
    }
    if (to.kind == RT_KIND_TEXT) {
        to.zoned = node->sql.kind == RT_KIND_TIMESTAMP && node->sql.zoned;
        to.uuid = node->sql.kind == RT_KIND_BLOB && node->sql.uuid;
    }
    rt_node *cast = rt_build_node(build, at, RT_OP_CAST, to.kind, &node, 1);
    if (!cast) return NULL;
    cast->sql = to;
    cast->index = lenient;
    return rt_build_finish(build, cast);
}

/* ---- Parameters ---- */

/* An item of packed numbers. Its kind is NUMBERS if their format is unknown. */
static ramet_value packed_item(const ramet_value *numbers, size_t index) {
    rt_type_id id = rt_number_type(numbers->as.numbers.format);
    return id == RT_NULL ? *numbers : rt_number_at(id, numbers->as.numbers.data, index);
}

static rt_node *scalar_parameter(rt_build *build, size_t at, const ramet_value *value) {
    rt_datum datum = {0};
    if (!rt_datum_of_value(value, &datum)) {
        rt_build_fail(build, at, "this parameter is not a valid single value, or a list of them");
        return NULL;
    }
    rt_node *node = rt_build_constant(build, at, datum);
    if (node && value->kind == RAMET_VALUE_TIMESTAMP) {
        node->sql.zoned = value->as.time.zone != NULL;
        node->sql.tick_ns = rt_unit_ns(value->as.time.unit);
    }
    return node;
}

static rt_node *parameter(rt_build *build, size_t at, const ramet_value *value, int depth) {
    bool packed = value->kind == RAMET_VALUE_NUMBERS;
    if (!packed && value->kind != RAMET_VALUE_LIST) return scalar_parameter(build, at, value);
    if (depth > RT_MAX_NESTING) rt_build_too_deep(build, at);
    size_t count = packed ? value->as.numbers.count : value->as.list.count;
    rt_node **items = rt_build_alloc(build, RT_MAX(count, 1), sizeof *items);
    if (!items) return NULL;
    for (size_t i = 0; i < count; i++) {
        ramet_value item = packed ? packed_item(value, i) : value->as.list.items[i];
        items[i] =
            packed ? scalar_parameter(build, at, &item) : parameter(build, at, &item, depth + 1);
    }
    return rt_build_node(build, at, RT_OP_LIST, RT_KIND_LIST, items, count);
}

rt_node *rt_build_parameter(rt_build *build, size_t at, const ramet_value *value) {
    return parameter(build, at, value, 0);
}

/* ---- Names ---- */

void rt_node_set_type(rt_node *node, const rt_type *type) {
    node->type = rt_plain_type(type);
    node->sql = rt_sql_type_of(type);
}

static ptrdiff_t find_child(rt_build *build, size_t at, const rt_type *parent, const char *name,
                            bool quoted, const char *noun) {
    ptrdiff_t found = rt_type_find(parent, name);
    if (found >= 0 || build->status != RAMET_OK) return found;
    for (size_t i = 0; i < parent->child_count && !quoted; i++) {
        if (!rt_word_equal(rt_str(parent->children[i].name), rt_str(name))) continue;
        if (found >= 0) {
            rt_build_fail(build, at, "%s could be the %s \"%s\" or \"%s\"; quote the one you mean",
                          name, noun, parent->children[found].name, parent->children[i].name);
            return -1;
        }
        found = (ptrdiff_t)i;
    }
    if (found >= 0) return found;
    rt_build_fail(build, at, "no %s \"%.200s\"", noun, name);
    build->status = RAMET_NOT_FOUND;
    rt_suggest suggest = {.wanted = name};
    for (size_t i = 0; i < parent->child_count; i++) {
        rt_suggest_offer(&suggest, parent->children[i].name);
    }
    rt_suggest_finish(&suggest, build->err);
    if (quoted && !suggest.best[0]) rt_error_append(build->err, "; text takes 'single quotes'");
    return -1;
}

bool rt_build_has_column(const rt_build *build, rt_bytes name) {
    const rt_type *schema = build->filter->schema;
    for (size_t i = 0; i < schema->child_count; i++) {
        if (rt_word_equal(rt_str(schema->children[i].name), name)) return true;
    }
    return false;
}

static rt_node *column_at(rt_build *build, size_t at, const rt_field_path *path) {
    rt_compiled *filter = build->filter;
    for (rt_node *known = build->columns; known; known = known->sibling) {
        const rt_field_path *other = &filter->inputs.items[known->index].path;
        if (other->count != path->count ||
            memcmp(other->steps, path->steps, path->count * sizeof *path->steps) != 0) {
            continue;
        }
        known->uses++;
        return known;
    }
    const rt_type *type = rt_field_path_field(filter->schema, path)->type;
    if (rt_field_path_passes_list(filter->schema, path)) {
        rt_field lists = {0};
        if (rt_field_follow(&(rt_field){.type = filter->schema}, path, &lists, NULL) != RAMET_OK) {
            rt_build_out_of_memory(build);
        }
        type = lists.type;
        rt_build_keep(build, rt_ref(type));
        rt_field_release(&lists);
    }
    if (!rt_vec_push(&filter->inputs, (rt_expr_input){.path = *path, .nulls_only = true}))
        rt_build_out_of_memory(build);
    rt_node *node = rt_build_node(build, at, RT_OP_COLUMN, RT_KIND_NULL, NULL, 0);
    if (!node) return NULL;
    rt_node_set_type(node, type);
    node->index = filter->inputs.count - 1;
    node->source = node;
    node->declared = type;
    node->uses = 1;
    node->sibling = build->columns;
    build->columns = node;
    return node;
}

rt_node *rt_build_column(rt_build *build, size_t at, const char *name, bool quoted) {
    const rt_type *schema = build->filter->schema;
    rt_field_path path;
    if (!quoted || rt_field_path_find(schema, name, &path, NULL) != RAMET_OK) {
        ptrdiff_t field = find_child(build, at, schema, name, quoted, "column");
        if (field < 0) return NULL;
        path.count = 1;
        path.steps[0] = (uint32_t)field;
    }
    return column_at(build, at, &path);
}

rt_node *rt_build_field(rt_build *build, size_t at, rt_node *parent, const char *name,
                        bool quoted) {
    if (!parent) return NULL;
    rt_field_path path = {0};
    const rt_type *owner = NULL;
    if (rt_node_is_column(parent)) {
        path = build->filter->inputs.items[parent->index].path;
        owner = rt_field_path_enter(rt_field_path_field(build->filter->schema, &path)->type, &path);
    }
    if (!owner && parent->sql.kind != RT_KIND_STRUCT) {
        rt_build_fail(build, at, "%s has no field \"%.200s\"%s", rt_sql_name(&parent->sql), name,
                      rt_kind_is_text(parent->sql.kind) ? "; read JSON with ->>" : "");
        return NULL;
    }
    ptrdiff_t child = find_child(build, at, owner ? owner : parent->type, name, quoted, "field");
    if (child < 0) return NULL;
    if (owner) {
        parent->uses--;
        path.steps[path.count++] = (uint32_t)child;
        return column_at(build, at, &path);
    }
    rt_node *node = rt_build_node(build, at, RT_OP_FIELD, RT_KIND_NULL, &parent, 1);
    if (!node) return NULL;
    node->index = (size_t)child;
    rt_node_set_type(node, parent->type->children[child].type);
    return node;
}

void rt_build_inputs(rt_build *build) {
    rt_compiled *filter = build->filter;
    size_t count = 0;
    for (const rt_node *node = build->columns; node; node = node->sibling) count += node->uses > 0;
    rt_expr_input *inputs = rt_build_alloc(build, count + 1, sizeof *inputs);
    filter->input_types = rt_build_alloc(build, count + 1, sizeof *filter->input_types);
    if (!filter->input_types) return;
    filter->head.inputs = inputs;
    filter->head.input_count = count;
    for (rt_node *node = build->columns; node; node = node->sibling) {
        if (node->uses == 0) continue;
        inputs[--count] = filter->inputs.items[node->index];
        inputs[count].nulls_only &= node != filter->root;
        filter->input_types[count] = node->declared;
        node->index = count;
    }
}
