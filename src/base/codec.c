#include "base/codec.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

bool rt_buf_grow(rt_buf *buf, size_t extra) {
    if (extra > PTRDIFF_MAX / 2) buf->failed = true;
    if (buf->failed) return false;
    size_t capacity = RT_MAX(buf->len + extra + 1, buf->capacity * 2 + 120);
    uint8_t *data = rt_realloc(buf->data, capacity);
    if (!data) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void rt_put_zeros(rt_buf *buf, size_t len) {
    uint8_t *dst = rt_buf_room(buf, len);
    if (!dst) return;
    memset(dst, 0, len);
    buf->len += len;
}

void rt_put_varint(rt_buf *buf, uint64_t value) {
    uint8_t *dst = rt_buf_room(buf, 10);
    if (!dst) return;
    for (; value >= 0x80; value >>= 7) *dst++ = (uint8_t)(value | 0x80);
    *dst++ = (uint8_t)value;
    buf->len = (size_t)(dst - buf->data);
}

void rt_put_bytes(rt_buf *buf, rt_bytes bytes) {
    rt_put_varint(buf, bytes.len);
    rt_put(buf, bytes.data, bytes.len);
}

void rt_put_string(rt_buf *buf, const char *text) { rt_put_bytes(buf, rt_str(text ? text : "")); }

void rt_put_format(rt_buf *buf, const char *format, ...) {
    for (size_t room = 64;;) {
        char *dst = (char *)rt_buf_room(buf, room);
        if (!dst) return;
        va_list args;
        va_start(args, format);
        int len = vsnprintf(dst, room, format, args);
        va_end(args);
        if (len < 0) {
            buf->failed = true;
            return;
        }
        if ((size_t)len < room) {
            buf->len += (size_t)len;
            return;
        }
        room = (size_t)len + 1;
    }
}

const char *rt_buf_text(rt_buf *buf) {
    uint8_t *end = rt_buf_room(buf, 0);
    if (!end || buf->failed) return "";
    *end = 0;
    return (const char *)buf->data;
}

void rt_buf_release(rt_buf *buf) {
    rt_free(buf->data);
    *buf = (rt_buf){0};
}

rt_bytes rt_get_text(rt_in *in) {
    rt_bytes text = rt_get_bytes(in);
    if (rt_utf8_valid(text) && !memchr(text.data, 0, text.len)) return text;
    rt_in_fail(in);
    return rt_get(in, 0);
}

char *rt_get_string(rt_in *in) {
    rt_bytes text = rt_get_text(in);
    return rt_strndup((const char *)text.data, text.len);
}
