/* Builds arithmetic, subscripts, patterns and calls, checking the kinds of their operands. */
#include "base/env.h"
#include "expr/build.h"
#include "expr/strings.h"

/* Fails unless the node is NULL or `suits`. */
static bool expect(rt_build *build, size_t at, const rt_node *node, bool (*suits)(rt_kind kind),
                   const char *wanted) {
    if (!node) return false;
    if (node->sql.kind == RT_KIND_NULL || suits(node->sql.kind)) return true;
    rt_build_fail(build, at, "expected %s, but got %s", wanted, rt_sql_name(&node->sql));
    return false;
}

static bool is_numeric(rt_kind kind) { return kind != RT_KIND_BOOL && rt_kind_is_number(kind); }
static bool is_integer(rt_kind kind) { return kind == RT_KIND_INT; }

static bool has_length(rt_kind kind) {
    return rt_kind_is_bytes(kind) || kind == RT_KIND_LIST || kind == RT_KIND_MAP;
}

static bool expect_text(rt_build *build, size_t at, const rt_node *node) {
    return expect(build, at, node, rt_kind_is_text, "text");
}

static bool is_constant_text(const rt_node *node) {
    return rt_node_is_constant(node) && rt_kind_is_text(node->sql.kind);
}

static bool is_time(const rt_node *node) {
    return node && node->sql.kind >= RT_KIND_DATE && node->sql.kind <= RT_KIND_INTERVAL;
}

static rt_node *time_arithmetic(rt_build *build, size_t at, rt_op op, rt_node *a, rt_node *b) {
    if (!a || !b) return NULL;
    if (a->sql.kind == RT_KIND_NULL || b->sql.kind == RT_KIND_NULL) {
        return rt_build_constant(build, at, (rt_datum){0});
    }
    bool sum = op == RT_OP_ADD || op == RT_OP_SUBTRACT;
    bool turned = op == RT_OP_MULTIPLY && !is_time(a);
    rt_node *args[] = {turned ? b : a, turned ? a : b};
    bool scales = op != RT_OP_REMAINDER && args[0]->sql.kind == RT_KIND_INTERVAL &&
                  is_numeric(args[1]->sql.kind);
    rt_kind kind = sum      ? rt_time_sum_kind(a->sql.kind, b->sql.kind, op == RT_OP_SUBTRACT)
                   : scales ? RT_KIND_INTERVAL
                            : RT_KIND_NULL;
    if (kind == RT_KIND_NULL) {
        rt_build_fail(build, at,
                      "%s %c %s has no meaning; write a length of time as INTERVAL '1 day'",
                      rt_sql_name(&a->sql), "+-*/%"[op - RT_OP_ADD], rt_sql_name(&b->sql));
        return NULL;
    }
    rt_node *node =
        rt_build_node(build, at, sum ? RT_OP_TIME_SUM : RT_OP_INTERVAL_SCALE, kind, args, 2);
    if (!node) return NULL;
    node->index = op == RT_OP_SUBTRACT || op == RT_OP_DIVIDE;
    node->sql.zoned = kind == RT_KIND_TIMESTAMP && (a->sql.zoned || b->sql.zoned);
    return rt_build_finish(build, node);
}

rt_node *rt_build_interval(rt_build *build, size_t at, rt_node *count,
                           const rt_interval_unit *unit) {
    if (count && is_constant_text(count)) {
        rt_node *sides[] = {count,
                            rt_build_constant(build, at, (rt_datum){.kind = RT_KIND_DECIMAL})};
        count = rt_build_unify(build, at, sides, 2, RT_TO_CHOOSE) ? sides[0] : NULL;
    }
    if (!expect(build, at, count, is_numeric, "a number")) return NULL;
    rt_node *node = rt_build_node(build, at, RT_OP_INTERVAL, RT_KIND_INTERVAL, &count, 1);
    if (node) node->unit = unit;
    return rt_build_finish(build, node);
}

