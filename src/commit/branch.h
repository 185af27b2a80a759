/* A branch's moving head, and the commits that move it. Thread-safe. */
#ifndef RT_COMMIT_BRANCH_H
#define RT_COMMIT_BRANCH_H

#include "commit/draft.h"
#include "commit/queue.h"
#include "state/repo.h"

typedef struct {
    rt_object object;
    rt_repo *repo;
    rt_id id;
    char *name;
    rt_log *log;
    _Atomic uint64_t checkpoint; /* The position of the newest one that this handle knows. */
    _Atomic size_t table_count;  /* Of `head`. */
    rt_lock lock;                /* Guards `head`. */
    rt_snapshot *head;
    rt_queue queue;
} rt_branch;

/* `start`, if not NULL, is a state of the branch or of an ancestor. From the fork point on, it
 * saves loading one. */
ramet_status rt_branch_open(rt_repo *repo, const rt_branch_info *info, const rt_snapshot *start,
                            rt_branch **out, ramet_error *err);
/* The newest state, or unless `fresh` the newest that this handle has seen. RAMET_NOT_FOUND once
 * the branch is deleted. */
ramet_status rt_branch_head(rt_branch *branch, bool fresh, rt_snapshot **out, ramet_error *err);

/* The same for a writer, which reads the log even if no record seems to follow: one whose writer
 * was killed may be there. */
ramet_status rt_branch_read_log(rt_branch *branch, rt_snapshot **out, ramet_error *err);
/* Makes a committed state the head, unless that is newer already. */
void rt_branch_publish(rt_branch *branch, const rt_snapshot *snapshot);
/* The error for a branch that was deleted. */
ramet_status rt_branch_deleted(const rt_branch *branch, ramet_error *err);

/* Gives that error if the catalog says so: the newest, or unless `fresh` a recent one. The end mark
 * in the branch's log says so too, but only until a cleanup removes the folder. */
ramet_status rt_branch_check_listed(const rt_branch *branch, bool fresh, ramet_error *err);

/* How often a writer tries for the log's next position before it gives up. */
enum { RT_COMMIT_ATTEMPTS = 10000 };

/* Fills a draft. It may be called more than once, with newer snapshots, and on another thread. A
 * draft without steps makes no commit. */
typedef ramet_status (*rt_plan_fn)(void *context, rt_draft *draft, ramet_error *err);

typedef enum {
    RT_PLAN_LOCKED, /* Short: it runs on the head while other writers wait. */
    RT_PLAN_AHEAD,  /* Long: it runs first and is rebased. After a conflict it runs again while
                       the other writers wait, so that they cannot starve it. */
    RT_PLAN_ONCE    /* It runs first, on the caller's thread, and a conflict is the result. */
} rt_plan_mode;

typedef struct {
    const char *operation; /* For the log. NULL for maintenance, which makes no version. */
    const ramet_write_options *options; /* May be NULL. */
    rt_id id;                           /* A new one is made if this is zero. */
    rt_plan_mode mode;
    rt_plan_fn plan;
    void *context;
    /* Files written beforehand, or NULL. The write keeps or removes them, and releases this. */
    rt_staging *staging;
    uint64_t staged_at; /* The position of the snapshot that they were written against. */
    bool calls_user;    /* Its plan, which is RT_PLAN_AHEAD, only runs on the caller's thread. */
    bool force_sync;    /* Even if the store was opened without syncs. */
} rt_write;

/* Commits. Threads that arrive together share one sync or PUT. `commit` may be NULL, as may
 * `after`, which gets the head with that commit in it. */
ramet_status rt_branch_write(rt_branch *branch, const rt_write *write, ramet_commit *commit,
                             rt_snapshot **after, ramet_error *err);
/* Adds a write to a transaction's draft instead. A failure leaves the draft as it was. */
ramet_status rt_draft_write(rt_draft *transaction, const rt_write *write, ramet_commit *commit,
                            ramet_error *err);

/* Ends the log of a branch that the catalog has deleted, so that no handle can write to it again.
 */
ramet_status rt_branch_end(rt_repo *repo, rt_id branch, ramet_error *err);

#endif
