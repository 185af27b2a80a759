#include "base/text.h"

#include "base/codec.h"

/* The length of the multi-byte sequence at `at`, or 0 if it is ill-formed. */
static size_t sequence_length(const uint8_t *at, size_t left) {
    uint8_t lead = at[0];
    size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || left < len) return 0;
    /* The second byte's range rules out overlong forms, surrogates and points past U+10FFFF. */
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < low || at[1] > high) return 0;
    for (size_t i = 2; i < len; i++) {
        if ((at[i] & 0xc0) != 0x80) return 0;
    }
    return len;
}

static bool ascii32(const uint8_t *at) {
    uint64_t any = rt_load64(at) | rt_load64(at + 8) | rt_load64(at + 16) | rt_load64(at + 24);
    return (any & 0x8080808080808080U) == 0;
}

size_t rt_utf8_prefix(rt_bytes text) {
    size_t at = 0;
    while (at < text.len) {
        while (text.len - at >= 32 && ascii32(text.data + at)) at += 32;
        for (size_t end = RT_MIN(at + 32, text.len); at < end;) {
            size_t len = text.data[at] < 0x80 ? 1 : sequence_length(text.data + at, text.len - at);
            if (len == 0) return at;
            at += len;
        }
    }
    return at;
}

static const char DIGITS[] = "0123456789abcdef";

void rt_hex_encode(const void *src, size_t len, char *dst) {
    const uint8_t *bytes = src;
    for (size_t i = 0; i < len; i++) {
        *dst++ = DIGITS[bytes[i] >> 4];
        *dst++ = DIGITS[bytes[i] & 15];
    }
    *dst = '\0';
}

bool rt_hex_decode(const char *text, void *dst, size_t len) {
    uint8_t *bytes = dst;
    for (size_t i = 0; i < 2 * len; i++) {
        const char *digit = text[i] ? strchr(DIGITS, text[i]) : NULL;
        if (!digit) return false;
        bytes[i / 2] = (uint8_t)((i % 2 ? bytes[i / 2] << 4 : 0) | (digit - DIGITS));
    }
    return true;
}
