/* Exact vector search. Stretches are read in parallel, and each is cut into blocks that the pool
 * measures in place. A block takes the lock only if it has a row that could enter a ranking. */
#include "search/exact.h"

#include <math.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/lock.h"
#include "base/pool.h"
#include "search/vectors.h"

enum {
    BLOCK_ROWS = 256,
    BLOCK_QUERIES = 16,
    TASK_BYTES = 2 << 20, /* Of vectors, which repays handing them to another thread. */
    SPARSE = 8            /* With under one row in this many chosen, only those are read. */
};

typedef struct {
    rt_vector_search search;
    const bool *only;
    const rt_stretches *passing;
    rt_lock lock;         /* Guards the rankings. */
    _Atomic(float) *bars; /* Each ranking's, perhaps stale. */
} measuring;

/* One stretch, and a column with either all its rows or just the chosen ones. */
typedef struct {
    measuring *all;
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
    measuring *all = part->all;
    float bar = atomic_load_explicit(&all->bars[query], memory_order_relaxed);
    int hopeful = 0;
    /* NaN fails this test, and so is never ranked. */
    for (size_t i = 0; i < rows->count; i++) hopeful += distances[i] <= bar;
    if (hopeful == 0) return;
    rt_ranking *ranking = &all->search.rankings[query];
    rt_lock_take(&all->lock);
    for (size_t i = 0; i < rows->count; i++) {
        if (distances[i] <= bar) {
            rt_ranking_offer(ranking, (rt_hit){distances[i], {part->stretch->run, rows->rows[i]}});
        }
    }
    atomic_store_explicit(&all->bars[query], (float)rt_ranking_bar(ranking), memory_order_relaxed);
    rt_lock_drop(&all->lock);
}

static void measure_block(const piece *part, const block *rows) {
    const rt_vector_search *search = &part->all->search;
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

ramet_status rt_wrong_vector_size(const rt_column_def *column, size_t stored, size_t given,
                                  ramet_error *err) {
    return rt_fail(err, RAMET_INVALID,
                   "the query has %zu dimensions, but column \"%s\" holds vectors of %zu", given,
                   column->field.name, stored);
}

static ramet_status measure_task(void *context, size_t task, ramet_error *err) {
    const piece *part = context;
    const rt_vector_search *search = &part->all->search;
    size_t end = RT_MIN((task + 1) * part->task_rows, part->stretch->count);
    block rows;
    rows.count = 0;
    for (size_t i = task * part->task_rows; i < end; i++) {
        uint32_t row = rt_stretch_row(part->stretch, i);
        size_t at = part->whole ? row - part->stretch->first : i;
        size_t size;
        rows.vectors[rows.count] = rt_vector_at(part->vectors, at, &size);
        if (!rows.vectors[rows.count]) continue;
        if (size != search->job.dimensions)
            return rt_wrong_vector_size(search->column, size, search->job.dimensions, err);
        rows.rows[rows.count++] = row;
        if (rows.count < BLOCK_ROWS) continue;
        measure_block(part, &rows);
        rows.count = 0;
    }
    if (rows.count) measure_block(part, &rows);
    return RAMET_OK;
}

static ramet_status search_stretch(void *context, const rt_stretch *stretch, ramet_error *err) {
    measuring *all = context;
    const rt_vector_search *search = &all->search;
    const rt_scope *scope = search->scope;
    uint32_t span = stretch->end - stretch->first;
    size_t row_bytes = search->job.dimensions * rt_number_bytes(search->job.number);
    piece part = {.all = all,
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

ramet_status rt_kernel_choose(const rt_kernel **out, ramet_error *err) {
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

rt_vector_search rt_vector_search_of(const rt_vector_search *search, size_t query) {
    rt_vector_search one = *search;
    one.job.queries += query * one.job.dimensions;
    one.job.query_count = 1;
    one.rankings += query;
    return one;
}

static ramet_status search_listed(void *context, size_t index, ramet_error *err) {
    const measuring *all = context;
    const rt_stretch *stretch = &all->passing->items[index];
    return !all->only || all->only[stretch->run] ? search_stretch(context, stretch, err) : RAMET_OK;
}

ramet_status rt_exact_rank(const rt_vector_search *search, const bool *only,
                           const rt_stretches *passing, ramet_error *err) {
    measuring all = {.search = *search, .only = only, .passing = passing};
    all.bars = rt_malloc_array(search->job.query_count, sizeof *all.bars);
    if (!all.bars) return rt_no_memory(err);
    for (size_t q = 0; q < search->job.query_count; q++) atomic_init(&all.bars[q], INFINITY);
    rt_scope scope = *search->scope;
    scope.only = only;
    rt_lock_init(&all.lock, NULL);
    ramet_status status = passing
                              ? rt_parallel(RT_POOL_CPU, passing->count, search_listed, &all, err)
                              : rt_scope_visit(&scope, search->column, search_stretch, &all, err);
    rt_lock_destroy(&all.lock);
    rt_free(all.bars);
    return status;
}

typedef struct {
    const rt_vector_search *search;
    const rt_hit *rows;
    float *distances;
    size_t count;
} single_rows;

static ramet_status measure_row(void *context, size_t index, ramet_error *err) {
    const single_rows *given = context;
    const rt_vector_search *search = given->search;
    rt_pick row = given->rows[index % given->count].row;
    bool measured = index < given->count;
    const rt_column_def *column =
        measured ? search->column : search->scope->shown->items[index / given->count - 1];
    rt_run_reader reader =
        rt_run_reader_of(search->scope->bases, search->scope->table->runs.items[row.part]);
    rt_column *holder = NULL;
    size_t at;
    size_t size;
    ramet_status status = rt_run_cell(&reader, column, row.row, &holder, &at, err);
    const void *vector = status == RAMET_OK && measured ? rt_vector_at(holder, at, &size) : NULL;
    rt_distance_job job = search->job;
    job.rows = &vector;
    job.row_count = 1;
    if (measured) given->distances[index] = NAN;
    if (vector && size != job.dimensions) {
        status = rt_wrong_vector_size(search->column, size, job.dimensions, err);
    } else if (vector) {
        search->kernel->measure(&job, &given->distances[index]);
    }
    rt_unref(holder);
    rt_run_reader_release(&reader);
    return status;
}

ramet_status rt_exact_rank_rows(const rt_vector_search *search, const rt_hit *rows, size_t count,
                                ramet_error *err) {
    single_rows given = {search, rows, rt_malloc_array(count, sizeof *given.distances), count};
    if (!given.distances) return rt_no_memory(err);
    /* Unless they are very many, the result's other cells come along into the cache. */
    bool remote = search->scope->bases->remote;
    size_t cells = count * (1 + search->scope->shown->count);
    if (!remote || cells > 2 * rt_pool_size(RT_POOL_IO) || !rt_cache_budget(rt_content_cache()))
        cells = count;
    ramet_status status =
        rt_parallel(remote ? RT_POOL_IO : RT_POOL_NONE, cells, measure_row, &given, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (!isnan(given.distances[i]))
            rt_ranking_offer(search->rankings, (rt_hit){given.distances[i], rows[i].row});
    }
    rt_free(given.distances);
    return status;
}
