/* The public call that exports a table: what it writes, and where. */
#include "exchange/export/export.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/json.h"
#include "exchange/handles.h"

ramet_status rt_export_scan(const rt_export *job, const rt_names *columns, rt_stream **out,
                            ramet_error *err) {
    ramet_read_options read = job->read;
    read.columns = columns->items;
    read.column_count = columns->count;
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(job->table, &read, &rows, err);
    return status == RAMET_OK ? rt_stream_import(&rows, out, err) : status;
}

const rt_column_def *rt_export_column(const rt_export *job, const char *name) {
    const rt_column_def *column = NULL;
    return rt_schema_find_field(job->schema, name, RAMET_NOT_FOUND, &column, NULL) == RAMET_OK
               ? column
               : NULL;
}

static const char *extension_of(const char *dest) {
    const char *dot = strrchr(rt_base_name(dest), '.');
    return dot ? dot + 1 : "";
}

static ramet_status choose_format(rt_export *job, ramet_error *err) {
    const char *dest = job->dest ? job->dest : "standard output";
    const char *extension = extension_of(dest);
    int format;
    ramet_status status =
        rt_option_index("format", job->options.format, RAMET_EXPORT_FORMATS, &format, err);
    if (status != RAMET_OK) return status;
    if (format < 0 && !rt_is_word(extension, "media"))
        format = rt_word_index(extension, strlen(extension), RAMET_EXPORT_FORMATS);
    if (format < 0 && rt_is_word(extension, "ndjson")) format = RT_AS_JSONL;
    if (format < 0 && rt_is_word(extension, "feather|ipc")) format = RT_AS_ARROW;
    if (format < 0 && job->options.shard_bytes) format = RT_AS_PARQUET;
    bool of_files = format <= RT_AS_FOLDER || format == RT_AS_MEDIA;
    if ((format < 0 && rt_is_word(extension, "json|gz|zst|zip|txt|xlsx|orc|avro")) ||
        (of_files && !job->dest)) {
        return rt_fail(err, RAMET_BAD_OPTION,
                       "cannot tell what to write to %s; end it in .parquet, .arrow, .jsonl, .csv, "
                       ".tsv or .tar, or pass --format",
                       dest);
    }
    if (job->options.shard_bytes && (of_files || !job->dest))
        return rt_fail(err, RAMET_BAD_OPTION, "--shard-bytes needs a folder, and a format of rows");
    job->how.format = format < 0 ? RT_AS_FOLDER : (rt_output_format)format;
    if (format == RT_AS_ARROW && !job->dest) job->how.format = RT_AS_ARROW_STREAM;
    return RAMET_OK;
}

/* Whether `dest`, or the nearest folder above it that exists, is in the folder `store`. */
static bool is_inside(char *dest, const char *store) {
    char place[PATH_MAX + 1];
    for (; !realpath(dest, place); dest = dirname(dest)) {
        if (strcmp(dest, ".") == 0 || strcmp(dest, "/") == 0) return false;
    }
    stpcpy(place + strlen(place), "/"); /* The store's own folder counts too. */
    return rt_lies_under(place, store);
}

static ramet_status check_dest(rt_export *job, ramet_error *err) {
    const char *store = ramet_store_uri(job->table->store);
    size_t len = strlen(store);
    char *dest = rt_arena_copy(&job->arena, rt_str(job->dest));
    if (!dest) return rt_no_memory(err);
    if (!*dest) return rt_fail(err, RAMET_BAD_OPTION, "the destination is empty");
    bool inside = !rt_path_on_disk(dest)
                      ? strncmp(dest, store, len) == 0 && (!dest[len] || dest[len] == '/')
                      : is_inside(dest, store);
    if (!inside) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "%s is inside the store; export to another place",
                   job->dest);
}

/* Unlike a scan, an export takes the blobs too. */
static ramet_status choose_columns(rt_export *job, ramet_error *err) {
    const rt_schema *schema = job->schema;
    const ramet_read_options *read = &job->read;
    for (size_t i = 0; i < (read->columns ? read->column_count : schema->count); i++) {
        const char *name = read->columns ? read->columns[i] : schema->columns[i].field.name;
        const rt_column_def *column = NULL;
        ramet_status status = rt_schema_find_field(schema, name, RAMET_NOT_FOUND, &column, err);
        if (status != RAMET_OK) return status;
        if (!read->columns && column->hidden) continue;
        if (!rt_vec_push(&job->columns, name)) return rt_no_memory(err);
        if (column->blob && !rt_vec_push(&job->blobs, name)) return rt_no_memory(err);
    }
    if (job->columns.count == 0)
        return rt_fail(err, RAMET_INVALID, "there are no columns to export");
    const char *name = job->options.name_column;
    const rt_column_def *column = schema->key[0];
    ramet_status status =
        name ? rt_schema_find(schema, name, RAMET_NOT_FOUND, &column, err) : RAMET_OK;
    if (status != RAMET_OK || !(name || (schema->key_count == 1 && !column->hidden))) return status;
    job->how.name_column = column->field.name;
    return job->how.format == RT_AS_TAR ? rt_names_add(&job->columns, column->field.name, err)
                                        : RAMET_OK;
}

