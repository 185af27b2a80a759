/* The meaning of each operation, one row at a time. What has no answer is null, and in a strict
 * session a failure too. */
#include <math.h>

#include "base/text.h"
#include "expr/cast.h"
#include "expr/node.h"
#include "expr/numbers.h"
#include "expr/strings.h"

ramet_status rt_session_start(rt_session *session, size_t scratch_count, bool strict,
                              ramet_error *err) {
    *session = (rt_session){
        .scratch = rt_calloc(scratch_count + 1, sizeof(rt_buf)), .strict = strict, .err = err};
    if (session->scratch) session->scratch_count = scratch_count + 1;
    return session->scratch ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_session_end(rt_session *session) {
    for (size_t i = 0; i < session->scratch_count; i++) {
        if (session->scratch[i].failed) session->status = rt_no_memory(session->err);
        rt_buf_release(&session->scratch[i]);
    }
    rt_free(session->scratch);
    rt_unref(session->matcher);
    return session->status;
}

static void no_answer(rt_session *session, const char *cause, rt_datum *out) {
    out->kind = RT_KIND_NULL;
    if (session->strict && session->status == RAMET_OK) {
        session->status = rt_fail(session->err, RAMET_INVALID, "%s", cause);
    }
}

static void check_range(rt_session *session, bool fits, rt_datum *out) {
    if (!fits) no_answer(session, "the result is out of range, or a division by zero", out);
}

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

/* The index of the list's item, or of the map's key, that equals `wanted`; or SIZE_MAX. */
static size_t find_item(const rt_datum *nested, const rt_datum *wanted, bool *unknown) {
    for (size_t i = 0, count = rt_datum_count(nested); i < count; i++) {
        rt_datum item;
        rt_datum_item(nested, i, &item);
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
    bool found = !is_null(list) && find_item(list, wanted, &unknown) != SIZE_MAX;
    set_found(list, found, unknown && (nulls_count || is_null(wanted)));
}

/* Gives one of several results the kind that they share. */
static void take_kind(const rt_node *node, rt_datum *out) {
    if (is_null(out)) return;
    rt_datum_promote(out, node->sql.kind);
    out->kind = node->sql.kind;
}

static void coalesce(const rt_node *node, const rt_row *row, rt_datum *out) {
    out->kind = RT_KIND_NULL;
    for (size_t i = 0; i < node->arg_count && is_null(out); i++) {
        rt_node_value(node->args[i], row, out);
    }
    take_kind(node, out);
}

static void choose_case(const rt_node *node, const rt_row *row, rt_datum *out) {
    rt_datum subject = {RT_KIND_BOOL, .integer = true};
    if (node->index) rt_node_value(node->args[0], row, &subject);
    size_t next = node->index;
    for (; next + 1 < node->arg_count; next += 2) {
        rt_node_value(node->args[next], row, out);
        if (!is_null(out) && !is_null(&subject) && rt_datum_compare(&subject, out) == 0) break;
    }
    rt_node_value(node->args[RT_MIN(next + 1, node->arg_count - 1)], row, out);
    take_kind(node, out);
}

/* Starts a list in `scratch`. It is null if memory ran out. */
static rt_datum *new_list(size_t count, rt_buf *scratch, rt_datum *out) {
    scratch->len = 0;
    rt_datum *items = (void *)rt_buf_room(scratch, count * sizeof *items);
    *out =
        (rt_datum){items ? RT_KIND_LIST : RT_KIND_NULL, .nested = {.items = items, .count = count}};
    return items;
}

static void make_list(const rt_node *node, const rt_row *row, rt_datum *out) {
    rt_datum *items = new_list(node->arg_count, &row->session->scratch[node->scratch], out);
    for (size_t i = 0; items && i < node->arg_count; i++)
        rt_node_value(node->args[i], row, &items[i]);
}

static void hash(const rt_node *node, const rt_row *row, rt_datum *out) {
    uint64_t state = 0;
    for (size_t i = 0; i < node->arg_count; i++) {
        rt_node_value(node->args[i], row, out);
        state = rt_datum_hash(*out, state, &row->session->scratch[node->scratch]);
    }
    rt_datum_set(out, RT_KIND_INT, state);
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

static bool arithmetic(const rt_node *node, rt_datum *a, rt_datum *b) {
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
    return defined;
}

static void length(rt_datum *value) {
    size_t count = rt_kind_is_nested(value->kind) ? rt_datum_count(value)
                   : value->kind == RT_KIND_BLOB  ? value->bytes.len
                                                  : rt_count_characters(value->bytes);
    rt_datum_set(value, RT_KIND_INT, count);
}

static void list_item(const rt_node *node, rt_datum *out, rt_wide ordinal) {
    const rt_datum list = *out;
    rt_wide count = (rt_wide)rt_datum_count(&list);
    out->kind = RT_KIND_NULL;
    if (ordinal == 0 || ordinal > count || ordinal < -count) return;
    rt_datum_item(&list, (size_t)(ordinal < 0 ? ordinal + count : ordinal - 1), out);
    take_kind(node, out);
}

static void map_lookup(rt_datum *map, const rt_datum *key) {
    const rt_column *column = map->nested.column;
    bool unknown = false;
    size_t entry = find_item(map, key, &unknown);
    map->kind = RT_KIND_NULL;
    if (entry == SIZE_MAX) return;
    rt_datum_read(column->children[0]->children[1],
                  rt_column_start(column, map->nested.row) + entry, map);
}

static bool is_within(rt_spans spans, const rt_datum *value) {
    const rt_span *span = rt_spans_seek(spans, value);
    return span && !rt_span_starts_after(span, value);
}

static bool has_within(rt_spans spans, const rt_datum *list) {
    for (size_t i = 0, count = rt_datum_count(list); i < count; i++) {
        rt_datum item;
        rt_datum_item(list, i, &item);
        if (!is_null(&item) && is_within(spans, &item)) return true;
    }
    return false;
}

/* Whether `list` has all of the other's items, or else any of them. Nulls are ignored. */
static bool has_items(const rt_datum *list, const rt_datum *wanted, bool all) {
    for (size_t i = 0, count = rt_datum_count(wanted); i < count; i++) {
        rt_datum item;
        bool unknown = false;
        rt_datum_item(wanted, i, &item);
        if (!is_null(&item) && (find_item(list, &item, &unknown) != SIZE_MAX) != all) return !all;
    }
    return all;
}

static void concatenate(rt_datum *a, const rt_datum *b, rt_buf *scratch) {
    const rt_datum first = *a;
    if (first.kind != RT_KIND_LIST) {
        scratch->len = 0;
        rt_put(scratch, first.bytes.data, first.bytes.len);
        rt_put(scratch, b->bytes.data, b->bytes.len);
        a->bytes = rt_scratch_bytes(scratch);
        return;
    }
    size_t split = rt_datum_count(&first);
    size_t count = split + rt_datum_count(b);
    rt_datum *items = new_list(count, scratch, a);
    for (size_t i = 0; items && i < count; i++) {
        rt_datum_item(i < split ? &first : b, i < split ? i : i - split, &items[i]);
    }
}

static void match(const rt_regex *regex, rt_datum *text, rt_session *session) {
    bool found = false;
    if (session->status == RAMET_OK) {
        session->status =
            rt_regex_match(regex, &session->matcher, text->bytes, &found, session->err);
    }
    set_bool(text, found);
}

static void cast(const rt_node *node, rt_datum *value, rt_session *session) {
    rt_buf *scratch = &session->scratch[node->scratch];
    rt_datum given = *value;
    rt_cast(value, &node->sql, scratch);
    if (!is_null(value) || !session->strict || node->index || session->status != RAMET_OK) return;
    if (given.kind == RT_KIND_JSON && rt_bytes_equal(rt_json_document(given.bytes), rt_str("null")))
        return;
    rt_cast(&given, &(rt_sql_type){.kind = RT_KIND_TEXT}, scratch);
    rt_bytes text = is_null(&given) ? rt_str("") : given.bytes;
    text.len = rt_utf8_prefix((rt_bytes){text.data, RT_MIN(text.len, 100)});
    session->status = rt_fail(session->err, RAMET_INVALID,
                              "cannot cast '%.*s' to %s of that type; TRY_CAST would give NULL",
                              (int)text.len, (const char *)text.data, rt_sql_name(&node->sql));
}

static bool text_holds(rt_op op, rt_bytes text, rt_bytes part) {
    if (part.len > text.len) return false;
    if (op == RT_OP_CONTAINS) return memmem(text.data, text.len, part.data, part.len) != NULL;
    size_t at = op == RT_OP_STARTS_WITH ? 0 : text.len - part.len;
    return memcmp(text.data + at, part.data, part.len) == 0;
}

static void json_part(const rt_node *node, rt_datum *text, rt_session *session) {
    rt_buf *scratch = &session->scratch[node->scratch];
    rt_bytes document = rt_json_document(text->bytes);
    rt_bytes value = rt_json_follow(document, node->path.steps, node->path.count);
    text->kind = node->sql.kind;
    if (document.len == 0) {
        no_answer(session, "the text is not JSON", text);
    } else if (value.len && node->op == RT_OP_JSON_EXTRACT) {
        text->bytes = rt_json_minify(value, scratch);
    } else if (value.len && node->op == RT_OP_JSON_TYPE) {
        text->bytes = rt_str(rt_json_type(value));
    } else if (!rt_json_unquote(value, scratch, &text->bytes)) {
        text->kind = RT_KIND_NULL;
    }
}

static void json_contains(rt_datum *text, rt_bytes needle, rt_session *session) {
    rt_bytes value = rt_json_document(text->bytes);
    needle = rt_json_document(needle);
    if (value.len && needle.len) {
        set_bool(text, rt_json_contains(value, needle));
    } else {
        no_answer(session, "the text is not JSON", text);
    }
}

static void apply_unary(const rt_node *node, rt_datum *a, rt_session *session) {
    switch (node->op) {
    case RT_OP_NOT: a->integer = !a->integer; break;
    case RT_OP_WITHIN: set_bool(a, is_within(node->spans, a)); break;
    case RT_OP_HAS_WITHIN: set_bool(a, has_within(node->spans, a)); break;
    case RT_OP_FIELD:
        rt_datum_read(a->nested.column->children[node->index], a->nested.row, a);
        break;
    case RT_OP_CAST: cast(node, a, session); break;
    case RT_OP_NEGATE:
    case RT_OP_ABS: check_range(session, rt_datum_negate(a, node->op == RT_OP_ABS), a); break;
    case RT_OP_INTERVAL: check_range(session, rt_interval_of(a, node->unit), a); break;
    case RT_OP_REGEX: match(node->regex, a, session); break;
    case RT_OP_ISNAN: set_bool(a, rt_kind_is_real(a->kind) && isnan(a->real)); break;
    case RT_OP_LENGTH: length(a); break;
    case RT_OP_LOWER:
    case RT_OP_UPPER:
        a->kind = RT_KIND_TEXT;
        a->bytes =
            rt_change_case(a->bytes, node->op == RT_OP_UPPER, &session->scratch[node->scratch]);
        break;
    default: json_part(node, a, session);
    }
}

static void apply_binary(const rt_node *node, rt_datum *a, rt_datum *b, rt_session *session) {
    switch (node->op) {
    case RT_OP_COMPARE: {
        int order = rt_datum_compare(a, b);
        set_bool(a, node->index & (order < 0 ? RT_LESS : order > 0 ? RT_GREATER : RT_EQUAL));
        break;
    }
    case RT_OP_HAS_ANY:
    case RT_OP_HAS_ALL: set_bool(a, has_items(a, b, node->op == RT_OP_HAS_ALL)); break;
    case RT_OP_ROUND: check_range(session, rt_datum_round(a, b->integer), a); break;
    case RT_OP_TIME_SUM: check_range(session, rt_time_add(a, b, node->index), a); break;
    case RT_OP_INTERVAL_SCALE: check_range(session, rt_interval_scale(a, b, node->index), a); break;
    case RT_OP_CONCAT:
        concatenate(a, b, &session->scratch[node->scratch]);
        take_kind(node, a);
        break;
    case RT_OP_ITEM: list_item(node, a, b->integer); break;
    case RT_OP_LOOKUP: map_lookup(a, b); break;
    case RT_OP_LIKE: set_bool(a, rt_like(a->bytes, b->bytes, node->escape)); break;
    case RT_OP_STARTS_WITH:
    case RT_OP_ENDS_WITH:
    case RT_OP_CONTAINS: set_bool(a, text_holds(node->op, a->bytes, b->bytes)); break;
    case RT_OP_JSON_CONTAINS: json_contains(a, b->bytes, session); break;
    default: check_range(session, arithmetic(node, a, b), a);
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
        if (!is_null(out)) apply_unary(node, out, row->session);
    } else {
        rt_node_value(node->args[1], row, &other);
        bool known = !is_null(out) && !is_null(&other);
        if (node->op == RT_OP_SAME) {
            set_bool(out, known ? rt_datum_compare(out, &other) == 0 : out->kind == other.kind);
        } else if (node->op == RT_OP_HAS || node->op == RT_OP_ANY) {
            has_item(out, &other, node->op == RT_OP_ANY);
        } else if (known) {
            apply_binary(node, out, &other, row->session);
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
    case RT_OP_CASE: choose_case(node, row, out); break;
    case RT_OP_LIST: make_list(node, row, out); break;
    case RT_OP_HASH: hash(node, row, out); break;
    default: apply(node, row, out);
    }
}
