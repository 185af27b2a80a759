#include "arrow/lookahead.h"

ramet_status rt_lookahead_fill(rt_lookahead *stream, size_t max_rows, size_t max_bytes,
                               ramet_error *err) {
    size_t rows = 0;
    size_t bytes = 0;
    while (stream->count < RT_COUNT(stream->batches) && rows <= max_rows && bytes <= max_bytes) {
        rt_column *batch = NULL;
        ramet_status status = stream->source->next(stream->source, &batch, err);
        if (status != RAMET_OK) return status;
        stream->whole = !batch;
        if (!batch) break;
        stream->batches[stream->count++] = batch;
        rows += batch->length;
        bytes += rt_column_bytes(batch);
    }
    return RAMET_OK;
}

static ramet_status next_batch(rt_stream *view, rt_column **batch, ramet_error *err) {
    rt_lookahead *stream = (rt_lookahead *)view;
    if (stream->given == stream->count) {
        *batch = NULL;
        return stream->whole ? RAMET_OK : stream->source->next(stream->source, batch, err);
    }
    rt_column **kept = &stream->batches[stream->given++];
    *batch = stream->whole ? rt_ref(*kept) : *kept;
    if (!stream->whole) *kept = NULL;
    return RAMET_OK;
}

rt_stream *rt_lookahead_start(rt_lookahead *stream) {
    stream->view.schema = stream->source->schema;
    stream->view.next = next_batch;
    stream->given = 0;
    return &stream->view;
}

void rt_lookahead_release(rt_lookahead *stream) {
    for (size_t i = 0; i < stream->count; i++) rt_unref(stream->batches[i]);
    rt_unref(stream->source);
}
