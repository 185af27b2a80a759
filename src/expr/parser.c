/* Reads a filter by precedence climbing, building typed nodes as it goes. Chains of AND and OR are
 * read in a loop and become one node, so only real nesting counts against the depth limit. */
#include "base/limits.h"
#include "base/text.h"
#include "expr/build.h"
#include "expr/cast.h"
#include "expr/lexer.h"
#include "expr/strings.h"

typedef enum {
    LEVEL_NONE,
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_IS,
    LEVEL_COMPARE,
    LEVEL_MATCH,
    LEVEL_CONCAT,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_SIGN
} level;

typedef struct {
    rt_build build;
    rt_token token;
    const ramet_value *params;
    size_t param_count;
    size_t params_used;
    int depth;
} parser;

typedef RT_VEC(rt_node *) node_list;

static rt_node *parse(parser *in, level lowest);

/* ---- Tokens ---- */

static rt_token peek(const parser *in) {
    return rt_token_at(in->build.text, in->token.at + in->token.text.len);
}

static void advance(parser *in) { in->token = peek(in); }

/* Whether the token is one of these keywords or symbols. */
static bool is(const parser *in, const char *words) {
    return (in->token.kind == RT_TOKEN_WORD || in->token.kind == RT_TOKEN_SYMBOL) &&
           rt_word_among(in->token.text, words);
}

static bool accept(parser *in, const char *words) {
    if (!is(in, words)) return false;
    advance(in);
    return true;
}

static rt_node *unexpected(parser *in, const char *wanted) {
    const rt_token *token = &in->token;
    if (token->kind == RT_TOKEN_UNCLOSED) {
        rt_build_fail(&in->build, token->at, "this quote or comment is never closed");
    } else if (token->kind == RT_TOKEN_END) {
        rt_build_fail(&in->build, token->at, "expected %s, but the %s ends", wanted,
                      in->build.is_value ? "expression" : "filter");
    } else {
        rt_build_fail(&in->build, token->at, "expected %s, but found %.*s", wanted,
                      (int)RT_MIN(token->text.len, 60), (const char *)token->text.data);
    }
    return NULL;
}

static bool expect(parser *in, const char *word) {
    if (accept(in, word)) return true;
    unexpected(in, word);
    return false;
}

/* Takes a word or a quoted token, and gives its terminated content. */
static char *take_content(parser *in) {
    char *content = rt_build_alloc(&in->build, in->token.text.len + 1, 1);
    if (content) rt_token_content(&in->token, content);
    advance(in);
    return content;
}

static bool push(parser *in, node_list *list, rt_node *node) {
    if (node && !rt_vec_push(list, node)) rt_build_out_of_memory(&in->build);
    return in->build.status == RAMET_OK;
}

/* ---- Literals and types ---- */

static rt_node *parse_number(parser *in) {
    rt_token token = in->token;
    rt_datum value = {.kind = RT_KIND_DECIMAL};
    if (!rt_exact_parse(token.text, &value.exact)) return unexpected(in, "a number");
    advance(in);
    rt_wide integer = 0;
    if (memchr(token.text.data, 'e', token.text.len) ||
        memchr(token.text.data, 'E', token.text.len)) {
        rt_datum_promote(&value, RT_KIND_DOUBLE);
    } else if (value.exact.scale == 0 && rt_exact_digits(&value.exact, &integer)) {
        rt_datum_set(&value, RT_KIND_INT, integer);
    }
    return rt_build_constant(&in->build, token.at, value);
}

static rt_node *parse_string(parser *in) {
    rt_token token = in->token;
    uint8_t *content = (uint8_t *)take_content(in);
    if (!content) return NULL;
    rt_datum value = {RT_KIND_TEXT, .bytes = rt_str((const char *)content)};
    if (token.kind == RT_TOKEN_HEX) {
        for (size_t i = 0; i < value.bytes.len; i += 2) {
            int32_t byte = rt_hex_number(content + i, 2);
            if (byte < 0)
                rt_build_fail(&in->build, token.at, "expected pairs of hexadecimal digits");
            content[i / 2] = (uint8_t)byte;
        }
        value = (rt_datum){RT_KIND_BLOB, .bytes = {content, value.bytes.len / 2}};
    }
    return rt_build_constant(&in->build, token.at, value);
}

