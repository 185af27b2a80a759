/* The command erase. */
#include "commands/call.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static ramet_status list_erasures(cli_call *call, ramet_error *err) {
    char *report = NULL;
    ramet_status status = cli_given(call, OPT_WHERE)
                              ? cli_fail(err, CLI_USAGE, "erase --where needs a TABLE")
                              : cli_open_store(call, CLI_READ, err);
    if (status == RAMET_OK) status = ramet_store_erasures(call->store, &report, err);
    return status == RAMET_OK ? cli_print_report(call, report, err) : status;
}

/* A filter needs no table in the head: the table may have been dropped. */
static ramet_status select_rows(cli_call *call, cli_access access, ramet_selection *out,
                                ramet_error *err) {
    *out = (ramet_selection){.size = sizeof *out, .where = cli_value(call, OPT_WHERE)};
    if ((call->operands.count > 2) == (out->where != NULL))
        return cli_fail(err, CLI_USAGE, "erase takes either keys or --where");
    if (out->where) return cli_open_store(call, access, err);
    ramet_status status = cli_open_table(call, access, err);
    return status == RAMET_OK ? cli_select_keys(call, out, err) : status;
}

static ramet_status ask(char *preview, ramet_error *err) {
    json_t *report = NULL;
    ramet_status status = cli_report_parse(preview, &report, err);
    if (status != RAMET_OK) return status;
    cli_text text = {0};
    json_object_del(report, "dry_run");
    json_object_del(report, "bytes_written");
    cli_report_print(report, &text);
    size_t keys = json_array_size(json_object_get(report, "keys"));
    (void)fprintf(stderr, "%s\nErase %zu key%s from all of history? This cannot be undone. [y/N] ",
                  cli_str(&text), keys, keys == 1 ? "" : "s");
    cli_text_free(&text);
    json_decref(report);
    char answer[8] = "";
    bool agrees = fgets(answer, sizeof answer, stdin) &&
                  (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
    return agrees ? RAMET_OK : cli_fail(err, RAMET_CANCELLED, "nothing was erased");
}

ramet_status cli_erase(cli_call *call, ramet_error *err) {
    const char *table = cli_operand(call, 1);
    if (!table) return list_erasures(call, err);
    ramet_erase_options options = {sizeof options, cli_value(call, OPT_MESSAGE),
                                   cli_given(call, OPT_DRY_RUN), cli_given(call, OPT_BREAK_CLONES)};
    bool asks = !options.dry_run && !cli_given(call, OPT_YES);
    ramet_selection selection;
    char *report = NULL;
    ramet_status status =
        select_rows(call, options.dry_run ? CLI_READ : CLI_WRITE, &selection, err);
    if (status == RAMET_OK && asks && !isatty(STDIN_FILENO)) {
        return cli_fail(err, CLI_USAGE,
                        "erase asks first, and standard input is no terminal; look with --dry-run, "
                        "and then give --yes");
    }
    if (status == RAMET_OK && asks) {
        const ramet_erase_options preview = {.size = sizeof preview, .dry_run = true};
        status = ramet_store_erase(call->store, table, &selection, &preview, &report, err);
        if (status == RAMET_OK) status = ask(report, err);
    }
    if (status == RAMET_OK)
        status = ramet_store_erase(call->store, table, &selection, &options, &report, err);
    return status == RAMET_OK ? cli_print_report(call, report, err) : status;
}
