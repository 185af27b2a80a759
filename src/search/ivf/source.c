#include "search/ivf/source.h"

#include <math.h>

#include "base/env.h"
#include "base/pool.h"
#include "search/vectors.h"
#include "segment/write.h"

enum { TASK_ROWS = 256 };

static ramet_status read_stretch(const rt_source *source, const rt_source_stretch *stretch,
                                 rt_column **out, ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(source->bases, stretch->run);
    reader.once = true;
    ramet_status status =
        rt_run_read(&reader, source->column, stretch->first, stretch->count, out, err);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status add_run(rt_source *source, const rt_run *run, ramet_error *err) {
    const rt_columns one = {&source->column, 1, 1};
    rt_run_reader reader = rt_run_reader_of(source->bases, run);
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < run->rows && status == RAMET_OK; first = end) {
        end = run->rows;
        status = rt_run_stretch(&reader, &one, first, &end, err);
        rt_source_stretch stretch = {run, first, end - first, source->rows + first};
        if (status == RAMET_OK && !rt_vec_push(&source->stretches, stretch))
            status = rt_no_memory(err);
    }
    rt_run_reader_release(&reader);
    source->rows += run->rows;
    return status;
}

ramet_status rt_source_open(rt_source *source, const rt_run_list *runs, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < runs->count && status == RAMET_OK; i++)
        status = add_run(source, runs->items[i], err);
    const rt_type *type = source->column->field.type;
    if (type->id == RT_FIXED_LIST) source->given = (size_t)type->size;
    for (size_t i = 0; i < source->stretches.count && !source->given && status == RAMET_OK; i++) {
        rt_column *vectors = NULL;
        status = read_stretch(source, &source->stretches.items[i], &vectors, err);
        for (size_t row = 0, size; status == RAMET_OK && row < vectors->length && !source->given;
             row++) {
            if (rt_vector_at(vectors, row, &size)) source->given = size;
        }
        rt_unref(vectors);
    }
    return status;
}

typedef struct {
    const rt_source *source;
    rt_source_fn visit;
    void *context;
    const rt_source_stretch *stretch;
    rt_column *vectors;
} visiting;

static ramet_status visit_rows(void *context, size_t task, ramet_error *err) {
    const visiting *job = context;
    size_t end = RT_MIN((task + 1) * TASK_ROWS, job->stretch->count);
    return job->visit(job->context, job->vectors, task * TASK_ROWS, end, job->stretch->row, err);
}

static ramet_status visit_stretch(void *context, size_t index, ramet_error *err) {
    visiting job = *(const visiting *)context;
    job.stretch += index;
    ramet_status status = read_stretch(job.source, job.stretch, &job.vectors, err);
    size_t tasks = (job.stretch->count + TASK_ROWS - 1) / TASK_ROWS;
    if (status == RAMET_OK) status = rt_parallel(RT_POOL_CPU, tasks, visit_rows, &job, err);
    rt_unref(job.vectors);
    return status;
}

ramet_status rt_source_visit(const rt_source *source, const char *stage, rt_source_fn visit,
                             void *context, ramet_error *err) {
    size_t wave = RT_MAX(source->memory_bytes / 4 / RT_GROUP_BYTES, 2);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < source->stretches.count && status == RAMET_OK; i += wave) {
        visiting job = {source, visit, context, &source->stretches.items[i], NULL};
        status = rt_progress(stage, job.stretch->row, source->rows, err);
        if (status != RAMET_OK) break;
        status = rt_parallel(RT_POOL_CPU, RT_MIN(wave, source->stretches.count - i), visit_stretch,
                             &job, err);
    }
    return status;
}

typedef struct {
    const rt_space *space;
    rt_sample *sample;
} sampling;

/* The same rows give the same sample, and so the same index. */
static uint64_t draw(uint64_t number) { return rt_hash64(&number, sizeof number, 0); }

/* Takes one row of each stride. */
static ramet_status take_rows(void *context, const rt_column *vectors, size_t first, size_t end,
                              uint32_t row, ramet_error *err) {
    (void)err;
    const sampling *job = context;
    rt_sample *sample = job->sample;
    for (size_t i = first, size; i < end; i++) {
        size_t place = (row + i) / sample->stride;
        if ((row + i) % sample->stride != draw(place) % sample->stride) continue;
        const void *numbers = rt_vector_at(vectors, i, &size);
        if (!numbers || size != job->space->given) continue;
        float *out = sample->vectors + place * job->space->dimensions;
        float square = rt_space_load(job->space, numbers, rt_number_of(vectors->type), out);
        if (rt_space_admits(square)) sample->rows[place] = row + (uint32_t)i;
    }
    return RAMET_OK;
}

/* Moves the distinct vectors to the front, in random order. */
static ramet_status shuffle_distinct(rt_sample *sample, size_t places, size_t width, float *spare,
                                     ramet_error *err) {
    size_t bytes = width * sizeof *spare;
    rt_map seen = {0};
    bool stored = true;
    for (size_t i = 0; i < places && stored; i++) {
        uint32_t row = sample->rows[i];
        if (row == UINT32_MAX) continue;
        memcpy(spare, sample->vectors + i * width, bytes);
        uint64_t hash = rt_hash64(spare, bytes, 0);
        bool added = false;
        stored = rt_map_insert(&seen, (rt_bytes){(const uint8_t *)&hash, sizeof hash}, &added);
        if (!added) continue;
        size_t last = sample->count++;
        size_t place = draw(~(uint64_t)last) % sample->count;
        memmove(sample->vectors + last * width, sample->vectors + place * width, bytes);
        memcpy(sample->vectors + place * width, spare, bytes);
        sample->rows[last] = sample->rows[place];
        sample->rows[place] = row;
    }
    rt_map_release(&seen);
    return stored ? RAMET_OK : rt_no_memory(err);
}

static void fit_space(rt_space *space, const rt_sample *sample) {
    float share = 1 / (float)sample->count;
    double square = 0;
    for (size_t row = 0; row < sample->count; row++) {
        const float *vector = sample->vectors + row * space->dimensions;
        for (size_t i = 0; i < space->dimensions; i++) space->mean[i] += vector[i] * share;
        square += rt_dot(vector, vector, space->dimensions) * share;
    }
    space->length = fmaxf((float)sqrt(square), 1e-15F);
}

ramet_status rt_source_sample(const rt_source *source, rt_space *space, size_t most, rt_sample *out,
                              ramet_error *err) {
    size_t stride = (source->rows + most - 1) / most;
    size_t places = (source->rows + stride - 1) / stride;
    size_t width = space->dimensions;
    *out = (rt_sample){.vectors = rt_malloc_array(places + 1, width * sizeof(float)),
                       .rows = rt_malloc_array(places, sizeof *out->rows),
                       .stride = stride};
    if (!out->vectors || !out->rows) return rt_no_memory(err);
    memset(out->rows, 0xff, places * sizeof *out->rows);
    float *spare = out->vectors + places * width;
    ramet_status status =
        rt_source_visit(source, "sample", take_rows, &(sampling){space, out}, err);
    if (status == RAMET_OK) status = shuffle_distinct(out, places, width, spare, err);
    if (status != RAMET_OK || out->count == 0) return status;
    fit_space(space, out);
    for (size_t i = 0; i < out->count; i++) rt_space_place(space, out->vectors + i * width, spare);
    return RAMET_OK;
}

void rt_sample_release(rt_sample *sample) {
    rt_free(sample->vectors);
    rt_free(sample->rows);
    *sample = (rt_sample){0};
}
