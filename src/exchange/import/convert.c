/* The second pass: parses each value as its column's type. The appender then narrows numbers, and
 * refuses those that do not fit. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "arrow/calendar.h"
#include "exchange/import/survey.h"
#include "exchange/values.h"

enum { UUID_CHARS = 36 };

/* A decimal's text goes to `room`, which has that of an rt_numeral. */
static bool parse_number(rt_chars text, rt_type_id id, char mark, char *room, ramet_value *out) {
    rt_numeral number;
    *out = (ramet_value){.kind = RAMET_VALUE_FLOAT};
    if (!rt_spelled_number(text, mark, &number))
        return rt_is_float(id) && rt_spelled_nonfinite(text, &out->as.real);
    if (rt_is_decimal(id)) {
        *out =
            rt_bytes_value(RAMET_VALUE_DECIMAL, room, (size_t)(stpcpy(room, number.plain) - room));
        return true;
    }
    if (rt_is_float(id)) {
        out->as.real = rt_read_real(number.plain, NULL);
        return isfinite(out->as.real);
    }
    char *rest;
    errno = 0;
    if (id == RT_UINT64 && number.plain[0] != '-') {
        *out = (ramet_value){RAMET_VALUE_UINT, .as.natural = strtoull(number.plain, &rest, 10)};
    } else {
        *out = (ramet_value){RAMET_VALUE_INT, .as.integer = strtoll(number.plain, &rest, 10)};
    }
    /* pandas writes 3.0 for 3 in a column with nulls. */
    if (*rest == '.') rest += 1 + strspn(rest + 1, "0");
    return errno == 0 && !*rest;
}

static bool parse_short_number(rt_chars text, rt_type_id id, ramet_value *out) {
    rt_short_number number;
    if (!rt_is_number(id) || !rt_spelled_short(text, &number)) return false;
    out->kind = rt_is_float(id) ? RAMET_VALUE_FLOAT : RAMET_VALUE_INT;
    if (rt_is_float(id)) {
        out->as.real = rt_short_real(number, NULL);
        return true;
    }
    out->as.integer = rt_short_whole(number);
    return number.decimals == 0;
}

static bool parse_temporal(rt_chars text, const rt_type *type, rt_date_order order,
                           ramet_value *out) {
    rt_moment moment;
    if (type->id == RT_DATE32 || type->id == RT_DATE64) {
        if (!rt_spelled_moment(text, order, &moment)) return false;
        *out = (ramet_value){RAMET_VALUE_DATE, .as.integer = moment.seconds / RT_DAY_SECONDS};
        return moment.seconds % RT_DAY_SECONDS == 0 && moment.nanoseconds == 0;
    }
    *out = (ramet_value){.as.time = {.unit = type->unit, .zone = type->zone}};
    if (type->id == RT_TIMESTAMP) {
        out->kind = RAMET_VALUE_TIMESTAMP;
        if (!rt_spelled_moment(text, order, &moment)) return false;
        if (type->zone ? !moment.zoned && strcmp(type->zone, "UTC") != 0 : moment.zoned)
            return false;
    } else {
        bool is_clock = type->id != RT_DURATION;
        out->kind = is_clock ? RAMET_VALUE_TIME : RAMET_VALUE_DURATION;
        if (!(is_clock ? rt_spelled_clock : rt_spelled_duration)(text, &moment)) return false;
    }
    return rt_moment_count(&moment, type->unit, &out->as.time.count);
}

static const char *expectation(const rt_type *type) {
    if (rt_holds_binary(type)) return "base64; if it names a file, pass --blob";
    if (rt_holds_list(type)) return "a list";
    if (rt_is_integer(type->id)) return "a whole number of 64 bits";
    switch (type->id) {
    case RT_NULL: return "null";
    case RT_BOOL: return "true or false";
    case RT_STRUCT: return "an object";
    case RT_MAP: return "an object or a list of pairs";
    case RT_DATE32:
    case RT_DATE64: return "a date; see --dates";
    case RT_TIME32:
    case RT_TIME64: return "a time of day";
    case RT_DURATION: return "a duration such as PT1.5S";
    case RT_TIMESTAMP:
        return type->zone ? "a time with a zone, in the column's unit; see --dates"
                          : "a time without a zone, in the column's unit; see --dates";
    default: return "a number; see --decimal";
    }
}

