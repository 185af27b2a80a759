/* Foreign Parquet files: layouts that no current writer makes, built by hand, and damaged ones. */
#include <glob.h>

#include "arrow/digest.h"
#include "base/json.h"
#include "format/format.h"
#include "format/parquet/meta.h"
#include "support/check.h"
#include "support/memory_file.h"

#define BYTES(literal)                                                                             \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

enum { GROUP = -1, NONE = -1, MAX_PARTS = 5 };

/* A group has one child, and a decimal has four digits, of which two follow the point. */
typedef struct {
    const char *name;
    int physical;
    int repetition;
    int converted;
} element;

typedef struct {
    int kind;
    int count;
    rt_pq_encoding encoding;
    rt_pq_encoding level_encoding;
    rt_bytes body;
} page;

/* A file of one leaf. Fixed byte arrays have two bytes. */
typedef struct {
    element path[MAX_PARTS];
    int rows;
    page pages[MAX_PARTS];
    const char *wanted; /* The type and the rows as JSON, or a part of the error. */
} example;

static void put_page(const page *p, rt_buf *out) {
    rt_thrift header = rt_thrift_begin(out);
    rt_thrift_i32(&header, 1, p->kind);
    rt_thrift_i32(&header, 2, (int64_t)p->body.len);
    rt_thrift_i32(&header, 3, (int64_t)p->body.len);
    rt_thrift detail = rt_thrift_struct(&header, 5 + p->kind);
    rt_thrift_i32(&detail, 1, p->count);
    rt_thrift_i32(&detail, 2, p->encoding);
    rt_thrift_i32(&detail, 3, p->level_encoding);
    rt_thrift_i32(&detail, 4, p->level_encoding);
    rt_thrift_end(&detail);
    /* Fields of some later version: a map of a double to a set of booleans, and a UUID. */
    static const rt_bytes unknown = BYTES("\x0b\x50\x01\x7a"
                                          "12345678\x21\x01\x02\x1d"
                                          "1234567812345678");
    rt_put(out, unknown.data, unknown.len);
    rt_thrift_end(&header);
    rt_put(out, p->body.data, p->body.len);
}

static void put_element(const element *e, rt_buf *out) {
    rt_thrift open = rt_thrift_begin(out);
    if (e->physical != GROUP) rt_thrift_i32(&open, 1, e->physical);
    rt_thrift_i32(&open, 2, 2);
    rt_thrift_i32(&open, 3, e->repetition);
    rt_thrift_binary(&open, 4, rt_str(e->name));
    if (e->physical == GROUP) rt_thrift_i32(&open, 5, 1);
    if (e->converted != NONE) rt_thrift_i32(&open, 6, e->converted);
    rt_thrift_i32(&open, 7, 2);
    rt_thrift_i32(&open, 8, 4);
    rt_thrift_end(&open);
}

static void put_file(const example *e, rt_buf *out) {
    rt_put(out, RT_PQ_MAGIC, RT_PQ_MAGIC_BYTES);
    int64_t levels = 0;
    for (const page *p = e->pages; p->count; p++) {
        put_page(p, out);
        if (p->kind == RT_PQ_DATA_PAGE) levels += p->count;
    }
    size_t footer_start = out->len;
    size_t depth = 0;
    while (e->path[depth].name) depth++;
    rt_thrift footer = rt_thrift_begin(out);
    rt_thrift_list(&footer, 2, RT_THRIFT_STRUCT, depth + 1);
    put_element(&(element){"root", GROUP, RT_PQ_REQUIRED, NONE}, out);
    for (size_t i = 0; i < depth; i++) put_element(&e->path[i], out);
    rt_thrift_list(&footer, 4, RT_THRIFT_STRUCT, 1);
    rt_thrift group = rt_thrift_begin(out);
    rt_thrift_list(&group, 1, RT_THRIFT_STRUCT, 1);
    rt_thrift chunk = rt_thrift_begin(out);
    rt_thrift meta = rt_thrift_struct(&chunk, 3);
    rt_thrift_i32(&meta, 1, e->path[depth - 1].physical);
    rt_thrift_i32(&meta, 4, 0);
    rt_thrift_i64(&meta, 5, levels);
    rt_thrift_i64(&meta, 7, (int64_t)footer_start - RT_PQ_MAGIC_BYTES);
    rt_thrift_i64(&meta, 9, RT_PQ_MAGIC_BYTES);
    rt_thrift_end(&meta);
    rt_thrift_end(&chunk);
    rt_thrift_i64(&group, 3, e->rows);
    rt_thrift_end(&group);
    rt_thrift_end(&footer);
    rt_put_u32(out, (uint32_t)(out->len - footer_start));
    rt_put(out, RT_PQ_MAGIC, RT_PQ_MAGIC_BYTES);
}

