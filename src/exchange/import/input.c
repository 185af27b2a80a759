/* Tells what an input is, and finds the files that its rows name. */
#include "common/scalars.h"
#include "common/terminal.h"
#include "import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEAD_BYTES = 512, TAR_MAGIC_AT = 257 };

ramet_status cli_reader_open(const cli_source *source, const cli_reader_options *options,
                             cli_reader **out, ramet_error *err) {
    static cli_open_fn *const openers[] = {
        [CLI_FROM_CSV] = cli_csv_open,        [CLI_FROM_TSV] = cli_csv_open,
        [CLI_FROM_JSON] = cli_json_open,      [CLI_FROM_JSONL] = cli_json_open,
        [CLI_FROM_PARQUET] = cli_arrow_open,  [CLI_FROM_ARROW] = cli_arrow_open,
        [CLI_FROM_TAR] = cli_webdataset_open, [CLI_FROM_FOLDER] = cli_folder_open,
        [CLI_FROM_MEDIA] = cli_media_open,
    };
    return openers[source->format](source, options, out, err);
}

void cli_reader_locate(const cli_reader *reader, ramet_error *err) {
    if (reader->unit) {
        cli_prefix(err, "%s, %s %" PRIu64, reader->label, reader->unit, reader->position);
    } else {
        cli_prefix(err, "%s", reader->label);
    }
}

static ramet_status copy_pipe(int from, cli_sink *to, const char *label, ramet_error *err) {
    char chunk[1 << 16];
    for (uint64_t total = 0;;) {
        ssize_t got = read(from, chunk, sizeof chunk);
        if (got == 0) return RAMET_OK;
        if (got < 0 && errno != EINTR) return cli_fail_errno(err, "read", label);
        if (got > 0) cli_sink_write(to, chunk, (size_t)got), total += (uint64_t)got;
        cli_progress("receiving bytes", total, 0);
        ramet_status status = cli_sink_drain(to, err);
        if (status != RAMET_OK) return status;
    }
}

/* The copy has no name, so it is gone with the process however that ends. */
static ramet_status spool(int from, cli_arena *arena, cli_source *source, ramet_error *err) {
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/var/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ramet-XXXXXX", folder);
    cli_sink copy = {.fd = mkostemp(path, O_CLOEXEC), .name = "the temporary copy in TMPDIR"};
    if (copy.fd < 0) return cli_fail_errno(err, "make a temporary file in", folder);
    unlink(path);
    int len = snprintf(path, sizeof path, "/proc/self/fd/%d", copy.fd);
    source->path = cli_copy(arena, path, (size_t)len);
    source->folder = ".";
    return copy_pipe(from, &copy, source->label, err);
}

/* -1 if the extension says nothing. */
static int format_by_name(const char *path) {
    size_t len = strlen(path) - (cli_ends_with(path, ".gz") ? 3 : 0);
    const char *dot = memrchr(path, '.', len);
    int format =
        dot ? cli_word_index(dot + 1, (size_t)(path + len - dot - 1), CLI_INPUT_FORMATS) : -1;
    return format <= CLI_FROM_TAR ? format : -1;
}

static bool starts_like_json(cli_span head) {
    /* Passes over byte-order marks and the zeros of wide encodings too. */
    while (head.at < head.end && strchr(" \t\r\n\x1e\xef\xbb\xbf\xfe\xff[", *head.at)) head.at++;
    return cli_eat(&head, "{");
}

