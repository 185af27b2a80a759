#include "maintain/cleanup/gate.h"

#include "base/env.h"
#include "log/catalog_commit.h"
#include "log/wait.h"

#define FOLDER "deleting/"

enum {
    LOCK_ATTEMPTS = 100,
    MOST_SLEEP_US = 1000 * 1000,
    STALE_US = 600 * 1000 * 1000 /* A transfer is refused at once by a notice that is older. */
};

typedef struct {
    char text[sizeof FOLDER + sizeof(rt_id_text)];
} notice_key;

static notice_key key_of(rt_id notice) {
    notice_key key;
    stpcpy(stpcpy(key.text, FOLDER), rt_id_format(notice).text);
    return key;
}

static ramet_status remove_notice(rt_storage *storage, rt_id notice, ramet_error *err) {
    notice_key key = key_of(notice);
    return storage->ops->remove(storage, &(const char *){key.text}, 1, err);
}

typedef RT_VEC(rt_id) notice_list;

static ramet_status note_notice(void *context, const rt_entry *entry, ramet_error *err) {
    rt_id id;
    if (strlen(entry->key) != strlen(key_of((rt_id){{0}}).text) ||
        !rt_id_parse(entry->key + strlen(FOLDER), &id))
        return RAMET_OK;
    return rt_vec_push((notice_list *)context, id) ? RAMET_OK : rt_no_memory(err);
}

/* Leaves `out` NULL if another has the lock, or has just removed it. */
static ramet_status try_lock(rt_storage *storage, rt_id notice, rt_disk_lock **out,
                             ramet_error *err) {
    rt_disk_lock *lock = NULL;
    ramet_status status = storage->disk->open_lock(storage, key_of(notice).text, true, &lock, err);
    if (status == RAMET_OK) status = lock->ops->take(lock, 0, err);
    *out = status == RAMET_OK ? rt_ref(lock) : NULL;
    rt_unref(lock);
    return status == RAMET_CONFLICT || status == RAMET_NOT_FOUND ? RAMET_OK : status;
}

/* On a disk, it removes a notice whose cleanup has ended. */
static ramet_status stands(rt_storage *storage, rt_id notice, const rt_map *hashes, bool *in_way,
                           ramet_error *err) {
    if (storage->disk) {
        rt_disk_lock *lock = NULL;
        ramet_status status = try_lock(storage, notice, &lock, err);
        *in_way = !lock;
        if (lock) status = remove_notice(storage, notice, err);
        rt_unref(lock);
        return status;
    }
    rt_buffer doomed = {0};
    ramet_status status = storage->ops->get(storage, key_of(notice).text, &doomed, err);
    for (size_t at = 0; !*in_way && at + sizeof(uint64_t) <= doomed.len; at += sizeof(uint64_t))
        *in_way = rt_map_find(hashes, (rt_bytes){doomed.data + at, sizeof(uint64_t)});
    rt_buffer_release(&doomed);
    return status == RAMET_NOT_FOUND ? RAMET_OK : status;
}

/* Sets `out` to the oldest notice that is in the way, or to zero. */
static ramet_status find_obstacle(rt_storage *storage, const rt_map *hashes, rt_id *out, bool *any,
                                  ramet_error *err) {
    notice_list notices = {0};
    ramet_status status = storage->ops->list(storage, FOLDER, NULL, 0, note_notice, &notices, err);
    *out = (rt_id){{0}};
    *any = notices.count > 0;
    for (size_t i = notices.count; i-- > 0 && status == RAMET_OK;) {
        bool in_way = false;
        status = stands(storage, notices.items[i], hashes, &in_way, err);
        if (in_way) *out = notices.items[i];
    }
    rt_free(notices.items);
    return status;
}

static uint64_t hash_of(rt_bytes key) { return rt_hash64(key.data, key.len, 0); }

static ramet_status post_lock(rt_gate *gate, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && status == RAMET_OK && !gate->lock; attempt++) {
        gate->notice = rt_id_timed();
        status = try_lock(gate->repo->storage, gate->notice, &gate->lock, err);
    }
    if (status != RAMET_OK || gate->lock) return status;
    return rt_fail(err, RAMET_CONFLICT, "transfers kept coming between; try again");
}

ramet_status rt_gate_post(rt_gate *gate, rt_inventory *inventory, ramet_error *err) {
    rt_storage *storage = gate->repo->storage;
    rt_buf doomed = {0};
    bool litter = false;
    for (size_t i = 0; i < inventory->files.count; i++) {
        rt_stored_file *file = &inventory->files.items[i];
        litter = litter || strncmp(file->key, FOLDER, strlen(FOLDER)) == 0;
        if (file->kind > RT_STORED_SIDECAR) continue;
        file->spared = !file->doomed;
        if (file->doomed) rt_put_u64(&doomed, hash_of(rt_str(file->key)));
    }
    ramet_status status = rt_buf_status(&doomed, err);
    if (status == RAMET_OK && litter && storage->disk)
        status = find_obstacle(storage, NULL, &(rt_id){{0}}, &litter, err);
    if (status == RAMET_OK && doomed.len > 0 && storage->disk) {
        status = post_lock(gate, err);
    } else if (status == RAMET_OK && doomed.len > 0) {
        gate->notice = rt_id_timed();
        status = storage->ops->put(storage, key_of(gate->notice).text, rt_buf_bytes(&doomed),
                                   RT_PUT_REPLACE, err);
    }
    rt_buf_release(&doomed);
    return status;
}

