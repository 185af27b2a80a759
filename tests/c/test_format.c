/* The promises of format/format.h, for both segment formats, and the compression codecs. */
#include <math.h>

#include "arrow/digest.h"
#include "arrow/key.h"
#include "arrow/select.h"
#include "base/env.h"
#include "format/compress.h"
#include "format/format.h"
#include "support/check.h"
#include "support/columns.h"
#include "support/memory_file.h"

enum { MOST_GROUPS = 3 };

typedef struct {
    ramet_format format;
    rt_field schema;
    rt_column *groups[MOST_GROUPS];
    size_t group_count;
    rt_buf bytes;
    rt_fingerprint fingerprint;
} sample;

static int collect(void *context, const void *src, size_t len) {
    rt_buf *bytes = context;
    if (len > bytes->capacity - bytes->len) return 1;
    memcpy(bytes->data + bytes->len, src, len);
    bytes->len += len;
    return 0;
}

/* Room is made first, so that a failing allocation is always the library's. */
static void make_room(sample *s) {
    size_t bytes = 1 << 20;
    for (size_t i = 0; i < s->group_count; i++) bytes += 8 * rt_column_bytes(s->groups[i]);
    CHECK(rt_buf_room(&s->bytes, bytes));
}

static ramet_status write_sample(void *context) {
    sample *s = context;
    rt_sink *sink = NULL;
    rt_format_writer *writer = NULL;
    s->bytes.len = 0;
    ramet_status status = rt_callback_sink(collect, &s->bytes, &sink, &test_err);
    if (status == RAMET_OK)
        status = rt_format_writer_open(s->format, &s->schema, NULL, sink, &writer, &test_err);
    for (size_t i = 0; i < s->group_count && status == RAMET_OK; i++)
        status = writer->write(writer, s->groups[i], &test_err);
    if (status == RAMET_OK) status = writer->finish(writer, &s->fingerprint, &test_err);
    rt_unref(writer);
    rt_unref(sink);
    return status;
}

/* Takes `schema`. The groups are unrelated, so their dictionaries differ. */
static sample make_sample(uint64_t *rng, ramet_format format, rt_field schema, size_t groups,
                          size_t most_rows) {
    sample s = {.format = format, .schema = schema, .group_count = groups};
    for (size_t i = 0; i < groups; i++)
        s.groups[i] = test_random_column(rng, &schema, 1 + test_below(rng, most_rows));
    make_room(&s);
    CHECK_OK(write_sample(&s));
    return s;
}

static void release_sample(sample *s) {
    for (size_t i = 0; i < s->group_count; i++) rt_unref(s->groups[i]);
    rt_field_release(&s->schema);
    rt_buf_release(&s->bytes);
}

/* A schema with a column of each of `ids`. */
static rt_field schema_of(uint64_t *rng, const rt_type_id *ids, size_t count, int depth) {
    rt_field fields[8];
    for (size_t i = 0; i < count; i++)
        fields[i] = test_random_field(rng, ids[i], (char[]){(char)('a' + i), 0}, depth);
    rt_field schema = {.name = rt_strdup("")};
    CHECK_OK(rt_struct_type(fields, count, &schema.type, &test_err));
    for (size_t i = 0; i < count; i++) rt_field_release(&fields[i]);
    return schema;
}

static sample small_sample(uint64_t *rng, ramet_format format) {
    static const rt_type_id ids[] = {RT_INT32, RT_STRING_VIEW, RT_LIST, RT_DICTIONARY, RT_MAP};
    return make_sample(rng, format, schema_of(rng, ids, RT_COUNT(ids), 1), 2, 12);
}

static ramet_status open_bytes(const sample *s, size_t len, rt_file **out) {
    return test_memory_file(&(rt_buffer){s->bytes.data, len, NULL}, "sample.bin", out, &test_err);
}

static ramet_status open_reader(const sample *s, size_t len, bool remote, rt_format_reader **out) {
    rt_file *file;
    ramet_status status = open_bytes(s, len, &file);
    if (status != RAMET_OK) return status;
    file->remote = remote;
    status = rt_format_reader_open(s->format, file, &s->fingerprint, out, &test_err);
    rt_unref(file);
    return status;
}