static void describe(const rt_column *column, rt_buf *text) {
    rt_arena arena = {0};
    rt_type_describe(column->type, text);
    rt_buf json = {0};
    rt_json_open(&json, NULL, '[');
    for (size_t row = 0; row < column->length; row++) {
        ramet_value value;
        CHECK_OK(rt_column_value(column, row, &arena, &value, &test_err));
        rt_value_json(&value, NULL, &json);
    }
    rt_json_close(&json, ']');
    rt_put_format(text, " %s", rt_buf_text(&json));
    rt_buf_release(&json);
    rt_arena_release(&arena);
}

/* Reads every batch. `text`, if given, gets a description of the first column. */
static ramet_status import(rt_bytes bytes, rt_buf *text) {
    rt_file *file = NULL;
    rt_stream *stream = NULL;
    rt_buffer borrowed = {(uint8_t *)bytes.data, bytes.len, NULL};
    CHECK_OK(test_memory_file(&borrowed, "foreign.parquet", &file, &test_err));
    ramet_status status = rt_parquet_import(file, &stream, &test_err);
    while (status == RAMET_OK) {
        rt_column *batch = NULL;
        status = stream->next(stream, &batch, &test_err);
        if (!batch) break;
        rt_digest digest; /* This visits every buffer, for the sanitizers to judge. */
        CHECK_OK(rt_column_digest(batch, &digest, &test_err));
        if (text) describe(batch->children[0], text);
        rt_unref(batch);
    }
    rt_unref(stream);
    rt_unref(file);
    return status;
}

/* clang-format off */
#define LIST {"x", GROUP, RT_PQ_REQUIRED, RT_PQ_OLD_LIST}
#define DATA(count, encoding, body) {RT_PQ_DATA_PAGE, count, encoding, RT_PQ_RLE, BYTES(body)}
#define ONE_LIST_OF_7 DATA(1, RT_PQ_PLAIN, "\2\0\0\0\2\0" "\2\0\0\0\2\1" "\7\0\0\0")
/* Two deltas: blocks of 128 in 4 miniblocks, the first value, and a step that needs no bits. */
#define DELTAS(first, step) "\x80\1\4\2" first step "\0\0\0\0"

