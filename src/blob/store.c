/* The ordinary conversions check everything around the leaves, before any payload is placed. */
#include "blob/store.h"

#include <stdio.h>
#include <stdlib.h>

#include "arrow/select.h"
#include "arrow/shape.h"
#include "arrow/value.h"
#include "blob/nested.h"

typedef struct {
    rt_blob_writer *writer;
    const rt_type *declared;
    const rt_blob_leaves *leaves;
    size_t *bad_row;
    rt_arena arena;
    RT_VEC(const ramet_value *) payloads;
} storing;

/* Nulls were checked with the rest of the row, and some may only lie under others. */
static rt_field field_of(const storing *job, const rt_leaf_items *leaf) {
    const rt_type *type = job->declared;
    for (size_t i = 0; i < leaf->depth; i++) type = type->children[leaf->steps[i]].type;
    return (rt_field){.name = "", .type = type, .nullable = true};
}

static const rt_blob_policy *policy_of(const storing *job, const rt_leaf_items *leaf) {
    return &job->leaves->policies.items[leaf->number];
}

static ramet_status blame(const storing *job, const rt_leaf_items *leaf, size_t item,
                          ramet_status status) {
    if (status != RAMET_OK && item != SIZE_MAX) *job->bad_row = rt_leaf_row(leaf, item);
    return status;
}

/* The field that an item of a value goes to, or NULL if the conversion will refuse it. */
static const rt_field *field_of_item(const rt_type *type, const ramet_value *value, size_t index) {
    const char *name = value->as.list.items[index].name;
    if (type->id == RT_MAP && value->kind != RAMET_VALUE_LIST) {
        bool is_key = value->kind == RAMET_VALUE_MAP && index % 2 == 0;
        return &type->children[0].type->children[is_key ? 0 : 1];
    }
    if (type->id != RT_STRUCT) return type->children;
    if (value->kind == RAMET_VALUE_STRUCT)
        index = (size_t)rt_type_find_from(type, name ? name : "", index);
    return index < type->child_count ? &type->children[index] : NULL;
}

/* Puts in place of each payload its position in `payloads`, as text. False if memory ran out. */
static bool set_payloads_aside(storing *job, const rt_type *stored, const ramet_value *value,
                               ramet_value *out) {
    *out = *value;
    if (value->kind != RAMET_VALUE_NULL && rt_is_descriptor(stored)) {
        enum { DIGITS = 16 };
        char *text = rt_arena_alloc(&job->arena, DIGITS + 1, 1);
        if (!text) return false;
        (void)snprintf(text, DIGITS + 1, "%zx", job->payloads.count);
        *out = (ramet_value){RAMET_VALUE_STRING, value->name, .as.bytes = {text, strlen(text) + 1}};
        return rt_vec_push(&job->payloads, value);
    }
    bool has_items = value->kind == RAMET_VALUE_LIST || value->kind == RAMET_VALUE_STRUCT ||
                     value->kind == RAMET_VALUE_MAP;
    if (!has_items || rt_descriptor_leaves(stored) == 0) return true;
    ramet_value *items = rt_arena_alloc(&job->arena, value->as.list.count, sizeof *items);
    if (!items) return false;
    out->as.list.items = items;
    for (size_t i = 0; i < value->as.list.count; i++) {
        const rt_field *field = field_of_item(stored, value, i);
        items[i] = value->as.list.items[i];
        if (field && !set_payloads_aside(job, field->type, &value->as.list.items[i], &items[i]))
            return false;
    }
    return true;
}

static ramet_status put_aside(void *context, const rt_leaf_items *leaf, rt_column **out,
                              ramet_error *err) {
    storing *job = context;
    size_t count = leaf->values->length;
    const ramet_value **values = rt_arena_alloc(&job->arena, count, sizeof *values);
    if (!values) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!rt_column_valid(leaf->values, i)) continue;
        rt_bytes text = rt_column_item(leaf->values, i);
        size_t position = text.len && !text.data[text.len - 1]
                              ? strtoull((const char *)text.data, NULL, 16)
                              : SIZE_MAX;
        if (position >= job->payloads.count)
            return rt_fail(err, RAMET_INVALID, "the value has another shape than its type");
        values[i] = job->payloads.items[position];
    }
    const rt_field field = field_of(job, leaf);
    size_t item = SIZE_MAX;
    ramet_status status = rt_blob_put_values(job->writer, &field, policy_of(job, leaf), values,
                                             count, out, &item, err);
    return blame(job, leaf, item, status);
}

ramet_status rt_blob_store_values(rt_blob_writer *writer, const rt_field *field,
                                  const rt_blob_leaves *leaves, const ramet_value *const *values,
                                  size_t count, rt_column **out, size_t *bad_row,
                                  ramet_error *err) {
    if (rt_blob_leaves_are_whole(leaves)) {
        return rt_blob_put_values(writer, field, leaves->policies.items, values, count, out,
                                  bad_row, err);
    }
    storing job = {writer, field->type, leaves, .bad_row = bad_row};
    ramet_value *copies = rt_arena_alloc(&job.arena, count, sizeof *copies);
    const ramet_value **rows = rt_arena_alloc(&job.arena, count, sizeof *rows);
    bool ok = copies && rows;
    for (size_t i = 0; i < count && ok; i++) {
        rows[i] = &copies[i];
        if (values[i]) ok = set_payloads_aside(&job, leaves->stored, values[i], &copies[i]);
    }
    rt_column *shaped = NULL;
    ramet_status status =
        ok ? rt_column_from_values(field, rows, count, &shaped, bad_row, err) : rt_no_memory(err);
    if (status == RAMET_OK) status = rt_blob_map(shaped, leaves->stored, put_aside, &job, out, err);
    rt_unref(shaped);
    rt_free(job.payloads.items);
    rt_arena_release(&job.arena);
    return status;
}

