#include "arrow/path.h"

#include "arrow/join.h"

static bool is_list(const rt_type *type) {
    return type->id >= RT_LIST && type->id <= RT_FIXED_LIST;
}

/* ---- Names ---- */

const rt_type *rt_field_path_enter(const rt_type *type, rt_field_path *path) {
    for (; is_list(type); type = type->children[0].type) path->steps[path->count++] = 0;
    return type->id == RT_STRUCT ? type : NULL;
}

/* The furthest that a search got: what was left of the text, and the struct that lacks it. */
typedef struct {
    const char *rest;
    const rt_type *type;
} miss;

static bool search(const rt_type *type, const char *text, rt_field_path *path, miss *furthest) {
    type = rt_field_path_enter(type, path);
    if (!type) return false;
    if (text >= furthest->rest) *furthest = (miss){text, type};
    size_t depth = path->count;
    ptrdiff_t whole = rt_type_find(type, text);
    if (whole >= 0) {
        path->steps[path->count++] = (uint32_t)whole;
        return true;
    }
    for (size_t i = 0; i < type->child_count; i++) {
        size_t len = strlen(type->children[i].name);
        if (strncmp(text, type->children[i].name, len) != 0 || text[len] != '.') continue;
        path->steps[depth] = (uint32_t)i;
        path->count = depth + 1;
        if (search(type->children[i].type, text + len + 1, path, furthest)) return true;
    }
    return false;
}

ramet_status rt_field_path_find(const rt_type *type, const char *text, rt_field_path *out,
                                ramet_error *err) {
    miss furthest = {text, NULL};
    out->count = 0;
    if (search(type, text, out, &furthest)) return RAMET_OK;
    if (furthest.rest == text) {
        rt_error_set(err, "no column \"%.200s\"", text);
    } else {
        rt_error_set(err, "no field \"%.200s\" in \"%.*s\"", furthest.rest,
                     (int)RT_MIN(furthest.rest - text - 1, 200), text);
    }
    rt_suggest near = {.wanted = furthest.rest};
    for (size_t i = 0; furthest.type && i < furthest.type->child_count; i++) {
        rt_suggest_offer(&near, furthest.type->children[i].name);
    }
    rt_suggest_finish(&near, err);
    return RAMET_NOT_FOUND;
}

rt_field_path rt_field_path_rest(const rt_field_path *path) {
    rt_field_path rest = {.count = path->count - 1};
    memcpy(rest.steps, path->steps + 1, rest.count * sizeof *rest.steps);
    return rest;
}

rt_field_path rt_field_path_under(size_t child, const rt_field_path *path) {
    rt_field_path longer = {path->count + 1, {(uint32_t)child}};
    memcpy(longer.steps + 1, path->steps, path->count * sizeof *path->steps);
    return longer;
}

void rt_field_path_encode(const rt_type *type, const rt_field_path *path, rt_buf *out) {
    for (size_t i = 0; i < path->count; i++) {
        const rt_field *field = &type->children[path->steps[i]];
        if (type->id == RT_STRUCT) rt_put_string(out, field->name);
        type = field->type;
    }
}

bool rt_field_path_decode(const rt_type *type, rt_bytes names, rt_field_path *out) {
    out->count = 0;
    for (rt_in in = rt_in_of(names); in.len > 0;) {
        rt_bytes name = rt_get_bytes(&in);
        type = in.failed ? NULL : rt_field_path_enter(type, out);
        if (!type) return false;
        uint32_t i = 0;
        while (i < type->child_count && !rt_bytes_equal(rt_str(type->children[i].name), name)) i++;
        if (i == type->child_count) return false;
        out->steps[out->count++] = i;
        type = type->children[i].type;
    }
    return true;
}

void rt_field_path_describe(rt_bytes names, rt_buf *text) {
    for (rt_in in = rt_in_of(names); in.len > 0;) {
        rt_bytes name = rt_get_text(&in);
        rt_put_u8(text, '.');
        rt_put(text, name.data, name.len);
    }
}

/* ---- Types ---- */

const rt_field *rt_field_path_field(const rt_type *type, const rt_field_path *path) {
    for (size_t i = 0; i + 1 < path->count; i++) type = type->children[path->steps[i]].type;
    return &type->children[path->steps[path->count - 1]];
}

bool rt_field_path_passes_list(const rt_type *type, const rt_field_path *path) {
    for (size_t i = 0; i < path->count; i++) {
        if (is_list(type)) return true;
        type = type->children[path->steps[i]].type;
    }
    return false;
}

static ramet_status follow_field(rt_field field, const uint32_t *steps, size_t count, rt_field *out,
                                 ramet_error *err) {
    for (; count > 0 && field.type->id == RT_STRUCT; count--) {
        const rt_field *child = &field.type->children[*steps++];
        field =
            (rt_field){field.name, child->type, field.nullable || child->nullable, child->metadata};
    }
    if (count == 0) return rt_field_copy(&field, out, err);
    rt_field item = {0};
    rt_field list = {.name = field.name, .nullable = field.nullable};
    const rt_type parts = {
        .id = field.type->id, .size = field.type->size, .children = &item, .child_count = 1};
    ramet_status status = follow_field(field.type->children[0], steps + 1, count - 1, &item, err);
    if (status == RAMET_OK) status = rt_type_new(&parts, &list.type, err);
    if (status == RAMET_OK) status = rt_field_copy(&list, out, err);
    rt_unref(list.type);
    rt_field_release(&item);
    return status;
}

