#include "format/parquet/thrift.h"

enum { MAX_SKIP_DEPTH = 32, LONG_LIST = 15 };

static bool is_boolean(unsigned type) { return type == RT_THRIFT_TRUE || type == RT_THRIFT_FALSE; }

/* The type under which a member takes a value of this wire type. */
static unsigned family(unsigned type) {
    return type >= RT_THRIFT_TRUE && type <= RT_THRIFT_I64 ? RT_THRIFT_I64 : type;
}

static size_t list_header(rt_in *in, unsigned *type) {
    uint8_t header = rt_get_u8(in);
    *type = header & 15;
    return header >> 4 == LONG_LIST ? rt_get_count(in, 1) : (size_t)(header >> 4);
}

/* Gives the next field's type and updates `id`. A failed input gives RT_THRIFT_STOP. */
static inline unsigned field_header(rt_in *in, uint64_t *id) {
    uint8_t header = rt_get_u8(in);
    if (header >> 4) {
        *id += header >> 4;
    } else if (header) {
        *id = (uint64_t)rt_unzigzag(rt_get_varint(in));
    }
    return header & 15;
}

static inline int64_t read_integer(rt_in *in, unsigned type) {
    if (type > RT_THRIFT_I8) return rt_unzigzag(rt_get_varint(in));
    uint8_t byte = rt_get_u8(in);
    return type == RT_THRIFT_I8 ? (int8_t)byte : byte == RT_THRIFT_TRUE;
}

static void skip(rt_in *in, unsigned type, int depth) {
    if (depth > MAX_SKIP_DEPTH) rt_in_fail(in);
    if (in->failed) return;
    uint64_t id = 0;
    switch (family(type)) {
    case RT_THRIFT_I64: read_integer(in, type); break;
    case RT_THRIFT_DOUBLE: rt_get(in, 8); break;
    case RT_THRIFT_UUID: rt_get(in, 16); break;
    case RT_THRIFT_BINARY: rt_get_bytes(in); break;
    case RT_THRIFT_LIST:
    case RT_THRIFT_SET:
        for (size_t n = list_header(in, &type); n > 0 && !in->failed; n--) {
            skip(in, type, depth + 1);
        }
        break;
    case RT_THRIFT_MAP: {
        size_t n = rt_get_count(in, 2);
        for (uint8_t types = n ? rt_get_u8(in) : 0; n > 0 && !in->failed; n--) {
            skip(in, types >> 4, depth + 1);
            skip(in, types & 15, depth + 1);
        }
        break;
    }
    case RT_THRIFT_STRUCT:
        while ((type = field_header(in, &id)) != RT_THRIFT_STOP) {
            if (!is_boolean(type)) skip(in, type, depth + 1);
        }
        break;
    default: rt_in_fail(in);
    }
}

static inline bool read_value(rt_in *in, const rt_thrift_member *member, unsigned type,
                              rt_arena *arena, void *out) {
    if (member->type == RT_THRIFT_STRUCT) return rt_thrift_read(in, member->shape, arena, out);
    if (member->type == RT_THRIFT_BINARY) {
        *(rt_bytes *)out = rt_get_bytes(in);
    } else {
        *(int64_t *)out = read_integer(in, type);
    }
    return true;
}

static bool read_list(rt_in *in, const rt_thrift_member *member, rt_arena *arena, void *out) {
    unsigned type;
    RT_THRIFT_LIST_OF(uint8_t) list = {NULL, list_header(in, &type)};
    size_t size = member->type == RT_THRIFT_BINARY ? sizeof(rt_bytes) : sizeof(int64_t);
    size_t least_bytes = 1;
    if (member->shape) {
        size = member->shape->size;
        least_bytes += 2 * (size_t)__builtin_popcount(member->shape->required);
    }
    if (list.count > in->len / least_bytes || (list.count && family(type) != member->type)) {
        rt_in_fail(in);
        return true;
    }
    list.items = rt_arena_alloc(arena, list.count, size);
    if (!list.items) return false;
    for (size_t i = 0; i < list.count && !in->failed; i++) {
        if (!read_value(in, member, type, arena, list.items + i * size)) return false;
    }
    memcpy(out, &list, sizeof list);
    return true;
}

bool rt_thrift_read(rt_in *in, const rt_thrift_shape *shape, rt_arena *arena, void *out) {
    static const rt_thrift_member unknown = {0};
    uint32_t present = 0;
    uint64_t id = 0;
    for (unsigned type; (type = field_header(in, &id)) != RT_THRIFT_STOP;) {
        const rt_thrift_member *member = id < shape->member_count ? &shape->members[id] : &unknown;
        void *slot = (uint8_t *)out + member->offset;
        if (family(type) != (member->list ? RT_THRIFT_LIST : member->type)) {
            if (!is_boolean(type)) skip(in, type, 0);
            if (member->type != RT_THRIFT_STOP) continue;
        } else if (is_boolean(type)) {
            *(int64_t *)slot = type == RT_THRIFT_TRUE;
        } else if (member->list ? !read_list(in, member, arena, slot)
                                : !read_value(in, member, type, arena, slot)) {
            return false;
        }
        if (id < 32) present |= 1U << id;
    }
    if (shape->required & ~present) rt_in_fail(in);
    *(uint32_t *)out = present;
    return true;
}

static void put_field(rt_thrift *open, int id, rt_thrift_type type) {
    int step = id - open->last_id;
    rt_put_u8(open->out, (uint8_t)(step <= 15 ? (unsigned)step << 4 | type : type));
    if (step > 15) rt_put_varint(open->out, rt_zigzag(id));
    open->last_id = id;
}

void rt_thrift_bool(rt_thrift *open, int id, bool value) {
    put_field(open, id, value ? RT_THRIFT_TRUE : RT_THRIFT_FALSE);
}

void rt_thrift_i8(rt_thrift *open, int id, int8_t value) {
    put_field(open, id, RT_THRIFT_I8);
    rt_put_u8(open->out, (uint8_t)value);
}

void rt_thrift_i32(rt_thrift *open, int id, int64_t value) {
    put_field(open, id, RT_THRIFT_I32);
    rt_put_varint(open->out, rt_zigzag(value));
}

void rt_thrift_i64(rt_thrift *open, int id, int64_t value) {
    put_field(open, id, RT_THRIFT_I64);
    rt_put_varint(open->out, rt_zigzag(value));
}

void rt_thrift_binary(rt_thrift *open, int id, rt_bytes value) {
    put_field(open, id, RT_THRIFT_BINARY);
    rt_put_bytes(open->out, value);
}

rt_thrift rt_thrift_struct(rt_thrift *open, int id) {
    put_field(open, id, RT_THRIFT_STRUCT);
    return rt_thrift_begin(open->out);
}

void rt_thrift_empty(rt_thrift *open, int id) {
    rt_thrift inner = rt_thrift_struct(open, id);
    rt_thrift_end(&inner);
}

void rt_thrift_list(rt_thrift *open, int id, rt_thrift_type type, size_t count) {
    put_field(open, id, RT_THRIFT_LIST);
    rt_put_u8(open->out, (uint8_t)(RT_MIN(count, LONG_LIST) << 4 | type));
    if (count >= LONG_LIST) rt_put_varint(open->out, count);
}
