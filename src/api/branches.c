/* Branches, tags, old versions and the log. */
#include "api/handles.h"
#include "base/env.h"
#include "base/json.h"
#include "commit/ref_names.h"
#include "log/sync.h"
#include "maintain/cleanup/spare.h"
#include "remote/remotes.h"
#include "state/lineage.h"
#include "state/recent.h"

/* A handle that is fixed to a state of another branch. */
static ramet_status open_at(rt_repo *repo, rt_id id, const rt_snapshot *state, ramet_store **out,
                            ramet_error *err) {
    rt_refs *refs = NULL;
    rt_branch *branch = NULL;
    ramet_status status = rt_catalog_read(repo->catalog, false, &refs, err);
    if (status == RAMET_OK) {
        status = rt_branch_open(repo, rt_refs_branch_by_id(refs, id), state, &branch, err);
    }
    if (status == RAMET_OK) status = rt_store_new(branch, NULL, state, out, err);
    rt_unref(branch);
    rt_unref(refs);
    return status;
}

ramet_status ramet_store_at(ramet_store *store, const char *ref, ramet_store **out,
                            ramet_error *err) {
    rt_snapshot *state = NULL;
    rt_id on;
    ramet_status status = rt_store_resolve(store, ref, &state, &on, err);
    if (status != RAMET_OK) return status;
    if (rt_id_equal(on, store->branch->id)) {
        status = rt_store_new(store->branch, store->maintainer, state, out, err);
    } else {
        status = open_at(store->branch->repo, on, state, out, err);
    }
    if (status == RAMET_OK && !ref) (*out)->uncommitted = rt_store_is_uncommitted(store);
    rt_unref(state);
    return status;
}

ramet_status ramet_store_ref(ramet_store *store, char **ref, ramet_error *err) {
    rt_snapshot *state = NULL;
    ramet_status status = rt_store_committed(store, NULL, &state, NULL, err);
    char *text = status == RAMET_OK ? rt_ref_format(state->point) : NULL;
    if (status == RAMET_OK && !text) status = rt_no_memory(err);
    if (status == RAMET_OK) *ref = text;
    rt_unref(state);
    return status;
}

static ramet_status check_may_remove(ramet_store *store, ramet_error *err) {
    rt_snapshot *snapshot = NULL;
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status == RAMET_OK) status = rt_store_snapshot(store, true, &snapshot, err);
    if (status == RAMET_OK) status = rt_capabilities_check(snapshot->needs, true, err);
    rt_unref(snapshot);
    return status;
}

/* The state that a new branch or tag will name, made durable. A fixed handle may name one too. */
static ramet_status state_to_name(ramet_store *store, const char *name, const char *ref,
                                  rt_snapshot **out, rt_id *on, ramet_error *err) {
    rt_branch *branch = store->branch;
    if (!name) return rt_fail(err, RAMET_INVALID, "the name is missing");
    ramet_status status = store->fixed ? rt_repo_check_writable(branch->repo, err)
                                       : rt_store_check_writable(store, true, err);
    if (status == RAMET_OK) status = rt_store_committed(store, ref, out, on, err);
    if (status == RAMET_OK) status = rt_capabilities_check((*out)->needs, true, err);
    if (status != RAMET_OK) return status;
    if (!rt_id_equal((*out)->point.branch, branch->id))
        return rt_repo_make_durable(branch->repo, *out, err);
    return rt_log_sync(branch->log, &(*out)->cursor, err);
}

ramet_status ramet_store_fork(ramet_store *store, const char *name, const char *ref,
                              ramet_store **out, ramet_error *err) {
    rt_repo *repo = store->branch->repo;
    rt_branch_info info = {.id = rt_id_random(), .name = name};
    rt_snapshot *state = NULL;
    rt_branch *branch = NULL;
    ramet_store *handle = NULL;
    ramet_status status = state_to_name(store, name, ref, &state, &info.parent, err);
    if (status == RAMET_OK) {
        info.fork = state->point;
        info.fork_version = state->version;
    }
    /* The handle comes first, so that nothing can fail once the branch exists. */
    if (status == RAMET_OK && out) status = rt_branch_open(repo, &info, state, &branch, err);
    if (status == RAMET_OK && out) status = rt_store_new(branch, NULL, NULL, &handle, err);
    if (status == RAMET_OK) status = rt_catalog_fork(repo->catalog, &info, err);
    if (status == RAMET_OK) rt_recent_add(repo->recent, state, true);
    if (status == RAMET_OK && out) *out = rt_ref(handle);
    rt_unref(handle);
    rt_unref(branch);
    rt_unref(state);
    return status;
}

