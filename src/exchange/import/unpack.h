/* A file as a stream of bytes. It may be compressed with gzip, Zstandard, bzip2, xz or LZ4. */
#ifndef RT_EXCHANGE_IMPORT_UNPACK_H
#define RT_EXCHANGE_IMPORT_UNPACK_H

#include "exchange/import/tree.h"

/* An rt_object. */
typedef struct rt_unpacker rt_unpacker;

/* With `shown`, reading reports its progress. */
ramet_status rt_unpacker_open(const rt_place *place, const char *label, bool shown,
                              rt_unpacker **out, ramet_error *err);
/* The next bytes, which are valid until the next call. None at the end. */
ramet_status rt_unpacker_next(rt_unpacker *stream, rt_bytes *out, ramet_error *err);
/* Gives fewer than `len` bytes only at the end. */
ramet_status rt_unpacker_read(rt_unpacker *stream, void *dst, size_t len, size_t *got,
                              ramet_error *err);
/* Passes over up to `len` bytes if that takes no reading, and gives how many. */
uint64_t rt_unpacker_skip(rt_unpacker *stream, uint64_t len);
/* The most bytes that the stream could hold. */
uint64_t rt_unpacker_bound(const rt_unpacker *stream);

#endif
