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

static ramet_status choose_mark(rt_survey *survey, rt_evidence *column, ramet_error *err) {
    rt_choices *marks = &column->marks;
    if (column->space_grouped && survey->mark < 0 && !survey->semicolons) {
        rt_note(survey->notes,
                "column \"%s\" is read as numbers with spaces between the thousands; --schema "
                "'%s:string' keeps it as text",
                column->name, column->name);
    }
    if (choose(marks, survey->mark >= 0 ? 1u << survey->mark : ALL_MARKS & ~marks->ruled_out)) {
        if (survey->mark < 0 && marks->chosen == RT_MARK_COMMA && !survey->semicolons) {
            rt_note(survey->notes,
                    "column \"%s\" is read as numbers with decimal commas; --schema '%s:string' "
                    "keeps it as text",
                    column->name, column->name);
        }
        return RAMET_OK;
    }
    unsigned elsewhere = marks_of_file(survey);
    /* Without semicolons, "1,2" in another column may as well be a list. */
    bool contested = elsewhere == 1 << RT_MARK_COMMA && !survey->semicolons;
    if (elsewhere && !contested && choose(marks, elsewhere)) {
        if (marks->chosen == RT_MARK_POINT && !column->comma_grouped) return RAMET_OK;
        rt_note(survey->notes,
                "column \"%s\": \"%s\" is read with a decimal %s, like the other columns; "
                "--decimal sets that",
                column->name, marks->doubt.text,
                marks->chosen == RT_MARK_POINT ? "point" : "comma");
        return RAMET_OK;
    }
    /* Where nothing hints at decimal commas, 1.234 is what it is in every program's output. */
    marks->chosen = RT_MARK_POINT;
    if (!survey->semicolons && !column->comma_grouped && elsewhere == ALL_MARKS) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID,
                   "%s: column \"%s\": \"%s\" may have decimals or thousands; pass --decimal "
                   "point or --decimal comma, or --schema '%s:string'",
                   place(survey, &marks->doubt), column->name, marks->doubt.text, column->name);
}

static ramet_status choose_order(rt_survey *survey, rt_evidence *column, ramet_error *err) {
    static const char *const flags[] = {"--dates dmy", "--dates mdy", "--dates ymd"};
    rt_choices *orders = &column->orders;
    unsigned candidates =
        survey->order >= 0 ? 1u << survey->order : ALL_ORDERS & ~orders->ruled_out;
    if (choose(orders, candidates)) {
        if (column->short_year)
            rt_note(survey->notes, "column \"%s\": years of two digits are read as 1969 to 2068",
                    column->name);
        return RAMET_OK;
    }
    rt_buf ways = {0};
    for (int i = 0; i < RT_ORDER_COUNT; i++) {
        if (candidates >> i & 1) rt_put_format(&ways, "%s or ", flags[i]);
    }
    rt_error_set(err,
                 "%s: column \"%s\": the order of day and month in \"%s\" is ambiguous; pass "
                 "%s--schema '%s:string'",
                 place(survey, &orders->doubt), column->name, orders->doubt.text,
                 rt_buf_text(&ways), column->name);
    survey->out_of_memory |= ways.failed;
    rt_buf_release(&ways);
    return RAMET_INVALID;
}

/* Why a column that holds only `kind` must be text all the same, or NULL. */
static const char *obstacle(const rt_survey *survey, const rt_evidence *column, unsigned kind) {
    if (kind & (kind - 1)) return "it holds values of several kinds";
    if (kind == RT_SEEN_NUMBER && survey->mark < 0 && column->marks.ruled_out == ALL_MARKS)
        return "it has both decimal points and decimal commas";
    if (kind != RT_SEEN_MOMENT) return NULL;
    if (survey->order < 0 && column->orders.ruled_out == ALL_ORDERS)
        return "its dates have day and month in both orders";
    return column->zoned && column->unzoned ? "only some of its times have a zone" : NULL;
}

static void note_text(rt_survey *survey, const rt_evidence *column, const char *why) {
    if (!(column->seen & RT_SEEN_TEXT)) {
        rt_note(survey->notes, "column \"%s\" is kept as text, because %s", column->name, why);
    } else if (column->tally.texts > 0 && column->tally.typed >= column->tally.texts) {
        rt_note(survey->notes, "column \"%s\" is kept as text, because of \"%s\" (%s)",
                column->name, column->first_text.text, place(survey, &column->first_text));
    }
}

