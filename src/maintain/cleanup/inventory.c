#include "maintain/cleanup/inventory.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "log/expire.h"
#include "log/frame.h"
#include "state/trail.h"

enum { ID_DIGITS = sizeof(rt_id_text) - 1, POSITION_DIGITS = 20, PROGRESS_FILES = 4096 };

/* The rest of `text` after `prefix`, or NULL. */
static const char *after_prefix(const char *text, const char *prefix) {
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

static bool parse_id(const char *text, rt_id *id) {
    return strnlen(text, ID_DIGITS) == ID_DIGITS && rt_id_parse(text, id);
}

/* Only a name that this store could have minted tells a time: a copy keeps its source's. */
static void classify_minted(rt_stored_file *file) {
    rt_id id;
    if (!parse_id(strrchr(file->key, '/') + 1, &id) || id.bytes[6] >> 4 != 7) return;
    for (rt_file_kind kind = 0; kind < RT_FILE_KIND_COUNT; kind++) {
        if (strcmp(file->key, rt_file_path_of(kind, id).text) != 0) continue;
        file->named_us = rt_id_time_us(id);
        if (kind == RT_FILE_PART) file->kind = RT_STORED_PART;
    }
}

bool rt_stored_branch(const rt_stored_file *file, rt_id *branch) {
    uint64_t era;
    return rt_branch_folder_parse(file->key, &era, branch);
}

/* The first position of the log file with that name, or 0 for any other name. */
static uint64_t log_position(const char *name) {
    bool is_log = strspn(name, "0123456789") == POSITION_DIGITS &&
                  strcmp(name + POSITION_DIGITS, ".log") == 0;
    return is_log ? strtoull(name, NULL, 10) : 0;
}

static void classify_history(rt_stored_file *file, const char *in_branch) {
    rt_checkpoint checkpoint;
    rt_trail trail;
    const char *name = after_prefix(in_branch, "log/");
    if (name) {
        file->position = log_position(name);
        if (file->position) file->kind = RT_STORED_LOG;
        if (strcmp(name, "lock") == 0 || rt_log_floor_of(name)) file->kind = RT_STORED_FIXTURE;
    } else if (rt_checkpoint_parse(file->key, &checkpoint)) {
        file->kind = RT_STORED_CHECKPOINT;
        file->position = checkpoint.position;
    } else if (rt_trail_parse(file->key, &trail)) {
        file->kind = RT_STORED_TRAIL;
        file->position = trail.last;
    }
}

static bool is_stray_temporary(const char *key) {
    const char *rest = after_prefix(key, "branches/");
    return ((rest && !strchr(rest, '/')) || after_prefix(key, "past/")) &&
           rt_storage_is_temporary(key, NULL);
}

static void classify(rt_stored_file *file, uint64_t own_era) {
    uint64_t era;
    rt_id id;
    const char *in_branch = rt_branch_folder_parse(file->key, &era, &id);
    if (after_prefix(file->key, "_blobs/")) {
        file->kind = RT_STORED_PAYLOAD;
    } else if (after_prefix(file->key, "data/")) {
        file->kind = RT_STORED_SEGMENT;
    } else if (after_prefix(file->key, "index/")) {
        file->kind = RT_STORED_SIDECAR;
    } else if (in_branch ? era != own_era : !is_stray_temporary(file->key)) {
        return;
    }
    if (rt_storage_is_temporary(file->key, &id)) {
        file->kind = RT_STORED_TEMPORARY;
        file->named_us = rt_id_time_us(id);
    } else if (in_branch) {
        classify_history(file, in_branch);
    } else {
        classify_minted(file);
    }
}

static ramet_status add_file(rt_inventory *inventory, const rt_entry *entry, ramet_error *err) {
    rt_stored_file file = {.key = rt_arena_copy(&inventory->arena, rt_str(entry->key)),
                           .size = entry->size,
                           .kind = RT_STORED_OTHER,
                           .named_us = INT64_MAX};
    if (!file.key) return rt_no_memory(err);
    classify(&file, inventory->era);
    if (!rt_vec_push(&inventory->files, file)) return rt_no_memory(err);
    size_t count = inventory->files.count;
    return count % PROGRESS_FILES ? RAMET_OK : rt_progress("list", count, 0, err);
}

typedef struct {
    char text[128];
} log_key;

typedef struct {
    rt_inventory *inventory;
    log_key floor; /* The last key below the highest floor of the log that is being listed. */
    bool skips;    /* The listing was broken off, to go on from there. */
} listing;

static ramet_status see_entry(void *context, const rt_entry *entry, ramet_error *err) {
    listing *job = context;
    const char *slash = strrchr(entry->key, '/');
    const char *name = slash ? slash + 1 : entry->key;
    int folder_len = (int)(name - entry->key);
    bool has_floor = job->floor.text[0] &&
                     strncmp(entry->key, job->floor.text, (size_t)folder_len) == 0 &&
                     log_position(job->floor.text + folder_len);
    job->skips = has_floor && log_position(name) && strcmp(entry->key, job->floor.text) < 0;
    if (job->skips) return RAMET_CANCELLED;
    if (!has_floor && rt_log_floor_of(name) && strlen(entry->key) < sizeof job->floor) {
        (void)snprintf(job->floor.text, sizeof job->floor.text, "%.*s%020" PRIu64 ".log",
                       folder_len, entry->key, rt_log_floor_of(name) - 1);
    }
    if (after_prefix(entry->key, "refs/") && log_position(name) && entry->size > RT_FRAME_BYTES)
        job->inventory->catalog_files++;
    return add_file(job->inventory, entry, err);
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const rt_stored_file *)a)->key, ((const rt_stored_file *)b)->key);
}

