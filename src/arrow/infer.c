#include "arrow/infer.h"

#include "arrow/scalar.h"
#include "arrow/unite.h"
#include "base/limits.h"

static const rt_type *nothing(void) { return rt_type_of(RT_NULL); }

static rt_type decimal_type(const ramet_value *value) {
    rt_exact exact;
    if (rt_exact_of_value(value, &exact) != RT_FITS) return (rt_type){.id = RT_NULL};
    rt_decimal digits = rt_exact_spell(&exact);
    int64_t scale = RT_MIN(RT_MAX(exact.scale, 0), 76);
    int64_t whole = RT_MAX((int64_t)digits.count + digits.exponent, 0);
    int32_t precision = (int32_t)RT_MIN(RT_MAX(whole + scale, 1), 76);
    return (rt_type){.id = precision > 38 ? RT_DECIMAL256 : RT_DECIMAL128,
                     .precision = precision,
                     .scale = (int32_t)scale};
}

static rt_type scalar_type(const ramet_value *value) {
    ramet_time_unit unit = value->as.time.unit;
    switch (value->kind) {
    case RAMET_VALUE_BOOL: return (rt_type){.id = RT_BOOL};
    case RAMET_VALUE_INT: return (rt_type){.id = RT_INT64};
    case RAMET_VALUE_UINT: return (rt_type){.id = RT_UINT64};
    case RAMET_VALUE_FLOAT: return (rt_type){.id = RT_FLOAT64};
    case RAMET_VALUE_STRING: return (rt_type){.id = RT_STRING};
    case RAMET_VALUE_BINARY: return (rt_type){.id = RT_BINARY};
    case RAMET_VALUE_DECIMAL: return decimal_type(value);
    case RAMET_VALUE_DATE: return (rt_type){.id = RT_DATE32};
    case RAMET_VALUE_TIME:
        return (rt_type){.id = unit < RAMET_MICROSECOND ? RT_TIME32 : RT_TIME64, .unit = unit};
    case RAMET_VALUE_TIMESTAMP:
        return (rt_type){.id = RT_TIMESTAMP, .unit = unit, .zone = value->as.time.zone};
    case RAMET_VALUE_DURATION: return (rt_type){.id = RT_DURATION, .unit = unit};
    case RAMET_VALUE_FILE:
    case RAMET_VALUE_READER:
    case RAMET_VALUE_EXTERNAL: return (rt_type){.id = RT_LARGE_BINARY};
    default: return (rt_type){.id = RT_NULL};
    }
}

/* Each of these leaves `out` NULL if nothing is lacking. */
static ramet_status wanted(const rt_type *stored, const ramet_value *value, size_t depth,
                           const rt_type **out, ramet_error *err);

/* Unites what one more value lacks with `all`, which is NULL at first. */
static ramet_status gather(const rt_type *stored, const ramet_value *value, size_t depth,
                           const rt_type **all, ramet_error *err) {
    const rt_type *one = NULL;
    ramet_status status = wanted(stored, value, depth, &one, err);
    if (one && !*all) *all = rt_ref(one);
    if (one && !rt_type_equal(*all, one)) {
        const char *name = depth ? "item" : "";
        rt_field both = {0};
        status = rt_field_unite(&(rt_field){name, *all, true, {0}},
                                &(rt_field){name, one, true, {0}}, &both, err);
        rt_unref(*all);
        *all = rt_ref(both.type);
        rt_field_release(&both);
    }
    rt_unref(one);
    return status;
}

static ramet_status wanted_fields(const rt_type *stored, const ramet_value *value, size_t depth,
                                  const rt_type **out, ramet_error *err) {
    RT_VEC(rt_field) fields = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < value->as.list.count && status == RAMET_OK; i++) {
        const ramet_value *item = &value->as.list.items[i];
        rt_field field = {.name = item->name ? item->name : "", .nullable = true};
        ptrdiff_t known = rt_type_find_from(stored, field.name, i);
        status = wanted(known < 0 ? nothing() : stored->children[known].type, item, depth + 1,
                        &field.type, err);
        if (status == RAMET_INVALID && depth < 8)
            rt_error_prefix(err, "%s \"%.100s\"", depth ? "field" : "column", field.name);
        if (status != RAMET_OK || (known >= 0 && !field.type)) continue;
        if (!field.type) field.type = rt_ref(nothing());
        if (rt_vec_push(&fields, field)) continue;
        rt_unref(field.type);
        status = rt_no_memory(err);
    }
    if (status == RAMET_OK && (fields.count || stored->id == RT_NULL)) {
        status = rt_struct_type(fields.items, fields.count, out, err);
    }
    for (size_t i = 0; i < fields.count; i++) rt_unref(fields.items[i].type);
    rt_free(fields.items);
    return status;
}

