/* Evaluates an expression to a column. Its values go in as a user's would, so one that the column's
 * type cannot hold is refused, and never rounded or wrapped. */
#include "arrow/appender.h"
#include "expr/node.h"

static ramet_status time_value(const rt_datum *time, ramet_value_kind kind, ramet_value *out,
                               ramet_error *err) {
    if (time->kind == RT_KIND_INTERVAL && time->months) {
        return rt_fail(err, RAMET_INVALID, "an interval of months has no fixed duration");
    }
    ramet_time_unit unit = RAMET_SECOND;
    while (time->integer % rt_unit_ns(unit)) unit++;
    rt_wide count = time->integer / rt_unit_ns(unit);
    *out = (ramet_value){kind, .as.time = {(int64_t)count, unit, NULL}};
    return count == (int64_t)count ? RAMET_OK
                                   : rt_fail(err, RAMET_INVALID, "the time is out of range");
}

static ramet_status number_value(rt_datum number, rt_arena *arena, ramet_value *out,
                                 ramet_error *err) {
    if (number.kind == RT_KIND_INT && number.integer >= INT64_MIN && number.integer <= UINT64_MAX) {
        *out = (ramet_value){number.integer > INT64_MAX ? RAMET_VALUE_UINT : RAMET_VALUE_INT,
                             .as.natural = (uint64_t)number.integer};
        return RAMET_OK;
    }
    rt_datum_promote(&number, RT_KIND_DECIMAL);
    const char *text = rt_exact_text(&number.exact, arena);
    if (!text) return rt_no_memory(err);
    *out = (ramet_value){RAMET_VALUE_DECIMAL, .as.bytes = {text, strlen(text)}};
    return RAMET_OK;
}

static ramet_status value_of(const rt_datum *datum, rt_arena *arena, ramet_value *out,
                             ramet_error *err);

static ramet_status list_value(const rt_datum *list, rt_arena *arena, ramet_value *out,
                               ramet_error *err) {
    ramet_value *items = rt_arena_alloc(arena, list->nested.count + 1, sizeof *items);
    ramet_status status = items ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < list->nested.count && status == RAMET_OK; i++) {
        status = value_of(&list->nested.items[i], arena, &items[i], err);
    }
    *out = (ramet_value){RAMET_VALUE_LIST, .as.list = {items, list->nested.count}};
    return status;
}

static ramet_status value_of(const rt_datum *datum, rt_arena *arena, ramet_value *out,
                             ramet_error *err) {
    switch (datum->kind) {
    case RT_KIND_NULL: *out = (ramet_value){0}; break;
    case RT_KIND_BOOL: *out = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = datum->integer}; break;
    case RT_KIND_INT:
    case RT_KIND_DECIMAL: return number_value(*datum, arena, out, err);
    case RT_KIND_FLOAT:
    case RT_KIND_DOUBLE: *out = (ramet_value){RAMET_VALUE_FLOAT, .as.real = datum->real}; break;
    case RT_KIND_TEXT:
    case RT_KIND_JSON:
    case RT_KIND_BLOB:
        *out = (ramet_value){datum->kind == RT_KIND_BLOB ? RAMET_VALUE_BINARY : RAMET_VALUE_STRING,
                             .as.bytes = {datum->bytes.data, datum->bytes.len}};
        break;
    case RT_KIND_DATE:
        *out = (ramet_value){RAMET_VALUE_DATE,
                             .as.integer = (int64_t)rt_wide_quotient(datum->integer, RT_DAY_NS)};
        break;
    case RT_KIND_TIMESTAMP: return time_value(datum, RAMET_VALUE_TIMESTAMP, out, err);
    case RT_KIND_TIME: return time_value(datum, RAMET_VALUE_TIME, out, err);
    case RT_KIND_INTERVAL: return time_value(datum, RAMET_VALUE_DURATION, out, err);
    default:
        if (!datum->nested.column) return list_value(datum, arena, out, err);
        return rt_column_value(datum->nested.column, datum->nested.row, arena, out, err);
    }
    return RAMET_OK;
}

/* Adds the row's value, and its size to `bytes`. */
static ramet_status add_row(const rt_node *root, const rt_row *row, rt_column *appender,
                            const rt_field *field, size_t *bytes, ramet_error *err) {
    rt_datum datum;
    rt_node_value(root, row, &datum);
    if (row->session->status != RAMET_OK) return row->session->status;
    rt_arena arena = {0};
    ramet_value value;
    ramet_status status = value_of(&datum, &arena, &value, err);
    if (status == RAMET_OK) {
        *bytes += rt_value_bytes(&value);
        status = rt_appender_add(appender, field, &value, err);
        if (status == RAMET_INVALID && datum.kind && !rt_kind_is_nested(datum.kind))
            rt_error_append(err, "; round() and CAST change a value on purpose");
    }
    rt_arena_release(&arena);
    return status;
}

ramet_status rt_expr_compute(const rt_expr *expr, rt_column *const *columns, size_t first,
                             size_t count, size_t most_bytes, const rt_field *field,
                             rt_column **out, size_t *bad_row, ramet_error *err) {
    const rt_compiled *compiled = (const rt_compiled *)expr;
    rt_session session;
    rt_column *appender = NULL;
    rt_row row = {.columns = columns, .row = first, .session = &session};
    ramet_status status = rt_session_start(&session, compiled->scratch_count, true, err);
    if (status == RAMET_OK) status = rt_appender_new(field->type, 0, &appender, err);
    for (size_t bytes = 0; status == RAMET_OK && row.row < first + count && bytes <= most_bytes;
         row.row++) {
        *bad_row = row.row;
        status = add_row(compiled->root, &row, appender, field, &bytes, err);
    }
    /* A buffer that could not grow may have made a value wrong. */
    ramet_status ended = rt_session_end(&session);
    return rt_appender_finish(appender, ended == RAMET_OK ? status : ended, out, err);
}
