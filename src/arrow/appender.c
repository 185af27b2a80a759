#include "arrow/appender.h"

#include "arrow/scalar.h"
#include "arrow/select.h"
#include "arrow/tensor.h"
#include "arrow/value.h"

static bool has_offsets(const rt_type *type) {
    return type->layout == RT_LAYOUT_BYTES || type->layout == RT_LAYOUT_LIST;
}

static ramet_status reserve(rt_buffer *buffer, size_t count, size_t width, ramet_error *err) {
    ramet_status status = rt_buffer_array(count, width, buffer, err);
    buffer->len = 0;
    return status;
}

/* Adds `count` uninitialised items. NULL if memory ran out. */
static uint8_t *extend(rt_buffer *buffer, size_t count, size_t width) {
    size_t old = buffer->len;
    size_t len;
    if (__builtin_mul_overflow(count, width, &len) || __builtin_add_overflow(len, old, &len))
        return NULL;
    return rt_buffer_resize(buffer, len, NULL) == RAMET_OK ? buffer->data + old : NULL;
}

/* Lengthens a bitmap to `count` bits, with bytes of `fill`. */
static ramet_status extend_bits(rt_buffer *bits, size_t count, int fill, ramet_error *err) {
    size_t added = rt_bit_bytes(count) - bits->len;
    uint8_t *dst = extend(bits, added, 1);
    if (!dst) return rt_no_memory(err);
    memset(dst, fill, added);
    return RAMET_OK;
}

/* Ends `count` rows at the current end of the values or of the child. */
static ramet_status add_offsets(rt_column *appender, size_t count, ramet_error *err) {
    const rt_type *type = appender->type;
    size_t end = type->child_count ? appender->children[0]->length : appender->values.len;
    if (end > rt_offset_limit(type)) {
        return rt_fail(err, RAMET_INVALID, "the values are too large for one batch of %s",
                       rt_type_name(type).text);
    }
    uint8_t *dst = extend(&appender->offsets, count, type->width);
    if (!dst) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) rt_uint_set(dst, type->width, i, end);
    return RAMET_OK;
}

ramet_status rt_appender_new(const rt_type *type, size_t expected, rt_column **out,
                             ramet_error *err) {
    rt_column *appender = NULL;
    ramet_status status = rt_column_new(type, 0, &appender, err);
    if (status == RAMET_OK && type->layout == RT_LAYOUT_FIXED && expected)
        status = reserve(&appender->values, expected, type->width, err);
    if (status == RAMET_OK && has_offsets(type)) {
        status = reserve(&appender->offsets, expected + 1, type->width, err);
        if (status == RAMET_OK) {
            rt_uint_set(appender->offsets.data, type->width, 0, 0);
            appender->offsets.len = type->width;
        }
    }
    size_t items = type->layout == RT_LAYOUT_LIST ? 0 : expected;
    if (type->id == RT_FIXED_LIST && __builtin_mul_overflow(expected, (size_t)type->size, &items))
        items = 0;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = rt_appender_new(type->children[i].type, items, &appender->children[i], err);
    }
    return rt_column_finish(appender, status, out);
}

static ramet_status add_nulls(rt_column *appender, size_t count, ramet_error *err) {
    const rt_type *type = appender->type;
    size_t first = appender->length;
    size_t items = count;
    if (type->id == RT_FIXED_LIST && __builtin_mul_overflow(count, (size_t)type->size, &items))
        return rt_no_memory(err);
    appender->length += count;
    appender->null_count += count;
    if (count == 0 || type->id == RT_NULL) return RAMET_OK;
    ramet_status status = extend_bits(&appender->validity, appender->length, 0xff, err);
    if (status != RAMET_OK) return status;
    for (size_t row = first; row < appender->length; row++)
        appender->validity.data[row / 8] &= ~(1U << row % 8);
    if (has_offsets(type)) return add_offsets(appender, count, err);
    if (type->layout == RT_LAYOUT_BITS)
        return extend_bits(&appender->values, appender->length, 0, err);
    if (type->layout == RT_LAYOUT_FIXED) {
        uint8_t *dst = extend(&appender->values, count, type->width);
        if (!dst) return rt_no_memory(err);
        memset(dst, 0, count * type->width);
    }
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++)
        status = add_nulls(appender->children[i], items, err);
    return status;
}

