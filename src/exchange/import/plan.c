#include "exchange/import/plan.h"

#include "base/env.h"
#include "exchange/import/feed.h"

static void destroy(void *object) {
    rt_import_plan *plan = object;
    rt_survey_release(&plan->survey);
    rt_field_release(&plan->schema);
    rt_names *lists[] = {&plan->key, &plan->blobs, &plan->files, &plan->path_columns,
                         &plan->ignored};
    for (size_t i = 0; i < RT_COUNT(lists); i++) rt_free(lists[i]->items);
    rt_arena_release(&plan->arena);
    rt_unref(plan->table);
    rt_unref(plan->dataset);
}

/* The column that a name or a path starts with, or NULL. */
static const rt_field *column_of(const rt_type *type, const char *path) {
    const rt_field *found = rt_field_named(type, path);
    for (size_t i = 0; !found && i < type->child_count; i++) {
        size_t len = strlen(type->children[i].name);
        if (strncmp(path, type->children[i].name, len) == 0 && path[len] == '.')
            found = &type->children[i];
    }
    return found;
}

/* What the options say of a table that exists must be so. */
static ramet_status check_table(const rt_import_plan *plan, ramet_error *err) {
    const rt_schema *table = plan->table;
    const rt_names *key = &plan->dataset->key, *blobs = &plan->dataset->blobs;
    bool same = key->count == table->key_count;
    for (size_t i = 0; same && i < key->count; i++)
        same = strcmp(key->items[i], table->key[i]->field.name) == 0;
    if (key->count > 0 && !same) {
        return rt_fail(err, RAMET_INVALID,
                       "the table exists, and --key differs from its key, which starts with \"%s\"",
                       table->key[0]->field.name);
    }
    for (size_t i = 0; i < blobs->count; i++) {
        const rt_field *column = column_of(table->type, blobs->items[i]);
        if (column ? rt_schema_by_name(table, column->name)->blob : plan->survey.evolve) continue;
        return rt_fail(err, RAMET_INVALID, "the table exists, and has no blob column \"%s\"",
                       blobs->items[i]);
    }
    return RAMET_OK;
}

static ramet_status ignore_unknown_outside(rt_import_plan *plan, ramet_error *err) {
    const rt_inputs *inputs = &plan->dataset->inputs;
    for (size_t i = 0; i < inputs->found.count; i++) {
        const rt_input *input = &inputs->found.items[i];
        for (size_t k = 0; k < input->outside.as.list.count; k++) {
            const char *name = input->outside.as.list.items[k].name;
            if (rt_schema_by_name(plan->table, name) || rt_names_have(&plan->ignored, name))
                continue;
            if (!rt_vec_push(&plan->ignored, name)) return rt_no_memory(err);
            rt_note(plan->survey.notes,
                    "%s: the table has no column \"%s\" for what this path says; --evolve adds it",
                    input->label, name);
        }
    }
    return RAMET_OK;
}

typedef struct {
    rt_survey *survey;
    rt_survey copies[RT_MAX_PIECES];
} surveying;

static ramet_status survey_piece(void *context, size_t index, rt_feed *piece, ramet_error *err) {
    surveying *job = context;
    rt_arena_release(&job->copies[index].arena);
    rt_survey copy;
    ramet_status status = rt_survey_copy(job->survey, &copy) ? RAMET_OK : rt_no_memory(err);
    const ramet_value *row;
    while (status == RAMET_OK && (status = rt_feed_next_raw(piece, &row, err)) == RAMET_OK && row)
        status = rt_survey_add(&copy, piece->reader, row, err);
    job->copies[index] = copy;
    return status;
}

static bool merge_piece(void *context, size_t index) {
    surveying *job = context;
    return rt_survey_merge(job->survey, &job->copies[index]);
}

static ramet_status survey_rows(rt_import_plan *plan, const char *store, ramet_error *err) {
    rt_feed feed = {.plan = plan, .options = plan->dataset->reading};
    feed.options.store = store;
    feed.options.notes = plan->survey.notes;
    surveying *job = rt_calloc(1, sizeof *job);
    if (!job) return rt_no_memory(err);
    job->survey = &plan->survey;
    ramet_status status;
    for (const ramet_value *row;
         (status = rt_feed_next_raw(&feed, &row, err)) == RAMET_OK && row;) {
        status = rt_survey_add(&plan->survey, feed.reader, row, err);
        if (status != RAMET_OK) rt_row_reader_locate(feed.reader, err);
        if (status == RAMET_OK && !feed.reader->unit && feed.rows % 256 == 0)
            status = rt_progress("listing", feed.rows, 0, err);
        if (status != RAMET_OK) break;
        rt_feed_in_pieces(&feed, &(rt_piece_work){survey_piece, merge_piece, job});
    }
    plan->rows = feed.rows;
    rt_feed_close(&feed);
    for (size_t i = 0; i < RT_MAX_PIECES; i++) rt_arena_release(&job->copies[i].arena);
    rt_free(job);
    return status;
}

static ramet_status expect_files(rt_evidence *column, ramet_error *err) {
    if (column->item) column->item->seen |= RT_SEEN_BINARY;
    if (!(column->seen & RT_SEEN_LIST)) column->seen |= RT_SEEN_FILE;
    if (!(column->seen & RT_SEEN_LIST) || !(column->seen & RT_SEEN_FILE)) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "column \"%s\" has both paths and lists of paths",
                   column->name);
}

