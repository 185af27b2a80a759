/* The public calls that read and import datasets. */
#include "base/json.h"
#include "exchange/handles.h"
#include "exchange/import/feed.h"
#include "exchange/import/load.h"
#include "format/format.h"

struct ramet_source {
    rt_dataset *dataset;
    rt_import_plan *plan; /* For a new table, once it is made. */
};

ramet_status ramet_source_open(const char *const *paths, size_t count,
                               const ramet_source_options *options, ramet_source **out,
                               ramet_error *err) {
    ramet_source_options given;
    rt_dataset *dataset = NULL;
    ramet_status status = rt_options(options, &given, err);
    if (status == RAMET_OK) status = rt_dataset_open(paths, count, &given, &dataset, err);
    if (status != RAMET_OK) return status;
    ramet_source *source = rt_calloc(1, sizeof *source);
    if (!source) {
        rt_unref(dataset);
        return rt_no_memory(err);
    }
    source->dataset = dataset;
    *out = source;
    return RAMET_OK;
}

void ramet_source_close(ramet_source *source) {
    if (!source) return;
    rt_unref(source->plan);
    rt_unref(source->dataset);
    rt_free(source);
}

static ramet_status plan_alone(ramet_source *source, ramet_error *err) {
    rt_dataset *dataset = source->dataset;
    if (source->plan) return RAMET_OK;
    return rt_import_plan_new(dataset, NULL, NULL, dataset->evolve, &source->plan, err);
}

ramet_status ramet_source_read(ramet_source *source, struct ArrowArrayStream *out,
                               ramet_error *err) {
    rt_stream *stream = NULL;
    ramet_status status = plan_alone(source, err);
    if (status == RAMET_OK) status = rt_import_stream(source->plan, (rt_batching){0}, &stream, err);
    return status == RAMET_OK ? rt_stream_export(stream, out, err) : status;
}

ramet_status ramet_source_check(ramet_source *source, const ramet_import_options *options,
                                ramet_error *err) {
    ramet_import_options given;
    ramet_status status = rt_options(options, &given, err);
    if (status == RAMET_OK) status = plan_alone(source, err);
    return status == RAMET_OK ? rt_import_check_key(source->plan, &given, err) : status;
}

ramet_status ramet_source_notes(ramet_source *source, char **report, ramet_error *err) {
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    json.failed |= rt_notes_report(&source->dataset->notes, &json, err) != RAMET_OK;
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_file_read(const char *path, struct ArrowArrayStream *out, ramet_error *err) {
    if (!path || !out)
        return rt_fail(err, RAMET_INVALID, "reading a file needs a path and a stream to fill");
    rt_file *file;
    ramet_status status = rt_local_file(path, &file, err);
    if (status != RAMET_OK) return status;
    rt_stream *stream;
    status = rt_format_import(file, &stream, err);
    rt_unref(file);
    return status == RAMET_OK ? rt_stream_export(stream, out, err) : status;
}

ramet_status ramet_file_read_with(const char *path, const ramet_source_options *options,
                                  struct ArrowArrayStream *out, ramet_error *err) {
    ramet_source *source = NULL;
    ramet_status status = ramet_source_open(&path, path != NULL, options, &source, err);
    if (status == RAMET_OK) status = ramet_source_read(source, out, err);
    ramet_source_close(source);
    return status;
}

typedef struct {
    const char *name;
    ramet_source *source;
    ramet_import_options options;
    bool evolve;
} importing;

/* Gives NULL if there is no such table. */
static ramet_status find_table(ramet_store *store, const importing *job, const rt_schema **out,
                               ramet_error *err) {
    ramet_table *table = NULL;
    ramet_status status = ramet_table_open(store, job->name, &table, err);
    if (status == RAMET_NOT_FOUND) return RAMET_OK;
    if (status == RAMET_OK && job->options.only_new)
        status = rt_fail(err, RAMET_EXISTS, "table \"%s\" exists already", job->name);
    if (status == RAMET_OK) status = rt_schema_of(table, out, err);
    ramet_table_close(table);
    return status;
}

static ramet_status import(void *context, ramet_store *transaction, ramet_error *err) {
    const importing *job = context;
    rt_dataset *dataset = job->source->dataset;
    const rt_schema *table = NULL;
    rt_import_plan *plan = NULL;
    bool evolve = dataset->evolve || job->evolve;
    const char *store = ramet_store_uri(transaction);
    ramet_status status = find_table(transaction, job, &table, err);
    if (status == RAMET_OK && !table && job->source->plan && evolve == dataset->evolve) {
        plan = rt_ref(job->source->plan);
    } else if (status == RAMET_OK) {
        status = rt_import_plan_new(dataset, table, store, evolve, &plan, err);
    }
    if (status == RAMET_OK)
        status = rt_import_load(transaction, job->name, plan, &job->options, err);
    rt_unref(plan);
    rt_unref(table);
    return status;
}

ramet_status ramet_store_import(ramet_store *store, const char *name, ramet_source *source,
                                const ramet_import_options *import_options,
                                const ramet_write_options *options, ramet_commit *commit,
                                ramet_error *err) {
    importing job = {.name = name, .source = source};
    ramet_write_options write = {0};
    ramet_status status = rt_options(import_options, &job.options, err);
    if (status == RAMET_OK) status = rt_options(options, &write, err);
    job.evolve = write.evolve;
    return status == RAMET_OK ? rt_store_atomically(store, import, &job, options, commit, err)
                              : status;
}
