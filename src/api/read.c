/* Reading rows in batches. */
#include "api/handles.h"
#include "read/lookup.h"
#include "read/scan.h"

typedef struct {
    ramet_read_options options;
    const ramet_value *keys;  /* For get_many. */
    const int64_t *positions; /* For take. */
    bool by_key;
    size_t count;
    void *out;
} reading;

static ramet_status start_read(ramet_table *table, const ramet_read_options *options,
                               rt_table_read_fn read, reading job, ramet_error *err) {
    ramet_status status = rt_options(options, &job.options, err);
    return status == RAMET_OK ? rt_table_read(table, read, &job, err) : status;
}

static ramet_status scan(void *context, const rt_snapshot *snapshot, const rt_table *table,
                         ramet_error *err) {
    const reading *job = context;
    rt_columns columns = {0};
    rt_stream *stored = NULL;
    ramet_status status = rt_columns_named(&columns, table->schema, job->options.columns,
                                           job->options.column_count, err);
    if (status == RAMET_OK)
        status = rt_table_scan(snapshot->bases, table, &columns, &job->options, &stored, err);
    if (status == RAMET_OK)
        status = rt_export_rows(stored, snapshot->bases, &columns, job->out, err);
    rt_free(columns.items);
    return status;
}

ramet_status ramet_table_scan(ramet_table *table, const ramet_read_options *options,
                              struct ArrowArrayStream *out, ramet_error *err) {
    return start_read(table, options, scan, (reading){.out = out}, err);
}

static ramet_status count_rows(void *context, const rt_snapshot *snapshot, const rt_table *table,
                               ramet_error *err) {
    const reading *job = context;
    return rt_table_count(snapshot->bases, table, &job->options, job->out, err);
}

ramet_status ramet_table_count(ramet_table *table, const ramet_read_options *options, uint64_t *out,
                               ramet_error *err) {
    return start_read(table, options, count_rows, (reading){.out = out}, err);
}

static ramet_status locate(const reading *job, const rt_bases *bases, const rt_table *table,
                           rt_pick *picks, size_t *count, ramet_error *err) {
    *count = job->count;
    if (!job->by_key)
        return rt_table_locate_positions(table, job->positions, job->count, picks, err);
    ramet_missing missing = job->options.missing;
    if (missing > RAMET_MISSING_NULL)
        return rt_fail(err, RAMET_INVALID, "unknown rule for missing keys");
    ramet_status status = rt_table_locate_values(bases, table, job->keys, job->count,
                                                 missing == RAMET_MISSING_ERROR, picks, err);
    if (status != RAMET_OK || missing != RAMET_MISSING_SKIP) return status;
    *count = 0;
    for (size_t i = 0; i < job->count; i++) {
        if (picks[i].part != RT_NO_PART) picks[(*count)++] = picks[i];
    }
    return RAMET_OK;
}

static ramet_status fetch(void *context, const rt_snapshot *snapshot, const rt_table *table,
                          ramet_error *err) {
    const reading *job = context;
    const ramet_read_options *options = &job->options;
    if (options->where)
        return rt_fail(err, RAMET_INVALID, "a fetch by key or position takes no filter");
    rt_pick *picks = job->count < RT_NO_PART ? rt_malloc_array(job->count, sizeof *picks) : NULL;
    if (!picks) return rt_no_memory(err);
    rt_columns columns = {0};
    rt_stream *stored = NULL;
    size_t count = 0;
    ramet_status status =
        rt_columns_named(&columns, table->schema, options->columns, options->column_count, err);
    if (status == RAMET_OK) status = locate(job, snapshot->bases, table, picks, &count, err);
    if (status == RAMET_OK) {
        status =
            rt_table_gather(snapshot->bases, table, &columns, picks, count,
                            job->by_key && options->missing == RAMET_MISSING_NULL, &stored, err);
    }
    if (status == RAMET_OK)
        status = rt_export_rows(stored, snapshot->bases, &columns, job->out, err);
    rt_free(columns.items);
    rt_free(picks);
    return status;
}

ramet_status ramet_table_get_many(ramet_table *table, const ramet_value *keys, size_t count,
                                  const ramet_read_options *options, struct ArrowArrayStream *out,
                                  ramet_error *err) {
    reading job = {.keys = keys, .by_key = true, .count = count, .out = out};
    return start_read(table, options, fetch, job, err);
}

ramet_status ramet_table_take(ramet_table *table, const int64_t *positions, size_t count,
                              const ramet_read_options *options, struct ArrowArrayStream *out,
                              ramet_error *err) {
    return start_read(table, options, fetch,
                      (reading){.positions = positions, .count = count, .out = out}, err);
}
