#include "search/ivf/centres.h"

#include <math.h>

#include "base/env.h"
#include "base/pool.h"

enum { TASK_ROWS = 256, CENTRE_BITS = 4 };

static void expand(rt_centre centre, size_t dimensions, float *out) {
    for (size_t i = 0; i < dimensions; i++) out[i] = centre.scale * (float)centre.numbers[i];
}

ramet_status rt_centres_pack(size_t dimensions, const rt_centre *centres, const float *offsets,
                             size_t count, rt_buf *out, ramet_error *err) {
    const rt_coding coding = {dimensions, CENTRE_BITS};
    uint8_t *codes = rt_malloc_array(count, rt_coded_bytes(coding));
    const rt_coded **order = rt_malloc_array(count, sizeof *order);
    float *room = rt_calloc(3 * dimensions, sizeof *room);
    const rt_centre origin = {0, (const int8_t *)room};
    bool ready = codes && order && room;
    for (size_t i = 0; ready && i < count; i++) {
        rt_coded *coded = (rt_coded *)(codes + i * rt_coded_bytes(coding));
        *coded = (rt_coded){.row = (uint32_t)i, .offset = offsets ? offsets[i] : 0};
        expand(centres[i], dimensions, room + dimensions);
        rt_encode(coding, origin, room + dimensions, room + 2 * dimensions, coded);
        order[i] = coded;
    }
    for (size_t done = 0; ready && done < count && !out->failed;) {
        size_t start = out->len;
        rt_put_u32(out, 0);
        done += rt_list_pack(coding, origin, order + done, count - done, out);
        if (!out->failed) rt_store32(out->data + start, (uint32_t)(out->len - start - 4));
    }
    rt_free(room);
    rt_free(order);
    rt_free(codes);
    return ready ? rt_buf_status(out, err) : rt_no_memory(err);
}

bool rt_centres_parse(size_t dimensions, rt_in *in, rt_list *piece) {
    if (in->len == 0) return false;
    rt_bytes bytes = rt_get(in, rt_get_u32(in));
    if (!rt_list_parse((rt_coding){dimensions, CENTRE_BITS}, bytes, piece)) rt_in_fail(in);
    return !in->failed;
}

static void keep_nearest(rt_scanner *scanner, const rt_list *list, uint32_t slot, float distance,
                         float error) {
    (void)error;
    if (distance >= scanner->bar) return;
    uint32_t first;
    uint32_t end;
    rt_list_slot(list, slot, &first, &end);
    scanner->bar = distance;
    ((rt_centre_finder *)scanner)->best = rt_list_row(list, first);
}

uint32_t rt_centres_find(const rt_centres *centres, rt_centre_finder *finder, const float *vector) {
    rt_scanner *scanner = &finder->scanner;
    scanner->query = vector;
    scanner->bar = INFINITY;
    scanner->caution = 1.5F;
    scanner->offer = keep_nearest;
    finder->best = 0;
    rt_in in = rt_in_of(rt_buf_bytes(&centres->packed));
    for (rt_list piece; rt_centres_parse(scanner->aim.dimensions, &in, &piece);) {
        rt_list_scan(&piece, NULL, scanner);
    }
    return finder->best;
}

typedef struct {
    const rt_space *space;
    const float *sample;
    size_t rows; /* Of this round. */
    rt_centres *centres;
    uint32_t *nearest;
    float *sums;
} training;

static ramet_status assign(void *context, size_t task, ramet_error *err) {
    const training *job = context;
    rt_centre_finder finder = {0};
    ramet_status status = rt_scanner_start(&finder.scanner, job->space, err);
    size_t end = RT_MIN((task + 1) * TASK_ROWS, job->rows);
    for (size_t row = task * TASK_ROWS; row < end && status == RAMET_OK; row++) {
        const float *vector = job->sample + row * job->space->dimensions;
        job->nearest[row] = rt_centres_find(job->centres, &finder, vector);
    }
    rt_scanner_release(&finder.scanner);
    return status;
}

/* Moves each centre to the mean of its members. One without any starts again at some row. */
static ramet_status move_centres(const training *job, size_t restart, size_t sample_rows,
                                 ramet_error *err) {
    size_t width = job->space->dimensions;
    rt_centres *centres = job->centres;
    memset(job->sums, 0, centres->count * width * sizeof *job->sums);
    memset(centres->members, 0, centres->count * sizeof *centres->members);
    for (size_t row = 0; row < job->rows; row++) {
        float *sum = job->sums + job->nearest[row] * width;
        for (size_t i = 0; i < width; i++) sum[i] += job->sample[row * width + i];
        centres->members[job->nearest[row]]++;
    }
    for (size_t c = 0; c < centres->count; c++) {
        size_t members = centres->members[c];
        const float *from =
            members ? job->sums + c * width : job->sample + (restart + c) % sample_rows * width;
        centres->items[c] = rt_centre_of(from, width, centres->numbers + c * width);
        centres->items[c].scale /= (float)RT_MAX(members, 1);
    }
    centres->packed.len = 0;
    return rt_centres_pack(width, centres->items, NULL, centres->count, &centres->packed, err);
}

ramet_status rt_centres_train(const rt_space *space, const float *sample, size_t rows, size_t count,
                              rt_centres *out, ramet_error *err) {
    /* The early rounds move the centres far, so a part of the sample serves them. */
    static const size_t quarters[] = {0, 1, 2, 2, 4, 4, 4};
    *out = (rt_centres){.count = count,
                        .items = rt_malloc_array(count, sizeof *out->items),
                        .numbers = rt_malloc_array(count, space->dimensions),
                        .members = rt_malloc_array(count, sizeof *out->members)};
    training job = {.space = space,
                    .sample = sample,
                    .centres = out,
                    .nearest = rt_malloc_array(rows, sizeof *job.nearest),
                    .sums = rt_malloc_array(count * space->dimensions, sizeof *job.sums)};
    bool ready = out->items && out->numbers && out->members && job.nearest && job.sums;
    ramet_status status = ready ? RAMET_OK : rt_no_memory(err);
    for (size_t round = 0; round < RT_COUNT(quarters) && status == RAMET_OK; round++) {
        job.rows = rows * quarters[round] / 4;
        status = rt_progress("train", round, RT_COUNT(quarters), err);
        if (status != RAMET_OK) break;
        status =
            rt_parallel(RT_POOL_CPU, (job.rows + TASK_ROWS - 1) / TASK_ROWS, assign, &job, err);
        if (status == RAMET_OK)
            status = move_centres(&job, rows - count + round * count, rows, err);
    }
    rt_free(job.sums);
    rt_free(job.nearest);
    return status;
}

void rt_centres_release(rt_centres *centres) {
    rt_free(centres->items);
    rt_free(centres->numbers);
    rt_free(centres->members);
    rt_buf_release(&centres->packed);
}