static ramet_status wanted_items(const rt_type *stored, const ramet_value *value, size_t depth,
                                 const rt_type **out, ramet_error *err) {
    bool untyped = stored->id == RT_NULL;
    const rt_type *known = untyped ? stored : stored->children[0].type;
    rt_field item = {.name = "item", .nullable = true};
    rt_type list = {.id = RT_LIST, .children = &item, .child_count = 1};
    ramet_status status = RAMET_OK;
    if (value->kind == RAMET_VALUE_LIST) {
        for (size_t i = 0; i < value->as.list.count && status == RAMET_OK; i++) {
            status = gather(known, &value->as.list.items[i], depth + 1, &item.type, err);
        }
    } else if (known->id == RT_NULL) {
        item.type = rt_ref(rt_type_of(rt_number_type(value->as.numbers.format)));
        size_t count = value->as.numbers.count;
        /* A column of arrays of floats holds vectors. */
        if (depth == 1 && rt_is_float(item.type->id) && count > 0 && count <= INT32_MAX) {
            list.id = RT_FIXED_LIST;
            list.size = (int32_t)count;
        }
    } else if (!rt_is_float(known->id)) {
        rt_type_id id = rt_number_type(value->as.numbers.format);
        for (size_t i = 0; id && i < value->as.numbers.count && status == RAMET_OK; i++) {
            ramet_value number = rt_number_at(id, value->as.numbers.data, i);
            status = gather(known, &number, depth + 1, &item.type, err);
        }
    }
    if (untyped && !item.type) item.type = rt_ref(nothing());
    if (status == RAMET_OK && item.type) status = rt_type_new(&list, out, err);
    rt_unref(item.type);
    return status;
}

/* From a MAP, or for a stored map also from a STRUCT, whose names are the keys. */
static ramet_status wanted_entries(const rt_type *stored, const ramet_value *value, size_t depth,
                                   const rt_type **out, ramet_error *err) {
    const rt_field *known = stored->id == RT_MAP ? stored->children[0].type->children : NULL;
    rt_field pair[] = {{.name = "key"}, {.name = "value", .nullable = true}};
    rt_field entries = {.name = "entries"};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < value->as.list.count && status == RAMET_OK; i++) {
        size_t side = value->kind == RAMET_VALUE_MAP ? i % 2 : 1;
        status = gather(known ? known[side].type : stored, &value->as.list.items[i], depth + 2,
                        &pair[side].type, err);
    }
    if (status == RAMET_OK && (pair[0].type || pair[1].type)) {
        for (size_t side = 0; side < 2; side++) {
            if (!pair[side].type) pair[side].type = rt_ref(nothing());
        }
        status = rt_struct_type(pair, 2, &entries.type, err);
    }
    if (entries.type) {
        status =
            rt_type_new(&(rt_type){.id = RT_MAP, .children = &entries, .child_count = 1}, out, err);
    }
    rt_unref(entries.type);
    rt_unref(pair[0].type);
    rt_unref(pair[1].type);
    return status;
}

static ramet_status wanted(const rt_type *stored, const ramet_value *value, size_t depth,
                           const rt_type **out, ramet_error *err) {
    if (depth > RT_MAX_NESTING) {
        return rt_fail(err, RAMET_INVALID, "a value may have at most %d levels", RT_MAX_NESTING);
    }
    if (stored->id == RT_DICTIONARY) stored = stored->children[0].type;
    rt_type_id id = stored->id;
    switch (value->kind) {
    case RAMET_VALUE_NULL: return RAMET_OK;
    case RAMET_VALUE_STRUCT:
        if (id == RT_NULL || id == RT_STRUCT) return wanted_fields(stored, value, depth, out, err);
        return id == RT_MAP ? wanted_entries(stored, value, depth, out, err) : RAMET_OK;
    case RAMET_VALUE_MAP:
        if (id != RT_NULL && id != RT_MAP) return RAMET_OK;
        return wanted_entries(stored, value, depth, out, err);
    case RAMET_VALUE_LIST:
    case RAMET_VALUE_NUMBERS:
        if (id != RT_NULL && (id < RT_LIST || id > RT_FIXED_LIST)) return RAMET_OK;
        return wanted_items(stored, value, depth, out, err);
    default: break;
    }
    uint8_t room[32];
    bool numeric = rt_is_number(id) || rt_is_decimal(id);
    if (id != RT_NULL && (!numeric || rt_scalar_store(stored, value, room) != RT_WOULD_LOSE)) {
        return RAMET_OK;
    }
    const rt_type description = scalar_type(value);
    return rt_type_new(&description, out, err);
}

ramet_status rt_field_wanted(const rt_field *stored, const ramet_value *values, size_t count,
                             rt_field *out, ramet_error *err) {
    const rt_type *all = NULL;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status = gather(stored->type, &values[i], 0, &all, err);
        if (status == RAMET_INVALID) rt_error_prefix(err, "row %zu", i);
    }
    rt_field field = {stored->name, all ? all : nothing(), true, {0}};
    if (status == RAMET_OK) status = rt_field_copy(&field, out, err);
    rt_unref(all);
    return status;
}
