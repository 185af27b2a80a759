/* The commands that work on a whole store: its description, its names and its upkeep. */
#include "commands/call.h"

#include <inttypes.h>
#include <stdlib.h>

#define SETTLE_NOTE "--on-conflict ours or --on-conflict theirs settles conflicts between rows"

typedef ramet_status reporter(ramet_store *store, char **report, ramet_error *err);

/* Prints the report of a call that gave `status`. Some calls report on failure too. */
static ramet_status print_any(cli_call *call, ramet_status status, char *report, ramet_error *err) {
    ramet_error ignored;
    if (!report) return status;
    ramet_status printed = cli_print_report(call, report, status == RAMET_OK ? err : &ignored);
    return status == RAMET_OK ? printed : status;
}

static ramet_status report_on(cli_call *call, cli_access access, reporter *make, ramet_error *err) {
    char *report = NULL;
    ramet_status status = cli_open_store(call, access, err);
    if (status == RAMET_OK) status = make(call->store, &report, err);
    return print_any(call, status, report, err);
}

/* Turns the full report of each table into one row. */
static void summarise_tables(json_t *stats) {
    static const char *const kept[] = {"rows", "bytes", "segments", "key", "blobs"};
    json_t *rows = json_array(), *table;
    const char *name;
    json_object_foreach(json_object_get(stats, "tables"), name, table) {
        json_t *row = json_pack("{ss}", "name", name);
        for (size_t i = 0; i < CLI_COUNT(kept); i++) {
            json_object_set(row, kept[i], json_object_get(table, kept[i]));
        }
        json_array_append_new(rows, row);
    }
    json_object_set_new(stats, "tables", rows);
}

ramet_status cli_info(cli_call *call, ramet_error *err) {
    bool of_table = call->operands.count > 1;
    char *text = NULL;
    json_t *report = NULL;
    ramet_status status = (of_table ? cli_open_table : cli_open_store)(call, CLI_READ, err);
    if (status != RAMET_OK) return status;
    status = of_table ? ramet_table_info(call->table, &text, err)
                      : ramet_store_stats(call->store, &text, err);
    if (status != RAMET_OK || cli_given(call, OPT_JSON)) return print_any(call, status, text, err);
    status = cli_report_parse(text, &report, err);
    if (status != RAMET_OK) return status;
    json_object_del(report, "files");
    json_object_del(report, "ids");
    if (!of_table) summarise_tables(report);
    cli_print_parsed(call, report);
    return RAMET_OK;
}

/* Branches, tags and pins are all listed, made and removed by name. */
typedef struct {
    reporter *list;
    ramet_status (*make)(cli_call *call, const char *name, const char *ref, ramet_error *err);
    ramet_status (*remove)(ramet_store *store, const char *name, ramet_error *err);
} name_actions;

static ramet_status manage_names(cli_call *call, name_actions actions, ramet_error *err) {
    const char *name = cli_operand(call, 1), *noun = call->command->name;
    bool removes = cli_given(call, OPT_DELETE);
    if (!name && removes) return cli_fail(err, CLI_USAGE, "--delete needs a NAME");
    if (!name) return report_on(call, CLI_READ, actions.list, err);
    if (!removes && !actions.make) return cli_fail(err, CLI_USAGE, "a NAME needs --delete");
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    if (status != RAMET_OK) return status;
    status = removes ? actions.remove(call->store, name, err)
                     : actions.make(call, name, cli_value(call, OPT_AT), err);
    if (status != RAMET_OK) return status;
    cli_confirm(call, json_pack("{ss}", removes ? "removed" : "made", name), "%s %s %s.",
                removes ? "Removed" : "Made", noun, name);
    return RAMET_OK;
}

static ramet_status make_branch(cli_call *call, const char *name, const char *ref,
                                ramet_error *err) {
    return ramet_store_fork(call->store, name, ref, NULL, err);
}

static ramet_status make_tag(cli_call *call, const char *name, const char *ref, ramet_error *err) {
    return ramet_store_tag_with(call->store, name, ref, cli_value(call, OPT_MESSAGE), err);
}

