/* Between the passes: chooses each column's type from the evidence, and says when it is a choice.
 * Whatever fits no narrower type stays text, which loses nothing. */
#include "common/terminal.h"
#include "import/shape.h"

#include <inttypes.h>

enum { ALL_MARKS = (1 << CLI_MARK_COUNT) - 1, ALL_ORDERS = (1 << CLI_ORDER_COUNT) - 1 };

/* The place of a witness. */
static const char *place(cli_survey *survey, const cli_witness *witness) {
    ramet_error text;
    cli_set_error(&text, witness->unit ? "%s, %s %" PRIu64 : "%s", witness->label, witness->unit,
                  witness->position);
    return cli_copy(&survey->arena, text.message, strlen(text.message));
}

/* Chooses among `candidates` if no value tells them apart. */
static bool choose(cli_readings *readings, unsigned candidates) {
    readings->chosen = candidates ? __builtin_ctz(candidates) : 0;
    return !(readings->disagree[readings->chosen] & candidates);
}

/* The decimal marks that the columns of plain numbers leave possible. */
static unsigned marks_of_file(const cli_survey *survey) {
    unsigned marks = ALL_MARKS;
    for (size_t i = 0; i < survey->root.field_count; i++) {
        const cli_shape *column = survey->root.fields[i];
        if (!(column->seen & CLI_SEEN_TEXT)) marks &= ~column->marks.ruled_out;
    }
    return marks;
}

static ramet_status choose_mark(cli_survey *survey, cli_shape *shape, ramet_error *err) {
    cli_readings *marks = &shape->marks;
    if (shape->space_grouped && survey->mark < 0 && !survey->semicolons) {
        cli_note("column \"%s\" is read as numbers with spaces between the thousands; --schema "
                 "'%s:string' keeps it as text",
                 shape->name, shape->name);
    }
    if (choose(marks, survey->mark >= 0 ? 1u << survey->mark : ALL_MARKS & ~marks->ruled_out)) {
        if (survey->mark < 0 && marks->chosen == CLI_COMMA && !survey->semicolons) {
            cli_note("column \"%s\" is read as numbers with decimal commas; --schema '%s:string' "
                     "keeps it as text",
                     shape->name, shape->name);
        }
        return RAMET_OK;
    }
    unsigned elsewhere = marks_of_file(survey);
    /* Without semicolons, "1,2" in another column may as well be a list. */
    bool contested = elsewhere == 1 << CLI_COMMA && !survey->semicolons;
    if (elsewhere && !contested && choose(marks, elsewhere)) {
        if (marks->chosen == CLI_POINT && !shape->comma_grouped) return RAMET_OK;
        cli_note("column \"%s\": \"%s\" is read with a decimal %s, like the other columns; "
                 "--decimal sets that",
                 shape->name, marks->doubt.text, marks->chosen == CLI_POINT ? "point" : "comma");
        return RAMET_OK;
    }
    /* Where nothing hints at decimal commas, 1.234 is what it is in every program's output. */
    marks->chosen = CLI_POINT;
    if (!survey->semicolons && !shape->comma_grouped && elsewhere == ALL_MARKS) return RAMET_OK;
    return cli_fail(err, RAMET_INVALID,
                    "%s: column \"%s\": \"%s\" may have decimals or thousands; pass --decimal "
                    "point or --decimal comma, or --schema '%s:string'",
                    place(survey, &marks->doubt), shape->name, marks->doubt.text, shape->name);
}

static ramet_status choose_order(cli_survey *survey, cli_shape *shape, ramet_error *err) {
    static const char *const flags[] = {"--dates dmy", "--dates mdy", "--dates ymd"};
    cli_readings *orders = &shape->orders;
    unsigned candidates =
        survey->order >= 0 ? 1u << survey->order : ALL_ORDERS & ~orders->ruled_out;
    if (choose(orders, candidates)) {
        if (shape->short_year)
            cli_note("column \"%s\": years of two digits are read as 1969 to 2068", shape->name);
        return RAMET_OK;
    }
    cli_text ways = {0};
    for (int i = 0; i < CLI_ORDER_COUNT; i++) {
        if (candidates >> i & 1) cli_addf(&ways, "%s or ", flags[i]);
    }
    cli_set_error(err,
                  "%s: column \"%s\": the order of day and month in \"%s\" is ambiguous; pass "
                  "%s--schema '%s:string'",
                  place(survey, &orders->doubt), shape->name, orders->doubt.text, cli_str(&ways),
                  shape->name);
    cli_text_free(&ways);
    return RAMET_INVALID;
}

/* Why a column that holds only `kind` must be text all the same, or NULL. */
static const char *obstacle(const cli_survey *survey, const cli_shape *shape, unsigned kind) {
    if (kind & (kind - 1)) return "it holds values of several kinds";
    if (kind == CLI_SEEN_NUMBER && survey->mark < 0 && shape->marks.ruled_out == ALL_MARKS)
        return "it has both decimal points and decimal commas";
    if (kind != CLI_SEEN_MOMENT) return NULL;
    if (survey->order < 0 && shape->orders.ruled_out == ALL_ORDERS)
        return "its dates have day and month in both orders";
    return shape->zoned && shape->unzoned ? "only some of its times have a zone" : NULL;
}

