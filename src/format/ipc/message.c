#include "format/ipc/message.h"

enum { MESSAGE_VERSION, MESSAGE_KIND, MESSAGE_HEADER, MESSAGE_BODY_BYTES };

size_t rt_ipc_message_start(rt_buf *metadata, rt_ipc_kind kind, uint64_t body_bytes) {
    rt_fb_field fields[] = {rt_fb_scalar(2, RT_IPC_V5), rt_fb_scalar(1, kind), rt_fb_link(true),
                            rt_fb_scalar(8, (int64_t)body_bytes)};
    rt_fb_start(metadata);
    rt_fb_put_table(metadata, 0, fields, RT_COUNT(fields));
    return fields[MESSAGE_HEADER].at;
}

ramet_status rt_ipc_message_frame(const rt_buf *metadata, uint64_t position, rt_buf *out,
                                  ramet_error *err) {
    if (metadata->failed) return rt_no_memory(err);
    size_t padding = -(position + 8 + metadata->len) % RT_IPC_ALIGNMENT;
    if (metadata->len + padding > INT32_MAX - 8) {
        return rt_fail(err, RAMET_INVALID, "the metadata of an Arrow message is over 2 GiB");
    }
    rt_put_u32(out, RT_IPC_MARKER);
    rt_put_u32(out, (uint32_t)(metadata->len + padding));
    rt_put(out, metadata->data, metadata->len);
    rt_put_zeros(out, padding);
    return rt_buf_status(out, err);
}

ramet_status rt_ipc_metadata_status(const rt_fb *metadata, ramet_error *err) {
    return metadata->failed ? rt_fail(err, RAMET_CORRUPT, "the Arrow metadata is damaged")
                            : RAMET_OK;
}

ramet_status rt_ipc_message_parse(rt_fb *metadata, rt_ipc_message *out, ramet_error *err) {
    rt_fb_table root = rt_fb_root(metadata);
    int64_t version = rt_fb_int(root, MESSAGE_VERSION, 2, 0);
    rt_ipc_message message = {rt_fb_int(root, MESSAGE_KIND, 1, 0),
                              rt_fb_child(root, MESSAGE_HEADER),
                              (uint64_t)rt_fb_int(root, MESSAGE_BODY_BYTES, 8, 0)};
    if (!message.header.at) metadata->failed = true;
    ramet_status status = rt_ipc_metadata_status(metadata, err);
    if (status != RAMET_OK) return status;
    if (version < RT_IPC_V4 || version > RT_IPC_V5) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "Arrow metadata version %" PRId64 " is not supported, only 4 and 5",
                       version + 1);
    }
    *out = message;
    return RAMET_OK;
}
