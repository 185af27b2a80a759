/* What a transfer writes in the two catalogs. */
#include <stdio.h>

#include "base/env.h"
#include "log/catalog_commit.h"
#include "log/mirror.h"
#include "log/summary.h"
#include "maintain/cleanup/gate.h"
#include "remote/carry.h"
#include "remote/transfer.h"
#include "state/checkpoint.h"

enum { SMALL_BYTES = 24 << 10 };

static ramet_status came_between(rt_transfer *job, ramet_error *err) {
    job->again = true;
    return rt_fail(err, RAMET_CONFLICT,
                   "cleanups or other transfers kept coming between; try again");
}

static void count_transfer(const rt_refs *refs, rt_buf *record) {
    rt_sharing sharing = refs->sharing;
    sharing.transfers++;
    rt_change_sharing(record, refs, sharing);
}

static ramet_status plan_admit(const void *request, const rt_refs *refs, rt_buf *record,
                               ramet_error *err) {
    (void)request, (void)err;
    if (!rt_refs_are_shared(refs)) count_transfer(refs, record);
    return RAMET_OK;
}

ramet_status rt_transfer_admit(rt_transfer *job, ramet_error *err) {
    rt_catalog *catalog = job->to->catalog;
    ramet_status status = rt_catalog_read(catalog, job->to->storage->disk, &job->held, err);
    if (status == RAMET_OK && !rt_refs_are_shared(job->held)) {
        rt_unref(job->held);
        job->held = NULL;
        status = rt_catalog_commit(catalog, plan_admit, NULL, NULL, err);
        if (status == RAMET_OK) status = rt_catalog_read(catalog, false, &job->held, err);
    }
    return status == RAMET_OK ? rt_gate_yield(job->to, &job->held, err) : status;
}

static ramet_status plan_lease(const void *request, const rt_refs *refs, rt_buf *record,
                               ramet_error *err) {
    (void)err;
    rt_id_text sender = rt_id_format(((const rt_transfer *)request)->from->bases->own);
    rt_label lease = {.name = sender.text, .created_us = rt_env.now_us()};
    rt_change_relabel(record, refs, RT_LABEL_LEASE, lease);
    return RAMET_OK;
}

ramet_status rt_transfer_lease(rt_transfer *job, ramet_error *err) {
    return rt_catalog_commit(job->to->catalog, plan_lease, job, NULL, err);
}

static rt_point single_at(const rt_transfer *job, size_t index) {
    rt_point point;
    memcpy(&point, rt_map_key(&job->singles, index).data, sizeof point);
    return point;
}

typedef struct {
    rt_transfer *job;
    rt_label label;
} pinning;

/* A cleanup that has expired none of the sent states by now will see the pin. */
static ramet_status plan_pin(const void *request, const rt_refs *refs, rt_buf *record,
                             ramet_error *err) {
    const pinning *work = request;
    rt_transfer *job = work->job;
    bool retained = true;
    for (size_t i = 0; i < job->singles.entries.count; i++)
        retained = retained && rt_refs_retains(refs, single_at(job, i));
    for (size_t i = 0; i < job->sent->branch_count; i++) {
        const rt_branch_info *then = job->sent->branches[i];
        const rt_branch_info *now = rt_refs_branch_by_id(refs, then->id);
        retained =
            retained && (!job->branches[i].extends || (now && now->horizon == then->horizon));
    }
    if (!retained) return came_between(job, err);
    const rt_label *old = rt_refs_label(refs, RT_LABEL_PIN, work->label.name);
    if (old && old->created_us >= work->label.created_us) return RAMET_OK;
    count_transfer(refs, record);
    rt_change_relabel(record, refs, RT_LABEL_PIN, work->label);
    return RAMET_OK;
}

ramet_status rt_transfer_pin(rt_transfer *job, int64_t named_us, ramet_error *err) {
    if (job->from->read_only) return RAMET_OK;
    char name[sizeof RT_LAZY_PIN + sizeof(rt_id_text)];
    (void)snprintf(name, sizeof name, RT_LAZY_PIN "%s", rt_id_format(job->to->bases->own).text);
    pinning work = {job, {name, .created_us = named_us, .note = job->to->storage->uri}};
    return rt_catalog_commit(job->from->catalog, plan_pin, &work, NULL, err);
}

static bool same_entry(const rt_branch_info *a, const rt_branch_info *b) {
    if (!a || !b) return a == b;
    return a->end == b->end && a->horizon == b->horizon && a->deleted_us == b->deleted_us &&
           a->piece_count == b->piece_count;
}

/* Single states stay retained until the next cleanup weighs them. */
static ramet_status keep_singles(const rt_transfer *job, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    rt_point *kept = rt_malloc_array(refs->kept_count + job->singles.entries.count, sizeof *kept);
    if (!kept) return rt_no_memory(err);
    size_t count = refs->kept_count;
    rt_copy(kept, refs->kept, count * sizeof *kept);
    for (size_t i = 0; i < job->singles.entries.count; i++) {
        rt_point point = single_at(job, i);
        const rt_shipment *ship = &job->branches[rt_refs_branch_index(job->sent, point.branch)];
        const rt_branch_info *entry =
            ship->changed ? &ship->next : rt_refs_branch_by_id(refs, point.branch);
        bool needed = !entry || point.position < entry->horizon;
        for (size_t k = 0; needed && k < refs->kept_count; k++)
            needed = !rt_point_equal(kept[k], point);
        if (needed) kept[count++] = point;
    }
    if (count > refs->kept_count) rt_change_kept(record, kept, count);
    rt_free(kept);
    return RAMET_OK;
}

