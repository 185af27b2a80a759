/* What the rest of this layer needs from the reader. */
#ifndef RT_LOG_INSPECT_H
#define RT_LOG_INSPECT_H

#include "log/files.h"
#include "log/read.h"

/* rt_log_read() to the end, starting from a listing that was made earlier. Releases the listing. */
ramet_status rt_log_read_listed(rt_log *log, rt_log_listing *listing, rt_log_cursor *cursor,
                                rt_log_visit_fn visit, void *context, ramet_error *err);

/* What the files hold after a cursor. */
typedef struct {
    rt_frame frame;    /* The next record, or the end mark. Its kind is 0 if there is neither. */
    rt_bytes body;     /* Of that frame. */
    rt_log_cursor at;  /* Where that frame starts. */
    bool closed;       /* Without a frame: the next one needs a new file. */
    size_t torn_bytes; /* Without a frame: the remains of a torn write reach this far. */
} rt_log_step;

/* Looks, whatever the shared page says. It gives no body. */
ramet_status rt_log_inspect(rt_log *log, const rt_log_cursor *cursor, rt_log_step *out,
                            ramet_error *err);

#endif
