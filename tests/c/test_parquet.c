/* Our own Parquet files: pages, statistics, damage and failures. */
#include <stdio.h>

#include "arrow/digest.h"
#include "arrow/select.h"
#include "base/env.h"
#include "format/parquet/reader.h"
#include "support/check.h"
#include "support/columns.h"

/* A file in memory that counts its reads. */
typedef struct {
    rt_file file;
    rt_buf bytes;
    rt_fingerprint fingerprint;
    atomic_size_t reads;
    atomic_size_t bytes_read;
} stored;

static ramet_status stored_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                                ramet_error *err) {
    stored *s = (stored *)file;
    if (offset > s->bytes.len || len > s->bytes.len - offset) {
        return rt_fail(err, RAMET_CORRUPT, "the file ends early");
    }
    s->reads++;
    s->bytes_read += len;
    rt_copy(dst, s->bytes.data + offset, len);
    return RAMET_OK;
}

static ramet_status stored_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((stored *)file)->bytes.len;
    return RAMET_OK;
}

static void destroy_stored(void *object) { rt_buf_release(&((stored *)object)->bytes); }

static int append(void *context, const void *src, size_t len) {
    if (context) rt_put(context, src, len);
    return 0;
}

static ramet_status write_groups(const rt_column *batch, size_t groups, rt_buf *bytes,
                                 rt_fingerprint *fingerprint) {
    rt_sink *sink = NULL;
    rt_format_writer *writer = NULL;
    rt_field schema = {"", batch->type, false, {0}};
    ramet_status status = rt_callback_sink(append, bytes, &sink, &test_err);
    if (status == RAMET_OK)
        status = rt_parquet_writer_open(&schema, NULL, sink, &writer, &test_err);
    for (size_t i = 0; i < groups && status == RAMET_OK; i++) {
        status = writer->write(writer, batch, &test_err);
    }
    if (status == RAMET_OK) status = writer->finish(writer, fingerprint, &test_err);
    rt_unref(writer);
    rt_unref(sink);
    return status;
}

static stored *store(const rt_column *batch, size_t groups) {
    static const struct rt_file_ops ops = {stored_read, stored_size};
    stored *s = rt_object_new(sizeof *s, destroy_stored);
    CHECK(s);
    s->file.ops = &ops;
    s->file.name = "test.parquet";
    CHECK_OK(write_groups(batch, groups, &s->bytes, &s->fingerprint));
    return s;
}

static rt_format_reader *open_stored(stored *s) {
    rt_format_reader *reader = NULL;
    CHECK_OK(rt_parquet_reader_open(&s->file, &s->fingerprint, &reader, &test_err));
    return reader;
}

/* A batch whose one column is `column`, which it takes. */
static rt_column *batch_of(rt_column *column, bool nullable) {
    const rt_type *type = NULL;
    rt_column *batch = NULL;
    CHECK_OK(rt_struct_type(&(rt_field){"x", column->type, nullable, {0}}, 1, &type, &test_err));
    batch = test_batch_of(type, &column, column->length);
    rt_unref(type);
    rt_unref(column);
    return batch;
}

static rt_column *random_batch(uint64_t *rng, rt_type_id id, int depth, size_t length) {
    rt_field field = test_random_field(rng, id, "x", depth);
    rt_column *batch = batch_of(test_random_column(rng, &field, length), field.nullable);
    rt_field_release(&field);
    return batch;
}

typedef ramet_value (*value_fn)(size_t row, rt_arena *arena);

static rt_column *made_batch(const rt_type *type, size_t length, value_fn value_at) {
    rt_arena arena = {0};
    ramet_value *values = rt_arena_alloc(&arena, length, sizeof *values);
    const ramet_value **pointers = rt_arena_alloc(&arena, length, sizeof *pointers);
    CHECK(values && pointers);
    for (size_t i = 0; i < length; i++) {
        values[i] = value_at(i, &arena);
        pointers[i] = &values[i];
    }
    rt_column *column = NULL;
    rt_field field = {"x", type, true, {0}};
    CHECK_OK(rt_column_from_values(&field, pointers, length, &column, NULL, &test_err));
    rt_arena_release(&arena);
    return batch_of(column, true);
}

