/* Operations on text. It is valid UTF-8, unless a function treats it as bytes. */
#ifndef RT_EXPR_STRINGS_H
#define RT_EXPR_STRINGS_H

#include "base/codec.h"

static inline bool rt_is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }
static inline bool rt_is_space(uint8_t byte) { return byte == ' ' || (byte >= 9 && byte <= 13); }

/* The content of a buffer, with a pointer that is never NULL. */
static inline rt_bytes rt_scratch_bytes(const rt_buf *buf) {
    return buf->len && !buf->failed ? rt_buf_bytes(buf) : rt_str("");
}

/* These two ignore the case of ASCII letters. `words` are separated by spaces. */
bool rt_word_equal(rt_bytes a, rt_bytes b);
bool rt_word_among(rt_bytes word, const char *words);

/* The number that `count` hexadecimal digits spell, or -1. */
int32_t rt_hex_number(const uint8_t *digits, size_t count);
size_t rt_count_characters(rt_bytes text);
/* The result replaces the content of `scratch`. */
rt_bytes rt_change_case(rt_bytes text, bool upper, rt_buf *scratch);

enum { RT_NO_ESCAPE = -1 };

/* A pattern that ends in its escape character matches nothing. */
bool rt_like(rt_bytes text, rt_bytes pattern, int escape);

#endif