ramet_status cli_branch(cli_call *call, ramet_error *err) {
    return manage_names(
        call, (name_actions){ramet_store_branches, make_branch, ramet_store_delete_branch}, err);
}

ramet_status cli_tag(cli_call *call, ramet_error *err) {
    return manage_names(call, (name_actions){ramet_store_tags, make_tag, ramet_store_delete_tag},
                        err);
}

ramet_status cli_pin(cli_call *call, ramet_error *err) {
    return manage_names(call, (name_actions){ramet_store_pins, NULL, ramet_store_unpin}, err);
}

ramet_status cli_merge(cli_call *call, ramet_error *err) {
    bool dry_run = cli_given(call, OPT_DRY_RUN);
    ramet_status status = cli_open_store(call, dry_run ? CLI_READ : CLI_WRITE, err);
    if (status != RAMET_OK) return status;
    ramet_merge_policy policy =
        (ramet_merge_policy)cli_choice(call, OPT_ON_CONFLICT, RAMET_MERGE_ERROR);
    ramet_write_options options = cli_write_options(call);
    ramet_commit commit = {0};
    char *conflicts = NULL;
    status = ramet_store_merge_with(
        call->store, cli_operand(call, 1),
        RAMET_OPTIONS(ramet_merge_options, .on_conflict = policy, .dry_run = dry_run), &options,
        &commit, &conflicts, err);
    if (status == RAMET_CONFLICT && conflicts && policy == RAMET_MERGE_ERROR) {
        cli_note(SETTLE_NOTE);
    }
    status = print_any(call, status, conflicts, err);
    if (status != RAMET_OK || !dry_run) return cli_finish_commit(call, status, &commit, NULL, err);
    cli_confirm(call, json_pack("{sbsI}", "dry_run", true, "rows", (json_int_t)commit.rows),
                "The merge would succeed, and change %" PRIu64 " row%s.", commit.rows,
                cli_plural(commit.rows));
    return RAMET_OK;
}

ramet_status cli_restore(cli_call *call, ramet_error *err) {
    ramet_write_options options = cli_write_options(call);
    ramet_commit commit = {0};
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    if (status == RAMET_OK)
        status = ramet_store_restore(call->store, cli_operand(call, 1), &options, &commit, err);
    return cli_finish_commit(call, status, &commit, NULL, err);
}

ramet_status cli_du(cli_call *call, ramet_error *err) {
    return report_on(call, CLI_READ, ramet_store_du, err);
}

ramet_status cli_verify(cli_call *call, ramet_error *err) {
    char *report = NULL;
    ramet_status status = cli_open_store(call, CLI_READ, err);
    /* Any handle verifies the whole store, and version 0 opens whatever became of the logs. */
    if (status == RAMET_CORRUPT) status = cli_open_store_at(call, CLI_READ, "0", err);
    if (status == RAMET_OK) status = ramet_store_verify(call->store, &report, err);
    return print_any(call, status, report, err);
}

ramet_status cli_flush(cli_call *call, ramet_error *err) {
    return report_on(call, CLI_WRITE, ramet_store_flush, err);
}

ramet_status cli_compact(cli_call *call, ramet_error *err) {
    return report_on(call, CLI_WRITE, ramet_store_compact, err);
}

ramet_status cli_repack(cli_call *call, ramet_error *err) {
    reporter *repack = cli_given(call, OPT_FULL) ? ramet_store_repack_full : ramet_store_repack;
    return report_on(call, CLI_WRITE, repack, err);
}

/* Turning the retention off must not be followed by a cleanup that keeps less than it did. */
static ramet_status stop_keeping(cli_call *call, ramet_error *err) {
    if (cli_given(call, OPT_OLDER_THAN) || cli_given(call, OPT_GRACE) ||
        cli_given(call, OPT_DRY_RUN)) {
        return cli_fail(err, CLI_USAGE, "--keep off cleans nothing up, so give it alone");
    }
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    return status == RAMET_OK ? ramet_store_set_retention(call->store, RAMET_NO_RETENTION, err)
                              : status;
}

