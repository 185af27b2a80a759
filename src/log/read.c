/* Follows a log from a cursor, and tells a torn tail from damage. */
#include "log/inspect.h"
#include "log/mirror.h"

/* This many zeros after the last frame pass for an unused tail. One lost block is fewer. */
enum { CLEAN_BYTES = 8 << 10 };

typedef struct {
    rt_log *log;
    uint64_t last;     /* No later position is wanted. */
    uint64_t promised; /* The shared page said that this position was committed. */
    bool behind;       /* On S3, several files are expected, so a listing pays. */
    rt_log_listing listing;
    rt_log_view view;
} reader;

typedef enum { FOUND_FRAME, FOUND_SEAL, FOUND_NOTHING, FOUND_MARKER, FOUND_NO_FILE } finding;

static void reader_release(reader *self) {
    rt_log_listing_release(&self->listing);
    rt_log_view_release(&self->view);
}

static ramet_status damaged(const reader *self, const rt_log_cursor *at, const char *what,
                            ramet_error *err) {
    return rt_fail(err, RAMET_CORRUPT, "%s/%s %s, so position %" PRIu64 " cannot be read",
                   self->log->storage->uri, rt_log_file_key(self->log, at->file).text, what,
                   at->position + 1);
}

/* Keeps the view that it has on failure. */
static ramet_status open_view(reader *self, uint64_t first, ramet_error *err) {
    if (self->view.first == first) return RAMET_OK;
    rt_log *log = self->log;
    rt_disk_file *file = NULL;
    rt_buffer bytes = {0};
    uint64_t last = self->behind ? self->last : first;
    ramet_status status = log->storage->disk
                              ? rt_log_open_file(log, first, &file, err)
                              : rt_log_fetch(log, &self->listing, first, last, &bytes, err);
    if (status != RAMET_OK) return status;
    rt_log_view_release(&self->view);
    self->view = file ? rt_log_view_of_file(first, file) : rt_log_view_of_bytes(first, bytes);
    self->behind = true;
    return RAMET_OK;
}

/* A marker is empty, or holds only the seal of the file that it replaced. */
static ramet_status look_at_marker(reader *self, const rt_log_cursor *at, finding *found,
                                   ramet_error *err) {
    *found = FOUND_MARKER;
    if (self->view.size == 0) return RAMET_OK;
    rt_frame seal;
    rt_bytes body;
    ramet_status status = rt_log_view_frame(&self->view, 0, &seal, &body, err);
    if (status != RAMET_OK) return status;
    if (seal.kind != RT_FRAME_SEAL) return damaged(self, at, "is damaged", err);
    if (at->offset > 0 && rt_frame_follows(&seal, at)) *found = FOUND_SEAL;
    return RAMET_OK;
}

static ramet_status look(reader *self, const rt_log_cursor *at, rt_log_step *step, finding *found,
                         ramet_error *err) {
    *found = FOUND_NO_FILE;
    ramet_error cause;
    ramet_status status = open_view(self, at->file, &cause);
    if (status == RAMET_NOT_FOUND) return RAMET_OK;
    if (status != RAMET_OK) return rt_fail(err, status, "%s", cause.message);
    if (self->view.size <= RT_FRAME_BYTES) return look_at_marker(self, at, found, err);
    /* Every file keeps room for its seal. */
    if (at->offset > self->view.size - RT_FRAME_BYTES) return damaged(self, at, "is cut off", err);
    rt_frame frame;
    status = rt_log_view_frame(&self->view, at->offset, &frame, &step->body, err);
    if (status != RAMET_OK) return status;
    if (!frame.kind || !rt_frame_follows(&frame, at)) {
        *found = FOUND_NOTHING;
    } else if (frame.kind == RT_FRAME_SEAL) {
        *found = FOUND_SEAL;
        step->frame.id = frame.id;
    } else {
        *found = FOUND_FRAME;
        step->frame = frame;
        step->at = *at;
    }
    return RAMET_OK;
}

/* Looks in the cursor's file, and then for its successor. A file that a store brought to S3 has a
 * successor without having a seal. */
