#include "exchange/import/load.h"

#include "arrow/unite.h"
#include "base/env.h"
#include "exchange/handles.h"
#include "exchange/import/windows.h"

/* ---- The table ---- */

static bool has_blob(const ramet_table_options *options, const char *path) {
    for (size_t i = 0; i < options->blob_count; i++) {
        const char *given = options->blobs[i].column;
        size_t len = given ? strlen(given) : 0;
        if (given && strncmp(path, given, len) == 0 && (!path[len] || path[len] == '.'))
            return true;
    }
    return false;
}

static ramet_status create_table(ramet_store *store, const char *name, const rt_import_plan *plan,
                                 const ramet_table_options *given, ramet_error *err) {
    ramet_table_options options;
    ramet_status status = rt_options(given, &options, err);
    if (status != RAMET_OK) return status;
    ramet_blob_column *blobs = rt_calloc(options.blob_count + plan->blobs.count, sizeof *blobs);
    if (!blobs) return rt_no_memory(err);
    rt_copy(blobs, options.blobs, options.blob_count * sizeof *blobs);
    options.size = sizeof options;
    options.blobs = blobs;
    /* Backwards, since the user's own come last, and may name a whole struct. */
    for (size_t i = plan->blobs.count; i-- > 0;) {
        if (!has_blob(&options, plan->blobs.items[i]))
            blobs[options.blob_count++].column = plan->blobs.items[i];
    }
    if (options.key_count == 0) {
        options.key = plan->key.items;
        options.key_count = plan->key.count;
    }
    struct ArrowSchema schema = {0};
    status = rt_field_export(&plan->schema, &schema, err);
    if (status == RAMET_OK)
        status = ramet_store_create_table(store, name, &schema, &options, NULL, NULL, err);
    if (schema.release) schema.release(&schema);
    rt_free(blobs);
    return status;
}

static ramet_status add_column(ramet_table *table, const rt_import_plan *plan, rt_field field,
                               ramet_error *err) {
    const ramet_blob_column blob = {.column = field.name};
    const ramet_table_options named = {.blobs = &blob, .blob_count = 1};
    bool is_blob = false; /* Of a struct, all binary fields are then blobs. */
    for (size_t i = 0; i < plan->blobs.count; i++)
        is_blob |= has_blob(&named, plan->blobs.items[i]);
    field.nullable = true;
    struct ArrowSchema schema;
    ramet_status status = rt_field_export(&field, &schema, err);
    if (status != RAMET_OK) return status;
    status = ramet_table_add_column(table, &schema, NULL, is_blob ? &blob : NULL, NULL, NULL, err);
    schema.release(&schema);
    return status;
}

static ramet_status widen_column(ramet_table *table, const rt_field *stored, const rt_field *given,
                                 ramet_error *err) {
    rt_field grown = {0};
    struct ArrowSchema schema = {0};
    ramet_status status = rt_field_grow(stored, given, &grown, err);
    if (status == RAMET_OK && !rt_type_equal(grown.type, stored->type))
        status = rt_field_export(&grown, &schema, err);
    if (schema.release) {
        status = ramet_table_widen_column(table, stored->name, &schema, NULL, NULL, err);
        schema.release(&schema);
    }
    rt_field_release(&grown);
    return status;
}

/* Without --evolve, a plan differs from the table only where that has no type yet, and where
 * --schema says how to read a column. */
static ramet_status grow_table(ramet_table *table, const rt_import_plan *plan, ramet_error *err) {
    const rt_type *type = plan->schema.type;
    bool evolve = plan->survey.evolve;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < type->child_count && status == RAMET_OK; i++) {
        const rt_field *field = &type->children[i];
        const rt_column_def *stored = rt_schema_by_name(plan->table, field->name);
        if (!stored && evolve) status = add_column(table, plan, *field, err);
        if (stored && (evolve || !rt_field_named(plan->survey.schema, field->name)))
            status = widen_column(table, &stored->field, field, err);
    }
    return status;
}

/* ---- The rows ---- */

typedef struct {
    ramet_table *table;
    const rt_import_plan *plan;
    const ramet_import_options *options;
    const char *store; /* It may have been made since the plan was. */
    bool input_failed; /* So the message names its place already. */
} loading;

/* With `only`, they have just those columns. */
static ramet_status write_batches(loading *job, const rt_names *only, ramet_error *err) {
    const ramet_import_options *options = job->options;
    rt_stream *stream = NULL;
    struct ArrowArrayStream rows;
    rt_batching how = {RT_FILES_BY_NAME, job->store, only, &job->input_failed};
    ramet_status status = rt_import_stream(job->plan, how, &stream, err);
    if (status == RAMET_OK) status = rt_stream_export(stream, &rows, err);
    if (status != RAMET_OK) return status;
    if (options->sync) return ramet_table_sync(job->table, &rows, options->scope, NULL, NULL, err);
    return ramet_table_write(job->table, options->mode, &rows, NULL, NULL, err);
}

