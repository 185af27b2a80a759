/* Thrift's compact protocol: a reader that tables direct, and a writer. */
#ifndef RT_FORMAT_PARQUET_THRIFT_H
#define RT_FORMAT_PARQUET_THRIFT_H

#include "base/codec.h"

typedef enum {
    RT_THRIFT_STOP,
    RT_THRIFT_TRUE,
    RT_THRIFT_FALSE,
    RT_THRIFT_I8,
    RT_THRIFT_I16,
    RT_THRIFT_I32,
    RT_THRIFT_I64,
    RT_THRIFT_DOUBLE,
    RT_THRIFT_BINARY,
    RT_THRIFT_LIST,
    RT_THRIFT_SET,
    RT_THRIFT_MAP,
    RT_THRIFT_STRUCT,
    RT_THRIFT_UUID
} rt_thrift_type;

static inline uint64_t rt_zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t rt_unzigzag(uint64_t value) { return (int64_t)((value >> 1) ^ -(value & 1)); }

#define RT_THRIFT_LIST_OF(type)                                                                    \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
    }

/* Where one field goes. RT_THRIFT_I64 stands for any integer or boolean, read into an int64_t. A
 * binary is read into an rt_bytes that points into the input. */
typedef struct {
    rt_thrift_type type; /* RT_THRIFT_STOP for a field that is skipped. */
    bool list;           /* An RT_THRIFT_LIST_OF() that type. */
    size_t offset;
    const struct rt_thrift_shape *shape;
} rt_thrift_member;

/* A C struct that starts with a uint32_t, in which bit N says that field N was present. */
typedef struct rt_thrift_shape {
    size_t size;
    uint32_t required;
    size_t member_count;
    const rt_thrift_member *members; /* By field id. */
} rt_thrift_shape;

/* Fills a zeroed struct, with its lists in `arena`. Malformed input fails `in`. Returns false if
 * memory ran out. */
bool rt_thrift_read(rt_in *in, const rt_thrift_shape *shape, rt_arena *arena, void *out);

/* An open struct. Write its fields in ascending order, then call rt_thrift_end(). */
typedef struct {
    rt_buf *out;
    int last_id;
} rt_thrift;

/* Opens an outermost struct, or one that is an item of a list. */
static inline rt_thrift rt_thrift_begin(rt_buf *out) { return (rt_thrift){out, 0}; }
static inline void rt_thrift_end(rt_thrift *open) { rt_put_u8(open->out, RT_THRIFT_STOP); }

void rt_thrift_bool(rt_thrift *open, int id, bool value);
void rt_thrift_i8(rt_thrift *open, int id, int8_t value);
void rt_thrift_i32(rt_thrift *open, int id, int64_t value);
void rt_thrift_i64(rt_thrift *open, int id, int64_t value);
void rt_thrift_binary(rt_thrift *open, int id, rt_bytes value);
rt_thrift rt_thrift_struct(rt_thrift *open, int id);
void rt_thrift_empty(rt_thrift *open, int id);
/* The items follow: zigzag varints, rt_put_bytes(), structs, or a type byte for each boolean. */
void rt_thrift_list(rt_thrift *open, int id, rt_thrift_type type, size_t count);

#endif
