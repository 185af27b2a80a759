#include "blob/source.h"

#include "base/env.h"
#include "base/text.h"

/* A local piece stays in the processor's cache from its read to its write. */
enum { LOCAL_PIECE_BYTES = 512 << 10, REMOTE_PIECE_BYTES = 16 << 20, UTF8_LONGEST = 4 };

static size_t piece_bytes(const rt_extent *extent) {
    return extent->file && extent->file->remote ? REMOTE_PIECE_BYTES : LOCAL_PIECE_BYTES;
}

ramet_status rt_extent_open(const rt_bases *bases, const rt_descriptor *blob, rt_extent *out,
                            ramet_error *err) {
    rt_extent extent = rt_extent_of(blob->data);
    ramet_status status = rt_descriptor_check(blob, err);
    if (status == RAMET_OK && blob->kind != RT_BLOB_INLINE) {
        extent = (rt_extent){.position = blob->position, .size = blob->size};
        status = rt_bases_open(bases, blob->base, blob->path, blob->kind == RT_BLOB_EXTERNAL,
                               &extent.file, err);
    }
    if (status == RAMET_OK) *out = extent;
    return status;
}

ramet_status rt_extent_narrow(rt_extent *extent, uint64_t position, uint64_t size, bool *whole,
                              ramet_error *err) {
    uint64_t total;
    ramet_status status = extent->file->ops->size(extent->file, &total, err);
    if (status != RAMET_OK) return status;
    if (position > total || (size != RAMET_TO_END && size > total - position)) {
        return rt_fail(err, RAMET_INVALID,
                       "the range at %" PRIu64 " runs past the end of %s, which has %" PRIu64
                       " bytes",
                       position, extent->file->name, total);
    }
    extent->position = position;
    extent->size = size == RAMET_TO_END ? total - position : size;
    if (whole) *whole = extent->size == total;
    return RAMET_OK;
}

ramet_status rt_extent_read(const rt_extent *extent, uint64_t offset, void *dst, size_t len,
                            ramet_error *err) {
    if (len == 0) return RAMET_OK;
    if (extent->file)
        return extent->file->ops->read(extent->file, extent->position + offset, len, dst, err);
    memcpy(dst, extent->data + offset, len);
    return RAMET_OK;
}

/* Points at the bytes, in `room` unless they are in memory already. */
static ramet_status view(const rt_extent *extent, uint64_t offset, size_t len, rt_buf *room,
                         const uint8_t **out, ramet_error *err) {
    if (!extent->file) {
        *out = extent->data + offset;
        return RAMET_OK;
    }
    *out = rt_buf_room(room, len);
    return *out ? rt_extent_read(extent, offset, room->data, len, err) : rt_no_memory(err);
}

ramet_status rt_extent_equal(const rt_extent *a, const rt_extent *b, bool *equal,
                             ramet_error *err) {
    rt_buf rooms[2] = {{0}, {0}};
    size_t piece = RT_MAX(piece_bytes(a), piece_bytes(b));
    bool same = a->size == b->size;
    ramet_status status = RAMET_OK;
    for (uint64_t at = 0; status == RAMET_OK && same && at < a->size; at += piece) {
        size_t len = RT_MIN(piece, a->size - at);
        const uint8_t *left;
        const uint8_t *right;
        status = view(a, at, len, &rooms[0], &left, err);
        if (status == RAMET_OK) status = view(b, at, len, &rooms[1], &right, err);
        if (status == RAMET_OK) same = memcmp(left, right, len) == 0;
    }
    rt_buf_release(&rooms[0]);
    rt_buf_release(&rooms[1]);
    if (status == RAMET_OK) *equal = same;
    return status;
}

