/* Descriptors: what a row of a blob column stores in place of its payload. */
#ifndef RT_BLOB_DESCRIPTOR_H
#define RT_BLOB_DESCRIPTOR_H

#include "arrow/column.h"
#include "base/hash.h"
#include "base/id.h"

/* These numbers are stored. */
typedef enum { RT_BLOB_INLINE, RT_BLOB_PACKED, RT_BLOB_DEDICATED, RT_BLOB_EXTERNAL } rt_blob_kind;

/* Borrows `path`, `data` and `sums`. Fields that a kind does not use are zero. */
typedef struct {
    rt_blob_kind kind;
    rt_id base;
    rt_bytes path;
    uint64_t position;
    uint64_t size;
    rt_digest digest; /* Of a managed payload. */
    rt_bytes data;    /* An inline payload. */
    rt_bytes sums; /* Of the blocks of a managed payload that has several. Blob lists lack them. */
} rt_descriptor;

enum { RT_BLOCK_BYTES = 128 << 10 };

static inline bool rt_blob_is_managed(rt_blob_kind kind) {
    return kind == RT_BLOB_PACKED || kind == RT_BLOB_DEDICATED;
}

/* The stored type of every blob leaf: a struct of the fields above, in which `data` also holds
 * `sums`. It is static. */
const rt_type *rt_descriptor_type(void);

static inline bool rt_is_descriptor(const rt_type *type) {
    const rt_type *own = type->id == RT_STRUCT ? rt_descriptor_type() : NULL;
    return own && type->child_count == own->child_count && rt_type_equal(type, own);
}

/* The positions of its fields. */
enum {
    RT_DESCRIPTOR_KIND,
    RT_DESCRIPTOR_BASE,
    RT_DESCRIPTOR_PATH,
    RT_DESCRIPTOR_POSITION,
    RT_DESCRIPTOR_SIZE,
    RT_DESCRIPTOR_DIGEST,
    RT_DESCRIPTOR_DATA,
    RT_DESCRIPTOR_FIELDS
};

/* The checks of rt_descriptor_at(), for a descriptor from anywhere else. */
ramet_status rt_descriptor_check(const rt_descriptor *blob, ramet_error *err);
/* Reads a row that is not null, of one leaf. RAMET_CORRUPT for an unknown kind, a range that
 * overflows, or a path that is not canonical. */
ramet_status rt_descriptor_at(const rt_column *column, size_t row, rt_descriptor *out,
                              ramet_error *err);
/* A column of `descriptors[0..count)`; a NULL pointer is a null. */
ramet_status rt_descriptor_column(const rt_descriptor *const *descriptors, size_t count,
                                  rt_column **out, ramet_error *err);

/* How one leaf places its payloads. */
typedef struct {
    uint64_t inline_bytes;
    uint64_t packed_bytes;
    bool dedup;
} rt_blob_policy;

enum { RT_INLINE_BYTES = 4 << 10, RT_PACKED_BYTES = 4 << 20, RT_PACK_BYTES = 256 << 20 };

#endif