/* Numbers that may be something else, which reading them as numbers would lose. */
static void note_doubts(rt_survey *survey, const rt_evidence *column) {
    if (survey->mark >= 0 || column->marks.chosen != RT_MARK_POINT) return;
    /* Prices all have as many decimals, and programs write no zero at the end. */
    bool uneven = column->decimals & (column->decimals - 1);
    if (column->padded.text &&
        (uneven || column->tally.typed == 1 || strcasestr(column->name, "ver"))) {
        rt_note(survey->notes,
                "column \"%s\" is read as numbers, so \"%s\" loses its last zero; --schema "
                "'%s:string' keeps it as text",
                column->name, column->padded.text, column->name);
    }
    if (column->grouped.text && !(column->fractional & 1 << RT_MARK_POINT)) {
        rt_note(survey->notes,
                "column \"%s\": \"%s\" is read as one number, with commas between the thousands; "
                "--schema '%s:string' keeps it as text",
                column->name, column->grouped.text, column->name);
    }
}

static bool has_fractions(const rt_evidence *column) {
    return (column->fractional >> column->marks.chosen & 1) ||
           (column->seen & (RT_SEEN_NAN | RT_SEEN_INFINITY));
}

static rt_type_id number_type(rt_survey *survey, const rt_evidence *column) {
    unsigned mark = 1U << column->marks.chosen;
    if (has_fractions(column) && (column->long_whole & mark)) {
        note_text(survey, column, "a float would round its long whole numbers");
        return RT_STRING;
    }
    if (column->long_fraction & mark) {
        rt_note(survey->notes,
                "column \"%s\" is kept as text, because a float would round \"%s\" (%s); --schema "
                "makes it a decimal or a double",
                column->name, column->first_long.text, place(survey, &column->first_long));
        return RT_STRING;
    }
    note_doubts(survey, column);
    return has_fractions(column) ? RT_FLOAT64 : RT_INT64;
}

static rt_type moment_type(const rt_evidence *column) {
    if (!column->has_time) return (rt_type){.id = RT_DATE32};
    return (rt_type){.id = RT_TIMESTAMP,
                     .unit = column->has_nanoseconds ? RAMET_NANOSECOND : RAMET_MICROSECOND,
                     .zone = column->zoned ? "UTC" : NULL};
}

static ramet_status set_type(rt_evidence *column, rt_type description, ramet_error *err) {
    rt_field field = {.name = column->name, .nullable = true};
    ramet_status status = rt_type_new(&description, &field.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&field, &column->field, err);
    rt_unref(field.type);
    return status;
}

static ramet_status decide(rt_survey *survey, rt_evidence *column, ramet_error *err);