rt_node *rt_build_arithmetic(rt_build *build, size_t at, rt_op op, rt_node *a, rt_node *b) {
    if (!a) return NULL;
    if (op == RT_OP_NEGATE && a->sql.kind == RT_KIND_INTERVAL) {
        return rt_build_unary(build, at, op, RT_KIND_INTERVAL, a);
    }
    if (op != RT_OP_NEGATE && (is_time(a) || is_time(b)))
        return time_arithmetic(build, at, op, a, b);
    if (!expect(build, at, a, is_numeric, "a number")) return NULL;
    if (op == RT_OP_NEGATE) return rt_build_unary(build, at, op, a->sql.kind, a);
    if (!expect(build, at, b, is_numeric, "a number")) return NULL;
    rt_kind kind = RT_MAX(a->sql.kind, b->sql.kind);
    if (op == RT_OP_DIVIDE && kind != RT_KIND_FLOAT) kind = RT_KIND_DOUBLE;
    return rt_build_binary(build, at, op, kind, a, b);
}

/* A node with the type of `model`. */
static rt_node *typed_as(rt_build *build, size_t at, rt_op op, const rt_node *model,
                         rt_node *const *args, size_t count) {
    rt_node *node = model ? rt_build_node(build, at, op, RT_KIND_NULL, args, count) : NULL;
    if (node) rt_node_set_like(node, model);
    return rt_build_finish(build, node);
}

rt_node *rt_build_subscript(rt_build *build, size_t at, rt_node *nested, rt_node *key) {
    if (!nested || !key) return NULL;
    rt_kind kind = nested->sql.kind;
    if (kind == RT_KIND_STRUCT && is_constant_text(key)) {
        return rt_build_field(build, at, nested, (const char *)key->value.bytes.data, false);
    }
    if (kind != RT_KIND_LIST && kind != RT_KIND_MAP) {
        rt_build_fail(build, at, "only a list or map, or a struct by name, takes [ ]");
        return NULL;
    }
    if (kind == RT_KIND_LIST) {
        if (!expect(build, at, key, is_integer, "an integer")) return NULL;
        return typed_as(build, at, RT_OP_ITEM, rt_build_item_of(build, at, nested),
                        (rt_node *[]){nested, key}, 2);
    }
    const rt_field *pair = nested->type->children[0].type->children;
    rt_node stored = {.op = RT_OP_ITEM};
    rt_node_set_type(&stored, pair[0].type);
    rt_node *keys[] = {key, &stored};
    if (!rt_build_unify(build, at, keys, 2, RT_TO_COMPARE)) return NULL;
    rt_node_set_type(&stored, pair[1].type);
    return typed_as(build, at, RT_OP_LOOKUP, &stored, (rt_node *[]){nested, keys[0]}, 2);
}

static rt_node *as_text(rt_build *build, size_t at, rt_node *node) {
    if (rt_kind_is_text(node->sql.kind)) return node;
    return rt_build_cast(build, at, node, (rt_sql_type){.kind = RT_KIND_TEXT}, false);
}

static bool is_plain_blob(const rt_node *node) {
    return node->sql.kind == RT_KIND_NULL || (node->sql.kind == RT_KIND_BLOB && !node->sql.uuid);
}

rt_node *rt_build_concat(rt_build *build, size_t at, rt_node *a, rt_node *b) {
    if (!a || !b) return NULL;
    if (a->sql.kind == RT_KIND_LIST || b->sql.kind == RT_KIND_LIST) {
        rt_node *lists[] = {a, b};
        return typed_as(build, at, RT_OP_CONCAT, rt_build_unify(build, at, lists, 2, RT_TO_CHOOSE),
                        lists, 2);
    }
    if (is_plain_blob(a) && is_plain_blob(b)) {
        return rt_build_binary(build, at, RT_OP_CONCAT, RT_MAX(a->sql.kind, b->sql.kind), a, b);
    }
    a = as_text(build, at, a);
    return rt_build_binary(build, at, RT_OP_CONCAT, RT_KIND_TEXT, a, as_text(build, at, b));
}

