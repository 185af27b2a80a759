/* Going through a payload's bytes in bounded memory, wherever they are. */
#ifndef RT_BLOB_SOURCE_H
#define RT_BLOB_SOURCE_H

#include "blob/bases.h"
#include "blob/blocks.h"

/* Bytes that can be read again: a range of `file`, or without one, of `data`. */
typedef struct {
    rt_file *file;
    const uint8_t *data;
    uint64_t position;
    uint64_t size;
} rt_extent;

static inline rt_extent rt_extent_of(rt_bytes bytes) {
    return (rt_extent){.data = bytes.data, .size = bytes.len};
}

/* Where a stored payload lies. The caller drops `out->file`. */
ramet_status rt_extent_open(const rt_bases *bases, const rt_descriptor *blob, rt_extent *out,
                            ramet_error *err);
/* Sets the extent to a range of its file that a user gave; `size` may be RAMET_TO_END. `whole` says
 * whether that is all of the file, and may be NULL. */
ramet_status rt_extent_narrow(rt_extent *extent, uint64_t position, uint64_t size, bool *whole,
                              ramet_error *err);
ramet_status rt_extent_read(const rt_extent *extent, uint64_t offset, void *dst, size_t len,
                            ramet_error *err);
ramet_status rt_extent_equal(const rt_extent *a, const rt_extent *b, bool *equal, ramet_error *err);

/* Bytes that are read once, in order: from `read` if it is set, and otherwise from `extent`. */
typedef struct {
    rt_extent extent;
    ramet_read_fn read;
    void *context;
    bool text;               /* They must be UTF-8. */
    rt_buf *buffer;          /* What was read and not yet used. It starts empty. */
    rt_block_summer *summer; /* If set, it is given what is drained. */
    uint64_t taken;
    bool ended;
} rt_source;

/* Reads until the buffer holds `bytes`, or the source has ended. */
ramet_status rt_source_fill(rt_source *source, uint64_t bytes, ramet_error *err);
/* Passes all the rest through `sink`, which may be NULL. `taken` is then the size. */
ramet_status rt_source_drain(rt_source *source, rt_sink *sink, rt_digest *digest, ramet_error *err);

/* RAMET_INVALID, for a payload of a text column that goes wrong at `offset`. */
ramet_status rt_blob_not_text(uint64_t offset, ramet_error *err);
/* RAMET_CORRUPT, for a managed payload that fails a check. */
ramet_status rt_blob_damaged(const rt_descriptor *blob, ramet_error *err);
/* RAMET_CORRUPT unless a managed payload that was read has its descriptor's digest. */
ramet_status rt_blob_confirm(const rt_descriptor *blob, rt_digest found, ramet_error *err);
/* Passes a stored payload through `sink`, which may be NULL, and confirms its digest. */
ramet_status rt_blob_copy(const rt_bases *bases, const rt_descriptor *blob, rt_sink *sink,
                          ramet_error *err);

#endif
