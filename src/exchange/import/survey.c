/* The first pass: gathers the evidence of survey.h. */
#include "exchange/import/survey.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { WITNESS_BYTES = 40, CLEAR_LEAD = 1000 };

static void keep_witness(rt_survey *survey, rt_witness *witness, rt_chars text) {
    if (witness->text) return;
    size_t len = rt_chars_len(text) < WITNESS_BYTES ? rt_chars_len(text) : WITNESS_BYTES;
    const rt_row_reader *reader = survey->reader;
    *witness = (rt_witness){rt_copy_chars(&survey->arena, text.at, rt_whole_chars(text.at, len)),
                            rt_copy_chars(&survey->arena, reader->label, strlen(reader->label)),
                            reader->unit, reader->position};
    survey->out_of_memory |= !witness->text || !witness->label;
}

static void see_text(rt_survey *survey, rt_evidence *column, rt_chars text) {
    column->seen |= RT_SEEN_TEXT;
    column->amounts = (column->amounts || column->tally.texts == 0) && rt_is_amount(text);
    column->tally.texts++;
    keep_witness(survey, &column->first_text, text);
}

static void see_typed(rt_evidence *column, unsigned kind) {
    column->seen |= kind;
    column->tally.typed++;
}

static void see_disagreement(rt_survey *survey, rt_choices *readings, int a, int b, rt_chars text) {
    readings->disagree[a] |= 1u << b;
    readings->disagree[b] |= 1u << a;
    keep_witness(survey, &readings->doubt, text);
}

static void see_whole(rt_evidence *column, int64_t value) {
    column->tally.least = RT_MIN(column->tally.least, value);
    column->tally.most = RT_MAX(column->tally.most, value);
}

/* False if only text can keep the number as it is. */
static bool measure_number(rt_survey *survey, rt_evidence *column, const rt_numeral *number,
                           unsigned marks, rt_chars text) {
    if (number->like_a_code) return false;
    if (!number->whole) {
        column->fractional |= marks;
        if (strchr(number->plain, 'e') && !isfinite(rt_read_real(number->plain, NULL)))
            return false;
        if (rt_double_holds(number)) return true;
        column->long_fraction |= marks;
        keep_witness(survey, &column->first_long, text);
        return true;
    }
    errno = 0;
    long long value = strtoll(number->plain, NULL, 10);
    bool fits = errno == 0;
    if (value > (1LL << 53) || value < -(1LL << 53)) column->long_whole |= marks;
    see_whole(column, value);
    return fits;
}

/* The quick way for most numbers. False leaves it to see_number(). */
static bool see_short_number(rt_survey *survey, rt_evidence *column, rt_chars text,
                             bool from_json) {
    rt_short_number number;
    if (!rt_spelled_short(text, &number)) return false;
    if (number.decimals == 0) {
        see_whole(column, rt_short_whole(number));
    } else {
        column->decimals |= 1U << number.decimals;
        if (!from_json && number.decimals == 2 && text.end[-1] == '0' && text.end[-2] != '0')
            keep_witness(survey, &column->padded, text);
        /* Three decimals may be thousands. */
        bool holds;
        (void)rt_short_real(number, &holds);
        if (!holds || (!from_json && number.decimals == 3 && number.digits < 1000000)) return false;
        column->fractional |= 1 << RT_MARK_POINT | from_json << RT_MARK_COMMA;
        column->marks.ruled_out |= !from_json << RT_MARK_COMMA;
    }
    see_typed(column, RT_SEEN_NUMBER);
    return true;
}

/* A JSON number says nothing of the decimal mark in text, so it holds under both. */
static bool see_number(rt_survey *survey, rt_evidence *column, rt_chars text, bool from_json) {
    size_t len = rt_chars_len(text);
    bool has_comma = memchr(text.at, ',', len) != NULL;
    bool same = from_json || (!has_comma && !memchr(text.at, '.', len));
    rt_numeral point, comma;
    bool as_point = rt_spelled_number(text, '.', &point);
    bool as_comma = !same && rt_spelled_number(text, ',', &comma);
    if (!as_point && !as_comma) return false;
    column->space_grouped |= same && memchr(text.at, ' ', len);
    if (!same) column->marks.ruled_out |= !as_point << RT_MARK_POINT | !as_comma << RT_MARK_COMMA;
    if (as_point && !as_comma && has_comma && point.whole)
        keep_witness(survey, &column->grouped, text);
    if (as_point && as_comma) {
        column->comma_grouped |= has_comma;
        see_disagreement(survey, &column->marks, RT_MARK_POINT, RT_MARK_COMMA, text);
    }
    unsigned both = 1 << RT_MARK_POINT | 1 << RT_MARK_COMMA;
    if ((as_point &&
         !measure_number(survey, column, &point, same ? both : 1 << RT_MARK_POINT, text)) ||
        (as_comma && !measure_number(survey, column, &comma, 1 << RT_MARK_COMMA, text))) {
        /* A code is no stray among numbers, so it counts for nothing in the note about those. */
        column->seen |= RT_SEEN_TEXT;
        if (from_json) see_text(survey, column, text);
    }
    see_typed(column, RT_SEEN_NUMBER);
    return true;
}

