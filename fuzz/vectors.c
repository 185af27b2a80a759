/* The file of a vector index, under searches. An input is a u16 for the length of the footer, and
 * the file. */
#include <stdio.h>

#include "api/handles.h"
#include "search/search.h"
#include "support/harness.h"
#include "support/searched.h"
#include "support/sim_storage.h"

#define ROOT "/store"

static sim_storage *sim;
static const rt_bases *bases;
static const rt_table *table;
static rt_file_ref *file; /* In the table's one segment, where each input replaces it. */
static char path[128];

static ramet_status keep(void *context, const rt_snapshot *snapshot, const rt_table *seen,
                         ramet_error *err) {
    (void)context, (void)err;
    bases = rt_ref(snapshot->bases);
    table = rt_ref(seen);
    return RAMET_OK;
}

void fuzz_setup(void) {
    sim = sim_new(1);
    static ramet_store *store;
    static ramet_table *handle;
    handle = test_searched_table(ROOT, &store);
    test_searched_grid(store, handle);
    CHECK_OK(ramet_table_create_index(handle, "v", RAMET_INDEX_VECTOR, NULL, NULL, &test_err));
    CHECK_OK(rt_table_read(handle, keep, NULL, &test_err));
    file = (rt_file_ref *)&table->runs.items[0]->segment->sidecars->sidecar.file;
    (void)snprintf(path, sizeof path, ROOT "/%s", rt_file_path_of(file->kind, file->id).text);
    rt_buf seed = {0};
    rt_put(&seed, &file->fingerprint.footer_bytes, sizeof(uint16_t));
    rt_put(&seed, sim_get(sim, path).data, file->fingerprint.size);
    fuzz_seed(&seed);
}

void fuzz_one(rt_bytes input) {
    rt_in in = rt_in_of(input);
    uint16_t footer_bytes;
    rt_get_into(&in, &footer_bytes, sizeof footer_bytes);
    if (in.failed || footer_bytes > in.len) return;
    file->fingerprint = (rt_fingerprint){in.len, footer_bytes,
                                         rt_hash128(in.data + in.len - footer_bytes, footer_bytes)};
    sim_set(sim, path, (rt_bytes){in.data, in.len});
    const ramet_search_options search = {
        .vectors = (const float[]){2, 3, -9, 40}, .dimensions = 2, .vector_count = 2, .k = 3};
    const rt_columns key = {(const rt_column_def **)table->schema->key, 1, 1};
    const char *filters[] = {NULL, "id % 3 = 0"};
    for (size_t i = 0; i < RT_COUNT(filters); i++) {
        rt_stream *rows;
        if (rt_table_search(bases, table, &key, &search, &(ramet_read_options){.where = filters[i]},
                            &rows, &test_err) == RAMET_OK) {
            fuzz_use_stream(rows);
        }
    }
}