rt_node *rt_build_case(rt_build *build, size_t at, rt_node **args, size_t count, bool has_subject) {
    size_t arms = (count - 1 - has_subject) / 2;
    rt_node **tests = rt_build_alloc(build, 2 * (arms + 1), sizeof *tests);
    if (!tests) return NULL;
    rt_node **results = tests + arms + 1;
    rt_node **pairs = args + has_subject;
    for (size_t i = 0; i < arms; i++) {
        tests[i] = has_subject ? pairs[2 * i] : rt_build_truth(build, at, pairs[2 * i]);
        results[i] = pairs[2 * i + 1];
    }
    tests[arms] = args[0];
    results[arms] = args[count - 1];
    if (has_subject && rt_build_unify(build, at, tests, arms + 1, RT_TO_COMPARE))
        args[0] = tests[arms];
    const rt_node *common = rt_build_unify(build, at, results, arms + 1, RT_TO_CHOOSE);
    if (!common) return NULL;
    for (size_t i = 0; i < arms; i++) {
        pairs[2 * i] = tests[i];
        pairs[2 * i + 1] = results[i];
    }
    args[count - 1] = results[arms];
    rt_node *node = rt_build_node(build, at, RT_OP_CASE, RT_KIND_NULL, args, count);
    if (!node) return NULL;
    rt_node_set_like(node, common);
    node->index = has_subject;
    return rt_build_finish(build, node);
}

/* ---- Patterns ---- */

/* A pattern as leading %s, a literal, %s after that, and the rest. */
typedef struct {
    bool open_start;
    rt_bytes literal;
    bool open_end;
    bool has_rest;
} pattern_shape;

static bool skip_percents(rt_bytes pattern, int escape, size_t *at) {
    size_t start = *at;
    while (*at < pattern.len && pattern.data[*at] == '%' && escape != '%') ++*at;
    return *at > start;
}

static bool shape_of(rt_build *build, size_t at, rt_bytes pattern, int escape, pattern_shape *out) {
    for (size_t i = 0; i < pattern.len; i++) {
        if (pattern.data[i] != escape || ++i < pattern.len) continue;
        rt_build_fail(build, at, "the pattern ends in its escape character");
    }
    uint8_t *literal = rt_build_alloc(build, pattern.len + 1, 1);
    if (!literal) return false;
    size_t next = 0;
    size_t len = 0;
    out->open_start = skip_percents(pattern, escape, &next);
    for (; next < pattern.len; next++) {
        uint8_t symbol = pattern.data[next];
        if (symbol != escape && (symbol == '%' || symbol == '_')) break;
        next += symbol == escape;
        literal[len++] = pattern.data[next];
    }
    out->literal = (rt_bytes){literal, len};
    out->open_end = skip_percents(pattern, escape, &next);
    out->has_rest = next < pattern.len;
    return true;
}

static rt_node *plain_match(rt_build *build, size_t at, rt_node *text, const pattern_shape *shape) {
    if (!shape->open_start && shape->open_end) {
        return rt_build_prefix(build, at, text, shape->literal);
    }
    rt_node *part = rt_build_constant(build, at, (rt_datum){RT_KIND_TEXT, .bytes = shape->literal});
    if (!shape->open_start) {
        if (text->sql.json)
            text = rt_build_cast(build, at, text, (rt_sql_type){.kind = RT_KIND_TEXT}, false);
        return rt_build_compare(build, at, RT_EQUAL, text, part);
    }
    rt_op op = shape->open_end ? RT_OP_CONTAINS : RT_OP_ENDS_WITH;
    return rt_build_binary(build, at, op, RT_KIND_BOOL, text, part);
}

