/* Types as people spell them. They are parsed to Arrow's C form, whose import checks them. */
#include "exchange/import/type_names.h"

#include <stdio.h>

#include "exchange/import/reader.h"
#include "exchange/scalars.h"

typedef struct ArrowSchema node;

typedef struct {
    rt_arena arena;
    bool out_of_memory;
    rt_chars failed; /* The innermost text that was not understood. */
} parser;

static void release_nothing(node *type) { type->release = NULL; }

static const char *keep(parser *p, const char *text, size_t len) {
    const char *copy = rt_copy_chars(&p->arena, text, len);
    p->out_of_memory |= !copy;
    return copy ? copy : "";
}

/* A nullable field with room for its children. */
static node *new_node(parser *p, const char *format, size_t children) {
    node *type = rt_arena_alloc(&p->arena, 1, sizeof *type + children * sizeof(node *));
    p->out_of_memory |= !type;
    if (!type) return NULL;
    *type = (node){.format = keep(p, format, strlen(format)),
                   .name = "",
                   .flags = ARROW_FLAG_NULLABLE,
                   .n_children = (int64_t)children,
                   .children = (node **)(type + 1),
                   .release = release_nothing};
    return type;
}

/* Spelled without spaces. */
static const struct {
    const char *names;
    const char *format;
} plain_types[] = {
    {"null", "n"},
    {"bool|boolean", "b"},
    {"int8", "c"},
    {"int16", "s"},
    {"int32", "i"},
    {"int64|int", "l"},
    {"uint8", "C"},
    {"uint16", "S"},
    {"uint32", "I"},
    {"uint64", "L"},
    {"float16|halffloat", "e"},
    {"float32|float", "f"},
    {"float64|double", "g"},
    {"string|text", "u"},
    {"large_string", "U"},
    {"string_view", "vu"},
    {"binary", "z"},
    {"large_binary", "Z"},
    {"binary_view", "vz"},
    {"date|date32|date32[day]", "tdD"},
    {"date64|date64[ms]", "tdm"},
    {"time32[s]", "tts"},
    {"time32[ms]", "ttm"},
    {"time|time64[us]", "ttu"},
    {"time64[ns]", "ttn"},
    {"timestamp[s]", "tss:"},
    {"timestamp[ms]", "tsm:"},
    {"timestamp|timestamp[us]", "tsu:"},
    {"timestamp[ns]", "tsn:"},
    {"duration[s]", "tDs"},
    {"duration[ms]", "tDm"},
    {"duration|duration[us]", "tDu"},
    {"duration[ns]", "tDn"},
};

/* The first of `stops` that lies outside all brackets, or the end. */
static const char *find_outside(rt_chars span, const char *stops) {
    for (int depth = 0; span.at < span.end; span.at++) {
        if (depth == 0 && strchr(stops, *span.at)) break;
        depth += (strchr("<[(", *span.at) != NULL) - (strchr(">])", *span.at) != NULL);
    }
    return span.at;
}

/* Narrows "<opening>...<closing>" to what lies between. */
static bool unwrap(rt_chars *span, const char *opening, char closing) {
    rt_chars inner = *span;
    if (!rt_eat(&inner, opening) || inner.at == inner.end || inner.end[-1] != closing) return false;
    *span = (rt_chars){inner.at, inner.end - 1};
    return true;
}

/* Makes the format of a type without children from its name, or leaves `out` empty. */
static void leaf_format(rt_chars span, rt_buf *out) {
    for (size_t i = 0; i < RT_COUNT(plain_types); i++) {
        if (rt_word_index(span.at, rt_chars_len(span), plain_types[i].names) < 0) continue;
        rt_put_chars(out, plain_types[i].format);
        return;
    }
    if (unwrap(&span, "timestamp[", ']')) {
        const char *comma = find_outside(span, ",");
        int unit = rt_word_index(span.at, (size_t)(comma - span.at), "s|ms|us|ns");
        span.at = comma;
        if (unit < 0 || !rt_eat(&span, ",tz=")) return;
        rt_put_format(out, "ts%c:%.*s", "smun"[unit], (int)rt_chars_len(span), span.at);
    } else if (unwrap(&span, "decimal(", ')') || unwrap(&span, "decimal128(", ')')) {
        rt_put_format(out, "d:%.*s", (int)rt_chars_len(span), span.at);
    } else if (unwrap(&span, "decimal256(", ')')) {
        rt_put_format(out, "d:%.*s,256", (int)rt_chars_len(span), span.at);
    } else if (unwrap(&span, "fixed_size_binary[", ']')) {
        rt_put_format(out, "w:%.*s", (int)rt_chars_len(span), span.at);
    }
}

