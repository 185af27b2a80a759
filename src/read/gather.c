/* Fetching rows in any order: sort them, take each stretch's once, and put them back in order. */
#include <stdlib.h>

#include "arrow/shape.h"
#include "read/lookup.h"
#include "segment/read.h"

/* The wanted rows of one stretch. */
typedef struct {
    const rt_run *run;
    size_t first; /* In `rows`. */
    size_t count;
} piece;

typedef struct {
    rt_stream stream;
    size_t width;
    size_t part_count; /* One for each piece, then one for the defaults if they are needed. */
    rt_column **parts; /* Column by column. */
    rt_pick *picks;    /* Into the parts. */
    size_t count;
    size_t done;
    bool in_order; /* There is one part, and it is the result. */
} gathered;

typedef struct {
    gathered *result;
    const rt_bases *bases;
    const rt_columns *columns;
    rt_gather_bound *bound;
    rt_row_list rows;
    RT_VEC(piece) pieces;
    bool remote; /* Some piece is. */
} fetching;

typedef struct {
    uint64_t place; /* The run, then the row. */
    size_t index;
} request;

static int compare_requests(const void *a, const void *b) {
    uint64_t left = ((const request *)a)->place;
    uint64_t right = ((const request *)b)->place;
    return (left > right) - (left < right);
}

static ramet_status cut_pieces(fetching *job, const rt_table *table, const request *requests,
                               size_t count, ramet_error *err) {
    if (!rt_vec_reserve(&job->rows, count)) return rt_no_memory(err);
    rt_run_reader reader = {0};
    uint32_t end = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count; i++) {
        const rt_run *run = table->runs.items[requests[i].place >> 32];
        uint32_t row = (uint32_t)requests[i].place;
        if (i == 0 || run != reader.run) {
            rt_run_reader_release(&reader);
            reader = rt_run_reader_of(job->bases, run);
            job->remote |= rt_run_is_remote(job->bases, run);
            end = 0;
        }
        if (row >= end) {
            end = run->rows;
            if (count > 1) status = rt_run_stretch(&reader, job->columns, row, &end, err);
            if (status == RAMET_OK &&
                !rt_vec_push(&job->pieces, (piece){run, job->rows.count, 0})) {
                status = rt_no_memory(err);
            }
            if (status != RAMET_OK) break;
        }
        piece *last = &job->pieces.items[job->pieces.count - 1];
        if (i == 0 || requests[i].place != requests[i - 1].place) {
            job->rows.items[job->rows.count++] = row;
            last->count++;
        }
        job->result->picks[requests[i].index] =
            (rt_pick){(uint32_t)job->pieces.count - 1, (uint32_t)last->count - 1};
    }
    rt_run_reader_release(&reader);
    return status;
}

/* Sets `absent` to how many picks are null. */
static ramet_status plan_pieces(fetching *job, const rt_table *table, const rt_pick *picks,
                                size_t *absent, ramet_error *err) {
    gathered *result = job->result;
    request *requests = rt_malloc_array(result->count, sizeof *requests);
    if (!requests) return rt_no_memory(err);
    size_t count = 0;
    bool sorted = true;
    for (size_t i = 0; i < result->count; i++) {
        result->picks[i] = picks[i];
        if (picks[i].part == RT_NO_PART) continue;
        requests[count] = (request){(uint64_t)picks[i].part << 32 | picks[i].row, i};
        sorted = sorted && (count == 0 || requests[count - 1].place < requests[count].place);
        count++;
    }
    if (!sorted) qsort(requests, count, sizeof *requests, compare_requests);
    ramet_status status = cut_pieces(job, table, requests, count, err);
    *absent = result->count - count;
    result->in_order = sorted && *absent == 0 && job->pieces.count == 1;
    rt_free(requests);
    return status;
}

static ramet_status take_part(void *context, size_t index, ramet_error *err) {
    const fetching *job = context;
    size_t column = index % job->columns->count;
    size_t part = index / job->columns->count;
    const piece *wanted = &job->pieces.items[part];
    if (job->bound->bytes > job->bound->limit) return RAMET_OK;
    rt_run_reader reader = rt_run_reader_of(job->bases, wanted->run);
    reader.once = job->bound->once;
    rt_column **out = &job->result->parts[column * job->result->part_count + part];
    ramet_status status = rt_run_take(&reader, job->columns->items[column],
                                      job->rows.items + wanted->first, wanted->count, out, err);
    if (status == RAMET_OK) job->bound->bytes += rt_column_bytes(*out);
    rt_run_reader_release(&reader);
    return status;
}