rt_node *rt_build_like(rt_build *build, size_t at, rt_node *text, rt_node *pattern, int escape,
                       bool ignore_case) {
    if (!expect_text(build, at, text) || !expect_text(build, at, pattern)) return NULL;
    if (ignore_case) {
        text = rt_build_unary(build, at, RT_OP_LOWER, RT_KIND_TEXT, text);
        pattern = rt_build_unary(build, at, RT_OP_LOWER, RT_KIND_TEXT, pattern);
        if (!text || !pattern) return NULL;
    }
    pattern_shape shape = {.open_start = true, .has_rest = true};
    if (is_constant_text(pattern) && !shape_of(build, at, pattern->value.bytes, escape, &shape)) {
        return NULL;
    }
    if (!shape.has_rest) return plain_match(build, at, text, &shape);
    rt_node *like =
        rt_build_node(build, at, RT_OP_LIKE, RT_KIND_BOOL, (rt_node *[]){text, pattern}, 2);
    if (like) like->escape = escape;
    like = rt_build_finish(build, like);
    if (shape.open_start || shape.literal.len == 0 || !rt_node_is_column(text)) return like;
    /* The prefix is redundant, but statistics and indexes can use it. */
    rt_node *prefix = rt_build_prefix(build, at, text, shape.literal);
    return rt_build_binary(build, at, RT_OP_AND, RT_KIND_BOOL, prefix, like);
}

/* ---- JSON ---- */

static bool read_path(rt_build *build, size_t at, const rt_node *path, rt_node *node) {
    bool is_index = rt_node_is_constant(path) && path->sql.kind == RT_KIND_INT;
    if (!is_index && !is_constant_text(path)) {
        rt_build_fail(build, at, "a JSON path must be constant text, or an integer");
        return false;
    }
    size_t len = is_index ? 0 : path->value.bytes.len;
    uint8_t *text = rt_build_alloc(build, len + 1, 1);
    rt_json_step *steps = rt_build_alloc(build, len + 1, sizeof *steps);
    if (!text || !steps) return false;
    node->path.steps = steps;
    if (is_index) {
        rt_wide index = RT_MAX(RT_MIN(path->value.integer, INT64_MAX), -INT64_MAX);
        steps[node->path.count++] = (rt_json_step){.indexed = true, .index = (int64_t)index};
        return true;
    }
    memcpy(text, path->value.bytes.data, len);
    if (rt_json_path_parse(text, len, steps, &node->path.count)) return true;
    rt_build_fail(build, at, "'%.100s' is not a JSON path to one value, such as '$.tags[0]'",
                  (const char *)path->value.bytes.data);
    return false;
}

/* Makes a step into a part of a document one longer step into the document, which spares a copy. */
static bool join_paths(rt_build *build, rt_node *node) {
    const rt_node *inner = node->args[0];
    if (inner->op != RT_OP_JSON_EXTRACT) return true;
    size_t count = inner->path.count + node->path.count;
    rt_json_step *steps = rt_build_alloc(build, count + 1, sizeof *steps);
    if (!steps) return false;
    rt_copy(steps, inner->path.steps, inner->path.count * sizeof *steps);
    rt_copy(steps + inner->path.count, node->path.steps, node->path.count * sizeof *steps);
    node->path.steps = steps;
    node->path.count = count;
    node->args[0] = inner->args[0];
    return true;
}

rt_node *rt_build_json(rt_build *build, size_t at, rt_op op, rt_node *text, const rt_node *path) {
    if (!expect_text(build, at, text)) return NULL;
    rt_kind kind = op == RT_OP_JSON_EXTRACT ? RT_KIND_JSON : RT_KIND_TEXT;
    rt_node *node = rt_build_node(build, at, op, kind, &text, 1);
    if (!node || (path && !read_path(build, at, path, node)) || !join_paths(build, node)) {
        return NULL;
    }
    return rt_build_finish(build, node);
}

/* ---- Calls ---- */

static rt_node *text_test(rt_build *build, size_t at, rt_op op, rt_node *text, rt_node *part) {
    if (op == RT_OP_CONTAINS && text->sql.kind == RT_KIND_LIST) {
        return rt_build_member(build, at, part, text, false);
    }
    if (!expect_text(build, at, text) || !expect_text(build, at, part)) return NULL;
    if (op == RT_OP_STARTS_WITH && is_constant_text(part)) {
        return rt_build_prefix(build, at, text, part->value.bytes);
    }
    if (op == RT_OP_JSON_CONTAINS && is_constant_text(part) &&
        rt_json_document(part->value.bytes).len == 0) {
        rt_build_fail(build, at, "'%.100s' is not JSON; a string in it takes double quotes",
                      (const char *)part->value.bytes.data);
    }
    return rt_build_binary(build, at, op, RT_KIND_BOOL, text, part);
}

