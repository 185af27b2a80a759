#include "common/types.h"

#include "common/scalars.h"

#include <stdlib.h>

static void release_nothing(cli_type *type) { type->release = NULL; }

cli_type *cli_type_new(cli_arena *arena, const char *format, const char *name, size_t children) {
    cli_type *type = cli_take(arena, 1, sizeof *type);
    *type = (cli_type){.format = format,
                       .name = name,
                       .flags = ARROW_FLAG_NULLABLE,
                       .n_children = (int64_t)children,
                       .children = cli_take(arena, children, sizeof(cli_type *)),
                       .release = release_nothing};
    return type;
}

cli_type *cli_type_with_children(cli_arena *arena, const cli_type *type) {
    cli_type *copy = cli_type_new(arena, "+s", "", (size_t)type->n_children);
    copy->metadata = type->metadata;
    for (int64_t i = 0; i < type->n_children; i++) copy->children[i] = type->children[i];
    return copy;
}

cli_type *cli_type_child(const cli_type *type, const char *name) {
    for (int64_t i = 0; type && i < type->n_children; i++) {
        if (strcmp(type->children[i]->name, name) == 0) return type->children[i];
    }
    return NULL;
}

ramet_status cli_type_require(const cli_type *type, const char *name, ramet_error *err) {
    if (cli_type_child(type, name)) return RAMET_OK;
    cli_names names = {0};
    cli_text all = {0};
    for (int64_t i = 0; i < type->n_children; i++) {
        cli_names_add(&names, type->children[i]->name);
        cli_addf(&all, "%s\"%s\"", i ? ", " : "", names.items[i]);
    }
    const char *near = cli_nearest(name, &names);
    if (near) cli_set_error(err, "there is no column \"%s\"; did you mean \"%s\"?", name, near);
    if (!near) cli_set_error(err, "there is no column \"%s\" among %s", name, cli_str(&all));
    cli_names_free(&names);
    cli_text_free(&all);
    return RAMET_NOT_FOUND;
}

const cli_type *cli_type_values(const cli_type *type) {
    return type->dictionary ? type->dictionary : type;
}

bool cli_type_is_text(const cli_type *type) {
    const char *format = cli_type_values(type)->format;
    return strchr("uU", format[0]) || strcmp(format, "vu") == 0;
}

bool cli_type_is_binary(const cli_type *type) {
    const char *format = cli_type_values(type)->format;
    return strchr("zZw", format[0]) || strcmp(format, "vz") == 0;
}

bool cli_type_is_list(const cli_type *type) {
    return type->format[0] == '+' && strchr("lLw", type->format[1]);
}

