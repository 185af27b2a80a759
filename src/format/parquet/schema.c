/* Building the tree, and choosing how each of our types is stored. */
#include "format/parquet/schema.h"

enum { MILLIS_PER_DAY = 86400000, INT64_DIGITS = 18, INT128_DIGITS = 38 };

typedef struct {
    const rt_pq_storage *foreign;
    rt_arena *arena;
    size_t leaf_count;
} builder;

rt_pq_storage rt_pq_storage_of(rt_pq_physical physical, size_t fixed_bytes) {
    static const uint8_t widths[] = {1, 4, 8, 12, 4, 8, 4};
    return (rt_pq_storage){physical, physical == RT_PQ_FIXED_BYTES ? fixed_bytes : widths[physical],
                           1, 1, false};
}

static rt_pq_storage choose_storage(const rt_type *type) {
    rt_pq_storage storage = rt_pq_storage_of(type->width == 8 ? RT_PQ_INT64 : RT_PQ_INT32, 0);
    if (type->layout == RT_LAYOUT_BYTES) return rt_pq_storage_of(RT_PQ_BYTE_ARRAY, 0);
    switch (type->id) {
    case RT_BOOL: return rt_pq_storage_of(RT_PQ_BOOLEAN, 0);
    case RT_FLOAT32: return rt_pq_storage_of(RT_PQ_FLOAT, 0);
    case RT_FLOAT64: return rt_pq_storage_of(RT_PQ_DOUBLE, 0);
    case RT_FLOAT16:
    case RT_FIXED_BINARY:
        return rt_pq_storage_of(type->width ? RT_PQ_FIXED_BYTES : RT_PQ_BYTE_ARRAY, type->width);
    case RT_DECIMAL128:
    case RT_DECIMAL256:
        if (type->precision <= INT64_DIGITS) return rt_pq_storage_of(RT_PQ_INT64, 0);
        return rt_pq_storage_of(RT_PQ_FIXED_BYTES, type->precision <= INT128_DIGITS ? 16 : 32);
    case RT_DATE64: return (rt_pq_storage){RT_PQ_INT32, 4, MILLIS_PER_DAY, 1, false};
    case RT_TIME32:
    case RT_TIMESTAMP: storage.factor = type->unit == RAMET_SECOND ? 1000 : 1; return storage;
    default: return storage;
    }
}

static bool build(builder *b, const rt_field *field, const rt_pq_node *parent, rt_pq_node *node) {
    const rt_type *type = field->type;
    if (type->id == RT_DICTIONARY) type = type->children[0].type;
    *node = (rt_pq_node){.field = field, .type = type, .parent = parent};
    node->first_leaf = b->leaf_count;
    if (parent) {
        bool is_key =
            parent->parent && parent->parent->type->id == RT_MAP && node == parent->children;
        node->optional = field->nullable || (type->id == RT_NULL && !b->foreign && !is_key);
        bool in_list = rt_pq_is_list(parent->type);
        node->def = (uint8_t)(parent->def + in_list + node->optional);
        node->slot_def = in_list ? (uint8_t)(parent->def + 1) : parent->slot_def;
        node->rep = (uint8_t)(parent->rep + in_list);
    }
    const rt_field *fields = type->children;
    node->child_count = type->child_count;
    if (type->id == RT_STRUCT && type->child_count == 0 && parent) {
        rt_field *placeholder = rt_arena_alloc(b->arena, 1, sizeof *placeholder);
        if (!placeholder) return false;
        *placeholder = (rt_field){RT_PQ_PLACEHOLDER, rt_type_of(RT_NULL), true, {0}};
        fields = placeholder;
        node->child_count = 1;
    }
    if (node->child_count > 0) {
        node->children = rt_arena_alloc(b->arena, node->child_count, sizeof *node->children);
        if (!node->children) return false;
    } else if (parent) {
        node->storage = b->foreign ? b->foreign[b->leaf_count] : choose_storage(type);
        node->storage.foreign = b->foreign != NULL;
        node->indexed = field->type != type &&
                        (type->layout == RT_LAYOUT_FIXED || type->layout == RT_LAYOUT_BYTES);
        b->leaf_count++;
    }
    for (size_t i = 0; i < node->child_count; i++) {
        if (!build(b, &fields[i], node, &node->children[i])) return false;
    }
    node->leaf_count = b->leaf_count - node->first_leaf;
    return true;
}

static void list_leaves(const rt_pq_node *node, const rt_pq_node **leaves) {
    if (node->child_count == 0 && node->parent) leaves[node->first_leaf] = node;
    for (size_t i = 0; i < node->child_count; i++) list_leaves(&node->children[i], leaves);
}

ramet_status rt_pq_tree_build(const rt_field *schema, const rt_pq_storage *foreign, rt_arena *arena,
                              rt_pq_tree *out, ramet_error *err) {
    builder b = {foreign, arena, 0};
    if (!build(&b, schema, NULL, &out->root)) return rt_no_memory(err);
    out->leaves = rt_arena_alloc(arena, b.leaf_count, sizeof *out->leaves);
    if (!out->leaves) return rt_no_memory(err);
    list_leaves(&out->root, out->leaves);
    return RAMET_OK;
}

size_t rt_pq_stride(const rt_pq_node *leaf) {
    size_t stride = 1;
    for (const rt_pq_node *node = leaf->parent; node; node = node->parent) {
        if (node->type->layout == RT_LAYOUT_LIST) return 0;
        if (node->type->layout == RT_LAYOUT_FIXED_LIST) stride *= (size_t)node->type->size;
        if (stride > INT32_MAX) return 0;
    }
    return stride;
}
