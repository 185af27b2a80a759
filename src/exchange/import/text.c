#include "import/input.h"

#include "common/terminal.h"

#include <errno.h>
#include <sys/stat.h>

enum { CHUNK_BYTES = 1 << 16, MAX_CHARACTER_BYTES = 4 };

ramet_status cli_stream_open(cli_stream *stream, const cli_source *source, ramet_error *err) {
    struct stat info;
    if (stat(source->path, &info) != 0) return cli_fail_errno(err, "open", source->label);
    *stream = (cli_stream){.file = gzopen(source->path, "rbe"), .size = (uint64_t)info.st_size};
    if (!stream->file) return cli_fail_errno(err, "open", source->label);
    gzbuffer(stream->file, CHUNK_BYTES / 2);
    return RAMET_OK;
}

ramet_status cli_stream_read(cli_stream *stream, void *dst, size_t len, size_t *got,
                             ramet_error *err) {
    *got = gzfread(dst, 1, len, stream->file);
    int code;
    gzerror(stream->file, &code);
    if (code == Z_ERRNO) return cli_fail_errno(err, "read", "the file");
    if (code != Z_OK && *got < len)
        return cli_fail(err, RAMET_INVALID, "the gzip data is cut short or damaged");
    if (stream->show_progress)
        cli_progress("reading", (uint64_t)gzoffset(stream->file), stream->size);
    return cli_check_interrupt(err);
}

void cli_stream_close(cli_stream *stream) {
    if (stream->file) gzclose(stream->file);
    stream->file = NULL;
}

/* Tops up the undecoded bytes. */
static void read_raw(cli_input *input) {
    cli_text *raw = &input->raw;
    cli_text_room(raw, CHUNK_BYTES);
    raw->len -= input->raw_used;
    memmove(raw->data, raw->data + input->raw_used, raw->len);
    input->raw_used = 0;
    size_t got = 0, wanted = CHUNK_BYTES - raw->len;
    input->status =
        cli_stream_read(&input->stream, raw->data + raw->len, wanted, &got, &input->error);
    raw->len += got;
    input->raw_ended = got < wanted;
}

static void use_encoding(cli_input *input, const char *encoding) {
    input->encoding = encoding;
    if (cli_word_index(encoding, strlen(encoding), "utf-8|utf8") >= 0) return;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter != (iconv_t)-1) {
        input->converter = converter;
        return;
    }
    input->status = cli_fail(&input->error, CLI_USAGE,
                             "unknown encoding \"%s\"; \"iconv -l\" lists them", encoding);
}

/* Text starts with ASCII nearly always, so zero bytes tell wide encodings even without a mark. */
static const char *wide_encoding(const cli_text *raw) {
    if (raw->len < 2) return NULL;
    const uint8_t *b = (const uint8_t *)raw->data;
    bool little = (b[0] == 0xff && b[1] == 0xfe) || (b[0] && !b[1]);
    if (raw->len >= 4 && little && !b[2] && !b[3]) return "UTF-32LE";
    if (raw->len >= 4 && !b[0] && !b[1] && b[3]) return "UTF-32BE";
    if (little) return "UTF-16LE";
    return (b[0] == 0xfe && b[1] == 0xff) || (!b[0] && b[1]) ? "UTF-16BE" : NULL;
}

bool cli_accept_mark(cli_input *input) {
    /* What is decoded always ends with a whole character. */
    if (cli_peek(input) != 0xef || memcmp(input->at, "\ufeff", 3) != 0) return false;
    input->at += 3;
    return true;
}

ramet_status cli_input_open(cli_input *input, const cli_source *source,
                            const cli_reader_options *options, ramet_error *err) {
    *input = (cli_input){.at = "", .label = source->label, .quiet = options->repeated};
    input->end = input->at;
    ramet_status status = cli_stream_open(&input->stream, source, err);
    if (status != RAMET_OK) return status;
    input->stream.show_progress = !options->repeated;
    read_raw(input);
    const char *encoding = options->encoding ? options->encoding : wide_encoding(&input->raw);
    input->encoding_known = encoding != NULL;
    use_encoding(input, encoding ? encoding : "UTF-8");
    while (cli_accept_mark(input)) continue;
    return RAMET_OK;
}

static bool is_ascii(const char *bytes, size_t len) {
    uint8_t bits = 0;
    for (size_t i = 0; i < len; i++) bits |= (uint8_t)bytes[i];
    return bits < 0x80;
}

static void pass_utf8(cli_input *input, const char *bytes, size_t len) {
    bool ascii = is_ascii(bytes, len);
    size_t valid = ascii ? len : cli_utf8_prefix(bytes, len);
    if (!ascii && !is_ascii(bytes, valid)) input->seen_utf8 = true;
    input->at = bytes;
    input->end = bytes + valid;
    input->raw_used += valid;
}

/* The bytes before the first character that is well-formed UTF-8 beyond ASCII. Letters of
 * Windows-1252 hardly ever fall into that pattern, so it means that the guess is wrong. */
static size_t before_utf8(const char *bytes, size_t len) {
    for (size_t i = 0; i < len; i++) {
        size_t window = len - i < MAX_CHARACTER_BYTES ? len - i : MAX_CHARACTER_BYTES;
        if ((uint8_t)bytes[i] >= 0xc2 && cli_utf8_prefix(bytes + i, window) > 0) return i;
    }
    return len;
}

static void convert(cli_input *input, char *bytes, size_t len) {
    if (!input->encoding_known) len = before_utf8(bytes, len);
    size_t room = CHUNK_BYTES, left = len;
    char *start = cli_text_room(&input->decoded, room), *end = start;
    iconv(input->converter, &bytes, &left, &end, &room);
    input->at = start;
    input->end = end;
    input->raw_used += len - left;
}

static void handle_bad_bytes(cli_input *input) {
    if (input->encoding_known) {
        input->status = cli_fail(&input->error, RAMET_INVALID,
                                 "this is not %s text; pass the right --encoding", input->encoding);
    } else if (input->converter || input->seen_utf8) {
        input->status = cli_fail(&input->error, RAMET_INVALID,
                                 "the text is neither all UTF-8 nor all Windows-1252; pass "
                                 "--encoding, or save it as UTF-8");
    } else {
        use_encoding(input, "WINDOWS-1252");
        if (input->quiet) return;
        cli_note("%s is not UTF-8, so it is read as Windows-1252; --encoding sets another",
                 input->label);
    }
}

bool cli_input_fill(cli_input *input) {
    while (input->status == RAMET_OK && input->at == input->end) {
        if (!input->raw_ended && input->raw.len - input->raw_used < CHUNK_BYTES / 2)
            read_raw(input);
        size_t used = input->raw_used, len = input->raw.len - used;
        if (len == 0 || input->status != RAMET_OK) return false;
        if (input->converter) {
            convert(input, input->raw.data + used, len);
        } else {
            pass_utf8(input, input->raw.data + used, len);
        }
        input->offset += (uint64_t)(input->end - input->at);
        if (input->raw_used == used) handle_bad_bytes(input);
    }
    return input->at < input->end;
}

ramet_status cli_input_check(const cli_input *input, ramet_status status, ramet_error *err) {
    if (input->status == RAMET_OK) return status;
    *err = input->error;
    return input->status;
}

void cli_input_close(cli_input *input) {
    cli_stream_close(&input->stream);
    if (input->converter) iconv_close(input->converter);
    cli_text_free(&input->raw);
    cli_text_free(&input->decoded);
    *input = (cli_input){0};
}
