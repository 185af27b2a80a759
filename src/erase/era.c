#include "erase/era.h"

#include <stdio.h>

#include "base/env.h"
#include "log/handle.h"
#include "log/mirror.h"
#include "remote/transfer.h"
#include "state/checkpoint.h"

/* New checkpoints have no parts, so there are fewer than before. One is kept where the records
 * since the last are so many times its size, or where there are so many of them. */
enum { BYTES_PER_CHECKPOINT_BYTE = 64, CHECKPOINT_RECORDS = 2048, HEAD_RECORDS = 32 };

typedef struct {
    rt_era *era;
    const rt_branch_info *branch;
    rt_log_copy log;
    rt_buf body;
    rt_snapshot *head; /* The last state so far, as it was. */
    /* Checkpoints. */
    rt_stored_files files; /* Of the old folder, up to the next checkpoint. */
    uint64_t records_since;
    uint64_t bytes_since;
    rt_snapshot *due; /* It waits to hear which cursor holds. */
    rt_log_cursor due_cursor;
    /* Of a mirror. */
    const rt_piece *source;
    rt_piece piece;
    rt_buf piece_bytes;
    bool piece_changed;
    RT_VEC(rt_piece) pieces;
} writing;

static ramet_status put_checkpoint(writing *job, const rt_snapshot *old, rt_log_cursor cursor,
                                   ramet_error *err) {
    rt_repo *repo = job->era->plan->history.repo;
    const rt_checkpoint name = {job->branch->id, old->point.position, old->version,
                                .time_us = old->time_us};
    rt_snapshot *state = NULL;
    rt_buf bytes = {0};
    ramet_status status = rt_plan_state(job->era->plan, old, &state, err);
    if (status == RAMET_OK) {
        state->cursor = cursor;
        status = rt_checkpoint_encode(repo, state, &bytes, err);
    }
    if (status == RAMET_OK) {
        status = repo->storage->ops->put(repo->storage,
                                         rt_checkpoint_path_of(job->era->number, &name).text,
                                         rt_buf_bytes(&bytes), RT_PUT_REPLACE, err);
    }
    job->era->bytes_written += bytes.len;
    rt_buf_release(&bytes);
    rt_unref(state);
    return status;
}

static ramet_status put_due(writing *job, bool shared, ramet_error *err) {
    rt_snapshot *due = job->due;
    job->due = NULL;
    ramet_status status =
        due ? put_checkpoint(job, due, shared ? due->cursor : job->due_cursor, err) : RAMET_OK;
    rt_unref(due);
    return status;
}

static void make_due(writing *job) {
    rt_unref(job->due);
    job->due = rt_ref(job->head);
    job->due_cursor = rt_is_mirror(job->branch) ? job->head->cursor : job->log.at;
    job->records_since = job->bytes_since = 0;
}

/* The old checkpoints lie where states are small, as after a flush. Elsewhere, and in a log of many
 * small records, one is written once it would hold few logged rows. */
static bool wants_checkpoint(writing *job, const rt_snapshot *state) {
    uint64_t allowance = job->bytes_since / BYTES_PER_CHECKPOINT_BYTE;
    for (; job->files.count > 0; job->files.count--) {
        const rt_stored_file *file = &job->files.items[job->files.count - 1];
        if (file->kind != RT_STORED_CHECKPOINT || file->position < state->point.position) continue;
        if (file->position == state->point.position && file->size <= allowance) return true;
        break;
    }
    return job->records_since >= CHECKPOINT_RECORDS &&
           rt_snapshot_totals(state).log_bytes <= allowance + rt_env.maintenance.flush_bytes;
}