/* Takes `got`. */
static void expect_slice(rt_column *got, const rt_column *column, size_t first, size_t count) {
    rt_column *wanted;
    CHECK_OK(rt_column_slice(column, first, count, &wanted, &test_err));
    test_assert_columns_equal(got, wanted);
    rt_unref(wanted);
    rt_unref(got);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_values(const rt_type *type, const ramet_value *a, const ramet_value *b) {
    assert_int_equal(a->kind, b->kind);
    switch (a->kind) {
    case RAMET_VALUE_FLOAT:
        CHECK(!isnan(a->as.real) && !isnan(b->as.real));
        return ORDER(a->as.real, b->as.real);
    case RAMET_VALUE_STRING:
    case RAMET_VALUE_BINARY:
        return rt_bytes_compare((rt_bytes){a->as.bytes.data, a->as.bytes.len},
                                (rt_bytes){b->as.bytes.data, b->as.bytes.len});
    default: break;
    }
    rt_buf keys[2] = {0};
    CHECK_OK(rt_key_put_value(type, a, true, &keys[0], &test_err));
    CHECK_OK(rt_key_put_value(type, b, true, &keys[1], &test_err));
    int order = rt_bytes_compare(rt_buf_bytes(&keys[0]), rt_buf_bytes(&keys[1]));
    rt_buf_release(&keys[0]);
    rt_buf_release(&keys[1]);
    return order;
}

static void check_zone(const rt_zone *zone, const rt_column *column, rt_arena *arena) {
    int64_t nulls = 0;
    bool bounded = zone->min.kind != RAMET_VALUE_NULL || zone->max.kind != RAMET_VALUE_NULL;
    for (size_t row = zone->first; row < zone->first + zone->count; row++) {
        nulls += !rt_column_valid(column, row);
        if (!bounded || !rt_column_valid(column, row)) continue;
        ramet_value value;
        CHECK_OK(rt_column_value(column, row, arena, &value, &test_err));
        CHECK(zone->min.kind == RAMET_VALUE_NULL ||
              compare_values(column->type, &zone->min, &value) <= 0);
        CHECK(zone->max.kind == RAMET_VALUE_NULL ||
              compare_values(column->type, &zone->max, &value) >= 0);
    }
    CHECK(zone->null_count == -1 || zone->null_count == nulls);
    /* Knowing nothing would be truthful too, but useless. */
    if (rt_is_integer(column->type->id))
        CHECK(zone->null_count == nulls && (bounded || (size_t)nulls == zone->count));
}

static void check_zones(rt_format_reader *reader, rt_chunk chunk, const rt_column *column,
                        bool per_page) {
    rt_arena arena = {0};
    rt_zone *zones;
    size_t count;
    CHECK_OK(reader->ops->zones(reader, chunk, per_page, &arena, &zones, &count, &test_err));
    CHECK(per_page || count == 1);
    size_t next = 0;
    for (size_t i = 0; i < count; next += zones[i++].count) {
        CHECK(zones[i].first == next && zones[i].count <= column->length - next);
        check_zone(&zones[i], column, &arena);
    }
    assert_int_equal(next, column->length);
    rt_arena_release(&arena);
}

static void check_pages(uint64_t *rng, rt_format_reader *reader, rt_chunk chunk,
                        const rt_column *column) {
    for (size_t next = 0, first, count; next < column->length; next += count) {
        CHECK_OK(reader->ops->page(reader, chunk, next, &first, &count, &test_err));
        CHECK(first == next && count > 0 && count <= column->length - next);
        size_t same_count;
        CHECK_OK(reader->ops->page(reader, chunk, next + test_below(rng, count), &first,
                                   &same_count, &test_err));
        CHECK(first == next && same_count == count);
        rt_column *got;
        CHECK_OK(reader->ops->read(reader, chunk, first, count, &got, &test_err));
        expect_slice(got, column, first, count);
    }
}

static void check_take(uint64_t *rng, rt_format_reader *reader, rt_chunk chunk,
                       const rt_column *column, size_t stride) {
    uint32_t *rows = rt_malloc_array(column->length, sizeof *rows);
    CHECK(rows);
    size_t count = 0;
    for (size_t row = test_below(rng, RT_MIN(stride, column->length)); row < column->length;
         row += 1 + test_below(rng, stride)) {
        rows[count++] = (uint32_t)row;
    }
    rt_column *got;
    rt_column *wanted;
    CHECK_OK(reader->ops->take(reader, chunk, rows, count, &got, &test_err));
    CHECK_OK(rt_column_take(column, rows, count, &wanted, &test_err));
    expect_slice(got, wanted, 0, count);
    rt_unref(wanted);
    rt_free(rows);
}

static void check_chunk(uint64_t *rng, rt_format_reader *reader, rt_chunk chunk,
                        const rt_column *column) {
    rt_column *got;
    rt_digest before;
    rt_digest after;
    CHECK_OK(reader->ops->read(reader, chunk, 0, column->length, &got, &test_err));
    CHECK_OK(rt_column_digest(column, &before, &test_err));
    CHECK_OK(rt_column_digest(got, &after, &test_err));
    expect_slice(got, column, 0, column->length);
    CHECK(rt_digest_equal(before, after));
    CHECK(rt_digest_equal(
        before, reader->digests[chunk.group * reader->schema.type->child_count + chunk.column]));

    size_t first = test_below(rng, column->length);
    size_t count = 1 + test_below(rng, column->length - first);
    CHECK_OK(reader->ops->read(reader, chunk, first, count, &got, &test_err));
    expect_slice(got, column, first, count);
    check_take(rng, reader, chunk, column, 3);
    check_take(rng, reader, chunk, column, column->length);
    check_pages(rng, reader, chunk, column);
    check_zones(reader, chunk, column, false);
    check_zones(reader, chunk, column, true);
}

static void check_segment(uint64_t *rng, const sample *s, bool remote) {
    rt_format_reader *reader;
    CHECK_OK(open_reader(s, s->bytes.len, remote, &reader));
    CHECK(rt_field_equal(&reader->schema, &s->schema));
    assert_int_equal(s->fingerprint.size, s->bytes.len);
    assert_int_equal(reader->group_count, s->group_count);
    for (size_t group = 0; group < s->group_count; group++) {
        assert_int_equal(reader->group_starts[group + 1] - reader->group_starts[group],
                         s->groups[group]->length);
        for (size_t i = 0; i < s->schema.type->child_count; i++) {
            check_chunk(rng, reader, (rt_chunk){.group = group, .column = i},
                        s->groups[group]->children[i]);
        }
    }
    CHECK_OK(reader->ops->check(reader, &test_err));
    rt_unref(reader);
}

static void every_type_comes_back(void **state) {
    uint64_t rng = test_seed(1);
    for (int round = 0; round < 16; round++) {
        sample s = make_sample(&rng, *(ramet_format *)*state, test_random_schema(&rng, round % 4),
                               round % (MOST_GROUPS + 1), 90);
        check_segment(&rng, &s, round % 3 == 0);
        release_sample(&s);
    }
}

static void chunks_of_many_pages_come_back(void **state) {
    uint64_t rng = test_seed(2);
    for (rt_type_id id = RT_NULL; id < RT_TYPE_COUNT; id++) {
        sample s = make_sample(&rng, *(ramet_format *)*state, schema_of(&rng, &id, 1, 1), 1, 14000);
        check_segment(&rng, &s, id % 4 == 0);
        release_sample(&s);
    }
}

/* Reads to the end. With `compare`, the rows must be the sample's. */
static ramet_status import_sample(const sample *s, size_t len, bool compare, size_t *rows) {
    rt_file *file = NULL;
    rt_stream *stream = NULL;
    ramet_status status = open_bytes(s, len, &file);
    if (status == RAMET_OK) status = rt_format_import(file, &stream, &test_err);
    size_t group = 0;
    size_t row = 0;
    for (*rows = 0; status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, &test_err);
        if (!batch) break;
        for (size_t at = 0, count; compare && at < batch->length; at += count) {
            CHECK(group < s->group_count);
            count = RT_MIN(batch->length - at, s->groups[group]->length - row);
            rt_column *part;
            CHECK_OK(rt_column_slice(batch, at, count, &part, &test_err));
            expect_slice(part, s->groups[group], row, count);
            row = (row + count) % s->groups[group]->length;
            group += row == 0;
        }
        *rows += batch->length;
        rt_unref(batch);
    }
    if (compare && status == RAMET_OK) {
        assert_int_equal(group, s->group_count);
        CHECK(rt_field_equal(&stream->schema, &s->schema));
    }
    rt_unref(stream);
    rt_unref(file);
    return status;
}

