/* The scanner. Each stretch is a task on the pool, and the reader takes their batches in order. */
#include "read/scan.h"

#include "base/env.h"
#include "read/compact.h"
#include "read/selector.h"

enum {
    MAX_AHEAD = 32,
    REMOTE_AHEAD = 8,   /* Each of these fetches all its columns at once. */
    SMALL_STRETCH = 512 /* Rows that are not worth handing to another thread. */
};

typedef struct {
    rt_task task;
    struct scanner *scan;
    rt_stretch stretch;
    bool fetches; /* Its rows are in a remote file. */
    rt_file *preloaded;
    rt_column *batch; /* NULL if no row was chosen. */
    ramet_status status;
    ramet_error err;
} job;

typedef struct scanner {
    rt_stream stream;
    const rt_bases *bases;
    const rt_table *table;
    rt_columns columns;
    rt_selector *selector;
    bool exhausted;
    uint64_t skip; /* Rows still to pass over, and then to give. */
    uint64_t left;
    uint64_t scanned;
    uint64_t total;
    size_t ahead; /* How many jobs may run. It grows, as a reader may want only one batch. */
    size_t capacity;
    size_t oldest;
    size_t pending;
    job *jobs[MAX_AHEAD];
} scanner;

static ramet_status read_column(void *context, size_t index, ramet_error *err) {
    job *work = context;
    const scanner *scan = work->scan;
    rt_run_reader reader =
        rt_run_reader_of(scan->bases, scan->table->runs.items[work->stretch.run]);
    reader.preloaded = work->preloaded;
    reader.again = rt_selector_reads(scan->selector, scan->columns.items[index]);
    const rt_type *type = scan->stream.schema.type->children[index].type;
    reader.coded = !rt_type_equal(type, rt_stored_field(scan->columns.items[index]).type);
    rt_column **out = &work->batch->children[index];
    ramet_status status =
        rt_stretch_read(&work->stretch, &reader, scan->columns.items[index], out, err);
    rt_run_reader_release(&reader);
    if (status != RAMET_OK || !reader.coded) return status;
    rt_column *values = *out;
    *out = NULL;
    status = rt_compact(values, type, out, err);
    rt_unref(values);
    return status;
}

static void run_job(rt_task *task) {
    job *work = (job *)task;
    const scanner *scan = work->scan;
    work->status = rt_selector_refine(scan->selector, &work->stretch, &work->err);
    if (work->status != RAMET_OK || work->stretch.count == 0) return;
    work->status =
        rt_column_new(scan->stream.schema.type, work->stretch.count, &work->batch, &work->err);
    if (work->status != RAMET_OK) return;
    if (work->fetches) {
        rt_run_reader reader =
            rt_run_reader_of(scan->bases, scan->table->runs.items[work->stretch.run]);
        work->status = rt_run_preload(&reader, &scan->columns, work->stretch.first,
                                      work->stretch.count, &work->preloaded, &work->err);
        rt_run_reader_release(&reader);
    }
    if (work->status == RAMET_OK) {
        work->status = rt_parallel(work->fetches ? RT_POOL_IO : RT_POOL_NONE, scan->columns.count,
                                   read_column, work, &work->err);
    }
    rt_unref(work->preloaded);
    work->preloaded = NULL;
}

static void clear_job(job *work) {
    rt_stretch_release(&work->stretch);
    rt_unref(work->batch);
    work->batch = NULL;
}

static ramet_status start_jobs(scanner *scan, ramet_error *err) {
    while (!scan->exhausted && scan->pending < scan->ahead) {
        job **slot = &scan->jobs[(scan->oldest + scan->pending) % scan->capacity];
        if (!*slot && !(*slot = rt_calloc(1, sizeof **slot))) return rt_no_memory(err);
        job *work = *slot;
        bool found;
        ramet_status status = rt_selector_next(scan->selector, &work->stretch, &found, err);
        if (status != RAMET_OK) return status;
        scan->exhausted = !found;
        if (!found) break;
        bool fetches = rt_run_is_remote(scan->bases, scan->table->runs.items[work->stretch.run]);
        bool small = !fetches && work->stretch.count <= SMALL_STRETCH;
        work->scan = scan;
        work->fetches = fetches;
        work->task = (rt_task){.run = run_job};
        rt_task_start(&work->task, small ? RT_POOL_NONE : fetches ? RT_POOL_IO : RT_POOL_CPU);
        scan->pending++;
    }
    return RAMET_OK;
}

