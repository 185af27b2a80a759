/* The bodies of a branch's log records: a header, then operations. Replaying them reads no file,
 * and a writer applies the very operations that it logs. */
#ifndef RT_STATE_OPERATION_H
#define RT_STATE_OPERATION_H

#include "state/snapshot.h"

/* Borrows its text, which is not terminated. */
typedef struct {
    rt_capabilities needs; /* All that the snapshot needs from here on. */
    bool is_version; /* False for maintenance, which repeats the version and time before it. */
    uint64_t version;
    int64_t time_us;
    uint64_t rows;
    rt_bytes operation; /* Such as "upsert". */
    rt_bytes author;
    rt_bytes message;
    rt_bytes tables; /* Names, each as rt_put_string() writes it. */
    rt_id merged;    /* The branch that was merged, or zero. */
    uint64_t merged_version;
} rt_record_header;

void rt_record_header_encode(const rt_record_header *header, rt_buf *out);
/* Leaves `in` at the first operation. */
ramet_status rt_record_header_decode(rt_in *in, rt_record_header *out, ramet_error *err);

/* These numbers are stored. */
typedef enum {
    RT_OP_CREATE, /* schema; `number` is the epoch. */
    RT_OP_ALTER,  /* schema */
    RT_OP_DROP,
    RT_OP_APPEND,  /* Adds `runs` at the end. */
    RT_OP_DELETE,  /* Deletes the live rows in `spans`, which ascend. */
    RT_OP_REPLACE, /* Puts `runs` in place of the adjacent rows in `spans`. */
    RT_OP_BIND,    /* Binds the base `point.branch` to `location`. */
    RT_OP_ABSORB,  /* point */
    RT_OP_BARRIER, /* `number` is the grace cutoff. */
    RT_OP_KIND_COUNT
} rt_op_kind;

typedef struct {
    uint64_t serial;
    uint64_t count;
} rt_serials;

/* Owns its members. Runs get their serials when they are applied. */
typedef struct {
    rt_op_kind kind;
    uint64_t table;
    uint64_t number;
    const rt_schema *schema;
    RT_VEC(rt_serials) spans;
    rt_run_list runs;
    /* Empty, or the serials of erased rows to leave out before each run, and after the last. */
    RT_VEC(uint64_t) gaps;
    rt_point point;
    char *location;
} rt_op;

static inline uint64_t rt_op_gap(const rt_op *op, size_t index) {
    return index < op->gaps.count ? op->gaps.items[index] : 0;
}

void rt_op_release(rt_op *op);
/* Adds serials, joining them to the last span where they continue it. */
ramet_status rt_op_add_span(rt_op *op, uint64_t serial, uint64_t count, ramet_error *err);

/* `snapshot` is the state that the operation applies to. It may be NULL when decoding, which then
 * leaves log runs out. */
ramet_status rt_op_encode(const rt_op *op, const rt_snapshot *snapshot, rt_buf *out,
                          ramet_error *err);
ramet_status rt_op_decode(rt_in *in, const rt_snapshot *snapshot, rt_op *out, ramet_error *err);

/* Changes an unshared snapshot, which is to be dropped after a failure. RAMET_CONFLICT if the
 * operation does not fit it. */
ramet_status rt_op_apply(const rt_op *op, rt_snapshot *snapshot, ramet_error *err);
/* Moves an unshared snapshot to the next position, in the log of `branch`, by the header of
 * `record`. */
ramet_status rt_snapshot_advance(rt_snapshot *snapshot, rt_id branch, const rt_log_record *record,
                                 ramet_error *err);
/* Both of those, for a whole record. */
ramet_status rt_record_apply(rt_snapshot *snapshot, rt_id branch, const rt_log_record *record,
                             const rt_log_cursor *after, ramet_error *err);

#endif
