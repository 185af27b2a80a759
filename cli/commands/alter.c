/* The commands that change a table's columns, or drop it. */
#include "commands/call.h"

static ramet_status add_column(cli_call *call, ramet_table *table, const struct ArrowSchema *field,
                               ramet_error *err) {
    const char *text = cli_value(call, OPT_DEFAULT);
    const ramet_blob_column blob = {.column = field->name};
    ramet_value *value = NULL;
    ramet_status status = text ? ramet_value_parse(text, field, &value, err) : RAMET_OK;
    if (status != RAMET_OK) cli_prefix(err, "--default");
    if (status == RAMET_OK) {
        status = ramet_table_add_column(
            table, field, value, cli_given(call, OPT_AS_BLOB) ? &blob : NULL, NULL, NULL, err);
    }
    ramet_value_free(value);
    return status;
}

/* For --add and --widen. */
static ramet_status set_types(cli_call *call, ramet_table *table, cli_option_id id,
                              ramet_error *err) {
    if (!cli_given(call, id)) return RAMET_OK;
    struct ArrowSchema types = {0};
    ramet_status status = ramet_schema_parse(cli_joined(call, id), &types, err);
    if (status != RAMET_OK) cli_prefix(err, "--%s", cli_options[id].name);
    for (int64_t i = 0; status == RAMET_OK && i < types.n_children; i++) {
        const struct ArrowSchema *field = types.children[i];
        status = id == OPT_ADD
                     ? add_column(call, table, field, err)
                     : ramet_table_widen_column(table, field->name, field, NULL, NULL, err);
    }
    cli_type_release(&types);
    return status;
}

static ramet_status rename_columns(cli_call *call, ramet_table *table, ramet_error *err) {
    const cli_names *pairs = &call->options[OPT_RENAME];
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < pairs->count; i++) {
        const char *pair = pairs->items[i], *equals = strrchr(pair, '=');
        if (!equals) return cli_fail(err, CLI_USAGE, "--rename takes OLD=NEW, not \"%s\"", pair);
        const char *old = cli_copy(&call->arena, pair, (size_t)(equals - pair));
        status = ramet_table_rename_column(table, old, equals + 1, NULL, NULL, err);
    }
    return status;
}

static ramet_status change(cli_call *call, ramet_store *transaction, ramet_error *err) {
    const char *name = cli_operand(call, 1), *new_name = cli_value(call, OPT_NAME);
    const cli_names *dropped = &call->options[OPT_DROP];
    ramet_status status = ramet_table_open(transaction, name, &call->table, err);
    for (size_t i = 0; status == RAMET_OK && i < dropped->count; i++)
        status = ramet_table_drop_column(call->table, dropped->items[i], NULL, NULL, err);
    if (status == RAMET_OK) status = rename_columns(call, call->table, err);
    if (status == RAMET_OK) status = set_types(call, call->table, OPT_WIDEN, err);
    if (status == RAMET_OK) status = set_types(call, call->table, OPT_ADD, err);
    if (status != RAMET_OK || !new_name) return status;
    return ramet_store_rename_table(transaction, name, new_name, NULL, NULL, err);
}

ramet_status cli_alter(cli_call *call, ramet_error *err) {
    bool adds = cli_given(call, OPT_ADD);
    if (!adds && (cli_given(call, OPT_DEFAULT) || cli_given(call, OPT_AS_BLOB)))
        return cli_fail(err, CLI_USAGE, "--default and --blob go with --add");
    if (!adds && !cli_given(call, OPT_DROP) && !cli_given(call, OPT_RENAME) &&
        !cli_given(call, OPT_WIDEN) && !cli_given(call, OPT_NAME)) {
        return cli_fail(err, CLI_USAGE, "alter needs --add, --drop, --rename, --widen or --name");
    }
    ramet_write_options options = cli_write_options(call);
    ramet_store *transaction = NULL;
    ramet_commit commit = {0};
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    if (status == RAMET_OK) status = ramet_store_begin(call->store, &options, &transaction, err);
    if (status == RAMET_OK) status = change(call, transaction, err);
    if (status == RAMET_OK) status = ramet_store_commit(transaction, &commit, err);
    ramet_store_close(transaction);
    return cli_finish_commit(call, status, &commit, NULL, err);
}

ramet_status cli_drop(cli_call *call, ramet_error *err) {
    ramet_write_options options = cli_write_options(call);
    ramet_commit commit = {0};
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    if (status == RAMET_OK)
        status = ramet_store_drop_table(call->store, cli_operand(call, 1), &options, &commit, err);
    return cli_finish_commit(call, status, &commit, NULL, err);
}
