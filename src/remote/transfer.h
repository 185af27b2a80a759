/* A transfer brings states of one store, with their history and files, into another.
 *
 * What holds:
 * 1. Each log has one home. Other stores mirror it, under the same id and positions, so a point
 *    names the same rows everywhere. A mirror grows only from a log that agrees with it at its end.
 * 2. Nothing that arrives is named before one record of the receiver's catalog names it all. That
 *    record is refused if a cleanup there has come between (cleanup/gate.h).
 * 3. A file appears under its name only whole and checked. So one that is there is not sent.
 * 4. Records are replayed on the local side, so a remote cannot send what does not apply here.
 *    Segments that are fetched are also verified against those records. */
#ifndef RT_REMOTE_TRANSFER_H
#define RT_REMOTE_TRANSFER_H

#include "log/refs.h"
#include "state/repo.h"

typedef struct {
    uint64_t bytes;
    uint64_t files;
    uint64_t tags;
} rt_traffic;

/* What becomes of one branch of the sender. */
typedef struct {
    uint64_t wanted; /* The newest position that a state to be sent has absorbed. */
    uint64_t single; /* The newest of its states that is needed by itself. */
    bool listed;     /* The receiver must know of it. */
    bool changed;
    rt_branch_info next; /* The receiver's entry, if that is changed. */
    uint64_t start;      /* The records from after here up to `next.end` are sent... */
    bool extends;
    bool anchored; /* ...and with this, the state here. */
    RT_VEC(rt_piece) pieces;
    rt_piece replaced; /* One that a longer one stands for; its id is otherwise zero. */
    rt_snapshot *top;  /* The state at the new end. */
} rt_shipment;

typedef RT_VEC(rt_label) rt_label_list;

/* The caller sets the members up to `traffic`, and zeroes the rest. */
typedef struct {
    rt_repo *from;
    rt_repo *to;
    rt_repo *local; /* One of those two. */
    bool lazy;      /* Payload objects stay behind. */
    rt_traffic *traffic;
    rt_refs *sent;                 /* The sender's catalog, read after the states that are sent. */
    rt_refs *held;                 /* The receiver's. */
    RT_VEC(rt_snapshot *) known;   /* States of the far store that need no loading. */
    RT_VEC(rt_snapshot *) trusted; /* Local states, whose files need no verifying. */
    rt_map heads; /* From the id of a branch of the receiver's own to its head's position. */
    rt_shipment *branches; /* In the order of `sent`. */
    rt_map singles; /* From each point that is needed by itself to its local state, once known. */
    rt_label_list tags;
    rt_label_list tracks;
    RT_VEC(const char *) untracked;
    struct rt_cargo *cargo;
    bool again; /* It failed only because something else came between. */
    rt_arena arena;
} rt_transfer;

/* ---- survey.c: what is to be sent. It changes nothing. ---- */

/* Reads the sender's catalog, afresh if `fresh`. */
ramet_status rt_transfer_start(rt_transfer *job, bool fresh, ramet_error *err);
/* Asks for a state of the sender. The receiver has all that `baseline`, or NULL, has absorbed. */
ramet_status rt_transfer_want(rt_transfer *job, const rt_snapshot *state,
                              const rt_snapshot *baseline, ramet_error *err);
/* Asks for a tag, unless the receiver has it. */
ramet_status rt_transfer_want_tag(rt_transfer *job, const rt_label *tag, ramet_error *err);
/* RAMET_CONFLICT if the stores have different records for a wanted log. */
ramet_status rt_transfer_agree(rt_transfer *job, ramet_error *err);
ramet_status rt_transfer_load(rt_transfer *job, rt_repo *repo, rt_point point, rt_snapshot **out,
                              ramet_error *err);
/* RAMET_UNSUPPORTED if either store could not keep the state. */
ramet_status rt_transfer_check_state(const rt_transfer *job, const rt_snapshot *state,
                                     ramet_error *err);
/* RAMET_CONFLICT if `point` is of a branch of the receiver's own, and past its head. */
ramet_status rt_transfer_check_point(rt_transfer *job, rt_point point, ramet_error *err);
/* `state` may be NULL. */
ramet_status rt_transfer_trust(rt_transfer *job, const rt_snapshot *state, ramet_error *err);
ramet_status rt_transfer_single(rt_transfer *job, rt_point point, ramet_error *err);
/* Whether no cleanup or erasure has begun in the receiver, whose catalog is now `refs`. */
bool rt_transfer_is_current(const rt_transfer *job, const rt_refs *refs);
/* Tells states at one point apart, if their logs ever differed. Its low half is their mark. */
uint64_t rt_state_fingerprint(const rt_snapshot *state);
/* An unshared copy of a state, as `repo` would load it, with that cursor. */
ramet_status rt_state_move(const rt_snapshot *state, const rt_repo *repo, rt_log_cursor cursor,
                           rt_snapshot **out, ramet_error *err);
/* The error for two copies that were made by hand, and so share an identity. */
ramet_status rt_twins(const char *uri, const char *branch, ramet_error *err);
/* RAMET_CONFLICT unless the two are of one generation. */
ramet_status rt_check_generations(const rt_repo *from, const rt_refs *sent, const rt_repo *to,
                                  const rt_refs *held, ramet_error *err);
/* RAMET_UNSUPPORTED if its forks lie too deep in one another. */
ramet_status rt_check_forks(const rt_repo *repo, const rt_refs *refs, ramet_error *err);
void rt_transfer_release(rt_transfer *job);

/* ---- history.c ---- */

/* Writes the pieces, and lists the files that they need. */
ramet_status rt_transfer_history(rt_transfer *job, ramet_error *err);

/* ---- cargo.c ---- */

/* Lists the files of a table's runs, in a state with those bases. */
ramet_status rt_cargo_add(rt_transfer *job, const rt_bases *bases, const rt_schema *schema,
                          const rt_run_list *runs, ramet_error *err);
/* RAMET_UNSUPPORTED if a state has files or managed payloads outside its store. */
ramet_status rt_cargo_check_own(const rt_snapshot *state, ramet_error *err);
/* Copies those that the receiver lacks. */
ramet_status rt_cargo_send(rt_transfer *job, ramet_error *err);
void rt_cargo_free(struct rt_cargo *cargo);

/* ---- publish.c ---- */

/* Reads the receiver's catalog, and raises its format. It comes before rt_transfer_start(). */
ramet_status rt_transfer_admit(rt_transfer *job, ramet_error *err);
/* Asks the receiver's cleanups to spare the files that are about to arrive. */
ramet_status rt_transfer_lease(rt_transfer *job, ramet_error *err);
/* Has the sender keep its payload objects that were named by `named_us`. */
ramet_status rt_transfer_pin(rt_transfer *job, int64_t named_us, ramet_error *err);
/* Sends all that was asked for, and publishes it. */
ramet_status rt_transfer_finish(rt_transfer *job, ramet_error *err);
/* Stores a checkpoint in the receiver, unless that would make a small push a large one. */
void rt_transfer_checkpoint(const rt_transfer *job, const rt_snapshot *state, bool self_contained);
/* Takes the result of an attempt, and says whether another may do better. */
bool rt_transfer_overtaken(const rt_transfer *job, ramet_status status);

#endif