/* Whether the table may have some of the folder's files, which then need no reading. */
static bool revisits_folder(const loading *job) {
    return job->plan->table && rt_dataset_format(job->plan->dataset) >= RT_FROM_FOLDER &&
           (job->options->sync || job->options->mode == RAMET_INSERT_NEW);
}

/* A sync deletes nothing unless the window is `whole`, and holds all the rows. */
static ramet_status write_window(loading *job, rt_row_window *window, bool whole,
                                 ramet_error *err) {
    const ramet_import_options *options = job->options;
    const ramet_value *rows = window->rows.items;
    size_t count = window->rows.count;
    ramet_status status = RAMET_OK;
    if (revisits_folder(job))
        status =
            rt_row_window_drop_known(window, job->table, job->plan->table, !options->sync, err);
    if (status == RAMET_OK) status = rt_row_window_take_files(window, err);
    if (status != RAMET_OK) return status;
    if (!options->sync)
        return ramet_table_write_rows(job->table, options->mode, rows, count, NULL, NULL, err);
    const ramet_selection none = {.size = sizeof none, .keys = &(ramet_value){0}};
    return ramet_table_sync_rows(job->table, rows, count, whole ? options->scope : &none, NULL,
                                 NULL, err);
}

/* The last step of a sync in windows deletes the rows whose keys none of them had. */
static ramet_status sync_keys(loading *job, ramet_error *err) {
    const rt_schema *schema = NULL;
    const char *key[RT_MAX_KEY_COLUMNS];
    ramet_status status = rt_schema_of(job->table, &schema, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < schema->key_count; i++) key[i] = schema->key[i]->field.name;
    status = write_batches(job, &(rt_names){key, schema->key_count, schema->key_count}, err);
    rt_unref(schema);
    return status;
}

static ramet_status write_windows(loading *job, ramet_error *err) {
    rt_feed feed = {.plan = job->plan, .options = job->plan->dataset->reading};
    feed.options.store = job->store;
    rt_row_window window = {0};
    ramet_status status = RAMET_OK;
    uint64_t first = 0;
    while (!window.last && status == RAMET_OK) {
        first = feed.rows;
        status = rt_row_window_fill(&window, &feed, err);
        job->input_failed = status != RAMET_OK;
        if (status != RAMET_OK) break;
        status = write_window(job, &window, first == 0 && window.last, err);
        if (status != RAMET_OK && first > 0) rt_error_prefix(err, "after %" PRIu64 " rows", first);
    }
    rt_row_window_release(&window);
    rt_feed_close(&feed);
    return status == RAMET_OK && job->options->sync && first > 0 ? sync_keys(job, err) : status;
}

/* Whether a cell that a row lacks is anything but a null: an old value, or a default. */
static bool absence_matters(const loading *job) {
    const rt_import_plan *plan = job->plan;
    bool matters = job->options->mode == RAMET_UPSERT || job->options->sync;
    for (size_t i = 0; plan->table && i < plan->table->count; i++) {
        const rt_column_def *column = &plan->table->columns[i];
        matters |= (column->fallback || column->hidden) &&
                   rt_field_named(plan->schema.type, column->field.name);
    }
    return matters && plan->uneven;
}

static ramet_status write_all(loading *job, ramet_error *err) {
    ramet_status status = absence_matters(job) || revisits_folder(job)
                              ? write_windows(job, err)
                              : write_batches(job, NULL, err);
    if (status == RAMET_OK || job->input_failed) return status;
    const rt_inputs *inputs = &job->plan->dataset->inputs;
    if (status == RAMET_EXISTS) rt_error_append(err, " (--upsert lets the last row of a key win)");
    if (inputs->found.count == 1) rt_error_prefix(err, "%s", inputs->found.items->label);
    return status;
}

ramet_status rt_import_check_key(const rt_import_plan *plan, const ramet_import_options *options,
                                 ramet_error *err) {
    bool keyed = plan->table ? !plan->table->key[0]->hidden
                             : plan->key.count > 0 || (options->table && options->table->key_count);
    if (keyed || (options->mode == RAMET_INSERT && !options->sync)) return RAMET_OK;
    const char *mode = options->sync                   ? "sync"
                       : options->mode == RAMET_UPSERT ? "upsert"
                                                       : "skip-existing";
    return rt_fail(err, RAMET_BAD_OPTION, "--%s needs a table with a key; make it with --key",
                   mode);
}

ramet_status rt_import_load(ramet_store *transaction, const char *name, const rt_import_plan *plan,
                            const ramet_import_options *options, ramet_error *err) {
    loading job = {.plan = plan, .options = options, .store = ramet_store_uri(transaction)};
    ramet_status status = rt_import_check_key(plan, options, err);
    if (status == RAMET_OK && !plan->table)
        status = create_table(transaction, name, plan, options->table, err);
    if (status == RAMET_OK) status = ramet_table_open(transaction, name, &job.table, err);
    if (status == RAMET_OK && plan->table) status = grow_table(job.table, plan, err);
    if (status == RAMET_OK) status = write_all(&job, err);
    ramet_table_close(job.table);
    return status == RAMET_OK ? rt_progress("committing", 0, 0, err) : status;
}
