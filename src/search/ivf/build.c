/* A sample gives the centres. Then each pass reads all the vectors, and codes and writes those of
 * as many lists as the memory budget holds. The first pass also gives each row its centres. */
#include "search/ivf/build.h"

#include <math.h>

#include "base/env.h"
#include "base/lock.h"
#include "search/exact.h"
#include "search/ivf/centres.h"
#include "search/ivf/file.h"
#include "search/vectors.h"

enum {
    FEWEST_SAMPLED = 64,
    SAMPLED_PER_CENTRE = 40,
    MOST_QUERIES = 1024,
    WAVE_CENTRES = 64, /* Whose lists are made at once. */
    LEAST_PASS_BYTES = 64 << 10,
    NO_VECTOR = UINT16_MAX,
    ODD_VECTOR = UINT16_MAX - 1
};

/* Codes, end to end. Until they are grouped, each has its row twice over, plus 1 if it is a second.
 */
typedef struct {
    uint8_t *bytes;
    size_t count;
} chunk;

typedef struct {
    const rt_source *source;
    rt_ivf_header header;
    rt_centres centres;
    rt_calibration *calibration;
    rt_sorted_writer writer;
    rt_homes *homes; /* Each row's. */
    double seconds;  /* The share of the rows that get a second list: */
    double far;      /* those further than this from their first centre. */
    RT_VEC(rt_centre) list_centres;
    RT_VEC(float) list_offsets;
    /* The centres of this pass, and their rows. */
    size_t first;
    size_t end;
    rt_lock lock; /* Guards the next two. */
    rt_arena codes;
    RT_VEC(chunk) chunks;
    const rt_coded **by_centre;
    size_t *starts; /* In `by_centre`. */
} building;

/* More lists mean fewer rows to look at, but more centres, and more lists that are cut short. */
static size_t centres_for(size_t rows) {
    return RT_MAX(RT_MIN(rows / 128, (size_t)(4 * sqrt((double)rows))), 1);
}

/* Finds how far from its centre a row must be, from some that the centres were not fitted to. */
static ramet_status choose_seconds(building *job, const float *vectors, size_t count,
                                   ramet_error *err) {
    /* A little is kept back for the error of that sample. */
    double share = job->seconds < 1 ? job->seconds - 0.06 : 1;
    job->seconds = RT_MAX(share, 0);
    job->far = share > 0 ? -INFINITY : INFINITY;
    if (share <= 0 || share >= 1) return RAMET_OK;
    rt_scanner scanner = {0};
    rt_ranking near = {0};
    ramet_status status = rt_scanner_start(&scanner, &job->header.space, err);
    if (status == RAMET_OK)
        status = rt_ranking_start(&near, (size_t)((1 - share) * (double)count) + 1, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const float *vector = vectors + i * job->header.space.dimensions;
        rt_ranking_offer(&near, rt_centres_find(&job->centres, &scanner, vector));
    }
    job->far = rt_ranking_bar(&near);
    rt_ranking_release(&near);
    rt_scanner_release(&scanner);
    return status;
}

static ramet_status learn(building *job, bool *enough, ramet_error *err) {
    rt_space *space = &job->header.space;
    size_t most = RT_MIN(centres_for(job->source->rows) * SAMPLED_PER_CENTRE + MOST_QUERIES,
                         job->source->memory_bytes * 2 / 3 / (space->dimensions * sizeof(float)));
    rt_sample sample = {0};
    ramet_status status =
        rt_source_sample(job->source, space, RT_MAX(most, 2 * MOST_QUERIES), &sample, err);
    *enough = sample.count >= FEWEST_SAMPLED;
    /* The queries stay out of the training, which would fit the centres to them. */
    size_t queries = RT_MIN(sample.count / 3, MOST_QUERIES);
    size_t rest = sample.count - queries;
    if (status == RAMET_OK && *enough) {
        status = rt_calibration_new(space, sample.vectors, sample.rows, queries, job->homes,
                                    &job->calibration, err);
    }
    if (status == RAMET_OK && *enough) {
        size_t count = RT_MIN(centres_for(sample.count * sample.stride), rest / 8);
        status = rt_centres_train(space, sample.vectors + queries * space->dimensions, rest, count,
                                  &job->centres, err);
    }
    if (status == RAMET_OK && *enough) status = choose_seconds(job, sample.vectors, queries, err);
    rt_sample_release(&sample);
    return status;
}

