/* The import command. The input is examined before a store is made, and then the table is made and
 * filled in one transaction. */
#include "commands/call.h"
#include "import/feed.h"

typedef struct {
    cli_call *call;
    cli_source *sources;
    size_t count;
    cli_type *overrides;    /* From --schema, or NULL. */
    cli_names path_columns; /* Those of --blob that name files. */
    ramet_store *transaction;
    ramet_table *table; /* In the transaction. */
} importer;

static bool is_columnar(const cli_source *source) {
    return source->format == CLI_FROM_PARQUET || source->format == CLI_FROM_ARROW;
}

static ramet_status find_sources(importer *im, ramet_error *err) {
    cli_call *call = im->call;
    im->count = call->operands.count - 2;
    im->sources = cli_take(&call->arena, im->count, sizeof *im->sources);
    for (size_t i = 0; i < im->count; i++) {
        cli_source *source = &im->sources[i];
        ramet_status status =
            cli_source_find(cli_operand(call, 2 + i), cli_choice(call, OPT_INPUT_FORMAT, -1),
                            &call->arena, source, err);
        if (status != RAMET_OK) return status;
        if (is_columnar(source) == is_columnar(im->sources) &&
            (source->format >= CLI_FROM_FOLDER) == (im->sources->format >= CLI_FROM_FOLDER))
            continue;
        return cli_fail(err, CLI_USAGE,
                        "%s and %s are different kinds of input; import them one by one",
                        im->sources->label, source->label);
    }
    return RAMET_OK;
}

static bool same_names(const cli_names *a, const cli_names *b) {
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        if (strcmp(a->items[i], b->items[i]) != 0) return false;
    }
    return a->count == b->count;
}

/* Opens the store and the table as far as they exist. */
static ramet_status open_existing(cli_call *call, ramet_error *err) {
    ramet_status status = cli_open_table(call, CLI_WRITE, err);
    const char *branch = cli_value(call, OPT_BRANCH);
    if (status == RAMET_NOT_FOUND && (call->store || !branch || strcmp(branch, "main") == 0))
        return RAMET_OK;
    if (status == RAMET_OK) status = cli_describe_table(call, err);
    if (status != RAMET_OK) return status;
    if (cli_given(call, OPT_KEY) && !same_names(&call->options[OPT_KEY], &call->key)) {
        return cli_fail(
            err, RAMET_INVALID,
            "the table exists, and --key differs from its key, which starts with \"%s\"",
            call->key.items[0]);
    }
    const cli_names *blobs = &call->options[OPT_BLOB];
    for (size_t i = 0; i < blobs->count; i++) {
        if (cli_is_blob(call, blobs->items[i])) continue;
        return cli_fail(err, RAMET_INVALID, "the table exists, and has no blob column \"%s\"",
                        blobs->items[i]);
    }
    return RAMET_OK;
}

static ramet_status require_columns(const cli_call *call, cli_option_id id, const cli_type *schema,
                                    ramet_error *err) {
    for (size_t i = 0; i < call->options[id].count; i++) {
        ramet_status status = cli_type_require(schema, call->options[id].items[i], err);
        if (status == RAMET_OK) continue;
        cli_prefix(err, "--%s", cli_options[id].name);
        return status;
    }
    return RAMET_OK;
}

/* What a new table gets if --key says nothing. */
static const char *natural_key(const importer *im) {
    cli_input_format format = im->sources->format;
    return format >= CLI_FROM_FOLDER ? "path" : format == CLI_FROM_TAR ? "__key__" : NULL;
}

static ramet_status create_table(importer *im, const cli_type *schema, const cli_names *blob_names,
                                 ramet_error *err) {
    cli_call *call = im->call;
    ramet_blob_column *blobs = cli_take(&call->arena, blob_names->count, sizeof *blobs);
    for (size_t i = 0; i < blob_names->count; i++) blobs[i].column = blob_names->items[i];
    const char *fallback = natural_key(im);
    bool has_key = cli_given(call, OPT_KEY);
    ramet_table_options options = {.size = sizeof options,
                                   .key = has_key ? call->options[OPT_KEY].items : &fallback,
                                   .key_count =
                                       has_key ? call->options[OPT_KEY].count : fallback != NULL,
                                   .blobs = blobs,
                                   .blob_count = blob_names->count,
                                   .format = (ramet_format)cli_choice(call, OPT_SEGMENTS, 0)};
    return ramet_store_create_table(im->transaction, cli_operand(call, 1), schema, &options, NULL,
                                    NULL, err);
}

/* Starts the transaction, and makes the store and the table if they are new. */
static ramet_status begin(importer *im, const cli_type *schema, const cli_names *blobs,
                          ramet_error *err) {
    cli_call *call = im->call;
    ramet_write_options options = cli_write_options(call);
    ramet_status status = require_columns(call, OPT_KEY, schema, err);
    if (status == RAMET_OK) status = require_columns(call, OPT_BLOB, schema, err);
    if (status == RAMET_OK && !call->store) status = cli_open_store(call, CLI_CREATE, err);
    if (status == RAMET_OK)
        status = ramet_store_begin(call->store, &options, &im->transaction, err);
    if (status == RAMET_OK && !call->table) status = create_table(im, schema, blobs, err);
    return status == RAMET_OK
               ? ramet_table_open(im->transaction, cli_operand(call, 1), &im->table, err)
               : status;
}

