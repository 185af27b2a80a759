/* The parts of Parquet's metadata that Ramet reads. Numbers are those of parquet.thrift. Parsed
 * structs point into their input, and nothing in them has been checked against anything else. */
#ifndef RT_FORMAT_PARQUET_META_H
#define RT_FORMAT_PARQUET_META_H

#include "format/compress.h"
#include "format/parquet/thrift.h"

#define RT_PQ_MAGIC "PAR1"
#define RT_PQ_ARROW_KEY "ARROW:schema"
#define RT_PQ_RAMET_KEY "ramet"
#define RT_PQ_CREATOR "ramet version "
#define RT_PQ_HAS(parsed, id) (((parsed)->present >> (id)&1) != 0)

enum { RT_PQ_MAGIC_BYTES = 4, RT_PQ_TAIL_BYTES = 8, RT_PQ_VERSION = 1 };

typedef enum {
    RT_PQ_BOOLEAN,
    RT_PQ_INT32,
    RT_PQ_INT64,
    RT_PQ_INT96,
    RT_PQ_FLOAT,
    RT_PQ_DOUBLE,
    RT_PQ_BYTE_ARRAY,
    RT_PQ_FIXED_BYTES
} rt_pq_physical;

typedef enum {
    RT_PQ_PLAIN = 0,
    RT_PQ_PLAIN_DICTIONARY = 2,
    RT_PQ_RLE,
    RT_PQ_BIT_PACKED,
    RT_PQ_DELTA,
    RT_PQ_DELTA_LENGTH,
    RT_PQ_DELTA_BYTES,
    RT_PQ_RLE_DICTIONARY,
    RT_PQ_STREAM_SPLIT
} rt_pq_encoding;

enum { RT_PQ_REQUIRED, RT_PQ_OPTIONAL, RT_PQ_REPEATED };
enum { RT_PQ_DATA_PAGE, RT_PQ_INDEX_PAGE, RT_PQ_DICTIONARY_PAGE, RT_PQ_DATA_PAGE_V2 };

/* The members of the LogicalType union. */
enum {
    RT_PQ_IS_STRING = 1,
    RT_PQ_IS_MAP,
    RT_PQ_IS_LIST,
    RT_PQ_IS_DECIMAL = 5,
    RT_PQ_IS_DATE,
    RT_PQ_IS_TIME,
    RT_PQ_IS_TIMESTAMP,
    RT_PQ_IS_INTEGER = 10,
    RT_PQ_IS_NULL,
    RT_PQ_IS_JSON,
    RT_PQ_IS_UUID = 14,
    RT_PQ_IS_FLOAT16
};

/* ConvertedType, which older files have instead. */
enum {
    RT_PQ_OLD_UTF8,
    RT_PQ_OLD_MAP,
    RT_PQ_OLD_MAP_ENTRIES,
    RT_PQ_OLD_LIST,
    RT_PQ_OLD_DECIMAL = 5,
    RT_PQ_OLD_DATE,
    RT_PQ_OLD_TIME_MILLIS,
    RT_PQ_OLD_TIME_MICROS,
    RT_PQ_OLD_TIMESTAMP_MILLIS,
    RT_PQ_OLD_TIMESTAMP_MICROS,
    RT_PQ_OLD_UINT8, /* Then 16, 32 and 64 bits. */
    RT_PQ_OLD_INT8 = 15,
    RT_PQ_OLD_JSON = 19
};

/* Optional fields whose presence matters. */
enum {
    RT_PQ_ELEMENT_TYPE = 1,
    RT_PQ_ELEMENT_CONVERTED = 6,
    RT_PQ_ELEMENT_ID = 9,
    RT_PQ_STATS_MAX = 5,
    RT_PQ_STATS_MIN = 6,
    RT_PQ_HEADER_CRC = 4,
    RT_PQ_V2_COMPRESSED = 7
};

typedef struct {
    uint32_t present;
    int64_t first;  /* A decimal's scale; an integer's bits. */
    int64_t second; /* A decimal's precision; whether an integer is signed. */
} rt_pq_pair;

typedef struct {
    uint32_t present;
    int64_t utc;
    struct {
        uint32_t present; /* The bit's number is the ramet_time_unit. */
    } unit;
} rt_pq_time;

typedef struct {
    uint32_t present;
    rt_pq_pair pair;
    rt_pq_time time;
} rt_pq_logical;

