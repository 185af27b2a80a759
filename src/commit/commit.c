/* Commits.
 *
 * Writers queue on their branch. One of them leads: it locks the log, plans each queued write on
 * top of the one before, and appends all their records with one sync or PUT.
 *
 * What holds:
 * 1. A record is appended only at the position after the state that it was planned or rebased on,
 *    and checked against barriers on. The log refuses any other, and the whole group is then
 * planned again. Neither the lock nor the head's freshness is relied on for this.
 * 2. A state in memory is what replaying the log gives: a draft applies the very operations that it
 *    encodes.
 * 3. The head moves only after the append has succeeded, and only forward. So nobody reads a commit
 *    that could still be lost, unless the store was opened without syncs.
 * 4. A write makes at most one record, under an id that is fixed before its first attempt. It is
 *    tried again only when that record is known not to have landed.
 * 5. A refusal, or finding nothing to do, is an answer about a state that was the newest at some
 *    time during the call, or became it.
 * 6. A write keeps its files if its record landed or may have. Otherwise it removes them.
 * 7. A write that fails, is cancelled or times out takes no other with it. Only a failure of the
 * log is the whole group's. */
#include "base/assert.h"
#include "base/env.h"
#include "base/text.h"
#include "commit/barrier.h"
#include "commit/branch.h"
#include "log/write.h"

enum {
    /* A plan that takes longer, or writes files, is costly. It is not run again in a group. */
    QUICK_PLAN_US = 100 * 1000,
    /* On S3 the others may not stand still for it. It then gives up after this many more runs, */
    MAX_REPLANS = 3,
    REPLAN_BUDGET_US = 2 * 1000 * 1000 /* unless they have written nothing and taken no longer. */
};

/* A write on its way into the log. */
typedef struct {
    rt_waiter waiter;
    const rt_write *write;
    rt_id id;
    rt_draft ahead; /* The plan's result on an earlier head, if it has run. */
    int64_t plan_us;
    bool wrote_files;
    bool overtaken; /* A costly plan could not be rebased, and must run again. */
    unsigned replans;
    int64_t replans_us;
    rt_draft draft;
    rt_buf body; /* Its record; empty if it has nothing to commit. */
    rt_snapshot *after;
    ramet_status status;
    ramet_error *err;
} pending;

static pending *next_of(const pending *commit) { return (pending *)commit->waiter.next; }

static bool has_record(const pending *commit) {
    return commit->status == RAMET_OK && commit->body.len > 0;
}

static ramet_status check_version(const rt_write *write, const rt_snapshot *snapshot,
                                  ramet_error *err) {
    const ramet_write_options *options = write->options;
    if (!options || !options->check_version || options->expected_version == snapshot->version) {
        return RAMET_OK;
    }
    return rt_fail(err, RAMET_CONFLICT, "the branch is at version %" PRIu64 ", not %" PRIu64,
                   snapshot->version, options->expected_version);
}

/* Starts `draft` at `base` and runs the plan, or rebases `ahead` if that is not NULL. */
static ramet_status make_draft(const rt_write *write, const rt_draft *ahead,
                               const rt_snapshot *base, rt_id id, rt_draft *draft,
                               ramet_error *err) {
    ramet_status status = rt_draft_start(draft, base, id, err);
    if (status == RAMET_OK) status = rt_capabilities_check(base->needs, true, err);
    if (status != RAMET_OK) return status;
    if (ahead) return rt_draft_rebase(draft, ahead, err);
    status = write->plan(write->context, draft, err);
    if (status != RAMET_OK || draft->encoded.len == 0) return status;
    if (write->staging) status = rt_draft_use(draft, write->staging, write->staged_at, err);
    return status == RAMET_OK ? rt_draft_use(draft, &draft->staging, 0, err) : status;
}

static void list_changed_tables(const rt_draft *draft, rt_buf *names) {
    rt_table_changes changes = {0};
    names->failed = rt_tables_compare(&draft->base->tables, &draft->snapshot->tables, &changes,
                                      NULL) != RAMET_OK;
    for (size_t i = 0; i < changes.count; i++) {
        const rt_table_change *change = &changes.items[i];
        rt_put_string(names, (change->after ? change->after : change->before)->schema->name);
    }
    rt_free(changes.items);
}

static rt_bytes optional_text(const char *text) { return rt_str(text ? text : ""); }

