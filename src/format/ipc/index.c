#include "format/ipc/index.h"

#include "arrow/digest.h"
#include "format/ipc/zones.h"

enum { PAGE_BYTES = 16 << 10, MAX_PAGE_ROWS = 1 << 13 };
#define MAX_NODE_ROWS ((uint64_t)1 << 48)

ramet_status rt_ipc_summarize(const rt_column *column, rt_ipc_summary *summary, ramet_error *err) {
    size_t row_bytes = column->type->id == RT_DICTIONARY ? column->type->width
                                                         : rt_column_bytes(column) / column->length;
    summary->page_rows = MAX_PAGE_ROWS;
    while (summary->page_rows > 1 && summary->page_rows * row_bytes > PAGE_BYTES)
        summary->page_rows /= 2;
    ramet_status status = rt_column_digest(column, &summary->digest, err);
    if (status != RAMET_OK) return status;
    return rt_ipc_zones_encode(column, summary->page_rows, &summary->zone, &summary->page_zones,
                               err);
}

void rt_ipc_summary_release(rt_ipc_summary *summary) {
    rt_buf_release(&summary->zone);
    rt_buf_release(&summary->page_zones);
}

static void put_span(rt_buf *out, uint64_t offset, uint64_t len) {
    rt_put_varint(out, len);
    if (len) rt_put_varint(out, offset);
}

static rt_ipc_span get_span(rt_in *in, uint64_t limit) {
    rt_ipc_span span = {.len = rt_get_varint(in)};
    if (span.len) span.offset = rt_get_varint(in);
    if (span.offset > limit || span.len > limit - span.offset || span.offset % 8) rt_in_fail(in);
    return in->failed ? (rt_ipc_span){0} : span;
}

static void put_nodes(rt_ipc_body *body, uint64_t start, const rt_column *column, rt_buf *out) {
    rt_buffer own[RT_IPC_ROLES];
    rt_ipc_own_buffers(column, own);
    rt_put_varint(out, column->length);
    for (size_t i = 0; i < RT_IPC_ROLES; i++)
        put_span(out, rt_ipc_body_place(body, &own[i]) - start, own[i].len);
    for (size_t i = 0; i < column->type->child_count; i++)
        put_nodes(body, start, column->children[i], out);
}

ramet_status rt_ipc_index_put_chunk(rt_ipc_body *body, uint64_t start, const rt_column *column,
                                    const rt_ipc_summary *summary, rt_buf *out, ramet_error *err) {
    rt_buffer zones;
    ramet_status status = rt_buffer_new(summary->page_zones.len, &zones, err);
    if (status != RAMET_OK) return status;
    rt_copy(zones.data, summary->page_zones.data, zones.len);
    rt_buf nodes = {0};
    put_nodes(body, start, column, &nodes);
    uint64_t zones_at = rt_ipc_body_place(body, &zones);
    /* A chunk is read by itself, so it shares no bytes with the next. */
    rt_map_release(&body->placed);
    body->placed = (rt_map){0};

    rt_put(out, &summary->digest, sizeof summary->digest);
    put_span(out, start, body->size - start);
    put_span(out, zones_at - start, zones.len);
    rt_put_varint(out, summary->page_rows);
    rt_put_bytes(out, rt_buf_bytes(&nodes));
    rt_put_bytes(out, rt_buf_bytes(&summary->zone));
    status = nodes.failed ? rt_no_memory(err) : rt_buf_status(out, err);
    rt_buf_release(&nodes);
    rt_buffer_release(&zones);
    return status;
}

void rt_ipc_index_get_chunk(rt_in *in, rt_ipc_span body, rt_ipc_chunk *chunk, rt_digest *digest) {
    rt_get_into(in, digest, sizeof *digest);
    chunk->span = get_span(in, body.len);
    chunk->span.offset += body.offset;
    chunk->page_zones = get_span(in, chunk->span.len);
    chunk->page_rows = rt_get_varint(in);
    chunk->nodes = rt_get_bytes(in);
    chunk->zone = rt_get_bytes(in);
    if (!chunk->page_rows || chunk->page_rows > UINT32_MAX) rt_in_fail(in);
}

static bool holds_items(uint64_t len, uint64_t count, size_t width) {
    uint64_t needed;
    return !__builtin_mul_overflow(count, width, &needed) && len == needed;
}

static bool sizes_fit(const rt_ipc_node *node, const rt_type *type) {
    uint64_t rows = node->length;
    uint64_t validity = node->buffers[RT_IPC_VALIDITY].len;
    uint64_t values = node->buffers[RT_IPC_VALUES].len;
    if (rows > MAX_NODE_ROWS || (validity && validity != rt_bit_bytes(rows))) return false;
    switch (type->layout) {
    case RT_LAYOUT_BITS: return values == rt_bit_bytes(rows);
    case RT_LAYOUT_FIXED:
    case RT_LAYOUT_DICTIONARY: return holds_items(values, rows, type->width);
    case RT_LAYOUT_BYTES:
    case RT_LAYOUT_LIST:
        return !rows || holds_items(node->buffers[RT_IPC_OFFSETS].len, rows + 1, type->width);
    default: return true;
    }
}

rt_ipc_node rt_ipc_index_get_node(rt_in *in, const rt_ipc_chunk *chunk, const rt_type *type) {
    rt_ipc_node node = {.length = rt_get_varint(in)};
    for (size_t i = 0; i < RT_IPC_ROLES; i++) node.buffers[i] = get_span(in, chunk->span.len);
    if (!sizes_fit(&node, type)) rt_in_fail(in);
    return node;
}
