/* The course of a verification, and the list of what it has to check. */
#include "maintain/verify/verify.h"

#include "log/read.h"
#include "log/summary.h"
#include "maintain/verify/job.h"
#include "state/payloads.h"

/* The three lists share one map, so a name starts with the letter of its list. */
static uint64_t *enlist(rt_verify *job, char list, const void *id, bool *added) {
    uint8_t name[1 + sizeof(rt_id)] = {(uint8_t)list};
    memcpy(name + 1, id, sizeof(rt_id));
    return rt_map_insert(&job->listed, (rt_bytes){name, sizeof name}, added);
}

typedef struct {
    rt_verify *job;
    const rt_bases *bases;
    const rt_schema *schema;
    const rt_segment *segment;
} listing;

static ramet_status list_blob_columns(const listing *from, rt_listed_file *file, ramet_error *err) {
    const rt_segment *segment = from->segment;
    for (size_t i = 0; i < from->schema->count; i++) {
        const rt_column_def *column = &from->schema->columns[i];
        size_t place;
        if (!column->blob ||
            !rt_segment_relies_on(segment, file->ref->id, column->id, 0, segment->rows)) {
            continue;
        }
        if (!rt_segment_file_has(file->data, column->id, &place)) {
            return rt_fail(err, RAMET_CORRUPT, "the log describes %s in two ways",
                           rt_file_path_of(file->ref->kind, file->ref->id).text);
        }
        if (!file->blobs[place]) file->blobs[place] = rt_ref(segment);
    }
    return RAMET_OK;
}

static ramet_status list_file(void *context, const rt_file_ref *ref, ramet_error *err) {
    const listing *from = context;
    rt_verify *job = from->job;
    bool added;
    uint64_t *index = enlist(job, 'f', &ref->id, &added);
    if (!index) return rt_no_memory(err);
    if (added) {
        rt_listed_file file = {.ref = ref, .segment = from->segment, .bases = from->bases};
        for (size_t i = 0; i < from->segment->file_count; i++) {
            if (ref == &from->segment->files[i].file) file.data = &from->segment->files[i];
        }
        file.blobs = rt_arena_alloc(&job->arena, file.data ? file.data->column_count : 1,
                                    sizeof *file.blobs);
        *index = job->files.count;
        if (!file.blobs || !rt_vec_push(&job->files, file)) return rt_no_memory(err);
        rt_ref(file.segment);
        rt_ref(file.bases);
    }
    return list_blob_columns(from, &job->files.items[*index], err);
}

static ramet_status list_payload(void *context, const rt_descriptor *blob, uint64_t row,
                                 ramet_error *err) {
    (void)row;
    const listing *from = context;
    rt_verify *job = from->job;
    rt_digest name = rt_verify_payload_name(blob);
    bool added;
    if (!enlist(job, 'p', &name, &added)) return rt_no_memory(err);
    if (!added) return RAMET_OK;
    rt_descriptor copy = *blob;
    copy.path.data = (const uint8_t *)rt_arena_copy(&job->arena, blob->path);
    copy.data = (rt_bytes){0};
    bool stored =
        copy.path.data &&
        rt_vec_push(&job->logged, (rt_listed_payload){copy, .bases = rt_ref(from->bases)});
    return stored ? RAMET_OK : rt_no_memory(err);
}

static ramet_status list_run(listing *from, const rt_run *run, ramet_error *err) {
    if (run->logged) return rt_run_each_object(from->bases, run, list_payload, from, err);
    bool added;
    /* A segment is listed again for each key index that it has had. */
    const rt_id parts[] = {run->segment->id, run->segment->keys.sidecar.file.id};
    rt_digest name = rt_hash128(parts, sizeof parts);
    if (!enlist(from->job, 's', &name, &added) ||
        (added &&
         !rt_vec_push(&from->job->segments, (rt_listed_segment){rt_ref(run), rt_ref(from->schema),
                                                                rt_ref(from->bases)}))) {
        return rt_no_memory(err);
    }
    from->segment = run->segment;
    return rt_segment_each_file(run->segment, list_file, from, err);
}

