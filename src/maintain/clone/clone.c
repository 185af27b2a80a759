/* The course of a clone. While it is being made, its folder has the file "unfinished-clone" and no
 * ramet.json, so whatever a crash leaves there neither opens as a store nor becomes a new one. */
#include "maintain/clone/clone.h"

#include "base/json.h"
#include "blob/location.h"
#include "commit/branch.h"
#include "maintain/clone/job.h"

static const char *const IDENTITY_KEY = "ramet.json";
static const char *const CLAIM_KEY = "unfinished-clone";

static ramet_status occupied(const rt_storage *storage, const char *key, ramet_error *err) {
    return rt_fail(err, RAMET_EXISTS, "%s is not empty: it holds %s; clone to a new place",
                   storage->uri, key);
}

static ramet_status refuse_entry(void *context, const rt_entry *entry, ramet_error *err) {
    bool probe = entry->size == 0 && strcmp(entry->key, RT_STORAGE_PROBE_KEY) == 0;
    return probe ? RAMET_OK : occupied(context, entry->key, err);
}

static ramet_status create_store(rt_clone *job, const char *uri, ramet_error *err) {
    const rt_storage_config *config = rt_bases_config(job->source->bases);
    rt_storage *storage = NULL;
    ramet_status status = rt_storage_open(uri, config, &storage, err);
    if (status == RAMET_OK && rt_location_within(storage->uri, job->source->storage->uri)) {
        status = rt_fail(err, RAMET_INVALID, "%s lies inside the store that is to be cloned",
                         storage->uri);
    }
    if (status == RAMET_OK) {
        status = storage->ops->list(storage, "", NULL, 2, refuse_entry, storage, err);
    }
    if (status == RAMET_OK) {
        ramet_open_options options = {.no_auto_maintain = true};
        status = rt_repo_open(uri, &options, config, &job->dest, err);
    }
    rt_unref(storage);
    return status;
}

/* Of clones that race for one place, one gets the claim. Until then nothing there is its own. */
static ramet_status claim(rt_clone *job, rt_branch **out, bool *claimed, ramet_error *err) {
    rt_storage *storage = job->dest->storage;
    rt_refs *refs = NULL;
    ramet_status status = storage->ops->put(storage, CLAIM_KEY, rt_str(""), RT_PUT_NEW, err);
    if (status == RAMET_EXISTS) return occupied(storage, CLAIM_KEY, err);
    *claimed = true;
    if (status == RAMET_OK) status = rt_catalog_read(job->dest->catalog, true, &refs, err);
    if (status == RAMET_OK) status = rt_branch_open(job->dest, refs->branches[0], NULL, out, err);
    if (status == RAMET_OK && (refs->position > 0 || (*out)->head->point.position > 0)) {
        *claimed = false;
        (void)storage->ops->remove(storage, &CLAIM_KEY, 1, NULL);
        status = occupied(storage, "a store", err);
    }
    rt_unref(refs);
    return status;
}

static ramet_status remove_entry(void *context, const rt_entry *entry, ramet_error *err) {
    rt_storage *storage = context;
    return storage->ops->remove(storage, &entry->key, 1, err);
}

/* Leaves the place empty, as far as it can. The pins stay as long as a store there may need them.
 */
static void abandon(rt_clone *job) {
    static const char *const FOLDERS[] = {"branches/", "refs/", "data/", "index/", "_blobs/"};
    rt_storage *storage = job->dest->storage;
    ramet_status status = storage->ops->remove(storage, &IDENTITY_KEY, 1, NULL);
    if (status == RAMET_OK) rt_clone_unpin(job);
    for (size_t i = 0; i < RT_COUNT(FOLDERS) && status == RAMET_OK; i++) {
        status = storage->ops->list(storage, FOLDERS[i], NULL, 0, remove_entry, storage, NULL);
    }
    if (status == RAMET_OK) (void)storage->ops->remove(storage, &CLAIM_KEY, 1, NULL);
}

typedef struct {
    const rt_clone *job;
    const rt_bases *bases;
} first_commit;

static ramet_status carry_table(const rt_clone *job, const rt_table *table, rt_draft *draft,
                                ramet_error *err) {
    rt_run_list runs = {0};
    ramet_status status = rt_draft_create(draft, table->schema, err);
    for (size_t i = 0; i < table->runs.count && status == RAMET_OK; i++) {
        rt_run *run = job->deep ? NULL : rt_ref(table->runs.items[i]);
        if (job->deep) status = rt_clone_run(job, table->runs.items[i], &run, err);
        if (status == RAMET_OK) status = rt_run_list_add(&runs, run, err);
        draft->rows += rt_run_live(table->runs.items[i]);
    }
    if (status == RAMET_OK) {
        status = rt_draft_append(draft, table->schema->table_id, runs.items, runs.count, err);
    }
    rt_run_list_release(&runs);
    return status;
}

