#include "commands/call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { COPY_BYTES = 4 << 20 };

ramet_status cli_storage_options(cli_call *call, ramet_open_options *out, ramet_error *err) {
    const cli_names *given = &call->options[OPT_STORAGE_OPTION];
    const char **settings = cli_take(&call->arena, 2 * given->count + 1, sizeof *settings);
    *out = (ramet_open_options){.size = sizeof *out,
                                .storage_options = given->count ? settings : NULL,
                                .allow_external = call->options[OPT_ALLOW_EXTERNAL].items};
    for (size_t i = 0; i < given->count; i++) {
        const char *setting = given->items[i], *equals = strchr(setting, '=');
        if (!equals) return cli_fail(err, CLI_USAGE, "--storage-option takes NAME=VALUE");
        settings[2 * i] = cli_copy(&call->arena, setting, (size_t)(equals - setting));
        settings[2 * i + 1] = equals + 1;
    }
    return RAMET_OK;
}

ramet_status cli_parse_age(const cli_call *call, cli_option_id id, int64_t *out_us,
                           ramet_error *err) {
    static const double seconds[] = {1, 60, 3600, 86400, 7 * 86400};
    const char *text = cli_value(call, id);
    if (!text || strcmp(text, "0") == 0) return RAMET_OK;
    char *end;
    double count = strtod(text, &end);
    /* No capitals, because M could mean months, and a short age deletes history. */
    const char *units = "smhdw", *unit = end[0] && !end[1] ? strchr(units, *end) : NULL;
    double micros = unit ? count * seconds[unit - units] * 1e6 : 0;
    if (!unit || !(*text >= '0' && *text <= '9') || micros > 1e18) {
        return cli_fail(err, CLI_USAGE,
                        "--%s takes a number with s, m, h, d or w, such as 30d, not \"%s\"",
                        cli_options[id].name, text);
    }
    *out_us = (int64_t)micros;
    return RAMET_OK;
}

ramet_status cli_open_store_at(cli_call *call, cli_access access, const char *at,
                               ramet_error *err) {
    ramet_open_options options;
    ramet_status status = cli_storage_options(call, &options, err);
    int64_t timeout_us = 0;
    if (status == RAMET_OK) status = cli_parse_age(call, OPT_LOCK_TIMEOUT, &timeout_us, err);
    /* To the library, 0 means the default. */
    if (timeout_us == 0 && cli_given(call, OPT_LOCK_TIMEOUT)) timeout_us = 1;
    options.lock_timeout_us = (uint64_t)timeout_us;
    if (status == RAMET_OK)
        status = cli_size(call, OPT_DISK_CACHE_BYTES, &options.disk_cache_bytes, err);
    if (status != RAMET_OK) return status;
    options.branch = cli_value(call, OPT_BRANCH);
    options.no_create = access != CLI_CREATE;
    options.read_only = access == CLI_READ;
    options.disk_cache = cli_value(call, OPT_DISK_CACHE);
    options.at = at;
    return ramet_store_open(cli_operand(call, 0), &options, &call->store, err);
}

ramet_status cli_open_store(cli_call *call, cli_access access, ramet_error *err) {
    return cli_open_store_at(call, access, access == CLI_READ ? cli_value(call, OPT_AT) : NULL,
                             err);
}

ramet_status cli_open_table(cli_call *call, cli_access access, ramet_error *err) {
    ramet_status status = cli_open_store(call, access, err);
    if (status == RAMET_OK)
        status = ramet_table_open(call->store, cli_operand(call, 1), &call->table, err);
    if (status != RAMET_OK || access != CLI_READ) return status;
    ramet_table *moving = call->table;
    call->table = NULL;
    status = ramet_table_freeze(moving, &call->table, NULL, err);
    ramet_table_close(moving);
    return status;
}

