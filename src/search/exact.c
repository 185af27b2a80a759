/* Exact vector search. Stretches are read in parallel, and each is cut into blocks that the pool
 * measures in place. A block takes the lock only if it has a row that could enter a ranking. */
#include <math.h>
#include <stdlib.h>

#include "base/lock.h"
#include "base/pool.h"
#include "search/kernels.h"
#include "search/scope.h"

enum {
    BLOCK_ROWS = 256,
    BLOCK_QUERIES = 16,
    TASK_BYTES = 2 << 20, /* Of vectors, which repays handing them to another thread. */
    SPARSE = 8            /* With under one row in this many chosen, only those are read. */
};

typedef struct {
    const rt_scope *scope;
    const rt_column_def *column;
    const rt_kernel *kernel;
    rt_distance_job job; /* Without rows. */
    rt_lock lock;        /* Guards the rankings. */
    rt_ranking *rankings;
    _Atomic(float) *bars; /* Each ranking's, perhaps stale. */
} vector_search;

/* One stretch, and a column with either all its rows or just the chosen ones. */
typedef struct {
    vector_search *search;
    const rt_stretch *stretch;
    rt_column *vectors;
    bool whole;
    size_t task_rows;
} piece;

typedef struct {
    size_t count;
    const void *vectors[BLOCK_ROWS];
    uint32_t rows[BLOCK_ROWS];
} block;

static void offer(const piece *part, const block *rows, size_t query, const float *distances) {
    vector_search *search = part->search;
    float bar = atomic_load_explicit(&search->bars[query], memory_order_relaxed);
    int hopeful = 0;
    /* NaN fails this test, and so is never ranked. */
    for (size_t i = 0; i < rows->count; i++) hopeful += distances[i] <= bar;
    if (hopeful == 0) return;
    rt_ranking *ranking = &search->rankings[query];
    rt_lock_take(&search->lock);
    for (size_t i = 0; i < rows->count; i++) {
        if (distances[i] <= bar) {
            rt_ranking_offer(ranking, (rt_hit){distances[i], {part->stretch->run, rows->rows[i]}});
        }
    }
    atomic_store_explicit(&search->bars[query], (float)rt_ranking_bar(ranking),
                          memory_order_relaxed);
    rt_lock_drop(&search->lock);
}

static void measure_block(const piece *part, const block *rows) {
    const vector_search *search = part->search;
    float distances[BLOCK_QUERIES * BLOCK_ROWS];
    rt_distance_job job = search->job;
    job.rows = rows->vectors;
    job.row_count = rows->count;
    for (size_t first = 0; first < search->job.query_count; first += BLOCK_QUERIES) {
        job.queries = search->job.queries + first * job.dimensions;
        job.query_count = RT_MIN(search->job.query_count - first, BLOCK_QUERIES);
        search->kernel->measure(&job, distances);
        for (size_t q = 0; q < job.query_count; q++) {
            offer(part, rows, first + q, distances + q * rows->count);
        }
    }
}

static bool has_null(const rt_column *items, size_t first, size_t count) {
    for (size_t i = first; items->null_count && i < first + count; i++) {
        if (!rt_column_valid(items, i)) return true;
    }
    return false;
}

static ramet_status wrong_size(const rt_column_def *column, size_t stored, size_t given,
                               ramet_error *err) {
    return rt_fail(err, RAMET_INVALID,
                   "the query has %zu dimensions, but column \"%s\" holds vectors of %zu", given,
                   column->field.name, stored);
}

static ramet_status measure_task(void *context, size_t task, ramet_error *err) {
    const piece *part = context;
    const rt_column *vectors = part->vectors;
    const rt_column *items = vectors->children[0];
    const rt_distance_job *job = &part->search->job;
    size_t end = RT_MIN((task + 1) * part->task_rows, part->stretch->count);
    block rows;
    rows.count = 0;
    for (size_t i = task * part->task_rows; i < end; i++) {
        uint32_t row = rt_stretch_row(part->stretch, i);
        size_t at = part->whole ? row - part->stretch->first : i;
        size_t first = at * job->dimensions;
        if (!rt_column_valid(vectors, at)) continue;
        if (vectors->type->id != RT_FIXED_LIST) {
            first = rt_column_offset(vectors, at);
            size_t size = rt_column_offset(vectors, at + 1) - first;
            if (size == 0) continue;
            if (size != job->dimensions) {
                return wrong_size(part->search->column, size, job->dimensions, err);
            }
        }
        if (has_null(items, first, job->dimensions)) continue;
        rows.vectors[rows.count] = items->values.data + first * job->width;
        rows.rows[rows.count++] = row;
        if (rows.count < BLOCK_ROWS) continue;
        measure_block(part, &rows);
        rows.count = 0;
    }
    if (rows.count) measure_block(part, &rows);
    return RAMET_OK;
}

