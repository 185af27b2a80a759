/* The common conversions work on whole buffers. The rest go through values, row by row. */
#include "arrow/convert.h"

#include "arrow/appender.h"
#include "arrow/join.h"
#include "arrow/scalar.h"
#include "arrow/select.h"
#include "arrow/value.h"

typedef struct {
    const rt_column *from;
    const rt_type *type;
    rt_column *to; /* Has the length and the nulls of `from`. */
    size_t *bad_row;
    ramet_error *err;
} conversion;

typedef ramet_status (*convert_fn)(const conversion *job);

static rt_buffer share(const rt_buffer *buffer) { return rt_buffer_slice(buffer, 0, buffer->len); }

static bool is_list(const rt_type *type) {
    return type->layout == RT_LAYOUT_LIST || type->layout == RT_LAYOUT_FIXED_LIST;
}

static ramet_status row_misfits(const conversion *job, size_t row) {
    rt_arena arena = {0};
    ramet_value value;
    ramet_status status = rt_column_value(job->from, row, &arena, &value, job->err);
    if (status == RAMET_OK) status = rt_misfit(RT_WOULD_LOSE, &value, job->type, job->err);
    rt_arena_release(&arena);
    *job->bad_row = row;
    return status;
}

static ramet_status share_values(const conversion *job) {
    job->to->values = share(&job->from->values);
    return RAMET_OK;
}

static ramet_status convert_numbers(const conversion *job) {
    const rt_column *from = job->from;
    ramet_status status =
        rt_buffer_array(from->length, job->type->width, &job->to->values, job->err);
    if (status != RAMET_OK) return status;
    size_t bad = rt_numbers_convert(from->type->id, from->values.data, from->validity.data,
                                    from->length, job->type->id, job->to->values.data);
    return bad < from->length ? row_misfits(job, bad) : RAMET_OK;
}

static ramet_status convert_unit(const conversion *job) {
    const rt_column *from = job->from;
    ramet_status status =
        rt_buffer_array(from->length, sizeof(int64_t), &job->to->values, job->err);
    if (status != RAMET_OK) return status;
    const int64_t *src = (const void *)from->values.data;
    int64_t *dst = (void *)job->to->values.data;
    ramet_time_unit old_unit = from->type->unit;
    ramet_time_unit unit = job->type->unit;
    for (size_t row = 0; row < from->length; row++) {
        if (!rt_time_convert(src[row], old_unit, unit, &dst[row]) && rt_column_valid(from, row))
            return row_misfits(job, row);
    }
    return RAMET_OK;
}

/* Also gives offsets to a fixed list without nulls. */
static ramet_status convert_offsets(const conversion *job) {
    const rt_column *from = job->from;
    size_t width = job->type->width;
    if (from->type->width == width) {
        job->to->offsets = share(&from->offsets);
        return RAMET_OK;
    }
    ramet_status status = rt_buffer_array(from->length + 1, width, &job->to->offsets, job->err);
    if (status != RAMET_OK) return status;
    size_t limit = rt_offset_limit(job->type);
    uint8_t *offsets = job->to->offsets.data;
    for (size_t row = 0; row <= from->length; row++) {
        size_t offset =
            from->type->width ? rt_column_offset(from, row) : rt_column_start(from, row);
        if (offset > limit) {
            *job->bad_row = row - 1;
            return rt_fail(job->err, RAMET_INVALID,
                           "the batch is too large for %s; pass smaller batches",
                           rt_type_name(job->type).text);
        }
        rt_uint_set(offsets, width, row, offset);
    }
    return RAMET_OK;
}

static ramet_status convert_bytes(const conversion *job) {
    const rt_column *from = job->from;
    size_t bad = rt_is_string(job->type->id) && !rt_is_string(from->type->id)
                     ? rt_column_find_bad_text(from)
                     : from->length;
    for (size_t row = 0; row < bad && rt_is_view(job->type->id) && from->values.len > INT32_MAX;
         row++) {
        if (rt_column_item(from, row).len > INT32_MAX) bad = row;
    }
    if (bad < from->length) return row_misfits(job, bad);
    job->to->values = share(&from->values);
    return convert_offsets(job);
}

static ramet_status convert_member(const conversion *job, size_t from, size_t to) {
    const rt_field *field = &job->type->children[to];
    ramet_status status = rt_column_convert(job->from->children[from], field->type,
                                            &job->to->children[to], job->bad_row, job->err);
    if (status == RAMET_INVALID) rt_error_prefix(job->err, "field \"%.100s\"", field->name);
    return status;
}

