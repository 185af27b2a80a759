#include "format/parquet/meta.h"

#define NUMBER(type, name)                                                                         \
    { RT_THRIFT_I64, false, offsetof(type, name), NULL }
#define BINARY(type, name)                                                                         \
    { RT_THRIFT_BINARY, false, offsetof(type, name), NULL }
#define STRUCT(type, name, shape)                                                                  \
    { RT_THRIFT_STRUCT, false, offsetof(type, name), &(shape) }
#define LIST(type, name, item, shape)                                                              \
    { item, true, offsetof(type, name), shape }
#define SHAPE(name, type, required, ...)                                                           \
    static const rt_thrift_member name##_members[] = {__VA_ARGS__};                                \
    static const rt_thrift_shape name = {sizeof(type), required, RT_COUNT(name##_members),         \
                                         name##_members}
#define BIT(id) (1U << (id))

typedef struct rt_pq_page_detail detail;

/* clang-format off */
static const rt_thrift_shape unit_shape = {sizeof(uint32_t), 0, 0, NULL};
SHAPE(pair_shape, rt_pq_pair, 0,
      [1] = NUMBER(rt_pq_pair, first),
      [2] = NUMBER(rt_pq_pair, second));
SHAPE(time_shape, rt_pq_time, BIT(2),
      [1] = NUMBER(rt_pq_time, utc),
      [2] = STRUCT(rt_pq_time, unit, unit_shape));
SHAPE(logical_shape, rt_pq_logical, 0,
      [RT_PQ_IS_DECIMAL] = STRUCT(rt_pq_logical, pair, pair_shape),
      [RT_PQ_IS_TIME] = STRUCT(rt_pq_logical, time, time_shape),
      [RT_PQ_IS_TIMESTAMP] = STRUCT(rt_pq_logical, time, time_shape),
      [RT_PQ_IS_INTEGER] = STRUCT(rt_pq_logical, pair, pair_shape));
SHAPE(element_shape, rt_pq_element, BIT(4),
      [1] = NUMBER(rt_pq_element, physical),
      [2] = NUMBER(rt_pq_element, length),
      [3] = NUMBER(rt_pq_element, repetition),
      [4] = BINARY(rt_pq_element, name),
      [5] = NUMBER(rt_pq_element, child_count),
      [6] = NUMBER(rt_pq_element, converted),
      [7] = NUMBER(rt_pq_element, scale),
      [8] = NUMBER(rt_pq_element, precision),
      [9] = NUMBER(rt_pq_element, id),
      [10] = STRUCT(rt_pq_element, logical, logical_shape));
SHAPE(statistics_shape, rt_pq_statistics, 0,
      [5] = BINARY(rt_pq_statistics, max),
      [6] = BINARY(rt_pq_statistics, min));
SHAPE(column_meta_shape, rt_pq_column_meta, BIT(1) | BIT(4) | BIT(5) | BIT(7) | BIT(9),
      [1] = NUMBER(rt_pq_column_meta, physical),
      [4] = NUMBER(rt_pq_column_meta, codec),
      [5] = NUMBER(rt_pq_column_meta, level_count),
      [7] = NUMBER(rt_pq_column_meta, stored_bytes),
      [9] = NUMBER(rt_pq_column_meta, data_offset),
      [11] = NUMBER(rt_pq_column_meta, dictionary_offset),
      [12] = STRUCT(rt_pq_column_meta, statistics, statistics_shape),
      [16] = STRUCT(rt_pq_column_meta, sizes, pair_shape));
SHAPE(column_chunk_shape, rt_pq_column_chunk, BIT(3),
      [1] = BINARY(rt_pq_column_chunk, other_file),
      [3] = STRUCT(rt_pq_column_chunk, meta, column_meta_shape));
SHAPE(row_group_shape, rt_pq_row_group, BIT(1) | BIT(3),
      [1] = LIST(rt_pq_row_group, leaves, RT_THRIFT_STRUCT, &column_chunk_shape),
      [3] = NUMBER(rt_pq_row_group, rows));
SHAPE(key_value_shape, rt_pq_key_value, BIT(1),
      [1] = BINARY(rt_pq_key_value, key),
      [2] = BINARY(rt_pq_key_value, value));
SHAPE(footer_shape, rt_pq_footer, BIT(2) | BIT(4),
      [2] = LIST(rt_pq_footer, schema, RT_THRIFT_STRUCT, &element_shape),
      [4] = LIST(rt_pq_footer, groups, RT_THRIFT_STRUCT, &row_group_shape),
      [5] = LIST(rt_pq_footer, metadata, RT_THRIFT_STRUCT, &key_value_shape),
      [6] = BINARY(rt_pq_footer, created_by));
SHAPE(data_page_shape, detail, BIT(1) | BIT(2),
      [1] = NUMBER(detail, count),
      [2] = NUMBER(detail, encoding),
      [3] = NUMBER(detail, def_encoding),
      [4] = NUMBER(detail, rep_encoding));
SHAPE(dictionary_page_shape, detail, BIT(1) | BIT(2),
      [1] = NUMBER(detail, count),
      [2] = NUMBER(detail, encoding));
SHAPE(data_page_v2_shape, detail, BIT(1) | BIT(4),
      [1] = NUMBER(detail, count),
      [4] = NUMBER(detail, encoding),
      [5] = NUMBER(detail, def_bytes),
      [6] = NUMBER(detail, rep_bytes),
      [7] = NUMBER(detail, compressed));
SHAPE(page_header_shape, rt_pq_page_header, BIT(1) | BIT(2) | BIT(3),
      [1] = NUMBER(rt_pq_page_header, kind),
      [2] = NUMBER(rt_pq_page_header, raw_bytes),
      [3] = NUMBER(rt_pq_page_header, stored_bytes),
      [4] = NUMBER(rt_pq_page_header, crc),
      [5] = STRUCT(rt_pq_page_header, detail, data_page_shape),
      [7] = STRUCT(rt_pq_page_header, detail, dictionary_page_shape),
      [8] = STRUCT(rt_pq_page_header, detail, data_page_v2_shape));
SHAPE(location_shape, rt_pq_location, BIT(1) | BIT(2) | BIT(3),
      [1] = NUMBER(rt_pq_location, offset),
      [2] = NUMBER(rt_pq_location, bytes),
      [3] = NUMBER(rt_pq_location, first_row));
SHAPE(offset_index_shape, rt_pq_offset_index, BIT(1),
      [1] = LIST(rt_pq_offset_index, pages, RT_THRIFT_STRUCT, &location_shape));
SHAPE(column_index_shape, rt_pq_column_index, BIT(1) | BIT(2) | BIT(3),
      [1] = LIST(rt_pq_column_index, all_null, RT_THRIFT_I64, NULL),
      [2] = LIST(rt_pq_column_index, mins, RT_THRIFT_BINARY, NULL),
      [3] = LIST(rt_pq_column_index, maxes, RT_THRIFT_BINARY, NULL),
      [5] = LIST(rt_pq_column_index, null_counts, RT_THRIFT_I64, NULL));
/* clang-format on */

static ramet_status parse(rt_in *in, const rt_thrift_shape *shape, const char *what,
                          rt_arena *arena, void *out, ramet_error *err) {
    memset(out, 0, shape->size);
    if (!rt_thrift_read(in, shape, arena, out)) return rt_no_memory(err);
    return rt_in_status(in, what, err);
}

ramet_status rt_pq_footer_parse(rt_bytes bytes, rt_arena *arena, rt_pq_footer *out,
                                ramet_error *err) {
    rt_in in = rt_in_of(bytes);
    return parse(&in, &footer_shape, "the Parquet footer", arena, out, err);
}

ramet_status rt_pq_offset_index_parse(rt_in *in, rt_arena *arena, rt_pq_offset_index *out,
                                      ramet_error *err) {
    return parse(in, &offset_index_shape, "the offset index", arena, out, err);
}

ramet_status rt_pq_column_index_parse(rt_bytes bytes, rt_arena *arena, rt_pq_column_index *out,
                                      ramet_error *err) {
    rt_in in = rt_in_of(bytes);
    return parse(&in, &column_index_shape, "the column index", arena, out, err);
}

bool rt_pq_page_header_parse(rt_in *in, rt_pq_page_header *out) {
    *out = (rt_pq_page_header){0};
    rt_thrift_read(in, &page_header_shape, NULL, out); /* It has no lists to allocate. */
    int64_t sizes = out->raw_bytes | out->stored_bytes | out->detail.count | out->detail.def_bytes |
                    out->detail.rep_bytes;
    return !in->failed && (uint64_t)sizes <= INT32_MAX;
}

void rt_pq_put_pair(rt_buf *out, rt_bytes key, rt_bytes value) {
    rt_thrift pair = rt_thrift_begin(out);
    rt_thrift_binary(&pair, 1, key);
    rt_thrift_binary(&pair, 2, value);
    rt_thrift_end(&pair);
}

static const char base64[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void rt_pq_put_encoded(rt_buf *out, const char *key, rt_bytes value) {
    rt_buf text = {0};
    for (size_t i = 0; i < value.len; i += 3) {
        size_t len = RT_MIN(value.len - i, 3);
        uint8_t bytes[3] = {0};
        memcpy(bytes, value.data + i, len);
        uint32_t bits = (uint32_t)(bytes[0] << 16 | bytes[1] << 8 | bytes[2]);
        char digits[4] = {'=', '=', '=', '='};
        for (size_t k = 0; k <= len; k++) digits[k] = base64[bits >> (18 - 6 * k) & 63];
        rt_put(&text, digits, sizeof digits);
    }
    rt_pq_put_pair(out, rt_str(key), rt_buf_bytes(&text));
    out->failed |= text.failed;
    rt_buf_release(&text);
}

ramet_status rt_pq_find_encoded(const rt_pq_footer *footer, const char *key, rt_arena *arena,
                                rt_bytes *out, ramet_error *err) {
    const rt_pq_key_value *pair = NULL;
    for (size_t i = 0; i < footer->metadata.count && !pair; i++) {
        const rt_pq_key_value *candidate = &footer->metadata.items[i];
        if (rt_bytes_equal(candidate->key, rt_str(key))) pair = candidate;
    }
    *out = (rt_bytes){0};
    if (!pair) return RAMET_OK;
    uint8_t *bytes = rt_arena_alloc(arena, pair->value.len / 4 + 1, 3);
    if (!bytes) return rt_no_memory(err);
    uint8_t digit_plus_one[256] = {0};
    for (size_t i = 0; i < sizeof base64; i++)
        digit_plus_one[(uint8_t)base64[i]] = (uint8_t)(i + 1);
    size_t len = 0;
    uint32_t bits = 0;
    for (size_t i = 0; i < pair->value.len && pair->value.data[i] != '='; i++) {
        uint32_t digit = digit_plus_one[pair->value.data[i]];
        if (!digit) return rt_fail(err, RAMET_CORRUPT, "the metadata \"%s\" is not base64", key);
        bits = bits << 6 | (digit - 1);
        if (i % 4) bytes[len++] = (uint8_t)(bits >> (6 - 2 * (i % 4)));
    }
    *out = (rt_bytes){bytes, len};
    return RAMET_OK;
}

static const struct {
    int number;
    rt_codec codec;
} codecs[] = {{0, RT_CODEC_NONE},   {1, RT_CODEC_SNAPPY},     {2, RT_CODEC_GZIP},
              {4, RT_CODEC_BROTLI}, {5, RT_CODEC_LZ4_HADOOP}, {6, RT_CODEC_ZSTD},
              {7, RT_CODEC_LZ4_RAW}};

int rt_pq_codec_number(rt_codec codec) {
    size_t i = RT_COUNT(codecs) - 1;
    while (i > 0 && codecs[i].codec != codec) i--;
    return codecs[i].number;
}

ramet_status rt_pq_codec_of(int64_t number, rt_codec *out, ramet_error *err) {
    for (size_t i = 0; i < RT_COUNT(codecs); i++) {
        if (codecs[i].number != number) continue;
        *out = codecs[i].codec;
        return RAMET_OK;
    }
    return rt_fail(err, RAMET_UNSUPPORTED, "Parquet codec %" PRId64 "%s is not supported", number,
                   number == 3 ? " (LZO)" : "");
}
