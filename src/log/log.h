/* A log: a folder of files that hold framed records at consecutive positions. Bodies are opaque.
 *
 * A handle is an rt_object. Any number of threads may read through it. One at a time holds its
 * lock. It works in the child of a fork(), where it holds no lock.
 * What can be done with one is in read.h, write.h, sync.h and expire.h. */
#ifndef RT_LOG_LOG_H
#define RT_LOG_LOG_H

#include "base/id.h"
#include "storage/storage.h"

typedef struct rt_log rt_log;

/* A place in a log: after the record at `position`. It stays valid in a copy of the store, on a
 * disk or on S3, so checkpoints hold one, and reading on from it needs no listing of earlier files.
 */
typedef struct {
    uint64_t position;
    uint64_t file;     /* The first position of the file that holds that record; 0 before any. */
    uint64_t offset;   /* Where that record ends in it. */
    uint64_t checksum; /* Of that record's frame. */
    bool last_in_file; /* That frame says that no record follows it in its file. */
} rt_log_cursor;

/* Before the first record of a log whose first position is `position` + 1. */
static inline rt_log_cursor rt_log_start(uint64_t position) {
    return (rt_log_cursor){.position = position};
}

void rt_log_cursor_encode(const rt_log_cursor *cursor, rt_buf *out);
rt_log_cursor rt_log_cursor_decode(rt_in *in);

typedef struct {
    rt_id id; /* Unique: it tells a writer whether a record is its own. */
    rt_bytes body;
} rt_log_record;

/* Touches no file. `folder` ends in "/". The log appears with its first record. */
ramet_status rt_log_open(rt_storage *storage, const char *folder, bool read_only, rt_log **out,
                         ramet_error *err);

/* False only if no record follows `cursor`. On a disk it is a load from shared memory. */
bool rt_log_may_have_more(rt_log *log, const rt_log_cursor *cursor);

/* A note that the processes on one machine share, such as the newest checkpoint's name. It may be
 * stale, torn or zero, and is always zero on S3. */
enum { RT_LOG_HINT_BYTES = 64 };
void rt_log_get_hint(rt_log *log, uint8_t hint[RT_LOG_HINT_BYTES]);
void rt_log_set_hint(rt_log *log, const uint8_t hint[RT_LOG_HINT_BYTES]);

#endif