static ramet_status make_record(const rt_branch *branch, pending *commit) {
    const rt_write *write = commit->write;
    const rt_draft *draft = &commit->draft;
    rt_assert(commit->body.len == 0 && draft->snapshot->object.refs == 1);
    rt_record_header header = {.needs = draft->snapshot->needs,
                               .version = draft->base->version,
                               .time_us = draft->base->time_us,
                               .rows = draft->rows,
                               .merged = draft->merged,
                               .merged_version = draft->merged_version};
    rt_buf tables = {0};
    if (write->operation) {
        int64_t now = rt_env.now_us();
        list_changed_tables(draft, &tables);
        header.is_version = true;
        header.version++;
        header.time_us = RT_MAX(now, header.time_us);
        header.operation = rt_str(write->operation);
        header.tables = rt_buf_bytes(&tables);
    }
    if (write->options) {
        header.author = optional_text(write->options->author);
        header.message = optional_text(write->options->message);
    }
    rt_record_header_encode(&header, &commit->body);
    rt_put(&commit->body, draft->encoded.data, draft->encoded.len);
    bool failed = tables.failed || commit->body.failed;
    rt_buf_release(&tables);
    if (failed) return rt_no_memory(commit->err);
    rt_log_record record = {commit->id, rt_buf_bytes(&commit->body)};
    return rt_snapshot_advance(draft->snapshot, branch->id, &record, commit->err);
}

static ramet_status plan_locked(const rt_branch *branch, pending *commit, const rt_snapshot *head) {
    const rt_write *write = commit->write;
    rt_draft *draft = &commit->draft;
    if (commit->overtaken) return RAMET_CONFLICT; /* Its error still says why. */
    ramet_status status = check_version(write, head, commit->err);
    if (status != RAMET_OK) return status;
    const rt_draft *ahead = commit->ahead.base ? &commit->ahead : NULL;
    status = make_draft(write, ahead, head, commit->id, draft, commit->err);
    if (status == RAMET_CONFLICT && ahead && write->mode == RT_PLAN_AHEAD) {
        rt_draft_discard(draft);
        rt_draft_discard(&commit->ahead);
        commit->overtaken =
            write->calls_user || commit->wrote_files || commit->plan_us > QUICK_PLAN_US;
        if (commit->overtaken) return status;
        status = make_draft(write, NULL, head, commit->id, draft, commit->err);
    }
    if (status != RAMET_OK || draft->encoded.len == 0) return status;
    status = rt_draft_check_barrier(branch->repo, draft, commit->err);
    if (status == RAMET_OK)
        status = rt_ancestry_prune(&draft->snapshot->absorbed, branch->repo->catalog, commit->err);
    return status == RAMET_OK ? make_record(branch, commit) : status;
}

typedef struct {
    RT_VEC(rt_log_record) records;
    rt_snapshot *last; /* The state after those, borrowed. */
    bool sync;
    bool all_recorded;
} group;

static void plan_group(const rt_branch *branch, pending *first, rt_snapshot *head, group *planned) {
    planned->records.count = 0;
    planned->last = head;
    planned->sync = branch->repo->sync;
    planned->all_recorded = true;
    for (pending *commit = first; commit; commit = next_of(commit)) {
        rt_draft_discard(&commit->draft);
        rt_buf_release(&commit->body);
        /* The leader's callback may cancel its own write, and no other. */
        rt_watcher watcher = rt_progress_set(NULL, NULL);
        if (commit->waiter.leads) rt_progress_set(watcher.report, watcher.context);
        commit->status = plan_locked(branch, commit, planned->last);
        rt_progress_set(watcher.report, watcher.context);
        rt_log_record record = {commit->id, rt_buf_bytes(&commit->body)};
        bool recorded = has_record(commit);
        if (recorded && !rt_vec_push(&planned->records, record)) {
            commit->status = rt_no_memory(commit->err);
            recorded = false;
        }
        rt_assert(!recorded || commit->draft.base == planned->last);
        if (recorded) planned->last = commit->draft.snapshot;
        planned->all_recorded = planned->all_recorded && recorded;
        planned->sync = planned->sync || commit->write->force_sync;
    }
}

