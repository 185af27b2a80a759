/* Adds frames to a log: in place where the last file has room, and otherwise as a new file. */
#include "log/write.h"
#include "base/env.h"
#include "log/inspect.h"
#include "log/sync.h"

enum { MIN_FILE_BYTES = 16 << 10, MAX_FILE_BYTES = 4 << 20, GROWTH = 4 };

typedef struct {
    const rt_log_record *records;
    size_t count;
    uint64_t bytes; /* Of their frames. */
    rt_frame_kind last_kind;
} batch;

static ramet_status conflict(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    log->doubts++;
    return rt_fail(err, RAMET_CONFLICT, "another writer has taken position %" PRIu64 " of %s",
                   cursor->position + 1, log->folder);
}

static ramet_status refuse_ended(const rt_log *log, ramet_error *err) {
    return rt_fail(err, RAMET_NOT_FOUND, "the log %s was ended when its branch was deleted",
                   log->folder);
}

static ramet_status erase(rt_log *log, const rt_log_cursor *cursor, size_t len, ramet_error *err) {
    uint8_t *zeros = rt_calloc(len, 1);
    if (!zeros) return rt_no_memory(err);
    rt_disk_file *file = NULL;
    ramet_status status = rt_log_open_file(log, cursor->file, &file, err);
    if (status == RAMET_OK) {
        status = file->ops->write(file, cursor->offset, (rt_bytes){zeros, len}, err);
    }
    rt_unref(file);
    rt_free(zeros);
    return status;
}

/* Proves from the files that `cursor` is the end, and repairs what a crash left there. */
static ramet_status inspect(rt_log *log, const rt_log_cursor *cursor, bool *closed,
                            ramet_error *err) {
    rt_log_step step;
    ramet_status status = rt_log_inspect(log, cursor, &step, err);
    if (status == RAMET_EXPIRED) return conflict(log, cursor, err);
    if (status != RAMET_OK) return status;
    if (step.frame.kind == RT_FRAME_END) return refuse_ended(log, err);
    if (step.frame.kind) return conflict(log, cursor, err);
    *closed = step.closed || !log->storage->disk;
    rt_log_page *page = rt_log_shared(log);
    if (!page) return RAMET_OK;
    page->committed = cursor->position;
    if (page->durable > cursor->position) page->durable = cursor->position;
    log->inspected = true;
    return step.torn_bytes ? erase(log, cursor, step.torn_bytes, err) : RAMET_OK;
}

/* On a disk, taking the lock has shown that the store is in its place. But a page that has gone
 * backwards was overwritten, as by an older copy of the store. */
static ramet_status check_place(rt_log *log, const rt_log_page *page, const rt_log_cursor *cursor,
                                ramet_error *err) {
    if (page && page->committed >= cursor->position) return RAMET_OK;
    if (page && log->inspected) return rt_storage_replaced(log->storage->uri, err);
    if (page) return rt_log_check_record(log, cursor, err);
    bool due = rt_watch_due(&log->watch, log->storage, true);
    return due ? rt_log_check_place(log, cursor, err) : RAMET_OK;
}

/* Checks that frames may follow `cursor`, and says whether they need a new file. */
static ramet_status begin(rt_log *log, const rt_log_cursor *cursor, bool *closed,
                          ramet_error *err) {
    if (log->poisoned) return rt_log_refuse_poisoned(log, err);
    if (log->read_only || (log->storage->disk && !rt_log_is_locked(log))) {
        return rt_fail(err, RAMET_INVALID, "writing to %s needs its lock", log->folder);
    }
    *closed = rt_log_at_file_end(log, cursor);
    rt_log_page *page = rt_log_shared(log);
    ramet_status status = check_place(log, page, cursor, err);
    if (status != RAMET_OK) return status;
    if (!page) return *closed ? RAMET_OK : inspect(log, cursor, closed, err);
    if (!log->inspected || page->changing || page->committed != cursor->position) {
        status = inspect(log, cursor, closed, err);
    }
    if (status == RAMET_OK) page->changing = 1;
    return status;
}

static void commit(rt_log *log, const rt_log_cursor *end, bool durable) {
    rt_log_publish(log, end->position, durable ? end->position : 0);
    rt_log_page *page = rt_log_shared(log);
    if (page) page->changing = 0;
    if (!page) rt_watch_wrote(&log->watch);
}

static void put_batch(rt_buf *out, rt_log_cursor *at, const batch *work, uint64_t synced) {
    for (size_t i = 0; i < work->count; i++) {
        rt_frame_kind kind = i + 1 == work->count ? work->last_kind : RT_FRAME_RECORD;
        rt_frame_put(out, at, kind, synced, &work->records[i]);
    }
}

