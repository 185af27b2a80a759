#include "format/compress.h"

#include <brotli/decode.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/limits.h"

enum { ZSTD_LEVEL = 1, SPARE_SLOTS = 64 };

/* Contexts cost more to make than a small page does to decode, so idle ones are kept. The slots
 * need no lock, which also keeps them sound across fork(). */
typedef struct {
    _Atomic(void *) slots[SPARE_SLOTS];
    void (*destroy)(void *context);
} spares;

static void free_zstd_encoder(void *context) { ZSTD_freeCCtx(context); }
static void free_zstd_decoder(void *context) { ZSTD_freeDCtx(context); }
static void free_inflater(void *context) { libdeflate_free_decompressor(context); }

static spares zstd_encoders = {.destroy = free_zstd_encoder};
static spares zstd_decoders = {.destroy = free_zstd_decoder};
static spares inflaters = {.destroy = free_inflater};

static void *take_spare(spares *pool) {
    for (size_t i = 0; i < SPARE_SLOTS; i++) {
        if (!atomic_load_explicit(&pool->slots[i], memory_order_relaxed)) continue;
        void *context = atomic_exchange(&pool->slots[i], NULL);
        if (context) return context;
    }
    return NULL;
}

static void keep_spare(spares *pool, void *context) {
    for (size_t i = 0; i < SPARE_SLOTS; i++) {
        void *empty = NULL;
        if (atomic_compare_exchange_strong(&pool->slots[i], &empty, context)) return;
    }
    pool->destroy(context);
}

__attribute__((destructor)) static void free_spares(void) {
    spares *pools[] = {&zstd_encoders, &zstd_decoders, &inflaters};
    for (size_t i = 0; i < RT_COUNT(pools); i++) {
        for (void *spare; (spare = take_spare(pools[i]));) pools[i]->destroy(spare);
    }
}

static const struct {
    const char *name;
    uint64_t ratio; /* No input of the format grows by more. */
} codecs[] = {
    [RT_CODEC_NONE] = {"uncompressed", 1}, [RT_CODEC_SNAPPY] = {"Snappy", 22},
    [RT_CODEC_LZ4_RAW] = {"LZ4", 255},     [RT_CODEC_ZSTD] = {"zstd", 1 << 15},
    [RT_CODEC_GZIP] = {"gzip", 1032},      [RT_CODEC_BROTLI] = {"Brotli", 1 << 23},
    [RT_CODEC_LZ4_FRAME] = {"LZ4", 255},   [RT_CODEC_LZ4_HADOOP] = {"LZ4", 255},
};

/* Each encoder gives the length that it wrote, or 0 if memory ran out. */

static size_t encode_snappy(rt_bytes src, rt_buf *out) {
    size_t len = snappy_max_compressed_length(src.len);
    char *dst = (char *)rt_buf_room(out, len);
    return dst && snappy_compress((const char *)src.data, src.len, dst, &len) == SNAPPY_OK ? len
                                                                                           : 0;
}

static size_t encode_lz4(rt_bytes src, rt_buf *out) {
    int room = LZ4_compressBound((int)src.len);
    char *dst = (char *)rt_buf_room(out, (size_t)room);
    return dst ? (size_t)LZ4_compress_default((const char *)src.data, dst, (int)src.len, room) : 0;
}

static size_t encode_zstd(rt_bytes src, rt_buf *out) {
    size_t room = ZSTD_compressBound(src.len);
    uint8_t *dst = rt_buf_room(out, room);
    if (!dst) return 0;
    ZSTD_CCtx *context = take_spare(&zstd_encoders);
    if (!context) context = ZSTD_createCCtx();
    if (!context) return 0;
    size_t len = ZSTD_compressCCtx(context, dst, room, src.data, src.len, ZSTD_LEVEL);
    keep_spare(&zstd_encoders, context);
    return ZSTD_isError(len) ? 0 : len;
}

ramet_status rt_compress(rt_codec codec, rt_bytes src, rt_buf *out, ramet_error *err) {
    if (!src.len) src = rt_str("");
    if (codec == RT_CODEC_NONE) {
        rt_put(out, src.data, src.len);
        return rt_buf_status(out, err);
    }
    if (src.len > (codec == RT_CODEC_LZ4_RAW ? LZ4_MAX_INPUT_SIZE : RT_MAX_PAGE_BYTES)) {
        return rt_fail(err, RAMET_INVALID, "%zu bytes are too many for one %s block", src.len,
                       codecs[codec].name);
    }
    size_t len;
    switch (codec) {
    case RT_CODEC_SNAPPY: len = encode_snappy(src, out); break;
    case RT_CODEC_LZ4_RAW: len = encode_lz4(src, out); break;
    case RT_CODEC_ZSTD: len = encode_zstd(src, out); break;
    default:
        return rt_fail(err, RAMET_UNSUPPORTED, "this form of %s is only read", codecs[codec].name);
    }
    if (!len) return rt_no_memory(err);
    out->len += len;
    return RAMET_OK;
}

/* The decoders leave the message to rt_decompress(). */

static ramet_status verdict(bool whole) { return whole ? RAMET_OK : RAMET_CORRUPT; }

static ramet_status decode_snappy(rt_bytes src, uint8_t *dst, size_t len) {
    size_t got = len;
    return verdict(snappy_uncompress((const char *)src.data, src.len, (char *)dst, &got) ==
                       SNAPPY_OK &&
                   got == len);
}