static void check_same(rt_column *got, rt_column *wanted) {
    test_assert_columns_equal(got, wanted);
    rt_unref(got);
    rt_unref(wanted);
}

static void check_reads(uint64_t *rng, rt_format_reader *reader, const rt_column *column) {
    const rt_chunk chunk = {.group = reader->group_count - 1, .column = 0};
    rt_column *got = NULL;
    rt_column *wanted = NULL;
    rt_digest digest;
    CHECK_OK(reader->ops->read(reader, chunk, 0, column->length, &got, &test_err));
    CHECK_OK(rt_column_digest(got, &digest, &test_err));
    check_same(got, rt_ref(column));
    CHECK(rt_digest_equal(digest, reader->digests[chunk.group]));

    size_t first = test_below(rng, column->length);
    size_t count = test_below(rng, column->length - first);
    CHECK_OK(reader->ops->read(reader, chunk, first, count, &got, &test_err));
    CHECK_OK(rt_column_slice(column, first, count, &wanted, &test_err));
    check_same(got, wanted);

    uint32_t rows[40];
    count = 0;
    for (size_t row = first / 8; row < column->length && count < RT_COUNT(rows);) {
        rows[count++] = (uint32_t)row;
        row += 1 + test_below(rng, count % 3 ? 3 : column->length / 6);
    }
    CHECK_OK(reader->ops->take(reader, chunk, rows, count, &got, &test_err));
    CHECK_OK(rt_column_take(column, rows, count, &wanted, &test_err));
    check_same(got, wanted);

    for (size_t row = 0; row < column->length; row += count) {
        CHECK_OK(reader->ops->page(reader, chunk, row, &first, &count, &test_err));
        CHECK(first == row && count > 0 && count <= column->length - row);
    }
    CHECK_OK(reader->ops->check(reader, &test_err));
}

/* Imports the whole file, and counts its rows. */
static ramet_status import_all(stored *s, size_t *rows) {
    rt_stream *stream = NULL;
    ramet_status status = rt_parquet_import(&s->file, &stream, &test_err);
    for (*rows = 0; status == RAMET_OK;) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, &test_err);
        if (!batch) break;
        *rows += batch->length;
        rt_unref(batch);
    }
    rt_unref(stream);
    return status;
}

static void every_type_reads_back_across_pages(void **state) {
    (void)state;
    uint64_t rng = test_seed(11);
    for (size_t i = 0; i < 6 * (size_t)RT_TYPE_COUNT; i++) {
        rt_type_id id = i % 2 ? RT_LIST + i / 2 % (RT_TYPE_COUNT - RT_LIST) : i / 2 % RT_TYPE_COUNT;
        size_t length = 1 + test_below(&rng, i % 2 ? 600 : 10000);
        rt_column *batch = random_batch(&rng, id, i % 2 ? 3 : 1, length);
        stored *s = store(batch, 1 + i % 3 / 2);
        s->file.remote = i % 5 == 0;
        rt_format_reader *reader = open_stored(s);
        check_reads(&rng, reader, batch->children[0]);
        size_t rows;
        CHECK_OK(import_all(s, &rows));
        assert_int_equal(rows, reader->group_starts[reader->group_count]);
        rt_unref(reader);
        rt_unref(s);
        rt_unref(batch);
    }
}

static ramet_value integer(uint64_t value) {
    return (ramet_value){RAMET_VALUE_INT, .as.integer = (int64_t)value};
}

static uint64_t noise(size_t row) { return rt_hash64(&row, sizeof row, 0); }

