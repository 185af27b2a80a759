/* Choosing a leaf's encoding and codec, cutting it into pages at row boundaries, and writing them.
 * A segment's data pages are of version 2, in which levels lie apart and each page says if it is
 * compressed. Portable ones are of version 1, and hold plain values or indices. */
#include "format/parquet/encode.h"

#include "base/hash.h"
#include "base/limits.h"

enum {
    PAGE_BYTES = 8 << 10,
    /* Rows of many numbers are never decoded one by one, so their pages may be larger. */
    VECTOR_PAGE_BYTES = 16 << 10,
    PORTABLE_PAGE_BYTES = 256 << 10, /* Files for others are scanned, and so compress better. */
    PAGE_ROWS = 8192,
    PAGE_LEVELS = 32768,
    DELTA_PAGE_VALUES = 2048, /* A lookup adds up all the deltas before its own. */
    SAMPLE_VALUES = 512,
    MIN_TRIED_VALUES = 16,
    MIN_COMPRESSED_BYTES = 256,
    MIN_ZSTD_SAVING = 1024, /* On each of many pages, because it builds its tables for each. */
    /* The size, in hundredths of the next best, at which each pays for its slower reads. */
    DELTA_PAYS = 80,
    FAST_CODEC_PAYS = 85,
    ZSTD_PAYS = 70,
    ZSTD_PAYS_WITHOUT_REPEATS = 45,
    HAS_REPEATS = 96 /* What the fast codec leaves of a sample that has some. */
};

/* A position in the leaf's rows. */
typedef struct {
    size_t row;
    size_t level;
    size_t value;
    size_t byte;
} mark;

typedef struct {
    const rt_pq_node *leaf;
    rt_pq_rows *rows;
    rt_pq_summary *summary;
    rt_buf *out;
    bool portable;
    size_t page_bytes;
    size_t width; /* Of an item. */
    bool arrays;  /* The items are lengths. */
    unsigned index_bits;
    size_t page_values; /* For values of a fixed width. */
    rt_buf row_levels;  /* The repetition levels of any row with a stride, encoded. */
    rt_buf levels;
    rt_buf values;
    rt_buf body; /* Of a page of version 1. */
    rt_buf packed;
    size_t *seen;      /* For each entry of the dictionary, where its last page ended. */
    rt_pq_values used; /* The entries that a page names. */
} encoder;

static rt_pq_slice slice_between(const encoder *e, mark from, mark to) {
    const rt_pq_values *values = &e->rows->values;
    rt_pq_slice slice = {.count = to.value - from.value};
    if (slice.count == 0) return slice;
    slice.items = values->items.data + from.value * e->width;
    if (e->arrays) slice.bytes = (rt_bytes){values->bytes.data + from.byte, to.byte - from.byte};
    return slice;
}

/* The end of the values that would fill a page from `from`, of which there is at least one. */
static size_t values_end(const encoder *e, mark from) {
    const rt_pq_values *values = &e->rows->values;
    if (!e->arrays) return from.value + e->page_values;
    const uint32_t *lengths = (const uint32_t *)values->items.data;
    size_t end = from.value;
    for (size_t bytes = 0; end < values->count; end++) {
        bytes += (size_t)lengths[end] + 2;
        if (bytes > e->page_bytes) return RT_MAX(end, from.value + 1);
    }
    return end + 1;
}

static mark page_end(const encoder *e, mark from) {
    const rt_pq_rows *rows = e->rows;
    const size_t full = values_end(e, from);
    mark to = from;
    if (rows->stride) {
        size_t count = RT_MAX((RT_MIN(full, rows->values.count) - from.value) / rows->stride, 1);
        to.row += RT_MIN(count, PAGE_ROWS);
        to.level = to.value = to.row * rows->stride;
    }
    while (to.level < rows->def.len && to.value < full && to.row - from.row < PAGE_ROWS &&
           to.level - from.level < PAGE_LEVELS) {
        size_t left = rows->def.len - to.level;
        size_t count = RT_MIN(RT_MIN(left, full - to.value), from.row + PAGE_ROWS - to.row);
        if (e->leaf->rep) {
            const uint8_t *rep = rows->rep.data + to.level;
            const uint8_t *next = memchr(rep + 1, 0, left - 1);
            count = next ? (size_t)(next - rep) : left;
        }
        to.value += rt_pq_count_equal(rows->def.data + to.level, count, e->leaf->def);
        to.row += e->leaf->rep ? 1 : count;
        to.level += count;
    }
    for (size_t i = from.value; e->arrays && i < to.value; i++) {
        to.byte += rt_load32(rows->values.items.data + i * 4);
    }
    return to;
}