static ramet_status add_bool(rt_column *appender, const ramet_value *value, ramet_error *err) {
    if (value->kind != RAMET_VALUE_BOOL)
        return rt_misfit(RT_WRONG_KIND, value, appender->type, err);
    ramet_status status = extend_bits(&appender->values, appender->length + 1, 0, err);
    if (status == RAMET_OK && value->as.boolean)
        rt_bit_set(appender->values.data, appender->length);
    return status;
}

static ramet_status add_bytes(rt_column *appender, const ramet_value *value, ramet_error *err) {
    rt_bytes bytes = {0};
    uint8_t room[RT_UUID_BYTES];
    rt_fit fit = rt_scalar_bytes(appender->type, value, room, &bytes);
    if (fit != RT_FITS) return rt_misfit(fit, value, appender->type, err);
    if (bytes.len > INT32_MAX && (appender->type->width == 4 || rt_is_view(appender->type->id))) {
        return rt_fail(err, RAMET_INVALID, "a value of %zu bytes is too large for %s", bytes.len,
                       rt_type_name(appender->type).text);
    }
    uint8_t *dst = extend(&appender->values, bytes.len, 1);
    if (!dst) return rt_no_memory(err);
    rt_copy(dst, bytes.data, bytes.len);
    return appender->type->id == RT_FIXED_BINARY ? RAMET_OK : add_offsets(appender, 1, err);
}

static ramet_status add_fixed(rt_column *appender, const ramet_value *value, ramet_error *err) {
    if (appender->type->id == RT_FIXED_BINARY) return add_bytes(appender, value, err);
    uint8_t *dst = extend(&appender->values, 1, appender->type->width);
    if (!dst) return rt_no_memory(err);
    rt_fit fit = rt_scalar_store(appender->type, value, dst);
    return fit == RT_FITS ? RAMET_OK : rt_misfit(fit, value, appender->type, err);
}

/* The items of a LIST or of NUMBERS. */
typedef struct {
    const ramet_value *value;
    rt_type_id packed; /* RT_NULL for a LIST. */
    size_t count;
} sequence;

static bool sequence_of(const ramet_value *value, sequence *out) {
    if (value->kind == RAMET_VALUE_NUMBERS) {
        *out = (sequence){value, rt_number_type(value->as.numbers.format), value->as.numbers.count};
        return out->packed != RT_NULL;
    }
    *out = (sequence){value, RT_NULL, value->as.list.count};
    return value->kind == RAMET_VALUE_LIST;
}

static ramet_value sequence_at(const sequence *items, size_t index) {
    return items->packed == RT_NULL
               ? items->value->as.list.items[index]
               : rt_number_at(items->packed, items->value->as.numbers.data, index);
}

static ramet_status add_sequence(rt_column *child, const rt_field *field, const sequence *items,
                                 ramet_error *err) {
    const rt_type *type = child->type;
    if (!rt_is_number(type->id) || items->packed == RT_NULL) {
        ramet_status status = RAMET_OK;
        for (size_t i = 0; i < items->count && status == RAMET_OK; i++) {
            ramet_value item = sequence_at(items, i);
            status = rt_appender_add(child, field, &item, err);
        }
        return status;
    }
    uint8_t *dst = extend(&child->values, items->count, type->width);
    if (!dst) return rt_no_memory(err);
    child->length += items->count;
    size_t bad = rt_numbers_convert(items->packed, items->value->as.numbers.data, NULL,
                                    items->count, type->id, dst);
    if (bad == items->count) return RAMET_OK;
    ramet_value item = sequence_at(items, bad);
    return rt_misfit(RT_WOULD_LOSE, &item, type, err);
}

/* The entries of a map, from a MAP or from the names and items of a STRUCT. */
static ramet_status add_pairs(rt_column *entries, const rt_field *field, const ramet_value *value,
                              ramet_error *err) {
    bool named = value->kind == RAMET_VALUE_STRUCT;
    size_t count = value->as.list.count;
    if (!named && count % 2) return rt_fail(err, RAMET_INVALID, "a map's last key has no value");
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i += named ? 1 : 2) {
        const ramet_value *item = &value->as.list.items[i];
        ramet_value pair[] = {{0}, named ? item[0] : item[1]};
        if (!named) {
            pair[0] = *item;
        } else if (item->name) {
            pair[0] = (ramet_value){.kind = RAMET_VALUE_STRING,
                                    .as.bytes = {item->name, strlen(item->name)}};
        }
        status = rt_appender_add(
            entries, field, &(ramet_value){.kind = RAMET_VALUE_LIST, .as.list = {pair, 2}}, err);
    }
    return status;
}

