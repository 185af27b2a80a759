/* Single numbers: half floats, items of arrays, and text. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/scalar.h"

float rt_half_to_float(uint16_t half) {
    uint32_t exponent = half >> 10 & 31;
    uint32_t fraction = half & 1023;
    uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    if (exponent == 0) {
        float small = (float)fraction * 0x1p-24F;
        memcpy(&bits, &small, sizeof bits);
    }
    bits |= (uint32_t)(half & 0x8000) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint16_t rt_half_from_double(double value) {
    uint64_t bits = rt_load64(&value);
    uint16_t sign = bits >> 48 & 0x8000;
    int exponent = (int)(bits >> 52 & 2047) - 1023;
    uint64_t fraction = bits & (((uint64_t)1 << 52) - 1);
    if (isnan(value)) return sign | 0x7e00 | (uint16_t)(fraction >> 42);
    if (exponent > 15) return sign | 0x7c00;
    if (exponent < -25) return sign;
    /* Rounds to even. The leading 1, and any carry, add to the exponent's field. */
    int shift = 42 + RT_MAX(-14 - exponent, 0);
    fraction |= (uint64_t)1 << 52;
    fraction += ((uint64_t)1 << (shift - 1)) - 1 + (fraction >> shift & 1);
    return sign | (uint16_t)(((uint64_t)RT_MAX(exponent + 14, 0) << 10) + (fraction >> shift));
}

void rt_float_text(double value, char text[RT_FLOAT_TEXT]) {
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(text, RT_FLOAT_TEXT, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    char *comma = strchr(text, ',');
    if (comma) *comma = '.';
}

ramet_value rt_number_at(rt_type_id id, const uint8_t *items, size_t index) {
    size_t width = rt_type_of(id)->width;
    if (rt_is_float(id))
        return (ramet_value){.kind = RAMET_VALUE_FLOAT,
                             .as.real = rt_float_at(items, width, index)};
    if (rt_is_signed(id))
        return (ramet_value){.kind = RAMET_VALUE_INT, .as.integer = rt_int_at(items, width, index)};
    return (ramet_value){.kind = id == RT_UINT64 ? RAMET_VALUE_UINT : RAMET_VALUE_INT,
                         .as.natural = rt_uint_at(items, width, index)};
}
