#include "maintain/cleanup/sharing.h"

#include "log/mirror.h"
#include "log/refs.h"
#include "merge/parts.h"
#include "merge/standing.h"
#include "state/trail.h"

/* How far a remote has absorbed `branch`: in its branch of that name, or without one, in any. With
 * `head`, up to that if it has none of the branch but all its changes: one that only follows has
 * nothing to send. Any other keeps even its maintenance, as a gap would cost the remote's mirror
 * the commits before it. */
static ramet_status pushed_to(rt_roots *roots, const rt_label *remote, const rt_branch_info *branch,
                              const rt_snapshot *head, uint64_t *out, ramet_error *err) {
    rt_labels tracks = rt_refs_labels(roots->refs, RT_LABEL_TRACK);
    for (size_t i = 0; i < tracks.count; i++) {
        const char *name = rt_track_branch(tracks.items[i], remote->name);
        if (name && strcmp(name, branch->name) == 0) tracks = (rt_labels){tracks.items + i, 1};
    }
    ramet_status status = RAMET_OK;
    bool follows = false;
    *out = 0;
    for (size_t i = 0; i < tracks.count && status == RAMET_OK; i++) {
        if (!rt_track_branch(tracks.items[i], remote->name)) continue;
        rt_snapshot *state;
        status = rt_roots_state(roots, tracks.items[i]->point, &state, err);
        if (status != RAMET_OK) break;
        uint64_t seen = rt_snapshot_absorbed(state, branch->id);
        *out = RT_MAX(*out, seen);
        if (head && !follows) status = rt_contains(roots->repo, state, head, &follows, err);
    }
    if (follows && *out == 0) *out = rt_snapshot_absorbed(head, branch->id);
    return status;
}

ramet_status rt_sharing_limit(rt_roots *roots, const rt_branch_info *branch, uint64_t *out,
                              ramet_error *err) {
    rt_labels remotes = rt_refs_labels(roots->refs, RT_LABEL_REMOTE);
    *out = UINT64_MAX;
    if (remotes.count == 0 || branch->deleted_us) return RAMET_OK;
    rt_snapshot *head = NULL;
    ramet_status status = rt_repo_load(roots->repo, branch->id, RT_NEWEST, &head, NULL, err);
    for (size_t i = 0; i < remotes.count && status == RAMET_OK; i++) {
        uint64_t pushed;
        status = pushed_to(roots, remotes.items[i], branch, head, &pushed, err);
        *out = RT_MIN(*out, pushed);
    }
    rt_unref(head);
    return status;
}

static ramet_status each_base(rt_roots *roots, const rt_snapshot *head, rt_point theirs,
                              rt_point_fn visit, void *context, ramet_error *err) {
    rt_snapshot_list states = {0};
    rt_snapshot *state;
    ramet_status status = rt_roots_state(roots, theirs, &state, err);
    if (status != RAMET_OK) return status;
    status = rt_vec_push(&states, rt_ref(head)) && rt_vec_push(&states, rt_ref(state))
                 ? rt_merge_find_common(roots->repo, &states, err)
                 : rt_no_memory(err);
    /* A base that is gone already is no reason to give up the others. */
    if (status == RAMET_EXPIRED) status = RAMET_OK;
    for (size_t i = RT_BASE; i < states.count && status == RAMET_OK; i++)
        status = visit(context, states.items[i]->point, err);
    rt_unref_array(states.items, states.count);
    return status;
}

ramet_status rt_sharing_each_base(rt_roots *roots, rt_point_fn visit, void *context,
                                  ramet_error *err) {
    rt_labels remotes = rt_refs_labels(roots->refs, RT_LABEL_REMOTE);
    rt_labels tracks = rt_refs_labels(roots->refs, RT_LABEL_TRACK);
    ramet_status status = RAMET_OK;
    for (size_t b = 0; b < roots->plans.count && status == RAMET_OK; b++) {
        const rt_snapshot *head = rt_roots_living(roots, b);
        for (size_t i = 0; head && i < tracks.count && status == RAMET_OK; i++)
            status = each_base(roots, head, tracks.items[i]->point, visit, context, err);
        for (size_t i = 0; head && i < remotes.count && status == RAMET_OK; i++) {
            const rt_branch_info *branch = roots->refs->branches[b];
            rt_point pushed = {.branch = branch->id};
            status = pushed_to(roots, remotes.items[i], branch, NULL, &pushed.position, err);
            if (status == RAMET_OK) status = visit(context, pushed, err);
        }
    }
    return status;
}

