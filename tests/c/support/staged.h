/* A write in progress on a local store, for the tests of payloads and sidecars. */
#ifndef RT_TEST_STAGED_H
#define RT_TEST_STAGED_H

#include "arrow/value.h"
#include "blob/staging.h"
#include "check.h"

typedef struct {
    void *folder; /* Holds the store, under "store", and whatever lies outside it. */
    rt_storage *storage;
    rt_staging staging;
    rt_arena arena; /* Lives as long as the test. */
    uint64_t rng;
} test_staged;

int test_staged_setup(void **state);
int test_staged_teardown(void **state);
#define STAGED_TEST(test)                                                                          \
    cmocka_unit_test_setup_teardown(test, test_staged_setup, test_staged_teardown)

/* The write's bindings, as another process would have them. `allowed` may be NULL. */
rt_bases *test_staged_reopen(test_staged *fx, const char *allowed);
/* The absolute path of `name` in the folder. */
const char *test_staged_path(test_staged *fx, const char *name);
/* Writes a file there, and gives its path. */
const char *test_staged_file(test_staged *fx, const char *name, rt_bytes content);
rt_bytes test_staged_noise(test_staged *fx, size_t len);
/* How many objects the store has, and their bytes. */
size_t test_staged_objects(test_staged *fx, uint64_t *bytes);
/* Flips a bit of one of the store's files, and empties the caches. */
void test_staged_flip(test_staged *fx, const char *key, uint64_t offset);
/* A nullable column. */
rt_column *test_staged_column(const rt_type *type, const ramet_value *values, size_t count);

static inline ramet_value test_staged_bytes(ramet_value_kind kind, rt_bytes bytes) {
    return (ramet_value){.kind = kind, .as.bytes = {bytes.data, bytes.len}};
}

#endif
