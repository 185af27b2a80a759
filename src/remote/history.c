/* Extends the receiver's mirrors. Records go on from a mirror's end where the sender still has
 * them. Otherwise they start from an anchor, a whole state, and the mirror's horizon moves there.
 */
#include "base/env.h"
#include "log/mirror.h"
#include "log/sync.h"
#include "remote/slim.h"
#include "remote/transfer.h"
#include "state/checkpoint.h"
#include "state/operation.h"

enum {
    PIECE_BYTES = 4 << 20,
    JOINED_BYTES = 16 << 10, /* Small pieces are written again as one, to keep the catalog short. */
    HOME_DIGITS = 8
};

static ramet_status new_entry(rt_transfer *job, const rt_branch_info *sent, rt_branch_info *out,
                              ramet_error *err) {
    *out = *sent;
    if (!rt_is_mirror(sent)) out->home = job->from->bases->own;
    char *own = rt_strndup(sent->name, strcspn(sent->name, "@"));
    ramet_status status = own ? rt_catalog_check_name("branch", own, err) : rt_no_memory(err);
    char *name = own ? rt_format("%s@%.*s", own, HOME_DIGITS, rt_id_format(out->home).text) : NULL;
    out->name = name ? rt_arena_copy(&job->arena, rt_str(name)) : NULL;
    rt_free(name);
    rt_free(own);
    if (status != RAMET_OK) return status;
    int64_t now_us = rt_env.now_us();
    out->deleted_us = RT_MAX(now_us, 1);
    out->horizon = RT_HORIZON_GONE;
    out->end = out->fingerprint = out->piece_count = 0;
    return out->name ? RAMET_OK : rt_no_memory(err);
}

static ramet_status choose_range(rt_transfer *job, const rt_branch_info *sent, rt_shipment *ship,
                                 ramet_error *err) {
    rt_branch_info *next = &ship->next;
    uint64_t fork = next->fork.position;
    uint64_t top = rt_is_mirror(sent) ? RT_MIN(ship->wanted, sent->end) : ship->wanted;
    uint64_t oldest = RT_MAX(sent->horizon, fork);
    if (top < oldest) oldest = top = ship->single;
    if (top <= RT_MAX(next->end, fork)) return RAMET_OK;
    bool continues = next->horizon <= next->end && oldest <= next->end;
    ship->start = RT_MAX(oldest, next->end);
    ship->anchored = !continues && ship->start > fork;
    ship->extends = ship->changed = true;
    int64_t now_us = rt_env.now_us();
    next->deleted_us = RT_MAX(now_us, 1);
    next->end = top;
    if (!continues) next->horizon = ship->anchored ? ship->start : 0;
    return ship->start == fork ? rt_transfer_single(job, next->fork, err) : RAMET_OK;
}

/* Forks come after their parents, so this goes from the last branch to the first. */
static ramet_status plan_branch(rt_transfer *job, size_t index, ramet_error *err) {
    const rt_branch_info *sent = job->sent->branches[index];
    const rt_branch_info *held = rt_refs_branch_by_id(job->held, sent->id);
    rt_shipment *ship = &job->branches[index];
    if (ship->wanted == 0 && !ship->listed) return RAMET_OK;
    ship->listed = true;
    ship->changed = !held;
    if (held) ship->next = *held;
    ramet_status status = held ? RAMET_OK : new_entry(job, sent, &ship->next, err);
    size_t parent = rt_refs_branch_index(job->sent, sent->fork.branch);
    if (parent != SIZE_MAX && !held) job->branches[parent].listed = true;
    for (size_t i = 0; held && i < held->piece_count && status == RAMET_OK; i++) {
        if (!rt_vec_push(&ship->pieces, held->pieces[i])) status = rt_no_memory(err);
    }
    if (status != RAMET_OK || !rt_is_mirror(&ship->next)) return status;
    return choose_range(job, sent, ship, err);
}

/* A merge base goes along with the records around it. */
static ramet_status want_kept(rt_transfer *job, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->sent->kept_count && status == RAMET_OK; i++) {
        rt_point point = job->sent->kept[i];
        size_t index = rt_refs_branch_index(job->sent, point.branch);
        const rt_branch_info *held = rt_refs_branch_by_id(job->held, point.branch);
        if (index != SIZE_MAX && point.position <= job->branches[index].wanted &&
            (!held || (rt_is_mirror(held) && point.position > held->end))) {
            status = rt_transfer_single(job, point, err);
        }
    }
    return status;
}