/* `label` is that of the input, or NULL if there are several. */
static ramet_status write_rows(importer *im, struct ArrowArrayStream *rows, const char *label,
                               ramet_error *err) {
    ramet_write_mode mode = cli_given(im->call, OPT_UPSERT) ? RAMET_UPSERT : RAMET_INSERT;
    ramet_status status = ramet_table_write(im->table, mode, rows, NULL, NULL, err);
    if (status == RAMET_EXISTS) {
        ramet_error cause = *err;
        cli_set_error(err, "%s (--upsert lets the last row of a key win)", cause.message);
    }
    if (status != RAMET_OK && label) cli_prefix(err, "%s", label);
    return status;
}

static ramet_status write_feed(importer *im, cli_feed *feed, cli_type *schema,
                               const cli_shape *shape, ramet_error *err) {
    struct ArrowArrayStream rows;
    ramet_status status = cli_feed_stream(feed, schema, shape, &rows, err);
    if (status == RAMET_OK)
        status = write_rows(im, &rows, feed->source_count == 1 ? feed->sources->label : NULL, err);
    if (feed->status == RAMET_OK) return status;
    *err = feed->error;
    return feed->status;
}

static cli_feed new_feed(importer *im, const cli_source *sources, size_t count) {
    return (cli_feed){.sources = sources,
                      .source_count = count,
                      .path_columns = &im->path_columns,
                      .allowed = &im->call->options[OPT_ALLOW_EXTERNAL]};
}

/* ---- Parquet and Arrow, which bring their types ---- */

static ramet_status open_columnar(const cli_source *source, struct ArrowArrayStream *rows,
                                  cli_type *schema, ramet_error *err) {
    ramet_status status = ramet_file_read(source->path, rows, err);
    if (status != RAMET_OK || rows->get_schema(rows, schema) == 0) return status;
    return cli_fail(err, RAMET_INVALID, "%s: %s", source->label, rows->get_last_error(rows));
}

static ramet_status load_columnar(importer *im, const cli_source *source,
                                  struct ArrowArrayStream *rows, const cli_type *schema,
                                  ramet_error *err) {
    cli_call *call = im->call;
    cli_type *stored = cli_type_with_children(&call->arena, schema);
    cli_type *sent = cli_type_with_children(&call->arena, schema);
    cli_names_free(&im->path_columns);
    for (int64_t i = 0; i < schema->n_children; i++) {
        const cli_type *column = schema->children[i];
        if (!cli_names_has(&call->options[OPT_BLOB], column->name) || !cli_type_is_text(column))
            continue;
        cli_names_add(&im->path_columns, column->name);
        stored->children[i] = cli_type_new(&call->arena, "Z", column->name, 0);
        sent->children[i] = cli_file_type(&call->arena, column->name);
    }
    ramet_status status = im->table ? RAMET_OK : begin(im, stored, &call->options[OPT_BLOB], err);
    if (status != RAMET_OK) return status;
    if (im->path_columns.count == 0) return write_rows(im, rows, source->label, err);
    cli_feed feed = new_feed(im, source, 1);
    status = write_feed(im, &feed, sent, NULL, err);
    cli_feed_close(&feed);
    return status;
}

static ramet_status import_columnar(importer *im, ramet_error *err) {
    if (im->overrides)
        return cli_fail(
            err, CLI_USAGE,
            "Parquet and Arrow files bring their own types, so --schema does not apply");
    ramet_status status = RAMET_OK;
    /* The first round only sees that every file opens. */
    for (size_t i = 0; status == RAMET_OK && i < 2 * im->count; i++) {
        const cli_source *source = &im->sources[i % im->count];
        struct ArrowArrayStream rows = {0};
        cli_type schema = {0};
        status = open_columnar(source, &rows, &schema, err);
        if (status == RAMET_OK && i >= im->count)
            status = load_columnar(im, source, &rows, &schema, err);
        if (rows.release) rows.release(&rows);
        cli_type_release(&schema);
    }
    return status;
}

/* ---- Everything else, whose types are inferred ---- */

