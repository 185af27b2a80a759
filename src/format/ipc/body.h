/* The body of a record batch being written: shared buffers, and the metadata that locates them. */
#ifndef RT_FORMAT_IPC_BODY_H
#define RT_FORMAT_IPC_BODY_H

#include "arrow/column.h"
#include "base/map.h"

/* All zero is empty. A failed allocation is remembered, for rt_ipc_body_status(). */
typedef struct {
    RT_VEC(rt_buffer) pieces; /* Each is padded to RT_IPC_ALIGNMENT in the file. */
    uint64_t size;
    rt_map placed; /* From a piece's address and length to its offset. */
    rt_buf nodes;
    rt_buf buffers;
    rt_buf variadic;
    bool failed;
} rt_ipc_body;

enum { RT_IPC_VALIDITY, RT_IPC_OFFSETS, RT_IPC_VALUES, RT_IPC_ROLES };

/* Borrows a column's own buffers, without any spare bytes at their ends. */
void rt_ipc_own_buffers(const rt_column *column, rt_buffer out[RT_IPC_ROLES]);

/* Shares `buffer` and gives its offset. Placing it again gives the same one, until `placed` is
 * released. */
uint64_t rt_ipc_body_place(rt_ipc_body *body, const rt_buffer *buffer);

/* Deals with the entries of dictionary `number`, and gives the indices to write for `column`. */
typedef ramet_status (*rt_ipc_indices_fn)(void *context, size_t number, const rt_column *column,
                                          rt_buffer *indices, ramet_error *err);

typedef struct {
    rt_ipc_indices_fn indices;
    void *context;
    size_t number; /* Of the next dictionary; see format/ipc/schema.h. */
} rt_ipc_walk;

/* Adds the nodes and buffers of a column, as Arrow lays them out. */
ramet_status rt_ipc_body_add(rt_ipc_body *body, const rt_column *column, rt_ipc_walk *walk,
                             ramet_error *err);
/* Adds the RecordBatch table to `metadata`. */
void rt_ipc_body_describe(const rt_ipc_body *body, size_t rows, rt_buf *metadata, size_t from);
ramet_status rt_ipc_body_status(const rt_ipc_body *body, ramet_error *err);
void rt_ipc_body_release(rt_ipc_body *body);

#endif
