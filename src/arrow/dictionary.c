/* Between dictionaries and plain values. */
#include "arrow/entries.h"
#include "arrow/select.h"

ramet_status rt_dictionary_compact(const rt_column *column, rt_column **out, ramet_error *err) {
    rt_column *compact = NULL;
    size_t fit;
    ramet_status status = rt_column_like(column, column->type, &compact, err);
    if (status == RAMET_OK)
        status = rt_dictionary_join(compact, &(rt_span){column, 0, column->length}, 1, &fit, err);
    return rt_column_finish(compact, status, out);
}

ramet_status rt_dictionary_encode(const rt_column *values, const rt_type *type, rt_column **out,
                                  ramet_error *err) {
    if (values->type->id == RT_NULL) return rt_column_nulls(type, values->length, out, err);
    rt_span_list entries = {0};
    rt_column *column = NULL;
    ramet_status status = rt_column_like(values, type, &column, err);
    if (status == RAMET_OK) status = rt_entries_number(column, values, &entries, err);
    if (status == RAMET_OK) {
        status = rt_column_join(type->children[0].type, entries.items, entries.count,
                                &column->children[0], NULL, err);
    }
    rt_free(entries.items);
    return rt_column_finish(column, status, out);
}

ramet_status rt_dictionary_decode(const rt_column *column, rt_column **out, ramet_error *err) {
    const rt_column *entries = column->children[0];
    rt_span *spans = rt_malloc_array(column->length, sizeof *spans);
    if (!spans) return rt_no_memory(err);
    for (size_t row = 0; row < column->length; row++) {
        spans[row] = (rt_span){rt_column_valid(column, row) ? entries : NULL,
                               rt_column_index(column, row), 1};
    }
    ramet_status status = rt_column_join(entries->type, spans, column->length, out, NULL, err);
    rt_free(spans);
    return status;
}