static ramet_status misfit(const ramet_value *value, const rt_type *type, ramet_error *err) {
    rt_buf text = {0};
    rt_put_plain(&text, value, NULL);
    const char *start = rt_buf_text(&text);
    ramet_status status = rt_buf_status(&text, err);
    if (status == RAMET_OK) {
        status =
            rt_fail(err, RAMET_INVALID, "\"%.*s\" is not %s",
                    (int)rt_whole_chars(start, RT_MIN(text.len, 60)), start, expectation(type));
    }
    rt_buf_release(&text);
    return status;
}

/* `room` is needed for bytes and decimals. */
static bool parse_scalar(const ramet_value *value, const rt_type *type, const rt_evidence *evidence,
                         char *room, ramet_value *out) {
    rt_chars text = rt_value_chars(value);
    bool comma =
        evidence && evidence->marks.chosen == RT_MARK_COMMA && value->kind != RAMET_VALUE_DECIMAL;
    if (!comma && parse_short_number(text, type->id, out)) return true;
    text = rt_trim(text);
    if (type->extension == RT_EXTENSION_UUID && rt_chars_len(text) == UUID_CHARS) {
        *out = rt_bytes_value(RAMET_VALUE_STRING, text.at, rt_chars_len(text));
        return true;
    }
    if (rt_holds_binary(type)) {
        *out = rt_bytes_value(RAMET_VALUE_BINARY, room, 0);
        return rt_spelled_base64(text, (uint8_t *)room, &out->as.bytes.len);
    }
    if (type->id >= RT_DATE32 && type->id <= RT_DURATION)
        return parse_temporal(text, type, evidence ? evidence->orders.chosen : RT_YEAR_FIRST, out);
    if (type->id == RT_BOOL) {
        int index = rt_spelled_bool(text);
        if (index < 0) index = rt_word_index(text.at, rt_chars_len(text), "0|1|no|yes|f|t|n|y");
        *out = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = index % 2 == 1};
        return index >= 0;
    }
    return type->id != RT_NULL && parse_number(text, type->id, comma ? ',' : '.', room, out);
}

/* `out` has room for all the items. */
static ramet_status convert_struct(const ramet_value *value, const rt_type *type,
                                   const rt_evidence *evidence, rt_arena *arena, ramet_value *out,
                                   ramet_error *err) {
    ramet_value *items = (ramet_value *)out->as.list.items;
    out->as.list.count = 0;
    for (size_t i = 0; i < value->as.list.count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        const rt_evidence *known = evidence ? rt_evidence_field(evidence, item->name, i) : NULL;
        const rt_field *field = known ? &known->field : rt_field_named(type, item->name);
        /* A CSV column without a name, in which the first pass found nothing. */
        if (!field && evidence && item->kind == RAMET_VALUE_NULL) continue;
        if (!field) return rt_fail(err, RAMET_INVALID, "there is no place for \"%s\"", item->name);
        ramet_value *cell = &items[out->as.list.count++];
        ramet_status status = rt_convert_cell(item, field->type, known, arena, cell, err);
        cell->name = field->name;
        if (status == RAMET_OK) continue;
        rt_error_prefix(err, "%s \"%s\"", evidence && !*evidence->name ? "column" : "field",
                        item->name);
        return status;
    }
    return RAMET_OK;
}

/* An entry is a member of an object, or a pair. */
static ramet_status convert_entry(const ramet_value *entry, const rt_type *map, rt_arena *arena,
                                  ramet_value *out, ramet_error *err) {
    ramet_value pair[2] = {{0}, *entry};
    if (entry->name) {
        pair[0] = rt_bytes_value(RAMET_VALUE_STRING, entry->name, strlen(entry->name));
    } else if (entry->kind == RAMET_VALUE_LIST && entry->as.list.count == 2) {
        memcpy(pair, entry->as.list.items, sizeof pair);
    } else {
        return misfit(entry, map, err);
    }
    const rt_field *fields = map->children->type->children;
    ramet_status status = rt_convert_cell(&pair[0], fields[0].type, NULL, arena, &out[0], err);
    if (status != RAMET_OK) return status;
    return rt_convert_cell(&pair[1], fields[1].type, NULL, arena, &out[1], err);
}