static ramet_status put_piece(rt_transfer *job, rt_shipment *ship, rt_piece piece, rt_buf *bytes,
                              ramet_error *err) {
    rt_storage *storage = job->to->storage;
    if (bytes->failed) return rt_no_memory(err);
    piece.id = rt_id_timed();
    piece.bytes = bytes->len;
    piece.checksum = rt_hash64(bytes->data, bytes->len, 0);
    ramet_status status = storage->ops->put(storage, rt_piece_path(&piece).text,
                                            rt_buf_bytes(bytes), RT_PUT_NEW, err);
    job->traffic->bytes += bytes->len;
    bytes->len = 0;
    if (status != RAMET_OK && status != RAMET_EXISTS) return status;
    ship->changed = true;
    return rt_vec_push(&ship->pieces, piece) ? RAMET_OK : rt_no_memory(err);
}

static void note_single(rt_transfer *job, const rt_snapshot *state) {
    uint64_t *slot = rt_map_find(&job->singles, rt_point_key(&state->point));
    if (slot && !*slot) *slot = (uintptr_t)rt_ref(state);
}

static ramet_status list_state(rt_transfer *job, const rt_snapshot *state, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < state->tables.count; i++) {
        const rt_table *table = rt_tables_at(&state->tables, i);
        status = rt_cargo_add(job, state->bases, table->schema, &table->runs, err);
    }
    return status;
}

/* A state that claimed commits which are yet to be made here would hide them from every merge. */
static ramet_status check_absorbed(void *transfer, rt_point point, ramet_error *err) {
    rt_transfer *job = transfer;
    return job->to == job->local ? rt_transfer_check_point(job, point, err) : RAMET_OK;
}

/* Gives the state as the local store reads it from the anchor. */
static ramet_status put_anchor(rt_transfer *job, rt_shipment *ship, rt_point point,
                               rt_snapshot **out, ramet_error *err) {
    rt_snapshot *sent = NULL;
    rt_snapshot *moved = NULL;
    rt_buf bytes = {0};
    ramet_status status = rt_transfer_load(job, job->from, point, &sent, err);
    if (status == RAMET_OK) status = rt_transfer_check_state(job, sent, err);
    if (status == RAMET_OK) status = rt_repo_make_durable(job->from, sent, err);
    if (status == RAMET_OK)
        status = rt_state_move(sent, job->from, rt_log_start(point.position), &moved, err);
    if (status == RAMET_OK) status = rt_checkpoint_encode(job->from, moved, &bytes, err);
    if (status == RAMET_OK)
        status = rt_checkpoint_decode(job->local, rt_buf_bytes(&bytes), out, err);
    if (status == RAMET_OK && !rt_point_equal((*out)->point, point))
        status = rt_fail(err, RAMET_CORRUPT, "a state lies outside the log of its branch");
    if (status == RAMET_OK)
        status = rt_ancestry_each((*out)->absorbed, NULL, check_absorbed, job, err);
    if (status == RAMET_OK) status = list_state(job, *out, err);
    if (status == RAMET_OK) {
        rt_piece piece = {.is_anchor = true,
                          .first = point.position,
                          .last = point.position,
                          .version = sent->version,
                          .time_us = sent->time_us};
        note_single(job, *out);
        status = put_piece(job, ship, piece, &bytes, err);
    }
    rt_buf_release(&bytes);
    rt_unref(moved);
    rt_unref(sent);
    return status;
}

typedef struct {
    rt_transfer *job;
    rt_shipment *ship;
    uint64_t first; /* The position of the first record in `bytes`. */
    rt_buf bytes;
    rt_slimmer slimmer; /* Without a store if each look in a pack would cost a request. */
} packing;

static ramet_status end_piece(packing *work, ramet_error *err) {
    rt_piece piece = {.first = work->first, .last = work->ship->top->point.position};
    work->first = piece.last + 1;
    if (piece.first > piece.last) return RAMET_OK;
    return put_piece(work->job, work->ship, piece, &work->bytes, err);
}