static void put_plain_arrays(rt_pq_slice slice, rt_buf *out) {
    for (size_t i = 0, at = 0; i < slice.count; i++) {
        uint32_t len = rt_load32(slice.items + i * 4);
        rt_put_u32(out, len);
        if (len) rt_put(out, slice.bytes.data + at, len);
        at += len;
    }
}

/* The values in the leaf's encoding. Plain ones of a fixed width are not copied. */
static rt_bytes encode_values(encoder *e, rt_pq_slice slice) {
    rt_buf *out = &e->values;
    out->len = 0;
    switch (e->summary->encoding) {
    case RT_PQ_RLE_DICTIONARY:
        rt_put_u8(out, (uint8_t)e->index_bits);
        rt_pq_rle_write(slice.items, 4, slice.count, e->index_bits, out);
        break;
    case RT_PQ_RLE:
        rt_put_u32(out, 0);
        rt_pq_rle_write(slice.items, 1, slice.count, 1, out);
        if (!out->failed) rt_store32(out->data, (uint32_t)out->len - 4);
        break;
    case RT_PQ_DELTA: rt_pq_delta_write(slice.items, e->width, slice.count, out); break;
    case RT_PQ_DELTA_BYTES:
        /* Without prefixes this is DELTA_LENGTH_BYTE_ARRAY behind a few more bytes. Under that
         * name, Spark cuts the values in the wrong places (SPARK-52240). */
        rt_pq_delta_write_zeros(slice.count, out);
        rt_pq_delta_write(slice.items, e->width, slice.count, out);
        rt_put(out, slice.bytes.data, slice.bytes.len);
        break;
    default:
        if (e->arrays) {
            put_plain_arrays(slice, out);
        } else if (e->leaf->storage.physical == RT_PQ_BOOLEAN) {
            rt_pq_pack(slice.items, 1, slice.count, 8 * rt_bit_bytes(slice.count), 1, out);
        } else {
            return (rt_bytes){slice.items, slice.count * e->width};
        }
    }
    return rt_buf_bytes(out);
}

static ramet_status choose_encoding(encoder *e, ramet_error *err) {
    const rt_pq_physical physical = e->leaf->storage.physical;
    const rt_pq_values *values = &e->rows->values;
    rt_pq_summary *summary = e->summary;
    /* fastparquet loses its place at a dictionary page without entries. */
    if (e->portable && e->rows->indices && e->rows->dictionary->values.count == 0) {
        e->rows->indices = false;
    }
    size_t bytes =
        values->bytes.len + (e->arrays && !e->portable ? values->count : values->items.len);
    summary->encoding = RT_PQ_PLAIN;
    if (!e->portable && physical == RT_PQ_BOOLEAN) summary->encoding = RT_PQ_RLE;
    if (!e->portable && e->arrays) summary->encoding = RT_PQ_DELTA_BYTES;
    size_t least_bytes = e->rows->stride > 1 ? VECTOR_PAGE_BYTES : 0;
    e->page_values = RT_MAX(RT_MAX(e->page_bytes, least_bytes) / e->width, 1);
    bool tried =
        !e->rows->indices && physical != RT_PQ_BOOLEAN && values->count >= MIN_TRIED_VALUES;
    if (tried && !e->portable && (physical == RT_PQ_INT32 || physical == RT_PQ_INT64)) {
        size_t count = RT_MIN(values->count, SAMPLE_VALUES + 1);
        const uint8_t *middle = values->items.data + (values->count - count) / 2 * e->width;
        rt_pq_delta_write(middle, e->width, count, &e->values);
        if (e->values.len * 100 < count * e->width * DELTA_PAYS) {
            summary->encoding = RT_PQ_DELTA;
            bytes = e->values.len * values->count / count;
            e->page_values = RT_MIN(PAGE_BYTES * count / (e->values.len + 1), DELTA_PAGE_VALUES);
        }
    }
    /* fastparquet reads a list of plain text as a null. */
    if (e->portable && e->leaf->rep && rt_is_string(e->leaf->type->id) && !e->rows->indices) {
        tried = values->count > 0;
        bytes = SIZE_MAX;
    }
    ramet_status status = tried ? rt_pq_dictionary_try(e->leaf, bytes, e->rows, err) : RAMET_OK;
    if (status != RAMET_OK || !e->rows->indices) return status;
    size_t entries = e->rows->dictionary->values.count;
    summary->encoding = RT_PQ_RLE_DICTIONARY;
    e->arrays = false;
    e->width = 4;
    e->index_bits = entries > 2 ? rt_pq_bit_width(entries - 1) : 1;
    e->page_values = e->page_bytes * 8 / e->index_bits;
    e->seen = rt_calloc(entries, sizeof *e->seen);
    return e->seen ? RAMET_OK : rt_no_memory(err);
}

