/* Commits.
 *
 * Writers queue on their branch. One of them leads: it locks the log, plans each queued write on
 * top of the one before, and appends all their records with one sync or PUT. The head moves only
 * after that, so nobody reads a commit that could still be lost.
 *
 * Threads that commit in a loop are back soon after their group ends. If the first one led at once,
 * it would pay a whole sync for itself, so it gives the others about that long to join it. */
#include "base/env.h"
#include "base/text.h"
#include "commit/barrier.h"
#include "commit/branch.h"
#include "log/write.h"

enum { MAX_GATHER_US = 2000 };

typedef struct rt_waiter {
    struct rt_waiter *next;
    const rt_write *write;
    rt_id id;
    rt_draft ahead; /* The plan's result from before it queued, if it has run. */
    rt_draft draft;
    rt_buf body; /* Its record; empty if it has nothing to commit. */
    rt_snapshot *after;
    bool leads;
    bool done;
    ramet_status status;
    ramet_error *err;
} waiter;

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

static ramet_status make_record(const rt_branch *branch, waiter *commit) {
    const rt_write *write = commit->write;
    const rt_draft *draft = &commit->draft;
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

static ramet_status plan_locked(const rt_branch *branch, waiter *commit, const rt_snapshot *head) {
    const rt_write *write = commit->write;
    rt_draft *draft = &commit->draft;
    ramet_status status = check_version(write, head, commit->err);
    if (status != RAMET_OK) return status;
    const rt_draft *ahead = commit->ahead.base ? &commit->ahead : NULL;
    status = make_draft(write, ahead, head, commit->id, draft, commit->err);
    if (status == RAMET_CONFLICT && ahead && write->mode == RT_PLAN_AHEAD) {
        rt_draft_discard(draft);
        rt_draft_discard(&commit->ahead);
        status = make_draft(write, NULL, head, commit->id, draft, commit->err);
    }
    if (status != RAMET_OK || draft->encoded.len == 0) return status;
    status = rt_draft_check_barrier(branch->repo, draft, commit->err);
    return status == RAMET_OK ? make_record(branch, commit) : status;
}

typedef struct {
    RT_VEC(rt_log_record) records;
    rt_snapshot *last; /* The state after those, borrowed. */
    bool sync;
    bool all_recorded;
} group;

static void plan_group(const rt_branch *branch, waiter *first, rt_snapshot *head, group *planned) {
    planned->records.count = 0;
    planned->last = head;
    planned->sync = branch->repo->sync;
    planned->all_recorded = true;
    for (waiter *commit = first; commit; commit = commit->next) {
        rt_draft_discard(&commit->draft);
        rt_buf_release(&commit->body);
        /* The leader's callback may cancel its own write, and no other. */
        rt_watcher watcher = rt_progress_set(NULL, NULL);
        if (commit->leads) rt_progress_set(watcher.report, watcher.context);
        commit->status = plan_locked(branch, commit, planned->last);
        rt_progress_set(watcher.report, watcher.context);
        rt_log_record record = {commit->id, rt_buf_bytes(&commit->body)};
        bool recorded = commit->status == RAMET_OK && record.body.len > 0;
        if (recorded && !rt_vec_push(&planned->records, record)) {
            commit->status = rt_no_memory(commit->err);
            recorded = false;
        }
        if (recorded) planned->last = commit->draft.snapshot;
        planned->all_recorded = planned->all_recorded && recorded;
        planned->sync = planned->sync || commit->write->force_sync;
    }
}

/* One try at the next positions. RAMET_CONFLICT asks for another. */
static ramet_status attempt(rt_branch *branch, waiter *first, bool fresh, group *planned,
                            ramet_error *err) {
    rt_snapshot *head = NULL;
    ramet_status status =
        fresh ? rt_branch_read_log(branch, &head, err) : rt_branch_head(branch, false, &head, err);
    if (status != RAMET_OK) return status;
    plan_group(branch, first, head, planned);
    rt_log_cursor cursor = rt_snapshot_cursor(head, branch->id);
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
        if (status == RAMET_OK) planned->last->cursor = cursor;
        if (status == RAMET_OK) rt_branch_publish(branch, planned->last);
    }
    for (waiter *commit = first; commit && status == RAMET_OK; commit = commit->next) {
        commit->after = rt_ref(planned->last);
    }
    rt_unref(head);
    return status;
}

