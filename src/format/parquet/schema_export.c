/* What other readers are told of our schema: Parquet's schema elements, and the Arrow hint. */
#include "format/parquet/field_ids.h"
#include "format/parquet/schema.h"

enum { NO_CONVERTED = -1, NO_FIELD_ID = -1 };

static bool is_map_entries(const rt_pq_node *node) {
    return node->parent && node->parent->type->id == RT_MAP;
}

/* The standard's names for the parts of lists and maps. */
static const char *element_name(const rt_pq_node *node) {
    if (!node->parent) return "schema";
    if (is_map_entries(node)) return "key_value";
    if (rt_pq_is_list(node->parent->type)) return "element";
    if (is_map_entries(node->parent)) return node == node->parent->children ? "key" : "value";
    return node->field->name ? node->field->name : "";
}

/* A list has a repeated group between itself and its element; a map's entries are that group. */
static bool has_wrapper(const rt_pq_node *node) {
    return rt_pq_is_list(node->type) && node->type->id != RT_MAP;
}

static int logical_type(const rt_type *type) {
    if (rt_is_string(type->id)) {
        return type->extension == RT_EXTENSION_JSON ? RT_PQ_IS_JSON : RT_PQ_IS_STRING;
    }
    if (rt_is_integer(type->id)) {
        return type->id == RT_INT32 || type->id == RT_INT64 ? 0 : RT_PQ_IS_INTEGER;
    }
    if (rt_pq_is_standard_decimal(type)) return RT_PQ_IS_DECIMAL;
    switch (type->id) {
    case RT_NULL: return RT_PQ_IS_NULL;
    case RT_FLOAT16: return RT_PQ_IS_FLOAT16;
    case RT_FIXED_BINARY: return type->extension == RT_EXTENSION_UUID ? RT_PQ_IS_UUID : 0;
    case RT_DATE32:
    case RT_DATE64: return RT_PQ_IS_DATE;
    case RT_TIME32:
    case RT_TIME64: return RT_PQ_IS_TIME;
    case RT_TIMESTAMP: return RT_PQ_IS_TIMESTAMP;
    case RT_MAP: return RT_PQ_IS_MAP;
    default: return rt_pq_is_list(type) ? RT_PQ_IS_LIST : 0;
    }
}

static int converted_type(const rt_type *type, int logical) {
    switch (logical) {
    case RT_PQ_IS_STRING: return RT_PQ_OLD_UTF8;
    case RT_PQ_IS_JSON: return RT_PQ_OLD_JSON;
    case RT_PQ_IS_MAP: return RT_PQ_OLD_MAP;
    case RT_PQ_IS_LIST: return RT_PQ_OLD_LIST;
    case RT_PQ_IS_DECIMAL: return RT_PQ_OLD_DECIMAL;
    case RT_PQ_IS_DATE: return RT_PQ_OLD_DATE;
    case RT_PQ_IS_INTEGER:
        return (rt_is_signed(type->id) ? RT_PQ_OLD_INT8 : RT_PQ_OLD_UINT8) +
               __builtin_ctzll(type->width);
    case RT_PQ_IS_TIMESTAMP:
        if (type->unit == RAMET_NANOSECOND) return NO_CONVERTED;
        return RT_PQ_OLD_TIMESTAMP_MILLIS + (type->unit == RAMET_MICROSECOND);
    default: return NO_CONVERTED;
    }
}

static void put_logical(const rt_type *type, int logical, rt_thrift *element) {
    rt_thrift choice = rt_thrift_struct(element, 10);
    rt_thrift detail = rt_thrift_struct(&choice, logical);
    if (logical == RT_PQ_IS_DECIMAL) {
        rt_thrift_i32(&detail, 1, type->scale);
        rt_thrift_i32(&detail, 2, type->precision);
    } else if (logical == RT_PQ_IS_INTEGER) {
        rt_thrift_i8(&detail, 1, (int8_t)(8 * type->width));
        rt_thrift_bool(&detail, 2, rt_is_signed(type->id));
    } else if (logical == RT_PQ_IS_TIME || logical == RT_PQ_IS_TIMESTAMP) {
        rt_thrift_bool(&detail, 1, type->zone != NULL);
        rt_thrift unit = rt_thrift_struct(&detail, 2);
        rt_thrift_empty(&unit, RT_MAX(type->unit, RAMET_MILLISECOND));
        rt_thrift_end(&unit);
    }
    rt_thrift_end(&detail);
    rt_thrift_end(&choice);
}

/* Of the column's id and the names on the way to the node (docs/format/parquet.md). */
static uint64_t path_hash(const rt_pq_tree *tree, const rt_pq_node *node) {
    if (node->parent == &tree->root) {
        return rt_field_hash_of_column(tree->column_ids[node - tree->root.children]);
    }
    uint64_t seed = path_hash(tree, node->parent);
    return is_map_entries(node) ? seed : rt_field_hash_of_child(seed, element_name(node));
}

static int64_t users_field_id(const rt_field *field) {
    rt_bytes digits = rt_metadata_find(field->metadata, RT_PQ_FIELD_ID_KEY);
    int64_t id = digits.len ? 0 : NO_FIELD_ID;
    for (size_t i = 0; i < digits.len; i++) {
        id = id * 10 + (digits.data[i] - '0');
        if (digits.data[i] < '0' || digits.data[i] > '9' || id > INT32_MAX) return NO_FIELD_ID;
    }
    return id;
}

