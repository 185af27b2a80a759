#include "log/mirror.h"

#include "log/handle.h"

void rt_piece_add(rt_buf *bytes, const rt_log_record *record) {
    rt_put_id(bytes, record->id);
    rt_put_bytes(bytes, record->body);
}

ramet_status rt_piece_get(rt_storage *storage, const rt_piece *piece, rt_buffer *out,
                          ramet_error *err) {
    rt_file_path path = rt_piece_path(piece);
    ramet_status status = storage->ops->get(storage, path.text, out, err);
    if (status != RAMET_OK || rt_hash64(out->data, out->len, 0) == piece->checksum) return status;
    rt_buffer_release(out);
    return rt_fail(err, RAMET_CORRUPT, "%s/%s is damaged", storage->uri, path.text);
}

bool rt_branch_has_anchor(const rt_branch_info *branch, uint64_t position) {
    for (size_t i = 0; i < branch->piece_count; i++) {
        if (branch->pieces[i].is_anchor && branch->pieces[i].last == position) return true;
    }
    return false;
}

const rt_piece *rt_branch_piece_with(const rt_branch_info *branch, uint64_t position) {
    for (size_t i = branch->piece_count; i-- > 0;) {
        const rt_piece *piece = &branch->pieces[i];
        if (!piece->is_anchor && piece->first <= position && position <= piece->last) return piece;
    }
    return NULL;
}

typedef struct {
    rt_log_cursor *cursor;
    uint64_t last;
    rt_log_visit_fn visit;
    void *context;
    bool stop;
    rt_id missed; /* The last piece that was not there. */
    bool stale;   /* The catalog may have another in its place. */
} reading;

static ramet_status visit_piece(reading *job, const rt_piece *piece, const rt_buffer *bytes,
                                ramet_error *err) {
    rt_in in = {bytes->data, bytes->len, false};
    for (uint64_t at = piece->first; at <= RT_MIN(piece->last, job->last); at++) {
        rt_log_record record = {.id = rt_get_id(&in)};
        record.body = rt_get_bytes(&in);
        if (in.failed) return rt_in_status(&in, rt_piece_path(piece).text, err);
        if (at <= job->cursor->position) continue;
        rt_log_cursor after = rt_log_start(at);
        ramet_status status = job->visit(job->context, &record, &after, &job->stop, err);
        if (status != RAMET_OK || job->stop) return status;
        *job->cursor = after;
    }
    return RAMET_OK;
}

static ramet_status read_piece(rt_storage *storage, const rt_branch_info *branch, reading *job,
                               ramet_error *err) {
    uint64_t next = job->cursor->position + 1;
    const rt_piece *piece = rt_branch_piece_with(branch, next);
    rt_buffer bytes = {0};
    ramet_status status = piece ? rt_piece_get(storage, piece, &bytes, err) : RAMET_NOT_FOUND;
    if (status == RAMET_NOT_FOUND) {
        job->stale = piece && !rt_id_equal(piece->id, job->missed);
        if (piece) job->missed = piece->id;
        if (job->stale) return RAMET_OK;
        bool expired = next <= branch->horizon;
        return rt_fail(err, expired ? RAMET_EXPIRED : RAMET_CORRUPT,
                       "position %" PRIu64 " of branch \"%s\" %s %s", next, branch->name,
                       expired ? "has expired in" : "is missing from", storage->uri);
    }
    if (status == RAMET_OK) status = visit_piece(job, piece, &bytes, err);
    rt_buffer_release(&bytes);
    return status;
}

ramet_status rt_mirror_read(rt_log *log, rt_log_cursor *cursor, uint64_t last,
                            rt_log_visit_fn visit, void *context, bool *ended, ramet_error *err) {
    reading job = {cursor, last, visit, context, .stale = false};
    for (bool fresh = false;; fresh = true) {
        rt_refs *refs = NULL;
        ramet_status status = rt_catalog_read(log->catalog, fresh, &refs, err);
        if (status != RAMET_OK) return status;
        const rt_branch_info *branch = rt_refs_branch_by_id(refs, log->mirrored);
        uint64_t end = branch ? branch->end : 0;
        job.stale = !fresh && last != UINT64_MAX && last > end;
        while (status == RAMET_OK && !job.stale && !job.stop &&
               cursor->position < RT_MIN(last, end))
            status = read_piece(log->storage, branch, &job, err);
        rt_unref(refs);
        if (ended) *ended = cursor->position >= end;
        if (status != RAMET_OK || !job.stale) return status;
    }
}