/* The input's own field for a child of `declared`, or NULL. */
static const rt_type *given_child(const rt_type *given, const rt_type *declared, size_t child,
                                  bool is_entry) {
    while (given->id == RT_DICTIONARY) given = given->children[0].type;
    if ((given->id == RT_STRUCT) != (declared->id == RT_STRUCT)) return NULL;
    if (declared->id == RT_STRUCT && !is_entry)
        child = (size_t)rt_type_find_from(given, declared->children[child].name, child);
    return child < given->child_count ? given->children[child].type : NULL;
}

/* The declared type, with what the input has at each blob leaf. */
static ramet_status loosen(const rt_type *declared, const rt_type *stored, const rt_type *given,
                           bool is_entry, const rt_type **out, ramet_error *err) {
    bool is_leaf = rt_is_descriptor(stored);
    if (!given || is_leaf || rt_descriptor_leaves(stored) == 0) {
        *out = rt_ref(given && is_leaf && given->id != RT_NULL ? given : declared);
        return RAMET_OK;
    }
    rt_field *fields = rt_calloc(declared->child_count, sizeof *fields);
    if (!fields) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < declared->child_count && status == RAMET_OK; i++) {
        fields[i] = stored->children[i];
        fields[i].type = NULL;
        status = loosen(declared->children[i].type, stored->children[i].type,
                        given_child(given, declared, i, is_entry), declared->id == RT_MAP,
                        &fields[i].type, err);
    }
    rt_type loose = *declared;
    loose.children = fields;
    if (status == RAMET_OK) status = rt_type_new(&loose, out, err);
    for (size_t i = 0; i < declared->child_count; i++) rt_unref(fields[i].type);
    rt_free(fields);
    return status;
}

static ramet_status put_items(void *context, const rt_leaf_items *leaf, rt_column **out,
                              ramet_error *err) {
    const storing *job = context;
    const rt_field field = field_of(job, leaf);
    size_t item = SIZE_MAX;
    ramet_status status = rt_blob_put_column(job->writer, &field, policy_of(job, leaf),
                                             leaf->values, out, &item, err);
    return blame(job, leaf, item, status);
}

ramet_status rt_blob_store_column(rt_blob_writer *writer, const rt_field *field,
                                  const rt_blob_leaves *leaves, const rt_column *input,
                                  rt_column **out, size_t *bad_row, ramet_error *err) {
    if (rt_blob_leaves_are_whole(leaves)) {
        return rt_blob_put_column(writer, field, leaves->policies.items, input, out, bad_row, err);
    }
    storing job = {writer, field->type, leaves, .bad_row = bad_row};
    rt_field loose = {.name = field->name, .nullable = field->nullable};
    rt_column *shaped = NULL;
    rt_column *shared = NULL;
    ramet_status status = loosen(field->type, leaves->stored, input->type, false, &loose.type, err);
    if (status == RAMET_OK) status = rt_conform(input, &loose, &shaped, bad_row, err);
    if (status == RAMET_OK)
        status = rt_blob_map(shaped, leaves->stored, put_items, &job, &shared, err);
    if (status == RAMET_OK) status = rt_column_copy(shared, out, err);
    rt_unref(shared);
    rt_unref(shaped);
    rt_unref(loose.type);
    return status;
}

static ramet_status put_inline(void *context, const rt_leaf_items *leaf, rt_column **out,
                               ramet_error *err) {
    storing *job = context;
    size_t count = leaf->values->length;
    rt_descriptor *blobs = rt_arena_alloc(&job->arena, count, sizeof *blobs);
    const rt_descriptor **present = rt_arena_alloc(&job->arena, count, sizeof *present);
    if (!blobs || !present) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!rt_column_valid(leaf->values, i)) continue;
        rt_bytes data = rt_column_item(leaf->values, i);
        if (data.len > policy_of(job, leaf)->inline_bytes)
            return rt_fail(err, RAMET_INVALID, "it is too large to stay inline");
        blobs[i] = (rt_descriptor){.kind = RT_BLOB_INLINE, .size = data.len, .data = data};
        present[i] = &blobs[i];
    }
    return rt_descriptor_column(present, count, out, err);
}

ramet_status rt_blob_store_inline(const rt_blob_leaves *leaves, const rt_column *input,
                                  rt_column **out, ramet_error *err) {
    storing job = {.leaves = leaves};
    ramet_status status = rt_blob_map(input, leaves->stored, put_inline, &job, out, err);
    rt_arena_release(&job.arena);
    return status;
}

static ramet_status settle_items(void *context, const rt_leaf_items *leaf, rt_column **out,
                                 ramet_error *err) {
    const storing *job = context;
    return rt_blob_settle(job->writer, policy_of(job, leaf), leaf->values, out, err);
}

ramet_status rt_blob_store_settle(rt_blob_writer *writer, const rt_blob_leaves *leaves,
                                  const rt_column *stored, rt_column **out, ramet_error *err) {
    storing job = {.writer = writer, .leaves = leaves};
    return rt_blob_map(stored, leaves->stored, settle_items, &job, out, err);
}