static bool parse_digit_count(parser *in, int32_t least, int32_t most, int32_t *out) {
    size_t at = in->token.at;
    const rt_node *count = in->token.kind == RT_TOKEN_NUMBER ? parse_number(in) : NULL;
    if (!count || count->sql.kind != RT_KIND_INT || count->value.integer < least ||
        count->value.integer > most) {
        rt_build_fail(&in->build, at, "expected a number of digits from %d to %d", least, most);
        return false;
    }
    *out = (int32_t)count->value.integer;
    return true;
}

static bool parse_type(parser *in, rt_sql_type *out) {
    const rt_sql_type *named =
        in->token.kind == RT_TOKEN_WORD ? rt_sql_type_named(in->token.text) : NULL;
    if (!named) {
        unexpected(in, "a type, such as BIGINT, DOUBLE, VARCHAR or DATE");
        return false;
    }
    advance(in);
    *out = *named;
    if (out->kind == RT_KIND_DOUBLE) accept(in, "PRECISION");
    if (out->kind == RT_KIND_TIMESTAMP && is(in, "WITH WITHOUT")) {
        out->zoned = is(in, "WITH");
        advance(in);
        return expect(in, "TIME") && expect(in, "ZONE");
    }
    if (out->kind != RT_KIND_DECIMAL || !accept(in, "(")) return true;
    out->scale = 0;
    return parse_digit_count(in, 1, 76, &out->precision) &&
           (!accept(in, ",") || parse_digit_count(in, 0, out->precision, &out->scale)) &&
           expect(in, ")");
}

/* DATE '2024-01-31'. Unlike a cast, it fails if the text does not fit. */
static rt_node *parse_typed_literal(parser *in) {
    rt_sql_type type;
    if (!parse_type(in, &type)) return NULL;
    rt_token token = in->token;
    if (token.kind != RT_TOKEN_STRING) return unexpected(in, "quoted text");
    rt_node *node = rt_build_cast(&in->build, token.at, parse_string(in), type, true);
    if (!node || node->sql.kind != RT_KIND_NULL) return node;
    rt_build_fail(&in->build, token.at, "%.*s is not %s", (int)RT_MIN(token.text.len, 100),
                  (const char *)token.text.data, rt_sql_name(&type));
    return NULL;
}

static rt_node *parse_parameter(parser *in, size_t at) {
    if (in->params_used < in->param_count) {
        return rt_build_parameter(&in->build, at, &in->params[in->params_used++]);
    }
    rt_build_fail(&in->build, at, "this ? has no parameter: %zu given", in->param_count);
    return NULL;
}

/* ---- Operands ---- */

/* Expressions with commas between them, up to and including `close`. */
static bool parse_items(parser *in, const char *close, node_list *items) {
    while (!is(in, close)) {
        if (!push(in, items, parse(in, LEVEL_OR))) return false;
        if (!accept(in, ",")) break;
    }
    return expect(in, close);
}

static rt_node *parse_list(parser *in, size_t at, const char *close) {
    node_list items = {0};
    rt_node *list = NULL;
    if (parse_items(in, close, &items)) {
        list = rt_build_node(&in->build, at, RT_OP_LIST, RT_KIND_LIST, items.items, items.count);
    }
    rt_free(items.items);
    return list;
}

static rt_node *parse_call(parser *in, size_t at, const char *name) {
    if (rt_word_among(rt_str(name), "CAST TRY_CAST")) {
        rt_sql_type type;
        rt_node *value = parse(in, LEVEL_OR);
        if (!value || !expect(in, "AS") || !parse_type(in, &type) || !expect(in, ")")) return NULL;
        return rt_build_cast(&in->build, at, value, type, rt_word_among(rt_str(name), "TRY_CAST"));
    }
    node_list args = {0};
    rt_node *node = NULL;
    if (parse_items(in, ")", &args)) {
        node = rt_build_call(&in->build, at, name, args.items, args.count);
    }
    rt_free(args.items);
    return node;
}

