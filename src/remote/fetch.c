/* Fetching. A *track*, such as "origin/main", is a label on the state that a remote's branch was
 * last seen to have. Its note is where that lies in the remote's log, so reading on from there
 * takes no checkpoint. */
#include "base/text.h"
#include "log/handle.h"
#include "merge/merge.h"
#include "merge/standing.h"
#include "remote/remotes.h"

enum { CURSOR_BYTES = 33 };

static const char *track_name(rt_arena *arena, const char *remote, const char *branch) {
    char *name = rt_arena_alloc(arena, strlen(remote) + strlen(branch) + sizeof "/", 1);
    if (name) stpcpy(stpcpy(stpcpy(name, remote), "/"), branch);
    return name;
}

ramet_status rt_tracked_state(rt_repo *repo, const char *remote, const char *branch,
                              rt_snapshot **out, ramet_error *err) {
    rt_arena arena = {0};
    rt_refs *refs = NULL;
    const char *name = track_name(&arena, remote, branch);
    ramet_status status =
        name ? rt_catalog_read(repo->catalog, true, &refs, err) : rt_no_memory(err);
    const rt_label *track = refs ? rt_refs_label(refs, RT_LABEL_TRACK, name) : NULL;
    if (track) {
        status = rt_repo_load_point(repo, track->point, out, err);
    } else if (status == RAMET_OK) {
        status = rt_fail(err, RAMET_NOT_FOUND,
                         "the remote \"%s\" has no branch \"%s\"; push it first", remote, branch);
    }
    rt_unref(refs);
    rt_arena_release(&arena);
    return status;
}

/* A branch of the remote. */
typedef struct {
    const rt_branch_info *info;
    const char *name;     /* Of its track. */
    rt_snapshot *tracked; /* In the local store; NULL if there is no track. */
    rt_snapshot *head;    /* In the remote. */
} far_branch;

/* Sets `head`, unless it is known or the track is of no help. */
static ramet_status read_on(rt_transfer *job, far_branch *branch, const rt_label *track,
                            ramet_error *err) {
    rt_id id = branch->info->id;
    uint8_t note[CURSOR_BYTES];
    bool own = rt_id_equal(track->point.branch, id);
    if (own ? strlen(track->note) != 2 * sizeof note ||
                  !rt_hex_decode(track->note, note, sizeof note)
            : !rt_point_equal(track->point, branch->info->fork) || track->point.position == 0) {
        return RAMET_OK;
    }
    rt_in in = {note, sizeof note, false};
    rt_log_cursor cursor = own ? rt_log_cursor_decode(&in) : rt_log_start(track->point.position);
    if (track->point.position < branch->info->horizon) return RAMET_OK;
    rt_log *log = NULL;
    rt_snapshot *state = NULL;
    ramet_status status = rt_catalog_branch_log(job->from->catalog, id, &log, err);
    if (status == RAMET_OK &&
        (!own || branch->head || rt_log_check_record(log, &cursor, NULL) == RAMET_OK))
        status = rt_state_move(branch->tracked, job->from, cursor, &state, err);
    if (state && own && !rt_vec_push(&job->known, rt_ref(state))) status = rt_no_memory(err);
    if (state && status == RAMET_OK && !branch->head) {
        status = rt_snapshot_replay(&state, log, id, RT_NEWEST, NULL, err);
        if (status == RAMET_OK) branch->head = rt_ref(state);
    }
    rt_unref(state);
    rt_unref(log);
    return status == RAMET_EXPIRED ? RAMET_OK : status;
}

static ramet_status find_head(rt_transfer *job, const rt_link *link, far_branch *branch,
                              ramet_error *err) {
    ramet_status status = rt_catalog_check_name("branch", branch->info->name, err);
    if (status != RAMET_OK) return status;
    if (!(branch->name = track_name(&job->arena, link->name, branch->info->name)))
        return rt_no_memory(err);
    const rt_label *track = rt_refs_label(job->held, RT_LABEL_TRACK, branch->name);
    if (track) status = rt_transfer_load(job, job->to, track->point, &branch->tracked, err);
    if (status == RAMET_OK) status = rt_transfer_trust(job, branch->tracked, err);
    /* Another fetch has come further since. */
    if (track && branch->head && track->point.position > branch->head->point.position) {
        rt_unref(branch->head);
        branch->head = NULL;
    }
    if (track && status == RAMET_OK && !job->from->storage->disk)
        status = read_on(job, branch, track, err);
    if (status == RAMET_OK && !branch->head)
        status = rt_repo_load(job->from, branch->info->id, RT_NEWEST, &branch->head, NULL, err);
    if (status != RAMET_OK || !rt_id_equal(branch->head->point.branch, branch->info->id))
        return status;
    return rt_vec_push(&job->known, rt_ref(branch->head)) ? RAMET_OK : rt_no_memory(err);
}