/* One try at the next positions. RAMET_CONFLICT asks for another. */
static ramet_status attempt(rt_branch *branch, pending *first, bool fresh, group *planned,
                            ramet_error *err) {
    rt_assert(rt_log_is_locked(branch->log));
    rt_snapshot *head = NULL;
    ramet_status status =
        fresh ? rt_branch_read_log(branch, &head, err) : rt_branch_head(branch, false, &head, err);
    if (status != RAMET_OK) return status;
    plan_group(branch, first, head, planned);
    rt_log_cursor cursor = rt_snapshot_cursor(head, branch->id);
    rt_assert(planned->last->point.position == cursor.position + planned->records.count);
    if (!fresh && !planned->all_recorded) {
        /* A refusal, or a write that found nothing to do, stands only if the head was current. */
        rt_snapshot *current = NULL;
        status = rt_branch_read_log(branch, &current, err);
        if (status == RAMET_OK && current->point.position != cursor.position) {
            status = rt_fail(err, RAMET_CONFLICT, "the branch has moved");
        }
        rt_unref(current);
    }
    if (status == RAMET_OK && planned->records.count > 0) {
        status = rt_log_append(branch->log, &cursor, planned->records.items, planned->records.count,
                               planned->sync, err);
        if (status == RAMET_NOT_FOUND) status = rt_branch_deleted(branch, err);
        rt_assert(status != RAMET_OK || cursor.position == planned->last->point.position);
        if (status == RAMET_OK) planned->last->cursor = cursor;
        if (status == RAMET_OK) rt_branch_publish(branch, planned->last);
    }
    for (pending *commit = first; commit && status == RAMET_OK; commit = next_of(commit)) {
        if (!commit->overtaken) commit->after = rt_ref(planned->last);
    }
    rt_unref(head);
    return status;
}

/* Runs the plan on the newest state. Sets `commit->after` if there is nothing to commit. */
static ramet_status plan_ahead(rt_branch *branch, pending *commit) {
    const rt_write *write = commit->write;
    rt_assert(!commit->ahead.base && !commit->after);
    rt_snapshot *head = NULL;
    ramet_status status = rt_branch_head(branch, true, &head, commit->err);
    if (status == RAMET_OK) status = check_version(write, head, commit->err);
    int64_t began = rt_env.steady_us();
    if (status == RAMET_OK) {
        status = make_draft(write, NULL, head, commit->id, &commit->ahead, commit->err);
    }
    commit->plan_us = rt_env.steady_us() - began;
    commit->wrote_files = commit->ahead.staging.created.count > 0;
    if (status == RAMET_OK && commit->ahead.encoded.len == 0) commit->after = rt_ref(head);
    rt_unref(head);
    return status;
}

/* Runs an overtaken plan again, with the lock held. */
static ramet_status plan_again(rt_branch *branch, pending *commit) {
    if (commit->replans >= MAX_REPLANS &&
        (commit->wrote_files || commit->replans_us > REPLAN_BUDGET_US)) {
        rt_error_prefix(commit->err, "other writers overtook this write %u times",
                        commit->replans + 1);
        return RAMET_CONFLICT;
    }
    commit->overtaken = false;
    unsigned failures = RT_MIN(commit->replans, MAX_REPLANS);
    ramet_status status = rt_log_reserve(branch->log, commit->plan_us, failures, commit->err);
    if (status == RAMET_OK) status = plan_ahead(branch, commit);
    commit->replans++;
    commit->replans_us += commit->plan_us;
    return status;
}

static void fail_group(pending *first, ramet_status status, const ramet_error *cause) {
    for (pending *commit = first; commit; commit = next_of(commit)) {
        bool in_doubt = status == RAMET_IN_DOUBT;
        commit->status = rt_fail(commit->err, in_doubt && !has_record(commit) ? RAMET_IO : status,
                                 "%s", cause->message);
        commit->overtaken = false;
    }
}

/* Tries until a group is settled, and gives it. NULL if only the leader's own write is. Between
 * attempts the others are back in the queue, which they can leave and more can join. */
static pending *settle_group(rt_branch *branch, pending *leader, group *planned) {
    /* Where there is no lock, asking first would double the requests of an uncontended commit. */
    bool fresh =
        branch->repo->storage->disk || leader->waiter.alone || rt_log_has_waited(branch->log);
    for (unsigned losses = 0;; fresh = true) {
        bool replans = leader->waiter.alone && leader->overtaken;
        if (replans) leader->status = plan_again(branch, leader);
        if (replans && (leader->status != RAMET_OK || leader->after)) return NULL;
        ramet_error cause;
        pending *first = (pending *)rt_queue_take(&branch->queue, &leader->waiter);
        ramet_status status = attempt(branch, first, fresh, planned, &cause);
        if (status == RAMET_OK && !(leader->waiter.alone && leader->overtaken)) return first;
        if (status != RAMET_OK && (status != RAMET_CONFLICT || ++losses > RT_COMMIT_ATTEMPTS)) {
            fail_group(first, status, &cause);
            return first;
        }
        rt_queue_give_back(&branch->queue, &first->waiter);
        if (status == RAMET_OK) continue;
        status = rt_log_back_off(branch->log, losses, leader->err);
        if (status == RAMET_OK) continue;
        leader->status = status;
        leader->overtaken = false;
        return NULL;
    }
}

