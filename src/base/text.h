/* UTF-8 and hexadecimal text. */
#ifndef RT_BASE_TEXT_H
#define RT_BASE_TEXT_H

#include "base/memory.h"

/* The length of the longest prefix that is ASCII, or well-formed UTF-8. */
size_t rt_ascii_prefix(rt_bytes text);
size_t rt_utf8_prefix(rt_bytes text);

static inline bool rt_utf8_valid(rt_bytes text) { return rt_utf8_prefix(text) == text.len; }

/* Writes 2 * len lower-case digits and a terminator. */
void rt_hex_encode(const void *src, size_t len, char *dst);
/* Reads 2 * len lower-case digits. False if they are not there. */
bool rt_hex_decode(const char *text, void *dst, size_t len);

#endif