/* After a failed write: a whole frame that it left will be adopted. */
static bool may_have_landed(rt_disk_file *file, uint64_t offset) {
    rt_log_view view = rt_log_view_of_file(0, rt_ref(file));
    rt_frame frame;
    rt_bytes body;
    bool landed = rt_log_view_frame(&view, offset, &frame, &body, NULL) != RAMET_OK || frame.kind;
    rt_log_view_release(&view);
    return landed;
}

static ramet_status write_in_place(rt_log *log, rt_disk_file *file, rt_log_cursor *at,
                                   const batch *work, bool sync, ramet_error *err) {
    uint64_t offset = at->offset;
    rt_buf frames = {0};
    if (!rt_buf_room(&frames, work->bytes)) return rt_no_memory(err);
    put_batch(&frames, at, work, rt_log_durable(log));
    ramet_status status = file->ops->write(file, offset, rt_buf_bytes(&frames), err);
    rt_buf_release(&frames);
    if (status != RAMET_OK) return may_have_landed(file, offset) ? RAMET_IN_DOUBT : status;
    return sync && rt_log_sync_file(log, at->file, file, err) != RAMET_OK ? RAMET_IN_DOUBT
                                                                          : RAMET_OK;
}

static ramet_status seal(rt_log *log, rt_disk_file *file, const rt_log_cursor *cursor,
                         ramet_error *err) {
    rt_log_cursor at = *cursor;
    const rt_log_record empty = {0};
    batch work = {&empty, 1, RT_FRAME_BYTES, RT_FRAME_SEAL};
    ramet_status status = write_in_place(log, file, &at, &work, true, err);
    if (status == RAMET_OK) rt_log_publish(log, 0, cursor->position);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status; /* No record is in doubt. */
}

/* A PUT on S3 did not succeed. If `may_have_won`, one of its attempts went unanswered, and only
 * the file can tell: its first frame's checksum covers the record's id. A marker tells nothing. */
static ramet_status find_winner(rt_log *log, const rt_log_cursor *cursor, rt_bytes ours,
                                bool may_have_won, ramet_error *err) {
    rt_buffer theirs = {0};
    rt_log_key key = rt_log_file_key(log, cursor->position + 1);
    if (log->storage->ops->get(log->storage, key.text, &theirs, NULL) != RAMET_OK) {
        return may_have_won ? RAMET_IN_DOUBT : conflict(log, cursor, err);
    }
    bool won = rt_bytes_equal(ours, (rt_bytes){theirs.data, theirs.len});
    bool expired = theirs.len <= RT_FRAME_BYTES;
    rt_frame frame;
    bool ended = !expired && rt_frame_parse(theirs.data, 0, &frame) && frame.kind == RT_FRAME_END;
    rt_buffer_release(&theirs);
    if (won) return RAMET_OK;
    if (ended) return refuse_ended(log, err);
    if (expired && may_have_won) {
        return rt_fail(err, RAMET_IN_DOUBT, "%s expired while it was being written", key.text);
    }
    return conflict(log, cursor, err);
}

static ramet_status put_file(rt_log *log, const rt_log_cursor *cursor, rt_bytes bytes,
                             ramet_error *err) {
    rt_storage *storage = log->storage;
    rt_log_key key = rt_log_file_key(log, cursor->position + 1);
    int64_t started = storage->disk ? 0 : rt_env.steady_us();
    ramet_status status = storage->ops->put(storage, key.text, bytes, RT_PUT_CLAIM, err);
    if (storage->disk) {
        if (status == RAMET_IN_DOUBT) log->poisoned = true;
        return status == RAMET_EXISTS ? conflict(log, cursor, err) : status;
    }
    rt_turn_count_put(&log->turns, started);
    if (status != RAMET_EXISTS && status != RAMET_IN_DOUBT) return status;
    return find_winner(log, cursor, bytes, status == RAMET_IN_DOUBT, err);
}

/* A file expires whole, and takes all its room from the start. So where one took long to fill, the
 * next is no larger, or is smaller. Gives how much of `filled` is to count. */
static uint64_t discount(rt_log *log, uint64_t filled) {
    const int64_t slow_us = (int64_t)20 * 60 * 1000 * 1000;
    int64_t now_us = rt_env.now_us();
    int64_t took_us = log->file_made_us ? now_us - log->file_made_us : 0;
    log->file_made_us = now_us;
    if (took_us > 2 * slow_us * GROWTH) filled /= GROWTH;
    return took_us > slow_us ? filled / GROWTH : filled;
}