static ramet_status open_file(rt_export *job, rt_sink **out, ramet_error *err) {
    if (!job->dest) return rt_callback_sink(job->options.write, job->options.context, out, err);
    struct stat existing;
    if (rt_path_on_disk(job->dest) && stat(job->dest, &existing) == 0 &&
        !S_ISREG(existing.st_mode)) {
        return rt_fail(err, RAMET_INVALID, "%s is not a regular file; - stands for standard output",
                       job->dest);
    }
    const char *name = rt_base_name(job->dest);
    const char *folder = rt_copy_chars(&job->arena, job->dest, (size_t)(name - job->dest));
    ramet_status status =
        folder ? rt_outlet_open(folder, job->config, false, &job->outlet, err) : rt_no_memory(err);
    if (status != RAMET_OK) return status;
    return rt_outlet_create(job->outlet, name, (rt_file_traits){.durable = true}, out, err);
}

static ramet_status export_file(rt_export *job, ramet_error *err) {
    rt_stream *rows = NULL;
    rt_sink *sink = NULL;
    ramet_status status = rt_export_scan(job, &job->columns, &rows, err);
    if (status == RAMET_OK) status = open_file(job, &sink, err);
    if (status == RAMET_OK) status = rt_write_stream(&job->how, rows, job->rows, sink, err);
    job->files = 1;
    job->bytes = sink ? sink->size : 0;
    rt_unref(sink);
    rt_unref(rows);
    return status;
}

static bool wants_shards(const rt_export *job) {
    struct stat info;
    const char *dest = job->dest;
    if (!dest) return false;
    if (job->options.shard_bytes || rt_ends_with(dest, "/")) return true;
    if (job->how.format == RT_AS_TAR && !rt_ends_with(dest, ".tar")) return true;
    return !*extension_of(dest) && stat(dest, &info) == 0 && S_ISDIR(info.st_mode);
}

static ramet_status count_rows(rt_export *job, ramet_error *err) {
    ramet_read_options all = job->read;
    all.set_limit = false;
    all.offset = 0;
    ramet_status status = ramet_table_count(job->table, &all, &job->rows, err);
    job->rows -= RT_MIN(job->rows, job->read.offset);
    if (job->read.set_limit) job->rows = RT_MIN(job->rows, job->read.limit);
    return status;
}

static ramet_status run(rt_export *job, const char **layout, ramet_error *err) {
    ramet_status status = job->dest || job->options.write
                              ? choose_format(job, err)
                              : rt_fail(err, RAMET_INVALID, "an export needs a path or a callback");
    if (status == RAMET_OK && job->dest) status = check_dest(job, err);
    if (status == RAMET_OK) status = rt_schema_of(job->table, &job->schema, err);
    if (status == RAMET_OK) status = choose_columns(job, err);
    if (status == RAMET_OK) status = count_rows(job, err);
    if (status != RAMET_OK) return status;
    bool of_files = job->how.format == RT_AS_FOLDER || job->how.format == RT_AS_MEDIA;
    bool sharded = !of_files && wants_shards(job);
    *layout = of_files ? "folder" : sharded ? "shards" : "file";
    return (of_files ? rt_export_folder : sharded ? rt_export_shards : export_file)(job, err);
}

static ramet_status describe(rt_export *job, const char *layout, char **report, ramet_error *err) {
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_string(&json, "layout", layout);
    rt_json_uint(&json, "rows", job->rows);
    rt_json_uint(&json, "files", job->files);
    rt_json_uint(&json, "bytes", job->bytes);
    json.failed |= rt_notes_report(&job->notes, &json, err) != RAMET_OK;
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_table_export(ramet_table *table, const char *dest,
                                const ramet_read_options *read, const ramet_export_options *options,
                                char **report, ramet_error *err) {
    rt_export job = {.dest = dest && rt_path_on_disk(dest) ? rt_path_on_disk(dest) : dest};
    ramet_open_options storage;
    uint64_t samples = 0;
    const char *layout = NULL;
    ramet_status status = rt_options(options, &job.options, err);
    if (status == RAMET_OK)
        status = rt_take_storage(job.options.storage, &storage, &job.config, err);
    if (status == RAMET_OK) status = rt_options(read, &job.read, err);
    job.read.size = sizeof job.read;
    job.how = (rt_writing){
        .guard_formulas = job.options.guard_formulas, .blobs = &job.blobs, .samples = &samples};
    if (status == RAMET_OK) status = ramet_table_freeze(table, &job.table, NULL, err);
    if (status == RAMET_OK) status = run(&job, &layout, err);
    if (status == RAMET_OK && report) status = describe(&job, layout, report, err);
    rt_unref(job.outlet);
    rt_unref(job.config);
    rt_unref(job.schema);
    ramet_table_close(job.table);
    rt_free(job.columns.items);
    rt_free(job.blobs.items);
    rt_free(job.splits.items);
    rt_buf_release(&job.notes.texts);
    rt_arena_release(&job.arena);
    return status;
}