static bool see_moment(rt_survey *survey, rt_evidence *column, rt_chars text) {
    rt_moment moments[RT_ORDER_COUNT];
    bool year_first = rt_chars_len(text) > 4 && rt_is_digit(text.at[1]) &&
                      rt_is_digit(text.at[2]) && rt_is_digit(text.at[3]) && rt_is_digit(text.at[0]);
    unsigned all = (1 << RT_ORDER_COUNT) - 1, valid = 0;
    const rt_moment *moment = NULL;
    for (int order = 0; order < (year_first ? 1 : RT_ORDER_COUNT); order++) {
        if (!rt_spelled_moment(text, (rt_date_order)order, &moments[order])) continue;
        moment = &moments[order];
        for (int other = 0; other < order; other++) {
            if ((valid >> other & 1) && moments[other].seconds != moment->seconds) {
                see_disagreement(survey, &column->orders, order, other, text);
            }
        }
        valid |= year_first ? all : 1u << order;
    }
    if (!moment) return false;
    column->orders.ruled_out |= all & ~valid;
    column->has_time |= moment->has_time;
    column->has_nanoseconds |= moment->nanoseconds % 1000 != 0;
    column->short_year |= moment->short_year;
    *(moment->zoned ? &column->zoned : &column->unzoned) = true;
    see_typed(column, RT_SEEN_MOMENT);
    return true;
}

static bool has_digit(rt_chars text) {
    while (text.at < text.end && !rt_is_digit(*text.at)) text.at++;
    return text.at < text.end;
}

static void see_spelled(rt_survey *survey, rt_evidence *column, const ramet_value *value) {
    bool from_json = value->kind == RAMET_VALUE_DECIMAL;
    bool may_be_number = value->kind != RT_VALUE_QUOTED || column->declared;
    if (may_be_number && see_short_number(survey, column, rt_value_chars(value), from_json)) return;
    rt_chars text = rt_trim(rt_value_chars(value));
    double real;
    if (has_digit(text)) {
        bool like_a_date = rt_chars_len(text) >= 10 && text.at[4] == '-' && text.at[7] == '-';
        if (may_be_number && !like_a_date && see_number(survey, column, text, from_json)) return;
        if (!see_moment(survey, column, text)) see_text(survey, column, text);
    } else if (value->kind == RT_VALUE_CELL && rt_spelled_bool(text) >= 0) {
        see_typed(column, RT_SEEN_BOOL);
    } else if (rt_spelled_nonfinite(text, &real)) {
        column->seen |= isnan(real) ? RT_SEEN_NAN : RT_SEEN_INFINITY;
    } else if (rt_is_missing(text)) {
        column->seen |= RT_SEEN_MISSING;
        if (text.at < text.end) keep_witness(survey, &column->first_missing, text);
    } else {
        see_text(survey, column, text);
    }
}

rt_evidence *rt_evidence_field(const rt_evidence *column, const char *name, size_t hint) {
    if (hint < column->fields.count && strcmp(column->fields.items[hint]->name, name) == 0)
        return column->fields.items[hint];
    const uint64_t *position = rt_map_find(&column->positions, rt_str(name));
    return position ? column->fields.items[*position] : NULL;
}

/* NULL if memory ran out. */
static rt_evidence *new_evidence(rt_survey *survey, const char *name, const rt_field *declared,
                                 bool stored) {
    rt_evidence *column = rt_arena_alloc(&survey->arena, 1, sizeof *column);
    if (!column) return NULL;
    bool untyped = stored && declared && declared->type->id == RT_NULL;
    column->name = rt_arena_copy(&survey->arena, rt_str(name));
    column->declared = untyped ? NULL : declared;
    column->stored = stored;
    column->open = untyped || (survey->evolve && (stored || !declared));
    return column->name ? column : NULL;
}

