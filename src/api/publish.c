/* Publishing tables as Iceberg. */
#include "api/handles.h"
#include "base/json.h"
#include "maintain/cleanup/spare.h"
#include "maintain/rewrite/compact.h"
#include "publish/publication.h"

enum { MAX_ATTEMPTS = 32 };

static ramet_status new_job(ramet_table *table, const ramet_publish_options *options,
                            ramet_publication **out, ramet_error *err) {
    rt_branch *branch = table->store->branch;
    rt_snapshot *state = NULL;
    const rt_table *found = NULL;
    ramet_status status = rt_store_committed(table->store, NULL, &state, NULL, err);
    if (status == RAMET_OK) status = rt_snapshot_get(state, table->id, &found, err);
    if (status == RAMET_OK)
        status = rt_publication_new(branch->repo, state, found, branch->name, options, out, err);
    rt_unref(state);
    return status;
}

/* Has the table itself rewrite what would otherwise be copied. What a race spoils is copied. */
static ramet_status compact_first(ramet_table *table, const ramet_publish_options *options,
                                  rt_rewrite_counts *counts, ramet_error *err) {
    ramet_store *store = table->store;
    ramet_publication *job = NULL;
    rt_maintainer_pause(store->maintainer);
    ramet_status status = new_job(table, options, &job, err);
    if (status == RAMET_OK) status = rt_capabilities_check(job->state->needs, true, err);
    if (status == RAMET_OK) status = rt_parts_survey(&job->parts, err);
    for (size_t i = 0; status == RAMET_OK && i < job->parts.list.count; i++) {
        const rt_part *part = &job->parts.list.items[i];
        const rt_run *run = part->runs[0];
        if (part->data.name || (run->segment && !rt_outline_takes_rewrite(&job->outline, run)))
            continue;
        status = rt_branch_rewrite_runs(store->branch, job->state, job->parts.table, part->runs,
                                        part->run_count, counts, err);
        if (status == RAMET_CONFLICT) status = RAMET_OK;
    }
    rt_unref(job);
    rt_maintainer_resume(store->maintainer);
    if (counts->segments_removed > 0) rt_maintainer_index(store->maintainer);
    return status == RAMET_EXPIRED ? RAMET_OK : status;
}

ramet_status ramet_table_publish(ramet_table *table, const ramet_publish_options *options,
                                 ramet_publication **out, char **plan, ramet_error *err) {
    ramet_store *store = table->store;
    bool is_head = !store->fixed && !store->transaction;
    ramet_publish_options own;
    rt_rewrite_counts counts = {0};
    ramet_publication *job = NULL;
    ramet_status status = rt_options(options, &own, err);
    if (status == RAMET_OK) status = rt_repo_check_writable(store->branch->repo, err);
    if (status == RAMET_OK && is_head) status = compact_first(table, &own, &counts, err);
    for (int attempt = 1; status == RAMET_OK && !job; attempt++) {
        status = new_job(table, &own, &job, err);
        if (status == RAMET_OK) status = rt_publication_begin(job, &own, is_head, err);
        /* A cleanup has overtaken the head that was read, before it could be pinned. */
        if (status != RAMET_EXPIRED || !is_head || attempt == MAX_ATTEMPTS || !job || job->refs)
            continue;
        rt_unref(job);
        job = NULL;
        status = RAMET_OK;
    }
    if (status == RAMET_OK) status = rt_publication_plan(job, store->branch->name, plan, err);
    if (status == RAMET_OK) {
        job->bytes_written += counts.bytes_written;
        *out = rt_ref(job);
    }
    rt_unref(job);
    return status;
}

ramet_status ramet_publication_add(ramet_publication *publication, const char *name,
                                   const void *data, size_t len, ramet_error *err) {
    if (!name || !data || len == 0)
        return rt_fail(err, RAMET_INVALID, "a manifest needs a name and some bytes");
    return rt_publication_add(publication, name, (rt_bytes){data, len}, err);
}

/* For a failure after the pins have changed. */
static ramet_status half_done(ramet_status status, const char *what, ramet_error *err) {
    if (status == RAMET_OK || status == RAMET_CANCELLED) return status;
    rt_error_prefix(err, "%s", what);
    return RAMET_IN_DOUBT;
}

static ramet_status report_commit(const ramet_publication *publication, char **report,
                                  ramet_error *err) {
    rt_buf location = {0};
    rt_site_locate(&publication->site, publication->pin.sequence, &location);
    rt_buf json = {.failed = location.failed};
    rt_json_open(&json, NULL, '{');
    rt_json_text(&json, "metadata", rt_buf_bytes(&location));
    rt_json_uint(&json, "bytes_written", publication->bytes_written);
    rt_json_close(&json, '}');
    rt_buf_release(&location);
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_publication_commit(ramet_publication *publication, const char *metadata,
                                      char **report, ramet_error *err) {
    if (!metadata) return rt_fail(err, RAMET_INVALID, "the metadata is missing");
    ramet_status status = rt_publication_commit(publication, rt_str(metadata), err);
    if (status != RAMET_OK) return status;
    status = rt_publication_show(publication, rt_str(metadata), err);
    if (status == RAMET_OK) status = report_commit(publication, report, err);
    return half_done(status, "readers may not see the new snapshot until you publish again", err);
}

ramet_status ramet_publication_trim(ramet_publication *publication, ramet_error *err) {
    if (!publication->committed)
        return rt_fail(err, RAMET_INVALID, "the snapshot is not committed");
    return half_done(rt_publication_trim(publication, err),
                     "the snapshot is published, but older ones may stay until the next", err);
}

void ramet_publication_close(ramet_publication *publication) { rt_unref(publication); }

ramet_status ramet_store_unpublish(ramet_store *store, const char *table, const char *location,
                                   char **report, ramet_error *err) {
    if (!table && !location) return rt_fail(err, RAMET_INVALID, "give a table or a location");
    rt_repo *repo = store->branch->repo;
    rt_site site = {0};
    rt_swept swept = {0};
    size_t pins = 0;
    ramet_status status = rt_repo_check_writable(repo, err);
    if (status == RAMET_OK)
        status = rt_site_open(repo, location, store->branch->name, table, &site, err);
    if (status == RAMET_OK) {
        rt_spare spare;
        ramet_error *cause = rt_spare_start(&spare, repo, err);
        do {
            status = rt_unpublish(repo, &site, &pins, &swept, cause);
        } while (rt_spare_retry(&spare, status));
    }
    if (status == RAMET_OK) {
        rt_buf json = {0};
        rt_json_open(&json, NULL, '{');
        rt_json_string(&json, "location", site.uri);
        rt_json_uint(&json, "snapshots", pins);
        rt_json_uint(&json, "files_removed", swept.files);
        rt_json_uint(&json, "bytes_removed", swept.bytes);
        rt_json_close(&json, '}');
        status = rt_json_finish(&json, report, err);
    }
    rt_site_release(&site);
    return pins ? half_done(status, "the publication has ended, but files may be left", err)
                : status;
}
