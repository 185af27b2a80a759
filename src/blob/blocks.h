/* The checksums that let a part of a managed payload be checked without reading the rest. */
#ifndef RT_BLOB_BLOCKS_H
#define RT_BLOB_BLOCKS_H

#include "base/codec.h"
#include "blob/descriptor.h"
#include "storage/storage.h"

/* Sums a payload that is given in pieces of any size. It starts zeroed. */
typedef struct {
    rt_buf sums; /* Of the blocks before the last. */
    uint32_t last;
    uint64_t size;
} rt_block_summer;

void rt_block_summer_add(rt_block_summer *summer, rt_bytes piece);
/* Unless `status` is a failure, sets the descriptor's `sums`, in `arena`. Releases the summer. */
ramet_status rt_block_summer_end(rt_block_summer *summer, ramet_status status, rt_arena *arena,
                                 rt_descriptor *blob, ramet_error *err);

/* Reads a range of a managed payload from its `file`, and checks each block that it touches. */
ramet_status rt_blocks_read(rt_file *file, const rt_descriptor *blob, uint64_t offset, void *dst,
                            size_t len, ramet_error *err);

#endif
