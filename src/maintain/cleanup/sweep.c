#include "maintain/cleanup/sweep.h"

#include <stdio.h>

#include "base/assert.h"
#include "base/env.h"
#include "log/expire.h"
#include "log/frame.h"
#include "maintain/cleanup/sharing.h"
#include "state/trail.h"

enum {
    REMOVE_BATCH = 1000,
    MIN_SHED_BRANCHES = 32, /* Fewer are not worth a newer format. */
    END_MARK_LEASES = 5
};

static bool has_records(const rt_stored_file *file) {
    return file->kind == RT_STORED_LOG && file->size > RT_FRAME_BYTES;
}

static void judge_history(const rt_roots *roots, size_t index) {
    rt_id branch = roots->refs->branches[index]->id;
    const rt_branch_plan *plan = &roots->plans.items[index];
    rt_stored_files files = rt_inventory_branch(&roots->inventory, branch);
    uint64_t last = plan->head ? plan->head->point.position : plan->last_expired;
    for (size_t i = files.count; i-- > 0;) {
        rt_stored_file *file = &files.items[i];
        file->branch = index;
        if (file->kind == RT_STORED_CHECKPOINT || file->kind == RT_STORED_TRAIL) {
            file->doomed = file->position < plan->horizon &&
                           !rt_roots_protect(roots, (rt_point){branch, file->position});
        } else if (file->kind == RT_STORED_LOG) {
            file->doomed = has_records(file) && RT_MAX(last, file->position) <= plan->last_expired;
            last = file->position - 1;
        }
    }
}

/* On S3 only the end mark stops a handle that has yet to hear of the deletion. Once a cleanup is
 * past `planning`, it is too late to raise the format. */
static void choose_shedding(rt_roots *roots, bool planning) {
    int64_t deleted_by_us = roots->repo->storage->disk
                                ? INT64_MAX
                                : rt_env.now_us() - END_MARK_LEASES * RT_CATALOG_LEASE_US;
    size_t count = 0;
    for (size_t i = 0; i < roots->plans.count; i++) {
        rt_branch_plan *plan = &roots->plans.items[i];
        plan->sheds = plan->horizon == RT_HORIZON_GONE && !plan->holds_state &&
                      roots->refs->branches[i]->deleted_us <= deleted_by_us;
        count += plan->sheds;
    }
    if ((planning && count >= MIN_SHED_BRANCHES) || roots->refs->format >= RT_FORMAT_BOUNDED)
        return;
    for (size_t i = 0; i < roots->plans.count; i++) roots->plans.items[i].sheds = false;
}

bool rt_sweep_sheds(const rt_roots *roots) {
    for (size_t i = 0; i < roots->plans.count; i++) {
        if (roots->plans.items[i].sheds) return true;
    }
    return false;
}

/* A handle that raced with the forgetting of its branch may have made the folder again. */
static bool goes_with_folder(const rt_roots *roots, const rt_stored_file *file) {
    rt_id branch;
    if (file->kind == RT_STORED_OTHER || !rt_stored_branch(file, &branch)) return false;
    size_t index = rt_refs_branch_index(roots->refs, branch);
    return index == SIZE_MAX ? roots->refs->format >= RT_FORMAT_BOUNDED
                             : index < roots->plans.count && roots->plans.items[index].sheds;
}

static void judge(rt_roots *roots, int64_t grace_cutoff_us, bool planning) {
    rt_sharing_mark_pieces(roots);
    for (size_t i = 0; i < roots->inventory.files.count; i++) {
        rt_stored_file *file = &roots->inventory.files.items[i];
        file->doomed = file->kind != RT_STORED_OTHER && !file->spared &&
                       (file->use == RT_USE_EXPIRED ||
                        (file->use == RT_USE_UNKNOWN && file->named_us < grace_cutoff_us));
    }
    rt_sharing_spare(roots, grace_cutoff_us);
    for (size_t i = 0; i < roots->plans.count; i++) judge_history(roots, i);
    choose_shedding(roots, planning);
    for (size_t i = 0; i < roots->inventory.files.count; i++) {
        rt_stored_file *file = &roots->inventory.files.items[i];
        file->with_folder = goes_with_folder(roots, file);
        file->doomed = file->doomed || file->with_folder;
    }
}

void rt_sweep_judge(rt_roots *roots, int64_t grace_cutoff_us) {
    judge(roots, grace_cutoff_us, false);
}

/* What has expired may be damaged, or partly deleted. Its files then wait out the grace period. */
static ramet_status unless_unreadable(ramet_status status) {
    bool unreadable =
        status == RAMET_EXPIRED || status == RAMET_NOT_FOUND || status == RAMET_CORRUPT;
    return unreadable ? RAMET_OK : status;
}

