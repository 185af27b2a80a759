/* What makes an IPC file a segment: an index before Arrow's footer, laid out in
 * docs/format/arrow.md.
 *
 * The index locates the buffers of each column in canonical form. Most are the very buffers that
 * other readers use. The rest (the offsets of views, and a group's own dictionary) lie in the body
 * without Arrow's metadata naming them. So reading a segment converts nothing. */
#ifndef RT_FORMAT_IPC_INDEX_H
#define RT_FORMAT_IPC_INDEX_H

#include "base/hash.h"
#include "format/ipc/body.h"

#define RT_IPC_INDEX_MAGIC "RAMETIPC"

enum { RT_IPC_INDEX_VERSION = 1, RT_IPC_CHECKED_BYTES = 4096 };

/* Some bytes of a file. */
typedef struct {
    uint64_t offset;
    uint64_t len;
} rt_ipc_span;

/* What is computed from a chunk's values. All zero is empty. */
typedef struct {
    rt_digest digest;
    size_t page_rows;
    rt_buf zone;
    rt_buf page_zones;
} rt_ipc_summary;

ramet_status rt_ipc_summarize(const rt_column *column, rt_ipc_summary *summary, ramet_error *err);
void rt_ipc_summary_release(rt_ipc_summary *summary);

/* Follows rt_ipc_body_add() of a column that began at `start`: places what is still missing, and
 * appends the chunk's entry. */
ramet_status rt_ipc_index_put_chunk(rt_ipc_body *body, uint64_t start, const rt_column *column,
                                    const rt_ipc_summary *summary, rt_buf *out, ramet_error *err);

/* An entry as read. It points into the footer. */
typedef struct {
    rt_ipc_span span;       /* In the file. */
    rt_ipc_span page_zones; /* From the start of `span`, like all spans of the chunk. */
    size_t page_rows;
    rt_bytes nodes;
    rt_bytes zone;
} rt_ipc_chunk;

/* Fails the input unless the chunk lies within `body`. */
void rt_ipc_index_get_chunk(rt_in *in, rt_ipc_span body, rt_ipc_chunk *chunk, rt_digest *digest);

/* One column of a chunk's tree. They are stored with parents first. */
typedef struct {
    uint64_t length;
    rt_ipc_span buffers[RT_IPC_ROLES];
} rt_ipc_node;

/* Fails the input unless the buffers lie within the chunk, and have the sizes that `type` needs. */
rt_ipc_node rt_ipc_index_get_node(rt_in *in, const rt_ipc_chunk *chunk, const rt_type *type);

#endif
