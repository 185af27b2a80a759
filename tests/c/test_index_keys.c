/* The sorter, the sorted file and the key index, against simple models. */
#include <stdio.h>
#include <stdlib.h>

#include "base/cache.h"
#include "index/keys.h"
#include "index/sorted.h"
#include "support/memory_file.h"
#include "support/staged.h"

/* Few letters and long shared stretches, so that ties, prefixes and repeats are common. */
static rt_keys random_keys(uint64_t *rng, size_t count, size_t prefix) {
    rt_keys keys = {0};
    for (size_t i = 0; i < count; i++) {
        rt_put_zeros(&keys.bytes, prefix);
        for (size_t part = test_below(rng, 7); part > 0; part--) {
            uint8_t letter = (uint8_t) "\x00\x01\x61\xff"[test_below(rng, 4)];
            for (size_t n = test_below(rng, 9) ? 1 : 40; n > 0; n--) rt_put_u8(&keys.bytes, letter);
        }
        CHECK_OK(rt_keys_close(&keys, &test_err));
    }
    return keys;
}

static rt_ranked *sorted_order(const rt_keys *keys) {
    rt_ranked *order;
    CHECK_OK(rt_sort_keys(keys, &order, &test_err));
    for (size_t i = 1; i < keys->ends.count; i++) {
        int sign = rt_bytes_compare(rt_keys_at(keys, order[i - 1].index),
                                    rt_keys_at(keys, order[i].index));
        CHECK(sign < 0 || (sign == 0 && order[i - 1].index < order[i].index));
    }
    return order;
}

static rt_sidecar write_sorted(test_staged *fx, const rt_keys *keys, const rt_ranked *order) {
    rt_sorted_writer writer;
    rt_sidecar sidecar;
    size_t count = keys->ends.count;
    CHECK_OK(rt_sorted_start(&writer, &fx->staging, RT_FILE_SECONDARY, 3, count, &test_err));
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(rt_sorted_add_row(&writer, rt_sorted_key(keys, order, i), i, &test_err));
    }
    CHECK_OK(rt_sorted_finish(&writer, rt_str("header"), &sidecar, &test_err));
    rt_sorted_release(&writer);
    return sidecar;
}