static ramet_status convert_struct(const conversion *job) {
    const rt_type *from = job->from->type;
    const rt_type *type = job->type;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < from->child_count && status == RAMET_OK; i++) {
        const char *name = from->children[i].name;
        ptrdiff_t index = rt_type_find_from(type, name, i);
        if (index < 0) return rt_unknown_field(type, "field", name, job->err);
        if (job->to->children[index])
            return rt_fail(job->err, RAMET_INVALID, "field \"%.100s\" is given twice", name);
        status = convert_member(job, i, (size_t)index);
    }
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        if (!job->to->children[i])
            status = rt_column_nulls(type->children[i].type, job->to->length, &job->to->children[i],
                                     job->err);
    }
    return status;
}

/* Producers name the two members of a map's entries as they like, so these match by position. */
static ramet_status convert_pairs(const conversion *job) {
    ramet_status status = convert_member(job, 0, 0);
    return status == RAMET_OK ? convert_member(job, 1, 1) : status;
}

static ramet_status run(convert_fn convert, conversion job, rt_column **out) {
    ramet_status status = rt_column_like(job.from, job.type, &job.to, job.err);
    if (status == RAMET_OK) status = convert(&job);
    return rt_column_finish(job.to, status, out);
}

static ramet_status convert_list(const conversion *job) {
    ramet_status status = job->type->layout == RT_LAYOUT_LIST ? convert_offsets(job) : RAMET_OK;
    if (status != RAMET_OK) return status;
    conversion items = {job->from->children[0], job->type->children[0].type, NULL, job->bad_row,
                        job->err};
    if (job->type->id == RT_MAP && job->from->type->id == RT_MAP) {
        status = run(convert_pairs, items, &job->to->children[0]);
    } else {
        status = rt_column_convert(items.from, items.type, &job->to->children[0], job->bad_row,
                                   job->err);
    }
    if (*job->bad_row != RT_NO_ROW) *job->bad_row = rt_column_row_of(job->from, *job->bad_row);
    return status;
}

static ramet_status convert_entries(const conversion *job) {
    const rt_column *from = job->from;
    const rt_type *type = job->type;
    if (from->children[0]->length > rt_dictionary_limit(type)) {
        return rt_fail(job->err, RAMET_INVALID, "%zu distinct values do not fit %s",
                       from->children[0]->length, rt_type_name(type).text);
    }
    ramet_status status = rt_column_convert(from->children[0], type->children[0].type,
                                            &job->to->children[0], job->bad_row, job->err);
    if (*job->bad_row != RT_NO_ROW) {
        size_t row = 0;
        while (row < from->length &&
               !(rt_column_valid(from, row) && rt_column_index(from, row) == *job->bad_row))
            row++;
        *job->bad_row = row < from->length ? row : RT_NO_ROW;
    }
    if (status != RAMET_OK) return status;
    if (type->width == from->type->width) return share_values(job);
    status = rt_buffer_array(from->length, type->width, &job->to->values, job->err);
    if (status != RAMET_OK) return status;
    rt_numbers_convert(from->type->index, from->values.data, from->validity.data, from->length,
                       type->index, job->to->values.data);
    return RAMET_OK;
}

/* At least one side is a dictionary. */
static ramet_status convert_dictionary(conversion job, rt_column **out) {
    const rt_column *from = job.from;
    const rt_type *type = job.type;
    rt_column *middle = NULL;
    ramet_status status;
    if (type->id != RT_DICTIONARY) {
        status = rt_dictionary_decode(from, &middle, job.err);
        if (status == RAMET_OK) status = rt_column_convert(middle, type, out, job.bad_row, job.err);
    } else if (from->type->id != RT_DICTIONARY) {
        status = rt_column_convert(from, type->children[0].type, &middle, job.bad_row, job.err);
        if (status == RAMET_OK) status = rt_dictionary_encode(middle, type, out, job.err);
    } else {
        /* Entries that no row uses must not fail the conversion, nor add to its cost. */
        bool as_is = rt_type_equal(from->children[0]->type, type->children[0].type) &&
                     from->children[0]->length <= rt_dictionary_limit(type);
        status = as_is ? RAMET_OK : rt_dictionary_compact(from, &middle, job.err);
        if (middle) job.from = middle;
        if (status == RAMET_OK) status = run(convert_entries, job, out);
    }
    rt_unref(middle);
    return status;
}

static bool rows_have_size(const rt_column *column, int32_t size) {
    if (column->type->id == RT_FIXED_LIST) return column->type->size == size;
    bool same = column->null_count == 0;
    for (size_t row = 0; row <= column->length && same; row++)
        same = rt_column_offset(column, row) == row * (size_t)size;
    return same;
}

