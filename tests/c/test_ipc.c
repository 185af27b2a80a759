/* What is particular to Arrow IPC: small reads, dictionaries across groups, and forged metadata. */
#include "arrow/select.h"
#include "format/format.h"
#include "format/ipc/index.h"
#include "format/ipc/message.h"
#include "support/check.h"
#include "support/columns.h"

/* A file in memory that counts what is read from it. */
typedef struct {
    rt_file file;
    rt_buf bytes;
    rt_fingerprint fingerprint;
    atomic_size_t reads;
    atomic_size_t read_bytes;
} counted;

static ramet_status counted_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                                 ramet_error *err) {
    counted *self = (counted *)file;
    if (offset > self->bytes.len || len > self->bytes.len - offset)
        return rt_fail(err, RAMET_CORRUPT, "past the end");
    rt_copy(dst, self->bytes.data + offset, len);
    self->reads++;
    self->read_bytes += len;
    return RAMET_OK;
}

static ramet_status counted_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((counted *)file)->bytes.len;
    return RAMET_OK;
}

static void destroy_counted(void *object) { rt_buf_release(&((counted *)object)->bytes); }

static counted *new_file(void) {
    static const struct rt_file_ops ops = {counted_read, counted_size};
    counted *self = rt_object_new(sizeof *self, destroy_counted);
    CHECK(self);
    self->file.ops = &ops;
    self->file.name = "test.arrow";
    return self;
}

static int collect(void *context, const void *src, size_t len) {
    rt_put(context, src, len);
    return 0;
}

/* Each column is one group of a file with the one column "x". */
static ramet_status write_columns(counted *file, bool segment, rt_column *const *columns,
                                  size_t count) {
    rt_field schema = {.name = ""};
    CHECK_OK(rt_struct_type(&(rt_field){.name = "x", .type = columns[0]->type, .nullable = true}, 1,
                            &schema.type, &test_err));
    rt_sink *sink;
    rt_format_writer *writer;
    file->bytes.len = 0;
    CHECK_OK(rt_callback_sink(collect, &file->bytes, &sink, &test_err));
    CHECK_OK(segment ? rt_ipc_writer_open(&schema, false, sink, &writer, &test_err)
                     : rt_ipc_export_open(&schema, sink, &writer, &test_err));
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        rt_column *batch = test_batch_of(schema.type, &columns[i], columns[i]->length);
        status = writer->write(writer, batch, &test_err);
        rt_unref(batch);
    }
    if (status == RAMET_OK) status = writer->finish(writer, &file->fingerprint, &test_err);
    rt_unref(writer);
    rt_unref(sink);
    rt_unref(schema.type);
    return status;
}

/* A dictionary column of the numbers `first`, `first + step` and so on. */
static rt_column *numbers(rt_type_id index, bool ordered, int64_t first, int64_t step,
                          size_t count) {
    rt_field entries = {.name = "", .type = rt_type_of(RT_INT64), .nullable = true};
    const rt_type *type;
    CHECK_OK(rt_type_new(&(rt_type){.id = RT_DICTIONARY,
                                    .index = index,
                                    .ordered = ordered,
                                    .child_count = 1,
                                    .children = &entries},
                         &type, &test_err));
    rt_column *column;
    CHECK_OK(rt_column_new(type, count, &column, &test_err));
    CHECK_OK(rt_column_new(entries.type, count, &column->children[0], &test_err));
    CHECK_OK(rt_buffer_new(count * type->width, &column->values, &test_err));
    CHECK_OK(rt_buffer_new(count * 8, &column->children[0]->values, &test_err));
    for (size_t i = 0; i < count; i++) {
        rt_uint_set(column->values.data, type->width, i, i);
        rt_uint_set(column->children[0]->values.data, 8, i, (uint64_t)(first + (int64_t)i * step));
    }
    rt_unref(type);
    return column;
}

/* Other readers see the values of `columns`, over one dictionary of `entries` entries. */
static void expect_united(counted *file, rt_column *const *columns, size_t count, size_t entries) {
    rt_stream *stream;
    CHECK_OK(rt_format_import(&file->file, &stream, &test_err));
    for (size_t i = 0; i < count; i++) {
        rt_column *batch;
        rt_column *plain[2];
        CHECK_OK(stream->next(stream, &batch, &test_err));
        CHECK(batch && batch->children[0]->children[0]->length == entries);
        CHECK_OK(rt_dictionary_decode(batch->children[0], &plain[0], &test_err));
        CHECK_OK(rt_dictionary_decode(columns[i], &plain[1], &test_err));
        test_assert_columns_equal(plain[0], plain[1]);
        rt_unref(plain[0]);
        rt_unref(plain[1]);
        rt_unref(batch);
    }
    rt_unref(stream);
}

