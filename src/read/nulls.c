#include "read/nulls.h"

#include "segment/read.h"

typedef struct {
    const rt_column_def *column;
    rt_pick_list *rows;
    uint64_t count;
    uint32_t part;
    rt_run_reader reader;
} search;

/* Without `values`, every live row is null. */
static ramet_status add_nulls(search *job, uint32_t first, uint32_t end, const rt_column *values,
                              ramet_error *err) {
    if (job->rows && !rt_vec_reserve(job->rows, job->rows->count + (end - first))) {
        return rt_no_memory(err);
    }
    for (uint32_t row = first; row < end; row++) {
        if (values && rt_column_valid(values, row - first)) continue;
        if (rt_bitmap_has(job->reader.run->deleted, row)) continue;
        if (job->rows) job->rows->items[job->rows->count++] = (rt_pick){job->part, row};
        job->count++;
    }
    return RAMET_OK;
}

/* How many rows of a stretch are null, deleted ones too; or -1 if that takes reading them. */
static ramet_status count_unread(search *job, uint32_t first, uint32_t end, int64_t *nulls,
                                 ramet_error *err) {
    rt_arena arena = {0};
    rt_zone *zone = NULL;
    size_t zones = 0;
    ramet_status status =
        rt_run_zones(&job->reader, job->column, first, false, &arena, &zone, &zones, err);
    *nulls = -1;
    if (status == RAMET_OK && zones == 1) {
        if (zone->null_count == 0 || zone->count == end - first) *nulls = zone->null_count;
        if (zone->null_count == (int64_t)zone->count) *nulls = end - first;
    }
    rt_arena_release(&arena);
    return status;
}

static ramet_status search_stretch(search *job, uint32_t first, uint32_t *end, ramet_error *err) {
    const rt_run *run = job->reader.run;
    size_t index;
    *end = run->rows;
    if (run->segment ? !rt_segment_supplier(run->segment, job->column->id, first, &index, end)
                     : !rt_run_has_column(run, job->column->id)) {
        return add_nulls(job, first, *end, NULL, err);
    }
    int64_t nulls = 0;
    ramet_status status =
        rt_run_stretch(&job->reader, &(rt_columns){&job->column, 1, 1}, first, end, err);
    uint32_t deleted = rt_bitmap_rank(run->deleted, *end) - rt_bitmap_rank(run->deleted, first);
    if (status == RAMET_OK && deleted < *end - first) {
        status = count_unread(job, first, *end, &nulls, err);
    }
    if (status != RAMET_OK || nulls == 0) return status;
    if (nulls == *end - first) return add_nulls(job, first, *end, NULL, err);
    if (nulls > 0 && deleted == 0 && !job->rows) {
        job->count += (uint64_t)nulls;
        return RAMET_OK;
    }
    rt_column *values = NULL;
    status = rt_run_read(&job->reader, job->column, first, *end - first, &values, err);
    if (status == RAMET_OK) status = add_nulls(job, first, *end, values, err);
    rt_unref(values);
    return status;
}

ramet_status rt_table_find_nulls(const rt_bases *bases, const rt_table *table,
                                 const rt_column_def *column, rt_pick_list *rows, uint64_t *count,
                                 ramet_error *err) {
    search job = {.column = column, .rows = rows};
    ramet_status status = RAMET_OK;
    for (; job.part < table->runs.count && status == RAMET_OK; job.part++) {
        const rt_run *run = table->runs.items[job.part];
        job.reader = rt_run_reader_of(bases, run);
        job.reader.once = true;
        for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
            status = search_stretch(&job, first, &end, err);
        }
        rt_run_reader_release(&job.reader);
    }
    *count = job.count;
    return status;
}
