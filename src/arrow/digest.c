/* The bytes that are hashed are described in docs/format/values.md. */
#include "arrow/digest.h"

#include "arrow/select.h"

static void hash_count(rt_hasher *hasher, uint64_t count) {
    rt_hasher_add(hasher, &count, sizeof count);
}

static void hash_bits(rt_hasher *hasher, const uint8_t *bits, size_t count) {
    rt_hasher_add(hasher, bits, count / 8);
    if (count % 8 == 0) return;
    uint8_t last = bits[count / 8] & ((1U << count % 8) - 1);
    rt_hasher_add(hasher, &last, 1);
}

static ramet_status hash_column(rt_hasher *hasher, const rt_column *column, ramet_error *err);

/* Whole buffers, so nothing unspecified may be left in them. */
static ramet_status hash_content(rt_hasher *hasher, const rt_column *column, ramet_error *err) {
    const rt_type *type = column->type;
    if (type->layout == RT_LAYOUT_BITS) {
        hash_bits(hasher, column->values.data, column->length);
    } else if (type->layout == RT_LAYOUT_FIXED || type->layout == RT_LAYOUT_DICTIONARY) {
        rt_hasher_add(hasher, column->values.data, column->length * type->width);
    } else if (type->width && column->length) {
        rt_hasher_add(hasher, column->offsets.data + type->width, column->length * type->width);
        if (type->layout == RT_LAYOUT_BYTES) {
            rt_hasher_add(hasher, column->values.data, rt_column_offset(column, column->length));
        }
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        status = hash_column(hasher, column->children[i], err);
    }
    return status;
}

static ramet_status hash_column(rt_hasher *hasher, const rt_column *column, ramet_error *err) {
    rt_layout layout = column->type->layout;
    hash_count(hasher, column->length);
    hash_count(hasher, column->null_count);
    rt_column *dense = NULL;
    rt_column *compact = NULL;
    ramet_status status = RAMET_OK;
    if (column->null_count && layout != RT_LAYOUT_NULL) {
        hash_bits(hasher, column->validity.data, column->length);
        /* Where there are offsets, nothing lies under a null. */
        if (layout != RT_LAYOUT_BYTES && layout != RT_LAYOUT_LIST) {
            status = rt_column_filter(column, column->validity.data, &dense, err);
            column = dense;
        }
    }
    if (status == RAMET_OK && layout == RT_LAYOUT_DICTIONARY) {
        status = rt_dictionary_compact(column, &compact, err);
        column = compact;
    }
    if (status == RAMET_OK) status = hash_content(hasher, column, err);
    rt_unref(compact);
    rt_unref(dense);
    return status;
}

ramet_status rt_column_digest(const rt_column *column, rt_digest *out, ramet_error *err) {
    rt_hasher hasher;
    rt_hasher_start(&hasher);
    rt_buf type = {0};
    rt_type_encode(column->type, &type);
    rt_hasher_add(&hasher, type.data, type.len);
    ramet_status status = rt_buf_status(&type, err);
    rt_buf_release(&type);
    if (status == RAMET_OK) status = hash_column(&hasher, column, err);
    if (status == RAMET_OK) *out = rt_hasher_digest(&hasher);
    return status;
}