ramet_status ramet_store_branch(ramet_store *store, const char *name, ramet_store **out,
                                ramet_error *err) {
    return rt_store_open_branch(store->branch->repo, name, true, out, err);
}

/* Takes `step` twice if the first time finds the disk full. */
static ramet_status to_free_space(ramet_status (*step)(rt_repo *, rt_id, ramet_error *),
                                  rt_repo *repo, rt_id branch, ramet_error *err) {
    rt_spare spare;
    ramet_status status;
    err = rt_spare_start(&spare, repo, err);
    do {
        status = step(repo, branch, err);
    } while (rt_spare_retry(&spare, status));
    return status;
}

static ramet_status unlist(rt_repo *repo, rt_id branch, ramet_error *err) {
    return rt_catalog_delete_branch(repo->catalog, branch, err);
}

ramet_status ramet_store_delete_branch(ramet_store *store, const char *name, ramet_error *err) {
    rt_repo *repo = store->branch->repo;
    rt_refs *refs = NULL;
    const rt_branch_info *info = NULL;
    ramet_status status = check_may_remove(store, err);
    if (status == RAMET_OK) status = rt_catalog_read(repo->catalog, true, &refs, err);
    if (status == RAMET_OK) status = rt_refs_find_branch(refs, name, &info, err);
    if (status == RAMET_OK) status = to_free_space(unlist, repo, info->id, err);
    if (status == RAMET_OK && to_free_space(rt_branch_end, repo, info->id, err) != RAMET_OK) {
        rt_error_prefix(err,
                        "branch \"%s\" is deleted, but until a cleanup its open handles may "
                        "still write to it",
                        name);
        status = RAMET_IN_DOUBT;
    }
    rt_unref(refs);
    return status;
}

ramet_status ramet_store_tag(ramet_store *store, const char *name, const char *ref,
                             ramet_error *err) {
    return ramet_store_tag_with(store, name, ref, NULL, err);
}

ramet_status ramet_store_tag_with(ramet_store *store, const char *name, const char *ref,
                                  const char *message, ramet_error *err) {
    rt_snapshot *state = NULL;
    ramet_status status = state_to_name(store, name, ref, &state, NULL, err);
    if (status == RAMET_OK) {
        rt_label tag = {name, state->point, state->version, rt_env.now_us(), message};
        status = rt_catalog_label(store->branch->repo->catalog, RT_LABEL_TAG, &tag, err);
    }
    rt_unref(state);
    return status;
}

static ramet_status remove_label(ramet_store *store, rt_label_kind kind, const char *name,
                                 ramet_error *err) {
    if (!name) return rt_fail(err, RAMET_INVALID, "the name is missing");
    ramet_status status = check_may_remove(store, err);
    if (status != RAMET_OK) return status;
    rt_spare spare;
    err = rt_spare_start(&spare, store->branch->repo, err);
    do {
        status = rt_catalog_unlabel(store->branch->repo->catalog, kind, name, err);
    } while (rt_spare_retry(&spare, status));
    return status;
}

ramet_status ramet_store_delete_tag(ramet_store *store, const char *name, ramet_error *err) {
    return remove_label(store, RT_LABEL_TAG, name, err);
}

ramet_status ramet_store_unpin(ramet_store *store, const char *name, ramet_error *err) {
    return remove_label(store, RT_LABEL_PIN, name, err);
}

static const char *branch_name(const rt_refs *refs, rt_id id) {
    const rt_branch_info *info = rt_refs_branch_by_id(refs, id);
    return info ? info->name : NULL;
}

static void list_branches(const rt_refs *refs, rt_buf *json) {
    for (size_t i = 0; i < refs->branch_count; i++) {
        const rt_branch_info *info = refs->branches[i];
        if (info->deleted_us) continue;
        rt_json_open(json, NULL, '{');
        rt_json_string(json, "name", info->name);
        rt_json_string(json, "id", rt_id_format(info->id).text);
        rt_json_string(json, "parent", branch_name(refs, info->parent));
        rt_json_uint(json, "fork_version", info->fork_version);
        rt_json_int(json, "time", info->created_us);
        rt_json_close(json, '}');
    }
}