/* The conversion that works on whole buffers, or NULL. */
static convert_fn choose(const rt_column *column, const rt_type *to) {
    const rt_type *from = column->type;
    if (rt_is_number(from->id) && rt_is_number(to->id)) return convert_numbers;
    if (from->layout == RT_LAYOUT_BYTES && to->layout == RT_LAYOUT_BYTES) return convert_bytes;
    if (is_list(from) && to->extension == RT_EXTENSION_TENSOR && from->depth > to->depth)
        return NULL;
    if (is_list(from) && to->id == RT_FIXED_LIST)
        return rows_have_size(column, to->size) ? convert_list : NULL;
    if (is_list(from) && is_list(to)) {
        if (to->id == RT_MAP && is_list(from->children[0].type)) return NULL; /* Pairs as lists. */
        return from->id != RT_FIXED_LIST || column->null_count == 0 ? convert_list : NULL;
    }
    if (from->id != to->id) return NULL;
    if (to->id == RT_STRUCT) return convert_struct;
    if (to->id == RT_TIMESTAMP || to->id == RT_DURATION)
        return from->unit == to->unit ? share_values : convert_unit;
    return rt_is_decimal(to->id) && from->scale == to->scale && from->precision <= to->precision
               ? share_values
               : NULL;
}

typedef enum { OTHER, NUMERIC, BYTES, INSTANT, CLOCK, SEQUENCE } family;

static family family_of(const rt_type *type) {
    rt_type_id id = type->id;
    if (rt_is_number(id) || rt_is_decimal(id)) return NUMERIC;
    if (type->layout == RT_LAYOUT_BYTES || id == RT_FIXED_BINARY) return BYTES;
    if (id == RT_DATE32 || id == RT_DATE64 || id == RT_TIMESTAMP) return INSTANT;
    if (id == RT_TIME32 || id == RT_TIME64) return CLOCK;
    return is_list(type) ? SEQUENCE : OTHER;
}

static bool some_values_fit(const rt_type *from, const rt_type *to) {
    family wanted = family_of(to);
    if (rt_is_string(from->id) && (wanted == INSTANT || wanted == CLOCK || rt_is_decimal(to->id)))
        return true;
    if (from->id == RT_BOOL) return to->extension == RT_EXTENSION_BOOL8;
    if (from->id == RT_STRUCT) return to->id == RT_MAP;
    return wanted != OTHER && wanted == family_of(from);
}

static ramet_status convert_rows(conversion job, rt_column **out) {
    if (!some_values_fit(job.from->type, job.type)) {
        return rt_fail(job.err, RAMET_INVALID, "expected %s, got %s", rt_type_name(job.type).text,
                       rt_type_name(job.from->type).text);
    }
    rt_field field = {.name = "item", .type = job.type, .nullable = true};
    rt_arena arena = {0};
    ramet_status status = rt_appender_new(job.type, job.from->length, &job.to, job.err);
    for (size_t row = 0; row < job.from->length && status == RAMET_OK; row++) {
        ramet_value value;
        status = rt_column_value(job.from, row, &arena, &value, job.err);
        if (status == RAMET_OK) status = rt_appender_add(job.to, &field, &value, job.err);
        if (status == RAMET_INVALID) *job.bad_row = row;
        if (row % 64 == 63) rt_arena_release(&arena);
    }
    rt_arena_release(&arena);
    return rt_appender_finish(job.to, status, out, job.err);
}

/* True if only the names of list items, nullability and metadata differ. */
static bool same_values(const rt_type *from, const rt_type *to) {
    if (to->child_count == 0 || to->id == RT_DICTIONARY) return rt_type_equal(from, to);
    bool same =
        from->id == to->id && from->size == to->size && from->child_count == to->child_count;
    for (size_t i = 0; i < to->child_count && same; i++) {
        same = same_values(from->children[i].type, to->children[i].type) &&
               (to->id != RT_STRUCT || strcmp(from->children[i].name, to->children[i].name) == 0);
    }
    return same;
}

ramet_status rt_column_convert(const rt_column *column, const rt_type *to, rt_column **out,
                               size_t *bad_row, ramet_error *err) {
    const rt_type *from = column->type;
    if (rt_type_equal(from, to)) return rt_column_slice(column, 0, column->length, out, err);
    if (column->null_count == column->length && !(from->has_dictionary && to->has_dictionary)) {
        return rt_column_nulls(to, column->length, out, err);
    }
    conversion job = {column, to, NULL, bad_row, err};
    if (from->id == RT_DICTIONARY || to->id == RT_DICTIONARY) return convert_dictionary(job, out);
    convert_fn convert = choose(column, to);
    if (!convert) return convert_rows(job, out);
    /* What lies under a null must not fail the conversion. */
    rt_column *blank = NULL;
    if (column->null_count && (from->id == RT_STRUCT || from->id == RT_FIXED_LIST) &&
        !same_values(from, to)) {
        ramet_status status = rt_column_blank(column, &blank, err);
        if (status != RAMET_OK) return status;
        job.from = blank;
    }
    ramet_status status = run(convert, job, out);
    rt_unref(blank);
    return status;
}
