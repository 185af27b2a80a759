#include "blob/blocks.h"

#include "blob/source.h"

void rt_block_summer_add(rt_block_summer *summer, rt_bytes piece) {
    while (piece.len > 0) {
        size_t used = summer->size % RT_BLOCK_BYTES;
        if (used == 0 && summer->size > 0) {
            rt_put_u32(&summer->sums, summer->last);
            summer->last = 0;
        }
        size_t len = RT_MIN(piece.len, RT_BLOCK_BYTES - used);
        summer->last = rt_crc32(summer->last, piece.data, len);
        summer->size += len;
        piece = (rt_bytes){piece.data + len, piece.len - len};
    }
}

ramet_status rt_block_summer_end(rt_block_summer *summer, ramet_status status, rt_arena *arena,
                                 rt_descriptor *blob, ramet_error *err) {
    if (status == RAMET_OK && summer->size > RT_BLOCK_BYTES) {
        rt_put_u32(&summer->sums, summer->last);
        rt_bytes sums = rt_buf_bytes(&summer->sums);
        sums.data = summer->sums.failed ? NULL : (const uint8_t *)rt_arena_copy(arena, sums);
        if (sums.data) blob->sums = sums;
        if (!sums.data) status = rt_no_memory(err);
    }
    rt_buf_release(&summer->sums);
    return status;
}

/* `pieces` are whole blocks from `start` on. A payload of one block has only its digest. */
static ramet_status check(const rt_descriptor *blob, uint64_t start, const rt_range pieces[3],
                          ramet_error *err) {
    if (blob->size <= RT_BLOCK_BYTES) {
        rt_hasher hasher;
        rt_hasher_start(&hasher);
        for (size_t i = 0; i < 3; i++) rt_hasher_add(&hasher, pieces[i].dst, pieces[i].len);
        return rt_blob_confirm(blob, rt_hasher_digest(&hasher), err);
    }
    rt_block_summer found = {0};
    for (size_t i = 0; i < 3; i++)
        rt_block_summer_add(&found, (rt_bytes){pieces[i].dst, pieces[i].len});
    rt_put_u32(&found.sums, found.last);
    ramet_status status = rt_buf_status(&found.sums, err);
    size_t first = start / RT_BLOCK_BYTES * sizeof found.last;
    if (status == RAMET_OK &&
        (first + found.sums.len > blob->sums.len ||
         memcmp(blob->sums.data + first, found.sums.data, found.sums.len) != 0)) {
        status = rt_blob_damaged(blob, err);
    }
    rt_buf_release(&found.sums);
    return status;
}

ramet_status rt_blocks_read(rt_file *file, const rt_descriptor *blob, uint64_t offset, void *dst,
                            size_t len, ramet_error *err) {
    if (len == 0) return RAMET_OK;
    uint64_t end = offset + len;
    size_t before = offset % RT_BLOCK_BYTES;
    size_t after = RT_MIN(-end % RT_BLOCK_BYTES, blob->size - end);
    uint8_t *margins = rt_malloc(before + after);
    if (!margins) return rt_no_memory(err);
    rt_range pieces[3] = {{blob->position + offset - before, before, margins},
                          {blob->position + offset, len, dst},
                          {blob->position + end, after, margins + before}};
    ramet_status status = rt_file_read_ranges(file, pieces + !before, 1 + !!before + !!after, err);
    if (status == RAMET_OK) status = check(blob, offset - before, pieces, err);
    rt_free(margins);
    return status;
}
