#include "commit/commit_ids.h"

#include <strings.h>

#include "state/lineage.h"

enum { FEWEST_DIGITS = 12, ID_DIGITS = sizeof(rt_id_text) - 1 };

bool rt_may_be_commit_id(const char *ref) {
    size_t len = strspn(ref, "0123456789abcdefABCDEF");
    return !ref[len] && len >= FEWEST_DIGITS && len <= ID_DIGITS;
}

typedef struct {
    const char *ref;
    rt_id branch; /* Whose log is being read. */
    bool found;
    rt_id id;
    rt_point point;
} search;

static bool is_settled(const search *job) { return job->found && strlen(job->ref) == ID_DIGITS; }

static ramet_status offer(search *job, rt_id id, rt_point point, ramet_error *err) {
    rt_id_text text = rt_id_format(id);
    if (strcasecmp(text.text + ID_DIGITS - strlen(job->ref), job->ref) != 0) return RAMET_OK;
    if (!job->found) *job = (search){job->ref, job->branch, true, id, point};
    if (rt_id_equal(job->id, id)) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "\"%s\" is ambiguous: the commits %s and %s both end in it",
                   job->ref, rt_id_format(job->id).text, text.text);
}

static ramet_status offer_commit(void *context, const rt_commit_info *commit, bool *stop,
                                 ramet_error *err) {
    search *job = context;
    *stop = is_settled(job) || !rt_id_equal(commit->point.branch, job->branch);
    return *stop ? RAMET_OK : offer(job, commit->id, commit->point, err);
}

static ramet_status search_branch(rt_repo *repo, search *job, const rt_branch_info *info,
                                  ramet_error *err) {
    if (info->horizon == RT_HORIZON_GONE || is_settled(job)) return RAMET_OK;
    rt_snapshot *head = NULL;
    job->branch = info->id;
    ramet_status status = rt_repo_load(repo, info->id, RT_NEWEST, &head, NULL, err);
    if (status == RAMET_OK && rt_id_equal(head->point.branch, info->id))
        status = rt_repo_each_commit(repo, head->point, offer_commit, job, err);
    rt_unref(head);
    return status == RAMET_EXPIRED ? RAMET_OK : status;
}

/* A state that is kept by itself has outlived its record. */
static ramet_status search_held(rt_repo *repo, const rt_refs *refs, search *job, rt_point point,
                                ramet_error *err) {
    const rt_branch_info *info = rt_refs_branch_by_id(refs, point.branch);
    if (!info || point.position == 0 || point.position >= info->horizon || is_settled(job) ||
        !rt_refs_retains(refs, point)) {
        return RAMET_OK;
    }
    rt_snapshot *state = NULL;
    ramet_status status = rt_repo_load_point(repo, point, &state, err);
    if (status == RAMET_OK && state->commit.len > 0) {
        rt_in commit = {state->commit.data, state->commit.len, false};
        status = offer(job, rt_get_id(&commit), point, err);
    }
    rt_unref(state);
    return status == RAMET_EXPIRED ? RAMET_OK : status;
}

ramet_status rt_commit_find(rt_repo *repo, const rt_refs *refs, const char *ref, rt_point *out,
                            ramet_error *err) {
    search job = {.ref = ref};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < refs->branch_count && status == RAMET_OK; i++) {
        status = search_branch(repo, &job, refs->branches[i], err);
        if (status == RAMET_OK)
            status = search_held(repo, refs, &job, refs->branches[i]->fork, err);
    }
    for (size_t i = 0; i < refs->tag_count && status == RAMET_OK; i++)
        status = search_held(repo, refs, &job, refs->tags[i]->point, err);
    for (size_t i = 0; i < refs->pin_count && status == RAMET_OK; i++)
        status = search_held(repo, refs, &job, refs->pins[i]->point, err);
    if (status != RAMET_OK) return status;
    *out = job.point;
    if (job.found) return RAMET_OK;
    return rt_fail(
        err, RAMET_NOT_FOUND,
        "there is no branch, tag or version \"%s\", and no retained commit's id ends in it", ref);
}
