/* The messages of Arrow IPC: their numbers from Message.fbs and File.fbs, and their framing. */
#ifndef RT_FORMAT_IPC_MESSAGE_H
#define RT_FORMAT_IPC_MESSAGE_H

#include "format/ipc/flatbuffer.h"

#define RT_IPC_MAGIC "ARROW1"
#define RT_IPC_MARKER 0xffffffffU

enum { RT_IPC_MAGIC_BYTES = 6, RT_IPC_ALIGNMENT = 64, RT_IPC_V4 = 3, RT_IPC_V5 = 4 };

typedef enum { RT_IPC_SCHEMA = 1, RT_IPC_DICTIONARY, RT_IPC_BATCH } rt_ipc_kind;

/* The fields of the tables RecordBatch, DictionaryBatch and Footer. */
enum { RT_BATCH_LENGTH, RT_BATCH_NODES, RT_BATCH_BUFFERS, RT_BATCH_COMPRESSION, RT_BATCH_VARIADIC };
enum { RT_ENTRIES_ID, RT_ENTRIES_DATA, RT_ENTRIES_IS_DELTA };
enum { RT_FOOTER_VERSION, RT_FOOTER_SCHEMA, RT_FOOTER_DICTIONARIES, RT_FOOTER_BATCHES };

/* Bytes of the structs FieldNode and Buffer, which are two 64-bit integers, of Block, and of a
 * string view. */
enum { RT_IPC_PAIR_BYTES = 16, RT_IPC_BLOCK_BYTES = 24, RT_IPC_VIEW_BYTES = 16 };

/* Starts a Message in the empty `metadata`. Gives the position to link its header from. */
size_t rt_ipc_message_start(rt_buf *metadata, rt_ipc_kind kind, uint64_t body_bytes);
/* Appends `metadata` with its framing, padded for a message that begins at `position`. */
ramet_status rt_ipc_message_frame(const rt_buf *metadata, uint64_t position, rt_buf *out,
                                  ramet_error *err);

typedef struct {
    int64_t kind;
    rt_fb_table header;
    uint64_t body_bytes;
} rt_ipc_message;

ramet_status rt_ipc_message_parse(rt_fb *metadata, rt_ipc_message *out, ramet_error *err);
/* RAMET_CORRUPT if anything read from `metadata` was out of bounds. */
ramet_status rt_ipc_metadata_status(const rt_fb *metadata, ramet_error *err);

#endif