static ramet_status export_sample(void *context) {
    sample *s = context;
    rt_stream *stream;
    struct ArrowArrayStream rows;
    s->bytes.len = 0;
    ramet_status status = rt_stream_of(&s->schema, s->groups, s->group_count, &stream, &test_err);
    if (status == RAMET_OK) status = rt_stream_export(stream, &rows, &test_err);
    return status == RAMET_OK ? ramet_file_write(&rows, s->format, collect, &s->bytes, &test_err)
                              : status;
}

/* Parquet shows seconds to other readers as milliseconds, which cannot hold the extreme ones. */
static bool counts_seconds(const rt_type *type) {
    bool found = type->id == RT_TIMESTAMP && type->unit == RAMET_SECOND;
    for (size_t i = 0; i < type->child_count; i++) found |= counts_seconds(type->children[i].type);
    return found;
}

static rt_field schema_for_plain_file(uint64_t *rng, ramet_format format, int depth) {
    for (;;) {
        rt_field schema = test_random_schema(rng, depth);
        if (format != RAMET_FORMAT_PARQUET || !counts_seconds(schema.type)) return schema;
        rt_field_release(&schema);
    }
}

static void every_type_comes_back_from_a_plain_file(void **state) {
    uint64_t rng = test_seed(3);
    ramet_format format = *(ramet_format *)*state;
    for (int round = 0; round < 16; round++) {
        /* A plain Arrow file refuses some mixes of dictionaries. */
        size_t groups = format == RAMET_FORMAT_ARROW ? round > 0 : round % (MOST_GROUPS + 1);
        sample s =
            make_sample(&rng, format, schema_for_plain_file(&rng, format, round % 3), groups, 90);
        size_t rows;
        CHECK_OK(import_sample(&s, s.bytes.len, format != RAMET_FORMAT_ARROW, &rows));
        for (size_t i = 0; i < groups; i++) rows -= s.groups[i]->length;
        assert_int_equal(rows, 0);
        CHECK_OK(export_sample(&s));
        CHECK_OK(import_sample(&s, s.bytes.len, true, &rows));
        release_sample(&s);
    }
}