/* Functions that are not one operation. They follow the operations in the table of functions. */
enum { CALL_NOW = RT_OP_JSON_TYPE + 1, CALL_TODAY, CALL_FULL_MATCH };

static rt_node *now(rt_build *build, size_t at, bool as_date) {
    if (build->now_us == 0) build->now_us = rt_env.now_us();
    rt_datum time = {RT_KIND_TIMESTAMP, .integer = (rt_wide)build->now_us * 1000};
    rt_node *node = rt_build_constant(build, at, time);
    if (node) node->sql = (rt_sql_type){RT_KIND_TIMESTAMP, .tick_ns = 1000, .zoned = true};
    return as_date ? rt_build_cast(build, at, node, (rt_sql_type){.kind = RT_KIND_DATE}, false)
                   : node;
}

static rt_node *regex(rt_build *build, size_t at, rt_node **args, size_t count, bool whole) {
    if (!expect_text(build, at, args[0])) return NULL;
    if (rt_node_is_constant(args[1]) && args[1]->sql.kind == RT_KIND_NULL) return args[1];
    if (!is_constant_text(args[1]) || !is_constant_text(args[count - 1])) {
        rt_build_fail(build, at, "a regular expression and its options must be constant text");
        return NULL;
    }
    rt_regex *compiled = NULL;
    ramet_error cause;
    rt_bytes options = count > 2 ? args[2]->value.bytes : (rt_bytes){0};
    ramet_status status = rt_regex_new(args[1]->value.bytes, options, whole, &compiled, &cause);
    if (status == RAMET_INVALID) rt_build_fail(build, at, "%s", cause.message);
    if (status == RAMET_NO_MEMORY) rt_build_out_of_memory(build);
    if (compiled) rt_build_keep(build, compiled);
    rt_node *node = rt_build_node(build, at, RT_OP_REGEX, RT_KIND_BOOL, args, 1);
    if (node) node->regex = compiled;
    return rt_build_finish(build, node);
}

static bool is_single(rt_kind kind) { return !rt_kind_is_nested(kind); }

static rt_node *hash(rt_build *build, size_t at, rt_node **args, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!expect(build, at, args[i], is_single, "a single value")) return NULL;
        if (args[i]->sql.uuid) args[i] = as_text(build, at, args[i]);
    }
    return rt_build_finish(build, rt_build_node(build, at, RT_OP_HASH, RT_KIND_INT, args, count));
}

static rt_node *round_to(rt_build *build, size_t at, rt_node **args, size_t count) {
    rt_node *places =
        count > 1 ? args[1] : rt_build_constant(build, at, (rt_datum){.kind = RT_KIND_INT});
    if (!expect(build, at, args[0], is_numeric, "a number") ||
        !expect(build, at, places, is_integer, "an integer")) {
        return NULL;
    }
    return rt_build_binary(build, at, RT_OP_ROUND, args[0]->sql.kind, args[0], places);
}

