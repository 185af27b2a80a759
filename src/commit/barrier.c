#include "commit/barrier.h"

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

static ramet_status check_borrowed(const rt_snapshot *head, const rt_map *borrowed,
                                   ramet_error *err) {
    search job = {.left = borrowed->entries.count};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job.left && status == RAMET_OK; i++) {
        if (!rt_map_insert(&job.wanted, rt_map_key(borrowed, i), NULL)) status = rt_no_memory(err);
    }
    for (size_t t = 0; t < head->tables.count; t++) {
        const rt_run_list *runs = &rt_tables_at(&head->tables, t)->runs;
        for (size_t r = 0; r < runs->count && job.left > 0 && status == RAMET_OK; r++) {
            status = rt_run_each_object(head->bases, runs->items[r], see_object, &job, err);
        }
    }
    if (status == RAMET_OK && job.left > 0) {
        status =
            rt_fail(err, RAMET_EXPIRED,
                    "a cleanup may have removed a payload that this write shares; write again");
    }
    rt_buf_release(&job.name);
    rt_map_release(&job.wanted);
    return status;
}

ramet_status rt_draft_check_barrier(rt_repo *repo, const rt_draft *draft, ramet_error *err) {
    const rt_snapshot *head = draft->base;
    if (draft->staging.oldest_us < head->grace_cutoff_us) {
        return rt_fail(err, RAMET_EXPIRED,
                       "this write began before the grace period of a cleanup, which may have "
                       "removed its files; write again");
    }
    ramet_status status = RAMET_OK;
    if (head->barrier > draft->borrowed_at) {
        status = check_borrowed(head, &draft->staging.borrowed, err);
    }
    /* If the source expires after this, the barrier comes after this commit too. */
    if (status == RAMET_OK && draft->has_source) {
        status = rt_repo_check_retained(repo, draft->source, err);
    }
    return status;
}
