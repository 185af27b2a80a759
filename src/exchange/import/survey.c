/* The first pass: gathers the evidence of shape.h. */
#include "import/shape.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { WITNESS_BYTES = 40, CLEAR_LEAD = 1000 };

static void keep_witness(cli_survey *survey, cli_witness *witness, cli_span text) {
    if (witness->text) return;
    size_t len = cli_span_len(text) < WITNESS_BYTES ? cli_span_len(text) : WITNESS_BYTES;
    const cli_reader *reader = survey->reader;
    *witness = (cli_witness){cli_copy(&survey->arena, text.at, cli_utf8_prefix(text.at, len)),
                             cli_copy(&survey->arena, reader->label, strlen(reader->label)),
                             reader->unit, reader->position};
}

static void see_text(cli_survey *survey, cli_shape *shape, cli_span text) {
    shape->seen |= CLI_SEEN_TEXT;
    shape->amounts = (shape->amounts || shape->text_count == 0) && cli_is_amount(text);
    shape->text_count++;
    keep_witness(survey, &shape->first_text, text);
}

static void see_typed(cli_shape *shape, unsigned kind) {
    shape->seen |= kind;
    shape->typed_count++;
}

static void see_disagreement(cli_survey *survey, cli_readings *readings, int a, int b,
                             cli_span text) {
    readings->disagree[a] |= 1u << b;
    readings->disagree[b] |= 1u << a;
    keep_witness(survey, &readings->doubt, text);
}

/* False if only text can keep the number as it is. */
static bool measure_number(cli_shape *shape, const cli_number *number, unsigned marks) {
    if (number->like_a_code) return false;
    if (!number->whole) {
        shape->fractional |= marks;
        return !strchr(number->plain, 'e') || isfinite(strtod(number->plain, NULL));
    }
    if (strlen(number->plain) < 16) return true;
    errno = 0;
    long long value = strtoll(number->plain, NULL, 10);
    if (value > (1LL << 53) || value < -(1LL << 53)) shape->long_whole |= marks;
    return errno == 0;
}

/* A JSON number says nothing of the decimal mark in text, so it holds under both. */
static bool see_number(cli_survey *survey, cli_shape *shape, cli_span text, bool from_json) {
    size_t len = cli_span_len(text);
    bool has_comma = memchr(text.at, ',', len) != NULL;
    bool same = from_json || (!has_comma && !memchr(text.at, '.', len));
    cli_number point, comma;
    bool as_point = cli_parse_number(text, '.', &point);
    bool as_comma = !same && cli_parse_number(text, ',', &comma);
    if (!as_point && !as_comma) return false;
    shape->space_grouped |= same && memchr(text.at, ' ', len);
    if (!same) shape->marks.ruled_out |= !as_point << CLI_POINT | !as_comma << CLI_COMMA;
    if (as_point && as_comma) {
        shape->comma_grouped |= has_comma;
        see_disagreement(survey, &shape->marks, CLI_POINT, CLI_COMMA, text);
    }
    unsigned both = 1 << CLI_POINT | 1 << CLI_COMMA;
    if ((as_point && !measure_number(shape, &point, same ? both : 1 << CLI_POINT)) ||
        (as_comma && !measure_number(shape, &comma, 1 << CLI_COMMA))) {
        /* A code is no stray among numbers, so it counts for nothing in the note about those. */
        shape->seen |= CLI_SEEN_TEXT;
        if (from_json) see_text(survey, shape, text);
    }
    see_typed(shape, CLI_SEEN_NUMBER);
    return true;
}