/* Uses every call on a chunk. With `compare`, whatever is read must be right. */
static ramet_status visit_chunk(rt_format_reader *reader, rt_chunk chunk, const rt_column *column,
                                bool compare) {
    uint32_t last = (uint32_t)column->length - 1;
    rt_column *whole = NULL;
    rt_column *taken = NULL;
    rt_arena arena = {0};
    rt_zone *zones;
    size_t count = 0;
    ramet_status status = reader->ops->take(reader, chunk, &last, 1, &taken, &test_err);
    if (status == RAMET_OK)
        status = reader->ops->read(reader, chunk, 0, column->length, &whole, &test_err);
    if (status == RAMET_OK)
        status = reader->ops->zones(reader, chunk, true, &arena, &zones, &count, &test_err);
    if (compare && taken) expect_slice(rt_ref(taken), column, last, 1);
    if (compare && whole) test_assert_columns_equal(whole, column);
    for (size_t i = 0; compare && i < count; i++) check_zone(&zones[i], column, &arena);
    rt_unref(whole);
    rt_unref(taken);
    rt_arena_release(&arena);
    return status;
}

static ramet_status visit_segment(const sample *s, size_t len, bool compare) {
    rt_format_reader *reader = NULL;
    ramet_status status = open_reader(s, len, false, &reader);
    for (size_t group = 0; group < s->group_count; group++) {
        for (size_t i = 0; i < s->schema.type->child_count && status == RAMET_OK; i++) {
            status = visit_chunk(reader, (rt_chunk){.group = group, .column = i},
                                 s->groups[group]->children[i], compare);
        }
    }
    if (status == RAMET_OK) status = reader->ops->check(reader, &test_err);
    rt_unref(reader);
    return status;
}

