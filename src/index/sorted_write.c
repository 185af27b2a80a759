/* Writes a sorted file, in one pass. */
#include "index/sorted.h"

enum { WRITE_BYTES = 256 << 10, VARINT_BYTES = 10 };

ramet_status rt_sorted_filter(rt_sorted_writer *writer, size_t bloom_keys, ramet_error *err) {
    if (bloom_keys == 0) return RAMET_OK;
    size_t lines = bloom_keys * RT_BLOOM_BITS_PER_KEY / (8 * RT_BLOOM_LINE_BYTES) + 1;
    writer->bloom = (rt_bloom){rt_calloc(lines, RT_BLOOM_LINE_BYTES), (uint32_t)lines};
    return writer->bloom.lines ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_sorted_start(rt_sorted_writer *writer, rt_staging *staging, rt_file_kind kind,
                             size_t value_bytes, size_t bloom_keys, ramet_error *err) {
    *writer = (rt_sorted_writer){.value_bytes = value_bytes};
    ramet_status status = rt_sorted_filter(writer, bloom_keys, err);
    if (status != RAMET_OK) return status;
    return rt_staging_create(staging, kind, &writer->file, &writer->sink, err);
}

static ramet_status flush(rt_sorted_writer *writer, ramet_error *err) {
    size_t len = writer->out.len;
    writer->out.len = writer->page_start = 0;
    return len ? writer->sink->ops->write(writer->sink, writer->out.data, len, err) : RAMET_OK;
}

static ramet_status close_page(rt_sorted_writer *writer, rt_bytes fence, ramet_error *err) {
    rt_buf *out = &writer->out;
    uint16_t restarts = (writer->page_entries + RT_SORTED_RESTART - 1) / RT_SORTED_RESTART;
    size_t table_bytes = (restarts + 1) * sizeof restarts;
    if (!rt_buf_room(out, table_bytes)) return rt_no_memory(err);
    /* The table goes first, where a reader gets it with the cache line of the page's header. */
    uint8_t *page = out->data + writer->page_start;
    memmove(page + table_bytes, page, out->len - writer->page_start);
    memcpy(mempcpy(page, &restarts, sizeof restarts), writer->restarts, restarts * sizeof restarts);
    out->len += table_bytes;
    size_t len = out->len - writer->page_start;
    rt_put_varint(&writer->directory, len);
    rt_put_u64(&writer->directory, rt_hash64(page, len, 0));
    rt_put_bytes(&writer->directory, fence);
    writer->page_count++;
    writer->page_entries = 0;
    writer->page_start = out->len;
    return out->len < WRITE_BYTES ? RAMET_OK : flush(writer, err);
}

static void add_hashes(rt_sorted_writer *writer) {
    for (size_t i = 0; i < writer->hash_count; i++) rt_bloom_add(writer->bloom, writer->hashes[i]);
    writer->hash_count = 0;
}

static uint8_t *put_length(uint8_t *dst, size_t len) {
    for (; len >= 0x80; len >>= 7) *dst++ = (uint8_t)(len | 0x80);
    *dst++ = (uint8_t)len;
    return dst;
}

ramet_status rt_sorted_add(rt_sorted_writer *writer, rt_bytes key, rt_bytes value,
                           ramet_error *err) {
    size_t shared = rt_bytes_shared(writer->last, key);
    if (writer->out.len - writer->page_start >= RT_SORTED_PAGE_BYTES) {
        rt_bytes fence = shared + 1 < key.len ? (rt_bytes){key.data, shared + 1} : writer->last;
        ramet_status status = close_page(writer, fence, err);
        if (status != RAMET_OK) return status;
    }
    if (writer->page_entries % RT_SORTED_RESTART == 0) {
        writer->restarts[writer->page_entries / RT_SORTED_RESTART] =
            (uint16_t)(writer->out.len - writer->page_start);
        shared = 0;
    }
    size_t suffix = key.len - shared;
    uint8_t *dst = rt_buf_room(&writer->out, suffix + value.len + 3 * VARINT_BYTES);
    if (!dst) return rt_no_memory(err);
    dst = put_length(put_length(dst, shared), suffix);
    if (suffix) rt_copy_short(dst, key.data + shared, suffix);
    dst += suffix;
    if (!writer->value_bytes) dst = put_length(dst, value.len);
    rt_copy_short(dst, value.data, value.len);
    writer->out.len = (size_t)(dst - writer->out.data) + value.len;
    writer->page_entries++;
    writer->last = key;
    if (writer->bloom.count) {
        if (writer->hash_count == RT_COUNT(writer->hashes)) add_hashes(writer);
        uint64_t hash = writer->hashes[writer->hash_count++] = rt_bloom_hash(key);
        __builtin_prefetch(rt_bloom_line(writer->bloom, hash), 1);
    }
    return RAMET_OK;
}

ramet_status rt_sorted_end_page(rt_sorted_writer *writer, ramet_error *err) {
    return writer->page_entries ? close_page(writer, writer->last, err) : RAMET_OK;
}

ramet_status rt_sorted_cut(rt_sorted_writer *writer, rt_file_kind kind, rt_bytes header,
                           rt_buf *footer, ramet_error *err) {
    ramet_status status = rt_sorted_end_page(writer, err);
    if (status == RAMET_OK) status = flush(writer, err);
    if (status != RAMET_OK) return status;
    add_hashes(writer);
    rt_put(footer, writer->bloom.lines, (size_t)writer->bloom.count * RT_BLOOM_LINE_BYTES);
    rt_put_varint(footer, writer->value_bytes);
    rt_put_bytes(footer, header);
    rt_put_varint(footer, writer->page_count);
    rt_put(footer, writer->directory.data, writer->directory.len);
    rt_put_u32(footer, writer->bloom.count);
    rt_put_u8(footer, (uint8_t)kind);
    rt_put_u8(footer, RT_SORTED_VERSION);
    rt_free(writer->bloom.lines);
    writer->bloom = (rt_bloom){0};
    writer->page_count = writer->directory.len = writer->last.len = 0;
    return footer->failed || writer->directory.failed ? rt_no_memory(err) : RAMET_OK;
}

ramet_status rt_sorted_finish(rt_sorted_writer *writer, rt_bytes header, rt_sidecar *out,
                              ramet_error *err) {
    rt_buf *footer = &writer->out;
    ramet_status status = rt_sorted_cut(writer, writer->file.kind, header, footer, err);
    if (status != RAMET_OK) return status;
    if (footer->len > UINT32_MAX) return rt_fail(err, RAMET_INVALID, "an index is too large");
    writer->file.fingerprint =
        (rt_fingerprint){writer->sink->size + footer->len, (uint32_t)footer->len,
                         rt_hash128(footer->data, footer->len)};
    status = flush(writer, err);
    if (status == RAMET_OK) status = writer->sink->ops->finish(writer->sink, err);
    if (status == RAMET_OK) *out = (rt_sidecar){.file = writer->file};
    return status;
}

void rt_sorted_release(rt_sorted_writer *writer) {
    rt_unref(writer->sink);
    rt_buf_release(&writer->out);
    rt_buf_release(&writer->directory);
    rt_free(writer->bloom.lines);
}