static void dictionaries_of_groups_are_united(void **state) {
    (void)state;
    counted *file = new_file();
    rt_column *narrow[] = {numbers(RT_INT8, false, 0, 1, 100),
                           numbers(RT_INT8, false, 127, -1, 100),
                           numbers(RT_INT8, false, 128, 1, 1)};
    CHECK_OK(write_columns(file, false, narrow, 2));
    expect_united(file, narrow, 2, 128);
    CHECK_FAILS(RAMET_INVALID, "column \"x\": its batches have more distinct values than 8-bit",
                write_columns(file, false, narrow, 3));
    CHECK_OK(write_columns(file, true, narrow, 3));
    expect_united(file, narrow, 3, 129);

    rt_column *ordered[] = {numbers(RT_INT8, true, 0, 1, 5), numbers(RT_INT8, true, 3, 1, 5),
                            numbers(RT_INT8, true, 4, -1, 2)};
    CHECK_OK(write_columns(file, false, ordered, 2));
    expect_united(file, ordered, 2, 8);
    CHECK_FAILS(RAMET_INVALID, "order their dictionaries differently",
                write_columns(file, false, ordered, 3));
    CHECK_OK(write_columns(file, true, ordered, 3));
    expect_united(file, ordered, 3, 8);
    for (size_t i = 0; i < 3; i++) {
        rt_unref(narrow[i]);
        rt_unref(ordered[i]);
    }
    rt_unref(file);
}

/* Takes `column`. */
static void check_read_sizes(rt_column *column) {
    counted *file = new_file();
    CHECK_OK(write_columns(file, true, &column, 1));
    rt_format_reader *reader;
    CHECK_OK(rt_ipc_reader_open(&file->file, &file->fingerprint, &reader, &test_err));
    assert_int_equal(file->reads, 1);

    const uint32_t rows[] = {7, 8, 30000};
    rt_column *got;
    rt_column *wanted;
    file->read_bytes = 0;
    CHECK_OK(reader->ops->take(reader, (rt_chunk){0}, rows, RT_COUNT(rows), &got, &test_err));
    CHECK_OK(rt_column_take(column, rows, RT_COUNT(rows), &wanted, &test_err));
    test_assert_columns_equal(got, wanted);
    CHECK(file->read_bytes <= 8 * RT_IPC_CHECKED_BYTES &&
          rt_column_footprint(got) < RT_IPC_CHECKED_BYTES);
    rt_unref(got);
    rt_unref(wanted);

    file->file.remote = true;
    file->reads = 0;
    CHECK_OK(reader->ops->read(reader, (rt_chunk){0}, 0, column->length, &got, &test_err));
    assert_int_equal(file->reads, 1);
    rt_unref(got);
    CHECK_FAILS(RAMET_INVALID, "has no rows",
                reader->ops->read(reader, (rt_chunk){0}, 1, column->length, &got, &test_err));
    CHECK_FAILS(RAMET_INVALID, "ascend",
                reader->ops->take(reader, (rt_chunk){0}, (uint32_t[]){2, 2}, 2, &got, &test_err));
    rt_unref(reader);
    rt_unref(column);
    rt_unref(file);
}

static void reads_follow_the_rows_asked_for(void **state) {
    (void)state;
    uint64_t rng = test_seed(1);
    check_read_sizes(test_random_column(
        &rng, &(rt_field){.type = rt_type_of(RT_STRING), .nullable = true}, 50000));
    check_read_sizes(numbers(RT_INT32, false, 0, 3, 50000));
}

/* Makes the checksums and the fingerprint agree with whatever the file now holds. */
static void reseal(counted *file) {
    size_t end = file->fingerprint.size - file->fingerprint.footer_bytes;
    uint8_t *checksums = file->bytes.data + end + strlen(RT_IPC_INDEX_MAGIC) + 4;
    for (size_t at = 0; at < end; at += RT_IPC_CHECKED_BYTES, checksums += 4) {
        rt_store32(checksums,
                   rt_crc32(0, file->bytes.data + at, RT_MIN(RT_IPC_CHECKED_BYTES, end - at)));
    }
    file->fingerprint.digest = rt_hash128(file->bytes.data + end, file->fingerprint.footer_bytes);
}

