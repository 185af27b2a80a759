#include "format/ipc/body.h"

#include "format/ipc/message.h"
#include "format/ipc/schema.h"

enum { VIEW_INLINE_BYTES = 12, VIEW_PREFIX_BYTES = 4, VIEW_WINDOW_BYTES = 1 << 30 };

void rt_ipc_own_buffers(const rt_column *column, rt_buffer out[RT_IPC_ROLES]) {
    const rt_type *type = column->type;
    size_t rows = column->length;
    size_t wanted[RT_IPC_ROLES] = {column->null_count ? rt_bit_bytes(rows) : 0};
    switch (type->layout) {
    case RT_LAYOUT_BITS: wanted[RT_IPC_VALUES] = rt_bit_bytes(rows); break;
    case RT_LAYOUT_FIXED:
    case RT_LAYOUT_DICTIONARY: wanted[RT_IPC_VALUES] = rows * type->width; break;
    case RT_LAYOUT_BYTES:
    case RT_LAYOUT_LIST:
        wanted[RT_IPC_OFFSETS] = (rows + 1) * type->width;
        wanted[RT_IPC_VALUES] = column->values.len;
        break;
    default: break;
    }
    out[RT_IPC_VALIDITY] = column->validity;
    out[RT_IPC_OFFSETS] = column->offsets;
    out[RT_IPC_VALUES] = column->values;
    for (size_t i = 0; i < RT_IPC_ROLES; i++) out[i].len = RT_MIN(out[i].len, wanted[i]);
}

uint64_t rt_ipc_body_place(rt_ipc_body *body, const rt_buffer *buffer) {
    if (!buffer->len) return body->size;
    uintptr_t key[] = {(uintptr_t)buffer->data, buffer->len};
    bool added = false;
    uint64_t *offset = rt_map_insert(&body->placed, (rt_bytes){(uint8_t *)key, sizeof key}, &added);
    if (!offset ||
        (added && !rt_vec_push(&body->pieces, rt_buffer_slice(buffer, 0, buffer->len)))) {
        body->failed = true;
        return body->size;
    }
    if (added) {
        *offset = body->size;
        body->size += buffer->len + -buffer->len % RT_IPC_ALIGNMENT;
    }
    return *offset;
}

static void put_pair(rt_buf *out, uint64_t first, uint64_t second) {
    rt_put_u64(out, first);
    rt_put_u64(out, second);
}

static void add_buffer(rt_ipc_body *body, const rt_buffer *buffer) {
    put_pair(&body->buffers, rt_ipc_body_place(body, buffer), buffer->len);
}

/* A view's offset has 31 bits, so the values are offered as windows that start a gibibyte apart. */
static ramet_status add_views(rt_ipc_body *body, const rt_column *column, const rt_buffer *values,
                              ramet_error *err) {
    rt_buffer views;
    ramet_status status = rt_buffer_zeroed(column->length * RT_IPC_VIEW_BYTES, &views, err);
    if (status != RAMET_OK) return status;
    for (size_t row = 0; row < column->length; row++) {
        rt_bytes item = rt_column_item(column, row);
        uint8_t *view = views.data + row * RT_IPC_VIEW_BYTES;
        if (item.len > INT32_MAX)
            status = rt_fail(err, RAMET_INVALID, "a value of a view type is over 2 GiB");
        rt_store32(view, (uint32_t)item.len);
        if (item.len <= VIEW_INLINE_BYTES) {
            memcpy(view + 4, item.data, item.len);
            continue;
        }
        size_t start = rt_column_offset(column, row);
        memcpy(view + 4, item.data, VIEW_PREFIX_BYTES);
        rt_store32(view + 8, (uint32_t)(start / VIEW_WINDOW_BYTES));
        rt_store32(view + 12, (uint32_t)(start % VIEW_WINDOW_BYTES));
    }
    add_buffer(body, &views);
    rt_buffer_release(&views);

    uint64_t offset = rt_ipc_body_place(body, values);
    size_t windows = 0;
    for (size_t start = 0; start < values->len; start += VIEW_WINDOW_BYTES, windows++) {
        put_pair(&body->buffers, offset + start, values->len - start);
    }
    rt_put_u64(&body->variadic, windows);
    return status;
}