static ramet_status plan_text(rt_import_plan *plan, const char *store, ramet_error *err) {
    const rt_dataset *dataset = plan->dataset;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < dataset->blobs.count && status == RAMET_OK; i++) {
        const char *name = dataset->blobs.items[i];
        if (rt_dataset_format(dataset) != RT_FROM_TAR &&
            !rt_field_named(dataset->overrides.type, name))
            status = rt_names_add(&plan->path_columns, name, err);
    }
    if (status == RAMET_OK) status = survey_rows(plan, store, err);
    const rt_evidence *root = &plan->survey.root;
    if (status == RAMET_OK && root->fields.count == 0) {
        return rt_fail(err, RAMET_INVALID, "%s has no columns to import",
                       dataset->inputs.found.items->label);
    }
    for (size_t i = 0; i < root->fields.count && status == RAMET_OK; i++) {
        rt_evidence *column = root->fields.items[i];
        if (rt_names_have(&plan->path_columns, column->name)) status = expect_files(column, err);
        if (status != RAMET_OK) break;
        /* A listing on S3 has no times. */
        if (rt_dataset_format(dataset) >= RT_FROM_FOLDER && strcmp(column->name, "mtime") == 0) {
            column->seen |= RT_SEEN_MOMENT;
            column->has_time = column->zoned = true;
        }
        if (column->seen & RT_SEEN_FILE) status = rt_names_add(&plan->files, column->name, err);
        if (status == RAMET_OK && (column->seen & (RT_SEEN_FILE | RT_SEEN_BINARY)))
            status = rt_names_add(&plan->blobs, column->name, err);
        plan->uneven |= column->tally.given < root->tally.given;
    }
    if (status == RAMET_OK) status = rt_survey_decide(&plan->survey, err);
    return status == RAMET_OK ? rt_field_copy(&root->field, &plan->schema, err) : status;
}

static ramet_status require(const rt_import_plan *plan, const char *option, const char *name,
                            ramet_error *err) {
    ramet_status status = rt_require_column(plan->schema.type, name, err);
    if (status != RAMET_OK) rt_error_prefix(err, "--%s", option);
    return status;
}

/* The key of a new table whose user names none. */
static const char *natural_key(const rt_import_plan *plan) {
    rt_input_format format = rt_dataset_format(plan->dataset);
    if (format >= RT_FROM_TAR) return format == RT_FROM_TAR ? "__key__" : "path";
    if (!rt_field_named(plan->schema.type, RT_ID_COLUMN)) return NULL;
    rt_note(plan->survey.notes, "column \"" RT_ID_COLUMN "\" becomes the key; --key sets another");
    return RT_ID_COLUMN;
}

static ramet_status choose_key_and_blobs(rt_import_plan *plan, ramet_error *err) {
    const rt_dataset *dataset = plan->dataset;
    const rt_type *overrides = dataset->overrides.type;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; overrides && i < overrides->child_count && status == RAMET_OK; i++)
        status = require(plan, "schema", overrides->children[i].name, err);
    for (size_t i = 0; i < dataset->key.count && status == RAMET_OK; i++) {
        status = require(plan, "key", dataset->key.items[i], err);
        if (!rt_vec_push(&plan->key, dataset->key.items[i])) status = rt_no_memory(err);
    }
    for (size_t i = 0; i < dataset->blobs.count && status == RAMET_OK; i++) {
        const char *path = dataset->blobs.items[i];
        status = column_of(plan->schema.type, path) ? rt_names_add(&plan->blobs, path, err)
                                                    : require(plan, "blob", path, err);
    }
    if (status != RAMET_OK || plan->table || plan->key.count > 0) return status;
    const char *natural = natural_key(plan);
    return natural ? rt_names_add(&plan->key, natural, err) : RAMET_OK;
}

static ramet_status make_plan(rt_import_plan *plan, const char *store, ramet_error *err) {
    const rt_dataset *dataset = plan->dataset;
    const rt_schema *table = plan->table;
    plan->unwraps_id = table
                           ? strcmp(table->key[0]->field.name, RT_ID_COLUMN) == 0
                           : dataset->key.count == 0 || rt_names_have(&dataset->key, RT_ID_COLUMN);
    ramet_status status = table ? check_table(plan, err) : RAMET_OK;
    if (status == RAMET_OK && table && !plan->survey.evolve)
        status = ignore_unknown_outside(plan, err);
    if (status != RAMET_OK) return status;
    status = rt_is_columnar(rt_dataset_format(dataset)) ? rt_plan_shards(plan, err)
                                                        : plan_text(plan, store, err);
    return status == RAMET_OK ? choose_key_and_blobs(plan, err) : status;
}

ramet_status rt_import_plan_new(rt_dataset *dataset, const rt_schema *table, const char *store,
                                bool evolve, rt_import_plan **out, ramet_error *err) {
    rt_import_plan *plan = rt_object_new(sizeof *plan, destroy);
    if (!plan) return rt_no_memory(err);
    plan->dataset = rt_ref(dataset);
    plan->table = rt_ref(table);
    plan->survey = (rt_survey){.schema = dataset->overrides.type,
                               .table = table ? table->type : NULL,
                               .mark = dataset->mark,
                               .order = dataset->order,
                               .evolve = evolve,
                               .notes = &dataset->notes};
    ramet_status status = make_plan(plan, store, err);
    if (status == RAMET_OK) status = rt_buf_status(&dataset->notes.texts, err);
    if (status == RAMET_OK) *out = rt_ref(plan);
    rt_unref(plan);
    return status;
}
