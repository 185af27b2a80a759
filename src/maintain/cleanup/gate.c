#include "maintain/cleanup/gate.h"

#include "base/env.h"
#include "log/catalog_commit.h"

enum { RENEWALS_PER_LAPSE = 8 };

static ramet_status overtaken(ramet_error *err) {
    return rt_fail(err, RAMET_CONFLICT, "a transfer has overtaken this cleanup; try again");
}

static ramet_status plan_hold(const void *request, const rt_refs *refs, rt_buf *record,
                              ramet_error *err) {
    const rt_gate *gate = request;
    const rt_label *old = rt_refs_label(refs, RT_LABEL_SWEEP, gate->name.text);
    if (gate->held && !old) return overtaken(err);
    rt_sharing sharing = refs->sharing;
    sharing.cleanups++;
    rt_change_sharing(record, refs, sharing);
    rt_label label = {.name = gate->name.text, .version = sharing.cleanups};
    rt_change_relabel(record, refs, RT_LABEL_SWEEP, label);
    return RAMET_OK;
}

static ramet_status hold(rt_gate *gate, ramet_error *err) {
    int64_t began_us = rt_env.steady_us();
    ramet_status status = rt_catalog_commit(gate->repo->catalog, plan_hold, gate, NULL, err);
    if (status == RAMET_OK) gate->renewed_us = began_us;
    gate->held = gate->held || status == RAMET_OK || status == RAMET_IN_DOUBT;
    return status;
}

static ramet_status takes_transfers(rt_repo *repo, bool *takes, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    *takes = refs && refs->format >= RT_FORMAT_SHARED;
    rt_unref(refs);
    return status;
}

ramet_status rt_gate_enter(rt_gate *gate, rt_repo *repo, ramet_error *err) {
    *gate = (rt_gate){.repo = repo};
    bool needed = false;
    ramet_status status = takes_transfers(repo, &needed, err);
    if (!needed) return status;
    gate->name = rt_id_format(rt_id_random());
    return hold(gate, err);
}

ramet_status rt_gate_keep(rt_gate *gate, ramet_error *err) {
    bool due = gate && gate->held &&
               rt_env.steady_us() - gate->renewed_us > RT_GATE_LAPSE_US / RENEWALS_PER_LAPSE;
    return due ? hold(gate, err) : RAMET_OK;
}

ramet_status rt_gate_check(rt_gate *gate, ramet_error *err) {
    if (gate->held) return rt_gate_keep(gate, err);
    bool needed = false;
    ramet_status status = takes_transfers(gate->repo, &needed, err);
    return needed ? overtaken(err) : status;
}

typedef struct {
    const rt_gate *gate;
    int64_t lease_cutoff_us;
    const rt_map *gone;
} leaving;

static bool trim_pieces(rt_branch_info branch, const rt_map *gone, rt_buf *record) {
    rt_piece *left = rt_malloc_array(branch.piece_count, sizeof *left);
    size_t count = 0;
    for (size_t i = 0; left && i < branch.piece_count; i++) {
        const rt_id *id = &branch.pieces[i].id;
        if (!rt_map_find(gone, (rt_bytes){id->bytes, sizeof *id})) left[count++] = branch.pieces[i];
    }
    bool fewer = left && count < branch.piece_count;
    branch.pieces = left;
    branch.piece_count = count;
    if (fewer) rt_change_branch(record, &branch);
    rt_free(left);
    return left != NULL;
}

static ramet_status plan_leave(const void *request, const rt_refs *refs, rt_buf *record,
                               ramet_error *err) {
    const leaving *job = request;
    if (!rt_refs_label(refs, RT_LABEL_SWEEP, job->gate->name.text)) return RAMET_OK;
    rt_change_unlabel(record, RT_LABEL_SWEEP, job->gate->name.text);
    rt_labels leases = rt_refs_labels(refs, RT_LABEL_LEASE);
    for (size_t i = 0; i < leases.count; i++) {
        if (leases.items[i]->created_us < job->lease_cutoff_us)
            rt_change_unlabel(record, RT_LABEL_LEASE, leases.items[i]->name);
    }
    for (size_t i = 0; i < refs->branch_count; i++) {
        if (!trim_pieces(*refs->branches[i], job->gone, record)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

ramet_status rt_gate_leave(rt_gate *gate, int64_t lease_cutoff_us, const rt_map *gone,
                           ramet_error *err) {
    if (!gate->held) return RAMET_OK;
    const leaving job = {gate, lease_cutoff_us, gone};
    return rt_catalog_commit(gate->repo->catalog, plan_leave, &job, NULL, err);
}