static ramet_status compress(encoder *e, rt_codec codec, rt_bytes raw, ramet_error *err) {
    e->packed.len = 0;
    return rt_compress(codec, raw, &e->packed, err);
}

/* Without repeats zstd can only save the unused bits of each byte, which seldom pays for reads that
 * are several times slower. With them it also makes up for the short window of a small page. */
static ramet_status choose_codec(encoder *e, rt_bytes sample, bool many, ramet_error *err) {
    sample.len = RT_MIN(sample.len, 4 * (size_t)PAGE_BYTES);
    if (sample.len < MIN_COMPRESSED_BYTES) return RAMET_OK;
    const rt_codec fast = e->portable ? RT_CODEC_SNAPPY : RT_CODEC_LZ4_RAW;
    ramet_status status = compress(e, fast, sample, err);
    if (status != RAMET_OK) return status;
    bool repeats = e->packed.len * 100 <= sample.len * HAS_REPEATS;
    if (e->packed.len * 100 <= sample.len * FAST_CODEC_PAYS) e->summary->codec = fast;
    size_t best = e->summary->codec == RT_CODEC_NONE ? sample.len : e->packed.len;
    size_t least_saving = many ? MIN_ZSTD_SAVING : 0;
    if (best < MIN_COMPRESSED_BYTES + least_saving) return RAMET_OK;
    status = compress(e, RT_CODEC_ZSTD, sample, err);
    if (e->packed.len * 100 <= best * (repeats ? ZSTD_PAYS : ZSTD_PAYS_WITHOUT_REPEATS) &&
        e->packed.len + least_saving <= best) {
        e->summary->codec = RT_CODEC_ZSTD;
    }
    return status;
}

/* Starts a page header, up to the part that depends on its kind. */
static rt_thrift begin_header(encoder *e, int kind, size_t raw_len, rt_bytes stored) {
    uint32_t crc = rt_crc32(rt_crc32(0, e->levels.data, e->levels.len), stored.data, stored.len);
    rt_thrift header = rt_thrift_begin(e->out);
    rt_thrift_i32(&header, 1, kind);
    rt_thrift_i32(&header, 2, (int64_t)(e->levels.len + raw_len));
    rt_thrift_i32(&header, 3, (int64_t)(e->levels.len + stored.len));
    rt_thrift_i32(&header, 4, (int32_t)crc);
    e->summary->raw_bytes += raw_len - stored.len;
    return header;
}

/* Adds the body after the header that began at `start`, and gives the header's checksum. */
static uint32_t end_page(encoder *e, size_t start, rt_bytes stored) {
    rt_buf *out = e->out;
    uint32_t crc = out->failed ? 0 : rt_crc32(0, out->data + start, out->len - start);
    rt_put(out, e->levels.data, e->levels.len);
    rt_put(out, stored.data, stored.len);
    return crc;
}

