/* Between the passes: chooses each column's type from the evidence, and says when it is a choice.
 * Whatever fits no narrower type stays text, which loses nothing. */
#include "exchange/import/survey.h"

#include "arrow/unite.h"

enum { ALL_MARKS = (1 << RT_MARK_COUNT) - 1, ALL_ORDERS = (1 << RT_ORDER_COUNT) - 1 };

/* The place of a witness. */
static const char *place(rt_survey *survey, const rt_witness *witness) {
    ramet_error text;
    rt_error_set(&text, witness->unit ? "%s, %s %" PRIu64 : "%s", witness->label, witness->unit,
                 witness->position);
    const char *copy = rt_arena_copy(&survey->arena, rt_str(text.message));
    survey->out_of_memory |= !copy;
    return copy ? copy : "";
}

/* Chooses among `candidates` if no value tells them apart. */
static bool choose(rt_choices *readings, unsigned candidates) {
    readings->chosen = candidates ? __builtin_ctz(candidates) : 0;
    return !(readings->disagree[readings->chosen] & candidates);
}

/* The decimal marks that the columns of plain numbers leave possible. */
static unsigned marks_of_file(const rt_survey *survey) {
    unsigned marks = ALL_MARKS;
    for (size_t i = 0; i < survey->root.fields.count; i++) {
        const rt_evidence *column = survey->root.fields.items[i];
        if (!(column->seen & RT_SEEN_TEXT)) marks &= ~column->marks.ruled_out;
    }
    return marks;
}

static ramet_status choose_mark(rt_survey *survey, rt_evidence *shape, ramet_error *err) {
    rt_choices *marks = &shape->marks;
    if (shape->space_grouped && survey->mark < 0 && !survey->semicolons) {
        rt_note(survey->notes,
                "column \"%s\" is read as numbers with spaces between the thousands; --schema "
                "'%s:string' keeps it as text",
                shape->name, shape->name);
    }
    if (choose(marks, survey->mark >= 0 ? 1u << survey->mark : ALL_MARKS & ~marks->ruled_out)) {
        if (survey->mark < 0 && marks->chosen == RT_MARK_COMMA && !survey->semicolons) {
            rt_note(survey->notes,
                    "column \"%s\" is read as numbers with decimal commas; --schema '%s:string' "
                    "keeps it as text",
                    shape->name, shape->name);
        }
        return RAMET_OK;
    }
    unsigned elsewhere = marks_of_file(survey);
    /* Without semicolons, "1,2" in another column may as well be a list. */
    bool contested = elsewhere == 1 << RT_MARK_COMMA && !survey->semicolons;
    if (elsewhere && !contested && choose(marks, elsewhere)) {
        if (marks->chosen == RT_MARK_POINT && !shape->comma_grouped) return RAMET_OK;
        rt_note(survey->notes,
                "column \"%s\": \"%s\" is read with a decimal %s, like the other columns; "
                "--decimal sets that",
                shape->name, marks->doubt.text, marks->chosen == RT_MARK_POINT ? "point" : "comma");
        return RAMET_OK;
    }
    /* Where nothing hints at decimal commas, 1.234 is what it is in every program's output. */
    marks->chosen = RT_MARK_POINT;
    if (!survey->semicolons && !shape->comma_grouped && elsewhere == ALL_MARKS) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID,
                   "%s: column \"%s\": \"%s\" may have decimals or thousands; pass --decimal "
                   "point or --decimal comma, or --schema '%s:string'",
                   place(survey, &marks->doubt), shape->name, marks->doubt.text, shape->name);
}

static ramet_status choose_order(rt_survey *survey, rt_evidence *shape, ramet_error *err) {
    static const char *const flags[] = {"--dates dmy", "--dates mdy", "--dates ymd"};
    rt_choices *orders = &shape->orders;
    unsigned candidates =
        survey->order >= 0 ? 1u << survey->order : ALL_ORDERS & ~orders->ruled_out;
    if (choose(orders, candidates)) {
        if (shape->short_year)
            rt_note(survey->notes, "column \"%s\": years of two digits are read as 1969 to 2068",
                    shape->name);
        return RAMET_OK;
    }
    rt_buf ways = {0};
    for (int i = 0; i < RT_ORDER_COUNT; i++) {
        if (candidates >> i & 1) rt_put_format(&ways, "%s or ", flags[i]);
    }
    rt_error_set(err,
                 "%s: column \"%s\": the order of day and month in \"%s\" is ambiguous; pass "
                 "%s--schema '%s:string'",
                 place(survey, &orders->doubt), shape->name, orders->doubt.text, rt_buf_text(&ways),
                 shape->name);
    survey->out_of_memory |= ways.failed;
    rt_buf_release(&ways);
    return RAMET_INVALID;
}