static ramet_status end_piece(writing *job, ramet_error *err) {
    rt_erase_plan *plan = job->era->plan;
    rt_piece piece = job->piece;
    rt_bytes bytes = rt_buf_bytes(&job->piece_bytes);
    ramet_status status = rt_buf_status(&job->piece_bytes, err);
    if (status != RAMET_OK || !job->source) return status;
    if (job->piece_changed || piece.first != job->source->first ||
        piece.last != job->source->last) {
        rt_file_ref file = {0};
        rt_sink *sink = NULL;
        status = rt_staging_create(&plan->staging, RT_FILE_PART, &file, &sink, err);
        if (status == RAMET_OK) status = sink->ops->write(sink, bytes.data, bytes.len, err);
        if (status == RAMET_OK) status = sink->ops->finish(sink, err);
        rt_unref(sink);
        piece.id = file.id;
        piece.bytes = bytes.len;
        piece.checksum = rt_hash64(bytes.data, bytes.len, 0);
    } else {
        piece = *job->source;
        status = rt_plan_set_fate(plan, rt_piece_path(&piece).text, true, err);
    }
    job->source = NULL;
    job->piece_bytes.len = 0;
    job->piece_changed = false;
    return status != RAMET_OK || rt_vec_push(&job->pieces, piece) ? status : rt_no_memory(err);
}

static ramet_status add_to_mirror(writing *job, const rt_log_record *record, bool changed,
                                  ramet_error *err) {
    uint64_t position = job->head->point.position;
    if (!job->source) {
        job->source = rt_branch_piece_with(job->branch, position);
        job->piece = (rt_piece){.first = position};
    }
    rt_piece_add(&job->piece_bytes, record);
    job->piece.last = position;
    job->piece_changed |= changed;
    ramet_status status = put_due(job, false, err);
    return status == RAMET_OK && position == job->source->last ? end_piece(job, err) : status;
}

static ramet_status add_to_log(writing *job, const rt_log_record *record, bool changed,
                               ramet_error *err) {
    ramet_status status = RAMET_OK;
    if (rt_log_copy_turns(&job->log, &job->head->cursor)) {
        bool shared = false;
        status = rt_log_copy_turn(&job->log, &job->head->cursor, &shared, err);
        if (status == RAMET_OK) status = put_due(job, shared, err);
    }
    rt_log_copy_add(&job->log, record, changed);
    return status;
}

/* The record before a stored state has expired, and so has the one after it unless the log goes on
 * from there. Markers say so to whoever replays from an earlier state. */
static ramet_status add_state(writing *job, const rt_history_step *step, ramet_error *err) {
    const rt_branch_info *branch = job->branch;
    uint64_t position = step->state->point.position;
    job->log.at = rt_log_start(position);
    if (position == branch->fork.position) return RAMET_OK;
    uint64_t before = step->before ? step->before->point.position : branch->fork.position;
    ramet_status status = put_checkpoint(job, step->state, rt_log_start(position), err);
    if (status != RAMET_OK || rt_is_mirror(branch)) return status;
    return rt_log_copy_mark(&job->log, before + 1, err);
}

static ramet_status add_step(void *context, const rt_history_step *step, ramet_error *err) {
    writing *job = context;
    rt_unref(job->head);
    job->head = rt_ref(step->state);
    if (!step->record) return add_state(job, step, err);
    ramet_status status = rt_plan_record(job->era->plan, step, &job->body, err);
    if (status != RAMET_OK) return status;
    bool changed = job->body.len > 0;
    job->era->plan->rewrites |= changed;
    rt_log_record record = *step->record;
    if (changed) record.body = rt_buf_bytes(&job->body);
    status = rt_is_mirror(job->branch) ? add_to_mirror(job, &record, changed, err)
                                       : add_to_log(job, &record, changed, err);
    job->records_since++;
    job->bytes_since += record.body.len;
    if (wants_checkpoint(job, step->state)) make_due(job);
    return status;
}

/* Anchors have become checkpoints, and a mirror has other pieces and other segments. */
static ramet_status describe_branch(writing *job, ramet_error *err) {
    rt_branch_info info = *job->branch;
    if (!rt_is_mirror(&info) && info.piece_count == 0) return RAMET_OK;
    info.pieces = job->pieces.items;
    info.piece_count = job->pieces.count;
    rt_snapshot *head = NULL;
    bool at_end = rt_is_mirror(&info) && job->head && job->head->point.position == info.end;
    ramet_status status = at_end ? rt_plan_state(job->era->plan, job->head, &head, err) : RAMET_OK;
    if (head) info.fingerprint = rt_state_fingerprint(head);
    rt_unref(head);
    rt_change_branch(&job->era->changes, &info);
    return status;
}