static const example sound[] = {
    {{{"x", RT_PQ_INT32, RT_PQ_OPTIONAL, RT_PQ_OLD_UINT8}}, 3,
     {{RT_PQ_DATA_PAGE, 3, RT_PQ_PLAIN, RT_PQ_BIT_PACKED, BYTES("\xa0" "\xff\0\0\0" "\2\0\0\0")}},
     "uint8 [255,null,2]"},
    /* The first row goes on in the second page. */
    {{{"x", RT_PQ_INT32, RT_PQ_REPEATED, NONE}}, 2,
     {ONE_LIST_OF_7, DATA(2, RT_PQ_PLAIN, "\2\0\0\0\3\1" "\2\0\0\0\3\1" "\x08\0\0\0")},
     "list<x: int32 not null> [[7,8],[]]"},
    {{LIST, {"n", RT_PQ_INT32, RT_PQ_REPEATED, NONE}}, 1, {ONE_LIST_OF_7},
     "list<n: int32 not null> [[7]]"},
    {{LIST, {"x_tuple", GROUP, RT_PQ_REPEATED, NONE}, {"n", RT_PQ_INT32, RT_PQ_REQUIRED, NONE}}, 1,
     {ONE_LIST_OF_7}, "list<x_tuple: struct<n: int32 not null> not null> [[{\"n\":7}]]"},
    {{{"x", RT_PQ_INT96, RT_PQ_REQUIRED, NONE}}, 1,
     {DATA(1, RT_PQ_PLAIN, "\1\0\0\0\0\0\0\0" "\x8d\x3d\x25\0")},
     "timestamp[ns] [\"1970-01-02T00:00:00.000000001\"]"},
    {{{"x", RT_PQ_INT32, RT_PQ_REQUIRED, RT_PQ_OLD_TIME_MILLIS}}, 2,
     {DATA(2, RT_PQ_DELTA, DELTAS("\2", "\4"))}, "time32[ms] [\"00:00:00.001\",\"00:00:00.003\"]"},
    {{{"x", RT_PQ_BYTE_ARRAY, RT_PQ_REQUIRED, RT_PQ_OLD_DECIMAL}}, 2,
     {DATA(2, RT_PQ_PLAIN, "\1\0\0\0\xff" "\2\0\0\0\1\0")},
     "decimal128(4, 2) [\"-0.01\",\"2.56\"]"},
    {{{"x", RT_PQ_FIXED_BYTES, RT_PQ_REQUIRED, NONE}}, 2, {DATA(2, RT_PQ_STREAM_SPLIT, "\1\2\3\4")},
     "fixed_size_binary[2] [\"0103\",\"0204\"]"},
    {{{"x", RT_PQ_BYTE_ARRAY, RT_PQ_REQUIRED, RT_PQ_OLD_UTF8}}, 2,
     {DATA(2, RT_PQ_DELTA_BYTES, DELTAS("\0", "\4") DELTAS("\6", "\3") "catb")},
     "string [\"cat\",\"cab\"]"},
    {{{"x", RT_PQ_BOOLEAN, RT_PQ_REQUIRED, NONE}}, 3, {DATA(3, RT_PQ_PLAIN, "\5")},
     "bool [true,false,true]"},
    /* Indices of no bits, and then a plain page. */
    {{{"x", RT_PQ_INT32, RT_PQ_REQUIRED, NONE}}, 3,
     {{RT_PQ_DICTIONARY_PAGE, 1, RT_PQ_PLAIN_DICTIONARY, 0, BYTES("\5\0\0\0")},
      DATA(2, RT_PQ_PLAIN_DICTIONARY, "\0\3"), DATA(1, RT_PQ_PLAIN, "\6\0\0\0")},
     "int32 [5,5,6]"},
};

static const example malformed[] = {
    {{{"x", RT_PQ_BYTE_ARRAY, RT_PQ_REQUIRED, RT_PQ_OLD_UTF8}}, 2,
     {DATA(2, RT_PQ_PLAIN, "\1\0\0\0\xc3" "\1\0\0\0\xa9")}, "column \"x\": a string is not valid"},
    {{{"x", RT_PQ_INT32, RT_PQ_REPEATED, NONE}}, 2, {ONE_LIST_OF_7}, "fewer rows"},
    {{{"x", RT_PQ_INT32, RT_PQ_REQUIRED, NONE}}, 1, {DATA(1, RT_PQ_RLE_DICTIONARY, "\1\2\0")},
     "dictionary page is missing"},
    {{{"x", RT_PQ_INT32, RT_PQ_REQUIRED, NONE}}, 1,
     {{RT_PQ_DICTIONARY_PAGE, 1, RT_PQ_PLAIN, 0, BYTES("\5\0\0\0")},
      DATA(1, RT_PQ_RLE_DICTIONARY, "\1\2\1")}, "outside its dictionary"},
    {{LIST, {"n", RT_PQ_INT32, RT_PQ_OPTIONAL, NONE}}, 1, {ONE_LIST_OF_7}, "one repeated field"},
    {{{"\xff", RT_PQ_INT32, RT_PQ_REQUIRED, NONE}}, 1, {ONE_LIST_OF_7}, "not text"},
};
/* clang-format on */