void cli_type_release(cli_type *type) {
    if (type->release) type->release(type);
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
static const char *find_outside(cli_span span, const char *stops) {
    for (int depth = 0; span.at < span.end; span.at++) {
        if (depth == 0 && strchr(stops, *span.at)) break;
        depth += (strchr("<[(", *span.at) != NULL) - (strchr(">])", *span.at) != NULL);
    }
    return span.at;
}

/* Narrows "<opening>...<closing>" to what lies between. */
static bool unwrap(cli_span *span, const char *opening, char closing) {
    cli_span inner = *span;
    if (!cli_eat(&inner, opening) || inner.at == inner.end || inner.end[-1] != closing)
        return false;
    *span = (cli_span){inner.at, inner.end - 1};
    return true;
}

/* Makes the format of a type without children from its name, or leaves `out` empty. */
static void leaf_format(cli_span span, cli_text *out) {
    for (size_t i = 0; i < CLI_COUNT(plain_types); i++) {
        if (cli_word_index(span.at, cli_span_len(span), plain_types[i].names) < 0) continue;
        cli_adds(out, plain_types[i].format);
        return;
    }
    if (unwrap(&span, "timestamp[", ']')) {
        const char *comma = find_outside(span, ",");
        int unit = cli_word_index(span.at, (size_t)(comma - span.at), "s|ms|us|ns");
        span.at = comma;
        if (unit < 0 || !cli_eat(&span, ",tz=")) return;
        cli_addf(out, "ts%c:%.*s", "smun"[unit], (int)cli_span_len(span), span.at);
    } else if (unwrap(&span, "decimal(", ')') || unwrap(&span, "decimal128(", ')')) {
        cli_addf(out, "d:%.*s", (int)cli_span_len(span), span.at);
    } else if (unwrap(&span, "decimal256(", ')')) {
        cli_addf(out, "d:%.*s,256", (int)cli_span_len(span), span.at);
    } else if (unwrap(&span, "fixed_size_binary[", ']')) {
        cli_addf(out, "w:%.*s", (int)cli_span_len(span), span.at);
    }
}

static cli_type *parse_leaf(cli_span span, cli_arena *arena) {
    cli_text name = {0}, format = {0};
    for (; span.at < span.end; span.at++) {
        if (*span.at != ' ') cli_addc(&name, *span.at);
    }
    const char *spelled = cli_str(&name);
    leaf_format((cli_span){spelled, spelled + name.len}, &format);
    cli_type *type =
        format.len ? cli_type_new(arena, cli_copy(arena, format.data, format.len), "", 0) : NULL;
    cli_text_free(&name);
    cli_text_free(&format);
    return type;
}

typedef struct {
    cli_arena *arena;
    cli_span failed; /* The innermost text that was not understood. */
} parser;

static cli_type *parse_type(parser *p, cli_span span, int depth);

/* Fields with commas between them. One without a name is called `unnamed`, if that is not NULL. */
static cli_type *parse_fields(parser *p, cli_span span, const char *format, const char *unnamed,
                              int depth) {
    size_t count = 1;
    for (cli_span rest = span; (rest.at = find_outside(rest, ",")) < rest.end; rest.at++) count++;
    cli_type *type = cli_type_new(p->arena, format, "", count);
    for (size_t i = 0; i < count; i++) {
        cli_span field = {span.at, find_outside(span, ",")};
        const char *colon = find_outside(field, ":");
        cli_span name = cli_trim((cli_span){field.at, colon});
        bool named = colon < field.end;
        p->failed = field;
        if (!named && !unnamed) return NULL;
        type->children[i] =
            parse_type(p, (cli_span){named ? colon + 1 : field.at, field.end}, depth);
        if (!type->children[i]) return NULL;
        type->children[i]->name = named ? cli_copy(p->arena, name.at, cli_span_len(name)) : unnamed;
        span.at = field.end + (field.end < span.end);
    }
    return type;
}

static cli_type *parse_list(parser *p, cli_span item, const char *format, int depth) {
    cli_type *list = parse_fields(p, item, format, "item", depth);
    return list && list->n_children == 1 ? list : NULL;
}

static cli_type *parse_map(parser *p, cli_span span, int depth) {
    cli_type *entries = parse_fields(p, span, "+s", "value", depth);
    if (!entries || entries->n_children != 2) return NULL;
    entries->name = "entries";
    entries->children[0]->name = "key";
    entries->flags = entries->children[0]->flags = 0;
    cli_type *map = cli_type_new(p->arena, "+m", "", 1);
    map->children[0] = entries;
    return map;
}

static cli_type *parse_type(parser *p, cli_span span, int depth) {
    p->failed = span = cli_trim(span);
    if (++depth > CLI_MAX_DEPTH) return NULL;
    if (unwrap(&span, "struct<", '>')) return parse_fields(p, span, "+s", NULL, depth);
    if (unwrap(&span, "list<", '>')) return parse_list(p, span, "+l", depth);
    if (unwrap(&span, "large_list<", '>')) return parse_list(p, span, "+L", depth);
    if (unwrap(&span, "map<", '>')) return parse_map(p, span, depth);
    if (!unwrap(&span, "fixed_size_list<", ']')) return parse_leaf(span, p->arena);
    cli_span size = {find_outside(span, ">"), span.end};
    span.end = size.at;
    if (!cli_eat(&size, ">[")) return NULL;
    char *format = cli_take(p->arena, cli_span_len(size) + 4, 1);
    memcpy(stpcpy(format, "+w:"), size.at, cli_span_len(size));
    return parse_list(p, span, format, depth);
}

ramet_status cli_parse_schema(const char *text, cli_arena *arena, cli_type **out,
                              ramet_error *err) {
    parser p = {.arena = arena};
    cli_type *schema = parse_fields(&p, (cli_span){text, strchr(text, '\0')}, "+s", NULL, 0);
    if (!schema) {
        return cli_fail(err, CLI_USAGE,
                        "--schema: cannot understand \"%.*s\"; write name:type, as in "
                        "'zip:string,price:decimal(10,2),tags:list<string>'",
                        (int)cli_span_len(p.failed), p.failed.at);
    }
    *out = schema;
    return RAMET_OK;
}