static ramet_status convert_nested(const ramet_value *value, const rt_type *type,
                                   const rt_evidence *evidence, rt_arena *arena, ramet_value *out,
                                   ramet_error *err) {
    bool is_map = type->id == RT_MAP;
    ramet_value_kind kind = rt_holds_list(type) ? RAMET_VALUE_LIST
                            : is_map            ? RAMET_VALUE_MAP
                                                : RAMET_VALUE_STRUCT;
    if (is_map ? value->kind != RAMET_VALUE_LIST && value->kind != RAMET_VALUE_STRUCT
               : value->kind != kind) {
        return misfit(value, type, err);
    }
    size_t count = value->as.list.count;
    ramet_value *items = rt_arena_alloc(arena, count << is_map, sizeof *items);
    if (!items) return rt_no_memory(err);
    *out = rt_list_value(kind, items, count << is_map);
    if (kind == RAMET_VALUE_STRUCT) return convert_struct(value, type, evidence, arena, out, err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        const ramet_value *item = &value->as.list.items[i];
        status = is_map ? convert_entry(item, type, arena, &items[2 * i], err)
                        : rt_convert_cell(item, type->children->type,
                                          evidence ? evidence->item : NULL, arena, &items[i], err);
    }
    return status;
}

static bool is_spelled(const ramet_value *value) {
    return rt_is_text_value(value) || value->kind == RAMET_VALUE_DECIMAL;
}

static ramet_status as_text(const ramet_value *value, rt_arena *arena, ramet_value *out,
                            ramet_error *err) {
    out->kind = RAMET_VALUE_STRING;
    if (value->kind == RAMET_VALUE_BINARY) return RAMET_OK;
    rt_buf text = {0};
    rt_put_plain(&text, value, NULL);
    const char *copy = text.failed ? NULL : rt_arena_copy(arena, rt_buf_bytes(&text));
    *out = rt_bytes_value(RAMET_VALUE_STRING, copy, text.len);
    rt_buf_release(&text);
    return copy ? RAMET_OK : rt_no_memory(err);
}

static bool means_null(const ramet_value *value) {
    rt_chars text = rt_trim(rt_value_chars(value));
    double real;
    return rt_is_missing(text) || (rt_spelled_nonfinite(text, &real) && isnan(real));
}

static ramet_status convert_spelled(const ramet_value *value, const rt_type *type,
                                    const rt_evidence *evidence, rt_arena *arena, ramet_value *out,
                                    ramet_error *err) {
    char *room = NULL;
    if (rt_holds_binary(type) || rt_is_decimal(type->id)) {
        room = rt_arena_alloc(arena, value->as.bytes.len + sizeof(rt_numeral), 1);
        if (!room) return rt_no_memory(err);
    }
    bool nested = type->id >= RT_LIST;
    if (!nested && parse_scalar(value, type, evidence, room, out)) return RAMET_OK;
    *out = (ramet_value){0};
    if (means_null(value)) return RAMET_OK;
    if (!nested) return misfit(value, type, err);
    ramet_value parsed = {0};
    ramet_status status =
        rt_json_rows_parse(value->as.bytes.data, value->as.bytes.len, arena, &parsed, err);
    return status == RAMET_OK ? convert_nested(&parsed, type, NULL, arena, out, err) : status;
}

ramet_status rt_convert_cell(const ramet_value *value, const rt_type *type,
                             const rt_evidence *evidence, rt_arena *arena, ramet_value *out,
                             ramet_error *err) {
    type = rt_value_type(type);
    out->name = value->name;
    if (is_spelled(value)) {
        if (!rt_is_string(type->id)) return convert_spelled(value, type, evidence, arena, out, err);
        out->kind = RAMET_VALUE_STRING;
        out->as.bytes.data = value->as.bytes.data;
        out->as.bytes.len = value->as.bytes.len;
        return RAMET_OK;
    }
    *out = *value;
    if (value->kind == RAMET_VALUE_NULL || value->kind == RT_VALUE_PLACE) return RAMET_OK;
    if (rt_is_string(type->id)) return as_text(value, arena, out, err);
    if (value->kind == RAMET_VALUE_NUMBERS || value->kind == RAMET_VALUE_MAP) return RAMET_OK;
    if (type->id >= RT_LIST) return convert_nested(value, type, evidence, arena, out, err);
    return value->kind >= RAMET_VALUE_LIST ? misfit(value, type, err) : RAMET_OK;
}

ramet_status rt_convert_word(const char *word, const rt_type *type, rt_arena *arena,
                             ramet_value *out, ramet_error *err) {
    ramet_value text = rt_bytes_value(RAMET_VALUE_STRING, word, strlen(word));
    ramet_status status = rt_convert_cell(&text, type, NULL, arena, out, err);
    if (status != RAMET_OK || out->kind != RAMET_VALUE_NULL) return status;
    return misfit(&text, rt_value_type(type), err);
}