/* Marks a state, whose reference it takes, and the records after it that are still there. */
static ramet_status mark_from(rt_roots *roots, size_t index, rt_snapshot *state, uint64_t *reached,
                              ramet_error *err) {
    ramet_status status = unless_unreadable(rt_mark_state(&roots->marker, state, err));
    if (status == RAMET_OK) {
        rt_target target = RT_NEWEST;
        target.position = roots->plans.items[index].last_expired;
        status = rt_mark_records(&roots->marker, &state, roots->refs->branches[index]->id, target,
                                 NULL, err);
    }
    *reached = state->point.position;
    rt_unref(state);
    return status;
}

/* Its last state has all that the others have. */
static ramet_status mark_trail(rt_roots *roots, rt_point last, ramet_error *err) {
    rt_snapshot *state = NULL;
    ramet_status status = rt_trail_load(roots->repo, last, true, &state, err);
    if (state) status = rt_mark_state(&roots->marker, state, err);
    rt_unref(state);
    return status;
}

/* Learns what a branch once committed from the history that it is about to lose. */
static ramet_status mark_expired(rt_roots *roots, size_t index, ramet_error *err) {
    const rt_branch_info *info = roots->refs->branches[index];
    const rt_branch_plan *plan = &roots->plans.items[index];
    rt_stored_files files = rt_inventory_branch(&roots->inventory, info->id);
    bool loses = plan->horizon > plan->old_horizon;
    bool has_start = rt_is_mirror(info) && plan->old_horizon <= info->fork.position;
    for (size_t i = 0; i < files.count; i++) {
        const rt_stored_file *file = &files.items[i];
        loses = loses || file->doomed;
        has_start = has_start || (has_records(file) && file->position == info->fork.position + 1);
    }
    if (!loses) return RAMET_OK;
    roots->marker.use = RT_USE_EXPIRED;
    roots->marker.branch = index;
    uint64_t reached = 0;
    rt_snapshot *state;
    ramet_status status = RAMET_OK;
    if (has_start) {
        status = rt_roots_state(roots, info->fork, &state, err);
        if (status == RAMET_OK) status = mark_from(roots, index, rt_ref(state), &reached, err);
    }
    for (size_t i = 0; i < info->piece_count && unless_unreadable(status) == RAMET_OK; i++) {
        rt_point anchor = {info->id, info->pieces[i].last};
        if (!info->pieces[i].is_anchor || anchor.position >= plan->horizon) continue;
        status = rt_roots_state(roots, anchor, &state, err);
        if (status == RAMET_OK && rt_is_mirror(info))
            status = mark_from(roots, index, rt_ref(state), &(uint64_t){0}, err);
    }
    for (size_t i = files.count; i-- > 0 && unless_unreadable(status) == RAMET_OK;) {
        if (files.items[i].kind == RT_STORED_TRAIL && files.items[i].doomed) {
            status = mark_trail(roots, (rt_point){info->id, files.items[i].position}, err);
        }
        rt_checkpoint checkpoint;
        if (!rt_checkpoint_parse(files.items[i].key, &checkpoint) ||
            checkpoint.position <= reached || checkpoint.position >= plan->horizon) {
            continue;
        }
        status = rt_checkpoint_read(roots->repo, &checkpoint, &state, err);
        if (status == RAMET_OK) status = mark_from(roots, index, state, &reached, err);
    }
    return unless_unreadable(status);
}

/* A checkpoint up to the horizon either goes, or is written again without parts. */
static ramet_status mark_parts(rt_roots *roots, ramet_error *err) {
    const rt_inventory *inventory = &roots->inventory;
    bool any = false;
    for (size_t i = 0; i < inventory->files.count && !any; i++) {
        any = inventory->files.items[i].kind == RT_STORED_PART;
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; any && i < inventory->files.count && status == RAMET_OK; i++) {
        const rt_stored_file *file = &inventory->files.items[i];
        rt_checkpoint checkpoint;
        if (file->kind != RT_STORED_CHECKPOINT || !rt_checkpoint_parse(file->key, &checkpoint))
            continue;
        bool stays = !rt_id_equal(roots->refs->branches[file->branch]->id, checkpoint.branch) ||
                     checkpoint.position > roots->plans.items[file->branch].horizon;
        roots->marker.use = stays ? RT_USE_RETAINED : RT_USE_EXPIRED;
        roots->marker.branch = file->branch;
        status = unless_unreadable(rt_mark_parts(&roots->marker, &checkpoint, err));
    }
    return status;
}

