/* Decoding anyone's record batch. */
#ifndef RT_FORMAT_IPC_BATCH_H
#define RT_FORMAT_IPC_BATCH_H

#include "arrow/column.h"
#include "format/ipc/flatbuffer.h"

typedef struct {
    rt_fb_table table; /* The RecordBatch. */
    rt_buffer body;
    /* The present entries of each dictionary, or NULL, starting with the first that the batch
     * meets; see format/ipc/schema.h. */
    rt_column *const *dictionaries;
} rt_ipc_batch;

/* A column of the struct `type`, whose fields are those of the batch. Trusts nothing. */
ramet_status rt_ipc_batch_decode(const rt_ipc_batch *batch, const rt_type *type, rt_column **out,
                                 ramet_error *err);

#endif