static ramet_status plan_clone(void *context, rt_draft *draft, ramet_error *err) {
    const first_commit *commit = context;
    const rt_snapshot *state = commit->job->state;
    rt_draft_require(draft, state->needs);
    ramet_status status = rt_draft_bind(draft, commit->bases, err);
    for (size_t i = 0; i < state->tables.count && status == RAMET_OK; i++) {
        status = carry_table(commit->job, rt_tables_at(&state->tables, i), draft, err);
    }
    return status;
}

static ramet_status commit_state(const rt_clone *job, rt_branch *branch, const rt_bases *bases,
                                 ramet_error *err) {
    char *message = rt_format("version %" PRIu64 " of store %s", job->state->version,
                              rt_id_format(job->source->bases->own).text);
    if (!message) return rt_no_memory(err);
    ramet_write_options options = {.message = message, .check_version = true};
    rt_write write = {.operation = "clone",
                      .options = &options,
                      .plan = plan_clone,
                      .context = &(first_commit){job, bases}};
    ramet_status status = rt_branch_write(branch, &write, NULL, NULL, err);
    rt_free(message);
    return status;
}

static ramet_status make_report(rt_clone *job, char **report, ramet_error *err) {
    bool pinned = !job->deep && !job->source->read_only;
    rt_pin_name pin = rt_clone_pin_name(job->dest);
    rt_buf json = {0};
    rt_json_close(&job->warnings, ']');
    rt_json_open(&json, NULL, '{');
    rt_json_string(&json, "uri", job->dest->storage->uri);
    rt_json_uint(&json, "source_version", job->state->version);
    rt_json_string(&json, "pin", pinned ? pin.text : NULL);
    rt_json_uint(&json, "files_copied", job->objects.entries.count);
    rt_json_uint(&json, "bytes_copied", job->copied_bytes);
    rt_json_raw(&json, "warnings", rt_buf_text(&job->warnings));
    rt_json_close(&json, '}');
    json.failed = json.failed || job->warnings.failed;
    return rt_json_finish(&json, report, err);
}

static ramet_status fill(rt_clone *job, rt_branch *branch, char **report, ramet_error *err) {
    rt_storage *storage = job->dest->storage;
    rt_buffer identity = {0};
    rt_bases *bases = NULL;
    ramet_status status = storage->ops->get(storage, IDENTITY_KEY, &identity, err);
    if (status == RAMET_OK) status = storage->ops->remove(storage, &IDENTITY_KEY, 1, err);
    if (status == RAMET_OK && !job->deep) status = rt_clone_pin_source(job, err);
    if (status == RAMET_OK) status = rt_clone_survey(job, err);
    if (status == RAMET_OK) status = rt_clone_bases(job, &bases, err);
    if (status == RAMET_OK && !job->deep) status = rt_clone_pin_upstream(job, bases, err);
    if (status == RAMET_OK) status = rt_clone_copy(job, err);
    if (status == RAMET_OK) status = commit_state(job, branch, bases, err);
    if (status == RAMET_OK) status = make_report(job, report, err);
    if (status == RAMET_OK) {
        status = storage->ops->put(storage, IDENTITY_KEY, (rt_bytes){identity.data, identity.len},
                                   RT_PUT_REPLACE, err);
    }
    if (status == RAMET_OK) (void)storage->ops->remove(storage, &CLAIM_KEY, 1, NULL);
    rt_unref(bases);
    rt_buffer_release(&identity);
    return status;
}

ramet_status rt_repo_clone(rt_repo *source, const rt_snapshot *state, const char *dest, bool deep,
                           char **report, ramet_error *err) {
    rt_clone job = {.source = source, .state = state, .deep = deep};
    rt_branch *branch = NULL;
    char *text = NULL;
    bool claimed = false;
    rt_json_open(&job.warnings, NULL, '[');
    ramet_status status = rt_capabilities_check(state->needs, true, err);
    if (status == RAMET_OK) status = rt_repo_check_retained(source, state->point, err);
    if (status == RAMET_OK) status = create_store(&job, dest, err);
    if (status == RAMET_OK) status = claim(&job, &branch, &claimed, err);
    if (status == RAMET_OK) status = fill(&job, branch, &text, err);
    rt_unref(branch);
    if (status != RAMET_OK && claimed) abandon(&job);
    if (status == RAMET_OK && report) {
        *report = text;
    } else {
        rt_free(text);
    }
    rt_unref_array(job.pinned.items, job.pinned.count);
    rt_buf_release(&job.warnings);
    rt_map_release(&job.objects);
    rt_map_release(&job.uses);
    rt_unref(job.dest);
    /* Whatever was in doubt has been taken back. */
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}
