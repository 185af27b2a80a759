/* As much of FlatBuffers as Arrow's metadata needs. Fields are numbered as in their schema. */
#ifndef RT_FORMAT_IPC_FLATBUFFER_H
#define RT_FORMAT_IPC_FLATBUFFER_H

#include "base/codec.h"

/* Untrusted input. Anything out of bounds sets `failed`, and reads as absent. */
typedef struct {
    rt_bytes bytes;
    bool failed;
} rt_fb;

/* Every field of an absent table is absent. */
typedef struct {
    rt_fb *fb;
    size_t at; /* 0 if absent. */
    rt_bytes vtable;
} rt_fb_table;

typedef struct {
    rt_fb *fb;
    const uint8_t *items;
    size_t count;
} rt_fb_vector;

rt_fb_table rt_fb_root(rt_fb *fb);
/* A signed integer of `size` bytes. */
int64_t rt_fb_int(rt_fb_table table, size_t field, size_t size, int64_t fallback);
rt_fb_table rt_fb_child(rt_fb_table table, size_t field);
rt_fb_vector rt_fb_items(rt_fb_table table, size_t field, size_t item_size);
rt_bytes rt_fb_string(rt_fb_table table, size_t field);
/* One of a vector of tables, whose items have RT_FB_OFFSET bytes. */
rt_fb_table rt_fb_item(rt_fb_vector vector, size_t index);

enum { RT_FB_OFFSET = 4 };

/* Building runs front to back, in an rt_buf that starts with rt_fb_start(). Each call adds an
 * object and points the offset at position `from` to it; the root's offset is at 0. */
typedef struct {
    size_t size; /* 0 leaves the field out. */
    int64_t value;
    size_t at; /* Set to the field's position. */
} rt_fb_field;

static inline rt_fb_field rt_fb_scalar(size_t size, int64_t value) {
    return (rt_fb_field){size, value, 0};
}
/* An offset, to be pointed at something later. */
static inline rt_fb_field rt_fb_link(bool present) {
    return rt_fb_scalar(present ? RT_FB_OFFSET : 0, 0);
}
static inline void rt_fb_start(rt_buf *out) { rt_put_u32(out, 0); }

void rt_fb_put_table(rt_buf *out, size_t from, rt_fb_field *fields, size_t count);
/* A vector of structs or scalars, aligned to 8 bytes. */
void rt_fb_put_structs(rt_buf *out, size_t from, rt_bytes items, size_t item_size);
/* A vector of offsets. Gives the position of the first. */
size_t rt_fb_put_links(rt_buf *out, size_t from, size_t count);
void rt_fb_put_string(rt_buf *out, size_t from, rt_bytes text);

#endif