static ramet_value text(rt_arena *arena, const char *prefix, uint64_t number, const char *suffix) {
    char *bytes = rt_arena_alloc(arena, 256, 1);
    CHECK(bytes);
    int len = snprintf(bytes, 256, "%s%06" PRIu64 "%s", prefix, number, suffix);
    return (ramet_value){RAMET_VALUE_STRING, .as.bytes = {bytes, (size_t)len}};
}

static ramet_value ascending(size_t row, rt_arena *arena) {
    (void)arena;
    return row % 10 == 9 ? (ramet_value){0} : integer(3 * row - 500);
}

static ramet_value scattered(size_t row, rt_arena *arena) {
    (void)arena;
    return integer(noise(row));
}

static ramet_value label(size_t row, rt_arena *arena) {
    return text(arena, "label ", noise(row) % 40, "");
}

static ramet_value sentence(size_t row, rt_arena *arena) {
    return text(arena, "é", row, "a→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→→");
}

static ramet_value one_nan(size_t row, rt_arena *arena) {
    (void)arena;
    return (ramet_value){RAMET_VALUE_FLOAT,
                         .as.real = row == 1500 ? __builtin_nan("") : (double)row};
}

static ramet_value vector(size_t row, rt_arena *arena) {
    float *items = rt_arena_alloc(arena, 24, sizeof *items);
    CHECK(items);
    for (size_t i = 0; i < 24; i++) items[i] = (float)noise(row * 24 + i);
    return (ramet_value){RAMET_VALUE_NUMBERS, .as.numbers = {items, 24, 'f'}};
}

static const rt_type *vector_type(void) {
    const rt_type *type = NULL;
    rt_field item = {"item", rt_type_of(RT_FLOAT32), true, {0}};
    rt_type list = {.id = RT_FIXED_LIST, .size = 24, .child_count = 1, .children = &item};
    CHECK_OK(rt_type_new(&list, &type, &test_err));
    return type;
}

static void columns_are_small_and_a_lookup_reads_one_page(void **state) {
    (void)state;
    enum { ROWS = 20000 };
    uint64_t rng = test_seed(12);
    const struct {
        const rt_type *type;
        value_fn value_at;
        double most_bytes_per_row;
    } cases[] = {{rt_ref(rt_type_of(RT_INT64)), ascending, 0.6},
                 {rt_ref(rt_type_of(RT_INT64)), scattered, 8.2},
                 {rt_ref(rt_type_of(RT_STRING)), label, 0.9},
                 {rt_ref(rt_type_of(RT_STRING)), sentence, 10},
                 {vector_type(), vector, 101}};
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        rt_column *batch = made_batch(cases[i].type, ROWS, cases[i].value_at);
        stored *s = store(batch, 1);
        CHECK((double)s->bytes.len < cases[i].most_bytes_per_row * ROWS);
        rt_format_reader *reader = open_stored(s);
        size_t footprint = reader->footprint;
        check_reads(&rng, reader, batch->children[0]);
        CHECK(reader->footprint > footprint);
        s->reads = s->bytes_read = 0;
        rt_column *got = NULL;
        CHECK_OK(reader->ops->take(reader, (rt_chunk){0}, &(uint32_t){12345}, 1, &got, &test_err));
        CHECK(rt_rows_equal(got, 0, batch->children[0], 12345));
        CHECK(s->reads == 1 && s->bytes_read < 18000);
        rt_unref(got);
        rt_unref(reader);
        rt_unref(s);
        rt_unref(batch);
        rt_unref(cases[i].type);
    }
}

typedef struct {
    rt_format_reader *reader;
    const rt_column *column;
} shared_file;

static ramet_status take_one(void *context, size_t index, ramet_error *err) {
    const shared_file *shared = context;
    uint32_t row = (uint32_t)(noise(index) % shared->column->length);
    rt_column *got = NULL;
    ramet_status status = shared->reader->ops->take(
        shared->reader, (rt_chunk){.group = index / 4, .column = 0}, &row, 1, &got, err);
    if (status == RAMET_OK && !rt_rows_equal(got, 0, shared->column, row)) {
        status = rt_fail(err, RAMET_INVALID, "row %" PRIu32 " differs", row);
    }
    rt_unref(got);
    return status;
}