static ramet_status reader_options(const cli_call *call, cli_reader_options *out,
                                   ramet_error *err) {
    const char *delimiter = cli_value(call, OPT_DELIMITER);
    if (delimiter && cli_word_index(delimiter, strlen(delimiter), "tab|\\t") >= 0) delimiter = "\t";
    if (delimiter &&
        (strlen(delimiter) != 1 || strchr("\"\r\n", *delimiter) || (*delimiter & 0x80))) {
        return cli_fail(err, CLI_USAGE, "--delimiter takes one ASCII character, or the word tab");
    }
    *out = (cli_reader_options){.delimiter = delimiter ? *delimiter : '\0',
                                .set_header = cli_given(call, OPT_HEADER),
                                .header_line = cli_natural(call, OPT_HEADER),
                                .encoding = cli_value(call, OPT_ENCODING),
                                .follow_links = cli_given(call, OPT_FOLLOW_LINKS),
                                .store = cli_operand(call, 0)};
    return RAMET_OK;
}

static ramet_status load_surveyed(importer *im, cli_feed *feed, const cli_shape *root,
                                  ramet_error *err) {
    cli_call *call = im->call;
    ramet_status status = RAMET_OK;
    for (int64_t i = 0; status == RAMET_OK && im->overrides && i < im->overrides->n_children; i++) {
        status = cli_type_require(root->type, im->overrides->children[i]->name, err);
        if (status != RAMET_OK) cli_prefix(err, "--schema");
    }
    cli_type *sent = cli_type_with_children(&call->arena, root->type);
    cli_names blobs = {0};
    for (size_t i = 0; i < root->field_count; i++) {
        const cli_shape *column = root->fields[i];
        bool of_files =
            (column->seen & CLI_SEEN_FILE) || cli_names_has(&im->path_columns, column->name);
        if (of_files) {
            root->type->children[i] = cli_type_new(&call->arena, "Z", column->name, 0);
            sent->children[i] = cli_file_type(&call->arena, column->name);
        }
        if (of_files || (column->seen & CLI_SEEN_BINARY) ||
            cli_names_has(&call->options[OPT_BLOB], column->name)) {
            cli_names_add(&blobs, column->name);
        }
    }
    if (status == RAMET_OK) status = begin(im, root->type, &blobs, err);
    cli_names_free(&blobs);
    return status == RAMET_OK ? write_feed(im, feed, sent, root, err) : status;
}

static ramet_status import_inferred(importer *im, ramet_error *err) {
    cli_call *call = im->call;
    const cli_names *blobs = &call->options[OPT_BLOB];
    for (size_t i = 0; im->sources->format != CLI_FROM_TAR && i < blobs->count; i++) {
        if (!cli_type_child(im->overrides, blobs->items[i]))
            cli_names_add(&im->path_columns, blobs->items[i]);
    }
    cli_feed feed = new_feed(im, im->sources, im->count);
    cli_survey survey = {.schema = im->overrides,
                         .table = call->table ? &call->schema : NULL,
                         .mark = cli_choice(call, OPT_DECIMAL, -1),
                         .order = cli_choice(call, OPT_DATES, -1)};
    ramet_status status = reader_options(call, &feed.options, err);
    if (status == RAMET_OK) status = cli_feed_survey(&feed, &survey, err);
    if (status == RAMET_OK && survey.root.field_count == 0) {
        status = cli_fail(err, RAMET_INVALID, "%s has no columns to import", im->sources->label);
    }
    if (status == RAMET_OK) status = cli_survey_decide(&survey, err);
    if (status == RAMET_OK) status = load_surveyed(im, &feed, &survey.root, err);
    cli_feed_close(&feed);
    cli_survey_free(&survey);
    return status;
}

static ramet_status prepare(importer *im, ramet_error *err) {
    cli_call *call = im->call;
    cli_text types = {0};
    for (size_t i = 0; i < call->options[OPT_SCHEMA].count; i++)
        cli_addf(&types, "%s%s", i ? "," : "", call->options[OPT_SCHEMA].items[i]);
    ramet_status status = cli_given(call, OPT_SCHEMA)
                              ? cli_parse_schema(cli_str(&types), &call->arena, &im->overrides, err)
                              : RAMET_OK;
    cli_text_free(&types);
    if (status == RAMET_OK) status = open_existing(call, err);
    if (status == RAMET_OK) status = find_sources(im, err);
    if (status != RAMET_OK || !cli_given(call, OPT_UPSERT)) return status;
    bool keyed = call->table ? cli_type_child(&call->schema, call->key.items[0]) != NULL
                             : cli_given(call, OPT_KEY) || natural_key(im);
    return keyed
               ? RAMET_OK
               : cli_fail(err, CLI_USAGE, "--upsert needs a table with a key; make it with --key");
}

ramet_status cli_import(cli_call *call, ramet_error *err) {
    importer im = {.call = call};
    ramet_commit commit = {0};
    ramet_status status = prepare(&im, err);
    if (status == RAMET_OK)
        status = (is_columnar(im.sources) ? import_columnar : import_inferred)(&im, err);
    if (status == RAMET_OK) status = cli_check_interrupt(err);
    if (status == RAMET_OK) status = ramet_store_commit(im.transaction, &commit, err);
    ramet_table_close(im.table);
    ramet_store_close(im.transaction);
    cli_names_free(&im.path_columns);
    return cli_finish_commit(call, status, &commit, "Imported", err);
}
