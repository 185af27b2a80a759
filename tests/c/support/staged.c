#include "staged.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/cache.h"

static void clear_caches(void) {
    rt_cache_clear(rt_content_cache());
    rt_cache_clear(rt_file_cache());
}

int test_staged_setup(void **state) {
    test_staged *fx = rt_calloc(1, sizeof *fx);
    CHECK(fx && test_folder_setup(&fx->folder) == 0);
    CHECK_OK(rt_storage_open(test_staged_path(fx, "store"), NULL, &fx->storage, &test_err));
    rt_bases *bases;
    CHECK_OK(rt_bases_new(rt_id_random(), fx->storage, NULL, NULL, &bases, &test_err));
    fx->staging = rt_staging_start(bases);
    rt_unref(bases);
    fx->rng = test_seed(7);
    *state = fx;
    return 0;
}

int test_staged_teardown(void **state) {
    test_staged *fx = *state;
    clear_caches();
    rt_staging_release(&fx->staging);
    rt_unref(fx->storage);
    rt_arena_release(&fx->arena);
    int result = test_folder_teardown(&fx->folder);
    rt_free(fx);
    return result;
}

rt_bases *test_staged_reopen(test_staged *fx, const char *allowed) {
    const rt_bases *old = fx->staging.bases;
    const char *list[] = {allowed, NULL};
    rt_bases *bases;
    clear_caches();
    CHECK_OK(rt_bases_new(old->own, old->storage, NULL, list, &bases, &test_err));
    for (size_t i = 0; i < old->count; i++) {
        rt_bases *bound;
        CHECK_OK(rt_bases_bind(bases, old->bindings[i].id, old->bindings[i].location, &bound,
                               &test_err));
        rt_unref(bases);
        bases = bound;
    }
    return bases;
}

const char *test_staged_path(test_staged *fx, const char *name) {
    char *path = rt_arena_alloc(&fx->arena, strlen(fx->folder) + strlen(name) + 2, 1);
    CHECK(path);
    stpcpy(stpcpy(stpcpy(path, fx->folder), "/"), name);
    return path;
}

const char *test_staged_file(test_staged *fx, const char *name, rt_bytes content) {
    rt_storage *folder;
    CHECK_OK(rt_local_open(fx->folder, &folder, &test_err));
    CHECK_OK(folder->ops->put(folder, name, content, RT_PUT_REPLACE, &test_err));
    rt_unref(folder);
    return test_staged_path(fx, name);
}

rt_bytes test_staged_noise(test_staged *fx, size_t len) {
    uint64_t *words = rt_arena_alloc(&fx->arena, len / 8 + 1, 8);
    CHECK(words);
    for (size_t i = 0; i <= len / 8; i++) words[i] = test_random(&fx->rng);
    return (rt_bytes){(const uint8_t *)words, len};
}

static ramet_status count_entry(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    uint64_t *totals = context;
    totals[0]++;
    totals[1] += entry->size;
    return RAMET_OK;
}

size_t test_staged_objects(test_staged *fx, uint64_t *bytes) {
    uint64_t totals[2] = {0, 0};
    CHECK_OK(fx->storage->ops->list(fx->storage, "", NULL, 0, count_entry, totals, &test_err));
    if (bytes) *bytes = totals[1];
    return totals[0];
}

void test_staged_flip(test_staged *fx, const char *key, uint64_t offset) {
    char *path = rt_format("%s/%s", fx->storage->uri, key);
    CHECK(path);
    int fd = open(path, O_RDWR);
    uint8_t byte;
    CHECK(fd >= 0 && pread(fd, &byte, 1, (off_t)offset) == 1);
    byte ^= 4;
    CHECK(pwrite(fd, &byte, 1, (off_t)offset) == 1 && close(fd) == 0);
    rt_free(path);
    clear_caches();
}

rt_column *test_staged_column(const rt_type *type, const ramet_value *values, size_t count) {
    const ramet_value **pointers = rt_calloc(count, sizeof *pointers);
    CHECK(pointers);
    for (size_t i = 0; i < count; i++) pointers[i] = &values[i];
    rt_field field = {.name = "x", .type = type, .nullable = true};
    rt_column *column;
    CHECK_OK(rt_column_from_values(&field, pointers, count, &column, NULL, &test_err));
    rt_free(pointers);
    return column;
}