static ramet_status detect_format(cli_source *source, ramet_error *err) {
    char bytes[HEAD_BYTES];
    size_t got = 0;
    cli_stream stream = {0};
    ramet_status status = cli_stream_open(&stream, source, err);
    if (status != RAMET_OK) return status;
    status = cli_stream_read(&stream, bytes, sizeof bytes, &got, err);
    cli_stream_close(&stream);
    if (status != RAMET_OK) {
        cli_prefix(err, "%s", source->label);
        return status;
    }
    cli_span head = {bytes, bytes + got};
    bool binary = memchr(bytes, 0, got) != NULL;
    int named = format_by_name(source->label);
    if (cli_eat(&head, "PK\3\4") || cli_eat(&head, "\xd0\xcf\x11\xe0")) {
        return cli_fail(err, RAMET_UNSUPPORTED,
                        "%s is a workbook or a zip archive; save it as CSV, or unpack it",
                        source->label);
    }
    if (cli_eat(&head, "\x28\xb5\x2f\xfd") || cli_eat(&head, "\3757zXZ") ||
        cli_eat(&head, "BZh91AY")) {
        return cli_fail(err, RAMET_UNSUPPORTED,
                        "%s is compressed, but not with gzip; unpack it into a pipe, and import -",
                        source->label);
    }
    if (binary && cli_eat(&head, "PAR1")) {
        source->format = CLI_FROM_PARQUET;
    } else if (binary && (cli_eat(&head, "ARROW1") || cli_eat(&head, "\xff\xff\xff\xff"))) {
        source->format = CLI_FROM_ARROW;
    } else if (binary && got == HEAD_BYTES && memcmp(bytes + TAR_MAGIC_AT, "ustar", 5) == 0) {
        source->format = CLI_FROM_TAR;
    } else if (named >= 0) {
        source->format = (cli_input_format)named;
    } else {
        source->format = starts_like_json(head) ? CLI_FROM_JSON : CLI_FROM_CSV;
    }
    return RAMET_OK;
}

static ramet_status spool_path(cli_arena *arena, cli_source *source, ramet_error *err) {
    int fd = open(source->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return cli_fail_errno(err, "open", source->label);
    ramet_status status = spool(fd, arena, source, err);
    close(fd);
    return status;
}

ramet_status cli_source_find(const char *path, int format, cli_arena *arena, cli_source *out,
                             ramet_error *err) {
    bool is_stdin = strcmp(path, "-") == 0;
    struct stat info = {0};
    if (!is_stdin && stat(path, &info) != 0) return cli_fail_errno(err, "open", path);
    const char *slash = strrchr(path, '/');
    *out = (cli_source){path, is_stdin ? "standard input" : path,
                        slash ? cli_copy(arena, path, (size_t)(slash + 1 - path)) : ".",
                        (cli_input_format)format};
    if (format >= 0 && S_ISDIR(info.st_mode) != (format >= CLI_FROM_FOLDER)) {
        return cli_fail(err, CLI_USAGE, "%s is %sa folder, which does not fit --format", out->label,
                        S_ISDIR(info.st_mode) ? "" : "not ");
    }
    if (S_ISDIR(info.st_mode)) {
        out->folder = path;
        if (format < 0)
            out->format = cli_find_metadata(path, arena) ? CLI_FROM_MEDIA : CLI_FROM_FOLDER;
        return RAMET_OK;
    }
    ramet_status status = RAMET_OK;
    if (!S_ISREG(info.st_mode))
        status = is_stdin ? spool(STDIN_FILENO, arena, out, err) : spool_path(arena, out, err);
    return status == RAMET_OK && format < 0 ? detect_format(out, err) : status;
}

ramet_status cli_resolve_file(const char *folder, const ramet_value *name, const cli_names *allowed,
                              cli_arena *arena, ramet_value *out, ramet_error *err) {
    cli_span text = cli_value_span(name);
    if (memchr(text.at, 0, cli_span_len(text)))
        return cli_fail(err, RAMET_INVALID, "a path holds a zero byte");
    char *path = cli_take(arena, strlen(folder) + cli_span_len(text) + 2, 1), *end = path;
    if (text.at == text.end || *text.at != '/')
        end = stpcpy(stpcpy(path, folder), cli_ends_with(folder, "/") ? "" : "/");
    memcpy(end, text.at, cli_span_len(text));
    char real[PATH_MAX];
    struct stat info;
    if (!realpath(path, real) || stat(real, &info) != 0 || eaccess(real, R_OK) != 0) {
        return cli_fail_errno(err, "open", path);
    }
    if (!S_ISREG(info.st_mode))
        return cli_fail(err, RAMET_INVALID, "%s is not a regular file", path);
    /* A list from a stranger must not pull the user's private files into a store. */
    bool inside = cli_lies_under(real, folder);
    for (size_t i = 0; !inside && allowed && i < allowed->count; i++)
        inside = cli_lies_under(real, allowed->items[i]);
    if (!inside) {
        return cli_fail(err, RAMET_INVALID,
                        "%s lies outside the input's folder; allow that with --allow-external "
                        "FOLDER, or in a media folder with --follow-links",
                        real);
    }
    *out = cli_bytes_value(RAMET_VALUE_FILE, cli_copy(arena, real, strlen(real)), strlen(real));
    out->name = name->name;
    return RAMET_OK;
}
