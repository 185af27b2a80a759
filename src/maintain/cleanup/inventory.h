/* The files that a store held at one moment, and what cleanup has learned about each. A file that
 * appears later is not listed, so it cannot be deleted. */
#ifndef RT_MAINTAIN_CLEANUP_INVENTORY_H
#define RT_MAINTAIN_CLEANUP_INVENTORY_H

#include "base/map.h"
#include "storage/storage.h"

/* In the order of deletion. Each kind goes before the one that tells of it, so an interrupted
 * cleanup leaves the next one able to find the rest. */
typedef enum {
    RT_STORED_PAYLOAD,
    RT_STORED_SEGMENT,
    RT_STORED_SIDECAR,
    RT_STORED_TEMPORARY,
    RT_STORED_LOG,
    RT_STORED_CHECKPOINT,
    RT_STORED_TRAIL,
    RT_STORED_PART,
    RT_STORED_FIXTURE, /* The lock or a floor of a branch's log. */
    RT_STORED_OTHER,   /* Never deleted. */
    RT_STORED_KINDS
} rt_stored_kind;

/* What refers to a file. It only rises. */
typedef enum {
    RT_USE_UNKNOWN,
    RT_USE_EXPIRED, /* It was committed, so no write is still waiting to commit it. */
    RT_USE_RETAINED,
    RT_USE_HEAD
} rt_use;

typedef struct {
    const char *key;
    uint64_t size;
    rt_stored_kind kind;
    int64_t named_us;  /* INT64_MAX unless this store gave it a name with a time. */
    uint64_t position; /* Of a checkpoint, of a log file's first record, or of a trail's last. */
    rt_use use;
    size_t table;  /* Of the first reference with that use, as the marker numbers them; or 0. */
    size_t branch; /* The same, as an index into the catalog's branches. */
    bool doomed;
    bool spared;      /* The cleanup's notice leaves it out, so it cannot be doomed any more. */
    bool with_folder; /* Its branch's whole folder goes, so it leaves no marker. */
} rt_stored_file;

/* All zero is empty. */
typedef struct {
    RT_VEC(rt_stored_file) files; /* Ordered by key, up to the late ones. */
    rt_map late;                  /* From their keys to their indices. */
    size_t catalog_files;         /* Of the store's own log, without its markers. */
    rt_arena arena;
    uint64_t era; /* Set before it is taken. The folders of other eras are left to erasures. */
} rt_inventory;

typedef struct {
    rt_stored_file *items;
    size_t count;
} rt_stored_files;

/* It passes over the markers below the floor of each log. */
ramet_status rt_inventory_take(rt_inventory *inventory, rt_storage *storage, ramet_error *err);
void rt_inventory_release(rt_inventory *inventory);

/* Adds a file that has appeared since, which moves the others. Only for measuring. */
ramet_status rt_inventory_add_late(rt_inventory *inventory, rt_storage *storage, const char *key,
                                   ramet_error *err);

/* NULL if it is not listed. */
rt_stored_file *rt_inventory_find(const rt_inventory *inventory, const char *key);
/* All that lies in a branch's folder: its checkpoints come newest first, its log oldest first. */
rt_stored_files rt_inventory_branch(const rt_inventory *inventory, rt_id branch);
/* False unless the file lies in a branch's folder. */
bool rt_stored_branch(const rt_stored_file *file, rt_id *branch);

#endif
