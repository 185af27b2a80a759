/* The inside of a log handle.
 *
 * What holds on a disk:
 * - A file appears whole and synced, with its first frames and all its room. The file before it is
 *   durable by then. So only the frames that were later written in place can be torn.
 * - A whole frame that follows its predecessor is never changed. Whoever finds one that its writer
 *   has not published may therefore sync it and publish it, without the lock.
 * - The shared page only saves work. It may hold anything until a writer has corrected it, which
 *   each does before writing. Frames from before that survived a power cut, and so are durable.
 * - A handle believes the page's "nothing new" only after it has seen the log's end in the files.
 */
#ifndef RT_LOG_HANDLE_H
#define RT_LOG_HANDLE_H

#include "base/lock.h"
#include "log/frame.h"
#include "log/turns.h"
#include "log/wait.h"
#include "storage/disk.h"
#include "storage/watch.h"

typedef struct {
    _Atomic uint64_t committed; /* The last position that readers may see. */
    _Atomic uint64_t durable;   /* The last that is known to be synced. */
    _Atomic uint64_t changing;  /* Not 0: the log may hold something after `committed`. */
    _Atomic uint64_t unsaved;   /* A file whose sync failed, until it has been written again. */
    _Atomic uint64_t holder;    /* The process that has the lock, for messages; or 0. */
    _Atomic uint64_t unused[3];
    _Atomic uint64_t hint[RT_LOG_HINT_BYTES / 8];
} rt_log_page;

enum { RT_LOG_FOLDER_BYTES = 128 };

struct rt_log {
    rt_object object;
    rt_storage *storage;
    bool read_only;
    char folder[RT_LOG_FOLDER_BYTES];
    struct rt_catalog *catalog; /* These two are set for a mirror, which has no files here. */
    rt_id mirrored;

    _Atomic(rt_disk_lock *) lock; /* Set once. */
    _Atomic uint64_t committed;   /* What this handle knows for itself, as in the page. */
    _Atomic uint64_t durable;
    _Atomic uint64_t doubts;   /* Counts reasons to look for the end in the files... */
    _Atomic uint64_t resolved; /* ...and this is the count when that last succeeded. */
    _Atomic uint64_t file_end; /* On S3, a position that was found to be the last of its file. */
    atomic_bool poisoned;
    rt_watch watch;

    struct rt_log_listing *ahead; /* For the next read; see rt_log_list_ahead(). */

    rt_lock guard;        /* Of the next three. */
    bool entered;         /* A thread has the lock, or is next to take it. */
    rt_disk_file *newest; /* The newest file that was opened. */
    uint64_t newest_first;

    /* These belong to the holder of the lock. */
    uint64_t locked_generation;
    int64_t file_made_us; /* When it last made a file because one was full; or 0. */
    bool inspected;       /* It has checked the log's end, and corrected the page. */
    uint64_t process;     /* Its id, once that is needed. */
    rt_wait wait;
    rt_turns turns;
};

typedef struct {
    char text[RT_LOG_FOLDER_BYTES + 32];
} rt_log_key;

rt_log_key rt_log_file_key(const rt_log *log, uint64_t first);

static inline void rt_raise(_Atomic uint64_t *value, uint64_t floor) {
    uint64_t seen = *value;
    while (seen < floor && !atomic_compare_exchange_weak(value, &seen, floor)) continue;
}

/* Opens the lock file unless it is open, or the log is on S3. */
ramet_status rt_log_attach(rt_log *log, ramet_error *err);

/* Fails if the log that `cursor` was read from has been deleted, moved or replaced. */
ramet_status rt_log_check_place(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);
/* Fails unless the files hold the record before `cursor`, or it has expired. */
ramet_status rt_log_check_record(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);

/* NULL until the lock file is open. */
static inline rt_log_page *rt_log_shared(rt_log *log) {
    const rt_disk_lock *lock = log->lock;
    return lock ? lock->page : NULL;
}

/* NULL also if the page is only for reading. */
static inline rt_log_page *rt_log_shared_writable(rt_log *log) {
    const rt_disk_lock *lock = log->lock;
    return lock && lock->writable ? lock->page : NULL;
}

/* The higher of what the page and the handle say. */
uint64_t rt_log_committed(rt_log *log);
uint64_t rt_log_durable(rt_log *log);
/* Raises both, in the handle and, if it may be written, the page. */
void rt_log_publish(rt_log *log, uint64_t committed, uint64_t durable);

/* Whether the record after `cursor` is known to need a new file. */
static inline bool rt_log_at_file_end(rt_log *log, const rt_log_cursor *cursor) {
    return cursor->file == 0 || cursor->last_in_file || cursor->position == log->file_end;
}

static inline ramet_status rt_log_refuse_poisoned(const rt_log *log, ramet_error *err) {
    return rt_fail(err, RAMET_IO, "a sync of %s/%s has failed; check the disk and reopen the store",
                   log->storage->uri, log->folder);
}

/* Opens a file on a disk, or shares the newest one. */
ramet_status rt_log_open_file(rt_log *log, uint64_t first, rt_disk_file **out, ramet_error *err);
/* Closes that newest one, so that the space of an expired file is freed. */
void rt_log_forget_file(rt_log *log);

#endif