static bool had_rows(const rt_table *before, size_t index, const rt_run *run) {
    const rt_run *old = before && index < before->runs.count ? before->runs.items[index] : NULL;
    return old && old->segment == run->segment && old->logged == run->logged;
}

static ramet_status list_state(rt_verify *job, const rt_snapshot *state,
                               const rt_snapshot *previous, ramet_error *err) {
    ramet_status status = rt_capabilities_check(state->needs, false, err);
    for (size_t t = 0; t < state->tables.count; t++) {
        const rt_table *table = rt_tables_at(&state->tables, t);
        const rt_table *before =
            previous ? rt_snapshot_table(previous, table->schema->table_id) : NULL;
        if (before && before->schema != table->schema) before = NULL;
        listing from = {job, state->bases, table->schema, NULL};
        for (size_t r = 0; table != before && r < table->runs.count && status == RAMET_OK; r++) {
            if (!had_rows(before, r, table->runs.items[r])) {
                status = list_run(&from, table->runs.items[r], err);
            }
        }
    }
    return status;
}

static ramet_status count_record(void *context, const rt_log_record *record,
                                 const rt_log_cursor *after, bool *stop, ramet_error *err) {
    (void)record, (void)after, (void)stop, (void)err;
    ((rt_verify *)context)->counts.records++;
    return RAMET_OK;
}

/* Reads all that is left of the store's log, which starts at a checkpoint once it has been cut. */
static ramet_status read_catalog(rt_verify *job, const rt_identity *identity, ramet_error *err) {
    rt_storage *storage = job->repo->storage;
    rt_refs *start = NULL;
    rt_log *log = NULL;
    ramet_status status = rt_refs_first(identity->id, 0, &start, err);
    if (status == RAMET_OK) status = rt_log_open(storage, "refs/", true, &log, err);
    while (status == RAMET_OK) {
        rt_log_cursor cursor = *rt_refs_cursor(start);
        status = rt_log_read(log, &cursor, UINT64_MAX, count_record, job, NULL, err);
        if (status != RAMET_EXPIRED) break;
        status = rt_summary_skip(storage, identity, &start, err);
    }
    rt_unref(log);
    rt_unref(start);
    return status;
}

/* Opening skips what the summary covers, and passes over a summary that is damaged. */
static ramet_status check_catalog(rt_verify *job, ramet_error *err) {
    rt_identity identity = {.id = rt_catalog_store_id(job->repo->catalog)};
    rt_buffer summary = {0};
    rt_refs *summed = NULL;
    ramet_status status = rt_summary_get(job->repo->storage, &summary, err);
    if (status == RAMET_OK) status = rt_summary_decode(&summary, &identity, &summed, err);
    if (status == RAMET_OK && summary.len && summed->position == 0) {
        status = rt_verify_history_problem(job, "refs/summary", "refs/summary is damaged", err);
    }
    if (status == RAMET_OK) status = read_catalog(job, &identity, err);
    rt_unref(summed);
    rt_buffer_release(&summary);
    return rt_is_damage(status) ? rt_verify_history_problem(job, "refs/", err->message, err)
                                : status;
}

static int forward_credentials(void *context, ramet_credentials *out) {
    const rt_storage_config *config = context;
    return config->credentials(config->credentials_context, out);
}

static void release_config(void *config) { rt_unref(config); }

static ramet_status reopen(const rt_repo *repo, rt_repo **out, ramet_error *err) {
    const rt_storage_config *given = rt_bases_config(repo->bases);
    ramet_open_options options = {.read_only = true, .memory_bytes = repo->memory_bytes};
    if (given) {
        options.storage_options = (const char *const *)given->options;
        options.credentials = given->credentials ? forward_credentials : NULL;
        options.credentials_context = rt_ref(given);
        options.credentials_release = release_config;
    }
    rt_storage_config *config = NULL;
    ramet_status status = rt_storage_config_new(&options, &config, err);
    if (status == RAMET_OK) status = rt_repo_open(repo->storage->uri, &options, config, out, err);
    rt_unref(config);
    return status;
}