static ramet_status decode_lz4(rt_bytes src, uint8_t *dst, size_t len) {
    if (src.len > INT32_MAX || len > INT32_MAX) return RAMET_CORRUPT;
    return verdict(LZ4_decompress_safe((const char *)src.data, (char *)dst, (int)src.len,
                                       (int)len) == (int)len);
}

/* Blocks that each start with two big-endian lengths: decoded, then encoded. */
static ramet_status decode_hadoop(rt_bytes src, uint8_t *dst, size_t len) {
    rt_in in = rt_in_of(src);
    size_t done = 0;
    while (in.len) {
        size_t decoded = __builtin_bswap32(rt_get_u32(&in));
        rt_bytes block = rt_get(&in, __builtin_bswap32(rt_get_u32(&in)));
        if (in.failed || decoded > len - done ||
            decode_lz4(block, dst + done, decoded) != RAMET_OK) {
            return decode_lz4(src, dst, len);
        }
        done += decoded;
    }
    return done == len ? RAMET_OK : decode_lz4(src, dst, len);
}

static ramet_status decode_lz4_frame(rt_bytes src, uint8_t *dst, size_t len) {
    LZ4F_dctx *context;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
        return RAMET_NO_MEMORY;
    size_t wanted = 0;
    while (src.len) {
        size_t used = src.len;
        size_t made = len;
        wanted = LZ4F_decompress(context, dst, &made, src.data, &used, NULL);
        if (LZ4F_isError(wanted) || (!used && !made)) break;
        src = (rt_bytes){src.data + used, src.len - used};
        dst += made;
        len -= made;
    }
    LZ4F_freeDecompressionContext(context);
    return verdict(!wanted && !src.len && !len);
}

static ramet_status decode_zstd(rt_bytes src, uint8_t *dst, size_t len) {
    ZSTD_DCtx *context = take_spare(&zstd_decoders);
    if (!context) context = ZSTD_createDCtx();
    if (!context) return RAMET_NO_MEMORY;
    size_t got = ZSTD_decompressDCtx(context, dst, len, src.data, src.len);
    keep_spare(&zstd_decoders, context);
    return ZSTD_getErrorCode(got) == ZSTD_error_memory_allocation ? RAMET_NO_MEMORY
                                                                  : verdict(got == len);
}

/* A gzip file may have several members. */
static ramet_status decode_gzip(rt_bytes src, uint8_t *dst, size_t len) {
    struct libdeflate_decompressor *context = take_spare(&inflaters);
    if (!context) context = libdeflate_alloc_decompressor();
    if (!context) return RAMET_NO_MEMORY;
    size_t used;
    size_t made;
    while (src.len && libdeflate_gzip_decompress_ex(context, src.data, src.len, dst, len, &used,
                                                    &made) == LIBDEFLATE_SUCCESS) {
        src = (rt_bytes){src.data + used, src.len - used};
        dst += made;
        len -= made;
    }
    keep_spare(&inflaters, context);
    return verdict(!src.len && !len);
}

static ramet_status decode_brotli(rt_bytes src, uint8_t *dst, size_t len) {
    size_t got = len;
    return verdict(BrotliDecoderDecompress(src.len, src.data, &got, dst) ==
                       BROTLI_DECODER_RESULT_SUCCESS &&
                   got == len);
}

static ramet_status decode_none(rt_bytes src, uint8_t *dst, size_t len) {
    if (src.len == len) rt_copy(dst, src.data, len);
    return verdict(src.len == len);
}

ramet_status rt_decompress(rt_codec codec, rt_bytes src, void *dst, size_t len, ramet_error *err) {
    static ramet_status (*const decoders[])(rt_bytes src, uint8_t * dst, size_t len) = {
        [RT_CODEC_NONE] = decode_none,           [RT_CODEC_SNAPPY] = decode_snappy,
        [RT_CODEC_LZ4_RAW] = decode_lz4,         [RT_CODEC_ZSTD] = decode_zstd,
        [RT_CODEC_GZIP] = decode_gzip,           [RT_CODEC_BROTLI] = decode_brotli,
        [RT_CODEC_LZ4_FRAME] = decode_lz4_frame, [RT_CODEC_LZ4_HADOOP] = decode_hadoop,
    };
    /* Some writers store nothing at all for an empty block. */
    if (!src.len && !len) return RAMET_OK;
    uint8_t nowhere;
    ramet_status status = src.len ? decoders[codec](src, len ? dst : &nowhere, len) : RAMET_CORRUPT;
    if (status == RAMET_NO_MEMORY) return rt_no_memory(err);
    if (status == RAMET_OK) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT, "a block of %s data is damaged: it does not give %zu bytes",
                   codecs[codec].name, len);
}

bool rt_decompress_plausible(rt_codec codec, rt_bytes src, uint64_t len) {
    if (codec == RT_CODEC_NONE) return len == src.len;
    if (len > RT_MAX_PAGE_BYTES || len > RT_MIN(src.len, UINT32_MAX) * codecs[codec].ratio)
        return false;
    if (codec != RT_CODEC_ZSTD || !len) return true;
    /* A lone frame that states its size settles the matter. */
    unsigned long long stated = ZSTD_getFrameContentSize(src.data, src.len);
    if (stated == len || stated == ZSTD_CONTENTSIZE_UNKNOWN) return true;
    return stated < len && ZSTD_findFrameCompressedSize(src.data, src.len) < src.len;
}
