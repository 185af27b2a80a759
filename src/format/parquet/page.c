/* Opening pages, and walking their levels. */
#include "format/parquet/page.h"

#include "base/hash.h"

static ramet_status bad_levels(ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "the levels of a page are cut off or malformed");
}

/* Checks the body, and gives what follows its first `plain_bytes`, decompressed. */
static ramet_status inflate(const rt_pq_page *page, size_t plain_bytes, bool compressed,
                            rt_buffer *memory, rt_in *out, ramet_error *err) {
    const rt_pq_page_header *header = &page->header;
    if (RT_PQ_HAS(header, RT_PQ_HEADER_CRC) &&
        rt_crc32(0, page->body.data, page->body.len) != (uint32_t)header->crc) {
        return rt_fail(err, RAMET_CORRUPT, "a page does not match its checksum");
    }
    if (plain_bytes > page->body.len || plain_bytes > (size_t)header->raw_bytes) {
        return bad_levels(err);
    }
    rt_bytes stored = {page->body.data + plain_bytes, page->body.len - plain_bytes};
    size_t len = (size_t)header->raw_bytes - plain_bytes;
    *out = rt_in_of(stored);
    if (!compressed || page->codec == RT_CODEC_NONE) return RAMET_OK;
    out->len = 0;
    if (len == 0) return RAMET_OK;
    if (!rt_decompress_plausible(page->codec, stored, len)) {
        return rt_fail(err, RAMET_CORRUPT, "a page of %zu bytes claims to hold %zu", stored.len,
                       len);
    }
    memory->len = 0;
    ramet_status status = rt_buffer_resize(memory, len, err);
    if (status != RAMET_OK) return status;
    *out = (rt_in){memory->data, len, false};
    return rt_decompress(page->codec, stored, memory->data, len, err);
}

static ramet_status finish_dictionary(const rt_pq_node *leaf, bool as_column,
                                      rt_pq_dictionary *dictionary, ramet_error *err) {
    const rt_pq_values *values = &dictionary->values;
    ramet_status status = rt_pq_dictionary_locate(dictionary, &leaf->storage, err);
    if (status != RAMET_OK || !as_column) return status;
    /* Raising values without gaps never writes to their buffers, so those can be shared. */
    rt_pq_values shared = {values->count, rt_buffer_slice(&values->items, 0, values->items.len),
                           rt_buffer_slice(&values->bytes, 0, values->bytes.len)};
    status = rt_pq_column_of(leaf, &shared, &dictionary->column, err);
    rt_pq_values_release(&shared);
    return status;
}

ramet_status rt_pq_dictionary_read(const rt_pq_node *leaf, const rt_pq_page *page, bool as_column,
                                   rt_pq_dictionary **out, ramet_error *err) {
    int64_t encoding = page->header.detail.encoding;
    if (page->header.kind != RT_PQ_DICTIONARY_PAGE ||
        (encoding != RT_PQ_PLAIN && encoding != RT_PQ_PLAIN_DICTIONARY)) {
        return rt_fail(err, RAMET_CORRUPT, "a dictionary page is malformed");
    }
    rt_pq_cursor cursor = {.leaf = leaf, .encoding = RT_PQ_PLAIN};
    rt_pq_rows rows = {0};
    rt_pq_dictionary *dictionary = NULL;
    ramet_status status = inflate(page, 0, true, &cursor.inflated, &cursor.in, err);
    if (status == RAMET_OK) {
        status = rt_pq_decode(&cursor, (size_t)page->header.detail.count, true, &rows, err);
    }
    if (status == RAMET_OK) status = rt_pq_dictionary_new(&dictionary, err);
    if (status == RAMET_OK) {
        dictionary->values = rows.values;
        rows.values = (rt_pq_values){0};
        status = finish_dictionary(leaf, as_column, dictionary, err);
    }
    if (status == RAMET_OK) *out = rt_ref(dictionary);
    rt_unref(dictionary);
    rt_pq_rows_release(&rows);
    rt_pq_cursor_release(&cursor);
    return status;
}

static rt_pq_levels levels_of(rt_bytes bytes, uint8_t max, bool legacy) {
    return (rt_pq_levels){{.in = rt_in_of(bytes), .width = rt_pq_bit_width(max)}, legacy};
}

/* Takes one kind of levels off the front of a version 1 page. */
static rt_pq_levels take_levels(rt_in *in, int64_t encoding, uint8_t max, size_t count) {
    if (max == 0) return (rt_pq_levels){0};
    bool legacy = encoding == RT_PQ_BIT_PACKED;
    if (!legacy && encoding != RT_PQ_RLE) rt_in_fail(in);
    size_t len = legacy ? rt_bit_bytes(count * rt_pq_bit_width(max)) : rt_get_u32(in);
    return levels_of(rt_get(in, len), max, legacy);
}

