/* Writing and reading little-endian bytes. Both sides remember a failure, so a run of calls needs
 * one check, at its end. */
#ifndef RT_BASE_CODEC_H
#define RT_BASE_CODEC_H

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Ramet needs a little-endian machine");

static inline uint32_t rt_load32(const void *src) {
    uint32_t value;
    memcpy(&value, src, sizeof value);
    return value;
}

static inline uint64_t rt_load64(const void *src) {
    uint64_t value;
    memcpy(&value, src, sizeof value);
    return value;
}

static inline void rt_store32(void *dst, uint32_t value) { memcpy(dst, &value, sizeof value); }
static inline void rt_store64(void *dst, uint64_t value) { memcpy(dst, &value, sizeof value); }

/* Growing output. All zero is empty. */
typedef struct {
    uint8_t *data;
    size_t len;
    size_t capacity;
    bool failed; /* An allocation failed, and the content is incomplete. */
} rt_buf;

bool rt_buf_grow(rt_buf *buf, size_t extra);

/* Room for `extra` bytes after `len`, which is not advanced. NULL on failure. */
static inline uint8_t *rt_buf_room(rt_buf *buf, size_t extra) {
    if (extra >= buf->capacity - buf->len && !rt_buf_grow(buf, extra)) return NULL;
    return buf->data + buf->len;
}

static inline void rt_put(rt_buf *buf, const void *src, size_t len) {
    uint8_t *dst = rt_buf_room(buf, len);
    if (!dst) return;
    rt_copy(dst, src, len);
    buf->len += len;
}

static inline void rt_put_u8(rt_buf *buf, uint8_t value) { rt_put(buf, &value, sizeof value); }
static inline void rt_put_u32(rt_buf *buf, uint32_t value) { rt_put(buf, &value, sizeof value); }
static inline void rt_put_u64(rt_buf *buf, uint64_t value) { rt_put(buf, &value, sizeof value); }
void rt_put_zeros(rt_buf *buf, size_t len);
/* Unsigned LEB128. */
void rt_put_varint(rt_buf *buf, uint64_t value);
/* A varint length, then the bytes. NULL text is written as empty. */
void rt_put_bytes(rt_buf *buf, rt_bytes bytes);
void rt_put_string(rt_buf *buf, const char *text);
/* Plain text, without a length or a terminator. */
void rt_put_format(rt_buf *buf, const char *format, ...) RT_PRINTF(2, 3);

static inline rt_bytes rt_buf_bytes(const rt_buf *buf) { return (rt_bytes){buf->data, buf->len}; }
/* The content with a terminating zero; "" after a failure. */
const char *rt_buf_text(rt_buf *buf);
void rt_buf_release(rt_buf *buf);

static inline ramet_status rt_buf_status(const rt_buf *buf, ramet_error *err) {
    return buf->failed ? rt_no_memory(err) : RAMET_OK;
}

/* Untrusted input. Reading past its end sets `failed`, and gives zeros from then on. */
typedef struct {
    const uint8_t *data;
    size_t len;
    bool failed;
} rt_in;

static inline rt_in rt_in_of(rt_bytes bytes) { return (rt_in){bytes.data, bytes.len, false}; }

static inline void rt_in_fail(rt_in *in) {
    in->failed = true;
    in->len = 0;
}

/* The next `len` bytes, or none. */
static inline rt_bytes rt_get(rt_in *in, uint64_t len) {
    if (len > in->len) rt_in_fail(in);
    if (in->failed || len == 0) return (rt_bytes){(const uint8_t *)"", 0};
    rt_bytes bytes = {in->data, len};
    in->data += len;
    in->len -= len;
    return bytes;
}

static inline void rt_get_into(rt_in *in, void *dst, size_t len) {
    rt_bytes bytes = rt_get(in, len);
    if (bytes.len == len) {
        rt_copy(dst, bytes.data, len);
    } else {
        memset(dst, 0, len);
    }
}

static inline uint8_t rt_get_u8(rt_in *in) {
    uint8_t value;
    rt_get_into(in, &value, sizeof value);
    return value;
}

static inline uint32_t rt_get_u32(rt_in *in) {
    uint32_t value;
    rt_get_into(in, &value, sizeof value);
    return value;
}

static inline uint64_t rt_get_u64(rt_in *in) {
    uint64_t value;
    rt_get_into(in, &value, sizeof value);
    return value;
}

static inline uint64_t rt_get_varint(rt_in *in) {
    uint64_t value = 0;
    for (size_t i = 0; i < in->len && i < 10; i++) {
        value |= (uint64_t)(in->data[i] & 0x7f) << (7 * i);
        if (in->data[i] < 0x80) {
            in->data += i + 1;
            in->len -= i + 1;
            return value;
        }
    }
    rt_in_fail(in);
    return 0;
}

static inline rt_bytes rt_get_bytes(rt_in *in) { return rt_get(in, rt_get_varint(in)); }

/* A varint count of items that take at least `item_bytes` each, so it is safe to allocate by. */
static inline size_t rt_get_count(rt_in *in, size_t item_bytes) {
    uint64_t count = rt_get_varint(in);
    if (count > in->len / item_bytes) rt_in_fail(in);
    return in->failed ? 0 : count;
}

/* What rt_put_string() wrote. Fails the input unless it is UTF-8 without a zero byte. */
rt_bytes rt_get_text(rt_in *in);
/* The same as an owned copy. NULL means that memory ran out. */
char *rt_get_string(rt_in *in);

/* RAMET_CORRUPT, naming `what`, if the input failed. */
static inline ramet_status rt_in_status(const rt_in *in, const char *what, ramet_error *err) {
    return in->failed ? rt_fail(err, RAMET_CORRUPT, "%s is cut off or malformed", what) : RAMET_OK;
}

#endif
