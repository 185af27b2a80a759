/* The meaning of each operation, one row at a time. Nothing here can fail: what has no answer is
 * null. */
#include <math.h>

#include "expr/cast.h"
#include "expr/node.h"
#include "expr/strings.h"

static bool is_null(const rt_datum *datum) { return datum->kind == RT_KIND_NULL; }
static void set_bool(rt_datum *out, bool truth) { rt_datum_set(out, RT_KIND_BOOL, truth); }

/* The end of a search: `found`, or else unknown if a null was met. */
static void set_found(rt_datum *out, bool found, bool unknown) {
    rt_datum_set(out, unknown && !found ? RT_KIND_NULL : RT_KIND_BOOL, found);
}

/* ---- Operations that look at nulls ---- */

static void connect(const rt_node *node, const rt_row *row, rt_datum *out) {
    bool decisive = node->op == RT_OP_OR;
    bool unknown = false;
    for (size_t i = 0; i < node->arg_count; i++) {
        rt_node_value(node->args[i], row, out);
        if (!is_null(out) && out->integer == decisive) return;
        unknown |= is_null(out);
    }
    rt_datum_set(out, unknown ? RT_KIND_NULL : RT_KIND_BOOL, !decisive);
}

static void among(const rt_node *node, const rt_row *row, rt_datum *out) {
    rt_node_value(node->args[0], row, out);
    if (is_null(out)) return;
    bool found = false;
    bool unknown = false;
    for (size_t i = 1; i < node->arg_count && !found; i++) {
        rt_datum item;
        rt_node_value(node->args[i], row, &item);
        unknown |= is_null(&item);
        found = !is_null(&item) && rt_datum_compare(out, &item) == 0;
    }
    set_found(out, found, unknown && node->index);
}

static void between(const rt_node *node, const rt_row *row, rt_datum *out) {
    rt_span span = {0};
    rt_node_value(node->args[0], row, out);
    if (is_null(out)) return;
    rt_node_value(node->args[1], row, &span.low);
    rt_node_value(node->args[2], row, &span.high);
    bool outside = rt_span_starts_after(&span, out) || rt_span_ends_before(&span, out);
    set_found(out, outside, is_null(&span.low) || is_null(&span.high));
    out->integer = !outside;
}

