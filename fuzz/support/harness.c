#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>

#include "arrow/digest.h"
#include "arrow/value.h"
#include "base/cache.h"
#include "base/env.h"
#include "support/columns.h"

enum {
    /* A few bytes can rightly describe gigabytes. Such an input runs out of memory here. */
    MOST_BYTES = 16 << 20,
    MOST_ITEMS = 20000,
    MOST_BATCHES = 8
};

static uint64_t rng;
static int64_t clock_us;

static void *allocate(void *old, size_t size) {
    return size > MOST_BYTES ? NULL : realloc(old, size);
}

static int64_t now(void) { return clock_us++; }

static void pass_time(int64_t duration) { clock_us += duration; }

static void fill_random(void *dst, size_t len) {
    for (size_t i = 0; i < len; i++) ((uint8_t *)dst)[i] = (uint8_t)test_random(&rng);
}

static void start_afresh(uint64_t day) {
    rng = day;
    clock_us = (int64_t)day * 86400 * 1000000;
    rt_cache_clear(rt_content_cache());
    rt_cache_clear(rt_file_cache());
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the signature. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    rt_env.allocate = allocate;
    rt_env.release = free;
    rt_env.now_us = rt_env.steady_us = now;
    rt_env.sleep_us = pass_time;
    rt_env.random = fill_random;
    rt_env.single_threaded = true;
    start_afresh(20000);
    fuzz_setup();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    start_afresh(20001);
    fuzz_one((rt_bytes){data, size});
    start_afresh(20001);
    return 0;
}

uint64_t fuzz_hash64(const void *data, size_t len, uint64_t seed) {
    (void)seed;
    return fuzz_crc32(0, data, len);
}

/* It still touches the last byte, so that a range past a buffer's end is caught. */
uint32_t fuzz_crc32(uint32_t crc, const void *data, size_t len) {
    if (len) (void)((const volatile uint8_t *)data)[len - 1];
    (void)crc;
    return 0;
}

void fuzz_seed(rt_buf *seed) {
    static size_t count;
    const char *folder = getenv("RAMET_FUZZ_SEEDS");
    if (folder) {
        char *path = rt_format("%s/seed-%zu", folder, count++);
        FILE *file = path ? fopen(path, "wbe") : NULL;
        CHECK(file && fwrite(seed->data, 1, seed->len, file) == seed->len && fclose(file) == 0);
        rt_free(path);
    }
    rt_buf_release(seed);
}

void fuzz_seed_mode(uint8_t mode, rt_bytes content) {
    rt_buf seed = {0};
    rt_put_u8(&seed, mode);
    rt_put(&seed, content.data, content.len);
    fuzz_seed(&seed);
}

int fuzz_append(void *buf, const void *src, size_t len) {
    rt_put(buf, src, len);
    return 0;
}

/* Rows of nulls take no bytes, so there may be too many to visit. */
static bool is_small(const rt_column *column, size_t *items) {
    if (column->length > MOST_ITEMS || (*items += column->length) > MOST_ITEMS) return false;
    for (size_t i = 0; i < column->type->child_count; i++) {
        if (!is_small(column->children[i], items)) return false;
    }
    return true;
}

void fuzz_use_column(const rt_column *column) {
    if (!is_small(column, &(size_t){0})) return;
    test_assert_columns_equal(column, column);
    rt_digest digest;
    (void)rt_column_digest(column, &digest, NULL);
    rt_arena arena = {0};
    rt_buf text = {0};
    ramet_value value;
    if (column->length &&
        rt_column_value(column, column->length - 1, &arena, &value, NULL) == RAMET_OK) {
        rt_value_describe(&value, &text);
    }
    rt_buf_release(&text);
    rt_arena_release(&arena);
    struct ArrowArray array;
    if (rt_column_export(column, &array, NULL) == RAMET_OK) array.release(&array);
}

void fuzz_use_stream(rt_stream *stream) {
    for (size_t i = 0; i < MOST_BATCHES; i++) {
        rt_column *batch;
        if (stream->next(stream, &batch, &test_err) != RAMET_OK || !batch) break;
        CHECK(rt_type_equal(batch->type, stream->schema.type));
        fuzz_use_column(batch);
        rt_unref(batch);
    }
    rt_unref(stream);
}

void fuzz_use_rows(struct ArrowArrayStream *rows) {
    rt_stream *stream;
    if (rt_stream_import(rows, &stream, &test_err) == RAMET_OK) fuzz_use_stream(stream);
}
