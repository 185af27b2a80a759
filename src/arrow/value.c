/* Reading values out of columns, and copying them. */
#include "arrow/value.h"

#include "arrow/scalar.h"
#include "base/limits.h"

static ramet_value bytes_value(ramet_value_kind kind, rt_bytes bytes) {
    return (ramet_value){.kind = kind, .as.bytes = {bytes.data, bytes.len}};
}

static ramet_value temporal_value(const rt_type *type, int64_t count) {
    if (type->id == RT_DATE64) count = rt_floor_divide(count, RT_DAY_SECONDS * 1000);
    if (type->id == RT_DATE32 || type->id == RT_DATE64)
        return (ramet_value){.kind = RAMET_VALUE_DATE, .as.integer = count};
    ramet_value_kind kind = type->id == RT_TIMESTAMP  ? RAMET_VALUE_TIMESTAMP
                            : type->id == RT_DURATION ? RAMET_VALUE_DURATION
                                                      : RAMET_VALUE_TIME;
    return (ramet_value){.kind = kind, .as.time = {count, type->unit, type->zone}};
}

static ramet_status read_fixed(const rt_column *column, size_t row, rt_arena *arena,
                               ramet_value *out, ramet_error *err) {
    const rt_type *type = column->type;
    const uint8_t *src =
        type->width ? column->values.data + row * type->width : (const uint8_t *)"";
    if (rt_is_number(type->id)) {
        *out = rt_number_at(type->id, src, 0);
    } else if (type->id == RT_FIXED_BINARY) {
        *out = bytes_value(RAMET_VALUE_BINARY, (rt_bytes){src, type->width});
    } else if (rt_is_decimal(type->id)) {
        rt_exact exact = rt_exact_load(src, type->width, type->scale);
        const char *text = rt_exact_text(&exact, arena);
        if (!text) return rt_no_memory(err);
        *out = bytes_value(RAMET_VALUE_DECIMAL, rt_str(text));
    } else {
        *out = temporal_value(type, rt_int_at(src, type->width, 0));
    }
    return RAMET_OK;
}

/* For each row from `first` to `end`, an item from each child of `parent`. */
static ramet_status read_items(ramet_value_kind kind, const rt_column *parent, size_t first,
                               size_t end, rt_arena *arena, ramet_value *out, ramet_error *err) {
    size_t children = parent->type->child_count;
    ramet_value *items = rt_arena_alloc(arena, end - first, children * sizeof *items);
    if (!items) return rt_no_memory(err);
    size_t count = 0;
    for (size_t row = first; row < end; row++) {
        for (size_t i = 0; i < children; i++, count++) {
            ramet_status status =
                rt_column_value(parent->children[i], row, arena, &items[count], err);
            if (status != RAMET_OK) return status;
            if (kind == RAMET_VALUE_STRUCT) items[count].name = parent->type->children[i].name;
        }
    }
    *out = (ramet_value){.kind = kind, .as.list = {items, count}};
    return RAMET_OK;
}

static ramet_status read_list(const rt_column *column, size_t row, rt_arena *arena,
                              ramet_value *out, ramet_error *err) {
    const rt_column *child = column->children[0];
    size_t first = rt_column_start(column, row);
    size_t end = rt_column_start(column, row + 1);
    if (column->type->id == RT_MAP)
        return read_items(RAMET_VALUE_MAP, child, first, end, arena, out, err);
    if (!rt_is_number(child->type->id) || rt_column_find(child, first, end, false) < end) {
        return read_items(RAMET_VALUE_LIST, column, first, end, arena, out, err);
    }
    static const uint64_t NONE = 0;
    const void *data =
        first < end ? (const void *)(child->values.data + first * child->type->width) : &NONE;
    *out = (ramet_value){.kind = RAMET_VALUE_NUMBERS,
                         .as.numbers = {data, end - first, rt_number_format(child->type->id)}};
    return RAMET_OK;
}

ramet_status rt_column_value(const rt_column *column, size_t row, rt_arena *arena, ramet_value *out,
                             ramet_error *err) {
    switch (rt_column_valid(column, row) ? column->type->layout : RT_LAYOUT_NULL) {
    case RT_LAYOUT_NULL: *out = (ramet_value){0}; break;
    case RT_LAYOUT_BITS:
        *out =
            (ramet_value){.kind = RAMET_VALUE_BOOL, .as.boolean = rt_bit(column->values.data, row)};
        break;
    case RT_LAYOUT_BYTES:
        *out = bytes_value(rt_is_string(column->type->id) ? RAMET_VALUE_STRING : RAMET_VALUE_BINARY,
                           rt_column_item(column, row));
        break;
    case RT_LAYOUT_FIXED: return read_fixed(column, row, arena, out, err);
    case RT_LAYOUT_LIST:
    case RT_LAYOUT_FIXED_LIST: return read_list(column, row, arena, out, err);
    case RT_LAYOUT_STRUCT:
        return read_items(RAMET_VALUE_STRUCT, column, row, row + 1, arena, out, err);
    case RT_LAYOUT_DICTIONARY:
        return rt_column_value(column->children[0], rt_column_index(column, row), arena, out, err);
    }
    return RAMET_OK;
}