ramet_status rt_sweep_plan(rt_roots *roots, int64_t grace_cutoff_us, ramet_error *err) {
    judge(roots, grace_cutoff_us, true);
    ramet_status status = mark_parts(roots, err);
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        status = mark_expired(roots, i, err);
    }
    judge(roots, grace_cutoff_us, true);
    return status;
}

static void count_file(const rt_stored_file *file, rt_file_count *counts) {
    counts[file->kind].files += file->size > 0 || !file->with_folder;
    counts[file->kind].bytes += file->size;
}

void rt_sweep_count(const rt_roots *roots, rt_file_count counts[RT_STORED_KINDS]) {
    for (size_t i = 0; i < roots->inventory.files.count; i++) {
        const rt_stored_file *file = &roots->inventory.files.items[i];
        if (file->doomed) count_file(file, counts);
    }
}

static ramet_status remove_kind(const rt_roots *roots, rt_stored_kind kind, rt_file_count *counts,
                                ramet_error *err) {
    rt_storage *storage = roots->repo->storage;
    const char *keys[REMOVE_BATCH];
    size_t total = roots->inventory.files.count;
    ramet_status status = RAMET_OK;
    for (size_t next = 0; next < total && status == RAMET_OK;) {
        size_t count = 0;
        for (; next < total && count < REMOVE_BATCH; next++) {
            const rt_stored_file *file = &roots->inventory.files.items[next];
            if (!file->doomed || file->kind != kind ||
                (kind == RT_STORED_LOG && !file->with_folder))
                continue;
            rt_assert(file->use < RT_USE_RETAINED);
            rt_assert(!file->with_folder || roots->refs->format >= RT_FORMAT_BOUNDED);
            keys[count++] = file->key;
            count_file(file, counts);
        }
        if (count == 0) break;
        status = rt_progress("delete", next, total, err);
        if (status == RAMET_OK) status = storage->ops->remove(storage, keys, count, err);
    }
    return status;
}

static bool is_needed(void *context, uint64_t first, uint64_t last) {
    (void)first;
    return last > ((const rt_branch_plan *)context)->last_expired;
}

static ramet_status expire_logs(const rt_roots *roots, rt_file_count *count, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < roots->plans.count && status == RAMET_OK; i++) {
        rt_id branch = roots->refs->branches[i]->id;
        rt_branch_plan *plan = &roots->plans.items[i];
        rt_stored_files files = rt_inventory_branch(&roots->inventory, branch);
        bool due = false;
        for (size_t j = 0; j < files.count && !due; j++) {
            due = has_records(&files.items[j]) && files.items[j].position <= plan->last_expired;
        }
        if (!due || plan->sheds) continue;
        rt_assert(plan->last_expired <= roots->refs->branches[i]->horizon);
        rt_log *log = NULL;
        status = rt_catalog_branch_log(roots->repo->catalog, branch, &log, err);
        if (status == RAMET_OK) {
            status = rt_log_expire(log, is_needed, plan, false, &count->files, &count->bytes, err);
        }
        rt_unref(log);
    }
    return status;
}

static ramet_status remove_folder(const rt_repo *repo, rt_id branch, ramet_error *err) {
    rt_storage *storage = repo->storage;
    static const char *const FOLDERS[] = {"log/", "checkpoints/", "trails/", ""};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < RT_COUNT(FOLDERS) && status == RAMET_OK; i++) {
        rt_checkpoint_path key;
        (void)snprintf(key.text, sizeof key.text, "%s%s",
                       rt_branch_folder(rt_repo_era(repo), branch).text, FOLDERS[i]);
        status = storage->ops->remove(storage, &(const char *){key.text}, 1, err);
    }
    return status;
}

static ramet_status remove_folders(const rt_roots *roots, ramet_error *err) {
    ramet_status status = RAMET_OK;
    rt_id removed = {{0}};
    for (size_t i = 0; i < roots->inventory.files.count && status == RAMET_OK; i++) {
        const rt_stored_file *file = &roots->inventory.files.items[i];
        rt_id branch;
        if (!file->with_folder || !rt_stored_branch(file, &branch) || rt_id_equal(branch, removed))
            continue;
        status = remove_folder(roots->repo, branch, err);
        removed = branch;
    }
    return status;
}

ramet_status rt_sweep(const rt_roots *roots, rt_file_count counts[RT_STORED_KINDS],
                      ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (rt_stored_kind kind = 0; kind < RT_STORED_OTHER && status == RAMET_OK; kind++) {
        status = remove_kind(roots, kind, counts, err);
        if (status == RAMET_OK && kind == RT_STORED_LOG)
            status = expire_logs(roots, &counts[kind], err);
    }
    return status == RAMET_OK && roots->repo->storage->disk ? remove_folders(roots, err) : status;
}