static void a_flipped_bit_is_found_and_never_read(void **state) {
    uint64_t rng = test_seed(4);
    sample s = small_sample(&rng, *(ramet_format *)*state);
    for (size_t at = 0; at < s.bytes.len; at += 1 + test_below(&rng, 5)) {
        uint8_t bit = (uint8_t)(1 << test_below(&rng, 8));
        s.bytes.data[at] ^= bit;
        CHECK_FAILS(RAMET_CORRUPT, "sample.bin", visit_segment(&s, s.bytes.len, true));
        s.bytes.data[at] ^= bit;
    }
    CHECK_OK(visit_segment(&s, s.bytes.len, true));
    release_sample(&s);
}

/* Anyone's file has no checksums, so other values may come out, but nothing worse. */
static void import_survives_flipped_bits(void **state) {
    uint64_t rng = test_seed(5);
    sample s = small_sample(&rng, *(ramet_format *)*state);
    size_t refused = 0;
    for (size_t at = 0, rows; at < s.bytes.len; at += 1 + test_below(&rng, 5)) {
        uint8_t bit = (uint8_t)(1 << test_below(&rng, 8));
        s.bytes.data[at] ^= bit;
        ramet_status status = import_sample(&s, s.bytes.len, false, &rows);
        CHECK(status == RAMET_OK || strstr(test_err.message, "sample.bin"));
        refused += status != RAMET_OK;
        s.bytes.data[at] ^= bit;
    }
    CHECK(refused > 0);
    release_sample(&s);
}

static void a_cut_off_file_is_refused(void **state) {
    uint64_t rng = test_seed(6);
    sample s = small_sample(&rng, *(ramet_format *)*state);
    size_t rows;
    CHECK_FAILS(RAMET_CORRUPT, "sample.bin is empty", import_sample(&s, 0, false, &rows));
    for (size_t len = 1; len < s.bytes.len; len += 1 + test_below(&rng, RT_MIN(len, 40))) {
        CHECK_FAILS(RAMET_CORRUPT, "sample.bin", visit_segment(&s, len, true));
        CHECK_FAILS(RAMET_CORRUPT, "cut off", import_sample(&s, len, false, &rows));
    }
    memcpy(s.bytes.data, "id,name\n", 8);
    CHECK_FAILS(RAMET_INVALID, "sample.bin is neither",
                import_sample(&s, s.bytes.len, false, &rows));
    release_sample(&s);
}

static ramet_status read_for_sweep(void *context) {
    const sample *s = context;
    return visit_segment(s, s->bytes.len, false);
}

static ramet_status import_for_sweep(void *context) {
    const sample *s = context;
    return import_sample(s, s->bytes.len, false, &(size_t){0});
}

static void failed_allocations_are_reported(void **state) {
    uint64_t rng = test_seed(7);
    sample s = small_sample(&rng, *(ramet_format *)*state);
    rt_env.single_threaded = true;
    test_sweep_allocations(write_sample, &s);
    if (s.format != RAMET_FORMAT_ARROW_STREAM) test_sweep_allocations(read_for_sweep, &s);
    test_sweep_allocations(import_for_sweep, &s);
    rt_unref(s.groups[1]);
    s.groups[1] = rt_ref(s.groups[0]);
    test_sweep_allocations(export_sample, &s);
    rt_env.single_threaded = false;
    release_sample(&s);
}

static void a_full_sink_is_reported(void **state) {
    uint64_t rng = test_seed(8);
    sample s = small_sample(&rng, *(ramet_format *)*state);
    s.bytes.capacity = s.bytes.len - 1;
    CHECK_FAILS(RAMET_IO, "cannot write", write_sample(&s));
    s.format = (ramet_format)9;
    CHECK_FAILS(RAMET_INVALID, "format 9", export_sample(&s));
    CHECK_FAILS(RAMET_INVALID, "format 9", visit_segment(&s, 0, false));
    release_sample(&s);
}