static bool is_in_pass(const building *job, size_t centre) {
    return centre >= job->first && centre < job->end;
}

/* `room` is for two vectors, and has the row's first. */
static void find_homes(const building *job, const rt_scanner *scanner, float *room,
                       uint16_t *homes) {
    rt_hit first = rt_centres_find(&job->centres, scanner, room);
    homes[0] = homes[1] = (uint16_t)first.row.part;
    if (first.cost <= job->far) return;
    homes[1] = (uint16_t)rt_centres_find_second(&job->centres, scanner, room, homes[0],
                                                room + job->header.space.dimensions);
}

/* Adds to `out` the row's codes that belong to this pass. `room` is for two vectors. */
static void code_row(const building *job, const rt_column *vectors, size_t index, uint32_t row,
                     rt_scanner *scanner, float *room, chunk *out) {
    const rt_space *space = &job->header.space;
    uint16_t *homes = job->homes[row];
    bool is_new = job->first == 0;
    if (!is_new && !is_in_pass(job, homes[0]) && !is_in_pass(job, homes[1])) return;
    size_t size;
    const void *numbers = rt_vector_at(vectors, index, &size);
    float square = !numbers ? NAN
                   : size != space->given
                       ? INFINITY
                       : rt_space_load(space, numbers, rt_number_of(vectors->type), room);
    if (!rt_space_admits(square)) {
        homes[0] = homes[1] = isnan(square) ? NO_VECTOR : ODD_VECTOR;
        return;
    }
    float *spare = rt_scanner_spare(scanner);
    rt_space_place(space, room, spare);
    if (is_new) find_homes(job, scanner, room, homes);
    for (uint32_t i = 0; i < (homes[0] == homes[1] ? 1 : 2); i++) {
        if (!is_in_pass(job, homes[i])) continue;
        rt_coded *coded =
            (rt_coded *)(out->bytes + out->count++ * rt_coded_bytes(job->header.coding));
        *coded = (rt_coded){.row = 2 * row + i, .offset = rt_space_offset(space, square)};
        float *copy = memcpy(room + space->dimensions, room, space->dimensions * sizeof *room);
        rt_encode(job->header.coding, job->centres.items[homes[i]], copy, spare, coded);
    }
}

static ramet_status keep_codes(building *job, chunk codes, ramet_error *err) {
    size_t bytes = rt_coded_bytes(job->header.coding);
    rt_lock_take(&job->lock);
    chunk kept = {rt_arena_alloc(&job->codes, codes.count, bytes), codes.count};
    bool listed = kept.bytes && rt_vec_push(&job->chunks, kept);
    rt_lock_drop(&job->lock);
    if (!listed) return rt_no_memory(err);
    memcpy(kept.bytes, codes.bytes, codes.count * bytes);
    return RAMET_OK;
}

static ramet_status code_rows(void *context, const rt_column *vectors, size_t first, size_t end,
                              uint32_t row, ramet_error *err) {
    building *job = context;
    rt_scanner scanner = {0};
    float *room = rt_malloc_array(2 * job->header.space.dimensions, sizeof *room);
    chunk codes = {rt_malloc_array(2 * (end - first), rt_coded_bytes(job->header.coding)), 0};
    ramet_status status = room && codes.bytes ? rt_scanner_start(&scanner, &job->header.space, err)
                                              : rt_no_memory(err);
    for (size_t i = first; i < end && status == RAMET_OK; i++)
        code_row(job, vectors, i, row + (uint32_t)i, &scanner, room, &codes);
    if (status == RAMET_OK && codes.count > 0) status = keep_codes(job, codes, err);
    rt_scanner_release(&scanner);
    rt_free(codes.bytes);
    rt_free(room);
    return status;
}

