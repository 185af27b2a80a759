#include "blob/nested.h"

#include "arrow/digest.h"
#include "base/limits.h"

/* A dictionary holds no descriptors. */
static size_t children_of(const rt_type *type) {
    return type->id == RT_DICTIONARY ? 0 : type->child_count;
}

size_t rt_descriptor_leaves(const rt_type *stored) {
    if (rt_is_descriptor(stored)) return 1;
    size_t count = 0;
    for (size_t i = 0; i < children_of(stored); i++) {
        count += rt_descriptor_leaves(stored->children[i].type);
    }
    return count;
}

typedef struct level {
    const rt_column *column;
    const struct level *above;
} level;

typedef struct {
    rt_payload_fn visit;
    void *context;
} visitor;

static ramet_status visit_item(const visitor *job, const level *at, size_t item, ramet_error *err) {
    rt_descriptor blob;
    ramet_status status = rt_descriptor_at(at->column, item, &blob, err);
    if (status != RAMET_OK || blob.kind == RT_BLOB_INLINE) return status;
    for (at = at->above; at; at = at->above) {
        if (at->column->type->id != RT_STRUCT) item = rt_column_row_of(at->column, item);
    }
    return job->visit(job->context, &blob, item, err);
}

static ramet_status visit_range(const visitor *job, const level *at, size_t first, size_t end,
                                ramet_error *err) {
    const rt_column *column = at->column;
    if (children_of(column->type) == 0) return RAMET_OK;
    bool is_leaf = rt_is_descriptor(column->type);
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && (first = rt_column_find(column, first, end, true)) < end) {
        size_t null = rt_column_find(column, first, end, false);
        for (size_t item = first; is_leaf && item < null && status == RAMET_OK; item++) {
            status = visit_item(job, at, item, err);
        }
        for (size_t i = 0; !is_leaf && i < column->type->child_count && status == RAMET_OK; i++) {
            status =
                visit_range(job, &(level){column->children[i], at}, rt_column_start(column, first),
                            rt_column_start(column, null), err);
        }
        first = null;
    }
    return status;
}

ramet_status rt_descriptors_each(const rt_column *stored, size_t first, size_t end,
                                 rt_payload_fn visit, void *context, ramet_error *err) {
    return visit_range(&(visitor){visit, context}, &(level){stored, NULL}, first, end, err);
}

typedef struct {
    rt_leaf_fn replace;
    void *context;
    size_t number;
    uint32_t steps[RT_MAX_NESTING];
} mapping;

static rt_buffer share(const rt_buffer *buffer) { return rt_buffer_slice(buffer, 0, buffer->len); }

/* The same items, with nulls for those under a null. */
static ramet_status hide(const rt_column *column, const uint32_t *rows, rt_column **out,
                         ramet_error *err) {
    size_t item = rows ? 0 : column->length;
    while (item < column->length && (rows[item] != RT_UNDER_NULL || !rt_column_valid(column, item)))
        item++;
    if (item == column->length) {
        *out = rt_ref(column);
        return RAMET_OK;
    }
    rt_buffer bits = {0};
    rt_column *copy = NULL;
    ramet_status status = rt_column_new(column->type, column->length, &copy, err);
    if (status == RAMET_OK) status = rt_buffer_zeroed(rt_bit_bytes(column->length), &bits, err);
    if (status != RAMET_OK) return rt_column_finish(copy, status, out);
    for (item = 0; item < column->length; item++) {
        if (rows[item] != RT_UNDER_NULL && rt_column_valid(column, item))
            rt_bit_set(bits.data, item);
    }
    rt_column_set_validity(copy, &bits);
    copy->offsets = share(&column->offsets);
    copy->values = share(&column->values);
    for (size_t i = 0; i < column->type->child_count; i++)
        copy->children[i] = rt_ref(column->children[i]);
    *out = copy;
    return RAMET_OK;
}

/* The rows of the items of a column's children, given those of its own. */
static uint32_t *rows_below(const rt_column *column, const uint32_t *rows) {
    uint32_t *below = rt_malloc_array(rt_column_start(column, column->length), sizeof *below);
    for (size_t i = 0, item = 0; below && i < column->length; i++) {
        uint32_t row = rows ? rows[i] : (uint32_t)i;
        if (!rt_column_valid(column, i)) row = RT_UNDER_NULL;
        for (size_t end = rt_column_start(column, i + 1); item < end; item++) below[item] = row;
    }
    return below;
}