/* Gives the oldest job's batch, which may be NULL. */
static ramet_status finish_job(scanner *scan, rt_column **batch, ramet_error *err) {
    job **slot = &scan->jobs[scan->oldest];
    job *work = *slot;
    scan->oldest = (scan->oldest + 1) % scan->capacity;
    scan->pending--;
    if (!rt_task_wait(&work->task)) {
        *slot = NULL;
        return rt_fail(err, RAMET_INVALID,
                       "a scan that was under way at a fork() cannot go on "
                       "in the child; start another");
    }
    scan->scanned += work->stretch.end - work->stretch.first;
    ramet_status status = work->status;
    if (status == RAMET_OK) {
        *batch = rt_ref(work->batch);
    } else {
        rt_error_set(err, "%s", work->err.message);
    }
    clear_job(work);
    return status;
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    scanner *scan = (scanner *)stream;
    *out = NULL;
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && !*out && scan->left > 0) {
        rt_column *batch = NULL;
        status = start_jobs(scan, err);
        if (status != RAMET_OK || scan->pending == 0) break;
        status = rt_progress("scan", scan->scanned, scan->total, err);
        if (status == RAMET_OK) status = finish_job(scan, &batch, err);
        scan->ahead = RT_MIN(scan->ahead * 2, scan->capacity);
        if (!batch) continue;
        size_t skipped = RT_MIN(scan->skip, batch->length);
        size_t count = RT_MIN(scan->left, batch->length - skipped);
        scan->skip -= skipped;
        scan->left -= count;
        if (count > 0) status = rt_column_slice(batch, skipped, count, out, err);
        rt_unref(batch);
    }
    return status;
}

static void destroy_scanner(void *object) {
    scanner *scan = object;
    for (size_t i = scan->capacity; i-- > 0;) {
        job *work = scan->jobs[(scan->oldest + i) % scan->capacity];
        if (!work || !rt_task_cancel(&work->task)) continue;
        clear_job(work);
        rt_free(work);
    }
    rt_unref(scan->selector);
    rt_free(scan->columns.items);
    rt_unref(scan->table);
    rt_unref(scan->bases);
    rt_field_release(&scan->stream.schema);
}

ramet_status rt_table_scan(const rt_bases *bases, const rt_table *table, const rt_columns *columns,
                           const ramet_read_options *options, rt_stream **out, ramet_error *err) {
    scanner *scan = rt_object_new(sizeof *scan, destroy_scanner);
    if (!scan) return rt_no_memory(err);
    rt_totals totals = {0};
    rt_table_total(table, &totals);
    size_t local_ahead = 2 * rt_pool_size(RT_POOL_CPU);
    scan->stream.next = next_batch;
    scan->bases = rt_ref(bases);
    scan->table = rt_ref(table);
    scan->total = totals.live_rows + totals.deleted_rows;
    scan->skip = options->offset;
    scan->left = options->set_limit ? options->limit : UINT64_MAX;
    scan->capacity = RT_MIN(local_ahead + (bases->remote ? REMOTE_AHEAD : 0), MAX_AHEAD);
    scan->ahead = options->set_limit && options->where ? 1 : scan->capacity;
    ramet_status status = rt_columns_add(&scan->columns, columns, err);
    if (status == RAMET_OK) {
        status = rt_columns_field(columns, table->schema, true, &scan->stream.schema, err);
    }
    if (status == RAMET_OK && options->compact_count) {
        status = rt_compact_schema(columns, options, &scan->stream.schema, err);
    }
    if (status == RAMET_OK)
        status = rt_selector_new(bases, table, options, columns, &scan->selector, err);
    if (status == RAMET_OK && !options->where) {
        rt_selector_window(scan->selector, scan->skip, scan->left);
        scan->skip = 0;
    }
    if (status == RAMET_OK) *out = rt_ref(scan);
    rt_unref(scan);
    return status;
}

ramet_status rt_table_count(const rt_bases *bases, const rt_table *table,
                            const ramet_read_options *options, uint64_t *out, ramet_error *err) {
    rt_totals totals = {0};
    if (!options->where && !options->param_count && !options->parts && !options->part) {
        rt_table_total(table, &totals);
        *out = totals.live_rows;
        return RAMET_OK;
    }
    ramet_read_options whole = *options;
    whole.set_limit = false;
    whole.offset = 0;
    rt_stream *rows = NULL;
    ramet_status status = rt_table_scan(bases, table, &(rt_columns){0}, &whole, &rows, err);
    for (rt_column *batch;
         status == RAMET_OK && (status = rows->next(rows, &batch, err)) == RAMET_OK && batch;) {
        totals.live_rows += batch->length;
        rt_unref(batch);
    }
    rt_unref(rows);
    if (status == RAMET_OK) *out = totals.live_rows;
    return status;
}
