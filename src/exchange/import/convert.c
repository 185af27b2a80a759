/* The second pass: parses each value as its column's type. The builder then narrows numbers, and
 * refuses those that do not fit. */
#include "import/shape.h"
#include "show/values.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static bool parse_number(cli_span text, char format, char mark, cli_arena *arena,
                         ramet_value *out) {
    cli_number number;
    bool is_float = strchr("efg", format) != NULL;
    *out = (ramet_value){.kind = RAMET_VALUE_FLOAT};
    if (!cli_parse_number(text, mark, &number))
        return is_float && cli_parse_nonfinite(text, &out->as.real);
    if (format == 'd') {
        size_t len = strlen(number.plain);
        *out = cli_bytes_value(RAMET_VALUE_DECIMAL, cli_copy(arena, number.plain, len), len);
        return true;
    }
    if (is_float) {
        out->as.real = strtod(number.plain, NULL);
        return isfinite(out->as.real);
    }
    char *rest;
    errno = 0;
    if (format == 'L' && number.plain[0] != '-') {
        *out = (ramet_value){RAMET_VALUE_UINT, .as.natural = strtoull(number.plain, &rest, 10)};
    } else {
        *out = (ramet_value){RAMET_VALUE_INT, .as.integer = strtoll(number.plain, &rest, 10)};
    }
    /* pandas writes 3.0 for 3 in a column with nulls. */
    if (*rest == '.') rest += 1 + strspn(rest + 1, "0");
    return errno == 0 && !*rest;
}

/* `format` starts with 't'. */
static bool parse_temporal(cli_span text, const char *format, cli_date_order order,
                           ramet_value *out) {
    cli_moment moment;
    if (format[1] == 'd') {
        if (!cli_parse_moment(text, order, &moment)) return false;
        *out = (ramet_value){RAMET_VALUE_DATE, .as.integer = moment.seconds / 86400};
        return moment.seconds % 86400 == 0 && moment.nanoseconds == 0;
    }
    static const char units[] = "smun";
    *out = (ramet_value){.as.time.unit = (ramet_time_unit)(strchr(units, format[2]) - units)};
    if (format[1] == 's') {
        const char *zone = format + 4;
        out->kind = RAMET_VALUE_TIMESTAMP;
        out->as.time.zone = *zone ? zone : NULL;
        if (!cli_parse_moment(text, order, &moment)) return false;
        if (moment.zoned != (*zone != '\0') && strcmp(zone, "UTC") != 0) return false;
    } else {
        out->kind = format[1] == 't' ? RAMET_VALUE_TIME : RAMET_VALUE_DURATION;
        if (!(format[1] == 't' ? cli_parse_clock : cli_parse_duration)(text, &moment)) return false;
    }
    return cli_moment_count(&moment, out->as.time.unit, &out->as.time.count);
}

static const char *expectation(const cli_type *type) {
    const char *format = type->format;
    if (cli_type_is_binary(type)) return "base64; if it names a file, pass --blob";
    switch (format[0]) {
    case 'n': return "null";
    case 'b': return "true or false";
    case '+':
        return format[1] == 's'   ? "an object"
               : format[1] == 'm' ? "an object or a list of pairs"
                                  : "a list";
    case 't':
        if (format[1] == 'd') return "a date; see --dates";
        if (format[1] != 's')
            return format[1] == 't' ? "a time of day" : "a duration such as PT1.5S";
        return format[4] ? "a time with a zone, in the column's unit; see --dates"
                         : "a time without a zone, in the column's unit; see --dates";
    default:
        return strchr("efgd", format[0]) ? "a number; see --decimal" : "a whole number of 64 bits";
    }
}

static ramet_status misfit(const ramet_value *value, const cli_type *type, ramet_error *err) {
    cli_text text = {0};
    cli_add_plain(&text, value, NULL);
    size_t len = cli_utf8_prefix(cli_str(&text), text.len < 60 ? text.len : 60);
    cli_set_error(err, "\"%.*s\" is not %s", (int)len, text.data, expectation(type));
    cli_text_free(&text);
    return RAMET_INVALID;
}

static bool parse_scalar(const ramet_value *value, const cli_type *type, const cli_shape *shape,
                         cli_arena *arena, ramet_value *out) {
    cli_span text = cli_trim(cli_value_span(value));
    char format = type->format[0];
    if (cli_type_is_binary(type)) return cli_parse_base64(text, arena, out);
    if (format == 't')
        return parse_temporal(text, type->format, shape ? shape->orders.chosen : CLI_YEAR_FIRST,
                              out);
    if (format == 'b') {
        int index = cli_word_index(text.at, cli_span_len(text), "false|true|0|1|no|yes|f|t|n|y");
        *out = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = index % 2 == 1};
        return index >= 0;
    }
    bool comma = shape && shape->marks.chosen == CLI_COMMA && value->kind != RAMET_VALUE_DECIMAL;
    return strchr("cCsSiIlLefgd", format) &&
           parse_number(text, format, comma ? ',' : '.', arena, out);
}