/* Why a column that holds only `kind` must be text all the same, or NULL. */
static const char *obstacle(const rt_survey *survey, const rt_evidence *shape, unsigned kind) {
    if (kind & (kind - 1)) return "it holds values of several kinds";
    if (kind == RT_SEEN_NUMBER && survey->mark < 0 && shape->marks.ruled_out == ALL_MARKS)
        return "it has both decimal points and decimal commas";
    if (kind != RT_SEEN_MOMENT) return NULL;
    if (survey->order < 0 && shape->orders.ruled_out == ALL_ORDERS)
        return "its dates have day and month in both orders";
    return shape->zoned && shape->unzoned ? "only some of its times have a zone" : NULL;
}

static void note_text(rt_survey *survey, const rt_evidence *shape, const char *why) {
    if (!(shape->seen & RT_SEEN_TEXT)) {
        rt_note(survey->notes, "column \"%s\" is kept as text, because %s", shape->name, why);
    } else if (shape->text_count > 0 && shape->typed_count >= shape->text_count) {
        rt_note(survey->notes, "column \"%s\" is kept as text, because of \"%s\" (%s)", shape->name,
                shape->first_text.text, place(survey, &shape->first_text));
    }
}

/* Numbers that may be something else, which reading them as numbers would lose. */
static void note_doubts(rt_survey *survey, const rt_evidence *shape) {
    if (survey->mark >= 0 || shape->marks.chosen != RT_MARK_POINT) return;
    /* Prices all have as many decimals, and programs write no zero at the end. */
    bool uneven = shape->decimals & (shape->decimals - 1);
    if (shape->padded.text &&
        (uneven || shape->typed_count == 1 || strcasestr(shape->name, "ver"))) {
        rt_note(survey->notes,
                "column \"%s\" is read as numbers, so \"%s\" loses its last zero; --schema "
                "'%s:string' keeps it as text",
                shape->name, shape->padded.text, shape->name);
    }
    if (shape->grouped.text && !(shape->fractional & 1 << RT_MARK_POINT)) {
        rt_note(survey->notes,
                "column \"%s\": \"%s\" is read as one number, with commas between the thousands; "
                "--schema '%s:string' keeps it as text",
                shape->name, shape->grouped.text, shape->name);
    }
}

static bool has_fractions(const rt_evidence *shape) {
    return (shape->fractional >> shape->marks.chosen & 1) ||
           (shape->seen & (RT_SEEN_NAN | RT_SEEN_INFINITY));
}

static rt_type_id number_type(rt_survey *survey, const rt_evidence *shape) {
    unsigned mark = 1U << shape->marks.chosen;
    if (has_fractions(shape) && (shape->long_whole & mark)) {
        note_text(survey, shape, "a float would round its long whole numbers");
        return RT_STRING;
    }
    if (shape->long_fraction & mark) {
        rt_note(survey->notes,
                "column \"%s\" is kept as text, because a float would round \"%s\" (%s); --schema "
                "makes it a decimal or a double",
                shape->name, shape->first_long.text, place(survey, &shape->first_long));
        return RT_STRING;
    }
    note_doubts(survey, shape);
    return has_fractions(shape) ? RT_FLOAT64 : RT_INT64;
}

static rt_type moment_type(const rt_evidence *shape) {
    if (!shape->has_time) return (rt_type){.id = RT_DATE32};
    return (rt_type){.id = RT_TIMESTAMP,
                     .unit = shape->has_nanoseconds ? RAMET_NANOSECOND : RAMET_MICROSECOND,
                     .zone = shape->zoned ? "UTC" : NULL};
}

static ramet_status set_type(rt_evidence *shape, rt_type description, ramet_error *err) {
    rt_field field = {.name = shape->name, .nullable = true};
    ramet_status status = rt_type_new(&description, &field.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&field, &shape->field, err);
    rt_unref(field.type);
    return status;
}

static ramet_status decide(rt_survey *survey, rt_evidence *shape, ramet_error *err);