static rt_node *parse_case(parser *in) {
    size_t at = in->token.at;
    advance(in);
    node_list args = {0};
    bool has_subject = !is(in, "WHEN");
    bool going = (!has_subject || push(in, &args, parse(in, LEVEL_OR))) && expect(in, "WHEN");
    for (; going; going = accept(in, "WHEN")) {
        if (!push(in, &args, parse(in, LEVEL_OR)) || !expect(in, "THEN") ||
            !push(in, &args, parse(in, LEVEL_OR)))
            break;
    }
    rt_node *other =
        accept(in, "ELSE") ? parse(in, LEVEL_OR) : rt_build_constant(&in->build, at, (rt_datum){0});
    rt_node *node = NULL;
    if (push(in, &args, other) && expect(in, "END")) {
        node = rt_build_case(&in->build, at, args.items, args.count, has_subject);
    }
    rt_free(args.items);
    return node;
}

/* A column may be named "case", so that word is one wherever no operand follows it. */
static bool starts_case(const parser *in, rt_token next) {
    if (!is(in, "CASE")) return false;
    bool operand =
        next.kind == RT_TOKEN_SYMBOL
            ? rt_word_among(next.text, "( ?")
            : next.kind != RT_TOKEN_END &&
                  !rt_word_among(next.text,
                                 "AND OR IS NOT IN BETWEEN LIKE ILIKE ESCAPE AS THEN ELSE END");
    return operand || !rt_build_has_column(&in->build, in->token.text);
}

static rt_node *parse_primary(parser *in);

/* INTERVAL 7 DAY, whose count may also be quoted, a parameter, or in parentheses. */
static rt_node *parse_interval(parser *in) {
    size_t at = in->token.at;
    advance(in);
    rt_node *count = parse_primary(in);
    const rt_interval_unit *unit = rt_interval_unit_named(in->token.text);
    if (!unit) return unexpected(in, "a unit, such as DAY or HOUR");
    advance(in);
    return rt_build_interval(&in->build, at, count, unit);
}

static bool starts_interval(const parser *in, rt_token next) {
    if (!is(in, "INTERVAL")) return false;
    if (next.kind != RT_TOKEN_STRING)
        return next.kind == RT_TOKEN_NUMBER || rt_word_among(next.text, "( ?");
    return rt_interval_unit_named(rt_token_at(in->build.text, next.at + next.text.len).text) !=
           NULL;
}

static rt_node *parse_name(parser *in) {
    rt_token token = in->token;
    bool quoted = token.kind == RT_TOKEN_NAME;
    if (is(in, "AND OR IS IN LIKE ILIKE AS")) return unexpected(in, "a value");
    if (!quoted) {
        rt_token next = peek(in);
        if (starts_case(in, next)) return parse_case(in);
        if (starts_interval(in, next)) return parse_interval(in);
        bool literal = next.kind == RT_TOKEN_STRING || rt_word_among(next.text, "WITH WITHOUT");
        if (literal && rt_sql_type_named(token.text)) return parse_typed_literal(in);
    }
    bool clock =
        is(in, "CURRENT_DATE CURRENT_TIMESTAMP") && !rt_build_has_column(&in->build, token.text);
    bool array = is(in, "ARRAY") && !rt_build_has_column(&in->build, token.text);
    const char *name = take_content(in);
    if (!name) return NULL;
    if (!quoted && accept(in, "(")) return parse_call(in, token.at, name);
    if (array && accept(in, "[")) return parse_list(in, token.at, "]");
    if (clock) return rt_build_call(&in->build, token.at, name, NULL, 0);
    return rt_build_column(&in->build, token.at, name, quoted);
}

static rt_node *parse_primary(parser *in) {
    size_t at = in->token.at;
    rt_token_kind kind = in->token.kind;
    if (kind == RT_TOKEN_NUMBER) return parse_number(in);
    if (kind == RT_TOKEN_STRING || kind == RT_TOKEN_HEX) return parse_string(in);
    if (accept(in, "?")) return parse_parameter(in, at);
    if (accept(in, "[")) return parse_list(in, at, "]");
    if (accept(in, "(")) {
        rt_node *inner = parse(in, LEVEL_OR);
        return inner && expect(in, ")") ? inner : NULL;
    }
    if (is(in, "NULL TRUE FALSE")) {
        rt_datum value = {is(in, "NULL") ? RT_KIND_NULL : RT_KIND_BOOL, .integer = is(in, "TRUE")};
        advance(in);
        return rt_build_constant(&in->build, at, value);
    }
    if (kind == RT_TOKEN_WORD || kind == RT_TOKEN_NAME) return parse_name(in);
    return unexpected(in, "a value");
}

