/* Types and fields. A schema is a field of a struct type, whose metadata is the schema's. */
#ifndef RT_ARROW_TYPE_H
#define RT_ARROW_TYPE_H

#include "base/codec.h"

/* These numbers are stored. Add new ones at the end. */
typedef enum {
    RT_NULL,
    RT_BOOL,
    RT_INT8,
    RT_INT16,
    RT_INT32,
    RT_INT64,
    RT_UINT8,
    RT_UINT16,
    RT_UINT32,
    RT_UINT64,
    RT_FLOAT16,
    RT_FLOAT32,
    RT_FLOAT64,
    RT_DECIMAL128,
    RT_DECIMAL256,
    RT_DATE32,
    RT_DATE64,
    RT_TIME32,
    RT_TIME64,
    RT_TIMESTAMP,
    RT_DURATION,
    RT_STRING,
    RT_LARGE_STRING,
    RT_STRING_VIEW,
    RT_BINARY,
    RT_LARGE_BINARY,
    RT_BINARY_VIEW,
    RT_FIXED_BINARY,
    RT_LIST,
    RT_LARGE_LIST,
    RT_FIXED_LIST,
    RT_STRUCT,
    RT_MAP,
    RT_DICTIONARY,
    RT_TYPE_COUNT
} rt_type_id;

/* How a column of the type lies in memory; see arrow/column.h. */
typedef enum {
    RT_LAYOUT_NULL,
    RT_LAYOUT_BITS,
    RT_LAYOUT_FIXED,
    RT_LAYOUT_BYTES,
    RT_LAYOUT_LIST, /* Maps too: one child, a struct of key and value. */
    RT_LAYOUT_FIXED_LIST,
    RT_LAYOUT_STRUCT,
    RT_LAYOUT_DICTIONARY
} rt_layout;

/* The extension types whose values Ramet understands. */
typedef enum {
    RT_EXTENSION_NONE,
    RT_EXTENSION_UUID,
    RT_EXTENSION_BOOL8,
    RT_EXTENSION_JSON,
    RT_EXTENSION_TENSOR, /* Of a fixed shape. */
    RT_EXTENSION_OTHER
} rt_extension;

typedef struct rt_type rt_type;

/* A value that owns its members, unless it is said to be borrowed. All zero is empty. An extension
 * type is its storage type, with its name in the field's metadata. */
typedef struct {
    const char *name;
    const rt_type *type;
    bool nullable;
    rt_bytes metadata; /* In the encoding of the Arrow C data interface, or empty. */
} rt_field;

/* Immutable and shared. */
struct rt_type {
    rt_object object;
    rt_type_id id;
    rt_layout layout;
    size_t width;      /* Bytes of a fixed value, an offset (4 or 8), or a dictionary index. */
    int32_t size;      /* Bytes of a fixed binary; items of a fixed list. */
    int32_t precision; /* Decimals. */
    int32_t scale;
    ramet_time_unit unit;
    const char *zone;   /* Timestamps; NULL for none. */
    bool ordered;       /* An ordered dictionary, or a map with sorted keys. */
    rt_type_id index;   /* A dictionary's index type. */
    size_t child_count; /* A dictionary has one child: its values. */
    const rt_field *children;
    size_t depth;        /* Levels below this one. */
    size_t field_count;  /* Fields on all of those levels. */
    bool has_dictionary; /* Here or below. */
    /* What the metadata of its field says, which rt_field_copy() notes here. It is no part of the
     * type's identity, so trust it in a field's type, and not in that of a cached column. */
    rt_extension extension;
    const char *parameters; /* A tensor's, as JSON. */
};

/* A type without parameters, such as RT_INT64. It is static, and may be ref-counted like others. */
const rt_type *rt_type_of(rt_type_id id);
/* Checks and copies a borrowed description. `object`, `layout`, `width` and the members after
 * `children` are derived. A map's entries and keys become non-nullable, and a dictionary's child
 * becomes nullable and nameless. */
ramet_status rt_type_new(const rt_type *description, const rt_type **out, ramet_error *err);
/* Exact, down to the names, nullability and metadata of nested fields. */
bool rt_type_equal(const rt_type *a, const rt_type *b);
/* Appends the name that pyarrow prints, such as "list<item: int32>". */
void rt_type_describe(const rt_type *type, rt_buf *text);
/* The same, cut to a size that suits a message: `rt_type_name(type).text`. */
typedef struct {
    char text[200];
} rt_short_text;
rt_short_text rt_type_name(const rt_type *type);
/* Releases `text`, and gives its start. */
rt_short_text rt_short_text_of(rt_buf *text);
/* Arrow's letter for an integer or float type, and back. RT_NULL for any other letter. */
char rt_number_format(rt_type_id id);
rt_type_id rt_number_type(char format);
/* The child's index, or -1. */
ptrdiff_t rt_type_find(const rt_type *type, const char *name);
/* The same, trying `guess` first. */
ptrdiff_t rt_type_find_from(const rt_type *type, const char *name, size_t guess);

static inline bool rt_is_signed(rt_type_id id) { return id >= RT_INT8 && id <= RT_INT64; }
static inline bool rt_is_integer(rt_type_id id) { return id >= RT_INT8 && id <= RT_UINT64; }
static inline bool rt_is_float(rt_type_id id) { return id >= RT_FLOAT16 && id <= RT_FLOAT64; }
static inline bool rt_is_string(rt_type_id id) { return id >= RT_STRING && id <= RT_STRING_VIEW; }
static inline bool rt_is_binary(rt_type_id id) { return id >= RT_BINARY && id <= RT_BINARY_VIEW; }
static inline bool rt_is_number(rt_type_id id) { return id >= RT_INT8 && id <= RT_FLOAT64; }
static inline bool rt_is_decimal(rt_type_id id) {
    return id == RT_DECIMAL128 || id == RT_DECIMAL256;
}
static inline bool rt_is_view(rt_type_id id) {
    return id == RT_STRING_VIEW || id == RT_BINARY_VIEW;
}

/* The greatest offset of a type that has offsets. */
static inline size_t rt_offset_limit(const rt_type *type) {
    return type->width == 4 ? INT32_MAX : INT64_MAX;
}

ramet_status rt_field_copy(const rt_field *field, rt_field *out, ramet_error *err);
void rt_field_release(rt_field *field);
bool rt_field_equal(const rt_field *a, const rt_field *b);
/* A struct type over copies of `fields`. */
ramet_status rt_struct_type(const rt_field *fields, size_t count, const rt_type **out,
                            ramet_error *err);

/* The form in which Ramet stores a field. */
void rt_type_encode(const rt_type *type, rt_buf *out);
void rt_field_encode(const rt_field *field, rt_buf *out);
ramet_status rt_field_decode(rt_in *in, rt_field *out, ramet_error *err);

/* Walks the pairs of a field's metadata: `rt_in pairs = rt_metadata_pairs(field->metadata);`. */
rt_in rt_metadata_pairs(rt_bytes metadata);
bool rt_metadata_next(rt_in *pairs, rt_bytes *key, rt_bytes *value);
/* The value of a key; NULL data if there is none. */
rt_bytes rt_metadata_find(rt_bytes metadata, const char *key);
/* Adds a pair to the metadata in `out`, which starts empty. */
void rt_metadata_add(rt_buf *out, rt_bytes key, rt_bytes value);

#endif