static size_t lower_bound(const rt_keys *keys, const rt_ranked *order, rt_bytes key) {
    size_t low = 0;
    for (size_t high = keys->ends.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (rt_bytes_compare(rt_keys_at(keys, order[middle].index), key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void seeks_and_walks_agree_with_a_sorted_array(void **state) {
    test_staged *fx = *state;
    const size_t shapes[][2] = {{0, 0}, {1, 0}, {33, 3}, {40000, 0}, {9000, 21}, {60, 7900}};
    for (size_t shape = 0; shape < RT_COUNT(shapes); shape++) {
        size_t count = shapes[shape][0];
        rt_keys keys = random_keys(&fx->rng, count, shapes[shape][1]);
        rt_ranked *order = sorted_order(&keys);
        rt_sidecar sidecar = write_sorted(fx, &keys, order);
        rt_bases *bases = test_staged_reopen(fx, NULL);
        rt_sorted sorted;
        rt_cursor cursor;
        CHECK_OK(rt_sidecar_check(bases, &sidecar, &test_err));
        CHECK_OK(rt_sorted_open(bases, &sidecar, RT_FILE_SECONDARY, &sorted, &test_err));
        CHECK(rt_bytes_equal(sorted.footer->header, rt_str("header")));
        rt_cursor_start(&cursor, &sorted);
        for (size_t i = 0; i < 2000; i++) {
            rt_keys probe = random_keys(&fx->rng, 1, i % 50 ? shapes[shape][1] : 0);
            rt_bytes key = i ? rt_keys_at(&probe, 0) : rt_str("");
            size_t at = lower_bound(&keys, order, key);
            CHECK_OK(rt_cursor_seek(&cursor, key, &test_err));
            for (size_t end = i ? RT_MIN(at + 3, count) : count; at < end; at++) {
                CHECK(rt_cursor_is_at(&cursor, rt_keys_at(&keys, order[at].index)));
                CHECK(rt_cursor_row(&cursor) == at);
                CHECK(rt_bloom_admits(sorted.footer->bloom, rt_bloom_hash(cursor.key)));
                CHECK_OK(rt_cursor_next(&cursor, &test_err));
            }
            CHECK(cursor.valid == (at < count));
            rt_keys_release(&probe);
        }
        rt_cursor_release(&cursor);
        rt_sorted_close(&sorted);
        rt_unref(bases);
        rt_free(order);
        rt_keys_release(&keys);
    }
}

static ramet_status walk(const rt_bases *bases, const rt_sidecar *sidecar, rt_bytes from) {
    rt_sorted sorted;
    rt_cursor cursor;
    ramet_status status = rt_sorted_open(bases, sidecar, RT_FILE_SECONDARY, &sorted, &test_err);
    rt_cursor_start(&cursor, &sorted);
    if (status == RAMET_OK) status = rt_cursor_seek(&cursor, from, &test_err);
    while (status == RAMET_OK && cursor.valid) status = rt_cursor_next(&cursor, &test_err);
    rt_cursor_release(&cursor);
    rt_sorted_close(&sorted);
    return status;
}

static void any_flipped_bit_is_reported(void **state) {
    test_staged *fx = *state;
    rt_keys keys = random_keys(&fx->rng, 1000, 0);
    rt_ranked *order = sorted_order(&keys);
    rt_sidecar sidecar = write_sorted(fx, &keys, order);
    rt_file_path path = rt_file_path_of(RT_FILE_SECONDARY, sidecar.file.id);
    const rt_bases *bases = fx->staging.bases;
    for (uint64_t offset = 0; offset < sidecar.file.fingerprint.size; offset += 37) {
        test_staged_flip(fx, path.text, offset);
        CHECK_FAILS(RAMET_CORRUPT, path.text, walk(bases, &sidecar, rt_str("")));
        CHECK_FAILS(RAMET_CORRUPT, path.text, rt_sidecar_check(bases, &sidecar, &test_err));
        test_staged_flip(fx, path.text, offset);
    }
    CHECK_OK(walk(bases, &sidecar, rt_str("")));
    rt_sorted sorted;
    CHECK_FAILS(RAMET_CORRUPT, "another kind",
                rt_sorted_open(bases, &sidecar, RT_FILE_KEYS, &sorted, &test_err));
    rt_sorted_close(&sorted);
    sidecar.file.fingerprint.size++;
    CHECK_FAILS(RAMET_CORRUPT, "size", rt_sidecar_check(bases, &sidecar, &test_err));
    rt_free(order);
    rt_keys_release(&keys);
}

static rt_buffer served;

static ramet_status serve(rt_storage *storage, const char *key, rt_file **out, ramet_error *err) {
    (void)storage;
    return test_memory_file(&served, key, out, err);
}

static void damage_behind_valid_checksums_is_harmless(void **state) {
    test_staged *fx = *state;
    rt_keys keys = random_keys(&fx->rng, 100, 0);
    rt_ranked *order = sorted_order(&keys);
    rt_sidecar sidecar = write_sorted(fx, &keys, order);
    rt_fingerprint *fingerprint = &sidecar.file.fingerprint;
    const struct rt_storage_ops *usual = fx->storage->ops;
    CHECK_OK(usual->get(fx->storage, fx->staging.created.items[0], &served, &test_err));
    size_t page_bytes = fingerprint->size - fingerprint->footer_bytes;
    uint8_t *footer = served.data + page_bytes;
    uint64_t checksum = rt_hash64(served.data, page_bytes, 0);
    uint8_t *stored_checksum =
        memmem(footer, fingerprint->footer_bytes, &checksum, sizeof checksum);
    CHECK(stored_checksum);
    fx->storage->ops = &(struct rt_storage_ops){.open = serve};
    size_t refused = 0;
    for (size_t i = 0; i < 4 * served.len; i++) {
        uint8_t saved = served.data[i / 4];
        served.data[i / 4] = (uint8_t)test_random(&fx->rng);
        rt_store64(stored_checksum, rt_hash64(served.data, page_bytes, 0));
        fingerprint->digest = rt_hash128(footer, fingerprint->footer_bytes);
        ramet_status status = walk(fx->staging.bases, &sidecar, rt_keys_at(&keys, i % 100));
        CHECK(status == RAMET_OK || status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED);
        refused += status != RAMET_OK;
        served.data[i / 4] = saved;
    }
    fx->storage->ops = usual;
    CHECK(refused > 50);
    rt_buffer_release(&served);
    rt_free(order);
    rt_keys_release(&keys);
}

/* A segment whose row `i` has a key made from `numbers[i]`. */
typedef struct {
    test_staged *fx;
    bool composite;
    size_t rows;
    int64_t *numbers;
    rt_column *columns[2];
    rt_keys probes; /* The key of each number below LIMIT. */
    size_t repeats;
    _Atomic size_t reads;
} segment;

enum { LIMIT = 40000 };

static void make_columns(const segment *self, const int64_t *numbers, size_t count,
                         rt_column **columns) {
    ramet_value *values = rt_arena_alloc(&self->fx->arena, count, sizeof *values);
    char(*texts)[32] = rt_arena_alloc(&self->fx->arena, count, sizeof *texts);
    CHECK(values && texts);
    for (size_t i = 0; self->composite && i < count; i++) {
        (void)snprintf(texts[i], sizeof *texts, "photos/%05d", (int)(numbers[i] / 3));
        values[i] = test_staged_bytes(RAMET_VALUE_STRING, rt_str(texts[i]));
    }
    if (self->composite) columns[0] = test_staged_column(rt_type_of(RT_STRING), values, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = (ramet_value){.kind = RAMET_VALUE_INT, .as.integer = numbers[i] - 300};
    }
    columns[self->composite] = test_staged_column(rt_type_of(RT_INT64), values, count);
}

static segment *new_segment(test_staged *fx, bool composite, size_t rows, int64_t step,
                            size_t ordered_rows) {
    segment *self = rt_arena_alloc(&fx->arena, 1, sizeof *self);
    int64_t *numbers = rt_arena_alloc(&fx->arena, LIMIT, sizeof *numbers);
    CHECK(self && numbers);
    *self = (segment){.fx = fx, .composite = composite, .rows = rows, .numbers = numbers};
    for (size_t i = 0; i < LIMIT; i++) numbers[i] = (int64_t)i;
    rt_column *all[2] = {NULL, NULL};
    make_columns(self, numbers, RT_MIN(LIMIT, rows * step + 200), all);
    CHECK_OK(rt_keys_add(&self->probes, all, 1 + composite, &test_err));
    rt_unref(all[0]);
    rt_unref(all[1]);
    for (size_t i = 0; i < rows; i++) {
        numbers[i] = 100 + (i < ordered_rows ? step * (int64_t)i
                                             : (int64_t)test_below(&fx->rng, rows * step));
    }
    make_columns(self, numbers, rows, self->columns);
    return self;
}

static void release_segment(segment *self) {
    rt_unref(self->columns[0]);
    rt_unref(self->columns[1]);
    rt_keys_release(&self->probes);
}

static ramet_status read_columns(void *context, uint64_t first, size_t count, rt_column **columns,
                                 ramet_error *err) {
    segment *self = context;
    self->reads++;
    ramet_status status = rt_column_slice(self->columns[0], first, count, &columns[0], err);
    if (status != RAMET_OK || !self->composite) return status;
    status = rt_column_slice(self->columns[1], first, count, &columns[1], err);
    if (status != RAMET_OK) rt_unref(columns[0]);
    return status;
}

static ramet_status note_repeat(void *context, uint32_t row, uint32_t later_row, ramet_error *err) {
    (void)err;
    segment *self = context;
    CHECK(row < later_row && self->numbers[row] == self->numbers[later_row]);
    self->repeats++;
    return RAMET_OK;
}

/* Builds the index in uneven batches, and passes it through its stored form. */
static ramet_status build(segment *self, rt_key_index *index) {
    rt_key_builder *builder = NULL;
    ramet_status status = rt_key_builder_new(1 + self->composite, &builder, &test_err);
    for (size_t first = 0, count; status == RAMET_OK && first < self->rows; first += count) {
        count = RT_MIN(first * 3 + 1, self->rows - first);
        rt_column *batch[2] = {NULL, NULL};
        status = read_columns(self, first, count, batch, &test_err);
        if (status != RAMET_OK) break;
        status = rt_key_builder_add(builder, batch, &test_err);
        rt_unref(batch[0]);
        rt_unref(batch[1]);
    }
    rt_key_index built = {0};
    rt_buf bytes = {0};
    if (status == RAMET_OK) {
        CHECK(rt_key_builder_memory(builder) > self->rows * RT_SORT_ITEM_BYTES);
        status = rt_key_builder_finish(builder, &self->fx->staging, note_repeat, self, &built,
                                       &test_err);
    }
    rt_key_index_encode(&built, &bytes);
    if (status == RAMET_OK) status = rt_buf_status(&bytes, &test_err);
    rt_in in = rt_in_of(rt_buf_bytes(&bytes));
    if (status == RAMET_OK) status = rt_key_index_decode(&in, index, &test_err);
    rt_buf_release(&bytes);
    rt_key_index_release(&built);
    rt_unref(builder);
    return status;
}

static void check_segment(segment *self, rt_key_order order, bool has_sidecar) {
    static uint32_t model[LIMIT];
    static uint32_t which[LIMIT];
    static uint32_t rows[LIMIT];
    memset(model, 0xff, sizeof model);
    size_t repeats = 0;
    for (size_t i = 0; i < self->rows; i++) {
        repeats += model[self->numbers[i]] != RT_NO_ROW;
        model[self->numbers[i]] = (uint32_t)i;
    }
    rt_key_index index;
    CHECK_OK(build(self, &index));
    CHECK(index.order == order && index.has_sidecar == has_sidecar && self->repeats == repeats);
    rt_bases *bases = test_staged_reopen(self->fx, NULL);
    rt_key_source source = {bases, &index, self->rows, 1 + self->composite, read_columns, self};
    size_t count = self->probes.ends.count;
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(rt_keys_find_one(&source, rt_keys_at(&self->probes, i), &rows[i], &test_err));
        CHECK(rows[i] == model[i]);
        which[i] = (uint32_t)test_below(&self->fx->rng, count);
    }
    for (size_t asked = count; asked > 0; asked /= 12) {
        self->reads = 0;
        CHECK_OK(rt_keys_find(&source, &self->probes, which, asked, rows, &test_err));
        for (size_t i = 0; i < asked; i++) CHECK(rows[i] == model[which[i]]);
        CHECK(self->reads <= (order == RT_KEYS_ASCENDING ? self->rows / 1024 + 1 : 0));
    }
    rt_unref(bases);
    rt_key_index_release(&index);
    release_segment(self);
}

static void keys_are_found_in_every_order(void **state) {
    test_staged *fx = *state;
    check_segment(new_segment(fx, false, 1, 1, 1), RT_KEYS_COUNTING, false);
    check_segment(new_segment(fx, false, 3000, 1, 3000), RT_KEYS_COUNTING, false);
    check_segment(new_segment(fx, true, 1024, 1, 1024), RT_KEYS_ASCENDING, false);
    check_segment(new_segment(fx, true, 1025, 2, 1025), RT_KEYS_ASCENDING, true);
    check_segment(new_segment(fx, false, 18432, 2, 18432), RT_KEYS_ASCENDING, true);
    check_segment(new_segment(fx, false, 3000, 2, 2000), RT_KEYS_SCATTERED, true);
    check_segment(new_segment(fx, true, 19000, 2, 0), RT_KEYS_SCATTERED, true);
    uint64_t budget = rt_cache_budget(rt_content_cache());
    rt_cache_set_budget(rt_content_cache(), 0);
    check_segment(new_segment(fx, true, 256, 2, 0), RT_KEYS_SCATTERED, true);
    rt_cache_set_budget(rt_content_cache(), budget);
}

static void a_warm_search_allocates_nothing_and_a_shared_file_is_split(void **state) {
    segment *self = new_segment(*state, true, 2000, 2, 1990);
    rt_key_index index;
    CHECK_OK(build(self, &index));
    rt_key_source source = {self->fx->staging.bases, &index, 2000, 2, read_columns, self};
    rt_bytes key = rt_keys_at(&self->probes, self->numbers[1999]);
    uint32_t row;
    CHECK_OK(rt_keys_find_one(&source, key, &row, &test_err));
    test_fail_allocation(0);
    index.sidecar.first_row = 1500;
    source.rows = 500;
    CHECK_OK(rt_keys_find_one(&source, key, &row, &test_err));
    CHECK(!test_allocation_failed() && row == 499);
    index.sidecar.first_row = 0;
    CHECK_OK(rt_keys_find_one(&source, key, &row, &test_err));
    CHECK(row == RT_NO_ROW);
    rt_key_index_release(&index);
    release_segment(self);
}

static ramet_status build_and_find(void *context) {
    segment *self = context;
    rt_key_index index = {0};
    rt_key_source source = {self->fx->staging.bases, &index, self->rows, 2, read_columns, self};
    uint32_t which[] = {0, (uint32_t)self->numbers[self->rows - 1]};
    uint32_t rows[2];
    rt_cache_clear(rt_content_cache());
    ramet_status status = build(self, &index);
    if (status == RAMET_OK)
        status = rt_keys_find(&source, &self->probes, which, 2, rows, &test_err);
    if (status == RAMET_OK) CHECK(rows[0] == RT_NO_ROW && rows[1] == self->rows - 1);
    rt_key_index_release(&index);
    return status;
}

static void failed_allocations_and_bad_descriptions_are_errors(void **state) {
    for (size_t ordered = 30; ordered < 2000; ordered += 1100) {
        segment *self = new_segment(*state, true, 1100, 2, ordered);
        test_sweep_allocations(build_and_find, self);
        release_segment(self);
    }
    const uint8_t bad[][4] = {{3, 0, 0, 0}, {RT_KEYS_SCATTERED, 0, 0, 0}, {0, 0, 0, 1}};
    for (size_t i = 0; i < RT_COUNT(bad); i++) {
        rt_in in = {bad[i], sizeof bad[i], false};
        rt_key_index index;
        CHECK_FAILS(RAMET_CORRUPT, "key index", rt_key_index_decode(&in, &index, &test_err));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED_TEST(seeks_and_walks_agree_with_a_sorted_array),
        STAGED_TEST(any_flipped_bit_is_reported),
        STAGED_TEST(damage_behind_valid_checksums_is_harmless),
        STAGED_TEST(keys_are_found_in_every_order),
        STAGED_TEST(a_warm_search_allocates_nothing_and_a_shared_file_is_split),
        STAGED_TEST(failed_allocations_and_bad_descriptions_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
