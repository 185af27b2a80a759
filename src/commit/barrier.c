/* A cleanup puts a barrier in the log of each branch, marks what the retained states up to its
 * barriers refer to, and deletes the other files that were named before its grace cutoff.
 *
 * So a commit that lands before the barrier is seen by the cleanup. One that lands after it may
 * refer to a file only if one of these holds:
 * 1. The head refers to it. The head at the barrier was marked, and each commit since kept to this.
 * 2. The write made it, and named it no earlier than the newest grace cutoff.
 *    A ticket's file must also never have been part of a state that a cleanup has expired.
 * 3. It is a payload that the write shares with a state of this branch. Either no barrier has come
 *    since that state, or the head is searched and found to refer to it still.
 * 4. It comes from the source of a merge or a restore, and the newest catalog retains that state.
 *    A cleanup expires states before it places barriers, so one that expires it later is too late.
 *
 * The check is of the very head that the record will follow. If a barrier gets in between, the
 * append loses its position, and the check is made again. */
#include "commit/barrier.h"

#include "base/assert.h"
#include "log/erasing.h"
#include "state/payloads.h"

/* The value of each borrowed object in `wanted` becomes 1 once the head is seen to refer to it. */
typedef struct {
    rt_map wanted;
    size_t left;
    rt_buf name;
} search;

static ramet_status see_object(void *context, const rt_descriptor *object, uint64_t row,
                               ramet_error *err) {
    (void)row;
    search *job = context;
    job->name.len = 0;
    rt_put_id(&job->name, object->base);
    rt_put(&job->name, object->path.data, object->path.len);
    uint64_t *seen = rt_map_find(&job->wanted, rt_buf_bytes(&job->name));
    if (seen && !*seen) {
        *seen = 1;
        job->left--;
    }
    return rt_buf_status(&job->name, err);
}

static ramet_status search_table(search *job, const rt_snapshot *head, const rt_table *table,
                                 ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t r = 0; table && r < table->runs.count && job->left > 0 && status == RAMET_OK; r++) {
        status = rt_run_each_object(head->bases, table->runs.items[r], see_object, job, err);
    }
    return status;
}

static ramet_status check_borrowed(const rt_draft *draft, ramet_error *err) {
    const rt_snapshot *head = draft->base;
    const rt_map *borrowed = &draft->staging.borrowed;
    if (borrowed->entries.count == 0) return RAMET_OK;
    search job = {.left = borrowed->entries.count};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job.left && status == RAMET_OK; i++) {
        if (!rt_map_insert(&job.wanted, rt_map_key(borrowed, i), NULL)) status = rt_no_memory(err);
    }
    /* It is nearly always the table that is written that has them. */
    rt_table_changes written = {0};
    if (status == RAMET_OK)
        status = rt_tables_compare(&head->tables, &draft->snapshot->tables, &written, err);
    for (size_t t = 0; t < written.count && status == RAMET_OK; t++) {
        status = search_table(&job, head, written.items[t].before, err);
    }
    for (size_t t = 0; t < head->tables.count && job.left > 0 && status == RAMET_OK; t++) {
        status = search_table(&job, head, rt_tables_at(&head->tables, t), err);
    }
    rt_free(written.items);
    if (status == RAMET_OK && job.left > 0) {
        status =
            rt_fail(err, RAMET_EXPIRED,
                    "a cleanup may have removed a payload that this write shares; write again");
    }
    rt_buf_release(&job.name);
    rt_map_release(&job.wanted);
    return status;
}

ramet_status rt_expired_since(rt_repo *repo, rt_point point, bool *expired, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, true, &refs, err);
    const rt_branch_info *branch = refs ? rt_refs_branch_by_id(refs, point.branch) : NULL;
    *expired = !branch || branch->horizon > point.position + 1;
    rt_unref(refs);
    return status;
}

static ramet_status check_tickets(rt_repo *repo, const rt_draft *draft, ramet_error *err) {
    const rt_redeemed *tickets = &draft->tickets;
    if (!tickets->any || tickets->barrier == draft->base->barrier) return RAMET_OK;
    bool expired;
    ramet_status status = rt_expired_since(
        repo, (rt_point){draft->base->point.branch, tickets->staged_at}, &expired, err);
    if (status != RAMET_OK || !expired) return status;
    return rt_fail(err, RAMET_CONFLICT,
                   "a cleanup began while the tickets were being committed; try again");
}

ramet_status rt_draft_check_barrier(rt_repo *repo, const rt_draft *draft, ramet_error *err) {
    const rt_snapshot *head = draft->base;
    rt_assert(rt_point_equal(draft->snapshot->point, head->point));
    rt_assert(draft->borrowed_at <= head->point.position);
    rt_assert(draft->staging.created.count == 0 || draft->staging.oldest_us < INT64_MAX);
    rt_assert(draft->snapshot->grace_cutoff_us >= head->grace_cutoff_us);
    if (head->needs.writer & RT_CAN_PASS_FENCE) {
        ramet_status passed = rt_erasing_pass(repo->catalog, err);
        if (passed != RAMET_OK) return passed;
    }
    draft->snapshot->needs.writer &= ~(uint64_t)RT_CAN_PASS_FENCE;
    if (draft->staging.oldest_us < head->grace_cutoff_us) {
        return rt_fail(
            err, RAMET_EXPIRED,
            "this write began before the grace period of a cleanup, or before an erasure, "
            "which may have removed its files; write again");
    }
    ramet_status status = check_tickets(repo, draft, err);
    if (status == RAMET_OK && head->barrier > draft->borrowed_at) {
        status = check_borrowed(draft, err);
    }
    /* If the source expires after this, the barrier comes after this commit too. */
    if (status == RAMET_OK && draft->has_source) {
        status = rt_repo_check_retained(repo, draft->source, err);
    }
    return status;
}