/* The type that the user, the table or the file gives a field, if any. */
static ramet_status find_declared(rt_survey *survey, const rt_evidence *parent, const char *name,
                                  const rt_field **out, bool *stored, ramet_error *err) {
    bool is_column = parent == &survey->root;
    const rt_type *siblings = is_column          ? survey->table
                              : parent->declared ? parent->declared->type
                                                 : NULL;
    *out = is_column ? rt_field_named(survey->schema, name) : NULL;
    *stored = !*out && (is_column ? siblings != NULL : parent->stored);
    if (!*out) *out = rt_field_named(siblings, name);
    if (*out) return RAMET_OK;
    if (siblings && !(*stored && survey->evolve)) {
        (void)rt_require_column(siblings, name, err);
        if (is_column) rt_error_prefix(err, "the table does not fit");
        if (*stored) rt_error_append(err, " (--evolve adds it)");
        return RAMET_INVALID;
    }
    const rt_field *typed = is_column ? rt_field_named(survey->reader->types, name) : NULL;
    if (!typed) return RAMET_OK;
    /* Its file is closed before the decision. */
    if (!rt_vec_push(&survey->kept, survey->reader->types)) return rt_no_memory(err);
    rt_ref(survey->reader->types);
    *out = typed;
    *stored = true;
    return RAMET_OK;
}

static ramet_status add_field(rt_survey *survey, rt_evidence *column, const char *name,
                              rt_evidence **out, ramet_error *err) {
    if (survey->is_copy) return rt_fail(err, RAMET_INVALID, "column \"%s\" is new", name);
    if (++survey->field_count > RT_MAX_INPUT_COLUMNS) {
        return rt_fail(err, RAMET_INVALID,
                       "there are more than %d columns and fields; if names are data here, make "
                       "the column a map or a string with --schema",
                       RT_MAX_INPUT_COLUMNS);
    }
    const rt_field *declared;
    bool stored;
    ramet_status status = find_declared(survey, column, name, &declared, &stored, err);
    if (status != RAMET_OK) return status;
    rt_evidence *field = new_evidence(survey, name, declared, stored);
    uint64_t *position = field ? rt_map_insert(&column->positions, rt_str(name), NULL) : NULL;
    if (!position || !rt_vec_push(&column->fields, field)) return rt_no_memory(err);
    *position = column->fields.count - 1;
    field->open |= column->open && !declared;
    *out = field;
    return RAMET_OK;
}

static ramet_status see(rt_survey *survey, rt_evidence *column, const ramet_value *value,
                        ramet_error *err);

static ramet_status see_struct(rt_survey *survey, rt_evidence *column, const ramet_value *value,
                               ramet_error *err) {
    column->seen |= RT_SEEN_STRUCT;
    if (column->declared && column->declared->type->id != RT_STRUCT) return RAMET_OK;
    uint64_t stamp = ++survey->structs;
    for (size_t i = 0; i < value->as.list.count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        rt_evidence *field = rt_evidence_field(column, item->name, i);
        ramet_status status = field ? RAMET_OK : add_field(survey, column, item->name, &field, err);
        if (!field) return status;
        if (field->tally.last_struct == stamp)
            return rt_fail(err, RAMET_INVALID, "\"%s\" comes twice in one row; rename one",
                           item->name);
        field->tally.last_struct = stamp;
        field->tally.given++;
        status = see(survey, field, item, err);
        if (status == RAMET_OK) continue;
        rt_error_prefix(err, "%s \"%s\"", column == &survey->root ? "column" : "field", item->name);
        return status;
    }
    return RAMET_OK;
}

static ramet_status see_list(rt_survey *survey, rt_evidence *column, const ramet_value *value,
                             ramet_error *err) {
    column->seen |= RT_SEEN_LIST;
    const rt_type *declared = column->declared ? column->declared->type : NULL;
    if (declared && !rt_holds_list(declared)) return RAMET_OK;
    if (!column->item) {
        column->item = new_evidence(survey, column->name, declared ? declared->children : NULL,
                                    column->stored);
        if (!column->item) return rt_no_memory(err);
        column->item->open |= column->open && !declared;
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < value->as.list.count; i++) {
        status = see(survey, column->item, &value->as.list.items[i], err);
    }
    return status;
}

/* Nothing undoes text. Until it clearly leads, the other kinds are still counted for a note. */
static bool text_leads(uint64_t texts, uint64_t typed) { return texts > typed + CLEAR_LEAD; }

static bool is_plain_text(const rt_evidence *column, const ramet_value *value) {
    if (column->declared) return rt_holds_text(column->declared->type);
    return value->kind == RAMET_VALUE_STRING ||
           text_leads(column->tally.texts, column->tally.typed);
}

