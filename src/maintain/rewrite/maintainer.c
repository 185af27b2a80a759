#include "maintain/rewrite/maintainer.h"

#include "base/env.h"
#include "maintain/cleanup/cleanup.h"
#include "maintain/cleanup/spare.h"
#include "maintain/rewrite/compact.h"
#include "maintain/rewrite/spans.h"
#include "maintain/rewrite/vectors.h"
#include "state/recent.h"

enum {
    LOAD_BYTES = 8 << 20, /* A write of this much builds its own vector indexes. */
    URGENT = 16,   /* Times the flush limits: a round is due at once, not at the next checkpoint. */
    BACKLOG = 256, /* Times the flush limits: a writer flushes before it may add more. */
    LAGGING = 8,   /* Times the checkpoint interval: a writer makes the checkpoint itself. */
    QUICK_BYTES = 32 << 20, /* A rewrite that closing a store will wait for. */
    MANY_DELETIONS = 4096,
    DEEP_FORKS = 3, /* A branch this far from main does not count on its ancestors' checkpoints. */
    RETRY_US = 1000 * 1000
};

struct rt_maintainer {
    rt_object object;
    rt_branch *branch;
    _Atomic uint64_t log_rows; /* As of this handle's latest commit or flush. */
    _Atomic uint64_t log_bytes;
    _Atomic uint64_t position;
    _Atomic int64_t cleanup_asked_us;
    atomic_uint paused;
    rt_lock lock; /* Guards the rest. */
    bool wanted;  /* Another round is due. */
    bool running;
    bool joinable;
    pthread_t thread;
    ramet_status status;
    ramet_error error;
};

/* A round visits every table, and its checkpoint lists them all. So the more there are, the more
 * commits share that cost; fewer on S3, where whoever opens the store pays a request for each. */
static uint64_t checkpoint_interval(const rt_branch *branch) {
    return branch->repo->storage->remote
               ? rt_env.maintenance.remote_checkpoint_records * (1 + branch->table_count / 4096)
               : rt_env.maintenance.checkpoint_records * (1 + branch->table_count / 512);
}

static bool exceeds(uint64_t rows, uint64_t bytes, uint64_t times) {
    return rows >= times * rt_env.maintenance.flush_rows ||
           bytes >= times * rt_env.maintenance.flush_bytes;
}

static rt_totals observe(rt_maintainer *self, const rt_snapshot *head) {
    rt_totals totals = rt_snapshot_totals(head);
    self->log_rows = totals.log_rows;
    self->log_bytes = totals.log_bytes;
    self->position = head->point.position;
    return totals;
}

static ramet_status observe_head(rt_maintainer *self, ramet_error *err) {
    rt_snapshot *head = NULL;
    ramet_status status = rt_branch_head(self->branch, true, &head, err);
    if (status == RAMET_OK) observe(self, head);
    rt_unref(head);
    return status;
}

static void set_status(rt_maintainer *self, ramet_status status, const ramet_error *error) {
    rt_lock_take(&self->lock);
    self->status = status;
    if (status != RAMET_OK) self->error = *error;
    rt_lock_drop(&self->lock);
}

/* Work that others keep getting to first is left to them, or to the next round. */
static ramet_status rewrite(const rt_maintainer *self, rt_policy policy, uint64_t max_bytes,
                            rt_rewrite_counts *counts, ramet_error *err) {
    ramet_status status = rt_branch_rewrite(self->branch, policy, max_bytes, counts, err);
    return status == RAMET_CONFLICT ? RAMET_OK : status;
}

/* Branches that are each forked from the one before may all be too short for a checkpoint of their
 * own. So a deep one that has none writes one when it passes a round position. */
static bool ends_long_chain(const rt_maintainer *self) {
    const rt_branch *branch = self->branch;
    rt_refs *refs = NULL;
    if (rt_catalog_read(branch->repo->catalog, false, &refs, NULL) != RAMET_OK) return false;
    const rt_branch_info *info = rt_refs_branch_by_id(refs, branch->id);
    uint64_t interval = checkpoint_interval(branch);
    bool due = info && branch->checkpoint == info->fork.position &&
               self->position / interval > info->fork.position / interval;
    for (int depth = 0; due && depth < DEEP_FORKS; depth++)
        due = (info = rt_refs_branch_by_id(refs, info->fork.branch));
    rt_unref(refs);
    return due;
}

/* Flushes, merges what is quick to merge, and makes a checkpoint: all that keeps a store cheap to
 * open. A few rows are cheaper to carry in the checkpoint than to flush. */
