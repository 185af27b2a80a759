/* A schema as Parquet sees it: a tree with Dremel levels, whose leaves are stored apart. */
#ifndef RT_FORMAT_PARQUET_SCHEMA_H
#define RT_FORMAT_PARQUET_SCHEMA_H

#include "arrow/type.h"
#include "format/parquet/meta.h"

/* The one column of a struct without fields, which Parquet does not allow. It is always null. */
#define RT_PQ_PLACEHOLDER "_empty"
#define RT_PQ_FIELD_ID_KEY "PARQUET:field_id"

/* How a leaf's values lie in the file. */
typedef struct {
    rt_pq_physical physical;
    size_t width;    /* Of an item in rt_pq_values. */
    int64_t divisor; /* A stored integer is the value times `factor`, over `divisor`. */
    int64_t factor;
    bool foreign; /* Another program wrote them, so they may not fit their type. */
} rt_pq_storage;

typedef struct rt_pq_node {
    const rt_field *field;
    const rt_type *type; /* Of the values: never a dictionary. */
    const struct rt_pq_node *parent;
    struct rt_pq_node *children;
    size_t child_count; /* 0 for a leaf. */
    size_t first_leaf;
    size_t leaf_count;
    bool optional;
    bool indexed;     /* A dictionary leaf whose entries are those of its dictionary page. */
    bool is_stamps;   /* Being written, and shown as signed: Spark refuses any unsigned column. */
    uint8_t def;      /* The definition level from which it is not null. */
    uint8_t slot_def; /* The level from which it has a slot: no list above is empty or null. */
    uint8_t rep;      /* The lists above it. */
    rt_pq_storage storage;
} rt_pq_node;

/* It borrows the field that it was made from. */
typedef struct {
    rt_pq_node root;
    const rt_pq_node **leaves;
    const uint64_t *column_ids; /* Of a segment that is being written; otherwise NULL. */
} rt_pq_tree;

static inline bool rt_pq_is_list(const rt_type *type) {
    return type->layout == RT_LAYOUT_LIST || type->layout == RT_LAYOUT_FIXED_LIST;
}

/* Parquet has no decimals with other scales, so those go as bare unscaled numbers. */
static inline bool rt_pq_is_standard_decimal(const rt_type *type) {
    return rt_is_decimal(type->id) && type->scale >= 0 && type->scale <= type->precision;
}

rt_pq_storage rt_pq_storage_of(rt_pq_physical physical, size_t fixed_bytes);

/* `foreign` has the storage of each leaf of an imported file. It is NULL for one of ours. */
ramet_status rt_pq_tree_build(const rt_field *schema, const rt_pq_storage *foreign, rt_arena *arena,
                              rt_pq_tree *out, ramet_error *err);

/* The values in each row of a leaf without nulls, or 0 if lists above it make that vary. */
size_t rt_pq_stride(const rt_pq_node *leaf);

/* Write the footer's list of schema elements, and a leaf's path in it, as field `id`. */
void rt_pq_put_schema(const rt_pq_tree *tree, rt_thrift *open, int id);
void rt_pq_put_path(const rt_pq_node *leaf, rt_thrift *open, int id);
/* The Arrow schema that other readers are told. It differs where they could not read the truth. */
ramet_status rt_pq_advertise(const rt_pq_node *node, rt_field *out, ramet_error *err);

/* Adds the pairs of a field's metadata to `out`, with or without those of an extension type. */
void rt_pq_add_metadata(rt_bytes metadata, bool with_extension, rt_buf *out);
/* The field that a file's elements gave, refined by the one in its ARROW:schema. */
ramet_status rt_pq_apply_hint(const rt_field *found, const rt_field *hint, rt_field *out,
                              ramet_error *err);
/* The schema that pyarrow gives a file, and its tree. `units` has an entry for each leaf, of which
 * those of INT96 count; NULL means nanoseconds. */
ramet_status rt_pq_schema_import(const rt_pq_footer *footer, const ramet_time_unit *units,
                                 rt_arena *arena, rt_field *schema, rt_pq_tree *tree,
                                 ramet_error *err);

#endif