ramet_status rt_pq_cursor_open(rt_pq_cursor *cursor, const rt_pq_node *leaf, const rt_pq_page *page,
                               ramet_error *err) {
    const struct rt_pq_page_detail *detail = &page->header.detail;
    bool v2 = page->header.kind == RT_PQ_DATA_PAGE_V2;
    size_t rep_bytes = v2 ? (size_t)detail->rep_bytes : 0;
    size_t def_bytes = v2 ? (size_t)detail->def_bytes : 0;
    bool compressed = !v2 || !RT_PQ_HAS(detail, RT_PQ_V2_COMPRESSED) || detail->compressed;
    ramet_status status =
        inflate(page, rep_bytes + def_bytes, compressed, &cursor->inflated, &cursor->in, err);
    if (status != RAMET_OK) return status;
    size_t count = (size_t)detail->count;
    if (v2) {
        const uint8_t *levels = page->body.data;
        cursor->rep_levels = levels_of((rt_bytes){levels, rep_bytes}, leaf->rep, false);
        cursor->def_levels = levels_of((rt_bytes){levels + rep_bytes, def_bytes}, leaf->def, false);
    } else {
        cursor->rep_levels = take_levels(&cursor->in, detail->rep_encoding, leaf->rep, count);
        cursor->def_levels = take_levels(&cursor->in, detail->def_encoding, leaf->def, count);
        if (cursor->in.failed) return bad_levels(err);
    }
    cursor->leaf = leaf;
    cursor->levels_left = count;
    cursor->window_at = cursor->window_end = 0;
    cursor->encoding = detail->encoding;
    return rt_pq_decoder_open(cursor, err);
}

void rt_pq_cursor_release(rt_pq_cursor *cursor) {
    rt_buffer_release(&cursor->inflated);
    rt_buf_release(&cursor->previous);
}

static bool read_levels(rt_pq_levels *levels, size_t count, uint8_t max, uint8_t *dst) {
    rt_pq_rle *rle = &levels->rle;
    for (size_t i = 0; levels->legacy && i < count; i++) {
        dst[i] = 0;
        for (unsigned k = 0; k < rle->width; k++, rle->position++) {
            unsigned bit = rle->in.data[rle->position / 8] >> (7 - rle->position % 8) & 1;
            dst[i] = (uint8_t)(dst[i] << 1 | bit);
        }
    }
    if (!levels->legacy && !rt_pq_rle_read(rle, count, 1, dst)) return false;
    uint8_t highest = 0;
    for (size_t i = 0; i < count; i++) highest = RT_MAX(highest, dst[i]);
    return highest <= max;
}

static bool fill_window(rt_pq_cursor *cursor) {
    const rt_pq_node *leaf = cursor->leaf;
    size_t count = RT_MIN(cursor->levels_left, RT_PQ_LEVEL_WINDOW);
    cursor->levels_left -= count;
    cursor->window_at = 0;
    cursor->window_end = count;
    if (leaf->def == 0) memset(cursor->def, 0, count);
    return (leaf->def == 0 || read_levels(&cursor->def_levels, count, leaf->def, cursor->def)) &&
           (leaf->rep == 0 || read_levels(&cursor->rep_levels, count, leaf->rep, cursor->rep));
}

/* How many levels of the window lie before the start of the row after the next `*wanted`. */
static size_t levels_of_rows(const rt_pq_cursor *cursor, size_t *wanted) {
    const uint8_t *rep = cursor->rep + cursor->window_at;
    size_t count = cursor->window_end - cursor->window_at;
    size_t rows = cursor->leaf->rep ? rt_pq_count_equal(rep, count, 0) : count;
    if (rows <= *wanted) {
        *wanted -= rows;
        return count;
    }
    size_t end = *wanted;
    if (cursor->leaf->rep) {
        const uint8_t *start = memchr(rep, 0, count);
        for (size_t i = 0; i < *wanted; i++) {
            start = memchr(start + 1, 0, count - (size_t)(start + 1 - rep));
        }
        end = (size_t)(start - rep);
    }
    *wanted = 0;
    return end;
}

ramet_status rt_pq_cursor_move(rt_pq_cursor *cursor, size_t *wanted, bool keep, rt_pq_rows *rows,
                               ramet_error *err) {
    const rt_pq_node *leaf = cursor->leaf;
    if (rows->stride) {
        size_t count = RT_MIN(*wanted, cursor->levels_left / rows->stride);
        *wanted -= count;
        cursor->levels_left -= count * rows->stride;
        return rt_pq_decode(cursor, count * rows->stride, keep, rows, err);
    }
    size_t values = 0;
    while (!rt_pq_cursor_done(cursor)) {
        if (cursor->window_at == cursor->window_end && !fill_window(cursor)) return bad_levels(err);
        size_t at = cursor->window_at;
        size_t count = levels_of_rows(cursor, wanted);
        values += rt_pq_count_equal(cursor->def + at, count, leaf->def);
        if (keep) rt_put(&rows->def, cursor->def + at, count);
        if (keep && leaf->rep) rt_put(&rows->rep, cursor->rep + at, count);
        if (rows->def.failed || rows->rep.failed) return rt_no_memory(err);
        cursor->window_at += count;
        if (cursor->window_at < cursor->window_end) break;
    }
    return rt_pq_decode(cursor, values, keep, rows, err);
}