static ramet_status group_rows(building *job, ramet_error *err) {
    size_t *starts = job->starts;
    memset(starts, 0, (job->centres.count + 1) * sizeof *starts);
    for (uint32_t row = 0; row < job->source->rows; row++) {
        const uint16_t *homes = job->homes[row];
        if (is_in_pass(job, homes[0])) starts[homes[0]]++;
        if (is_in_pass(job, homes[1]) && homes[1] != homes[0]) starts[homes[1]]++;
    }
    for (size_t c = job->first; c < job->end; c++) starts[c + 1] += starts[c];
    job->by_centre = rt_malloc_array(starts[job->end], sizeof *job->by_centre);
    if (!job->by_centre) return rt_no_memory(err);
    for (size_t c = 0; c < job->chunks.count; c++) {
        chunk codes = job->chunks.items[c];
        for (size_t i = 0; i < codes.count; i++) {
            rt_coded *coded = (rt_coded *)(codes.bytes + i * rt_coded_bytes(job->header.coding));
            job->by_centre[--starts[job->homes[coded->row / 2][coded->row % 2]]] = coded;
            coded->row /= 2;
        }
    }
    return RAMET_OK;
}

/* The lists of some centres. A centre has several if its rows are very many. */
typedef struct {
    const building *job;
    size_t first;
    struct {
        rt_buf bytes;
        RT_VEC(size_t) ends;
        float offset; /* The mean of its rows'. */
    } made[WAVE_CENTRES];
} wave;

static ramet_status pack_centre(void *context, size_t index, ramet_error *err) {
    wave *work = context;
    const building *job = work->job;
    size_t centre = work->first + index;
    const rt_coded **rows = job->by_centre + job->starts[centre];
    size_t count = job->starts[centre + 1] - job->starts[centre];
    rt_coded_sort(job->header.coding, rows, count);
    for (size_t i = 0; i < count; i++) work->made[index].offset += rows[i]->offset / (float)count;
    rt_buf *out = &work->made[index].bytes;
    for (size_t done = 0; done < count;) {
        done += rt_list_pack(job->header.coding, job->centres.items[centre], rows + done,
                             count - done, out);
        if (out->failed || !rt_vec_push(&work->made[index].ends, out->len))
            return rt_no_memory(err);
    }
    return RAMET_OK;
}

static ramet_status write_wave(building *job, size_t first, size_t count, ramet_error *err) {
    wave work = {.job = job, .first = first};
    RT_VEC(rt_made_list) lists = {0};
    ramet_status status = rt_parallel(RT_POOL_CPU, count, pack_centre, &work, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        for (size_t j = 0, start = 0; j < work.made[i].ends.count && status == RAMET_OK; j++) {
            rt_bytes bytes = {work.made[i].bytes.data + start, work.made[i].ends.items[j] - start};
            start += bytes.len;
            rt_made_list list = {.centre = (uint32_t)(first + i)};
            rt_list_parse(job->header.coding, bytes, &list.list);
            bool noted = rt_vec_push(&lists, list) &&
                         rt_vec_push(&job->list_centres, job->centres.items[first + i]) &&
                         rt_vec_push(&job->list_offsets, work.made[i].offset);
            status = noted ? rt_ivf_add_list(&job->writer, bytes, err) : rt_no_memory(err);
        }
    }
    if (status == RAMET_OK)
        status = rt_calibration_add(job->calibration, lists.items, lists.count, err);
    for (size_t i = 0; i < count; i++) {
        rt_buf_release(&work.made[i].bytes);
        rt_free(work.made[i].ends.items);
    }
    rt_free(lists.items);
    return status;
}

/* The sample tells about how many rows each centre will have. */
static size_t end_of_pass(const building *job) {
    size_t sampled = 1;
    for (size_t c = 0; c < job->centres.count; c++) sampled += job->centres.members[c];
    size_t row_bytes = rt_coded_bytes(job->header.coding) + sizeof(void *);
    double each = (1 + job->seconds) * (double)row_bytes * job->source->rows / (double)sampled;
    double room = 0.75 * (double)RT_MAX(job->source->memory_bytes, LEAST_PASS_BYTES);
    size_t end = job->first;
    do {
        room -= each * (double)job->centres.members[end++];
    } while (end < job->centres.count && room > 0);
    return end;
}