static void threads_load_indexes_and_dictionaries_together(void **state) {
    (void)state;
    enum { GROUPS = 100 };
    rt_column *batch = made_batch(rt_type_of(RT_STRING), 2000, label);
    stored *s = store(batch, GROUPS);
    shared_file shared = {open_stored(s), batch->children[0]};
    CHECK_OK(rt_parallel(RT_POOL_IO, 4 * GROUPS, take_one, &shared, &test_err));
    rt_unref(shared.reader);
    rt_unref(s);
    rt_unref(batch);
}

static rt_zone *zones_of(rt_type_id id, value_fn value_at, bool per_page, rt_arena *arena,
                         size_t *count) {
    rt_column *batch = made_batch(rt_type_of(id), 5000, value_at);
    stored *s = store(batch, 1);
    rt_format_reader *reader = open_stored(s);
    rt_zone *zones = NULL;
    CHECK_OK(reader->ops->zones(reader, (rt_chunk){0}, per_page, arena, &zones, count, &test_err));
    rt_unref(reader);
    rt_unref(s);
    rt_unref(batch);
    return zones;
}

static int compare_text(ramet_value a, ramet_value b) {
    return rt_bytes_compare((rt_bytes){a.as.bytes.data, a.as.bytes.len},
                            (rt_bytes){b.as.bytes.data, b.as.bytes.len});
}

static void zones_bound_their_rows(void **state) {
    (void)state;
    rt_arena arena = {0};
    size_t count;
    rt_zone *zone = zones_of(RT_INT32, ascending, false, &arena, &count);
    CHECK(count == 1 && zone->count == 5000 && zone->null_count == 500);
    CHECK(zone->min.as.integer == -500 && zone->max.as.integer == 3 * 4998 - 500);

    zone = zones_of(RT_INT64, ascending, true, &arena, &count);
    CHECK(count > 1 && zone[count - 1].first + zone[count - 1].count == 5000);
    for (; count > 0; count--, zone++) {
        size_t end = zone->first + zone->count;
        CHECK(zone->null_count == (int64_t)(end / 10 - zone->first / 10));
        CHECK(zone->min.as.integer == 3 * (int64_t)(zone->first + (zone->first % 10 == 9)) - 500);
        CHECK(zone->max.as.integer == 3 * (int64_t)(end - 1 - (end % 10 == 0)) - 500);
    }

    zone = zones_of(RT_STRING, label, true, &arena, &count);
    CHECK(compare_text(zone->min, text(&arena, "label ", 0, "")) == 0);
    CHECK(compare_text(zone->max, text(&arena, "label ", 39, "")) == 0);

    for (zone = zones_of(RT_STRING, sentence, true, &arena, &count); count > 0; count--, zone++) {
        CHECK(zone->max.kind == RAMET_VALUE_STRING && zone->max.as.bytes.len <= 64);
        CHECK(compare_text(zone->min, sentence(zone->first, &arena)) <= 0);
        CHECK(compare_text(zone->max, sentence(zone->first + zone->count - 1, &arena)) >= 0);
        CHECK(compare_text(zone->max, sentence(zone->first + zone->count, &arena)) < 0);
    }

    for (int per_page = 0; per_page < 2; per_page++) {
        zone = zones_of(RT_FLOAT64, one_nan, per_page, &arena, &count);
        while (zone->first + zone->count <= 1500) zone++;
        CHECK(zone->min.kind == RAMET_VALUE_NULL && zone->max.kind == RAMET_VALUE_NULL);
    }
    rt_arena_release(&arena);
}

