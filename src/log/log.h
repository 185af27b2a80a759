/* A log: a folder of files that hold framed records at consecutive positions. Bodies are opaque.
 *
 * A handle is an rt_object. Any number of threads may read through it. One at a time may hold its
 * lock, which the caller sees to. It works in the child of a fork(), where it holds no lock. */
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

/* `after` is the cursor past the record. Setting `stop` ends the read before this record. */
typedef ramet_status (*rt_log_visit_fn)(void *context, const rt_log_record *record,
                                        const rt_log_cursor *after, bool *stop, ramet_error *err);

/* Visits the committed records after `cursor`, up to position `last`, and moves the cursor past
 * each that was accepted. A record that is still waiting for its sync is not committed.
 * RAMET_EXPIRED if cleanup removed the next record: reload from a checkpoint. `ended` may be NULL,
 * and tells whether the log was found to be ended for good. */
ramet_status rt_log_read(rt_log *log, rt_log_cursor *cursor, uint64_t last, rt_log_visit_fn visit,
                         void *context, bool *ended, ramet_error *err);

/* On S3, lists the files around positions `first` to `last` for the next rt_log_read(), which then
 * takes one round trip less and sees no later commit. For a handle that one thread has to itself.
 * It only saves time, so it reports no failure. */
void rt_log_list_ahead(rt_log *log, uint64_t first, uint64_t last);
void rt_log_forget_ahead(rt_log *log);

/* Shuts out the writers of all other handles and processes. On S3 it does nothing. */
ramet_status rt_log_lock(rt_log *log, ramet_error *err);
void rt_log_unlock(rt_log *log);

/* With the lock held, adds records after `cursor`, with one sync or one PUT, and moves the cursor.
 * RAMET_CONFLICT if `cursor` is not the log's end: read on, or reload, and try again.
 * RAMET_NOT_FOUND if the log is ended. RAMET_IN_DOUBT if the records may have landed; after a
 * failed sync every later append through this handle fails. Any other failure adds nothing. */
ramet_status rt_log_append(rt_log *log, rt_log_cursor *cursor, const rt_log_record *records,
                           size_t count, bool sync, ramet_error *err);
/* Waits, where writers race without a lock, before attempt number `attempt` + 1. A busy writer
 * leaves gaps for the others, but a turn may take some hundred attempts to come. */
void rt_log_back_off(rt_log *log, unsigned attempt);
/* Makes everything up to `cursor` durable, whoever wrote it. Free if it is known to be. */
ramet_status rt_log_sync(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);
/* With the lock held, ends the log for good after `cursor`. Fails as rt_log_append() does. */
ramet_status rt_log_end(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);
/* With the lock held, closes the file that `cursor` is in, so that it can expire. */
ramet_status rt_log_roll(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);

/* Says whether any record from `first` to `last` is still needed. */
typedef bool (*rt_log_needed_fn)(void *context, uint64_t first, uint64_t last);
/* Replaces each closed file that is not needed with an empty marker, so that its positions are
 * never written again. (The marker of the newest file keeps one frame, which says where it ended.)
 * It needs no lock. Adds what that frees, or would free, to `files` and `bytes`. */
ramet_status rt_log_expire(rt_log *log, rt_log_needed_fn needed, void *context, bool dry_run,
                           uint64_t *files, uint64_t *bytes, ramet_error *err);

/* A note that the processes on one machine share, such as the newest checkpoint's name. It may be
 * stale, torn or zero, and is always zero on S3. */
enum { RT_LOG_HINT_BYTES = 64 };
void rt_log_get_hint(rt_log *log, uint8_t hint[RT_LOG_HINT_BYTES]);
void rt_log_set_hint(rt_log *log, const uint8_t hint[RT_LOG_HINT_BYTES]);

#endif
