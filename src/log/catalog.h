/* The store's own log: its identity, branches, tags, pins and expiry. */
#ifndef RT_LOG_CATALOG_H
#define RT_LOG_CATALOG_H

#include "log/identity.h"
#include "log/log.h"

/* A state of the store. A branch's positions continue from its fork point, and the point of a state
 * always names the branch whose log holds that position (position 0 of the first branch apart). */
typedef struct {
    rt_id branch;
    uint64_t position;
} rt_point;

static inline bool rt_point_equal(rt_point a, rt_point b) {
    return a.position == b.position && rt_id_equal(a.branch, b.branch);
}

static inline rt_bytes rt_point_key(const rt_point *point) {
    _Static_assert(sizeof *point == sizeof(rt_id) + sizeof(uint64_t), "a point has no padding");
    return (rt_bytes){(const uint8_t *)point, sizeof *point};
}

/* Orders the points of each branch by position, for qsort(). */
int rt_point_compare(const void *left, const void *right);

/* The horizon of a deleted branch whose last state has expired too. */
#define RT_HORIZON_GONE ((uint64_t)INT64_MAX)

/* A file that a transfer brought: records of a mirror, or an *anchor*, the state at `last`. */
typedef struct {
    rt_id id;
    bool is_anchor;
    uint64_t first;
    uint64_t last;
    uint64_t bytes;
    uint64_t checksum;
    uint64_t version; /* These two are an anchor's. */
    int64_t time_us;
} rt_piece;

/* A deleted branch stays listed until a cleanup finds that nothing depends on it, and forgets it.
 */
typedef struct {
    rt_id id; /* That of "main" is the store's. */
    const char *name;
    rt_point fork; /* Where it began; all zero for "main". */
    rt_id parent;  /* The branch that it was forked from, for display. */
    uint64_t fork_version;
    int64_t created_us;
    int64_t deleted_us; /* 0 while it lives. */
    uint64_t horizon;   /* Its states before this position are expired, unless they are kept. */
    /* A mirror (log/mirror.h) counts as deleted when it last grew. */
    rt_id home; /* The store that it lives in; zero for this one. */
    uint64_t end;
    uint64_t fingerprint; /* Of its state at `end`. */
    size_t piece_count;
    const rt_piece *pieces; /* Any branch may have anchors. */
} rt_branch_info;

static inline bool rt_is_mirror(const rt_branch_info *branch) {
    return !rt_id_is_zero(branch->home);
}

typedef struct {
    uint64_t generation; /* Only copies of one generation exchange commits. */
    uint64_t cleanups;   /* Rises when one expires states or forgets branches. */
    uint64_t transfers;  /* Rises when one changes what a cleanup must keep. */
} rt_sharing;

/* A tag or a pin. */
typedef struct {
    const char *name;
    rt_point point;
    uint64_t version;
    int64_t created_us;
    const char *note;
} rt_label;

/* How a store cleans itself. */
typedef struct {
    bool on;
    int64_t older_than_us;
    int64_t begun_us; /* When the newest such cleanup began. */
} rt_schedule;

/* The catalog at one moment. Immutable and shared. */
typedef struct {
    rt_object object;
    uint64_t position;
    unsigned format; /* The version that its records need. */
    rt_schedule schedule;
    rt_sharing sharing;
    uint64_t era; /* Names the folder of all branches. It is 0 until an erasure replaces that. */
    size_t branch_count;
    const rt_branch_info *const *branches; /* Oldest first. */
    size_t tag_count;
    const rt_label *const *tags;
    size_t pin_count;
    const rt_label *const *pins;
    size_t kept_count;
    const rt_point
        *kept; /* States that the newest expiry spared although they precede a horizon. */
} rt_refs;

/* Whether the store has a remote, or has taken part in a transfer. */
static inline bool rt_refs_are_shared(const rt_refs *refs) {
    return refs->format == RT_FORMAT_SHARED || refs->sharing.transfers > 0;
}

/* Each gives NULL if there is none. By name, only a living branch is found. */
const rt_branch_info *rt_refs_branch(const rt_refs *refs, const char *name);
const rt_branch_info *rt_refs_branch_by_id(const rt_refs *refs, rt_id id);
/* Its place in `branches`, or SIZE_MAX. */
size_t rt_refs_branch_index(const rt_refs *refs, rt_id id);
const rt_label *rt_refs_tag(const rt_refs *refs, const char *name);
/* Whether a state can still be read: it is not before its branch's horizon, or a tag, a pin or
 * `kept` names it, or it is the fork point of a branch whose horizon has not passed it. */
bool rt_refs_retains(const rt_refs *refs, rt_point point);

/* Thread-safe; an rt_object. */
typedef struct rt_catalog rt_catalog;

/* RAMET_NOT_FOUND if there is no store and `create` is false. A store is created only where there
 * is nothing else, and racing creators agree on one id. */
ramet_status rt_catalog_open(rt_storage *storage, bool create, bool read_only, rt_catalog **out,
                             ramet_error *err);
