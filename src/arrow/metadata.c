/* The metadata of fields, in the encoding of the Arrow C data interface. */
#include "arrow/type.h"

rt_in rt_metadata_pairs(rt_bytes metadata) {
    rt_in pairs = rt_in_of(metadata);
    if (metadata.len) rt_get_u32(&pairs);
    return pairs;
}

bool rt_metadata_next(rt_in *pairs, rt_bytes *key, rt_bytes *value) {
    if (pairs->len == 0) return false;
    *key = rt_get(pairs, rt_get_u32(pairs));
    *value = rt_get(pairs, rt_get_u32(pairs));
    return !pairs->failed;
}

void rt_metadata_add(rt_buf *out, rt_bytes key, rt_bytes value) {
    if (out->len == 0) rt_put_u32(out, 0);
    rt_put_u32(out, (uint32_t)key.len);
    rt_put(out, key.data, key.len);
    rt_put_u32(out, (uint32_t)value.len);
    rt_put(out, value.data, value.len);
    if (!out->failed) rt_store32(out->data, rt_load32(out->data) + 1);
}

rt_bytes rt_metadata_find(rt_bytes metadata, const char *key) {
    rt_in pairs = rt_metadata_pairs(metadata);
    for (rt_bytes name, value; rt_metadata_next(&pairs, &name, &value);) {
        if (rt_bytes_equal(name, rt_str(key))) return value;
    }
    return (rt_bytes){0};
}
