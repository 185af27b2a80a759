/* One run of the command: its parsed arguments and what it has opened, all freed together. */
#ifndef CLI_CALL_H
#define CLI_CALL_H

#include "commands/table.h"
#include "show/report.h"

struct cli_call {
    const cli_command *command;
    cli_names operands;
    cli_names options[OPT_END]; /* Every value given, in order. */
    cli_arena arena;
    cli_sink out;

    ramet_store *store;
    ramet_table *table;
    /* These three are set by cli_describe_table(). */
    json_t *table_info;
    struct ArrowSchema schema;
    cli_names key;
    ramet_value **parsed; /* The parts of keys. */
    size_t parsed_count;
};

/* Runs a whole command line, and gives the exit code. */
int cli_run(int argc, char **argv);

/* ---- Arguments ---- */

ramet_status cli_parse_arguments(cli_call *call, int argc, char **argv, ramet_error *err);
ramet_status cli_find_command(const char *name, const cli_command **out, ramet_error *err);

static inline bool cli_given(const cli_call *call, cli_option_id id) {
    return call->options[id].count > 0;
}

/* The last value given, or NULL. */
const char *cli_value(const cli_call *call, cli_option_id id);
/* The position of the value among the option's choices, or `fallback`. */
int cli_choice(const cli_call *call, cli_option_id id, int fallback);
/* The value of an option that takes N or LINE, or 0. */
uint64_t cli_natural(const cli_call *call, cli_option_id id);
/* Leaves `out_us` as it is if the option is absent or 0. */
ramet_status cli_parse_age(const cli_call *call, cli_option_id id, int64_t *out_us,
                           ramet_error *err);
/* The values of an option with commas between them, or NULL. */
const char *cli_joined(cli_call *call, cli_option_id id);
/* The value of an option that takes a SIZE, or 0. */
ramet_status cli_size(const cli_call *call, cli_option_id id, uint64_t *out, ramet_error *err);
/* NULL past the last. */
const char *cli_operand(const cli_call *call, size_t index);

/* ---- The store and the table, which are the first two operands ---- */

typedef enum { CLI_READ, CLI_WRITE, CLI_CREATE } cli_access;

/* How to reach storage, in the call's arena. */
ramet_status cli_storage_options(cli_call *call, ramet_open_options *out, ramet_error *err);
/* With CLI_READ, the handle is fixed to --at if that was given. */
ramet_status cli_open_store(cli_call *call, cli_access access, ramet_error *err);
ramet_status cli_open_store_at(cli_call *call, cli_access access, const char *at, ramet_error *err);
/* Opens the store too. With CLI_READ, the table is fixed to one version. */
ramet_status cli_open_table(cli_call *call, cli_access access, ramet_error *err);
ramet_status cli_describe_table(cli_call *call, ramet_error *err);
/* Whether the column or path is a blob, or holds one. */
bool cli_is_blob(const cli_call *call, const char *column);
/* The key that starts at operand `first`, in the call's arena. */
ramet_status cli_parse_key(cli_call *call, size_t first, ramet_value *out, ramet_error *err);
/* The keys that are the operands after the open table. */
ramet_status cli_select_keys(cli_call *call, ramet_selection *selection, ramet_error *err);
ramet_read_options cli_read_options(const cli_call *call);
ramet_write_options cli_write_options(const cli_call *call);

/* ---- Results ---- */

/* Prints a report as --json says, and frees it. */
ramet_status cli_print_report(cli_call *call, char *text, ramet_error *err);
/* The same for a report that is parsed already. */
void cli_print_parsed(cli_call *call, json_t *report);
/* Says what was done: `report`, which it takes, with --json, and otherwise the sentence. */
void cli_confirm(cli_call *call, json_t *report, const char *format, ...) CLI_PRINTF(3);
/* Confirms a commit if `status` is RAMET_OK, names it if that is RAMET_IN_DOUBT, and gives
 * `status`. The sentence counts rows if `verb` is not NULL. */
ramet_status cli_finish_commit(cli_call *call, ramet_status status, const ramet_commit *commit,
                               const char *verb, ramet_error *err);
/* Takes the stream, and prints it as --format and --json say. */
ramet_status cli_print_rows(cli_call *call, struct ArrowArrayStream *rows, const char *fallback,
                            ramet_error *err);
/* Streams the payload. */
ramet_status cli_copy_blob(ramet_blob *blob, cli_sink *sink, ramet_error *err);

/* ---- The commands ---- */

typedef ramet_status cli_action(cli_call *call, ramet_error *err);

cli_action cli_import, cli_export, cli_alter, cli_drop, cli_history, cli_update;
cli_action cli_scan, cli_get, cli_cat, cli_delete, cli_search, cli_diff, cli_index, cli_info;
cli_action cli_log, cli_branch, cli_tag, cli_pin, cli_merge, cli_restore;
cli_action cli_du, cli_flush, cli_compact, cli_repack, cli_cleanup, cli_clone, cli_verify;
cli_action cli_erase, cli_remote, cli_fetch, cli_pull, cli_push;
cli_action cli_help, cli_manual, cli_completion;

/* Becomes the program "ramet-NAME"; or runs it, and prints the Arrow stream that it writes. */
cli_action cli_extension, cli_extension_rows;

/* Appends the help of one command. */
void cli_explain(const cli_command *command, cli_text *out);

#endif