static rt_node *call(rt_build *build, size_t at, int function, rt_node **args, size_t count) {
    rt_op op = (rt_op)function;
    switch (function) {
    case RT_OP_LOWER:
    case RT_OP_UPPER:
        if (!expect_text(build, at, args[0])) return NULL;
        return rt_build_unary(build, at, op, RT_KIND_TEXT, args[0]);
    case RT_OP_LENGTH:
        if (!expect(build, at, args[0], has_length, "text, a blob, a list or a map")) return NULL;
        return rt_build_unary(build, at, op, RT_KIND_INT, args[0]);
    case RT_OP_ABS:
    case RT_OP_ISNAN:
        if (!expect(build, at, args[0], is_numeric, "a number")) return NULL;
        return rt_build_unary(build, at, op, op == RT_OP_ABS ? args[0]->sql.kind : RT_KIND_BOOL,
                              args[0]);
    case RT_OP_ROUND: return round_to(build, at, args, count);
    case RT_OP_HASH: return hash(build, at, args, count);
    case CALL_NOW:
    case CALL_TODAY: return now(build, at, function == CALL_TODAY);
    case RT_OP_REGEX:
    case CALL_FULL_MATCH: return regex(build, at, args, count, function == CALL_FULL_MATCH);
    case RT_OP_COALESCE:
        return typed_as(build, at, op, rt_build_unify(build, at, args, count, RT_TO_CHOOSE), args,
                        count);
    case RT_OP_HAS: return rt_build_member(build, at, args[1], args[0], false);
    case RT_OP_HAS_ANY:
    case RT_OP_HAS_ALL: return rt_build_has_items(build, at, args[0], args[1], op == RT_OP_HAS_ALL);
    case RT_OP_JSON_EXTRACT:
    case RT_OP_JSON_TEXT:
    case RT_OP_JSON_TYPE: return rt_build_json(build, at, op, args[0], count > 1 ? args[1] : NULL);
    default: return text_test(build, at, op, args[0], args[1]);
    }
}

rt_node *rt_build_call(rt_build *build, size_t at, const char *name, rt_node **args, size_t count) {
    static const struct {
        const char *name;
        const char *aliases;
        int op;
        size_t least;
        size_t most;
    } functions[] = {
        {"lower", "lcase", RT_OP_LOWER, 1, 1},
        {"upper", "ucase", RT_OP_UPPER, 1, 1},
        {"length", "len array_length", RT_OP_LENGTH, 1, 1},
        {"isnan", "", RT_OP_ISNAN, 1, 1},
        {"abs", "", RT_OP_ABS, 1, 1},
        {"round", "", RT_OP_ROUND, 1, 2},
        {"hash", "", RT_OP_HASH, 1, SIZE_MAX},
        {"now", "current_timestamp", CALL_NOW, 0, 0},
        {"today", "current_date", CALL_TODAY, 0, 0},
        {"regexp_matches", "", RT_OP_REGEX, 2, 3},
        {"regexp_full_match", "", CALL_FULL_MATCH, 2, 3},
        {"array_has_any", "list_has_any", RT_OP_HAS_ANY, 2, 2},
        {"array_has_all", "list_has_all", RT_OP_HAS_ALL, 2, 2},
        {"coalesce", "ifnull", RT_OP_COALESCE, 1, SIZE_MAX},
        {"starts_with", "prefix", RT_OP_STARTS_WITH, 2, 2},
        {"ends_with", "suffix", RT_OP_ENDS_WITH, 2, 2},
        {"contains", "", RT_OP_CONTAINS, 2, 2},
        {"list_contains", "list_has array_contains array_has", RT_OP_HAS, 2, 2},
        {"json_extract", "json_extract_path", RT_OP_JSON_EXTRACT, 2, 2},
        {"json_extract_string", "json_extract_path_text", RT_OP_JSON_TEXT, 2, 2},
        {"json_type", "", RT_OP_JSON_TYPE, 1, 2},
        {"json_contains", "", RT_OP_JSON_CONTAINS, 2, 2},
    };
    if (build->status != RAMET_OK) return NULL;
    for (size_t i = 0; i < RT_COUNT(functions); i++) {
        if (!rt_word_among(rt_str(name), functions[i].name) &&
            !rt_word_among(rt_str(name), functions[i].aliases)) {
            continue;
        }
        if (count >= functions[i].least && count <= functions[i].most) {
            return call(build, at, functions[i].op, args, count);
        }
        rt_build_fail(build, at, "too %s arguments for %s()",
                      count < functions[i].least ? "few" : "many", name);
        return NULL;
    }
    rt_build_fail(build, at, "no function \"%.200s\"", name);
    rt_suggest suggest = {.wanted = name};
    for (size_t i = 0; i < RT_COUNT(functions); i++) rt_suggest_offer(&suggest, functions[i].name);
    rt_suggest_finish(&suggest, build->err);
    return NULL;
}