static bool has_moved(const far_branch *branch) {
    const rt_snapshot *head = branch->head;
    const rt_snapshot *tracked = branch->tracked;
    if (!tracked || head->point.position != tracked->point.position) return true;
    return head->point.position > 0 &&
           (!rt_point_equal(head->point, tracked->point) ||
            rt_state_fingerprint(head) != rt_state_fingerprint(tracked));
}

typedef struct {
    const rt_transfer *job;
    const far_branch *branch;
} advancing;

/* A branch that has lost commits which were pushed to it must not pass for having undone them. */
static ramet_status check_kept(void *context, rt_point point, ramet_error *err) {
    const advancing *work = context;
    const rt_branch_info *own = rt_refs_branch_by_id(work->job->held, point.branch);
    if (!own || rt_is_mirror(own) || rt_snapshot_has_absorbed(work->branch->head, point))
        return RAMET_OK;
    return rt_twins(work->job->from->storage->uri, work->branch->info->name, err);
}

static ramet_status want_branch(rt_transfer *job, const far_branch *branch, ramet_error *err) {
    const rt_snapshot *head = branch->head;
    if (branch->tracked && rt_id_equal(branch->tracked->point.branch, branch->info->id)) {
        ramet_status status = rt_ancestry_each(branch->tracked->absorbed, head->absorbed,
                                               check_kept, &(advancing){job, branch}, err);
        if (status != RAMET_OK) return status;
    }
    rt_buf cursor = {0};
    rt_log_cursor_encode(&head->cursor, &cursor);
    char *note = cursor.failed ? NULL : rt_arena_alloc(&job->arena, 2 * cursor.len + 1, 1);
    for (size_t i = 0; note && i < 2 * cursor.len; i++)
        note[i] = "0123456789abcdef"[cursor.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
    rt_buf_release(&cursor);
    rt_label track = {branch->name, head->point, head->version, head->time_us, note};
    if (head->point.position == 0) track.point = (rt_point){0};
    if (!note || !rt_vec_push(&job->tracks, track)) return rt_no_memory(err);
    return rt_transfer_want(job, head, branch->tracked, err);
}

static ramet_status want_labels(rt_transfer *job, const rt_link *link, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->sent->tag_count && status == RAMET_OK; i++)
        status = rt_transfer_want_tag(job, job->sent->tags[i], err);
    rt_labels tracks = rt_refs_labels(job->held, RT_LABEL_TRACK);
    for (size_t i = 0; i < tracks.count && status == RAMET_OK; i++) {
        const char *branch = rt_track_branch(tracks.items[i], link->name);
        bool set = false;
        for (size_t t = 0; t < job->tracks.count; t++)
            set = set || strcmp(job->tracks.items[t].name, tracks.items[i]->name) == 0;
        if (!branch || set || rt_refs_branch(job->sent, branch)) continue;
        if (!rt_vec_push(&job->untracked, tracks.items[i]->name)) status = rt_no_memory(err);
    }
    return status;
}

static ramet_status judge(const rt_link *link, rt_offer *offer, ramet_error *err) {
    bool done = false;
    bool safe = true;
    ramet_status status =
        offer->theirs ? rt_contains(link->local, offer->theirs, offer->ours, &done, err) : RAMET_OK;
    offer->needed = !done;
    if (status == RAMET_OK && offer->theirs && !done)
        status = rt_contains(link->local, offer->ours, offer->theirs, &safe, err);
    if (status != RAMET_OK || safe) return status;
    return rt_fail(err, RAMET_CONFLICT,
                   "%s/%s has commits that \"%s\" lacks; pull them, and push again", link->name,
                   offer->name, offer->name);
}

typedef struct {
    rt_link *link;
    rt_offer *offers;
    size_t offer_count;
    bool judges;
    rt_refs *listed; /* The remote's catalog from before its heads were read. */
    RT_VEC(far_branch) branches;
} fetching;

static ramet_status find_heads(rt_transfer *job, fetching *work, bool *moved, ramet_error *err) {
    const rt_refs *listed = work->listed;
    size_t count = work->offers ? work->offer_count : listed->branch_count;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        rt_offer *offer = work->offers ? &work->offers[i] : NULL;
        const rt_branch_info *info =
            offer ? rt_refs_branch(listed, offer->name) : listed->branches[i];
        if (offer) rt_unref(offer->theirs);
        if (offer) offer->theirs = NULL;
        if (!info || info->deleted_us) continue;
        if (!rt_vec_push(&work->branches, (far_branch){.info = info})) return rt_no_memory(err);
        far_branch *branch = &work->branches.items[work->branches.count - 1];
        if (offer && offer->landed && rt_id_equal(offer->landed->point.branch, info->id))
            branch->head = rt_ref(offer->landed);
        status = find_head(job, work->link, branch, err);
        *moved = *moved || (status == RAMET_OK && has_moved(branch));
        if (offer) offer->theirs = rt_ref(branch->head);
        if (offer && status == RAMET_OK) status = rt_transfer_trust(job, offer->ours, err);
    }
    job->again = status == RAMET_EXPIRED || status == RAMET_NOT_FOUND;
    return status;
}