static void check_codec(rt_codec codec, rt_bytes packed, rt_bytes wanted) {
    uint8_t *got = rt_malloc(wanted.len + 1);
    CHECK(rt_decompress_plausible(codec, packed, wanted.len));
    CHECK(!rt_decompress_plausible(codec, packed, (uint64_t)1 << 31));
    CHECK_OK(rt_decompress(codec, packed, got, wanted.len, &test_err));
    CHECK(rt_bytes_equal((rt_bytes){got, wanted.len}, wanted));
    CHECK_FAILS(RAMET_CORRUPT, "damaged",
                rt_decompress(codec, packed, got, wanted.len + 1, &test_err));
    if (wanted.len) {
        CHECK_FAILS(RAMET_CORRUPT, "damaged",
                    rt_decompress(codec, packed, got, wanted.len - 1, &test_err));
        packed.len--;
        CHECK_FAILS(RAMET_CORRUPT, "damaged",
                    rt_decompress(codec, packed, got, wanted.len, &test_err));
    }
    rt_free(got);
}

static void compressed_blocks_come_back(void **state) {
    (void)state;
    static const uint8_t zeros[1 << 20];
    const rt_bytes inputs[] = {
        {NULL, 0}, rt_str("a rose is a rose is a rose"), {zeros, sizeof zeros}};
    rt_buf packed = {0};
    for (rt_codec codec = RT_CODEC_NONE; codec <= RT_CODEC_ZSTD; codec++) {
        for (size_t i = 0; i < RT_COUNT(inputs); i++) {
            packed.len = 0;
            CHECK_OK(rt_compress(codec, inputs[i], &packed, &test_err));
            check_codec(codec, rt_buf_bytes(&packed), inputs[i]);
        }
    }
    CHECK_FAILS(RAMET_UNSUPPORTED, "only read",
                rt_compress(RT_CODEC_GZIP, inputs[1], &packed, &test_err));
    rt_buf_release(&packed);
}

#define BYTES(literal) ((rt_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define GZIP_AB "\x1f\x8b\x08\0\0\0\0\0\x02\x03\x4b\x4c\x02\0\x6d\x48\x83\x9e\x02\0\0\0"
#define HADOOP_AB "\0\0\0\x02\0\0\0\x03\x20\x61\x62"

static void other_peoples_blocks_are_read(void **state) {
    (void)state;
    check_codec(RT_CODEC_GZIP, BYTES(GZIP_AB GZIP_AB), rt_str("abab"));
    check_codec(RT_CODEC_BROTLI, BYTES("\x8b\0\x80\x61\x62\x03"), rt_str("ab"));
    check_codec(RT_CODEC_LZ4_FRAME,
                BYTES("\x04\x22\x4d\x18\x60\x40\x82\x02\0\0\x80\x61\x62\0\0\0\0"), rt_str("ab"));
    check_codec(RT_CODEC_LZ4_HADOOP, BYTES(HADOOP_AB HADOOP_AB), rt_str("abab"));
    check_codec(RT_CODEC_LZ4_HADOOP, BYTES("\x20\x61\x62"), rt_str("ab"));
}

static ramet_format parquet = RAMET_FORMAT_PARQUET;
static ramet_format arrow = RAMET_FORMAT_ARROW;
static ramet_format stream = RAMET_FORMAT_ARROW_STREAM;

#define IN(format, test)                                                                           \
    { #format ": " #test, test, NULL, NULL, &format }
#define SEGMENTS(test) IN(arrow, test), IN(parquet, test)
#define ALL_FORMATS(test) IN(stream, test), SEGMENTS(test)

/* An argument such as "arrow:*" picks tests by name. */
int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        SEGMENTS(every_type_comes_back),
        SEGMENTS(chunks_of_many_pages_come_back),
        SEGMENTS(a_flipped_bit_is_found_and_never_read),
        SEGMENTS(a_cut_off_file_is_refused),
        ALL_FORMATS(every_type_comes_back_from_a_plain_file),
        ALL_FORMATS(import_survives_flipped_bits),
        ALL_FORMATS(failed_allocations_are_reported),
        ALL_FORMATS(a_full_sink_is_reported),
        cmocka_unit_test(compressed_blocks_come_back),
        cmocka_unit_test(other_peoples_blocks_are_read),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