static ramet_status plan_publish(const void *request, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    rt_transfer *job = (rt_transfer *)request;
    if (!rt_transfer_is_current(job, refs)) return came_between(job, err);
    for (size_t i = 0; i < job->sent->branch_count; i++) {
        const rt_shipment *ship = &job->branches[i];
        if (!ship->changed) continue;
        rt_id id = ship->next.id;
        if (!same_entry(rt_refs_branch_by_id(refs, id), rt_refs_branch_by_id(job->held, id)))
            return came_between(job, err);
        rt_change_branch(record, &ship->next);
    }
    for (size_t i = 0; i < job->tags.count; i++) {
        const rt_label *tag = &job->tags.items[i];
        if (rt_refs_tag(refs, tag->name) || rt_refs_branch(refs, tag->name))
            return came_between(job, err);
        rt_change_label(record, RT_LABEL_TAG, tag);
    }
    for (size_t i = 0; i < job->tracks.count; i++)
        rt_change_relabel(record, refs, RT_LABEL_TRACK, job->tracks.items[i]);
    for (size_t i = 0; i < job->untracked.count; i++) {
        if (rt_refs_label(refs, RT_LABEL_TRACK, job->untracked.items[i]))
            rt_change_unlabel(record, RT_LABEL_TRACK, job->untracked.items[i]);
    }
    rt_id_text sender = rt_id_format(job->from->bases->own);
    if (rt_refs_label(refs, RT_LABEL_LEASE, sender.text))
        rt_change_unlabel(record, RT_LABEL_LEASE, sender.text);
    ramet_status status = keep_singles(job, refs, record, err);
    if (record->len > 0) count_transfer(refs, record);
    return status;
}

/* A checkpoint repeats the rows in the log, and unless it has parts, the list of all segments. */
void rt_transfer_checkpoint(const rt_transfer *job, const rt_snapshot *state, bool self_contained) {
    rt_totals totals = rt_snapshot_totals(state);
    uint64_t bytes = totals.log_bytes + (self_contained ? rt_listing_bytes(totals) : 0);
    if (job->to == job->local || !job->to->storage->remote ||
        bytes <= RT_MAX(job->traffic->bytes, SMALL_BYTES)) {
        (void)rt_checkpoint_write(job->to, state, self_contained, NULL);
    }
}

/* This only saves time and space, so it may fail. */
static void tidy_up(rt_transfer *job, const rt_refs *refs) {
    rt_storage *storage = job->to->storage;
    uint64_t interval = rt_env.maintenance.checkpoint_records;
    for (size_t i = 0; i < job->sent->branch_count; i++) {
        const rt_shipment *ship = &job->branches[i];
        rt_file_path old = rt_piece_path(&ship->replaced);
        if (!rt_id_is_zero(ship->replaced.id))
            (void)storage->ops->remove(storage, &(const char *){old.text}, 1, NULL);
        if (ship->top && ship->start / interval != ship->next.end / interval)
            rt_transfer_checkpoint(job, ship->top, true);
    }
    rt_summary_refresh(storage, refs);
}

ramet_status rt_transfer_finish(rt_transfer *job, ramet_error *err) {
    rt_refs *made = NULL;
    ramet_status status = rt_transfer_history(job, err);
    if (status == RAMET_OK) status = rt_cargo_send(job, err);
    if (status == RAMET_OK && job->to == job->local) rt_bases_distrust(job->to->bases);
    if (status == RAMET_OK)
        status = rt_catalog_commit(job->to->catalog, plan_publish, job, &made, err);
    if (made) tidy_up(job, made);
    if (made) job->traffic->tags += job->tags.count;
    rt_unref(made);
    /* A transfer makes no version, and can always be repeated. */
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

bool rt_transfer_overtaken(const rt_transfer *job, ramet_status status) {
    if (status == RAMET_OK || status == RAMET_CANCELLED || status == RAMET_NO_MEMORY ||
        status == RAMET_IN_DOUBT || status == RAMET_UNSUPPORTED) {
        return false;
    }
    if (job->again || !job->sent || !job->held) return job->again;
    rt_refs *from = NULL;
    rt_refs *to = NULL;
    /* If that cannot be told, the next attempt will give the true cause. */
    bool moved = rt_catalog_read(job->from->catalog, true, &from, NULL) != RAMET_OK ||
                         rt_catalog_read(job->to->catalog, true, &to, NULL) != RAMET_OK
                     ? status == RAMET_NOT_FOUND || status == RAMET_CORRUPT
                     : from->position != job->sent->position || !rt_transfer_is_current(job, to) ||
                           to->sharing.transfers != job->held->sharing.transfers;
    rt_unref(from);
    rt_unref(to);
    return moved;
}
