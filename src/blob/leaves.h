/* Which leaves of a column are blobs. They are fixed when the column is made. */
#ifndef RT_BLOB_LEAVES_H
#define RT_BLOB_LEAVES_H

#include "arrow/path.h"
#include "base/map.h"
#include "blob/descriptor.h"

enum { RT_MAX_BLOB_LEAVES = 1000 };

/* Immutable and shared. There is at least one, and they are in the order of the type. */
typedef struct {
    rt_object object;
    const rt_type *declared;
    const rt_type *stored; /* The same, with descriptors at the leaves. */
    /* Its keys are their paths, as rt_field_path_encode() writes them. One that ends at a list or a
     * map stands for the items or the values. */
    rt_map paths;
    RT_VEC(rt_blob_policy) policies;
} rt_blob_leaves;

/* Whether the only leaf is the column itself, as it always is without RT_CAN_BLOB_LEAVES. */
static inline bool rt_blob_leaves_are_whole(const rt_blob_leaves *leaves) {
    return leaves->stored == rt_descriptor_type();
}

/* Replaces `*leaves`, which may be NULL, by those and what lies at `path` within the column: a
 * binary or string field, the items of lists of such, or else every binary leaf of a struct. */
ramet_status rt_blob_leaves_add(const rt_blob_leaves **leaves, const rt_field *column,
                                const rt_field_path *path, rt_blob_policy policy, ramet_error *err);
/* The same leaves in a column that may have been widened. */
ramet_status rt_blob_leaves_bind(const rt_blob_leaves *leaves, const rt_field *column,
                                 const rt_blob_leaves **out, ramet_error *err);

/* Appends the name of a leaf, such as "image.bytes". */
void rt_blob_leaf_name(const rt_blob_leaves *leaves, size_t leaf, const char *column, rt_buf *out);

void rt_blob_leaves_encode(const rt_blob_leaves *leaves, rt_buf *out);
ramet_status rt_blob_leaves_decode(rt_in *in, const rt_field *column, const rt_blob_leaves **out,
                                   ramet_error *err);

#endif
