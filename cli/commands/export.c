/* The export command. */
#include "commands/call.h"
#include "show/rows.h"

static void confirm(cli_call *call, json_t *report, const char *dest) {
    cli_report_notes(report, "notes");
    const char *layout = cli_member_text(report, "layout");
    long long rows = cli_member_integer(report, "rows"),
              files = cli_member_integer(report, "files");
    long long bytes = cli_member_integer(report, "bytes");
    cli_text size = {0};
    cli_add_size(&size, (uint64_t)bytes);
    if (strcmp(layout, "file") == 0) {
        cli_confirm(call, json_pack("{sI}", "rows", rows), "Exported %lld row%s to %s.", rows,
                    cli_plural((uint64_t)rows), dest);
    } else if (strcmp(layout, "folder") == 0) {
        cli_confirm(call, json_pack("{sIsI}", "files", files, "bytes", bytes),
                    "Exported %lld file%s (%s) to %s.", files, cli_plural((uint64_t)files),
                    cli_str(&size), dest);
    } else {
        cli_confirm(call, json_pack("{sIsIsI}", "rows", rows, "files", files, "bytes", bytes),
                    "Exported %lld row%s in %lld shard%s (%s) to %s.", rows,
                    cli_plural((uint64_t)rows), files, cli_plural((uint64_t)files), cli_str(&size),
                    dest);
    }
    cli_text_free(&size);
}

ramet_status cli_export(cli_call *call, ramet_error *err) {
    const char *dest = strcmp(cli_operand(call, 2), "-") == 0 ? NULL : cli_operand(call, 2);
    ramet_open_options storage;
    ramet_export_options options = {.size = sizeof options,
                                    .format = cli_value(call, OPT_EXPORT_FORMAT),
                                    .name_column = cli_value(call, OPT_NAME_COLUMN),
                                    .guard_formulas = cli_given(call, OPT_GUARD_FORMULAS),
                                    .storage = &storage};
    ramet_status status = cli_size(call, OPT_SHARD_BYTES, &options.shard_bytes, err);
    if (status == RAMET_OK) status = cli_storage_options(call, &storage, err);
    if (status == RAMET_OK && !dest) status = cli_export_to(&call->out, &options, err);
    if (status == RAMET_OK) status = cli_open_table(call, CLI_READ, err);
    if (status != RAMET_OK) return status;
    ramet_read_options read = cli_read_options(call);
    char *text = NULL;
    json_t *report = NULL;
    status = ramet_table_export(call->table, dest, &read, &options, dest ? &text : NULL, err);
    if (!dest) return cli_exported(&call->out, status, err);
    if (status == RAMET_OK) status = cli_report_parse(text, &report, err);
    if (status == RAMET_OK) confirm(call, report, dest);
    json_decref(report);
    return status;
}