/* Makes every call on the file. What a read gives must equal `wanted`, unless that is NULL. */
static ramet_status use_file(stored *s, const rt_column *wanted) {
    rt_format_reader *reader = NULL;
    ramet_status status = rt_parquet_reader_open(&s->file, &s->fingerprint, &reader, &test_err);
    if (status != RAMET_OK) return status;
    rt_arena arena = {0};
    for (size_t i = 0; i < reader->group_count * reader->schema.type->child_count; i++) {
        rt_chunk chunk = {.group = i % reader->group_count, .column = i / reader->group_count};
        size_t rows = reader->group_starts[chunk.group + 1] - reader->group_starts[chunk.group];
        rt_column *got = NULL;
        rt_zone *zones;
        size_t count;
        rt_digest digest;
        if (status == RAMET_OK) status = reader->ops->read(reader, chunk, 0, rows, &got, &test_err);
        if (status == RAMET_OK && wanted) test_assert_columns_equal(got, wanted);
        /* This visits every buffer, for the sanitizers to judge. */
        if (status == RAMET_OK) status = rt_column_digest(got, &digest, &test_err);
        rt_unref(got);
        got = NULL;
        uint32_t last = (uint32_t)rows - 1;
        if (status == RAMET_OK)
            status = reader->ops->take(reader, chunk, &last, 1, &got, &test_err);
        rt_unref(got);
        for (int per_page = 0; per_page < 2 && status == RAMET_OK; per_page++) {
            status = reader->ops->zones(reader, chunk, per_page, &arena, &zones, &count, &test_err);
        }
    }
    if (status == RAMET_OK) status = reader->ops->check(reader, &test_err);
    rt_arena_release(&arena);
    rt_unref(reader);
    return status;
}

static void every_damaged_byte_is_found(void **state) {
    (void)state;
    uint64_t rng = test_seed(13);
    for (rt_type_id id = 0; id < RT_TYPE_COUNT; id++) {
        rt_column *batch = random_batch(&rng, id, 1, 20);
        stored *s = store(batch, 1);
        for (size_t at = 0; at < s->bytes.len; at++) {
            uint8_t bit = (uint8_t)(1 << test_below(&rng, 8));
            s->bytes.data[at] ^= bit;
            CHECK_FAILS(RAMET_CORRUPT, "", use_file(s, batch->children[0]));
            s->bytes.data[at] ^= bit;
        }
        CHECK_OK(use_file(s, batch->children[0]));
        rt_unref(s);
        rt_unref(batch);
    }
}

/* Changes a byte of a page, hides the page's CRC from its header, and repairs the header's own. */
static void forge_page(uint64_t *rng, stored *s, rt_pq_place *place) {
    uint8_t *page = s->bytes.data + place->offset;
    rt_in in = {page, place->bytes, false};
    for (int field = 1; field < RT_PQ_HEADER_CRC; field++) {
        rt_get_u8(&in);
        rt_get_varint(&in);
    }
    uint8_t *crc = page + (place->bytes - in.len);
    rt_get_u8(&in);
    rt_get_varint(&in);
    size_t len = place->bytes - in.len - (size_t)(crc - page);
    memset(crc, 0x80, len);
    crc[0] = 1 << 4 | RT_THRIFT_BINARY; /* Empty, with a length padded to take the same room. */
    crc[len - 1] = 0;
    size_t at = test_below(rng, test_below(rng, 2) ? place->bytes : RT_MIN(place->bytes, 48));
    page[at] ^= (uint8_t)(test_below(rng, 2) ? test_random(rng) : 1U << test_below(rng, 8));
    rt_pq_page_header header;
    in = (rt_in){page, place->bytes, false};
    if (rt_pq_page_header_parse(&in, &header)) {
        place->header_crc = rt_crc32(0, page, place->bytes - in.len);
    }
}