static ramet_status check_store(rt_verify *job, const rt_repo *repo, ramet_error *err) {
    ramet_status status = reopen(repo, &job->repo, err);
    if (rt_is_damage(status)) {
        const char *file = strstr(err->message, "ramet.json") ? "ramet.json" : "refs/";
        return rt_verify_history_problem(job, file, err->message, err);
    }
    if (status == RAMET_OK) status = check_catalog(job, err);
    if (status == RAMET_OK) status = rt_verify_walk(job, true, list_state, err);
    if (status == RAMET_OK) status = rt_verify_listed(job, err);
    if (status == RAMET_OK) status = rt_verify_published(job, err);
    if (status != RAMET_OK || job->problems.count == 0) return status;
    return rt_verify_walk(job, false, rt_verify_judge, err);
}

static void release_job(rt_verify *job) {
    for (size_t i = 0; i < job->files.count; i++) {
        const rt_listed_file *file = &job->files.items[i];
        for (size_t j = 0; file->data && j < file->data->column_count; j++) {
            rt_unref(file->blobs[j]);
        }
        rt_unref(file->segment);
        rt_unref(file->bases);
    }
    for (size_t i = 0; i < job->segments.count; i++) {
        rt_unref(job->segments.items[i].run);
        rt_unref(job->segments.items[i].schema);
        rt_unref(job->segments.items[i].bases);
    }
    for (size_t i = 0; i < job->logged.count; i++) rt_unref(job->logged.items[i].bases);
    for (size_t i = 0; i < job->problems.count; i++) rt_unref(job->problems.items[i].state);
    for (size_t i = 0; i < job->verdicts.count; i++) rt_free(job->verdicts.items[i].intact.items);
    rt_free(job->files.items);
    rt_free(job->segments.items);
    rt_free(job->logged.items);
    rt_free(job->problems.items);
    rt_free(job->verdicts.items);
    rt_free(job->marks.items);
    rt_unref_array(job->fork_states.items, job->fork_states.count);
    rt_map_release(&job->forks);
    rt_map_release(&job->listed);
    rt_map_release(&job->problem_of);
    rt_map_release(&job->marks_of);
    rt_map_release(&job->payloads);
    rt_arena_release(&job->arena);
    rt_lock_destroy(&job->lock);
    rt_unref(job->walked);
    rt_unref(job->refs);
    rt_unref(job->repo);
}

ramet_status rt_repo_verify(rt_repo *repo, rt_id branch, char **report, ramet_error *err) {
    ramet_error unwanted;
    if (!err) err = &unwanted; /* The messages of failures go into the report. */
    rt_verify job = {.allowed = repo->bases};
    rt_lock_init(&job.lock, NULL);
    ramet_status status = check_store(&job, repo, err);
    if (status == RAMET_OK) status = rt_verify_report(&job, branch, report, err);
    release_job(&job);
    return status;
}

ramet_status rt_verify_runs(rt_repo *repo, const rt_listed_segment *runs, size_t count,
                            size_t trusted, ramet_error *err) {
    ramet_error cause;
    rt_verify job = {.repo = rt_ref(repo), .skips_payloads = true};
    rt_lock_init(&job.lock, NULL);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        status =
            list_run(&(listing){&job, runs[i].bases, runs[i].schema, NULL}, runs[i].run, &cause);
        if (i >= trusted) continue;
        job.trusted_files = job.files.count;
        job.trusted_segments = job.segments.count;
    }
    if (status == RAMET_OK) status = rt_verify_listed(&job, &cause);
    if (status != RAMET_OK) {
        rt_error_set(err, "%s", cause.message);
    } else if (job.problems.count > 0) {
        status = rt_fail(err, RAMET_CORRUPT, "%s: %s", job.problems.items[0].file,
                         job.problems.items[0].message);
    }
    release_job(&job);
    return status;
}
