#include "arrow/shape.h"

#include "arrow/appender.h"
#include "arrow/convert.h"
#include "arrow/join.h"
#include "arrow/select.h"
#include "arrow/tensor.h"

static bool number_widens(const rt_type *from, const rt_type *to) {
    if (rt_is_float(to->id)) return to->width > from->width;
    if (rt_is_float(from->id) || (rt_is_signed(from->id) && !rt_is_signed(to->id))) return false;
    return to->width > from->width;
}

static bool field_widens(const rt_field *from, const rt_field *to) {
    return (to->nullable || !from->nullable) && rt_type_widens(from->type, to->type);
}

static bool children_widen(const rt_type *from, const rt_type *to) {
    bool widens = true;
    for (size_t i = 0; i < to->child_count && widens; i++) {
        widens = field_widens(&from->children[i], &to->children[i]);
    }
    return widens;
}

static bool struct_widens(const rt_type *from, const rt_type *to) {
    size_t matched = 0;
    for (size_t i = 0; i < to->child_count; i++) {
        const rt_field *field = &to->children[i];
        ptrdiff_t old = rt_type_find_from(from, field->name, i);
        if (old < 0 ? !field->nullable : !field_widens(&from->children[old], field)) return false;
        /* Of two fields with one name, only that in the same place is the old one. */
        matched += old >= 0 && rt_type_find_from(to, field->name, (size_t)old) == (ptrdiff_t)i;
    }
    return matched == from->child_count;
}

bool rt_type_gains_fields(const rt_type *from, const rt_type *to) {
    if (from == to || from->id == RT_NULL) return false;
    if (from->id == RT_MAP && to->id == RT_MAP) {
        const rt_field *old = from->children[0].type->children;
        const rt_field *now = to->children[0].type->children;
        return rt_type_gains_fields(old[0].type, now[0].type) ||
               rt_type_gains_fields(old[1].type, now[1].type);
    }
    bool gains = from->child_count != to->child_count;
    for (size_t i = 0; i < to->child_count && !gains; i++) {
        gains =
            (to->id == RT_STRUCT && strcmp(from->children[i].name, to->children[i].name) != 0) ||
            rt_type_gains_fields(from->children[i].type, to->children[i].type);
    }
    return gains;
}

bool rt_type_widens(const rt_type *from, const rt_type *to) {
    if (from->id == RT_NULL || rt_type_equal(from, to)) return true;
    if (rt_is_number(from->id)) return rt_is_number(to->id) && number_widens(from, to);
    if (from->layout != to->layout) return false;
    if (from->id == RT_DICTIONARY) {
        return from->ordered == to->ordered &&
               rt_dictionary_limit(from) <= rt_dictionary_limit(to) && children_widen(from, to);
    }
    if (to->width < from->width || from->size != to->size) return false;
    if (rt_is_decimal(from->id)) {
        return rt_is_decimal(to->id) && to->scale >= from->scale &&
               to->precision - to->scale >= from->precision - from->scale;
    }
    if (from->layout == RT_LAYOUT_BYTES) { /* A view holds less than a large value does. */
        return rt_is_string(from->id) == rt_is_string(to->id) &&
               (!rt_is_view(to->id) || from->width == 4);
    }
    if (from->id == RT_MAP || to->id == RT_MAP) {
        return from->id == to->id && (from->ordered || !to->ordered) &&
               children_widen(from->children[0].type, to->children[0].type);
    }
    if (from->id == RT_STRUCT) return struct_widens(from, to);
    return from->child_count && children_widen(from, to);
}

static ramet_status widen(const rt_column *stored, const rt_field *field, rt_column **out,
                          ramet_error *err) {
    size_t bad_row = RT_NO_ROW;
    ramet_status status = rt_column_convert(stored, field->type, out, &bad_row, err);
    if (status != RAMET_INVALID) return status;
    rt_error_prefix(err, "the stored values of column \"%.200s\" do not match its type",
                    field->name);
    return RAMET_CORRUPT;
}

ramet_status rt_shape(const rt_column *stored, size_t length, const rt_field *field,
                      const rt_column *fallback, rt_column **out, ramet_error *err) {
    if (stored) return widen(stored, field, out, err);
    if (!fallback || fallback->null_count) {
        if (field->nullable) return rt_column_nulls(field->type, length, out, err);
        return rt_fail(
            err, RAMET_CORRUPT,
            "stored rows lack column \"%.200s\", which is not nullable and has no default",
            field->name);
    }
    rt_column *one = NULL;
    uint32_t *rows = rt_calloc(length, sizeof *rows);
    ramet_status status = rows ? widen(fallback, field, &one, err) : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_column_take(one, rows, length, out, err);
    rt_unref(one);
    rt_free(rows);
    return status;
}

/* Whether any non-nullable level has nulls. They may all be hidden under nulls further up. */
static bool suspect(const rt_column *column, bool nullable) {
    bool found = !nullable && column->null_count;
    for (size_t i = 0; i < column->type->child_count && !found; i++) {
        found = suspect(column->children[i], column->type->children[i].nullable);
    }
    return found;
}

static size_t find_null(const rt_column *column, bool nullable, size_t first, size_t end,
                        ramet_error *err);

/* The same below rows that are all valid. */
static size_t find_null_below(const rt_column *column, size_t first, size_t end, ramet_error *err) {
    const rt_type *type = column->type;
    if (type->id == RT_DICTIONARY) {
        for (size_t row = first; row < end; row++) {
            size_t index = rt_column_index(column, row);
            if (find_null(column->children[0], true, index, index + 1, err) == index) return row;
        }
        return end;
    }
    for (size_t i = 0; i < type->child_count; i++) {
        size_t items_end = rt_column_start(column, end);
        size_t item = find_null(column->children[i], type->children[i].nullable,
                                rt_column_start(column, first), items_end, err);
        if (item == items_end) continue;
        rt_error_prefix(err, "field \"%.100s\"", type->children[i].name);
        return rt_column_row_of(column, item);
    }
    return end;
}

/* A row that holds a forbidden null, which `err` then describes, or `end`. */
static size_t find_null(const rt_column *column, bool nullable, size_t first, size_t end,
                        ramet_error *err) {
    if (!suspect(column, nullable)) return end;
    while (first < end) {
        size_t null = rt_column_find(column, first, end, false);
        size_t found = find_null_below(column, first, null, err);
        if (found < null) return found;
        if (null < end && !nullable) {
            rt_null_refused(column->type, err);
            return null;
        }
        first = rt_column_find(column, null, end, true);
    }
    return end;
}

ramet_status rt_conform(const rt_column *column, const rt_field *field, rt_column **out,
                        size_t *bad_row, ramet_error *err) {

    size_t row = RT_NO_ROW;
    rt_column *converted = NULL;
    ramet_status status = rt_tensors_check(column->type, field->type, err);
    if (status == RAMET_OK) status = rt_column_convert(column, field->type, &converted, &row, err);
    if (status == RAMET_OK) {
        row = find_null(converted, field->nullable, 0, column->length, err);
        if (row < column->length) status = RAMET_INVALID;
    }
    if (status == RAMET_INVALID && bad_row && row != RT_NO_ROW) *bad_row = row;
    return rt_column_finish(converted, status, out);
}
