#include "write/cursor.h"

ramet_status rt_batch_cursor_peek(rt_batch_cursor *cursor, size_t *count, ramet_error *err) {
    if (!cursor->stream) return RAMET_OK;
    while (!cursor->batch) {
        ramet_status status = cursor->stream->next(cursor->stream, &cursor->batch, err);
        if (status != RAMET_OK) return status;
        if (!cursor->batch) return rt_fail(err, RAMET_CORRUPT, "there are fewer values than rows");
    }
    *count = RT_MIN(*count, cursor->batch->length - cursor->done);
    return RAMET_OK;
}

ramet_status rt_batch_cursor_look(const rt_batch_cursor *cursor, size_t count, rt_column **out,
                                  ramet_error *err) {
    if (!cursor->stream) return RAMET_OK;
    if (count < cursor->batch->length) {
        return rt_column_slice(cursor->batch, cursor->done, count, out, err);
    }
    *out = rt_ref(cursor->batch);
    return RAMET_OK;
}

void rt_batch_cursor_skip(rt_batch_cursor *cursor, size_t count) {
    cursor->done += count;
    if (cursor->stream && cursor->done < cursor->batch->length) return;
    rt_unref(cursor->batch);
    *cursor = (rt_batch_cursor){.stream = cursor->stream};
}

ramet_status rt_batch_cursor_take(rt_batch_cursor *cursor, size_t count, rt_column **out,
                                  ramet_error *err) {
    ramet_status status = rt_batch_cursor_look(cursor, count, out, err);
    if (status == RAMET_OK) rt_batch_cursor_skip(cursor, count);
    return status;
}

void rt_batch_cursor_release(rt_batch_cursor *cursor) {
    rt_unref(cursor->batch);
    rt_unref(cursor->stream);
    *cursor = (rt_batch_cursor){0};
}

ramet_status rt_batch_of(const rt_column_def *column, const rt_column *values, rt_column **out,
                         ramet_error *err) {
    rt_field field = rt_stored_field(column);
    const rt_type *type = NULL;
    ramet_status status = rt_struct_type(&field, 1, &type, err);
    if (status == RAMET_OK) status = rt_column_new(type, values->length, out, err);
    if (status == RAMET_OK) (*out)->children[0] = rt_ref(values);
    rt_unref(type);
    return status;
}

ramet_status rt_values_trim(rt_column **values, size_t width, ramet_error *err) {
    size_t length = SIZE_MAX;
    for (size_t i = 0; i < width; i++) length = RT_MIN(length, values[i]->length);
    for (size_t i = 0; i < width; i++) {
        rt_column *longer = values[i];
        if (longer->length == length) continue;
        ramet_status status = rt_column_slice(longer, 0, length, &values[i], err);
        if (status != RAMET_OK) return status;
        rt_unref(longer);
    }
    return RAMET_OK;
}

void rt_values_clear(rt_column **values, size_t width) {
    for (size_t i = 0; values && i < width; i++) {
        rt_unref(values[i]);
        values[i] = NULL;
    }
}