ramet_status cli_describe_table(cli_call *call, ramet_error *err) {
    char *text = NULL;
    ramet_status status = ramet_table_info(call->table, &text, err);
    if (status == RAMET_OK) status = cli_report_parse(text, &call->table_info, err);
    if (status != RAMET_OK) return status;
    json_t *key = json_object_get(call->table_info, "key");
    for (size_t i = 0; i < json_array_size(key); i++) {
        cli_names_add(&call->key, json_string_value(json_array_get(key, i)));
    }
    if (call->key.count == 0) cli_names_add(&call->key, "_id");
    return ramet_table_schema(call->table, &call->schema, err);
}

bool cli_is_blob(const cli_call *call, const char *column) {
    json_t *blobs = json_object_get(call->table_info, "blobs");
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        const char *path = json_string_value(json_array_get(blobs, i));
        size_t len = strlen(column);
        if (strncmp(path, column, len) == 0 && (!path[len] || path[len] == '.')) return true;
    }
    return false;
}

/* The hidden key is not among the declared columns, so its type comes from an empty scan. */
static ramet_status key_schema(cli_call *call, struct ArrowSchema *out, ramet_error *err) {
    ramet_read_options options = {.size = sizeof options,
                                  .columns = call->key.items,
                                  .column_count = call->key.count,
                                  .set_limit = true};
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(call->table, &options, &rows, err);
    if (status != RAMET_OK) return status;
    if (rows.get_schema(&rows, out) != 0)
        status = cli_fail(err, RAMET_IO, "%s", rows.get_last_error(&rows));
    rows.release(&rows);
    return status;
}

ramet_status cli_parse_key(cli_call *call, size_t first, ramet_value *out, ramet_error *err) {
    size_t count = call->key.count;
    ramet_value *parts = cli_take(&call->arena, count, sizeof *parts);
    struct ArrowSchema hidden = {0};
    bool declared = cli_type_child(&call->schema, call->key.items[0]) != NULL;
    ramet_status status = declared ? RAMET_OK : key_schema(call, &hidden, err);
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        const char *name = call->key.items[i];
        ramet_value *part = NULL;
        status =
            ramet_value_parse(cli_operand(call, first + i),
                              cli_type_child(declared ? &call->schema : &hidden, name), &part, err);
        call->parsed = cli_grow(call->parsed, call->parsed_count, sizeof *call->parsed);
        call->parsed[call->parsed_count++] = part;
        if (part) parts[i] = *part;
        if (status != RAMET_OK) cli_prefix(err, "key column \"%s\"", name);
    }
    cli_type_release(&hidden);
    *out = count == 1 ? parts[0] : (ramet_value){RAMET_VALUE_LIST, .as.list = {parts, count}};
    return status;
}

ramet_read_options cli_read_options(const cli_call *call) {
    return (ramet_read_options){.size = sizeof(ramet_read_options),
                                .columns = call->options[OPT_COLUMNS].items,
                                .column_count = call->options[OPT_COLUMNS].count,
                                .where = cli_value(call, OPT_WHERE)};
}

ramet_write_options cli_write_options(const cli_call *call) {
    return (ramet_write_options){.size = sizeof(ramet_write_options),
                                 .message = cli_value(call, OPT_MESSAGE),
                                 .author = cli_value(call, OPT_AUTHOR)};
}

void cli_print_parsed(cli_call *call, json_t *report) {
    if (cli_given(call, OPT_JSON)) {
        cli_report_print_json(report, &call->out.text);
    } else {
        cli_report_print(report, &call->out.text);
    }
    json_decref(report);
}

ramet_status cli_print_report(cli_call *call, char *text, ramet_error *err) {
    if (cli_given(call, OPT_JSON)) {
        cli_addf(&call->out.text, "%s\n", text);
        ramet_free(text);
        return RAMET_OK;
    }
    json_t *report = NULL;
    ramet_status status = cli_report_parse(text, &report, err);
    if (status == RAMET_OK) cli_print_parsed(call, report);
    return status;
}