static ramet_status see(rt_survey *survey, rt_evidence *column, const ramet_value *value,
                        ramet_error *err) {
    column->not_quoted |= value->kind != RAMET_VALUE_NULL && !rt_is_text_value(value);
    switch ((int)value->kind) {
    case RAMET_VALUE_NULL: break;
    case RAMET_VALUE_STRUCT: return see_struct(survey, column, value, err);
    case RAMET_VALUE_LIST: return see_list(survey, column, value, err);
    case RAMET_VALUE_BOOL: see_typed(column, RT_SEEN_BOOL); break;
    case RAMET_VALUE_INT:
        see_whole(column, value->as.integer);
        see_typed(column, RT_SEEN_NUMBER);
        break;
    case RAMET_VALUE_BINARY: column->seen |= RT_SEEN_BINARY; break;
    case RT_VALUE_PLACE: column->seen |= RT_SEEN_FILE; break;
    case RAMET_VALUE_TIMESTAMP:
        column->has_time = column->zoned = true;
        see_typed(column, RT_SEEN_MOMENT);
        break;
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_DECIMAL:
    case RT_VALUE_CELL:
    case RT_VALUE_QUOTED:
        if (is_plain_text(column, value)) {
            see_text(survey, column, rt_value_chars(value));
        } else {
            see_spelled(survey, column, value);
        }
        break;
    default: break; /* Only a file with types of its own gives other kinds. */
    }
    return RAMET_OK;
}

ramet_status rt_survey_add(rt_survey *survey, const rt_row_reader *reader, const ramet_value *row,
                           ramet_error *err) {
    survey->reader = reader;
    survey->semicolons |= reader->semicolons;
    survey->has_rows |= row != &reader->outline;
    survey->root.tally.given++;
    ramet_status status = see(survey, &survey->root, row, err);
    return survey->out_of_memory ? rt_no_memory(err) : status;
}

/* ---- Copies ---- */

typedef struct {
    rt_evidence evidence;
    rt_tally start;
} copied;

bool rt_survey_copy(const rt_survey *survey, rt_survey *out) {
    *out = *survey;
    out->is_copy = true;
    out->arena = (rt_arena){0};
    out->root.tally.given = 0;
    size_t count = survey->root.fields.count;
    copied *columns = rt_arena_alloc(&out->arena, count, sizeof *columns);
    out->root.fields.items = rt_arena_alloc(&out->arena, count, sizeof(rt_evidence *));
    if (!columns || !out->root.fields.items) return false;
    for (size_t i = 0; i < count; i++) {
        const rt_evidence *column = survey->root.fields.items[i];
        if (column->item || column->fields.count > 0) return false;
        out->root.fields.items[i] = memcpy(&columns[i].evidence, column, sizeof *column);
        columns[i].start = column->tally;
    }
    return true;
}

/* Whether the column would have ended the same, had it seen the copy's rows itself. */
static bool only_counted(const rt_evidence *column, const copied *copy) {
    const rt_tally *start = &copy->start, *end = &copy->evidence.tally, *own = &column->tally;
    uint64_t texts = end->texts - start->texts;
    bool may_take_lead =
        text_leads(end->texts, end->typed) || text_leads(own->texts + texts, own->typed);
    if (may_take_lead && !text_leads(start->texts, start->typed)) return false;
    size_t from = offsetof(rt_evidence, tally) + sizeof(rt_tally);
    return memcmp((const char *)column + from, (const char *)&copy->evidence + from,
                  sizeof *column - from) == 0;
}

bool rt_survey_merge(rt_survey *survey, const rt_survey *copy) {
    rt_evidence **columns = survey->root.fields.items, **copies = copy->root.fields.items;
    for (size_t i = 0; i < survey->root.fields.count; i++) {
        if (!only_counted(columns[i], (const copied *)copies[i])) return false;
    }
    for (size_t i = 0; i < survey->root.fields.count; i++) {
        const rt_tally *start = &((const copied *)copies[i])->start, *end = &copies[i]->tally;
        columns[i]->tally.given += end->given - start->given;
        columns[i]->tally.typed += end->typed - start->typed;
        columns[i]->tally.texts += end->texts - start->texts;
        see_whole(columns[i], end->least);
        see_whole(columns[i], end->most);
    }
    survey->root.tally.given += copy->root.tally.given;
    return true;
}

static void release_evidence(rt_evidence *column) {
    for (size_t i = 0; i < column->fields.count; i++) release_evidence(column->fields.items[i]);
    if (column->item) release_evidence(column->item);
    rt_free(column->fields.items);
    rt_map_release(&column->positions);
    rt_field_release(&column->field);
}

void rt_survey_release(rt_survey *survey) {
    release_evidence(&survey->root);
    rt_unref_array(survey->kept.items, survey->kept.count);
    rt_arena_release(&survey->arena);
}