static bool see_moment(cli_survey *survey, cli_shape *shape, cli_span text) {
    cli_moment moments[CLI_ORDER_COUNT];
    bool year_first = cli_span_len(text) > 4 && cli_is_digit(text.at[1]) &&
                      cli_is_digit(text.at[2]) && cli_is_digit(text.at[3]) &&
                      cli_is_digit(text.at[0]);
    unsigned all = (1 << CLI_ORDER_COUNT) - 1, valid = 0;
    const cli_moment *moment = NULL;
    for (int order = 0; order < (year_first ? 1 : CLI_ORDER_COUNT); order++) {
        if (!cli_parse_moment(text, (cli_date_order)order, &moments[order])) continue;
        moment = &moments[order];
        for (int other = 0; other < order; other++) {
            if ((valid >> other & 1) && moments[other].seconds != moment->seconds) {
                see_disagreement(survey, &shape->orders, order, other, text);
            }
        }
        valid |= year_first ? all : 1u << order;
    }
    if (!moment) return false;
    shape->orders.ruled_out |= all & ~valid;
    shape->has_time |= moment->has_time;
    shape->has_nanoseconds |= moment->nanoseconds % 1000 != 0;
    shape->short_year |= moment->short_year;
    *(moment->zoned ? &shape->zoned : &shape->unzoned) = true;
    see_typed(shape, CLI_SEEN_MOMENT);
    return true;
}

static bool has_digit(cli_span text) {
    while (text.at < text.end && !cli_is_digit(*text.at)) text.at++;
    return text.at < text.end;
}

static void see_spelled(cli_survey *survey, cli_shape *shape, const ramet_value *value) {
    cli_span text = cli_trim(cli_value_span(value));
    bool from_json = value->kind == RAMET_VALUE_DECIMAL;
    bool may_be_number = value->kind != CLI_VALUE_QUOTED || shape->declared;
    double real;
    if (has_digit(text)) {
        if (may_be_number && see_number(survey, shape, text, from_json)) return;
        if (!see_moment(survey, shape, text)) see_text(survey, shape, text);
    } else if (cli_parse_nonfinite(text, &real)) {
        shape->seen |= isnan(real) ? CLI_SEEN_NAN : CLI_SEEN_INFINITY;
    } else if (cli_is_missing(text)) {
        shape->seen |= CLI_SEEN_MISSING;
        if (text.at < text.end) keep_witness(survey, &shape->first_missing, text);
    } else if (value->kind == CLI_VALUE_CELL && cli_parse_bool(text) >= 0) {
        see_typed(shape, CLI_SEEN_BOOL);
    } else {
        see_text(survey, shape, text);
    }
}

cli_shape *cli_shape_field(const cli_shape *shape, const char *name, size_t hint) {
    if (hint < shape->field_count && strcmp(shape->fields[hint]->name, name) == 0)
        return shape->fields[hint];
    json_t *position = json_object_get(shape->field_index, name);
    return position ? shape->fields[json_integer_value(position)] : NULL;
}

static cli_shape *new_shape(cli_survey *survey, const char *name, const cli_type *declared) {
    cli_shape *shape = cli_take(&survey->arena, 1, sizeof *shape);
    shape->name = cli_copy(&survey->arena, name, strlen(name));
    shape->declared = declared;
    return shape;
}

static ramet_status add_field(cli_survey *survey, cli_shape *shape, const char *name,
                              cli_shape **out, ramet_error *err) {
    if (++survey->shapes > CLI_MAX_COLUMNS) {
        return cli_fail(err, RAMET_INVALID,
                        "there are more than %d columns and fields; if names are data here, make "
                        "the column a map or a string with --schema",
                        CLI_MAX_COLUMNS);
    }
    bool is_column = shape == &survey->root;
    const cli_type *declared = cli_type_child(is_column ? survey->schema : shape->declared, name);
    const cli_type *parent = is_column ? survey->table : shape->declared;
    if (!declared && parent) {
        ramet_status status = cli_type_require(parent, name, err);
        if (status != RAMET_OK && is_column) cli_prefix(err, "the table does not fit");
        if (status != RAMET_OK) return RAMET_INVALID;
        declared = cli_type_child(parent, name);
    }
    if (!shape->field_index) shape->field_index = json_object();
    json_object_set_new_nocheck(shape->field_index, name,
                                json_integer((json_int_t)shape->field_count));
    shape->fields = cli_grow(shape->fields, shape->field_count, sizeof *shape->fields);
    *out = shape->fields[shape->field_count++] = new_shape(survey, name, declared);
    return RAMET_OK;
}

