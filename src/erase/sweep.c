#include "erase/sweep.h"

#include <stdlib.h>

#include "base/env.h"
#include "log/expire.h"
#include "storage/disk.h"

enum { BATCH = 1000, FLOOR_MARKERS = 64 };

typedef RT_VEC(const char *) key_list;

static bool ends_with(const char *text, const char *suffix) {
    size_t len = strlen(text);
    return len >= strlen(suffix) && strcmp(text + len - strlen(suffix), suffix) == 0;
}

rt_verdict_on_file rt_erase_verdict(const rt_erase_plan *plan, const rt_stored_file *file) {
    const uint64_t *kept = rt_map_find(&plan->fates, rt_str(file->key));
    if (kept) return *kept ? RT_VERDICT_STAYS : RT_VERDICT_GOES;
    if (strncmp(file->key, "borrowed/", strlen("borrowed/")) == 0 ||
        rt_plan_withdraws_file(plan, file->key))
        return RT_VERDICT_GOES;
    rt_id branch;
    if (file->kind == RT_STORED_OTHER || rt_stored_branch(file, &branch)) return RT_VERDICT_STAYS;
    bool is_ours = file->named_us != INT64_MAX || ends_with(file->key, ".blob");
    return is_ours ? RT_VERDICT_GOES : RT_VERDICT_FOREIGN;
}

static size_t folder_len(const char *key) {
    const char *slash = strrchr(key, '/');
    return slash ? (size_t)(slash - key) + 1 : 0;
}

/* Whether it is the last of some sorted keys in its folder. */
static bool ends_folder(const key_list *keys, size_t index) {
    size_t len = folder_len(keys->items[index]);
    return index + 1 == keys->count || folder_len(keys->items[index + 1]) != len ||
           strncmp(keys->items[index], keys->items[index + 1], len) != 0;
}

/* Removes the folders that lead to `key` and are empty, but for the outermost. */
static ramet_status remove_folders(rt_storage *storage, const char *key, ramet_error *err) {
    char *folder = rt_strndup(key, folder_len(key));
    ramet_status status = folder ? RAMET_OK : rt_no_memory(err);
    while (status == RAMET_OK && strchr(folder, '/') != strrchr(folder, '/')) {
        status = storage->ops->remove(storage, &(const char *){folder}, 1, err);
        folder[strlen(folder) - 1] = 0;
        folder[folder_len(folder)] = 0;
    }
    rt_free(folder);
    return status;
}

/* No power cut brings them back. */
static ramet_status remove_all(rt_storage *storage, const key_list *keys, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t done = 0; done < keys->count && status == RAMET_OK; done += BATCH) {
        status = rt_progress("delete", done, keys->count, err);
        if (status == RAMET_OK) {
            status = storage->ops->remove(storage, keys->items + done,
                                          RT_MIN(keys->count - done, (size_t)BATCH), err);
        }
    }
    for (size_t i = 0; storage->disk && i < keys->count && status == RAMET_OK; i++) {
        if (ends_folder(keys, i)) status = storage->disk->sync_name(storage, keys->items[i], err);
    }
    for (size_t i = 0; storage->disk && i < keys->count && status == RAMET_OK; i++) {
        if (ends_folder(keys, i)) status = remove_folders(storage, keys->items[i], err);
    }
    return status;
}

ramet_status rt_erase_sweep_files(const rt_erase_plan *plan, const rt_inventory *inventory,
                                  ramet_error *err) {
    key_list keys = {0};
    if (!rt_vec_reserve(&keys, inventory->files.count)) return rt_no_memory(err);
    for (size_t i = 0; i < inventory->files.count; i++) {
        const rt_stored_file *file = &inventory->files.items[i];
        if (rt_erase_verdict(plan, file) == RT_VERDICT_GOES) keys.items[keys.count++] = file->key;
    }
    ramet_status status = remove_all(plan->history.repo->storage, &keys, err);
    rt_free(keys.items);
    return status;
}

typedef struct {
    rt_storage *storage;
    const char *const *keys;
} marking;

static ramet_status put_marker(void *context, size_t index, ramet_error *err) {
    const marking *job = context;
    return job->storage->ops->put(job->storage, job->keys[index], rt_str(""), RT_PUT_REPLACE, err);
}

static ramet_status put_floor(rt_storage *storage, const char *last, ramet_error *err) {
    char *folder = rt_strndup(last, folder_len(last));
    rt_log *log = NULL;
    ramet_status status =
        folder ? rt_log_open(storage, folder, false, &log, err) : rt_no_memory(err);
    if (status == RAMET_OK)
        status = rt_log_put_floor(log, strtoull(last + folder_len(last), NULL, 10), err);
    rt_unref(log);
    rt_free(folder);
    return status;
}

static ramet_status mark_all(rt_storage *storage, const key_list *keys, ramet_error *err) {
    rt_pool pool = storage->remote ? RT_POOL_IO : RT_POOL_NONE;
    ramet_status status = RAMET_OK;
    for (size_t done = 0; done < keys->count && status == RAMET_OK; done += BATCH) {
        status = rt_progress("expire", done, keys->count, err);
        if (status == RAMET_OK) {
            status = rt_parallel(pool, RT_MIN(keys->count - done, (size_t)BATCH), put_marker,
                                 &(marking){storage, keys->items + done}, err);
        }
    }
    for (size_t i = 0, first = 0; i < keys->count && status == RAMET_OK; i++) {
        if (!ends_folder(keys, i)) continue;
        if (i - first >= FLOOR_MARKERS) status = put_floor(storage, keys->items[i], err);
        first = i + 1;
    }
    return status;
}

ramet_status rt_erase_sweep_eras(rt_storage *storage, rt_old_eras eras, ramet_error *err) {
    rt_inventory inventory = {0};
    key_list marked = {0};
    key_list removed = {0};
    ramet_status status = rt_inventory_take(&inventory, storage, err);
    for (size_t i = 0; i < inventory.files.count && status == RAMET_OK; i++) {
        const rt_stored_file *file = &inventory.files.items[i];
        uint64_t era;
        rt_id branch;
        const char *name = rt_branch_folder_parse(file->key, &era, &branch);
        if (!name || era < eras.first || era > eras.last) continue;
        bool guards = strncmp(name, "log/", strlen("log/")) == 0 &&
                      !rt_storage_is_temporary(file->key, NULL) &&
                      (era == 0 || era == eras.left || (eras.recent && era < eras.left));
        if (guards && (file->size == 0 || !ends_with(name, ".log"))) continue;
        if (!rt_vec_push(guards ? &marked : &removed, file->key)) status = rt_no_memory(err);
    }
    if (status == RAMET_OK) status = remove_all(storage, &removed, err);
    if (status == RAMET_OK) status = mark_all(storage, &marked, err);
    rt_free(marked.items);
    rt_free(removed.items);
    rt_inventory_release(&inventory);
    return status;
}