bool rt_sharing_is_stored(const rt_roots *roots, const rt_branch_info *branch, uint64_t position) {
    rt_stored_files files = rt_inventory_branch(&roots->inventory, branch->id);
    for (size_t i = 0; i < files.count; i++) {
        const rt_stored_file *file = &files.items[i];
        rt_trail trail;
        if ((file->kind == RT_STORED_CHECKPOINT && file->position == position) ||
            (rt_trail_parse(file->key, &trail) && trail.first <= position &&
             position <= trail.last))
            return true;
    }
    return rt_branch_has_anchor(branch, position);
}

ramet_status rt_sharing_sync_stored(const rt_roots *roots, ramet_error *err) {
    rt_storage *storage = roots->repo->storage;
    ramet_status status = RAMET_OK;
    for (size_t b = 0; storage->disk && b < roots->plans.count && status == RAMET_OK; b++) {
        const rt_branch_info *branch = roots->refs->branches[b];
        if (!roots->plans.items[b].holds_state || !(rt_is_mirror(branch) || branch->piece_count))
            continue;
        rt_stored_files files = rt_inventory_branch(&roots->inventory, branch->id);
        for (size_t i = 0; i < files.count && status == RAMET_OK; i++) {
            const rt_stored_file *file = &files.items[i];
            bool stores = file->kind == RT_STORED_CHECKPOINT || file->kind == RT_STORED_TRAIL;
            if (stores && (i == 0 || file[-1].kind != file->kind))
                status = storage->disk->sync_name(storage, file->key, err);
        }
    }
    return status;
}

static bool is_needed(const rt_roots *roots, size_t branch, const rt_piece *piece) {
    rt_point last = {roots->refs->branches[branch]->id, piece->last};
    return piece->last + piece->is_anchor > roots->plans.items[branch].horizon ||
           (piece->is_anchor && rt_roots_protect(roots, last));
}

void rt_sharing_mark_pieces(rt_roots *roots) {
    for (size_t b = 0; b < roots->plans.count; b++) {
        const rt_branch_info *branch = roots->refs->branches[b];
        for (size_t i = 0; i < branch->piece_count; i++) {
            const rt_piece *piece = &branch->pieces[i];
            rt_stored_file *file = rt_inventory_find(&roots->inventory, rt_piece_path(piece).text);
            if (!file) continue;
            file->use = is_needed(roots, b, piece) ? RT_USE_RETAINED : RT_USE_EXPIRED;
            file->branch = b;
        }
    }
}

void rt_sharing_spare(rt_roots *roots, int64_t grace_cutoff_us) {
    const rt_refs *refs = roots->refs;
    rt_labels leases = rt_refs_labels(refs, RT_LABEL_LEASE);
    bool leased = false;
    int64_t lent_us = INT64_MIN;
    for (size_t i = 0; i < leases.count; i++)
        leased = leased || leases.items[i]->created_us >= grace_cutoff_us;
    for (size_t i = 0; i < refs->pin_count; i++) {
        if (strncmp(refs->pins[i]->name, RT_LAZY_PIN, strlen(RT_LAZY_PIN)) == 0)
            lent_us = RT_MAX(lent_us, refs->pins[i]->created_us);
    }
    for (size_t i = 0; i < roots->inventory.files.count; i++) {
        rt_stored_file *file = &roots->inventory.files.items[i];
        bool lent = file->kind == RT_STORED_PAYLOAD && lent_us > INT64_MIN &&
                    (file->named_us <= lent_us || file->named_us == INT64_MAX);
        if (lent || (leased && file->use == RT_USE_UNKNOWN && file->kind <= RT_STORED_SIDECAR))
            file->doomed = false;
    }
}

ramet_status rt_sharing_list_gone(const rt_roots *roots, rt_map *gone, ramet_error *err) {
    for (size_t b = 0; b < roots->plans.count; b++) {
        const rt_branch_info *branch = roots->refs->branches[b];
        for (size_t i = 0; i < branch->piece_count; i++) {
            const rt_piece *piece = &branch->pieces[i];
            const rt_stored_file *file =
                rt_inventory_find(&roots->inventory, rt_piece_path(piece).text);
            /* One that was not listed may have come since. */
            if (file ? !file->doomed
                     : is_needed(roots, b, piece) ||
                           rt_refs_retains(roots->refs, (rt_point){branch->id, piece->last}))
                continue;
            if (!rt_map_insert(gone, (rt_bytes){piece->id.bytes, sizeof piece->id}, NULL))
                return rt_no_memory(err);
        }
    }
    return RAMET_OK;
}
