/* Converting arrays of numbers. */
#include <math.h>

#include "arrow/scalar.h"
#include "arrow/value.h"

/* Arrays convert a chunk at a time, through 64 bits, in loops that compile to vector code. A chunk
 * that these loops cannot vouch for is done again one value at a time. */
enum { CHUNK = 256 };

static inline void widen_each(const uint8_t *src, size_t width, bool is_signed, size_t count,
                              uint64_t *wide) {
    uint64_t sign = (uint64_t)is_signed << (8 * width - 1);
    for (size_t i = 0; i < count; i++) wide[i] = (rt_uint_at(src, width, i) ^ sign) - sign;
}

static void widen_integers(const rt_type *from, const uint8_t *src, size_t count, uint64_t *wide) {
    bool is_signed = rt_is_signed(from->id);
    switch (from->width) {
    case 1: widen_each(src, 1, is_signed, count, wide); break;
    case 2: widen_each(src, 2, is_signed, count, wide); break;
    case 4: widen_each(src, 4, is_signed, count, wide); break;
    default: memcpy(wide, src, count * sizeof *wide);
    }
}

static inline void narrow_each(const uint64_t *wide, size_t count, size_t width, uint8_t *dst) {
    for (size_t i = 0; i < count; i++) rt_uint_set(dst, width, i, wide[i]);
}

static bool narrow_floats(const double *wide, size_t count, size_t width, uint8_t *restrict dst) {
    if (width == 8) {
        memcpy(dst, wide, count * sizeof *wide);
        return true;
    }
    int infinite = 0;
    for (size_t i = 0; width == 4 && i < count; i++) {
        float single = (float)wide[i];
        infinite |= fabsf(single) == INFINITY;
        memcpy(dst + i * 4, &single, 4);
    }
    for (size_t i = 0; width == 2 && i < count; i++) {
        uint16_t half = rt_half_from_double(wide[i]);
        infinite |= (half & 0x7fff) == 0x7c00;
        memcpy(dst + i * 2, &half, 2);
    }
    return !infinite;
}

/* The bits of size that an integer may have and still be exact in the type. */
static unsigned exact_bits(const rt_type *type) {
    if (rt_is_float(type->id)) return type->width == 2 ? 11 : type->width == 4 ? 24 : 53;
    return RT_MIN(8 * (unsigned)type->width - rt_is_signed(type->id), 63);
}

static bool convert_integers(const rt_type *from, const uint8_t *src, size_t count,
                             const rt_type *to, uint8_t *dst) {
    uint64_t wide[CHUNK];
    widen_integers(from, src, count, wide);
    bool negatives = rt_is_signed(from->id) && (rt_is_signed(to->id) || rt_is_float(to->id));
    uint64_t sizes = 0;
    for (size_t i = 0; i < count; i++) sizes |= wide[i] ^ (-(wide[i] >> 63) & -(uint64_t)negatives);
    if (sizes >> exact_bits(to)) return false;
    if (rt_is_float(to->id)) {
        double reals[CHUNK];
        for (size_t i = 0; i < count; i++) reals[i] = (double)(int64_t)wide[i];
        return narrow_floats(reals, count, to->width, dst);
    }
    switch (to->width) {
    case 1: narrow_each(wide, count, 1, dst); break;
    case 2: narrow_each(wide, count, 2, dst); break;
    case 4: narrow_each(wide, count, 4, dst); break;
    default: memcpy(dst, wide, count * sizeof *wide);
    }
    return true;
}

static bool convert_chunk(const rt_type *from, const uint8_t *src, size_t count, const rt_type *to,
                          uint8_t *dst) {
    if (rt_is_integer(from->id)) return convert_integers(from, src, count, to, dst);
    if (rt_is_integer(to->id)) return false;
    double wide[CHUNK];
    for (size_t i = 0; i < count; i++) wide[i] = rt_float_at(src, from->width, i);
    return narrow_floats(wide, count, to->width, dst);
}

size_t rt_numbers_convert(rt_type_id from, const uint8_t *src, const uint8_t *valid, size_t count,
                          rt_type_id to, uint8_t *dst) {
    const rt_type *source = rt_type_of(from);
    const rt_type *target = rt_type_of(to);
    if (from == to) {
        rt_copy(dst, src, count * source->width);
        return count;
    }
    for (size_t first = 0; first < count; first += CHUNK) {
        size_t end = RT_MIN(first + CHUNK, count);
        if (convert_chunk(source, src + first * source->width, end - first, target,
                          dst + first * target->width))
            continue;
        for (size_t i = first; i < end; i++) {
            ramet_value value = {.kind = RAMET_VALUE_INT};
            if (!valid || rt_bit(valid, i)) value = rt_number_at(from, src, i);
            if (rt_scalar_store(target, &value, dst + i * target->width) != RT_FITS) return i;
        }
    }
    return count;
}
