/* The encodings of values. Each decoder appends to `out`, or skips if that is NULL. Output grows by
 * what the page has been shown to hold, never by what it claims. */
#include "arrow/join.h"
#include "base/limits.h"
#include "format/parquet/page.h"

enum { BATCH = 1024, SHORT_COPY = 16 };

static ramet_status bad_values(ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "the values of a page are cut off or malformed");
}

/* For the encodings that repeat a value at no cost, and so can expand without bound. */
static ramet_status check_growth(const rt_pq_values *out, size_t extra, ramet_error *err) {
    if (out->items.len + out->bytes.len + extra <= RT_MAX_PAGE_BYTES) return RAMET_OK;
    return rt_fail(err, RAMET_UNSUPPORTED, "its repeated values would take over 2 GiB");
}

static bool encoding_fits(int64_t encoding, rt_pq_physical physical) {
    switch (encoding) {
    case RT_PQ_PLAIN:
    case RT_PQ_RLE_DICTIONARY: return true;
    case RT_PQ_RLE: return physical == RT_PQ_BOOLEAN;
    case RT_PQ_DELTA: return physical == RT_PQ_INT32 || physical == RT_PQ_INT64;
    case RT_PQ_DELTA_LENGTH: return physical == RT_PQ_BYTE_ARRAY;
    case RT_PQ_DELTA_BYTES: return physical == RT_PQ_BYTE_ARRAY || physical == RT_PQ_FIXED_BYTES;
    case RT_PQ_STREAM_SPLIT: return physical != RT_PQ_BOOLEAN && physical != RT_PQ_BYTE_ARRAY;
    default: return false;
    }
}

/* Opens a stream of deltas at the front of `in`, and moves `in` past it. */
static bool take_deltas(rt_pq_delta *delta, rt_in *in) {
    if (!rt_pq_delta_open(delta, *in)) return false;
    *in = rt_pq_delta_rest(*delta);
    return !in->failed;
}

ramet_status rt_pq_decoder_open(rt_pq_cursor *cursor, ramet_error *err) {
    if (cursor->encoding == RT_PQ_PLAIN_DICTIONARY) cursor->encoding = RT_PQ_RLE_DICTIONARY;
    if (!encoding_fits(cursor->encoding, cursor->leaf->storage.physical)) {
        return rt_fail(err, RAMET_UNSUPPORTED,
                       "Parquet encoding %" PRId64 " is not supported for this type",
                       cursor->encoding);
    }
    rt_in *in = &cursor->in;
    cursor->position = cursor->previous.len = 0;
    /* A page of nulls may have no values at all, and so no header for them. */
    if (in->len == 0) cursor->encoding = RT_PQ_PLAIN;
    bool ok = true;
    switch (cursor->encoding) {
    case RT_PQ_RLE_DICTIONARY: {
        unsigned width = rt_get_u8(in);
        cursor->rle = (rt_pq_rle){.in = *in, .width = width};
        ok = width <= 32;
        break;
    }
    case RT_PQ_RLE:
        cursor->rle = (rt_pq_rle){.in = rt_in_of(rt_get(in, rt_get_u32(in))), .width = 1};
        break;
    case RT_PQ_DELTA: ok = rt_pq_delta_open(&cursor->delta, *in); break;
    case RT_PQ_DELTA_LENGTH: ok = take_deltas(&cursor->delta, in); break;
    case RT_PQ_DELTA_BYTES:
        ok = take_deltas(&cursor->prefixes, in) && take_deltas(&cursor->delta, in);
        if (ok && cursor->leaf->storage.physical == RT_PQ_BYTE_ARRAY &&
            rt_pq_delta_is_zeros(cursor->prefixes)) {
            cursor->encoding = RT_PQ_DELTA_LENGTH;
        }
        break;
    default: break;
    }
    return ok ? RAMET_OK : bad_values(err);
}

static ramet_status copy_bytes(rt_in *in, uint64_t len, rt_buffer *out, ramet_error *err) {
    rt_bytes bytes = rt_get(in, len);
    if (in->failed) return bad_values(err);
    if (!out) return RAMET_OK;
    uint8_t *dst = rt_pq_extend(out, len);
    if (!dst) return rt_no_memory(err);
    memcpy(dst, bytes.data, len);
    return RAMET_OK;
}

