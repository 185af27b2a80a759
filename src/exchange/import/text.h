/* A file as text. */
#ifndef RT_EXCHANGE_IMPORT_TEXT_H
#define RT_EXCHANGE_IMPORT_TEXT_H

#include <iconv.h>

#include "exchange/import/reader.h"
#include "exchange/import/unpack.h"

/* Text in any encoding, seen as well-formed UTF-8 without a byte-order mark. A failure looks like
 * the end, once everything before it was consumed, and leaves `status` set. */
typedef struct {
    const char *at; /* What is decoded and not yet consumed. */
    const char *end;
    ramet_status status;
    ramet_error error;

    rt_unpacker *stream;
    const char *label;
    rt_notes *notes;
    rt_buf raw; /* Read, but from `raw_used` on not yet decoded. */
    size_t raw_used;
    bool raw_ended;
    rt_buf decoded;
    iconv_t converter; /* NULL for UTF-8. */
    const char *encoding;
    bool encoding_known;
    bool seen_utf8;  /* A character beyond ASCII. */
    uint64_t offset; /* The decoded bytes before `end`. */
    size_t window;   /* A reader that sets it gets up to so many bytes at a time of a long text. */
} rt_text;

static inline rt_text rt_text_of(const char *text, size_t len) {
    return (rt_text){.at = text, .end = text + len, .raw_ended = true, .offset = len};
}

ramet_status rt_text_open(rt_text *input, const rt_input *source, const rt_reading *options,
                          ramet_error *err);
/* Decodes more once all is consumed. False at the end. */
bool rt_text_fill(rt_text *input);
/* Gives the input's failure if there was one, since it explains `status`, and otherwise that. */
ramet_status rt_text_check(const rt_text *input, ramet_status status, ramet_error *err);
void rt_text_close(rt_text *input);

enum { RT_TEXT_END = -1 };

static inline int rt_text_peek(rt_text *input) {
    return input->at < input->end || rt_text_fill(input) ? (uint8_t)*input->at : RT_TEXT_END;
}

static inline bool rt_text_accept(rt_text *input, int byte) {
    if (rt_text_peek(input) != byte) return false;
    input->at++;
    return true;
}

/* The bytes consumed so far. */
static inline uint64_t rt_text_offset(const rt_text *input) {
    return input->offset - (uint64_t)(input->end - input->at);
}

/* Consumes a byte-order mark, as files that were joined have in their middle. */
bool rt_text_accept_mark(rt_text *input);

#endif
