#include "format/ipc/fetch.h"

enum { BLOCK = RT_IPC_CHECKED_BYTES, CHECK_STEP_BYTES = 8 << 20, LOCAL_RANGES = 4 };

rt_range rt_ipc_cover(const rt_ipc_source *source, rt_ipc_span span) {
    uint64_t first = span.offset / BLOCK * BLOCK;
    uint64_t end = (span.offset + span.len + BLOCK - 1) / BLOCK * BLOCK;
    return (rt_range){first, RT_MIN(end, source->size) - first, NULL};
}

static ramet_status compare_checksums(const rt_ipc_source *source, const rt_range *range,
                                      ramet_error *err) {
    for (size_t done = 0; done < range->len; done += BLOCK) {
        uint64_t offset = range->offset + done;
        uint32_t crc = rt_crc32(0, (uint8_t *)range->dst + done, RT_MIN(BLOCK, range->len - done));
        if (crc != rt_load32(source->checksums + offset / BLOCK * sizeof crc)) {
            return rt_fail(err, RAMET_CORRUPT,
                           "%s is damaged: the block at byte %" PRIu64 " fails its checksum",
                           source->file->name, offset);
        }
    }
    return RAMET_OK;
}

/* Reads ranges of whole blocks into one new buffer, and points each range into it. */
static ramet_status load(const rt_ipc_source *source, rt_range *ranges, size_t count,
                         rt_buffer *out, ramet_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += ranges[i].len;
    rt_buffer blocks;
    ramet_status status = rt_buffer_new(total, &blocks, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0, at = 0; i < count; at += ranges[i++].len) ranges[i].dst = blocks.data + at;
    status = rt_file_read_ranges(source->file, ranges, count, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++)
        status = compare_checksums(source, &ranges[i], err);
    if (status == RAMET_OK) {
        *out = blocks;
    } else {
        rt_buffer_release(&blocks);
    }
    return status;
}

ramet_status rt_ipc_preload(rt_ipc_fetcher *fetcher, ramet_error *err) {
    rt_range range = rt_ipc_cover(fetcher->source, fetcher->chunk);
    return load(fetcher->source, &range, 1, &fetcher->preloaded, err);
}

ramet_status rt_ipc_check_blocks(const rt_ipc_source *source, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (uint64_t offset = 0; offset < source->size && status == RAMET_OK;
         offset += CHECK_STEP_BYTES) {
        rt_range range = rt_ipc_cover(source, (rt_ipc_span){offset, CHECK_STEP_BYTES});
        rt_buffer blocks = {0};
        status = load(source, &range, 1, &blocks, err);
        rt_buffer_release(&blocks);
    }
    return status;
}

static rt_ipc_span span_of(uint64_t base, rt_ipc_run run, rt_ipc_items items) {
    if (!items.width)
        return (rt_ipc_span){base + run.first / 8, rt_bit_bytes(run.first % 8 + run.count)};
    return (rt_ipc_span){base + run.first * items.width, (run.count + items.extra) * items.width};
}

/* Gives the number of ranges, which is at most that of the runs. */
static size_t plan(const rt_ipc_source *source, uint64_t base, rt_ipc_runs runs, rt_ipc_items items,
                   rt_range *ranges) {
    size_t count = 0;
    for (size_t i = 0; i < runs.count; i++) {
        rt_range next = rt_ipc_cover(source, span_of(base, runs.items[i], items));
        if (count && next.offset <= ranges[count - 1].offset + ranges[count - 1].len) {
            ranges[count - 1].len = next.offset + next.len - ranges[count - 1].offset;
        } else {
            ranges[count++] = next;
        }
    }
    return count;
}

static void copy_out(const rt_range *range, uint64_t base, rt_ipc_runs runs, rt_ipc_items items,
                     uint8_t *dst) {
    size_t done = 0;
    for (size_t i = 0; i < runs.count; i++) {
        rt_ipc_span span = span_of(base, runs.items[i], items);
        while (span.offset >= range->offset + range->len) range++;
        const uint8_t *src = (uint8_t *)range->dst + (span.offset - range->offset);
        if (items.width) {
            memcpy(dst + done, src, span.len);
            done += span.len;
        } else {
            rt_bits_copy(dst, done, src, runs.items[i].first % 8, runs.items[i].count);
            done += runs.items[i].count;
        }
    }
}

ramet_status rt_ipc_fetch(const rt_ipc_fetcher *fetcher, uint64_t offset, rt_ipc_runs runs,
                          rt_ipc_items items, rt_buffer *out, ramet_error *err) {
    if (!runs.count) return rt_buffer_new(0, out, err);
    uint64_t base = fetcher->chunk.offset + offset;
    rt_range local[LOCAL_RANGES];
    rt_range *ranges = local;
    rt_buffer blocks = {0};
    ramet_status status = RAMET_OK;
    if (fetcher->preloaded.len) {
        local[0] = rt_ipc_cover(fetcher->source, fetcher->chunk);
        local[0].dst = fetcher->preloaded.data;
    } else {
        if (runs.count > LOCAL_RANGES) ranges = rt_malloc_array(runs.count, sizeof *ranges);
        if (!ranges) return rt_no_memory(err);
        status = load(fetcher->source, ranges, plan(fetcher->source, base, runs, items, ranges),
                      &blocks, err);
    }

    size_t len = items.width ? (runs.total + runs.count * items.extra) * items.width
                             : rt_bit_bytes(runs.total);
    rt_ipc_span first = span_of(base, runs.items[0], items);
    /* The blocks serve as the result only where they would keep little else alive. */
    bool in_place = runs.count == 1 && (items.width || runs.items[0].first % 8 == 0) &&
                    blocks.len && len >= blocks.len - blocks.len / 4;
    if (status == RAMET_OK && in_place) {
        *out = rt_buffer_slice(&blocks, first.offset - ranges[0].offset, len);
    } else if (status == RAMET_OK) {
        status = items.width ? rt_buffer_new(len, out, err) : rt_buffer_zeroed(len, out, err);
        if (status == RAMET_OK) copy_out(ranges, base, runs, items, out->data);
    }
    rt_buffer_release(&blocks);
    if (ranges != local) rt_free(ranges);
    return status;
}