/* A list of the evidence's items, or a struct of its fields. */
static ramet_status decide_nested(rt_survey *survey, rt_evidence *shape, ramet_error *err) {
    if (shape->item) {
        ramet_status status = decide(survey, shape->item, err);
        rt_field item = shape->item->field;
        item.name = "item";
        rt_type list = {.id = RT_LIST, .children = &item, .child_count = 1};
        return status == RAMET_OK ? set_type(shape, list, err) : status;
    }
    rt_field *fields = rt_arena_alloc(&survey->arena, shape->fields.count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    for (size_t i = 0; i < shape->fields.count; i++) {
        ramet_status status = decide(survey, shape->fields.items[i], err);
        if (status != RAMET_OK) return status;
        fields[i] = shape->fields.items[i]->field;
    }
    rt_type type = {.id = RT_STRUCT, .children = fields, .child_count = shape->fields.count};
    return set_type(shape, type, err);
}

/* The one kind of value that the column holds, or RT_SEEN_TEXT. */
static unsigned settle_kind(rt_survey *survey, const rt_evidence *shape) {
    unsigned kind = shape->seen & ~(RT_SEEN_MISSING | RT_SEEN_NAN | RT_SEEN_INFINITY);
    if ((shape->seen & RT_SEEN_INFINITY) || (!kind && (shape->seen & RT_SEEN_NAN)))
        kind |= RT_SEEN_NUMBER;
    const char *why = obstacle(survey, shape, kind);
    if (kind == RT_SEEN_TEXT && shape->amounts) {
        rt_note(survey->notes,
                "column \"%s\" is kept as text, because numbers such as \"%s\" have a unit",
                shape->name, shape->first_text.text);
    }
    if (why) note_text(survey, shape, why);
    bool shapeless = kind == 0 || (kind == RT_SEEN_STRUCT && shape->fields.count == 0);
    return why || shapeless ? RT_SEEN_TEXT : kind;
}

static ramet_status infer(rt_survey *survey, rt_evidence *shape, ramet_error *err) {
    if (!shape->seen && shape->open) return set_type(shape, (rt_type){.id = RT_NULL}, err);
    if (!shape->seen && survey->has_rows) {
        rt_note(survey->notes,
                "column \"%s\" has no values yet, so it becomes text; with --evolve it takes the "
                "type of its first values",
                shape->name);
    }
    ramet_status status = RAMET_OK;
    rt_type type = {.id = RT_STRING};
    switch (settle_kind(survey, shape)) {
    case RT_SEEN_BOOL: type.id = RT_BOOL; break;
    case RT_SEEN_BINARY: type.id = RT_LARGE_BINARY; break;
    case RT_SEEN_NUMBER:
        status = choose_mark(survey, shape, err);
        if (status == RAMET_OK) type.id = number_type(survey, shape);
        break;
    case RT_SEEN_MOMENT:
        status = choose_order(survey, shape, err);
        type = moment_type(shape);
        break;
    case RT_SEEN_LIST:
    case RT_SEEN_STRUCT: return decide_nested(survey, shape, err);
    default: break;
    }
    return status == RAMET_OK ? set_type(shape, type, err) : status;
}

/* The declared field, widened to hold the one that was just decided. */
static ramet_status grow_declared(rt_evidence *shape, ramet_status status, ramet_error *err) {
    rt_field needed = shape->field;
    shape->field = (rt_field){0};
    if (status == RAMET_OK) status = rt_field_grow(shape->declared, &needed, &shape->field, err);
    rt_field_release(&needed);
    return status;
}

static bool outgrows(const rt_evidence *shape, const rt_type *type) {
    if (!rt_is_integer(type->id) || type->width == 8) return false;
    int64_t limit = (int64_t)1 << (8 * type->width - rt_is_signed(type->id));
    return (shape->fractional >> shape->marks.chosen & 1) || shape->most >= limit ||
           shape->least < (rt_is_signed(type->id) ? -limit : 0);
}

static void note_stored(rt_survey *survey, const rt_evidence *shape, const rt_type *type) {
    if (rt_is_string(type->id) && shape->not_quoted && !(shape->seen & RT_SEEN_BINARY)) {
        rt_note(survey->notes,
                "column \"%s\" is text in the table, so its numbers, lists and objects become "
                "text; a first import with --evolve leaves a column without values open",
                shape->name);
    } else if (rt_is_float(type->id) && (shape->long_fraction >> shape->marks.chosen & 1)) {
        rt_note(survey->notes, "column \"%s\" holds floats, so \"%s\" is rounded (%s)", shape->name,
                shape->first_long.text, place(survey, &shape->first_long));
    }
}

/* A declared type still leaves open how its values are spelled. */
static ramet_status adopt(rt_survey *survey, rt_evidence *shape, ramet_error *err) {
    if (shape->item || shape->fields.count)
        return grow_declared(shape, decide_nested(survey, shape, err), err);
    const rt_type *type = rt_value_type(shape->declared->type);
    ramet_status status = RAMET_OK;
    if (type->id >= RT_DATE32 && type->id <= RT_DURATION) status = choose_order(survey, shape, err);
    if (rt_is_number(type->id) || rt_is_decimal(type->id)) status = choose_mark(survey, shape, err);
    if (status != RAMET_OK) return status;
    if (shape->stored) note_stored(survey, shape, type);
    if (!shape->open || !outgrows(shape, type))
        return rt_field_copy(shape->declared, &shape->field, err);
    rt_type wider = {.id = has_fractions(shape) ? RT_FLOAT64 : RT_INT64};
    return grow_declared(shape, set_type(shape, wider, err), err);
}

static ramet_status decide(rt_survey *survey, rt_evidence *shape, ramet_error *err) {
    if (shape->seen & RT_SEEN_FILE) return set_type(shape, (rt_type){.id = RT_LARGE_BINARY}, err);
    ramet_status status = shape->declared ? adopt(survey, shape, err) : infer(survey, shape, err);
    if (status == RAMET_OK && shape->first_missing.text && !rt_holds_text(shape->field.type)) {
        rt_note(survey->notes, "column \"%s\": \"%s\" is read as null (%s)", shape->name,
                shape->first_missing.text, place(survey, &shape->first_missing));
    }
    return status;
}

ramet_status rt_survey_decide(rt_survey *survey, ramet_error *err) {
    survey->root.name = "";
    ramet_status status = decide_nested(survey, &survey->root, err);
    return survey->out_of_memory ? rt_no_memory(err) : status;
}