/* Puts the mirror's last piece before the new records, if both are small. */
static ramet_status join_last(packing *work, ramet_error *err) {
    rt_shipment *ship = work->ship;
    const rt_piece *last = ship->pieces.count ? &ship->pieces.items[ship->pieces.count - 1] : NULL;
    if (!last || last->is_anchor || last->last != ship->start || work->first != ship->start + 1 ||
        last->last <= ship->next.horizon || last->bytes + work->bytes.len > JOINED_BYTES) {
        return RAMET_OK;
    }
    rt_buffer old = {0};
    ramet_status status = rt_piece_get(work->job->to->storage, last, &old, err);
    if (status != RAMET_OK) return status == RAMET_NOT_FOUND ? RAMET_OK : status;
    rt_buf joined = {.failed = work->bytes.failed};
    rt_put(&joined, old.data, old.len);
    rt_put(&joined, work->bytes.data, work->bytes.len);
    rt_buffer_release(&old);
    rt_buf_release(&work->bytes);
    work->bytes = joined;
    work->first = last->first;
    ship->replaced = ship->pieces.items[--ship->pieces.count];
    return RAMET_OK;
}

/* A record may bind a base after the runs that use it, so they are listed once it is applied. */
static ramet_status list_runs(rt_transfer *job, const rt_snapshot *before, const rt_snapshot *after,
                              const rt_log_record *record, ramet_error *err) {
    rt_in in = rt_in_of(record->body);
    rt_record_header header;
    rt_snapshot *state = NULL;
    ramet_status status = rt_record_header_decode(&in, &header, err);
    if (status == RAMET_OK) status = rt_snapshot_copy(before, &state, err);
    while (status == RAMET_OK && in.len > 0) {
        rt_op op = {0};
        status = rt_op_decode(&in, state, &op, err);
        if (status == RAMET_OK && op.kind == RT_OP_ABSORB)
            status = check_absorbed(job, op.point, err);
        if (status == RAMET_OK && op.runs.count > 0) {
            status = rt_cargo_add(job, after->bases, rt_snapshot_table(state, op.table)->schema,
                                  &op.runs, err);
        }
        if (status == RAMET_OK && in.len > 0) status = rt_op_apply(&op, state, err);
        rt_op_release(&op);
    }
    rt_unref(state);
    return status;
}

static ramet_status add_record(packing *work, const rt_log_record *record,
                               const rt_log_cursor *after, ramet_error *err) {
    rt_shipment *ship = work->ship;
    rt_log_cursor cursor = rt_log_start(after->position);
    rt_snapshot *next = NULL;
    ramet_status status = rt_snapshot_copy(ship->top, &next, err);
    if (status == RAMET_OK) status = rt_record_apply(next, ship->next.id, record, &cursor, err);
    if (status == RAMET_OK) status = rt_transfer_check_state(work->job, next, err);
    if (status == RAMET_OK) status = list_runs(work->job, ship->top, next, record, err);
    rt_unref(status == RAMET_OK ? ship->top : next);
    if (status != RAMET_OK) return status;
    ship->top = next;
    note_single(work->job, next);
    rt_piece_add(&work->bytes, record);
    if (work->bytes.len >= PIECE_BYTES) status = end_piece(work, err);
    if (status != RAMET_OK) return status;
    return rt_progress("commits", after->position - ship->start, ship->next.end - ship->start, err);
}

static ramet_status pack_record(void *context, const rt_log_record *record,
                                const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)stop;
    packing *work = context;
    rt_buf slim = {0};
    ramet_status status =
        work->slimmer.repo && record->body.len > RT_INLINE_BYTES
            ? rt_slim_record(&work->slimmer, work->ship->top, record->body, &slim, err)
            : RAMET_OK;
    rt_log_record sent = {record->id, slim.len ? rt_buf_bytes(&slim) : record->body};
    if (status == RAMET_OK) status = add_record(work, &sent, after, err);
    rt_buf_release(&slim);
    return status;
}

/* The local state that the records go on from. */
static ramet_status find_start(rt_transfer *job, rt_shipment *ship, ramet_error *err) {
    rt_point point = {ship->next.id, ship->start};
    if (ship->anchored) return put_anchor(job, ship, point, &ship->top, err);
    if (ship->start == ship->next.fork.position) point = ship->next.fork;
    const uint64_t *slot = rt_map_find(&job->singles, rt_point_key(&point));
    ship->top = slot ? rt_ref((void *)(uintptr_t)*slot) : NULL;
    if (ship->top) return RAMET_OK;
    ramet_status status = rt_transfer_load(job, job->local, point, &ship->top, err);
    return status == RAMET_OK ? rt_transfer_trust(job, ship->top, err) : status;
}