static ramet_status check_size(size_t bytes, const char *what, ramet_error *err) {
    if (bytes <= RT_MAX_PAGE_BYTES - (1 << 20)) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID,
                   "%s is too large for a Parquet page of 2 GiB; use a blob column", what);
}

static ramet_status put_dictionary(encoder *e, ramet_error *err) {
    const rt_pq_dictionary *dictionary = e->rows->dictionary;
    rt_bytes raw = {dictionary->values.items.data, dictionary->values.items.len};
    ramet_status status = check_size(raw.len + dictionary->values.bytes.len, "a dictionary", err);
    if (status != RAMET_OK) return status;
    if (e->leaf->storage.physical == RT_PQ_BYTE_ARRAY) {
        e->values.len = 0;
        for (size_t i = 0; i < dictionary->values.count; i++) {
            rt_bytes entry = rt_pq_entry(dictionary, &e->leaf->storage, i);
            rt_put_u32(&e->values, (uint32_t)entry.len);
            rt_put(&e->values, entry.data, entry.len);
        }
        raw = rt_buf_bytes(&e->values);
    }
    rt_bytes stored = raw;
    if (e->summary->codec != RT_CODEC_NONE) {
        status = compress(e, e->summary->codec, raw, err);
        if (status != RAMET_OK) return status;
        stored = rt_buf_bytes(&e->packed);
    }
    size_t start = e->out->len;
    rt_thrift header = begin_header(e, RT_PQ_DICTIONARY_PAGE, raw.len, stored);
    rt_thrift detail = rt_thrift_struct(&header, 7);
    rt_thrift_i32(&detail, 1, (int64_t)dictionary->values.count);
    rt_thrift_i32(&detail, 2, RT_PQ_PLAIN);
    rt_thrift_end(&detail);
    rt_thrift_end(&header);
    e->summary->dictionary_crc = end_page(e, start, stored);
    return RAMET_OK;
}

/* Encodes the repetition levels of one slot of `node`, where nothing is null and all lists have a
 * fixed size. They are whole runs, so those of a page are copies of them. */
static void put_slot_levels(const rt_pq_node *node, const rt_pq_node *leaf, uint8_t rep,
                            rt_buf *out) {
    const unsigned width = rt_pq_bit_width(leaf->rep);
    if (node->rep == leaf->rep) {
        rt_pq_rle_run(rep, 1, width, out);
        return;
    }
    const rt_pq_node *child = leaf;
    while (child->parent != node) child = child->parent;
    put_slot_levels(child, leaf, rep, out);
    size_t more = rt_pq_is_list(node->type) ? (size_t)node->type->size - 1 : 0;
    if (more > 0 && child->rep == leaf->rep) {
        rt_pq_rle_run(child->rep, more, width, out);
    } else {
        for (size_t i = 0; i < more; i++) put_slot_levels(child, leaf, child->rep, out);
    }
}

/* Returns the bytes of the repetition levels, which come first. */
static size_t encode_levels(encoder *e, mark from, mark to) {
    const rt_pq_node *leaf = e->leaf;
    const rt_pq_rows *rows = e->rows;
    const size_t count = to.level - from.level;
    rt_buf *out = &e->levels;
    out->len = 0;
    if (leaf->rep && rows->stride) {
        for (size_t row = from.row; row < to.row; row++) {
            rt_put(out, e->row_levels.data, e->row_levels.len);
        }
    } else if (leaf->rep) {
        rt_pq_rle_write(rows->rep.data + from.level, 1, count, rt_pq_bit_width(leaf->rep), out);
    }
    size_t rep_bytes = out->len;
    if (leaf->def && rows->stride) {
        rt_pq_rle_run(leaf->def, count, rt_pq_bit_width(leaf->def), out);
    } else if (leaf->def) {
        rt_pq_rle_write(rows->def.data + from.level, 1, count, rt_pq_bit_width(leaf->def), out);
    }
    return rep_bytes;
}