static ramet_status find_frame(reader *self, const rt_log_cursor *cursor, rt_log_step *step,
                               ramet_error *err) {
    *step = (rt_log_step){0};
    finding here = FOUND_SEAL;
    if (!rt_log_at_file_end(self->log, cursor)) {
        ramet_status status = look(self, cursor, step, &here, err);
        if (status != RAMET_OK || here == FOUND_FRAME) return status;
    }
    rt_log_cursor next = rt_log_next_file(cursor);
    if (!rt_id_is_zero(step->frame.id)) next.checksum = rt_load64(step->frame.id.bytes);
    finding there;
    ramet_status status = look(self, &next, step, &there, err);
    if (status != RAMET_OK || there == FOUND_FRAME) return status;
    if (here == FOUND_MARKER || there == FOUND_MARKER) {
        return rt_fail(err, RAMET_EXPIRED, "cleanup has removed position %" PRIu64 " of %s/%s",
                       next.file, self->log->storage->uri, self->log->folder);
    }
    if (there != FOUND_NO_FILE) return damaged(self, &next, "is damaged", err);
    if (here == FOUND_NO_FILE) return damaged(self, cursor, "is missing", err);
    step->closed = here == FOUND_SEAL;
    return RAMET_OK;
}

/* The length of `bytes` without the zeros at its end. */
static size_t trim_zeros(const uint8_t *bytes, size_t len) {
    while (len >= sizeof(uint64_t) && rt_load64(bytes + len - sizeof(uint64_t)) == 0) {
        len -= sizeof(uint64_t);
    }
    while (len > 0 && bytes[len - 1] == 0) len--;
    return len;
}

/* Searches the rest of the file for a frame which says that the position after `cursor` was synced.
 * It reads on past CLEAN_BYTES only if there is reason to. */
static ramet_status search_tail(reader *self, const rt_log_cursor *cursor, rt_log_step *step,
                                bool *synced, ramet_error *err) {
    size_t len = self->view.size - cursor->offset;
    size_t near = RT_MIN(len, (size_t)CLEAN_BYTES);
    const uint8_t *bytes = NULL;
    ramet_status status = rt_log_view_bytes(&self->view, cursor->offset, near, &bytes, err);
    if (status != RAMET_OK) return status;
    if (trim_zeros(bytes, near) == 0 && self->promised <= cursor->position) return RAMET_OK;
    status = rt_log_view_bytes(&self->view, cursor->offset, len, &bytes, err);
    if (status != RAMET_OK) return status;
    step->torn_bytes = trim_zeros(bytes, len);
    for (size_t at = 0; !*synced && at < step->torn_bytes && at <= len - RT_FRAME_BYTES; at++) {
        uint64_t ahead = rt_load64(bytes + at + offsetof(rt_frame, position)) - cursor->position;
        rt_frame frame;
        *synced = ahead <= at / RT_FRAME_BYTES + 1 &&
                  rt_frame_parse(bytes + at, cursor->offset + at, &frame) &&
                  frame.synced > cursor->position;
    }
    return RAMET_OK;
}

/* No frame follows `cursor`. Is there proof, in a later frame or file, that one was written? */
static ramet_status find_proof(reader *self, const rt_log_cursor *cursor, rt_log_step *step,
                               bool *proven, ramet_error *err) {
    ramet_status status = step->closed ? RAMET_OK : search_tail(self, cursor, step, proven, err);
    if (status != RAMET_OK || *proven) return status;
    if (step->torn_bytes > 0 || self->promised > cursor->position) {
        status = rt_log_list(self->log, cursor->position + 1, 0, &self->listing, err);
    }
    *proven = rt_log_lists_after(&self->listing, cursor->position + 1);
    return status;
}

static ramet_status next_step(reader *self, const rt_log_cursor *cursor, rt_log_step *step,
                              ramet_error *err) {
    ramet_status status = find_frame(self, cursor, step, err);
    if (status != RAMET_OK || step->frame.kind) return status;
    bool proven = false;
    status = find_proof(self, cursor, step, &proven, err);
    if (status != RAMET_OK) return status;
    if (!proven) {
        if (!self->log->storage->disk && cursor->file) self->log->file_end = cursor->position;
        return RAMET_OK;
    }
    /* A writer may have added both the frame and the proof since the first look. */
    reader_release(self);
    status = find_frame(self, cursor, step, err);
    if (status != RAMET_OK || step->frame.kind) return status;
    rt_log_cursor next = rt_log_next_file(cursor);
    return step->closed ? damaged(self, &next, "is missing", err)
                        : damaged(self, cursor, "is damaged", err);
}

