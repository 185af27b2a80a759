/* The import command. The input is examined before a store is made. */
#include "commands/call.h"

static ramet_status open_source(cli_call *call, ramet_source **out, ramet_error *err) {
    ramet_open_options storage;
    ramet_status status = cli_storage_options(call, &storage, err);
    if (status != RAMET_OK) return status;
    const cli_names *key = &call->options[OPT_KEY], *blobs = &call->options[OPT_BLOB];
    ramet_source_options options = {.size = sizeof options,
                                    .format = cli_value(call, OPT_INPUT_FORMAT),
                                    .key = key->items,
                                    .key_count = key->count,
                                    .blobs = blobs->items,
                                    .blob_count = blobs->count,
                                    .schema = cli_joined(call, OPT_SCHEMA),
                                    .delimiter = cli_value(call, OPT_DELIMITER),
                                    .quote = cli_value(call, OPT_QUOTE),
                                    .escape = cli_value(call, OPT_ESCAPE),
                                    .decimal = cli_value(call, OPT_DECIMAL),
                                    .dates = cli_value(call, OPT_DATES),
                                    .encoding = cli_value(call, OPT_ENCODING),
                                    .set_header = cli_given(call, OPT_HEADER),
                                    .header_line = cli_natural(call, OPT_HEADER),
                                    .follow_links = cli_given(call, OPT_FOLLOW_LINKS),
                                    .label_folders = cli_given(call, OPT_LABEL_FOLDERS),
                                    .evolve = cli_given(call, OPT_EVOLVE),
                                    .plain_files = true,
                                    .storage = &storage};
    return ramet_source_open(call->operands.items + 2, call->operands.count - 2, &options, out,
                             err);
}

static void print_notes(ramet_source *source) {
    char *text = NULL;
    json_t *report = NULL;
    ramet_error ignored;
    if (source && ramet_source_notes(source, &text, NULL) == RAMET_OK &&
        cli_report_parse(text, &report, &ignored) == RAMET_OK) {
        cli_report_notes(report, "notes");
    }
    json_decref(report);
}

/* Leaves `call->store` empty if there is none yet. */
static ramet_status open_existing(cli_call *call, ramet_error *err) {
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    const char *branch = cli_value(call, OPT_BRANCH);
    return status == RAMET_NOT_FOUND && (!branch || strcmp(branch, "main") == 0) ? RAMET_OK
                                                                                 : status;
}

ramet_status cli_import(cli_call *call, ramet_error *err) {
    const ramet_table_options table = {.size = sizeof table,
                                       .format = (ramet_format)cli_choice(call, OPT_SEGMENTS, 0)};
    const ramet_selection scope = {.size = sizeof scope, .where = cli_value(call, OPT_WHERE)};
    bool upserts = cli_given(call, OPT_UPSERT), skips = cli_given(call, OPT_SKIP_EXISTING);
    const ramet_import_options options = {.size = sizeof options,
                                          .mode = upserts ? RAMET_UPSERT
                                                  : skips ? RAMET_INSERT_NEW
                                                          : RAMET_INSERT,
                                          .sync = cli_given(call, OPT_SYNC),
                                          .scope = &scope,
                                          .table = &table};
    if (upserts + skips + options.sync > 1)
        return cli_fail(err, CLI_USAGE, "give only one of --upsert, --skip-existing and --sync");
    if (scope.where && !options.sync) return cli_fail(err, CLI_USAGE, "--where goes with --sync");
    ramet_write_options write = cli_write_options(call);
    ramet_source *source = NULL;
    ramet_commit commit = {0};
    ramet_status status = open_existing(call, err);
    if (status == RAMET_OK) status = open_source(call, &source, err);
    if (status == RAMET_OK && !call->store) {
        status = ramet_source_check(source, &options, err);
        print_notes(source);
        if (status == RAMET_OK) status = cli_open_store(call, CLI_CREATE, err);
    }
    if (status == RAMET_OK) {
        status = ramet_store_import(call->store, cli_operand(call, 1), source, &options, &write,
                                    &commit, err);
    }
    print_notes(source);
    ramet_source_close(source);
    return cli_finish_commit(call, status, &commit,
                             options.sync ? "Added, changed or deleted" : "Imported", err);
}
