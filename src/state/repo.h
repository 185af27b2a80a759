/* An open store: what all handles that derive from one ramet_store_open() share. */
#ifndef RT_STATE_REPO_H
#define RT_STATE_REPO_H

#include "state/snapshot.h"

typedef struct rt_recent rt_recent;

typedef struct {
    rt_object object;
    rt_storage *storage;
    rt_catalog *catalog;
    rt_bases *bases; /* Without bindings. */
    rt_recent *recent;
    _Atomic uint64_t spare_bytes; /* That the disk was last known to hold in reserve. */
    bool read_only;
    bool sync;
    bool auto_maintain;
    uint64_t memory_bytes;
} rt_repo;

/* `config` may be NULL; it is used instead of the storage fields of `options`. */
ramet_status rt_repo_open(const char *uri, const ramet_open_options *options,
                          const rt_storage_config *config, rt_repo **out, ramet_error *err);

/* The same, but with `unpublished` for a folder that is not yet a store, as a clone fills one. */
ramet_status rt_repo_open_as(const char *uri, const rt_identity *unpublished,
                             const ramet_open_options *options, const rt_storage_config *config,
                             rt_repo **out, ramet_error *err);

/* Another on the same storage, in the era that the store is in now. */
ramet_status rt_repo_reopen(const rt_repo *repo, rt_repo **out, ramet_error *err);

static inline uint64_t rt_repo_era(const rt_repo *repo) { return rt_catalog_era(repo->catalog); }

/* Writes a checkpoint or a trail. If an erasure has come between, it may hold erased rows, and is
 * removed again. */
ramet_status rt_repo_put_state(rt_repo *repo, const char *key, rt_bytes bytes, rt_put_mode mode,
                               ramet_error *err);

/* Asks for the newest state of a branch, or of its ancestors, that is past none of these. */
typedef struct {
    uint64_t position;
    uint64_t version;
    int64_t time_us;
} rt_target;

#define RT_NEWEST ((rt_target){UINT64_MAX, UINT64_MAX, INT64_MAX})

/* Loads the nearest checkpoint and replays the records after it. RAMET_EXPIRED if those are gone.
 * It does not ask whether the state is retained. `checkpoint`, which may be NULL, gets the position
 * that replay began at. */
ramet_status rt_repo_load(rt_repo *repo, rt_id branch, rt_target target, rt_snapshot **out,
                          uint64_t *checkpoint, ramet_error *err);
/* Exactly that state. */
ramet_status rt_repo_load_point(rt_repo *repo, rt_point point, rt_snapshot **out, ramet_error *err);

/* Moves `*snapshot`, a state of `branch` or its fork point, forward through `log` as far as
 * `target` allows, replacing it with a copy if there is anything to apply. After a failure it is a
 * state that the log had, or NULL. `ended` may be NULL. */
ramet_status rt_snapshot_replay(rt_snapshot **snapshot, rt_log *log, rt_id branch, rt_target target,
                                bool *ended, ramet_error *err);
/* Where the log of `branch` goes on from `snapshot`. */
rt_log_cursor rt_snapshot_cursor(const rt_snapshot *snapshot, rt_id branch);

/* Makes sure that no power cut can take the state back. */
ramet_status rt_repo_make_durable(rt_repo *repo, const rt_snapshot *snapshot, ramet_error *err);
/* RAMET_EXPIRED unless the newest catalog retains the state. */
ramet_status rt_repo_check_retained(rt_repo *repo, rt_point point, ramet_error *err);
/* RAMET_INVALID if the store was opened read-only. */
ramet_status rt_repo_check_writable(const rt_repo *repo, ramet_error *err);

#endif
