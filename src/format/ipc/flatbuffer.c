#include "format/ipc/flatbuffer.h"

enum { VTABLE_HEADER = 4, VTABLE_ENTRY = 2 };

static bool holds(rt_fb *fb, uint64_t at, uint64_t len) {
    if (at > fb->bytes.len || len > fb->bytes.len - at) fb->failed = true;
    return !fb->failed;
}

static size_t load16(const uint8_t *src) { return src[0] | (size_t)src[1] << 8; }

/* Where the offset at `at` points, with four bytes there; 0 on failure. */
static size_t follow(rt_fb *fb, size_t at) {
    if (!holds(fb, at, RT_FB_OFFSET)) return 0;
    size_t target = at + rt_load32(fb->bytes.data + at);
    if (target == at) fb->failed = true;
    return holds(fb, target, 4) ? target : 0;
}

static rt_fb_table table_at(rt_fb *fb, size_t at) {
    rt_fb_table absent = {.fb = fb};
    if (!at) return absent;
    uint64_t vtable = (uint64_t)((int64_t)at - (int32_t)rt_load32(fb->bytes.data + at));
    if (!holds(fb, vtable, VTABLE_HEADER)) return absent;
    size_t len = load16(fb->bytes.data + vtable);
    return holds(fb, vtable, len) ? (rt_fb_table){fb, at, {fb->bytes.data + vtable, len}} : absent;
}

/* The position of a field of `size` bytes, or 0. */
static size_t find_field(rt_fb_table table, size_t field, size_t size) {
    size_t entry = VTABLE_HEADER + VTABLE_ENTRY * field;
    if (entry + VTABLE_ENTRY > table.vtable.len) return 0;
    size_t offset = load16(table.vtable.data + entry);
    return offset && holds(table.fb, table.at + offset, size) ? table.at + offset : 0;
}

static size_t follow_field(rt_fb_table table, size_t field) {
    size_t at = find_field(table, field, RT_FB_OFFSET);
    return at ? follow(table.fb, at) : 0;
}

rt_fb_table rt_fb_root(rt_fb *fb) { return table_at(fb, follow(fb, 0)); }

int64_t rt_fb_int(rt_fb_table table, size_t field, size_t size, int64_t fallback) {
    size_t at = find_field(table, field, size);
    if (!at) return fallback;
    uint64_t value = 0;
    memcpy(&value, table.fb->bytes.data + at, size);
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (int64_t)((value ^ sign) - sign);
}

rt_fb_table rt_fb_child(rt_fb_table table, size_t field) {
    return table_at(table.fb, follow_field(table, field));
}

rt_fb_vector rt_fb_items(rt_fb_table table, size_t field, size_t item_size) {
    rt_fb *fb = table.fb;
    size_t at = follow_field(table, field);
    size_t count = at ? rt_load32(fb->bytes.data + at) : 0;
    if (!at || !holds(fb, at + 4, count * item_size))
        return (rt_fb_vector){fb, (const uint8_t *)"", 0};
    return (rt_fb_vector){fb, fb->bytes.data + at + 4, count};
}

rt_bytes rt_fb_string(rt_fb_table table, size_t field) {
    rt_fb_vector vector = rt_fb_items(table, field, 1);
    return (rt_bytes){vector.items, vector.count};
}

rt_fb_table rt_fb_item(rt_fb_vector vector, size_t index) {
    size_t at = (size_t)(vector.items - vector.fb->bytes.data) + RT_FB_OFFSET * index;
    return table_at(vector.fb, follow(vector.fb, at));
}

static size_t round_up(size_t value, size_t alignment) {
    return (value + alignment - 1) & ~(alignment - 1);
}

/* Pads so that the byte `skew` further on is aligned, and points `from` at what comes next. */
static void begin_object(rt_buf *out, size_t from, size_t alignment, size_t skew) {
    rt_put_zeros(out, round_up(out->len + skew, alignment) - skew - out->len);
    if (!out->failed) rt_store32(out->data + from, (uint32_t)(out->len - from));
}

static void put16(rt_buf *out, size_t value) { rt_put(out, &value, sizeof(uint16_t)); }

void rt_fb_put_table(rt_buf *out, size_t from, rt_fb_field *fields, size_t count) {
    size_t size = 4;
    for (size_t i = 0; i < count; i++) {
        fields[i].at = fields[i].size ? round_up(size, fields[i].size) : 0;
        if (fields[i].size) size = fields[i].at + fields[i].size;
    }
    rt_put_zeros(out, out->len & 1);
    size_t vtable = out->len;
    put16(out, VTABLE_HEADER + VTABLE_ENTRY * count);
    put16(out, size);
    for (size_t i = 0; i < count; i++) put16(out, fields[i].at);

    begin_object(out, from, 8, 0);
    size_t table = out->len;
    rt_put_zeros(out, size);
    if (out->failed) return;
    rt_store32(out->data + table, (uint32_t)(table - vtable));
    for (size_t i = 0; i < count; i++) {
        fields[i].at += table;
        rt_copy(out->data + fields[i].at, &fields[i].value, fields[i].size);
    }
}

void rt_fb_put_structs(rt_buf *out, size_t from, rt_bytes items, size_t item_size) {
    begin_object(out, from, 8, 4);
    rt_put_u32(out, (uint32_t)(items.len / item_size));
    rt_put(out, items.data, items.len);
}

size_t rt_fb_put_links(rt_buf *out, size_t from, size_t count) {
    begin_object(out, from, 4, 0);
    rt_put_u32(out, (uint32_t)count);
    size_t first = out->len;
    rt_put_zeros(out, count * RT_FB_OFFSET);
    return first;
}

void rt_fb_put_string(rt_buf *out, size_t from, rt_bytes text) {
    begin_object(out, from, 4, 0);
    rt_put_u32(out, (uint32_t)text.len);
    rt_put(out, text.data, text.len);
    rt_put_u8(out, 0);
}
