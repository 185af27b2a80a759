/* The course of a clone. It claims its folder with the file "unfinished-clone", and writes
 * ramet.json last. So nobody can open it, or write to it, before it is whole, and what a crash
 * leaves neither opens as a store nor becomes a new one. One that fails removes only files that it
 * named itself. */
#include "maintain/clone/clone.h"

#include "base/json.h"
#include "blob/location.h"
#include "commit/branch.h"
#include "maintain/clone/job.h"

enum { LOOK_AT_KEYS = 16 };

static const char *const CLAIM_KEY = "unfinished-clone";

static ramet_status occupied(const rt_storage *storage, const char *key, ramet_error *err) {
    return rt_fail(err, RAMET_EXISTS, "%s is not empty: it holds %s; clone to a new place",
                   storage->uri, key);
}

static ramet_status refuse_entry(void *context, const rt_entry *entry, ramet_error *err) {
    const rt_clone *job = context;
    bool probe = entry->size == 0 && strcmp(entry->key, RT_STORAGE_PROBE_KEY) == 0;
    bool own = job->claimed &&
               (strcmp(entry->key, CLAIM_KEY) == 0 || rt_storage_is_temporary(entry->key, NULL));
    return probe || own ? RAMET_OK : occupied(job->dest->storage, entry->key, err);
}

static ramet_status check_empty(rt_clone *job, ramet_error *err) {
    rt_storage *storage = job->dest->storage;
    return storage->ops->list(storage, "", NULL, LOOK_AT_KEYS, refuse_entry, job, err);
}

/* Of clones that race for one place, one gets the claim, which holds its id. */
static ramet_status put_claim(rt_clone *job, ramet_error *err) {
    rt_storage *storage = job->dest->storage;
    rt_id_text id = rt_id_format(job->identity.id);
    ramet_status status = storage->ops->put(storage, CLAIM_KEY, rt_str(id.text), RT_PUT_NEW, err);
    job->claimed = status == RAMET_OK;
    if (status != RAMET_EXISTS && status != RAMET_IN_DOUBT) return status;
    rt_buffer found = {0};
    job->claimed = storage->ops->get(storage, CLAIM_KEY, &found, NULL) == RAMET_OK &&
                   rt_bytes_equal((rt_bytes){found.data, found.len}, rt_str(id.text));
    rt_buffer_release(&found);
    if (status == RAMET_IN_DOUBT) return RAMET_IO;
    return job->claimed ? RAMET_OK : occupied(storage, CLAIM_KEY, err);
}

static ramet_status claim(rt_clone *job, const char *uri, ramet_error *err) {
    ramet_open_options options = {.no_auto_maintain = true};
    ramet_status status = rt_repo_open_as(uri, &job->identity, &options,
                                          rt_bases_config(job->source->bases), &job->dest, err);
    if (status != RAMET_OK) return status;
    if (rt_location_within(job->dest->storage->uri, job->source->storage->uri)) {
        return rt_fail(err, RAMET_INVALID, "%s lies inside the store that is to be cloned",
                       job->dest->storage->uri);
    }
    status = check_empty(job, err);
    if (status == RAMET_OK) status = put_claim(job, err);
    /* Somebody may have made a store there in between. */
    return status == RAMET_OK ? check_empty(job, err) : status;
}

static ramet_status remove_entry(void *context, const rt_entry *entry, ramet_error *err) {
    rt_storage *storage = context;
    return storage->ops->remove(storage, &entry->key, 1, err);
}

/* Takes back its pins and files, as far as it can. */
static void abandon(rt_clone *job) {
    rt_storage *storage = job->dest->storage;
    rt_clone_unpin(job);
    ramet_status status = storage->ops->list(storage, rt_branch_folder(0, job->identity.id).text,
                                             NULL, 0, remove_entry, storage, NULL);
    if (status == RAMET_OK) status = rt_clone_remove_copies(job, NULL);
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
        rt_run *run = NULL;
        status = rt_clone_run(job, table->runs.items[i], &run, err);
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

static ramet_status commit_state(const rt_clone *job, const rt_bases *bases, ramet_error *err) {
    char *message = rt_format("version %" PRIu64 " of store %s", job->state->version,
                              rt_id_format(job->source->bases->own).text);
    if (!message) return rt_no_memory(err);
    ramet_write_options options = {.message = message, .check_version = true};
    rt_write write = {.operation = "clone",
                      .options = &options,
                      .plan = plan_clone,
                      .context = &(first_commit){job, bases}};
    rt_branch *branch = NULL;
    ramet_status status = rt_branch_open(
        job->dest, &(rt_branch_info){job->identity.id, .name = "main"}, NULL, &branch, err);
    if (status == RAMET_OK) status = rt_branch_write(branch, &write, NULL, NULL, err);
    rt_unref(branch);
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

static ramet_status fill(rt_clone *job, char **report, ramet_error *err) {
    rt_bases *bases = NULL;
    ramet_status status = job->deep ? RAMET_OK : rt_clone_pin_source(job, err);
    if (status == RAMET_OK) status = rt_clone_survey(job, err);
    if (status == RAMET_OK) status = rt_clone_bases(job, &bases, err);
    if (status == RAMET_OK && !job->deep) status = rt_clone_pin_upstream(job, bases, err);
    if (status == RAMET_OK) status = rt_clone_copy(job, err);
    if (status == RAMET_OK) status = commit_state(job, bases, err);
    if (status == RAMET_OK) status = make_report(job, report, err);
    rt_unref(bases);
    /* Whatever is in doubt will be taken back. */
    return status == RAMET_IN_DOUBT ? RAMET_IO : status;
}

ramet_status rt_repo_clone(rt_repo *source, const rt_snapshot *state, const char *dest, bool deep,
                           char **report, ramet_error *err) {
    rt_clone job = {.source = source, .state = state, .deep = deep, .identity = rt_identity_new()};
    char *text = NULL;
    rt_json_open(&job.warnings, NULL, '[');
    ramet_status status = rt_capabilities_check(state->needs, true, err);
    if (status == RAMET_OK) status = rt_repo_check_retained(source, state->point, err);
    if (status == RAMET_OK) status = claim(&job, dest, err);
    if (status == RAMET_OK) status = fill(&job, &text, err);
    if (status == RAMET_OK) status = rt_identity_publish(job.dest->storage, &job.identity, err);
    if (status == RAMET_OK) {
        (void)job.dest->storage->ops->remove(job.dest->storage, &CLAIM_KEY, 1, NULL);
    } else if (status == RAMET_IN_DOUBT) {
        rt_error_prefix(err, "the clone is whole if it opens, and keeps its files and pins");
    } else if (job.claimed) {
        abandon(&job);
    }
    if (status == RAMET_OK && report) {
        *report = text;
    } else {
        rt_free(text);
    }
    rt_unref_array(job.pinned.items, job.pinned.count);
    rt_buf_release(&job.warnings);
    rt_free(job.begun);
    rt_map_release(&job.objects);
    rt_map_release(&job.uses);
    rt_unref(job.dest);
    return status;
}