static void list_labels(const rt_refs *refs, const rt_label *const *labels, size_t count,
                        const char *note, rt_buf *json) {
    for (size_t i = 0; i < count; i++) {
        rt_json_open(json, NULL, '{');
        rt_json_string(json, "name", labels[i]->name);
        rt_json_string(json, "branch", branch_name(refs, labels[i]->point.branch));
        rt_json_uint(json, "version", labels[i]->version);
        rt_json_int(json, "time", labels[i]->created_us);
        rt_json_string(json, note, *labels[i]->note ? labels[i]->note : NULL);
        rt_json_close(json, '}');
    }
}

static void list_tags(const rt_refs *refs, rt_buf *json) {
    list_labels(refs, refs->tags, refs->tag_count, "message", json);
}

static void list_pins(const rt_refs *refs, rt_buf *json) {
    list_labels(refs, refs->pins, refs->pin_count, "note", json);
}

static ramet_status report_refs(ramet_store *store, void (*list)(const rt_refs *refs, rt_buf *json),
                                char **report, ramet_error *err) {
    rt_refs *refs;
    ramet_status status = rt_catalog_read(store->branch->repo->catalog, true, &refs, err);
    if (status != RAMET_OK) return status;
    rt_buf json = {0};
    rt_json_open(&json, NULL, '[');
    list(refs, &json);
    rt_json_close(&json, ']');
    rt_unref(refs);
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_store_branches(ramet_store *store, char **report, ramet_error *err) {
    return report_refs(store, list_branches, report, err);
}

ramet_status ramet_store_tags(ramet_store *store, char **report, ramet_error *err) {
    return report_refs(store, list_tags, report, err);
}

ramet_status ramet_store_pins(ramet_store *store, char **report, ramet_error *err) {
    return report_refs(store, list_pins, report, err);
}

typedef struct {
    rt_refs *refs;
    uint64_t left;
    rt_buf json;
} listing;

static void put_optional(rt_buf *json, const char *name, rt_bytes text) {
    if (text.len) {
        rt_json_text(json, name, text);
    } else {
        rt_json_string(json, name, NULL);
    }
}

static ramet_status list_commit(void *context, const rt_commit_info *commit, bool *stop,
                                ramet_error *err) {
    listing *job = context;
    rt_buf *json = &job->json;
    const rt_record_header *header = &commit->header;
    rt_json_open(json, NULL, '{');
    if (commit->point.position) {
        rt_json_uint(json, "version", header->version);
    } else {
        rt_json_string(json, "version", NULL);
    }
    rt_json_string(json, "id", rt_id_format(commit->id).text);
    rt_json_int(json, "time", header->time_us);
    put_optional(json, "author", header->author);
    put_optional(json, "message", header->message);
    rt_json_text(json, "operation", header->operation);
    rt_json_uint(json, "rows", header->rows);
    rt_json_open(json, "tables", '[');
    for (rt_in names = rt_in_of(header->tables); names.len > 0;)
        rt_json_text(json, NULL, rt_get_bytes(&names));
    rt_json_close(json, ']');
    rt_json_string(json, "branch", branch_name(job->refs, commit->point.branch));
    if (rt_id_is_zero(header->merged)) {
        rt_json_string(json, "merged", NULL);
    } else {
        rt_json_open(json, "merged", '{');
        rt_json_string(json, "branch", branch_name(job->refs, header->merged));
        rt_json_uint(json, "version", header->merged_version);
        rt_json_close(json, '}');
    }
    rt_json_close(json, '}');
    *stop = --job->left == 0;
    return rt_buf_status(json, err);
}

ramet_status ramet_store_log(ramet_store *store, uint64_t limit, char **report, ramet_error *err) {
    rt_repo *repo = store->branch->repo;
    listing job = {.left = limit ? limit : UINT64_MAX};
    rt_snapshot *state = NULL;
    ramet_status status = rt_store_snapshot(store, true, &state, err);
    if (status == RAMET_OK) status = rt_catalog_read(repo->catalog, true, &job.refs, err);
    rt_json_open(&job.json, NULL, '[');
    if (status == RAMET_OK)
        status = rt_each_shared_commit(repo, state, job.left, list_commit, &job, err);
    rt_json_close(&job.json, ']');
    if (status == RAMET_OK) status = rt_json_finish(&job.json, report, err);
    rt_buf_release(&job.json);
    rt_unref(job.refs);
    rt_unref(state);
    return status;
}
