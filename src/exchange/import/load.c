#include "exchange/import/load.h"

#include "arrow/unite.h"
#include "arrow/value.h"
#include "base/env.h"
#include "exchange/handles.h"
#include "exchange/import/feed.h"

enum { WINDOW_ROWS = 1 << 17, WINDOW_BYTES = 32 << 20 };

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
    bool is_blob = false;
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
    const char *store; /* It may have been made since the plan was. */
    ramet_write_mode mode;
    bool input_failed; /* So the message names its place already. */
} loading;

static ramet_status write_batches(loading *job, ramet_error *err) {
    rt_stream *stream = NULL;
    struct ArrowArrayStream rows;
    rt_batching how = {
        .files = RT_FILES_BY_NAME, .store = job->store, .failed = &job->input_failed};
    ramet_status status = rt_import_stream(job->plan, how, &stream, err);
    if (status == RAMET_OK) status = rt_stream_export(stream, &rows, err);
    return status == RAMET_OK ? ramet_table_write(job->table, job->mode, &rows, NULL, NULL, err)
                              : status;
}

/* Rows that are written together. */
typedef struct {
    RT_VEC(ramet_value) rows;
    rt_arena arena;
    size_t bytes;
} window;

static ramet_status take_file(rt_arena *arena, ramet_value *cell, ramet_error *err) {
    const rt_place *place = cell->as.bytes.data;
    if (!place->storage && !place->partial) {
        *cell = (ramet_value){RAMET_VALUE_FILE, cell->name,
                              .as.bytes = {place->path, strlen(place->path)}};
        return RAMET_OK;
    }
    void *bytes = rt_arena_alloc(arena, place->size, 1);
    *cell = (ramet_value){RAMET_VALUE_BINARY, cell->name, .as.bytes = {bytes, place->size}};
    return bytes ? rt_place_read(place, bytes, err) : rt_no_memory(err);
}

static size_t count_values(const ramet_value *value) {
    size_t count = 1;
    bool nested = value->kind >= RAMET_VALUE_LIST && value->kind <= RAMET_VALUE_MAP;
    for (size_t i = 0; nested && i < value->as.list.count; i++)
        count += count_values(&value->as.list.items[i]);
    return count;
}

static ramet_status keep_row(window *kept, rt_feed *feed, ramet_error *err) {
    ramet_value *cells = (ramet_value *)feed->row.as.list.items, copy;
    size_t count = feed->row.as.list.count;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        if (cells[i].kind == RT_VALUE_PLACE) status = take_file(&feed->arena, &cells[i], err);
    }
    if (status == RAMET_OK) status = rt_value_copy(&feed->row, &kept->arena, &copy, err);
    if (status != RAMET_OK) return status;
    kept->bytes += rt_value_bytes(&copy) + count_values(&copy) * 2 * sizeof copy;
    return rt_vec_push(&kept->rows, copy) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status fill_window(window *kept, rt_feed *feed, bool *ended, ramet_error *err) {
    kept->rows.count = kept->bytes = 0;
    rt_arena_release(&kept->arena);
    while (kept->rows.count < WINDOW_ROWS && kept->bytes < WINDOW_BYTES) {
        const ramet_value *row;
        ramet_status status = rt_feed_next(feed, &row, err);
        *ended = !row;
        if (status != RAMET_OK || *ended) return status;
        status = keep_row(kept, feed, err);
        if (status == RAMET_OK) continue;
        rt_row_reader_locate(feed->reader, err);
        return status;
    }
    return rt_progress("importing", feed->rows, feed->plan->rows, err);
}

/* A batch cannot tell a null from a cell that was left out, so such rows go as they are. */
static ramet_status write_single_rows(loading *job, ramet_error *err) {
    rt_feed feed = {.plan = job->plan, .options = job->plan->dataset->reading};
    feed.options.store = job->store;
    window kept = {0};
    ramet_status status = RAMET_OK;
    for (bool ended = false; !ended && status == RAMET_OK;) {
        uint64_t first = feed.rows;
        status = fill_window(&kept, &feed, &ended, err);
        job->input_failed = status != RAMET_OK;
        if (status != RAMET_OK || kept.rows.count == 0) break;
        status = ramet_table_write_rows(job->table, job->mode, kept.rows.items, kept.rows.count,
                                        NULL, NULL, err);
        if (status != RAMET_OK && first > 0) rt_error_prefix(err, "after %" PRIu64 " rows", first);
    }
    rt_free(kept.rows.items);
    rt_arena_release(&kept.arena);
    rt_feed_close(&feed);
    return status;
}

/* Whether a cell that a row lacks is anything but a null: an old value, or a default. */
static bool absence_matters(const loading *job) {
    const rt_import_plan *plan = job->plan;
    bool matters = job->mode == RAMET_UPSERT;
    for (size_t i = 0; plan->table && i < plan->table->count; i++) {
        const rt_column_def *column = &plan->table->columns[i];
        matters |= (column->fallback || column->hidden) &&
                   rt_field_named(plan->schema.type, column->field.name);
    }
    return matters && plan->uneven;
}

static ramet_status write_all(loading *job, ramet_error *err) {
    ramet_status status = (absence_matters(job) ? write_single_rows : write_batches)(job, err);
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
    if (keyed || options->mode == RAMET_INSERT) return RAMET_OK;
    return rt_fail(err, RAMET_BAD_OPTION, "--upsert needs a table with a key; make it with --key");
}

ramet_status rt_import_load(ramet_store *transaction, const char *name, const rt_import_plan *plan,
                            const ramet_import_options *options, ramet_error *err) {
    loading job = {.plan = plan, .store = ramet_store_uri(transaction), .mode = options->mode};
    ramet_status status = rt_import_check_key(plan, options, err);
    if (status == RAMET_OK && !plan->table)
        status = create_table(transaction, name, plan, options->table, err);
    if (status == RAMET_OK) status = ramet_table_open(transaction, name, &job.table, err);
    if (status == RAMET_OK && plan->table) status = grow_table(job.table, plan, err);
    if (status == RAMET_OK) status = write_all(&job, err);
    ramet_table_close(job.table);
    return status == RAMET_OK ? rt_progress("committing", 0, 0, err) : status;
}
