/* The disk cache, over an object whose bytes are computed. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/disk_cache.h"
#include "support/check.h"

enum { BLOCK = RT_DISK_CACHE_BLOCK_BYTES };

typedef struct {
    const char *folder;
    uint64_t budget;
    uint64_t id;
    uint64_t size;
    size_t fetches;
    bool offline;
} object;

static uint8_t byte_at(const object *o, uint64_t offset) {
    return (uint8_t)((offset + o->id) * 0x9e3779b97f4a7c15U >> 56);
}

static ramet_status fetch(void *context, rt_range range, uint64_t *size, ramet_error *err) {
    object *o = context;
    if (o->offline) return rt_fail(err, RAMET_IO, "offline");
    for (size_t i = 0; i < range.len && range.offset + i < o->size; i++)
        ((uint8_t *)range.dst)[i] = byte_at(o, range.offset + i);
    o->fetches++;
    *size = o->size;
    return RAMET_OK;
}

/* Through a fresh handle. Wrong bytes give RAMET_CORRUPT. */
static ramet_status read_range(object *o, uint64_t offset, size_t len) {
    rt_disk_cache *cache = NULL;
    uint8_t *got = rt_malloc(len);
    uint64_t size = 0;
    ramet_status status =
        got ? rt_disk_cache_open(o->folder, o->budget, &cache, &test_err) : rt_no_memory(&test_err);
    if (status == RAMET_OK)
        status = rt_disk_cache_read(cache, (rt_digest){o->id, 0}, (rt_range){offset, len, got},
                                    fetch, o, &size, &test_err);
    if (status == RAMET_OK && size != o->size) status = RAMET_CORRUPT;
    for (size_t i = 0; status == RAMET_OK && i < len && offset + i < size; i++) {
        if (got[i] != byte_at(o, offset + i)) status = RAMET_CORRUPT;
    }
    rt_free(got);
    rt_unref(cache);
    return status;
}

static glob_t find_blocks(const char *folder) {
    char *pattern = rt_format("%s/*.block", folder);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    rt_free(pattern);
    return found;
}

/* Also makes each block a minute older, so that no test depends on the clock's resolution. */
static uint64_t measure_and_age(const char *folder) {
    glob_t blocks = find_blocks(folder);
    uint64_t total = 0;
    for (size_t i = 0; i < blocks.gl_pathc; i++) {
        struct stat info;
        CHECK(stat(blocks.gl_pathv[i], &info) == 0);
        total += (uint64_t)info.st_size;
        info.st_mtim.tv_sec -= 60;
        CHECK(utimensat(AT_FDCWD, blocks.gl_pathv[i],
                        (struct timespec[]){info.st_mtim, info.st_mtim}, 0) == 0);
    }
    globfree(&blocks);
    return total;
}

static void a_second_pass_fetches_nothing(void **state) {
    uint64_t rng = test_seed(1);
    object o = {*state, 100 * BLOCK, .id = 1, .size = 4 * BLOCK + 12345};
    CHECK_OK(read_range(&o, 2 * BLOCK + 5, 10));
    CHECK_OK(read_range(&o, 1, 9 * BLOCK));
    assert_int_equal(o.fetches, 3);
    o.offline = true;
    for (int i = 0; i < 200; i++)
        CHECK_OK(read_range(&o, test_below(&rng, o.size),
                            1 + test_below(&rng, i % 20 ? 40000 : o.size)));
    o.id = 2;
    CHECK_FAILS(RAMET_IO, "offline", read_range(&o, 0, 1));

    object empty = {*state, o.budget, .id = 3};
    CHECK_OK(read_range(&empty, 0, 1));
    CHECK_OK(read_range(&empty, 0, 1));
    assert_int_equal(empty.fetches, 1);
}

static void damage_is_fetched_again_and_mended(void **state) {
    uint64_t rng = test_seed(2);
    object o = {*state, BLOCK, .size = 40000};
    CHECK_OK(read_range(&o, 0, o.size));
    glob_t blocks = find_blocks(o.folder);
    assert_int_equal(blocks.gl_pathc, 1);
    int fd = open(blocks.gl_pathv[0], O_RDWR);
    for (size_t round = 0; round < 100; round++) {
        off_t at = (off_t)test_below(&rng, round % 2 ? 600 : o.size);
        uint8_t byte;
        CHECK(pread(fd, &byte, 1, at) == 1);
        byte ^= 1 << test_below(&rng, 8);
        CHECK(round % 5 ? pwrite(fd, &byte, 1, at) == 1 : ftruncate(fd, at) == 0);
        CHECK_OK(read_range(&o, 0, o.size));
        CHECK_OK(read_range(&o, 0, o.size));
        assert_int_equal(o.fetches, round + 2);
    }
    close(fd);
    globfree(&blocks);
}

static void eviction_spares_what_is_in_use_and_what_is_not_ours(void **state) {
    char *other = rt_format("%s/notes.txt", (char *)*state);
    close(open(other, O_CREAT | O_WRONLY, 0600));
    object o = {*state, 4 * BLOCK, .size = 12 * BLOCK};
    for (uint64_t at = BLOCK; at < o.size; at += BLOCK) {
        CHECK_OK(read_range(&o, 0, 1));
        CHECK_OK(read_range(&o, at, 1));
        CHECK(measure_and_age(o.folder) <= o.budget);
    }
    assert_int_equal(o.fetches, 12);
    CHECK(access(other, F_OK) == 0);

    o.folder = other;
    CHECK(read_range(&o, 0, 1) != RAMET_OK &&
          strstr(test_err.message, "cannot use the disk cache"));
    rt_free(other);
}

static void a_budget_below_a_block_keeps_nothing(void **state) {
    object o = {*state, 100000, .size = BLOCK};
    CHECK_OK(read_range(&o, 5, 5));
    assert_int_equal(measure_and_age(o.folder), 0);
}

static void processes_share_one_budget(void **state) {
    uint64_t seed = test_seed(3);
    object o = {*state, 1000000, .size = 100000};
    for (uint64_t child = 0; child < 4; child++) {
        if (fork() != 0) continue;
        uint64_t rng = seed + child;
        ramet_status status = RAMET_OK;
        for (int i = 0; i < 150 && status == RAMET_OK; i++) {
            o.id = test_below(&rng, 20);
            status = read_range(&o, test_below(&rng, o.size), 30000);
        }
        _exit((int)status);
    }
    for (int result; wait(&result) > 0;) assert_int_equal(result, 0);
    assert_in_range(measure_and_age(o.folder), o.budget / 2, o.budget);
}

static ramet_status read_new_object(void *context) {
    object *o = context;
    o->id++;
    return read_range(o, 0, o->size);
}

static void failed_allocations_are_reported(void **state) {
    char *folder = rt_format("%s/made/on/demand", (char *)*state);
    object o = {folder, 10000, .size = 5000};
    CHECK_OK(read_new_object(&o));
    test_sweep_allocations(read_new_object, &o);
    assert_in_range(measure_and_age(folder), 1, o.budget);
    rt_free(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(a_second_pass_fetches_nothing),
        FOLDER_TEST(damage_is_fetched_again_and_mended),
        FOLDER_TEST(eviction_spares_what_is_in_use_and_what_is_not_ours),
        FOLDER_TEST(a_budget_below_a_block_keeps_nothing),
        FOLDER_TEST(processes_share_one_budget),
        FOLDER_TEST(failed_allocations_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