ramet_status rt_gate_withdraw(rt_gate *gate, ramet_error *err) {
    if (rt_id_is_zero(gate->notice)) return RAMET_OK;
    ramet_status status = remove_notice(gate->repo->storage, gate->notice, err);
    rt_unref(gate->lock);
    gate->lock = NULL;
    gate->notice = (rt_id){{0}};
    return status;
}

/* One slice of a wait. RAMET_IO past the lock timeout. */
static ramet_status pause_for(rt_repo *repo, rt_wait *wait, ramet_error *err) {
    rt_log *log = NULL;
    ramet_status status = rt_log_open(repo->storage, "refs/", true, &log, err);
    if (status == RAMET_OK) status = rt_wait_check(wait, log, err);
    rt_unref(log);
    if (status != RAMET_OK) return status;
    int64_t waited_us = rt_env.steady_us() - wait->since_us;
    rt_env.sleep_us(RT_WAIT_SLICE_US + RT_MIN(waited_us / 8, MOST_SLEEP_US));
    return RAMET_OK;
}

static ramet_status held_up(const rt_storage *storage, rt_id notice, ramet_error *err) {
    rt_error_set(err,
                 "a cleanup of %s is deleting files that this transfer needs, and may be stopped; "
                 "let it finish",
                 storage->uri);
    if (storage->disk) {
        rt_error_append(err, ", or end it");
    } else {
        rt_error_append(err, ". If it was killed, delete %s/%s", storage->uri, key_of(notice).text);
    }
    return RAMET_IO;
}

ramet_status rt_gate_pass(rt_repo *repo, const rt_map *keys, bool *any, ramet_error *err) {
    rt_storage *storage = repo->storage;
    rt_map hashes = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; !storage->disk && i < keys->entries.count && status == RAMET_OK; i++) {
        uint8_t hash[sizeof(uint64_t)];
        rt_store64(hash, hash_of(rt_map_key(keys, i)));
        if (!rt_map_insert(&hashes, (rt_bytes){hash, sizeof hash}, NULL))
            status = rt_no_memory(err);
    }
    for (rt_wait wait = {0}; status == RAMET_OK;) {
        rt_id notice;
        status = find_obstacle(storage, &hashes, &notice, any, err);
        if (status != RAMET_OK || rt_id_is_zero(notice)) break;
        bool stale = !storage->disk && rt_env.now_us() - rt_id_time_us(notice) > STALE_US;
        status = stale ? RAMET_IO : pause_for(repo, &wait, err);
        if (status == RAMET_IO) status = held_up(storage, notice, err);
    }
    rt_map_release(&hashes);
    return status;
}

typedef struct {
    rt_id_text name;
    int64_t patience_us;
} asking;

static ramet_status plan_turn(const void *request, const rt_refs *refs, rt_buf *record,
                              ramet_error *err) {
    (void)err;
    const asking *job = request;
    rt_label label = {job->name.text, .version = (uint64_t)job->patience_us, rt_env.now_us()};
    if (rt_refs_are_shared(refs)) rt_change_relabel(record, refs, RT_LABEL_SWEEP, label);
    return RAMET_OK;
}

ramet_status rt_gate_ask_turn(rt_gate *gate, int64_t patience_us, ramet_error *err) {
    if (rt_id_is_zero(gate->label)) gate->label = rt_id_random();
    const asking job = {rt_id_format(gate->label), patience_us};
    return rt_catalog_commit(gate->repo->catalog, plan_turn, &job, NULL, err);
}

/* A turn is over by the asker's clock, or once it has been waited for. */
static bool is_over(const rt_label *turn, int64_t waited_us) {
    int64_t now_us = rt_env.now_us();
    uint64_t age_us = now_us > turn->created_us ? (uint64_t)now_us - (uint64_t)turn->created_us : 0;
    return RT_MAX(age_us, (uint64_t)waited_us) > turn->version;
}

ramet_status rt_gate_yield(rt_repo *repo, rt_refs **refs, ramet_error *err) {
    for (rt_wait wait = {0};;) {
        rt_labels turns = rt_refs_labels(*refs, RT_LABEL_SWEEP);
        int64_t waited_us = wait.begun ? rt_env.steady_us() - wait.since_us : 0;
        bool over = true;
        for (size_t i = 0; i < turns.count; i++) over = over && is_over(turns.items[i], waited_us);
        ramet_status status = over ? RAMET_OK : pause_for(repo, &wait, err);
        if (over || status != RAMET_OK) return status == RAMET_IO ? RAMET_OK : status;
        rt_refs *newer = NULL;
        status = rt_catalog_read(repo->catalog, true, &newer, err);
        if (status != RAMET_OK) return status;
        rt_unref(*refs);
        *refs = newer;
    }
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
    rt_labels turns = rt_refs_labels(refs, RT_LABEL_SWEEP);
    for (size_t i = 0; i < turns.count; i++) {
        const rt_label *turn = turns.items[i];
        if (is_over(turn, 0) || strcmp(turn->name, rt_id_format(job->gate->label).text) == 0)
            rt_change_unlabel(record, RT_LABEL_SWEEP, turn->name);
    }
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
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(gate->repo->catalog, false, &refs, err);
    const leaving job = {gate, lease_cutoff_us, gone};
    if (refs && rt_refs_are_shared(refs))
        status = rt_catalog_commit(gate->repo->catalog, plan_leave, &job, NULL, err);
    rt_unref(refs);
    return status;
}
