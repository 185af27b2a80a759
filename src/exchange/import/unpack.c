/* libarchive unpacks all but gzip, whose checksum it does not check. */
#include "exchange/import/unpack.h"

#include <archive.h>
#include <zlib.h>

#include "base/env.h"

enum { BLOCK_BYTES = 1 << 16, MAX_REMOTE_BYTES = 8 << 20, MAX_DEFLATE_RATIO = 1032 };

typedef struct {
    const char *magic;
    const char *name;
    int (*support)(struct archive *archive); /* NULL for gzip. */
} codec;

static const codec CODECS[] = {{"\x1f\x8b", "gzip", NULL},
                               {"\x28\xb5\x2f\xfd", "Zstandard", archive_read_support_filter_zstd},
                               {"\x50\x2a\x4d\x18", "Zstandard", archive_read_support_filter_zstd},
                               {"BZh", "bzip2", archive_read_support_filter_bzip2},
                               {"\3757zXZ", "xz", archive_read_support_filter_xz},
                               {"\x04\x22\x4d\x18", "LZ4", archive_read_support_filter_lz4}};

struct rt_unpacker {
    rt_object object;
    rt_file *file;
    uint64_t size;
    uint64_t position; /* Of the next read. */
    bool shown;
    rt_buf block;
    rt_bytes packed; /* The part of `block` that was not used yet. */
    rt_bytes rest;   /* What rt_unpacker_read() has left over. */
    const codec *codec;
    bool ended;

    z_stream gzip;
    bool in_member;
    uint8_t *inflated;

    struct archive *archive;
    ramet_status status; /* Of a read that it asked for. */
    ramet_error error;
};

static void destroy(void *object) {
    rt_unpacker *stream = object;
    if (stream->archive) archive_read_free(stream->archive);
    inflateEnd(&stream->gzip);
    rt_free(stream->inflated);
    rt_buf_release(&stream->block);
    rt_unref(stream->file);
}

/* Reads on if `packed` is empty. Requests start small, since often only the start is wanted. */
static ramet_status fetch(rt_unpacker *stream, ramet_error *err) {
    if (stream->packed.len > 0) return RAMET_OK;
    uint64_t step = stream->file->remote ? RT_MIN(stream->position * 3, MAX_REMOTE_BYTES) : 0;
    size_t len = RT_MIN(stream->size - stream->position, RT_MAX(step, BLOCK_BYTES));
    uint8_t *room = rt_buf_room(&stream->block, len);
    if (!room) return rt_no_memory(err);
    ramet_status status = stream->file->ops->read(stream->file, stream->position, len, room, err);
    if (status != RAMET_OK) return status;
    stream->position += len;
    stream->packed = (rt_bytes){room, len};
    return stream->shown ? rt_progress("reading", stream->position, stream->size, err) : RAMET_OK;
}

static ramet_status next_packed(rt_unpacker *stream, rt_bytes *out, ramet_error *err) {
    ramet_status status = fetch(stream, err);
    *out = stream->packed;
    stream->packed.len = 0;
    return status;
}

static ramet_status damaged(const rt_unpacker *stream, ramet_error *err) {
    if (stream->status != RAMET_OK)
        return rt_fail(err, stream->status, "%s", stream->error.message);
    return rt_fail(err, RAMET_INVALID, "the %s data is cut short or damaged", stream->codec->name);
}

/* Files that were joined have several members, and tapes pad the last with zeros. */
static ramet_status next_inflated(rt_unpacker *stream, rt_bytes *out, ramet_error *err) {
    z_stream *gzip = &stream->gzip;
    *out = (rt_bytes){stream->inflated, 0};
    while (out->len == 0) {
        ramet_status status = fetch(stream, err);
        if (status != RAMET_OK) return status;
        if (!stream->in_member && (stream->packed.len == 0 || stream->packed.data[0] != 0x1f))
            break;
        gzip->next_in = (uint8_t *)stream->packed.data;
        gzip->avail_in = (uInt)stream->packed.len;
        gzip->next_out = stream->inflated;
        gzip->avail_out = BLOCK_BYTES;
        int code = inflate(gzip, Z_NO_FLUSH);
        if (code == Z_MEM_ERROR) return rt_no_memory(err);
        if (code != Z_OK && code != Z_STREAM_END) return damaged(stream, err);
        stream->packed = (rt_bytes){gzip->next_in, gzip->avail_in};
        out->len = BLOCK_BYTES - gzip->avail_out;
        stream->in_member = code == Z_OK;
        if (!stream->in_member) inflateReset(gzip);
    }
    return RAMET_OK;
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **block) {
    (void)archive;
    rt_unpacker *stream = context;
    rt_bytes bytes;
    stream->status = next_packed(stream, &bytes, &stream->error);
    *block = bytes.data;
    return stream->status == RAMET_OK ? (la_ssize_t)bytes.len : ARCHIVE_FATAL;
}