/* The row of `items` within the list or map that equals `wanted`, or SIZE_MAX. */
static size_t find_item(const rt_datum *nested, const rt_column *items, const rt_datum *wanted,
                        bool *unknown) {
    size_t first = 0;
    size_t count = 0;
    rt_datum_items(nested, &first, &count);
    for (size_t i = first; i < first + count; i++) {
        rt_datum item;
        rt_datum_read(items, i, &item);
        if (is_null(&item) || is_null(wanted)) {
            *unknown = true;
        } else if (rt_datum_compare(&item, wanted) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}

static void has_item(rt_datum *list, const rt_datum *wanted, bool nulls_count) {
    if (is_null(list) && !nulls_count) return;
    bool unknown = false;
    bool found = !is_null(list) &&
                 find_item(list, list->nested.column->children[0], wanted, &unknown) != SIZE_MAX;
    set_found(list, found, unknown && (nulls_count || is_null(wanted)));
}

static void coalesce(const rt_node *node, const rt_row *row, rt_datum *out) {
    out->kind = RT_KIND_NULL;
    for (size_t i = 0; i < node->arg_count && is_null(out); i++) {
        rt_node_value(node->args[i], row, out);
    }
    if (is_null(out)) return;
    rt_datum_promote(out, node->sql.kind);
    out->kind = node->sql.kind;
}

/* ---- Operations on values. Each replaces its first argument with the result. ---- */

static bool integer_arithmetic(rt_op op, rt_wide *a, rt_wide b) {
    switch (op) {
    case RT_OP_ADD: return !__builtin_add_overflow(*a, b, a);
    case RT_OP_SUBTRACT: return !__builtin_sub_overflow(*a, b, a);
    case RT_OP_MULTIPLY: return !__builtin_mul_overflow(*a, b, a);
    default:
        if (b == 0) return false;
        *a = b == -1 ? 0 : *a % b;
        return true;
    }
}

static bool decimal_arithmetic(rt_op op, rt_exact *a, rt_exact b) {
    if (op == RT_OP_MULTIPLY) return rt_exact_multiply(a, b);
    if (op == RT_OP_REMAINDER) return rt_exact_remainder(a, b);
    b.negative ^= op == RT_OP_SUBTRACT;
    return rt_exact_add(a, b);
}

static void arithmetic(const rt_node *node, rt_datum *a, rt_datum *b) {
    rt_kind kind = node->sql.kind;
    bool defined = true;
    rt_datum_promote(a, kind);
    rt_datum_promote(b, kind);
    if (kind == RT_KIND_INT) {
        defined = integer_arithmetic(node->op, &a->integer, b->integer);
    } else if (kind == RT_KIND_DECIMAL) {
        defined = decimal_arithmetic(node->op, &a->exact, b->exact);
    } else {
        a->real = rt_real_arithmetic(node->op, a->real, b->real);
        if (kind == RT_KIND_FLOAT) a->real = (float)a->real;
    }
    if (!defined) a->kind = RT_KIND_NULL;
}

static void negate(rt_datum *number) {
    if (number->kind == RT_KIND_DECIMAL) {
        number->exact.negative = !number->exact.negative;
    } else if (rt_kind_is_real(number->kind)) {
        number->real = -number->real;
    } else if (__builtin_sub_overflow(0, number->integer, &number->integer)) {
        number->kind = RT_KIND_NULL;
    }
}

static void length(rt_datum *value) {
    size_t first = 0;
    size_t count = 0;
    if (rt_kind_is_nested(value->kind)) {
        rt_datum_items(value, &first, &count);
    } else {
        count = value->kind == RT_KIND_BLOB ? value->bytes.len : rt_count_characters(value->bytes);
    }
    rt_datum_set(value, RT_KIND_INT, count);
}

static void list_item(rt_datum *list, rt_wide ordinal) {
    size_t first = 0;
    size_t count = 0;
    rt_datum_items(list, &first, &count);
    rt_wide index = ordinal < 0 ? ordinal + (rt_wide)count : ordinal - 1;
    list->kind = RT_KIND_NULL;
    if (index < 0 || index >= (rt_wide)count) return;
    rt_datum_read(list->nested.column->children[0], first + (size_t)index, list);
}

static void map_lookup(rt_datum *map, const rt_datum *key) {
    const rt_column *entries = map->nested.column->children[0];
    bool unknown = false;
    size_t entry = find_item(map, entries->children[0], key, &unknown);
    map->kind = RT_KIND_NULL;
    if (entry != SIZE_MAX) rt_datum_read(entries->children[1], entry, map);
}

static bool text_holds(rt_op op, rt_bytes text, rt_bytes part) {
    if (part.len > text.len) return false;
    if (op == RT_OP_CONTAINS) return memmem(text.data, text.len, part.data, part.len) != NULL;
    size_t at = op == RT_OP_STARTS_WITH ? 0 : text.len - part.len;
    return memcmp(text.data + at, part.data, part.len) == 0;
}

static void json_part(const rt_node *node, rt_datum *text, rt_buf *scratch) {
    rt_bytes value =
        rt_json_follow(rt_json_document(text->bytes), node->path.steps, node->path.count);
    text->kind = node->sql.kind;
    if (value.len && node->op == RT_OP_JSON_EXTRACT) {
        text->bytes = rt_json_minify(value, scratch);
    } else if (value.len && node->op == RT_OP_JSON_TYPE) {
        text->bytes = rt_str(rt_json_type(value));
    } else if (!rt_json_unquote(value, scratch, &text->bytes)) {
        text->kind = RT_KIND_NULL;
    }
}

static void json_contains(rt_datum *text, rt_bytes needle) {
    rt_bytes value = rt_json_document(text->bytes);
    needle = rt_json_document(needle);
    bool valid = value.len && needle.len;
    set_found(text, valid && rt_json_contains(value, needle), !valid);
}

static void apply_unary(const rt_node *node, rt_datum *a, rt_buf *scratch) {
    switch (node->op) {
    case RT_OP_NOT: a->integer = !a->integer; break;
    case RT_OP_WITHIN: {
        const rt_span *span = rt_spans_seek(node->spans, a);
        set_bool(a, span && !rt_span_starts_after(span, a));
        break;
    }
    case RT_OP_FIELD:
        rt_datum_read(a->nested.column->children[node->index], a->nested.row, a);
        break;
    case RT_OP_CAST: rt_cast(a, &node->sql, scratch); break;
    case RT_OP_NEGATE: negate(a); break;
    case RT_OP_ISNAN: set_bool(a, rt_kind_is_real(a->kind) && isnan(a->real)); break;
    case RT_OP_LENGTH: length(a); break;
    case RT_OP_LOWER:
    case RT_OP_UPPER:
        a->kind = RT_KIND_TEXT;
        a->bytes = rt_change_case(a->bytes, node->op == RT_OP_UPPER, scratch);
        break;
    default: json_part(node, a, scratch);
    }
}

static void apply_binary(const rt_node *node, rt_datum *a, rt_datum *b) {
    switch (node->op) {
    case RT_OP_COMPARE: {
        int order = rt_datum_compare(a, b);
        set_bool(a, node->index & (order < 0 ? RT_LESS : order > 0 ? RT_GREATER : RT_EQUAL));
        break;
    }
    case RT_OP_ITEM: list_item(a, b->integer); break;
    case RT_OP_LOOKUP: map_lookup(a, b); break;
    case RT_OP_LIKE: set_bool(a, rt_like(a->bytes, b->bytes, node->escape)); break;
    case RT_OP_STARTS_WITH:
    case RT_OP_ENDS_WITH:
    case RT_OP_CONTAINS: set_bool(a, text_holds(node->op, a->bytes, b->bytes)); break;
    case RT_OP_JSON_CONTAINS: json_contains(a, b->bytes); break;
    default: arithmetic(node, a, b);
    }
}

/* An operation of one or two arguments. */
static void apply(const rt_node *node, const rt_row *row, rt_datum *out) {
    rt_datum other;
    rt_node_value(node->args[0], row, out);
    if (node->op == RT_OP_IS_NULL) {
        set_bool(out, is_null(out));
    } else if (node->op == RT_OP_IS_TRUE) {
        set_bool(out, !is_null(out) && out->integer);
    } else if (node->arg_count == 1) {
        if (!is_null(out)) apply_unary(node, out, &row->scratch[node->scratch]);
    } else {
        rt_node_value(node->args[1], row, &other);
        bool known = !is_null(out) && !is_null(&other);
        if (node->op == RT_OP_SAME) {
            set_bool(out, known ? rt_datum_compare(out, &other) == 0 : out->kind == other.kind);
        } else if (node->op == RT_OP_HAS || node->op == RT_OP_ANY) {
            has_item(out, &other, node->op == RT_OP_ANY);
        } else if (known) {
            apply_binary(node, out, &other);
        } else {
            out->kind = RT_KIND_NULL;
        }
    }
}

void rt_node_value(const rt_node *node, const rt_row *row, rt_datum *out) {
    if (node == row->source) {
        out->kind = RT_KIND_NULL;
        if (row->stand_in) rt_datum_read(row->stand_in, row->row, out);
        return;
    }
    switch (node->op) {
    case RT_OP_CONSTANT: *out = node->value; break;
    case RT_OP_COLUMN: rt_datum_read(row->columns[node->index], row->row, out); break;
    case RT_OP_AND:
    case RT_OP_OR: connect(node, row, out); break;
    case RT_OP_IN: among(node, row, out); break;
    case RT_OP_BETWEEN: between(node, row, out); break;
    case RT_OP_COALESCE: coalesce(node, row, out); break;
    default: apply(node, row, out);
    }
}
