/* The compression libraries behind one call each way. Thread-safe. */
#ifndef RT_FORMAT_COMPRESS_H
#define RT_FORMAT_COMPRESS_H

#include "base/codec.h"

typedef enum {
    RT_CODEC_NONE,
    RT_CODEC_SNAPPY,
    RT_CODEC_LZ4_RAW,
    RT_CODEC_ZSTD,
    /* These are only read. */
    RT_CODEC_GZIP,
    RT_CODEC_BROTLI,
    RT_CODEC_LZ4_FRAME,
    RT_CODEC_LZ4_HADOOP /* Parquet's old LZ4: Hadoop's framing, or a raw block. */
} rt_codec;

/* Appends the compressed form of `src` to `out`. */
ramet_status rt_compress(rt_codec codec, rt_bytes src, rt_buf *out, ramet_error *err);
/* RAMET_CORRUPT unless `src` gives exactly `len` bytes. */
ramet_status rt_decompress(rt_codec codec, rt_bytes src, void *dst, size_t len, ramet_error *err);
/* Whether `src` could give `len` bytes at all. Ask before allocating what a file claims. */
bool rt_decompress_plausible(rt_codec codec, rt_bytes src, uint64_t len);

#endif