/* Those of indices are the bounds of the entries that they name. */
static ramet_status find_bounds(encoder *e, rt_pq_slice slice, size_t end_row, rt_pq_bounds *out,
                                ramet_error *err) {
    const rt_pq_storage *storage = &e->leaf->storage;
    if (!rt_pq_has_bounds(e->leaf)) {
        *out = (rt_pq_bounds){.state = RT_PQ_UNBOUNDED};
        return RAMET_OK;
    }
    if (e->rows->indices) {
        rt_pq_values *used = &e->used;
        size_t entries = e->rows->dictionary->values.count;
        used->count = used->items.len = used->bytes.len = 0;
        for (size_t i = 0; i < slice.count && used->count < entries; i++) {
            uint32_t index = rt_load32(slice.items + i * 4);
            if (e->seen[index] == end_row) continue;
            e->seen[index] = end_row;
            rt_bytes entry = rt_pq_entry(e->rows->dictionary, storage, index);
            if (!rt_pq_values_add(used, storage, entry)) return rt_no_memory(err);
        }
        slice = (rt_pq_slice){used->count, used->items.data, {used->bytes.data, used->bytes.len}};
    }
    *out = rt_pq_bounds_of(e->leaf, slice);
    return RAMET_OK;
}

/* Both kinds of page take the levels in `e->levels`, of which `rep_bytes` are repetitions. */
typedef struct {
    size_t rows;
    size_t level_count;
    size_t rep_bytes;
    rt_bytes values;
} page_content;

static ramet_status put_page_v1(encoder *e, const page_content *content, rt_pq_written_page *page,
                                ramet_error *err) {
    rt_buf *body = &e->body;
    const size_t def_bytes = e->levels.len - content->rep_bytes;
    body->len = 0;
    if (content->rep_bytes) {
        rt_put_u32(body, (uint32_t)content->rep_bytes);
        rt_put(body, e->levels.data, content->rep_bytes);
    }
    if (def_bytes) {
        rt_put_u32(body, (uint32_t)def_bytes);
        rt_put(body, e->levels.data + content->rep_bytes, def_bytes);
    }
    rt_put(body, content->values.data, content->values.len);
    e->levels.len = 0;
    rt_bytes stored = rt_buf_bytes(body);
    if (e->summary->codec != RT_CODEC_NONE) {
        ramet_status status = compress(e, e->summary->codec, stored, err);
        if (status != RAMET_OK) return status;
        stored = rt_buf_bytes(&e->packed);
    }
    rt_thrift header = begin_header(e, RT_PQ_DATA_PAGE, body->len, stored);
    rt_thrift detail = rt_thrift_struct(&header, 5);
    rt_thrift_i32(&detail, 1, (int64_t)content->level_count);
    rt_thrift_i32(&detail, 2, e->summary->encoding);
    rt_thrift_i32(&detail, 3, RT_PQ_RLE);
    rt_thrift_i32(&detail, 4, RT_PQ_RLE);
    rt_thrift_end(&detail);
    rt_thrift_end(&header);
    page->header_crc = end_page(e, page->offset, stored);
    return RAMET_OK;
}