static ramet_status read_forged_page(uint64_t *rng, stored *s, size_t length) {
    rt_pq_reader *reader = (rt_pq_reader *)open_stored(s);
    rt_pq_view view = rt_pq_view_of(&reader->base, (rt_chunk){0});
    rt_pq_leaf_index *index = NULL;
    CHECK_OK(rt_pq_index_load(&view, &index, &test_err));
    index += test_below(rng, view.node->leaf_count);
    bool dictionary = index->dictionary_page.bytes && test_below(rng, 3) == 0;
    forge_page(rng, s, dictionary ? &index->dictionary_page : index->pages);
    rt_column *got = NULL;
    rt_digest digest;
    size_t first = test_below(rng, 3);
    ramet_status status = reader->base.ops->read(&reader->base, (rt_chunk){0}, first,
                                                 length - first, &got, &test_err);
    if (status == RAMET_OK) CHECK_OK(rt_column_digest(got, &digest, &test_err));
    rt_unref(got);
    rt_unref(reader);
    return status;
}

static ramet_status use_forged_footer(uint64_t *rng, stored *s) {
    uint8_t *footer = s->bytes.data + s->bytes.len - s->fingerprint.footer_bytes;
    footer[test_below(rng, s->fingerprint.footer_bytes)] ^= (uint8_t)(1U << test_below(rng, 8));
    s->fingerprint.digest = rt_hash128(footer, s->fingerprint.footer_bytes);
    return use_file(s, NULL);
}

static void repaired_checksums_do_no_harm(void **state) {
    (void)state;
    uint64_t rng = test_seed(14);
    size_t refused = 0;
    for (size_t i = 0; i < 3 * (size_t)RT_TYPE_COUNT; i++) {
        rt_type_id id = i < RT_TYPE_COUNT ? i : RT_LIST + i % (RT_TYPE_COUNT - RT_LIST);
        rt_column *batch = random_batch(&rng, id, 2, 70);
        stored *s = store(batch, 1);
        uint8_t *whole = rt_memdup(s->bytes.data, s->bytes.len);
        const rt_fingerprint fingerprint = s->fingerprint;
        CHECK(whole);
        for (int round = 0; round < 40; round++) {
            size_t rows;
            ramet_status statuses[2];
            statuses[0] = round % 3 ? read_forged_page(&rng, s, 70) : use_forged_footer(&rng, s);
            statuses[1] = import_all(s, &rows);
            for (size_t k = 0; k < RT_COUNT(statuses); k++) {
                refused += statuses[k] != RAMET_OK;
                CHECK(statuses[k] == RAMET_OK || statuses[k] == RAMET_CORRUPT ||
                      statuses[k] == RAMET_UNSUPPORTED);
            }
            memcpy(s->bytes.data, whole, s->bytes.len);
            s->fingerprint = fingerprint;
        }
        rt_free(whole);
        rt_unref(s);
        rt_unref(batch);
    }
    CHECK(refused > 1000);
}

static ramet_status write_once(void *batch) {
    rt_fingerprint fingerprint;
    return write_groups(batch, 1, NULL, &fingerprint);
}

static ramet_status read_once(void *s) { return use_file(s, NULL); }

static ramet_status import_once(void *s) {
    size_t rows;
    return import_all(s, &rows);
}

static void failed_allocations_are_reported(void **state) {
    (void)state;
    uint64_t rng = test_seed(15);
    rt_env.single_threaded = true;
    for (rt_type_id id = 0; id <= RT_TYPE_COUNT; id++) {
        rt_column *batch = id < RT_TYPE_COUNT ? random_batch(&rng, id, 1, 40)
                                              : made_batch(rt_type_of(RT_STRING), 600, label);
        stored *s = store(batch, 1);
        test_sweep_allocations(write_once, batch);
        test_sweep_allocations(read_once, s);
        test_sweep_allocations(import_once, s);
        rt_unref(s);
        rt_unref(batch);
    }
    rt_env.single_threaded = false;
}

static int discard(void *context, const void *src, size_t len) {
    (void)context;
    (void)src;
    (void)len;
    return 0;
}

