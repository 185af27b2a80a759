/* A small table through the public interface: "t", with the key `id`, the number `x` and the blob
 * `v`, whose bytes follow from x. Calls that give no status fail the test if they cannot finish. */
#ifndef RT_TEST_STORE_H
#define RT_TEST_STORE_H

#include "support/check.h"

typedef struct {
    ramet_store *store;
    ramet_table *table;
} test_store;

static inline ramet_value test_int(int64_t number, const char *name) {
    return (ramet_value){.kind = RAMET_VALUE_INT, .name = name, .as.integer = number};
}

/* Opens the store and its table, and makes both if they are not there. */
test_store test_store_open(const char *uri, const ramet_open_options *options);
void test_store_close(test_store *open);

/* Upserts the keys from `first` on with that x, and a payload of `size` bytes, or a null for 0. */
ramet_status test_store_put(ramet_table *table, int64_t first, size_t count, int64_t x,
                            size_t size);
/* Checks that a key has that x and its payload. */
void test_store_expect(ramet_table *table, int64_t key, int64_t x, size_t size);
/* Scans it all, checks each payload against its x, and sums x. */
ramet_status test_store_sum(ramet_table *table, int64_t *sum);

#endif
