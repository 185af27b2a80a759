/* Walking a stored column whose descriptors may lie inside structs, lists and maps.
 *
 * Its type alone says where they are, because a column with blobs has no other field of the
 * descriptors' type. What lies under a null is no payload, whatever it holds. */
#ifndef RT_BLOB_NESTED_H
#define RT_BLOB_NESTED_H

#include "blob/descriptor.h"

/* How many fields of descriptors it has, itself included. */
size_t rt_descriptor_leaves(const rt_type *stored);

typedef ramet_status (*rt_payload_fn)(void *context, const rt_descriptor *blob, uint64_t row,
                                      ramet_error *err);
/* Visits the payloads of rows `first` to `end` that are not inline, leaf by leaf. */
ramet_status rt_descriptors_each(const rt_column *stored, size_t first, size_t end,
                                 rt_payload_fn visit, void *context, ramet_error *err);

#define RT_UNDER_NULL UINT32_MAX

/* One leaf of a column. */
typedef struct {
    const rt_column *values; /* Null wherever a level above is. */
    const uint32_t *rows;  /* The row of each item, or RT_UNDER_NULL. NULL if they are the same. */
    const rt_type *to;     /* The type that it is to get. */
    size_t number;         /* Among the leaves, in the order of the type. */
    const uint32_t *steps; /* The index of a child at each level. */
    size_t depth;
} rt_leaf_items;

static inline size_t rt_leaf_row(const rt_leaf_items *leaf, size_t item) {
    return leaf->rows ? leaf->rows[item] : item;
}

typedef ramet_status (*rt_leaf_fn)(void *context, const rt_leaf_items *leaf, rt_column **out,
                                   ramet_error *err);
/* Gives a column the type `to`, which differs from its own only where either has descriptors.
 * `replace` makes those leaves, and the rest is shared. */
ramet_status rt_blob_map(const rt_column *column, const rt_type *to, rt_leaf_fn replace,
                         void *context, rt_column **out, ramet_error *err);

/* Says whether two payloads are the same. */
typedef ramet_status (*rt_same_fn)(void *context, const rt_descriptor *a, const rt_descriptor *b,
                                   bool *same, ramet_error *err);
/* Compares two rows of one type, and asks `same` about descriptors that differ. */
ramet_status rt_blob_rows_match(const rt_column *a, size_t a_row, const rt_column *b, size_t b_row,
                                rt_same_fn same, void *context, bool *equal, ramet_error *err);

/* Turns each descriptor in what rt_column_value() gave into a struct of one item, "bytes". */
void rt_blob_outline(const rt_type *stored, ramet_value *value);

#endif