/* That of a store whose identity is yet to be published. It takes no change, and makes no file. */
ramet_status rt_catalog_unpublished(rt_storage *storage, const rt_identity *identity,
                                    rt_catalog **out, ramet_error *err);
rt_id rt_catalog_store_id(const rt_catalog *catalog);
/* A handle belongs to the era in which it was opened. Once it has seen another, every call fails.
 */
uint64_t rt_catalog_era(const rt_catalog *catalog);
/* Looks for that: on a disk with a load from shared memory, and elsewhere only if `fresh`, or with
 * `leased` once its lease is over. */
ramet_status rt_catalog_check_era(rt_catalog *catalog, bool fresh, bool leased, ramet_error *err);
/* Whether a fresh look finds it so. */
bool rt_catalog_is_outdated(rt_catalog *catalog);
/* The newest state, or unless `fresh` the newest that this handle has seen. */
ramet_status rt_catalog_read(rt_catalog *catalog, bool fresh, rt_refs **out, ramet_error *err);

/* On S3 a handle trusts what it has seen of the catalog for this long. A cleanup leaves a deleted
 * branch's end mark in place for several times as long. */
#define RT_CATALOG_LEASE_US ((int64_t)60 * 1000 * 1000)

/* On a disk the newest state, and on S3 one that is no older than the lease. */
ramet_status rt_catalog_read_recent(rt_catalog *catalog, rt_refs **out, ramet_error *err);

typedef struct {
    char text[sizeof "branches/era-//" + 2 * sizeof(uint64_t) + 2 * sizeof(rt_id)];
} rt_branch_path;

/* The folder of a branch's log and checkpoints, with its slash. */
rt_branch_path rt_branch_folder(uint64_t era, rt_id branch);
/* The rest of `key` after such a folder, or NULL if it lies in none. */
const char *rt_branch_folder_parse(const char *key, uint64_t *era, rt_id *branch);
/* Opens the log of a branch. */
ramet_status rt_catalog_branch_log(rt_catalog *catalog, rt_id branch, rt_log **out,
                                   ramet_error *err);

/* Each of the following is one durable record. Branches and tags share a name space, and a name
 * that could be read as another kind of ref is refused. A point that is no longer retained gives
 * RAMET_EXPIRED; the caller has made it durable. An unknown name lists the near ones. */

/* Takes `id`, `name`, `fork`, `parent` and `fork_version`. */
ramet_status rt_catalog_fork(rt_catalog *catalog, const rt_branch_info *branch, ramet_error *err);
/* Refuses "main". The caller then ends the branch's log. */
ramet_status rt_catalog_delete_branch(rt_catalog *catalog, rt_id branch, ramet_error *err);

/* RAMET_INVALID unless it may name a branch or a tag. */
ramet_status rt_catalog_check_name(const char *what, const char *name, ramet_error *err);

/* These numbers are stored. docs/format/remotes.md tells what the members mean in each. */
typedef enum {
    RT_LABEL_TAG,
    RT_LABEL_PIN,
    RT_LABEL_REMOTE,
    RT_LABEL_TRACK,
    RT_LABEL_LEASE,
    RT_LABEL_SWEEP,
    RT_LABEL_ERASING,
    RT_LABEL_ERASURE,
    RT_LABEL_KINDS
} rt_label_kind;
/* What the name of a lazy clone's pin starts with. */
#define RT_LAZY_PIN "lazy-"
/* For a tag or a pin. */
ramet_status rt_catalog_label(rt_catalog *catalog, rt_label_kind kind, const rt_label *label,
                              ramet_error *err);
ramet_status rt_catalog_unlabel(rt_catalog *catalog, rt_label_kind kind, const char *name,
                                ramet_error *err);

/* Raises the horizon of each point's branch to its position (never lowering one), and replaces
 * `kept` with those of the given points that are still retained. Gives the state that the record
 * made. RAMET_CONFLICT if the catalog is no longer at `seen_position`. */
ramet_status rt_catalog_expire(rt_catalog *catalog, uint64_t seen_position,
                               const rt_point *horizons, size_t horizon_count, const rt_point *kept,
                               size_t kept_count, rt_refs **out, ramet_error *err);
/* Drops branches that are gone, and that no retained state needs. Their children are gone too, and
 * take over their fork points. It does nothing if a transfer has landed since `seen`. */
ramet_status rt_catalog_forget(rt_catalog *catalog, const rt_refs *seen, const rt_id *branches,
                               size_t count, ramet_error *err);
/* Makes builds that do not know `format` refuse the store. */
ramet_status rt_catalog_require(rt_catalog *catalog, unsigned format, ramet_error *err);
/* Sets the schedule: with `seen` if that is still the one, and otherwise if its rule differs.
 * `done` tells whether it did. */
ramet_status rt_catalog_schedule(rt_catalog *catalog, rt_schedule schedule, const rt_schedule *seen,
                                 bool *done, ramet_error *err);

/* Stores a checkpoint of the catalog, and expires its log up to there. For RT_FORMAT_BOUNDED. */
ramet_status rt_catalog_trim(rt_catalog *catalog, ramet_error *err);

#endif