static rt_node *parse_field(parser *in, rt_node *parent) {
    rt_token token = in->token;
    if (token.kind != RT_TOKEN_WORD && token.kind != RT_TOKEN_NAME) {
        return unexpected(in, "the name of a field");
    }
    const char *name = take_content(in);
    if (!name) return NULL;
    return rt_build_field(&in->build, token.at, parent, name, token.kind == RT_TOKEN_NAME);
}

static rt_node *parse_arrow(parser *in, rt_node *text) {
    size_t at = in->token.at;
    rt_op op = is(in, "->") ? RT_OP_JSON_EXTRACT : RT_OP_JSON_TEXT;
    advance(in);
    bool negative = accept(in, "-");
    rt_node *path = parse_primary(in);
    if (negative) path = rt_build_arithmetic(&in->build, at, RT_OP_NEGATE, path, NULL);
    return path ? rt_build_json(&in->build, at, op, text, path) : NULL;
}

static rt_node *parse_suffixes(parser *in, rt_node *node) {
    while (node) {
        size_t at = in->token.at;
        rt_sql_type type;
        if (accept(in, ".")) {
            node = parse_field(in, node);
        } else if (accept(in, "[")) {
            rt_node *key = parse(in, LEVEL_OR);
            node = expect(in, "]") ? rt_build_subscript(&in->build, at, node, key) : NULL;
        } else if (accept(in, "::")) {
            node = parse_type(in, &type) ? rt_build_cast(&in->build, at, node, type, false) : NULL;
        } else if (is(in, "-> ->>")) {
            node = parse_arrow(in, node);
        } else {
            break;
        }
    }
    return node;
}

static rt_node *parse_operand(parser *in) {
    size_t at = in->token.at;
    if (accept(in, "NOT")) return rt_build_not(&in->build, at, parse(in, LEVEL_NOT));
    if (accept(in, "+")) return parse(in, LEVEL_SIGN);
    if (!accept(in, "-")) return parse_suffixes(in, parse_primary(in));
    return rt_build_arithmetic(&in->build, at, RT_OP_NEGATE, parse(in, LEVEL_SIGN), NULL);
}

/* ---- Operators. Each starts at its keyword or symbol. ---- */

static rt_node *parse_chain(parser *in, rt_node *first, size_t at, level own) {
    node_list terms = {0};
    rt_node *term = first;
    while (push(in, &terms, rt_build_condition(&in->build, at, term)) &&
           accept(in, own == LEVEL_OR ? "OR" : "AND")) {
        at = in->token.at;
        term = parse(in, own + 1);
    }
    rt_op op = own == LEVEL_OR ? RT_OP_OR : RT_OP_AND;
    rt_node *node = rt_build_node(&in->build, at, op, RT_KIND_BOOL, terms.items, terms.count);
    rt_free(terms.items);
    return rt_build_finish(&in->build, node);
}

static rt_node *parse_is(parser *in, rt_node *value) {
    rt_build *build = &in->build;
    size_t at = in->token.at;
    advance(in);
    bool negated = accept(in, "NOT");
    rt_node *node = NULL;
    if (accept(in, "NULL")) {
        node = rt_build_unary(build, at, RT_OP_IS_NULL, RT_KIND_BOOL, value);
    } else if (is(in, "TRUE FALSE")) {
        node =
            is(in, "TRUE") ? rt_build_condition(build, at, value) : rt_build_not(build, at, value);
        node = rt_build_unary(build, at, RT_OP_IS_TRUE, RT_KIND_BOOL, node);
        advance(in);
    } else if (accept(in, "DISTINCT")) {
        if (expect(in, "FROM")) node = rt_build_same(build, at, value, parse(in, LEVEL_COMPARE));
        negated = !negated;
    } else {
        unexpected(in, "NULL, TRUE, FALSE or DISTINCT FROM");
    }
    return negated ? rt_build_not(build, at, node) : node;
}

