/* Builds comparisons and membership tests. Those against constants become spans. */
#include <stdlib.h>

#include "expr/build.h"
#include "expr/kernels.h"

static bool unify(rt_build *build, size_t at, rt_node **nodes, size_t count) {
    return rt_build_unify(build, at, nodes, count, RT_TO_COMPARE) != NULL;
}

/* ---- Spans ---- */

static bool is_null(const rt_node *node) {
    return rt_node_is_constant(node) && node->value.kind == RT_KIND_NULL;
}

static bool is_value(const rt_node *node) { return rt_node_is_constant(node) && !is_null(node); }

static rt_node *unknown(rt_build *build, size_t at) {
    return rt_build_constant(build, at, (rt_datum){0});
}

static rt_spans one_span(rt_build *build, rt_span span) {
    rt_span *copy = rt_build_alloc(build, 1, sizeof *copy);
    if (copy) *copy = span;
    return (rt_spans){copy, copy != NULL};
}

/* Hashes the stored form of a long list of points, where each has just one. */
static void hash_points(rt_build *build, rt_node *node) {
    const rt_type *type = node->args[0]->type;
    if (node->spans.count <= RT_FEW_SPANS || !rt_node_is_column(node->args[0])) return;
    bool steps = rt_type_has_steps(type) && type->width <= sizeof(rt_wide);
    if (!steps && type->layout != RT_LAYOUT_BYTES) return;
    rt_map *points = rt_build_alloc(build, 1, sizeof *points);
    bool stored = points && rt_vec_push(&build->filter->maps, points);
    for (size_t i = 0; stored && i < node->spans.count; i++) {
        const rt_span *span = &node->spans.items[i];
        rt_wide low = 0;
        rt_wide high = 0;
        if (steps && !rt_span_steps(span, type, &low, &high)) return;
        if (low > high) continue;
        rt_bytes key = steps ? (rt_bytes){(const uint8_t *)&low, type->width} : span->low.bytes;
        stored = rt_map_insert(points, key, NULL) != NULL;
    }
    if (!stored) rt_build_out_of_memory(build);
    node->points = points;
}

static rt_node *within(rt_build *build, size_t at, rt_node *value, rt_spans spans) {
    rt_node *node = rt_build_node(build, at, RT_OP_WITHIN, RT_KIND_BOOL, &value, 1);
    if (!node) return NULL;
    node->spans = spans;
    hash_points(build, node);
    return rt_build_finish(build, node);
}

rt_node *rt_build_prefix(rt_build *build, size_t at, rt_node *text, rt_bytes prefix) {
    uint8_t *after = rt_build_alloc(build, prefix.len + 1, 1);
    if (!after) return NULL;
    rt_span span = {.low = {RT_KIND_TEXT, .bytes = prefix}, .high_open = true};
    if (prefix.len) {
        /* No byte of UTF-8 is 0xff. */
        memcpy(after, prefix.data, prefix.len);
        after[prefix.len - 1]++;
        span.high = (rt_datum){RT_KIND_TEXT, .bytes = {after, prefix.len}};
    }
    return within(build, at, text, one_span(build, span));
}

/* ---- Conditions ---- */

rt_node *rt_build_condition(rt_build *build, size_t at, rt_node *node) {
    node = rt_build_truth(build, at, node);
    if (!node || !rt_node_is_column(node)) return node;
    const rt_datum yes = {RT_KIND_BOOL, .integer = 1};
    return within(build, at, node, one_span(build, (rt_span){.low = yes, .high = yes}));
}

rt_node *rt_build_not(rt_build *build, size_t at, rt_node *node) {
    return rt_build_unary(build, at, RT_OP_NOT, RT_KIND_BOOL, rt_build_condition(build, at, node));
}

rt_node *rt_build_compare(rt_build *build, size_t at, size_t orders, rt_node *a, rt_node *b) {
    if (orders == (RT_LESS | RT_GREATER)) {
        return rt_build_not(build, at, rt_build_compare(build, at, RT_EQUAL, a, b));
    }
    rt_node *args[] = {a, b};
    if (!unify(build, at, args, 2)) return NULL;
    if (is_null(args[0]) || is_null(args[1])) return unknown(build, at);
    if (!is_value(args[0]) && !is_value(args[1])) {
        rt_node *node = rt_build_node(build, at, RT_OP_COMPARE, RT_KIND_BOOL, args, 2);
        if (node) node->index = orders;
        return node;
    }
    bool flipped = !is_value(args[1]);
    rt_span span = {.low_open = !(orders & RT_EQUAL), .high_open = !(orders & RT_EQUAL)};
    if (!(orders & (flipped ? RT_GREATER : RT_LESS))) span.low = args[!flipped]->value;
    if (!(orders & (flipped ? RT_LESS : RT_GREATER))) span.high = args[!flipped]->value;
    return within(build, at, args[flipped], one_span(build, span));
}

rt_node *rt_build_same(rt_build *build, size_t at, rt_node *a, rt_node *b) {
    rt_node *args[] = {a, b};
    if (!a || !b) return NULL;
    if (is_null(a) || is_null(b)) {
        return rt_build_unary(build, at, RT_OP_IS_NULL, RT_KIND_BOOL, is_null(a) ? b : a);
    }
    if (is_value(a) || is_value(b)) {
        rt_node *equal = rt_build_compare(build, at, RT_EQUAL, a, b);
        return rt_build_unary(build, at, RT_OP_IS_TRUE, RT_KIND_BOOL, equal);
    }
    if (!unify(build, at, args, 2)) return NULL;
    return rt_build_binary(build, at, RT_OP_SAME, RT_KIND_BOOL, args[0], args[1]);
}