static ramet_status end_log(writing *job, ramet_error *err) {
    const rt_branch_info *branch = job->branch;
    const rt_snapshot *head = job->head;
    if (!head) return RAMET_OK;
    if (branch->horizon == RT_HORIZON_GONE)
        return rt_log_copy_mark(&job->log, head->point.position + 1, err);
    ramet_status status = rt_log_copy_flush(&job->log, err);
    if (status != RAMET_OK) return status;
    if (branch->deleted_us) return rt_log_copy_close(&job->log, NULL, err);
    rt_buf_release(&job->log.frames);
    rt_unref(job->log.from);
    job->log.from = NULL;
    rt_open_log open = {job->log,
                        {.needs = head->needs, .version = head->version, .time_us = head->time_us}};
    if (!rt_vec_push(&job->era->open, open)) return rt_no_memory(err);
    job->log = (rt_log_copy){0};
    return RAMET_OK;
}

static ramet_status write_branch(writing *job, size_t index, ramet_error *err) {
    rt_history *history = &job->era->plan->history;
    char folder[RT_LOG_FOLDER_BYTES];
    (void)snprintf(folder, sizeof folder, "%slog/",
                   rt_branch_folder(job->era->number, job->branch->id).text);
    ramet_status status = rt_log_open(history->repo->storage, folder, false, &job->log.to, err);
    if (status == RAMET_OK)
        status =
            rt_catalog_branch_log(history->repo->catalog, job->branch->id, &job->log.from, err);
    if (status == RAMET_OK) status = rt_history_walk(history, index, add_step, job, err);
    if (status == RAMET_OK && job->records_since >= HEAD_RECORDS) make_due(job);
    if (status == RAMET_OK) status = put_due(job, false, err);
    if (status == RAMET_OK)
        status = rt_is_mirror(job->branch) ? end_piece(job, err) : end_log(job, err);
    return status == RAMET_OK ? describe_branch(job, err) : status;
}

ramet_status rt_era_write(rt_era *era, ramet_error *err) {
    const rt_refs *refs = era->plan->history.refs;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++) {
        const rt_branch_info *branch = refs->branches[i];
        writing job = {era, branch,
                       .files = rt_inventory_branch(&era->plan->inventory, branch->id)};
        status = write_branch(&job, i, err);
        era->bytes_written += job.log.bytes_written;
        rt_log_copy_release(&job.log);
        rt_buf_release(&job.body);
        rt_buf_release(&job.piece_bytes);
        rt_free(job.pieces.items);
        rt_unref(job.head);
        rt_unref(job.due);
    }
    return status == RAMET_OK ? rt_buf_status(&era->changes, err) : status;
}

ramet_status rt_era_close(rt_era *era, int64_t cutoff_us, ramet_error *err) {
    const rt_op barrier = {.kind = RT_OP_BARRIER, .number = (uint64_t)cutoff_us};
    rt_buf body = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < era->open.count && status == RAMET_OK; i++) {
        rt_open_log *open = &era->open.items[i];
        open->last.needs.writer &= ~(uint64_t)RT_CAN_PASS_FENCE;
        body.len = 0;
        rt_record_header_encode(&open->last, &body);
        status = rt_op_encode(&barrier, NULL, &body, err);
        const rt_log_record record = {rt_id_timed(), rt_buf_bytes(&body)};
        if (status == RAMET_OK) status = rt_log_copy_close(&open->log, &record, err);
        if (status == RAMET_OK) status = rt_progress("barriers", i, era->open.count, err);
        era->bytes_written += open->log.bytes_written;
        rt_log_copy_release(&open->log);
    }
    rt_buf_release(&body);
    return status;
}

void rt_era_release(rt_era *era) {
    for (size_t i = 0; i < era->open.count; i++) rt_log_copy_release(&era->open.items[i].log);
    rt_free(era->open.items);
    rt_buf_release(&era->changes);
    *era = (rt_era){0};
}
