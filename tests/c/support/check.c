#include "support/check.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"

_Thread_local ramet_error test_err;

void check_failed(const char *what, ramet_status status, const char *file, int line) {
    print_error("%s:%d: %s\n  status %d, last message: %s\n", file, line, what, status,
                test_err.message);
    _fail(file, line);
    abort();
}

uint64_t test_seed(uint64_t usual) {
    const char *setting = getenv("RAMET_TEST_SEED");
    uint64_t seed = setting ? strtoull(setting, NULL, 10) : usual;
    print_message("RAMET_TEST_SEED=%" PRIu64 "\n", seed);
    return seed;
}

/* SplitMix64. */
uint64_t test_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

int test_folder_setup(void **state) {
    const char *parent = getenv("TMPDIR");
    char *path = rt_format("%s/ramet-test-XXXXXX", parent ? parent : "/tmp");
    *state = path;
    return path && mkdtemp(path) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

int test_folder_teardown(void **state) {
    int result = nftw(*state, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    rt_free(*state);
    return result;
}

static _Atomic int64_t allocations_left;

static void *allocate_or_fail(void *old, size_t size) {
    return allocations_left-- == 0 ? NULL : realloc(old, size);
}

void test_fail_allocation(uint64_t successes) {
    allocations_left = (int64_t)successes;
    rt_env.allocate = allocate_or_fail;
}

bool test_allocation_failed(void) {
    rt_env.allocate = realloc;
    return allocations_left < 0;
}

void test_sweep_allocations(ramet_status (*operation)(void *context), void *context) {
    bool was_single_threaded = rt_env.single_threaded;
    rt_env.single_threaded = true;
    for (uint64_t successes = 0;; successes++) {
        test_fail_allocation(successes);
        ramet_status status = operation(context);
        bool failed = test_allocation_failed();
        if (!failed || status != RAMET_NO_MEMORY) CHECK_OK(status);
        if (!failed) break;
    }
    rt_env.single_threaded = was_single_threaded;
}