static ramet_status wrong_count(const rt_type *type, size_t wanted, size_t got, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "expected %zu items, got %zu, for %s", wanted, got,
                   rt_type_name(type).text);
}

/* Flattens the lists of a tensor, from `axis` down. */
static ramet_status add_axis(rt_column *appender, const rt_tensor_shape *shape, size_t axis,
                             const ramet_value *value, ramet_error *err) {
    sequence items;
    if (!sequence_of(value, &items) || items.count != (size_t)shape->sizes[axis]) {
        return rt_fail(err, RAMET_INVALID, "the value is not a tensor of %.200s",
                       appender->type->parameters);
    }
    if (axis + 1 == shape->rank) {
        return add_sequence(appender->children[0], appender->type->children, &items, err);
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < items.count && status == RAMET_OK; i++) {
        ramet_value item = sequence_at(&items, i);
        status = add_axis(appender, shape, axis + 1, &item, err);
    }
    return status;
}

static ramet_status add_tensor(rt_column *appender, const rt_tensor_shape *shape,
                               const ramet_value *value, ramet_error *err) {
    if (!shape->permuted) return add_axis(appender, shape, 0, value, err);
    return rt_fail(err, RAMET_INVALID,
                   "a tensor with a permutation takes its items flat, in their stored order");
}

static bool has_lists(const ramet_value *value) {
    sequence inner;
    return value->kind == RAMET_VALUE_LIST && value->as.list.count > 0 &&
           sequence_of(value->as.list.items, &inner);
}

static ramet_status add_list(rt_column *appender, const ramet_value *value, ramet_error *err) {
    const rt_type *type = appender->type;
    rt_tensor_shape shape;
    if (has_lists(value) && type->children[0].type->child_count == 0 &&
        rt_tensor_shape_of(type, &shape)) {
        return add_tensor(appender, &shape, value, err);
    }
    sequence items;
    ramet_status status;
    if (type->id == RT_MAP &&
        (value->kind == RAMET_VALUE_MAP || value->kind == RAMET_VALUE_STRUCT)) {
        status = add_pairs(appender->children[0], type->children, value, err);
    } else if (!sequence_of(value, &items)) {
        return rt_misfit(RT_WRONG_KIND, value, type, err);
    } else if (type->id == RT_FIXED_LIST && items.count != (size_t)type->size) {
        return wrong_count(type, (size_t)type->size, items.count, err);
    } else {
        status = add_sequence(appender->children[0], type->children, &items, err);
    }
    return status == RAMET_OK && type->id != RT_FIXED_LIST ? add_offsets(appender, 1, err) : status;
}

ramet_status rt_unknown_field(const rt_type *type, const char *noun, const char *name,
                              ramet_error *err) {
    rt_suggest suggest = {.wanted = name};
    for (size_t i = 0; i < type->child_count; i++)
        rt_suggest_offer(&suggest, type->children[i].name);
    rt_error_set(err, "there is no %s \"%.200s\"", noun, name);
    rt_suggest_finish(&suggest, err);
    return RAMET_INVALID;
}

ramet_status rt_null_refused(const rt_type *type, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "got null for a non-nullable %s", rt_type_name(type).text);
}

static ramet_status add_member(rt_column *appender, size_t index, const char *noun,
                               const ramet_value *value, ramet_error *err) {
    const rt_field *field = &appender->type->children[index];
    ramet_status status = appender->children[index]->length > appender->length
                              ? rt_fail(err, RAMET_INVALID, "it is given twice")
                              : rt_appender_add(appender->children[index], field, value, err);
    if (status == RAMET_INVALID) rt_error_prefix(err, "%s \"%.100s\"", noun, field->name);
    return status;
}

static ramet_status add_named(rt_column *appender, const char *noun, const ramet_value *value,
                              ramet_error *err) {
    const rt_type *type = appender->type;
    ramet_status status = RAMET_OK;
    size_t next = 0; /* Members mostly come in the type's order. */
    for (size_t i = 0; i < value->as.list.count && status == RAMET_OK; i++) {
        const ramet_value *item = &value->as.list.items[i];
        const char *name = item->name ? item->name : "";
        ptrdiff_t index = rt_type_find_from(type, name, next);
        if (index < 0) return rt_unknown_field(type, noun, name, err);
        status = add_member(appender, (size_t)index, noun, item, err);
        next = (size_t)index + 1;
    }
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        if (appender->children[i]->length == appender->length)
            status = add_member(appender, i, noun, NULL, err);
    }
    return status;
}

