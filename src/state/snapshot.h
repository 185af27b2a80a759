/* Snapshots: the whole state of a store at one position of one branch.
 *
 * Snapshots and tables are immutable once shared. Whoever holds the only reference to a snapshot
 * may apply operations to it (state/operation.h), which copy the tables that others still hold. */
#ifndef RT_STATE_SNAPSHOT_H
#define RT_STATE_SNAPSHOT_H

#include "arrow/select.h"
#include "state/ancestry.h"
#include "state/tables.h"

/* Features that a build must know to read, or to write and maintain, a snapshot. */
typedef struct {
    uint64_t reader;
    uint64_t writer;
} rt_capabilities;

enum {
    RT_CAN_MANAGED = 1 << 0,       /* Managed payloads. */
    RT_CAN_EXTERNAL = 1 << 1,      /* External references. */
    RT_CAN_BASES = 1 << 2,         /* Bindings to other stores and folders. */
    RT_CAN_INDEX_RECORDS = 1 << 3, /* Indexes that are more than a bit, and their sidecars. */
    RT_CAN_SPANS = 1 << 4,         /* Key indexes that span segments. */
    RT_CAN_BLOB_LEAVES = 1 << 5,   /* Blobs inside structs and lists. */
    RT_CAN_RANGED_FILES = 1 << 6,  /* Files that hold some of their segment's rows. */
    RT_CAN_DERIVED = 1 << 7,       /* Derived columns. */
    RT_CAN_GROWN_STRUCTS = 1 << 8, /* Structs with more fields than stored rows have. */
    /* Only for writers, and the next one clears it: an erasure has begun, and may have ended. */
    RT_CAN_PASS_FENCE = 1 << 13,
};

typedef struct {
    rt_object object;
    rt_point point;
    rt_log_cursor cursor; /* In the log of `point.branch`. */
    uint64_t version;
    int64_t time_us;  /* Of that version. */
    rt_buffer commit; /* That version's id, then its record's header; empty at version 0. */
    rt_capabilities needs;
    const rt_bases *bases;
    rt_ancestry *absorbed;
    uint64_t barrier;        /* The position of the newest cleanup barrier. */
    int64_t grace_cutoff_us; /* Uncommitted files named before this may have been removed. */
    rt_tables tables;
} rt_snapshot;

/* The state of a new store. */
ramet_status rt_snapshot_empty(const rt_bases *bases, rt_snapshot **out, ramet_error *err);
/* An unshared copy, which shares the tables. */
ramet_status rt_snapshot_copy(const rt_snapshot *snapshot, rt_snapshot **out, ramet_error *err);

/* Each gives a borrowed table, or NULL. */
const rt_table *rt_snapshot_table(const rt_snapshot *snapshot, uint64_t id);
const rt_table *rt_snapshot_named(const rt_snapshot *snapshot, const char *name);
/* The same, but failing with RAMET_NOT_FOUND. */
ramet_status rt_snapshot_get(const rt_snapshot *snapshot, uint64_t id, const rt_table **out,
                             ramet_error *err);
ramet_status rt_snapshot_find(const rt_snapshot *snapshot, const char *name, const rt_table **out,
                              ramet_error *err);

/* RAMET_UNSUPPORTED if this build lacks a capability. */
ramet_status rt_capabilities_check(rt_capabilities needs, bool to_write, ramet_error *err);

/* The newest position of `branch` whose changes the snapshot has seen, its own included; or 0. */
uint64_t rt_snapshot_absorbed(const rt_snapshot *snapshot, rt_id branch);
static inline bool rt_snapshot_has_absorbed(const rt_snapshot *snapshot, rt_point point) {
    return rt_snapshot_absorbed(snapshot, point.branch) >= point.position;
}

rt_totals rt_snapshot_totals(const rt_snapshot *snapshot);

#endif