typedef struct {
    uint32_t present;
    int64_t physical, length, repetition, child_count, converted, scale, precision, id;
    rt_bytes name;
    rt_pq_logical logical;
} rt_pq_element;

typedef struct {
    uint32_t present;
    rt_bytes min, max;
} rt_pq_statistics;

typedef struct {
    uint32_t present;
    int64_t physical, codec, level_count, stored_bytes, data_offset, dictionary_offset;
    rt_pq_statistics statistics;
    rt_pq_pair sizes; /* `first` is the length of all its byte arrays. */
} rt_pq_column_meta;

typedef struct {
    uint32_t present;
    rt_bytes other_file;
    rt_pq_column_meta meta;
} rt_pq_column_chunk;

typedef struct {
    uint32_t present;
    RT_THRIFT_LIST_OF(rt_pq_column_chunk) leaves;
    int64_t rows;
} rt_pq_row_group;

typedef struct {
    uint32_t present;
    rt_bytes key, value;
} rt_pq_key_value;

typedef struct {
    uint32_t present;
    RT_THRIFT_LIST_OF(rt_pq_element) schema;
    RT_THRIFT_LIST_OF(rt_pq_row_group) groups;
    RT_THRIFT_LIST_OF(rt_pq_key_value) metadata;
    rt_bytes created_by;
} rt_pq_footer;

/* The header of any kind of page. */
typedef struct {
    uint32_t present;
    int64_t kind, raw_bytes, stored_bytes, crc;
    struct rt_pq_page_detail {
        uint32_t present;
        int64_t count, encoding;
        int64_t def_encoding, rep_encoding;       /* Version 1. */
        int64_t def_bytes, rep_bytes, compressed; /* Version 2. */
    } detail;
} rt_pq_page_header;

typedef struct {
    uint32_t present;
    int64_t offset, bytes, first_row;
} rt_pq_location;

typedef struct {
    uint32_t present;
    RT_THRIFT_LIST_OF(rt_pq_location) pages;
} rt_pq_offset_index;

typedef struct {
    uint32_t present;
    RT_THRIFT_LIST_OF(int64_t) all_null, null_counts;
    RT_THRIFT_LIST_OF(rt_bytes) mins, maxes;
} rt_pq_column_index;

ramet_status rt_pq_footer_parse(rt_bytes bytes, rt_arena *arena, rt_pq_footer *out,
                                ramet_error *err);
ramet_status rt_pq_offset_index_parse(rt_in *in, rt_arena *arena, rt_pq_offset_index *out,
                                      ramet_error *err);
ramet_status rt_pq_column_index_parse(rt_bytes bytes, rt_arena *arena, rt_pq_column_index *out,
                                      ramet_error *err);
/* False if it is cut off or malformed. Its sizes and counts are within 0..INT32_MAX. */
bool rt_pq_page_header_parse(rt_in *in, rt_pq_page_header *out);

/* Write one of the footer's key-value pairs, as it is or with its value in base64. */
void rt_pq_put_pair(rt_buf *out, rt_bytes key, rt_bytes value);
void rt_pq_put_encoded(rt_buf *out, const char *key, rt_bytes value);
/* Decodes such a value into the arena. `out->data` is NULL if the footer lacks the key. */
ramet_status rt_pq_find_encoded(const rt_pq_footer *footer, const char *key, rt_arena *arena,
                                rt_bytes *out, ramet_error *err);

/* Between our codecs and Parquet's numbers for them. */
int rt_pq_codec_number(rt_codec codec);
ramet_status rt_pq_codec_of(int64_t number, rt_codec *out, ramet_error *err);

/* A range of one of our files that lies outside the pages, with its XXH3-64. */
typedef struct {
    uint64_t offset;
    uint64_t len;
    uint64_t hash;
} rt_pq_block;

/* The blocks of a chunk. An absent one is empty. */
enum {
    RT_PQ_BLOCK_PAGES,  /* The pages themselves, if there is an exact copy. */
    RT_PQ_BLOCK_EXACT,  /* The packed chunk, where Parquet cannot say what it holds. */
    RT_PQ_BLOCK_BOUNDS, /* The column indexes. */
    RT_PQ_BLOCK_INDEX,  /* The offset indexes, each with the checksums of its page headers. */
    RT_PQ_BLOCK_COUNT
};

#endif