ramet_status cli_cleanup(cli_call *call, ramet_error *err) {
    const char *keep = cli_value(call, OPT_KEEP);
    if (keep && strcmp(keep, "off") == 0) return stop_keeping(call, err);
    ramet_cleanup_options options = {.size = sizeof options,
                                     .set_older_than = keep || cli_given(call, OPT_OLDER_THAN),
                                     .set_grace = cli_given(call, OPT_GRACE),
                                     .dry_run = cli_given(call, OPT_DRY_RUN)};
    char *report = NULL;
    int64_t keep_us = 0;
    ramet_status status = cli_parse_age(call, OPT_KEEP, &keep_us, err);
    if (!cli_given(call, OPT_OLDER_THAN)) options.older_than_us = keep_us;
    if (status == RAMET_OK)
        status = cli_parse_age(call, OPT_OLDER_THAN, &options.older_than_us, err);
    if (status == RAMET_OK) status = cli_parse_age(call, OPT_GRACE, &options.grace_us, err);
    if (status == RAMET_OK) status = cli_open_store(call, CLI_WRITE, err);
    if (status == RAMET_OK && keep && !options.dry_run)
        status = ramet_store_set_retention(call->store, keep_us, err);
    if (status == RAMET_OK) status = ramet_store_cleanup(call->store, &options, &report, err);
    return print_any(call, status, report, err);
}

ramet_status cli_clone(cli_call *call, ramet_error *err) {
    ramet_clone_options options = {sizeof options, cli_given(call, OPT_DEEP),
                                   cli_given(call, OPT_TRACK), cli_given(call, OPT_LAZY)};
    bool pins = options.lazy || !(options.deep || options.track);
    char *report = NULL;
    ramet_status status =
        cli_open_store_at(call, pins ? CLI_WRITE : CLI_READ, cli_value(call, OPT_AT), err);
    if (status == RAMET_OK) {
        status = ramet_store_clone_with(call->store, cli_operand(call, 1), &options, &report, err);
    }
    return print_any(call, status, report, err);
}

static ramet_status make_remote(cli_call *call, const char *name, const char *ref,
                                ramet_error *err) {
    (void)ref;
    if (!cli_operand(call, 2)) return cli_fail(err, CLI_USAGE, "a new remote needs a LOCATION");
    return ramet_store_add_remote(call->store, name, cli_operand(call, 2), err);
}

ramet_status cli_remote(cli_call *call, ramet_error *err) {
    return manage_names(
        call, (name_actions){ramet_store_remotes, make_remote, ramet_store_remove_remote}, err);
}

typedef enum { FETCH, PULL, PUSH } transfer_kind;

static ramet_status transfer(cli_call *call, transfer_kind kind, ramet_error *err) {
    ramet_remote_options remote = {
        sizeof remote, cli_operand(call, 1),
        (ramet_merge_policy)cli_choice(call, OPT_ON_CONFLICT, RAMET_MERGE_ERROR),
        cli_given(call, OPT_ALL)};
    ramet_write_options options = cli_write_options(call);
    char *report = NULL;
    ramet_status status = cli_open_store(call, CLI_WRITE, err);
    if (status != RAMET_OK) return status;
    status = kind == FETCH ? ramet_store_fetch(call->store, &remote, &report, err)
                           : (kind == PULL ? ramet_store_pull : ramet_store_push)(
                                 call->store, &remote, &options, &report, err);
    if (status == RAMET_CONFLICT && report) cli_note(SETTLE_NOTE);
    return print_any(call, status, report, err);
}

ramet_status cli_fetch(cli_call *call, ramet_error *err) { return transfer(call, FETCH, err); }
ramet_status cli_pull(cli_call *call, ramet_error *err) { return transfer(call, PULL, err); }
ramet_status cli_push(cli_call *call, ramet_error *err) { return transfer(call, PUSH, err); }