static ramet_status add_defaults(gathered *result, const rt_columns *columns, ramet_error *err) {
    size_t part = result->part_count - 1;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        rt_field field = rt_stored_field(columns->items[i]);
        status = rt_shape(NULL, 1, &field, columns->items[i]->fallback,
                          &result->parts[i * result->part_count + part], err);
    }
    for (size_t i = 0; i < result->count; i++) {
        if (result->picks[i].part == RT_NO_PART) result->picks[i] = (rt_pick){(uint32_t)part, 0};
    }
    return status;
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    gathered *self = (gathered *)stream;
    const rt_type *type = stream->schema.type;
    size_t count = self->count - self->done;
    rt_column *batch = NULL;
    ramet_status status = count ? rt_column_new(type, count, &batch, err) : RAMET_OK;
    for (size_t i = 0; batch && i < self->width && status == RAMET_OK; i++) {
        rt_column **child = &batch->children[i];
        if (self->in_order) {
            *child = rt_ref(self->parts[i]);
            continue;
        }
        status =
            rt_column_gather(type->children[i].type, self->parts + i * self->part_count,
                             self->part_count, self->picks + self->done, batch->length, child, err);
        if (status == RAMET_OK) batch->length = (*child)->length;
    }
    /* A column that ran out of offsets has cut the batch short. */
    for (size_t i = 0; batch && i < self->width && status == RAMET_OK; i++) {
        rt_column *longer = batch->children[i];
        if (longer->length == batch->length) continue;
        status = rt_column_slice(longer, 0, batch->length, &batch->children[i], err);
        if (status == RAMET_OK) rt_unref(longer);
    }
    if (status == RAMET_OK) {
        self->done += batch ? batch->length : 0;
        *out = rt_ref(batch);
    }
    rt_unref(batch);
    return status;
}

static void destroy_gathered(void *object) {
    gathered *self = object;
    rt_unref_array(self->parts, self->width * self->part_count);
    rt_free(self->picks);
    rt_field_release(&self->stream.schema);
}

static ramet_status allow_nulls(rt_field *schema, ramet_error *err) {
    const rt_type *strict = schema->type;
    rt_field *fields = rt_memdup(strict->children, strict->child_count * sizeof *fields);
    if (!fields) return rt_no_memory(err);
    for (size_t i = 0; i < strict->child_count; i++) fields[i].nullable = true;
    ramet_status status = rt_struct_type(fields, strict->child_count, &schema->type, err);
    if (status == RAMET_OK) rt_unref(strict);
    rt_free(fields);
    return status;
}

/* Below this many values, waking another thread costs more than it saves. */
enum { PARALLEL_VALUES = 128 };

static ramet_status gather(const rt_bases *bases, const rt_table *table, const rt_columns *columns,
                           const rt_pick *picks, size_t count, bool absent_is_null,
                           rt_gather_bound *bound, rt_stream **out, ramet_error *err) {
    gathered *result = rt_object_new(sizeof *result, destroy_gathered);
    if (!result) return rt_no_memory(err);
    result->stream.next = next_batch;
    result->width = columns->count;
    result->count = count;
    result->picks = rt_malloc_array(count, sizeof *picks);
    fetching job = {.result = result, .bases = bases, .columns = columns, .bound = bound};
    size_t absent = 0;
    ramet_status status =
        result->picks ? plan_pieces(&job, table, picks, &absent, err) : rt_no_memory(err);
    if (status == RAMET_OK) {
        status = rt_columns_field(columns, table->schema, true, &result->stream.schema, err);
    }
    if (status == RAMET_OK && absent_is_null) status = allow_nulls(&result->stream.schema, err);
    bool defaults = absent > 0 && !absent_is_null;
    result->part_count = job.pieces.count + defaults;
    result->parts = rt_calloc(result->width * result->part_count, sizeof *result->parts);
    if (status == RAMET_OK && !result->parts) status = rt_no_memory(err);
    if (status == RAMET_OK && defaults) status = add_defaults(result, columns, err);
    if (status == RAMET_OK) {
        bool few = job.rows.count * columns->count < PARALLEL_VALUES;
        status = rt_parallel(job.remote ? RT_POOL_IO
                             : few      ? RT_POOL_NONE
                                        : RT_POOL_CPU,
                             job.pieces.count * columns->count, take_part, &job, err);
    }
    if (status == RAMET_OK) *out = bound->bytes > bound->limit ? NULL : rt_ref(result);
    rt_free(job.pieces.items);
    rt_free(job.rows.items);
    rt_unref(result);
    return status;
}

ramet_status rt_table_gather(const rt_bases *bases, const rt_table *table,
                             const rt_columns *columns, const rt_pick *picks, size_t count,
                             bool absent_is_null, rt_stream **out, ramet_error *err) {
    rt_gather_bound none = {.limit = SIZE_MAX};
    return gather(bases, table, columns, picks, count, absent_is_null, &none, out, err);
}

ramet_status rt_table_gather_within(const rt_bases *bases, const rt_table *table,
                                    const rt_columns *columns, const rt_pick *picks, size_t count,
                                    rt_gather_bound *bound, rt_stream **out, ramet_error *err) {
    return gather(bases, table, columns, picks, count, false, bound, out, err);
}
