#include "support/segments.h"

#include "format/format.h"
#include "support/columns.h"
#include "support/memory_file.h"

enum { MOST_GROUPS = 2, MOST_COLUMNS = 4, MOST_ROWS = 1 << 16 };

static void seed_file(uint64_t *rng, ramet_format format, rt_type_id id, int depth, size_t rows) {
    rt_field column = test_random_field(rng, id, "x", depth);
    rt_field schema = {.name = ""};
    CHECK_OK(rt_struct_type(&column, 1, &schema.type, &test_err));
    rt_buf seed = {0};
    rt_sink *sink;
    rt_format_writer *writer;
    rt_fingerprint fingerprint;
    CHECK_OK(rt_callback_sink(fuzz_append, &seed, &sink, &test_err));
    CHECK_OK(rt_format_writer_open(format, &schema, NULL, sink, &writer, &test_err));
    for (size_t groups = depth == 1 ? 2 : 1; groups > 0; groups--) {
        rt_column *batch = test_random_column(rng, &schema, rows);
        CHECK_OK(writer->write(writer, batch, &test_err));
        rt_unref(batch);
    }
    CHECK_OK(writer->finish(writer, &fingerprint, &test_err));
    fuzz_seed(&seed);
    rt_unref(writer);
    rt_unref(sink);
    rt_unref(schema.type);
    rt_field_release(&column);
}

void fuzz_seed_files(ramet_format format) {
    uint64_t rng = 1;
    for (rt_type_id id = RT_NULL; id < RT_TYPE_COUNT; id++) {
        for (int round = 0; round < (id < RT_LIST ? 2 : 12); round++)
            seed_file(&rng, format, id, 1 + round % 3, round % 2 ? 40 : 5);
    }
    static const rt_type_id PAGED[] = {RT_INT64, RT_FLOAT64, RT_STRING, RT_DECIMAL256, RT_LIST};
    for (size_t i = 0; i < RT_COUNT(PAGED); i++)
        seed_file(&rng, format, PAGED[i], 0, PAGED[i] < RT_DECIMAL128 ? 2200 : 600);
}

static void use_result(ramet_status status, rt_column *const *column, const rt_type *type,
                       size_t rows) {
    if (status != RAMET_OK) return;
    CHECK((*column)->length == rows && rt_type_equal((*column)->type, type));
    fuzz_use_column(*column);
    rt_unref(*column);
}

static void read_zones(rt_format_reader *reader, rt_chunk chunk, bool per_page, size_t rows) {
    rt_arena arena = {0};
    rt_zone *zones;
    size_t count;
    if (reader->ops->zones(reader, chunk, per_page, &arena, &zones, &count, &test_err) ==
        RAMET_OK) {
        size_t covered = 0;
        rt_buf text = {0};
        for (size_t i = 0; i < count; covered += zones[i++].count) {
            CHECK(zones[i].first == covered);
            rt_value_describe(&zones[i].min, &text);
            rt_value_describe(&zones[i].max, &text);
        }
        CHECK(covered == rows);
        rt_buf_release(&text);
    }
    rt_arena_release(&arena);
}

static void read_codes(rt_format_reader *reader, rt_chunk chunk, size_t count) {
    chunk.coded = reader->ops->has_codes && reader->ops->has_codes(reader, chunk);
    rt_column *column;
    if (!chunk.coded || reader->ops->read(reader, chunk, 0, count, &column, &test_err) != RAMET_OK)
        return;
    use_result(RAMET_OK, &column, column->type, count);
}

static void read_chunk(rt_format_reader *reader, rt_chunk chunk) {
    const struct rt_format_reader_ops *ops = reader->ops;
    const rt_type *type = reader->schema.type->children[chunk.column].type;
    size_t rows = reader->group_starts[chunk.group + 1] - reader->group_starts[chunk.group];
    CHECK(rows > 0 && rows <= UINT32_MAX);
    rt_column *column;
    size_t count = RT_MIN(rows, MOST_ROWS);
    use_result(ops->read(reader, chunk, 0, count, &column, &test_err), &column, type, count);

    size_t first;
    if (ops->page(reader, chunk, rows - 1, &first, &count, &test_err) == RAMET_OK) {
        CHECK(first < rows && first + count == rows);
        first += count / 3;
        count = RT_MIN(rows - first, 20);
        use_result(ops->read(reader, chunk, first, count, &column, &test_err), &column, type,
                   count);
    }
    const uint32_t picks[] = {(uint32_t)(rows / 4), (uint32_t)(rows / 2), (uint32_t)(rows - 1)};
    count = rows < 4 ? 1 : RT_COUNT(picks);
    use_result(ops->take(reader, chunk, picks, count, &column, &test_err), &column, type, count);
    read_codes(reader, chunk, RT_MIN(rows, MOST_ROWS));
    read_zones(reader, chunk, false, rows);
    read_zones(reader, chunk, true, rows);
}

static void read_segment(rt_file *file, ramet_format format, const rt_fingerprint *fingerprint) {
    rt_format_reader *reader;
    if (rt_format_reader_open(format, file, fingerprint, &reader, &test_err) != RAMET_OK) return;
    for (size_t group = 0; group < RT_MIN(reader->group_count, MOST_GROUPS); group++) {
        for (size_t i = 0; i < RT_MIN(reader->schema.type->child_count, MOST_COLUMNS); i++)
            read_chunk(reader, (rt_chunk){.group = group, .column = i});
    }
    (void)reader->ops->check(reader, &test_err);
    rt_unref(reader);
}

void fuzz_read_file(rt_bytes input, ramet_format format, size_t footer_bytes) {
    rt_buffer bytes = {(uint8_t *)input.data, input.len, NULL};
    rt_file *file;
    CHECK_OK(test_memory_file(&bytes, "input", &file, &test_err));
    rt_stream *stream;
    if (rt_format_import(file, &stream, &test_err) == RAMET_OK) fuzz_use_stream(stream);
    if (footer_bytes > 0 && footer_bytes <= input.len) {
        rt_fingerprint fingerprint = {
            input.len, (uint32_t)footer_bytes,
            rt_hash128(input.data + input.len - footer_bytes, footer_bytes)};
        file->remote = fingerprint.digest.low % 4 == 0;
        read_segment(file, format, &fingerprint);
    }
    rt_unref(file);
}