static ramet_status see(cli_survey *survey, cli_shape *shape, const ramet_value *value,
                        ramet_error *err);

static ramet_status see_struct(cli_survey *survey, cli_shape *shape, const ramet_value *value,
                               ramet_error *err) {
    shape->seen |= CLI_SEEN_STRUCT;
    if (shape->declared && strcmp(shape->declared->format, "+s") != 0) return RAMET_OK;
    uint64_t stamp = ++survey->structs;
    for (size_t i = 0; i < value->as.list.count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        cli_shape *field = cli_shape_field(shape, item->name, i);
        ramet_status status = field ? RAMET_OK : add_field(survey, shape, item->name, &field, err);
        if (!field) return status;
        if (field->last_struct == stamp)
            return cli_fail(err, RAMET_INVALID, "\"%s\" comes twice in one row; rename one",
                            item->name);
        field->last_struct = stamp;
        status = see(survey, field, item, err);
        if (status == RAMET_OK) continue;
        cli_prefix(err, "%s \"%s\"", shape == &survey->root ? "column" : "field", item->name);
        return status;
    }
    return RAMET_OK;
}

static ramet_status see_list(cli_survey *survey, cli_shape *shape, const ramet_value *value,
                             ramet_error *err) {
    shape->seen |= CLI_SEEN_LIST;
    if (shape->declared && !cli_type_is_list(shape->declared)) return RAMET_OK;
    if (!shape->item)
        shape->item =
            new_shape(survey, shape->name, shape->declared ? shape->declared->children[0] : NULL);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < value->as.list.count; i++) {
        status = see(survey, shape->item, &value->as.list.items[i], err);
    }
    return status;
}

/* Nothing undoes text. Until it clearly leads, the other kinds are still counted for a note. */
static bool is_plain_text(const cli_shape *shape, const ramet_value *value) {
    if (shape->declared) return cli_type_is_text(shape->declared);
    return value->kind == RAMET_VALUE_STRING || shape->text_count > shape->typed_count + CLEAR_LEAD;
}

static ramet_status see(cli_survey *survey, cli_shape *shape, const ramet_value *value,
                        ramet_error *err) {
    switch (value->kind) {
    case RAMET_VALUE_NULL: break;
    case RAMET_VALUE_STRUCT: return see_struct(survey, shape, value, err);
    case RAMET_VALUE_LIST: return see_list(survey, shape, value, err);
    case RAMET_VALUE_BOOL: see_typed(shape, CLI_SEEN_BOOL); break;
    case RAMET_VALUE_INT: see_typed(shape, CLI_SEEN_NUMBER); break;
    case RAMET_VALUE_BINARY: shape->seen |= CLI_SEEN_BINARY; break;
    case RAMET_VALUE_FILE: shape->seen |= CLI_SEEN_FILE; break;
    case RAMET_VALUE_TIMESTAMP:
        shape->has_time = shape->zoned = true;
        see_typed(shape, CLI_SEEN_MOMENT);
        break;
    default:
        if (is_plain_text(shape, value)) {
            see_text(survey, shape, cli_value_span(value));
        } else {
            see_spelled(survey, shape, value);
        }
    }
    return RAMET_OK;
}

ramet_status cli_survey_add(cli_survey *survey, const cli_reader *reader, const ramet_value *row,
                            ramet_error *err) {
    survey->reader = reader;
    survey->semicolons |= reader->semicolons;
    return see(survey, &survey->root, row, err);
}

static void free_shape(cli_shape *shape) {
    for (size_t i = 0; i < shape->field_count; i++) free_shape(shape->fields[i]);
    if (shape->item) free_shape(shape->item);
    free(shape->fields);
    json_decref(shape->field_index);
}

void cli_survey_free(cli_survey *survey) {
    free_shape(&survey->root);
    cli_arena_free(&survey->arena);
}