void cli_confirm(cli_call *call, json_t *report, const char *format, ...) {
    if (cli_given(call, OPT_JSON)) {
        cli_print_parsed(call, report);
        return;
    }
    json_decref(report);
    if (cli_given(call, OPT_QUIET)) return;
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    cli_add_visible(&call->out.text, sentence, strlen(sentence), SIZE_MAX);
    cli_addc(&call->out.text, '\n');
}

ramet_status cli_finish_commit(cli_call *call, ramet_status status, const ramet_commit *commit,
                               const char *verb, ramet_error *err) {
    if (status == RAMET_IN_DOUBT) cli_prefix(err, "commit %s", commit->id);
    if (status != RAMET_OK) return status;
    json_t *report = json_pack("{sIsIss?}", "version", (json_int_t)commit->version, "rows",
                               (json_int_t)commit->rows, "id", commit->id[0] ? commit->id : NULL);
    char action[64] = "Committed";
    if (verb) {
        snprintf(action, sizeof action, "%s %" PRIu64 " row%s", verb, commit->rows,
                 cli_plural(commit->rows));
    }
    cli_confirm(call, report, "%s; %s is at version %" PRIu64 ".",
                commit->id[0] ? action : "Nothing changed", ramet_store_branch_name(call->store),
                commit->version);
    return RAMET_OK;
}

ramet_status cli_copy_blob(ramet_blob *blob, cli_sink *sink, ramet_error *err) {
    uint64_t size = ramet_blob_size(blob);
    ramet_status status = RAMET_OK;
    for (uint64_t at = 0; status == RAMET_OK && at < size; at += COPY_BYTES) {
        size_t len = size - at < COPY_BYTES ? (size_t)(size - at) : COPY_BYTES;
        status = ramet_blob_read(blob, at, cli_text_room(&sink->text, len), len, err);
        if (status != RAMET_OK) break;
        sink->text.len += len;
        status = cli_sink_drain(sink, err);
    }
    return status;
}

static void free_call(cli_call *call) {
    cli_type_release(&call->schema);
    json_decref(call->table_info);
    if (call->table) ramet_table_close(call->table);
    if (call->store) ramet_store_close(call->store);
    for (size_t i = 0; i < call->parsed_count; i++) ramet_value_free(call->parsed[i]);
    free(call->parsed);
    cli_names_free(&call->key);
    cli_names_free(&call->operands);
    for (cli_option_id id = 0; id < OPT_END; id++) cli_names_free(&call->options[id]);
    cli_text_free(&call->out.text);
    cli_arena_free(&call->arena);
}

static ramet_status dispatch(cli_call *call, int argc, char **argv, ramet_error *err) {
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        cli_adds(&call->out.text, "ramet " RAMET_VERSION "\n");
        return RAMET_OK;
    }
    ramet_status status = cli_parse_arguments(call, argc, argv, err);
    if (status != RAMET_OK) return status;
    if (cli_given(call, OPT_HELP)) {
        cli_explain(call->command, &call->out.text);
        return RAMET_OK;
    }
    if (cli_takes(call->command, OPT_BRANCH)) cli_terminal_start(cli_given(call, OPT_QUIET));
    return call->command->run(call, err);
}

int cli_run(int argc, char **argv) {
    cli_call call = {.out = {.fd = STDOUT_FILENO, .name = "standard output"}};
    ramet_error err = {{0}}, ignored;
    ramet_status status = dispatch(&call, argc, argv, &err);
    ramet_status flushed = cli_sink_flush(&call.out, status == RAMET_OK ? &err : &ignored);
    if (status == RAMET_OK) status = flushed;
    free_call(&call);
    if (status != RAMET_IN_DOUBT) cli_die_if_interrupted();
    if (status != RAMET_OK) cli_print_error(err.message);
    for (const cli_exit_code *exit_code = cli_exit_codes; exit_code->meaning; exit_code++) {
        if (exit_code->statuses[0] == status || exit_code->statuses[1] == status)
            return exit_code->code;
    }
    return 1;
}
