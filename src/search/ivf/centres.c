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

typedef struct {
    rt_scanner scanner;
    rt_ranking *nearest;
    size_t count;
    uint32_t except;
} finder;

static void keep_nearest(rt_scanner *scanner, const rt_list *list, uint32_t slot, float distance,
                         float error) {
    const finder *self = (finder *)scanner;
    (void)error;
    if (!(distance < scanner->bar)) return;
    uint32_t place;
    uint32_t end;
    for (rt_list_slot(list, slot, &place, &end); place < end; place++) {
        uint32_t centre = rt_list_row(list, place);
        if (centre < self->count && centre != self->except)
            rt_ranking_offer(self->nearest, (rt_hit){distance, {centre, 0}});
    }
    scanner->bar = (float)rt_ranking_bar(self->nearest);
}

static void scan_centres(rt_bytes packed, finder self, const float *vector) {
    self.scanner.query = vector;
    self.scanner.bar = INFINITY;
    self.scanner.caution = 1.5F;
    self.scanner.offer = keep_nearest;
    rt_in in = rt_in_of(packed);
    for (rt_list piece; rt_centres_parse(self.scanner.aim.dimensions, &in, &piece);)
        rt_list_scan(&piece, NULL, &self.scanner);
}

void rt_centres_rank(rt_bytes packed, size_t count, const rt_scanner *scanner, const float *vector,
                     rt_ranking *nearest) {
    nearest->count = 0;
    scan_centres(packed, (finder){*scanner, nearest, count, UINT32_MAX}, vector);
    rt_ranking_sort(nearest);
}

static rt_hit find_except(const rt_centres *centres, const rt_scanner *scanner, const float *vector,
                          uint32_t except) {
    rt_hit best = {0};
    rt_ranking nearest = {&best, 0, 1};
    scan_centres(rt_buf_bytes(&centres->packed),
                 (finder){*scanner, &nearest, centres->count, except}, vector);
    return best;
}

rt_hit rt_centres_find(const rt_centres *centres, const rt_scanner *scanner, const float *vector) {
    return find_except(centres, scanner, vector, UINT32_MAX);
}

uint32_t rt_centres_find_second(const rt_centres *centres, const rt_scanner *scanner,
                                const float *vector, uint32_t first, float *spare) {
    size_t width = scanner->aim.dimensions;
    expand(centres->items[first], width, spare);
    for (size_t i = 0; i < width; i++) spare[i] = vector[i] + 0.9F * (vector[i] - spare[i]);
    return find_except(centres, scanner, spare, first).row.part;
}

typedef struct {
    const rt_space *space;
    const float *sample;
    size_t rows; /* Of this round. */
    rt_centres *centres;
    uint32_t *nearest;
    float *sums; /* For each centre, and room for one more. */
} training;

static ramet_status assign(void *context, size_t task, ramet_error *err) {
    const training *job = context;
    rt_scanner scanner = {0};
    ramet_status status = rt_scanner_start(&scanner, job->space, err);
    size_t end = RT_MIN((task + 1) * TASK_ROWS, job->rows);
    for (size_t row = task * TASK_ROWS; row < end && status == RAMET_OK; row++) {
        const float *vector = job->sample + row * job->space->dimensions;
        job->nearest[row] = rt_centres_find(job->centres, &scanner, vector).row.part;
    }
    rt_scanner_release(&scanner);
    return status;
}

/* A centre just beside that of a row, which it will split. At first, it is the row itself. */
static const float *start_at(const training *job, size_t row) {
    size_t width = job->space->dimensions;
    const float *vector = job->sample + row * width;
    if (job->rows == 0) return vector;
    const float *sum = job->sums + job->nearest[row] * width;
    float share = 0.9F / (float)job->centres->members[job->nearest[row]];
    float *out = job->sums + job->centres->count * width;
    for (size_t i = 0; i < width; i++) out[i] = share * sum[i] + 0.1F * vector[i];
    return out;
}

/* Moves each centre to the mean of its members. One with fewer than `fewest` starts again. */
static ramet_status move_centres(const training *job, size_t restart, size_t fewest,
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
        bool stays = members >= fewest;
        const float *from = stays ? job->sums + c * width
                                  : start_at(job, job->rows ? (restart + c) % job->rows : c);
        centres->items[c] = rt_centre_of(from, width, centres->numbers + c * width);
        if (stays) centres->items[c].scale /= (float)members;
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
                    .sums = rt_malloc_array((count + 1) * space->dimensions, sizeof *job.sums)};
    bool ready = out->items && out->numbers && out->members && job.nearest && job.sums;
    ramet_status status = ready ? RAMET_OK : rt_no_memory(err);
    for (size_t round = 0; round < RT_COUNT(quarters) && status == RAMET_OK; round++) {
        job.rows = rows * quarters[round] / 4;
        status = rt_progress("train", round, RT_COUNT(quarters), err);
        if (status != RAMET_OK) break;
        status =
            rt_parallel(RT_POOL_CPU, (job.rows + TASK_ROWS - 1) / TASK_ROWS, assign, &job, err);
        size_t fewest = round + 2 < RT_COUNT(quarters) ? 2 + job.rows / count / 8 : 1;
        if (status == RAMET_OK) status = move_centres(&job, round * count, fewest, err);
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