static ramet_status export_batch(const rt_column *batch) {
    rt_sink *sink = NULL;
    rt_format_writer *writer = NULL;
    const rt_field schema = {.name = "", .type = batch->type};
    CHECK_OK(rt_callback_sink(discard, NULL, &sink, &test_err));
    CHECK_OK(rt_format_export_open(RAMET_FORMAT_PARQUET, &schema, sink, &writer, &test_err));
    ramet_status status = writer->write(writer, batch, &test_err);
    if (status == RAMET_OK) status = writer->finish(writer, &(rt_fingerprint){0}, &test_err);
    rt_unref(writer);
    rt_unref(sink);
    return status;
}

static rt_column *batch_of_seconds(int64_t count) {
    const rt_type *type = NULL;
    rt_column *column = NULL;
    CHECK_OK(rt_type_new(&(rt_type){.id = RT_TIMESTAMP, .unit = RAMET_SECOND}, &type, &test_err));
    CHECK_OK(rt_column_new(type, 1, &column, &test_err));
    CHECK_OK(rt_buffer_new(sizeof count, &column->values, &test_err));
    rt_store64(column->values.data, (uint64_t)count);
    rt_unref(type);
    return batch_of(column, true);
}

static void seconds_that_overflow_are_kept_in_a_segment_and_refused_in_an_export(void **state) {
    (void)state;
    rt_column *fits = batch_of_seconds(INT64_MAX / 1000);
    rt_column *overflows = batch_of_seconds(INT64_MAX / 1000 + 1);
    CHECK_OK(export_batch(fits));
    CHECK_FAILS(RAMET_INVALID, "\"x\": a timestamp[s] value is too large", export_batch(overflows));
    stored *s = store(overflows, 1);
    rt_stream *stream = NULL;
    rt_column *got = NULL;
    CHECK_OK(rt_parquet_import(&s->file, &stream, &test_err));
    CHECK_OK(stream->next(stream, &got, &test_err));
    check_same(got, overflows);
    rt_unref(stream);
    rt_unref(s);
    rt_unref(fits);
}

static void a_segment_with_malformed_text_is_corrupt(void **state) {
    (void)state;
    rt_column *batch = made_batch(rt_type_of(RT_STRING), 3, label);
    batch->children[0]->values.data[0] = 0xff;
    stored *s = store(batch, 1);
    rt_format_reader *reader = open_stored(s);
    rt_column *got = NULL;
    CHECK_FAILS(RAMET_CORRUPT, "not valid UTF-8",
                reader->ops->read(reader, (rt_chunk){0}, 0, 3, &got, &test_err));
    rt_unref(reader);
    rt_unref(s);
    rt_unref(batch);
}

static void misuse_is_refused(void **state) {
    (void)state;
    rt_column *batch = made_batch(rt_type_of(RT_INT64), 50, ascending);
    rt_column *required = batch_of(rt_ref(batch->children[0]), false);
    CHECK_FAILS(RAMET_INVALID, "\"x\" holds a null", write_once(required));
    stored *s = store(batch, 1);
    rt_format_reader *reader = open_stored(s);
    const rt_chunk chunk = {0};
    rt_column *got = NULL;
    CHECK_FAILS(RAMET_INVALID, "beyond", reader->ops->read(reader, chunk, 1, 50, &got, &test_err));
    CHECK_FAILS(RAMET_INVALID, "out of order",
                reader->ops->take(reader, chunk, (uint32_t[]){4, 4}, 2, &got, &test_err));
    rt_unref(reader);
    rt_unref(s);
    rt_unref(required);
    rt_unref(batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_reads_back_across_pages),
        cmocka_unit_test(columns_are_small_and_a_lookup_reads_one_page),
        cmocka_unit_test(threads_load_indexes_and_dictionaries_together),
        cmocka_unit_test(zones_bound_their_rows),
        cmocka_unit_test(every_damaged_byte_is_found),
        cmocka_unit_test(repaired_checksums_do_no_harm),
        cmocka_unit_test(failed_allocations_are_reported),
        cmocka_unit_test(seconds_that_overflow_are_kept_in_a_segment_and_refused_in_an_export),
        cmocka_unit_test(a_segment_with_malformed_text_is_corrupt),
        cmocka_unit_test(misuse_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
