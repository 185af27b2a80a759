/* The ordered encoding: bytes whose memcmp() order is that of the values.
 *
 * It does not depend on the width or signedness of an integer, the width of a float, offset or
 * decimal, or a dictionary. Floats order as in SQL: -0.0 equals 0.0, and NaN is the greatest. */
#ifndef RT_ARROW_KEY_H
#define RT_ARROW_KEY_H

#include "arrow/column.h"

/* True for the types that have an encoding: all but null and the nested ones. */
bool rt_key_supports(const rt_type *type);

/* Appends one part of a key, from a row that is not null. The `last` part needs no terminator. */
void rt_key_put_row(const rt_column *column, size_t row, bool last, rt_buf *key);
/* The same from a value. RAMET_INVALID if it is null or of the wrong kind. A value of the right
 * kind that the type cannot hold, such as 300 for int8, gives bytes that equal no stored key. */
ramet_status rt_key_put_value(const rt_type *type, const ramet_value *value, bool last, rt_buf *key,
                              ramet_error *err);
/* Reads a key that is one integer within int64. False otherwise. Only for integer columns. */
bool rt_key_integer(rt_bytes key, int64_t *out);

/* Many encoded keys. All zero is empty. */
typedef struct {
    rt_buf bytes;
    RT_VEC(size_t) ends;
} rt_keys;

static inline rt_bytes rt_keys_at(const rt_keys *keys, size_t index) {
    size_t start = index ? keys->ends.items[index - 1] : 0;
    size_t len = keys->ends.items[index] - start;
    return (rt_bytes){len ? keys->bytes.data + start : (const uint8_t *)"", len};
}

/* Ends the key that was appended to `keys->bytes`. RAMET_INVALID past RT_MAX_KEY_BYTES. */
ramet_status rt_keys_close(rt_keys *keys, ramet_error *err);
/* Appends the key of each row. The columns have one length, and no nulls. */
ramet_status rt_keys_add(rt_keys *keys, rt_column *const *columns, size_t column_count,
                         ramet_error *err);
void rt_keys_release(rt_keys *keys);

/* Encoded values from `low` to `high`, both included. */
typedef struct {
    rt_bytes low;
    rt_bytes high;
    bool no_high; /* Unbounded above. An empty `low` is unbounded below. */
} rt_key_range;

#endif
