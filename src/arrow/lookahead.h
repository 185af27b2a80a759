/* A stream whose first batches may be read early. If those are all, it can be read again. */
#ifndef RT_ARROW_LOOKAHEAD_H
#define RT_ARROW_LOOKAHEAD_H

#include "arrow/bridge.h"

/* It starts zeroed but for `source`, which it owns. */
typedef struct {
    rt_stream view;
    rt_stream *source;
    rt_column *batches[16];
    size_t count;
    size_t given;
    bool whole; /* The source has ended. */
} rt_lookahead;

/* Reads until the source ends, or has given more than `max_rows` or `max_bytes`. */
ramet_status rt_lookahead_fill(rt_lookahead *stream, size_t max_rows, size_t max_bytes,
                               ramet_error *err);
/* The stream from its start, borrowed. Only one that is `whole` may be started twice. */
rt_stream *rt_lookahead_start(rt_lookahead *stream);
void rt_lookahead_release(rt_lookahead *stream);

#endif
