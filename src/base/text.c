#include "base/text.h"

#include "base/codec.h"

enum {
    BEHIND = 3,   /* The bytes that say what may come next. */
    STRETCH = 256 /* Long enough to be checked in vectors. */
};

size_t rt_ascii_prefix(rt_bytes text) {
    size_t at = 0;
    for (; text.len - at >= STRETCH; at += STRETCH) {
        uint8_t seen = 0;
        for (size_t i = 0; i < STRETCH; i++) seen |= text.data[at + i];
        if (seen >= 0x80) break;
    }
    while (text.len - at >= 8 && !(rt_load64(text.data + at) & 0x8080808080808080U)) at += 8;
    while (at < text.len && text.data[at] < 0x80) at++;
    return at;
}

/* Whether any of `count` bytes is wrong for UTF-8, given the three before it. There are no
 * branches, so the loop is vectorised. */
static inline bool has_misplaced_byte(const uint8_t *bytes, size_t count) {
    uint8_t bad = 0;
    for (const uint8_t *at = bytes; at < bytes + count; at++) {
        uint8_t byte = at[0];
        uint8_t last = at[-1];
        uint8_t must_continue = (last >= 0xc0) | (at[-2] >= 0xe0) | (at[-3] >= 0xf0);
        bad |= must_continue ^ ((byte & 0xc0) == 0x80);
        bad |= ((byte & 0xfe) == 0xc0) | (byte > 0xf4);
        bad |= ((last == 0xe0) & (byte < 0xa0)) | ((last == 0xed) & (byte >= 0xa0));
        bad |= ((last == 0xf0) & (byte < 0x90)) | ((last == 0xf4) & (byte >= 0x90));
    }
    return bad;
}

/* The same for one byte of a text that zeros stand before and after. */
static bool is_misplaced(rt_bytes text, size_t at) {
    uint8_t near[BEHIND + 1] = {0};
    for (size_t back = 0; back <= RT_MIN(at, BEHIND); back++) {
        if (at - back < text.len) near[BEHIND - back] = text.data[at - back];
    }
    return has_misplaced_byte(near + BEHIND, 1);
}

/* The first misplaced byte from `at` on; past the closing zero if there is none. */
static size_t find_misplaced(rt_bytes text, size_t at) {
    for (; at < RT_MIN(BEHIND, text.len); at++) {
        if (is_misplaced(text, at)) return at;
    }
    while (at < text.len) {
        size_t count = RT_MIN(text.len - at, STRETCH);
        if (has_misplaced_byte(text.data + at, count)) break;
        at += count;
    }
    while (at <= text.len && !is_misplaced(text, at)) at++;
    return at;
}

size_t rt_utf8_prefix(rt_bytes text) {
    static const uint8_t LEADS[BEHIND] = {0xc0, 0xe0,
                                          0xf0}; /* Of characters of 2, 3 and 4 bytes. */
    size_t at = rt_ascii_prefix(text);
    if (at == text.len) return at;
    at = find_misplaced(text, at);
    if (at > text.len) return text.len;
    /* A character that the byte should have continued is not whole. */
    for (size_t back = 1; back <= RT_MIN(at, BEHIND); back++) {
        if (text.data[at - back] >= LEADS[back - 1]) return at - back;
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