/* A list of the evidence's items, or a struct of its fields. */
static ramet_status decide_nested(rt_survey *survey, rt_evidence *column, ramet_error *err) {
    if (column->item) {
        ramet_status status = decide(survey, column->item, err);
        rt_field item = column->item->field;
        item.name = "item";
        rt_type list = {.id = RT_LIST, .children = &item, .child_count = 1};
        return status == RAMET_OK ? set_type(column, list, err) : status;
    }
    rt_field *fields = rt_arena_alloc(&survey->arena, column->fields.count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    for (size_t i = 0; i < column->fields.count; i++) {
        ramet_status status = decide(survey, column->fields.items[i], err);
        if (status != RAMET_OK) return status;
        fields[i] = column->fields.items[i]->field;
    }
    rt_type type = {.id = RT_STRUCT, .children = fields, .child_count = column->fields.count};
    return set_type(column, type, err);
}

/* The one kind of value that the column holds, or RT_SEEN_TEXT. */
static unsigned settle_kind(rt_survey *survey, const rt_evidence *column) {
    unsigned kind = column->seen & ~(RT_SEEN_MISSING | RT_SEEN_NAN | RT_SEEN_INFINITY);
    if ((column->seen & RT_SEEN_INFINITY) || (!kind && (column->seen & RT_SEEN_NAN)))
        kind |= RT_SEEN_NUMBER;
    const char *why = obstacle(survey, column, kind);
    if (kind == RT_SEEN_TEXT && column->amounts) {
        rt_note(survey->notes,
                "column \"%s\" is kept as text, because numbers such as \"%s\" have a unit",
                column->name, column->first_text.text);
    }
    if (why) note_text(survey, column, why);
    bool shapeless = kind == 0 || (kind == RT_SEEN_STRUCT && column->fields.count == 0);
    return why || shapeless ? RT_SEEN_TEXT : kind;
}

static ramet_status infer(rt_survey *survey, rt_evidence *column, ramet_error *err) {
    if (!column->seen && column->open) return set_type(column, (rt_type){.id = RT_NULL}, err);
    if (!column->seen && survey->has_rows) {
        rt_note(survey->notes,
                "column \"%s\" has no values yet, so it becomes text; with --evolve it takes the "
                "type of its first values",
                column->name);
    }
    ramet_status status = RAMET_OK;
    rt_type type = {.id = RT_STRING};
    switch (settle_kind(survey, column)) {
    case RT_SEEN_BOOL: type.id = RT_BOOL; break;
    case RT_SEEN_BINARY: type.id = RT_LARGE_BINARY; break;
    case RT_SEEN_NUMBER:
        status = choose_mark(survey, column, err);
        if (status == RAMET_OK) type.id = number_type(survey, column);
        break;
    case RT_SEEN_MOMENT:
        status = choose_order(survey, column, err);
        type = moment_type(column);
        break;
    case RT_SEEN_LIST:
    case RT_SEEN_STRUCT: return decide_nested(survey, column, err);
    default: break;
    }
    return status == RAMET_OK ? set_type(column, type, err) : status;
}

/* The declared field, widened to hold the one that was just decided. */
static ramet_status grow_declared(rt_evidence *column, ramet_status status, ramet_error *err) {
    rt_field needed = column->field;
    column->field = (rt_field){0};
    if (status == RAMET_OK) status = rt_field_grow(column->declared, &needed, &column->field, err);
    rt_field_release(&needed);
    return status;
}

static bool outgrows(const rt_evidence *column, const rt_type *type) {
    if (!rt_is_integer(type->id) || type->width == 8) return false;
    int64_t limit = (int64_t)1 << (8 * type->width - rt_is_signed(type->id));
    return (column->fractional >> column->marks.chosen & 1) || column->tally.most >= limit ||
           column->tally.least < (rt_is_signed(type->id) ? -limit : 0);
}

static void note_stored(rt_survey *survey, const rt_evidence *column, const rt_type *type) {
    if (rt_is_string(type->id) && column->not_quoted && !(column->seen & RT_SEEN_BINARY)) {
        rt_note(survey->notes,
                "column \"%s\" is text in the table, so its numbers, lists and objects become "
                "text; a first import with --evolve leaves a column without values open",
                column->name);
    } else if (rt_is_float(type->id) && (column->long_fraction >> column->marks.chosen & 1)) {
        rt_note(survey->notes, "column \"%s\" holds floats, so \"%s\" is rounded (%s)",
                column->name, column->first_long.text, place(survey, &column->first_long));
    }
}

/* A declared type still leaves open how its values are spelled. */
static ramet_status adopt(rt_survey *survey, rt_evidence *column, ramet_error *err) {
    if (column->item || column->fields.count)
        return grow_declared(column, decide_nested(survey, column, err), err);
    const rt_type *type = rt_value_type(column->declared->type);
    ramet_status status = RAMET_OK;
    if (type->id >= RT_DATE32 && type->id <= RT_DURATION)
        status = choose_order(survey, column, err);
    if (rt_is_number(type->id) || rt_is_decimal(type->id))
        status = choose_mark(survey, column, err);
    if (status != RAMET_OK) return status;
    if (column->stored) note_stored(survey, column, type);
    if (!column->open || !outgrows(column, type))
        return rt_field_copy(column->declared, &column->field, err);
    rt_type wider = {.id = has_fractions(column) ? RT_FLOAT64 : RT_INT64};
    return grow_declared(column, set_type(column, wider, err), err);
}

static ramet_status decide(rt_survey *survey, rt_evidence *column, ramet_error *err) {
    if (column->seen & RT_SEEN_FILE) return set_type(column, (rt_type){.id = RT_LARGE_BINARY}, err);
    ramet_status status =
        column->declared ? adopt(survey, column, err) : infer(survey, column, err);
    if (status == RAMET_OK && column->first_missing.text && !rt_holds_text(column->field.type)) {
        rt_note(survey->notes, "column \"%s\": \"%s\" is read as null (%s)", column->name,
                column->first_missing.text, place(survey, &column->first_missing));
    }
    return status;
}

ramet_status rt_survey_decide(rt_survey *survey, ramet_error *err) {
    survey->root.name = "";
    ramet_status status = decide_nested(survey, &survey->root, err);
    return survey->out_of_memory ? rt_no_memory(err) : status;
}
