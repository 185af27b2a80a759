/* Reading changes: those between two versions, and those of one row. */
#include "diff/diff.h"

#include "api/handles.h"
#include "diff/history.h"
#include "diff/review.h"
#include "merge/merge.h"

typedef struct {
    ramet_read_options options;
    rt_repo *repo;
    ramet_diff_options diff;
    rt_snapshot *from;      /* For a diff. */
    const ramet_value *key; /* For a history. */
    struct ArrowArrayStream *out;
    char **report; /* Without `out`, the changes are counted. */
} reading;

static ramet_status copy_options(const ramet_read_options *given, ramet_read_options *options,
                                 ramet_error *err) {
    ramet_status status = rt_options(given, options, err);
    if (status != RAMET_OK) return status;
    if (options->where || options->set_limit || options->offset || options->parts) {
        return rt_fail(err, RAMET_INVALID, "a diff or a history takes no option but the columns");
    }
    return RAMET_OK;
}

static ramet_status read_diff(void *context, const rt_snapshot *snapshot, const rt_table *table,
                              ramet_error *err) {
    const reading *job = context;
    rt_snapshot *start = job->diff.from_base ? NULL : rt_ref(job->from);
    ramet_status status =
        start ? RAMET_OK : rt_merge_base(job->repo, snapshot, job->from, &start, err);
    if (status != RAMET_OK) return status;
    const rt_table *from = rt_snapshot_table(start, table->schema->table_id);
    rt_bases *bases = NULL;
    rt_stream *changes = NULL;
    status = rt_bases_union(snapshot->bases, start->bases, &bases, err);
    if (status == RAMET_OK && !job->out) {
        status = rt_table_diff_stat(bases, from, table, job->report, err);
    } else if (status == RAMET_OK) {
        status = (job->diff.old ? rt_table_review : rt_table_diff)(bases, from, table,
                                                                   &job->options, &changes, err);
    }
    rt_unref(bases);
    rt_unref(start);
    return changes ? rt_stream_export(changes, job->out, err) : status;
}

static ramet_status run_diff(ramet_table *table, const char *ref, const ramet_diff_options *diff,
                             reading *job, ramet_error *err) {
    job->repo = table->store->branch->repo;
    ramet_status status = rt_options(diff, &job->diff, err);
    if (status == RAMET_OK && job->diff.from_base && rt_store_is_uncommitted(table->store))
        return rt_fail(err, RAMET_INVALID, "a transaction that has written has no merge base");
    if (status == RAMET_OK) status = rt_store_resolve(table->store, ref, &job->from, NULL, err);
    if (status == RAMET_OK) status = rt_table_read(table, read_diff, job, err);
    rt_unref(job->from);
    return status;
}

ramet_status ramet_table_diff_with(ramet_table *table, const char *ref,
                                   const ramet_diff_options *diff,
                                   const ramet_read_options *options, struct ArrowArrayStream *out,
                                   ramet_error *err) {
    reading job = {.out = out};
    ramet_status status = copy_options(options, &job.options, err);
    return status == RAMET_OK ? run_diff(table, ref, diff, &job, err) : status;
}

ramet_status ramet_table_diff(ramet_table *table, const char *ref,
                              const ramet_read_options *options, struct ArrowArrayStream *out,
                              ramet_error *err) {
    return ramet_table_diff_with(table, ref, NULL, options, out, err);
}

ramet_status ramet_table_diff_stat(ramet_table *table, const char *ref,
                                   const ramet_diff_options *diff, char **report,
                                   ramet_error *err) {
    return run_diff(table, ref, diff, &(reading){.report = report}, err);
}

static ramet_status read_history(void *context, const rt_snapshot *snapshot, const rt_table *table,
                                 ramet_error *err) {
    const reading *job = context;
    rt_stream *changes = NULL;
    ramet_status status =
        rt_table_history(job->repo, snapshot, table, job->key, &job->options, &changes, err);
    return status == RAMET_OK ? rt_stream_export(changes, job->out, err) : status;
}

ramet_status ramet_table_history(ramet_table *table, const ramet_value *key,
                                 const ramet_read_options *options, struct ArrowArrayStream *out,
                                 ramet_error *err) {
    if (!key) return rt_fail(err, RAMET_INVALID, "the key is missing");
    reading job = {.repo = table->store->branch->repo, .key = key, .out = out};
    ramet_status status = copy_options(options, &job.options, err);
    return status == RAMET_OK ? rt_table_read(table, read_history, &job, err) : status;
}
