/* The file of a vector index, under searches. An input is a u16 for the length of the footer, and
 * the file. */
#include "support/harness.h"
#include "support/indexed.h"

void fuzz_setup(void) {
    static ramet_store *store;
    static ramet_table *handle;
    handle = fuzz_indexed_open(&store);
    test_searched_grid(store, handle);
    CHECK_OK(ramet_table_create_index(handle, "v", RAMET_INDEX_VECTOR, NULL, NULL, &test_err));
    rt_buf seed = {0};
    fuzz_indexed_keep(handle, &seed);
    fuzz_seed(&seed);
}

void fuzz_one(rt_bytes input) {
    if (!fuzz_indexed_replace(input)) return;
    const ramet_search_options search = {
        .vectors = (const float[]){2, 3, -9, 40}, .dimensions = 2, .vector_count = 2, .k = 3};
    (void)fuzz_indexed_search(&search, NULL);
    (void)fuzz_indexed_search(&search, "id % 3 = 0");
}