static ramet_status add_struct(rt_column *appender, const rt_field *field, const ramet_value *value,
                               ramet_error *err) {
    const char *noun = field->name && *field->name ? "field" : "column"; /* A schema has no name. */
    if (value->kind == RAMET_VALUE_STRUCT) return add_named(appender, noun, value, err);
    sequence items;
    if (!sequence_of(value, &items)) return rt_misfit(RT_WRONG_KIND, value, appender->type, err);
    if (items.count != appender->type->child_count)
        return wrong_count(appender->type, appender->type->child_count, items.count, err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < items.count && status == RAMET_OK; i++) {
        ramet_value item = sequence_at(&items, i);
        status = add_member(appender, i, noun, &item, err);
    }
    return status;
}

ramet_status rt_appender_add(rt_column *appender, const rt_field *field, const ramet_value *value,
                             ramet_error *err) {
    if (!value || value->kind == RAMET_VALUE_NULL)
        return field->nullable ? add_nulls(appender, 1, err) : rt_null_refused(appender->type, err);
    ramet_status status = RAMET_OK;
    switch (appender->type->layout) {
    case RT_LAYOUT_NULL: return rt_misfit(RT_WRONG_KIND, value, appender->type, err);
    case RT_LAYOUT_BITS: status = add_bool(appender, value, err); break;
    case RT_LAYOUT_FIXED: status = add_fixed(appender, value, err); break;
    case RT_LAYOUT_BYTES: status = add_bytes(appender, value, err); break;
    case RT_LAYOUT_LIST:
    case RT_LAYOUT_FIXED_LIST: status = add_list(appender, value, err); break;
    case RT_LAYOUT_STRUCT: status = add_struct(appender, field, value, err); break;
    case RT_LAYOUT_DICTIONARY:
        status = rt_appender_add(appender->children[0], field, value, err);
        break;
    }
    appender->length++;
    return status;
}

/* Makes the appender canonical, which replaces it if it is a dictionary. */
static ramet_status settle(rt_column **slot, ramet_error *err) {
    rt_column *appender = *slot;
    const rt_type *type = appender->type;
    ramet_status status = appender->validity.data
                              ? extend_bits(&appender->validity, appender->length, 0xff, err)
                              : RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++)
        status = settle(&appender->children[i], err);
    if (status != RAMET_OK) return status;
    if (type->id == RT_DICTIONARY) {
        status = rt_dictionary_encode(appender->children[0], type, slot, err);
        if (status == RAMET_OK) rt_unref(appender);
    } else if (type->child_count == 0 && type->id != RT_NULL && type->id != RT_STRUCT &&
               !appender->values.data) {
        status =
            rt_buffer_new(0, &appender->values, err); /* So that readers need not test for NULL. */
    }
    return status;
}

ramet_status rt_appender_finish(rt_column *appender, ramet_status status, rt_column **out,
                                ramet_error *err) {
    if (status == RAMET_OK) status = settle(&appender, err);
    return rt_column_finish(appender, status, out);
}

/* Saves copying large values again and again as their buffer grows. */
static ramet_status reserve_bytes(rt_column *appender, const ramet_value *const *values,
                                  size_t count, ramet_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        bool bytes = values[i] && (values[i]->kind == RAMET_VALUE_STRING ||
                                   values[i]->kind == RAMET_VALUE_BINARY);
        total += bytes ? values[i]->as.bytes.len : 0;
    }
    return reserve(&appender->values, RT_MIN(total, rt_offset_limit(appender->type)), 1, err);
}

ramet_status rt_column_from_values(const rt_field *field, const ramet_value *const *values,
                                   size_t count, rt_column **out, size_t *bad_row,
                                   ramet_error *err) {
    rt_column *appender = NULL;
    ramet_status status = rt_appender_new(field->type, count, &appender, err);
    if (status == RAMET_OK && field->type->layout == RT_LAYOUT_BYTES)
        status = reserve_bytes(appender, values, count, err);
    size_t added = 0;
    while (added < count && status == RAMET_OK)
        status = rt_appender_add(appender, field, values[added++], err);
    status = rt_appender_finish(appender, status, out, err);
    if (status == RAMET_INVALID && bad_row) *bad_row = added - 1;
    return status;
}
