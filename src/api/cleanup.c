/* Freeing space, and accounting for it. */
#include "maintain/cleanup/cleanup.h"

#include "api/handles.h"
#include "base/json.h"
#include "maintain/cleanup/du.h"
#include "maintain/cleanup/spare.h"
#include "maintain/rewrite/compact.h"
#include "maintain/rewrite/repack.h"

static ramet_status read_retention(const ramet_cleanup_options *given, rt_retention *out,
                                   ramet_error *err) {
    ramet_cleanup_options options;
    ramet_status status = rt_options(given, &options, err);
    if (status != RAMET_OK) return status;
    *out = RT_DEFAULT_RETENTION;
    if (options.set_older_than) out->older_than_us = options.older_than_us;
    if (options.set_grace) out->grace_us = options.grace_us;
    out->dry_run = options.dry_run;
    if ((!options.set_older_than || out->older_than_us >= 0) && out->grace_us >= 0) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "%s cannot be negative",
                   out->grace_us < 0 ? "grace" : "older_than");
}

static void add_count(rt_file_count *sum, rt_file_count more) {
    sum->files += more.files;
    sum->bytes += more.bytes;
}

static ramet_status report_cleanup(rt_cleanup_counts counts, bool dry_run, char **report,
                                   ramet_error *err) {
    static const char *const NAMES[] = {
        [RT_STORED_PAYLOAD] = "payloads", [RT_STORED_SEGMENT] = "segments",
        [RT_STORED_SIDECAR] = "sidecars", [RT_STORED_TEMPORARY] = "temporary",
        [RT_STORED_LOG] = "logs",         [RT_STORED_CHECKPOINT] = "checkpoints"};
    add_count(&counts.removed[RT_STORED_CHECKPOINT], counts.removed[RT_STORED_PART]);
    add_count(&counts.removed[RT_STORED_CHECKPOINT], counts.removed[RT_STORED_TRAIL]);
    add_count(&counts.removed[RT_STORED_LOG], counts.removed[RT_STORED_FIXTURE]);
    rt_file_count total = {0};
    for (size_t i = 0; i < RT_COUNT(NAMES); i++) add_count(&total, counts.removed[i]);
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_bool(&json, "dry_run", dry_run);
    rt_json_uint(&json, "versions_expired", counts.versions_expired);
    rt_json_uint(&json, "files_removed", total.files);
    rt_json_uint(&json, "bytes_removed", total.bytes);
    rt_json_uint(&json, "files_written", counts.written.files);
    rt_json_uint(&json, "bytes_written", counts.written.bytes);
    rt_json_open(&json, "kinds", '[');
    for (size_t i = 0; i < RT_COUNT(NAMES); i++) {
        rt_json_open(&json, NULL, '{');
        rt_json_string(&json, "kind", NAMES[i]);
        rt_json_uint(&json, "files", counts.removed[i].files);
        rt_json_uint(&json, "bytes", counts.removed[i].bytes);
        rt_json_close(&json, '}');
    }
    rt_json_close(&json, ']');
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_store_cleanup(ramet_store *store, const ramet_cleanup_options *options,
                                 char **report, ramet_error *err) {
    rt_retention retention;
    ramet_status status = read_retention(options, &retention, err);
    if (status != RAMET_OK) return status;
    if (!retention.dry_run) status = rt_store_check_writable(store, true, err);
    if (status != RAMET_OK) return status;
    rt_cleanup_counts counts = {0};
    rt_maintainer_pause(store->maintainer);
    status = rt_cleanup(store->branch->repo, retention, &counts, err);
    rt_maintainer_resume(store->maintainer);
    return status == RAMET_OK ? report_cleanup(counts, retention.dry_run, report, err) : status;
}

ramet_status ramet_store_set_retention(ramet_store *store, int64_t older_than_us,
                                       ramet_error *err) {
    bool on = older_than_us != RAMET_NO_RETENTION;
    if (on && older_than_us < 0)
        return rt_fail(err, RAMET_INVALID, "a retention cannot be negative");
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status != RAMET_OK) return status;
    rt_schedule schedule = {.on = on, .older_than_us = on ? older_than_us : 0};
    bool changed;
    rt_spare spare;
    err = rt_spare_start(&spare, store->branch->repo, err);
    do {
        status = rt_catalog_schedule(store->branch->repo->catalog, schedule, NULL, &changed, err);
    } while (rt_spare_retry(&spare, status));
    return status;
}

ramet_status ramet_store_retention(ramet_store *store, int64_t *older_than_us, ramet_error *err) {
    rt_refs *refs = NULL;
    ramet_status status = rt_catalog_read(store->branch->repo->catalog, true, &refs, err);
    if (status == RAMET_OK)
        *older_than_us = refs->schedule.on ? refs->schedule.older_than_us : RAMET_NO_RETENTION;
    rt_unref(refs);
    return status;
}

ramet_status ramet_store_du(ramet_store *store, char **report, ramet_error *err) {
    return rt_du(store->branch->repo, report, err);
}

static ramet_status repack(ramet_store *store, bool full, char **report, ramet_error *err) {
    ramet_status status = rt_store_check_writable(store, true, err);
    if (status != RAMET_OK) return status;
    rt_repack_counts counts = {0};
    rt_maintainer_pause(store->maintainer);
    status = rt_branch_repack(store->branch, full, &counts, err);
    if (status == RAMET_OK) status = rt_branch_checkpoint(store->branch, 0, err);
    rt_maintainer_resume(store->maintainer);
    if (status != RAMET_OK) return status;
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_uint(&json, "packs_rewritten", counts.packs);
    rt_json_uint(&json, "segments_updated", counts.segments);
    rt_json_uint(&json, "bytes_moved", counts.bytes_moved);
    rt_json_uint(&json, "bytes_released", counts.bytes_released);
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_store_repack(ramet_store *store, char **report, ramet_error *err) {
    return repack(store, false, report, err);
}

ramet_status ramet_store_repack_full(ramet_store *store, char **report, ramet_error *err) {
    return repack(store, true, report, err);
}
