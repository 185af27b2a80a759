/* A file as a stream of bytes or of text. Either may be gzipped. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "import/reader.h"

#include <iconv.h>
#include <zlib.h>

typedef struct {
    gzFile file;
    uint64_t size;
    bool show_progress;
} cli_stream;

ramet_status cli_stream_open(cli_stream *stream, const cli_source *source, ramet_error *err);
/* Gives fewer than `len` bytes only at the end. */
ramet_status cli_stream_read(cli_stream *stream, void *dst, size_t len, size_t *got,
                             ramet_error *err);
void cli_stream_close(cli_stream *stream);

/* Text in any encoding, seen as well-formed UTF-8 without a byte-order mark. A failure looks like
 * the end, once everything before it was consumed, and leaves `status` set. */
typedef struct {
    const char *at; /* What is decoded and not yet consumed. */
    const char *end;
    ramet_status status;
    ramet_error error;

    cli_stream stream;
    const char *label;
    bool quiet;
    cli_text raw; /* Read, but from `raw_used` on not yet decoded. */
    size_t raw_used;
    bool raw_ended;
    cli_text decoded;
    iconv_t converter; /* NULL for UTF-8. */
    const char *encoding;
    bool encoding_known;
    bool seen_utf8;  /* A character beyond ASCII. */
    uint64_t offset; /* The decoded bytes before `end`. */
} cli_input;

static inline cli_input cli_input_of(const char *text, size_t len) {
    return (cli_input){.at = text, .end = text + len, .raw_ended = true, .offset = len};
}

ramet_status cli_input_open(cli_input *input, const cli_source *source,
                            const cli_reader_options *options, ramet_error *err);
/* Decodes more once all is consumed. False at the end. */
bool cli_input_fill(cli_input *input);
/* Gives the input's failure if there was one, since it explains `status`, and otherwise that. */
ramet_status cli_input_check(const cli_input *input, ramet_status status, ramet_error *err);
void cli_input_close(cli_input *input);

enum { CLI_END = -1 };

static inline int cli_peek(cli_input *input) {
    return input->at < input->end || cli_input_fill(input) ? (uint8_t)*input->at : CLI_END;
}

static inline bool cli_accept(cli_input *input, int byte) {
    if (cli_peek(input) != byte) return false;
    input->at++;
    return true;
}

/* The bytes consumed so far. */
static inline uint64_t cli_input_offset(const cli_input *input) {
    return input->offset - (uint64_t)(input->end - input->at);
}

/* Consumes a byte-order mark, as files that were joined have in their middle. */
bool cli_accept_mark(cli_input *input);

#endif
