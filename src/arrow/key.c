/* The bytes are described in docs/format/values.md. */
#include "arrow/key.h"

#include <math.h>

#include "arrow/scalar.h"
#include "base/limits.h"

enum { ZERO_TAG = 0x80, MOST_INTEGER_BYTES = 9 };
enum { NEGATIVE_DECIMAL = 1, ZERO_DECIMAL, POSITIVE_DECIMAL };

static const rt_type *value_type(const rt_type *type) {
    return type->id == RT_DICTIONARY ? type->children[0].type : type;
}

bool rt_key_supports(const rt_type *type) {
    type = value_type(type);
    return type->id != RT_NULL && type->id < RT_LIST;
}

/* Needs MOST_INTEGER_BYTES of room, whatever length it gives. */
static inline size_t write_integer(uint8_t *dst, uint64_t bits, bool negative) {
    uint64_t size = negative ? ~bits : bits;
    size_t len = size ? 8 - (size_t)__builtin_clzll(size) / 8 : 0;
    dst[0] = (uint8_t)(negative ? ZERO_TAG - 1 - len : ZERO_TAG + len);
    rt_store64(dst + 1, __builtin_bswap64(bits << ((64 - 8 * len) & 63)));
    return len + 1;
}

static void put_integer(uint64_t bits, bool negative, rt_buf *key) {
    uint8_t *dst = rt_buf_room(key, MOST_INTEGER_BYTES);
    if (dst) key->len += write_integer(dst, bits, negative);
}

static void put_signed(int64_t value, rt_buf *key) { put_integer((uint64_t)value, value < 0, key); }

bool rt_key_integer(rt_bytes key, int64_t *out) {
    if (key.len == 0 || key.len > MOST_INTEGER_BYTES) return false;
    bool negative = key.data[0] < ZERO_TAG;
    if (key.len - 1 != (size_t)(negative ? ZERO_TAG - 1 - key.data[0] : key.data[0] - ZERO_TAG))
        return false;
    uint64_t bits = negative ? UINT64_MAX : 0;
    for (size_t i = 1; i < key.len; i++) bits = bits << 8 | key.data[i];
    if (((int64_t)bits < 0) != negative) return false;
    *out = (int64_t)bits;
    return true;
}

static void put_float(double value, rt_buf *key) {
    const uint64_t sign = (uint64_t)1 << 63;
    uint64_t bits = isnan(value) ? 0x7ff8000000000000U : value == 0 ? 0 : rt_load64(&value);
    rt_put_u64(key, __builtin_bswap64(bits & sign ? ~bits : bits | sign));
}

static void put_decimal(rt_decimal decimal, rt_buf *key) {
    rt_put_u8(key, decimal.count == 0 ? ZERO_DECIMAL
                   : decimal.negative ? NEGATIVE_DECIMAL
                                      : POSITIVE_DECIMAL);
    if (decimal.count == 0) return;
    size_t start = key->len;
    put_signed(decimal.exponent + (int64_t)decimal.count, key);
    rt_put(key, decimal.digits, decimal.count);
    rt_put_u8(key, 0);
    for (size_t i = start; i < key->len && decimal.negative; i++) key->data[i] = ~key->data[i];
}

static void put_bytes(rt_bytes bytes, bool last, rt_buf *key) {
    while (!last && bytes.len) {
        const uint8_t *zero = memchr(bytes.data, 0, bytes.len);
        if (!zero) break;
        size_t len = (size_t)(zero - bytes.data) + 1;
        rt_put(key, bytes.data, len);
        rt_put_u8(key, 0xff);
        bytes = (rt_bytes){zero + 1, bytes.len - len};
    }
    rt_put(key, bytes.data, bytes.len);
    if (!last) rt_put(key, "\0", 2);
}

/* A number, decimal or temporal value, as a column holds it. */
static void put_fixed(const rt_type *type, const uint8_t *src, rt_buf *key) {
    if (rt_is_float(type->id)) {
        put_float(rt_number_at(type->id, src, 0).as.real, key);
    } else if (rt_is_decimal(type->id)) {
        rt_exact exact = rt_exact_load(src, type->width, type->scale);
        put_decimal(rt_exact_spell(&exact), key);
    } else if (rt_is_integer(type->id) && !rt_is_signed(type->id)) {
        put_integer(rt_uint_at(src, type->width, 0), false, key);
    } else {
        put_signed(rt_int_at(src, type->width, 0), key);
    }
}

void rt_key_put_row(const rt_column *column, size_t row, bool last, rt_buf *key) {
    if (column->type->id == RT_DICTIONARY) {
        row = rt_column_index(column, row);
        column = column->children[0];
    }
    const rt_type *type = column->type;
    if (type->layout == RT_LAYOUT_BYTES) {
        put_bytes(rt_column_item(column, row), last, key);
    } else if (type->id == RT_BOOL) {
        put_signed(rt_bit(column->values.data, row), key);
    } else if (type->id == RT_FIXED_BINARY) {
        put_bytes(
            (rt_bytes){type->width ? column->values.data + row * type->width : NULL, type->width},
            last, key);
    } else {
        put_fixed(type, column->values.data + row * type->width, key);
    }
}