ramet_status rt_inventory_take(rt_inventory *inventory, rt_storage *storage, ramet_error *err) {
    listing job = {.inventory = inventory};
    ramet_status status = storage->ops->list(storage, "", NULL, 0, see_entry, &job, err);
    while (job.skips) {
        log_key after = job.floor;
        job.skips = false;
        status = storage->ops->list(storage, "", after.text, 0, see_entry, &job, err);
    }
    /* A file that a search missed would be deleted, so the order is not left to a server. */
    if (status == RAMET_OK && inventory->files.count > 0) {
        qsort(inventory->files.items, inventory->files.count, sizeof(rt_stored_file),
              compare_files);
    }
    return status;
}

ramet_status rt_inventory_add_late(rt_inventory *inventory, rt_storage *storage, const char *key,
                                   ramet_error *err) {
    rt_file *file = NULL;
    rt_entry entry = {.key = key};
    ramet_status status = storage->ops->open(storage, key, &file, err);
    if (status == RAMET_OK) status = file->ops->size(file, &entry.size, err);
    rt_unref(file);
    if (status == RAMET_OK) status = add_file(inventory, &entry, err);
    if (status != RAMET_OK) return status;
    uint64_t *index = rt_map_insert(&inventory->late, rt_str(key), NULL);
    if (index) *index = inventory->files.count - 1;
    return index ? RAMET_OK : rt_no_memory(err);
}

void rt_inventory_release(rt_inventory *inventory) {
    rt_map_release(&inventory->late);
    rt_free(inventory->files.items);
    rt_arena_release(&inventory->arena);
    *inventory = (rt_inventory){0};
}

static size_t count_listed(const rt_inventory *inventory) {
    return inventory->files.count - inventory->late.entries.count;
}

static size_t count_before(const rt_inventory *inventory, const char *key) {
    size_t low = 0;
    for (size_t high = count_listed(inventory); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(inventory->files.items[middle].key, key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

rt_stored_file *rt_inventory_find(const rt_inventory *inventory, const char *key) {
    size_t index = count_before(inventory, key);
    if (index < count_listed(inventory) && strcmp(inventory->files.items[index].key, key) == 0) {
        return &inventory->files.items[index];
    }
    const uint64_t *late = rt_map_find(&inventory->late, rt_str(key));
    return late ? &inventory->files.items[*late] : NULL;
}

rt_stored_files rt_inventory_branch(const rt_inventory *inventory, rt_id branch) {
    rt_branch_path folder = rt_branch_folder(inventory->era, branch);
    size_t first = count_before(inventory, folder.text);
    size_t end = first;
    while (end < count_listed(inventory) &&
           after_prefix(inventory->files.items[end].key, folder.text)) {
        end++;
    }
    return (rt_stored_files){end > first ? inventory->files.items + first : NULL, end - first};
}
