/* Turning physical values into the buffers of a column, in place where their widths agree. */
#include "arrow/join.h"
#include "format/parquet/values.h"

#define NANOS_PER_DAY INT64_C(86400000000000)
enum { JULIAN_DAY_OF_1970 = 2440588 };

RT_PQ_SPECIALISED void raise_integers_to(const rt_pq_storage *stored, const uint8_t *src,
                                         size_t count, size_t width, uint8_t *dst) {
    const rt_pq_storage storage = *stored;
    for (size_t i = 0; i < count; i++, dst += width) {
        int64_t value =
            storage.width == 4 ? (int32_t)rt_load32(src + i * 4) : (int64_t)rt_load64(src + i * 8);
        if (width >= 4 && storage.factor != 1) value /= storage.factor;
        if (width == 8) value = (int64_t)((uint64_t)value * (uint64_t)storage.divisor);
        memcpy(dst, &value, RT_MIN(width, 8));
        for (size_t at = 8; at < width; at += 8) rt_store64(dst + at, value < 0 ? UINT64_MAX : 0);
    }
}

/* The common case of a decimal, which the compiler turns into vector code. */
static void raise_halves(const uint8_t *restrict src, size_t count, uint8_t *restrict dst) {
    for (size_t i = 0; i < count; i++) {
        uint64_t low = rt_load64(src + 8 * i);
        rt_store64(dst + 16 * i, low);
        rt_store64(dst + 16 * i + 8, -(low >> 63));
    }
}

static void raise_integers(const rt_pq_storage *storage, const uint8_t *src, size_t count,
                           size_t width, uint8_t *dst) {
    if (width == 16 && storage->width == 8) {
        raise_halves(src, count, dst);
        return;
    }
    switch (width) {
    case 1: raise_integers_to(storage, src, count, 1, dst); break;
    case 2: raise_integers_to(storage, src, count, 2, dst); break;
    case 4: raise_integers_to(storage, src, count, 4, dst); break;
    case 8: raise_integers_to(storage, src, count, 8, dst); break;
    case 16: raise_integers_to(storage, src, count, 16, dst); break;
    default: raise_integers_to(storage, src, count, 32, dst);
    }
}

/* Small integers are stored in 32 bits. Some writers extend the sign of unsigned ones. */
static ramet_status check_narrowing(const rt_type *type, const rt_pq_values *values,
                                    ramet_error *err) {
    const int32_t half = type->width == 1 ? 1 << 7 : 1 << 15;
    const int32_t end = rt_is_signed(type->id) ? half : 2 * half;
    const int32_t *items = (const int32_t *)values->items.data;
    int32_t least = 0;
    int32_t most = 0;
    for (size_t i = 0; i < values->count; i++) {
        least = RT_MIN(least, items[i]);
        most = RT_MAX(most, items[i]);
    }
    if (least >= -half && most < end) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT, "it is declared as %s, but holds %d",
                   rt_type_name(type).text, most < end ? least : most);
}

bool rt_pq_int96_in(const uint8_t *item, ramet_time_unit unit, int64_t *out) {
    static const int64_t nanos_in[] = {1000000000, 1000000, 1000, 1};
    const __int128 julian =
        (__int128)(int32_t)rt_load32(item + 8) * NANOS_PER_DAY + (int64_t)rt_load64(item);
    __int128 nanos = julian - (__int128)JULIAN_DAY_OF_1970 * NANOS_PER_DAY;
    /* Spark adds the Julian epoch in 64 bits of microseconds, which wraps for its latest times. */
    const __int128 earliest = (__int128)INT64_MIN * 1000;
    if (nanos < earliest && julian >= earliest) nanos -= 2 * earliest;
    __int128 count = unit == RAMET_NANOSECOND ? nanos : nanos / nanos_in[unit];
    *out = (int64_t)count;
    return (__int128)*out * nanos_in[unit] == nanos;
}

static ramet_status raise_int96(const rt_pq_values *values, ramet_time_unit unit, int64_t *dst,
                                ramet_error *err) {
    for (size_t i = 0; i < values->count; i++) {
        if (rt_pq_int96_in(values->items.data + i * 12, unit, &dst[i])) continue;
        return rt_fail(err, RAMET_CORRUPT, "a timestamp changed while the file was being read");
    }
    return RAMET_OK;
}

static ramet_status raise_big_endian(const rt_pq_storage *storage, const rt_pq_values *values,
                                     size_t width, uint8_t *dst, ramet_error *err) {
    bool varying = storage->physical == RT_PQ_BYTE_ARRAY;
    const uint8_t *src = varying ? values->bytes.data : values->items.data;
    for (size_t i = 0; i < values->count; i++, dst += width) {
        size_t len = varying ? rt_load32(values->items.data + i * 4) : storage->width;
        if (len == 0 || len > width) {
            return rt_fail(err, RAMET_CORRUPT, "a decimal has %zu bytes", len);
        }
        size_t at = 0;
        for (; at + 8 <= len; at += 8) {
            rt_store64(dst + at, __builtin_bswap64(rt_load64(src + len - 8 - at)));
        }
        for (; at < width; at++) dst[at] = at < len ? src[len - 1 - at] : (*src & 0x80 ? 0xff : 0);
        src += len;
    }
    return RAMET_OK;
}

