/* The bytes are described in docs/format/values.md. */
#include "arrow/pack.h"

#include "arrow/select.h"

typedef enum { NO_NULLS, NULL_BITMAP, LONE_NULL } null_form;

static void pack_bits(const uint8_t *bits, size_t count, rt_buf *out) {
    rt_put(out, bits, count / 8);
    if (count % 8) rt_put_u8(out, bits[count / 8] & ((1U << count % 8) - 1));
}

static void pack_fixed(const rt_column *column, rt_buf *out) {
    size_t width = column->type->width;
    size_t length = column->length;
    size_t start = out->len;
    rt_put(out, column->values.data, length * width);
    if (out->failed) return;
    for (size_t row = rt_column_find(column, 0, length, false); row < length;
         row = rt_column_find(column, row + 1, length, false)) {
        memset(out->data + start + row * width, 0, width);
    }
}

static void pack_rows(const rt_column *column, rt_buf *out);

static void pack_dictionary(const rt_column *column, rt_buf *out) {
    rt_column *compact = NULL;
    if (!column->type->ordered &&
        column->children[0]->length > column->length - column->null_count) {
        out->failed |= rt_dictionary_compact(column, &compact, NULL) != RAMET_OK;
        if (compact) column = compact;
    }
    pack_fixed(column, out);
    rt_column_pack(column->children[0], out);
    rt_unref(compact);
}

static void pack_rows(const rt_column *column, rt_buf *out) {
    const rt_type *type = column->type;
    size_t length = column->length;
    if (type->id == RT_NULL) return;
    null_form form = column->null_count == 0                ? NO_NULLS
                     : length == 1 && !type->has_dictionary ? LONE_NULL
                                                            : NULL_BITMAP;
    rt_put_u8(out, form);
    if (form == LONE_NULL) return;
    if (form == NULL_BITMAP) pack_bits(column->validity.data, length, out);
    switch (type->layout) {
    case RT_LAYOUT_BITS: pack_bits(column->values.data, length, out); return;
    case RT_LAYOUT_FIXED: pack_fixed(column, out); return;
    case RT_LAYOUT_DICTIONARY: pack_dictionary(column, out); return;
    case RT_LAYOUT_BYTES:
    case RT_LAYOUT_LIST:
        for (size_t row = 0; row < length; row++)
            rt_put_varint(out, rt_column_offset(column, row + 1) - rt_column_offset(column, row));
        rt_put(out, column->values.data, column->values.len);
        break;
    default: break;
    }
    for (size_t i = 0; i < type->child_count; i++) pack_rows(column->children[i], out);
}

void rt_column_pack(const rt_column *column, rt_buf *out) {
    rt_put_varint(out, column->length);
    pack_rows(column, out);
}

static ramet_status malformed(rt_in *in, ramet_error *err) {
    rt_in_fail(in);
    return rt_fail(err, RAMET_CORRUPT, "a packed column is cut off or malformed");
}

static ramet_status unpack_buffer(rt_in *in, size_t count, size_t width, rt_buffer *out,
                                  ramet_error *err) {
    size_t len;
    if (__builtin_mul_overflow(count, width, &len) || len > in->len) return malformed(in, err);
    ramet_status status = rt_buffer_new(len, out, err);
    if (status == RAMET_OK) rt_get_into(in, out->data, len);
    return status;
}

static ramet_status unpack_offsets(rt_in *in, rt_column *column, ramet_error *err) {
    size_t width = column->type->width;
    if (column->length > in->len) return malformed(in, err);
    ramet_status status = rt_buffer_array(column->length + 1, width, &column->offsets, err);
    if (status != RAMET_OK) return status;
    size_t limit = rt_offset_limit(column->type);
    size_t total = 0;
    rt_uint_set(column->offsets.data, width, 0, 0);
    for (size_t row = 0; row < column->length; row++) {
        uint64_t len = rt_get_varint(in);
        if (in->failed || len > limit - total || (len && !rt_column_valid(column, row)))
            return malformed(in, err);
        total += len;
        rt_uint_set(column->offsets.data, width, row + 1, total);
    }
    return RAMET_OK;
}

static ramet_status unpack_rows(rt_in *in, const rt_type *type, size_t length, rt_column **out,
                                ramet_error *err);

static ramet_status unpack_content(rt_in *in, rt_column *column, ramet_error *err) {
    const rt_type *type = column->type;
    size_t length = column->length;
    ramet_status status = RAMET_OK;
    switch (type->layout) {
    case RT_LAYOUT_BITS: return unpack_buffer(in, rt_bit_bytes(length), 1, &column->values, err);
    case RT_LAYOUT_FIXED: return unpack_buffer(in, length, type->width, &column->values, err);
    case RT_LAYOUT_DICTIONARY:
        status = unpack_buffer(in, length, type->width, &column->values, err);
        return status == RAMET_OK
                   ? rt_column_unpack(in, type->children[0].type, &column->children[0], err)
                   : status;
    case RT_LAYOUT_BYTES:
        status = unpack_offsets(in, column, err);
        return status == RAMET_OK
                   ? unpack_buffer(in, rt_column_offset(column, length), 1, &column->values, err)
                   : status;
    case RT_LAYOUT_LIST: status = unpack_offsets(in, column, err); break;
    default:
        if (type->size && length > INT64_MAX / (size_t)type->size) return malformed(in, err);
    }
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = unpack_rows(in, type->children[i].type, rt_column_start(column, length),
                             &column->children[i], err);
    }
    return status;
}

static ramet_status unpack_rows(rt_in *in, const rt_type *type, size_t length, rt_column **out,
                                ramet_error *err) {
    if (type->id == RT_NULL) return rt_column_new(type, length, out, err);
    uint8_t form = rt_get_u8(in);
    if (form == LONE_NULL && length == 1) return rt_column_nulls(type, 1, out, err);
    if (form > NULL_BITMAP || in->failed) return malformed(in, err);
    rt_column *column = NULL;
    ramet_status status = rt_column_new(type, length, &column, err);
    if (status == RAMET_OK && form == NULL_BITMAP) {
        rt_buffer bits;
        status = unpack_buffer(in, rt_bit_bytes(length), 1, &bits, err);
        if (status == RAMET_OK) rt_column_set_validity(column, &bits);
    }
    if (status == RAMET_OK) status = unpack_content(in, column, err);
    if (status == RAMET_OK && rt_column_check(column, err) != RAMET_OK) {
        rt_error_prefix(err, "a packed column is malformed");
        status = RAMET_CORRUPT;
    }
    return rt_column_finish(column, status, out);
}

ramet_status rt_column_unpack(rt_in *in, const rt_type *type, rt_column **out, ramet_error *err) {
    uint64_t length = rt_get_varint(in);
    if (in->failed || length > UINT32_MAX) return malformed(in, err);
    return unpack_rows(in, type, length, out, err);
}