/* False if the value is of the wrong kind. */
static bool put_value(const rt_type *type, const ramet_value *value, bool last, rt_buf *key) {
    if (rt_is_integer(type->id) &&
        (value->kind == RAMET_VALUE_INT || value->kind == RAMET_VALUE_UINT)) {
        put_integer(value->as.natural, value->kind == RAMET_VALUE_INT && value->as.integer < 0,
                    key);
    } else if (type->id == RT_BOOL) {
        if (value->kind != RAMET_VALUE_BOOL) return false;
        put_signed(value->as.boolean, key);
    } else if (type->layout == RT_LAYOUT_BYTES || type->id == RT_FIXED_BINARY) {
        if (value->kind != RAMET_VALUE_STRING && value->kind != RAMET_VALUE_BINARY) return false;
        uint8_t room[RT_UUID_BYTES];
        rt_bytes bytes = {value->as.bytes.data, value->as.bytes.len};
        /* Text of another length is some spelling of the bytes, and would only seem absent. */
        if (type->id == RT_FIXED_BINARY && value->kind == RAMET_VALUE_STRING &&
            rt_scalar_bytes(type, value, room, &bytes) != RT_FITS) {
            return false;
        }
        put_bytes(bytes, last, key);
    } else {
        uint8_t stored[32];
        rt_fit fit = rt_key_supports(type) ? rt_scalar_store(type, value, stored) : RT_WRONG_KIND;
        if (fit == RT_FITS) put_fixed(type, stored, key);
        if (fit == RT_WOULD_LOSE) rt_put_u64(key, UINT64_MAX); /* No value's encoding starts so. */
        return fit != RT_WRONG_KIND;
    }
    return true;
}

ramet_status rt_key_put_value(const rt_type *type, const ramet_value *value, bool last, rt_buf *key,
                              ramet_error *err) {
    if (!value || value->kind == RAMET_VALUE_NULL)
        return rt_fail(err, RAMET_INVALID, "a key cannot be null");
    type = value_type(type);
    return put_value(type, value, last, key) ? rt_buf_status(key, err)
                                             : rt_misfit(RT_WRONG_KIND, value, type, err);
}

static ramet_status too_long(size_t len, ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "a key of %zu bytes is longer than the limit of %d", len,
                   RT_MAX_KEY_BYTES);
}

ramet_status rt_keys_close(rt_keys *keys, ramet_error *err) {
    size_t start = keys->ends.count ? keys->ends.items[keys->ends.count - 1] : 0;
    size_t len = keys->bytes.len - start;
    if (len > RT_MAX_KEY_BYTES) {
        keys->bytes.len = start;
        return too_long(len, err);
    }
    return !keys->bytes.failed && rt_vec_push(&keys->ends, keys->bytes.len) ? RAMET_OK
                                                                            : rt_no_memory(err);
}

/* These two have room in `ends` already. */
static ramet_status add_integers(rt_keys *keys, const rt_column *column, ramet_error *err) {
    size_t count = column->length;
    size_t width = column->type->width;
    if (!rt_buf_room(&keys->bytes, count * (width + 1) + MOST_INTEGER_BYTES))
        return rt_no_memory(err);
    const uint8_t *src = column->values.data;
    uint8_t *bytes = keys->bytes.data;
    size_t *ends = keys->ends.items + keys->ends.count;
    size_t len = keys->bytes.len;
    for (size_t row = 0; row < count; row++) {
        int64_t value = width == 8 ? rt_int_at(src, 8, row) : rt_int_at(src, width, row);
        len += write_integer(bytes + len, (uint64_t)value, value < 0);
        ends[row] = len;
    }
    keys->bytes.len = len;
    keys->ends.count += count;
    return RAMET_OK;
}

static ramet_status add_strings(rt_keys *keys, const rt_column *column, ramet_error *err) {
    size_t *ends = keys->ends.items + keys->ends.count;
    size_t base = keys->bytes.len;
    size_t start = 0;
    for (size_t row = 0; row < column->length; row++) {
        size_t end = rt_column_offset(column, row + 1);
        if (end - start > RT_MAX_KEY_BYTES) return too_long(end - start, err);
        ends[row] = base + end;
        start = end;
    }
    rt_put(&keys->bytes, column->values.data, start);
    if (keys->bytes.failed) return rt_no_memory(err);
    keys->ends.count += column->length;
    return RAMET_OK;
}

ramet_status rt_keys_add(rt_keys *keys, rt_column *const *columns, size_t column_count,
                         ramet_error *err) {
    const rt_column *first = columns[0];
    if (first->length == 0) return RAMET_OK;
    if (!rt_vec_reserve(&keys->ends, keys->ends.count + first->length)) return rt_no_memory(err);
    if (column_count == 1 && rt_is_signed(first->type->id)) return add_integers(keys, first, err);
    if (column_count == 1 && first->type->layout == RT_LAYOUT_BYTES)
        return add_strings(keys, first, err);
    ramet_status status = RAMET_OK;
    for (size_t row = 0; row < first->length && status == RAMET_OK; row++) {
        for (size_t i = 0; i < column_count; i++)
            rt_key_put_row(columns[i], row, i + 1 == column_count, &keys->bytes);
        status = rt_keys_close(keys, err);
    }
    return status;
}

void rt_keys_release(rt_keys *keys) {
    rt_buf_release(&keys->bytes);
    rt_free(keys->ends.items);
    *keys = (rt_keys){0};
}