static ramet_status queue_and_wait(rt_branch *branch, pending *commit) {
    rt_waiter *waiter = &commit->waiter;
    waiter->alone = commit->overtaken;
    ramet_status status = rt_queue_wait(&branch->queue, waiter, branch->log, commit->err);
    if (status != RAMET_OK) return status;
    if (!waiter->leads) return commit->status;
    status = rt_log_lock_after(branch->log, waiter->wait, commit->err);
    if (status != RAMET_OK) {
        rt_queue_resign(&branch->queue, waiter);
        return status;
    }
    int64_t began = rt_env.steady_us();
    group planned = {0};
    pending *first = settle_group(branch, commit, &planned);
    rt_log_unlock(branch->log);
    if (first) {
        rt_queue_finish(&branch->queue, &first->waiter, began);
    } else {
        rt_queue_resign(&branch->queue, waiter);
    }
    rt_free(planned.records.items);
    return commit->status;
}

static ramet_status plan_and_commit(rt_branch *branch, pending *commit) {
    rt_plan_mode mode = commit->write->mode;
    ramet_status status = mode == RT_PLAN_LOCKED ? RAMET_OK : plan_ahead(branch, commit);
    /* A cleanup can overtake a long plan, but not one that holds the lock. */
    if (status == RAMET_EXPIRED && mode == RT_PLAN_AHEAD) {
        rt_draft_discard(&commit->ahead);
        commit->overtaken = true;
    } else if (status != RAMET_OK || commit->after) {
        return status;
    } else {
        status = queue_and_wait(branch, commit);
        if (status != RAMET_CONFLICT || !commit->overtaken) return status;
    }
    return queue_and_wait(branch, commit);
}

static ramet_status check_text(const ramet_write_options *options, ramet_error *err) {
    if (!options || (rt_utf8_valid(optional_text(options->author)) &&
                     rt_utf8_valid(optional_text(options->message)))) {
        return RAMET_OK;
    }
    return rt_fail(err, RAMET_INVALID, "a commit's author and message must be UTF-8");
}

ramet_status rt_branch_write(rt_branch *branch, const rt_write *write, ramet_commit *commit,
                             rt_snapshot **after, ramet_error *err) {
    pending self = {
        .write = write, .id = rt_id_is_zero(write->id) ? rt_id_timed() : write->id, .err = err};
    ramet_status status = rt_repo_check_writable(branch->repo, err);
    if (status == RAMET_OK) status = check_text(write->options, err);
    if (status == RAMET_OK) status = rt_branch_check_listed(branch, false, err);
    if (status == RAMET_OK) status = plan_and_commit(branch, &self);
    rt_assert(status != RAMET_OK || self.after);

    bool recorded = self.body.len > 0 && (status == RAMET_OK || status == RAMET_IN_DOUBT);
    if (status == RAMET_IN_DOUBT && recorded) {
        rt_error_prefix(err, "commit %s may have landed; look for it in the log",
                        rt_id_format(self.id).text);
    } else if (status == RAMET_IN_DOUBT) {
        status = RAMET_IO; /* Only the fate of a file is unknown, and nothing refers to that. */
    }
    if (commit && (recorded || status == RAMET_OK)) {
        *commit = (ramet_commit){.version = (recorded ? self.draft.snapshot : self.after)->version};
        if (recorded) commit->rows = self.draft.rows;
        if (recorded) memcpy(commit->id, rt_id_format(self.id).text, sizeof commit->id);
    }
    if (after && status == RAMET_OK) *after = rt_ref(self.after);
    void (*end_draft)(rt_draft *) = recorded ? rt_draft_release : rt_draft_discard;
    end_draft(&self.draft);
    end_draft(&self.ahead);
    if (write->staging) (recorded ? rt_staging_release : rt_staging_discard)(write->staging);
    rt_buf_release(&self.body);
    rt_unref(self.after);
    return status;
}

ramet_status rt_draft_write(rt_draft *transaction, const rt_write *write, ramet_commit *commit,
                            ramet_error *err) {
    rt_draft draft = {0};
    ramet_status status = check_version(write, transaction->base, err);
    if (status == RAMET_OK) {
        status = make_draft(write, NULL, transaction->snapshot, transaction->id, &draft, err);
    }
    if (status == RAMET_OK && write->staging) {
        status = rt_staging_absorb(&draft.staging, write->staging, err);
    }
    if (status == RAMET_OK && draft.encoded.len > 0)
        status = rt_draft_extend(transaction, &draft, err);
    if (status == RAMET_OK && commit) {
        *commit = (ramet_commit){.version = transaction->base->version, .rows = draft.rows};
        memcpy(commit->id, rt_id_format(transaction->id).text, sizeof commit->id);
    }
    rt_draft_discard(&draft);
    if (write->staging) rt_staging_discard(write->staging);
    return status;
}
