/* A query, and a text index with a language. An input is the query, a zero byte, a u16 for the
 * length of the footer, and the file. One without a zero byte is a query of the sound file. */
#include "support/harness.h"
#include "support/indexed.h"

static rt_buf sound;

void fuzz_setup(void) {
    static ramet_store *store;
    static ramet_table *handle;
    handle = fuzz_indexed_open(&store);
    CHECK_OK(
        ramet_table_create_index_with(handle,
                                      RAMET_OPTIONS(ramet_index_options, .kind = RAMET_INDEX_TEXT,
                                                    .column = "body", .language = "english"),
                                      NULL, NULL, &test_err));
    const char *const bodies[] = {"the running cats", "cafés run, cat run", "東京都 แมว", ""};
    for (int n = 0; n < 12; n++) {
        if (n == 8) CHECK_OK(ramet_store_flush(store, NULL, &test_err));
        test_searched_insert(handle, n, bodies[n % 4]);
    }
    fuzz_indexed_keep(handle, &sound);
    for (int whole = 0; whole < 2; whole++) {
        rt_buf seed = {0};
        rt_put_format(&seed, "\"run cat\" +ca* -東京 cafe~ runnign~2");
        rt_put_zeros(&seed, (size_t)whole);
        rt_put(&seed, sound.data, whole ? sound.len : 0);
        fuzz_seed(&seed);
    }
}

void fuzz_one(rt_bytes input) {
    const uint8_t *zero = input.len ? memchr(input.data, 0, input.len) : NULL;
    size_t len = zero ? (size_t)(zero - input.data) : input.len;
    if (!fuzz_indexed_replace(zero ? (rt_bytes){zero + 1, input.len - len - 1}
                                   : rt_buf_bytes(&sound)))
        return;
    rt_buf query = {0};
    rt_put(&query, input.data, len);
    ramet_status status =
        fuzz_indexed_search(&(ramet_search_options){.query = rt_buf_text(&query), .k = 2}, NULL);
    CHECK(zero || status == RAMET_OK || status == RAMET_INVALID);
    rt_buf_release(&query);
}