static rt_node *parse_comparison(parser *in, rt_node *left) {
    size_t at = in->token.at;
    size_t orders = (is(in, "< <= <> !=") ? RT_LESS : 0) | (is(in, "= == <= >=") ? RT_EQUAL : 0) |
                    (is(in, "> >= <> !=") ? RT_GREATER : 0);
    advance(in);
    if (!is(in, "ANY") || !rt_word_among(peek(in).text, "(")) {
        return rt_build_compare(&in->build, at, orders, left, parse(in, LEVEL_MATCH));
    }
    if (orders != RT_EQUAL) rt_build_fail(&in->build, at, "ANY goes only with =");
    advance(in);
    return rt_build_member(&in->build, at, left, parse_primary(in), true);
}

static rt_node *parse_like(parser *in, rt_node *text, size_t at) {
    bool ignore_case = is(in, "ILIKE");
    advance(in);
    rt_node *pattern = parse(in, LEVEL_CONCAT);
    int escape = RT_NO_ESCAPE;
    if (pattern && accept(in, "ESCAPE")) {
        size_t escape_at = in->token.at;
        const rt_node *given = parse_primary(in);
        if (!given || !rt_node_is_constant(given) || given->sql.kind != RT_KIND_TEXT ||
            given->value.bytes.len > 1) {
            rt_build_fail(&in->build, escape_at, "ESCAPE takes one ASCII character in quotes");
            return NULL;
        }
        if (given->value.bytes.len) escape = given->value.bytes.data[0];
    }
    return rt_build_like(&in->build, at, text, pattern, escape, ignore_case);
}

static rt_node *parse_match(parser *in, rt_node *value) {
    rt_build *build = &in->build;
    size_t at = in->token.at;
    bool negated = accept(in, "NOT");
    rt_node *node = NULL;
    if (accept(in, "IN")) {
        bool written = accept(in, "(");
        rt_node *list = written ? parse_list(in, at, ")") : parse(in, LEVEL_CONCAT);
        node = rt_build_member(build, at, value, list, written);
    } else if (accept(in, "BETWEEN")) {
        rt_node *low = parse(in, LEVEL_CONCAT);
        if (expect(in, "AND"))
            node = rt_build_between(build, at, value, low, parse(in, LEVEL_CONCAT));
    } else if (is(in, "LIKE ILIKE")) {
        node = parse_like(in, value, at);
    } else {
        unexpected(in, "IN, BETWEEN, LIKE or ILIKE");
    }
    return negated ? rt_build_not(build, at, node) : node;
}

static rt_node *parse_arithmetic(parser *in, rt_node *left, level own) {
    static const char symbols[] = "+-*/%"; /* In the order of their operations. */
    size_t at = in->token.at;
    rt_op op = (rt_op)(RT_OP_ADD + (strchr(symbols, in->token.text.data[0]) - symbols));
    advance(in);
    return rt_build_arithmetic(&in->build, at, op, left, parse(in, own + 1));
}

static rt_node *parse_concat(parser *in, rt_node *left) {
    size_t at = in->token.at;
    advance(in);
    return rt_build_concat(&in->build, at, left, parse(in, LEVEL_SUM));
}

static level operator_level(const parser *in) {
    static const char *const operators[] = {[LEVEL_OR] = "OR",
                                            [LEVEL_AND] = "AND",
                                            [LEVEL_NOT] = "",
                                            [LEVEL_IS] = "IS",
                                            [LEVEL_COMPARE] = "= == != <> < <= > >=",
                                            [LEVEL_MATCH] = "NOT IN BETWEEN LIKE ILIKE",
                                            [LEVEL_CONCAT] = "||",
                                            [LEVEL_SUM] = "+ -",
                                            [LEVEL_PRODUCT] = "* / %"};
    for (level own = LEVEL_OR; own <= LEVEL_PRODUCT; own++) {
        if (is(in, operators[own])) return own;
    }
    return LEVEL_NONE;
}