ramet_status rt_field_follow(const rt_field *field, const rt_field_path *path, rt_field *out,
                             ramet_error *err) {
    return follow_field(*field, path->steps, path->count, out, err);
}

/* ---- Columns ---- */

static uint64_t valid_word(const rt_column *column, size_t word) {
    if (column->null_count == 0) return UINT64_MAX;
    return column->validity.data ? rt_bits_word(column->validity.data, word, column->length) : 0;
}

/* A struct's child, with nulls where the struct has them. */
static ramet_status member(const rt_column *parent, size_t index, rt_column **out,
                           ramet_error *err) {
    const rt_column *child = parent->children[index];
    bool hides = false;
    for (size_t word = 0; parent->null_count && word * 64 < parent->length && !hides; word++) {
        size_t spare = 64 - RT_MIN(parent->length - word * 64, 64);
        hides = (valid_word(child, word) & ~valid_word(parent, word)) << spare != 0;
    }
    if (!hides) {
        *out = rt_ref(child);
        return RAMET_OK;
    }
    rt_span *spans = rt_malloc_array(2 * parent->null_count + 1, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    size_t count = 0;
    for (size_t first = 0, end; first < parent->length; first = end) {
        bool valid = rt_column_valid(parent, first);
        end = rt_column_find(parent, first, parent->length, !valid);
        spans[count++] = (rt_span){valid ? child : NULL, first, end - first};
    }
    ramet_status status = rt_column_join(child->type, spans, count, out, NULL, err);
    rt_free(spans);
    return status;
}

static ramet_status follow(const rt_column *column, const uint32_t *steps, size_t count,
                           const rt_type *type, rt_column **out, ramet_error *err) {
    if (count == 0) {
        *out = rt_ref(column);
        return RAMET_OK;
    }
    rt_column *next = NULL;
    if (column->type->id == RT_STRUCT) {
        ramet_status status = member(column, *steps, &next, err);
        if (status == RAMET_OK) status = follow(next, steps + 1, count - 1, type, out, err);
        rt_unref(next);
        return status;
    }
    ramet_status status = rt_column_like(column, type, &next, err);
    if (status != RAMET_OK) return status;
    next->offsets = rt_buffer_slice(&column->offsets, 0, column->offsets.len);
    status = follow(column->children[0], steps + 1, count - 1, type->children[0].type,
                    &next->children[0], err);
    return rt_column_finish(next, status, out);
}

ramet_status rt_column_follow(const rt_column *column, const rt_field_path *path, rt_column **out,
                              ramet_error *err) {
    rt_field result = {0};
    ramet_status status = RAMET_OK;
    if (rt_field_path_passes_list(column->type, path)) {
        status = rt_field_follow(&(rt_field){.type = column->type}, path, &result, err);
    }
    if (status == RAMET_OK)
        status = follow(column, path->steps, path->count, result.type, out, err);
    rt_field_release(&result);
    return status;
}

static ramet_status valid_where_either_is(const rt_column *a, const rt_column *b, rt_column *out,
                                          ramet_error *err) {
    if (a->null_count == 0 || b->null_count == 0) return RAMET_OK;
    rt_buffer bits;
    ramet_status status = rt_buffer_new(rt_bit_bytes(out->length), &bits, err);
    if (status != RAMET_OK) return status;
    for (size_t word = 0; word * 64 < out->length; word++) {
        rt_store64(bits.data + word * 8, valid_word(a, word) | valid_word(b, word));
    }
    rt_column_set_validity(out, &bits);
    return RAMET_OK;
}

static ramet_status graft(const rt_column *column, const uint32_t *steps, size_t count,
                          const rt_column *values, rt_column **out, ramet_error *err) {
    if (count == 0) {
        *out = rt_ref(values);
        return RAMET_OK;
    }
    rt_column *result = NULL;
    ramet_status status = rt_column_new(column->type, column->length, &result, err);
    for (size_t i = 0; i < column->type->child_count && status == RAMET_OK; i++) {
        rt_column *old = NULL;
        status = member(column, i, &old, err);
        if (status == RAMET_OK && i == *steps) {
            status = graft(old, steps + 1, count - 1, values, &result->children[i], err);
        } else {
            result->children[i] = rt_ref(old);
        }
        rt_unref(old);
    }
    if (status == RAMET_OK) {
        status = valid_where_either_is(column, result->children[*steps], result, err);
    }
    return rt_column_finish(result, status, out);
}

ramet_status rt_column_graft(const rt_column *column, const rt_field_path *path,
                             const rt_column *values, rt_column **out, ramet_error *err) {
    return graft(column, path->steps, path->count, values, out, err);
}