static ramet_status tidy(rt_maintainer *self, ramet_error *err) {
    rt_branch *branch = self->branch;
    rt_rewrite_counts counts = {0};
    ramet_status status = observe_head(self, err);
    if (status == RAMET_OK && exceeds(self->log_rows, self->log_bytes, 1)) {
        status = rewrite(self, RT_POLICY_FLUSH, UINT64_MAX, &counts, err);
    }
    if (status != RAMET_OK) return status;
    /* A merge that keeps failing must not hold up the checkpoints. */
    ramet_error cause;
    ramet_status merged = rewrite(self, RT_POLICY_TIERS, QUICK_BYTES, &counts, &cause);
    status = rt_branch_find_checkpoint(branch, err);
    uint64_t slack =
        counts.segments_written || ends_long_chain(self) ? 0 : checkpoint_interval(branch) / 2;
    if (status == RAMET_OK) status = rt_branch_checkpoint(branch, slack, err);
    if (status == RAMET_OK) status = observe_head(self, err);
    if (status == RAMET_OK) set_status(self, merged, &cause);
    return status;
}

static int stop_if_paused(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)stage;
    (void)done;
    (void)total;
    return ((rt_maintainer *)context)->paused > 0;
}

/* Whoever pauses waits for the tidying, but not while that waits for somebody else. */
static int stop_if_held_up(void *context, const char *stage, uint64_t done, uint64_t total) {
    return rt_wait_is_long(stage, done) && stop_if_paused(context, stage, done, total);
}

static void run_round(rt_maintainer *self, bool own_thread) {
    ramet_error error;
    rt_rewrite_counts counts = {0};
    if (own_thread) rt_progress_set(stop_if_held_up, self);
    ramet_status status = tidy(self, &error);
    /* It is waited for, or processes that live for one commit would never finish one. It may also
     * be what the tidying needs, on a full disk. */
    ramet_error cause;
    ramet_status cleaned = rt_cleanup_if_due(self->branch->repo, &cause);
    if (cleaned != RAMET_OK && cleaned != RAMET_CANCELLED) {
        rt_error_prefix(&cause, "cleaning up");
        set_status(self, cleaned, &cause);
    }
    if (own_thread) rt_progress_set(stop_if_paused, self);
    if (status == RAMET_OK && !self->paused) {
        status = rewrite(self, RT_POLICY_TIERS, UINT64_MAX, &counts, &error);
    }
    if (status == RAMET_OK && !self->paused) {
        status = rewrite(self, RT_POLICY_INDEX, UINT64_MAX, &counts, &error);
    }
    if (status == RAMET_OK && !self->paused) status = rt_branch_span_keys(self->branch, &error);
    if (status == RAMET_OK && !self->paused)
        status = rt_branch_index_vectors(self->branch, true, &error);
    if (status == RAMET_CONFLICT) status = RAMET_OK;
    if (own_thread) rt_progress_set(NULL, NULL);
    if (status != RAMET_OK && status != RAMET_CANCELLED) set_status(self, status, &error);
}

static void run_rounds(rt_maintainer *self, bool own_thread) {
    rt_lock_take(&self->lock);
    while (self->wanted) {
        self->wanted = false;
        rt_lock_drop(&self->lock);
        run_round(self, own_thread);
        rt_lock_take(&self->lock);
    }
    self->running = false;
    rt_lock_wake(&self->lock);
    rt_lock_drop(&self->lock);
}

/* Never join it with the lock held: its exit may wait for a fork(), which waits for the lock. */
static void *run_thread(void *context) {
    run_rounds(context, true);
    return NULL;
}

static void request_round(rt_maintainer *self) {
    bool run_here = false;
    rt_lock_take(&self->lock);
    pthread_t ended = self->thread;
    bool reaps = false;
    self->wanted = self->wanted || !self->paused;
    if (self->wanted && !self->running) {
        reaps = self->joinable;
        self->running = true;
        self->joinable = rt_thread_start(&self->thread, run_thread, self);
        run_here = !self->joinable;
    }
    rt_lock_drop(&self->lock);
    if (reaps) pthread_join(ended, NULL);
    if (run_here) run_rounds(self, false);
}

void rt_maintainer_index(rt_maintainer *maintainer) {
    if (!maintainer->branch->repo->auto_maintain || maintainer->paused) return;
    /* The next round tries again, and reports a failure that lasts. */
    (void)rt_branch_index_vectors(maintainer->branch, false, NULL);
    request_round(maintainer);
}

/* Commits go on while a round takes a cleanup on, or fails to, so one is asked for only now and
 * then. On S3, a schedule that another handle has set is learned of in the next round. */
