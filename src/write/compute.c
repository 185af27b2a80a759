#include "write/compute.h"

#include "read/scan.h"
#include "segment/write.h"

/* The read of a batch, and of its payloads, on another thread. */
typedef struct rt_reading {
    rt_task task;
    rt_stream *stream;
    bool awaited;
    rt_column *batch;
    ramet_status status;
    ramet_error err;
} reading;

ramet_status rt_computer_open(rt_computer *computer, rt_function function, rt_rows rows,
                              const rt_columns *inputs, ramet_error *err) {
    *computer = (rt_computer){.function = function, .left = rows.count};
    rt_stream *stored = NULL;
    ramet_status status = rt_table_gather_lazily(rows.bases, rows.table, inputs, rows.picks,
                                                 rows.count, &stored, err);
    if (status != RAMET_OK) return status;
    return rt_stream_resolve(stored, rows.bases, inputs, &computer->inputs.stream, err);
}

void rt_computer_release(rt_computer *computer) {
    if (!computer->ahead || computer->ahead->awaited || rt_task_cancel(&computer->ahead->task)) {
        if (computer->ahead) rt_unref(computer->ahead->batch);
        rt_free(computer->ahead);
        rt_batch_cursor_release(&computer->inputs);
    }
    *computer = (rt_computer){0};
}

static void read_batch(rt_task *task) {
    reading *job = (reading *)task;
    job->status = job->stream->next(job->stream, &job->batch, &job->err);
}

static size_t count_at_hand(const rt_computer *computer) {
    const rt_batch_cursor *inputs = &computer->inputs;
    return inputs->batch ? inputs->batch->length - inputs->done : 0;
}

static ramet_status read_ahead(rt_computer *computer, ramet_error *err) {
    if (computer->ahead || computer->left == count_at_hand(computer)) return RAMET_OK;
    computer->ahead = rt_calloc(1, sizeof *computer->ahead);
    if (!computer->ahead) return rt_no_memory(err);
    computer->ahead->task.run = read_batch;
    computer->ahead->stream = computer->inputs.stream;
    rt_task_start(&computer->ahead->task, RT_POOL_IO);
    return RAMET_OK;
}

static ramet_status await_batch(reading *job, ramet_error *err) {
    if (!job->awaited && !rt_task_wait(&job->task)) {
        return rt_fail(err, RAMET_INVALID,
                       "a write that was under way at a fork() cannot go on in the child");
    }
    job->awaited = true;
    return job->status == RAMET_OK ? RAMET_OK : rt_fail(err, job->status, "%s", job->err.message);
}

/* Puts the batch that was read ahead behind the rows at hand, unless they do not fit together. */
static ramet_status take_ahead(rt_computer *computer, ramet_error *err) {
    rt_batch_cursor *inputs = &computer->inputs;
    size_t at_hand = count_at_hand(computer);
    ramet_status status = await_batch(computer->ahead, err);
    if (status != RAMET_OK) return status;
    rt_column *parts[] = {NULL, computer->ahead->batch};
    rt_column *joined = at_hand ? NULL : rt_ref(parts[1]);
    if (at_hand) status = rt_column_slice(inputs->batch, inputs->done, at_hand, &parts[0], err);
    if (at_hand && status == RAMET_OK) status = rt_column_concat(parts, 2, &joined, err);
    if (status == RAMET_OK && joined->length > at_hand) {
        rt_unref(inputs->batch);
        *inputs = (rt_batch_cursor){.stream = inputs->stream, .batch = rt_ref(joined)};
        rt_unref(computer->ahead->batch);
        rt_free(computer->ahead);
        computer->ahead = NULL;
    }
    rt_unref(joined);
    rt_unref(parts[0]);
    return status;
}

/* Reads until `rows` are at hand, or as many as a batch can hold. */
static ramet_status top_up(rt_computer *computer, size_t rows, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t before = SIZE_MAX, at_hand; status == RAMET_OK; before = at_hand) {
        const rt_column *batch = computer->inputs.batch;
        at_hand = count_at_hand(computer);
        if (at_hand == before || at_hand >= RT_MIN(rows, computer->left) ||
            (batch && rt_column_bytes(batch) / batch->length * at_hand > RT_GROUP_BYTES / 2)) {
            break;
        }
        status = read_ahead(computer, err);
        if (status == RAMET_OK) status = take_ahead(computer, err);
    }
    return status;
}

/* The copy is for a function that uses its memory again. */
static ramet_status import_result(struct ArrowSchema *type, struct ArrowArray *values, size_t rows,
                                  rt_field *field, rt_column **out, ramet_error *err) {
    if (!type->release || !values->release) {
        return rt_fail(err, RAMET_INVALID, "the function gave no values");
    }
    rt_column *shared = NULL;
    ramet_status status = rt_field_import(type, field, err);
    if (status == RAMET_OK) status = rt_column_import(field->type, values, &shared, err);
    if (status == RAMET_OK && shared->length != rows) {
        status = rt_fail(err, RAMET_INVALID, "the function gave %zu values for %zu rows",
                         shared->length, rows);
    }
    if (status == RAMET_OK) status = rt_column_copy(shared, out, err);
    rt_unref(shared);
    return status;
}

static ramet_status call(const rt_computer *computer, const rt_column *batch, rt_field *field,
                         rt_column **out, ramet_error *err) {
    struct ArrowSchema schemas[2] = {{0}};
    struct ArrowArray arrays[2] = {{0}};
    ramet_error cause = {"the function gave no message"};
    ramet_status status = rt_field_export(&computer->inputs.stream->schema, &schemas[0], err);
    if (status == RAMET_OK) status = rt_column_export(batch, &arrays[0], err);
    if (status != RAMET_OK) {
        if (schemas[0].release) schemas[0].release(&schemas[0]);
        return status;
    }
    status = computer->function.call(computer->function.context, &schemas[0], &arrays[0],
                                     &schemas[1], &arrays[1], &cause);
    if (status != RAMET_OK) return rt_fail(err, status, "%s", cause.message);
    status = import_result(&schemas[1], &arrays[1], batch->length, field, out, err);
    if (arrays[1].release) arrays[1].release(&arrays[1]);
    if (schemas[1].release) schemas[1].release(&schemas[1]);
    return status;
}

ramet_status rt_computer_next(rt_computer *computer, rt_field *field, rt_column **out,
                              ramet_error *err) {
    size_t rows = computer->function.batch_rows;
    size_t count = rows ? rows : SIZE_MAX;
    rt_column *batch = NULL;
    ramet_status status = top_up(computer, rows ? rows : 1, err);
    if (status == RAMET_OK) status = rt_batch_cursor_peek(&computer->inputs, &count, err);
    if (status == RAMET_OK) status = rt_batch_cursor_take(&computer->inputs, count, &batch, err);
    if (status != RAMET_OK) return status;
    computer->left -= count;
    status = read_ahead(computer, err);
    if (status == RAMET_OK) status = call(computer, batch, field, out, err);
    rt_unref(batch);
    return status;
}