/* Adds at most `len` bytes to the buffer. */
static ramet_status take(rt_source *source, size_t len, ramet_error *err) {
    len = RT_MIN(len, source->read ? LOCAL_PIECE_BYTES : source->extent.size - source->taken);
    uint8_t *dst = rt_buf_room(source->buffer, len);
    if (!dst) return rt_no_memory(err);
    if (source->read) {
        int64_t got = source->read(source->context, dst, len);
        if (got < 0 || (uint64_t)got > len) {
            return rt_fail(err, RAMET_IO, "the payload's reader failed after %" PRIu64 " bytes",
                           source->taken);
        }
        len = (size_t)got;
        source->ended = got == 0;
    } else {
        ramet_status status = rt_extent_read(&source->extent, source->taken, dst, len, err);
        if (status != RAMET_OK) return status;
        source->ended = source->taken + len == source->extent.size;
    }
    source->buffer->len += len;
    source->taken += len;
    return RAMET_OK;
}

ramet_status rt_source_fill(rt_source *source, uint64_t bytes, ramet_error *err) {
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && !source->ended && source->buffer->len < bytes) {
        status = take(source, bytes - source->buffer->len, err);
    }
    return status;
}

/* Uses the buffer up, but for the start of a character that the next piece completes. */
static ramet_status pass_on(rt_source *source, rt_sink *sink, rt_hasher *hasher, ramet_error *err) {
    rt_buf *buffer = source->buffer;
    size_t len = source->text ? rt_utf8_prefix(rt_buf_bytes(buffer)) : buffer->len;
    size_t left = buffer->len - len;
    if (left >= (source->ended ? 1 : UTF8_LONGEST)) {
        return rt_blob_not_text(source->taken - left, err);
    }
    if (len == 0) return RAMET_OK;
    rt_hasher_add(hasher, buffer->data, len);
    if (source->summer) rt_block_summer_add(source->summer, (rt_bytes){buffer->data, len});
    ramet_status status = sink ? sink->ops->write(sink, buffer->data, len, err) : RAMET_OK;
    memmove(buffer->data, buffer->data + len, left);
    buffer->len = left;
    return status;
}

ramet_status rt_source_drain(rt_source *source, rt_sink *sink, rt_digest *digest,
                             ramet_error *err) {
    rt_hasher hasher;
    rt_hasher_start(&hasher);
    for (;;) {
        ramet_status status = rt_source_fill(source, piece_bytes(&source->extent), err);
        if (status == RAMET_OK) status = pass_on(source, sink, &hasher, err);
        if (status != RAMET_OK) return status;
        if (source->ended) break;
        status = rt_progress("payload", source->taken, source->extent.size, err);
        if (status != RAMET_OK) return status;
    }
    *digest = rt_hasher_digest(&hasher);
    return RAMET_OK;
}

ramet_status rt_blob_not_text(uint64_t offset, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID,
                   "the column holds text, but the payload is not valid UTF-8 at byte %" PRIu64,
                   offset);
}

ramet_status rt_blob_damaged(const rt_descriptor *blob, ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT,
                   "%.*s is damaged: the payload of %" PRIu64 " bytes at %" PRIu64
                   " does not match its digest",
                   (int)RT_MIN(blob->path.len, 400), (const char *)blob->path.data, blob->size,
                   blob->position);
}

ramet_status rt_blob_confirm(const rt_descriptor *blob, rt_digest found, ramet_error *err) {
    if (!rt_blob_is_managed(blob->kind) || rt_digest_equal(blob->digest, found)) return RAMET_OK;
    return rt_blob_damaged(blob, err);
}

ramet_status rt_blob_copy(const rt_bases *bases, const rt_descriptor *blob, rt_sink *sink,
                          ramet_error *err) {
    rt_buf buffer = {0};
    rt_source source = {.buffer = &buffer};
    rt_digest digest;
    ramet_status status = rt_extent_open(bases, blob, &source.extent, err);
    if (status == RAMET_OK) status = rt_source_drain(&source, sink, &digest, err);
    if (status == RAMET_OK) status = rt_blob_confirm(blob, digest, err);
    rt_unref(source.extent.file);
    rt_buf_release(&buffer);
    return status;
}
