/* The public call that searches a table. */
#include "search/search.h"
#include "api/handles.h"

typedef struct {
    ramet_search_options search;
    ramet_read_options read;
    struct ArrowArrayStream *out;
} search_call;

static ramet_status search_state(void *context, const rt_snapshot *snapshot, const rt_table *table,
                                 ramet_error *err) {
    const search_call *call = context;
    rt_columns columns = {0};
    rt_stream *rows = NULL;
    ramet_status status =
        rt_columns_named(&columns, table->schema, call->read.columns, call->read.column_count, err);
    if (status == RAMET_OK) {
        status = rt_table_search(snapshot->bases, table, &columns, &call->search, &call->read,
                                 &rows, err);
    }
    if (status == RAMET_OK) {
        status = rt_export_rows(rows, snapshot->bases, &columns, call->out, err);
    }
    rt_free(columns.items);
    return status;
}

ramet_status ramet_table_search(ramet_table *table, const ramet_search_options *search,
                                const ramet_read_options *options, struct ArrowArrayStream *out,
                                ramet_error *err) {
    search_call call = {.out = out};
    ramet_status status = rt_options(search, &call.search, err);
    if (status == RAMET_OK) status = rt_options(options, &call.read, err);
    return status == RAMET_OK ? rt_table_read(table, search_state, &call, err) : status;
}