/* A segment has our ids, and any other file the user's. */
static int64_t field_id(const rt_pq_tree *tree, const rt_pq_node *node) {
    if (!node->parent || is_map_entries(node)) return NO_FIELD_ID;
    if (!tree->column_ids) return users_field_id(node->field);
    return rt_field_id_of(path_hash(tree, node));
}

static void put_element(const rt_pq_tree *tree, const rt_pq_node *node, rt_buf *out) {
    const rt_type *type = node->type;
    bool leaf = node->parent && node->child_count == 0;
    rt_thrift element = rt_thrift_begin(out);
    if (leaf) rt_thrift_i32(&element, 1, node->storage.physical);
    if (leaf && node->storage.physical == RT_PQ_FIXED_BYTES) {
        rt_thrift_i32(&element, 2, (int64_t)node->storage.width);
    }
    rt_thrift_i32(&element, 3, is_map_entries(node) ? RT_PQ_REPEATED : node->optional);
    rt_thrift_binary(&element, 4, rt_str(element_name(node)));
    if (!leaf) rt_thrift_i32(&element, 5, (int64_t)node->child_count);
    int logical = node->is_stamps ? 0 : logical_type(type);
    int converted = converted_type(type, logical);
    if (converted != NO_CONVERTED) rt_thrift_i32(&element, 6, converted);
    if (logical == RT_PQ_IS_DECIMAL) {
        rt_thrift_i32(&element, 7, type->scale);
        rt_thrift_i32(&element, 8, type->precision);
    }
    int64_t id = field_id(tree, node);
    if (id != NO_FIELD_ID) rt_thrift_i32(&element, RT_PQ_ELEMENT_ID, id);
    if (logical) put_logical(type, logical, &element);
    rt_thrift_end(&element);
    if (has_wrapper(node)) {
        element = rt_thrift_begin(out);
        rt_thrift_i32(&element, 3, RT_PQ_REPEATED);
        rt_thrift_binary(&element, 4, rt_str("list"));
        rt_thrift_i32(&element, 5, 1);
        rt_thrift_end(&element);
    }
    for (size_t i = 0; i < node->child_count; i++) put_element(tree, &node->children[i], out);
}

static size_t count_elements(const rt_pq_node *node) {
    size_t count = 1 + has_wrapper(node);
    for (size_t i = 0; i < node->child_count; i++) count += count_elements(&node->children[i]);
    return count;
}

void rt_pq_put_schema(const rt_pq_tree *tree, rt_thrift *open, int id) {
    rt_thrift_list(open, id, RT_THRIFT_STRUCT, count_elements(&tree->root));
    put_element(tree, &tree->root, open->out);
}

static void put_names(const rt_pq_node *node, rt_buf *out) {
    if (!node->parent) return;
    put_names(node->parent, out);
    rt_put_string(out, element_name(node));
    if (has_wrapper(node)) rt_put_string(out, "list");
}

void rt_pq_put_path(const rt_pq_node *leaf, rt_thrift *open, int id) {
    size_t count = 0;
    for (const rt_pq_node *node = leaf; node->parent; node = node->parent) {
        count += 1 + has_wrapper(node);
    }
    rt_thrift_list(open, id, RT_THRIFT_BINARY, count);
    put_names(leaf, open->out);
}

/* Whether a reader can find that the node has no items where it has a slot. */
static bool can_be_hollow(const rt_pq_node *node) {
    return node->def > node->slot_def || node->type->size == 0;
}

/* pyarrow refuses a file in which an extension type lies over another type than it expects. */
static ramet_status copy_without_extension(rt_field field, rt_field *out, ramet_error *err) {
    rt_buf kept = {0};
    rt_pq_add_metadata(field.metadata, false, &kept);
    field.metadata = rt_buf_bytes(&kept);
    ramet_status status = rt_buf_status(&kept, err);
    if (status == RAMET_OK) status = rt_field_copy(&field, out, err);
    rt_buf_release(&kept);
    return status;
}

ramet_status rt_pq_advertise(const rt_pq_node *node, rt_field *out, ramet_error *err) {
    rt_field field = *node->field;
    if (node->child_count == 0) {
        /* Polars refuses a dictionary in one of Iceberg's own columns. */
        if (!node->indexed || users_field_id(&field) > RT_MAX_FIELD_ID) field.type = node->type;
        if (node->is_stamps) field.type = rt_type_of(RT_INT64);
        if (node->parent) field.nullable = node->optional;
        return rt_field_copy(&field, out, err);
    }
    rt_field *children = rt_calloc(node->child_count, sizeof *children);
    if (!children) return rt_no_memory(err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < node->child_count && status == RAMET_OK; i++) {
        status = rt_pq_advertise(&node->children[i], &children[i], err);
    }
    rt_type shown = {.id = node->type->id,
                     .ordered = node->type->ordered,
                     .child_count = node->child_count,
                     .children = children};
    if (shown.id == RT_FIXED_LIST && can_be_hollow(node)) shown.id = RT_LIST;
    if (shown.id == RT_FIXED_LIST) shown.size = node->type->size;
    field.type = NULL;
    if (status == RAMET_OK) status = rt_type_new(&shown, &field.type, err);
    if (status == RAMET_OK) {
        status = !node->parent || rt_type_equal(field.type, node->field->type)
                     ? rt_field_copy(&field, out, err)
                     : copy_without_extension(field, out, err);
    }
    rt_unref(field.type);
    for (size_t i = 0; i < node->child_count; i++) rt_field_release(&children[i]);
    rt_free(children);
    return status;
}
