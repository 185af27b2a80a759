/* Decides from statistics which answers a filter can give. Each step errs towards more answers. */
#include <math.h>

#include "expr/node.h"

typedef struct {
    bool yes;
    bool no;
    bool unknown;
} answers;

static const answers any_answer = {true, true, true};

/* What a zone says of a column. A null bound is unknown. */
typedef struct {
    bool nulls;
    bool values;
    rt_datum min;
    rt_datum max;
} extent;

static rt_datum bound_of(const ramet_value *value, rt_kind kind) {
    rt_datum bound = {0};
    /* Shortening may have cut a character in two. */
    ramet_value plain = *value;
    if (plain.kind == RAMET_VALUE_STRING) plain.kind = RAMET_VALUE_BINARY;
    if (!rt_datum_of_value(&plain, &bound)) return (rt_datum){0};
    rt_datum_promote(&bound, kind);
    bool alike = bound.kind == kind || (rt_kind_is_bytes(kind) && rt_kind_is_bytes(bound.kind)) ||
                 (rt_kind_is_instant(kind) && rt_kind_is_instant(bound.kind)) ||
                 (rt_kind_is_real(kind) && rt_kind_is_real(bound.kind));
    if (!alike || (rt_kind_is_real(kind) && isnan(bound.real))) return (rt_datum){0};
    return bound;
}

static extent extent_of(const rt_node *node, const rt_zone *const *zones) {
    const rt_zone *zone = node->op == RT_OP_COLUMN ? zones[node->index] : NULL;
    if (!zone) return (extent){.nulls = true, .values = true};
    return (extent){.nulls = zone->null_count != 0,
                    .values = zone->null_count < 0 || (size_t)zone->null_count < zone->count,
                    .min = bound_of(&zone->min, node->sql.kind),
                    .max = bound_of(&zone->max, node->sql.kind)};
}

static bool is_known(const rt_datum *bound) { return bound->kind != RT_KIND_NULL; }

static answers within(rt_spans spans, const extent *column) {
    answers result = {.unknown = column->nulls};
    if (!column->values) return result;
    const rt_span *span = spans.count ? spans.items : NULL;
    if (is_known(&column->min)) span = rt_spans_seek(spans, &column->min);
    bool has_max = is_known(&column->max);
    result.yes = span && !(has_max && rt_span_starts_after(span, &column->max));
    result.no = !span || !has_max || !is_known(&column->min) ||
                rt_span_starts_after(span, &column->min) || rt_span_ends_before(span, &column->max);
    return result;
}

/* Whether a value of `a` can be below one of `b`, or equal it too. */
static bool can_precede(const extent *a, const extent *b, bool or_equal) {
    return !is_known(&a->min) || !is_known(&b->max) ||
           rt_datum_compare(&a->min, &b->max) < or_equal;
}

static answers compare(const rt_node *node, const rt_zone *const *zones) {
    extent a = extent_of(node->args[0], zones);
    extent b = extent_of(node->args[1], zones);
    size_t orders = 0;
    /* Bounds from a narrower type do not say how the values round to a float of the other side. */
    if (node->args[0]->sql.kind != node->args[1]->sql.kind) a.min = a.max = (rt_datum){0};
    if (a.values && b.values) {
        if (can_precede(&a, &b, false)) orders |= RT_LESS;
        if (can_precede(&b, &a, false)) orders |= RT_GREATER;
        if (can_precede(&a, &b, true) && can_precede(&b, &a, true)) orders |= RT_EQUAL;
    }
    return (answers){(orders & node->index) != 0, (orders & ~node->index) != 0, a.nulls || b.nulls};
}

static answers flip(answers a) { return (answers){a.no, a.yes, a.unknown}; }

static answers possible(const rt_node *node, const rt_zone *const *zones) {
    switch (node->op) {
    case RT_OP_CONSTANT: {
        bool known = is_known(&node->value);
        return (answers){known && node->value.integer, known && !node->value.integer, !known};
    }
    case RT_OP_AND:
    case RT_OP_OR: {
        /* OR is AND with true and false exchanged. */
        answers all = {.yes = true};
        for (size_t i = 0; i < node->arg_count; i++) {
            answers one = possible(node->args[i], zones);
            if (node->op == RT_OP_OR) one = flip(one);
            all = (answers){all.yes && one.yes, all.no || one.no, all.unknown || one.unknown};
        }
        return node->op == RT_OP_OR ? flip(all) : all;
    }
    case RT_OP_NOT: return flip(possible(node->args[0], zones));
    case RT_OP_IS_TRUE: {
        answers inner = possible(node->args[0], zones);
        return (answers){inner.yes, inner.no || inner.unknown, false};
    }
    case RT_OP_IS_NULL: {
        extent column = extent_of(node->args[0], zones);
        return (answers){column.nulls, column.values, false};
    }
    case RT_OP_WITHIN: {
        extent column = extent_of(node->args[0], zones);
        return within(node->spans, &column);
    }
    case RT_OP_COMPARE: return compare(node, zones);
    default: return any_answer;
    }
}

bool rt_expr_may_match(const rt_expr *expr, const rt_zone *const *zones) {
    return possible(((const rt_compiled *)expr)->root, zones).yes;
}
