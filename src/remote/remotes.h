/* Remotes: other stores that this one exchanges commits with. docs/remotes.md states the rules. */
#ifndef RT_REMOTE_REMOTES_H
#define RT_REMOTE_REMOTES_H

#include "remote/transfer.h"
#include "state/lineage.h"

/* ---- remotes.c ---- */

ramet_status rt_remote_add(rt_repo *repo, const char *name, const char *uri, bool lazy,
                           ramet_error *err);
ramet_status rt_remote_remove(rt_repo *repo, const char *name, ramet_error *err);

/* An open remote, and what has passed through it. All zero is closed. */
typedef struct {
    rt_repo *local;
    rt_repo *far;
    const char *name; /* Borrowed. */
    bool lazy;
    rt_traffic traffic;
    rt_map moved; /* The names of the branches that have changed on the receiving side. */
} rt_link;

typedef enum { RT_TO_READ, RT_TO_FETCH, RT_TO_PUSH } rt_link_purpose;

/* RT_TO_READ places no pin for a lazy clone. */
ramet_status rt_link_open(rt_link *link, rt_repo *local, const char *name, rt_link_purpose purpose,
                          ramet_error *err);
/* Adds {remote, bytes, files, tags, branches} to an open object. */
void rt_link_report(const rt_link *link, rt_buf *json);
void rt_link_close(rt_link *link);

/* ---- fetch.c ---- */

/* A branch that is being pushed. */
typedef struct {
    const char *name;
    rt_snapshot *ours;
    rt_snapshot *landed; /* The far branch's state after the push, which saves reading its head. */
    rt_snapshot *theirs; /* As the far store loads it; NULL if that has no such branch. */
    bool needed;         /* The far branch is absent, or lacks changes. */
} rt_offer;

/* Brings every branch and tag; or with `offers`, only their branches. It then sets their last two
 * members, and if `judges`, refuses before copying unless each can be pushed. */
ramet_status rt_fetch(rt_link *link, rt_offer *offers, size_t count, bool judges, ramet_error *err);
/* Brings the merge bases of `ours` and the remote's `branch` that only the remote still has. */
ramet_status rt_fetch_bases(rt_link *link, const char *branch, const rt_snapshot *ours,
                            ramet_error *err);
/* The local state of a remote's branch. */
ramet_status rt_tracked_state(rt_repo *repo, const char *remote, const char *branch,
                              rt_snapshot **out, ramet_error *err);

enum { RT_TRANSFER_ATTEMPTS = 12 };

/* ---- push.c ---- */

/* Pushes the branch with that id, or if it is NULL, all. */
ramet_status rt_push(rt_link *link, const rt_id *branch, const ramet_write_options *options,
                     ramet_error *err);

/* ---- clone.c ---- */

ramet_status rt_clone_tracking(rt_repo *source, const char *dest, bool lazy, char **report,
                               ramet_error *err);

/* ---- lineage.c ---- */

/* rt_repo_each_commit(), with the commits that were pulled or pushed into that line, by their
 * time. Those come with the position 0. It gives at least the newest `limit`. */
ramet_status rt_each_shared_commit(rt_repo *repo, const rt_snapshot *state, uint64_t limit,
                                   rt_commit_fn visit, void *context, ramet_error *err);
/* Adds "tracking": [{ref, ahead, behind}] to an open object, if the store has remotes. */
ramet_status rt_report_tracking(rt_repo *repo, const char *branch, const rt_snapshot *state,
                                rt_buf *json, ramet_error *err);

#endif
