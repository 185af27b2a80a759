#include "expr/strings.h"

#include <utf8proc.h>

static uint8_t ascii_case(uint8_t byte, bool upper) {
    return (uint8_t)(byte - (upper ? 'a' : 'A')) < 26 ? byte ^ 0x20 : byte;
}

bool rt_word_equal(rt_bytes a, rt_bytes b) {
    if (a.len != b.len) return false;
    for (size_t i = 0; i < a.len; i++) {
        if (ascii_case(a.data[i], false) != ascii_case(b.data[i], false)) return false;
    }
    return true;
}

bool rt_word_among(rt_bytes word, const char *words) {
    while (*words) {
        size_t len = 0;
        while (words[len] > ' ') len++;
        if (rt_word_equal(word, (rt_bytes){(const uint8_t *)words, len})) return true;
        words += len + (words[len] == ' ');
    }
    return false;
}

int32_t rt_hex_number(const uint8_t *digits, size_t count) {
    int32_t number = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t digit = ascii_case(digits[i], false);
        if (!rt_is_digit(digit) && (digit < 'a' || digit > 'f')) return -1;
        number = number * 16 + (rt_is_digit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return number;
}

static bool continues_character(uint8_t byte) { return (byte & 0xc0) == 0x80; }

size_t rt_count_characters(rt_bytes text) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++) count += !continues_character(text.data[i]);
    return count;
}

static size_t next_character(rt_bytes text, size_t at) {
    for (at++; at < text.len && continues_character(text.data[at]);) at++;
    return at;
}

rt_bytes rt_change_case(rt_bytes text, bool upper, rt_buf *scratch) {
    scratch->len = 0;
    /* A character of two bytes can become one of three, and no other grows as much. */
    uint8_t *dst = rt_buf_room(scratch, 2 * text.len);
    if (!dst) return rt_str("");
    uint8_t seen = 0;
    for (size_t i = 0; i < text.len; i++) {
        dst[i] = ascii_case(text.data[i], upper);
        seen |= text.data[i];
    }
    if (seen < 0x80) return (rt_bytes){dst, text.len};
    size_t len = 0;
    for (size_t at = 0; at < text.len;) {
        if (text.data[at] < 0x80) {
            dst[len++] = ascii_case(text.data[at++], upper);
            continue;
        }
        size_t next = next_character(text, at);
        utf8proc_int32_t code = 0;
        if (utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(next - at), &code) > 0) {
            code = upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
            len += (size_t)utf8proc_encode_char(code, dst + len);
        }
        at = next;
    }
    return (rt_bytes){dst, len};
}

/* The first place from `at` on where a part of a pattern that begins with `symbol` may match. */
static size_t next_start(rt_bytes text, size_t at, uint8_t symbol, int escape) {
    if (symbol == escape || symbol == '%' || symbol == '_' || continues_character(symbol))
        return at;
    const uint8_t *found = memchr(text.data + at, symbol, text.len - at);
    return found ? (size_t)(found - text.data) : text.len;
}

/* Only the latest % is ever retried, so the time is at most the product of the two lengths. */
bool rt_like(rt_bytes text, rt_bytes pattern, int escape) {
    size_t at = 0;
    size_t next = 0;
    size_t retry_at = 0;
    size_t retry_next = 0;
    while (at < text.len) {
        int symbol = next < pattern.len ? pattern.data[next++] : -2;
        if (symbol == escape) {
            symbol = next < pattern.len ? pattern.data[next++] : -2;
        } else if (symbol == '%') {
            if (next == pattern.len) return true;
            retry_next = next;
            at = retry_at = next_start(text, at, pattern.data[next], escape);
            continue;
        } else if (symbol == '_') {
            at = next_character(text, at);
            continue;
        }
        if (symbol == text.data[at++]) continue;
        if (retry_next == 0) return false;
        at = retry_at =
            next_start(text, next_character(text, retry_at), pattern.data[retry_next], escape);
        next = retry_next;
    }
    while (next < pattern.len && pattern.data[next] == '%' && escape != '%') next++;
    return next == pattern.len;
}