static void note_text(cli_survey *survey, const cli_shape *shape, const char *why) {
    if (!(shape->seen & CLI_SEEN_TEXT)) {
        cli_note("column \"%s\" is kept as text, because %s", shape->name, why);
    } else if (shape->text_count > 0 && shape->typed_count >= shape->text_count) {
        cli_note("column \"%s\" is kept as text, because of \"%s\" (%s)", shape->name,
                 shape->first_text.text, place(survey, &shape->first_text));
    }
}

static const char *number_format(cli_survey *survey, const cli_shape *shape) {
    unsigned mark = 1u << shape->marks.chosen;
    if (!(shape->fractional & mark) && !(shape->seen & (CLI_SEEN_NAN | CLI_SEEN_INFINITY)))
        return "l";
    if (!(shape->long_whole & mark)) return "g";
    note_text(survey, shape, "a float would round its long whole numbers");
    return "u";
}

static const char *moment_format(const cli_shape *shape) {
    if (!shape->has_time) return "tdD";
    if (shape->has_nanoseconds) return shape->zoned ? "tsn:UTC" : "tsn:";
    return shape->zoned ? "tsu:UTC" : "tsu:";
}

static ramet_status decide(cli_survey *survey, cli_shape *shape, ramet_error *err);

static ramet_status decide_children(cli_survey *survey, cli_shape *shape, ramet_error *err) {
    ramet_status status = shape->item ? decide(survey, shape->item, err) : RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < shape->field_count; i++)
        status = decide(survey, shape->fields[i], err);
    return status;
}

/* The one kind of value that the column holds, or CLI_SEEN_TEXT. */
static unsigned settle_kind(cli_survey *survey, const cli_shape *shape) {
    unsigned kind = shape->seen & ~(CLI_SEEN_MISSING | CLI_SEEN_NAN | CLI_SEEN_INFINITY);
    if ((shape->seen & CLI_SEEN_INFINITY) || (!kind && (shape->seen & CLI_SEEN_NAN)))
        kind |= CLI_SEEN_NUMBER;
    const char *why = obstacle(survey, shape, kind);
    if (kind == CLI_SEEN_TEXT && shape->amounts) {
        cli_note("column \"%s\" is kept as text, because numbers such as \"%s\" have a unit",
                 shape->name, shape->first_text.text);
    }
    if (why) note_text(survey, shape, why);
    bool shapeless = kind == 0 || (kind == CLI_SEEN_STRUCT && shape->field_count == 0);
    return why || shapeless ? CLI_SEEN_TEXT : kind;
}

static ramet_status infer(cli_survey *survey, cli_shape *shape, ramet_error *err) {
    ramet_status status = RAMET_OK;
    unsigned kind = settle_kind(survey, shape);
    size_t children = kind == CLI_SEEN_LIST ? 1 : kind == CLI_SEEN_STRUCT ? shape->field_count : 0;
    cli_type *type = shape->type = cli_type_new(&survey->arena, "u", shape->name, children);
    if (children > 0) status = decide_children(survey, shape, err);
    if (status != RAMET_OK) return status;
    switch (kind) {
    case CLI_SEEN_BOOL: type->format = "b"; break;
    case CLI_SEEN_BINARY: type->format = "Z"; break;
    case CLI_SEEN_NUMBER:
        status = choose_mark(survey, shape, err);
        if (status == RAMET_OK) type->format = number_format(survey, shape);
        break;
    case CLI_SEEN_MOMENT:
        status = choose_order(survey, shape, err);
        type->format = moment_format(shape);
        break;
    case CLI_SEEN_LIST:
        type->format = "+l";
        type->children[0] = shape->item->type;
        type->children[0]->name = "item";
        break;
    case CLI_SEEN_STRUCT:
        type->format = "+s";
        for (size_t i = 0; i < children; i++) type->children[i] = shape->fields[i]->type;
        break;
    default: break;
    }
    return status;
}

/* A declared type still leaves open how its values are spelled. */
static ramet_status adopt(cli_survey *survey, cli_shape *shape, ramet_error *err) {
    shape->type = cli_type_new(&survey->arena, "", "", 0);
    *shape->type = *shape->declared;
    const char *format = cli_type_values(shape->type)->format;
    if (format[0] == '+') return decide_children(survey, shape, err);
    if (format[0] == 't') return choose_order(survey, shape, err);
    return strchr("cCsSiIlLefgd", format[0]) ? choose_mark(survey, shape, err) : RAMET_OK;
}

static ramet_status decide(cli_survey *survey, cli_shape *shape, ramet_error *err) {
    if (shape->seen & CLI_SEEN_FILE) {
        shape->type = cli_type_new(&survey->arena, "Z", shape->name, 0);
        return RAMET_OK;
    }
    ramet_status status = shape->declared ? adopt(survey, shape, err) : infer(survey, shape, err);
    if (status == RAMET_OK && shape->first_missing.text && !cli_type_is_text(shape->type)) {
        cli_note("column \"%s\": \"%s\" is read as null (%s)", shape->name,
                 shape->first_missing.text, place(survey, &shape->first_missing));
    }
    return status;
}

ramet_status cli_survey_decide(cli_survey *survey, ramet_error *err) {
    survey->root.name = "";
    return decide(survey, &survey->root, err);
}