static size_t numbers_bytes(const ramet_value *value) {
    return value->as.numbers.count * rt_type_of(rt_number_type(value->as.numbers.format))->width;
}

/* These two point at a copy, and say whether there was memory for it. */
static bool keep_bytes(const void **data, size_t len, rt_arena *arena) {
    *data = rt_arena_copy(arena, (rt_bytes){*data, len});
    return *data != NULL;
}

static bool keep_text(const char **text, rt_arena *arena) {
    if (!*text) return true;
    *text = rt_arena_copy(arena, rt_str(*text));
    return *text != NULL;
}

static ramet_status keep_value(ramet_value *value, size_t depth, rt_arena *arena,
                               ramet_error *err) {
    if (depth > RT_MAX_NESTING)
        return rt_fail(err, RAMET_INVALID, "a value has more than %d levels", RT_MAX_NESTING);
    bool kept = true;
    switch (value->kind) {
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_BINARY:
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_FILE:
        kept = keep_bytes(&value->as.bytes.data, value->as.bytes.len, arena);
        break;
    case RAMET_VALUE_NUMBERS:
        kept = keep_bytes(&value->as.numbers.data, numbers_bytes(value), arena);
        break;
    case RAMET_VALUE_TIME:
    case RAMET_VALUE_DURATION: value->as.time.zone = NULL; break;
    case RAMET_VALUE_TIMESTAMP: kept = keep_text(&value->as.time.zone, arena); break;
    case RAMET_VALUE_EXTERNAL: kept = keep_text(&value->as.external.uri, arena); break;
    case RAMET_VALUE_LIST:
    case RAMET_VALUE_STRUCT:
    case RAMET_VALUE_MAP: {
        ramet_value *items = rt_arena_alloc(arena, value->as.list.count, sizeof *items);
        if (!items) return rt_no_memory(err);
        for (size_t i = 0; i < value->as.list.count; i++) {
            items[i] = value->as.list.items[i];
            ramet_status status = keep_value(&items[i], depth + 1, arena, err);
            if (status != RAMET_OK) return status;
        }
        value->as.list.items = items;
        break;
    }
    default: break;
    }
    return kept && keep_text(&value->name, arena) ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_value_copy(const ramet_value *value, rt_arena *arena, ramet_value *out,
                           ramet_error *err) {
    ramet_value copy = *value;
    ramet_status status = keep_value(&copy, 0, arena, err);
    if (status == RAMET_OK) *out = copy;
    return status;
}

static size_t value_bytes(const ramet_value *value, size_t depth) {
    size_t bytes = sizeof(uint64_t);
    switch (value->kind) {
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_BINARY:
    case RAMET_VALUE_DECIMAL:
    case RAMET_VALUE_FILE: return bytes + value->as.bytes.len;
    case RAMET_VALUE_NUMBERS: return bytes + numbers_bytes(value);
    case RAMET_VALUE_LIST:
    case RAMET_VALUE_STRUCT:
    case RAMET_VALUE_MAP:
        for (size_t i = 0; i < value->as.list.count && depth < RT_MAX_NESTING; i++) {
            bytes += value_bytes(&value->as.list.items[i], depth + 1);
        }
        return bytes;
    default: return bytes;
    }
}

size_t rt_value_bytes(const ramet_value *value) { return value ? value_bytes(value, 0) : 0; }

static bool holds_reader(const ramet_value *values, size_t count, size_t depth) {
    for (size_t i = 0; i < count; i++) {
        const ramet_value *value = &values[i];
        bool nested = value->kind == RAMET_VALUE_LIST || value->kind == RAMET_VALUE_STRUCT ||
                      value->kind == RAMET_VALUE_MAP;
        if (value->kind == RAMET_VALUE_READER) return true;
        if (nested && depth <= RT_MAX_NESTING &&
            holds_reader(value->as.list.items, value->as.list.count, depth + 1))
            return true;
    }
    return false;
}

bool rt_values_hold_reader(const ramet_value *values, size_t count) {
    return holds_reader(values, count, 0);
}
