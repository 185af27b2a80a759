/* What the steps of a verification share.
 *
 * It walks the retained states and lists what they refer to, checks each of those things once, and
 * marks the rows that lie in damaged ones. If anything is marked it walks again, under the newest
 * catalog, to learn which states have marked rows. A cleanup records an expiry before it deletes,
 * so a file that it took meanwhile belongs to no state of the second walk, and raises no alarm. */
#ifndef RT_MAINTAIN_VERIFY_JOB_H
#define RT_MAINTAIN_VERIFY_JOB_H

#include "base/lock.h"
#include "maintain/verify/verify.h"

/* A damaged or missing file. */
typedef struct {
    const char *file;
    const char *message;
    bool in_history;          /* Part of the catalog, of a log or of a checkpoint. */
    const rt_snapshot *state; /* A retained state that refers to it. */
    bool harmful;             /* Reads of that state may meet it. */
} rt_problem;

#define RT_ALL_COLUMNS UINT64_MAX

/* Rows that a problem spoils, in every segment that has some file. */
typedef struct {
    size_t problem;
    uint64_t column;
    uint32_t first;
    uint32_t count;
    bool payload; /* Only their payloads, which nobody reads once the rows are deleted. */
    size_t next;  /* The index of the same file's next mark, plus one. */
} rt_mark;

/* A data file or a sidecar, with the first segment that was seen to have it. */
typedef struct {
    const rt_file_ref *ref;
    const rt_segment_file *data; /* NULL for a sidecar. */
    const rt_segment *segment;
    const rt_bases *bases;
    const rt_segment **blobs; /* For each column that some state reads blobs from, that segment. */
} rt_listed_file;

typedef struct {
    rt_descriptor blob;
    const rt_bases *bases;
    uint32_t row;
    size_t problem; /* Once it is checked: its problem plus one, or 0. */
} rt_listed_payload;

typedef struct {
    uint64_t position;
    uint64_t version;
} rt_stop;

/* What is known of one branch. */
typedef struct {
    rt_point end; /* The last state that the first walk reached. */
    uint64_t version;
    bool whole;             /* That is its head. */
    RT_VEC(rt_stop) intact; /* Of its own log, in no order. */
} rt_verdict;

typedef struct {
    rt_repo *repo;               /* Shares no open file and no disk cache with the caller's. */
    const rt_bases *allowed;     /* The caller's. */
    rt_refs *refs;               /* The newest catalog that was read. */
    rt_refs *walked;             /* That of the first walk. */
    RT_VEC(rt_verdict) verdicts; /* In the order of `walked->branches`. */
    rt_map forks;                /* From each fork point to a place in the next list. */
    RT_VEC(rt_snapshot *) fork_states; /* Each is NULL until a walk passes it. */

    rt_map listed; /* The names of what these lists hold. */
    RT_VEC(rt_listed_file) files;
    RT_VEC(rt_listed_segment) segments;
    RT_VEC(rt_listed_payload) logged; /* The payloads of rows in a log. */
    size_t trusted_files;             /* So many of the first two lists are not checked. */
    size_t trusted_segments;
    bool skips_payloads;

    rt_lock lock; /* Guards the rest while the checks run. */
    rt_arena arena;
    RT_VEC(rt_problem) problems;
    rt_map problem_of; /* From a file's name to its problem, plus one. */
    RT_VEC(rt_mark) marks;
    rt_map marks_of; /* From a file's id to its first mark, plus one. */
    rt_map payloads; /* From the names of checked payloads to their problem plus one, or 0. */
    struct {
        uint64_t records, checkpoints, files, payloads, external, unchecked, bytes;
    } counts;
} rt_verify;

/* Whether a failure tells of the store, and not of this process or of the way to the storage. */
static inline bool rt_is_damage(ramet_status status) {
    return status == RAMET_CORRUPT || status == RAMET_NOT_FOUND || status == RAMET_EXPIRED;
}

/* Notes a problem, unless the file has one already, and gives its index. Thread-safe. */
ramet_status rt_verify_problem(rt_verify *job, rt_bytes file, const char *message, size_t *out,
                               ramet_error *err);
/* Notes a problem of the catalog, a log or a checkpoint. */
ramet_status rt_verify_history_problem(rt_verify *job, const char *file, const char *message,
                                       ramet_error *err);
/* Notes the failure in `err` as the problem of an object, which it names as a user would. */
ramet_status rt_verify_object_problem(rt_verify *job, const rt_bases *bases, rt_id base,
                                      rt_bytes path, size_t *out, ramet_error *err);
/* NULL for a branch that the first walk did not know. */
rt_verdict *rt_verify_verdict(rt_verify *job, rt_id branch);
/* Tells a payload, with its place and its digest, from all others. */
rt_digest rt_verify_payload_name(const rt_descriptor *blob);

/* `previous` is the state before it in the same log, if that was visited. */
typedef ramet_status (*rt_state_fn)(rt_verify *job, const rt_snapshot *state,
                                    const rt_snapshot *previous, ramet_error *err);
/* Visits the retained states that can be loaded. The first walk also checks every checkpoint, and a
 * later one goes no further than the first did, unless all that has expired. */
ramet_status rt_verify_walk(rt_verify *job, bool first, rt_state_fn visit, ramet_error *err);
/* Checks payloads, in any order, and gives each its problem. */
ramet_status rt_verify_payloads(rt_verify *job, const char *stage, rt_listed_payload *payloads,
                                size_t count, ramet_error *err);
/* Checks everything that is listed. */
ramet_status rt_verify_listed(rt_verify *job, ramet_error *err);
/* Checks the files that were written for Iceberg's readers. */
ramet_status rt_verify_published(rt_verify *job, ramet_error *err);

/* For the second walk: notes that a state is intact, or which problems it has. */
ramet_status rt_verify_judge(rt_verify *job, const rt_snapshot *state, const rt_snapshot *previous,
                             ramet_error *err);
/* RAMET_CORRUPT, with the report set, if any problem stands. */
ramet_status rt_verify_report(rt_verify *job, rt_id branch, char **report, ramet_error *err);

#endif
