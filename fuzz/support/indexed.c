#include "support/indexed.h"

#include <stdio.h>

#include "api/handles.h"
#include "search/search.h"
#include "support/harness.h"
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

ramet_table *fuzz_indexed_open(ramet_store **store) {
    sim = sim_new(1);
    return test_searched_table(ROOT, store);
}

void fuzz_indexed_keep(ramet_table *handle, rt_buf *sidecar) {
    CHECK_OK(rt_table_read(handle, keep, NULL, &test_err));
    file = (rt_file_ref *)&table->runs.items[0]->segment->sidecars->sidecar.file;
    (void)snprintf(path, sizeof path, ROOT "/%s", rt_file_path_of(file->kind, file->id).text);
    rt_put(sidecar, &file->fingerprint.footer_bytes, sizeof(uint16_t));
    rt_put(sidecar, sim_get(sim, path).data, file->fingerprint.size);
}

bool fuzz_indexed_replace(rt_bytes sidecar) {
    rt_in in = rt_in_of(sidecar);
    uint16_t footer_bytes;
    rt_get_into(&in, &footer_bytes, sizeof footer_bytes);
    if (in.failed || footer_bytes > in.len) return false;
    file->fingerprint = (rt_fingerprint){in.len, footer_bytes,
                                         rt_hash128(in.data + in.len - footer_bytes, footer_bytes)};
    sim_set(sim, path, (rt_bytes){in.data, in.len});
    return true;
}

ramet_status fuzz_indexed_search(const ramet_search_options *search, const char *where) {
    const rt_columns key = {(const rt_column_def **)table->schema->key, 1, 1};
    rt_stream *rows;
    ramet_status status = rt_table_search(bases, table, &key, search,
                                          &(ramet_read_options){.where = where}, &rows, &test_err);
    if (status == RAMET_OK) fuzz_use_stream(rows);
    return status;
}