ramet_status rt_log_inspect(rt_log *log, const rt_log_cursor *cursor, rt_log_step *out,
                            ramet_error *err) {
    reader self = {.log = log, .promised = rt_log_committed(log)};
    ramet_status status = next_step(&self, cursor, out, err);
    out->body = (rt_bytes){0};
    reader_release(&self);
    return status;
}

typedef struct {
    rt_log_visit_fn visit;
    void *context;
    bool searching; /* The files decide where the log ends, not the shared page. */
    bool at_end;
    bool ended;
} visitor;

static ramet_status visit_records(reader *self, rt_log_cursor *cursor, visitor *to,
                                  ramet_error *err) {
    rt_log *log = self->log;
    uint64_t last = to->searching ? self->last : RT_MIN(self->last, self->promised);
    while (cursor->position < last) {
        rt_log_step step;
        ramet_status status = next_step(self, cursor, &step, err);
        if (status != RAMET_OK) return status;
        /* The page is asked after the frame was read, since a writer corrects it before writing. */
        if (step.frame.kind && log->storage->disk && step.frame.position > rt_log_committed(log)) {
            if (!to->searching) return RAMET_OK;
            status = rt_log_adopt(log, &step.at, err);
            if (status != RAMET_OK) return status;
        }
        to->ended = step.frame.kind == RT_FRAME_END;
        to->at_end = to->ended || !step.frame.kind;
        if (to->at_end) return RAMET_OK;
        rt_log_cursor after = step.at;
        rt_frame_pass(&step.frame, &after);
        bool stop = false;
        status =
            to->visit(to->context, &(rt_log_record){step.frame.id, step.body}, &after, &stop, err);
        if (status != RAMET_OK || stop) return status;
        *cursor = after;
    }
    return RAMET_OK;
}

static ramet_status run(reader *self, rt_log_cursor *cursor, visitor *to, ramet_error *err) {
    rt_log *log = self->log;
    uint64_t doubts = log->doubts;
    /* Without the page, as on read-only media, every read searches the files. */
    bool attached = rt_log_attach(log, NULL) == RAMET_OK;
    self->behind = log->resolved != doubts;
    self->promised = log->storage->disk ? rt_log_committed(log) : 0;
    /* A caller who names a position may have it from a reader that could not publish it. */
    to->searching = self->behind || !log->storage->disk || self->last != UINT64_MAX;
    uint64_t start = cursor->position;
    /* Any store's log follows an empty one, so that is checked first. */
    bool due = rt_watch_due(&log->watch, log->storage, false);
    ramet_status status = due && !cursor->file ? rt_log_check_place(log, cursor, err) : RAMET_OK;
    if (status == RAMET_OK) status = visit_records(self, cursor, to, err);
    /* On S3, a record that follows the cursor shows that this is still the same log. */
    if (cursor->position > start && !log->storage->disk) rt_watch_start(&log->watch);
    if (status == RAMET_OK && !to->ended && rt_watch_due(&log->watch, log->storage, false))
        status = rt_log_check_place(log, cursor, err);
    if (cursor->position > start || to->at_end) rt_raise(&log->committed, cursor->position);
    if (to->at_end && to->searching && attached) rt_raise(&log->resolved, doubts);
    reader_release(self);
    return status;
}

ramet_status rt_log_read(rt_log *log, rt_log_cursor *cursor, uint64_t last, rt_log_visit_fn visit,
                         void *context, bool *ended, ramet_error *err) {
    if (log->catalog) return rt_mirror_read(log, cursor, last, visit, context, ended, err);
    visitor to = {.visit = visit, .context = context};
    reader self = {.log = log, .last = last};
    if (log->ahead) {
        self.listing = *log->ahead;
        *log->ahead = (rt_log_listing){0};
    }
    ramet_status status = run(&self, cursor, &to, err);
    if (status == RAMET_OK && ended) *ended = to.ended;
    return status;
}

ramet_status rt_log_read_listed(rt_log *log, rt_log_listing *listing, rt_log_cursor *cursor,
                                rt_log_visit_fn visit, void *context, ramet_error *err) {
    reader self = {.log = log, .last = UINT64_MAX, .listing = *listing};
    *listing = (rt_log_listing){0};
    return run(&self, cursor, &(visitor){.visit = visit, .context = context}, err);
}