/* Gives the items the width and meaning that they have in a column of `type`. */
static ramet_status convert(const rt_pq_storage *storage, const rt_type *type, rt_pq_values *values,
                            ramet_error *err) {
    if (type->width == storage->width && storage->factor == 1 && !rt_is_decimal(type->id)) {
        return RAMET_OK;
    }
    rt_buffer items;
    ramet_status status = rt_buffer_new(values->count * type->width, &items, err);
    if (status != RAMET_OK) return status;
    if (storage->physical == RT_PQ_INT96) {
        status = raise_int96(values, type->unit, (int64_t *)items.data, err);
    } else if (storage->physical == RT_PQ_INT32 || storage->physical == RT_PQ_INT64) {
        raise_integers(storage, values->items.data, values->count, type->width, items.data);
        if (rt_is_integer(type->id) && storage->foreign)
            status = check_narrowing(type, values, err);
    } else if (type->width > 0) {
        status = raise_big_endian(storage, values, type->width, items.data, err);
    }
    rt_buffer_release(&values->items);
    values->items = items;
    return status;
}

/* Moves `count` items back to front onto the rows that are present, and zeroes the others. */
RT_PQ_SPECIALISED void spread_items(uint8_t *items, size_t width, size_t count,
                                    const uint8_t *present, size_t length) {
    for (size_t row = length; row > count;) {
        bool here = rt_bit(present, --row);
        count -= here;
        if (width <= 8) {
            uint64_t value = rt_pq_item(items, width, count) & -(uint64_t)here;
            memcpy(items + row * width, &value, width);
        } else if (here) {
            memcpy(items + row * width, items + count * width, width);
        } else {
            memset(items + row * width, 0, width);
        }
    }
}

ramet_status rt_pq_spread(rt_buffer *items, size_t width, size_t count, const uint8_t *present,
                          size_t length, ramet_error *err) {
    size_t len;
    if (__builtin_mul_overflow(length, width, &len)) return rt_no_memory(err);
    ramet_status status = rt_buffer_resize(items, len, err);
    if (status != RAMET_OK || !present) return status;
    switch (width) {
    case 1: spread_items(items->data, 1, count, present, length); break;
    case 4: spread_items(items->data, 4, count, present, length); break;
    case 8: spread_items(items->data, 8, count, present, length); break;
    default: spread_items(items->data, width, count, present, length);
    }
    return RAMET_OK;
}

static ramet_status raise_bytes(rt_pq_values *values, rt_column *column, ramet_error *err) {
    const size_t length = column->length;
    const uint32_t *lengths = (const uint32_t *)values->items.data;
    if (column->type->width == 4 && values->bytes.len > INT32_MAX) {
        return rt_fail(err, RAMET_UNSUPPORTED, "%zu rows hold over 2 GiB, which needs a large type",
                       length);
    }
    ramet_status status = rt_buffer_resize(&values->bytes, values->bytes.len, err);
    if (status != RAMET_OK) return status;
    status = rt_buffer_new((length + 1) * column->type->width, &column->offsets, err);
    if (status != RAMET_OK) return status;
    uint64_t end = 0;
    if (column->type->width == 4) {
        uint32_t *offsets = (uint32_t *)column->offsets.data;
        offsets[0] = 0;
        for (size_t i = 0; i < length; i++) offsets[i + 1] = (uint32_t)(end += lengths[i]);
    } else {
        uint64_t *offsets = (uint64_t *)column->offsets.data;
        offsets[0] = 0;
        for (size_t i = 0; i < length; i++) offsets[i + 1] = end += lengths[i];
    }
    column->values = values->bytes;
    values->bytes = (rt_buffer){0};
    return RAMET_OK;
}

ramet_status rt_pq_raise(const rt_pq_storage *storage, rt_pq_values *values, const uint8_t *present,
                         rt_column *column, ramet_error *err) {
    const rt_type *type = column->type;
    bool fixed = type->layout == RT_LAYOUT_FIXED || type->layout == RT_LAYOUT_DICTIONARY;
    ramet_status status = fixed ? convert(storage, type, values, err) : RAMET_OK;
    if (status != RAMET_OK) return status;
    status = rt_pq_spread(&values->items, fixed ? type->width : storage->width, values->count,
                          present, column->length, err);
    if (status != RAMET_OK) return status;
    if (fixed) {
        column->values = values->items;
        values->items = (rt_buffer){0};
    } else if (type->layout == RT_LAYOUT_BITS) {
        status = rt_buffer_new(rt_bit_bytes(column->length), &column->values, err);
        if (status != RAMET_OK) return status;
        rt_pq_bits_at_least(values->items.data, column->length, 1, column->values.data);
    } else {
        status = raise_bytes(values, column, err);
        if (status == RAMET_OK && rt_is_string(type->id) &&
            rt_column_find_bad_text(column) < column->length) {
            return rt_fail(err, RAMET_CORRUPT, "a string is not valid UTF-8");
        }
    }
    return status;
}

ramet_status rt_pq_column_of(const rt_pq_node *leaf, rt_pq_values *values, rt_column **out,
                             ramet_error *err) {
    rt_column *column = NULL;
    ramet_status status = rt_column_new(leaf->type, values->count, &column, err);
    if (status != RAMET_OK) return status;
    status = rt_pq_raise(&leaf->storage, values, NULL, column, err);
    return rt_column_finish(column, status, out);
}