static node *parse_leaf(parser *p, rt_chars span) {
    rt_buf name = {0}, format = {0};
    for (; span.at < span.end; span.at++) {
        if (*span.at != ' ') rt_put_u8(&name, (uint8_t)*span.at);
    }
    const char *spelled = rt_buf_text(&name);
    leaf_format((rt_chars){spelled, strchr(spelled, '\0')}, &format);
    node *type = format.len ? new_node(p, rt_buf_text(&format), 0) : NULL;
    p->out_of_memory |= name.failed || format.failed;
    rt_buf_release(&name);
    rt_buf_release(&format);
    return type;
}

static node *parse_type(parser *p, rt_chars span, int depth);

/* Fields with commas between them. One without a name is called `unnamed`, if that is not NULL. */
static node *parse_fields(parser *p, rt_chars span, const char *format, const char *unnamed,
                          int depth) {
    size_t count = 1;
    for (rt_chars rest = span; (rest.at = find_outside(rest, ",")) < rest.end; rest.at++) count++;
    node *type = new_node(p, format, count);
    for (size_t i = 0; type && i < count; i++) {
        rt_chars field = {span.at, find_outside(span, ",")};
        const char *colon = find_outside(field, ":");
        rt_chars name = rt_trim((rt_chars){field.at, colon});
        bool named = colon < field.end;
        p->failed = field;
        if (!named && !unnamed) return NULL;
        type->children[i] =
            parse_type(p, (rt_chars){named ? colon + 1 : field.at, field.end}, depth);
        if (!type->children[i]) return NULL;
        type->children[i]->name = named ? keep(p, name.at, rt_chars_len(name)) : unnamed;
        span.at = field.end + (field.end < span.end);
    }
    return type;
}

static node *parse_list(parser *p, rt_chars item, const char *format, int depth) {
    node *list = parse_fields(p, item, format, "item", depth);
    return list && list->n_children == 1 ? list : NULL;
}

static node *parse_map(parser *p, rt_chars span, int depth) {
    node *entries = parse_fields(p, span, "+s", "value", depth);
    if (!entries || entries->n_children != 2) return NULL;
    entries->name = "entries";
    entries->children[0]->name = "key";
    entries->flags = entries->children[0]->flags = 0;
    node *map = new_node(p, "+m", 1);
    if (map) map->children[0] = entries;
    return map;
}

static node *parse_type(parser *p, rt_chars span, int depth) {
    p->failed = span = rt_trim(span);
    if (++depth > RT_MAX_INPUT_DEPTH) return NULL;
    if (unwrap(&span, "struct<", '>')) return parse_fields(p, span, "+s", NULL, depth);
    if (unwrap(&span, "list<", '>')) return parse_list(p, span, "+l", depth);
    if (unwrap(&span, "large_list<", '>')) return parse_list(p, span, "+L", depth);
    if (unwrap(&span, "map<", '>')) return parse_map(p, span, depth);
    if (!unwrap(&span, "fixed_size_list<", ']')) return parse_leaf(p, span);
    rt_chars size = {find_outside(span, ">"), span.end};
    span.end = size.at;
    if (!rt_eat(&size, ">[")) return NULL;
    char format[32];
    (void)snprintf(format, sizeof format, "+w:%.*s", (int)rt_chars_len(size), size.at);
    return parse_list(p, span, format, depth);
}

ramet_status rt_parse_schema(const char *text, rt_field *out, ramet_error *err) {
    parser p = {0};
    node *schema = parse_fields(&p, (rt_chars){text, strchr(text, '\0')}, "+s", NULL, 0);
    ramet_status status;
    if (p.out_of_memory) {
        status = rt_no_memory(err);
    } else if (schema) {
        status = rt_field_import(schema, out, err);
    } else {
        status = rt_fail(err, RAMET_BAD_OPTION,
                         "cannot understand \"%.*s\"; write name:type, as in "
                         "'zip:string,price:decimal(10,2),tags:list<string>'",
                         (int)rt_chars_len(p.failed), p.failed.at);
    }
    rt_arena_release(&p.arena);
    return status;
}