static ramet_status open_archive(rt_unpacker *stream, ramet_error *err) {
    struct archive *archive = stream->archive = archive_read_new();
    if (!archive) return rt_no_memory(err);
    /* With a warning, it would run another program instead. */
    if (stream->codec->support(archive) != ARCHIVE_OK)
        return rt_fail(err, RAMET_UNSUPPORTED, "libarchive here lacks %s", stream->codec->name);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    struct archive_entry *entry;
    int code = archive_read_open(archive, stream, NULL, feed_archive, NULL);
    if (code == ARCHIVE_OK) code = archive_read_next_header(archive, &entry);
    stream->ended = code == ARCHIVE_EOF;
    bool sound = code == ARCHIVE_OK || code == ARCHIVE_EOF;
    return sound && archive_filter_count(archive) > 1 ? RAMET_OK : damaged(stream, err);
}

static ramet_status next_unpacked(rt_unpacker *stream, rt_bytes *out, ramet_error *err) {
    *out = (rt_bytes){0};
    ramet_status status = stream->archive ? RAMET_OK : open_archive(stream, err);
    if (status != RAMET_OK || stream->ended) return status;
    const void *data;
    size_t len;
    la_int64_t offset;
    int code = archive_read_data_block(stream->archive, &data, &len, &offset);
    stream->ended = code == ARCHIVE_EOF;
    if (code == ARCHIVE_OK) *out = (rt_bytes){data, len};
    return code == ARCHIVE_OK || stream->ended ? RAMET_OK : damaged(stream, err);
}

static const codec *find_codec(rt_bytes head) {
    for (const codec *known = CODECS; known < CODECS + RT_COUNT(CODECS); known++) {
        size_t len = strlen(known->magic);
        if (head.len <= len || memcmp(head.data, known->magic, len) != 0) continue;
        /* Text may start with those three letters too. A block or the end follows them. */
        bool is_text =
            *known->magic == 'B' && (head.len < 8 || (memcmp(head.data + 4, "1AY&", 4) != 0 &&
                                                      memcmp(head.data + 4, "\x17rE8", 4) != 0));
        return is_text ? NULL : known;
    }
    return NULL;
}

ramet_status rt_unpacker_open(const rt_place *place, const char *label, bool shown,
                              rt_unpacker **out, ramet_error *err) {
    rt_unpacker *stream = rt_object_new(sizeof *stream, destroy);
    if (!stream) return rt_no_memory(err);
    stream->shown = shown;
    ramet_status status = rt_place_open(place, label, &stream->file, err);
    if (status == RAMET_OK) status = stream->file->ops->size(stream->file, &stream->size, err);
    if (status == RAMET_OK) status = fetch(stream, err);
    stream->codec = find_codec(stream->packed);
    if (stream->codec && !stream->codec->support) {
        stream->inflated = rt_malloc(BLOCK_BYTES);
        if (!stream->inflated || inflateInit2(&stream->gzip, MAX_WBITS + 16) != Z_OK)
            status = rt_no_memory(err);
    }
    if (status == RAMET_OK) *out = rt_ref(stream);
    rt_unref(stream);
    return status;
}

ramet_status rt_unpacker_next(rt_unpacker *stream, rt_bytes *out, ramet_error *err) {
    if (!stream->codec) return next_packed(stream, out, err);
    return (stream->codec->support ? next_unpacked : next_inflated)(stream, out, err);
}

ramet_status rt_unpacker_read(rt_unpacker *stream, void *dst, size_t len, size_t *got,
                              ramet_error *err) {
    rt_bytes *rest = &stream->rest;
    for (*got = 0; *got < len;) {
        ramet_status status = rest->len ? RAMET_OK : rt_unpacker_next(stream, rest, err);
        if (status != RAMET_OK || rest->len == 0) return status;
        size_t step = RT_MIN(len - *got, rest->len);
        memcpy((uint8_t *)dst + *got, rest->data, step);
        *rest = (rt_bytes){rest->data + step, rest->len - step};
        *got += step;
    }
    return RAMET_OK;
}

uint64_t rt_unpacker_skip(rt_unpacker *stream, uint64_t len) {
    if (stream->codec || stream->packed.len > 0) return 0;
    len = RT_MIN(len, stream->size - stream->position);
    stream->position += len;
    return len;
}

uint64_t rt_unpacker_bound(const rt_unpacker *stream) {
    if (!stream->codec) return stream->size;
    return stream->codec->support ? UINT64_MAX : stream->size * MAX_DEFLATE_RATIO;
}