static ramet_status run_pass(building *job, ramet_error *err) {
    job->end = end_of_pass(job);
    ramet_status status = rt_source_visit(job->source, "index", code_rows, job, err);
    if (status == RAMET_OK) status = group_rows(job, err);
    for (size_t c = job->first; c < job->end && status == RAMET_OK; c += WAVE_CENTRES) {
        status = rt_progress("calibrate", c, job->centres.count, err);
        if (status == RAMET_OK)
            status = write_wave(job, c, RT_MIN(job->end - c, WAVE_CENTRES), err);
    }
    rt_free(job->by_centre);
    job->by_centre = NULL;
    job->chunks.count = 0;
    rt_arena_release(&job->codes);
    job->first = job->end;
    return status;
}

static ramet_status finish(building *job, rt_sidecar *out, ramet_error *err) {
    rt_ivf_header *header = &job->header;
    rt_buf odd = {0};
    rt_buf centres = {0};
    rt_buf encoded = {0};
    for (uint32_t row = 0; row < job->source->rows; row++) {
        if (job->homes[row][0] == ODD_VECTOR) rt_put_u32(&odd, row);
    }
    ramet_status status =
        rt_centres_pack(header->space.dimensions, job->list_centres.items, job->list_offsets.items,
                        job->list_centres.count, &centres, err);
    header->odd_rows = rt_buf_bytes(&odd);
    header->centres = rt_buf_bytes(&centres);
    if (status == RAMET_OK)
        status = rt_calibration_finish(job->calibration, header->centres, &header->gaps, err);
    rt_ivf_header_encode(header, &encoded);
    if (status == RAMET_OK && (odd.failed || encoded.failed)) status = rt_no_memory(err);
    if (status == RAMET_OK)
        status = rt_sorted_finish(&job->writer, rt_buf_bytes(&encoded), out, err);
    rt_buf_release(&encoded);
    rt_buf_release(&centres);
    rt_buf_release(&odd);
    return status;
}

static ramet_status write_file(building *job, rt_staging *staging, rt_sidecar *out,
                               ramet_error *err) {
    job->starts = rt_malloc_array(job->centres.count + 1, sizeof *job->starts);
    rt_lock_init(&job->lock, NULL);
    ramet_status status = job->starts
                              ? rt_sorted_start(&job->writer, staging, RT_FILE_INDEX, 0, 0, err)
                              : rt_no_memory(err);
    while (status == RAMET_OK && job->first < job->centres.count) status = run_pass(job, err);
    if (status == RAMET_OK) status = finish(job, out, err);
    rt_lock_destroy(&job->lock);
    rt_sorted_release(&job->writer);
    rt_free(job->list_centres.items);
    rt_free(job->list_offsets.items);
    rt_free(job->starts);
    rt_free(job->chunks.items);
    return status;
}

ramet_status rt_ivf_build(const rt_source *source, ramet_metric metric, rt_staging *staging,
                          rt_sidecar *out, bool *written, ramet_error *err) {
    *written = false;
    if (source->given == 0 || source->given > RT_MAX_INDEX_DIMENSIONS) return RAMET_OK;
    building job = {.source = source, .header.rows = source->rows};
    const rt_kernel *kernel = NULL;
    ramet_status status = rt_kernel_choose(&kernel, err);
    if (status == RAMET_OK)
        status = rt_space_start(&job.header.space, kernel, metric, source->given, err);
    size_t row_bytes = source->given * rt_number_bytes(rt_number_of(source->column->field.type));
    job.header.coding = rt_coding_for(job.header.space.dimensions, row_bytes, &job.seconds);
    job.homes = rt_malloc_array(source->rows, sizeof *job.homes);
    if (status == RAMET_OK && !job.homes) status = rt_no_memory(err);
    if (status == RAMET_OK) status = learn(&job, written, err);
    if (status == RAMET_OK && *written) status = write_file(&job, staging, out, err);
    rt_unref(job.calibration);
    rt_free(job.homes);
    rt_centres_release(&job.centres);
    rt_space_release(&job.header.space);
    return status;
}
