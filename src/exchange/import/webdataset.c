/* Rows from a WebDataset shard. Adjacent files whose names agree up to the first dot of their last
 * part are one sample; the rest of each name is its column. */
#include "common/scalars.h"
#include "common/terminal.h"
#include "import/tar.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    cli_reader base;
    cli_tar tar;
    bool repeated;
    bool started;
    uint64_t strays; /* Hidden files, and those without an extension. */
    ramet_value fields[CLI_MAX_COLUMNS];
} shard;

/* Moves to the next file of a sample. */
static ramet_status advance(shard *s, ramet_error *err) {
    for (;; s->strays++) {
        ramet_status status = cli_tar_next(&s->tar, err);
        if (status != RAMET_OK || s->tar.ended) return status;
        const char *name = cli_str(&s->tar.name), *last = basename(name);
        if (cli_utf8_prefix(name, strlen(name)) < s->tar.name.len)
            return cli_fail(err, RAMET_INVALID, "the name \"%s\" is not UTF-8", name);
        const char *dot = strchr(last, '.');
        if (dot && dot > last && dot[1]) return RAMET_OK;
    }
}

static cli_span current_key(const shard *s) {
    cli_span key = {s->tar.name.data, strchr(basename(s->tar.name.data), '.')};
    cli_eat(&key, "./");
    return key;
}

static ramet_status read_field(shard *s, cli_arena *arena, ramet_value *out, ramet_error *err) {
    const char *extension = current_key(s).end + 1;
    char *column = cli_copy(arena, extension, strlen(extension));
    for (char *at = column; *at; at++) *at = (char)tolower((uint8_t)*at);
    const char *dot = strrchr(column, '.'), *last = dot ? dot + 1 : column;
    bool is_label = cli_word_index(last, strlen(last), "cls|cls2|index|inx|id") >= 0;
    bool is_text = is_label || cli_word_index(last, strlen(last), "txt|text|json|jsn") >= 0;
    size_t len = (size_t)s->tar.size;
    char *bytes = cli_take(arena, len, 1);
    ramet_status status = cli_tar_read(&s->tar, bytes, err);
    if (status == RAMET_OK && is_text && cli_utf8_prefix(bytes, len) < len) {
        return cli_fail(err, RAMET_INVALID, "%s is not UTF-8 text", s->tar.name.data);
    }
    while (is_label && len > 0 && isspace((uint8_t)bytes[len - 1])) len--;
    *out = cli_bytes_value(is_label  ? CLI_VALUE_CELL
                           : is_text ? RAMET_VALUE_STRING
                                     : RAMET_VALUE_BINARY,
                           bytes, len);
    out->name = column;
    return status;
}

static void note_skipped(const shard *s) {
    uint64_t count = s->strays + s->tar.links;
    if (s->repeated || count == 0) return;
    cli_note("%s: skipped %" PRIu64 " link%s, hidden file%s or file%s without an extension",
             s->base.label, count, cli_plural(count), cli_plural(count), cli_plural(count));
}

static ramet_status shard_next(cli_reader *reader, cli_arena *arena, ramet_value *row,
                               ramet_error *err) {
    shard *s = (shard *)reader;
    reader->position++;
    *row = (ramet_value){0};
    ramet_status status = s->started ? RAMET_OK : advance(s, err);
    s->started = true;
    if (status == RAMET_OK && s->tar.ended) note_skipped(s);
    if (status != RAMET_OK || s->tar.ended) return status;

    cli_span first = current_key(s);
    const char *key = cli_copy(arena, first.at, cli_span_len(first));
    s->fields[0] = cli_bytes_value(RAMET_VALUE_STRING, key, strlen(key));
    s->fields[0].name = "__key__";
    size_t count = 1;
    for (uint64_t bytes = 0; status == RAMET_OK && !s->tar.ended; count++) {
        cli_span other = current_key(s);
        if (!cli_eat(&other, key) || other.at != other.end) break;
        bytes += s->tar.size;
        if (bytes > CLI_MAX_SAMPLE_BYTES || count == CLI_MAX_COLUMNS) {
            return cli_fail(
                err, RAMET_INVALID,
                "\"%s\" has more than 1 GiB or %d files; unpack the shard, and import the folder",
                key, CLI_MAX_COLUMNS - 1);
        }
        status = read_field(s, arena, &s->fields[count], err);
        if (status == RAMET_OK) status = advance(s, err);
    }
    *row = cli_list_value(RAMET_VALUE_STRUCT, s->fields, count);
    return status;
}

static void shard_close(cli_reader *reader) {
    cli_tar_close(&((shard *)reader)->tar);
    free(reader);
}

ramet_status cli_webdataset_open(const cli_source *source, const cli_reader_options *options,
                                 cli_reader **out, ramet_error *err) {
    cli_stream stream;
    ramet_status status = cli_stream_open(&stream, source, err);
    if (status != RAMET_OK) return status;
    shard *s = cli_alloc(1, sizeof *s);
    s->base = (cli_reader){
        .next = shard_next, .close = shard_close, .label = source->label, .unit = "sample"};
    s->tar.stream = stream;
    s->tar.stream.show_progress = !options->repeated;
    s->repeated = options->repeated;
    *out = &s->base;
    return RAMET_OK;
}