static ramet_status map_column(mapping *job, const rt_column *column, const uint32_t *rows,
                               const rt_type *to, size_t depth, rt_column **out, ramet_error *err);

static ramet_status map_children(mapping *job, const rt_column *column, const uint32_t *rows,
                                 size_t depth, rt_column *result, ramet_error *err) {
    const rt_type *to = result->type;
    uint32_t *below = rows_below(column, rows);
    ramet_status status = below ? RAMET_OK : rt_no_memory(err);
    result->offsets = share(&column->offsets);
    for (size_t i = 0; i < to->child_count && status == RAMET_OK; i++) {
        const rt_field *field = &to->children[i];
        job->steps[depth] = (uint32_t)i;
        status = map_column(job, column->children[i], below, field->type, depth + 1,
                            &result->children[i], err);
        if (status != RAMET_OK && to->id == RT_STRUCT)
            rt_error_prefix(err, "field \"%.100s\"", field->name);
    }
    rt_free(below);
    return status;
}

static ramet_status map_column(mapping *job, const rt_column *column, const uint32_t *rows,
                               const rt_type *to, size_t depth, rt_column **out, ramet_error *err) {
    rt_column *made = NULL;
    if (rt_is_descriptor(to) || rt_is_descriptor(column->type)) {
        ramet_status status = hide(column, rows, &made, err);
        const rt_leaf_items leaf = {made, rows, to, job->number++, job->steps, depth};
        if (status == RAMET_OK) status = job->replace(job->context, &leaf, out, err);
        rt_unref(made);
        return status;
    }
    if (rt_descriptor_leaves(to) == 0 && rt_descriptor_leaves(column->type) == 0) {
        *out = rt_ref(column);
        return RAMET_OK;
    }
    ramet_status status = rt_column_like(column, to, &made, err);
    if (status == RAMET_OK) status = map_children(job, column, rows, depth, made, err);
    return rt_column_finish(made, status, out);
}

ramet_status rt_blob_map(const rt_column *column, const rt_type *to, rt_leaf_fn replace,
                         void *context, rt_column **out, ramet_error *err) {
    mapping job = {.replace = replace, .context = context};
    return map_column(&job, column, NULL, to, 0, out, err);
}

ramet_status rt_blob_rows_match(const rt_column *a, size_t a_row, const rt_column *b, size_t b_row,
                                rt_same_fn same, void *context, bool *equal, ramet_error *err) {
    *equal = rt_rows_equal(a, a_row, b, b_row);
    if (*equal || !rt_column_valid(a, a_row) || !rt_column_valid(b, b_row) ||
        children_of(a->type) == 0) {
        return RAMET_OK;
    }
    ramet_status status = RAMET_OK;
    if (rt_is_descriptor(a->type)) {
        rt_descriptor left;
        rt_descriptor right;
        status = rt_descriptor_at(a, a_row, &left, err);
        if (status == RAMET_OK) status = rt_descriptor_at(b, b_row, &right, err);
        return status == RAMET_OK ? same(context, &left, &right, equal, err) : status;
    }
    size_t a_first = rt_column_start(a, a_row);
    size_t b_first = rt_column_start(b, b_row);
    size_t count = rt_column_start(a, a_row + 1) - a_first;
    *equal = count == rt_column_start(b, b_row + 1) - b_first;
    for (size_t i = 0; i < a->type->child_count; i++) {
        for (size_t item = 0; item < count && *equal && status == RAMET_OK; item++) {
            status = rt_blob_rows_match(a->children[i], a_first + item, b->children[i],
                                        b_first + item, same, context, equal, err);
        }
    }
    return status;
}

void rt_blob_outline(const rt_type *stored, ramet_value *value) {
    if (value->kind == RAMET_VALUE_NULL || rt_descriptor_leaves(stored) == 0) return;
    ramet_value *items = (ramet_value *)value->as.list.items;
    if (rt_is_descriptor(stored)) {
        items[0] = items[RT_DESCRIPTOR_SIZE];
        items[0].name = "bytes";
        value->as.list.count = 1;
        return;
    }
    if (stored->id == RT_MAP) stored = stored->children[0].type;
    for (size_t i = 0; i < value->as.list.count; i++) {
        rt_blob_outline(stored->children[i % stored->child_count].type, &items[i]);
    }
}