/* Both buffers are padded, so a short value is copied by one fixed move. */
static inline void copy_value(uint8_t *dst, const uint8_t *src, size_t len) {
    if (len <= SHORT_COPY) {
        memcpy(dst, src, SHORT_COPY);
    } else {
        memcpy(dst, src, len);
    }
}

static ramet_status plain_arrays(rt_in *in, size_t count, uint32_t *lengths, rt_buffer *out,
                                 ramet_error *err) {
    const uint8_t *src = in->data;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        lengths[i] = rt_get_u32(in);
        total += rt_get(in, lengths[i]).len;
    }
    if (in->failed) return bad_values(err);
    uint8_t *dst = out ? rt_pq_extend(out, total) : NULL;
    if (out && !dst) return rt_no_memory(err);
    for (size_t i = 0; dst && i < count; dst += lengths[i++]) {
        copy_value(dst, src + 4, lengths[i]);
        src += 4 + (size_t)lengths[i];
    }
    return RAMET_OK;
}

static ramet_status delta_arrays(rt_pq_cursor *cursor, size_t count, uint32_t *lengths,
                                 rt_buffer *out, ramet_error *err) {
    if (!rt_pq_delta_read(&cursor->delta, count, 4, lengths)) return bad_values(err);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) total += lengths[i];
    return copy_bytes(&cursor->in, total, out, err);
}

static ramet_status prefixed_arrays(rt_pq_cursor *cursor, size_t count, rt_pq_values *out,
                                    ramet_error *err) {
    const rt_pq_storage *storage = &cursor->leaf->storage;
    uint32_t prefixes[BATCH];
    uint32_t suffixes[BATCH];
    if (!rt_pq_delta_read(&cursor->prefixes, count, 4, prefixes) ||
        !rt_pq_delta_read(&cursor->delta, count, 4, suffixes)) {
        return bad_values(err);
    }
    rt_buf *value = &cursor->previous;
    for (size_t i = 0; i < count; i++) {
        rt_bytes suffix = rt_get(&cursor->in, suffixes[i]);
        if (cursor->in.failed || prefixes[i] > value->len) return bad_values(err);
        value->len = prefixes[i];
        rt_put(value, suffix.data, suffix.len);
        if (value->failed) return rt_no_memory(err);
        if (storage->physical == RT_PQ_FIXED_BYTES && value->len != storage->width) {
            return bad_values(err);
        }
        ramet_status status = out ? check_growth(out, value->len, err) : RAMET_OK;
        if (status != RAMET_OK) return status;
        if (out && !rt_pq_values_add(out, storage, rt_buf_bytes(value))) return rt_no_memory(err);
    }
    return RAMET_OK;
}

static ramet_status look_up(const rt_pq_dictionary *dictionary, const rt_pq_storage *storage,
                            const uint32_t *indices, size_t count, rt_pq_values *out,
                            ramet_error *err) {
    const uint8_t *entries = dictionary->values.items.data;
    ramet_status status = check_growth(out, count * storage->width, err);
    if (status != RAMET_OK) return status;
    uint8_t *items = rt_pq_extend(&out->items, count * storage->width);
    if (!items) return rt_no_memory(err);
    rt_pq_gather(entries, storage->width, indices, count, items);
    if (storage->physical != RT_PQ_BYTE_ARRAY) return RAMET_OK;
    const uint32_t *lengths = (const uint32_t *)items;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += lengths[i];
    status = check_growth(out, total, err);
    if (status != RAMET_OK) return status;
    uint8_t *dst = rt_pq_extend(&out->bytes, total);
    if (!dst) return rt_no_memory(err);
    const uint8_t *bytes = dictionary->values.bytes.data;
    const size_t *starts = dictionary->starts.items;
    for (size_t i = 0; i < count; i++) {
        size_t len = lengths[i];
        copy_value(dst, bytes + starts[indices[i]], len);
        dst += len;
    }
    return RAMET_OK;
}

static ramet_status dictionary_values(rt_pq_cursor *cursor, size_t count, rt_pq_rows *rows,
                                      ramet_error *err) {
    uint32_t batch[BATCH];
    uint32_t *indices =
        rows->indices ? (uint32_t *)rt_pq_extend(&rows->values.items, count * 4) : batch;
    if (!indices) return rt_no_memory(err);
    if (!rows->dictionary) return rt_fail(err, RAMET_CORRUPT, "the dictionary page is missing");
    if (!rt_pq_rle_read(&cursor->rle, count, 4, indices)) return bad_values(err);
    size_t limit = rows->dictionary->values.count;
    const rt_type *type = cursor->leaf->field->type;
    if (rows->indices && cursor->leaf->indexed) limit = RT_MIN(limit, rt_dictionary_limit(type));
    uint32_t beyond = 0;
    for (size_t i = 0; i < count; i++) beyond |= indices[i] >= (uint32_t)limit;
    if (beyond) return rt_fail(err, RAMET_CORRUPT, "an index lies outside its dictionary");
    if (rows->indices) return RAMET_OK;
    return look_up(rows->dictionary, &cursor->leaf->storage, indices, count, &rows->values, err);
}