static ramet_status commit_group(rt_branch *branch, waiter *first, ramet_error *err) {
    group planned = {0};
    /* Where there is no lock, asking first would double the requests of an uncontended commit. */
    bool locked = branch->repo->storage->disk;
    ramet_status status = attempt(branch, first, locked, &planned, err);
    for (unsigned tries = 0; status == RAMET_CONFLICT && tries < RT_COMMIT_ATTEMPTS; tries++) {
        rt_log_back_off(branch->log, tries);
        status = attempt(branch, first, true, &planned, err);
    }
    rt_free(planned.records.items);
    return status;
}

/* Takes the queue, oldest first. */
static waiter *take_queue(rt_branch *branch) {
    rt_lock_take(&branch->lock);
    waiter *queue = branch->waiting;
    branch->waiting = NULL;
    branch->waiting_count = 0;
    rt_lock_drop(&branch->lock);
    waiter *first = NULL;
    while (queue) {
        waiter *commit = queue;
        queue = commit->next;
        commit->next = first;
        first = commit;
    }
    return first;
}

static void lead(rt_branch *branch) {
    ramet_error err;
    ramet_status status = rt_log_lock(branch->log, &err);
    waiter *first = take_queue(branch);
    int64_t started = rt_env.steady_us();
    if (status == RAMET_OK) {
        status = commit_group(branch, first, &err);
        rt_log_unlock(branch->log);
    }
    for (waiter *commit = first; commit && status != RAMET_OK; commit = commit->next) {
        bool in_log = commit->status == RAMET_OK && commit->body.len > 0;
        commit->status =
            rt_fail(commit->err, status == RAMET_IN_DOUBT && !in_log ? RAMET_IO : status, "%s",
                    err.message);
    }
    int64_t ended = rt_env.steady_us();
    rt_lock_take(&branch->lock);
    branch->gather_until_us = ended + RT_MIN(ended - started, MAX_GATHER_US);
    branch->crowd = branch->waiting_count;
    for (waiter *commit = first; commit; commit = commit->next) {
        commit->done = true;
        branch->crowd++;
    }
    branch->leading = false;
    rt_lock_drop(&branch->lock);
    rt_lock_wake(&branch->lock);
}

static ramet_status queue_and_wait(rt_branch *branch, waiter *commit) {
    rt_lock_take(&branch->lock);
    commit->next = branch->waiting;
    branch->waiting = commit;
    branch->waiting_count++;
    for (bool patient = true; !commit->done;) {
        if (branch->leading) {
            rt_lock_wait(&branch->lock);
            continue;
        }
        if (!patient || branch->waiting_count >= branch->crowd) break;
        int64_t left = branch->gather_until_us - rt_env.steady_us();
        patient = left > 0 && rt_lock_wait_for(&branch->lock, left);
    }
    commit->leads = !commit->done;
    branch->leading = branch->leading || commit->leads;
    rt_lock_drop(&branch->lock);
    if (commit->leads) lead(branch);
    return commit->status;
}

/* Sets `commit->after` if it turns out that there is nothing to commit. */
static ramet_status plan_ahead(rt_branch *branch, waiter *commit) {
    const rt_write *write = commit->write;
    rt_snapshot *head = NULL;
    ramet_status status = rt_branch_head(branch, true, &head, commit->err);
    if (status == RAMET_OK) status = check_version(write, head, commit->err);
    if (status == RAMET_OK) {
        status = make_draft(write, NULL, head, commit->id, &commit->ahead, commit->err);
    }
    if (status == RAMET_OK && commit->ahead.encoded.len == 0) commit->after = rt_ref(head);
    rt_unref(head);
    /* A cleanup can overtake a long plan, but not one that holds the lock. */
    if (status != RAMET_EXPIRED || write->mode != RT_PLAN_AHEAD) return status;
    rt_draft_discard(&commit->ahead);
    return RAMET_OK;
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
    waiter self = {
        .write = write, .id = rt_id_is_zero(write->id) ? rt_id_timed() : write->id, .err = err};
    ramet_status status = rt_repo_check_writable(branch->repo, err);
    if (status == RAMET_OK) status = check_text(write->options, err);
    if (status == RAMET_OK && write->mode != RT_PLAN_LOCKED) status = plan_ahead(branch, &self);
    if (status == RAMET_OK && !self.after) status = queue_and_wait(branch, &self);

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