/* Whether the records have led to the state that the sender's checkpoints did. */
static ramet_status check_top(const rt_transfer *job, const rt_shipment *ship, ramet_error *err) {
    bool same = ship->top->point.position == ship->next.end;
    for (size_t i = 0; same && i < job->known.count; i++) {
        const rt_snapshot *far = job->known.items[i];
        same = !rt_point_equal(far->point, ship->top->point) ||
               rt_state_fingerprint(far) == rt_state_fingerprint(ship->top);
    }
    if (same) return RAMET_OK;
    return rt_fail(err, RAMET_CORRUPT,
                   "the log of \"%s\" in %s does not lead to its state at position %" PRIu64,
                   ship->next.name, job->from->storage->uri, ship->next.end);
}

static ramet_status extend(rt_transfer *job, rt_shipment *ship, ramet_error *err) {
    rt_id id = ship->next.id;
    packing work = {job, ship, .first = ship->start + 1};
    rt_log_cursor cursor = rt_log_start(ship->start);
    rt_snapshot *sent = NULL;
    rt_log *log = NULL;
    if (job->from == job->local || !job->from->storage->remote)
        work.slimmer = (rt_slimmer){job->from, .packed = {id, ship->next.end}};
    ramet_status status = find_start(job, ship, err);
    if (status != RAMET_OK) return status;
    const rt_bases *bases = rt_ref(ship->top->bases);
    if (ship->start > ship->next.fork.position &&
        !rt_is_mirror(rt_refs_branch_by_id(job->sent, id))) {
        status = rt_transfer_load(job, job->from, (rt_point){id, ship->start}, &sent, err);
    }
    if (sent) cursor = sent->cursor;
    if (status == RAMET_OK) status = rt_catalog_branch_log(job->from->catalog, id, &log, err);
    if (status == RAMET_OK && ship->start < ship->next.end)
        status = rt_log_read(log, &cursor, ship->next.end, pack_record, &work, NULL, err);
    if (status == RAMET_OK) status = check_top(job, ship, err);
    /* A binding can give older runs other files. */
    if (status == RAMET_OK && job->to == job->local && ship->top->bases != bases)
        status = list_state(job, ship->top, err);
    /* No power cut may take back at home what a mirror has. */
    if (status == RAMET_OK) status = rt_log_sync(log, &cursor, err);
    if (status == RAMET_OK) status = join_last(&work, err);
    if (status == RAMET_OK) status = end_piece(&work, err);
    if (status == RAMET_OK) ship->next.fingerprint = rt_state_fingerprint(ship->top);
    rt_buf_release(&work.bytes);
    rt_unref(work.slimmer.state);
    rt_unref(bases);
    rt_unref(log);
    rt_unref(sent);
    return status;
}

/* Anchors each state that is needed by itself, and that neither the receiver nor the records have.
 */
static ramet_status anchor_singles(rt_transfer *job, rt_shipment *ship, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; ship->single && i < job->singles.entries.count && status == RAMET_OK; i++) {
        rt_point point;
        memcpy(&point, rt_map_key(&job->singles, i).data, sizeof point);
        if (!rt_id_equal(point.branch, ship->next.id) || job->singles.entries.items[i].value ||
            rt_refs_retains(job->held, point)) {
            continue;
        }
        rt_snapshot *state = NULL;
        status = put_anchor(job, ship, point, &state, err);
        rt_unref(state);
    }
    return status;
}

ramet_status rt_transfer_history(rt_transfer *job, ramet_error *err) {
    size_t count = job->sent->branch_count;
    ramet_status status = want_kept(job, err);
    for (size_t i = count; i-- > 0 && status == RAMET_OK;) status = plan_branch(job, i, err);
    if (status == RAMET_OK) status = rt_transfer_agree(job, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        rt_shipment *ship = &job->branches[i];
        if (ship->extends) status = extend(job, ship, err);
        if (status == RAMET_OK) status = anchor_singles(job, ship, err);
        ship->next.pieces = ship->pieces.items;
        ship->next.piece_count = ship->pieces.count;
    }
    return status;
}
