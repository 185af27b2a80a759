/* Export of a table to one file. */
#include "commands/call.h"
#include "common/draft.h"
#include "show/rows.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* CLI_EXPORT_FORMATS is CLI_ROW_FORMATS with a folder in the place of a table. */
#define AS_FOLDER CLI_AS_TABLE

static ramet_status choose_format(const cli_call *call, const char *dest, cli_row_format *out,
                                  ramet_error *err) {
    const char *dot = strrchr(dest, '.'), *extension = dot ? dot + 1 : "";
    size_t len = strlen(extension);
    int format = cli_word_index(extension, len, CLI_EXPORT_FORMATS);
    if (cli_word_index(extension, len, "ndjson") == 0) format = CLI_AS_JSONL;
    if (cli_word_index(extension, len, "feather|ipc") >= 0) format = CLI_AS_ARROW_STREAM;
    format = cli_choice(call, OPT_EXPORT_FORMAT, format);
    bool is_stdout = strcmp(dest, "-") == 0;
    bool like_a_file = cli_word_index(extension, len, "json|gz|zst|zip|tar|txt|xlsx|orc|avro") >= 0;
    if ((format < 0 && like_a_file) || (format <= AS_FOLDER && is_stdout)) {
        return cli_fail(err, CLI_USAGE,
                        "cannot tell what to write to %s; end it in .parquet, .arrow, .jsonl, .csv "
                        "or .tsv, or pass --format",
                        dest);
    }
    if (format == CLI_AS_ARROW_STREAM && !is_stdout) format = CLI_AS_ARROW_FILE;
    *out = format < 0 ? AS_FOLDER : (cli_row_format)format;
    return RAMET_OK;
}

/* Unlike a scan, an export takes the blobs too. */
static ramet_status write_table(cli_call *call, const cli_row_style *style, cli_sink *sink,
                                ramet_error *err) {
    ramet_read_options options = cli_read_options(call);
    if (!options.columns) {
        options.column_count = (size_t)call->schema.n_children;
        const char **columns = cli_take(&call->arena, options.column_count, sizeof *columns);
        for (size_t i = 0; i < options.column_count; i++)
            columns[i] = call->schema.children[i]->name;
        options.columns = columns;
    }
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(call->table, &options, &rows, err);
    if (status == RAMET_OK) status = cli_write_rows(&rows, style, sink, err);
    return status == RAMET_OK ? cli_sink_flush(sink, err) : status;
}

static ramet_status write_file(cli_call *call, const cli_row_style *style, const char *dest,
                               ramet_error *err) {
    struct stat existing;
    if (stat(dest, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        return cli_fail(err, RAMET_INVALID,
                        "%s is not a regular file; - stands for standard output", dest);
    }
    const char *slash = strrchr(dest, '/'), *name = slash ? slash + 1 : dest;
    const char *parent = slash ? cli_copy(&call->arena, dest, (size_t)(name - dest)) : ".";
    int folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return cli_fail_errno(err, "write", dest);
    cli_draft draft;
    ramet_status status = cli_draft_open(&draft, folder, dest, err);
    if (status == RAMET_OK) {
        status = write_table(call, style, &draft.sink, err);
        if (status == RAMET_OK && fsync(draft.sink.fd) != 0)
            status = cli_fail_errno(err, "write", dest);
        status = cli_draft_finish(&draft, status, name, err);
    }
    close(folder);
    return status;
}

/* Whether `dest`, or the nearest folder above it that exists, is in the folder `store`. */
static bool is_inside(cli_call *call, const char *dest, const char *store) {
    char place[PATH_MAX + 1];
    char *path = (char *)cli_copy(&call->arena, dest, strlen(dest));
    for (; !realpath(path, place); path = dirname(path)) {
        if (strcmp(path, ".") == 0 || strcmp(path, "/") == 0) return false;
    }
    stpcpy(place + strlen(place), "/"); /* The store's own folder counts too. */
    return cli_lies_under(place, store + (strncmp(store, "file://", 7) == 0 ? 7 : 0));
}

ramet_status cli_export(cli_call *call, ramet_error *err) {
    const char *dest = cli_operand(call, 2);
    cli_row_style style = {.guard_formulas = cli_given(call, OPT_GUARD_FORMULAS)};
    ramet_status status = choose_format(call, dest, &style.format, err);
    if (status == RAMET_OK) status = cli_open_table(call, CLI_READ, err);
    if (status == RAMET_OK) status = cli_describe_table(call, err);
    if (status != RAMET_OK) return status;
    if (strcmp(dest, "-") != 0 && is_inside(call, dest, cli_operand(call, 0)))
        return cli_fail(err, RAMET_INVALID, "%s is inside the store; export to another place",
                        dest);
    if (style.format == AS_FOLDER) return cli_export_folder(call, err);
    if (strcmp(dest, "-") == 0) return write_table(call, &style, &call->out, err);

    ramet_read_options options = cli_read_options(call);
    status = ramet_table_count(call->table, &options, &style.expected_rows, err);
    if (status == RAMET_OK) status = write_file(call, &style, dest, err);
    if (status != RAMET_OK) return status;
    uint64_t rows = style.expected_rows;
    cli_confirm(call, json_pack("{sI}", "rows", (json_int_t)rows),
                "Exported %" PRIu64 " row%s to %s.", rows, cli_plural(rows), dest);
    return RAMET_OK;
}