rt_node *rt_build_between(rt_build *build, size_t at, rt_node *value, rt_node *low, rt_node *high) {
    rt_node *args[] = {value, low, high};
    if (!unify(build, at, args, 3)) return NULL;
    if (!is_value(args[1]) || !is_value(args[2])) {
        return rt_build_finish(build,
                               rt_build_node(build, at, RT_OP_BETWEEN, RT_KIND_BOOL, args, 3));
    }
    rt_span span = {.low = args[1]->value, .high = args[2]->value};
    bool empty = rt_span_ends_before(&span, &span.low);
    return within(build, at, args[0], empty ? (rt_spans){0} : one_span(build, span));
}

static int by_value(const void *a, const void *b) {
    return rt_datum_compare(&(*(rt_node *const *)a)->value, &(*(rt_node *const *)b)->value);
}

/* Reorders the constants. */
static rt_spans distinct_points(rt_build *build, rt_node **constants, size_t count) {
    rt_spans spans = {rt_build_alloc(build, count + 1, sizeof(rt_span)), 0};
    if (!spans.items) return spans;
    qsort(constants, count, sizeof *constants, by_value);
    for (size_t i = 0; i < count; i++) {
        if (i && by_value(&constants[i - 1], &constants[i]) == 0) continue;
        spans.items[spans.count++] =
            (rt_span){.low = constants[i]->value, .high = constants[i]->value};
    }
    return spans;
}

static rt_node *among(rt_build *build, size_t at, rt_node *value, const rt_node *list,
                      bool nulls_count) {
    rt_node **args = rt_build_alloc(build, list->arg_count + 1, sizeof *args);
    if (!args) return NULL;
    size_t count = 0;
    bool constant = true;
    args[count++] = value;
    for (size_t i = 0; i < list->arg_count; i++) {
        if (!is_null(list->args[i])) args[count++] = list->args[i];
        constant &= rt_node_is_constant(list->args[i]);
    }
    if (!unify(build, at, args, count)) return NULL;
    if (list->arg_count == 0) return rt_build_constant(build, at, (rt_datum){.kind = RT_KIND_BOOL});
    rt_node *found = NULL;
    if (constant) {
        found = within(build, at, args[0], distinct_points(build, args + 1, count - 1));
    } else {
        found = rt_build_node(build, at, RT_OP_IN, RT_KIND_BOOL, args, count);
        if (found) found->index = nulls_count;
    }
    if (!nulls_count || count > list->arg_count) return found;
    return rt_build_binary(build, at, RT_OP_OR, RT_KIND_BOOL, found, unknown(build, at));
}

static bool expect_list(rt_build *build, size_t at, const rt_node *node) {
    if (node->sql.kind == RT_KIND_LIST || node->sql.kind == RT_KIND_NULL) return true;
    rt_build_fail(build, at, "expected a list to search, but this is %s", rt_sql_name(&node->sql));
    return false;
}

/* Whether a list has one of the constants, which it reorders. None is null. */
static rt_node *has_constant(rt_build *build, size_t at, rt_node *list, rt_node **constants,
                             size_t count) {
    rt_node *node = rt_build_node(build, at, RT_OP_HAS_WITHIN, RT_KIND_BOOL, &list, 1);
    if (node) node->spans = distinct_points(build, constants, count);
    return build->status == RAMET_OK ? node : NULL;
}

rt_node *rt_build_member(rt_build *build, size_t at, rt_node *value, rt_node *list,
                         bool nulls_count) {
    if (!value || !list) return NULL;
    if (list->op == RT_OP_LIST) return among(build, at, value, list, nulls_count);
    if (is_null(list)) {
        return rt_build_constant(build, at,
                                 (rt_datum){.kind = nulls_count ? RT_KIND_BOOL : RT_KIND_NULL});
    }
    if (!expect_list(build, at, list)) return NULL;
    rt_node *sides[] = {value, rt_build_item_of(build, at, list)};
    if (!unify(build, at, sides, 2)) return NULL;
    value = sides[0];
    bool plain = is_value(value) && !rt_items_are_bool8(list->type);
    if (plain && !nulls_count) return has_constant(build, at, list, &value, 1);
    rt_op op = nulls_count ? RT_OP_ANY : RT_OP_HAS;
    rt_node *node = rt_build_binary(build, at, op, RT_KIND_BOOL, list, value);
    if (node && plain) {
        node->spans = one_span(build, (rt_span){.low = value->value, .high = value->value});
    }
    return node;
}

rt_node *rt_build_has_items(rt_build *build, size_t at, rt_node *list, rt_node *wanted, bool all) {
    if (!expect_list(build, at, list) || !expect_list(build, at, wanted)) return NULL;
    bool turned = !all && list->op == RT_OP_LIST;
    rt_node *args[] = {turned ? wanted : list, turned ? list : wanted};
    if (!unify(build, at, args, 2)) return NULL;
    /* Tests of a column against constants can use its index. */
    bool plain = rt_node_is_column(args[0]) && args[0]->sql.kind == RT_KIND_LIST &&
                 !rt_items_are_bool8(args[0]->type) && args[1]->op == RT_OP_LIST;
    rt_node **items = args[1]->args;
    size_t count = args[1]->arg_count;
    for (size_t i = 0; i < count && plain; i++) plain = is_value(items[i]);
    if (!plain || count == 0 || (all && count > RT_FEW_SPANS)) {
        rt_op op = all ? RT_OP_HAS_ALL : RT_OP_HAS_ANY;
        return rt_build_binary(build, at, op, RT_KIND_BOOL, args[0], args[1]);
    }
    if (!all) return has_constant(build, at, args[0], items, count);
    for (size_t i = 0; i < count; i++) items[i] = has_constant(build, at, args[0], &items[i], 1);
    return rt_build_node(build, at, RT_OP_AND, RT_KIND_BOOL, items, count);
}
