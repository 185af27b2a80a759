/* Taking a leaf out of a column: its levels, and the values that are there. Rows are handled in
 * stretches, so a list of numbers costs the same whatever its length. */
#include "arrow/select.h"
#include "base/limits.h"
#include "format/parquet/values.h"

typedef struct {
    const rt_pq_node *node;
    const rt_column *column; /* NULL for the placeholder of an empty struct. */
} step;

typedef struct {
    step path[RT_MAX_NESTING + 2];
    size_t depth;
    bool repeated;
    rt_pq_rows *out;
    RT_VEC(rt_pq_span) spans; /* Of the leaf's column. */
    size_t spans_end;
    bool out_of_memory;
    const rt_pq_node *null_in_required;
} shredder;

/* Follows the leaf's ancestors down from `top`. A dictionary is compacted or decoded. */
static ramet_status find_path(shredder *s, const rt_pq_node *node, const rt_column *top,
                              bool *inexact, ramet_error *err) {
    const rt_column *column = top;
    if (node->parent->parent) {
        ramet_status status = find_path(s, node->parent, top, inexact, err);
        if (status != RAMET_OK) return status;
        const rt_column *parent = s->path[s->depth - 1].column;
        column = parent->type->child_count ? parent->children[node - node->parent->children] : NULL;
    }
    rt_column *owned = NULL;
    ramet_status status = RAMET_OK;
    if (node->indexed) {
        status = rt_dictionary_compact(column, &owned, err);
    } else if (node->type != node->field->type) {
        status = rt_dictionary_decode(column, &owned, err);
        *inexact = true;
    } else {
        owned = rt_ref(column);
    }
    s->path[s->depth++] = (step){node, owned};
    return status;
}

static void put_repeated(rt_buf *levels, uint8_t level, size_t count) {
    uint8_t *dst = rt_buf_room(levels, count);
    if (!dst) return;
    memset(dst, level, count);
    levels->len += count;
}

/* Adds `count` slots of `node`, of which the first repeats at `rep`. */
static void put_levels(shredder *s, const rt_pq_node *node, uint8_t def, uint8_t rep,
                       size_t count) {
    put_repeated(&s->out->def, def, count);
    if (!s->repeated) return;
    rt_put_u8(&s->out->rep, rep);
    put_repeated(&s->out->rep, node->rep, count - 1);
}

static void add_span(shredder *s, size_t first, size_t count) {
    if (s->spans.count > 0 && first == s->spans_end) {
        s->spans.items[s->spans.count - 1].count += count;
    } else if (!rt_vec_push(&s->spans, (rt_pq_span){first, count})) {
        s->out_of_memory = true;
    }
    s->spans_end = first + count;
}

static void shred(shredder *s, const step *at, size_t first, size_t end, uint8_t rep);

static void shred_valid(shredder *s, const step *at, size_t first, size_t end, uint8_t rep) {
    const rt_pq_node *node = at->node;
    if (node->child_count == 0) {
        put_levels(s, node, node->def, rep, end - first);
        add_span(s, first, end - first);
        return;
    }
    if (!rt_pq_is_list(node->type)) {
        shred(s, at + 1, first, end, rep);
        return;
    }
    bool fixed = node->type->layout == RT_LAYOUT_FIXED_LIST;
    size_t size = (size_t)node->type->size;
    for (size_t row = first; row < end; row++, rep = node->rep) {
        size_t start = fixed ? row * size : rt_column_offset(at->column, row);
        size_t stop = fixed ? start + size : rt_column_offset(at->column, row + 1);
        if (start == stop) {
            put_levels(s, node, node->def, rep, 1);
        } else {
            shred(s, at + 1, start, stop, rep);
        }
    }
}

static void shred(shredder *s, const step *at, size_t first, size_t end, uint8_t rep) {
    const rt_pq_node *node = at->node;
    for (size_t stop; first < end; first = stop, rep = node->rep) {
        bool valid = at->column && rt_column_valid(at->column, first);
        stop = at->column ? rt_column_find(at->column, first, end, !valid) : end;
        if (valid) {
            shred_valid(s, at, first, stop, rep);
        } else if (node->optional) {
            put_levels(s, node, (uint8_t)(node->def - 1), rep, stop - first);
        } else {
            s->null_in_required = node;
        }
    }
}

static ramet_status find_levels(shredder *s, const rt_pq_node *leaf, size_t length,
                                ramet_error *err) {
    rt_pq_rows *out = s->out;
    out->stride = rt_pq_stride(leaf);
    for (size_t i = 0; i < s->depth; i++) {
        if (!s->path[i].column || s->path[i].column->null_count) out->stride = 0;
    }
    if (out->stride) {
        add_span(s, 0, length * out->stride);
    } else {
        shred(s, s->path, 0, length, 0);
    }
    if (s->null_in_required) {
        return rt_fail(err, RAMET_INVALID, "\"%s\" holds a null, but is not nullable",
                       s->null_in_required->field->name);
    }
    return s->out_of_memory || out->def.failed || out->rep.failed ? rt_no_memory(err) : RAMET_OK;
}

static ramet_status lower_entries(const rt_pq_node *leaf, const rt_column *entries, rt_pq_rows *out,
                                  bool *inexact, ramet_error *err) {
    out->indices = true;
    ramet_status status = rt_pq_dictionary_new(&out->dictionary, err);
    if (status != RAMET_OK) return status;
    status = rt_pq_lower(&leaf->storage, entries, &(rt_pq_span){0, entries->length},
                         entries->length > 0, &out->dictionary->values, inexact, err);
    return status == RAMET_OK ? rt_pq_dictionary_locate(out->dictionary, &leaf->storage, err)
                              : status;
}

ramet_status rt_pq_shred(const rt_pq_node *leaf, const rt_column *column, rt_pq_rows *out,
                         rt_pq_loss *loss, ramet_error *err) {
    shredder s = {.repeated = leaf->rep > 0, .out = out};
    ramet_status status = find_path(&s, leaf, column, &loss->dictionary, err);
    if (status == RAMET_OK) status = find_levels(&s, leaf, column->length, err);
    if (status == RAMET_OK && leaf->type->id != RT_NULL) {
        const rt_column *values = s.path[s.depth - 1].column;
        rt_pq_storage storage = leaf->indexed ? rt_pq_storage_of(RT_PQ_INT32, 0) : leaf->storage;
        status = rt_pq_lower(&storage, values, s.spans.items, s.spans.count, &out->values,
                             &loss->values, err);
        if (status == RAMET_OK && leaf->indexed) {
            status = lower_entries(leaf, values->children[0], out, &loss->values, err);
        }
    }
    for (size_t i = 0; i < s.depth; i++) rt_unref(s.path[i].column);
    rt_free(s.spans.items);
    return status;
}