static ramet_status search_stretch(void *context, const rt_stretch *stretch, ramet_error *err) {
    vector_search *search = context;
    const rt_scope *scope = search->scope;
    uint32_t span = stretch->end - stretch->first;
    size_t row_bytes = search->job.dimensions * search->job.width;
    piece part = {.search = search,
                  .stretch = stretch,
                  .whole = stretch->count * SPARSE >= span,
                  .task_rows = (TASK_BYTES / row_bytes / BLOCK_ROWS + 1) * BLOCK_ROWS};
    rt_run_reader reader = rt_run_reader_of(scope->bases, scope->table->runs.items[stretch->run]);
    ramet_status status =
        part.whole ? rt_run_read(&reader, search->column, stretch->first, span, &part.vectors, err)
                   : rt_stretch_read(stretch, &reader, search->column, &part.vectors, err);
    rt_run_reader_release(&reader);
    if (status != RAMET_OK) return status;
    size_t tasks = (stretch->count + part.task_rows - 1) / part.task_rows;
    status = rt_parallel(RT_POOL_CPU, tasks, measure_task, &part, err);
    rt_unref(part.vectors);
    return status;
}

static int vector_fitness(const rt_column_def *column) {
    const rt_type *type = column->field.type;
    bool is_list = type->id == RT_FIXED_LIST || type->id == RT_LIST || type->id == RT_LARGE_LIST;
    if (!is_list || !rt_is_float(type->children[0].type->id)) return 0;
    return type->id == RT_FIXED_LIST ? 2 : 1;
}

static ramet_status choose_kernel(const rt_kernel **out, ramet_error *err) {
    const char *name = getenv("RAMET_KERNEL");
    for (size_t i = 0; rt_kernel_at(i); i++) {
        if (name && *name && strcmp(name, rt_kernel_at(i)->name) != 0) continue;
        *out = rt_kernel_at(i);
        return RAMET_OK;
    }
    rt_error_set(err, "RAMET_KERNEL is \"%s\", but this processor runs only", name ? name : "");
    for (size_t i = 0; rt_kernel_at(i); i++) {
        rt_error_append(err, "%s %s", i ? "," : "", rt_kernel_at(i)->name);
    }
    return RAMET_UNSUPPORTED;
}

/* Checks the queries, and copies them to where loads are aligned, at length 1 for cosine. */
static ramet_status prepare_queries(const ramet_search_options *options, float *out,
                                    ramet_error *err) {
    size_t dimensions = options->dimensions;
    for (size_t q = 0; q < options->vector_count; q++) {
        const float *query = options->vectors + q * dimensions;
        double square = 0;
        for (size_t i = 0; i < dimensions; i++) {
            square += (double)query[i] * query[i];
            if (isfinite(query[i])) continue;
            return rt_fail(err, RAMET_INVALID, "query vector %zu has %s at index %zu", q,
                           isnan(query[i]) ? "NaN" : "an infinity", i);
        }
        double length = options->metric == RAMET_METRIC_COSINE && square > 0 ? sqrt(square) : 1;
        for (size_t i = 0; i < dimensions; i++)
            out[q * dimensions + i] = (float)(query[i] / length);
    }
    return RAMET_OK;
}

static ramet_status check_options(const rt_column_def *column, const ramet_search_options *options,
                                  ramet_error *err) {
    const rt_type *type = column->field.type;
    if (type->id == RT_FIXED_LIST && (size_t)type->size != options->dimensions) {
        return wrong_size(column, (size_t)type->size, options->dimensions, err);
    }
    if (options->dimensions == 0) return rt_fail(err, RAMET_INVALID, "the query vector is empty");
    if (options->dimensions > SIZE_MAX / sizeof(double) / options->vector_count) {
        return rt_fail(err, RAMET_INVALID, "the query vectors are too large");
    }
    if ((unsigned)options->metric > RAMET_METRIC_DOT) {
        return rt_fail(err, RAMET_INVALID, "there is no metric %d", (int)options->metric);
    }
    return RAMET_OK;
}

ramet_status rt_rank_vectors(const rt_scope *scope, const ramet_search_options *search,
                             rt_ranking *rankings, ramet_error *err) {
    static const rt_column_choice choice = {"vector_column", "lists of floats", vector_fitness};
    vector_search state = {.scope = scope, .rankings = rankings};
    rt_buffer queries = {0};
    size_t count = search->vector_count;

    ramet_status status =
        rt_scope_column(scope, search->vector_column, &choice, &state.column, err);
    if (status == RAMET_OK) status = check_options(state.column, search, err);
    if (status == RAMET_OK) status = choose_kernel(&state.kernel, err);
    if (status != RAMET_OK) return status;
    status = rt_buffer_new(count * search->dimensions * sizeof(float), &queries, err);
    if (status == RAMET_OK) status = prepare_queries(search, (float *)queries.data, err);
    if (status != RAMET_OK) goto done;
    state.bars = rt_malloc_array(count, sizeof *state.bars);
    if (!state.bars) {
        status = rt_no_memory(err);
        goto done;
    }
    for (size_t q = 0; q < count; q++) atomic_init(&state.bars[q], INFINITY);
    state.job = (rt_distance_job){.metric = search->metric,
                                  .dimensions = search->dimensions,
                                  .width = state.column->field.type->children[0].type->width,
                                  .queries = (const float *)queries.data,
                                  .query_count = count};
    rt_lock_init(&state.lock, NULL);
    status = rt_scope_visit(scope, state.column, search_stretch, &state, err);
    rt_lock_destroy(&state.lock);
done:
    rt_free(state.bars);
    rt_buffer_release(&queries);
    return status;
}