static ramet_status put_page_v2(encoder *e, const page_content *content, rt_pq_written_page *page,
                                ramet_error *err) {
    const rt_bytes raw = content->values;
    bool compressed = e->summary->codec != RT_CODEC_NONE && raw.len > 0;
    ramet_status status = compressed ? compress(e, e->summary->codec, raw, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    compressed = compressed && e->packed.len < raw.len - raw.len / 16;
    rt_bytes stored = compressed ? rt_buf_bytes(&e->packed) : raw;
    rt_thrift header = begin_header(e, RT_PQ_DATA_PAGE_V2, raw.len, stored);
    rt_thrift detail = rt_thrift_struct(&header, 8);
    rt_thrift_i32(&detail, 1, (int64_t)content->level_count);
    rt_thrift_i32(&detail, 2, (int64_t)page->null_count);
    rt_thrift_i32(&detail, 3, (int64_t)content->rows);
    rt_thrift_i32(&detail, 4, e->summary->encoding);
    rt_thrift_i32(&detail, 5, (int64_t)(e->levels.len - content->rep_bytes));
    rt_thrift_i32(&detail, 6, (int64_t)content->rep_bytes);
    rt_thrift_bool(&detail, 7, compressed);
    rt_thrift_end(&detail);
    rt_thrift_end(&header);
    page->header_crc = end_page(e, page->offset, stored);
    return RAMET_OK;
}

static ramet_status put_page(encoder *e, mark from, mark to, rt_pq_written_page *page,
                             ramet_error *err) {
    const rt_pq_slice slice = slice_between(e, from, to);
    const size_t level_count = to.level - from.level;
    ramet_status status =
        check_size(slice.bytes.len + slice.count * e->width + level_count, "a row", err);
    if (status == RAMET_OK) status = find_bounds(e, slice, to.row, &page->bounds, err);
    if (status != RAMET_OK) return status;
    page->offset = e->out->len;
    page->first_row = from.row;
    page->null_count = level_count - slice.count;
    const page_content content = {to.row - from.row, level_count, encode_levels(e, from, to),
                                  encode_values(e, slice)};
    status = (e->portable ? put_page_v1 : put_page_v2)(e, &content, page, err);
    page->bytes = e->out->len - page->offset;
    rt_pq_bounds_merge(e->leaf, &page->bounds, &e->summary->bounds);
    return status;
}

/* Settles the codec on the first page that has values. */
static ramet_status sample_codec(encoder *e, ramet_error *err) {
    if (e->rows->values.count == 0) return RAMET_OK;
    mark from = {0};
    mark to = page_end(e, from);
    while (to.value == 0) {
        from = to;
        to = page_end(e, from);
    }
    return choose_codec(e, encode_values(e, slice_between(e, from, to)),
                        to.value < e->rows->values.count, err);
}

static ramet_status put_pages(encoder *e, rt_pq_written_pages *pages, ramet_error *err) {
    rt_pq_summary *summary = e->summary;
    ramet_status status = choose_encoding(e, err);
    if (status == RAMET_OK) status = sample_codec(e, err);
    if (status == RAMET_OK && e->rows->indices) status = put_dictionary(e, err);
    summary->data_offset = e->out->len;
    if (e->rows->stride && e->leaf->rep) {
        const rt_pq_node *root = e->leaf;
        while (root->parent) root = root->parent;
        put_slot_levels(root, e->leaf, 0, &e->row_levels);
    }
    for (mark from = {0}; from.level < summary->level_count && status == RAMET_OK;) {
        if (!rt_vec_reserve(pages, pages->count + 1)) return rt_no_memory(err);
        mark to = page_end(e, from);
        status = put_page(e, from, to, &pages->items[pages->count++], err);
        from = to;
    }
    return status;
}

ramet_status rt_pq_encode(const rt_pq_node *leaf, bool portable, rt_pq_rows *rows, rt_buf *out,
                          rt_pq_written_pages *pages, rt_pq_summary *summary, ramet_error *err) {
    size_t level_count = rows->stride ? rows->values.count : rows->def.len;
    *summary = (rt_pq_summary){.dense = rows->stride > 0,
                               .offset = out->len,
                               .array_bytes = rows->values.bytes.len,
                               .level_count = level_count,
                               .null_count = level_count - rows->values.count};
    encoder e = {.leaf = leaf,
                 .rows = rows,
                 .summary = summary,
                 .out = out,
                 .portable = portable,
                 .page_bytes = portable ? PORTABLE_PAGE_BYTES : PAGE_BYTES,
                 .width = leaf->storage.width,
                 .arrays = leaf->storage.physical == RT_PQ_BYTE_ARRAY};
    ramet_status status = put_pages(&e, pages, err);
    summary->stored_bytes = out->len - summary->offset;
    summary->raw_bytes += summary->stored_bytes;
    rt_buf *scratch[] = {&e.row_levels, &e.levels, &e.values, &e.body, &e.packed};
    for (size_t i = 0; i < RT_COUNT(scratch); i++) {
        if (status == RAMET_OK) status = rt_buf_status(scratch[i], err);
        rt_buf_release(scratch[i]);
    }
    rt_free(e.seen);
    rt_pq_values_release(&e.used);
    return status == RAMET_OK ? rt_buf_status(out, err) : status;
}