/* Plain booleans and split streams, in which a value is found by its position. */
static ramet_status positioned_values(rt_pq_cursor *cursor, size_t count, rt_buffer *out,
                                      ramet_error *err) {
    const size_t width = cursor->leaf->storage.width;
    bool split = cursor->encoding == RT_PQ_STREAM_SPLIT;
    size_t held = split ? cursor->in.len / width : cursor->in.len * 8;
    size_t first = cursor->position;
    if (count > held - first) return bad_values(err);
    cursor->position += count;
    if (!out) return RAMET_OK;
    uint8_t *dst = rt_pq_extend(out, count * width);
    if (!dst) return rt_no_memory(err);
    if (!split) rt_pq_unpack_bytes(cursor->in.data, 1, first, count, dst);
    for (size_t k = 0; split && k < width; k++) {
        const uint8_t *stream = cursor->in.data + k * held + first;
        for (size_t i = 0; i < count; i++) dst[i * width + k] = stream[i];
    }
    return RAMET_OK;
}

/* At most BATCH values of an encoding that can hold many in few bytes. */
static ramet_status decode_batch(rt_pq_cursor *cursor, size_t count, bool keep, rt_pq_rows *rows,
                                 ramet_error *err) {
    rt_pq_values *out = keep ? &rows->values : NULL;
    if (cursor->encoding == RT_PQ_RLE_DICTIONARY) {
        if (keep) return dictionary_values(cursor, count, rows, err);
        return rt_pq_rle_read(&cursor->rle, count, 4, NULL) ? RAMET_OK : bad_values(err);
    }
    if (cursor->encoding == RT_PQ_DELTA_BYTES) return prefixed_arrays(cursor, count, out, err);
    const size_t width = cursor->leaf->storage.width;
    void *items = out ? rt_pq_extend(&out->items, count * width) : NULL;
    if (out && !items) return rt_no_memory(err);
    if (cursor->encoding == RT_PQ_RLE) {
        return rt_pq_rle_read(&cursor->rle, count, 1, items) ? RAMET_OK : bad_values(err);
    }
    if (cursor->encoding == RT_PQ_DELTA) {
        return rt_pq_delta_read(&cursor->delta, count, width, items) ? RAMET_OK : bad_values(err);
    }
    uint32_t skipped[BATCH];
    uint32_t *lengths = out ? items : skipped;
    rt_buffer *bytes = out ? &out->bytes : NULL;
    return cursor->encoding == RT_PQ_PLAIN ? plain_arrays(&cursor->in, count, lengths, bytes, err)
                                           : delta_arrays(cursor, count, lengths, bytes, err);
}

ramet_status rt_pq_decode(rt_pq_cursor *cursor, size_t count, bool keep, rt_pq_rows *rows,
                          ramet_error *err) {
    if (count == 0) return RAMET_OK;
    if (rows->indices && cursor->encoding != RT_PQ_RLE_DICTIONARY) return bad_values(err);
    const rt_pq_storage *storage = &cursor->leaf->storage;
    const size_t before = rows->values.count;
    rt_buffer *items = keep ? &rows->values.items : NULL;
    bool plain = cursor->encoding == RT_PQ_PLAIN;
    ramet_status status = RAMET_OK;
    if (cursor->encoding == RT_PQ_STREAM_SPLIT || (plain && storage->physical == RT_PQ_BOOLEAN)) {
        status = positioned_values(cursor, count, items, err);
    } else if (plain && storage->physical != RT_PQ_BYTE_ARRAY) {
        status = copy_bytes(&cursor->in, count * storage->width, items, err);
    } else {
        for (size_t done = 0; done < count && status == RAMET_OK; done += BATCH) {
            status = decode_batch(cursor, RT_MIN(count - done, BATCH), keep, rows, err);
        }
    }
    if (keep) rows->values.count = before + count;
    return status;
}
