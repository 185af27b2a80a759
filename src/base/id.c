#include "base/id.h"

#include "base/env.h"
#include "base/text.h"

rt_id rt_id_random(void) {
    rt_id id;
    rt_env.random(&id, sizeof id);
    return id;
}

rt_id rt_id_timed(void) {
    uint64_t now = (uint64_t)rt_env.now_us();
    uint64_t fraction = (now % 1000 * 4096 + 999) / 1000;
    rt_id id = rt_id_random();
    rt_store64(id.bytes, __builtin_bswap64(now / 1000 << 16 | 0x7000 | fraction));
    id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80;
    return id;
}

int64_t rt_id_time_us(rt_id id) {
    uint64_t head = __builtin_bswap64(rt_load64(id.bytes));
    return (int64_t)((head >> 16) * 1000 + (head & 0xfff) * 1000 / 4096);
}

rt_id_text rt_id_format(rt_id id) {
    rt_id_text out;
    rt_hex_encode(&id, sizeof id, out.text);
    return out;
}

bool rt_id_parse(const char *text, rt_id *out) { return rt_hex_decode(text, out, sizeof *out); }