static bool wants_cleanup(rt_maintainer *self, const rt_refs *refs) {
    if (!rt_cleanup_is_due(refs)) return false;
    int64_t now_us = rt_env.now_us();
    int64_t since_us = now_us - self->cleanup_asked_us;
    if (since_us >= 0 && since_us < RETRY_US) return false;
    self->cleanup_asked_us = now_us;
    return true;
}

void rt_maintainer_notice(rt_maintainer *maintainer, const rt_snapshot *before,
                          const rt_snapshot *after) {
    const rt_branch *branch = maintainer->branch;
    rt_totals now = observe(maintainer, after);
    rt_repo *repo = branch->repo;
    rt_refs *refs = NULL;
    rt_recent_add(repo->recent, after, false);
    (void)rt_catalog_read(repo->catalog, repo->storage->disk, &refs, NULL);
    rt_spare_keep(repo, after, refs ? refs->branch_count : 1);
    bool cleans = refs && repo->auto_maintain && wants_cleanup(maintainer, refs);
    rt_unref(refs);
    if (!repo->auto_maintain) return;
    rt_totals then = rt_snapshot_totals(before);
    if (now.segments > then.segments && now.segment_bytes > then.segment_bytes + LOAD_BYTES) {
        rt_maintainer_index(maintainer);
        return;
    }
    /* Of many processes, only the one whose commit lands on a round position need act. */
    uint64_t interval = checkpoint_interval(branch);
    uint64_t position = after->point.position;
    if (cleans || position % interval == 0 || position > branch->checkpoint + 2 * interval ||
        exceeds(now.log_rows, now.log_bytes, URGENT) || now.segments > then.segments ||
        now.deleted_rows > then.deleted_rows + MANY_DELETIONS) {
        request_round(maintainer);
    }
}

ramet_status rt_maintainer_admit(rt_maintainer *maintainer, ramet_error *err) {
    const rt_branch *branch = maintainer->branch;
    bool full = exceeds(maintainer->log_rows, maintainer->log_bytes, BACKLOG);
    bool lagging =
        branch->repo->auto_maintain &&
        maintainer->position > branch->checkpoint + LAGGING * checkpoint_interval(branch);
    if (!full && !lagging) return RAMET_OK;
    ramet_error error;
    ramet_status status = tidy(maintainer, &error);
    if (status == RAMET_OK) return RAMET_OK;
    set_status(maintainer, status, &error);
    if (!full && status != RAMET_CANCELLED) return RAMET_OK;
    /* The write itself is neither wrong nor in doubt. */
    return rt_fail(err, status == RAMET_IN_DOUBT || status == RAMET_INVALID ? RAMET_IO : status,
                   "the log's backlog is at its limit, and cannot be flushed: %s", error.message);
}

void rt_maintainer_pause(rt_maintainer *maintainer) {
    rt_lock_take(&maintainer->lock);
    maintainer->paused++;
    while (maintainer->running) rt_lock_wait(&maintainer->lock);
    pthread_t ended = maintainer->thread;
    bool reaps = maintainer->joinable;
    maintainer->joinable = false;
    rt_lock_drop(&maintainer->lock);
    if (reaps) pthread_join(ended, NULL);
}

void rt_maintainer_resume(rt_maintainer *maintainer) { maintainer->paused--; }

ramet_status rt_maintainer_status(rt_maintainer *maintainer, ramet_error *err) {
    rt_lock_take(&maintainer->lock);
    ramet_status status = maintainer->status;
    if (status != RAMET_OK && err) *err = maintainer->error;
    rt_lock_drop(&maintainer->lock);
    return status;
}

void rt_maintainer_clear(rt_maintainer *maintainer) { set_status(maintainer, RAMET_OK, NULL); }

static void forget_thread(rt_lock *lock) {
    rt_maintainer *self = (rt_maintainer *)((char *)lock - offsetof(rt_maintainer, lock));
    self->wanted = self->running = self->joinable = false;
    self->paused = 0;
}

static void destroy_maintainer(void *object) {
    rt_maintainer *self = object;
    rt_maintainer_pause(self);
    rt_lock_destroy(&self->lock);
    rt_unref(self->branch);
}

ramet_status rt_maintainer_new(rt_branch *branch, rt_maintainer **out, ramet_error *err) {
    rt_maintainer *self = rt_object_new(sizeof *self, destroy_maintainer);
    if (!self) return rt_no_memory(err);
    rt_lock_init(&self->lock, forget_thread);
    self->branch = rt_ref(branch);
    rt_snapshot *head = NULL;
    if (rt_branch_head(branch, false, &head, NULL) == RAMET_OK) observe(self, head);
    rt_unref(head);
    *out = self;
    return RAMET_OK;
}
