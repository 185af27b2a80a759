#include "maintain/cleanup/inventory.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "state/checkpoint.h"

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

static void classify_history(rt_stored_file *file, const char *in_branches) {
    rt_checkpoint checkpoint;
    rt_id branch;
    if (rt_checkpoint_parse(file->key, &checkpoint)) {
        file->kind = RT_STORED_CHECKPOINT;
        file->position = checkpoint.position;
    } else if (parse_id(in_branches, &branch)) {
        const char *name = after_prefix(in_branches + ID_DIGITS, "/log/");
        if (name && strspn(name, "0123456789") == POSITION_DIGITS &&
            strcmp(name + POSITION_DIGITS, ".log") == 0) {
            file->kind = RT_STORED_LOG;
            file->position = strtoull(name, NULL, 10);
        }
    }
}

static void classify(rt_stored_file *file) {
    const char *in_branches = after_prefix(file->key, "branches/");
    if (after_prefix(file->key, "_blobs/")) {
        file->kind = RT_STORED_PAYLOAD;
    } else if (after_prefix(file->key, "data/")) {
        file->kind = RT_STORED_SEGMENT;
    } else if (after_prefix(file->key, "index/")) {
        file->kind = RT_STORED_SIDECAR;
    } else if (!in_branches) {
        return;
    }
    rt_id id;
    if (rt_storage_is_temporary(file->key, &id)) {
        file->kind = RT_STORED_TEMPORARY;
        file->named_us = rt_id_time_us(id);
    } else if (in_branches) {
        classify_history(file, in_branches);
    } else {
        classify_minted(file);
    }
}

static ramet_status add_file(void *context, const rt_entry *entry, ramet_error *err) {
    rt_inventory *inventory = context;
    rt_stored_file file = {.key = rt_arena_copy(&inventory->arena, rt_str(entry->key)),
                           .size = entry->size,
                           .kind = RT_STORED_OTHER,
                           .named_us = INT64_MAX};
    if (!file.key) return rt_no_memory(err);
    classify(&file);
    if (!rt_vec_push(&inventory->files, file)) return rt_no_memory(err);
    size_t count = inventory->files.count;
    return count % PROGRESS_FILES ? RAMET_OK : rt_progress("list", count, 0, err);
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const rt_stored_file *)a)->key, ((const rt_stored_file *)b)->key);
}

ramet_status rt_inventory_take(rt_inventory *inventory, rt_storage *storage, ramet_error *err) {
    ramet_status status = storage->ops->list(storage, "", NULL, 0, add_file, inventory, err);
    /* A file that a search missed would be deleted, so the order is not left to a server. */
    if (status == RAMET_OK && inventory->files.count > 0) {
        qsort(inventory->files.items, inventory->files.count, sizeof(rt_stored_file),
              compare_files);
    }
    return status;
}

void rt_inventory_release(rt_inventory *inventory) {
    rt_free(inventory->files.items);
    rt_arena_release(&inventory->arena);
    *inventory = (rt_inventory){0};
}

static size_t count_before(const rt_inventory *inventory, const char *key) {
    size_t low = 0;
    for (size_t high = inventory->files.count; low < high;) {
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
    if (index == inventory->files.count) return NULL;
    rt_stored_file *file = &inventory->files.items[index];
    return strcmp(file->key, key) == 0 ? file : NULL;
}

rt_stored_files rt_inventory_branch(const rt_inventory *inventory, rt_id branch) {
    char folder[sizeof "branches//" + ID_DIGITS];
    (void)snprintf(folder, sizeof folder, "branches/%s/", rt_id_format(branch).text);
    size_t first = count_before(inventory, folder);
    size_t end = first;
    while (end < inventory->files.count && after_prefix(inventory->files.items[end].key, folder)) {
        end++;
    }
    return (rt_stored_files){end > first ? inventory->files.items + first : NULL, end - first};
}
