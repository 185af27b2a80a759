/* Applying a filter to a stretch: statistics first, then the values. */
#include "read/filter.h"

enum { MAX_INTERVALS = 16 }; /* More are read as one, as any number is from a remote file. */

typedef struct {
    uint32_t first;
    uint32_t end;
} interval;

typedef struct {
    const rt_filter *filter;
    rt_run_reader *reader;
    rt_arena arena;
    RT_VEC(interval) open; /* What the statistics cannot rule out. */
    uint32_t *passed;
    size_t count;
} filtering;

static ramet_status add_interval(filtering *job, uint32_t first, uint32_t end, ramet_error *err) {
    if (job->open.count > 0) {
        interval *last = &job->open.items[job->open.count - 1];
        if (last->end == first || job->open.count == MAX_INTERVALS ||
            rt_run_is_remote(job->filter->bases, job->reader->run)) {
            last->end = end;
            return RAMET_OK;
        }
    }
    return rt_vec_push(&job->open, (interval){first, end}) ? RAMET_OK : rt_no_memory(err);
}

/* Walks the zones of all inputs together, and keeps the rows that they leave open. */
static ramet_status prune(filtering *job, interval rows, bool per_page, ramet_error *err) {
    const rt_columns *columns = &job->filter->columns;
    const rt_zone **zones = rt_arena_alloc(&job->arena, columns->count, sizeof *zones);
    size_t *left = rt_arena_alloc(&job->arena, columns->count, sizeof *left);
    ramet_status status = zones && left ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        status = rt_run_zones(job->reader, columns->items[i], rows.first, per_page, &job->arena,
                              (rt_zone **)&zones[i], &left[i], err);
    }
    job->open.count = 0;
    for (uint32_t first = rows.first, end; first < rows.end && status == RAMET_OK; first = end) {
        end = rows.end;
        for (size_t i = 0; i < columns->count; i++) {
            for (; left[i] > 0 && zones[i]->first + zones[i]->count <= first; left[i]--) zones[i]++;
            if (left[i] == 0) zones[i] = NULL;
            if (zones[i]) end = (uint32_t)RT_MIN(end, zones[i]->first + zones[i]->count);
        }
        if (rt_expr_may_match(job->filter->expr, zones))
            status = add_interval(job, first, end, err);
    }
    return status;
}

/* Adds the live rows among `rows` that pass. */
static ramet_status test_all(filtering *job, const rt_stretch *rows, ramet_error *err) {
    uint32_t *passed = job->passed + job->count;
    size_t count = 0;
    ramet_status status = rt_filter_test(job->filter, job->reader, rows, passed, &count, err);
    const rt_bitmap *deleted = job->reader->run->deleted;
    if (!deleted) job->count += count;
    for (size_t i = 0; deleted && i < count; i++) {
        job->passed[job->count] = passed[i];
        job->count += !rt_bitmap_has(deleted, passed[i]);
    }
    return status;
}

/* Testing deleted rows too is faster than leaving them out, but they must not make it fail. */
static ramet_status test_rows(filtering *job, const rt_stretch *rows, ramet_error *err) {
    const rt_bitmap *deleted = job->reader->run->deleted;
    size_t passed = job->count;
    ramet_status status = test_all(job, rows, err);
    if (status != RAMET_INVALID || !deleted) return status;
    job->count = passed;
    rt_stretch live = {rows->run, rows->first, rows->end, 0, {0}};
    status = rt_buffer_array(rows->count, sizeof(uint32_t), &live.rows, err);
    for (size_t i = 0; i < rows->count && status == RAMET_OK; i++) {
        uint32_t row = rt_stretch_row(rows, i);
        if (!rt_bitmap_has(deleted, row)) ((uint32_t *)live.rows.data)[live.count++] = row;
    }
    if (live.count > 0) status = test_all(job, &live, err);
    rt_stretch_release(&live);
    return status;
}

static ramet_status test_stretch(filtering *job, const rt_stretch *stretch, ramet_error *err) {
    if (stretch->rows.data || !job->filter->prunes || job->reader->run->logged) {
        return test_rows(job, stretch, err);
    }
    interval all = {stretch->first, stretch->end};
    ramet_status status = prune(job, all, false, err);
    /* A page index is one more request, which a remote chunk is not worth. */
    if (status == RAMET_OK && job->open.count > 0 &&
        !rt_run_is_remote(job->filter->bases, job->reader->run)) {
        status = prune(job, all, true, err);
    }
    size_t open_rows = 0;
    for (size_t i = 0; i < job->open.count; i++) {
        open_rows += job->open.items[i].end - job->open.items[i].first;
    }
    /* The whole chunk is what other reads will look for in the cache. */
    if (status == RAMET_OK && open_rows > stretch->count / 2) return test_rows(job, stretch, err);
    for (size_t i = 0; i < job->open.count && status == RAMET_OK; i++) {
        interval rows = job->open.items[i];
        status = test_rows(
            job, &(rt_stretch){stretch->run, rows.first, rows.end, rows.end - rows.first, {0}},
            err);
    }
    return status;
}

ramet_status rt_filter_apply(const rt_filter *filter, rt_run_reader *reader, rt_stretch *stretch,
                             ramet_error *err) {
    const rt_bitmap *deleted = reader->run->deleted;
    if (!filter->expr &&
        rt_bitmap_rank(deleted, stretch->first) == rt_bitmap_rank(deleted, stretch->end)) {
        return RAMET_OK;
    }
    rt_buffer passed;
    ramet_status status = rt_buffer_new(stretch->count * sizeof(uint32_t), &passed, err);
    if (status != RAMET_OK) return status;
    filtering job = {.filter = filter, .reader = reader, .passed = (uint32_t *)passed.data};
    if (filter->expr) {
        status = test_stretch(&job, stretch, err);
    } else {
        job.count = rt_bitmap_list_clear(deleted, stretch->first, stretch->end, job.passed);
    }
    rt_stretch_release(stretch);
    stretch->count = status == RAMET_OK ? job.count : 0;
    if (stretch->count > 0 && stretch->count < stretch->end - stretch->first) {
        stretch->rows = rt_buffer_slice(&passed, 0, job.count * sizeof(uint32_t));
    }
    rt_buffer_release(&passed);
    rt_free(job.open.items);
    rt_arena_release(&job.arena);
    return status;
}