static void old_layouts_and_rare_encodings_are_read(void **state) {
    (void)state;
    for (size_t i = 0; i < RT_COUNT(sound); i++) {
        rt_buf file = {0};
        rt_buf text = {0};
        put_file(&sound[i], &file);
        CHECK_OK(import(rt_buf_bytes(&file), &text));
        assert_string_equal(rt_buf_text(&text), sound[i].wanted);
        rt_buf_release(&file);
        rt_buf_release(&text);
    }
}

static void malformed_files_are_explained(void **state) {
    (void)state;
    for (size_t i = 0; i < RT_COUNT(malformed); i++) {
        rt_buf file = {0};
        put_file(&malformed[i], &file);
        CHECK_FAILS(RAMET_CORRUPT, malformed[i].wanted, import(rt_buf_bytes(&file), NULL));
        CHECK_FAILS(RAMET_CORRUPT, "cut off", import((rt_bytes){file.data, file.len - 1}, NULL));
        file.data[file.len - 1] = 'E';
        CHECK_FAILS(RAMET_UNSUPPORTED, "encrypted", import(rt_buf_bytes(&file), NULL));
        rt_buf_release(&file);
    }
}

/* Imports it with one byte changed at a time, and counts the refusals. */
static size_t damage(uint64_t *rng, uint8_t *bytes, size_t len, size_t rounds) {
    size_t refused = 0;
    for (size_t i = 0; i < rounds; i++) {
        size_t at = test_below(rng, len);
        uint8_t change = (uint8_t)(i % 2 ? test_random(rng) : 1U << test_below(rng, 8));
        bytes[at] ^= change;
        ramet_status status = import((rt_bytes){bytes, len}, NULL);
        bytes[at] ^= change;
        CHECK(status == RAMET_OK || status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED);
        refused += status != RAMET_OK;
    }
    return refused;
}

static void damage_does_no_harm(void **state) {
    (void)state;
    uint64_t rng = test_seed(21);
    for (size_t i = 0; i < RT_COUNT(sound); i++) {
        rt_buf file = {0};
        put_file(&sound[i], &file);
        CHECK(damage(&rng, file.data, file.len, 1000) > 100);
        rt_buf_release(&file);
    }
}

static void public_files_import_and_survive_damage(void **state) {
    (void)state;
    glob_t found;
    if (glob("../shared/corpus/parquet/*.parquet", 0, NULL, &found) != 0) {
        print_message("the public test files are not in ../shared/corpus/parquet\n");
        skip();
    }
    uint64_t rng = test_seed(22);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        rt_file *file = NULL;
        uint64_t size = 0;
        CHECK_OK(rt_local_file(found.gl_pathv[i], &file, &test_err));
        CHECK_OK(file->ops->size(file, &size, &test_err));
        uint8_t *bytes = rt_malloc(size);
        CHECK(bytes && size > 0);
        CHECK_OK(file->ops->read(file, 0, size, bytes, &test_err));
        CHECK_OK(import((rt_bytes){bytes, size}, NULL));
        damage(&rng, bytes, size, RT_MIN(200000 / size, 200));
        rt_free(bytes);
        rt_unref(file);
    }
    globfree(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_layouts_and_rare_encodings_are_read),
        cmocka_unit_test(malformed_files_are_explained),
        cmocka_unit_test(damage_does_no_harm),
        cmocka_unit_test(public_files_import_and_survive_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