/* An expression whose operators bind at least as tightly as `lowest`. */
static rt_node *parse(parser *in, level lowest) {
    size_t at = in->token.at;
    if (in->depth > RT_MAX_FILTER_DEPTH) rt_build_too_deep(&in->build, at);
    if (in->build.status != RAMET_OK) return NULL;
    in->depth++;
    rt_node *node = parse_operand(in);
    for (level own = operator_level(in); node && own >= lowest; own = operator_level(in)) {
        switch (own) {
        case LEVEL_OR:
        case LEVEL_AND: node = parse_chain(in, node, at, own); break;
        case LEVEL_IS: node = parse_is(in, node); break;
        case LEVEL_COMPARE:
            node = parse_comparison(in, node);
            if (operator_level(in) == LEVEL_COMPARE) unexpected(in, "AND between two comparisons");
            break;
        case LEVEL_MATCH: node = parse_match(in, node); break;
        case LEVEL_CONCAT: node = parse_concat(in, node); break;
        default: node = parse_arithmetic(in, node, own);
        }
    }
    in->depth--;
    return in->build.status == RAMET_OK ? node : NULL;
}

static void destroy_filter(void *object) {
    rt_compiled *filter = object;
    for (size_t i = 0; i < filter->maps.count; i++) rt_map_release(filter->maps.items[i]);
    rt_free(filter->maps.items);
    rt_unref_array(filter->objects.items, filter->objects.count);
    rt_free(filter->inputs.items);
    rt_free(filter->terms.items);
    rt_arena_release(&filter->arena);
    rt_unref(filter->schema);
}

/* The root of an expression whose values are for a column of `target`. */
static rt_node *value_for(rt_build *build, size_t at, rt_node *node, const rt_type *target) {
    if (!node) return NULL;
    if (node->op == RT_OP_LIST) rt_build_item_of(build, at, node);
    if (!node->sql.uuid || !rt_is_string(rt_plain_type(target)->id)) return node;
    return rt_build_cast(build, at, node, (rt_sql_type){.kind = RT_KIND_TEXT}, false);
}

/* A filter if `target` is NULL. */
static ramet_status compile(const char *text, const ramet_value *params, size_t param_count,
                            const rt_type *schema, const rt_type *target, rt_expr **out,
                            ramet_error *err) {
    rt_bytes bytes = {(const uint8_t *)text, strnlen(text, RT_MAX_FILTER_BYTES + 1)};
    if (bytes.len > RT_MAX_FILTER_BYTES) {
        return rt_fail(err, RAMET_INVALID,
                       "the %s is longer than %d bytes; pass a long list as a parameter: x IN ?",
                       target ? "expression" : "filter", RT_MAX_FILTER_BYTES);
    }
    rt_compiled *filter = rt_object_new(sizeof *filter, destroy_filter);
    if (!filter) return rt_no_memory(err);
    filter->schema = rt_ref(schema);
    parser in = {.build = {.filter = filter, .text = text, .is_value = target != NULL, .err = err},
                 .token = rt_token_at(text, 0),
                 .params = params,
                 .param_count = param_count};
    if (!rt_utf8_valid(bytes)) rt_build_fail(&in.build, rt_utf8_prefix(bytes), "not valid UTF-8");
    size_t start = in.token.at;
    rt_node *root = parse(&in, LEVEL_OR);
    if (in.token.kind != RT_TOKEN_END) unexpected(&in, "an operator");
    filter->root = target ? value_for(&in.build, start, root, target)
                          : rt_build_condition(&in.build, start, root);
    rt_build_inputs(&in.build);
    if (!target && in.params_used < param_count) {
        rt_build_fail(&in.build, bytes.len, "%zu parameters were given for %zu ? marks",
                      param_count, in.params_used);
    }
    if (in.build.status == RAMET_OK && !target && !rt_find_terms(filter)) {
        in.build.status = rt_no_memory(err);
    }
    if (in.build.status != RAMET_OK) {
        rt_unref(filter);
        return in.build.status;
    }
    filter->head.param_count = in.params_used;
    *out = &filter->head;
    return RAMET_OK;
}

ramet_status rt_expr_compile(const char *text, const ramet_value *params, size_t param_count,
                             const rt_type *schema, rt_expr **out, ramet_error *err) {
    return compile(text, params, param_count, schema, NULL, out, err);
}

ramet_status rt_expr_compile_value(const char *text, const ramet_value *params, size_t param_count,
                                   const rt_type *schema, const rt_type *target, rt_expr **out,
                                   ramet_error *err) {
    return compile(text, params, param_count, schema, target, out, err);
}