static ramet_status add_indices(rt_ipc_body *body, const rt_column *column, rt_ipc_walk *walk,
                                ramet_error *err) {
    rt_buffer indices;
    ramet_status status = walk->indices(walk->context, walk->number, column, &indices, err);
    if (status != RAMET_OK) return status;
    walk->number += rt_ipc_dictionary_count(column->type);
    add_buffer(body, &indices);
    rt_buffer_release(&indices);
    return RAMET_OK;
}

ramet_status rt_ipc_body_add(rt_ipc_body *body, const rt_column *column, rt_ipc_walk *walk,
                             ramet_error *err) {
    const rt_type *type = column->type;
    rt_buffer own[RT_IPC_ROLES];
    rt_ipc_own_buffers(column, own);
    put_pair(&body->nodes, column->length, column->null_count);
    if (type->layout == RT_LAYOUT_NULL) return RAMET_OK;
    add_buffer(body, &own[RT_IPC_VALIDITY]);
    if (type->id == RT_DICTIONARY) return add_indices(body, column, walk, err);
    if (rt_is_view(type->id)) return add_views(body, column, &own[RT_IPC_VALUES], err);
    if (type->layout == RT_LAYOUT_BYTES || type->layout == RT_LAYOUT_LIST)
        add_buffer(body, &own[RT_IPC_OFFSETS]);
    if (type->layout == RT_LAYOUT_BITS || type->layout == RT_LAYOUT_FIXED ||
        type->layout == RT_LAYOUT_BYTES) {
        add_buffer(body, &own[RT_IPC_VALUES]);
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = rt_ipc_body_add(body, column->children[i], walk, err);
    }
    return status;
}

void rt_ipc_body_describe(const rt_ipc_body *body, size_t rows, rt_buf *metadata, size_t from) {
    rt_fb_field fields[] = {
        [RT_BATCH_LENGTH] = rt_fb_scalar(8, (int64_t)rows),
        [RT_BATCH_NODES] = rt_fb_link(true),
        [RT_BATCH_BUFFERS] = rt_fb_link(true),
        [RT_BATCH_VARIADIC] = rt_fb_link(body->variadic.len),
    };
    rt_fb_put_table(metadata, from, fields, RT_COUNT(fields));
    rt_fb_put_structs(metadata, fields[RT_BATCH_NODES].at, rt_buf_bytes(&body->nodes),
                      RT_IPC_PAIR_BYTES);
    rt_fb_put_structs(metadata, fields[RT_BATCH_BUFFERS].at, rt_buf_bytes(&body->buffers),
                      RT_IPC_PAIR_BYTES);
    if (body->variadic.len) {
        rt_fb_put_structs(metadata, fields[RT_BATCH_VARIADIC].at, rt_buf_bytes(&body->variadic),
                          sizeof(uint64_t));
    }
}

ramet_status rt_ipc_body_status(const rt_ipc_body *body, ramet_error *err) {
    bool failed =
        body->failed || body->nodes.failed || body->buffers.failed || body->variadic.failed;
    return failed ? rt_no_memory(err) : RAMET_OK;
}

void rt_ipc_body_release(rt_ipc_body *body) {
    for (size_t i = 0; i < body->pieces.count; i++) rt_buffer_release(&body->pieces.items[i]);
    rt_free(body->pieces.items);
    rt_map_release(&body->placed);
    rt_buf_release(&body->nodes);
    rt_buf_release(&body->buffers);
    rt_buf_release(&body->variadic);
    *body = (rt_ipc_body){0};
}