static ramet_status read_forged(counted *file) {
    rt_format_reader *reader;
    ramet_status status = rt_ipc_reader_open(&file->file, &file->fingerprint, &reader, &test_err);
    if (status != RAMET_OK) return status;
    rt_column *got = NULL;
    rt_arena arena = {0};
    size_t rows = reader->group_starts[reader->group_count];
    status = reader->ops->read(reader, (rt_chunk){0}, 0, rows, &got, &test_err);
    /* This checks that the column is canonical, and touches every row. */
    if (status == RAMET_OK) test_assert_columns_equal(got, got);
    if (status == RAMET_OK)
        status = reader->ops->zones(reader, (rt_chunk){0}, true, &arena, &(rt_zone *){NULL}, &rows,
                                    &test_err);
    rt_arena_release(&arena);
    rt_unref(got);
    rt_unref(reader);
    return status;
}

static void a_forged_segment_is_refused_or_sound(void **state) {
    (void)state;
    uint64_t rng = test_seed(2);
    counted *file = new_file();
    for (rt_type_id id = RT_STRING; id < RT_TYPE_COUNT; id++) {
        rt_field field = test_random_field(&rng, id, "x", 2);
        rt_column *column = test_random_column(&rng, &field, 20);
        CHECK_OK(write_columns(file, true, &column, 1));
        size_t refused = 0;
        for (size_t at = 0; at < file->bytes.len; at++) {
            uint8_t bit = (uint8_t)(1 << test_below(&rng, 8));
            file->bytes.data[at] ^= bit;
            reseal(file);
            refused += read_forged(file) != RAMET_OK;
            file->bytes.data[at] ^= bit;
        }
        CHECK(refused > 0);
        rt_unref(column);
        rt_field_release(&field);
    }
    rt_unref(file);
}

static void schemas_come_back(void **state) {
    (void)state;
    uint64_t rng = test_seed(3);
    for (int round = 0; round < 20; round++) {
        rt_field schema = test_random_schema(&rng, 3);
        rt_field got;
        rt_buf message = {0};
        CHECK_OK(rt_ipc_schema_encode(&schema, &message, &test_err));
        CHECK_OK(rt_ipc_schema_decode(rt_buf_bytes(&message), &got, &test_err));
        CHECK(rt_field_equal(&got, &schema));
        rt_field_release(&got);
        message.len--;
        CHECK_FAILS(RAMET_CORRUPT, "damaged",
                    rt_ipc_schema_decode(rt_buf_bytes(&message), &got, &test_err));
        rt_buf_release(&message);
        rt_field_release(&schema);
    }
}

/* Imports a stream whose schema nests structs `depth` deep. The two fields of each level are one
 * table, so the schema is vast and its encoding tiny. */
static ramet_status import_schema(bool big_endian, int depth) {
    enum { STRUCT_TAG = 13 };
    rt_buf metadata = {0};
    rt_fb_field schema[] = {rt_fb_scalar(2, big_endian), rt_fb_link(true)};
    rt_fb_put_table(&metadata, rt_ipc_message_start(&metadata, RT_IPC_SCHEMA, 0), schema,
                    RT_COUNT(schema));
    size_t from = schema[1].at;
    for (int level = 0; level < depth; level++) {
        size_t links = rt_fb_put_links(&metadata, from, 2);
        rt_fb_field field[] = {[2] = rt_fb_scalar(1, STRUCT_TAG), [5] = rt_fb_link(true)};
        rt_fb_put_table(&metadata, links, field, RT_COUNT(field));
        rt_store32(metadata.data + links + RT_FB_OFFSET,
                   rt_load32(metadata.data + links) - RT_FB_OFFSET);
        from = field[5].at;
    }
    rt_fb_put_links(&metadata, from, 0);
    counted *file = new_file();
    rt_stream *stream = NULL;
    CHECK_OK(rt_ipc_message_frame(&metadata, 0, &file->bytes, &test_err));
    ramet_status status = rt_format_import(&file->file, &stream, &test_err);
    rt_unref(stream);
    rt_unref(file);
    rt_buf_release(&metadata);
    return status;
}

static void unreadable_schemas_are_refused(void **state) {
    (void)state;
    CHECK_OK(import_schema(false, 3));
    CHECK_FAILS(RAMET_UNSUPPORTED, "test.arrow: big-endian", import_schema(true, 3));
    CHECK_FAILS(RAMET_UNSUPPORTED, "100000 fields", import_schema(false, 40));
    CHECK_FAILS(RAMET_UNSUPPORTED, "64 levels", import_schema(false, 5000));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dictionaries_of_groups_are_united),
        cmocka_unit_test(reads_follow_the_rows_asked_for),
        cmocka_unit_test(a_forged_segment_is_refused_or_sound),
        cmocka_unit_test(schemas_come_back),
        cmocka_unit_test(unreadable_schemas_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