/* The size of a file that starts with `work`, or 0 if it is to hold nothing else. */
static uint64_t plan_file(const rt_log *log, uint64_t filled, const batch *work) {
    if (!log->storage->disk || work->last_kind == RT_FRAME_END) return 0;
    if (work->bytes > MAX_FILE_BYTES / GROWTH) return 0;
    uint64_t size = MIN_FILE_BYTES;
    while (size < MAX_FILE_BYTES && size < 2 * (filled + work->bytes)) size *= GROWTH;
    return size;
}

/* `filled` is the size of the file before, if that was closed for lack of room. */
static ramet_status write_file(rt_log *log, rt_log_cursor *cursor, batch work, uint64_t filled,
                               ramet_error *err) {
    ramet_status status = rt_log_sync(log, cursor, err);
    if (status != RAMET_OK) return status;
    uint64_t size = plan_file(log, filled, &work);
    if (size == 0 && work.last_kind == RT_FRAME_RECORD) work.last_kind = RT_FRAME_LAST_RECORD;
    rt_buf file = {0};
    if (!rt_buf_room(&file, RT_MAX(size, work.bytes + RT_FRAME_BYTES))) return rt_no_memory(err);
    /* The file appears whole, so each of its frames can vouch for all of them. */
    uint64_t synced = cursor->position + work.count;
    rt_log_cursor end = rt_log_next_file(cursor);
    put_batch(&file, &end, &work, synced);
    if (size) {
        rt_put_zeros(&file, size - file.len);
    } else {
        rt_log_cursor after_seal = end;
        rt_frame_put(&file, &after_seal, RT_FRAME_SEAL, synced, NULL);
    }
    status = put_file(log, cursor, rt_buf_bytes(&file), err);
    rt_buf_release(&file);
    if (status == RAMET_OK) *cursor = end;
    return status;
}

static ramet_status add(rt_log *log, rt_log_cursor *cursor, const batch *work, bool sync,
                        ramet_error *err) {
    bool closed = false;
    rt_disk_file *file = NULL;
    rt_log_cursor end = *cursor;
    ramet_status status = begin(log, cursor, &closed, err);
    if (status == RAMET_OK && !closed) status = rt_log_open_file(log, cursor->file, &file, err);
    if (status != RAMET_OK) return status;
    /* The end mark gets a file of its own, so that the one before can expire. */
    bool fits = file && work->last_kind != RT_FRAME_END &&
                cursor->offset + work->bytes + RT_FRAME_BYTES <= file->size;
    if (file) status = file->ops->check(file, err);
    if (status == RAMET_OK && fits) {
        status = write_in_place(log, file, &end, work, sync, err);
    } else if (status == RAMET_OK) {
        if (file) status = seal(log, file, cursor, err);
        if (status == RAMET_OK)
            status = write_file(log, &end, *work, file ? discount(log, cursor->offset) : 0, err);
    }
    rt_unref(file);
    /* The caller will look in the log, and must find there whatever has landed. */
    if (status == RAMET_IN_DOUBT) log->doubts++;
    if (status != RAMET_OK) return status;
    commit(log, &end, sync || !fits);
    *cursor = end;
    return RAMET_OK;
}

ramet_status rt_log_append(rt_log *log, rt_log_cursor *cursor, const rt_log_record *records,
                           size_t count, bool sync, ramet_error *err) {
    batch work = {records, count, 0, RT_FRAME_RECORD};
    for (size_t i = 0; i < count; i++) {
        if (records[i].body.len > RT_FRAME_MAX_BODY) {
            return rt_fail(err, RAMET_INVALID,
                           "a log record of %zu bytes is over the limit of 2 GiB",
                           records[i].body.len);
        }
        work.bytes += RT_FRAME_BYTES + records[i].body.len;
    }
    return count ? add(log, cursor, &work, sync, err) : RAMET_OK;
}

ramet_status rt_log_end(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    rt_log_cursor end = *cursor;
    batch work = {&(rt_log_record){.id = rt_id_random()}, 1, RT_FRAME_BYTES, RT_FRAME_END};
    return add(log, &end, &work, true, err);
}

ramet_status rt_log_roll(rt_log *log, const rt_log_cursor *cursor, ramet_error *err) {
    if (!log->storage->disk) return RAMET_OK;
    /* The page stays marked as changing, which sends the next writer to find the seal. */
    bool closed = false;
    ramet_status status = begin(log, cursor, &closed, err);
    if (status != RAMET_OK || closed) return status;
    rt_disk_file *file = NULL;
    status = rt_log_open_file(log, cursor->file, &file, err);
    if (status == RAMET_OK) status = seal(log, file, cursor, err);
    rt_unref(file);
    return status;
}