static ramet_status convert_struct(const ramet_value *value, const cli_type *type,
                                   const cli_shape *shape, cli_arena *arena, ramet_value *items,
                                   ramet_error *err) {
    for (size_t i = 0; i < value->as.list.count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        const cli_shape *field = shape ? cli_shape_field(shape, item->name, i) : NULL;
        const cli_type *field_type = field ? field->type : cli_type_child(type, item->name);
        if (!field_type)
            return cli_fail(err, RAMET_INVALID, "there is no place for \"%s\"", item->name);
        ramet_status status = cli_convert(item, field_type, field, arena, &items[i], err);
        items[i].name = item->name;
        if (status == RAMET_OK) continue;
        cli_prefix(err, "%s \"%s\"", *type->name ? "field" : "column", item->name);
        return status;
    }
    return RAMET_OK;
}

/* An entry is a member of an object, or a pair. */
static ramet_status convert_entry(const ramet_value *entry, const cli_type *map, cli_arena *arena,
                                  ramet_value *out, ramet_error *err) {
    ramet_value pair[2] = {{0}, *entry};
    if (entry->name) {
        pair[0] = cli_bytes_value(RAMET_VALUE_STRING, entry->name, strlen(entry->name));
    } else if (entry->kind == RAMET_VALUE_LIST && entry->as.list.count == 2) {
        memcpy(pair, entry->as.list.items, sizeof pair);
    } else {
        return misfit(entry, map, err);
    }
    cli_type *const *types = map->children[0]->children;
    ramet_status status = cli_convert(&pair[0], types[0], NULL, arena, &out[0], err);
    return status == RAMET_OK ? cli_convert(&pair[1], types[1], NULL, arena, &out[1], err) : status;
}

static ramet_status convert_nested(const ramet_value *value, const cli_type *type,
                                   const cli_shape *shape, cli_arena *arena, ramet_value *out,
                                   ramet_error *err) {
    ramet_value_kind kind = cli_type_is_list(type)   ? RAMET_VALUE_LIST
                            : type->format[1] == 'm' ? RAMET_VALUE_MAP
                                                     : RAMET_VALUE_STRUCT;
    bool is_map = kind == RAMET_VALUE_MAP;
    if (value->kind != kind &&
        !(is_map && (value->kind == RAMET_VALUE_LIST || value->kind == RAMET_VALUE_STRUCT))) {
        return misfit(value, type, err);
    }
    size_t count = value->as.list.count;
    ramet_value *items = cli_take(arena, count << is_map, sizeof *items);
    *out = cli_list_value(kind, items, count << is_map);
    if (kind == RAMET_VALUE_STRUCT) return convert_struct(value, type, shape, arena, items, err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        status = is_map ? convert_entry(item, type, arena, &items[2 * i], err)
                        : cli_convert(item, type->children[0], shape ? shape->item : NULL, arena,
                                      &items[i], err);
    }
    return status;
}

static bool is_spelled(const ramet_value *value) {
    return cli_is_text_value(value) || value->kind == RAMET_VALUE_DECIMAL;
}

static ramet_value as_text(const ramet_value *value, cli_arena *arena) {
    if (is_spelled(value) || value->kind == RAMET_VALUE_BINARY) {
        return cli_bytes_value(RAMET_VALUE_STRING, value->as.bytes.data, value->as.bytes.len);
    }
    cli_text text = {0};
    cli_add_plain(&text, value, NULL);
    ramet_value copy =
        cli_bytes_value(RAMET_VALUE_STRING, cli_copy(arena, text.data, text.len), text.len);
    cli_text_free(&text);
    return copy;
}

static bool means_null(const ramet_value *value) {
    cli_span text = cli_trim(cli_value_span(value));
    double real;
    return cli_is_missing(text) || (cli_parse_nonfinite(text, &real) && isnan(real));
}

ramet_status cli_convert(const ramet_value *value, const cli_type *type, const cli_shape *shape,
                         cli_arena *arena, ramet_value *out, ramet_error *err) {
    type = cli_type_values(type);
    *out = *value;
    if (value->kind == RAMET_VALUE_NULL || value->kind == RAMET_VALUE_FILE) return RAMET_OK;
    if (cli_type_is_text(type)) {
        *out = as_text(value, arena);
        return RAMET_OK;
    }
    bool nested = type->format[0] == '+';
    if (!is_spelled(value)) {
        if (nested) return convert_nested(value, type, shape, arena, out, err);
        return value->kind >= RAMET_VALUE_LIST ? misfit(value, type, err) : RAMET_OK;
    }
    if (!nested && parse_scalar(value, type, shape, arena, out)) return RAMET_OK;
    *out = (ramet_value){0};
    if (means_null(value)) return RAMET_OK;
    if (!nested) return misfit(value, type, err);
    ramet_value parsed = {0};
    ramet_status status =
        cli_json_parse(value->as.bytes.data, value->as.bytes.len, arena, &parsed, err);
    return status == RAMET_OK ? convert_nested(&parsed, type, NULL, arena, out, err) : status;
}

ramet_status cli_convert_word(const char *word, const cli_type *type, cli_arena *arena,
                              ramet_value *out, ramet_error *err) {
    ramet_value text = cli_bytes_value(RAMET_VALUE_STRING, word, strlen(word));
    ramet_status status = cli_convert(&text, type, NULL, arena, out, err);
    return status == RAMET_OK && out->kind == RAMET_VALUE_NULL ? misfit(&text, type, err) : status;
}