static size_t own_branches(const rt_refs *refs) {
    size_t count = 0;
    for (size_t i = 0; i < refs->branch_count; i++) count += !rt_is_mirror(refs->branches[i]);
    return count;
}

/* The receiver must not bind the id of a store that it is about to mirror. Nor may it need the
 * files of another, which it will no longer read unasked. */
static ramet_status check_receiver(rt_transfer *job, ramet_error *err) {
    rt_snapshot *head = NULL;
    ramet_status status = rt_repo_load(job->to, job->to->bases->own, RT_NEWEST, &head, NULL, err);
    if (status == RAMET_OK) status = rt_transfer_check_state(job, head, err);
    if (status == RAMET_OK && job->held->branch_count == own_branches(job->held))
        status = rt_cargo_check_own(head, err);
    rt_unref(head);
    return status;
}

static ramet_status fetch_once(rt_transfer *job, fetching *work, bool fresh, ramet_error *err) {
    rt_link *link = work->link;
    bool moved = false;
    ramet_status status = rt_transfer_admit(job, err);
    if (status == RAMET_OK) status = rt_catalog_read(job->from->catalog, fresh, &work->listed, err);
    if (status == RAMET_OK) status = rt_check_forks(job->from, work->listed, err);
    if (status == RAMET_OK) status = find_heads(job, work, &moved, err);
    if (status == RAMET_OK) status = rt_transfer_start(job, moved, err);
    for (size_t i = 0; i < work->branches.count && status == RAMET_OK; i++) {
        if (has_moved(&work->branches.items[i]))
            status = want_branch(job, &work->branches.items[i], err);
        job->again = status == RAMET_EXPIRED;
    }
    if (status == RAMET_OK && !work->offers) status = want_labels(job, link, err);
    if (status == RAMET_OK && work->judges) status = rt_transfer_agree(job, err);
    for (size_t i = 0; work->judges && i < work->offer_count && status == RAMET_OK; i++)
        status = judge(link, &work->offers[i], err);
    if (status != RAMET_OK || !(moved || job->tags.count || job->untracked.count)) return status;
    status = check_receiver(job, err);
    if (status == RAMET_OK) status = rt_transfer_finish(job, err);
    for (size_t i = 0; !work->offers && i < job->tracks.count && status == RAMET_OK; i++) {
        const char *name = rt_track_branch(&job->tracks.items[i], link->name);
        if (!rt_map_insert(&link->moved, rt_str(name), NULL)) status = rt_no_memory(err);
    }
    return status;
}

ramet_status rt_fetch(rt_link *link, rt_offer *offers, size_t count, bool judges,
                      ramet_error *err) {
    rt_traffic unreported = {0};
    for (int attempt = 1;; attempt++) {
        rt_transfer job = {link->far, link->local, link->local, link->lazy,
                           .traffic = offers ? &unreported : &link->traffic};
        fetching work = {link, offers, count, .judges = judges};
        ramet_status status = fetch_once(&job, &work, attempt > 1, err);
        bool again = attempt < RT_TRANSFER_ATTEMPTS && rt_transfer_overtaken(&job, status);
        for (size_t i = 0; i < work.branches.count; i++) {
            rt_unref(work.branches.items[i].tracked);
            rt_unref(work.branches.items[i].head);
        }
        rt_free(work.branches.items);
        rt_unref(work.listed);
        rt_transfer_release(&job);
        if (again) continue;
        if (status == RAMET_NOT_FOUND)
            rt_error_prefix(err, "the remote lacks a file that it names");
        return status == RAMET_NOT_FOUND ? RAMET_CORRUPT : status;
    }
}

/* The first lost base begins the transfer. */
static ramet_status want_base(void *transfer, rt_point point, ramet_error *err) {
    rt_transfer *job = transfer;
    ramet_status status = job->held ? RAMET_OK : rt_transfer_admit(job, err);
    if (status == RAMET_OK && !job->sent) status = rt_transfer_start(job, true, err);
    if (status != RAMET_OK || !rt_refs_retains(job->sent, point)) return status;
    return rt_transfer_single(job, point, err);
}

ramet_status rt_fetch_bases(rt_link *link, const char *branch, const rt_snapshot *ours,
                            ramet_error *err) {
    rt_snapshot *theirs = NULL;
    ramet_status status = rt_tracked_state(link->local, link->name, branch, &theirs, err);
    if (status != RAMET_OK) return status == RAMET_NOT_FOUND ? RAMET_OK : status;
    for (int attempt = 1, again = true; again; attempt++) {
        rt_transfer job = {link->far, link->local, link->local, link->lazy,
                           .traffic = &link->traffic};
        status = rt_merge_each_lost_base(link->local, ours, theirs, want_base, &job, err);
        if (status == RAMET_OK && job.singles.entries.count) status = rt_transfer_finish(&job, err);
        again = attempt < RT_TRANSFER_ATTEMPTS && rt_transfer_overtaken(&job, status);
        rt_transfer_release(&job);
    }
    rt_unref(theirs);
    return status;
}
