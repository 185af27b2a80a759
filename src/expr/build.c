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
    build->status =
        rt_fail(build->err, RAMET_INVALID, "filter at position %zu: %s", position, cause);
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

/* Notes the depth and the paths that the arguments bring. */
static void adopt_arguments(rt_compiled *filter, rt_node *node) {
    bool several = false;
    for (size_t i = 0; i < node->arg_count; i++) {
        const rt_node *arg = node->args[i];
        node->depth = RT_MAX(node->depth, arg->depth + 1);
        if (rt_node_is_constant(arg)) continue;
        several |= !arg->source || (node->source && node->source != arg->source);
        node->source = arg->source;
        if (arg->op == RT_OP_COLUMN && node->op != RT_OP_IS_NULL) {
            filter->inputs.items[arg->index].nulls_only = false;
        }
    }
    if (several) node->source = NULL;
}

rt_node *rt_build_node(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *const *args,
                       size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!args[i]) return NULL;
        if (args[i]->op == RT_OP_LIST) {
            rt_build_fail(build, at, "a list of values can only be searched, as in x IN [1, 2]");
        }
    }
    rt_node *node = rt_build_alloc(build, 1, sizeof *node + count * sizeof *args);
    if (!node) return NULL;
    node->op = op;
    node->sql.kind = kind;
    node->args = (rt_node **)(node + 1);
    node->arg_count = count;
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

rt_node *rt_build_finish(rt_build *build, rt_node *node) {
    if (!node) return NULL;
    for (size_t i = 0; i < node->arg_count; i++) {
        if (rt_node_is_constant(node->args[i])) continue;
        if (rt_kind_is_bytes(node->sql.kind) || node->op == RT_OP_CAST) {
            node->scratch = build->filter->scratch_count++;
        }
        return node;
    }
    rt_buf scratch = {0};
    rt_datum value;
    rt_node_value(node, &(rt_row){.scratch = &scratch}, &value);
    if (scratch.failed) rt_build_out_of_memory(build);
    rt_node *constant = rt_build_constant(build, 0, value);
    if (constant && value.kind != RT_KIND_NULL) constant->sql = node->sql;
    rt_buf_release(&scratch);
    return constant;
}

rt_node *rt_build_unary(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *arg) {
    return rt_build_finish(build, rt_build_node(build, at, op, kind, &arg, 1));
}

rt_node *rt_build_binary(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *a,
                         rt_node *b) {
    return rt_build_finish(build, rt_build_node(build, at, op, kind, (rt_node *[]){a, b}, 2));
}

rt_node *rt_build_cast(rt_build *build, size_t at, rt_node *node, rt_sql_type to) {
    if (!node) return NULL;
    if (!rt_cast_exists(node->sql.kind, to.kind)) {
        rt_build_fail(build, at, "cannot cast %s to %s", rt_kind_name(node->sql.kind),
                      rt_kind_name(to.kind));
        return NULL;
    }
    if (to.kind == RT_KIND_TEXT) to.zoned = node->sql.kind == RT_KIND_TIMESTAMP && node->sql.zoned;
    rt_node *cast = rt_build_node(build, at, RT_OP_CAST, to.kind, &node, 1);
    if (cast) cast->sql = to;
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

rt_node *rt_build_parameter(rt_build *build, size_t at, const ramet_value *value) {
    bool packed = value->kind == RAMET_VALUE_NUMBERS;
    if (!packed && value->kind != RAMET_VALUE_LIST) return scalar_parameter(build, at, value);
    size_t count = packed ? value->as.numbers.count : value->as.list.count;
    rt_node **items = rt_build_alloc(build, RT_MAX(count, 1), sizeof *items);
    if (!items) return NULL;
    for (size_t i = 0; i < count; i++) {
        ramet_value item = packed ? packed_item(value, i) : value->as.list.items[i];
        items[i] = scalar_parameter(build, at, &item);
    }
    return rt_build_node(build, at, RT_OP_LIST, RT_KIND_LIST, items, count);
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

static void make_path(rt_node *node, rt_node **siblings) {
    node->source = node;
    node->sibling = *siblings;
    *siblings = node;
}

rt_node *rt_build_column(rt_build *build, size_t at, const char *name, bool quoted) {
    rt_compiled *filter = build->filter;
    ptrdiff_t field = find_child(build, at, filter->schema, name, quoted, "column");
    if (field < 0) return NULL;
    for (rt_node *known = build->columns; known; known = known->sibling) {
        if (filter->inputs.items[known->index].field == (size_t)field) return known;
    }
    if (!rt_vec_push(&filter->inputs, (rt_expr_input){(size_t)field, true})) {
        rt_build_out_of_memory(build);
    }
    rt_node *node = rt_build_node(build, at, RT_OP_COLUMN, RT_KIND_NULL, NULL, 0);
    if (!node) return NULL;
    node->index = filter->inputs.count - 1;
    rt_node_set_type(node, filter->schema->children[field].type);
    make_path(node, &build->columns);
    return node;
}

/* Whether a path's column is a struct itself, and not a dictionary of structs. */
static bool is_plain_struct(const rt_compiled *filter, const rt_node *path) {
    const rt_field *field = path->op == RT_OP_COLUMN
                                ? &filter->schema->children[filter->inputs.items[path->index].field]
                                : &path->args[0]->type->children[path->index];
    return field->type->id == RT_STRUCT;
}

rt_node *rt_build_field(rt_build *build, size_t at, rt_node *parent, const char *name,
                        bool quoted) {
    if (!parent) return NULL;
    if (parent->sql.kind != RT_KIND_STRUCT) {
        rt_build_fail(build, at, "%s has no field \"%.200s\"%s", rt_kind_name(parent->sql.kind),
                      name, rt_kind_is_text(parent->sql.kind) ? "; read JSON with ->>" : "");
        return NULL;
    }
    ptrdiff_t child = find_child(build, at, parent->type, name, quoted, "field");
    if (child < 0) return NULL;
    bool is_path = rt_node_is_path(parent) && is_plain_struct(build->filter, parent);
    for (rt_node *known = is_path ? parent->fields : NULL; known; known = known->sibling) {
        if (known->index == (size_t)child) return known;
    }
    rt_node *node = rt_build_node(build, at, RT_OP_FIELD, RT_KIND_NULL, &parent, 1);
    if (!node) return NULL;
    node->index = (size_t)child;
    rt_node_set_type(node, parent->type->children[child].type);
    if (is_path) make_path(node, &parent->fields);
    return node;
}
